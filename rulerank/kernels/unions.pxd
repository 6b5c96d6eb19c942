# C-level declarations of unions.py.
cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t
from rulerank.kernels.cover cimport Cover, Entry
from rulerank.kernels.vector cimport Int32Vector

@cython.final
cdef class UnionEstimator:
    cdef Cover cover
    cdef int64_t min_count
    cdef double min_gain, min_standard_bits
    cdef int64_t min_joint_usages[64]
    # Joint usages by entry. Most scans count up from `baseline` in 16 bits, which fit in the cache, and reset
    # the counters by raising it to `max_counter`. A scan of many transactions uses `wide_counters` instead.
    cdef uint16_t[::1] counters
    cdef int64_t baseline, max_counter
    cdef int64_t[::1] wide_counters  # zero between scans
    cdef int32_t[::1] partner_ids  # of the current scan
    cdef int32_t[::1] best_partners  # sorted by descending estimate, as is `best_gains`
    cdef double[::1] best_gains

    cdef int64_t scan_partners(self, int32_t entry_id, Int32Vector excluded_ids, bint higher_usage_only) except -1
    cpdef double estimate_gain(self, int32_t left_id, int32_t right_id) except? -1
    cdef void compute_min_joint_usages(self, Entry* entry, double log_s) noexcept
    cdef int64_t count_joint_usages(self, Int32Vector* rows, int64_t usage) noexcept
    cdef int64_t count_wide_joint_usages(self, Int32Vector* rows) noexcept
    cdef inline double compute_partial_gain(self, Entry* entry, int64_t z, double log_s) noexcept
