"""The view of actions, phrased as associations and not as causes."""

from rulerank.commands.find_actions.record import ActionsOptions
from rulerank.render.blocks import Finding
from rulerank.render.column_types import RULE_COLUMNS, ColumnTypes, Count, Row
from rulerank.render.document import build_rate_panel
from rulerank.render.finders import FinderView
from rulerank.render.phrases import format_cases, format_conditions, format_number, format_percent
from rulerank.rulefile.schema import Metadata

_CAUTION = (
    "These are associations: a change may not cause its gain. Groups can overlap, so do not add them up."
)


def get_column_types(row: Row) -> ColumnTypes:
    profit_type = float | None if row.get("net_profit") is None else float
    return {
        **RULE_COLUMNS,
        **dict.fromkeys(("unchanged", "change_from", "change_to"), list[str]),
        **dict.fromkeys(("n_source", "n_source_desired"), Count),
        **dict.fromkeys(("gain", "uplift", "gain_p"), float),
        **dict.fromkeys(("net_profit", "total_profit"), profit_type),
        "change_costs": list[float],
    }


def build_finding(row: Row, meta: Metadata) -> Finding:
    rates = [
        (format_conditions(row["change_from"]), row["n_source_desired"], row["n_source"]),
        (format_conditions(row["change_to"]), row["n_both"], row["n_antecedent"]),
    ]
    panel = build_rate_panel(f"How often {format_conditions(row['consequent'])}", rates, highlighted_index=1)
    notes = [_format_gain(row)]
    if meta.get_options(ActionsOptions).knowledge is not None:
        costs = map("{} {:,g}".format, row["change_to"], row["change_costs"], strict=False)
        notes.append(f"Cost a case: {', '.join(costs)}.")
        if row["net_profit"] is not None:
            notes.append(f"Net profit {_format_profit(row)}.")
    return Finding(format_sentence(row), [panel], " ".join(notes), [row["change_from"], row["change_to"]])


def format_sentence(row: Row) -> str:
    scope = f"Where {format_conditions(row['unchanged'])}" if row["unchanged"] else "Overall"
    after = f"{format_cases(row['n_both'], row['n_antecedent'])} when {format_conditions(row['change_to'])}"
    before = f"{format_cases(row['n_source_desired'], row['n_source'])} when {format_conditions(row['change_from'])}"
    profit = (
        ""
        if row["net_profit"] is None
        else f"; if the change caused that, it would net {_format_profit(row)}"
    )
    return f"{scope}, {format_conditions(row['consequent'])} in {after}, against {before}{profit}."


def _format_gain(row: Row) -> str:
    p_value = "< 0.001" if row["gain_p"] < 0.001 else f"= {row['gain_p']:.2g}"
    return (
        f"Gain {format_number(100 * row['gain'])} points, as if {row['gain'] * row['n_source']:,.0f} more cases "
        f"(uplift {format_percent(row['uplift'], 1)}); corrected p {p_value}."
    )


def _format_profit(row: Row) -> str:
    return f"{format_number(row['net_profit'])} a case, {format_number(row['total_profit'])} in all"


VIEW = FinderView(
    "find-actions",
    "Actions",
    "actions",
    get_column_types,
    build_finding,
    build_remarks=lambda file: [_CAUTION] if len(file) else [],
)
