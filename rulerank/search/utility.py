"""Top-k high-utility itemset mining."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rulerank.errors import LimitError
from rulerank.kernels.utility_search import UtilitySearch
from rulerank.kernels.utility_sums import sort_values
from rulerank.model.ragged import Codes, Floats, Ints, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
from rulerank.runtime import parallel_map, report_progress
from rulerank.search.itemsets import get_ancestor_sets
from rulerank.search.utility_values import ItemValues

BASE_STEP_LIMIT = 2_000_000_000  # a step visits one value
STEPS_PER_VALUE = 500  # added to the limit for each value in the data
MAX_LENGTH = 1000  # items per itemset
MAX_RESULT_ITEMS = 20_000_000  # k * max_length
_TASKS_PER_ROUND = 16


def find_high_utility_itemsets(
    values: ItemValues, k: int, max_length: int, min_count: int = 1, targets: Sequence[int] = ()
) -> tuple[RaggedArray, Floats]:
    """Return the `k` itemsets of highest positive utility, best first. With `targets`, each contains one.

    First items are searched in rounds. Tasks exchange results only between rounds, so neither the result
    nor the step count depends on the number of threads.
    """
    data = values.data
    max_length = min(max_length, int(data.rows.sizes.max(initial=1)))
    if max_length > MAX_LENGTH or k * max_length > MAX_RESULT_ITEMS:
        raise LimitError(
            f"High-utility itemsets are limited to {MAX_LENGTH:,} items each and {MAX_RESULT_ITEMS:,} in total. "
            "Lower --max-length or -k."
        )
    sum_by_item = partial(np.bincount, data.rows.codes, minlength=len(data.names))
    is_frequent = data.counts >= min_count
    may_be_first = np.isin(np.arange(len(data.names)), targets) if targets else is_frequent
    singles = np.flatnonzero(is_frequent & may_be_first).astype(np.int32)
    top_itemsets, utilities = _select_top_k(
        k, RaggedArray.singletons(singles), sum_by_item(values.units)[singles].astype(np.int64)
    )

    row_utilities = np.diff(np.append(0, np.cumsum(values.units.clip(0)))[data.rows.offsets])
    upper_bounds = sum_by_item(np.repeat(row_utilities, data.rows.sizes))  # for any itemset with the item
    order = np.lexsort((upper_bounds, ~may_be_first))
    codes = order[(is_frequent & (upper_bounds > _pad_top_utilities(utilities, k)[0]))[order]].astype(
        np.int32
    )
    ranks = np.full(len(data.names), -1, np.int32)
    ranks[codes] = np.arange(len(codes))
    rows = data.rows.recode(ranks)
    units = sort_values(data.rows.offsets, data.rows.codes, values.units, ranks, rows.codes, rows.offsets)
    weights = np.ones(len(rows), np.int64) if data.weights is None else np.ascontiguousarray(data.weights)
    arrays = rows, units, weights, rows.transpose(len(codes)), _find_related_items(data, codes, ranks)
    step_limit, step_count = BASE_STEP_LIMIT + STEPS_PER_VALUE * len(units), np.zeros(1, np.int64)

    def run_task(top_utilities: Ints, first_items: Ints) -> tuple[RaggedArray, Ints]:
        task = UtilitySearch(*arrays, min_count, max_length, top_utilities, step_limit, step_count)
        new_utilities, lengths, items = task.run(
            first_items[upper_bounds[codes[first_items]] > top_utilities[0]]
        )
        return RaggedArray(
            compute_offsets(lengths), codes[items[np.arange(max_length) < lengths[:, None]]]
        ), new_utilities

    first_item_count = int(may_be_first[codes].sum()) if max_length > 1 else 0
    try:
        for tasks in _plan_rounds(first_item_count):
            for itemsets, new_utilities in parallel_map(
                partial(run_task, _pad_top_utilities(utilities, k)), tasks
            ):
                if len(new_utilities):
                    top_itemsets, utilities = _select_top_k(
                        k,
                        RaggedArray.concatenate([top_itemsets, itemsets]),
                        np.append(utilities, new_utilities),
                    )
                report_progress("Searching", 1 - tasks[0][0] / first_item_count)
            if step_count[0] > step_limit:
                raise LimitError(
                    f"The high-utility search exceeded its limit of {step_limit:,} steps "
                    f"(-k {k}, --max-length {max_length}). "
                    "Lower --max-length or -k, set --min-count, or exclude very large transactions with --where."
                )
    finally:
        step_count[0] = step_limit + 1  # stops any task that is still running
    return top_itemsets.recode(np.arange(len(data.names))), utilities / values.scale


def _plan_rounds(first_item_count: int) -> Iterator[list[Ints]]:
    """Yield first items in descending rank: their subtrees are smallest, so the top-k threshold rises early."""
    end = first_item_count
    while end > 0:
        size = min(max((first_item_count - end) // 2, _TASKS_PER_ROUND // 2), end)
        yield [
            np.arange(end - 1 - task, end - 1 - size, -_TASKS_PER_ROUND)
            for task in range(min(size, _TASKS_PER_ROUND))
        ]
        end -= size


def _select_top_k(k: int, itemsets: RaggedArray, utilities: Ints) -> tuple[RaggedArray, Ints]:
    order = np.argsort(-utilities, kind="stable")[: min(k, int(np.count_nonzero(utilities > 0)))]
    return itemsets.take(order), utilities[order]


def _pad_top_utilities(utilities: Ints, k: int) -> Ints:
    """Return the top `k` utilities in ascending order, padded with zeros. The first is the pruning threshold."""
    return np.append(np.zeros(k - len(utilities), np.int64), utilities[::-1])


def _find_related_items(data: Transactions, codes: Codes, ranks: Codes) -> RaggedArray:
    """Return, by rank, each item's ancestors and descendants, which may not be in an itemset with it."""
    ancestors = get_ancestor_sets(data).take(codes.astype(np.int64)).recode(ranks)
    return ancestors.union(ancestors.transpose(len(codes)))
