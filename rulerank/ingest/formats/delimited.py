"""Delimited text with columns: validate the rows, then parse them once."""

import re
from collections import Counter
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from rulerank.diagnostics import DropCause, DropReason
from rulerank.errors import InputError
from rulerank.ingest.column import create_categorical
from rulerank.ingest.column_names import is_slot_name
from rulerank.ingest.formats.text_format import TextFormat
from rulerank.ingest.frame import Frame
from rulerank.ingest.request import ReadRequest
from rulerank.ingest.sources.content import Content
from rulerank.kernels.csv_validation import repair_quotes, scan_rows
from rulerank.model.items import fold_name
from rulerank.model.ragged import Ints
from rulerank.model.read_options import list_option_values

_MAX_SMALL_VALUE_COUNT = 20  # in the sample of a column that is parsed as 8-bit codes
_MAX_FOOTER_LINES = 5
_TAIL_BYTES = 4096
_ROW_COUNT_LINE = rb"\(\d+ rows?( affected)?\)"


def parse_columns(
    content: Content, start: int, text_format: TextFormat, request: ReadRequest, is_last: bool
) -> Frame:
    """Parse the rows from the offset `start`. Only the last batch of a file can have a footer."""
    names, separator = text_format.column_names, text_format.separator
    end, footer_count = _find_data_end(content, start, text_format) if is_last else (len(content.data), 0)
    if content.data[end:].count(b'"') % 2:  # those lines are the end of a quoted cell
        end, footer_count = len(content.data), 0
    is_strict, height, irregular = scan_rows(memoryview(content.data)[start:end], ord(separator), len(names))
    if not is_strict or separator == " ":
        repaired, offset = repair_quotes(
            content.with_data(content.data[start:end]).terminated, ord(separator)
        )
        if repaired is None:
            raise content.create_quote_error(start + offset)
        content = content.with_data(content.data[:start] + repaired)
        _, height, irregular = scan_rows(repaired, ord(separator), len(names))
    elif footer_count:
        content = content.with_data(content.data[:end])
    empty_lines, blank_rows, comments, padded_row_count = _classify_rows(
        content, start, irregular, text_format, request
    )
    schema, skipped_line_count = _create_schema(text_format, request), content.data[:start].count(b"\n")

    def parse(selected: list[str]) -> pl.DataFrame:
        for types in (schema, dict.fromkeys(schema, pl.String)):  # 8-bit codes overflow if the sample misled
            try:
                scan = pl.scan_csv(
                    content.readable,
                    has_header=False,
                    separator=separator,
                    skip_lines=skipped_line_count,
                    schema=types,
                    missing_columns="insert",
                    extra_columns="ignore",
                    truncate_ragged_lines=True,
                    raise_if_empty=False,
                    glob=False,
                )
                return scan.select(selected).collect().head(height)
            except pl.exceptions.PolarsError:
                continue
        content.decode()  # raises an error that names the line, if the encoding is at fault
        raise InputError(f"{content.label} is not valid CSV. Check --separator, or export it again.")

    data = parse(request.select_columns(names))
    units_count = text_format.has_units_row and start > 0
    frame = Frame(
        content.label,
        names,
        data.to_dict(),
        height,
        lambda row: f"{content.label}, line {content.get_line_number(start) + row}",
        lambda name: parse([name]).to_series(),
        blank_rows=blank_rows,
        padded_row_count=padded_row_count,
        dropped=+Counter(
            {DropCause(DropReason.UNITS): units_count, DropCause(DropReason.FOOTER): footer_count}
        ),
    )
    frame = frame.drop_indices(empty_lines, None).drop_indices(comments, DropCause(DropReason.COMMENT))
    headers = _find_repeated_headers(data, text_format)
    return frame.drop_indices(headers, DropCause(DropReason.REPEATED_HEADER))


