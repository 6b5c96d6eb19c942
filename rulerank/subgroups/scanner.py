"""The step that every search repeats: the best conditions to add to each of many conjunctions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from rulerank.kernels.histograms import build_histograms, find_best_intervals
from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.model.row_arrays import map_rows, persist, sum_rows
from rulerank.model.row_statistics import round_significant
from rulerank.runtime import get_thread_count, parallel_map
from rulerank.subgroups.features import Condition, Conjunction, FeatureTable

type Objective = Literal["sum", "shift"]  # the weighted sum of the values; or that divided by sqrt(weight)
type Parents = np.ndarray[Any, np.dtype[np.int32]]  # by conjunction, condition and field of `Condition`

TOLERANCE = 1e-9  # relative; scores this close are equal, as sums in another order round differently
_MAX_BATCH_BINS = 1 << 17  # histogram cells of one task
_MIN_PARALLEL_ROWS = 200_000  # summed over the parents; below it, starting threads costs more than it saves


class Subgroup(NamedTuple):
    conditions: Conjunction
    weight: float  # of its rows
    total: float  # the weighted sum of their values
    score: float


def pack_conjunctions(conjunctions: Sequence[Conjunction]) -> Parents:
    """The conjunctions must be equally long, and at least one."""
    return np.array(conjunctions, np.int32).reshape(len(conjunctions), len(conjunctions[0]), 4)


@dataclass(frozen=True, eq=False)
class Scanner:
    table: FeatureTable
    statistics: Floats  # a row array: weight, and weight * value
    objective: Objective
    min_weight: float

    @classmethod
    def create(
        cls,
        table: FeatureTable,
        values: Floats,
        weights: Floats | Ints | None = None,
        objective: Objective = "shift",
        min_weight: float = 1,
    ) -> Self:
        """Only positive scores are found, so center `values` on their baseline. Weight 0 excludes a row."""
        statistics = persist(map_rows(_build_statistics, values, weights))
        return cls(table, statistics, objective, max(min_weight, TOLERANCE))

    def compute_scores(self, sums: Floats) -> Floats:
        """Score pairs of (weight, total) on the last axis. A weight below `min_weight` scores 0."""
        weights, totals = sums[..., 0], sums[..., 1]
        if self.objective == "shift":
            totals = totals / np.sqrt(np.maximum(weights, self.min_weight))
        return np.where(weights >= self.min_weight, totals, 0)

    def build_histograms(self, parents: Parents, is_scanned: Mask) -> tuple[Floats, Floats]:
        """Return (weight, total) by parent and bin, and by parent. `is_scanned` is by parent and feature."""
        flags = np.ascontiguousarray(is_scanned).view(np.uint8)
        table = self.table
        return sum_rows(build_histograms, table.codes, table.offsets, self.statistics, parents, flags)

    def split_batches(self, parent_count: int) -> list[slice]:
        size = min(-(-parent_count // (2 * get_thread_count())), _MAX_BATCH_BINS // self.table.offsets[-1])
        size = max(size, 1, min(_MIN_PARALLEL_ROWS // max(self.table.row_count, self.table.offsets[-1]), 256))
        return [slice(start, start + size) for start in range(0, parent_count, size)]

    def refine(
        self, parents: Parents, is_scanned: Mask, min_score: float = 0, max_values: int | None = None
    ) -> Iterator[Subgroup]:
        """Yield the parents that reach `min_score`, and their extensions that also outscore the parent.

        An extension adds the best interval of an ordered feature, or a value or negation of a categorical one:
        for each parent, only the best `max_values` of those.
        """

        def refine_batch(batch: slice) -> list[Subgroup]:
            return self._refine_batch(parents[batch], is_scanned[batch], min_score, max_values)

        batches = self.split_batches(len(parents))
        for subgroups in (parallel_map if len(batches) > 1 else map)(refine_batch, batches):
            yield from subgroups

    @cached_property
    def is_ordered(self) -> Mask:
        return np.array([feature.is_ordered for feature in self.table.features], bool)

    @cached_property
    def value_conditions(self) -> Ints:
        """Every condition on a categorical feature, as a row with the fields of `Condition`."""
        conditions = [
            (index, code, code, is_negated)
            for index, feature in enumerate(self.table.features)
            for is_negated in range(1 + feature.has_negations)
            for code in range(1, len(feature.items) + 1)
        ]
        return np.array(conditions, np.int64).reshape(-1, 4)

    def sum_values(self, histograms: Floats, totals: Floats) -> Floats:
        """Return (weight, total) by parent and row of `value_conditions`. Valid for scanned features only."""
        features, codes, _, is_negated = self.value_conditions.T
        starts = self.table.offsets[features]
        sums = histograms[:, starts + codes]
        return np.where(is_negated[:, None], totals[:, None] - histograms[:, starts] - sums, sums)

    def _refine_batch(
        self, parents: Parents, is_scanned: Mask, min_score: float, max_values: int | None
    ) -> list[Subgroup]:
        histograms, totals = self.build_histograms(parents, is_scanned)
        parent_scores = self.compute_scores(totals)
        min_score = max(min_score * (1 - TOLERANCE), self._rounding_error)
        floors = np.maximum(parent_scores * (1 + TOLERANCE), min_score)

        tasks = np.ascontiguousarray(np.argwhere(is_scanned & self.is_ordered))
        is_normalized = self.objective == "shift"
        best = find_best_intervals(
            histograms, self.table.offsets, tasks, floors, self.min_weight, is_normalized
        )
        tasks, best = tasks[best[:, 0] > 0], best[best[:, 0] > 0]
        intervals = np.column_stack([tasks[:, 1], best[:, :2], np.zeros(len(best))]).astype(np.int64)

        sums = self.sum_values(histograms, totals)
        scores = self.compute_scores(sums) * is_scanned[:, self.value_conditions[:, 0]]
        if max_values is not None and max_values < scores.shape[1]:
            floors = np.maximum(floors, np.partition(scores, -max_values)[:, -max_values] * (1 - TOLERANCE))
        owners, indices = np.nonzero(scores > floors[:, None])

        kept = np.flatnonzero(parent_scores > min_score) if parents.shape[1] else owners[:0]
        return [
            *self._create_subgroups(parents[kept], totals[kept]),
            *self._create_subgroups(append_conditions(parents[tasks[:, 0]], intervals), best[:, 2:]),
            *self._create_subgroups(
                append_conditions(parents[owners], self.value_conditions[indices]), sums[owners, indices]
            ),
        ]

    @cached_property
    def _rounding_error(self) -> float:
        """A score below this is zero but for rounding."""
        magnitudes = np.array([self.statistics[:, 0].sum(), np.abs(self.statistics[:, 1]).sum()])
        return 1e-12 * float(self.compute_scores(magnitudes))

    def _create_subgroups(self, conjunctions: Parents, sums: Floats) -> Iterable[Subgroup]:
        scores = round_significant(self.compute_scores(sums))
        rows = zip(conjunctions.tolist(), sums.tolist(), scores.tolist(), strict=True)
        return (
            Subgroup(tuple(sorted(map(Condition._make, conditions))), weight, total, score)
            for conditions, (weight, total), score in rows
        )


def _build_statistics(values: Floats, weights: Floats | Ints | None) -> Floats:
    statistics = np.empty((len(values), 2))
    statistics[:, 0] = 1 if weights is None else weights
    np.multiply(statistics[:, 0], values, out=statistics[:, 1])
    if not np.isfinite(statistics).all():
        raise ValueError("values and weights must be finite")
    return statistics


def append_conditions(parents: Parents, conditions: Ints) -> Parents:
    return np.concatenate([parents, conditions[:, None]], axis=1, dtype=np.int32)
