"""Ratings, and the scope of each answer."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from rulerank.model.items import fold_name
from rulerank.model.rule_syntax import Rule


class Answer(NamedTuple):
    key: str
    description: str
    is_positive: bool
    scope: Literal["family", "similar", "rule"]


ANSWERS = {
    "interesting": Answer("i", "true and interesting: keep its family", True, "family"),
    "false-but-interesting": Answer("f", "not true, yet worth a look: keep its family", True, "family"),
    "known": Answer("k", "true but no news: drop the family's similar rules", False, "similar"),
    "wrong": Answer("w", "not true and of no interest: drop its family", False, "family"),
    "dull": Answer("d", "drop this rule alone", False, "rule"),
}


class Rating(NamedTuple):
    rule: Rule
    value: str | float  # one of ANSWERS, or a number, whose scope is that rule alone
    user: str = ""
    line: int = 0

    def is_positive(self, min_rating: float | None = None) -> bool:
        if isinstance(self.value, str):
            return ANSWERS[self.value].is_positive
        return self.value > 0 if min_rating is None else self.value >= min_rating

    @property
    def scope(self) -> str:
        return ANSWERS[self.value].scope if isinstance(self.value, str) else "rule"


def convert_to_numbers(ratings: Sequence[Rating]) -> list[float]:
    """Convert ratings to numbers. Labels become 0 and 1, or the extreme numeric ratings if those are wider."""
    numbers = [0.0, 1.0, *(rating.value for rating in ratings if not isinstance(rating.value, str))]
    bounds = min(numbers), max(numbers)
    return [
        bounds[rating.is_positive()] if isinstance(rating.value, str) else rating.value for rating in ratings
    ]


def normalize_item(item: str) -> str:
    """Fold letter case, and remove the spaces around `=`."""
    return "=".join(part.strip() for part in fold_name(item).split("="))
