"""The view of exceptions: a sentence, and the rates that support it."""

from rulerank.model.rule_syntax import format_items
from rulerank.render.blocks import Finding, Panel
from rulerank.render.column_types import RULE_COLUMNS, ColumnTypes, Count, Row
from rulerank.render.document import build_rate_bar, build_rate_panel, rescale_bars
from rulerank.render.finders import FinderView
from rulerank.render.phrases import (
    capitalize_first,
    format_cases,
    format_group,
    format_outcome,
    format_rule_rate,
)
from rulerank.rulefile.schema import Metadata


def get_column_types(row: Row) -> ColumnTypes:
    return {
        **RULE_COLUMNS,
        **dict.fromkeys(("common_antecedent", "common_consequent", "reference_antecedent"), list[str]),
        **dict.fromkeys(("common_n_both", "common_n_antecedent", "common_n_exception"), Count),
        **dict.fromkeys(("exception_n_antecedent", "reference_n_both", "reference_n_antecedent"), Count),
        "kind": str,
    }


def build_finding(row: Row, meta: Metadata) -> Finding:
    finding = Finding(format_sentence(row), [_build_contrast_panel(row)], _format_verdict(row))
    return finding._replace(expanded=finding._replace(panels=_build_rule_panels(row)))


def format_sentence(row: Row) -> str:
    common_rule = format_rule_rate(
        row["common_antecedent"], row["common_consequent"], row["common_n_both"], row["common_n_antecedent"]
    )
    return (
        f"{capitalize_first(common_rule)}, but {format_group(row['reference_antecedent'])} as well, "
        f"{format_outcome(row['consequent'])} in {format_cases(row['n_both'], row['exception_n_antecedent'])}."
    )


def _build_contrast_panel(row: Row) -> Panel:
    """Compare the exception with the other rows of the common rule, and of the extra condition if any."""
    count, total = row["n_both"], row["exception_n_antecedent"]
    reference_label = f"others {format_group(row['reference_antecedent'])}"
    rates = [
        ("in the exception", count, total),
        ("in the rest of the rule", row["common_n_exception"] - count, row["common_n_antecedent"] - total),
        (reference_label, row["reference_n_both"] - count, row["reference_n_antecedent"] - total),
    ]
    return build_rate_panel(
        f"How often {format_outcome(row['consequent'])}", [rate for rate in rates if rate[2]]
    )


def _build_rule_panels(row: Row) -> list[Panel]:
    panels = []
    for title, prefix, consequent in (
        ("The common rule", "common_", row["common_consequent"]),
        ("The exception", "", row["consequent"]),
        ("The extra condition alone", "reference_", row["consequent"]),
    ):
        rule = f"{format_items(row[f'{prefix}antecedent'])} → {format_items(consequent)}"
        total = row[f"{prefix or 'exception_'}n_antecedent"]
        bar = build_rate_bar(rule, row[f"{prefix}n_both"], total, is_baseline=bool(prefix))
        panels.append(Panel(title, [bar], badge="" if prefix else row["kind"]))
    return rescale_bars(panels)


def _format_verdict(row: Row) -> str:
    if row["reference_n_antecedent"] == row["exception_n_antecedent"]:
        return "The extra condition occurs only within the rule."
    if row["kind"] == "interaction":
        return "It takes the conditions together: the rate is lower with either side alone."
    return "The extra condition outweighs the rule, and may be explanation enough."


VIEW = FinderView(
    "find-exceptions",
    "Exceptions",
    "exceptions",
    get_column_types,
    build_finding,
    expanded_title="Each exception beside its common rule",
)
