"""Group the entries of a long table into baskets."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t


def factorize_ids(ids: cython.const[int32_t][::1], id_count: int64_t):
    """Renumber `ids`, all below `id_count`, by first occurrence. Return them and the distinct count."""
    result = np.empty(ids.shape[0], np.int32)
    out: int32_t[::1] = result
    new_ids: int32_t[::1] = np.full(id_count, -1, np.int32)
    distinct_count: int32_t = 0
    i: int64_t
    with cython.nogil:
        for i in range(ids.shape[0]):
            if new_ids[ids[i]] < 0:
                new_ids[ids[i]] = distinct_count
                distinct_count += 1
            out[i] = new_ids[ids[i]]
    return result, distinct_count


def factorize_hashes(values: cython.const[uint64_t][::1], max_size: int64_t):
    """Return the distinct values and each value's index among them, or None above `max_size` distinct values."""
    shift: cython.int = 63 - int(max_size + 1).bit_length()
    mask: uint64_t = ~cython.cast(uint64_t, 0) >> shift
    slots: int32_t[::1] = np.zeros(mask + 1, np.int32)  # index + 1, or 0 if empty
    dictionary, indices = np.empty(max_size + 1, np.uint64), np.empty(values.shape[0], np.int32)
    distinct: uint64_t[::1] = dictionary
    out: int32_t[::1] = indices
    size: int64_t = 0
    i: int64_t
    with cython.nogil:
        for i in range(values.shape[0]):
            value: uint64_t = values[i]
            slot: uint64_t = (value ^ (value >> 32)) * cython.cast(uint64_t, 0x9E3779B97F4A7C15) >> shift
            while slots[slot] and distinct[slots[slot] - 1] != value:
                slot = (slot + 1) & mask
            if not slots[slot]:
                distinct[size] = value
                size += 1
                slots[slot] = size
                if size > max_size:
                    break
            out[i] = slots[slot] - 1
    return (dictionary[:size], indices) if size <= max_size else None


def group_codes(
    basket_ids: cython.const[int32_t][::1], codes: cython.const[int32_t][::1], basket_count: int64_t
):
    """Return the offsets and codes of one list per basket, in input order. Negative codes are dropped."""
    offsets = np.zeros(basket_count + 2, np.int64)
    cursor: int64_t[::1] = offsets
    i: int64_t
    with cython.nogil:
        for i in range(basket_ids.shape[0]):
            cursor[basket_ids[i] + 2] += codes[i] >= 0
        for i in range(basket_count):
            cursor[i + 2] += cursor[i + 1]
    grouped = np.empty(cursor[basket_count + 1], np.int32)
    out: int32_t[::1] = grouped
    with cython.nogil:
        for i in range(basket_ids.shape[0]):
            if codes[i] >= 0:
                out[cursor[basket_ids[i] + 1]] = codes[i]
                cursor[basket_ids[i] + 1] += 1
    return offsets[: basket_count + 1], grouped


def count_codes(codes: cython.const[int32_t][::1], code_count: int64_t):
    """Return the frequency of each code below `code_count`; -1 is ignored."""
    result = np.zeros(code_count + 1, np.int64)
    counts: int64_t[::1] = result
    i: int64_t
    with cython.nogil:
        for i in range(codes.shape[0]):
            counts[codes[i] + 1] += 1
    return result[1:]


def sum_amounts_by_code(
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    basket_ids: cython.const[int32_t][::1],
    items: cython.const[int32_t][::1],
    closure_offsets: cython.const[int64_t][::1],
    closure_codes: cython.const[int32_t][::1],
    amounts: cython.const[cython.double][::1],
):
    """For each entry of `codes`, sum its basket's `amounts` whose item is that code or a descendant of it.

    An item's closure is the item and its ancestors. Each basket's codes must be sorted.
    """
    result = np.zeros(codes.shape[0])
    sums: cython.double[::1] = result
    i: int64_t
    k: int64_t
    with cython.nogil:
        for i in range(basket_ids.shape[0]):
            for k in range(closure_offsets[items[i]], closure_offsets[items[i] + 1]):
                position: int64_t = offsets[basket_ids[i]]
                range_size: int64_t = offsets[basket_ids[i] + 1] - position
                while range_size > 1:
                    position += (range_size >> 1) * (codes[position + (range_size >> 1)] <= closure_codes[k])
                    range_size -= range_size >> 1
                if range_size and codes[position] == closure_codes[k]:
                    sums[position] += amounts[i]
    return result
