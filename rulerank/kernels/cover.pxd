# C-level declarations of cover.py.
cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from rulerank.kernels.tidsets cimport TidsetIntersector
from rulerank.kernels.vector cimport Int32Vector

cdef enum:
    HEAD_SIZE = 4
    # Item flags.
    COVERED = 1
    RELEASED = 2

# The part of an entry that covering a row reads, kept small for cache locality.
cdef struct Itemset:
    int32_t head[HEAD_SIZE]  # the first items, padded with the last, so that most tests need no loop
    int64_t count
    int32_t size, offset  # in `entry_items`

cdef struct Entry:
    int64_t usage
    double standard_bits  # length of its items in the standard code
    int64_t usage_delta  # in the current trial
    bint is_touched  # by the current trial
    Int32Vector usage_log  # a row is appended whenever its cover gains or loses the entry
    Int32Vector tidset  # the sorted rows that contain it; an item borrows them from `tidsets`
    # Maintained by CodeTable.
    int64_t lost_usage  # since the last attempt to prune it
    int64_t usage_change  # absolute, since the last scan of its partners
    bint is_listed  # an itemset that is in the table
    bint is_prune_candidate

# Followed in memory by the row's cover: its used itemsets in cover order, then singletons.
cdef struct Row:
    int64_t weight
    int32_t* matches  # the itemsets that the row contains, used or not, unordered
    int32_t match_count, match_capacity, itemset_count, cover_size

@cython.final
cdef class Cover:
    cdef const int32_t[::1] codes
    cdef const int64_t[::1] code_offsets, row_offsets
    cdef int64_t[::1] row_buffer  # numpy allocates huge pages, which avoids TLB misses
    cdef int32_t[::1] match_buffer  # each row's `matches` until they outgrow it
    cdef int64_t row_count, item_count, total_usage
    cdef TidsetIntersector tidsets
    cdef Entry* entries
    cdef Itemset* itemsets
    cdef uint8_t* log_usages  # floor(log2(usage)) of each entry, for bounds that avoid reading `entries`
    cdef int64_t size, capacity
    cdef Int32Vector entry_items
    # The candidate is the entry at index `size`, and `tidsets.rows` contain it. They are split into
    # `merged_rows`, which use both parts of a union, and the rest.
    cdef int32_t left_id, right_id
    cdef int64_t joint_usage
    cdef Int32Vector merged_rows, unmerged_rows
    cdef Int32Vector touched_ids  # the entries that the trial affects
    cdef Int32Vector plan  # per unmerged row that the trial changes: row index, itemset count, itemsets
    cdef Int32Vector scratch
    cdef uint8_t[::1] item_flags, in_trial, row_flags  # zero between calls

    cdef int create_entry(self, Int32Vector left, Int32Vector right) except -1
    cdef int propose_itemset(self, Int32Vector items) except -1
    cdef int propose_union(self, int32_t left_id, int32_t right_id) except -1
    cdef int intersect_tidsets(self, int32_t small_id, int32_t large_id) except -1
    cdef inline Int32Vector get_items(self, int32_t entry_id) noexcept
    cdef inline Row* get_row(self, int32_t row_index) noexcept
    cdef inline int32_t* get_row_cover(self, Row* row) noexcept
    cdef inline int64_t get_initial_capacity(self, int32_t row_index) noexcept
    cdef inline void prefetch_rows(self, Int32Vector* rows, int64_t i, bint reads_matches) noexcept
    cdef inline uint8_t read_flags(self, uint8_t* flags, int32_t entry_id) noexcept
    cdef inline void write_flags(self, uint8_t* flags, int32_t entry_id, uint8_t value) noexcept
    cdef inline bint precedes(self, int32_t left_id, int32_t right_id) noexcept
    cdef inline void insert_ordered(self, int32_t* entry_ids, int64_t size, int32_t entry_id) noexcept
    cdef Int32Vector* get_usage_rows(self, int32_t entry_id) noexcept
    cdef int try_change(self, int32_t entry_id, Int32Vector* rows) except -1
    cdef int plan_row(self, int32_t row_index, int32_t entry_id) except -1
    cdef int64_t complete_cover(self, Row* row, int32_t entry_id, int64_t old_index, int32_t* used, int64_t size) except -1
    cdef inline int add_usage_delta(self, int32_t entry_id, int64_t delta) except -1
    cdef int commit_change(self, int32_t entry_id) except -1
    cdef void set_usage(self, int32_t entry_id, int64_t usage) noexcept
    cdef int update_matches(self, int32_t entry_id) except -1
    cdef void merge_parts(self, Row* row) noexcept
    cdef int replace_cover(self, int32_t row_index, int32_t* used, int64_t size) except -1
