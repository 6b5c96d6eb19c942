"""Parquet data: a whole file through polars, or a range of its rows through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from rulerank.errors import InputError
from rulerank.ingest.formats.frames import normalize_columns
from rulerank.ingest.sources.content import Content

_BYTES_PER_CELL = 6  # as if it were text
_READ_ROWS = 1 << 18


def read_parquet(
    source: Content | BinaryIO, label: str, rows: range | None, names: list[str] | None
) -> pl.DataFrame:
    """Read `rows` (None for all) of at least the columns `names` (None for all), as `normalize_columns` names them."""
    with _wrap_errors(label):
        if isinstance(source, Content):
            scan = pl.scan_parquet(source.readable, glob=False, hive_partitioning=False)
            schema = scan.collect_schema()
            scan = scan.select(_select_stored(schema.names(), names, label))
            data = (scan if rows is None else scan.slice(rows.start, len(rows))).collect()
            # Only the Arrow schema tells a UUID from other bytes.
            arrow_schema = pq.read_schema(pa.BufferReader(source.data)) if "Binary" in str(schema) else None
        else:
            file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
            arrow_schema = file.schema_arrow
            data = pl.DataFrame(
                _read_rows(file, rows or range(0), _select_stored(arrow_schema.names, names, label))
            )
    return normalize_columns(data, label, arrow_schema)


def split_parquet(stream: BinaryIO, label: str, names: list[str], batch_bytes: int) -> list[int]:
    """Row numbers that bound batches: whole row groups where they fit, and equal parts of those that do not."""
    with _wrap_errors(label):
        file = pq.ParquetFile(stream)
    stored = set(_select_stored(file.schema_arrow.names, names, label))
    cuts, row, batch_size = [0], 0, 0
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        chunks = [
            c for c in map(group.column, range(group.num_columns)) if c.path_in_schema.split(".")[0] in stored
        ]
        size = sum(max(_BYTES_PER_CELL * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
        if batch_size + size > batch_bytes:
            part_count = size // batch_bytes + 1
            cuts += [row + group.num_rows * part // part_count for part in range(part_count)]
            batch_size, size = 0, size // part_count
        row, batch_size = row + group.num_rows, batch_size + size
    return sorted({*cuts, row})


def _select_stored(stored: list[str], names: list[str] | None, label: str) -> list[str]:
    if {"antecedent", "consequent", "n_both"} <= set(stored):
        raise InputError(f"{label} holds rules, not data. Give the data that they were mined from.")
    return names if names and set(names) <= set(stored) else stored


def _read_rows(file: pq.ParquetFile, rows: range, columns: list[str]) -> pa.Table:
    pieces, start = [], 0
    for group in range(file.num_row_groups):
        row, stop = start, start + file.metadata.row_group(group).num_rows
        for piece in (
            file.iter_batches(_READ_ROWS, [group], columns) if start < rows.stop and stop > rows.start else ()
        ):
            if row + len(piece) > rows.start:
                pieces.append(piece[max(rows.start - row, 0) : rows.stop - row])
            if (row := row + len(piece)) >= rows.stop:
                break
        start = stop
    return pa.Table.from_batches(pieces) if pieces else file.schema_arrow.empty_table().select(columns)


@contextmanager
def _wrap_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"Cannot read {label} as Parquet: {cause}. Export it again.") from error
