"""Encoded data: rows of integer items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, cast

import numpy as np

from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray
from rulerank.model.row_arrays import map_rows, persist

MAX_TOTAL = 3_000_000_000  # a product of two counts must fit in 64 bits


@dataclass(frozen=True, eq=False)
class Transactions:
    """Each row holds ascending item codes without repeats. Names are sorted, so codes sort as names do."""

    rows: RaggedArray
    names: list[str]
    weights: Ints | None = None  # the number of transactions in each row, at least 1
    attributes: dict[str, str] = field(default_factory=dict)  # item -> the table column it is a value of
    ancestors: dict[str, list[str]] = field(default_factory=dict)  # item -> all its classes, also in its rows
    entities: Codes | None = None  # each row's customer, patient or device: the independent unit of a test
    times: Floats | None = None  # of each row, with --time-column

    is_sharded: ClassVar[bool] = False  # whether the rows are on disk or on a cluster, and not here

    @classmethod
    def from_codes(cls, rows: RaggedArray, item_count: int, weights: Ints | None = None) -> Transactions:
        """Counting needs only the number of names."""
        return cls(rows, cast(list[str], range(item_count)), weights)

    @cached_property
    def total(self) -> int:
        return len(self.rows) if self.weights is None else int(self.weights.sum())

    @cached_property
    def counts(self) -> Ints:
        """Transactions holding each item."""
        return self.rows.count_codes(len(self.names), self.weights)

    @cached_property
    def codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    @cached_property
    def item_rows(self) -> RaggedArray:
        """For each item, the rows holding it."""
        return persist(map_rows(RaggedArray.transpose, self.rows, len(self.names)))

    @cached_property
    def known_markers(self) -> Codes:
        """For each item, the code of its column's marker in `with_known_markers`.

        It is -1 if the item has no column, or if every row holds an item of that column.
        """
        columns = {column: code for code, column in enumerate(sorted(set(self.attributes.values())))}
        if not columns:
            return np.full(len(self.names), -1, np.int32)
        column_codes = np.array(
            [columns[self.attributes[name]] if name in self.attributes else -1 for name in self.names],
            np.int32,
        )
        has_gaps = self.sum_over_shards(_count_known_rows, column_codes, len(columns)) < self.total
        markers = np.where(has_gaps, len(self.names) + np.cumsum(has_gaps) - 1, -1)
        return np.append(markers, -1).astype(np.int32)[column_codes]

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some column is unknown in some row."""
        return bool(self.attributes) and bool((self.known_markers >= 0).any())

    @property
    def with_known_markers(self) -> Transactions:
        """For counting. Each column with gaps has an unnamed item, held by the rows where it is known."""
        return self._marked_copy if self.has_gaps else self

    @cached_property
    def _marked_copy(self) -> Transactions:
        return self._mark_known_columns(_append_markers)

    @cached_property
    def incomplete_rows(self) -> Transactions:
        """The rows of `with_known_markers` in which some column is unknown."""
        return self._mark_known_columns(_take_incomplete_rows)

    def _mark_known_columns(self, change: Callable[[Transactions, Codes], Transactions]) -> Transactions:
        marked = self.map_shards(change, self.known_markers)
        return replace(marked, names=[*self.names, *[""] * _count_markers(self.known_markers)])

    def take(self, rows: Ints | Mask) -> Transactions:
        """Only these rows. Items keep their codes."""
        weights = None if self.weights is None else self.weights[rows]
        entities = None if self.entities is None else self.entities[rows]
        times = None if self.times is None else self.times[rows]
        return replace(self, rows=self.rows.take(rows), weights=weights, entities=entities, times=times)

    def fill_rows(self, value: bool | float) -> Any:
        """Return a row array with `value` in every row."""
        return map_rows(_fill_rows, self.rows, value)

    def mark_item_rows(self, item: int) -> Mask:
        """Return a row array: whether each row holds `item`."""
        return map_rows(_mark_item_rows, self.rows, self.item_rows, item)

    def find_covering_rows(self, items: Sequence[int] | Codes) -> Codes:
        """The ascending numbers of the rows that hold all these distinct items."""
        if len(items) and "item_rows" in vars(self):
            lists = sorted((self.item_rows[item] for item in items), key=len)
            return reduce(lambda rows, more: rows[np.isin(rows, more, kind="table")], lists)
        positions = np.full(len(self.names), -1)
        positions[list(items)] = np.arange(len(items))
        return np.flatnonzero(self.rows.recode(positions).sizes == len(items)).astype(np.int32)

    def filter_by_item(self, item: int) -> Transactions:
        """Only the rows that hold this item."""
        return self.take(self.find_covering_rows([item]).astype(np.int64))

    def sum_over_shards[R](self, count: Callable[..., R], *arguments: Any) -> R:
        """count(self, *arguments), for counts that are sums over the rows and so can be taken in shards."""
        return count(self, *arguments)

    def map_shards(self, change: Callable[..., Transactions], *arguments: Any) -> Transactions:
        """change(self, *arguments), for row-wise changes, which can be made in shards."""
        return change(self, *arguments)

    def expand_items(self, families: RaggedArray, names: list[str]) -> Transactions:
        """Each item replaced by its family of codes into these names."""
        entries = families.take(self.rows.codes.astype(np.int64))
        rows = RaggedArray(entries.offsets[self.rows.offsets], entries.codes).recode(np.arange(len(names)))
        return replace(self, rows=rows, names=names)

    def filter_items(self, keep: Mask) -> Transactions:
        """The other items removed from every row. Items keep their codes."""
        return replace(self, rows=self.rows.recode(np.where(keep, np.arange(len(keep)), -1)))


def _fill_rows(rows: RaggedArray, value: bool | float) -> Any:
    return np.full(len(rows), value)


def _mark_item_rows(rows: RaggedArray, item_rows: RaggedArray, item: int) -> Mask:
    mask = np.zeros(len(rows), bool)
    mask[item_rows[item]] = True
    return mask


def _count_known_rows(data: Transactions, column_codes: Codes, column_count: int) -> Ints:
    return data.rows.recode(column_codes).count_codes(column_count, data.weights)


def _count_markers(markers: Codes) -> int:
    return len(np.unique(markers[markers >= 0]))


def _take_incomplete_rows(data: Transactions, markers: Codes) -> Transactions:
    return _append_markers(data.take(data.rows.recode(markers).sizes < _count_markers(markers)), markers)


def _append_markers(data: Transactions, markers: Codes) -> Transactions:
    """Markers exceed all item codes, so the rows stay sorted."""
    return replace(data, rows=data.rows.concatenate_rows(data.rows.recode(markers)))
