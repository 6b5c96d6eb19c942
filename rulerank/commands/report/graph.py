"""The top rules as a graph with three layers: antecedent items, rules and consequent items."""

from typing import NamedTuple

from rulerank.commands.report.plot import classify_lift, compute_lift, format_row_label
from rulerank.render.column_types import Row
from rulerank.rulefile.schema import SIDES

_MAX_RULES = 12
_MAX_LAYER_ITEMS = 20  # unless the first rule has more


class Edge(NamedTuple):
    rule_index: int
    start_y: float  # from 0 to 100
    end_y: float


class Graph(NamedTuple):
    antecedent_items: list[str]
    rules: list[tuple[str, int]]  # label and lift class
    consequent_items: list[str]
    incoming_edges: list[Edge]
    outgoing_edges: list[Edge]
    caption: str


def build_graph(findings: list[Row]) -> Graph:
    rules = findings[:_MAX_RULES]
    while len(rules) > 1 and max(len(_order_items(rules, side)) for side in SIDES) > _MAX_LAYER_ITEMS:
        rules = rules[:-1]
    antecedent_items, consequent_items = (_order_items(rules, side) for side in SIDES)

    def list_edges(side: str, items: list[str]) -> list[Edge]:
        return [
            Edge(index, _compute_y(items.index(item), len(items)), _compute_y(index, len(rules)))
            for index, row in enumerate(rules)
            for item in row[side]
        ]

    subject = "The findings" if len(rules) == len(findings) else f"The first {len(rules)} of the findings"
    return Graph(
        antecedent_items,
        [(format_row_label(row), classify_lift(compute_lift(row))) for row in rules],
        consequent_items,
        list_edges("antecedent", antecedent_items),
        [Edge(index, rule_y, item_y) for index, item_y, rule_y in list_edges("consequent", consequent_items)],
        f"{subject}, by number. Each leads from all its conditions to its outcome, and is coloured by lift.",
    )


def _order_items(rules: list[Row], side: str) -> list[str]:
    """Order the items of `side` by the mean index of their rules, to reduce edge crossings."""
    rule_indices: dict[str, list[int]] = {}
    for index, row in enumerate(rules):
        for item in row[side]:
            rule_indices.setdefault(item, []).append(index)
    return sorted(rule_indices, key=lambda item: sum(rule_indices[item]) / len(rule_indices[item]))


def _compute_y(index: int, count: int) -> float:
    return round(100 * (index + 0.5) / count, 2)
