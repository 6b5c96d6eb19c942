"""The geometry of a scatter plot of the whole file. The page template draws it as SVG."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulerank.model.ragged import Floats, Ints
from rulerank.model.rule_syntax import format_items
from rulerank.render.column_types import Row
from rulerank.render.phrases import format_number, format_percent, truncate_text
from rulerank.rulefile.columns import decode_item_lists
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import COLUMNS, RULE_COUNTS
from rulerank.wording import format_count

_LIFT_EDGES = (0.9, 1.1, 2, 5)
_LIFT_LABELS = ("lift under 0.9", "0.9 to 1.1", "1.1 to 2", "2 to 5", "5 or more")
_ITEMSET_SERIES, _FINDING_SERIES = 5, 6  # after the lift classes
_MAX_UNSAMPLED_POINTS = 400
_SAMPLING_GRID = (44, 32)  # a larger file has at most one point in each cell
_MAX_LABEL_LENGTH = 160


class Axis(NamedTuple):
    """A linear map from the values `low` to `high` onto the SVG coordinates `start` to `end`."""

    title: str
    low: float
    high: float
    start: int
    end: int
    ticks: list[tuple[float, str]]  # coordinate and label

    def project_value(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def with_ticks(self, labels: dict[float, str]) -> Axis:
        return self._replace(ticks=[(self.project_value(value), label) for value, label in labels.items()])


class Point(NamedTuple):
    series: int
    x: float
    y: float
    radius: float
    tooltip: str


class Plot(NamedTuple):
    title: str
    x_axis: Axis
    y_axis: Axis
    points: list[Point]
    legend: list[tuple[int, str]]  # series and label
    caption: str


def compute_lift(row: Row) -> float:
    margin_product = row["n_antecedent"] * row["n_consequent"]
    return row["n_both"] * row["n_total"] / margin_product if margin_product else 1


def classify_lift(lift: float) -> int:
    return bisect_right(_LIFT_EDGES, lift)


def format_row_label(row: Row) -> str:
    sides = (row["antecedent"], row["consequent"]) if "antecedent" in row else (row["items"],)
    return truncate_text(" → ".join(map(format_items, sides)), _MAX_LABEL_LENGTH)


def build_plot(file: RuleFile, findings: list[Row]) -> Plot | None:
    """Plot rules by support, confidence and lift, or itemsets by support and length."""
    kind, has_rules = file.meta.kind, file.meta.kind == "rules"
    support, y_values, priorities = _compute_coordinates(file)
    supported = np.flatnonzero(support > 0)
    if not len(supported):
        return None
    log_support, y_values, indices = np.log10(support[supported]), y_values[supported], supported
    if len(supported) > _MAX_UNSAMPLED_POINTS:
        indices = supported[_sample_grid(log_support, y_values, priorities[supported])]
    x_axis, y_axis = (
        _build_support_axis(log_support),
        _build_y_axis(None if has_rules else int(y_values.max())),
    )
    count_column = "n_both" if has_rules else "count"

    def build_point(row: Row, radius: float) -> Point:
        count = row[count_column]
        if has_rules:
            series, y_value = classify_lift(compute_lift(row)), count / row["n_antecedent"]
            statistics = f"{count:,} of {row['n_antecedent']:,}, lift {format_number(compute_lift(row))}"
        else:
            series, y_value, statistics = (
                _ITEMSET_SERIES,
                len(row["items"]),
                format_percent(count, row["n_total"]),
            )
        x, y = x_axis.project_value(math.log10(count / row["n_total"])), y_axis.project_value(y_value)
        return Point(series, x, y, radius, f"{format_row_label(row)}: {statistics}")

    plotted = file.without_columns([name for name in file.columns if name not in COLUMNS[kind]]).take(indices)
    points = [build_point(row, 3.2 if len(indices) > 60 else 4.5) for row in plotted.table().to_pylist()]
    points.sort(key=lambda point: point.series)  # higher lifts are drawn on top
    points += [build_point(row, 7)._replace(series=_FINDING_SERIES) for row in findings if row[count_column]]
    used_series = {point.series for point in points}
    labels = [*enumerate(_LIFT_LABELS), (_FINDING_SERIES, "a finding")]
    return Plot(
        "Support, confidence and lift" if has_rules else "Support and length",
        x_axis,
        y_axis,
        points,
        [(series, label) for series, label in labels if series in used_series],
        _format_caption(file, len(supported), len(indices)),
    )


def _format_caption(file: RuleFile, supported_count: int, point_count: int) -> str:
    rows = format_count(supported_count, file.meta.kind)
    caption = f"A dot for each of {rows}."
    if point_count < supported_count:
        sample = "only the one with the highest lift" if file.meta.kind == "rules" else "only one"
        dots = format_count(point_count, "dots")
        caption = f"{dots} for {rows}: of those that lie close together, {sample} is drawn."
    if unsupported_count := len(file) - supported_count:
        caption += f" Left out for a support of zero: {unsupported_count:,}."
    return caption


def _compute_coordinates(file: RuleFile) -> list[Floats]:
    """Return the support, the y value and the sampling priority of every row."""

    def measure_rules(table: pa.Table) -> Floats:
        n_both, n_antecedent, n_consequent, n_total = (
            table[name].to_numpy().astype(float) for name in RULE_COUNTS
        )
        with np.errstate(invalid="ignore"):
            return np.array(
                [n_both / n_total, n_both / n_antecedent, n_both * n_total / (n_antecedent * n_consequent)]
            )

    def measure_itemsets(table: pa.Table) -> Floats:
        support = table["count"].to_numpy() / table["n_total"].to_numpy()
        return np.array([support, decode_item_lists(table["items"])[0].sizes, support])

    if file.meta.kind == "rules":
        return list(np.concatenate(list(file.map(measure_rules, RULE_COUNTS)), axis=1))
    return list(np.concatenate(list(file.map(measure_itemsets, COLUMNS["itemsets"])), axis=1))


def _sample_grid(x: Floats, y: Floats, priorities: Floats) -> Ints:
    """Return the index of the first point of the highest priority in each grid cell."""
    columns, rows = (
        ((values - values.min()) * ((cell_count - 1) / (np.ptp(values) or 1))).round().astype(np.int64)
        for values, cell_count in zip((x, y), _SAMPLING_GRID, strict=True)
    )
    cells = columns * _SAMPLING_GRID[1] + rows
    max_priorities = np.full(math.prod(_SAMPLING_GRID), -np.inf)
    np.maximum.at(max_priorities, cells, priorities)
    candidates = np.flatnonzero(priorities == max_priorities[cells])
    return candidates[np.unique(cells[candidates], return_index=True)[1]]


def _build_support_axis(log_support: Floats) -> Axis:
    margin = max(0.03 * np.ptp(log_support), 0.45 - np.ptp(log_support) / 2, 0.02)
    low, high = float(log_support.min() - margin), float(log_support.max() + margin)
    mantissas = (1, 2, 5) if high - low < 2.6 else (1,)
    supports = [mantissa * 10.0**exponent for exponent in range(math.floor(low), 1) for mantissa in mantissas]
    labels = {
        math.log10(support): f"{100 * support:.1g}%" if support < 0.1 else f"{support:.0%}"
        for support in supports
        if low <= math.log10(support) <= min(high, 0)
    }
    return Axis("support (logarithmic)", low, high, 72, 508, []).with_ticks(labels)


def _build_y_axis(max_length: int | None) -> Axis:
    """Return the axis of itemset length, or of confidence if `max_length` is None."""
    axis = Axis("confidence", 0, 1, 346, 12, [])
    if max_length is None:
        return axis.with_ticks({value / 100: f"{value}%" for value in range(0, 101, 20)})
    lengths = range(0, max_length + 2, max_length // 10 + 1)
    return axis._replace(title="items", high=max_length + 1).with_ticks(
        {length: str(length) for length in lengths}
    )
