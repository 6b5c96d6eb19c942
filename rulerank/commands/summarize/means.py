"""Summaries of a mean: how much of its variance each group-by explains, and its peculiar cells."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulerank.commands.summarize.cube import MAX_CELLS, Cube, GroupBy
from rulerank.commands.summarize.search import MAX_LISTED_CELLS
from rulerank.commands.summarize.selection import build_distinct_test
from rulerank.commands.summarize.values import evaluate_values, select_grouping_columns
from rulerank.errors import InputError
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats
from rulerank.model.row_arrays import look_up, map_rows, persist
from rulerank.model.row_statistics import round_significant
from rulerank.stats.corrections import compute_log_threshold
from rulerank.structure.discovery import find_structure
from rulerank.subgroups.significance import MeanTest, winsorize
from rulerank.subgroups.target import take_row_units
from rulerank.wording import format_count

_FIT_ITERATIONS = 25
_MIN_EXPLAINED = 0.001
_MAX_BATCH_CELLS = 1 << 22
_CELL = pa.struct(
    [("items", pa.list_(pa.string())), ("rows", pa.int64())]
    + [(name, pa.float64()) for name in ("observed", "expected", "score")]
)
SCHEMA = pa.schema(
    [
        ("group_by", pa.list_(pa.string())),
        *((name, pa.int64()) for name in ("groups", "n_total")),
        *((name, pa.float64()) for name in ("mean", "variance_explained", "peculiarity")),
        ("peculiar", pa.list_(_CELL)),
    ]
)


class MeanRequest(NamedTuple):
    expression: str
    group_by: str | Sequence[str]
    hierarchies: Sequence[Sequence[str]]
    max_length: int
    alpha: float


def summarize_means(
    dataset: Dataset, request: MeanRequest, k: int | None, keeps_all: bool
) -> tuple[pa.Table, list[str]]:
    """Return the best summaries, and notes. Unless `keeps_all`, they are distinct and have a peculiar cell."""
    values, value_columns = evaluate_values(dataset, request.expression, "--mean")
    if np.isnan(values).all():
        raise InputError(f"--mean {request.expression!r} is empty in every row. Name a numeric column.")
    columns, structure = (
        select_grouping_columns(dataset, request.group_by, value_columns),
        find_structure(dataset),
    )
    restating = (
        []
        if keeps_all
        else [
            name
            for name in columns
            if name in value_columns
            or any(name in structure.find_restatements(other) for other in value_columns)
        ]
    )
    notes = [f"averaged {request.expression}"] + [f"set aside {', '.join(restating)} as restating it"] * bool(
        restating
    )
    summarizer = MeanSummarizer(dataset, columns, values, request.max_length)
    cell_counts, oversized_count = summarizer.counts.list_group_bys(request.hierarchies)
    notes += [f"left out {oversized_count:,} group-bys of over {MAX_CELLS:,} cells"] * bool(oversized_count)
    rows: list[dict[str, Any]] = []
    is_distinct, cell_count = build_distinct_test(structure), sum(cell_counts.values())
    for table in summarizer.rank_tables(cell_counts):
        names = [columns[index] for index in table.group_by]
        if len(rows) == k or (not keeps_all and table.variance_explained < _MIN_EXPLAINED):
            break
        if keeps_all or (set(names).isdisjoint(restating) and is_distinct(names)):
            row = summarizer.build_row(table, request.alpha, cell_count)
            rows += [row] * (keeps_all or bool(row["peculiar"]))
    notes.append(f"ranked {format_count(len(cell_counts), 'group-bys')} by variance_explained")
    return pa.Table.from_pylist(rows, SCHEMA), notes


class MeanTable(NamedTuple):
    """One group-by. The arrays have an axis for each of its columns."""

    group_by: GroupBy
    counts: Floats
    means: Floats
    expected: Floats
    variance_explained: float


class MeanSummarizer:
    """Summarizes the rows in which `values` is known."""

    def __init__(self, dataset: Dataset, columns: Sequence[str], values: Floats, max_length: int) -> None:
        data, self.is_known = dataset.transactions, ~np.isnan(values)
        self.values = np.nan_to_num(values)
        self.weights = self.is_known * (1 if data.weights is None else data.weights)
        self.data = data
        attributes = {name: dataset.columns[name] for name in columns}
        self.counts = Cube(attributes, self.weights.astype(float), max_length)
        self.sums = Cube(attributes, self.weights * self.values, max_length)
        deviations = self.values - np.average(self.values, weights=self.weights)
        self.total_squares = float(self.weights @ deviations**2)
        self.variance = self.total_squares / self.weights.sum()

    def rank_tables(self, cell_counts: dict[GroupBy, int]) -> list[MeanTable]:
        """Return the group-bys with two or more groups, by descending `variance_explained`."""
        tables, group_bys = [], list(cell_counts)
        batch_size = max(_MAX_BATCH_CELLS // max(cell_counts.values(), default=1), 1)
        for start in range(0, len(group_bys), batch_size):
            batch = group_bys[start : start + batch_size]
            (counts, offsets), (sums, _) = self.counts.compute_totals(batch), self.sums.compute_totals(batch)
            for group_by, first, last in zip(batch, offsets, offsets[1:], strict=False):
                shape = self.counts.get_shape(group_by)
                if np.count_nonzero(counts[first:last]) > 1:
                    tables.append(
                        self._fit_table(
                            group_by, counts[first:last].reshape(shape), sums[first:last].reshape(shape)
                        )
                    )
        return sorted(tables, key=lambda table: (-round(table.variance_explained, 12), table.group_by))

    def _fit_table(self, group_by: GroupBy, counts: Floats, sums: Floats) -> MeanTable:
        """The expected means are the least-squares sum of one effect for each coarser group-by."""
        means, expected = sums / np.maximum(counts, 1), np.zeros(counts.shape)
        margins = [counts.sum(axis=axis, keepdims=True) for axis in range(counts.ndim)]
        for _ in range(_FIT_ITERATIONS if counts.ndim > 1 else 1):
            for axis, margin in enumerate(margins):
                expected += (sums - counts * expected).sum(axis=axis, keepdims=True) / np.maximum(margin, 1)
        parameter_count = counts.size - math.prod(size - 1 for size in counts.shape)
        chance = max(np.count_nonzero(counts) - parameter_count, 0) * self.variance
        squares = float((counts * (means - expected) ** 2).sum())
        return MeanTable(
            group_by, counts, means, expected, max(squares - chance, 0) / (self.total_squares or 1)
        )

    def build_row(self, table: MeanTable, alpha: float, cell_count: int) -> dict[str, Any]:
        """Test the cells that are furthest from their expected means, among `cell_count` cells in all."""
        codes = self.counts.get_codes(table.group_by)
        rows = reduce(and_, (column >= 0 for column in codes), self.is_known)
        cells = persist(
            map_rows(np.ravel_multi_index, [column[rows] for column in codes], table.counts.shape)
        )
        weights, entities = take_row_units(self.data, rows)
        residuals = persist(self.values[rows] - look_up(table.expected.ravel(), cells))
        deviation = math.sqrt(np.average(residuals**2, weights=weights)) or 1
        scores = ((table.means - table.expected) * np.sqrt(table.counts) / deviation).ravel()
        clipped = winsorize(residuals, weights)
        tests = {sign: MeanTest.create(sign * clipped, weights, entities) for sign in (1, -1)}
        max_log_p = compute_log_threshold(alpha, 2 * cell_count) if alpha < 1 else 0
        peculiar = [
            self._describe_cell(table, cell) | {"score": scores[cell]}
            for cell in np.argsort(-round_significant(abs(scores)), kind="stable")[:MAX_LISTED_CELLS].tolist()
            if abs(scores[cell]) > 2.5
            and tests[1 if scores[cell] > 0 else -1].compute_log_p(cells == cell) <= max_log_p
        ]
        return {
            "group_by": [self.counts.columns[column] for column in table.group_by],
            "groups": np.count_nonzero(table.counts),
            "n_total": int(table.counts.sum()),
            "mean": np.average(table.means, weights=table.counts),
            "variance_explained": table.variance_explained,
            "peculiarity": abs(peculiar[0]["score"]) if peculiar else 0,
            "peculiar": peculiar,
        }

    def _describe_cell(self, table: MeanTable, cell: int) -> dict[str, Any]:
        index = np.unravel_index(cell, table.counts.shape)
        items = [
            self.counts.items[sum(self.counts.sizes[:column]) + code]
            for column, code in zip(table.group_by, index, strict=True)
        ]
        return {
            "items": items,
            "rows": int(table.counts[index]),
            "observed": table.means[index],
            "expected": table.expected[index],
        }
