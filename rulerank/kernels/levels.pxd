# A level is a conditional database: the rows that contain an itemset, and the items frequent in them.
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef struct Level:
    int64_t size  # item count; items are indexed from 0 in rank order
    int64_t extension_count  # the leading items that may extend the itemset; the rest only test closedness
    int32_t* items
    int64_t* counts
    int64_t* weights  # per row, or NULL
    int64_t* row_starts
    int32_t* row_items
    int64_t* item_starts
    int32_t* item_rows
    int64_t word_count
    uint64_t* bits  # NULL if the level is stored as lists

cdef int allocate_level(Level* level, int64_t size) except -1 nogil
cdef void free_level(Level* parent, Level* level) noexcept nogil
cdef int build_bitset_index(Level* level, int64_t row_count) except -1 nogil
cdef int compact_bitsets(Level* level, const uint64_t* rows) except -1 nogil
cdef int build_list_index(Level* level, int64_t row_count) except -1 nogil
