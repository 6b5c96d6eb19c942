"""Whether two data sets share transactions, judged by content alone.

Equal transactions also arise by chance. If two disjoint samples come from one population, the copies of a
transaction fall into either sample independently, so duplicates within the samples predict the number of
matches between them. A shared row always has one copy in each. Only rare transactions carry this evidence.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import bdtr

from rulerank.model.items import fold_name
from rulerank.model.ragged import Ints
from rulerank.model.transactions import Transactions

type Hashes = NDArray[np.uint64]

MAX_SHARED_FRACTION = 0.1  # data is disjoint only if the upper confidence bound is below this
_ALPHA = 0.005  # of each one-sided binomial test
_Z = 2.33  # one-sided 99%
_TESTED_COPY_COUNTS = (2, 3, 4)
# Larger data is sampled by hash, which keeps all copies of a transaction together.
_MAX_SAMPLED_ROWS = 1 << 21
_MIN_EXPECTED_COUNT = 10  # an item that is absent despite this expected count was removed, not missed


class Overlap(Enum):
    DISJOINT = auto()
    UNKNOWN = auto()
    SHARED = auto()


def detect_overlap(first: Transactions, second: Transactions) -> Overlap:
    """Classify two data sets, which may be sharded and may number their items differently."""
    sampling_rate = min(_MAX_SAMPLED_ROWS / max(first.total, second.total), 1)
    first_counts, second_counts = _count_copies(first, second, sampling_rate)
    if sampling_rate == 1 and not np.minimum(first_counts, second_counts).any():
        return Overlap.DISJOINT
    first_fraction = first.total / (first.total + second.total)
    is_exchangeable = True
    for copy_count in _TESTED_COPY_COUNTS:
        in_first = first_counts[first_counts + second_counts == copy_count]
        split_count = np.count_nonzero((in_first > 0) & (in_first < copy_count))
        unsplit_probability = first_fraction**copy_count + (1 - first_fraction) ** copy_count
        if bdtr(len(in_first) - split_count, len(in_first), unsplit_probability) < _ALPHA:
            return Overlap.SHARED
        if bdtr(split_count, len(in_first), 1 - unsplit_probability) < _ALPHA:
            is_exchangeable = False  # the populations differ, which could offset the excess of shared rows
    bound = max(
        _bound_shared_fraction(first_counts, second_counts, first_fraction, is_exchangeable),
        _bound_shared_fraction(second_counts, first_counts, 1 - first_fraction, is_exchangeable),
    )
    return Overlap.DISJOINT if bound <= MAX_SHARED_FRACTION else Overlap.UNKNOWN


def _bound_shared_fraction(counts: Ints, other_counts: Ints, fraction: float, is_exchangeable: bool) -> float:
    """Return an upper confidence bound on the shared fraction of the rows that are unique within a sample."""
    unique_count = np.count_nonzero(counts == 1)
    match_count = np.count_nonzero((counts == 1) & (other_counts > 0))
    shared_count = match_count + _Z * math.sqrt(match_count)
    if is_exchangeable:
        copy_counts = (counts + other_counts)[counts + other_counts > 1]
        probabilities = (
            copy_counts * fraction * (1 - fraction) ** (copy_counts - 1)
        )  # of one copy in this sample
        excess = max(match_count - probabilities.sum(), 0)
        margin = _Z * math.sqrt((probabilities * (1 - probabilities)).sum())
        # A shared row adds 1 to match_count, and 2 * fraction * (1 - fraction) to its expectation.
        shared_count = min(shared_count, (excess + margin) / (1 - 2 * fraction * (1 - fraction)))
    return float((shared_count + _Z**2) / unique_count) if unique_count else 1.0


@dataclass(frozen=True)
class _Histogram:
    """Transaction counts by content hash. It supports `sum`, as `Transactions.add_up` requires."""

    hashes: Hashes  # ascending and distinct
    counts: Ints

    @classmethod
    def from_rows(cls, hashes: Hashes, weights: Ints | None) -> Self:
        distinct, inverse = np.unique(hashes, return_inverse=True)
        return cls(distinct, np.bincount(inverse, weights).astype(np.int64))

    def __add__(self, other: Self | int) -> Self:
        if isinstance(other, int):  # the initial 0
            return self
        return self.from_rows(np.append(self.hashes, other.hashes), np.append(self.counts, other.counts))

    __radd__ = __add__


def _count_copies(first: Transactions, second: Transactions, sampling_rate: float) -> Ints:
    """Return a 2 x N array: the count in each data set of each distinct transaction."""
    names = sorted({fold_name(name) for data in (first, second) for name in data.names})
    random_values = np.random.default_rng(0).integers(2**64, size=len(names), dtype=np.uint64)
    hash_by_name = dict(zip(names, random_values.tolist(), strict=True))
    hash_by_name |= dict.fromkeys(_find_removed_items(first, second) | _find_removed_items(second, first), 0)
    histograms = []
    for data in (first, second):
        item_hashes = np.array([hash_by_name[fold_name(name)] for name in data.names], np.uint64)
        histograms.append(cast(_Histogram, data.sum_over_shards(_hash_rows, item_hashes, sampling_rate)))
    hashes = (histograms[0] + histograms[1]).hashes
    counts = np.zeros((2, len(hashes)), np.int64)
    for row, histogram in zip(counts, histograms, strict=True):
        row[np.searchsorted(hashes, histogram.hashes)] = histogram.counts
    return counts


def _find_removed_items(data: Transactions, other: Transactions) -> set[str]:
    """Return the folded items whose column, or which themselves, `other` lacks. They would hide equal rows."""
    present = [name for name, count in zip(other.names, other.counts.tolist(), strict=True) if count]
    present_items, present_columns = set(map(fold_name, present)), set(map(other.attributes.get, present))
    min_count = _MIN_EXPECTED_COUNT * max(data.total / other.total, 1)
    return {
        fold_name(name)
        for name, count in zip(data.names, data.counts.tolist(), strict=True)
        if (
            data.attributes[name] not in present_columns
            if name in data.attributes
            else count >= min_count and fold_name(name) not in present_items
        )
    }


def _hash_rows(data: Transactions, item_hashes: Hashes, sampling_rate: float) -> Any:
    """Return the _Histogram of the sampled rows. A row's hash is the sum of its items' hashes modulo 2^64."""
    sums = np.zeros(len(data.rows.codes) + 1, np.uint64)
    np.cumsum(item_hashes[data.rows.codes], out=sums[1:])
    hashes = np.diff(sums[data.rows.offsets])
    is_sampled = hashes <= sampling_rate * 2.0**64
    return _Histogram.from_rows(
        hashes[is_sampled], None if data.weights is None else data.weights[is_sampled]
    )
