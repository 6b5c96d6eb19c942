"""Row sets as bitsets, 64 rows per word."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import count_trailing_zeros, popcount


def intersect_bitsets(left, right, out, word_count, weights):  # typed in bitset.pxd
    """Write `left & right` to `out`. Return its row count, or its total weight if `weights` is not NULL."""
    total: int64_t = 0
    i: int64_t
    word: uint64_t
    if weights == cython.NULL:
        for i in range(word_count):
            word = left[i] & right[i]
            out[i] = word
            total += popcount(word)
        return total
    for i in range(word_count):
        word = left[i] & right[i]
        out[i] = word
        while word:
            total += weights[(i << 6) + count_trailing_zeros(word)]
            word &= word - 1
    return total


def set_row_bits(row_starts, row_items, row_count, item_count, bits):  # typed in bitset.pxd
    """Set each row's bit in the zeroed bitsets of its items below `item_count`. Rows must be sorted."""
    word_count: int64_t = (row_count + 63) >> 6
    row: int64_t
    i: int64_t
    for row in range(row_count):
        bit: uint64_t = cython.cast(uint64_t, 1) << (row & 63)
        for i in range(row_starts[row], row_starts[row + 1]):
            if row_items[i] >= item_count:
                break
            bits[row_items[i] * word_count + (row >> 6)] |= bit


def build_item_bitsets(
    offsets: cython.const[int64_t][::1], codes: cython.const[int32_t][::1], item_count: int64_t
):
    """Return the row bitset of each item below `item_count`."""
    row_count: int64_t = offsets.shape[0] - 1
    result = np.zeros((item_count, (row_count + 63) >> 6), np.uint64)
    bits: uint64_t[:, ::1] = result
    if result.size and codes.shape[0]:
        with cython.nogil:
            set_row_bits(
                cython.address(offsets[0]),
                cython.address(codes[0]),
                row_count,
                item_count,
                cython.address(bits[0, 0]),
            )
    return result


def count_intersections(
    bitsets: cython.const[uint64_t][:, ::1],
    mask: cython.const[uint64_t][::1],
    weights: cython.const[int64_t][::1] | None,
):
    """Return the total row weight of each bitset's intersection with `mask`. `weights` may be None."""
    result = np.empty(bitsets.shape[0], np.int64)
    counts: int64_t[::1] = result
    scratch: uint64_t[::1] = np.empty(mask.shape[0], np.uint64)
    weights_pointer: cython.pointer[cython.const[int64_t]] = cython.NULL
    if weights is not None:
        weights_pointer = cython.address(weights[0])
    i: int64_t
    with cython.nogil:
        for i in range(bitsets.shape[0]):
            counts[i] = intersect_bitsets(
                cython.address(bitsets[i, 0]),
                cython.address(mask[0]),
                cython.address(scratch[0]),
                mask.shape[0],
                weights_pointer,
            )
    return result
