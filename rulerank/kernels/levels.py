"""Storage for one search level, and its two vertical indexes: bitsets and lists. Typed in levels.pxd."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memset
from cython.cimports.rulerank.kernels.bitset import set_row_bits
from cython.cimports.rulerank.kernels.cpu import popcount
from cython.cimports.rulerank.kernels.memory import allocate_bytes, allocate_zeroed


def allocate_level(level, size):
    level.counts = cython.cast(cython.pointer[int64_t], allocate_bytes(12 * size))
    level.items = cython.cast(cython.pointer[int32_t], level.counts + size)
    return 0


def free_level(parent, level):
    free(level.counts)
    free(level.bits)
    if parent.bits == cython.NULL:
        free(level.weights)
        free(level.row_starts)
        free(level.row_items)
        free(level.item_starts)
        free(level.item_rows)


def build_bitset_index(level, row_count):
    level.word_count = (row_count + 63) >> 6
    level.bits = cython.cast(cython.pointer[uint64_t], allocate_zeroed(level.size * level.word_count, 8))
    set_row_bits(level.row_starts, level.row_items, row_count, level.size, level.bits)
    return 0


def compact_bitsets(level, rows):
    """Compact the bitsets to the positions set in `rows`, which must be a superset of each bitset.

    This is a parallel-suffix bit compress. Within a word, each bit shifts right by the number of absent rows
    below it; step s shifts by 2**s the bits for which binary digit s of that number is set.
    """
    word_count: int64_t = level.word_count
    shift_masks = cython.cast(cython.pointer[uint64_t], allocate_bytes(8 * 7 * word_count))
    packed: cython.pointer[uint64_t] = shift_masks + 6 * word_count
    row_count: int64_t = 0
    item: int64_t
    w: int64_t
    step: cython.int
    doubling: cython.int
    for w in range(word_count):
        present: uint64_t = rows[w]
        absent_below: uint64_t = ~present << 1
        row_count += popcount(present)
        for step in range(6):
            parity: uint64_t = absent_below
            for doubling in range(6):
                parity ^= parity << (1 << doubling)
            shift_masks[step * word_count + w] = parity & present
            present = shift_masked_bits(present, parity & present, step)
            absent_below &= ~parity
    level.word_count = (row_count + 63) >> 6
    for item in range(level.size):
        for w in range(word_count):
            word: uint64_t = level.bits[item * word_count + w]
            for step in range(6):
                word = shift_masked_bits(word, shift_masks[step * word_count + w], step)
            packed[w] = word
        out: cython.pointer[uint64_t] = level.bits + item * level.word_count
        bit_offset: int64_t = 0
        word = 0
        for w in range(word_count):
            word |= packed[w] << (bit_offset & 63)
            out[bit_offset >> 6] = word
            end: int64_t = bit_offset + popcount(rows[w])
            word = packed[w] >> 1 >> (63 - (bit_offset & 63)) if end >> 6 > bit_offset >> 6 else word
            bit_offset = end
        out[bit_offset >> 6] = word
    free(shift_masks)
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def shift_masked_bits(word: uint64_t, mask: uint64_t, step: cython.int) -> uint64_t:
    return (word & ~mask) | ((word & mask) >> (1 << step))


def build_list_index(level, row_count):
    entry_count: int64_t = level.row_starts[row_count]
    starts = level.item_starts = cython.cast(cython.pointer[int64_t], allocate_bytes(8 * (level.size + 1)))
    level.item_rows = cython.cast(cython.pointer[int32_t], allocate_bytes(4 * entry_count))
    memset(starts, 0, 8 * (level.size + 2))
    row: int64_t
    i: int64_t
    for i in range(entry_count):
        starts[level.row_items[i] + 2] += 1
    for i in range(level.size):
        starts[i + 2] += starts[i + 1]
    for row in range(row_count):  # each item's cursor ends at the next item's start
        for i in range(level.row_starts[row], level.row_starts[row + 1]):
            level.item_rows[starts[level.row_items[i] + 1]] = row
            starts[level.row_items[i] + 1] += 1
    return 0
