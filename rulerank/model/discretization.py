"""Cut points for numeric columns. They lie between sorted distinct values, so ties are never split."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rulerank.model.items import Interval
from rulerank.model.ragged import Floats, Ints
lazy from rulerank.model.row_statistics import find_quantile

DEFAULT_BIN_COUNT = 4
MAX_CANDIDATE_CUTS = 64
_MAX_MDLP_BINS = 6
_MIN_MDLP_BIN_FRACTION = 0.01  # of the rows
_MAX_MDLP_CANDIDATES = 500  # cut points evaluated


@dataclass(frozen=True)
class Bins:
    edges: list[float]  # the lower bound of each bin but the first
    point_edges: list[float]  # edges that are single-value bins, as 0 is in a sparse column

    def list_intervals(self) -> list[Interval]:
        intervals = []
        for low, high in pairwise([-math.inf, *self.edges, math.inf]):
            if low in self.point_edges:
                intervals.append(Interval(low, low, includes_high=True))
            intervals.append(Interval(low, high, includes_low=low not in self.point_edges))
        return intervals

    def find_indices(self, numbers: Floats) -> Ints:
        """Return the index of each number's interval, or -1 for NaN."""
        indices = np.searchsorted(self.edges, numbers, "right") + np.searchsorted(self.point_edges, numbers)
        return np.where(np.isnan(numbers), -1, indices)


def build_quantile_bins(values: Floats, counts: Ints, bin_count: int) -> Bins:
    """Return at most `bin_count` equal-frequency bins. A value in a third of the rows gets its own bin."""
    mode = int(counts.argmax())
    below, above = int(counts[:mode].sum()), int(counts[mode + 1 :].sum())
    side_count = (below > 0) + (above > 0)
    if counts[mode] * min(3, bin_count) < counts.sum() or not 0 < side_count < bin_count:
        return _build_bins(_find_equal_frequency_cuts(counts, bin_count), values, counts)
    proportional_count = round((bin_count - 1) * below / (below + above))
    lower_bin_count = min(max(proportional_count, below > 0), bin_count - 1 - (above > 0))
    lower = _find_equal_frequency_cuts(counts[:mode], lower_bin_count)
    upper = _find_equal_frequency_cuts(counts[mode + 1 :], bin_count - 1 - lower_bin_count)
    return _build_bins([*lower, mode, mode + 1, *(mode + 1 + cut for cut in upper)], values, counts)


def _find_equal_frequency_cuts(counts: Ints, bin_count: int) -> list[int]:
    """Return indices into `counts`. Each is as near as ties allow to an equal part of the remaining rows."""
    cumulative = np.append(0, np.cumsum(counts))
    cuts = [0]
    for remaining_bins in range(bin_count, 1, -1):
        if cuts[-1] + 1 >= len(counts):
            break
        target = cumulative[cuts[-1]] + (cumulative[-1] - cumulative[cuts[-1]]) / remaining_bins
        cut = int(np.searchsorted(cumulative, target))
        cut -= int(target - cumulative[cut - 1] < cumulative[cut] - target)
        cuts.append(min(max(cut, cuts[-1] + 1), len(counts) - 1))
    return cuts[1:]


def find_candidate_cuts(numbers: Floats, weights: Ints | None) -> Floats:
    """Return at most MAX_CANDIDATE_CUTS quantiles of `numbers`, as thresholds for `<` and `>=` conditions.

    Each value's count is capped at one quantile step, so the nonzero values of a sparse column still get cuts.
    """
    is_finite, step_count = np.isfinite(numbers), MAX_CANDIDATE_CUTS + 1
    if weights is None:
        values, counts = np.unique(numbers[is_finite], return_counts=True)
    else:
        values, indices = np.unique(numbers[is_finite], return_inverse=True)
        counts = np.bincount(indices, weights[is_finite]).astype(np.int64)
    if len(values) <= step_count:
        return values[1:]
    cumulative = np.cumsum(np.minimum(counts, counts.sum() / step_count))
    steps = cumulative[-1] * np.arange(1, step_count) / step_count
    return values[np.unique(np.searchsorted(cumulative, steps, "right").clip(1))]


