"""Declared column types, and a column's values in the canonical spelling of its type."""

from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.ingest.column import Column
from rulerank.ingest.profile import Profile
from rulerank.ingest.values import PLACEHOLDER, NumberFormat, parse_numbers
from rulerank.model.ragged import Floats, Mask
from rulerank.rulefile.stage import Count

_MISSING_TEXTS = ["?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "\\N", "#N/A"]
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_ISO_DATE = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?$"
_MIN_DATE_SHARE = 0.95
_MAX_STRAY_SHARE = 0.25  # of the values of a number column; a check fails at 0.5


class ColumnType(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    type: Literal["number", "date", "code", "text"]  # a code is text that may consist of digits
    decimal_mark: Literal[".", ","] = "."
    unit: str = ""
    may_be_empty: bool = False  # in every row of an export
    exceptions: Count = 0  # values of another type in the data that the invariants were learned from

    @property
    def is_ordered(self) -> bool:
        return self.type in ("number", "date")


def infer_column_type(profile: Profile) -> ColumnType:
    may_be_empty = bool(2 * profile.counts[~profile.is_placeholder].sum() < profile.row_count)
    stray_count = profile.counts[profile.is_stray].sum() if profile.is_numeric else 0
    if profile.is_numeric and stray_count <= _MAX_STRAY_SHARE * profile.counts[~profile.is_placeholder].sum():
        mark, unit = profile.number_format
        return ColumnType("number", "," if mark == "," else ".", unit, may_be_empty)
    values = profile.values.filter(~profile.is_placeholder)
    if len(values) and values.str.contains(_ISO_DATE).sum() >= _MIN_DATE_SHARE * len(values):
        return ColumnType("date", may_be_empty=may_be_empty)
    is_text = len(values) and values.cast(pl.Float64, strict=False).null_count() == len(values)
    return ColumnType("text" if is_text else "code", may_be_empty=may_be_empty)


class TypedColumn(Struct, frozen=True, eq=False, dict=True):
    """Properties have one entry for each distinct value, unless they are named for rows."""

    cells: Column
    declared: ColumnType

    @classmethod
    def from_texts(cls, texts: pl.Series, declared: ColumnType) -> TypedColumn:
        """Parse the values of an invariant, whose numbers have a decimal point and no unit."""
        return cls(Column.encode(texts, (), "The invariants"), ColumnType(declared.type))

    @cached_property
    def numbers(self) -> Floats:
        """Numbers, or dates in seconds; NaN for any other value."""
        if self.declared.type != "date":
            return parse_numbers(
                self.cells.values, NumberFormat(self.declared.decimal_mark, self.declared.unit)
            )
        text = pl.first().str.replace(r"(:\d\d(\.\d+)?)[-+]\d\d:?\d\d$", "$1")
        formats = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
        dates = pl.coalesce(text.str.to_datetime(f, time_unit="us", strict=False) for f in formats)
        return self._date_texts.to_frame().select(dates.dt.epoch("us") / 1e6).to_series().to_numpy()

    @cached_property
    def is_valid(self) -> Mask:
        if self.declared.is_ordered:
            return ~np.isnan(self.numbers)
        return ~self.cells.values.is_in(_MISSING_TEXTS).to_numpy()

    @cached_property
    def is_mistyped(self) -> Mask:
        if not self.declared.is_ordered or self.is_valid.all():
            return np.zeros(len(self.cells.values), bool)
        return ~self.is_valid & ~self.cells.values.str.contains(PLACEHOLDER).to_numpy()

    @cached_property
    def texts(self) -> pl.Series:
        """A spelling that does not depend on the file format; null for an invalid value."""
        if self.declared.type == "number":
            texts = pl.Series(self.numbers + 0.0).cast(pl.String).str.strip_suffix(".0")
        elif self.declared.type == "date":
            texts = self._date_texts
        else:
            texts = self.cells.values.str.normalize("NFC").str.replace_all("\xa0", " ").replace(_BOOLEANS)
        return texts if self.is_valid.all() else texts.clone().scatter(np.flatnonzero(~self.is_valid), None)

    @cached_property
    def _date_texts(self) -> pl.Series:
        texts = self.cells.values.str.replace("T", " ", literal=True)
        return texts.str.replace(r"( 00:00:00)?(\.0+)? ?(Z|UTC|\+00:?00)?$", "")

    @cached_property
    def row_numbers(self) -> Floats:
        return self.cells.map_rows(self.numbers, np.nan)

    @cached_property
    def row_is_valid(self) -> Mask:
        if self.is_valid.all():
            return self.cells.packed_codes >= 0
        return self.cells.map_rows(self.is_valid, False)

    def describe_retyping(self) -> str | None:
        """Say how most of the values contradict the declared type, if they do."""
        counts, values = self.cells.counts, self.cells.values
        if self.declared.type == "text":
            is_wrong = ~np.isnan(values.cast(pl.Float64, strict=False).to_numpy()) & self.is_valid
            is_retyped = counts[is_wrong].sum() > counts[self.is_valid & ~is_wrong].sum()
        else:
            is_wrong = self.is_mistyped
            is_retyped = counts[is_wrong].sum() > counts[self.is_valid].sum()
        if not is_retyped:
            return None
        return (
            f"was of type {self.declared.type}, and now has values such as {values.filter(is_wrong).min()!r}"
        )
