"""Reading and validating rule files, including those that other tools rewrote."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from rulerank.errors import InputError, LimitError
from rulerank.model.transactions import MAX_TOTAL
from rulerank.rulefile.columns import decode_item_lists, encode_item_lists, is_item_list_type
from rulerank.rulefile.file import Part, RuleFile
from rulerank.rulefile.location import find_directories
from rulerank.rulefile.schema import COLUMNS, ITEMSET_COUNTS, METADATA_KEY, RULE_COUNTS, SIDES, Metadata
lazy from rulerank.rulefile.intervals import decode_intervals

MAGIC = b"PAR1"
# pyarrow writes metadata of any size, but by default reads only 100 MB.
_THRIFT_LIMITS = {"thrift_string_size_limit": 2**31 - 1, "thrift_container_size_limit": 2**31 - 1}
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class NotRulesError(InputError):
    """The input is not a rule file. It may be valid data."""

    def __init__(self, origin: str, parquet: pq.ParquetFile | None = None) -> None:
        super().__init__(f"{origin} is not a rule file. If it holds data, run `rulerank mine` on it first.")
        self.parquet = parquet


def read_rules(path: str) -> RuleFile:
    """Open a path, or standard input for "-". Row groups are read on demand."""
    origin = "Standard input" if path == "-" else path
    source = _open_seekable(path, origin)
    with _wrap_read_errors(origin):
        parquet = pq.ParquetFile(source, **_THRIFT_LIMITS)
        stored = (parquet.metadata.metadata or {}).get(METADATA_KEY.encode())
        schema = parquet.schema_arrow
    meta = Metadata.from_json(stored, origin) if stored else _infer_metadata(schema)
    if meta is None:
        raise NotRulesError(origin, parquet)
    _validate_schema(schema, meta.kind, origin)
    leaves = [parquet.schema.column(index) for index in range(len(parquet.schema))]
    dictionary_paths = [leaf.path for leaf in leaves if leaf.path.partition(".")[0] in (*SIDES, "items")]
    intervals = {leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"}

    def load(group: int, columns: Sequence[str]) -> pa.Table:
        with _wrap_read_errors(origin):
            reader = pq.ParquetFile(
                source,
                metadata=parquet.metadata,
                read_dictionary=dictionary_paths,
                page_checksum_verification=True,
                **_THRIFT_LIMITS,
            )
            groups = [group] if parquet.num_row_groups else []
            table = reader.read_row_groups(groups, columns, use_threads=False).select(columns)
            table.validate(full=True)  # the reader checks neither item codes nor text
            for name in intervals.intersection(columns):
                table = table.set_column(columns.index(name), name, decode_intervals(table[name]))
            return _validate_table(table, meta.kind, origin)

    parts: list[Part] = [partial(load, group) for group in range(max(parquet.num_row_groups, 1))]
    columns = _get_data_columns(schema)
    return RuleFile(parts, columns, meta, find_directories(path, 0), input_columns=columns)


def rules_from_frame(table: pa.Table, meta: Metadata | None = None) -> RuleFile:
    origin = "The frame"
    meta = meta or _infer_metadata(table.schema)
    if meta is None:
        raise NotRulesError(origin)
    _validate_schema(table.schema, meta.kind, origin)
    file = RuleFile.from_table(table.select(_get_data_columns(table.schema)), meta)

    def load(part: Part, columns: Sequence[str]) -> pa.Table:
        return _validate_table(part(columns), file.meta.kind, origin)

    return replace(file, parts=[partial(load, part) for part in file.parts], input_columns=file.columns)


def _get_data_columns(schema: pa.Schema) -> tuple[str, ...]:
    """Return the column names, without those in which pandas stores an unnamed index."""
    return tuple(name for name in schema.names if not _PANDAS_INDEX.fullmatch(name))


def _open_seekable(path: str, origin: str) -> pa.NativeFile:
    if os.path.isdir(path):
        raise NotRulesError(origin)
    if path == "-":
        return _spool_to_file(sys.stdin.buffer, origin)
    with open(path, "rb") as stream:
        if not stream.seekable():
            return _spool_to_file(stream, origin)
        _validate_magic(stream.read(len(MAGIC)), origin)
    return pa.OSFile(os.fsencode(path))


def _spool_to_file(stream: BinaryIO, origin: str) -> pa.NativeFile:
    """Copy a pipe to an anonymous temporary file, since the Parquet footer is at the end."""
    _validate_magic(stream.peek(len(MAGIC)), origin)  # type: ignore[attr-defined]
    with tempfile.TemporaryFile() as spool_file:
        shutil.copyfileobj(stream, spool_file, 1 << 20)
        spool_file.flush()
        return pa.OSFile(f"/dev/fd/{spool_file.fileno()}")


def _validate_magic(start: bytes, origin: str) -> None:
    if not start:
        raise InputError(
            f"{origin} is empty, so the command that makes it probably failed. Fix that command's error."
        )
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise NotRulesError(origin)


@contextmanager
def _wrap_read_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0].rstrip(". ")
        raise InputError(
            f"{origin} is cut short or damaged ({reason}). "
            "Make it again, and check that the command writing it succeeds."
        ) from error


def _infer_metadata(schema: pa.Schema) -> Metadata | None:
    if set(SIDES) <= set(schema.names):
        return Metadata()
    return Metadata("itemsets") if set(COLUMNS["itemsets"]) <= set(schema.names) else None


def _validate_schema(schema: pa.Schema, kind: str, origin: str) -> None:
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{origin} has two columns with one name. Rename one of them.")
    for name in COLUMNS[kind]:
        if name not in schema.names:
            raise InputError(f"{origin} lacks the column {name!r}. Keep {', '.join(COLUMNS[kind])}.")
        column_type = schema.field(name).type
        counts = name in (*RULE_COUNTS, *ITEMSET_COUNTS)
        if not (
            pa.types.is_integer(column_type) or pa.types.is_floating(column_type)
            if counts
            else is_item_list_type(column_type)
        ):
            expected = "whole numbers" if counts else "lists of text"
            raise InputError(f"Column {name!r} of {origin} holds {column_type}. It must hold {expected}.")


def _validate_table(table: pa.Table, kind: str, origin: str) -> pa.Table:
    """Return `table` with dictionary-encoded items and int64 counts. Raises InputError on impossible counts."""
    for index, field in enumerate(table.schema):
        if field.name in (*SIDES, "items") and is_item_list_type(field.type):
            if not pa.types.is_dictionary(field.type.value_type):
                table = table.set_column(
                    index, field.name, encode_item_lists(*decode_item_lists(table[index]))
                )
        elif field.type == pa.string_view():
            table = table.set_column(index, field.name, table[index].cast(pa.large_string()))
    names = {"rules": RULE_COUNTS, "itemsets": ITEMSET_COUNTS}.get(kind, ())
    present = [name for name in names if name in table.column_names]
    for name in present:
        if table[name].null_count:
            raise InputError(f"Column {name!r} of {origin} has nulls. Remove those rows, or make it again.")
        if table[name].type != pa.int64():
            try:
                table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.int64()))
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"Column {name!r} of {origin} must hold whole numbers. Make it again."
                ) from error
    if names and len(present) == len(names) and len(table):
        *counts, total = (table[name].to_numpy() for name in names)
        both, left, right = counts if kind == "rules" else counts * 3
        is_consistent = (
            (both >= 0) & (both <= left) & (both <= right) & (right - both <= total - left) & (total > 0)
        )
        if not is_consistent.all():
            raise InputError(f"{origin} has counts that contradict each other. Make it again.")
        if total.max() > MAX_TOTAL:
            raise LimitError(f"{origin} counts more than {MAX_TOTAL:,} transactions. Scale the counts down.")
    return table
