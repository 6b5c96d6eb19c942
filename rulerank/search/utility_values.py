"""The value of each item in each transaction, and the utility measures of rules and itemsets."""

import math
from dataclasses import dataclass

import numpy as np

from rulerank.errors import InputError
from rulerank.kernels import utility_sums as kernel
from rulerank.model.ragged import Codes, Floats, Ints, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.runtime import run_on_all_threads
from rulerank.search.counting import ItemsetIndex
from rulerank.search.itemsets import get_ancestor_sets

_SIGNIFICANT_DIGITS = 15  # of the sum of all values; a float64 represents that many exactly


@dataclass(frozen=True, eq=False)
class ItemValues:
    """One value per entry of `data.rows.codes`, multiplied by the row's weight.

    Values are fixed-point integers, so that sums are exact in any order.
    """

    data: Transactions
    units: Ints
    scale: float  # units = value * scale

    @classmethod
    def from_amounts(cls, data: Transactions, values: Floats) -> ItemValues:
        with np.errstate(over="ignore"):
            if data.weights is not None:
                values = values * np.repeat(data.weights, data.rows.sizes)
            total = np.abs(values).sum()
        if not math.isfinite(total):
            item = data.names[data.rows.codes[np.abs(values).argmax()]]
            raise InputError(f"The value of {item!r} is infinite. Exclude such rows with --where.")
        scale = 10.0 ** min(_SIGNIFICANT_DIGITS - math.ceil(math.log10(total or 1)), 300)
        return cls(data, np.rint(values * scale).astype(np.int64), scale)


def add_class_totals(data: Transactions, values: Floats) -> Floats:
    """Set the value of each taxonomy class in a row to the sum of its items in that row."""
    if not data.ancestors:
        return values
    ancestors, width = get_ancestor_sets(data), len(data.names)
    values = np.where(ancestors.count_codes(width)[data.rows.codes] > 0, 0, values)
    classes, row_keys = ancestors.take(data.rows.codes.astype(np.int64)), data.rows.row_indices * width
    indices = np.searchsorted(row_keys + data.rows.codes, row_keys[classes.row_indices] + classes.codes)
    return values + np.bincount(indices, values[classes.row_indices], len(values))


def compute_itemset_utilities(values: ItemValues, itemsets: RaggedArray) -> dict[str, Floats]:
    index = ItemsetIndex(values.data)
    nodes = index.add(itemsets)
    return {"utility": _UtilitySums(values, index).sum_subsets(itemsets, within=nodes) / values.scale}


def compute_rule_utilities(
    values: ItemValues, antecedents: RaggedArray, consequents: RaggedArray, n_antecedent: Ints
) -> dict[str, Floats]:
    index, unions = ItemsetIndex(values.data), antecedents.union(consequents)
    union_nodes, antecedent_nodes = index.add(unions), index.add(antecedents)
    sums = _UtilitySums(values, index)
    antecedent_utility, profit = (
        sums.sum_subsets(antecedents, within=antecedent_nodes),
        sums.sum_subsets(consequents, within=union_nodes) / values.scale,
    )
    return {
        "utility": sums.sum_subsets(unions, within=union_nodes) / values.scale,
        "utility_confidence": _divide_or_nan(
            sums.sum_subsets(antecedents, within=union_nodes), antecedent_utility
        ),
        "rule_profit": profit,
        "recommendation_profit": _divide_or_nan(profit, n_antecedent),
    }


def _divide_or_nan(numerator: Ints | Floats, denominator: Ints) -> Floats:
    return np.divide(numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0)


class _UtilitySums:
    """For each itemset of an index, the total value of each of its items in the rows that contain the itemset."""

    def __init__(self, values: ItemValues, index: ItemsetIndex) -> None:
        self.data = data = values.data
        parent, item = index.get_parents_and_items()
        children = RaggedArray(np.append(0, np.arange(len(parent))), parent[1:]).transpose(len(parent))
        starts = kernel.compute_sum_offsets(parent)
        sums, cursor, queue = (np.zeros(size, np.int64) for size in (starts[-1], len(parent), 1))
        arrays = item, children, data.rows, values.units, data.item_rows, starts, sums, cursor, queue
        first_item_count = max(len(children[0]), 1)
        try:
            run_on_all_threads(
                lambda: kernel.UtilityAccumulator(*arrays).run(),
                lambda: ("Adding values", queue[0] / first_item_count),
            )
        finally:
            queue[0] = -(1 << 62)  # stops the other threads
        self._tree = parent, item, starts, sums

    def sum_subsets(self, subsets: RaggedArray, within: Codes) -> Ints:
        """Sum each subset over the rows of its node in `within`. Items whose class is in the subset are skipped."""
        if self.data.ancestors:
            classes = get_ancestor_sets(self.data).take(subsets.codes.astype(np.int64))
            subset_keys = subsets.row_indices * len(self.data.names)
            has_ancestor = np.isin(
                subset_keys[classes.row_indices] + classes.codes, subset_keys + subsets.codes
            )
            subsets = RaggedArray(subsets.offsets, subsets.codes.copy())
            subsets.codes[classes.row_indices[has_ancestor]] = -1
        return kernel.sum_subset_utilities(*self._tree, within, subsets.offsets, subsets.codes)
