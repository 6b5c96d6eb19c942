"""A priority queue of tiles by remaining information. A tile is an itemset's cells in its supporting rows."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import count_trailing_zeros, popcount


@cython.final
@cython.cclass
class TileQueue:
    """A max-heap of upper bounds. Scores never increase, so a top tile whose bound is exact is the best.

    Each aligned block of 64 rows must belong to one row group, so that a bitmap word has a single cost.
    """

    offsets: cython.const[int64_t][::1]
    codes: cython.const[int32_t][::1]
    weights: cython.const[int64_t][::1]
    is_weighted: cython.bint
    item_offsets: cython.const[int64_t][::1]
    item_rows: cython.const[int32_t][::1]
    bitmap_indices: cython.const[int64_t][::1]  # row of `bitmaps` for a frequent item; otherwise -1
    bitmaps: cython.const[uint64_t][:, ::1]
    costs: cython.const[cython.double][:, ::1]  # bits per cell, by item group and row group
    item_groups: cython.const[int64_t][::1]
    word_groups: cython.const[int64_t][::1]
    tile_offsets: cython.const[int64_t][::1]
    tile_items: cython.const[int32_t][::1]
    lengths: cython.const[cython.double][::1]
    tie_breakers: cython.const[cython.double][::1]  # compared before the tile index
    scores: cython.double[::1]
    heap: int64_t[::1]
    # Known cells, as flags and bitmaps; and the `version` at which each item changed and each tile was scored.
    is_known: uint8_t[::1]
    unknown_bitmaps: uint64_t[:, ::1]
    item_versions: int32_t[::1]
    tile_versions: int32_t[::1]
    version: int32_t
    in_tile: uint8_t[::1]
    words: uint64_t[::1]

    def __init__(
        self, data, bitmap_indices, bitmaps, costs, item_groups, word_groups, tiles, lengths, tie_breakers
    ):
        self.offsets, self.codes = data.rows.offsets, data.rows.codes
        self.is_weighted = data.weights is not None
        self.weights = data.weights if self.is_weighted else np.ones(len(data.rows), np.int64)
        self.item_offsets, self.item_rows = data.item_rows.offsets, data.item_rows.codes
        self.bitmap_indices, self.bitmaps, self.unknown_bitmaps = bitmap_indices, bitmaps, bitmaps.copy()
        self.costs, self.item_groups, self.word_groups = costs, item_groups, word_groups
        self.tile_offsets, self.tile_items = tiles.offsets, tiles.codes
        self.lengths, self.tie_breakers = lengths, tie_breakers
        self.is_known = np.zeros(len(data.rows.codes), np.uint8)
        self.item_versions = np.zeros(len(bitmap_indices), np.int32)
        self.tile_versions = np.full(len(tiles), -1, np.int32)
        self.in_tile = np.zeros(len(bitmap_indices), np.uint8)
        self.words = np.empty(len(word_groups), np.uint64)

    def initialize_bounds(
        self, counts: cython.const[int64_t][::1], max_costs: cython.const[cython.double][:, ::1]
    ):
        """Build the heap of bounds. `max_costs` is the maximum cell cost by tile size and item group."""
        self.scores, self.heap = np.zeros(counts.shape[0]), np.arange(counts.shape[0])
        tile: int64_t
        i: int64_t
        for tile in range(counts.shape[0]):
            size: int64_t = self.tile_offsets[tile + 1] - self.tile_offsets[tile]
            for i in range(self.tile_offsets[tile], self.tile_offsets[tile + 1]):
                self.scores[tile] += max_costs[size, self.item_groups[self.tile_items[i]]]
            self.scores[tile] *= (1 + 1e-9) * counts[tile] / self.lengths[tile]
        for i in range(counts.shape[0] // 2 - 1, -1, -1):
            self.sift_down(i)

    def select_next(self, max_evaluations: int64_t):
        """Return the best tile and its score, and mark its cells known; None if `max_evaluations` is exceeded."""
        i: int64_t
        for _ in range(max_evaluations):
            tile: int64_t = self.heap[0]
            for i in range(self.tile_offsets[tile], self.tile_offsets[tile + 1]):
                if self.item_versions[self.tile_items[i]] > self.tile_versions[tile]:
                    break
            else:
                if self.scores[tile] > 0:
                    self.mark_tile_known(tile)
                return tile, self.scores[tile]
            self.scores[tile] = self.compute_information(tile) / self.lengths[tile]
            self.tile_versions[tile] = self.version
            self.sift_down(0)
        return None

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def has_priority(self, a: int64_t, b: int64_t) -> cython.bint:
        if self.scores[a] != self.scores[b]:
            return self.scores[a] > self.scores[b]
        return (
            self.tie_breakers[a] > self.tie_breakers[b]
            if self.tie_breakers[a] != self.tie_breakers[b]
            else a < b
        )

    @cython.cfunc
    @cython.exceptval(check=False)
    def sift_down(self, index: int64_t) -> cython.void:
        tile: int64_t = self.heap[index]
        while 2 * index + 1 < self.heap.shape[0]:
            child: int64_t = 2 * index + 1
            child += child + 1 < self.heap.shape[0] and self.has_priority(
                self.heap[child + 1], self.heap[child]
            )
            if not self.has_priority(self.heap[child], tile):
                break
            self.heap[index], index = self.heap[child], child
        self.heap[index] = tile

    @cython.cfunc
    @cython.exceptval(check=False)
    def find_rarest_item(self, tile: int64_t) -> int32_t:
        rarest_item: int32_t = self.tile_items[self.tile_offsets[tile]]
        i: int64_t
        for i in range(self.tile_offsets[tile], self.tile_offsets[tile + 1]):
            item: int32_t = self.tile_items[i]
            size: int64_t = self.item_offsets[item + 1] - self.item_offsets[item]
            if size < self.item_offsets[rarest_item + 1] - self.item_offsets[rarest_item]:
                rarest_item = item
        return rarest_item

    @cython.cfunc
    @cython.exceptval(check=False)
    def compute_information(self, tile: int64_t) -> cython.double:
        if self.bitmap_indices[self.find_rarest_item(tile)] < 0:
            return self.visit_cells(tile, False)
        words: cython.pointer[uint64_t] = cython.address(self.words[0])
        word_count: int64_t = self.words.shape[0]
        bits: cython.double = 0
        i: int64_t
        j: int64_t
        self.words[:] = ~cython.cast(uint64_t, 0)
        for i in range(self.tile_offsets[tile], self.tile_offsets[tile + 1]):
            bitmap = cython.address(self.bitmaps[self.bitmap_indices[self.tile_items[i]], 0])
            for j in range(word_count):
                words[j] &= bitmap[j]
        for i in range(self.tile_offsets[tile], self.tile_offsets[tile + 1]):
            unknown = cython.address(self.unknown_bitmaps[self.bitmap_indices[self.tile_items[i]], 0])
            costs = cython.address(self.costs[self.item_groups[self.tile_items[i]], 0])
            for j in range(word_count):
                word: uint64_t = words[j] & unknown[j]
                if not self.is_weighted:
                    bits += popcount(word) * costs[self.word_groups[j]]
                while self.is_weighted and word:
                    bits += self.weights[64 * j + count_trailing_zeros(word)] * costs[self.word_groups[j]]
                    word &= word - 1
        return bits

    @cython.cfunc
    @cython.exceptval(check=False)
    def mark_tile_known(self, tile: int64_t) -> cython.void:
        self.visit_cells(tile, True)
        self.version += 1
        i: int64_t
        for i in range(self.tile_offsets[tile], self.tile_offsets[tile + 1]):
            self.item_versions[self.tile_items[i]] = self.version

    @cython.cfunc
    @cython.exceptval(check=False)
    def visit_cells(self, tile: int64_t, mark_known: cython.bint) -> cython.double:
        """Return the bits in the tile's unknown cells, by scanning the rows of its rarest item."""
        start: int64_t = self.tile_offsets[tile]
        end: int64_t = self.tile_offsets[tile + 1]
        rarest_item: int32_t = self.find_rarest_item(tile)
        bits: cython.double = 0
        i: int64_t
        cell: int64_t
        for i in range(start, end):
            self.in_tile[self.tile_items[i]] = True
        for i in range(self.item_offsets[rarest_item], self.item_offsets[rarest_item + 1]):
            row: int64_t = self.item_rows[i]
            match_count: int64_t = 0
            for cell in range(self.offsets[row], self.offsets[row + 1]):
                match_count += self.in_tile[self.codes[cell]]
            for cell in range(self.offsets[row], self.offsets[row + 1] if match_count == end - start else 0):
                item: int32_t = self.codes[cell]
                if self.in_tile[item] and not self.is_known[cell]:
                    bits += self.weights[row] * self.costs[self.item_groups[item], self.word_groups[row >> 6]]
                    self.is_known[cell] = mark_known
                    if mark_known and self.bitmap_indices[item] >= 0:
                        self.unknown_bitmaps[self.bitmap_indices[item], row >> 6] ^= cython.cast(
                            uint64_t, 1
                        ) << (row & 63)
        for i in range(start, end):
            self.in_tile[self.tile_items[i]] = False
        return bits
