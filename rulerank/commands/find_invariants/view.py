"""The view of invariants."""

from rulerank.render.blocks import Block, Column, Finding, Priority, Table
from rulerank.render.cells import build_number_column
from rulerank.render.column_types import ColumnTypes, Row
from rulerank.render.finders import FinderView
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata
from rulerank.wording import format_count

_COLUMN_TYPES: ColumnTypes = {
    "invariant": str,
    "strict": bool,
    "definition": bool,
    "n_checked": int,
    "n_exceptions": int,
}


def _format_gate(row: Row) -> str:
    return (
        "any violation" if row["strict"] else "a slight rise" if row["definition"] else "a significant rise"
    )


def _build_finding(row: Row, _: Metadata) -> Finding:
    exceptions, rows = format_count(row["n_exceptions"], "exceptions"), format_count(row["n_checked"], "rows")
    return Finding(row["invariant"], note=f"{exceptions} in {rows}. A check fails on {_format_gate(row)}.")


def _build_tables(file: RuleFile) -> list[Block]:
    rows = file.table().to_pylist()
    columns = [
        Column("invariant", [row["invariant"] for row in rows], priority=Priority.REQUIRED),
        build_number_column("rows", (row["n_checked"] for row in rows)),
        build_number_column("exceptions", (row["n_exceptions"] for row in rows)),
        Column("fails on", list(map(_format_gate, rows)), priority=Priority.LOW),
    ]
    return [Table(columns)]


def _build_remarks(file: RuleFile) -> list[str]:
    has_lookup = any(row.get("kind") == "lookup" for row in file.table().to_pylist())
    return ["a -> b means that each value of a has its own value of b."] if has_lookup else []


VIEW = FinderView(
    "find-invariants",
    "Invariants",
    "invariants",
    lambda _: _COLUMN_TYPES,
    _build_finding,
    _build_remarks,
    build_tables=_build_tables,
)
