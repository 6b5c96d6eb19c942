# Declarations of GCC and Clang builtins.
from libc.stdint cimport int64_t, uint64_t

cdef extern from * nogil:
    int popcount "__builtin_popcountll" (uint64_t word)
    int count_trailing_zeros "__builtin_ctzll" (uint64_t word)
    void prefetch "__builtin_prefetch" (const void* address)
    int64_t fetch_add "__sync_fetch_and_add" (int64_t* counter, int64_t amount)
    uint64_t fetch_or "__sync_fetch_and_or" (uint64_t* word, uint64_t bits)
