"""SLIM: grow a code table by the unions of entries that rows use together."""

import math
from itertools import count

from rulerank.commands.compress.code_table import Compressor
from rulerank.errors import LimitError
from rulerank.kernels.slim import UnionQueue
from rulerank.kernels.unions import UnionEstimator
from rulerank.model.transactions import Transactions

MAX_ITEM_PAIRS = 300_000_000  # within rows; not enforced if -k ends the search early
_MAX_PARTNERS = 32  # from one scan of an entry, to bound memory
_MAX_EXHAUSTIVE_ENTRIES = 1000  # items and itemsets
_BATCH_SIZE = 32  # unions evaluated between progress reports
_PRUNE_THRESHOLD = 1 / 16  # higher than Krimp's, since every pass ends by re-evaluating all itemsets
_MIN_PASS_GAIN = 0.0002  # the fraction of the size that a pass must save for another to follow
# The same for the first pass, if the table is large. Data that saves less is sparse, and gains little later.
_MIN_FIRST_PASS_GAIN = 0.5


def check_pair_count(data: Transactions) -> None:
    if (pair_count := int((data.rows.sizes**2).sum()) // 2) > MAX_ITEM_PAIRS:
        raise LimitError(
            f"The rows contain {pair_count:,} item pairs, above the limit of {MAX_ITEM_PAIRS:,} for a full "
            "search. Stop it early with -k 100, or select fewer rows with --where."
        )


def run_slim(compressor: Compressor, min_count: int = 1) -> None:
    """Try unions of entries that `min_count` rows use together, in passes, until the gain is negligible.

    The estimate misses some gains, so while the table is small, later passes also try negative estimates.
    """
    table = compressor.table
    table.prune_threshold, table.screens_removals = _PRUNE_THRESHOLD, True
    for pass_index in count():
        initial_bits = table.bits
        min_estimate = -math.inf if pass_index and _is_small(compressor) else 0
        queue = UnionQueue(table, UnionEstimator(table.cover, min_count, min_estimate, _MAX_PARTNERS))
        max_gain, progress = 1.0, 0.0
        while (gain := queue.evaluate_unions(_BATCH_SIZE)) is not None:
            max_gain = max(max_gain, gain)
            progress = max(progress, 1 - math.log1p(max(gain, 0)) / math.log1p(max_gain))
            # Each pass fills half of the remaining progress bar.
            compressor.report_progress(1 - (1 - progress**2 / 2) / 2**pass_index)
        table.prune_all()
        min_gain = (_MIN_PASS_GAIN if pass_index else _MIN_FIRST_PASS_GAIN) * initial_bits
        has_converged = initial_bits - table.bits <= min_gain and (pass_index or not _is_small(compressor))
        if has_converged or table.is_full():
            break


def _is_small(compressor: Compressor) -> bool:
    return bool(len(compressor.data.names) + compressor.table.itemset_count <= _MAX_EXHAUSTIVE_ENTRIES)
