"""SQL over data rows. Columns have the types of their values in the whole data, whatever the file format."""

import re
from typing import Self

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.errors import InputError, UsageError
from rulerank.ingest.frame import Frame
from rulerank.ingest.literals import ColumnType, rewrite_literals, seal_literals
from rulerank.ingest.profile import Profile
from rulerank.ingest.survey import Survey
from rulerank.ingest.values import PLACEHOLDER, normalize_clocks, parse_dates, parse_numbers
from rulerank.model.items import fold_name
from rulerank.sql import SQL_HINT, format_error_cause, parse_sql, replace_nan_with_null

_SAMPLE_VALUE_COUNT = 100_000  # for inferring a type; every value is verified against it
_MAX_LISTED_VALUES = 10_000  # beyond this, a ColumnType counts only the values that repeat


class RowExpression(Struct, frozen=True, eq=False):
    sql: str
    option: str  # for messages
    types: dict[str, ColumnType]  # by name in `sql`
    is_case_sensitive: bool

    @classmethod
    def compile(cls, sql: str, option: str, survey: Survey) -> Self:
        if (column := survey.match_column(sql)) is not None:
            sql = '"' + column.replace('"', '""') + '"'
        columns = {name: _find_column(survey, name, sql, option) for name in parse_sql(sql).meta.root_names()}
        schema = survey.schema
        untyped = [
            c
            for c in dict.fromkeys(columns.values())
            if c not in schema.list_columns | schema.numeric_columns
        ]
        inferred = {p.name: _infer_type(p) for p in survey.sample_profiles(untyped, _SAMPLE_VALUE_COUNT)}
        types = {
            name: inferred.get(column)
            or ColumnType(column, "list" if column in schema.list_columns else "number")
            for name, column in columns.items()
        }
        return cls(sql, option, types, survey.request.options.get("case_sensitive", False))

    def seal(self, min_count: int) -> str:
        """The SQL with digests in place of the values that fewer than `min_count` rows hold."""
        return seal_literals(self.sql, self.types, min_count, self.is_case_sensitive)

    def evaluate(self, frame: Frame) -> pl.Series:
        """One value for each row. Dates and codes are tried as text, then as dates and numbers."""
        expression = parse_sql(rewrite_literals(self.sql, self.types, frame, self.is_case_sensitive))
        errors = []
        for attempt in ("natural", "converted", "text"):
            data = pl.DataFrame({name: self._convert(frame, name, attempt) for name in self.types})
            try:
                result = data.select(replace_nan_with_null(expression, data.schema)).to_series()
            except pl.exceptions.PolarsError as error:
                errors.append(error)
                continue
            if self.types and not expression.meta.is_row_separable(schema=data.schema):
                raise UsageError(
                    f"{self.option} {self.sql!r} gives one value for all rows, or depends on other rows. Write it "
                    "for a single row, without a total such as sum()."
                )
            return result if self.types else result.new_from_index(0, len(frame))
        raise UsageError(
            f"{self.option} {self.sql!r} does not fit the columns of {frame.label}: "
            f"{format_error_cause(errors[0])}. {SQL_HINT}"
        )

    def _convert(self, frame: Frame, name: str, attempt: str) -> pl.Series:
        column_type = self.types[name]
        cells = frame.get_cells(column_type.column)
        kind = "text" if attempt == "text" else column_type.kind
        kind = "number" if attempt == "converted" and column_type.converts_to_number else kind
        if column_type.kind == "list":
            return cells
        if kind == "number" and cells.dtype.is_numeric() and not frame.missing:
            is_narrow = cells.dtype.is_integer() and cells.dtype not in (pl.UInt64, pl.Int128)
            return (
                cells.cast(pl.Int64)
                if is_narrow
                else cells.cast(pl.Float64)
                if cells.dtype.is_decimal()
                else cells
            )
        column = frame[column_type.column]
        if kind == "text":
            return column.gather_rows(column.values)
        is_placeholder = column.values.str.contains(PLACEHOLDER)
        values = column.values.set(is_placeholder, None)
        if kind == "number":
            values = _parse_exactly(values.fill_null(""), column_type)
        elif kind == "boolean":
            values = values.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
        elif kind == "clock":
            values = normalize_clocks(values)
            values = values.str.to_time("%H:%M:%S%.f", strict=False) if attempt == "converted" else values
        else:
            values = parse_dates(values, column_type.date_order)
            if attempt == "natural":
                values = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
        if (is_invalid := (values.is_null() & ~is_placeholder).to_numpy()).any():
            row, value = column.find_first_row(is_invalid)
            raise InputError(
                f"{frame.locate(row)}: {self.option} needs a {kind} in {column_type.column!r}, not {value!r}. "
                "Correct it, or declare it with --missing."
            )
        return column.gather_rows(values)


def _infer_type(profile: Profile) -> ColumnType:
    values = profile.values.filter(~profile.is_placeholder)
    if profile.is_clocks:
        return ColumnType(profile.name, "clock")
    if profile.is_dates:
        return ColumnType(profile.name, "date", date_order=profile.date_order)
    if len(values) and values.str.to_lowercase().is_in(["true", "false"]).all():
        return ColumnType(profile.name, "boolean")
    is_code = values.str.contains(r"^0\d").any() or profile.has_significant_spelling
    is_number = len(values) > 0 and not profile.is_stray.any() and not is_code
    integer_type = pl.Int128 if values.str.contains(r"\d{19}").any() else pl.Int64
    is_common = (profile.counts > 1) | (len(profile.values) <= _MAX_LISTED_VALUES)
    return ColumnType(
        profile.name,
        "number" if is_number else "text",
        converts_to_number=values.is_empty() or not np.isnan(profile.numbers).all(),
        number_format=profile.number_format,
        integer_type=None
        if values.str.contains(rf"[eE{profile.number_format.decimal_mark}]").any()
        else integer_type,
        value_counts=dict(
            zip(profile.values.filter(is_common), profile.counts[is_common].tolist(), strict=True)
        ),
    )


def _parse_exactly(values: pl.Series, column_type: ColumnType) -> pl.Series:
    """Integers stay integers, so that those above 2^53 compare exactly."""
    numbers = pl.Series(parse_numbers(values, column_type.number_format), nan_to_null=True)
    if not column_type.integer_type or (numbers != numbers.floor()).any():
        return numbers
    integers = values.cast(column_type.integer_type, strict=False)
    return integers.fill_null(numbers.cast(column_type.integer_type, strict=False))


def _find_column(survey: Survey, name: str, sql: str, option: str) -> str:
    try:
        return survey.require_column(name, option)
    except InputError as error:
        for column in survey.names:
            if fold_name(name) in re.split(r"\W+", fold_name(column)) and fold_name(column) in fold_name(sql):
                raise InputError(f'{error} In SQL that name needs double quotes: "{column}".') from None
        if re.search(rf'(?i)([=<>,(]|like)\s*"?{re.escape(name)}', sql):
            raise InputError(f"{error} If it is text, put it in single quotes: '{name}'.") from None
        raise
