"""Allocation for kernels that run without the GIL. Each block has trailing padding; the caller frees it.

The functions are typed in memory.pxd.
"""

import cython
from cython.cimports.libc.stdlib import calloc, realloc


def allocate_bytes(size):
    return reallocate_bytes(cython.NULL, size)


def allocate_zeroed(count, size):
    return check_allocation(calloc(count + 1, size))


def reallocate_bytes(pointer, size):
    return check_allocation(realloc(pointer, size + 8))


def get_data_pointer(array):
    """Return the address of a numpy array's first element."""
    return cython.cast(cython.p_void, cython.cast(cython.size_t, array.__array_interface__["data"][0]))


def check_allocation(pointer):
    if pointer == cython.NULL:
        with cython.gil:
            raise MemoryError
    return pointer
