"""A rule file in memory: metadata, and row groups that are loaded or computed on demand."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from rulerank.errors import InputError, format_choices_hint
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Ints, Mask, RaggedArray, compute_offsets
from rulerank.rulefile.columns import decode_item_lists, to_arrow
from rulerank.rulefile.schema import ROWS_PER_GROUP, RULE_COUNTS, SIDES, STANDARD_COLUMNS, Metadata
from rulerank.rulefile.stage import CommandRecord, StageRecord, encode_result
from rulerank.runtime import parallel_map, rule_memory

type Array = np.ndarray[Any, Any]
type Part = Callable[[Sequence[str]], pa.Table]  # loads these columns of one row group

_BYTES_PER_RULE = 400  # with its items, while it is counted
_MAX_RULES_IN_MEMORY = 5_000_000
_BLOCK_ROWS = 1 << 19


@dataclass(frozen=True, eq=False)
class RuleFile:
    """Rules, itemsets or summaries. Immutable: methods return a modified copy."""

    parts: Sequence[Part]  # at least one, which may be empty
    columns: tuple[str, ...]
    meta: Metadata
    directories: tuple[Path, ...] = ()  # absolute; where the relative paths of its source may start
    rows: Any = None  # the source data, if it is a frame and so has no path
    input_columns: tuple[str, ...] = ()  # the columns before the current stage
    notes: tuple[str, ...] = ()  # phrases for the last stage's summary line
    if_empty: str = ""  # the explanation to print if the file has no rows

    @classmethod
    def from_table(cls, table: pa.Table, meta: Metadata) -> RuleFile:
        return cls(_split_into_parts(table), tuple(table.column_names), meta)

    def append_stage(
        self,
        command: str,
        options: Mapping[str, Any],
        notes: Sequence[str] = (),
        if_empty: str = "",
        result: CommandRecord | None = None,
    ) -> RuleFile:
        """Record a finished stage, with the options that were given and its `result`, if any."""
        recorded_options = {name: _to_json_value(value) for name, value in options.items() if _is_set(value)}
        added = [name for name in self.columns if name not in (*self.input_columns, *STANDARD_COLUMNS)]
        stages = [*self.meta.stages, StageRecord(command, recorded_options, added, encode_result(result))]
        return replace(
            self.with_meta(stages=stages), input_columns=self.columns, notes=tuple(notes), if_empty=if_empty
        )

    def with_meta(self, **changes: Any) -> RuleFile:
        return replace(self, meta=replace(self.meta, **changes))

    # Reading

    @cached_property
    def _starts(self) -> Ints:
        return compute_offsets(np.fromiter(self.map(len, ()), np.int64))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def sides(self) -> tuple[str, ...]:
        """The columns that hold items."""
        return {"rules": SIDES, "itemsets": ("items",)}.get(self.meta.kind, ())

    @property
    def condition_columns(self) -> tuple[str, ...]:
        """The columns whose items can be tested in a data row: the sides, or the antecedent of subgroups."""
        return SIDES[:1] if self.meta.kind == "subgroups" else self.sides

    @property
    def ranking_column(self) -> str | None:
        """The column by which an earlier stage ranked the file, if the file still has it."""
        ranking = self.meta.ranking
        return ranking.column if ranking and ranking.column in self.columns else None

    @property
    def source(self) -> SourceRecord:
        """The record of the data, which is empty if the metadata has none."""
        return self.meta.source or SourceRecord()

    @property
    def has_source(self) -> bool:
        """Whether source data is recorded. The source file may still be missing or changed."""
        return self.rows is not None or bool(self.source.path)

    def map[R](self, function: Callable[[pa.Table], R], columns: Sequence[str] | None = None) -> Iterator[R]:
        """Apply `function` to these columns of each row group, on threads; results come in order."""
        requested_columns = self.columns if columns is None else tuple(dict.fromkeys(columns))
        for name in requested_columns:
            if name not in self.columns:
                raise InputError(
                    f"The file has no column {name!r}. {format_choices_hint(name, self.columns)}"
                )
        map_parts = parallel_map if len(self.parts) > 1 else map
        return map_parts(lambda part: function(part(requested_columns)), self.parts)

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self.map(lambda table: table, columns))

    def column(self, name: str) -> Array:
        """A whole column; nulls among numbers are NaN."""
        return self.table([name])[name].to_numpy()

    def map_to_array(self, function: Callable[[pa.Table], Array], columns: Sequence[str]) -> Array:
        """`map`, for arrays of one type whose last axis runs over the rows. Each is freed once it is copied."""
        chunks, starts = self.map(function, columns), self._starts.tolist()
        first = next(chunks)
        joined = np.empty((*first.shape[:-1], len(self)), first.dtype)
        for (start, stop), chunk in zip(pairwise(starts), chain([first], chunks), strict=True):
            joined[..., start:stop] = chunk
        return joined

    def counts(self) -> Array:
        """The four count columns of rules, as uint32, which holds any count. `ContingencyTables` widens them."""
        return self.map_to_array(
            lambda table: np.array([column.to_numpy() for column in table.columns], np.uint32), RULE_COUNTS
        )

    def item_sets(
        self, columns: Sequence[str] | None = None, also: Sequence[str] = ()
    ) -> tuple[list[RaggedArray], list[str]]:
        """Whole columns of items (by default the sides) as codes into the sorted list of their names,
        which includes the names in `also`."""
        item_codes, lock = {name: code for code, name in enumerate(sorted({*also}))}, Lock()

        def encode_items(table: pa.Table) -> RaggedArray:
            sets, local_names = decode_item_lists(table[0])
            with lock:
                codes = [item_codes.setdefault(name, len(item_codes)) for name in local_names.to_pylist()]
            return sets.recode(np.array(codes, np.int32))

        sides = [
            RaggedArray.gather(self.map(encode_items, [name]), len(self)) for name in columns or self.sides
        ]
        names = sorted(item_codes)
        if names != list(item_codes):  # codes were assigned in order of arrival
            ranks = np.argsort([item_codes[name] for name in names])
            sides = [sides.pop(0).recode(ranks) for _ in range(len(sides))]
        return sides, names

    def split_into_blocks(self) -> list[RuleFile]:
        """Ranges of row groups whose items and counts fit in memory: the whole file, unless it is large."""
        capacity = memory // _BYTES_PER_RULE if (memory := rule_memory.get()) else _MAX_RULES_IN_MEMORY
        if len(self) <= min(capacity, _MAX_RULES_IN_MEMORY):
            return [self]
        block_indices = self._starts[:-1] // max(min(capacity, _BLOCK_ROWS), 1)
        boundaries = [0, *(np.flatnonzero(np.diff(block_indices)) + 1).tolist(), len(self.parts)]
        return [replace(self, parts=self.parts[start:stop]) for start, stop in pairwise(boundaries)]

    # Transforming

    def add_computed_columns(
        self, names: Sequence[str], compute: Callable[[pa.Table], Mapping[str, Any]], needs: Sequence[str]
    ) -> RuleFile:
        """Add or replace columns, computed for each row group from the columns that it `needs`."""
        return self._extend(names, lambda _, table: compute(table), needs)

    def with_columns(self, columns: Mapping[str, Any]) -> RuleFile:
        """Add or replace columns from full-length arrays."""
        starts = self._starts
        arrays = {name: to_arrow(values) for name, values in columns.items()}

        def slice_columns(index: int, _: pa.Table) -> dict[str, Any]:
            return {name: array[starts[index] : starts[index + 1]] for name, array in arrays.items()}

        return self._extend(list(columns), slice_columns, ())

    def without_columns(self, names: Sequence[str]) -> RuleFile:
        return replace(self, columns=tuple(name for name in self.columns if name not in names))

    def where(self, keep: Mask) -> RuleFile:
        """Return the rows where `keep` is True."""

        def load(part: Part, mask: Mask, columns: Sequence[str]) -> pa.Table:
            if not columns:
                return part(()).slice(0, int(mask.sum()))
            return part(columns) if mask.all() else part(columns).filter(to_arrow(mask))

        pairs = list(zip(self.parts, np.split(keep, self._starts[1:-1]), strict=True))
        kept = [pair for pair in pairs if pair[1].any()] or pairs[:1]
        file = replace(self, parts=[partial(load, *pair) for pair in kept])
        vars(file)["_starts"] = compute_offsets(np.array([np.count_nonzero(mask) for _, mask in kept]))
        return file

    def where_rows(self, rows: Ints) -> RuleFile:
        """Return these rows, in the file's order."""
        keep = np.zeros(len(self), bool)
        keep[rows] = True
        return self.where(keep)

    def take(self, rows: Ints) -> RuleFile:
        """These rows, in this order, held in memory. Only the row groups that have them are loaded."""
        distinct, order = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        return replace(self, parts=_split_into_parts(self.where_rows(distinct).table().take(to_arrow(order))))

    def take_first(self, count: int) -> RuleFile:
        return self.take(np.arange(min(count, len(self))))

    def _extend(
        self,
        names: Sequence[str],
        compute: Callable[[int, pa.Table], Mapping[str, Any]],
        needs: Sequence[str],
    ) -> RuleFile:
        def load(index: int, columns: Sequence[str]) -> pa.Table:
            kept = [name for name in columns if name not in names]
            if len(kept) == len(columns):
                return self.parts[index](columns)
            table = self.parts[index](tuple(dict.fromkeys([*kept, *needs])))
            computed = compute(index, table)
            arrays = [to_arrow(computed[name]) if name in names else table[name] for name in columns]
            return pa.Table.from_arrays(arrays, list(columns))

        parts = [partial(load, index) for index in range(len(self.parts))]
        return replace(self, parts=parts, columns=tuple(dict.fromkeys([*self.columns, *names])))


def _split_into_parts(table: pa.Table) -> list[Part]:
    starts = range(0, max(len(table), 1), ROWS_PER_GROUP)
    return [table.slice(start, ROWS_PER_GROUP).select for start in starts]


def _is_set(value: Any) -> bool:
    return not (value is None or value is False or (isinstance(value, list | tuple | dict) and not value))


def _to_json_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_json_value(entry) for entry in value]
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(entry) for key, entry in value.items()}
    if isinstance(value, np.generic):
        return _to_json_value(value.item())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float | None) else f"<{type(value).__name__}>"
