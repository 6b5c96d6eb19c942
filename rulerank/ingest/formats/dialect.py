"""The separator, comments and decimal mark of delimited text, from a sample of the whole file."""

import csv
import re
from collections import Counter
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from rulerank.errors import InputError
from rulerank.ingest.limits import MAX_LINE_BYTES
from rulerank.ingest.request import ReadRequest
from rulerank.ingest.sources.content import Content
from rulerank.kernels.line_hashes import hash_lines

HEAD_LINES = 300
_SAMPLE_BYTES, _MIN_SAMPLE_LINES = 1 << 17, 20
_CHUNK_BYTES = 1 << 20
_SEPARATORS = "\t;|,"
_QUOTED = r'(?<![^,;|\s])"[^"]*(?:""[^"]*)*"'
_UNCLOSED = r'(?:^|[,;|\t])"(?:[^"]|"")*+$'


class LineSample:
    """The distinct lines with the smallest hashes, and their counts. It is the same for any order of the lines."""

    def __init__(self, request: ReadRequest) -> None:
        self.is_needed = not request.names_long_columns  # column names identify the header without it
        self.separators: set[str] = set()  # that occur anywhere
        self._lines: dict[int, bytes] = {}
        self._counts: Counter[int] = Counter()
        self._max_hash = (1 << 64) - 1

    def add(self, content: Content) -> None:
        data, start = content.data, 0
        while self.is_needed and start < len(data):
            end = data.find(b"\n", start + min(_CHUNK_BYTES, _SAMPLE_BYTES + 3 * start)) + 1 or len(data)
            self.separators.update(mark for mark in _SEPARATORS if data.find(mark.encode(), start, end) >= 0)
            lines = hash_lines(chunk := memoryview(data)[start:end], self._max_hash)
            hashes, firsts, counts = np.unique(lines[:, 0], return_index=True, return_counts=True)
            for key, index, count in zip(hashes[:HEAD_LINES].tolist(), firsts, counts.tolist(), strict=False):
                self._lines[key] = bytes(chunk[lines[index, 1] : lines[index, 2]])
                self._counts[key] += count
            self._trim()
            start = end

    def get_lines(self, excluded: list[str]) -> list[str]:
        """The sampled lines without `excluded`, each repeated about as often as it occurs."""
        texts = {key: line.decode(errors="replace").rstrip("\r") for key, line in sorted(self._lines.items())}
        counts = Counter({texts[key].rstrip(): self._counts[key] for key in self._lines})
        counts -= Counter(line.rstrip() for line in excluded)
        max_repeats = max(HEAD_LINES // max(len(counts), 1), 2)
        return [
            text + "\n" for text in texts.values() for _ in range(min(counts[text.rstrip()], max_repeats))
        ]

    def _trim(self) -> None:
        size = 0
        for count, key in enumerate(sorted(self._lines)):
            if count >= HEAD_LINES or (size >= _SAMPLE_BYTES and count >= _MIN_SAMPLE_LINES):
                self._max_hash = min(self._max_hash, key - 1)
                del self._lines[key], self._counts[key]
            else:
                size += len(self._lines[key].rstrip())


class Row(NamedTuple):
    start: int  # its first line, from 0
    end: int  # the line after it
    cells: list[str]


class Dialect(Struct, frozen=True):
    separator: str
    comment_pattern: str | None  # for the start of a line
    is_numeric: bool  # nothing but whole numbers and spaces
    lines: list[str]  # the first of the file
    head: list[Row]  # their rows, without blank ones and comments
    has_leading_comments: bool
    sample: LineSample | None  # None where the head must serve
    sampled_rows: dict[int, list[list[str]]] = field(default_factory=dict)  # the cache of `sample_rows`

    def sample_rows(self, index: int) -> list[list[str]]:
        """Rows from the whole file, except those above row `index` of the head."""
        if self.sample is None or index == len(self.head):
            return [row.cells for row in self.head[index:]]
        if index not in self.sampled_rows:
            lines = self.sample.get_lines(self.lines[: self.head[index].start])
            if self.comment_pattern:
                lines = list(filterfalse(re.compile(self.comment_pattern).match, lines))
            # An unclosed quote must not join a sampled line with the next.
            groups = [[line] for line in lines] if any('"' in line for line in lines) else [lines]
            self.sampled_rows[index] = [
                row.cells for group in groups for row in _split_rows(group, 0, self.separator)
            ]
        return self.sampled_rows[index]

    def infer_decimal_mark(self, rows: list[list[str]]) -> str | None:
        cells = "\n".join(cell for row in rows for cell in row)
        marks = (
            set(re.findall(r"(?m)^-?\d+(?:[.,]\d{3})*([.,])(?:\d\d?|\d{4,})$", cells))
            if "," in cells or "." in cells
            else set()
        )
        if len(marks) == 1:
            return marks.pop()
        return "." if self.separator == "," or (self.separator != ";" and "," not in cells) else None


def infer_dialect(
    content: Content, sample: LineSample, request: ReadRequest, default_separator: str
) -> Dialect:
    options = request.options
    skip, separator = options.get("skip_lines") or 0, content.separator or options.get("separator")
    end = content.skip_lines(skip + HEAD_LINES)
    end = min(
        end,
        max(content.data.find(b"\n", _SAMPLE_BYTES) + 1 or end, content.skip_lines(skip + _MIN_SAMPLE_LINES)),
    )
    text = content.decode(end=end)
    if text.count("\0") * 4 > len(text):
        raise content.create_encoding_error(0)
    lines = [line.rstrip("\r").replace("\r", " ") + "\n" for line in text.split("\n")]
    if skip < len(lines) and (declared := re.fullmatch(r'(?i)"?sep=([\t -~])"?\n', lines[skip])):
        separator, skip = separator or declared[1], skip + 1
    # A line of the sample could lie inside a quoted cell that spans lines.
    uses_sample = sample.is_needed and not ('"' in text and any(re.search(_UNCLOSED, line) for line in lines))
    body = sample.get_lines(lines[:skip]) if uses_sample else lines[skip:]

    is_numeric = bool(re.fullmatch(r"\s*\d[\d\s]*", "".join(line for line in body if line[0] not in "#%@")))
    pattern = "[#%@]" if is_numeric else r"#(?![^ #\r\n])"  # SPMF's files have more marks
    top = skip
    while (
        "skip_lines" not in options and skip < len(lines) - 1 and _is_comment(lines[skip : skip + 2], pattern)
    ):
        skip += 1
    match_comment = re.compile(pattern).match
    rows = [line for line in body if not match_comment(line)]
    has_comments = 3 * (len(body) - len(rows) - (skip - top)) <= 2 * len(body)  # else rows start that way
    if skip < len(lines) and lines[skip].startswith("```"):
        raise InputError(f"{content.label}, line {skip + 1}: remove the ``` fences around the data.")
    separator = separator or _infer_separator(
        rows if has_comments else body, content.suffix, sample, default_separator
    )
    head: list[Row] = []
    is_comment = [
        has_comments and bool(match_comment(line)) and index > skip for index, line in enumerate(lines)
    ]
    data_lines = ["\n" if flag else line for line, flag in zip(lines, is_comment, strict=True)]
    is_comment.append(False)
    for row in _split_rows(data_lines, skip, separator):
        end = is_comment.index(False, row.end)  # a comment leaves no gap
        head.append(Row(row.start, end, row.cells))
    return Dialect(
        separator,
        pattern if has_comments else None,
        is_numeric,
        lines,
        head,
        skip > top,
        sample if uses_sample else None,
    )


def _split_rows(lines: list[str], start: int, separator: str) -> list[Row]:
    csv.field_size_limit(MAX_LINE_BYTES)
    reader = csv.reader(
        (line.replace("\r", " ") for line in lines[start:]), delimiter=separator, skipinitialspace=True
    )
    rows, line = [], start
    for cells in reader:
        if any(cells := list(map(str.strip, cells))):
            rows.append(
                Row(
                    line, start + reader.line_num, cells[:-1] if separator == " " and not cells[-1] else cells
                )
            )
        line = start + reader.line_num
    return rows


def _is_comment(lines: list[str], pattern: str) -> bool:
    """Whether the first of two lines is a comment, and not a header written like one."""
    if not re.match(pattern, lines[0].lstrip('"')):
        return False
    field_counts = [len(re.findall(r"[,;|\t]+[^,;|\s]", line)) for line in lines]
    return not field_counts[0] == field_counts[1] > 0


def _infer_separator(lines: list[str], suffix: str, sample: LineSample, default: str) -> str:
    """The mark on most lines; of several, the one that splits them most evenly."""
    text = "".join(lines)
    lines = [
        line.strip(" ")
        for line in (re.sub(_QUOTED, "q", text) if '"' in text else text).split("\n")
        if line.strip()
    ]

    def score(mark: str) -> tuple[int, int]:
        counts = Counter(line.count(mark) for line in lines if mark in line)
        return counts.total(), max(counts.values(), default=0)

    best = max(_SEPARATORS, key=score)
    line_count = score(best)[0]
    is_csv = suffix in (".csv", ".tsv") and (line_count or re.search(r"[^\d\s]", text))
    if not is_csv and score(" ")[0] > 10 * line_count:
        return " "
    unsampled = (mark for mark in reversed(_SEPARATORS) if mark in sample.separators and mark not in text)
    return best if line_count else next(unsampled, default)
