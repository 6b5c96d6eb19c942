"""The named columns of one batch, and the rows that remain after filtering."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct, field

from rulerank.diagnostics import DropCause
from rulerank.errors import InputError
from rulerank.ingest.column import Column
from rulerank.model.items import fold_name
from rulerank.model.ragged import Ints, Mask
from rulerank.runtime import parallel_map

_MIN_PARALLEL_ROWS = 50_000


class ValueMap(NamedTuple):
    """A decision for each distinct value of a column in the whole data."""

    column: str
    values: pl.Series
    table: np.ndarray  # aligned with `values`
    default: object  # for an empty cell


class Frame(Struct, frozen=True, eq=False, dict=True):
    """Filtered copies share the caches of the original."""

    label: str
    names: list[str]
    cells: dict[str, pl.Series]  # the columns loaded so far, unfiltered
    height: int  # before filtering
    locate_row: Callable[[int], str]  # formats the location of an unfiltered row
    load_column: Callable[[str], pl.Series] | None = None  # for those not in `cells`
    missing: Sequence[str] = ()
    blank_rows: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # every cell is empty
    padded_row_count: int = 0
    rows: Ints | None = None  # the remaining ones; None for all
    dropped: Counter[DropCause] = field(default_factory=Counter)
    _columns: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.height if self.rows is None else len(self.rows)

    @property
    def row_indices(self) -> Ints:
        return np.arange(self.height) if self.rows is None else self.rows

    def locate(self, row: int) -> str:
        return self.locate_row(row if self.rows is None else int(self.rows[row]))

    def get_cells(self, name: str) -> pl.Series:
        cells = self._load_cells(name)
        return cells if self.rows is None else cells.gather(self.rows)

    def __getitem__(self, name: str) -> Column:
        if name not in self._filtered_columns:
            if name not in self._columns:
                self._columns[name] = Column.encode(self._load_cells(name), self.missing, self.label)
            column = self._columns[name]
            self._filtered_columns[name] = column if self.rows is None else column.take_rows(self.rows)
        return self._filtered_columns[name]

    def get_columns(self, names: Sequence[str]) -> list[Column]:
        """Encode several columns, on several threads if they are long."""
        is_slow = self.height > _MIN_PARALLEL_ROWS and len({*names} - self._filtered_columns.keys()) > 1
        return list((parallel_map if is_slow else map)(self.__getitem__, names))

    def map_values(self, value_map: ValueMap) -> np.ndarray:
        """The decision of `value_map` for each row."""
        column, table = self[value_map.column], value_map.table
        if column.values is not value_map.values:
            indices = column.values.replace_strict(value_map.values, np.arange(len(table)), default=None)
            if indices.has_nulls():
                raise InputError(f"{self.label} changed while it was being read. Run the command again.")
            table = table[indices.cast(pl.Int64).to_numpy()]
        return column.map_rows(table, value_map.default)

    def drop_rows(self, is_dropped: Mask, cause: DropCause | None) -> Frame:
        """Rows are dropped without a `cause` only if they hold nothing."""
        if not (row_count := int(np.count_nonzero(is_dropped))):
            return self
        dropped = self.dropped + Counter({cause: row_count} if cause else {})
        return replace(self, rows=self.row_indices[~is_dropped], dropped=dropped)

    def drop_indices(self, indices: Ints, cause: DropCause | None) -> Frame:
        """`drop_rows` for indices of unfiltered rows."""
        return (
            self.drop_rows(np.isin(self.row_indices, indices, kind="table"), cause) if len(indices) else self
        )

    @cached_property
    def _filtered_columns(self) -> dict[str, Column]:
        return {}

    def _load_cells(self, name: str) -> pl.Series:
        """Files of one directory may spell a column differently, or lack it."""
        if name not in self.cells:
            stored = (
                name
                if name in self.names
                else next((n for n in self.names if fold_name(n) == fold_name(name)), None)
            )
            if stored in self.cells:
                self.cells[name] = self.cells[stored]
            elif stored and self.load_column:
                self.cells[name] = self.load_column(stored)
            else:
                self.cells[name] = pl.repeat(None, self.height, dtype=pl.String, eager=True).alias(name)
        return self.cells[name]


def find_blank_rows(data: pl.DataFrame) -> Ints:
    """The rows of a typed table that its CSV form would have as bare separators."""
    rows = None
    for cells in data.iter_columns():
        cells = cells if rows is None else cells.gather(rows)
        if cells.dtype == pl.String:
            is_blank = cells.str.strip_chars().fill_null("") == ""
        else:
            is_blank = cells.is_null() & (cells.dtype != pl.List)
        rows = is_blank.arg_true() if rows is None else rows.filter(is_blank)
        if rows.is_empty():
            break
    return np.zeros(0, np.int64) if rows is None else rows.cast(pl.Int64).to_numpy()
