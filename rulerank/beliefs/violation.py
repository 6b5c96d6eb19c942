"""The degree to which each row violates the beliefs that cover it."""

from dataclasses import dataclass, replace

import numpy as np

from rulerank.beliefs.binding import BeliefSet, OutcomeGroup
from rulerank.beliefs.settings import WEIGHT_SCALE, ViolationSettings
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
from rulerank.search.counting import ItemsetIndex

_NO_BELIEF, _SELECTED_RULE = -1, -2  # sentinel belief indices


def take_weighted_rows(data: Transactions, rows: Ints, weights: Ints | None) -> tuple[Transactions, int]:
    """Return `rows` with these weights, and the multiplier for counts in them.

    Uniform weights become the multiplier, because unweighted counting is much faster.
    """
    selected_rows = data.rows.take(rows)
    if weights is not None and not np.ptp(weights):
        return replace(data, rows=selected_rows, weights=None), int(weights[0])
    return replace(data, rows=selected_rows, weights=weights), 1


class WeightedCounter:
    """Sums row weights over the rows that contain each rule. A query must be a subset of the previous one.

    Indexing costs much more than counting, so the index is rebuilt only when under a fifth of it is queried.
    """

    def __init__(self, data: Transactions, *sides: RaggedArray) -> None:
        self._data, self._sides = data, sides
        self._index, self._indexed_count = ItemsetIndex(data), 0
        self._nodes = np.zeros(len(sides[0]), np.int32)

    def sum_weights(self, rule_indices: Ints, row_weights: Ints) -> Ints:
        rows = np.flatnonzero(row_weights)
        if not (len(rows) and len(rule_indices)):
            return np.zeros(len(rule_indices), np.int64)
        if not 0 < self._indexed_count <= 5 * len(rule_indices):
            self._index, self._indexed_count = ItemsetIndex(self._data), len(rule_indices)
            self._nodes[rule_indices] = self._index.add(*(side.take(rule_indices) for side in self._sides))
        data, multiplier = take_weighted_rows(self._data, rows, row_weights[rows])
        return self._index.count_nodes(data)[self._nodes[rule_indices]] * multiplier


@dataclass(frozen=True, eq=False)
class ViolationTable:
    """The covering knowledge of the rows that violate a belief. Both matrices are indexed [rank, row]."""

    rows: Ints
    data: Transactions  # of `rows` only
    belief_indices: Codes
    violations: Floats
    aggregate: str

    @classmethod
    def from_beliefs(
        cls, beliefs: BeliefSet, group: OutcomeGroup, settings: ViolationSettings, data: Transactions
    ) -> ViolationTable:
        known_rows, conditions = beliefs.get_known_rows(group), beliefs.conditions
        depth = min(settings.depth, len(group.beliefs))
        priorities = np.full((depth, len(known_rows)), -np.inf)
        belief_indices = np.full(priorities.shape, _NO_BELIEF, np.int32)
        violations = np.zeros(priorities.shape)
        matrices = priorities, belief_indices, violations
        for belief in group.beliefs:
            match = conditions.compute_degrees(belief.antecedent)
            rows = np.flatnonzero((match >= settings.min_match) & known_rows)
            match = match[rows]
            violation = np.sqrt(match * (1 - conditions.compute_degrees(belief.consequent)[rows]))
            priority = {
                "max-strength": np.full(len(rows), belief.strength),
                "best-match": match,
                "min-violation": -violation,
            }[settings.preference]
            for rank in reversed(range(depth)):  # insertion sort by descending priority, in every row at once
                is_higher = priority > priorities[rank, rows]
                rows, priority, violation = rows[is_higher], priority[is_higher], violation[is_higher]
                for matrix, value in zip(matrices, (priority, belief.belief_index, violation), strict=True):
                    if rank + 1 < depth:
                        matrix[rank + 1, rows] = matrix[rank, rows]
                    matrix[rank, rows] = value
        rows = np.flatnonzero(violations.any(axis=0))
        return cls(rows, data.take(rows), belief_indices[:, rows], violations[:, rows], settings.aggregate)

    @property
    def weights(self) -> Ints:
        """Each row's aggregate violation, multiplied by WEIGHT_SCALE and by the row's weight."""
        is_filled = self.belief_indices != _NO_BELIEF
        if self.aggregate == "mean":
            violation = self.violations.sum(axis=0) / is_filled.sum(axis=0)
        elif self.aggregate == "max":
            violation = self.violations.max(axis=0)
        else:
            violation = self.violations.min(axis=0, where=is_filled, initial=1)
        weights = np.rint(violation * WEIGHT_SCALE).astype(np.int64)
        return weights if self.data.weights is None else weights * self.data.weights

    def sum_weights(self, itemsets: RaggedArray) -> Ints:
        """Return the total weight of the rows that contain each itemset."""
        return WeightedCounter(self.data, itemsets).sum_weights(np.arange(len(itemsets)), self.weights)

    def find_violated_beliefs(self, itemsets: RaggedArray, belief_count: int) -> RaggedArray:
        """Return, for each itemset, the indices of the beliefs that any of its rows violates."""
        index = ItemsetIndex(self.data)
        nodes = index.add(itemsets)
        violated = np.where((self.violations > 0) & (self.weights > 0), self.belief_indices, _NO_BELIEF)
        itemsets_by_belief = [np.zeros(0, np.int32)] * belief_count
        for belief_index in np.unique(violated[violated >= 0]):
            counts = index.count_within((violated == belief_index).any(axis=0))
            itemsets_by_belief[belief_index] = np.flatnonzero(counts[nodes]).astype(np.int32)
        offsets = compute_offsets(np.array(list(map(len, itemsets_by_belief))))
        return RaggedArray(offsets, np.concatenate(itemsets_by_belief)).transpose(len(nodes))

    def prepend_rule(self, rows: Mask, depth: int) -> ViolationTable:
        """Return a copy in which a rule that `rows` satisfy ranks first in their covering knowledge."""
        padding = ((0, int(len(self.belief_indices) < depth)), (0, 0))
        belief_indices = np.pad(self.belief_indices, padding, constant_values=_NO_BELIEF)
        violations = np.pad(self.violations, padding)
        for matrix, value in ((belief_indices, _SELECTED_RULE), (violations, 0)):
            matrix[1:, rows] = matrix[:-1, rows]
            matrix[0, rows] = value
        return replace(self, belief_indices=belief_indices, violations=violations)
