# C-level declarations of vector.py.
from libc.stdint cimport int32_t, int64_t

cdef struct Int32Vector:
    int32_t* data
    int64_t size
    int64_t capacity

cdef int reserve_capacity(Int32Vector* vector, int64_t size) except -1
cdef int append_value(Int32Vector* vector, int32_t value) except -1
cdef int append_vector(Int32Vector* vector, Int32Vector other) except -1
cdef bint contains_value(const int32_t* values, int64_t size, int32_t value) noexcept nogil
cdef void prefetch_values(const int32_t* values, int64_t size) noexcept nogil
