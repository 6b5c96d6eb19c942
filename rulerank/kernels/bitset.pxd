# C-level declarations of bitset.py.
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef int64_t intersect_bitsets(
    const uint64_t* left, const uint64_t* right, uint64_t* out, int64_t word_count, const int64_t* weights
) noexcept nogil
cdef void set_row_bits(
    const int64_t* row_starts, const int32_t* row_items, int64_t row_count, int64_t item_count, uint64_t* bits
) noexcept nogil
