# C-level declarations of memory.py.
from libc.stdint cimport int64_t

cdef void* allocate_bytes(int64_t size) except NULL nogil
cdef void* allocate_zeroed(int64_t count, int64_t size) except NULL nogil
cdef void* reallocate_bytes(void* pointer, int64_t size) except NULL nogil
cdef void* get_data_pointer(array) except? NULL
cdef void* check_allocation(void* pointer) except NULL nogil
