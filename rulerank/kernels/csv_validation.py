"""Validate and repair delimited text. Polars requires strict quoting and does not check field counts."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.libc.string import memchr

LF = cython.declare(uint8_t, 10)
CR = cython.declare(uint8_t, 13)
SPACE = cython.declare(uint8_t, 32)
QUOTE = cython.declare(uint8_t, 34)
HASH = cython.declare(uint8_t, 35)


def scan_rows(text: cython.const[uint8_t][::1], separator: uint8_t, width: int64_t):
    """Return whether the quoting is strict, the row count, and a matrix of the irregular rows.

    A row is irregular if it is blank, starts with `#`, or does not have `width` fields. The matrix has its
    index, its byte offset, its field count, and its field count without trailing empty fields.
    """
    size: int64_t = text.shape[0]
    base: cython.p_const_uchar = cython.address(text[0]) if size else cython.NULL
    irregular: int64_t[:, ::1] = np.empty((16, 4), np.int64)
    irregular_count: int64_t = 0
    row_count: int64_t = 0
    row_start: int64_t = 0
    start: int64_t = 0
    end: int64_t
    i: int64_t
    field_count: int64_t = 1
    in_quotes: cython.bint = False
    is_strict: cython.bint = True
    with cython.nogil:
        while start < size and is_strict:
            newline: cython.p_const_uchar = cython.cast(
                cython.p_const_uchar, memchr(base + start, LF, size - start)
            )
            end = newline - base if newline else size
            separator_count: int32_t = 0
            quote_count: int32_t = 0
            for i in range(start, end):
                separator_count += base[i] == separator
                quote_count += base[i] == QUOTE
            if quote_count or in_quotes:
                for i in range(start, end):
                    if base[i] != QUOTE:
                        field_count += base[i] == separator and not in_quotes
                        continue
                    if in_quotes:
                        is_strict &= i + 1 == end or base[i + 1] in (separator, QUOTE, CR)
                    else:
                        is_strict &= i == start or base[i - 1] in (separator, QUOTE)
                    in_quotes = not in_quotes
            else:
                field_count += separator_count
            start = end + 1
            if in_quotes:
                continue
            filled_count: int64_t = field_count
            while end > row_start:
                if base[end - 1] == QUOTE:  # only an empty quoted field is blank
                    if end - row_start < 2 or base[end - 2] != QUOTE:
                        break
                    end -= 1
                elif base[end - 1] == separator:
                    filled_count -= 1
                elif base[end - 1] > SPACE:
                    break
                end -= 1
            if field_count != width or end == row_start or base[row_start] == HASH:
                if irregular_count == irregular.shape[0]:
                    with cython.gil:
                        irregular = np.concatenate([irregular, irregular])
                irregular[irregular_count, 0] = row_count
                irregular[irregular_count, 1] = row_start
                irregular[irregular_count, 2] = field_count
                irregular[irregular_count, 3] = filled_count if end > row_start else 0
                irregular_count += 1
            row_count, row_start, field_count = row_count + 1, start, 1
    return is_strict and not in_quotes, row_count, np.asarray(irregular)[:irregular_count]


def repair_quotes(text: cython.const[uint8_t][::1], separator: uint8_t):
    """Rewrite `text`, which must end with a line feed, without padding around fields or bare quotes.

    Return the bytes and -1, or None and the offset of a row with a quote that is not properly closed.
    """
    size: int64_t = text.shape[0]
    repaired = np.empty(3 * size, np.uint8)  # untouched pages are never committed
    out: uint8_t[::1] = repaired
    length: int64_t = 0
    row_start: int64_t = 0
    i: int64_t = 0
    k: int64_t
    while i < size:
        while text[i] == SPACE:
            i += 1
        start: int64_t = i
        is_quoted: cython.bint = text[i] == QUOTE
        while text[i] == QUOTE:  # a doubled quote closes the field and opens it again
            i += 1
            while i < size and text[i] != QUOTE:
                i += 1
            if i == size:
                return None, row_start
            i += 1
        end: int64_t = i
        has_quote: cython.bint = False
        while text[i] != separator and text[i] != LF:
            has_quote |= text[i] == QUOTE
            i += 1
            if text[i - 1] not in (SPACE, CR):
                if is_quoted:
                    return None, row_start
                end = i
        out[length] = QUOTE
        length += has_quote
        for k in range(start, end):
            out[length] = text[k]
            out[length + 1] = QUOTE
            length += 1 + (has_quote and text[k] == QUOTE)
        out[length] = QUOTE
        length += has_quote
        out[length] = text[i]
        length += 1
        i += 1
        if text[i - 1] == LF:
            row_start = i
    return repaired[:length].tobytes(), -1
