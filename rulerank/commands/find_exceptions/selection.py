"""The default list of exceptions: short, and with none that restates a dependency or repeats a better one."""

from itertools import islice

import numpy as np
import pyarrow as pa

from rulerank.model.conditions import get_attributes
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Ints, Mask
from rulerank.ranking.greedy import iterate_greedily
from rulerank.ranking.overlap import build_row_overlap
from rulerank.ranking.pool import DEFAULT_MAX_OVERLAP, CandidatePool
from rulerank.ranking.ranker import Ranker
from rulerank.rulefile.columns import to_arrow
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata
from rulerank.structure.discovery import find_structure


def select_distinct(table: pa.Table, dataset: Dataset, k: int) -> pa.Table:
    """Return at most `k` of the findings in `table`, which is in rank order, and number them again."""
    if not len(table):
        return table
    pool, structure = CandidatePool(RuleFile.from_table(table, Metadata()), dataset), find_structure(dataset)
    attributes = get_attributes(pool.data.names, dataset.source.map_columns(pool.data.names))
    compute_overlap = build_row_overlap("containment", pool.data, *pool.sides)
    kinds, outcomes = table["kind"].combine_chunks().indices.to_numpy(), pool.sides[1].codes
    listed: set[tuple[frozenset[str], str, int]] = set()

    def is_new(row: int) -> bool:
        columns = frozenset(attributes[item] for item in pool.itemsets[row])
        extra = table["reference_antecedent"][row].as_py()
        key = columns, attributes[pool.data.codes[extra[0]]], int(pool.sides[1][row][0])
        if key in listed or structure.has_dependency(columns):
            return False
        listed.add(key)
        return True

    def is_redundant_with(row: int, others: Ints) -> Mask:
        """Read from its outcome, an override looks like an interaction, which must not displace it."""
        is_comparable = (kinds[others] == kinds[row]) | (outcomes[others] == outcomes[row])
        return is_comparable & (compute_overlap(row, others) > DEFAULT_MAX_OVERLAP)

    rows = np.arange(len(table))
    steps = iterate_greedily(Ranker(-rows.astype(float)), rows, is_redundant_with, is_allowed=is_new)
    selected = table.take(to_arrow(np.array([row for row, _ in islice(steps, k)], np.int64)))
    ranks = to_arrow(np.arange(1, len(selected) + 1))
    return selected.set_column(table.column_names.index("exception_rank"), "exception_rank", ranks)
