"""Loops over ragged arrays of integers: list i is codes[offsets[i]:offsets[i + 1]]."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import count_trailing_zeros


def recode_lists(
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    mapping: cython.const[int32_t][::1],
    code_count: int64_t,
):
    """Map each code to one below `code_count`, or to -1 to drop it; sort and deduplicate each list.

    An unsorted list is sorted in linear time by setting and scanning the bits of a two-level bitmap.
    """
    list_count: int64_t = offsets.shape[0] - 1
    new_offsets = np.zeros(list_count + 1, np.int64)
    new_codes = np.empty(offsets[list_count] - offsets[0], np.int32)
    ends: int64_t[::1] = new_offsets
    out: int32_t[::1] = new_codes
    group_count: int64_t = (code_count >> 12) + 1
    words: uint64_t[::1] = np.zeros(group_count << 6, np.uint64)
    groups: uint64_t[::1] = np.zeros(group_count, np.uint64)
    used_groups: int64_t[::1] = np.zeros(group_count + 1, np.int64)
    one: uint64_t = 1
    size: int64_t = 0
    row: int64_t
    i: int64_t
    j: int64_t
    code: int64_t
    with cython.nogil:
        for row in range(list_count):
            end: int64_t = size
            max_code: int64_t = -1
            is_unsorted: cython.bint = False
            for i in range(offsets[row], offsets[row + 1]):
                code = out[end] = mapping[codes[i]]
                end += code >= 0
                is_unsorted |= cython.cast(uint64_t, code) < cython.cast(uint64_t, max_code + 1)
                max_code = max(max_code, code)
            if not is_unsorted:
                size = ends[row + 1] = end
                continue
            used_count: int64_t = 0
            for i in range(size, end):
                code = out[i]
                used_groups[used_count] = code >> 12
                used_count += groups[code >> 12] == 0
                groups[code >> 12] |= one << ((code >> 6) & 63)
                words[code >> 6] |= one << (code & 63)
            for i in range(1, used_count):
                code = used_groups[i]
                j = i
                while j > 0 and used_groups[j - 1] > code:
                    used_groups[j] = used_groups[j - 1]
                    j -= 1
                used_groups[j] = code
            for i in range(used_count):
                group: uint64_t = groups[used_groups[i]]
                groups[used_groups[i]] = 0
                while group:
                    j = (used_groups[i] << 6) + count_trailing_zeros(group)
                    group &= group - 1
                    word: uint64_t = words[j]
                    words[j] = 0
                    while word:
                        out[size] = (j << 6) + count_trailing_zeros(word)
                        size += 1
                        word &= word - 1
            ends[row + 1] = size
    return new_offsets, new_codes[:size]


def count_codes(
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    weights: cython.const[int64_t][::1] | None,
    code_count: int64_t,
):
    """For each code, return the total weight of the lists that contain it. `weights` may be None."""
    result = np.zeros(code_count, np.int64)
    counts: int64_t[::1] = result
    is_weighted: cython.bint = weights is not None
    row: int64_t
    i: int64_t
    with cython.nogil:
        for row in range(offsets.shape[0] - 1):
            weight: int64_t = weights[row] if is_weighted else 1
            for i in range(offsets[row], offsets[row + 1]):
                counts[codes[i]] += weight
    return result


def transpose_lists(
    offsets: cython.const[int64_t][::1], codes: cython.const[int32_t][::1], code_count: int64_t
):
    """For each code, return the sorted indices of the lists that contain it."""
    new_offsets = np.zeros(code_count + 1, np.int64)
    np.cumsum(count_codes(offsets, codes, None, code_count), out=new_offsets[1:])
    new_codes = np.empty(new_offsets[code_count], np.int32)
    cursor: int64_t[::1] = new_offsets.copy()
    out: int32_t[::1] = new_codes
    row: int64_t
    i: int64_t
    with cython.nogil:
        for row in range(offsets.shape[0] - 1):
            for i in range(offsets[row], offsets[row + 1]):
                out[cursor[codes[i]]] = row
                cursor[codes[i]] += 1
    return new_offsets, new_codes


def copy_lists(
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    rows: cython.const[int64_t][::1],
    starts: cython.const[int64_t][::1],
    out: int32_t[::1],
):
    """Copy list rows[k] to out[starts[k]:], for every k."""
    k: int64_t
    i: int64_t
    with cython.nogil:
        for k in range(rows.shape[0]):
            start: int64_t = offsets[rows[k]]
            for i in range(offsets[rows[k] + 1] - start):
                out[starts[k] + i] = codes[start + i]


def hash_lists(offsets: cython.const[int64_t][::1], codes: cython.const[int32_t][::1], seeds: uint64_t[::1]):
    """Hash each list into its element of `seeds`, in place. Equal lists with equal seeds hash equally."""
    row: int64_t
    i: int64_t
    with cython.nogil:
        for row in range(seeds.shape[0]):
            state: uint64_t = seeds[row] + cython.cast(uint64_t, 0x632BE59BD9B4E019)
            for i in range(offsets[row], offsets[row + 1]):
                state = (state ^ (state >> 31) ^ codes[i]) * cython.cast(uint64_t, 0x1E3779B97F4A7C15)
            seeds[row] = (state ^ (state >> 29)) * cython.cast(uint64_t, 0x2545F4914F6CDD1D)


def find_first_indices(queries: cython.const[uint64_t][::1], hashes: cython.const[uint64_t][::1]):
    """Return the first index of each query in `hashes`, or -1. The hash table stores only `queries`."""
    shift: cython.int = 64 - max(np.asarray(queries).size.bit_length() + 2, 16)
    mask: int64_t = (cython.cast(int64_t, 1) << (64 - shift)) - 1
    slots: int32_t[::1] = np.zeros(mask + 1, np.int32)  # query index + 1, or 0 if empty
    indices, representatives = np.full(queries.shape[0], -1), np.empty(queries.shape[0], np.int32)
    index_view: int64_t[::1] = indices
    representative_view: int32_t[::1] = representatives
    i: int64_t
    slot: int64_t
    with cython.nogil:
        for i in range(queries.shape[0]):
            slot = queries[i] >> shift
            while slots[slot] and queries[slots[slot] - 1] != queries[i]:
                slot = (slot + 1) & mask
            slots[slot] = slots[slot] or i + 1
            representative_view[i] = slots[slot] - 1
        for i in range(hashes.shape[0] - 1, -1, -1):
            slot = hashes[i] >> shift
            while slots[slot] and queries[slots[slot] - 1] != hashes[i]:
                slot = (slot + 1) & mask
            if slots[slot]:
                index_view[slots[slot] - 1] = i
    return indices[representatives]
