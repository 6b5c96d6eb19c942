"""The structure of a table: what its columns say about each other by definition."""

from collections.abc import Collection, Container, Iterable
from functools import cached_property
from itertools import combinations

from msgspec import Struct, structs

from rulerank.model.dataset import Dataset
from rulerank.model.provenance import ExclusionReason
from rulerank.structure.dependencies import Dependency, Relations, summarize_relations
from rulerank.structure.disjoint_sets import DisjointSets
from rulerank.structure.formulas import find_formulas
from rulerank.structure.implications import Implication, find_implications
from rulerank.structure.lookups import find_lookups
from rulerank.structure.nominal import find_nominal_columns
from rulerank.structure.pairs import MIN_CORRELATION, ValueCounts, find_determinations, find_monotonic_pairs
from rulerank.structure.sample import sample_columns
from rulerank.structure.sums import find_sums

_MAX_SAMPLE_ROWS = 12_288
_MIN_SAMPLE_ROWS = 2_048
_MAX_SAMPLE_CELLS = 1 << 18
_MAX_COLUMNS = 250  # later columns are not examined
_MAX_PROBE_CELLS = 1 << 15
_MIN_FORMULA_SHARE = 0.95
_MAX_LOOKUP_ERROR_RATE = 0.02
_MIN_LOOKUP_COVERAGE = 0.5
_MIN_RESTATEMENT_STRENGTH = 0.95
_MIN_DEFINING_SHARE = 0.03


class Structure(Struct, frozen=True, eq=False, dict=True):
    """Columns are named as in `Dataset.columns`, and items as in `Transactions.names`."""

    relations: Relations

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """One entry for each group of related columns."""
        return summarize_relations(self.relations)

    @cached_property
    def dependent_pairs(self) -> frozenset[frozenset[str]]:
        """Pairs of columns in which one nearly determines the other, or rises or falls closely with it."""
        relations = self.relations
        strong = [link for link in relations.monotonic if abs(link.strength) > MIN_CORRELATION]
        return self._name_pairs(link[:2] for link in relations.determinations + strong)

    @cached_property
    def computed_triples(self) -> frozenset[frozenset[str]]:
        """Triples of columns in which one is computed from the other two."""
        triples: list[tuple[int, ...]] = [(f.result, f.left, f.right) for f in self.relations.formulas]
        triples += [(lookup.result, *lookup.keys) for lookup in self.relations.lookups]
        return frozenset(frozenset(self.relations.names[index] for index in triple) for triple in triples)

    @property
    def implications(self) -> list[Implication]:
        return self.relations.implications

    @cached_property
    def implied_items(self) -> frozenset[tuple[str, str]]:
        """The (antecedent, consequent) items of `implications`."""
        return frozenset((entry.antecedent, entry.consequent) for entry in self.implications)

    @cached_property
    def implication_pairs(self) -> frozenset[frozenset[str]]:
        """Pairs of columns with an implication between some of their values."""
        return frozenset(frozenset((e.antecedent_column, e.consequent_column)) for e in self.implications)

    @cached_property
    def groups(self) -> DisjointSets[str]:
        """The sets of columns that `dependent_pairs` connects."""
        groups = DisjointSets[str]()
        for first, second in sorted(map(sorted, self.dependent_pairs)):
            groups.merge(first, second)
        return groups

    @cached_property
    def operand_pairs(self) -> frozenset[frozenset[str]]:
        """Each computed column with each of its operands, and with the terms of an operand that is a sum."""
        terms = {entry.result: entry.terms for entry in self.relations.sums}
        pairs = [(f.result, operand) for f in self.relations.formulas for operand in (f.left, f.right)]
        pairs += [(result, term) for result, operand in pairs for term in terms.get(operand, ())]
        pairs += [(result, term) for result in terms for term in terms[result]]
        return self._name_pairs(pairs)

    def _name_pairs(self, pairs: Iterable[tuple[int, int]]) -> frozenset[frozenset[str]]:
        names = self.relations.names
        return frozenset(frozenset((names[a], names[b])) for a, b in pairs if a != b)

    @cached_property
    def defining_pairs(self) -> frozenset[frozenset[str]]:
        """The monotonic pairs, and the `implication_pairs` of common values. A rarer value leaves the rest of
        its columns' relation open."""
        common = (entry for entry in self.implications if entry.share >= _MIN_DEFINING_SHARE)
        pairs = frozenset(frozenset((entry.antecedent_column, entry.consequent_column)) for entry in common)
        return pairs | self._name_pairs(link[:2] for link in self.relations.monotonic)

    def has_dependency(self, columns: Collection[str]) -> bool:
        """Whether some of the distinct `columns` define each other."""
        pairs = set(map(frozenset, combinations(columns, 2)))
        return (
            len(set(map(self.groups.find_root, columns))) < len(columns)
            or not (pairs.isdisjoint(self.operand_pairs) and pairs.isdisjoint(self.defining_pairs))
            or not self.computed_triples.isdisjoint(map(frozenset, combinations(columns, 3)))
        )

    def filter_items(self, items: Container[str]) -> Structure:
        """Return the structure without the implications that name any other item."""
        kept = [
            entry for entry in self.implications if entry.antecedent in items and entry.consequent in items
        ]
        return Structure(structs.replace(self.relations, implications=kept))

    def find_restatements(self, column: str) -> list[str]:
        """Return the columns that are `column` in another form. A merely strong predictor is not one."""
        names, links = self.relations.names, self.relations.determinations + self.relations.monotonic
        pairs = [
            (names[link.source], names[link.target])
            for link in links
            if abs(link.strength) >= _MIN_RESTATEMENT_STRENGTH
        ]
        pairs += self.relations.duplicates.items()
        return list(dict.fromkeys(a if b == column else b for a, b in pairs if column in (a, b)))


def find_structure(dataset: Dataset, copy_count: int = 1) -> Structure:
    """Find the dependencies between a table's columns in a bounded row sample. Baskets have none.

    A row may occur `copy_count` times, as in snapshots of one table; those repeats are no evidence of a lookup.
    """
    duplicates = {
        name: exclusion.original
        for name, exclusion in dataset.source.left_out.items()
        if exclusion.reason is ExclusionReason.DUPLICATE and exclusion.original
    }
    if len(dataset.columns) < 2 or not dataset.transactions.total:
        return Structure(Relations([], duplicates))
    size = min(max(_MAX_SAMPLE_CELLS // len(dataset.columns), _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    columns = sample_columns(dataset, size)[:_MAX_COLUMNS]
    counts = ValueCounts.from_columns(columns)
    probe_size = max(_MAX_PROBE_CELLS // len(columns), 256)
    min_coverage = 1 - (1 - _MIN_LOOKUP_COVERAGE) / copy_count
    lookups = find_lookups(columns, _MAX_LOOKUP_ERROR_RATE, min_coverage, probe_size)
    monotonic = find_monotonic_pairs(columns)
    relations = Relations(
        [column.name for column in columns],
        duplicates,
        find_determinations(counts) + [lookup.to_link() for lookup in lookups if len(lookup.keys) == 1],
        monotonic,
        find_formulas(columns, _MIN_FORMULA_SHARE, allow_approximate=True),
        [lookup for lookup in lookups if len(lookup.keys) == 2],
        find_implications(columns, counts),
        find_sums(columns, counts),
        find_nominal_columns(columns, lookups, monotonic),
    )
    return Structure(relations)
