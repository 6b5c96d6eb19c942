"""Numeric columns that are the sum, difference, product or ratio of two others."""

from typing import Literal, NamedTuple

import numpy as np

from rulerank.model.ragged import Floats, Mask
from rulerank.structure.sample import SampleColumn

type Operator = Literal["+", "-", "*", "/"]

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_RELATIVE_TOLERANCE = 1e-6  # covers single-precision storage
_MAX_NUMERIC_COLUMNS = 120
_FIRST_PROBE_SIZE = 9
_PROBE_SIZE = 192
_MIN_INFORMATIVE_ROWS = 12
_MAX_DECIMALS = 6
_MAX_FACTOR_DIGITS = 8
_MAX_ROUNDING_SHARE = 0.02  # of the column's mean absolute deviation
_MAX_RESIDUAL_SHARE = 0.05  # the same, for an approximate formula
_MIN_RESIDUAL_GAIN = 4  # over the best line in one operand


class Formula(NamedTuple):
    """result = left operator right. Columns are given by index."""

    result: int
    left: int
    operator: Operator
    right: int
    tolerance: float | None  # the absolute error that rounding explains; None for an approximate formula
    strength: float  # the share of rows that fit; for an approximate formula, of the deviation explained


class Scale(NamedTuple):
    factor: float
    tolerance: float


def find_formulas(
    columns: list[SampleColumn], min_share: float, allow_approximate: bool = False
) -> list[Formula]:
    """Return one formula for each set of three columns that fits at least `min_share` of its complete rows.

    Of equivalent forms it has an exact product, or else the later column as its result.
    """
    varying = {
        index: np.where(np.isfinite(numbers), numbers, np.nan)
        for index, column in enumerate(columns)
        if (numbers := column.numbers) is not None and np.fmin.reduce(numbers) < np.fmax.reduce(numbers)
    }
    if len(indices := list(varying)[:_MAX_NUMERIC_COLUMNS]) < 3:
        return []
    values = np.array([varying[index] for index in indices])
    formulas: dict[frozenset[int], Formula] = {}
    with np.errstate(all="ignore"):
        centers = np.nanmean(values, axis=1, keepdims=True)
        deviations = np.nanmean(np.abs(values - centers), axis=1)
        steps = np.array([_find_rounding_step(row) for row in values])
        is_rounded = steps > 0
        steps[steps > _MAX_ROUNDING_SHARE * deviations] = 0
        margins = np.maximum(steps, _MAX_RESIDUAL_SHARE * deviations * allow_approximate)
        order = np.argsort(np.isnan(values).sum(axis=0), kind="stable")  # complete rows first
        for result, step in enumerate(steps.tolist()):
            # A result near zero fits any small ratio, and any product with a zero.
            probes = values[:, order[np.abs(values[result, order]) > 4 * step][:_PROBE_SIZE]]
            for operator, left, right in _list_candidates(probes, result, margins[result]):
                operands = values[result], values[left], values[right]
                tolerance: float | None = step
                strength = _measure_fit(*operands, operator, step)
                if strength and step and _measure_fit(*operands, operator, 0) >= strength:
                    tolerance = 0.0
                if strength < min_share and allow_approximate:
                    tolerance, strength = None, _measure_approximate_fit(*operands, operator)
                key = frozenset((result, left, right))
                if operator == "/" and is_rounded[result] and _is_exact_product(formulas.get(key)):
                    continue  # a rounded quotient would not give its dividend back exactly
                if strength >= min_share and (key not in formulas or strength >= formulas[key].strength):
                    triple = indices[result], indices[left], operator, indices[right]
                    formulas[key] = _orient(Formula(*triple, tolerance, strength))
    return list(formulas.values())


def find_scale(source: SampleColumn, result: SampleColumn, min_share: float) -> Scale | None:
    """Return the factor with the fewest digits for which result = factor * source in `min_share` of the rows."""
    if source.numbers is None or result.numbers is None:
        return None
    is_complete = np.isfinite(source.numbers + result.numbers)
    x, y = source.numbers[is_complete], result.numbers[is_complete]
    is_informative = (x != 0) & (y != 0)
    if len(np.unique(x[is_informative])) < _MIN_INFORMATIVE_ROWS:
        return None
    step = _find_rounding_step(y)
    tolerance = step if step <= _MAX_ROUNDING_SHARE * np.abs(y - y.mean()).mean() else 0.0
    ratio = np.median(y[is_informative] / x[is_informative])
    factors = [float(f"{ratio:.{digits}g}") for digits in range(1, _MAX_FACTOR_DIGITS + 1)]
    scales = [Scale(factor, allowed) for allowed in (0.0, tolerance) for factor in factors]
    shares = [is_close(y, scale.factor * x, scale.tolerance).mean() for scale in scales]
    return scales[int(np.argmax(shares))] if max(shares) >= min_share else None


