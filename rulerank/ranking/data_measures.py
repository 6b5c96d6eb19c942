"""Measures that require counts beyond a rule's contingency table."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from rulerank.model.ragged import Floats, Ints, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.search.counting import ItemsetIndex, count_itemsets
from rulerank.search.subrules import compute_log_productive_p, compute_subrule_confidences


class _DistinctItemsets(NamedTuple):
    """Several rules usually share an itemset."""

    items: RaggedArray
    counts: Ints
    inverse: Ints  # for each rule, the index of its itemset


@dataclass(frozen=True, eq=False)
class DataMeasures:
    """`sides` has two entries for rules and one for itemsets. Each public method is named after its measure."""

    data: Transactions
    sides: list[RaggedArray]

    def improvement(self) -> Floats:
        return np.subtract(*self._confidences)

    def boost(self) -> Floats:
        return np.divide(*self._confidences)

    def log_productive_p(self) -> Floats:
        return compute_log_productive_p(self.data, *self.sides)

    def all_confidence(self) -> Floats:
        values = self._itemsets.counts / self._reduce_over_items(np.maximum, self.data.counts)
        return values[self._itemsets.inverse]

    def cross_support_ratio(self) -> Floats:
        min_counts = self._reduce_over_items(np.minimum, self.data.counts)
        return (min_counts / self._reduce_over_items(np.maximum, self.data.counts))[self._itemsets.inverse]

    def itemset_lift(self) -> Floats:
        """Computed in log space, since the product of many supports underflows."""
        expected = self._reduce_over_items(np.add, np.log(self.data.counts / self.data.total))
        observed = np.log(self._itemsets.counts / self.data.total)
        return np.exp(observed - expected)[self._itemsets.inverse]

    def representativity(self) -> Floats:
        data = self.data
        columns = sorted(set(data.attributes.values()))
        column_codes = {column: code for code, column in enumerate(columns)}
        item_columns = np.array([column_codes.get(data.attributes.get(name, ""), -1) for name in data.names])
        known_columns = Transactions(data.rows.recode(item_columns), columns, data.weights)
        (counts,) = count_itemsets(known_columns, self._itemsets.items.recode(item_columns))
        return (counts / data.total)[self._itemsets.inverse]

    @cached_property
    def _itemsets(self) -> _DistinctItemsets:
        index = ItemsetIndex(self.data)
        nodes = index.add(*self.sides)
        counts = index.count_nodes()
        node_rows = np.full(len(counts), -1)
        node_rows[nodes] = np.arange(len(nodes))
        is_used = node_rows >= 0
        items = reduce(RaggedArray.union, [side.take(node_rows[is_used]) for side in self.sides])
        return _DistinctItemsets(items, counts[is_used], (np.cumsum(is_used) - 1)[nodes])

    @cached_property
    def _confidences(self) -> tuple[Floats, Floats]:
        return compute_subrule_confidences(self.data, *self.sides)

    def _reduce_over_items(self, combine: np.ufunc, values: Ints | Floats) -> Floats:
        sets = self._itemsets.items
        result, is_nonempty = np.full(len(sets), np.nan), sets.sizes > 0
        result[is_nonempty] = combine.reduceat(values[sets.codes], sets.offsets[:-1][is_nonempty])
        return result
