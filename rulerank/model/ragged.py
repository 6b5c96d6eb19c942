"""Many small sets of integers in two flat arrays: baskets, itemsets and the sides of rules."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct

from rulerank.kernels import ragged as kernel
from rulerank.runtime import parallel_map

type Codes = np.ndarray[Any, np.dtype[np.int32]]
type Ints = np.ndarray[Any, np.dtype[np.int64]]
type Floats = np.ndarray[Any, np.dtype[np.float64]]
type Mask = np.ndarray[Any, np.dtype[np.bool_]]

_CODES_AT_ONCE = 1 << 19


def compute_offsets(sizes: Ints) -> Ints:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


class RaggedArray(Struct, frozen=True, eq=False):
    """Set i is codes[offsets[i]:offsets[i + 1]]. Offsets start at 0 and end at len(codes)."""

    offsets: Ints
    codes: Codes

    @classmethod
    def from_lists(cls, lists: Iterable[Sequence[int]]) -> RaggedArray:
        lists = list(lists)
        sizes = np.fromiter(map(len, lists), np.int64)
        return cls(compute_offsets(sizes), np.fromiter(chain.from_iterable(lists), np.int32))

    @classmethod
    def singletons(cls, codes: Codes) -> RaggedArray:
        return cls(np.arange(len(codes) + 1), np.ascontiguousarray(codes, np.int32))

    @classmethod
    def concatenate(cls, pieces: Sequence[RaggedArray]) -> RaggedArray:
        if len(pieces) == 1:
            return pieces[0]
        sizes = np.array([(len(piece), len(piece.codes)) for piece in pieces], np.int64).reshape(-1, 2)
        rows, starts = (compute_offsets(part_sizes).tolist() for part_sizes in sizes.T)
        whole = cls(np.zeros(rows[-1] + 1, np.int64), np.empty(starts[-1], np.int32))
        spread = parallel_map if starts[-1] > _CODES_AT_ONCE else map
        list(spread(lambda n: whole._place(pieces[n], rows[n], starts[n]), range(len(pieces))))
        return whole

    @classmethod
    def gather(cls, pieces: Iterable[RaggedArray], n_sets: int) -> RaggedArray:
        """The same for pieces that come one by one, so that they need not all be held."""
        whole, done = cls(np.zeros(n_sets + 1, np.int64), np.empty(0, np.int32)), 0
        for piece in pieces:
            start = whole.offsets[done]
            if (needed := start + len(piece.codes)) > len(whole.codes):
                # The pieces so far predict the rest, and capacity that is never written takes no memory.
                resized = np.empty(int(needed * 1.25 * min(n_sets / (done + len(piece)), 128)), np.int32)
                resized[:start] = whole.codes[:start]
                whole = cls(whole.offsets, resized)
            whole._place(piece, done, start)
            done += len(piece)
        return cls(whole.offsets, whole.codes[: whole.offsets[-1]])

    def _place(self, piece: RaggedArray, row: int, start: int) -> None:
        np.add(piece.offsets[1:], start, out=self.offsets[row + 1 : row + 1 + len(piece)])
        self.codes[start : start + len(piece.codes)] = piece.codes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Codes:
        return self.codes[self.offsets[index] : self.offsets[index + 1]]

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def row_indices(self) -> Ints:
        """For each entry of `codes`, the set that it belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def to_lists(self) -> list[list[int]]:
        return [self[index].tolist() for index in range(len(self))]

    def slice(self, start: int, stop: int) -> RaggedArray:
        offsets = self.offsets[start : stop + 1]
        return RaggedArray(offsets - offsets[0], self.codes[offsets[0] : offsets[-1]])

    def take(self, rows: Ints | Codes | Mask) -> RaggedArray:
        if rows.dtype == bool and len(rows) == len(self):
            rows = np.flatnonzero(rows)
        if rows.dtype == bool or (len(rows) and not 0 <= rows.min() <= rows.max() < len(self)):
            raise IndexError("these rows are not those of the sets")
        rows = np.ascontiguousarray(rows, np.int64)
        offsets = compute_offsets(self.offsets[rows + 1] - self.offsets[rows])
        codes = np.empty(offsets[-1], np.int32)
        kernel.copy_lists(self.offsets, self.codes, rows, offsets, codes)
        return RaggedArray(offsets, codes)

    def recode(self, mapping: Codes | Ints) -> RaggedArray:
        """Replace each code c by mapping[c], or drop it if that is -1. Sorts, and drops repeats."""
        mapping = np.ascontiguousarray(mapping, np.int32)
        n_codes = int(mapping.max(initial=0)) + 1
        pieces = len(self.codes) // _CODES_AT_ONCE + 1

        def recode_piece(piece: int) -> RaggedArray:
            offsets = self.offsets[len(self) * piece // pieces : len(self) * (piece + 1) // pieces + 1]
            return RaggedArray(*kernel.recode_lists(offsets, self.codes, mapping, n_codes))

        if pieces == 1:
            return recode_piece(0)
        return RaggedArray.gather(parallel_map(recode_piece, range(pieces)), len(self))

    def concatenate_rows(self, other: RaggedArray) -> RaggedArray:
        """Each set followed by the other's set of the same number."""
        if len(self) != len(other):
            raise ValueError("both sides need the same number of sets")
        offsets = self.offsets + other.offsets
        codes = np.empty(offsets[-1], np.int32)
        rows = np.arange(len(self))
        kernel.copy_lists(self.offsets, self.codes, rows, offsets, codes)
        kernel.copy_lists(other.offsets, other.codes, rows, offsets[:-1] + self.sizes, codes)
        return RaggedArray(offsets, codes)

    def union(self, other: RaggedArray) -> RaggedArray:
        """The same, sorted and without repeats."""
        joined = self.concatenate_rows(other)
        return joined.recode(np.arange(joined.codes.max(initial=0) + 1))

    def contains_any(self, codes: Sequence[int] | Codes | Ints) -> Mask:
        """For each set, whether it holds one of `codes`."""
        result = np.zeros(len(self), bool)
        if len(codes):
            entries = np.flatnonzero(np.isin(self.codes, codes, kind="table"))
            result[np.searchsorted(self.offsets, entries, "right") - 1] = True
        return result

    def count_codes(self, n_codes: int, weights: Ints | None = None) -> Ints:
        """For each code below n_codes, the number (or the weight) of the sets holding it."""
        return kernel.count_codes(self.offsets, self.codes, weights, n_codes)

    def transpose(self, n_codes: int) -> RaggedArray:
        """For each code below n_codes, the ascending numbers of the sets holding it."""
        return RaggedArray(*kernel.transpose_lists(self.offsets, self.codes, n_codes))
