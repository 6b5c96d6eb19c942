"""Transactions that may continue in other batches: how they are joined, and partitioned so that they meet."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct, field
lazy import polars as pl

from rulerank.errors import InputError
from rulerank.ingest.layouts.base import Grouping
from rulerank.kernels.grouping import factorize_ids, group_codes
from rulerank.model.ragged import Codes, Floats, Ints, RaggedArray
lazy from rulerank.ingest.column import encode_by_hash

_HASH_FACTOR = 0x9E3779B97F4A7C15


class ColumnVariesError(InputError):
    """A column that describes whole transactions has two values within one."""

    def __init__(self, location: str, column: str) -> None:
        super().__init__(location, column)
        self.location, self.column = location, column

    def __str__(self) -> str:
        return (
            f"{self.location}: {self.column!r} differs from an earlier row of the same transaction, so it does not "
            "describe whole transactions. Name another column, or add this one as a further --id-column."
        )


class Fragments(Struct, frozen=True, eq=False):
    rows: RaggedArray
    weights: Ints | None
    ids: Any  # a polars Series, or None where rows are not joined
    constants: dict[str, Any] = field(default_factory=dict)  # column -> a Series with each fragment's value
    times: Floats | None = None

    def __sizeof__(self) -> int:
        """By this Dask decides where to run a task, and when to spill."""
        series = [values for values in (self.ids, *self.constants.values()) if values is not None]
        series_bytes = sum(int(values.estimated_size()) for values in series)
        return 2 * self.rows.offsets.nbytes + self.rows.codes.nbytes + series_bytes

    def take(self, rows: Codes) -> Fragments:
        return Fragments(
            self.rows.take(rows),
            None if self.weights is None else self.weights[rows],
            None if self.ids is None else self.ids.gather(rows),
            {name: values.gather(rows) for name, values in self.constants.items()},
            None if self.times is None else self.times[rows],
        )


def compact_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` as integers if that loses nothing, because those are cheaper to store, hash and group."""
    numbers = ids.cast(pl.Int64, strict=False)
    return ids if numbers.has_nulls() or not numbers.cast(pl.String).equals(ids) else numbers


def group_ids(codes: Codes, id_count: int) -> Grouping:
    """Number the groups in order of appearance. A row without an id, coded -1, is a group by itself."""
    if len(codes) and codes.min() < 0:
        codes = np.where(codes < 0, id_count + np.cumsum(codes < 0, dtype=np.int32) - 1, codes)
        id_count = int(codes.max()) + 1
    owners, transaction_count = factorize_ids(codes, id_count)
    return Grouping(transaction_count, owners)


def group_series(ids: pl.Series) -> Grouping:
    """`group_ids` for ids as text or integers."""
    codes, values = encode_by_hash(ids)
    return group_ids(codes, len(values))


def take_first(values: np.ndarray, grouping: Grouping) -> np.ndarray:
    """For each transaction, the value of its first row."""
    result = np.empty(grouping.transaction_count, values.dtype)
    result[np.flip(grouping.owners)] = values[::-1]
    return result


def merge_weights(weights: Ints, grouping: Grouping, locate: Callable[[int], str]) -> Ints:
    merged = take_first(weights, grouping)
    if (is_different := merged[grouping.owners] != weights).any():
        raise InputError(
            f"{locate(int(is_different.argmax()))}: the weight differs from that on an earlier row of the same "
            "transaction. --weight-column counts whole transactions, not quantities of items."
        )
    return merged


def merge_constant(
    name: str, codes: Codes, values: pl.Series, grouping: Grouping, locate: Callable[[int], str]
) -> pl.Series:
    """Each transaction's value in column `name`, or null. `codes` index `values`, with -1 for an empty cell."""
    if grouping.owners is not None:
        rows = np.flatnonzero(codes >= 0) if codes.min(initial=0) < 0 else slice(None)
        merged = np.full(grouping.transaction_count, -1, np.int32)
        merged[grouping.owners[rows][::-1]] = codes[rows][::-1]
        if (is_different := (merged[grouping.owners] != codes) & (codes >= 0)).any():
            raise ColumnVariesError(locate(int(is_different.argmax())), name)
        codes = merged
    return values.extend_constant(None, 1).gather(codes)


