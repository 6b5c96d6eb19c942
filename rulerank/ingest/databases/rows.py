"""Streaming the rows of a table or query through ADBC. Driver errors become messages without credentials."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import pyarrow as pa
from adbc_driver_manager import dbapi

from rulerank.errors import InputError, UsageError, format_choices_hint
from rulerank.ingest.databases.engines import ENGINES, Engine, quote_identifier
from rulerank.ingest.formats.frames import check_column_names
from rulerank.ingest.sources.databases import detect_engine
from rulerank.model.database import Database
from rulerank.wording import redact_url

_CHUNK_BYTES = 8 << 20
_DRIVER_PREFIXES = r"^[A-Z_]+: |\[(libpq|SQLite)\] |Failed to [\w ]+: |Execution error \[\w+\]: |ERROR: +"
_DRIVER_SUFFIXES = r"\n(\n|LINE \d|[Qq]uery\b)|\.? (SQLSTATE|Vendor code): "


class DatabaseRows(NamedTuple):
    table: str | None  # as the catalog spells it; None for a query
    chunks: Iterator[pa.Table]  # at least one, which may be empty


@contextmanager
def open_rows(database: Database, temporary_directory: str) -> Iterator[DatabaseRows]:
    """Run the selection in one read-only transaction."""
    location = os.fspath(database)
    label = redact_url(location) or location
    if (engine_name := detect_engine(location)) is None:
        raise InputError(f"{label} is not a SQLite or DuckDB file. Check the path.")
    engine = ENGINES[engine_name]
    with ExitStack() as cleanup:
        hint = "that no other process is writing to the file"
        if engine_name == "PostgreSQL":
            hint = "the URL, the password and that the server is running"
        with _wrap_errors(f"Cannot open {label}", f"Check {hint}."):
            connection = engine.connect(location, temporary_directory)
            cleanup.callback(_close_quietly, connection)
            cursor = connection.cursor()
            cleanup.callback(_close_quietly, cursor)
            for statement in engine.setup:
                cursor.execute(statement)
            table, relation = _resolve_relation(cursor, engine, database, label)

        subject = f"table {table!r}" if table else "the rows of --query"
        hint = (
            "Check the query: it must be one SELECT."
            if database.query
            else "Check its definition and privileges."
        )
        with _wrap_errors(f"Cannot read {subject} from {label}", hint):
            cursor.execute(f"SELECT * FROM {relation} LIMIT 0")
            schema = cursor.fetch_arrow_table().schema
            check_column_names(schema.names, label)
            yield DatabaseRows(table, _join_batches(engine.select(cursor, relation, schema)))


def _resolve_relation(
    cursor: dbapi.Cursor, engine: Engine, database: Database, label: str
) -> tuple[str | None, str]:
    """Return the table's name, and the FROM item. As a subquery, a query can only be a SELECT."""
    if database.query:
        return None, f"({database.query.rstrip('; \t\r\n')}\n) AS query"
    cursor.execute(engine.catalog_query)
    tables = {name: (schema, own_name) for name, schema, own_name in sorted(cursor.fetchall())}
    if not tables:
        raise InputError(f"{label} has no tables. Check that it is the intended database.")
    if not database.table and len(tables) > 1:
        raise UsageError(
            f"{label} has several tables, so give --table or --query. {format_choices_hint('', tables)}"
        )
    requested = database.table or next(iter(tables))
    spellings = {name: {name.casefold(), ".".join(parts).casefold()} for name, parts in tables.items()}
    matches = (
        [requested] if requested in tables else [n for n in tables if requested.casefold() in spellings[n]]
    )
    if len(matches) != 1:
        raise InputError(f"{label} has no table {requested!r}. {format_choices_hint(requested, tables)}")
    return matches[0], ".".join(map(quote_identifier, tables[matches[0]]))


def _join_batches(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    batches, byte_count = [], 0
    for batch in reader:
        batches.append(batch)
        if (byte_count := byte_count + batch.nbytes) >= _CHUNK_BYTES:
            yield pa.Table.from_batches(batches)
            batches, byte_count = [], 0
    yield pa.Table.from_batches(batches, reader.schema)


def _close_quietly(resource: dbapi.Connection | dbapi.Cursor) -> None:
    with suppress(dbapi.Error):  # after a lost connection, whose own error is being raised
        resource.close()


@contextmanager
def _wrap_errors(failure: str, hint: str) -> Iterator[None]:
    """The driver's exception is not chained, since it can quote a malformed URL."""
    try:
        yield
    except (dbapi.Error, pa.ArrowException, OSError, UnicodeError) as error:
        message = re.split(_DRIVER_SUFFIXES, str(error))[0]
        cause = " ".join(re.sub(_DRIVER_PREFIXES, "", message).split())[:300].rstrip(".")
        if re.search(r"\bURI\b|percent-encoded", str(error)):
            cause, hint = "the URL is malformed", "Percent-encode its special characters, or set PGPASSWORD."
        elif re.search(r"closed the connection|terminating connection|receive data|SSL SYSCALL", str(error)):
            cause, hint = f"the connection was lost ({cause})", "Check the server, and run the command again."
        elif "canceling statement" in cause:
            hint = "Run the command again, or select fewer rows."
        raise InputError(f"{failure}: {cause}. {hint}") from None
