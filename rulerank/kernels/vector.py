"""Dynamic arrays of int32. Zeroed memory is an empty vector. The functions are typed in vector.pxd."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rulerank.kernels.cpu import prefetch
from cython.cimports.rulerank.kernels.memory import reallocate_bytes


def reserve_capacity(vector, size):
    if size > vector.capacity:
        vector.data = cython.cast(
            cython.pointer[int32_t], reallocate_bytes(vector.data, 4 * (size + size // 2))
        )
        vector.capacity = size + size // 2
    return 0


def append_value(vector, value):
    reserve_capacity(vector, vector.size + 1)
    vector.data[vector.size] = value
    vector.size += 1
    return 0


def append_vector(vector, other):
    reserve_capacity(vector, vector.size + other.size + 1)
    memcpy(vector.data + vector.size, other.data, 4 * other.size)
    vector.size += other.size
    return 0


def contains_value(values, size, value):
    """Linear search without an early exit, so that the compiler vectorizes the loop."""
    has_match: int32_t = 0
    i: int64_t
    for i in range(size):
        has_match |= values[i] == value
    return has_match


def prefetch_values(values, size):
    """Prefetch every cache line of values[:size]."""
    i: int64_t
    for i in range(0, size, 16):
        prefetch(values + i)
    prefetch(values + size - 1)