def find_median_cut(numbers: Floats, weights: Ints | None) -> float:
    """Return the median of the finite `numbers`, or the next larger value if the median is the minimum."""
    is_finite = np.isfinite(numbers)
    values = numbers[is_finite]
    median = find_quantile(values, 0.5, None if weights is None else weights[is_finite])
    larger = values[values > median]
    return float(larger.min() if median == values.min() and len(larger) else median)


def build_mdlp_bins(values: Floats, counts: Ints, count_classes: Callable[[Ints], Ints]) -> Bins | None:
    """Return bins from best-first splits that pass Fayyad and Irani's MDL criterion; None if none passes.

    `count_classes` receives a group index for each of `values`, and returns row counts by group and class.
    """
    starts = np.arange(len(values))
    if len(values) > _MAX_MDLP_CANDIDATES:
        steps = (np.cumsum(counts) - counts) * _MAX_MDLP_CANDIDATES // counts.sum()
        starts = np.unique(steps, return_index=True)[1]
    table = count_classes(np.searchsorted(starts, np.arange(len(values)), "right") - 1).astype(np.float64)
    min_bin_size = _MIN_MDLP_BIN_FRACTION * counts.sum()
    bounds = [0, len(starts)]
    while len(bounds) <= _MAX_MDLP_BINS:
        splits = [(low, _find_best_split(table[low:high], min_bin_size)) for low, high in pairwise(bounds)]
        accepted = [(split[0], low + split[1]) for low, split in splits if split]
        if not accepted:
            break
        bounds = sorted([*bounds, max(accepted)[1]])
    return _build_bins(starts[bounds[1:-1]].tolist(), values, counts) if len(bounds) > 2 else None


def _count_bits(table: Floats) -> Floats:
    """Return the row count times the class entropy, along the last axis."""
    total = table.sum(-1)
    return total * np.log2(np.maximum(total, 1)) - (table * np.log2(np.maximum(table, 1))).sum(-1)


def _find_best_split(table: Floats, min_bin_size: float) -> tuple[float, int] | None:
    """Return the information gain and the index of the best split, if it passes the MDL criterion."""
    totals = table.sum(0)
    left = np.cumsum(table, 0)[:-1]
    right = totals - left
    is_allowed = np.minimum(left.sum(1), right.sum(1)) >= min_bin_size
    if not is_allowed.any():
        return None
    gains = np.where(is_allowed, _count_bits(totals) - _count_bits(left) - _count_bits(right), -np.inf)
    best = int(gains.argmax())
    parent_cost, left_cost, right_cost = (
        np.count_nonzero(part) * _count_bits(part) / part.sum() for part in (totals, left[best], right[best])
    )
    split_cost = math.log2(totals.sum() - 1) + math.log2(3 ** int(np.count_nonzero(totals)) - 2)
    min_gain = split_cost - parent_cost + left_cost + right_cost
    return (float(gains[best]), best + 1) if gains[best] > min_gain else None


def _build_bins(cuts: list[int], values: Floats, counts: Ints) -> Bins:
    """Return the bins that start at the indices `cuts` of `values`."""
    bounds = sorted({0, *cuts, len(values)})
    points = {low for low, high in pairwise(bounds) if high == low + 1 and 4 * counts[low] >= counts.sum()}
    point_edges = [float(values[index]) for index in sorted(points)]
    range_edges = [
        round_edge(values[index - 1], values[index])
        for index in bounds[1:-1]
        if not {index, index - 1} & points
    ]
    return Bins(sorted(point_edges + range_edges), point_edges)


def round_edge(low: float, high: float) -> float:
    """Return the number in (low, high] with the fewest significant digits."""
    low, high = float(low), float(high)
    if low < 0 <= high:
        return 0.0
    start = -math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(max(start, -300), min(start + 16, 300)):
        for candidate in (low / 2 + high / 2, high):
            if low < (edge := round(candidate, digits)) <= high:
                return edge
    return high