def is_close(observed: Floats, computed: Floats, tolerance: float) -> Mask:
    return np.abs(observed - computed) <= _get_bound(observed, tolerance)


def _is_exact_product(formula: Formula | None) -> bool:
    return formula is not None and formula.operator == "*" and formula.tolerance == 0


def _get_bound(observed: Floats, tolerance: float) -> Floats:
    return tolerance + _RELATIVE_TOLERANCE * np.abs(observed) + 1e-9


def _list_candidates(probes: Floats, result: int, margin: float) -> list[tuple[Operator, int, int]]:
    operators: tuple[Operator, ...] = ("+", "*", "/")
    return [
        (operator, left, right)
        for operator in operators
        for left, right in _screen_operands(probes, result, operator, margin)
    ]


def _find_rounding_step(numbers: Floats) -> float:
    """The error that rounding to the column's decimals explains: one unit, or half of one for integers."""
    head = numbers[~np.isnan(numbers)][:256]
    for decimals in range(_MAX_DECIMALS + 1):
        if (np.abs(head - head.round(decimals)) <= 1e-12 * np.abs(head)).all():
            return 10.0**-decimals if decimals else 0.5
    return 0.0


def _is_informative(left: Floats, right: Floats, operator: Operator) -> Mask:
    """Rows in which neither operand is neutral, and the result is not trivially zero."""
    is_nonzero = (np.abs(left) > 0) & (np.abs(right) > 0)
    return is_nonzero if operator == "+" else is_nonzero & (right != 1) & ((left != 1) | (operator == "/"))


def _screen_operands(probes: Floats, result: int, operator: Operator, margin: float) -> list[list[int]]:
    """Return the (left, right) that fit most of the rows `probes`, testing a few of them first."""
    operate, head = OPERATIONS[operator], probes[:, :_FIRST_PROBE_SIZE].T
    observed = head[:, result, None, None]
    misses = np.abs(operate(head[:, :, None], head[:, None, :]) - observed) > _get_bound(observed, margin)
    is_candidate = 2 * misses.sum(axis=0) < len(head)
    is_candidate[result] = is_candidate[:, result] = False
    np.fill_diagonal(is_candidate, False)
    pairs = np.argwhere(is_candidate if operator == "/" else np.triu(is_candidate))
    left, right = probes[pairs[:, 0]], probes[pairs[:, 1]]
    is_informative = _is_informative(left, right, operator)
    fits = is_close(probes[result], operate(left, right), margin) & is_informative
    survivors: list[list[int]] = pairs[fits.sum(axis=1) > (0.6 * is_informative.sum(axis=1)).clip(2)].tolist()
    return survivors


def _measure_fit(result: Floats, left: Floats, right: Floats, operator: Operator, tolerance: float) -> float:
    """The share of complete rows that fit, or 0 if the rows that need both operands do not fit."""
    computed = OPERATIONS[operator](left, right)
    is_complete, fits = np.isfinite(result + computed), is_close(result, computed, tolerance)
    is_informative = is_complete & _is_informative(left, right, operator) & (np.abs(result) > 4 * tolerance)
    is_informative &= ~is_close(computed, left, tolerance) & ~is_close(computed, right, tolerance)
    if is_informative.sum() < _MIN_INFORMATIVE_ROWS or fits[is_informative].mean() < 0.9:
        return 0.0
    return float(fits[is_complete].mean())


def _measure_approximate_fit(result: Floats, left: Floats, right: Floats, operator: Operator) -> float:
    """The share of the result's absolute deviation that is explained, or 0 if one operand does nearly as well."""
    computed = OPERATIONS[operator](left, right)
    is_complete = np.isfinite(result + computed)
    if is_complete.sum() < 4 * _MIN_INFORMATIVE_ROWS:
        return 0.0
    residual = np.abs(result - computed)[is_complete].mean()
    centered = result[is_complete] - result[is_complete].mean()
    for operand in (left[is_complete], right[is_complete]):
        x = operand - operand.mean()
        if not _MIN_RESIDUAL_GAIN * residual < np.abs(centered - x * (x @ centered) / (x @ x)).mean():
            return 0.0
    return float(1 - residual / np.abs(centered).mean())


def _orient(formula: Formula) -> Formula:
    """Write an exact sum as a difference if its result is the first column: derived columns tend to come later."""
    result, left, operator, right, tolerance, strength = formula
    if operator == "+" and tolerance is not None and result < left:
        return Formula(right, result, "-", left, tolerance, strength)
    return formula
