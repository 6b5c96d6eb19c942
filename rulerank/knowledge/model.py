"""The schema of a knowledge file. Conditions are strings, which `binding` resolves against a dataset."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rulerank.errors import InputError
from rulerank.model.ragged import Floats
from rulerank.model.rule_syntax import Rule

type Trend = Literal["up", "down"]


@dataclass(frozen=True)
class Trapezoid:
    """A membership function: 0 outside [a, d], 1 on [b, c], linear between."""

    a: float
    b: float
    c: float
    d: float

    def compute_degrees(self, numbers: Floats) -> Floats:
        """NaN has degree 0."""
        degrees = ((numbers >= self.b) & (numbers <= self.c)).astype(np.float64)
        for foot, shoulder in ((self.a, self.b), (self.d, self.c)):
            is_on_slope = (numbers > min(foot, shoulder)) & (numbers < max(foot, shoulder))
            degrees[is_on_slope] = (numbers[is_on_slope] - foot) / (shoulder - foot)
        return degrees


@dataclass(frozen=True)
class Term:
    """A fuzzy value of a column, used as `column=name`."""

    column: str
    name: str
    shape: Trapezoid | Mapping[str, float] | Trend  # the mapping gives the degree of each `column=value`


@dataclass(frozen=True)
class Belief:
    rule: Rule
    name: str  # the rule's text, unless the user gave one
    strength: float = 1.0
    exact: bool = False


@dataclass(frozen=True)
class Direction:
    """The direction of a column's effect on an outcome."""

    outcome: str
    column: str
    effect: Trend | Literal["free"] | tuple[str, ...]  # or the items that may predict the outcome


@dataclass(frozen=True)
class Cost:
    column: str
    old: str | None  # `column=value`, or None for any
    new: str | None
    cost: float  # infinite if the change is impossible


@dataclass(frozen=True)
class ExpectedDistribution:
    """The expected joint distribution of `columns`."""

    columns: tuple[str, ...]
    shares: Mapping[tuple[str, ...], float]  # keyed by one item per column; they sum to 1


@dataclass(frozen=True)
class Knowledge:
    origin: str = "The knowledge"  # the name in error messages
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # direct members; no cycles
    terms: tuple[Term, ...] = ()
    beliefs: tuple[Belief, ...] = ()
    directions: tuple[Direction, ...] = ()
    theory: tuple[Rule, ...] = ()  # one consequent each; no cycles
    rule_list: tuple[Rule, ...] = ()  # one consequent each; only the last may have no antecedent
    costs: tuple[Cost, ...] = ()
    value: float | None = None  # of one case in the desired class
    expected: tuple[ExpectedDistribution, ...] = ()

    def get_cost(self, column: str, old: str, new: str) -> float:
        """Return the cost in the entry that names both items, else only `new`, only `old` or neither; else 1."""
        if old == new:
            return 0.0
        costs = {(cost.old, cost.new): cost.cost for cost in self.costs if cost.column == column}
        changes = (old, new), (None, new), (old, None), (None, None)
        return next((costs[change] for change in changes if change in costs), 1.0)


class EntryError(InputError):
    """An error whose message already includes its location."""


@contextmanager
def locate_errors(origin: str, *location: str) -> Iterator[None]:
    """Prefix an InputError raised in the block with this location, unless a nested block already added one."""
    try:
        yield
    except EntryError:
        raise
    except InputError as error:
        raise EntryError(f"{', '.join([origin, *location])}: {error}") from None