def merge_times(times: Floats, grouping: Grouping) -> Floats:
    """The earliest time of each transaction."""
    if grouping.owners is None:
        return times
    merged = np.full(grouping.transaction_count, np.inf)
    np.minimum.at(merged, grouping.owners, times)
    return merged


def join_fragments(parts: list[Fragments], item_count: int, label: str) -> tuple[Fragments, Grouping | None]:
    """Concatenate `parts`, and merge the fragments that share an id."""
    rows = RaggedArray.concatenate([part.rows for part in parts])
    weights, times = _concatenate([p.weights for p in parts]), _concatenate([p.times for p in parts])
    constants = {name: pl.concat([part.constants[name] for part in parts]) for name in parts[0].constants}
    if parts[0].ids is None:
        return Fragments(rows, weights, None, constants, times), None
    has_text = any(part.ids.dtype == pl.String for part in parts)
    ids = pl.concat([part.ids.cast(pl.String) if has_text else part.ids for part in parts])
    grouping = group_series(ids)
    starts, order = group_codes(
        grouping.owners, np.arange(len(ids), dtype=np.int32), grouping.transaction_count
    )
    adjacent = rows.take(order)

    def locate(row: int) -> str:
        return f"{label}, transaction {str(ids[row])!r}"

    return Fragments(
        RaggedArray(adjacent.offsets[starts], adjacent.codes).recode(np.arange(item_count)),
        None if weights is None else merge_weights(weights, grouping, locate),
        None,
        {name: merge_constant(name, *encode_by_hash(s), grouping, locate) for name, s in constants.items()},
        None if times is None else merge_times(times, grouping),
    ), grouping


def partition_fragments(fragments: Fragments, keys: pl.Series, partition_count: int) -> Iterator[Fragments]:
    members = hash_partition(keys, partition_count)
    return (fragments.take(members[index]) for index in range(partition_count))


def hash_partition(keys: pl.Series, partition_count: int) -> RaggedArray:
    """Return the indices of the `keys` in each partition. Null keys are spread evenly."""
    indices = np.arange(len(keys), dtype=np.int32)
    hashes = np.where(keys.is_null().to_numpy(), indices, _hash_ids(keys).astype(np.int64))
    return RaggedArray(*group_codes((hashes % partition_count).astype(np.int32), indices, partition_count))


def _concatenate(arrays: list[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)


def _to_arrow(ids: pl.Series) -> Any:
    """As large strings."""
    return ids.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())


def _hash_ids(ids: pl.Series) -> np.ndarray[Any, np.dtype[np.uint64]]:
    """Polars' own hash may differ between two workers' versions or processors, which would split transactions.

    An integer has the same hash as its text, because only some batches may have `compact_ids`.
    """
    numbers = ids.cast(pl.Int64, strict=False)
    hashes = numbers.fill_null(0).to_numpy().astype(np.uint64) * np.uint64(_HASH_FACTOR)
    if numbers.null_count() > ids.null_count():
        hashes = np.where(numbers.is_null().to_numpy(), _hash_texts(ids), hashes)
    return hashes >> np.uint64(32)


def _hash_texts(ids: pl.Series) -> np.ndarray[Any, np.dtype[np.uint64]]:
    texts = _to_arrow(ids.fill_null(""))
    ends = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    text = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[ends[0] : ends[-1]]
    ends = ends - ends[0]
    positions = np.arange(len(text)) - np.repeat(ends[:-1], np.diff(ends))
    factors = np.cumprod(np.full(64, _HASH_FACTOR, np.uint64))
    sums = np.zeros(len(text) + 1, np.uint64)
    np.cumsum(factors[positions & 63] * text, out=sums[1:])
    return np.diff(sums[ends])
