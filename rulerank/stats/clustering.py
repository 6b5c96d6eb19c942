"""Design effects: how far the dependence among the rows of an entity inflates the variance of a statistic.

A statistic is written as a sum of row residuals. Its variance is estimated once from the rows and once from
each entity's sum, and the ratio corrects the test. docs/methods/entities.md has the residuals of each test.
"""

from typing import Any, NamedTuple

import numpy as np

from rulerank.model.ragged import Codes, Floats, Ints, Mask
from rulerank.model.row_arrays import persist, sum_rows
from rulerank.stats.significance import compute_log_chi_squared_p

_BISECTION_STEPS = 50


class Clusters(NamedTuple):
    """The entity and the weight of each row, as row arrays. All rows of an entity are in one shard."""

    entities: Codes
    weights: Ints | None

    def take(self, rows: Ints | Codes | Mask) -> Clusters:
        weights = None if self.weights is None else persist(self.weights[rows])
        return Clusters(persist(self.entities[rows]), weights)

    def count_entities(self, rows: Ints | Codes | Mask) -> int:
        return sum_rows(_count_distinct, self.entities[rows])

    def compute_design_effect(self, residuals: Floats) -> float:
        return divide_squares(*self.sum_squares(residuals))

    def sum_squares(self, residuals: Floats) -> tuple[float, float]:
        """Return the sums of squares of the entities and of the rows."""
        weighted = residuals if self.weights is None else residuals * self.weights
        return sum_entity_squares(self.entities, weighted), float(weighted @ residuals)

    def compute_means(self, values: Any, strata: Any = None) -> Floats:
        """For each row, the mean of `values` in its stratum, or in all rows."""
        if strata is None:
            return np.full(len(values), np.average(values, weights=self.weights) if len(values) else 0)
        sums = np.bincount(strata, values if self.weights is None else values * self.weights)
        return (sums / np.bincount(strata, self.weights).clip(1))[strata]

    def center(self, values: Any, strata: Any = None) -> Floats:
        return values - self.compute_means(values, strata)

    def compute_association_effect(self, exposure: Any, outcome: Any, strata: Any = None) -> float:
        """The design effect of a test that two row values are uncorrelated, within `strata` if given."""
        return self.compute_design_effect(self.center(exposure, strata) * self.center(outcome, strata))


def divide_squares(entity_squares: float, row_squares: float) -> float:
    """Return the design effect, which is at least 1."""
    return max(entity_squares / row_squares, 1) if row_squares > 0 else 1


def _count_distinct(entities: Codes) -> int:
    return int(np.count_nonzero(np.bincount(entities)))


def sum_entity_squares(entities: Codes, values: Floats) -> float:
    """Return the sum of the squares of each entity's sum of `values`."""
    return sum_rows(_sum_entity_squares, entities, values)


def _sum_entity_squares(entities: Codes, values: Floats) -> float:
    sums = np.bincount(entities, values)
    return float(sums @ sums)


def deflate_chi_squared(log_p: Floats, design_effects: Floats, degrees_of_freedom: Ints) -> Floats:
    """Return the log p-values of chi-squared statistics that are divided by their design effects."""
    low, high = np.zeros(len(log_p)), 2 * degrees_of_freedom - 4 * log_p
    for _ in range(_BISECTION_STEPS):  # recover the statistics, whose p-values may underflow
        middle = (low + high) / 2
        is_low = compute_log_chi_squared_p(middle, degrees_of_freedom) > log_p
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return np.where(
        design_effects > 1, compute_log_chi_squared_p(low / design_effects, degrees_of_freedom), log_p
    )
