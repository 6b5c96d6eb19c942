"""A column of one batch as codes into its distinct values, so that all further work is done once per value."""

from collections.abc import Sequence
from copy import replace
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl
from msgspec import Struct

from rulerank.errors import InputError
from rulerank.kernels.grouping import count_codes, factorize_hashes
from rulerank.model.ragged import Codes, Ints, Mask
from rulerank.model.sealing import unseal_text

_NAMESPACE = "rulerank"
_RUN_SAMPLE_ROWS = 10_000
_CHUNK_ROWS = 200_000
_MAX_INT8 = 127
_MAX_ITERATED_CATEGORIES = 2_000  # Categories.to_series makes a Python call for each value


def create_categorical(is_small: bool = False) -> pl.Categorical:
    """A type whose codes are not shared with any other column. If `is_small`, it holds up to 255 values."""
    return pl.Categorical(pl.Categories.random(_NAMESPACE, pl.UInt8 if is_small else pl.UInt32))


class Column(Struct, frozen=True, eq=False, dict=True):
    """Cells of every type become text, so the file format makes no difference to the items."""

    packed_codes: np.ndarray  # int8 where the values are few
    values: pl.Series  # distinct, without padding, each in use, in no particular order

    @classmethod
    def encode(cls, cells: pl.Series, missing: Sequence[str], label: str) -> Column:
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise InputError(
                f"{label}, column {cells.name!r}: {cells.dtype} values cannot be items. "
                "Flatten the column, or use --ignore-column."
            )
        codes, raw = _encode(cells)
        missing = [unseal_text(text, raw.str.strip_chars(), ignore_case=False) for text in missing]
        if len(raw) <= _MAX_INT8:
            codes = codes.astype(np.int8, copy=False)
            if not cells.dtype.is_float() and all(
                t and t == t.strip() and t not in missing for t in raw.to_list()
            ):
                return cls(codes, raw).filter_values(np.ones(len(raw), bool))
        values = raw.str.strip_chars()
        if cells.dtype.is_float():
            values, missing = values.str.strip_suffix(".0"), [*missing, "NaN"]
        if not values.equals(raw):
            merged, values = _encode(values)
            codes = lookup_codes(merged.astype(codes.dtype), codes, -1)
        return cls(codes, values).filter_values(~values.is_in(["", *missing]).fill_null(True).to_numpy())

    def filter_values(self, keep: Mask) -> Column:
        """Turn the other values into no value, and remove unused ones."""
        keep = keep & (self.counts > 0)
        if keep.all():
            return self
        codes = np.where(keep, np.cumsum(keep) - 1, -1).astype(self.packed_codes.dtype)
        return replace(self, packed_codes=self.map_rows(codes, -1), values=self.values.filter(keep))

    def take_rows(self, rows: Ints) -> Column:
        return replace(self, packed_codes=self.packed_codes[rows]).filter_values(
            np.ones(len(self.values), bool)
        )

    @property
    def codes(self) -> Codes:
        """For each row, the index of its value, or -1."""
        return self.packed_codes.astype(np.int32, copy=False)

    @cached_property
    def counts(self) -> Ints:
        return count_codes(self.codes, len(self.values))

    def map_rows(self, table: np.ndarray, default: object) -> np.ndarray:
        """Each row's entry in `table`, which has one for each value; `default` for a row without a value."""
        return lookup_codes(table, self.packed_codes, default)

    def gather_rows(self, table: pl.Series) -> pl.Series:
        """`map_rows` for a Series, with null as the default."""
        return table.extend_constant(None, 1).gather(self.codes)

    def gather_values(self, rows: Ints) -> pl.Series:
        """The values of these rows, with null for no value."""
        return self.values.clone().extend_constant(None, 1).gather(self.packed_codes[rows].astype(np.int32))

    def find_first_row(self, is_matching: Mask) -> tuple[int, str]:
        """The index and value of the first row whose value `is_matching` marks."""
        row = int(self.map_rows(is_matching, False).argmax())
        return row, self.values[int(self.packed_codes[row])]


def lookup_codes(table: np.ndarray, codes: Codes, default: object) -> np.ndarray:
    """table[codes], with `default` where the code is -1."""
    return np.append(table, np.array(default, table.dtype)).take(codes)


def _encode(cells: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """Codes into the distinct cells as text, some of which may be unused."""
    dtype = cells.dtype
    if not (isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _NAMESPACE):
        if dtype == pl.Boolean:
            return cells.cast(pl.Int8).fill_null(-1).to_numpy(), pl.Series(["false", "true"])
        if dtype.is_integer() and (encoded := _encode_narrow_integers(cells)):
            return encoded
        if len(cells) > _RUN_SAMPLE_ROWS and 3 * len(cells.head(_RUN_SAMPLE_ROWS).rle()) < _RUN_SAMPLE_ROWS:
            lengths, firsts = cells.rle().struct.unnest()  # equal cells are adjacent, as ids often are
            codes, values = encode_by_hash(firsts)
            return np.repeat(codes, lengths.to_numpy()), values
        return encode_by_hash(cells)
    indices = cells.to_physical()
    if (max_index := cast(int, indices.max() or 0)) < _MAX_ITERATED_CATEGORIES:
        values = dtype.categories.to_series()
    else:
        values = pl.int_range(0, max_index + 1, eager=True).cast(indices.dtype).cat.to(dtype).cast(pl.String)
    indices = indices.cast(pl.Int8 if len(values) <= _MAX_INT8 else pl.Int32)
    return (indices.fill_null(-1) if indices.has_nulls() else indices).to_numpy(), values


def encode_by_hash(cells: pl.Series, seed: int = 0) -> tuple[Codes, pl.Series]:
    """Codes into the distinct cells as text, or -1 for null. Up to four times as fast as a cast to Categorical."""
    cells = cells if cells.dtype.is_integer() else cells.cast(pl.String)
    hashes = cells.hash(seed).to_numpy()
    # A hash table for all rows is needed only if the small one overflows.
    distinct, codes = factorize_hashes(hashes, min(len(cells), _CHUNK_ROWS)) or factorize_hashes(
        hashes, len(cells)
    )
    rows = np.empty(len(distinct), np.int32)
    rows[codes] = np.arange(len(codes), dtype=np.int32)
    values = cells.gather(rows)
    for start in range(0, len(cells), _CHUNK_ROWS):
        if not values.gather(codes[start : start + _CHUNK_ROWS]).equals(cells.slice(start, _CHUNK_ROWS)):
            return encode_by_hash(cells, seed + 1)  # two values have one hash
    if values.has_nulls():
        is_value = values.is_not_null().to_numpy()
        codes = np.where(is_value, np.cumsum(is_value, dtype=np.int32) - 1, -1).take(codes)
    return codes, values.drop_nulls().cast(pl.String)


def _encode_narrow_integers(cells: pl.Series) -> tuple[Codes, pl.Series] | None:
    """Integers in a narrow range need no hashing."""
    low, high = cells.min(), cells.max()
    if not (isinstance(low, int) and isinstance(high, int) and high - low < len(cells) and abs(low) < 2**62):
        return None
    offsets = (cells.cast(pl.Int64) - low).cast(pl.Int32).fill_null(-1).to_numpy()
    is_used = count_codes(offsets, high - low + 1) > 0
    codes = offsets if is_used.all() else lookup_codes(np.cumsum(is_used, dtype=np.int32) - 1, offsets, -1)
    return codes, pl.Series(np.flatnonzero(is_used) + low).cast(pl.String)
