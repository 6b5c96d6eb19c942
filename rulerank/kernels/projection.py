"""One search step: project a level on the rows that contain one more item, and the items frequent in them.

A level is stored as item lists while it is sparse, and as one bitset per item once that is cheaper. The class
is typed in projection.pxd.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.stdlib import qsort
from cython.cimports.libc.string import memset
from cython.cimports.rulerank.kernels.bitset import intersect_bitsets
from cython.cimports.rulerank.kernels.cpu import popcount, prefetch
from cython.cimports.rulerank.kernels.levels import (
    Level,
    allocate_level,
    build_bitset_index,
    build_list_index,
    compact_bitsets,
)
from cython.cimports.rulerank.kernels.memory import allocate_bytes
from cython.cimports.rulerank.kernels.projection import CLOSED, FREE


class Projector:
    def __init__(self, item_count, ancestors, kind, min_count):
        self.kind, self.min_count = kind, min_count
        self.ancestor_starts, self.ancestors = ancestors.offsets, ancestors.codes
        self.counters, self.visited = np.zeros(item_count + 1, np.uint64), np.empty(item_count + 1, np.int32)

    def project_level(self, level, last, end, child, max_depth):
        """Fill `child` with the items below `end` that are frequent together with `last`, and their rows.

        `max_depth` is the number of steps that may follow; if it is 0, the rows are not stored.
        Returns 0 if an item that is not a permitted extension occurs in every row of `last`.
        """
        if level.bits != cython.NULL:
            return self.project_bitsets(level, last, end, child, max_depth)
        # With at most 64 rows, each row adds its own bit, so the counters become the child's bitsets.
        row_count: int64_t = level.item_starts[last + 1] - level.item_starts[last]
        as_bits: cython.bint = row_count <= 64 and level.weights == cython.NULL
        visited_count: int64_t = self.count_cooccurrences(level, last, end, as_bits)
        size: int64_t = 0
        entry_count: int64_t = 0
        is_canonical: cython.bint = True
        i: int64_t
        for i in range(visited_count):
            other: int32_t = self.visited[i]
            count: int64_t = popcount(self.counters[other]) if as_bits else self.counters[other]
            if count >= self.min_count and self.is_valid_pair(level, last, other, count):
                is_canonical &= other < last or count < level.counts[last]
                self.visited[size] = other
                size += 1
                entry_count += count
            else:
                self.counters[other] = 0
        qsort(cython.address(self.visited[0]), size, cython.sizeof(int32_t), compare_int32)
        allocate_level(child, size)
        if as_bits and should_use_bitsets(
            size, size, 1, entry_count, cython.cast(cython.double, entry_count) * entry_count / row_count
        ):
            child.word_count, child.bits = 1, cython.cast(cython.pointer[uint64_t], allocate_bytes(8 * size))
        for i in range(size):
            other = self.visited[i]
            count = popcount(self.counters[other]) if as_bits else self.counters[other]
            append_item(child, level.items[other], count, other < last)
            # Items in the closure need no rows.
            needs_rows: cython.bint = self.kind < CLOSED or count < level.counts[last]
            if child.bits != cython.NULL:
                child.bits[i] = self.counters[other] * needs_rows
            self.counters[other] = (i + 1) * needs_rows  # now the item's index in `child`, plus one
        if (
            child.bits == cython.NULL
            and is_canonical
            and max_depth
            and child.extension_count > (self.kind < CLOSED)
        ):
            self.project_rows(level, last, end, child)
        for i in range(size):
            self.counters[self.visited[i]] = 0
        return is_canonical

    def project_bitsets(self, level, last, end, child, max_depth):
        word_count: int64_t = level.word_count
        allocate_level(child, end)
        child.word_count, child.weights = word_count, level.weights
        child.bits = cython.cast(
            cython.pointer[uint64_t], allocate_bytes(8 * (end if max_depth else 1) * word_count)
        )
        out: cython.pointer[uint64_t] = child.bits
        other: int64_t
        for other in range(end):
            if other == last:
                continue
            count: int64_t = intersect_bitsets(
                level.bits + last * word_count,
                level.bits + other * word_count,
                out,
                word_count,
                level.weights,
            )
            if count >= self.min_count and self.is_valid_pair(level, last, other, count):
                if self.kind >= CLOSED and count == level.counts[last]:
                    if other > last:
                        return 0
                    memset(out, 0, 8 * word_count)  # items in the closure need no rows
                append_item(child, level.items[other], count, other < last)
                out += word_count if max_depth else 0
        # Compacting a bitset costs about seven intersections, and shortens all later ones.
        future_intersections: int64_t = (
            min(max_depth, 1) * child.extension_count * (child.size if max_depth > 1 else 2) // 4
        )
        is_sparse: cython.bint = word_count >= 16 and level.counts[last] < 32 * word_count
        if is_sparse and future_intersections > 12 and level.weights == cython.NULL:
            compact_bitsets(child, level.bits + last * word_count)
        return 1

    def count_cooccurrences(self, level, last, end, as_bits):
        """Count the items below `end` in the rows of `last`, list them in `visited`, and return its length."""
        counters: cython.pointer[uint64_t] = cython.address(self.counters[0])
        visited: cython.pointer[int32_t] = cython.address(self.visited[0])
        visited_count: int64_t = 0
        stop: int64_t = level.item_starts[last + 1]
        # With many rows, one scan of the counters is faster than a test at each increment.
        is_scanned: cython.bint = end < 8 * (stop - level.item_starts[last])
        k: int64_t
        i: int64_t
        for k in range(level.item_starts[last], stop):
            if k + 16 < stop:
                prefetch(level.row_starts + level.item_rows[k + 16])
                prefetch(level.row_items + level.row_starts[level.item_rows[k + 8]])
            row: int64_t = level.item_rows[k]
            weight: uint64_t = 1 if level.weights == cython.NULL else level.weights[row]
            if as_bits:
                weight <<= stop - 1 - k
            for i in range(level.row_starts[row], level.row_starts[row + 1]):
                other: int32_t = level.row_items[i]
                if other >= end:
                    break
                if not is_scanned:
                    visited[visited_count] = other
                    visited_count += counters[other] == 0
                counters[other] += weight
        for i in range(end if is_scanned else 0):
            visited[visited_count] = i
            visited_count += counters[i] != 0
        counters[last] = 0
        return visited_count

    def project_rows(self, level, last, end, child):
        """Copy to `child` the rows of `last` that contain at least two of its items, then index them."""
        counters: cython.pointer[uint64_t] = cython.address(self.counters[0])
        stop: int64_t = level.item_starts[last + 1]
        max_rows: int64_t = stop - level.item_starts[last]
        capacity: int64_t = 0
        k: int64_t
        i: int64_t
        for i in range(child.size):
            capacity += min(child.counts[i], max_rows)
        child.row_starts = cython.cast(cython.pointer[int64_t], allocate_bytes(8 * max_rows))
        child.row_items = cython.cast(cython.pointer[int32_t], allocate_bytes(4 * capacity))
        if level.weights != cython.NULL:
            child.weights = cython.cast(cython.pointer[int64_t], allocate_bytes(8 * max_rows))
        child.row_starts[0] = 0
        out: cython.pointer[int32_t] = child.row_items
        row_count: int64_t = 0
        entry_count: int64_t = 0
        pair_count: cython.double = 0
        for k in range(level.item_starts[last], stop):
            if k + 16 < stop:
                prefetch(level.row_starts + level.item_rows[k + 16])
                prefetch(level.row_items + level.row_starts[level.item_rows[k + 8]])
            row: int64_t = level.item_rows[k]
            position: int64_t = entry_count
            for i in range(level.row_starts[row], level.row_starts[row + 1]):
                other: int32_t = level.row_items[i]
                if other >= end:
                    break
                out[position] = counters[other] - 1
                position += counters[other] != 0
            if position - entry_count > 1:
                pair_count += (position - entry_count) * (position - entry_count)
                if level.weights != cython.NULL:
                    child.weights[row_count] = level.weights[row]
                row_count += 1
                entry_count = child.row_starts[row_count] = position
        if should_use_bitsets(
            child.extension_count, child.size, (row_count + 63) >> 6, entry_count, pair_count
        ):
            return build_bitset_index(child, row_count)
        return build_list_index(child, row_count)

    def is_valid_pair(self, level, last, other, count):
        """If one item implies the other, reject the pair in a free search, or if one is the other's ancestor."""
        if count < level.counts[last] and count < level.counts[other]:
            return True
        a: int32_t = level.items[last]
        b: int32_t = level.items[other]
        return self.kind != FREE and not self.has_ancestor(a, b) and not self.has_ancestor(b, a)

    def has_ancestor(self, item, ancestor):
        i: int64_t
        for i in range(self.ancestor_starts[item], self.ancestor_starts[item + 1]):
            if self.ancestors[i] == ancestor:
                return True
        return False


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def append_item(
    level: cython.pointer[Level], item: int32_t, count: int64_t, is_extension: cython.bint
) -> cython.void:
    level.items[level.size] = item
    level.counts[level.size] = count
    level.size += 1
    level.extension_count += is_extension


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def should_use_bitsets(
    extension_count: int64_t,
    size: int64_t,
    word_count: int64_t,
    entry_count: int64_t,
    pair_count: cython.double,
) -> cython.bint:
    """Compare the estimated costs of counting every item pair with bitsets and with lists."""
    return 0.25 * extension_count * size * (word_count + 6) < pair_count + 8 * entry_count


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compare_int32(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    return cython.cast(cython.p_int, left)[0] - cython.cast(cython.p_int, right)[0]
