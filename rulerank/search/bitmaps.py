"""Sets of rows as bitmaps, for methods that combine a few at a time with &, | and ~."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rulerank.kernels.bitset import count_intersections
from rulerank.model.ragged import Codes, Ints, Mask
from rulerank.model.transactions import Transactions

type Bits = np.ndarray[Any, np.dtype[np.uint64]]

_MIN_DENSE_FRACTION = 1 / 256  # of the rows; below it, a list of row indices is faster than a bitmap


class Bitmaps:
    """Builds and counts the bitmaps of one data set."""

    def __init__(self, data: Transactions) -> None:
        self.data = data
        self.all_rows = self.pack(np.ones(len(data.rows), bool))
        self._item_cache: dict[int, Bits] = {}

    def pack(self, rows: Mask | Codes | Ints) -> Bits:
        mask = np.zeros(64 * (len(self.data.rows) // 64 + 1), bool)
        if rows.dtype == bool:
            mask[: len(self.data.rows)] = rows
        else:
            mask[: len(self.data.rows)][rows] = True
        return np.packbits(mask, bitorder="little").view(np.uint64)

    def unpack(self, bits: Bits) -> Mask:
        return np.unpackbits(bits.view(np.uint8), count=len(self.data.rows), bitorder="little").view(bool)

    def pack_items(self, codes: Sequence[int] | Codes | Ints) -> Bits:
        """Return a matrix with the bitmap of each item, bypassing the cache. Code -1 selects every row."""
        matrix = np.empty((len(codes), len(self.all_rows)), np.uint64)
        for index, code in enumerate(map(int, codes)):
            matrix[index] = self.pack(self.data.item_rows[code]) if code >= 0 else self.all_rows
        return matrix

    def get_item_bitmap(self, code: int) -> Bits:
        """Return the cached bitmap of one item."""
        if code not in self._item_cache:
            self._item_cache[code] = self.pack(self.data.item_rows[code])
        return self._item_cache[code]

    def intersect_items(self, itemset: Iterable[int]) -> Bits:
        """Return the rows that contain every item of `itemset`."""
        return self.intersect(self.get_item_bitmap(int(code)) for code in itemset)

    def intersect(self, bitmaps: Iterable[Bits]) -> Bits:
        """Return the intersection as a new bitmap; every row if `bitmaps` is empty."""
        intersection = self.all_rows.copy()
        for bits in bitmaps:
            intersection &= bits
        return intersection

    def count(self, bits: Bits) -> int:
        """Return the weighted number of rows in `bits`."""
        return int(self.count_shared(bits[None], self.all_rows)[0])

    def count_shared(self, matrix: Bits, bits: Bits) -> Ints:
        """Return the weighted size of the intersection of `bits` with each bitmap in `matrix`."""
        if matrix.shape[1:] != self.all_rows.shape:
            raise ValueError(f"expected bitmaps of shape {self.all_rows.shape}, got {matrix.shape[1:]}")
        return count_intersections(np.ascontiguousarray(matrix), bits & self.all_rows, self.data.weights)


def pack_dense_items(data: Transactions) -> tuple[Ints, Bits]:
    """Return each item's index in a bitmap matrix, and the matrix.

    Sparse items get index -1 and no bitmap, so that memory stays proportional to the size of the data.
    """
    is_dense = data.item_rows.sizes >= _MIN_DENSE_FRACTION * len(data.rows)
    return np.where(is_dense, np.cumsum(is_dense) - 1, -1), Bitmaps(data).pack_items(np.flatnonzero(is_dense))
