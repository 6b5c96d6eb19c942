"""Hash the lines of a text, for a sample that does not depend on their order."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy

LF = cython.declare(uint8_t, 10)
SPACE = cython.declare(uint8_t, 32)
MULTIPLIER = cython.declare(uint64_t, 0x1E3779B97F4A7C15)


def hash_lines(text: cython.const[uint8_t][::1], max_hash: uint64_t):
    """Return the hash, start and end of each non-blank line whose hash is at most `max_hash`.

    Trailing whitespace is not hashed, so line endings make no difference.
    """
    size: int64_t = text.shape[0]
    base: cython.p_const_uchar = cython.address(text[0]) if size else cython.NULL
    lines: uint64_t[:, ::1] = np.empty((size // 2 + 1, 3), np.uint64)  # untouched pages are not committed
    line_count: int64_t = 0
    start: int64_t = 0
    i: int64_t
    word: uint64_t = 0
    with cython.nogil:
        while start < size:
            newline: cython.p_const_uchar = cython.cast(
                cython.p_const_uchar, memchr(base + start, LF, size - start)
            )
            end: int64_t = newline - base if newline else size
            content_end: int64_t = end
            while content_end > start and base[content_end - 1] <= SPACE:
                content_end -= 1
            state: uint64_t = content_end - start
            i = start
            while i + 8 <= content_end:
                memcpy(cython.address(word), base + i, 8)
                state = (state ^ word) * MULTIPLIER
                state ^= state >> 32
                i += 8
            while i < content_end:
                state = state * 257 + base[i]
                i += 1
            state *= MULTIPLIER
            state = (state ^ (state >> 32)) * MULTIPLIER
            if content_end > start and state <= max_hash:
                lines[line_count, 0] = state
                lines[line_count, 1] = start
                lines[line_count, 2] = end
                line_count += 1
            start = end + 1
    return np.asarray(lines)[:line_count]
