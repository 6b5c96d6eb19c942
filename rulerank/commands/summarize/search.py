"""Measure every group-by of a table. Group-bys of the same shape are measured in one batch."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulerank.commands.summarize import peculiar
from rulerank.commands.summarize.cube import Cube, GroupBy
from rulerank.commands.summarize.entities import adjust_cells
from rulerank.commands.summarize.expectations import Expectation, Expectations
from rulerank.measures.diversity import (
    DIVERSITY_MEASURES,
    SURPRISE_MEASURES,
    GroupDistribution,
    is_lower_better,
)
from rulerank.model.ragged import Floats, Ints, compute_offsets
from rulerank.model.row_statistics import round_significant
from rulerank.runtime import parallel_map, report_progress
from rulerank.stats.clustering import Clusters
from rulerank.stats.corrections import compute_log_threshold

type Summaries = np.ndarray[Any, np.dtype[np.void]]  # with the fields of Summarizer.dtype

MAX_LISTED_CELLS = 5  # per summary, in each list of cells
_CELLS_PER_TASK = 1 << 18
_ROWS_PER_CELL = 500  # summing this many rows costs about as much as measuring one cell


@dataclass(frozen=True, eq=False)
class Summarizer:
    cube: Cube
    expectations: Expectations
    measures: Sequence[str]
    is_count: bool  # whether the amounts are row counts
    clusters: Clusters | None = None

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        """Columns and items are indexed as in the cube. They and the lists of cells are padded with -1."""
        width = (self.cube.max_length,)
        cell = [("items", np.int32, width), ("observed", float), ("expected", float), ("score", float)]
        return np.dtype(
            [
                ("group_by", np.int32, width),
                ("groups", np.int64),
                ("total", float),
                ("measures", [(name, float) for name in self.measures]),
                ("largest", cell, MAX_LISTED_CELLS),
                ("n_peculiar", np.int64),
                ("peculiar", cell, MAX_LISTED_CELLS),
                *([] if self.is_count else [("n_negative", np.int64), ("negative", cell, MAX_LISTED_CELLS)]),
            ]
        )

    def summarize(self, cell_counts: dict[GroupBy, int], alpha: float) -> Summaries:
        """Measure group-bys with two or more groups. Include others, unmeasured, if a total is negative."""
        group_bys, sizes = list(cell_counts), np.fromiter(cell_counts.values(), np.int64)
        # Each tail of each cell is one test.
        log_alpha = compute_log_threshold(alpha, 2 * int(sizes.sum())) if alpha < 1 else 0
        is_covered = list(map(self.expectations.covers_column, self.cube.columns))

        def run_task(indices: Ints) -> list[Summaries]:
            task_group_bys = [group_bys[index] for index in indices.tolist()]
            totals, starts = self.cube.compute_totals(task_group_bys)
            batches = defaultdict(list)
            for index, group_by in enumerate(task_group_bys):
                batches[
                    self.cube.get_shape(group_by),
                    tuple(column if is_covered[column] else -1 for column in group_by),
                ].append(index)
            return [
                self._summarize_totals(
                    np.array([task_group_bys[index] for index in members]),
                    totals[starts[members, None] + np.arange(math.prod(shape))],
                    log_alpha,
                )
                for (shape, _), members in batches.items()
            ]

        task_indices = np.cumsum(sizes + len(self.cube.amounts) // _ROWS_PER_CELL) // _CELLS_PER_TASK
        tasks = np.split(np.arange(len(task_indices)), np.unique(task_indices, return_index=True)[1])[1:]
        parts = [np.zeros(0, self.dtype)]
        for completed_count, task_parts in enumerate(parallel_map(run_task, tasks), 1):
            parts += task_parts
            report_progress("Summarizing", completed_count / len(tasks))
        summaries = np.concatenate(parts, dtype=self.dtype)
        summaries["measures"]["conciseness"] = 1 - summaries["groups"] / self.cube.distinct_row_count
        return summaries[np.lexsort([*summaries["group_by"].T[::-1], (summaries["group_by"] >= 0).sum(1)])]

    def _summarize_totals(self, group_bys: Ints, totals: Floats, log_alpha: float) -> Summaries:
        """`totals` has one row for each group-by."""
        summaries = np.zeros(len(totals), self.dtype)
        summaries["group_by"] = -1
        summaries["group_by"][:, : group_bys.shape[1]] = group_bys
        summaries["groups"] = np.count_nonzero(totals > 0, axis=1)
        if (is_measurable := summaries["groups"] > 1).any():
            summaries[is_measurable] = self._add_measures(
                summaries[is_measurable], group_bys[is_measurable], totals[is_measurable].clip(0), log_alpha
            )
        if self.is_count:
            return summaries[is_measurable]
        summaries["n_negative"] = np.count_nonzero(totals < 0, axis=1)
        summaries["negative"]["items"] = -1
        if summaries["n_negative"].any():
            self._fill_top_cells(summaries["negative"], group_bys, -totals, {"observed": totals})
        return summaries[is_measurable | (summaries["n_negative"] > 0)]

    def _add_measures(
        self, summaries: Summaries, group_bys: Ints, totals: Floats, log_alpha: float
    ) -> Summaries:
        shape = self.cube.get_shape(group_bys[0])
        summaries["total"] = totals.sum(1)
        probabilities = totals / summaries["total"][:, None]
        expectation = self.expectations.compute_expectation(
            [self.cube.columns[index] for index in group_bys[0]], probabilities.reshape(-1, *shape)
        )
        cells = self._score_cells(totals.reshape(-1, *shape), expectation, log_alpha)
        if self.clusters is not None and log_alpha < 0:
            for index in np.flatnonzero(cells.is_peculiar.reshape(totals.shape).any(axis=1)).tolist():
                codes = self.cube.get_codes(group_bys[index])
                adjust_cells(cells, index, codes, expectation, self.clusters, log_alpha)
        expected, scores, is_peculiar = (part.reshape(totals.shape) for part in cells[:3])
        magnitudes = np.where(is_peculiar, np.abs(scores), 0)
        summaries["n_peculiar"], summaries["measures"]["peculiarity"] = (
            np.count_nonzero(magnitudes, axis=1),
            magnitudes.max(1),
        )
        shares = list(map(GroupDistribution, totals))
        for name in DIVERSITY_MEASURES.keys() & self.measures:
            summaries["measures"][name] = list(map(DIVERSITY_MEASURES[name].compute, shares))
        for name in SURPRISE_MEASURES.keys() & self.measures:
            summaries["measures"][name] = list(
                map(
                    SURPRISE_MEASURES[name],
                    probabilities,
                    expectation.shares.reshape(probabilities.shape),
                    strict=False,
                )
            )

        fields: dict[str, Any] = {"observed": totals, "expected": expected, "score": scores}
        for field, keys in (("largest", totals), ("peculiar", magnitudes)):
            self._fill_top_cells(summaries[field], group_bys, keys, fields)
        return summaries

    def _fill_top_cells(
        self, cells: Summaries, group_bys: Ints, keys: Floats, fields: dict[str, Floats]
    ) -> None:
        """Write the cells with the highest positive `keys` into `cells`."""
        shape, first_items = (
            self.cube.get_shape(group_bys[0]),
            compute_offsets(np.array(self.cube.sizes))[group_bys],
        )
        order = np.argsort(-round_significant(keys), kind="stable")[:, :MAX_LISTED_CELLS]
        top_indices, listed = (np.arange(len(order))[:, None], order), cells[:, : order.shape[1]]
        items = np.stack(np.unravel_index(order, shape), axis=2) + first_items[:, None]
        cells["items"] = -1
        top_keys = keys[top_indices]
        is_listed = top_keys[..., None] > 0
        listed["items"][..., : len(shape)] = np.where(is_listed, items, -1)
        for name, values in fields.items():
            listed[name] = values[top_indices]

    def _score_cells(self, totals: Floats, expectation: Expectation, log_alpha: float) -> peculiar.CellScores:
        if self.is_count and (totals.ndim > 2 or expectation.is_specified):
            return peculiar.find_peculiar_counts(totals, expectation, log_alpha)
        if totals.ndim > 2:
            return peculiar.find_peculiar_totals(totals, log_alpha)
        return peculiar.find_peculiar_groups(totals, log_alpha, self.is_count)


def rank_summaries(summaries: Summaries, by: str) -> Summaries:
    """Sort best first by the measure `by`. Ties go to the summary with fewer groups."""
    scores = round_significant(summaries["measures"][by].round(14))
    return summaries[np.lexsort([summaries["groups"], scores if is_lower_better(by) else -scores])]


def find_drill_downs(
    summaries: Summaries, columns: Sequence[str], hierarchies: Sequence[Sequence[str]]
) -> Ints:
    """For each summary, index the most peculiar one with an added or a finer column; -1 if none."""
    chains = [[columns.index(level) for level in levels if level in columns] for levels in hierarchies]
    coarser = {chain[index]: chain[index + 1] for chain in chains for index in range(len(chain) - 1)}
    group_bys = [frozenset(group_by) - {-1} for group_by in summaries["group_by"].tolist()]
    order = np.argsort(-round_significant(summaries["measures"]["peculiarity"]), kind="stable")
    best: dict[frozenset[int], int] = {}
    peculiar_counts = summaries["n_peculiar"]
    is_peculiar = peculiar_counts[order] > 0
    for index in order[is_peculiar].tolist():
        for column in group_bys[index]:
            best.setdefault(rest := group_bys[index] - {column}, index)
            if column in coarser:
                best.setdefault(rest | {coarser[column]}, index)
    return np.array([best.get(group_by, -1) for group_by in group_bys], np.int64)
