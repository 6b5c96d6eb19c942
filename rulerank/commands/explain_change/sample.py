"""The rows of both periods as row arrays, in the columns that may describe a segment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulerank.commands.explain_change.loading import Periods
from rulerank.errors import InputError
from rulerank.model.conditions import resolve_columns
from rulerank.model.ragged import Codes, Floats, Ints, Mask
from rulerank.model.read_options import ReadOptions
from rulerank.model.row_arrays import persist, sum_rows
from rulerank.model.target import resolve_target
from rulerank.subgroups.columns import encode_candidate_columns
from rulerank.subgroups.features import FeatureTable
from rulerank.subgroups.named_target import resolve_target_values

_DAY_OF_MONTH_PATTERN = r"(?i)m?day|day.?of.?month"
_MAX_OVERLAP = 0.05  # between the periods' distributions of a column that restates the period


@dataclass(frozen=True, eq=False)
class Sample:
    table: FeatureTable
    values: Floats
    periods: Ints  # 0 for old, 1 for new
    counts: Floats  # the transactions in each row
    entities: Codes | None

    @cached_property
    def has_negative_values(self) -> bool:
        return bool(self.values.min() < 0)

    @cached_property
    def is_rate(self) -> bool:
        return bool(self.values.min() >= 0 and self.values.max() <= 1)

    def sum_cells(self, rows: Mask, values: Floats) -> Floats:
        """Sum `values` by (inside or outside `rows`, period)."""
        return np.bincount(self.get_cells(rows), values, 4).reshape(2, 2)

    def get_cells(self, rows: Mask) -> Ints:
        return self.periods + 2 * ~rows

    def compute_means(self, values: Floats, weights: Floats) -> Floats:
        """Return the mean in each period."""
        sums, totals = sum_groups(self.periods, 2, weights * values, weights)
        return sums / totals


def sum_groups(groups: Ints, group_count: int, *terms: Floats) -> Floats:
    """Sum each of the row arrays `terms` by group, in one pass."""
    return sum_rows(_sum_groups, groups, group_count, *terms)


def _sum_groups(groups: Ints, group_count: int, *terms: Floats) -> Floats:
    return np.array([np.bincount(groups, values, group_count) for values in terms], float)


class Description(NamedTuple):
    target_column: str
    target_item: str | None
    labels: Sequence[str]
    restating_columns: list[str]
    period_columns: list[str]
    notes: list[str]


def build_sample(
    periods: Periods, target_text: str, reading: ReadOptions, kept_columns: str | Sequence[str] | None
) -> tuple[Sample, Description]:
    dataset = replace(periods.dataset, target=resolve_target(periods.dataset, target_text, is_required=True))
    target = resolve_target_values(dataset, target_text, 1)
    kept = resolve_columns(kept_columns or (), dataset, "--keep-column")
    exempt = [*kept, *filter(None, [periods.column])]
    table, restating, notes = encode_candidate_columns(dataset, target, reading, exempt, False, copy_count=2)
    is_old, is_new = periods.is_old[target.known_rows], periods.is_new[target.known_rows]
    for name, rows in (("old", is_old), ("new", is_new)):
        if not rows.any():
            raise InputError(
                f"No row of the {name} period has a value in {target.column!r}. Check the export."
            )
    rows = is_old | is_new
    counts = np.full_like(target.values, 1) if target.weights is None else target.weights.astype(float)
    values, counts = persist(target.values[rows]), persist(counts[rows])
    entities = None if target.entities is None else persist(target.entities[rows])
    sample = Sample(table.take_rows(rows), values, persist(is_new[rows].astype(np.int64)), counts, entities)

    separating = [
        feature
        for index, feature in enumerate(table.features)
        if feature.column == periods.column
        or (_restates_period(sample, index) and feature.column not in kept)
    ]
    usable = [index for index, feature in enumerate(table.features) if feature not in separating]
    period_columns = [feature.name for feature in separating if feature.column != periods.column]
    if not usable:
        raise InputError(
            "No column can describe a segment: each restates the target or the period, or was left out. "
            "`rulerank describe` shows how the data was read."
        )
    if period_columns:
        notes.append(f"set aside {', '.join(period_columns)} for restating the period")
    description = Description(
        target.column, target.item, periods.labels, restating, period_columns, [*notes, *periods.notes]
    )
    return replace(sample, table=sample.table.take_features(usable)), description


def _restates_period(sample: Sample, index: int) -> bool:
    """Whether the periods have almost no value of the feature in common. The day of the month is only a position
    in a period: the eighth of May and the eighth of June are not one segment."""
    feature = sample.table.features[index]
    if feature.is_ordered and feature.bin_count > 7 and re.fullmatch(_DAY_OF_MONTH_PATTERN, feature.name):
        return True
    size = feature.bin_count + 1
    cells = sample.periods * size + sample.table.codes[index]
    histograms = np.bincount(cells, sample.counts, 2 * size).reshape(2, size)
    return bool((histograms / histograms.sum(axis=1, keepdims=True)).min(axis=0).sum() <= _MAX_OVERLAP)
