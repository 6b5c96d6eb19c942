"""Pair row groups that differ only in flexible attributes, and count items within groups."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import count_trailing_zeros


def pair_groups(
    sources: cython.const[int32_t][::1],
    range_starts: cython.const[int64_t][::1],
    range_ends: cython.const[int64_t][::1],
    min_chi_squared: cython.const[cython.double][::1],
    destinations: cython.const[int32_t][::1],
    sizes: cython.const[int64_t][::1],
    desired_counts: cython.const[int64_t][::1],
    max_pairs: int64_t,
):
    """Pair each source with the groups in destinations[range_start:range_end] that have a higher desired rate.

    A pair must reach the source's `min_chi_squared`. Each range is sorted by descending rate.
    Returns at most `max_pairs` pairs.
    """
    result = np.empty((max_pairs, 2), np.int32)
    pairs: int32_t[:, ::1] = result
    pair_count: int64_t = 0
    i: int64_t
    j: int64_t
    with cython.nogil:
        for i in range(sources.shape[0]):
            n: int64_t = sizes[sources[i]]
            k: int64_t = desired_counts[sources[i]]
            for j in range(range_starts[i], range_ends[i]):
                other_n: int64_t = sizes[destinations[j]]
                other_k: int64_t = desired_counts[destinations[j]]
                determinant: cython.double = other_k * n - k * other_n
                if determinant <= 0 or pair_count == max_pairs:
                    break
                total: cython.double = n + other_n
                margin_product: cython.double = (total - k - other_k) * (k + other_k) * n * other_n
                if total * determinant * determinant >= min_chi_squared[i] * margin_product:
                    pairs[pair_count, 0], pairs[pair_count, 1] = sources[i], destinations[j]
                    pair_count += 1
    return result[:pair_count]


def count_group_items(
    groups: cython.const[int64_t][:, ::1],
    bits: cython.const[uint64_t][:, ::1],
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    weights: cython.const[int64_t][::1] | None,
    classes: cython.const[cython.uchar][::1],
    item_count: int64_t,
):
    """Return transaction counts by group, class (0 or 1) and item. Index `item_count` has the class total.

    A group is the intersection of the bitsets that its row of `groups` indexes.
    """
    result = np.zeros((groups.shape[0], 2, item_count + 1), np.int64)
    counts: int64_t[:, :, ::1] = result
    group: int64_t
    word_index: int64_t
    i: int64_t
    with cython.nogil:
        for group in range(groups.shape[0]):
            for word_index in range(bits.shape[1]):
                word: uint64_t = bits[groups[group, 0], word_index]
                for i in range(1, groups.shape[1]):
                    word &= bits[groups[group, i], word_index]
                while word:
                    row: int64_t = (word_index << 6) + count_trailing_zeros(word)
                    word &= word - 1
                    weight: int64_t = 1 if weights is None else weights[row]
                    class_counts: cython.pointer[int64_t] = cython.address(counts[group, classes[row], 0])
                    class_counts[item_count] += weight
                    for i in range(offsets[row], offsets[row + 1]):
                        class_counts[codes[i]] += weight
    return result
