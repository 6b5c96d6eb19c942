"""The view of an ordered rule list."""

from rulerank.render.blocks import Column, Finding, Priority, Table
from rulerank.render.cells import build_number_column, build_text_column
from rulerank.render.column_types import RULE_COLUMNS, ColumnTypes, Count, Items, Row
from rulerank.render.document import build_rate_panel
from rulerank.render.finders import FinderView, get_display_rows
from rulerank.render.phrases import capitalize_first, format_accuracy, format_conditions, format_percent
from rulerank.render.view import EXPORT_HINT
from rulerank.rule_lists.record import EditRecord, RuleListResult
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata
from rulerank.wording import format_count


def get_column_types(row: Row) -> ColumnTypes:
    return {
        **RULE_COLUMNS,
        **dict.fromkeys(("position", "n_decided", "n_right", "held_decided", "held_right"), Count),
        "consequent": Items,
        "violating": list[str],
    }


def build_finding(row: Row, meta: Metadata) -> Finding:
    rates = [("right", row["n_right"], row["n_decided"])]
    if row["held_decided"]:
        rates.append(("right, held out", row["held_right"], row["held_decided"]))
    return Finding(format_sentence(row), [build_rate_panel("", rates)])


def format_sentence(row: Row) -> str:
    condition = "For all other rows,"
    if row["antecedent"]:
        condition = f"{'If' if row['position'] == 1 else 'Otherwise, if'} {format_conditions(row['antecedent'])}, then"
    correct_count, row_count = row["n_right"], row["n_decided"]
    rate = "it decides no row"
    if row_count:
        rate = f"right for {correct_count:,} of the {format_count(row_count, 'rows')} that it decides"
        rate += f" ({format_percent(correct_count, row_count)})"
    violations = (
        f" It goes against a direction in: {format_conditions(row['violating'])}." if row["violating"] else ""
    )
    return f"Rule {row['position']}. {condition} {format_conditions(row['consequent'])}: {rate}.{violations}"


def build_tables(file: RuleFile) -> list[Table]:
    rows = get_display_rows(file)
    columns = [
        build_number_column("#", (row["position"] for row in rows)),
        Column("if", list(map(_list_condition_lines, rows)), priority=Priority.REQUIRED),
        build_text_column("then", (row["consequent"][0] for row in rows)),
        build_number_column("right", (_format_rate(row["n_right"], row["n_decided"]) for row in rows)),
    ]
    if file.meta.get_result(RuleListResult).held_out:
        rates = (_format_rate(row["held_right"], row["held_decided"]) for row in rows)
        columns.append(build_number_column("held out", rates))
    return [Table(columns, export_hint=EXPORT_HINT)]


def _list_condition_lines(row: Row) -> list[str]:
    lines = [
        "  and " * (index > 0)
        + format_conditions([item])
        + " (against its direction)" * (item in row["violating"])
        for index, item in enumerate(row["antecedent"])
    ]
    return lines or ["otherwise"]


def _format_rate(count: int, total: int) -> str:
    return f"{count:,} of {total:,} {format_percent(count, total):>5}"


def build_remarks(file: RuleFile) -> list[str]:
    result, rule_count = file.meta.get_result(RuleListResult), len(file)
    remarks = ["The first rule that fits a row decides it."]
    if rule_count != result.length:
        remarks = [
            f"This is part of a list of {result.length:,} rules, in which the first that fits a row decides it. "
            "Each rule's counts are those in the whole list."
        ]
        if file.meta.stages[-1].command == result.command:  # truncated only for display
            rule_count = result.length
            remarks.append("Of the whole list:")
    return remarks + [f"{capitalize_first(phrase)}." for phrase in list_summary_phrases(result, rule_count)]


def list_summary_phrases(result: RuleListResult, rule_count: int) -> list[str]:
    """Return phrases about the whole list. They are invalid if `rule_count` covers only a part of it."""
    if rule_count != result.length:
        return [
            "the accuracy of this part is unknown; `learn-rules DATA --apply` measures that of a saved list"
        ]
    row_count, learned_count, violation_count = result.tested_count, result.length - 1, result.violations
    phrases = [f"edit {number}, {_format_edit(edit)}" for number, edit in enumerate(result.edits or (), 1)]
    if result.edits is not None and not phrases:
        phrases.append("no edit mends enough errors")
    for consequent, gaps in (result.theory or {}).items():
        phrases.append(
            f"the theory leaves {format_count(gaps.unexplained, 'rows')} with {consequent} unexplained, "
            f"and proves it of {gaps.contrary:,} without"
        )
    if not (learned_count or phrases):
        phrases.append("no rule predicts reliably better than the commonest class")
    before = (
        f"{format_accuracy(result.correct_count_before or 0, row_count)} before the edits and "
        if result.edits
        else ""
    )
    phrases.append(
        f"{'held-out' if result.held_out else 'training'} accuracy {format_accuracy(result.correct_count, row_count)}, "
        f"against {before}{format_accuracy(result.majority_count, row_count)} for always {result.majority_class}"
    )
    mean = f" ({violation_count / learned_count:.2f} a rule)" if violation_count and learned_count else ""
    return [*phrases, format_count(violation_count, "violations") + mean]


def _format_edit(edit: EditRecord) -> str:
    rules = " becomes ".join(f"`{rule}`" for rule in (edit.old, edit.new) if rule)
    return f"{edit.edit.replace('-', ' ')}: {rules}, mending {format_count(edit.corrected_errors, 'errors')}"


VIEW = FinderView(
    "learn-rules",
    "Rule list",
    "rules",
    get_column_types,
    build_finding,
    build_remarks,
    build_tables=build_tables,
)
