"""A table's raw values, one batch at a time. Unlike a `Dataset`, it has no bins and omits no column."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.diagnostics import DropCause, DropReason
from rulerank.errors import InputError, UsageError
from rulerank.execution.resources import Resources
from rulerank.ingest.column import Column
from rulerank.ingest.frame import Frame
from rulerank.ingest.inference.totals import count_total_labels, find_total_rows
from rulerank.ingest.load import create_request
from rulerank.ingest.profile import Profile
from rulerank.ingest.row_filters import Weights, Where, drop_blank_rows
from rulerank.ingest.stream import open_batched_survey
from rulerank.ingest.survey import Survey
from rulerank.invariants.columns import ColumnType, TypedColumn
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Ints, Mask
from rulerank.model.read_options import ReadOptions, list_option_values, normalize_options
from rulerank.model.sampling import choose_sample_indices, split_indices
from rulerank.option import format_flag
from rulerank.runtime import parallel_map
lazy from rulerank.ingest.expressions import RowExpression

_TABLE_OPTIONS = {"layout", "id_column", "weight_column", "ignore_column", "where", "missing"}
_FORMAT_OPTIONS = {"separator", "encoding", "skip_lines", "sheet", "decimal_mark", "table", "query"}


class TypedBatch(Struct, frozen=True, eq=False):
    frame: Frame
    columns: dict[str, TypedColumn]
    weights: Ints | None

    def count_rows(self, mask: Mask) -> int:
        return int(np.count_nonzero(mask) if self.weights is None else self.weights[mask].sum())


class TableSample(NamedTuple):
    cells: dict[str, Column]
    profiles: dict[str, Profile]
    weights: Ints | None


class RawTable(Struct, frozen=True, eq=False):
    survey: Survey
    weights: Weights | None

    @property
    def label(self) -> str:
        return self.survey.request.label

    @property
    def options(self) -> ReadOptions:
        return self.survey.request.options

    def adapt_types(self, types: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
        """Return `types` with the decimal mark that this data's format or options require."""
        schema = self.survey.schema
        mark = self.options.get("decimal_mark") or (schema.text_format and schema.text_format.decimal_mark)
        adapted = dict(types)
        for name, declared in types.items():
            if self.survey.match_column(name) in schema.numeric_columns:
                adapted[name] = replace(declared, decimal_mark=".", unit="")
            elif "decimal_mark" in self.options or (mark == "," and self.survey.request.like):
                adapted[name] = replace(declared, decimal_mark="," if mark == "," else ".")
        return adapted

    def map[R](
        self,
        task: Callable[..., R],
        types: Mapping[str, ColumnType],
        *arguments: Any,
        extra_columns: Collection[str] = (),
    ) -> Iterator[R]:
        """Yield task(batch, index, *arguments) for each `TypedBatch`. Batches after the first parse only the
        columns in `types` and `extra_columns`."""
        batches = self.survey.batches
        stored_names = {name: self.survey.match_column(name) or name for name in types}
        if batches.resources:
            names = {*stored_names.values(), *extra_columns}
            request = replace(self.survey.request, loaded_columns=frozenset(names))
            first, *others = batches.batches
            batches = replace(batches, batches=[first, *(replace(b, request=request) for b in others)])
        indices, reader = range(len(batches.batches)), (stored_names, self.adapt_types(types), self.weights)
        return batches.map_with(_run_typed, self.survey.filters, indices, *reader, task, arguments)

    def sample(self, names: list[str], size: int) -> TableSample:
        """Return at most `size` evenly spread rows, which do not depend on the batches."""
        survey = self.survey
        if not sum(row_counts := list(survey.map(len))):
            survey.require_rows()
        indices = split_indices(choose_sample_indices(sum(row_counts), size), row_counts)
        stored_names = [survey.match_column(name) or name for name in names]
        parts = list(
            survey.batches.map_with(_take_columns, survey.filters, indices, stored_names, self.weights)
        )
        text_format = survey.schema.text_format
        mark = self.options.get("decimal_mark", text_format.decimal_mark if text_format else ".")
        cells, profiles = {}, {}
        for index, name in enumerate(names):
            cells[name] = column = _concatenate_columns([part[index] for part, _ in parts], self.label)
            profiles[name] = Profile(
                name,
                column.values,
                column.counts,
                len(column.packed_codes),
                f"{self.label}, column {name!r}",
                "." if stored_names[index] in survey.schema.numeric_columns else mark,
            )
        weights = [weights for _, weights in parts if weights is not None]
        return TableSample(cells, profiles, np.concatenate(weights) if weights else None)


