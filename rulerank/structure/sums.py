"""Numeric columns that add up an amount for each of several others, as a tariff or a test score does."""

from typing import NamedTuple

import numpy as np

from rulerank.structure.pairs import ValueCounts
from rulerank.structure.sample import SampleColumn

_MAX_TERM_VALUES = 12  # of one column
_MAX_VALUES = 400  # of all columns; those with fewer values come first
_MIN_ROWS_PER_VALUE = 5
_MIN_EXPLAINED_SHARE = 0.98
_MIN_TERM_COUNT = 3  # a sum of two columns is a lookup
_MIN_TERM_SHARE = 1e-4  # of the variance
_RIDGE = 1e-6  # for each row; a column's indicators are collinear


class Sum(NamedTuple):
    """Columns are given by index."""

    result: int
    terms: list[int]
    strength: float  # the share of the result's variance that is explained, adjusted for the parameter count


def find_sums(columns: list[SampleColumn], counts: ValueCounts) -> list[Sum]:
    """Regress each binned number on the indicators of all the columns that have few values."""
    results = {
        index: numbers
        for index, column in enumerate(columns)
        if column.is_binned and (numbers := column.numbers) is not None and np.isfinite(numbers).all()
    }
    terms, row_count = _choose_terms(columns, counts), len(columns[0].codes)
    if not results or len(terms) < _MIN_TERM_COUNT:
        return []
    values = np.flatnonzero(np.isin(counts.column_indices, terms))
    owners = counts.column_indices[values]
    all_codes = np.array([column.codes for column in columns])
    indicators = (all_codes[owners] == counts.codes[values, None]).astype(np.float32)
    numbers = np.array(list(results.values()))
    numbers -= numbers.mean(axis=1, keepdims=True)
    numbers /= np.abs(numbers).max(axis=1, keepdims=True).clip(1e-300)
    numbers /= numbers.std(axis=1, keepdims=True).clip(1e-300)

    shares = counts.both.diagonal()[values] / row_count
    covariances = counts.both[np.ix_(values, values)] / row_count - np.outer(shares, shares)
    products = indicators @ numbers.T.astype(np.float32) / row_count
    amounts = np.linalg.solve(covariances + _RIDGE * np.eye(len(values)), products)
    errors = (1 - (amounts * products).sum(axis=0)).clip(0) * row_count / (row_count - len(values))
    within_columns = covariances * (owners[:, None] == owners)
    sums = []
    for result, error, result_amounts in zip(results, errors.tolist(), amounts.T, strict=True):
        variances = np.bincount(owners, result_amounts * (within_columns @ result_amounts))
        used = np.flatnonzero(variances > max(error, _MIN_TERM_SHARE)).tolist()
        if 1 - error >= _MIN_EXPLAINED_SHARE and len(used) >= _MIN_TERM_COUNT:
            sums.append(Sum(result, used, 1 - error))
    return sums


def _choose_terms(columns: list[SampleColumn], counts: ValueCounts) -> list[int]:
    sizes = np.bincount(counts.column_indices)
    order = np.argsort(sizes, kind="stable")
    is_term = (sizes <= _MAX_TERM_VALUES) & ~np.array([column.is_binned for column in columns])
    order = order[is_term[order]]
    limit = min(_MAX_VALUES, len(columns[0].codes) // _MIN_ROWS_PER_VALUE)
    return sorted(order[np.cumsum(sizes[order]) <= limit].tolist())
