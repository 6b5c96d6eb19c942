"""Rules in memory, and the criteria of a selection that depend on their items."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from rulerank.measures.evaluator import compute_measure
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.ranking import overlap
from rulerank.ranking.greedy import RedundancyPredicate
from rulerank.ranking.lookup import RuleLookup
from rulerank.ranking.ranker import Ranker
from rulerank.rulefile.columns import decode_item_lists
from rulerank.rulefile.file import Array, RuleFile
from rulerank.search.counting import ItemsetIndex
from rulerank.search.recount import encode_sides
from rulerank.search.subrules import get_immediate_subsets
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.significance import exceeds_binomial_mean

DEFAULT_MAX_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class CandidatePool:
    """The rules of `file` in memory, in the item codes of `dataset` if there is one."""

    file: RuleFile
    dataset: Dataset | None

    @cached_property
    def _encoded(self) -> tuple[Transactions, list[RaggedArray]]:
        if self.dataset:
            return encode_sides(self.file, self.dataset)
        sides, names = self.file.item_sets()
        attributes = self.file.source.map_columns(names)
        return Transactions(RaggedArray.from_lists([]), names, attributes=attributes), sides

    @property
    def data(self) -> Transactions:
        return self._encoded[0]

    @property
    def sides(self) -> list[RaggedArray]:
        return self._encoded[1]

    @cached_property
    def itemsets(self) -> RaggedArray:
        return reduce(RaggedArray.union, self.sides)

    @cached_property
    def lengths(self) -> Ints:
        if "_encoded" in vars(self):
            return reduce(np.add, (side.sizes for side in self.sides))
        return self.file.map_to_array(
            lambda table: reduce(np.add, (decode_item_lists(side)[0].sizes for side in table.columns)),
            self.file.sides,
        )

    def with_file(self, file: RuleFile) -> CandidatePool:
        """Return the pool of a file that has the same rules, without reading it."""
        pool = CandidatePool(file, self.dataset)
        vars(pool).update(_encoded=self._encoded, counts=self.counts)
        return pool

    @property
    def has_target(self) -> bool:
        return self.file.meta.kind == "rules" and bool(self.file.source.target)

    def build_default_ranker(self, keys: Floats) -> Ranker:
        """Rounds `keys` in place, so that a rule ties with its converse on phi. Ties go to the higher
        support, then to the higher confidence, which is the more readable direction."""
        return Ranker(keys.round(12, out=keys), [self.counts[0], ~self.counts[1]], self.get_sortable_sides)

    def get_sortable_sides(self, rows: Ints) -> list[RaggedArray]:
        """Return sides whose codes sort as the names do. Loads only `rows`, unless all are loaded."""
        return self.get_sides(rows) if "_encoded" in vars(self) else self.file.take(rows).item_sets()[0]

    def encode_consequents(self) -> Codes:
        return ItemsetIndex(self.data).add(self.sides[-1])

    def build_overlap_predicate(self, kind: str, max_overlap: float) -> RedundancyPredicate:
        """Match the rules whose overlap with a selected rule exceeds `max_overlap`.

        Rules for one target are nested by construction, so containment exempts those whose confidence is
        significantly higher than the selected rule's.
        """
        if kind == "attribute":
            attributes = overlap.map_to_attributes(self.itemsets, self.data.names, self.data.attributes)
            compute_overlap = overlap.build_attribute_overlap(attributes)
        elif self.dataset:
            compute_overlap = overlap.build_row_overlap(kind, self.data, *self.sides)
        else:  # mined from standard input
            compared = self.sides[0] if self.has_target else self.itemsets
            compute_overlap = overlap.build_implied_item_overlap(
                self.sides[0], self.sides[1], self.get_counts(slice(None)), compared
            )

        def is_redundant_with(row: int, candidates: Ints) -> Mask:
            redundant = compute_overlap(row, candidates) > max_overlap
            if self.has_target and kind == "containment":
                redundant[redundant] = ~_has_significantly_higher_confidence(
                    self.get_counts(candidates[redundant]), self.get_counts(np.array([row]))
                )
            return redundant

        return is_redundant_with

    @cached_property
    def counts(self) -> Array:
        return self.file.counts()

    def get_counts(self, rows: Ints | slice) -> ContingencyTables:
        return ContingencyTables(*self.counts[:, rows])

    def get_sides(self, rows: Ints) -> list[RaggedArray]:
        return [side.take(rows) for side in self.sides]

    def has_redundant_condition(self, rows: Ints) -> Mask:
        """A condition is redundant if the file has the rule without it, with at least 90% of the phi.

        With a target, a condition that significantly raises the confidence is not redundant.
        """
        antecedents, consequents = self.get_sides(rows)
        parents = self._lookup.find_rows(
            get_immediate_subsets(antecedents), consequents.take(antecedents.row_indices)
        )
        owners = antecedents.row_indices[parents >= 0]
        counts, parent_counts = self.get_counts(rows[owners]), self.get_counts(parents[parents >= 0])
        redundant = compute_measure("phi", parent_counts) >= 0.9 * compute_measure("phi", counts)
        if self.has_target:
            redundant &= ~_has_significantly_higher_confidence(counts, parent_counts)
        return np.bincount(owners[redundant], minlength=len(rows)) > 0

    @cached_property
    def _lookup(self) -> RuleLookup:
        return RuleLookup(*self.sides)


def _has_significantly_higher_confidence(rules: ContingencyTables, references: ContingencyTables) -> Mask:
    """Whether the odds are at least twice the reference's, and the confidence three standard errors higher."""
    (hits, misses), (reference_hits, reference_misses) = (
        [cell + 0.5 for cell in counts.cells[:2]] for counts in (rules, references)
    )
    rate, size = reference_hits / (reference_hits + reference_misses), hits + misses
    has_double_odds = hits * reference_misses >= 2 * reference_hits * misses
    return has_double_odds & exceeds_binomial_mean(hits, size, rate, 3)
