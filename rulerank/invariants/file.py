"""A set of invariants as a rule file, and as editable TOML."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import msgspec
import pyarrow as pa

from rulerank.errors import InputError, UsageError
from rulerank.invariants.columns import ColumnType
from rulerank.invariants.evaluation import Invariant
from rulerank.invariants.syntax import Lookup, parse_statement
from rulerank.model.provenance import SourceRecord
from rulerank.model.read_options import normalize_options
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.stage import CommandRecord, Count

_SCHEMA = pa.schema(
    {
        "invariant": pa.string(),
        "kind": pa.string(),
        "columns": pa.list_(pa.string()),
        "strict": pa.bool_(),
        "definition": pa.bool_(),
        "n_checked": pa.int64(),
        "n_exceptions": pa.int64(),
    }
)
_TOML_HEADER = """\
# Invariants for `rulerank check`. Delete, change or add entries; only the key `invariant` is required.
# Forms: a, b -> c | c = a * b within 0.01 | a <= b | a=x, b>3 => c!=y | a=x <=> b=y
# With strict = false, the gate fails only if violations are significantly more frequent than the exceptions.
# With definition = true as well, a smaller rise is enough.
"""


class InvariantsResult(CommandRecord, frozen=True):
    command: ClassVar = "find-invariants"
    column_types: dict[str, ColumnType]
    tables: dict[str, list[list[str]]]  # by the text of a lookup


class _Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    invariant: str
    strict: bool = True
    definition: bool = False
    n_checked: Count = 0
    n_exceptions: Count = 0


class _Document(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    invariants: list[_Entry]
    columns: dict[str, ColumnType] = {}
    options: dict[str, Any] = {}
    row_count: Count = 0
    tables: dict[str, list[list[str]]] = {}


class InvariantSet(NamedTuple):
    invariants: list[Invariant]
    types: dict[str, ColumnType]  # every column that the data must have
    source: SourceRecord


def build_invariants_table(invariants: list[Invariant]) -> pa.Table:
    rows = [
        (
            str(i.statement),
            i.statement.kind,
            i.statement.columns,
            i.is_strict,
            i.is_definition,
            i.checked_count,
            i.exception_count,
        )
        for i in invariants
    ]
    return pa.Table.from_pylist([dict(zip(_SCHEMA.names, row, strict=True)) for row in rows], _SCHEMA)


def decode_file(file: RuleFile) -> InvariantSet:
    return decode_document(_encode_document(file), "The invariants file")


def _encode_document(file: RuleFile) -> dict[str, Any]:
    result = file.meta.get_result(InvariantsResult)
    names = [name for name in _Entry.__struct_fields__ if name in file.columns]
    rows = file.table(["invariant", *names]).to_pylist()
    texts = [row["invariant"] for row in rows]  # of any type, until decode_document validates them
    return {
        "row_count": file.source.transaction_count or 0,
        "invariants": [{key: value for key, value in row.items() if value is not None} for row in rows],
        "options": {name: value for name, value in file.source.options.items() if name != "layout"},
        "columns": msgspec.to_builtins(result.column_types),
        "tables": {text: table for text, table in result.tables.items() if text in texts},
    }


def decode_document(builtins: Mapping[str, Any], origin: str) -> InvariantSet:
    try:
        document = msgspec.convert(builtins, _Document)
        tables = {parse_statement(text): table for text, table in document.tables.items()}
        invariants = [_decode_entry(entry, tables) for entry in document.invariants]
        source = SourceRecord(
            options=normalize_options(document.options), transaction_count=document.row_count
        )
    except (ValueError, InputError, UsageError) as error:
        raise InputError(f"{origin}: {error}") from error
    return InvariantSet(list({i.statement: i for i in invariants}.values()), document.columns, source)


def _decode_entry(entry: _Entry, tables: Mapping[Any, list[list[str]]]) -> Invariant:
    statement = parse_statement(entry.invariant)
    table = tables.get(statement) if isinstance(statement, Lookup) else None
    if set(map(len, table or ())) - {len(statement.columns)}:
        raise ValueError(
            f"each row of the table of {entry.invariant!r} needs {len(statement.columns)} values."
        )
    if entry.n_exceptions > entry.n_checked or not (entry.strict or entry.n_checked):
        raise ValueError(
            f"{entry.invariant!r} needs n_checked >= n_exceptions, and n_checked > 0 with strict = false."
        )
    return Invariant(statement, entry.strict, entry.n_checked, entry.n_exceptions, table, entry.definition)


def format_toml(file: RuleFile) -> Iterator[str]:
    """The lookup tables come last, because they can be long."""
    document = _encode_document(file)
    yield f"{_TOML_HEADER}\nrow_count = {document['row_count']}\n"
    yield "" if document["invariants"] else "invariants = []\n"
    for entry in document["invariants"]:
        yield "\n[[invariants]]\n"
        yield from (f"{_format_pair(*pair)}\n" for pair in entry.items())
    for section in filter(document.__getitem__, ("options", "columns")):
        yield f"\n[{section}]\n"
        yield from (f"{_format_pair(*pair)}\n" for pair in document[section].items())
    yield "\n[tables]\n" if document["tables"] else ""
    for text, rows in document["tables"].items():
        yield "".join(
            [f"{_format_value(text)} = [\n", *(f"  {_format_value(row)},\n" for row in rows), "]\n"]
        )


def _format_pair(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _format_value(key)} = {_format_value(value)}"


def _format_value(value: Any) -> str:
    """JSON's scalars and arrays are TOML, except for a literal DEL character."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_format_pair(*pair) for pair in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
