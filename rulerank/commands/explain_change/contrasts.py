"""Tests of whether a segment's share or mean moved. docs/methods/changes.md has the formulas."""

import math

import numpy as np

from rulerank.commands.explain_change.sample import Sample, sum_groups
from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.model.row_arrays import look_up
from rulerank.stats.clustering import sum_entity_squares
from rulerank.stats.homogeneity import list_uniform_ratios
from rulerank.stats.stratified import compute_log_upper_tail

MIN_ROWS = 10  # of a segment, in each period for a rate effect
_MIN_ALIKE_RATIO = 1 / 3
_ALIKE_ALPHA = 0.01
_MIN_SKEWNESS = 1e-3  # at this value the Poisson tail is the normal tail


def compute_mean_change_log_p(sample: Sample, weights: Floats, values: Floats) -> float:
    """Test whether the mean of `values` differs between the periods."""
    return _ContrastTest(sample, weights, values, sample.periods, 1).compute_log_p(np.ones(1))[1]


def compute_rate_effect_log_p(sample: Sample, weights: Floats, residuals: Floats, rows: Mask) -> float:
    """Test whether the mean in `rows` moved in a way that no uniform change explains."""
    if sample.sum_cells(rows, sample.counts * (weights > 0)).min() < MIN_ROWS:
        return 0
    totals, sums = (
        sample.sum_cells(rows, values).sum(axis=1) for values in (weights, weights * sample.values)
    )
    levels = sums / totals
    ratios = [1.0]
    if not sample.has_negative_values:
        ratios += map(float, list_uniform_ratios(*levels)[: 1 + sample.is_rate])
    test = _ContrastTest(sample, weights, residuals, sample.get_cells(rows), 2)
    signs, log_p = zip(*(test.compute_log_p(np.array([1, -ratio])) for ratio in ratios), strict=True)
    return max(log_p) if len(set(signs)) == 1 else 0


def has_moved_alike(sample: Sample, weights: Floats, residuals: Floats, rows: Mask, more_rows: Mask) -> bool:
    """Whether `more_rows` moved significantly in the direction of `rows`, and by a comparable amount, both
    relative to the rows in neither."""
    cells = sample.periods + 2 * np.where(rows, 0, np.where(more_rows, 1, 2))
    if np.bincount(cells, sample.counts * (weights > 0), 6).min() < MIN_ROWS:
        return False
    test = _ContrastTest(sample, weights, residuals, cells, 3)
    excess, more_excess = test.changes[:2] - test.changes[2]
    is_comparable = more_excess * excess >= _MIN_ALIKE_RATIO * excess**2
    return bool(is_comparable) and test.compute_log_p(np.array([0.0, 1, -1]))[1] < math.log(_ALIKE_ALPHA)


class _ContrastTest:
    """Tests a linear combination of the groups' changes of mean. A row's cell is 2 * group + period."""

    def __init__(
        self, sample: Sample, weights: Floats, values: Floats, cells: Ints, group_count: int
    ) -> None:
        def sum_cells(*terms: Floats) -> Floats:
            return sum_groups(cells, 2 * group_count, *terms).reshape(len(terms), -1, 2)

        self._cells, self._entities = cells, sample.entities
        totals, sums = sum_cells(weights, weights * values)
        self.changes = np.diff(sums / totals).ravel()
        # Deviations from the mean of both periods, so that a change due to one entity inflates the variance.
        deviations = values - look_up(np.repeat(sums.sum(axis=1) / totals.sum(axis=1), 2), cells)
        shares = weights / look_up(totals.ravel(), cells)
        self._influences = shares * deviations
        unit_shares, squares = shares / sample.counts, weights * deviations * deviations
        share_squares, row_variances = (
            shares * unit_shares,
            self._influences * self._influences / sample.counts,
        )
        sums = sum_cells(
            squares, squares * deviations, share_squares, row_variances, share_squares * unit_shares
        )
        second_moments, third_moments = sums[:2].sum(axis=2) / totals.sum(axis=1)
        # The pooled variance holds if a period has no events, and the unpooled one if their variances differ.
        self._row_variances = sums[3].sum(axis=1)
        self._variances = np.maximum(second_moments * sums[2].sum(axis=1), self._row_variances)
        self._third_cumulants = third_moments * np.diff(sums[4]).ravel()

    def compute_log_p(self, coefficients: Floats) -> tuple[float, float]:
        """Return the contrast's sign, and its two-sided log p-value by a Poisson tail of equal skewness."""
        contrast, variance = coefficients @ self.changes, coefficients**2 @ self._variances
        if not variance > 0 or not contrast:
            return 0, 0
        sign, deviation = np.sign(contrast), math.sqrt(variance)
        skewness = max(sign * (coefficients**3 @ self._third_cumulants) / deviation**3, _MIN_SKEWNESS)
        log_tail = compute_log_upper_tail(abs(contrast) / deviation / skewness, np.array(skewness**-2))
        return sign, min(math.log(2) + float(log_tail), 0) / self._compute_design_effect(coefficients)

    def _compute_design_effect(self, coefficients: Floats) -> float:
        if self._entities is None:
            return 1
        influences = self._influences * look_up(np.outer(coefficients, [-1, 1]).ravel(), self._cells)
        entity_squares = sum_entity_squares(self._entities, influences)
        return max(entity_squares / max(float(coefficients**2 @ self._row_variances), 1e-300), 1)
