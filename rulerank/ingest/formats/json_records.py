"""JSON Lines, JSON arrays and pandas' `to_json` orients. Every scalar is kept as its text."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl
lazy import pyarrow as pa

from rulerank.errors import InputError, LimitError
from rulerank.ingest.formats.decoded import DecodedTable
from rulerank.ingest.formats.frames import check_column_names
from rulerank.ingest.limits import MAX_CELLS_PER_JSON_BYTE, MAX_COLUMNS, MAX_JSON_DEPTH, MAX_SPARSE_CELLS
from rulerank.ingest.sources.content import Content

type KeyPath = tuple[str, ...]

_CHUNK_BYTES = 1 << 20  # bounds the number of Python objects in memory
_BOUNDARY = re.compile(rb"[\]}](?=[ \t\r]*+\n\s*+[\[{])")  # cannot occur inside a valid document
_SURROGATE = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
_CONSTANTS = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
_WHITESPACE = re.compile(r"\s*")


def decode_json(content: Content) -> DecodedTable:
    key_indices: dict[KeyPath, str] = {}
    chunks, row_count = [], 0
    for rows, byte_count in _parse_chunks(content):
        row_count += len(rows)
        max_cells = max(MAX_SPARSE_CELLS, MAX_CELLS_PER_JSON_BYTE * byte_count)
        max_keys = min(MAX_COLUMNS, max_cells // max(row_count, 1))
        columns = {}
        for path, column in _flatten_values(rows, (), 0, max_keys, content.label):
            index = key_indices.setdefault(path, str(len(key_indices)))
            _check_key_count(len(key_indices) - 1, max_keys, content.label)  # the root path is no key
            if column is not None:
                columns[index] = column
        chunks.append(pl.DataFrame(columns or None, height=len(rows)))
    data = _concatenate_chunks(chunks)
    paths = [path for path, index in key_indices.items() if index in data]
    data = data.select(key_indices[path] for path in paths)
    data.columns = check_column_names([".".join(path or ["items"]) for path in paths], content.label)
    return DecodedTable(data, options={"decimal_mark": "."})


def _parse_chunks(content: Content) -> Iterator[tuple[list[Any], int]]:
    """Yield the rows of each chunk, and the offset of its end."""
    decoder, start = msgspec.json.Decoder(float_hook=str), 0
    while start < len(content.data):
        boundary = _BOUNDARY.search(content.data, start + _CHUNK_BYTES)
        end = boundary.end() if boundary else len(content.data)
        try:
            try:
                documents = decoder.decode_lines(content.data[start:end])
            except msgspec.DecodeError, UnicodeDecodeError:
                documents = list(_parse_python_dialect(content, start, end))
        except RecursionError:
            raise _create_depth_error(content.label) from None
        is_single = len(documents) == 1 and end - start == len(content.data)
        yield _extract_rows(documents[0], content) if is_single else documents, end
        start = end


def _parse_python_dialect(content: Content, start: int, end: int) -> Iterator[Any]:
    """Parse what `json.dumps` writes beyond the standard: NaN, Infinity and lone surrogates (kept escaped)."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=_CONSTANTS.get)
    try:
        text = _SURROGATE.sub(
            lambda match: "\\" * bool(match[1]) + match[0], content.data[start:end].decode()
        )
        index = 0
        while (space := _WHITESPACE.match(text, index)) and space.end() < len(text):
            document, index = decoder.raw_decode(text, space.end())
            yield document
    except UnicodeDecodeError as error:
        line = content.get_line_number(start + error.start)
        raise InputError(
            f"{content.label}, line {line}: this is not UTF-8 text. Pass its --encoding."
        ) from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{content.label}, line {content.get_line_number(start) + error.lineno - 1}: this is not JSON "
            f"({error.msg}). Write one complete object on each line."
        ) from error


def _extract_rows(document: Any, content: Content) -> list[Any]:
    """Return the rows of a file that holds one document."""
    if _is_row_list(document):
        return document
    if not isinstance(document, dict):
        return [document] if document else []
    match document:
        case {"columns": list(names), "data": list(rows)} if all(
            type(row) is list and len(row) == len(names) for row in rows
        ):
            names = check_column_names(list(map(str, names)), content.label)
            return [dict(zip(names, row, strict=True)) for row in rows]
        case {"schema": {"primaryKey": ["index"]}, "data": list(rows)} if all(
            type(row) is dict for row in rows
        ):
            return [{key: value for key, value in row.items() if key != "index"} for row in rows]
    values = list(document.values())
    if len(row_lists := list(filter(_is_row_list, values))) == 1 and content.suffix not in (
        ".jsonl",
        ".ndjson",
    ):
        return row_lists[0]  # an envelope, such as {"count": 2, "data": [...]}
    if all(type(value) is list for value in values) and all(map(str.isdigit, document)):
        return values  # a Series of baskets
    if all(type(value) is dict and value.keys() == values[0].keys() for value in values) and values[0]:
        return _orient_table(document, content.label)
    return [document]


