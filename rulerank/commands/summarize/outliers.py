"""Outlier test for cell totals. Axis 0 indexes summaries of one shape; the other axes are their columns.

After Rosner's generalized ESD test: the most extreme cells are excluded one at a time, and cells are
studentized by the fit and the variance of the remainder, so that no outlier inflates its own variance.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from rulerank.model.ragged import Floats, Mask

MAX_EXCLUDED_CELLS = 10
_DEGREES_PER_EXCLUSION = 4  # residual degrees of freedom required for each excluded cell
_MAX_SWEEPS = 50
_MIN_VARIANCE = 1e-12  # of relative errors; well above floating-point error


class OutlierTest(NamedTuple):
    """Each array has the shape of the totals."""

    expected: Floats
    scores: Floats
    significant: Mask


def find_outliers(totals: Floats, log_alpha: float) -> OutlierTest:
    """Test each tail of each positive total at level exp(log_alpha); log_alpha=0 accepts any score."""
    present = totals > 0
    logs = np.log(totals, out=np.zeros(totals.shape), where=present)
    included, residuals = present.copy(), _fit_residuals(logs, present)
    variances = _estimate_residual_variances(included)
    expected, scores, degrees = _studentize(totals, residuals, included, variances)
    result = OutlierTest(expected, scores, np.full(totals.shape, log_alpha == 0))
    step_counts = (degrees // _DEGREES_PER_EXCLUSION).clip(1, MAX_EXCLUDED_CELLS) * (degrees >= 2)
    # In a column of two values both residuals are equal; prefer the cell further from its long-axis mean.
    long_axis = 1 + int(np.argmax(totals.shape[1:]))
    tie_breakers = 1 + 0.05 * np.tanh(np.abs(logs - _compute_means(logs, present, long_axis)))
    for step in range(int(step_counts.max())):
        active = step < step_counts
        deviations = np.abs(_divide(residuals, np.sqrt(variances))) * tie_breakers * included
        most_extreme = np.zeros(totals.shape, bool)
        indices = deviations.reshape(len(totals), -1).argmax(1)
        most_extreme.reshape(len(totals), -1)[np.arange(len(totals)), indices] = active.ravel()
        included &= ~most_extreme
        previous, residuals = residuals, _fit_residuals(residuals, included)
        # Excluding a cell divides its residual by exactly 1 - leverage, also in an incomplete table.
        variances = np.where(most_extreme, _divide(np.abs(residuals), np.abs(previous)), variances)
        variances = np.where(included, _estimate_residual_variances(included), variances)
        expected, scores, degrees = _studentize(totals, residuals, included, variances)
        step_alpha = np.minimum(math.exp(log_alpha) / step_counts.clip(1), 0.5 if log_alpha < 0 else 0.01)
        significant = np.abs(scores) > -stdtrit(degrees.clip(1), step_alpha)
        accepted = _sum_cells(significant & most_extreme).ravel() > 0
        result.expected[accepted], result.scores[accepted] = expected[accepted], scores[accepted]
        result.significant[accepted] |= significant[accepted]
    return result


def _fit_residuals(values: Floats, included: Mask) -> Floats:
    """Residuals of all cells from the least-squares fit of all coarser group-bys to the included cells."""
    residuals, pending = values.copy(), np.arange(len(values))
    for _ in range(_MAX_SWEEPS):
        current, mask = residuals[pending], included[pending]
        before = _sum_cells(current**2 * mask)
        for axis in range(1, values.ndim):
            current -= _compute_means(current, mask, axis)
        residuals[pending] = current
        after = _sum_cells(current**2 * mask)
        pending = pending[((before - after > 1e-4 * after) & (after > 1e-20)).ravel()]
        if not len(pending):
            break
    return residuals


def _estimate_residual_variances(included: Mask) -> Floats:
    """1 - leverage of each included cell: exact in a complete table, and 0 for a cell alone in its line."""
    variances = included.astype(float)
    for axis in range(1, included.ndim):
        variances *= 1 - 1 / included.sum(axis, keepdims=True).clip(1)
    return variances


def _count_degrees(included: Mask) -> Floats:
    """Residual degrees of freedom: inclusion-exclusion over the non-empty cells of all margins."""
    degrees = _sum_cells(included)
    for length in range(1, included.ndim):
        for axes in combinations(range(1, included.ndim), length):
            degrees += (-1) ** length * _sum_cells(included.any(axes, keepdims=True))
    return degrees


def _studentize(
    totals: Floats, residuals: Floats, included: Mask, variances: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the expected totals, the scores, and the residual degrees of freedom of each summary.

    The variance of a total is proportional to its squared mean under multiplicative noise, and to its mean if
    it sums many similar rows. A score is the smallest studentized residual under these two models and, where
    it has a higher likelihood than the second, under a constant variance.
    """
    residuals, degrees = residuals.clip(-100, 100), _count_degrees(included)
    expected = totals * np.exp(-residuals)
    log_expected = np.log(expected, out=np.zeros(totals.shape), where=included)
    scale = np.exp(_sum_cells(log_expected) / _sum_cells(included).clip(1))  # geometric mean
    sizes = expected / scale

    def compute_magnitudes(errors: Floats, min_variance: Floats | float = _MIN_VARIANCE) -> Floats:
        error_variance = np.maximum(_divide(_sum_cells(errors**2 * included), degrees), min_variance)
        return np.abs(_divide(errors, np.sqrt(error_variance * variances)))

    poisson_variance = np.maximum(_find_units(totals) / scale, _MIN_VARIANCE)
    magnitudes = np.minimum(
        compute_magnitudes(residuals),
        compute_magnitudes(2 * np.sqrt(sizes) * np.expm1(residuals / 2), poisson_variance),
    )
    constant = _sum_cells(sizes * (sizes - 1) * residuals**2 * included) < 0
    magnitudes = np.minimum(
        magnitudes, np.where(constant, compute_magnitudes(sizes * np.expm1(residuals)), np.inf)
    )
    scores = np.copysign(magnitudes, residuals) * (degrees >= 1)
    return np.where(totals > 0, expected, np.nan), scores, degrees


def _find_units(totals: Floats) -> Floats:
    """The smallest total of each summary if all are multiples of it, as with counts of equal rows; else 0."""
    units = totals.min(tuple(range(1, totals.ndim)), keepdims=True, where=totals > 0, initial=np.inf)
    multiples = totals / units
    return np.where(_sum_cells(np.abs(multiples - multiples.round()) > 1e-9) == 0, units, 0)


def _compute_means(values: Floats, included: Mask, axis: int) -> Floats:
    return (values * included).sum(axis, keepdims=True) / included.sum(axis, keepdims=True).clip(1)


def _sum_cells(values: Floats | Mask) -> Floats:
    return values.sum(tuple(range(1, values.ndim)), dtype=float, keepdims=True)


def _divide(numerators: Floats, denominators: Floats) -> Floats:
    """Elementwise quotient, with 0 where the denominator is 0."""
    return np.divide(numerators, denominators, out=np.zeros(numerators.shape), where=denominators > 0)
