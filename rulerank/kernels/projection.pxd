# C-level declarations of projection.py.
cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from rulerank.kernels.levels cimport Level

cdef enum Kind:
    ALL, FREE, CLOSED, MAXIMAL

@cython.final
cdef class Projector:
    cdef int kind
    cdef int64_t min_count
    cdef const int64_t[::1] ancestor_starts
    cdef const int32_t[::1] ancestors
    cdef uint64_t[::1] counters  # indexed by item; zero between steps
    cdef int32_t[::1] visited

    cdef int project_level(
        self, Level* level, int64_t last, int64_t end, Level* child, int64_t max_depth
    ) except -1 nogil
    cdef int project_bitsets(
        self, Level* level, int64_t last, int64_t end, Level* child, int64_t max_depth
    ) except -1 nogil
    cdef int64_t count_cooccurrences(self, Level* level, int64_t last, int64_t end, bint as_bits) noexcept nogil
    cdef int project_rows(self, Level* level, int64_t last, int64_t end, Level* child) except -1 nogil
    cdef bint is_valid_pair(self, Level* level, int64_t last, int64_t other, int64_t count) noexcept nogil
    cdef bint has_ancestor(self, int32_t item, int32_t ancestor) noexcept nogil
