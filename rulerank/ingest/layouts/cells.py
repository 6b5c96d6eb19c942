"""Layouts whose cells name items: long rows, a list in a cell, and padded baskets."""

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.ingest.column import Column
from rulerank.ingest.frame import Frame
from rulerank.ingest.layouts.base import Grouping, Items
from rulerank.ingest.values import parse_lists
from rulerank.kernels.grouping import group_codes
from rulerank.model.ragged import RaggedArray, compute_offsets


class LongLayout(Struct, frozen=True):
    column: str

    def encode(self, frame: Frame, grouping: Grouping) -> Items:
        items = frame[self.column]
        rows = RaggedArray(*group_codes(grouping.owners, items.codes, grouping.transaction_count))
        return Items(rows, items.values.to_list(), items.counts)


class ListLayout(Struct, frozen=True):
    column: str
    separator: str | None  # as `infer_list_separator` gives it; unused for cells that are stored as lists

    def encode(self, frame: Frame, grouping: Grouping) -> Items:
        lists = frame.get_cells(self.column)
        lists = lists if lists.dtype == pl.List else parse_lists(lists, self.separator)
        entries = lists.to_frame("item").with_row_index("row").explode("item")
        items = Column.encode(entries["item"].alias(self.column), frame.missing, frame.label)
        return Items(
            grouping.collect(entries["row"].to_numpy(), items.codes), items.values.to_list(), items.counts
        )


class PaddedLayout(Struct, frozen=True):
    columns: list[str]

    def encode(self, frame: Frame, grouping: Grouping) -> Items:
        columns = frame.get_columns(self.columns)
        filled = [np.flatnonzero(column.codes >= 0) for column in columns]
        starts = compute_offsets(np.array([len(column.values) for column in columns])).tolist()
        codes = [
            column.codes[rows] + start for column, rows, start in zip(columns, filled, starts, strict=False)
        ]
        texts = [text for column in columns for text in column.values.to_list()]
        counts = np.concatenate([column.counts for column in columns])
        return Items(grouping.collect(np.concatenate(filled), np.concatenate(codes)), texts, counts)