def _find_data_end(content: Content, start: int, text_format: TextFormat) -> tuple[int, int]:
    """The offset after the last row, and the number of footer lines below it. Trailing blank rows are neither."""
    data, separator = content.data, text_format.separator.encode()
    padding = b' \t\r\n"' + separator

    def skip_blank_rows(end: int) -> int:
        while end > start and not (tail := data[max(end - _TAIL_BYTES, start) : end].rstrip(padding)):
            end = max(end - _TAIL_BYTES, start)
        return (
            end
            if end == start
            else data.find(b"\n", max(end - _TAIL_BYTES, start) + len(tail)) + 1 or len(data)
        )

    end = skip_blank_rows(len(data))
    if text_format.column_count < 2:
        return end, 0
    offset, lines = end, data[max(end - _TAIL_BYTES, start) : end].splitlines(keepends=True)
    for count, line in enumerate(reversed(lines[1:][-_MAX_FOOTER_LINES - 1 :])):
        if not (text := line.rstrip(padding)):
            return skip_blank_rows(offset), count
        is_padded = separator in line
        if separator in text or not re.search(rb": | .* " if is_padded else rb" ", text.strip()):
            break
        offset -= len(line)
        if re.fullmatch(_ROW_COUNT_LINE, text):
            return skip_blank_rows(offset), count + 1
    return end, 0


def _classify_rows(
    content: Content, start: int, irregular: Ints, text_format: TextFormat, request: ReadRequest
) -> tuple[Ints, Ints, Ints, int]:
    """The indices of empty lines, of blank rows and of comments, and the number of short rows that are padded."""
    rows, offsets, field_counts, filled_counts = irregular.T
    width, header = text_format.column_count, text_format.header or []
    is_blank = filled_counts == 0
    is_comment = ~is_blank & (np.frombuffer(content.data, np.uint8)[start + offsets] == ord("#"))
    for index in np.flatnonzero(is_comment).tolist():
        is_note = width > 1 and (filled_counts[index] == 1 or field_counts[index] != width)
        is_comment[index] = (
            is_note and content.data[start + offsets[index] + 1 : start + offsets[index] + 2] in b" #\r\n"
        )
    required = max((index for index, name in enumerate(header, 1) if name), default=width)
    is_short = ~is_blank & ~is_comment & (field_counts < required) & (not any(map(is_slot_name, header)))
    if request.names_long_columns:
        is_short &= field_counts > 1  # such a row lacks its id or its item, and is dropped for that
    is_invalid = (~is_comment & (filled_counts > width)) | (
        is_short & ("layout" not in request.explicit_options)
    )
    if is_invalid.any():
        index = int(is_invalid.argmax())
        hint = "Add the missing fields; if they are empty last cells, name the --layout"
        if field_counts[index] > width:
            hint = f"Put quotes around a value that holds {text_format.separator!r}"
        raise InputError(
            f"{content.label}, line {content.get_line_number(start + offsets[index])}: {field_counts[index]} fields "
            f"where the header has {width}. {hint}. If each line is a basket, give --layout basket."
        )
    is_empty = is_blank & (field_counts == 1)
    return rows[is_empty], rows[is_blank & ~is_empty], rows[is_comment], int(is_short.sum())


def _create_schema(text_format: TextFormat, request: ReadRequest) -> dict[str, Any]:
    """Items, and columns of few values, are encoded as they are parsed. Others are quicker to encode later."""
    names, options = text_format.column_names, request.options
    columns = zip(names, zip_longest(*text_format.sample[:100]), strict=False)
    small = {name for name, cells in columns if len({*cells}) <= _MAX_SMALL_VALUE_COUNT}
    roles: dict[str, Any] = dict.fromkeys(
        map(fold_name, list_option_values(options.get("id_column"))), pl.String
    )
    roles[fold_name(options.get("item_column") or "")] = create_categorical()
    return {
        name: roles.get(fold_name(name)) or (create_categorical(True) if name in small else pl.String)
        for name in names
    }


def _find_repeated_headers(data: pl.DataFrame, text_format: TextFormat) -> Ints:
    titles = dict(zip(text_format.column_names, text_format.header or [], strict=False))
    names = [name for name in reversed(data.columns) if titles.get(name)]
    if len(names) < 2:
        return np.zeros(0, np.int64)
    rows = data.select((pl.col(names[-1]) == titles[names[-1]]).arg_true()).to_series()
    for name in names:
        if not rows.is_empty():
            rows = rows.filter(data[name].gather(rows).cast(pl.String).str.strip_chars() == titles[name])
    return rows.cast(pl.Int64).to_numpy()
