"""The view of reversals. It never says whether the pooled or the stratified rates are causal."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from rulerank.ingest.values import FLAGS
from rulerank.render.blocks import Bar, Finding, Panel
from rulerank.render.column_types import RULE_COLUMNS, ColumnTypes, Count, Finite, Items, Row
from rulerank.render.document import build_rate_bar, rescale_bars
from rulerank.render.finders import FinderView
from rulerank.render.phrases import format_conditions, format_number, format_percent, join_first
from rulerank.rulefile.schema import Metadata

_CAUTION = "Which view to act on depends on what causes what, and the counts cannot tell that."
_MAX_STRATA = 8
_MAX_EXPANDED_STRATA = 24
_MAX_OTHER_CONFOUNDERS = 5
_ARM_PREFIXES = ("", "versus_")


class _TrendStratum(Struct):
    stratum: Items
    rows: Count
    correlation: Finite
    events: Count | None
    versus_events: Count | None
    versus_rows: Count | None


class _RateStratum(Struct):
    stratum: Items
    rows: Count
    events: Count
    versus_events: Count
    versus_rows: Count


def get_column_types(row: Row) -> ColumnTypes:
    columns = {
        **RULE_COLUMNS,
        **dict.fromkeys(("antecedent", "consequent"), Items),
        **dict.fromkeys(("versus", "within", "other_confounders"), list[str] | None),
        **dict.fromkeys(("confounder", "kind", "evidence"), str),
        **dict.fromkeys(("n_strata", "n_reversed", "retained"), Count),
        "correlation": Finite | None,
    }
    if row.get("correlation") is not None:
        return columns | {"adjusted_correlation": Finite, "strata": list[_TrendStratum]}
    return {
        **columns,
        **dict.fromkeys(("rate", "versus_rate", "standardised_rate", "versus_standardised_rate"), Finite),
        **dict.fromkeys(("crude_odds_ratio", "mh_odds_ratio"), float),
        **dict.fromkeys(("mh_low", "mh_high"), float if row.get("mh_low") else float | None),
        "directed": bool,
        "strata": list[_RateStratum],
    }


def build_finding(row: Row, meta: Metadata) -> Finding:
    text, notes = format_sentence(row), list(_list_notes(row))
    legend = [] if _is_trend(row) else [f"The bars show how often {format_conditions(row['consequent'])}."]
    expanded = Finding(
        text,
        _build_stratum_panels(row, _MAX_EXPANDED_STRATA, "Pooled", format_conditions),
        " ".join([*legend, *_list_limit_notes(row, _MAX_EXPANDED_STRATA), *notes]),
    )
    panel = _merge_panels(_build_stratum_panels(row, _MAX_STRATA, "overall", _format_short_label))
    return Finding(text, [panel], " ".join([*_list_limit_notes(row, _MAX_STRATA), *notes]), expanded=expanded)


def format_sentence(row: Row) -> str:
    scope = f"Where {format_conditions(row['within'])}" if row["within"] else "Overall"
    groups = f"{_format_reversed_count(row)} groups by {row['confounder']}"
    if _is_trend(row):
        x, y = (items[0].rpartition("=")[0] for items in (_get_exposed_items(row), row["consequent"]))
        directions = ["in the same direction", "in opposite directions"]
        pooled, stratified = directions if row["correlation"] > 0 else directions[::-1]
        return (
            f"{scope}, {x} and {y} move {pooled} (correlation {row['correlation']:+.2f} in "
            f"{_sum_strata(row, 'rows'):,} rows), yet {stratified} in {groups}."
        )
    exposed, outcome = format_conditions(_get_exposed_items(row)), format_conditions(row["consequent"])
    pooled, stratified = ("more", "less") if row["rate"] > row["versus_rate"] else ("less", "more")
    rate, versus_rate = (
        f"{_sum_strata(row, arm + 'events'):,} of {_sum_strata(row, arm + 'rows'):,}, "
        f"{format_percent(row[arm + 'rate'], 1)}"
        for arm in _ARM_PREFIXES
    )
    versus = f"“{format_conditions(row['versus'])}”" if row["versus"] else "the rest"
    if row["directed"]:
        claim = f"“{outcome}” is {pooled} common with “{exposed}” ({rate}) than with {versus} ({versus_rate})"
    else:
        claim = (
            f"“{exposed}” goes with “{outcome}” {pooled} often ({rate}) than {versus} does ({versus_rate})"
        )
    return f"{scope}, {claim}, yet {stratified} {'common' if row['directed'] else 'often'} in {groups}."


def _is_trend(row: Row) -> bool:
    return row["correlation"] is not None


def _get_exposed_items(row: Row) -> list[str]:
    return [item for item in row["antecedent"] if item not in (row["within"] or ())]


def _sum_strata(row: Row, field: str) -> int:
    return sum(stratum[field] or 0 for stratum in row["strata"])


def _format_reversed_count(row: Row) -> str:
    if row["n_reversed"] < row["n_strata"]:
        return f"{row['n_reversed']} of the {row['n_strata']}"
    return "both" if row["n_strata"] == 2 else f"all {row['n_strata']}"


def _format_short_label(items: list[str]) -> str:
    """Omit the column name of a single item, which the sentence states, unless its value is a flag or number."""
    label = format_conditions(items)
    if len(items) != 1:
        return label
    value = label.removeprefix(items[0].lstrip("!").partition("=")[0] + " is ")
    word = value.removeprefix("not ")
    is_ambiguous = word.isdecimal() or (len(word) > 1 and word.lower() in FLAGS)  # "F" may be a grade
    return label if is_ambiguous else value


def _build_stratum_panels(
    row: Row, max_strata: int, pooled_title: str, format_label: Callable[[list[str]], str]
) -> list[Panel]:
    """Return a panel for the pooled data, then one for each of the largest strata in their stored order."""
    by_size = sorted(row["strata"], key=lambda stratum: -stratum["rows"] - (stratum["versus_rows"] or 0))
    pooled: Row = {
        arm + name: _sum_strata(row, arm + name) for arm in _ARM_PREFIXES for name in ("events", "rows")
    }
    pooled["correlation"] = row["correlation"]
    groups = [(pooled_title, pooled)]
    groups += [
        (format_label(group["stratum"]), group) for group in row["strata"] if group in by_size[:max_strata]
    ]
    labels = (
        format_label(_get_exposed_items(row)),
        format_label(row["versus"]) if row["versus"] else "the rest",
    )

    def compute_association(group: Row) -> float:
        if _is_trend(row):
            return group["correlation"]
        return group["events"] * group["versus_rows"] - group["versus_events"] * group["rows"]

    def build_bars(group: Row) -> list[Bar]:
        if _is_trend(row):
            correlation = group["correlation"]
            return [
                Bar(
                    "correlation",
                    f"{group['rows']:,} rows",
                    f"{correlation:+.2f}",
                    correlation,
                    is_signed=True,
                )
            ]
        return [
            build_rate_bar(label, group[arm + "events"], group[arm + "rows"], is_baseline=bool(arm))
            for arm, label in zip(_ARM_PREFIXES, labels, strict=True)
        ]

    panels = [
        Panel(
            title,
            build_bars(group),
            "reversed" * (compute_association(group) * compute_association(pooled) < 0),
        )
        for title, group in groups
    ]
    return panels if _is_trend(row) else rescale_bars(panels)


def _merge_panels(panels: list[Panel]) -> Panel:
    """Return one panel whose bar labels name the stratum."""

    def relabel_bar(title: str, bar: Bar) -> Bar:
        if not bar.is_signed:
            return bar._replace(label=f"{title}: {bar.label}")
        direction = "rising" if bar.length > 0 else "falling" if bar.length else "flat"
        return bar._replace(label=title, value=f"{bar.value}  {direction:>7}")

    return Panel("", [relabel_bar(panel.title, bar) for panel in panels for bar in panel.bars])


def _list_limit_notes(row: Row, max_strata: int) -> list[str]:
    is_truncated = row["n_strata"] > max_strata
    return [f"These are the {max_strata} largest of {row['n_strata']:,} groups."] if is_truncated else []


def _list_notes(row: Row) -> Iterator[str]:
    if _is_trend(row):
        yield f"Within the groups taken together, the correlation is {row['adjusted_correlation']:+.2f}."
    else:
        rate, versus_rate = (format_percent(row[arm + "standardised_rate"], 1) for arm in _ARM_PREFIXES)
        yield (
            f"With the same mix of {row['confounder']} on both sides, the rates of "
            f"“{format_conditions(row['consequent'])}” would be {rate} and {versus_rate}."
        )
        adjusted = f"{format_number(row['mh_odds_ratio'])} adjusted"
        if row["mh_low"]:
            adjusted += f" (95% interval {format_number(row['mh_low'])} to {format_number(row['mh_high'])})"
        yield f"Odds ratio {format_number(row['crude_odds_ratio'])} overall, {adjusted}."
    is_established = row["evidence"] == "established"
    significance = "both directions are beyond chance" if is_established else "a direction may be chance"
    yield f"{row['kind'].capitalize()} reversal, {row['evidence']}: {significance}."
    if row["retained"] < 1:
        yield f"Based on {format_percent(row['retained'], 1)} of the rows."
    if confounders := row["other_confounders"]:
        yield f"This pair also reverses by {join_first(confounders, _MAX_OTHER_CONFOUNDERS)}."


VIEW = FinderView(
    "find-simpson",
    "Simpson’s paradoxes",
    "reversals",
    get_column_types,
    build_finding,
    build_remarks=lambda file: [_CAUTION] if len(file) else [],
    expanded_title="Each paradox, pooled and by stratum",
)
