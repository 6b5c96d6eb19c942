"""Monotonic constraints: which conditions may predict an outcome, given the declared directions of effect."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rulerank.knowledge.conditions import Conditions
from rulerank.knowledge.model import Direction, Knowledge
from rulerank.model.conditions import get_attributes
from rulerank.model.items import get_negated_item
from rulerank.model.ragged import RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions


class MonotonicConstraint(NamedTuple):
    """The constraint on one column's conditions, for one outcome."""

    direction: Direction
    is_inverted: bool  # `direction` was declared for the outcome's complement
    conditions: Conditions

    def is_allowed(self, name: str, *, strict: bool = False) -> bool:
        """Whether the condition `name` agrees with the direction.

        A bounded interval must have its mean rank on the correct side of 0.5; if `strict`, it must contain
        the column's extreme value on that side.
        """
        effect, conditions = self.direction.effect, self.conditions
        if effect == "free":
            return True
        if isinstance(effect, tuple):
            rows = conditions[name].degrees > 0
            is_listed = np.any([conditions[value].degrees[rows] >= 0.5 for value in effect], axis=0)
            return bool(np.all(is_listed != self.is_inverted))
        positive = get_negated_item(name) or name
        if (interval := conditions[positive].interval) is None:  # a non-numeric value has no order
            return True
        requires_high = ((effect == "up") != self.is_inverted) == (name == positive)
        if (interval.low == -math.inf) != (interval.high == math.inf):
            return (interval.high == math.inf) == requires_high
        if strict:
            numbers = conditions.get_numbers(self.direction.column)
            return bool(
                interval.contains((np.nanmax if requires_high else np.nanmin)(numbers, keepdims=True))[0]
            )
        return (conditions.compute_mean_rank(positive) - 0.5) * (1 if requires_high else -1) > -1e-9


def get_constraints(
    outcome: str, directions: Iterable[Direction], conditions: Conditions
) -> dict[str, MonotonicConstraint]:
    """Return, by column, the direction declared for `outcome`, else the inverse of its complement's."""
    condition, constraints = conditions[outcome], {}
    for direction in directions:
        declared = conditions[direction.outcome]
        if declared.attribute != condition.attribute:
            continue
        outcome_rows, declared_rows = condition.degrees > 0, declared.degrees >= 0.5
        if outcome == declared.name or (outcome_rows.any() and declared_rows[outcome_rows].all()):
            constraints[direction.column] = MonotonicConstraint(direction, False, conditions)
        elif np.array_equal(outcome_rows, declared.known_rows & ~declared_rows):
            constraints.setdefault(direction.column, MonotonicConstraint(direction, True, conditions))
    return constraints


def find_violating_items(
    knowledge: Knowledge,
    conditions: Conditions,
    data: Transactions,
    antecedents: RaggedArray,
    consequents: RaggedArray,
) -> RaggedArray:
    """Return each rule's antecedent items that violate a direction. `knowledge` must be bound to `data`."""
    attributes = np.array(get_attributes(data.names, data.attributes))
    is_in_antecedent = antecedents.count_codes(len(data.names)) > 0
    rules_by_outcome = consequents.transpose(len(data.names))
    is_violating, rule_indices = np.zeros(len(antecedents.codes), bool), antecedents.row_indices
    for outcome in np.flatnonzero(rules_by_outcome.sizes).tolist():
        is_forbidden = np.zeros(len(data.names), bool)
        for column, constraint in get_constraints(
            data.names[outcome], knowledge.directions, conditions
        ).items():
            for item in np.flatnonzero(is_in_antecedent & (attributes == column)):
                is_forbidden[item] = not constraint.is_allowed(data.names[item])
        if is_forbidden.any():
            predicts_outcome = np.isin(rule_indices, rules_by_outcome[outcome], kind="table")
            is_violating |= is_forbidden[antecedents.codes] & predicts_outcome
    sizes = np.bincount(rule_indices[is_violating], minlength=len(antecedents))
    return RaggedArray(compute_offsets(sizes), antecedents.codes[is_violating])
