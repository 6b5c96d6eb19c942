"""The parts of a plan that drop rows. Each is a function from a frame to a frame."""

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.diagnostics import DropCause, DropReason
from rulerank.errors import InputError, UsageError
from rulerank.ingest.expressions import RowExpression
from rulerank.ingest.frame import Frame
from rulerank.ingest.normalization import find_missing_items
from rulerank.ingest.values import NumberFormat, parse_numbers
from rulerank.model.ragged import Ints
from rulerank.model.read_options import ReadOptions

_NOT_POSITIVE = r"^\p{Sc}?\s*[-−–(].*\d|\d.*-$|^[+]?0*[.,]?0+(\s*\pL*)$"


def drop_blank_rows(frame: Frame) -> Frame:
    return frame.drop_indices(frame.blank_rows, None)


class DropValues(Struct, frozen=True, eq=False):
    """Drop the rows that hold one of `values` in a column."""

    column: str
    values: list[str]
    cause: DropCause
    drops_empty: bool = True

    def __call__(self, frame: Frame) -> Frame:
        column = frame[self.column]
        return frame.drop_rows(
            column.map_rows(column.values.is_in(self.values).to_numpy(), self.drops_empty), self.cause
        )


class DropIncomplete(Struct, frozen=True, eq=False):
    """Drop the rows that lack a value in any of `columns`."""

    columns: list[str]

    def __call__(self, frame: Frame) -> Frame:
        columns = [column for column in frame.get_columns(self.columns) if column.counts.sum() < len(frame)]
        cause = DropCause(DropReason.MISSING_VALUE, " + ".join(self.columns))
        return (
            frame.drop_rows(np.any([column.codes < 0 for column in columns], axis=0), cause)
            if columns
            else frame
        )


class DropMissingItems(Struct, frozen=True, eq=False):
    """Drop the long rows whose item is empty, or is named by --missing."""

    column: str
    id_columns: list[str]  # encoded at the same time, on another thread
    options: ReadOptions

    def __call__(self, frame: Frame) -> Frame:
        column = frame.get_columns([self.column, *self.id_columns])[0]
        if "missing" not in self.options and column.counts.sum() == len(frame):
            return frame
        is_missing = np.array(find_missing_items(column.values.to_list(), self.options), bool)
        return frame.drop_rows(
            column.map_rows(is_missing, True), DropCause(DropReason.MISSING_VALUE, self.column)
        )


class DropReturns(Struct, frozen=True, eq=False):
    """Drop the long rows whose quantity is zero or negative. An unknown quantity is still a purchase."""

    column: str

    def __call__(self, frame: Frame) -> Frame:
        if (cells := frame.get_cells(self.column)).dtype.is_numeric():
            is_return = (cells <= 0).fill_null(False).to_numpy()
        else:
            column = frame[self.column]
            is_return = column.map_rows(column.values.str.contains(_NOT_POSITIVE).to_numpy(), False)
        return frame.drop_rows(is_return, DropCause(DropReason.RETURN, self.column))


class Where(Struct, frozen=True, eq=False):
    conditions: list[RowExpression]
    cause: DropCause

    def __call__(self, frame: Frame) -> Frame:
        is_failing = np.zeros(len(frame), bool)
        for condition in self.conditions:
            if (result := condition.evaluate(frame)).dtype != pl.Boolean:
                raise UsageError(
                    f'--where {condition.sql!r} is not a condition. Write one such as "quantity > 0".'
                )
            is_failing |= ~result.fill_null(False).to_numpy()
        return frame.drop_rows(is_failing, self.cause)


class Weights(Struct, frozen=True, eq=False):
    """The number of times that each row counts. As a filter, it drops the rows that count zero times."""

    column: str
    number_format: NumberFormat

    def __call__(self, frame: Frame) -> Frame:
        return frame.drop_rows(self.parse(frame) == 0, DropCause(DropReason.ZERO_WEIGHT))

    def parse(self, frame: Frame) -> Ints:
        column = frame[self.column]
        weights = column.map_rows(parse_numbers(column.values, self.number_format), np.nan)
        if (is_invalid := ~(weights >= 0) | (np.floor(weights) != weights)).any():
            row = int(is_invalid.argmax())
            raise InputError(
                f"{frame.locate(row)}: the weight in {self.column!r} is {frame.get_cells(self.column)[row] or ''!r}, "
                "not a whole number of 0 or more. Correct it, or drop such rows with --where."
            )
        return weights.clip(max=1 << 32).astype(np.int64)  # any larger weight fails the limit on the total
