"""Tests of a subgroup's mean that hold for skewed values and for entities. See docs/methods/subgroup-search.md."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rulerank.model.ragged import Codes, Floats, Ints, Mask
from rulerank.model.row_arrays import persist, sum_rows
from rulerank.model.row_statistics import find_quantile
from rulerank.search.baseline import MIN_ENTITIES
from rulerank.stats.clustering import Clusters
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.significance import compute_log_fisher_p
from rulerank.subgroups.features import Condition, Conjunction, Feature, FeatureTable

_CLIPPED_SHARE = 0.01  # of each tail
_LEVEL_COUNT = 256
_MAX_NEWTON_STEPS = 40


def winsorize(values: Floats, weights: Ints | None = None) -> Floats:
    """Clip 1% of the values on each side of the median, so that a rare non-zero amount keeps its effect."""

    def find_limit(rows: Mask, share: float) -> float:
        if not rows.any():
            return median
        return find_quantile(values[rows], share, None if weights is None else weights[rows])

    median = find_quantile(values, 0.5, weights)
    low = find_limit(values < median, 2 * _CLIPPED_SHARE)
    return persist(values.clip(low, find_limit(values > median, 1 - 2 * _CLIPPED_SHARE)))


@dataclass(frozen=True, eq=False)
class MeanTest:
    """Whether some rows have higher values than the other rows of a population."""

    levels: np.ndarray[Any, np.dtype[np.uint8]]  # the values, on an evenly spaced scale
    weights: Ints | None
    entities: Codes | None

    @classmethod
    def create(cls, values: Floats, weights: Ints | None = None, entities: Codes | None = None) -> Self:
        """Winsorize heavy-tailed `values` first: the test is valid without that, but has little power."""
        low = values.min()
        scaled = (values - low) / (values.max() - low or 1)
        return cls(persist(np.rint(scaled * (_LEVEL_COUNT - 1)).astype(np.uint8)), weights, entities)

    def compute_log_p(self, rows: Mask, population: Mask | None = None) -> float:
        """Return the one-sided, uncorrected log p-value. `rows` must lie within `population`."""
        inside, counts = sum_rows(_count_levels, self.levels, self.weights, rows, population)
        used = np.flatnonzero(counts)
        inside, counts = inside[used], counts[used]
        size, total = inside.sum(), counts.sum()
        if not 0 < size < total or len(used) < 2 or inside @ used / size <= counts @ used / total:
            return 0
        mean = counts @ used / total
        if len(used) == 2:
            cells = np.array([[inside[1]], [size], [counts[1]], [total]], np.int64)
            log_p = float(compute_log_fisher_p(ContingencyTables(*cells))[0])
        else:
            log_p = _compute_log_normal_tail(_fit_membership(inside, counts, (used - mean) / used.std()))
        if self.entities is None:
            return log_p
        clusters = Clusters(self.entities, self.weights)
        if clusters.count_entities(rows) < MIN_ENTITIES:
            return 0
        residuals = (
            (rows - size / total) * (self.levels - mean) * (True if population is None else population)
        )
        return log_p / clusters.compute_design_effect(residuals)


def _count_levels(levels: Any, weights: Ints | None, *selections: Mask | None) -> tuple[Floats, ...]:
    """Return a histogram of the rows in each of `selections`. None selects all rows."""

    def count_rows(rows: Mask | None) -> Floats:
        if rows is None:
            return np.bincount(levels, weights, _LEVEL_COUNT).astype(float)
        row_weights = None if weights is None else weights.compress(rows)
        return np.bincount(levels.compress(rows), row_weights, _LEVEL_COUNT).astype(float)

    return tuple(map(count_rows, selections))


def _fit_membership(inside: Floats, counts: Floats, values: Floats) -> float:
    """Return the log likelihood ratio of a logistic regression of membership on `values`."""
    design = np.array([np.ones(len(values)), values])

    def compute_log_likelihood(coefficients: Floats) -> float:
        logits = coefficients @ design
        return float(inside @ logits - counts @ np.logaddexp(0, logits))

    coefficients = np.array([math.log(inside.sum() / (counts - inside).sum()), 0])
    null = best = compute_log_likelihood(coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        rates = 0.5 + 0.5 * np.tanh(coefficients @ design / 2)
        hessian = (design * counts * rates * (1 - rates)) @ design.T + 1e-9 * np.eye(2)
        step = np.linalg.solve(hessian, design @ (inside - counts * rates))
        while (gain := compute_log_likelihood(coefficients + step) - best) < -1e-6:
            step /= 2
        coefficients, best = coefficients + step, best + gain
        if gain < 1e-3:
            break
    return max(best - null, 0)


def _compute_log_normal_tail(half_square: float) -> float:
    """Return ln P(Z > z), given z² / 2."""
    if half_square < 500:
        return math.log(math.erfc(math.sqrt(half_square)) / 2)
    return -half_square - math.log(4 * math.pi * half_square) / 2


def count_cut_points(feature: Feature, condition: Condition) -> int:
    return feature.is_ordered * ((condition.low > 1) + (condition.high < feature.bin_count))


def compute_log_choices(feature: Feature, condition: Condition) -> float:
    """Return -ln of the condition's share of its feature. One- and two-sided intervals get half each."""
    if not feature.is_ordered:
        return math.log(len(feature.items) * (1 + feature.has_negations))
    one_sided_count, two_sided_count = 2 * feature.bin_count - 1, math.comb(max(feature.bin_count - 1, 0), 2)
    count = two_sided_count if count_cut_points(feature, condition) == 2 else one_sided_count
    return math.log(count * (2 if two_sided_count else 1))


def compute_log_family_size(table: FeatureTable, conditions: Conjunction, max_length: int) -> float:
    """Return what a weighted Bonferroni correction for every possible conjunction adds to a log p-value."""
    feature_count = len(table.features)
    log_size = math.log(min(max_length, feature_count) * math.comb(feature_count, len(conditions)))
    return log_size + sum(compute_log_choices(table.features[c.feature], c) for c in conditions)


def count_conjunctions(table: FeatureTable, max_length: int) -> list[int]:
    """Return the number of possible conjunctions of 1, 2, ... conditions."""
    counts = [1] + [0] * min(max_length, len(table.features))
    for feature in table.features:
        value_count = len(feature.items) * (1 + feature.has_negations)
        choice_count = math.comb(feature.bin_count + 1, 2) if feature.is_ordered else value_count
        for length in range(len(counts) - 1, 0, -1):
            counts[length] += counts[length - 1] * choice_count
    return counts[1:]
