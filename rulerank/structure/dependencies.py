"""Relations between columns, grouped into a short list of sentences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Literal

from msgspec import Struct

from rulerank.structure.disjoint_sets import DisjointSets
from rulerank.structure.formulas import Formula
from rulerank.structure.implications import Implication
from rulerank.structure.lookups import Lookup
from rulerank.structure.pairs import Link
from rulerank.structure.sums import Sum

type DependencyKind = Literal["duplicate", "formula", "lookup", "determination", "monotonic", "implication"]

_MAX_CLAUSES = 3
_MAX_LISTED = 6
_MIN_EXACT_STRENGTH = 0.9995


class Dependency(Struct, frozen=True):
    columns: list[str]
    kind: DependencyKind
    strength: float  # from 0 to 1; of the weakest relation that `sentence` states
    sentence: str


class Relations(Struct, frozen=True):
    """Every relation that was found. Column indices refer to `names`."""

    names: list[str]
    duplicates: dict[str, str]  # a column that the reader left out -> the column that it restates
    determinations: list[Link] = []
    monotonic: list[Link] = []
    formulas: list[Formula] = []
    lookups: list[Lookup] = []
    implications: list[Implication] = []
    sums: list[Sum] = []
    nominal_columns: list[int] = []


def summarize_relations(relations: Relations) -> list[Dependency]:
    """Return the entries by kind. One whose columns are all in an earlier entry is omitted."""
    entries: list[Dependency] = []
    for entry in (
        *_describe_duplicates(relations.duplicates),
        *(_describe_formula(formula, relations.names) for formula in relations.formulas),
        *(_describe_sum(entry, relations.names) for entry in relations.sums),
        *_describe_links(relations),
        *_describe_lookups(relations),
    ):
        if not any(set(entry.columns) <= set(earlier.columns) for earlier in entries):
            entries.append(entry)
    covered = {frozenset(pair) for entry in entries for pair in combinations(entry.columns, 2)}
    return entries + _describe_implications(relations.implications, covered)


def _join_words(words: Sequence[str]) -> str:
    if len(words) > _MAX_LISTED:
        words = [*words[: _MAX_LISTED - 1], f"{len(words) - _MAX_LISTED + 1} more"]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def _join_clauses(clauses: Sequence[str], max_count: int) -> str:
    rest = [f"and {len(clauses) - max_count} more"] if len(clauses) > max_count else []
    return "; ".join([*clauses[:max_count], *rest]) + "."


def _list_unique(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in group))


def _describe_duplicates(duplicates: dict[str, str]) -> Iterator[Dependency]:
    for original in dict.fromkeys(duplicates.values()):
        columns = [original, *(name for name in duplicates if duplicates[name] == original)]
        yield Dependency(columns, "duplicate", 1.0, f"{_join_words(columns)} correspond one to one.")


def _describe_formula(formula: Formula, names: list[str]) -> Dependency:
    result, left, right = names[formula.result], names[formula.left], names[formula.right]
    sentence = (
        f"{result} {'is about' if formula.tolerance is None else '='} {left} {formula.operator} {right}"
    )
    if formula.tolerance is not None and formula.strength < _MIN_EXACT_STRENGTH:
        sentence += f" in {formula.strength:.1%} of rows"
    return Dependency([result, left, right], "formula", formula.strength, f"{sentence}.")


def _describe_sum(entry: Sum, names: list[str]) -> Dependency:
    result, terms = names[entry.result], [names[index] for index in entry.terms]
    verb = "is" if entry.strength >= _MIN_EXACT_STRENGTH else "is about"
    sentence = f"{result} {verb} a sum of amounts for {_join_words(terms)}."
    return Dependency([result, *terms], "formula", entry.strength, sentence)


def _describe_lookups(relations: Relations) -> Iterator[Dependency]:
    """One entry for each key, giving each result under its key with the fewest distinct values."""
    explained = {index for f in relations.formulas for index in (f.result, f.left, f.right)}
    by_size = sorted(relations.lookups, key=lambda lookup: -lookup.key_count)
    best = {lookup.result: lookup for lookup in by_size if lookup.result not in explained}
    for keys in sorted({lookup.keys for lookup in best.values()}):
        lookups = sorted(lookup for lookup in best.values() if lookup.keys == keys)
        sources = [relations.names[key] for key in keys]
        results = [relations.names[lookup.result] for lookup in lookups]
        strength = 1 - max(lookup.error_rate for lookup in lookups)
        verb = "determine" if strength >= _MIN_EXACT_STRENGTH else "nearly determine"
        sentence = f"{_join_words(sources)} together {verb} {_join_words(results)}."
        yield Dependency([*sources, *results], "lookup", strength, sentence)


def _describe_links(relations: Relations) -> Iterator[Dependency]:
    """One entry for each connected set of columns, described by its maximum spanning tree."""
    names, groups = relations.names, DisjointSets[str]()
    links = [(link, False) for link in relations.determinations] + [(x, True) for x in relations.monotonic]
    links.sort(key=lambda entry: -abs(entry[0].strength))
    tree = [entry for entry in links if groups.merge(names[entry[0].source], names[entry[0].target])]
    components = defaultdict(list)
    for link, is_monotonic in tree:
        components[groups.find_root(names[link.source])].append((link, is_monotonic))
    for component in components.values():
        targets = defaultdict(list)
        for link, is_monotonic in component:
            if is_monotonic:
                verb = "rises with" if link.strength > 0 else "falls with"
            else:
                verb = "determines" if link.strength >= _MIN_EXACT_STRENGTH else "nearly determines"
            targets[f"{names[link.source]} {verb}"].append(names[link.target])
        clauses = [f"{subject} {_join_words(objects)}" for subject, objects in targets.items()]
        yield Dependency(
            _list_unique((names[link.source], names[link.target]) for link, _ in component),
            "monotonic" if all(is_monotonic for _, is_monotonic in component) else "determination",
            abs(component[-1][0].strength),
            _join_clauses(clauses, _MAX_LISTED),
        )


def _describe_implications(implications: list[Implication], covered: set[frozenset[str]]) -> list[Dependency]:
    """Describe each set of equivalent values, then the other implications by the column that most share."""
    by_items = {(entry.antecedent, entry.consequent): entry for entry in implications}
    mutual = [entry for entry in implications if (entry.consequent, entry.antecedent) in by_items]
    groups, classes, entries = DisjointSets[str](), defaultdict(list), []
    for entry in mutual:
        groups.merge(entry.antecedent, entry.consequent)
    for entry in mutual:
        classes[groups.find_root(entry.antecedent)].append(entry)
    for members in sorted(classes.values(), key=len, reverse=True):
        if not covered.issuperset(map(_get_column_pair, members)):
            strength = min(entry.confidence for entry in members)
            items = _list_unique([entry.antecedent] for entry in members)
            columns = _list_unique([entry.antecedent_column] for entry in members)
            sentence = f"{_join_words(items)} are {'' if strength == 1 else 'almost '}the same rows."
            entries.append(Dependency(columns, "implication", strength, sentence))
            covered = covered | set(map(frozenset, combinations(columns, 2)))

    representatives: dict[tuple[str, str], Implication] = {}
    for entry in implications:
        representatives.setdefault(
            (groups.find_root(entry.antecedent), groups.find_root(entry.consequent)), entry
        )
    remaining = [entry for entry in representatives.values() if _get_column_pair(entry) not in covered]
    remaining.sort(key=lambda entry: entry.failure_count - entry.expected_failure_count)
    while remaining:
        by_column = defaultdict(list)
        for entry in remaining:
            by_column[entry.antecedent_column].append(entry)
            by_column[entry.consequent_column].append(entry)
        hub = max(by_column, key=lambda name: len(set(map(_get_column_pair, by_column[name]))))
        entries.append(_describe_star(hub, by_column[hub]))
        remaining = [entry for entry in remaining if hub not in _get_column_pair(entry)]
    return entries


def _get_column_pair(entry: Implication) -> frozenset[str]:
    return frozenset((entry.antecedent_column, entry.consequent_column))


def _describe_star(hub: str, members: list[Implication]) -> Dependency:
    """Quote the first of `members` for each pair of columns, before any second one."""
    firsts = {_get_column_pair(entry): entry for entry in reversed(members)}
    ordered = sorted(members, key=lambda entry: firsts[_get_column_pair(entry)] is not entry)
    clauses = [
        f"{entry.antecedent} {'almost always means' if entry.failure_count else 'means'} {entry.consequent}"
        for entry in ordered
    ]
    columns = _list_unique([[hub], *((e.antecedent_column, e.consequent_column) for e in ordered)])
    strength = min(entry.confidence for entry in members)
    return Dependency(columns, "implication", strength, _join_clauses(clauses, _MAX_CLAUSES))
