"""Krimp: try each closed itemset once, in the standard candidate order."""

import numpy as np

from rulerank.commands.compress.code_table import Compressor
from rulerank.errors import LimitError
from rulerank.model.ragged import Ints, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.search.budget import mine_within_budget
from rulerank.search.itemsets import find_frequent_itemsets
from rulerank.search.job import MiningJob, MiningParameters
from rulerank.search.threshold import list_candidate_counts

MAX_CANDIDATES = 5_000_000
MAX_ROW_VISITS = 20_000_000_000  # summed over the candidates


def mine_candidates(data: Transactions, min_count: int | None) -> tuple[RaggedArray, Ints, int]:
    """Return the closed itemsets, their counts, and `min_count` or else the lowest within the budget."""
    if min_count is None:
        job = MiningJob(
            data, MiningParameters("closed", max_length=None), list_candidate_counts(data.total)[0]
        )
        min_count = mine_within_budget(job, MAX_CANDIDATES).min_count
    error = LimitError(
        f"At a minimum count of {min_count:,}, Krimp exceeds its limit of {MAX_CANDIDATES:,} closed itemsets or "
        f"{MAX_ROW_VISITS:,} row visits. Raise --min-support or --min-count, or use --method slim."
    )
    try:
        candidates, counts = find_frequent_itemsets(data, min_count, kind="closed", limit=MAX_CANDIDATES)
    except LimitError:
        raise error from None
    if counts.sum() / data.total * len(data.rows) > MAX_ROW_VISITS:
        raise error
    return candidates, counts, min_count


def run_krimp(compressor: Compressor, candidates: RaggedArray, counts: Ints) -> None:
    """Try each candidate once: by descending count, then descending length, then items."""
    order = np.lexsort([-candidates.sizes, -counts])
    order = order[candidates.sizes[order] > 1]
    group_starts = np.flatnonzero(np.diff(counts[order]) | np.diff(candidates.sizes[order])) + 1
    for start, tied in zip([0, *group_starts], np.split(order, group_starts), strict=True):
        compressor.table.add_itemsets(sorted(candidates.take(tied).to_lists()))
        if compressor.table.is_full():
            return
        if len(tied):
            compressor.report_progress(start / len(order))
