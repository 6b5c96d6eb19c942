"""The declaration of a measure. This module imports no numerical library."""

from typing import Literal, NamedTuple

type Direction = Literal["higher", "lower", "two-sided", "none"]
type RequiredInput = Literal["table", "data", "rules"]


class Measure(NamedTuple):
    name: str
    summary: str
    formula: str  # evaluated by `evaluator.py` if `needs` is "table"
    range: str
    at_independence: str
    direction: Direction
    criteria: tuple[str, ...]
    properties: tuple[str, ...]
    aliases: tuple[str, ...]
    group: str  # measures of one group rank any rules identically
    needs: RequiredInput
    rank_formula: str  # higher is better, and exact where the value underflows


def declare_measure(
    name: str,
    summary: str,
    formula: str,
    range: str,
    at_independence: str,
    criteria: str,
    properties: str = "",
    *,
    direction: Direction = "higher",
    aliases: str = "",
    like: str = "",
    needs: RequiredInput = "table",
    rank: str = "",
) -> Measure:
    """Build a Measure from space-separated `criteria`, `properties` and `aliases`."""
    return Measure(
        name,
        summary,
        formula,
        range,
        at_independence,
        direction,
        tuple(criteria.split()),
        tuple(properties.split()),
        tuple(aliases.split()),
        like or name,
        needs,
        rank or (f"-{name}" if direction == "lower" else name),
    )