def open_table(
    data: Any, options: ReadOptions, like: SourceRecord | None = None, resources: Resources | None = None
) -> RawTable:
    """Read a file in batches if `resources` is given or the memory limit requires it; then it is not hashed."""
    normalized = normalize_options(options)
    for name in sorted(normalized.keys() - _TABLE_OPTIONS - _FORMAT_OPTIONS):
        raise UsageError(f"{format_flag(name)} does not apply to invariants, which use raw values. Drop it.")
    if normalized.get("layout", "table") != "table":
        raise UsageError(f"Invariants require --layout table, got {normalized['layout']!r}.")
    earlier = like or SourceRecord()
    request = create_request(
        data, options, like=replace(earlier, options=earlier.options | {"layout": "table"})
    )
    survey = open_batched_survey(
        data, replace(request, like=like, needs_full_scan=resources is None), resources
    )
    if not survey.names:
        raise InputError(f"Invariants need a table with named columns, and {request.label} has none.")
    for name in (*list_option_values(normalized.get("id_column")), *normalized.get("ignore_column", [])):
        if like is None or name not in normalized.get("ignore_column", []):
            survey.require_column(name, "--id-column or --ignore-column")
    survey = survey.add_filter(drop_blank_rows)
    # Confirming a row of totals takes passes over all batches, so look for its label first.
    if 1 in count_total_labels(survey.take_last_batch()).values():
        survey = survey.add_filter(totals) if (totals := find_total_rows(survey, survey.names)) else survey
    if texts := list_option_values(survey.request.options.get("where")):
        conditions = [RowExpression.compile(text, "--where", survey) for text in texts]
        survey = survey.add_filter(Where(conditions, DropCause(DropReason.WHERE)))
    if not (weight_column := survey.request.options.get("weight_column")):
        return RawTable(survey, None)
    name = survey.require_column(weight_column, "--weight-column")
    weights = Weights(name, survey.sample_profiles([name], 10_000)[0].number_format)
    return RawTable(survey.add_filter(weights), weights)


def _run_typed[R](
    frame: Frame,
    index: int,
    stored_names: dict[str, str],
    types: dict[str, ColumnType],
    weights: Weights | None,
    task: Callable[..., R],
    arguments: tuple[Any, ...],
) -> R:
    cells = frame.get_columns(list(stored_names.values()))
    columns = {name: TypedColumn(column, types[name]) for name, column in zip(types, cells, strict=True)}
    return task(TypedBatch(frame, columns, weights.parse(frame) if weights else None), index, *arguments)


def take_cells(frame: Frame, name: str, indices: Ints) -> Column:
    """Encode only these rows of a column."""
    return Column.encode(frame.get_cells(name).gather(indices), frame.missing, frame.label)


def _take_columns(
    frame: Frame, indices: Ints, names: list[str], weights: Weights | None
) -> tuple[list[Column], Ints | None]:
    columns = parallel_map(lambda name: take_cells(frame, name, indices), names)
    return list(columns), weights.parse(frame)[indices] if weights else None


def _concatenate_columns(parts: list[Column], label: str) -> Column:
    if len(parts) == 1:
        return parts[0]
    return Column.encode(pl.concat(part.gather_rows(part.values) for part in parts), (), label)
