"""Split variable-length lines into dictionary-encoded items, which table readers do not support."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memcmp

LF = cython.declare(uint8_t, 10)
CR = cython.declare(uint8_t, 13)
SPACE = cython.declare(uint8_t, 32)
QUOTE = cython.declare(uint8_t, 34)

Slot = cython.struct(key=uint64_t, code=int32_t, length=int32_t)
SLOT_DTYPE = [("key", "u8"), ("code", "i4"), ("length", "i4")]  # numpy imports ctypes to parse "u8,i4,i4"


@cython.final
@cython.cclass
class Vocabulary:
    """A hash table from text spans to codes, assigned in order of first occurrence."""

    text: cython.const[uint8_t][::1]
    slots: Slot[::1]
    spans: int64_t[:, ::1]
    shift: cython.int
    size: int32_t

    def __init__(self, text):
        self.text = text
        self.shift = 64 - 10
        self.slots = np.zeros(0, SLOT_DTYPE)
        self.spans = np.zeros((0, 2), np.int64)
        self.grow_table()

    @cython.cfunc
    def grow_table(self) -> cython.void:
        """Rehash. The maximum load factor is 1/4 in a small table, for speed, and 1/2 in a large one."""
        is_small: cython.bint = self.shift > 64 - 18
        self.shift -= 1 + is_small
        capacity: int64_t = cython.cast(int64_t, 1) << (64 - self.shift)
        old_slots: Slot[::1] = self.slots
        self.slots = np.zeros(capacity, SLOT_DTYPE)
        self.spans = np.concatenate(
            [self.spans, np.empty(((capacity >> (1 + is_small)) - self.size, 2), np.int64)]
        )
        i: int64_t
        for i in range(old_slots.shape[0]):
            if old_slots[i].length:
                index: int64_t = self.hash_key(old_slots[i].key)
                while self.slots[index].length:
                    index = (index + 1) & (capacity - 1)
                self.slots[index] = old_slots[i]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def hash_key(self, key: uint64_t) -> int64_t:
        return (key * cython.cast(uint64_t, 0x1E3779B97F4A7C15)) >> self.shift

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def intern_token(self, start: int64_t, length: int64_t, key: uint64_t) -> int32_t:
        """Return the token's code, inserting it if new. Up to seven bytes, `key` and `length` identify a token."""
        index: int64_t = self.hash_key(key)
        while self.slots[index].length:
            slot: cython.pointer[Slot] = cython.address(self.slots[index])
            if slot.key == key and slot.length == length:
                if length < 8:
                    return slot.code
                stored_start: int64_t = self.spans[slot.code, 0]
                if not memcmp(
                    cython.address(self.text[stored_start]), cython.address(self.text[start]), length
                ):
                    return slot.code
            index = (index + 1) & (self.slots.shape[0] - 1)
        self.slots[index] = Slot(key, self.size, length)
        self.spans[self.size, 0] = start
        self.spans[self.size, 1] = start + length
        self.size += 1
        if self.size == self.spans.shape[0]:
            with cython.gil:
                self.grow_table()
        return self.size - 1


def split_lines(text: cython.const[uint8_t][::1], separator: uint8_t):
    """Return the offsets and codes of each line's non-empty fields, and the text span of each code.

    `text` must end with a line feed. Spans include their quotes. The last result is the offset of
    a quote that is not closed on its line, or -1.
    """
    vocabulary: Vocabulary = Vocabulary(text)
    size: int64_t = text.shape[0]
    is_end: uint8_t[::1] = np.zeros(256, np.uint8)
    is_end[LF] = is_end[CR] = is_end[separator] = 1
    line_break_count: int64_t = 0
    field_count: int64_t = 0
    i: int64_t
    with cython.nogil:
        for i in range(size):
            line_break_count += (text[i] == LF) | (text[i] == CR)
    offsets = np.zeros(line_break_count + 1, np.int64)
    codes = np.empty(size // 2 + 1, np.int32)  # untouched pages are never committed
    ends: int64_t[::1] = offsets
    out: int32_t[::1] = codes
    line_count: int64_t = 0
    unclosed_offset: int64_t = -1
    i = 0
    with cython.nogil:
        while i < size:
            while text[i] == SPACE:
                i += 1
            start: int64_t = i
            key: uint64_t = 0
            is_quoted: cython.bint = text[i] == QUOTE
            if is_quoted:
                in_quotes: cython.bint = False
                while text[i] != LF and (in_quotes or not is_end[text[i]]):
                    in_quotes ^= text[i] == QUOTE
                    key = key * 257 + text[i]
                    i += 1
                if in_quotes:
                    unclosed_offset = start
                    break
            while not is_end[text[i]]:
                key = key * 257 + text[i]
                i += 1
            if i > start:
                out[field_count] = vocabulary.intern_token(start, i - start, key)
                field_count += 1
            if text[i] != separator and field_count > ends[line_count]:
                line_count += 1
                ends[line_count] = field_count
            i += 1
    return (
        offsets[: line_count + 1],
        codes[:field_count],
        np.asarray(vocabulary.spans)[: vocabulary.size],
        unclosed_offset,
    )


def join_spans(text: cython.const[uint8_t][::1], spans: cython.const[int64_t][:, ::1]):
    """Concatenate the spans of `text`, each followed by a line feed, so that one call decodes them all."""
    joined = np.empty(np.diff(spans).sum() + spans.shape[0], np.uint8)
    out: uint8_t[::1] = joined
    size: int64_t = 0
    k: int64_t
    i: int64_t
    with cython.nogil:
        for k in range(spans.shape[0]):
            for i in range(spans[k, 0], spans[k, 1]):
                out[size] = text[i]
                size += 1
            out[size] = LF
            size += 1
    return joined


def remap_codes(codes: int32_t[::1], mapping: cython.const[int32_t][::1]):
    """Replace each code c by mapping[c], in place."""
    i: int64_t
    with cython.nogil:
        for i in range(codes.shape[0]):
            codes[i] = mapping[codes[i]]
