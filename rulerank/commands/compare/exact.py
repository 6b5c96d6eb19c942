"""`compare --exact`: every difference between two files. The output is built lazily, by row group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from rulerank.commands.compare.pairing import pair_rows
from rulerank.commands.compare.record import CompareResult
from rulerank.commands.compare.view import format_change_counts
from rulerank.declaration.command import record_stage
from rulerank.model.ragged import Ints, Mask
from rulerank.rulefile.columns import (
    decode_item_lists,
    encode_item_lists,
    is_item_list_type,
    to_arrow,
    to_string_array,
    to_table,
)
from rulerank.rulefile.file import Part, RuleFile
from rulerank.rulefile.frames import encode_json, to_series
from rulerank.rulefile.schema import COLUMNS, Metadata


@dataclass(frozen=True)
class _Differences:
    removed: Mask  # of the old file's rows
    added: Mask  # of the new file's rows
    changed: Mask  # of the new file's rows
    values: dict[str, pl.DataFrame]  # by column: `row` in the new file, ascending, `old` and `new`

    def format_details(self, rows: Ints) -> pl.Series:
        """Return text such as `lift 2.5 -> 2.4; ...` for `rows`, a contiguous part of the changed rows."""
        texts = [pl.Series("", dtype=pl.String).extend_constant(None, len(rows))]
        for name, frame in self.values.items() if len(rows) else ():
            batch = frame[slice(*np.searchsorted(frame["row"].to_numpy(), [rows[0], rows[-1] + 1]))]
            text = f"{name} " + _format_values(batch["old"]) + " -> " + _format_values(batch["new"])
            texts.append(texts[0].clone().scatter(np.searchsorted(rows, batch["row"].to_numpy()), text))
        return pl.select(pl.concat_str(map(pl.lit, texts), separator="; ", ignore_nulls=True)).to_series()


def compare_exactly(old: RuleFile, new: RuleFile, tolerance: float) -> RuleFile:
    differences = _find_differences(old, new, tolerance)
    key_columns = COLUMNS[new.meta.kind] or [name for name in new.columns[:1] if name in old.columns]
    groups = {
        "removed": (old, differences.removed),
        "added": (new, differences.added),
        "changed": (new, differences.changed),
    }
    summary = +Counter({change: int(mask.sum()) for change, (_, mask) in groups.items()})
    parts: list[Part] = []
    for change in summary or ["changed"]:
        file, mask = groups[change]
        selected = file.with_columns({"detail": np.arange(len(file))}).where(mask)
        parts += [partial(_load_part, part, change, differences) for part in selected.parts]
    columns: dict[str, Any] = {
        "removed_columns": [name for name in old.columns if name not in new.columns],
        "added_columns": [name for name in new.columns if name not in old.columns],
    }
    notes = [format_change_counts(summary)] if summary else []
    notes += [f"{key.replace('_', ' ')} {', '.join(names)}" for key, names in columns.items() if names]
    result = CompareResult(changed=bool(notes), summary=dict(summary), **columns)
    file = RuleFile(parts, (*key_columns, "change", "detail"), Metadata(new.meta.kind))
    return record_stage(file, notes or ["no difference"], result=result, tolerance=tolerance)


def _find_differences(old: RuleFile, new: RuleFile, tolerance: float) -> _Differences:
    """`tolerance` is relative, and applies to floats. Row order matters only if both files are ranked."""
    pairs, matches = pair_rows(old, new), np.full(len(new), -1)
    matches[pairs.new[pairs.new >= 0]] = pairs.old[pairs.new >= 0]
    new_rows = np.flatnonzero(matches >= 0)
    old_rows, changed, values = matches[new_rows], np.zeros(len(new), bool), {}

    def compare_column(name: str, old_values: pl.Series, new_values: pl.Series) -> None:
        if (differs := _find_mismatches(old_values, new_values, tolerance)).any():
            changed[new_rows[differs]] = True
            frame = pl.DataFrame({"row": new_rows, "old": old_values, "new": new_values})
            values[name] = frame.filter(differs).rechunk()

    for name in new.columns:
        if name in old.columns and name not in new.sides:
            compare_column(
                name, _read_series(old, name).gather(old_rows), _read_series(new, name).gather(new_rows)
            )
    if old.meta.ranking and new.meta.ranking and len(new_rows) == len(pairs):
        compare_column("position", pl.Series(old_rows + 1), pl.Series(new_rows + 1))
    return _Differences(pairs.new[: len(old)] < 0, matches < 0, changed, values)


def _read_series(file: RuleFile, name: str) -> pl.Series:
    return to_series(file.table([name])[name])


def _find_mismatches(old: pl.Series, new: pl.Series, tolerance: float) -> Mask:
    if old.dtype.is_integer() and new.dtype.is_integer():
        return old.ne_missing(new).to_numpy()
    if old.dtype.is_numeric() and new.dtype.is_numeric():
        old_floats, new_floats = (series.cast(pl.Float64).to_numpy() for series in (old, new))
        return ~np.isclose(old_floats, new_floats, rtol=tolerance, atol=0, equal_nan=True)
    if old.dtype != new.dtype:
        old, new = _format_values(old), _format_values(new)
    return old.ne_missing(new).to_numpy()


def _format_values(values: pl.Series) -> pl.Series:
    """Format as JSON, except that infinities are not replaced by null."""
    if values.dtype.is_float():
        return values.cast(pl.String).fill_null("null")
    return pl.select(encode_json(pl.lit(values))).to_series()


def _load_part(part: Part, change: str, differences: _Differences, columns: Sequence[str]) -> pa.Table:
    """The `detail` column of `part` has each row's index in its file."""
    table = part([name for name in columns if name != "change"])

    def build_column(name: str) -> Any:
        if name == "change":
            return to_string_array([change]).take(to_arrow(np.zeros(len(table), np.int8)))
        if name != "detail":
            return _normalize_type(table[name])
        if change == "changed":
            return differences.format_details(table[name].to_numpy()).to_arrow().cast(pa.string())
        return pa.nulls(len(table), pa.string())

    return to_table({name: build_column(name) for name in columns}) if columns else table


def _normalize_type(column: pa.ChunkedArray) -> Any:
    """Cast to one Arrow type, since the two files may store a column differently."""
    if is_item_list_type(column.type):
        return encode_item_lists(*decode_item_lists(column))
    return column.cast(pa.string()) if pa.types.is_large_string(column.type) else column
