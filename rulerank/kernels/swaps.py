"""Swap randomization, which preserves every row's size and every item's count."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import prefetch
from cython.cimports.rulerank.kernels.vector import contains_value, prefetch_values

BATCH_SIZE = cython.declare(int64_t, 64)  # steps whose cells are sampled and prefetched together


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def draw_random_index(state: cython.pointer[uint64_t], size: uint64_t) -> int64_t:
    """Return a SplitMix64 random integer in [0, size), where size < 2^32."""
    state[0] += cython.cast(uint64_t, 0x9E3779B97F4A7C15)
    mixed: uint64_t = (state[0] ^ (state[0] >> 30)) * cython.cast(uint64_t, 0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * cython.cast(uint64_t, 0x94D049BB133111EB)
    mixed ^= mixed >> 31
    return ((mixed >> 32) * size + ((cython.cast(cython.uint, mixed) * size) >> 32)) >> 32


def swap_items(
    spans: cython.const[int32_t][:, ::1], items: int32_t[::1], step_count: int64_t, seed: uint64_t
):
    """Attempt `step_count` swaps in `items` and return the number that succeeded.

    `spans` has the start and size of each cell's row.
    """
    cell_indices: int64_t[::1] = np.empty(2 * BATCH_SIZE, np.int64)
    codes: cython.pointer[int32_t] = cython.address(items[0])
    swap_count: int64_t = 0
    i: int64_t
    with cython.nogil:
        while step_count > 0:
            for i in range(2 * min(BATCH_SIZE, step_count)):
                cell_indices[i] = draw_random_index(cython.address(seed), items.shape[0])
                prefetch(codes + cell_indices[i])
                prefetch(cython.address(spans[cell_indices[i], 0]))
            for i in range(2 * min(BATCH_SIZE, step_count)):
                prefetch_values(codes + spans[cell_indices[i], 0], spans[cell_indices[i], 1])
            for i in range(min(BATCH_SIZE, step_count)):
                a: int64_t = cell_indices[2 * i]
                b: int64_t = cell_indices[2 * i + 1]
                if contains_value(codes + spans[a, 0], spans[a, 1], codes[b]):
                    continue
                if not contains_value(codes + spans[b, 0], spans[b, 1], codes[a]):
                    codes[a], codes[b] = codes[b], codes[a]
                    swap_count += 1
            step_count -= BATCH_SIZE
    return swap_count
