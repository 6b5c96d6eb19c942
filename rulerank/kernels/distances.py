"""Distances between rules. Lists are ragged arrays (see ragged.py) with sorted codes."""

import cython
import numpy as np
from cython.cimports.libc.math import isnan, pow, sqrt
from cython.cimports.libc.stdint import int32_t, int64_t, uint16_t


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def raise_to_power(value: cython.double, power: cython.double) -> cython.double:
    return sqrt(value) if power == 0.5 else pow(value, power)


def compute_mean_distances(
    offsets: cython.const[int64_t][::1],
    features: cython.const[int32_t][::1],
    weights: cython.const[cython.double][::1],
    posting_offsets: cython.const[int64_t][::1],
    postings: cython.const[int32_t][::1],
    sizes: cython.const[cython.double][::1],
    size_indices: cython.const[int64_t][::1],
    power: cython.double,
):
    """For each list, return the means of distance**power and of distance over the reference lists.

    The distance is the weight of the symmetric difference of two feature lists. The reference lists are given
    by an inverted index, `postings`, and by their total weights, sizes[size_indices]. Those that are disjoint
    from a list are aggregated by size.
    """
    result = np.empty((2, offsets.shape[0] - 1))
    out: cython.double[:, ::1] = result
    size_counts: int64_t[::1] = np.bincount(size_indices)
    disjoint_counts: int64_t[::1] = np.array(size_counts)
    shared_weights: cython.double[::1] = np.zeros(size_indices.shape[0])
    visited: int32_t[::1] = np.empty(size_indices.shape[0] + 1, np.int32)
    distance: cython.double
    row: int64_t
    i: int64_t
    j: int64_t
    with cython.nogil:
        for row in range(offsets.shape[0] - 1):
            size: cython.double = 0
            visited_count: int64_t = 0
            for i in range(offsets[row], offsets[row + 1]):
                weight: cython.double = weights[features[i]]
                size += weight
                for j in range(
                    posting_offsets[features[i]], posting_offsets[features[i] + 1] if weight else 0
                ):
                    visited[visited_count] = postings[j]
                    visited_count += shared_weights[postings[j]] == 0
                    shared_weights[postings[j]] += weight
            power_sum: cython.double = 0
            distance_sum: cython.double = 0
            for j in range(visited_count):
                distance = size + sizes[size_indices[visited[j]]] - 2 * shared_weights[visited[j]]
                power_sum += raise_to_power(distance, power)
                distance_sum += distance
                disjoint_counts[size_indices[visited[j]]] -= 1
                shared_weights[visited[j]] = 0
            for j in range(sizes.shape[0]):
                if disjoint_counts[j]:
                    power_sum += disjoint_counts[j] * raise_to_power(size + sizes[j], power)
                    distance_sum += disjoint_counts[j] * (size + sizes[j])
                disjoint_counts[j] = size_counts[j]
            out[0, row] = power_sum / size_indices.shape[0]
            out[1, row] = distance_sum / size_indices.shape[0]
    return result


def sum_distance_values(
    offsets: cython.const[int64_t][::1],
    features: cython.const[int32_t][::1],
    increments: cython.const[uint16_t][:, ::1],
    initial_codes: cython.const[uint16_t][::1],
    values: cython.const[cython.double][:, ::1],
):
    """For each list, return the sums of both columns of values[code] over the reference lists.

    The code of a reference list is its initial code plus the `increments` of the list's features, modulo 2**16.
    The last row of `increments` is padding, and must be zero.
    """
    result = np.empty((2, offsets.shape[0] - 1))
    out: cython.double[:, ::1] = result
    reference_count: int64_t = initial_codes.shape[0]
    buffer: uint16_t[::1] = np.empty(reference_count, np.uint16)
    codes: cython.pointer[uint16_t] = cython.address(buffer[0])
    terms = cython.declare(cython.pointer[cython.const[uint16_t]][5])
    table = cython.address(values[0, 0])
    sums = cython.declare(cython.double[8])  # four independent pairs, to hide the latency of addition
    row: int64_t
    i: int64_t
    j: int64_t
    with cython.nogil:
        for row in range(offsets.shape[0] - 1):
            source: cython.pointer[cython.const[uint16_t]] = cython.address(initial_codes[0])
            for i in range(offsets[row], offsets[row + 1], 5):  # stores limit the speed, so add five at once
                for j in range(5):
                    feature: int64_t = (
                        features[i + j] if i + j < offsets[row + 1] else increments.shape[0] - 1
                    )
                    terms[j] = cython.address(increments[feature, 0])
                for j in range(reference_count):
                    codes[j] = source[j] + terms[0][j] + terms[1][j] + terms[2][j] + terms[3][j] + terms[4][j]
                source = codes
            for j in range(8):
                sums[j] = 0
            for i in range(0, reference_count - 3, 4):
                for j in range(4):
                    sums[2 * j] += table[2 * cython.cast(int64_t, source[i + j])]
                    sums[2 * j + 1] += table[2 * cython.cast(int64_t, source[i + j]) + 1]
            for j in range(2):
                out[j, row] = sums[j] + sums[j + 2] + sums[j + 4] + sums[j + 6]
                for i in range(reference_count & ~3, reference_count):
                    out[j, row] += values[source[i], j]
    return result


def sum_neighbor_differences(
    pairs: cython.const[int64_t][:, ::1],
    starts: cython.const[int64_t][::1],
    offsets: cython.const[int64_t][::1],
    consequents: cython.const[int32_t][::1],
    confidence: cython.const[cython.double][::1],
    weights: cython.const[cython.double][::1],
    radius: cython.double,
):
    """For each rule, return its neighbor count, and the sums of confidence differences and of their squares.

    Group g, rules starts[g] to starts[g + 1], shares one itemset. A pair is (group, group with one item
    fewer, that item) or (group, same group, -1). `weights` are the costs of a difference in the itemset,
    the antecedent and the consequent.
    """
    result = np.zeros((confidence.shape[0], 3))
    out: cython.double[:, ::1] = result
    pair: int64_t
    rule: int64_t
    other: int64_t
    i: int64_t
    j: int64_t
    with cython.nogil:
        for pair in range(pairs.shape[0]):
            extra_item: int64_t = pairs[pair, 2]
            for rule in range(starts[pairs[pair, 0]], starts[pairs[pair, 0] + 1]):
                # An item that changes sides differs in both; the extra item differs in only one.
                base_distance: cython.double = 0 if extra_item < 0 else weights[0] + weights[1]
                for i in range(offsets[rule], offsets[rule + 1]):
                    if consequents[i] == extra_item:
                        base_distance -= 2 * weights[1]
                for other in range(
                    starts[pairs[pair, 1]], rule if extra_item < 0 else starts[pairs[pair, 1] + 1]
                ):
                    mismatch_count: int64_t = (
                        offsets[rule + 1] - offsets[rule] + offsets[other + 1] - offsets[other]
                    )
                    for i in range(offsets[rule], offsets[rule + 1]):
                        for j in range(offsets[other], offsets[other + 1]):
                            mismatch_count -= 2 * (consequents[i] == consequents[j])
                    difference: cython.double = confidence[other] - confidence[rule]
                    if base_distance + mismatch_count * (weights[1] + weights[2]) <= radius and not isnan(
                        difference
                    ):
                        out[rule, 0] += 1
                        out[rule, 1] += difference
                        out[rule, 2] += difference * difference
                        out[other, 0] += 1
                        out[other, 1] -= difference
                        out[other, 2] += difference * difference
    return result
