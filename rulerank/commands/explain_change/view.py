"""The view of an explanation: a waterfall from the old mean to the new, and a sentence for each segment."""

import math
from itertools import accumulate

from rulerank.commands.explain_change.record import ExplanationResult
from rulerank.render.blocks import Bar, Block, Finding, FindingList, Heading, Panel, Paragraph
from rulerank.render.column_types import ColumnTypes, Count, Finite, Items, Row
from rulerank.render.document import Document
from rulerank.render.finders import FinderView, get_display_rows
from rulerank.render.phrases import capitalize_first, format_conditions, format_group, format_percent
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata

_PERIODS = ("old", "new")
_MAX_DECIMALS = 12


def get_column_types(_: Row) -> ColumnTypes:
    return {
        "antecedent": Items,
        "effect": str,
        "contribution": Finite,
        **dict.fromkeys(("old_rows", "new_rows"), Count),
        **dict.fromkeys(("old_mean", "new_mean", "old_other_mean", "new_other_mean"), Finite | None),
    }


def build_finding(row: Row, meta: Metadata) -> Finding:
    result = meta.get_result(ExplanationResult)
    totals, group = (result.old_rows, result.new_rows), format_group(row["antecedent"])
    shares = [
        format_percent(row[f"{period}_rows"], total) for period, total in zip(_PERIODS, totals, strict=True)
    ]
    means, other_means = ([row[f"{period}{part}_mean"] for period in _PERIODS] for part in ("", "_other"))
    if row["effect"] == "mix":
        inside, outside = (_format_mean(result, _average_known(values)) for values in (means, other_means))
        sentence = (
            f"cases {group} went from {shares[0]} to {shares[1]} of all. "
            f"Among them {_format_subject(result)} is {inside}, against {outside} elsewhere"
        )
    else:
        inside, outside = (
            " to ".join(_format_mean(result, m) for m in values) for values in (means, other_means)
        )
        sentence = (
            f"{group} ({shares[1]} of the new cases), {_format_subject(result)} went from {inside}, "
            f"against {outside} elsewhere"
        )
    heading = f"{row['effect'].capitalize()} effect, {_format_change(result, row['contribution'])}"
    return Finding(f"{heading}: {sentence}.")


def build_waterfall(file: RuleFile) -> list[Panel]:
    """The remainder is that of the rows in `file`, so the steps add up even after a filter."""
    result = file.meta.get_result(ExplanationResult)
    steps = [
        (format_conditions(row["antecedent"]), row["effect"], row["contribution"])
        for row in get_display_rows(file)
    ]
    steps.append(("remainder", "", result.change - sum(contribution for *_, contribution in steps)))
    levels = list(accumulate((contribution for *_, contribution in steps), initial=0.0))
    low, span = min(levels), max(levels) - min(levels) or 1
    starts = [(level - low) / span for level in levels]

    def build_total(label: str, row_count: int, mean: float, start: float) -> Bar:
        return Bar(
            label, f"{row_count:,} cases", _format_mean(result, mean), 0, is_baseline=True, start=start
        )

    bars = [
        Bar(label, kind, _format_change(result, contribution), contribution / span, not kind, start=start)
        for (label, kind, contribution), start in zip(steps, starts, strict=False)
    ]
    first = build_total(result.old_label, result.old_rows, result.old_mean, starts[0])
    last = build_total(result.new_label, result.new_rows, result.new_mean, starts[-1])
    return [Panel(capitalize_first(_format_subject(result)), [first, *bars, last], is_waterfall=True)]


def build_remarks(file: RuleFile) -> list[str]:
    result = file.meta.get_result(ExplanationResult)
    remarks = [f"{capitalize_first(format_move(result))}."]
    if len(file):
        remarks.append("The remainder is the move common to all rows, and that of unlisted segments.")
        if (file.column("effect") == "rate").sum() > 1:
            remarks.append("A row that is in several segments of rate effects contributes to only one.")
    elif result.remainder == result.change:
        remarks.append(format_no_segment_reason(result))
    for columns, subject in ((result.restating_columns, "target"), (result.period_columns, "period")):
        remarks += [f"Set aside for restating the {subject}: {', '.join(columns)}."] if columns else []
    return remarks


def build_summary(file: RuleFile) -> Document:
    """Return the whole explanation, which is informative even without a segment."""
    headline, *remarks = build_remarks(file)
    findings = [build_finding(row, file.meta) for row in get_display_rows(file)]
    blocks: list[Block] = [Heading(headline.removesuffix("."))]
    if findings:
        blocks += [*build_waterfall(file), FindingList(findings)]
    return Document([*blocks, Paragraph(remarks)])


def format_move(result: ExplanationResult) -> str:
    old, new = (_format_mean(result, mean) for mean in (result.old_mean, result.new_mean))
    if (result.old_label, result.new_label) != _PERIODS:
        old, new = f"{old} ({result.old_label})", f"{new} ({result.new_label})"
    qualifier = "" if result.is_significant else ", which is within chance"
    return f"{_format_subject(result)} went from {old} to {new}: {_format_change(result, result.change)}{qualifier}"


def format_no_segment_reason(result: ExplanationResult) -> str:
    if result.is_significant:
        return "No segment accounts for it: none moved significantly differently from the other rows."
    return "No segment changed significantly either."


def _format_subject(result: ExplanationResult) -> str:
    return f"the rate of {result.target_item}" if result.target_item else f"the mean {result.target_column}"


def _average_known(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _format_amount(result: ExplanationResult, value: float, sign: str = "") -> str:
    """All amounts have the same decimals: enough for two digits of the move, or of the means if it is tiny."""
    scale = 100 if result.target_item else 1
    step = scale * max(abs(result.change), abs(result.old_mean) / 100, abs(result.new_mean) / 100) or 1
    decimals = min(max(math.ceil(1.3 - math.log10(step)), 0), _MAX_DECIMALS)
    return f"{scale * value:{sign}z,.{decimals}f}"


def _format_mean(result: ExplanationResult, mean: float | None) -> str:
    return "unknown" if mean is None else _format_amount(result, mean) + "%" * bool(result.target_item)


def _format_change(result: ExplanationResult, change: float) -> str:
    return _format_amount(result, change, "+") + " points" * bool(result.target_item)


VIEW = FinderView(
    "explain-change",
    "Why it moved",
    "segments",
    get_column_types,
    build_finding,
    build_remarks,
    build_waterfall,
)
