"""The view of violations, and the summary of a check."""

from rulerank.commands.check.record import CheckResult, Verdict
from rulerank.commands.check.violations import format_location, format_violation
from rulerank.render.blocks import Block, BulletList, Column, Finding, Heading, Paragraph, Priority, Table
from rulerank.render.column_types import ColumnTypes, Row
from rulerank.render.finders import FinderView
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata
from rulerank.wording import format_count
lazy from rulerank.render.document import Document

MAX_SUMMARY_FAILURES = 20
_MAX_SUMMARY_ROWS = 50
_COLUMN_TYPES: ColumnTypes = {"row": int | None, "invariant": str, "values": str, "expected": str | None}


def list_failures(result: CheckResult) -> list[Verdict]:
    return [verdict for verdict in result.verdicts if verdict.status == "failure"]


def format_outcome(result: CheckResult) -> str:
    checks, rows = format_count(len(result.verdicts), "checks"), format_count(result.row_count, "rows")
    if result.passed:
        return f"passed {checks} on {rows}"
    return f"failed {len(list_failures(result)):,} of {checks} on {rows}"


def list_caveats(result: CheckResult) -> list[str]:
    """Say what the list of violations does not cover."""
    caveats = []
    if skipped_count := sum(verdict.status == "skipped" for verdict in result.verdicts):
        caveats.append(f"{skipped_count:,} of {len(result.verdicts):,} checks applied to no row")
    if unlisted_count := sum(verdict.n_violations for verdict in result.verdicts if not verdict.examples):
        caveats.append(
            f"{format_count(unlisted_count, 'exceptions')} at the known rate, which --max-violations 0 lists"
        )
    if result.passed and (listed_count := sum(v.n_violations for v in result.verdicts if v.examples)):
        caveats.append(
            f"the {format_count(listed_count, 'listed violations')} did not fail the gate, which allows for "
            "chance; --max-violations 0 allows none"
        )
    return caveats


def build_summary(result: CheckResult) -> Document:
    blocks: list[Block] = [Heading(f"Data check {format_outcome(result)}", 2)]
    for verdict in list_failures(result)[:MAX_SUMMARY_FAILURES]:
        blocks.append(Paragraph(f"{verdict.invariant}: {verdict.message}", "strong"))
        blocks += [BulletList(verdict.examples)] if verdict.examples else []
    if shown := result.verdicts[:_MAX_SUMMARY_ROWS]:
        columns = [
            Column("check", [verdict.invariant for verdict in shown]),
            Column("result", [verdict.status.replace("failure", "failed") for verdict in shown]),
            Column("details", [verdict.message for verdict in shown]),
        ]
        hidden_count = len(result.verdicts) - len(shown)
        blocks.append(Table(columns, f"{hidden_count:,} more" if hidden_count else ""))
    return Document([*blocks, *map(Paragraph, list_caveats(result))])


def _build_finding(row: Row, meta: Metadata) -> Finding:
    if row["row"] is None:
        return Finding(f"{row['invariant']} {row['values']}.")
    location = format_location(
        row["row"], {name: row.get(name) for name in meta.get_result(CheckResult).id_columns}
    )
    return Finding(f"{location}: {format_violation(row['values'], row['expected'])}", note=row["invariant"])


def _build_tables(file: RuleFile) -> list[Block]:
    table, priorities = file.table(), {"row": Priority.REQUIRED, "values": Priority.REQUIRED}
    columns = [
        Column(
            name,
            ["" if cell is None else str(cell) for cell in table[name].to_pylist()],
            is_numeric=name == "row",
            priority=priorities.get(name, Priority.LOW if name == "expected" else Priority.HIGH),
        )
        for name in file.columns
    ]
    return [Table(columns)]


def _build_remarks(file: RuleFile) -> list[str]:
    result = file.meta.get_result(CheckResult)
    failures = (f"{v.invariant}: {v.message}." for v in list_failures(result)[:MAX_SUMMARY_FAILURES])
    return [f"The data {'; '.join([format_outcome(result), *list_caveats(result)])}.", *failures]


VIEW = FinderView(
    "check",
    "Violations",
    "violations",
    lambda _: _COLUMN_TYPES,
    _build_finding,
    _build_remarks,
    build_tables=_build_tables,
)
