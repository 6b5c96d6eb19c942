# C-level declarations of code_table.py.
cimport cython
from libc.stdint cimport int32_t, int64_t
from rulerank.kernels.cover cimport Cover
from rulerank.kernels.vector cimport Int32Vector

@cython.final
cdef class CodeTable:
    cdef readonly Cover cover
    cdef readonly double bits
    cdef readonly int64_t itemset_count
    cdef public double prune_threshold  # re-evaluate an itemset once it has lost this multiple of its usage
    cdef public bint screens_removals  # by a sample of the rows
    cdef bint prune
    cdef double min_gain, max_itemsets
    cdef int64_t used_count
    cdef Int32Vector items, prune_candidates, sample_rows
    cdef Int32Vector changed_ids  # the entries whose usage the last acceptance changed, with repeats
    # State of the last trial.
    cdef int32_t entry_id
    cdef double gain
    cdef int64_t used_count_delta

    cpdef bint is_full(self) noexcept
    cdef int accept_candidate(self) except -1
    cdef int enqueue_prune_candidate(self, int32_t entry_id) except -1
    cdef int prune_entries(self) except -1
    cdef int commit_trial(self) except -1
    cdef int passes_screening(self, int32_t entry_id) except -1
    cdef double evaluate_deltas(self, double scale) noexcept
    cpdef double compute_gain(self, int32_t entry_id) except? -1
