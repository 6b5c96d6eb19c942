"""Lookup of measures by name. This module imports no numerical library."""

from collections.abc import Sequence

from rulerank.errors import UsageError, format_choices_hint
from rulerank.measures.declarations import EXTRA_MEASURES, STANDARD_MEASURES
from rulerank.measures.measure import Measure

MEASURES: dict[str, Measure] = {measure.name: measure for measure in STANDARD_MEASURES}
ITEMSET_MEASURES = (
    "support",
    "count",
    "all_confidence",
    "cross_support_ratio",
    "itemset_lift",
    "representativity",
)

_MONOTONE_IN_CONFIDENCE = ("lift", "certainty_factor", "zhang", "added_value")


def normalize_name(name: str) -> str:
    """Remove letter case and word separators, so that arules' addedValue equals added_value."""
    return name.casefold().replace("_", "").replace("-", "").replace(" ", "")


_BY_NAME_OR_ALIAS = {
    name: measure
    for measure in STANDARD_MEASURES + EXTRA_MEASURES
    for name in (measure.name, *measure.aliases)
}
_BY_NORMALIZED_NAME = {normalize_name(name): measure for name, measure in _BY_NAME_OR_ALIAS.items()}


def get_measure(name: str) -> Measure | None:
    return _BY_NORMALIZED_NAME.get(normalize_name(name))


def resolve_measure(name: str) -> Measure:
    if measure := get_measure(name):
        return measure
    raise UsageError(
        f"Unknown measure {name!r}. {format_choices_hint(name, _BY_NAME_OR_ALIAS)} `rulerank measures` lists them all."
    )


def get_rank_group(measure: Measure, *, one_consequent: bool = False) -> str:
    """Return a label shared by measures that rank identically. A consensus should count each label once."""
    return "confidence" if one_consequent and measure.group in _MONOTONE_IN_CONFIDENCE else measure.group


def split_names(names: str | Sequence[str]) -> list[str]:
    """Return the names in an option that is repeatable and comma-separated."""
    joined = names if isinstance(names, str) else ",".join(names)
    return [name.strip() for name in joined.split(",") if name.strip()]
