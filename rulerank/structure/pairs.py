"""Dependencies between two whole columns: determination and monotonic relations."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rulerank.ingest.column_names import get_words
from rulerank.kernels.interactions import count_pairs
from rulerank.model.ragged import Floats, Ints, Mask, compute_offsets
from rulerank.structure.sample import SampleColumn

_MAX_VALUES = 2_000  # of all columns together
_MIN_VALUES_PER_COLUMN = 8
_MAX_VALUES_PER_COLUMN = 128
_MIN_COVERAGE = 0.9  # of a determined column, by its counted values
_MIN_UNCERTAINTY = 0.7
_MIN_INFORMATION = 15  # total mutual information above its bias, in nats; half of a G² statistic
MIN_CORRELATION = 0.85
_MIN_NAMESAKE_CORRELATION = 0.6  # of columns whose names share a word
_MIN_CORRELATION_ROWS = 20
_MAX_RANKED_ROWS = 4_096
_MIN_DISTINCT_NUMBERS = 3


class Link(NamedTuple):
    """A dependency between two whole columns, which are given by index."""

    source: int
    target: int
    strength: float  # Theil's U of `target` given `source`, or Spearman's rho


class ValueCounts(Struct, frozen=True, eq=False):
    """Co-occurrence counts of each column's most frequent values."""

    both: Ints  # [value, value]
    known: Ints  # [value, column]: the rows with this value in which that column has a counted value
    starts: Ints  # each column's first value
    column_indices: Ints  # of each value
    codes: Ints  # of each value, within its column
    is_complete: Mask  # for each column, whether the counted values cover nearly all of its rows

    @classmethod
    def from_columns(cls, columns: list[SampleColumn]) -> ValueCounts:
        limit = min(max(4 * _MAX_VALUES // len(columns), _MIN_VALUES_PER_COLUMN), _MAX_VALUES_PER_COLUMN)
        counts = [np.bincount(c.codes + 1, minlength=len(c.labels) + 2)[1:] for c in columns]
        sizes = np.array([max(np.count_nonzero(column_counts), 1) for column_counts in counts])
        while sizes.clip(max=limit).sum() > _MAX_VALUES and limit > _MIN_VALUES_PER_COLUMN:
            limit -= 1
        offsets = compute_offsets(sizes := sizes.clip(max=limit))
        cells = np.empty((len(columns), len(columns[0].codes)), np.int32)
        kept, is_complete = [], []
        for index, (column, column_counts) in enumerate(zip(columns, counts, strict=True)):
            kept.append(np.sort(np.argsort(-column_counts, kind="stable")[: sizes[index]]))
            is_complete.append(column_counts[kept[-1]].sum() >= _MIN_COVERAGE * column_counts.sum())
            positions = np.full(len(column_counts) + 1, -1, np.int32)
            positions[kept[-1]] = np.arange(offsets[index], offsets[index + 1])
            cells[index] = positions[column.codes]
        is_counted = cells.T >= 0
        upper = count_pairs(compute_offsets(is_counted.sum(axis=1)), cells.T[is_counted], None, offsets[-1])
        both = upper + np.triu(upper, 1).T
        known = np.add.reduceat(both, offsets[:-1], axis=1)
        column_indices = np.repeat(np.arange(len(columns)), sizes)
        return cls(both, known, offsets[:-1], column_indices, np.concatenate(kept), np.array(is_complete))

    def sum_by_column(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows of `values`, one for each value, within each column."""
        return np.add.reduceat(values, self.starts, axis=0)


def find_determinations(counts: ValueCounts) -> list[Link]:
    """Return the pairs in which `source` removes most of the entropy of `target`, over rows that have both."""
    totals = counts.sum_by_column(counts.known)
    n_log_n = np.arange(totals.max() + 1) * np.log(np.arange(totals.max() + 1).clip(1))
    joint = counts.sum_by_column(counts.sum_by_column(n_log_n[counts.both]).T)
    margins = counts.sum_by_column(n_log_n[counts.known])
    entropy = n_log_n[totals] - margins.T  # of the target, times the row count
    degrees = (counts.sum_by_column((counts.known > 0).astype(np.int64)) - 1).clip(0)
    bias = degrees * degrees.T / 2
    information = entropy + joint - margins - bias
    uncertainty = information / np.maximum(entropy - bias, 1e-9)
    # A relation within a few of the target's rows says little about the column.
    is_representative = counts.is_complete & (2 * totals >= totals.diagonal())
    is_linked = (uncertainty > _MIN_UNCERTAINTY) & (information > _MIN_INFORMATION) & is_representative
    np.fill_diagonal(is_linked, False)
    return [Link(a, b, min(float(uncertainty[a, b]), 1.0)) for a, b in np.argwhere(is_linked).tolist()]


def find_monotonic_pairs(columns: list[SampleColumn]) -> list[Link]:
    """Return the numeric pairs with a high rank correlation, over the rows that have both."""
    ranks_by_index = {
        index: ranks
        for index, column in enumerate(columns)
        if column.numbers is not None
        and (ranks := _compute_centered_ranks(column.numbers[:_MAX_RANKED_ROWS])) is not None
    }
    if len(indices := list(ranks_by_index)) < 2:
        return []
    ranks = np.array(list(ranks_by_index.values()))
    is_known = (~np.isnan(ranks)).astype(np.float64)
    ranks = np.nan_to_num(ranks)
    row_counts, sums = is_known @ is_known.T, ranks @ is_known.T
    covariances = ranks @ ranks.T - sums * sums.T / row_counts.clip(1)
    variances = ranks**2 @ is_known.T - sums**2 / row_counts.clip(1)
    rho = covariances / np.sqrt((variances * variances.T).clip(1e-9))
    is_close = np.abs(rho) > MIN_CORRELATION
    is_close |= (rho > _MIN_NAMESAKE_CORRELATION) & _share_words([columns[index].name for index in indices])
    is_linked = np.triu(is_close & (row_counts >= _MIN_CORRELATION_ROWS), 1)
    return [
        Link(indices[a], indices[b], float(rho[a, b].clip(-1, 1))) for a, b in np.argwhere(is_linked).tolist()
    ]


def _share_words(names: list[str]) -> Mask:
    """For each pair, whether the names suggest one quantity, as `arr_delay` and `dep_delay` do. A word that
    most of the names have suggests nothing."""
    words = [{word for word in get_words(name) if len(word) > 1 and word.isalpha()} for name in names]
    counts = Counter(word for name_words in words for word in name_words)
    common = {word for word, count in counts.items() if count > max(len(names) / 2, 2)}
    return np.array([[bool(first & second - common) for second in words] for first in words])


def _compute_centered_ranks(numbers: Floats) -> Floats | None:
    """Average ranks with mean 0, and NaN where `numbers` has it. None if too few values differ."""
    is_known = ~np.isnan(numbers)
    _, codes, counts = np.unique(numbers[is_known], return_inverse=True, return_counts=True)
    if len(counts) < _MIN_DISTINCT_NUMBERS or counts.sum() - counts.max() < _MIN_CORRELATION_ROWS // 2:
        return None
    ranks = np.full(len(numbers), np.nan)
    ranks[is_known] = (np.cumsum(counts) - counts / 2 - len(codes) / 2)[codes]
    return ranks
