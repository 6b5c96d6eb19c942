"""Filtering of the catalog by name, property and criterion."""

from collections.abc import Collection, Sequence

from rulerank.errors import UsageError, format_choices_hint
from rulerank.measures.catalog import MEASURES, resolve_measure, split_names
from rulerank.measures.measure import Measure
from rulerank.measures.vocabulary import CRITERIA, PROPERTIES

type NameList = str | Sequence[str]


def select_measures(
    measure: NameList = (), property: NameList = (), criterion: NameList = ()
) -> list[Measure]:
    """Return the named measures, or all, that have every `property` and serve every `criterion`."""
    properties = {_resolve_term(name, "property", PROPERTIES) for name in split_names(property)}
    criteria = {_resolve_term(name, "criterion", CRITERIA) for name in split_names(criterion)}
    return [
        candidate
        for candidate in dict.fromkeys(map(resolve_measure, parse_measure_names(measure) or MEASURES))
        if properties <= set(candidate.properties) and criteria <= set(candidate.criteria)
    ]


def parse_measure_names(measure: NameList) -> list[str]:
    """Return the names in `--measure`, without `all`, which is the default."""
    return [name for name in split_names(measure) if name.lower() != "all"]


def _resolve_term(name: str, kind: str, terms: Collection[str]) -> str:
    for term in terms:
        if term.lower() == name.lower():
            return term
    raise UsageError(f"Unknown {kind} {name!r}. {format_choices_hint(name, terms)}")