def _is_row_list(value: Any) -> bool:
    return type(value) is list and any(type(row) in (dict, list) for row in value)


def _orient_table(table: dict[str, dict[str, Any]], label: str) -> list[Any]:
    """Distinguish pandas' orient="columns" from orient="index": a column has one type, an index numbered labels."""
    rows = list(table.values())
    transposed = [{name: column[key] for name, column in table.items()} for key in rows[0]]
    scores = [
        (
            all(
                len({type(value) is bool for value in row.values() if value is not None}) < 2
                for row in columns
            ),
            all(map(str.isdigit, labels)) and ("0" in labels or len(labels) >= len(columns)),
            len(labels) > max(1, len(columns)) and len({re.sub(r"\d+", "0", key) for key in labels}) == 1,
        )
        for labels, columns in ((rows[0], rows), (table, transposed))
    ]
    if scores[0] != scores[1]:
        return transposed if scores[0] > scores[1] else rows
    if len(table) == 1:
        return [table]
    raise InputError(
        f"{label} holds a table in one JSON object, whose outer keys could be columns or rows. "
        'From pandas, write it with to_json(orient="records") or to_parquet().'
    )


def _flatten_values(
    values: list[Any], path: KeyPath, depth: int, max_keys: int, label: str
) -> Iterator[tuple[KeyPath, pl.Series | None]]:
    """Yield each key path under `values`, with its column; None for a path that holds only objects."""
    if depth > MAX_JSON_DEPTH:
        raise _create_depth_error(label)
    types = set(map(type, values)) - {type(None)}
    if list in types:
        lists = values if types == {list} else [v if v is None or type(v) is list else [v] for v in values]
        offsets = pa.array(np.cumsum([0, *(len(value) if value else 0 for value in lists)]))
        mask = pa.array(np.array([value is None for value in lists]))
        for child, column in _flatten_values(
            list(chain.from_iterable(filter(None, lists))), path, depth + 1, max_keys, label
        ):
            yield (
                child,
                None
                if column is None
                else pl.Series(pa.LargeListArray.from_arrays(offsets, column.to_arrow(), mask=mask)),
            )
    elif dict in types:
        yield (
            path,
            _format_scalars([None if type(v) is dict else v for v in values], types)
            if len(types) > 1
            else None,
        )
        objects = [value if type(value) is dict else {} for value in values]
        keys = dict.fromkeys(chain.from_iterable(objects))
        _check_key_count(len(keys), max_keys, label)
        for key in keys:
            yield from _flatten_values(
                [value.get(key) for value in objects], (*path, key), depth + 1, max_keys, label
            )
    else:
        yield path, _format_scalars(values, types)


def _format_scalars(values: list[Any], types: set[type]) -> pl.Series:
    if types == {int}:
        values = [None if value is None else str(value) for value in values]
    elif not types <= {str}:
        values = [value if value is None or type(value) is str else str(value).lower() for value in values]
    return pl.Series(values, dtype=pl.String)


def _concatenate_chunks(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """Stack the chunks. Where a column has lists in any chunk, its scalars become lists of one element."""
    depths = [{name: str(dtype).count("List") for name, dtype in chunk.schema.items()} for chunk in chunks]
    max_depths = dict(sorted(chain.from_iterable(map(dict.items, depths)), key=lambda pair: pair[1]))
    for index, chunk_depths in enumerate(depths):
        for name, depth in chunk_depths.items():
            for _ in range(max_depths[name] - depth):
                column = pl.col(name)
                chunks[index] = chunks[index].with_columns(
                    pl.when(column.is_not_null()).then(pl.list(column)).alias(name)
                )
    return pl.concat(chunks, how="diagonal")


def _check_key_count(key_count: int, max_keys: int, label: str) -> None:
    if key_count > max_keys:
        raise LimitError(
            f"{label} exceeds the limit of {max_keys:,} distinct JSON keys for rows of its size. "
            'Write variable names as values, as in {"items": ["tea", "jam"]}.'
        )


def _create_depth_error(label: str) -> LimitError:
    return LimitError(
        f"{label} exceeds the JSON nesting depth limit of {MAX_JSON_DEPTH}. Flatten the records."
    )
