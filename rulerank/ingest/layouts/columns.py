"""Layouts whose columns name items: one-hot data and attribute tables."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rulerank.ingest.frame import Frame, ValueMap
from rulerank.ingest.layouts.base import Grouping, Items
from rulerank.model.ragged import RaggedArray, compute_offsets
from rulerank.runtime import parallel_map

_CELLS_PER_TASK = 1 << 18


class ColumnItems(NamedTuple):
    """The items that one column gives."""

    label: str  # the column's name in items
    names: list[str]  # in natural order
    codes: ValueMap  # from each value to its index in `names`, or -1


class OneHotLayout(Struct, frozen=True):
    columns: list[ColumnItems]  # most give one item, or none

    def encode(self, frame: Frame, grouping: Grouping) -> Items:
        frame.get_columns([column.codes.column for column in self.columns])
        rows, codes, start = [], [], 0
        for column in self.columns:
            row_codes = frame.map_values(column.codes)
            rows.append(np.flatnonzero(row_codes >= 0))
            codes.append(row_codes[rows[-1]].astype(np.int32) + start)
            start += len(column.names)
        entries, texts = np.concatenate(codes), [name for column in self.columns for name in column.names]
        return Items(
            grouping.collect(np.concatenate(rows), entries), texts, np.bincount(entries, minlength=start)
        )


class TableLayout(Struct, frozen=True, dict=True):
    columns: list[ColumnItems]

    @cached_property
    def names(self) -> list[str]:
        return sorted({name for column in self.columns for name in column.names})

    def encode(self, frame: Frame, _: Grouping) -> Items:
        frame.get_columns([column.codes.column for column in self.columns])
        column_codes = tuple(frame.map_values(column.codes) for column in self.columns)
        # In this order most rows need no sorting.
        columns, cell_codes = zip(
            *sorted(zip(self.columns, column_codes, strict=True), key=lambda pair: pair[0].names[:1]),
            strict=True,
        )
        code_of = {name: code for code, name in enumerate(self.names)}
        mapping = np.array(
            [code for c in columns for code in (-1, *map(code_of.__getitem__, c.names))], np.int32
        )
        starts = compute_offsets(np.array([len(column.names) + 1 for column in columns]))
        shifts = starts[:-1].astype(np.int32) + 1
        step = max(_CELLS_PER_TASK // len(self.columns), 1024)

        def encode_rows(start: int) -> RaggedArray:
            cells = np.stack([codes[start : start + step] for codes in cell_codes], axis=1) + shifts
            return RaggedArray(np.arange(len(cells) + 1) * len(self.columns), cells.ravel()).recode(mapping)

        rows = RaggedArray.gather(parallel_map(encode_rows, range(0, len(frame), step)), len(frame))
        return Items(rows, self.names, None, column_codes)
