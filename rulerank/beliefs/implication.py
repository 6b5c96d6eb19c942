"""Whether a rule follows from the user's beliefs, and so is not news."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulerank.errors import InputError
from rulerank.knowledge.binding import bind_knowledge
from rulerank.knowledge.model import Direction, Knowledge
from rulerank.model.dataset import Dataset
from rulerank.model.discretization import find_median_cut
from rulerank.model.ragged import Mask
from rulerank.search.bitmaps import Bitmaps, Bits

_MIN_EXPLAINED_SHARE = 0.5


class _Side(NamedTuple):
    attributes: frozenset[str]
    rows: Bits
    known_rows: Bits


class Implications:
    """The beliefs and directions that the data bears out, with those that follow from chains of them."""

    def __init__(self, knowledge: Knowledge, dataset: Dataset) -> None:
        if not (knowledge.beliefs or knowledge.directions):
            raise InputError(
                f"{knowledge.origin} has no belief or direction. Add one, or remove --knowledge."
            )
        knowledge, self._conditions = bind_knowledge(knowledge, dataset)
        self._dataset, self._bitmaps = dataset, Bitmaps(dataset.transactions)
        beliefs = [
            (self._evaluate(belief.rule.antecedent), self._evaluate(names))
            for belief in knowledge.beliefs
            for names in self._conditions.group_by_attribute(belief.rule.consequent).values()
        ]
        beliefs += [pair for direction in knowledge.directions for pair in self._expand_direction(direction)]
        self._beliefs = [belief for belief in beliefs if self._compute_excess(*belief) > 0]
        self._add_chains()

    def list_predictors(self, column: str) -> list[Mask]:
        """Return the rows of each side that a belief pairs with a side on `column`."""
        sides = (
            side
            for belief in self._beliefs
            for side, other in (belief, belief[::-1])
            if other.attributes == {column}
        )
        return [self._bitmaps.unpack(side.rows) for side in sides]

    def is_implied(self, antecedent: Sequence[str], consequent: Sequence[str]) -> bool:
        sides = self._evaluate(antecedent), self._evaluate(consequent)
        return any(
            self._follows(sides, oriented) for belief in self._beliefs for oriented in (belief, belief[::-1])
        )

    def _follows(self, rule: tuple[_Side, _Side], belief: tuple[_Side, _Side]) -> bool:
        pairs = list(zip(rule, belief, strict=True))
        is_inside = [_is_subset(side.rows, other.rows) for side, other in pairs]
        has_same_attributes = (
            rule[0].attributes | rule[1].attributes == belief[0].attributes | belief[1].attributes
        )
        joint_rows = rule[0].rows & rule[1].rows
        if all(is_inside) or (
            has_same_attributes and _is_subset(joint_rows, belief[0].rows & belief[1].rows)
        ):
            return True  # a special case, or the same items in another arrangement
        if not all(
            inside or side.attributes & other.attributes
            for inside, (side, other) in zip(is_inside, pairs, strict=True)
        ):
            return False
        if all(side.attributes == other.attributes and self._is_ordered(side) for side, other in pairs):
            return self._compute_excess(*pairs[0]) * self._compute_excess(*pairs[1]) > 0  # the same trend
        # The covariance of the rule's sides if each depended on the other only through the belief's sides.
        chained = (
            self._compute_slope(*pairs[0]) * self._compute_excess(*belief) * self._compute_slope(*pairs[1])
        )
        return chained >= _MIN_EXPLAINED_SHARE * self._compute_excess(*rule)

    def _compute_excess(self, first: _Side, second: _Side) -> float:
        """Return the covariance of two sides, in the rows where both are known."""
        known = first.known_rows & second.known_rows
        matrix = np.array([first.rows & second.rows, first.rows, second.rows, known])
        both, first_count, second_count, total = self._bitmaps.count_shared(matrix, known).tolist()
        return float(both * total - first_count * second_count) / max(total, 1) ** 2

    def _compute_slope(self, side: _Side, predictor: _Side) -> float:
        return self._compute_excess(side, predictor) / self._compute_excess(predictor, predictor)

    def _is_ordered(self, side: _Side) -> bool:
        return len(side.attributes) == 1 and side.attributes <= self._dataset.number_readers.keys()

    def _evaluate(self, names: Sequence[str]) -> _Side:
        conditions, pack = [self._conditions[name] for name in names], self._bitmaps.pack
        return _Side(
            frozenset(condition.attribute for condition in conditions),
            pack(self._conditions.compute_degrees(names) >= 0.5),
            self._bitmaps.intersect(pack(condition.known_rows) for condition in conditions),
        )

    def _expand_direction(self, direction: Direction) -> Iterator[tuple[_Side, _Side]]:
        outcome, effect = self._evaluate([direction.outcome]), direction.effect
        if isinstance(effect, tuple):
            yield from ((self._evaluate([value]), outcome) for value in effect)
        elif effect != "free":
            numbers = self._conditions.get_numbers(direction.column)
            cut = find_median_cut(numbers, self._dataset.transactions.weights)
            rows: Mask = numbers >= cut if effect == "up" else numbers < cut
            yield (
                _Side(frozenset([direction.column]), *map(self._bitmaps.pack, (rows, ~np.isnan(numbers)))),
                outcome,
            )

    def _add_chains(self) -> None:
        """From a => b and b => c, add a => c."""
        stated, seen = list(self._beliefs), {(id(first), id(second)) for first, second in self._beliefs}
        for start, middle in self._beliefs:  # the list grows
            for link, end in stated:
                is_new = (id(start), id(end)) not in seen and not start.attributes & end.attributes
                if is_new and link.attributes == middle.attributes and _is_subset(middle.rows, link.rows):
                    seen.add((id(start), id(end)))
                    self._beliefs += [(start, end)] * (self._compute_excess(start, end) > 0)


def _is_subset(rows: Bits, other_rows: Bits) -> bool:
    return not (rows & ~other_rows).any()
