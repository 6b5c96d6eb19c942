"""Families of rules, after Sahar (1999): one rating of `a => b` applies to every rule that extends it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from rulerank.errors import InputError, format_suggestions
from rulerank.model.ragged import Floats, Ints, Mask, RaggedArray
from rulerank.model.rule_syntax import Rule
from rulerank.preferences.ratings import Rating, normalize_item
from rulerank.ranking.lookup import compute_fingerprints
from rulerank.rulefile.columns import to_arrow
from rulerank.rulefile.file import RuleFile
from rulerank.stats.contingency import ContingencyTables
from rulerank.wording import format_count
lazy from rulerank.model.dataset import Dataset
lazy from rulerank.search.counting import count_rules

MAX_CONFIDENCE_DIFFERENCE = 0.1 + 1e-12  # for the scope 'similar'; a difference of 0.1 may round up


class RuleFamilies:
    """A rule's family is the rules in `file` whose antecedent and consequent are supersets of its sides."""

    def __init__(self, file: RuleFile, open_data: Callable[[], Dataset]) -> None:
        self.file, self._open_data = file, open_data
        self.sides, self.names = file.item_sets()
        self.counts = ContingencyTables(*file.counts())
        self._codes = {name: code for code, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.counts)

    def match_ratings(self, ratings: Sequence[Rating]) -> tuple[list[Rating], list[str]]:
        """Return the distinct ratings in the file's item spellings, and a note on those with unknown items."""
        spellings = {normalize_item(name): name for name in self.names}
        distinct: dict[tuple[str, Rule], Rating] = {}
        unmatched = []
        for rating in ratings:
            sides = [
                {item if item in self._codes else spellings.get(normalize_item(item), item) for item in side}
                for side in rating.rule
            ]
            if unknown := sorted(item for side in sides for item in side if item not in self._codes):
                unmatched.append((rating.line, unknown[0]))
                continue
            rule = Rule(*(tuple(sorted(side)) for side in sides))
            first = distinct.setdefault((rating.user, rule), rating._replace(rule=rule))
            if first.value != rating.value:
                raise InputError(
                    f"Lines {first.line} and {rating.line} of the ratings disagree about {rule}. "
                    "Remove one, or distinguish the raters in a column named user."
                )
        if not unmatched or not self.names:
            return list(distinct.values()), []
        line, item = unmatched[0]
        hint = format_suggestions(item, self.names)
        return list(distinct.values()), [
            f"ignored {format_count(len(unmatched), 'ratings')} of items that no rule has, "
            f"such as {item!r} on line {line}" + (f" ({hint})" if hint else "")
        ]

    def get_rule(self, row: int) -> Rule:
        return Rule(*(tuple(self.names[code] for code in side[row]) for side in self.sides))

    def find_members(self, rule: Rule) -> Ints:
        pairs = zip(self._item_rows, rule, strict=True)
        rows, *others = sorted(
            (item_rows[self._codes[item]] for item_rows, side in pairs for item in side), key=len
        )
        for other in others:
            rows = rows[other.take(np.searchsorted(other, rows), mode="clip") == rows]
        return rows.astype(np.int64)

    def find_rows(self, rule: Rule) -> Ints:
        """Return the rows of `rule`: one, unless it is missing from the file or duplicated."""
        order, hashes = self._fingerprint_index
        (rule_hash,) = compute_fingerprints(
            [RaggedArray.from_lists([sorted(self._codes[item] for item in side)]) for side in rule]
        )
        return np.sort(order[hashes.searchsorted(rule_hash) : hashes.searchsorted(rule_hash, "right")])

    @cached_property
    def _fingerprint_index(self) -> tuple[Ints, np.ndarray]:
        hashes = compute_fingerprints(self.sides)
        order = np.argsort(hashes)
        return order, hashes[order]

    @cached_property
    def _item_rows(self) -> list[RaggedArray]:
        return [side.transpose(len(self.names)) for side in self.sides]

    def find_first_rows(self, rules: Sequence[Rule]) -> Ints:
        """Return the first row of each rule, or -1."""
        return np.array([next(iter(self.find_rows(rule)), -1) for rule in rules], np.int64)

    def get_counts(self, rules: Sequence[Rule]) -> ContingencyTables:
        """Return the counts of `rules` from the file, or from the source data for rules that it lacks."""
        rows = self.find_first_rows(rules)
        columns = np.array(self.counts.take(rows).columns)
        if unmined := np.flatnonzero(rows < 0).tolist():
            data = self._open_data().materialize_items(self.names)
            antecedents, consequents = (
                RaggedArray.from_lists([data.codes[item] for item in rules[index][side]] for index in unmined)
                for side in (0, 1)
            )
            columns[:, unmined] = count_rules(data, antecedents, consequents)
        return ContingencyTables(*columns)

    def find_rows_in_scope(self, rating: Rating) -> Ints:
        """Return the rows to which `rating` applies."""
        if rating.scope == "rule":
            return self.find_rows(rating.rule)
        members = self.find_members(rating.rule)
        if rating.scope == "family" or not len(members):
            return members
        differences = _compute_confidence(self.counts.take(members)) - _compute_confidence(
            self.get_counts([rating.rule])
        )
        return members[np.abs(differences) <= MAX_CONFIDENCE_DIFFERENCE]

    @cached_property
    def ancestors(self) -> tuple[RaggedArray, Ints]:
        """For each rule, the ids of its ancestors `a => b`; and for each id, a * len(names) + b."""
        antecedents, consequents = self.sides
        repeated = antecedents.take(consequents.row_indices)
        pairs = repeated.codes.astype(np.int64) * len(self.names) + np.repeat(
            consequents.codes, repeated.sizes
        )
        encoded = to_arrow(pairs).dictionary_encode()
        ancestor_ids = np.array(encoded.indices.to_numpy(), np.int32)
        return RaggedArray(repeated.offsets[consequents.offsets], ancestor_ids), encoded.dictionary.to_numpy()


class RatingTally:
    """The order-independent effect of ratings. Direct overrides inherited, and positive overrides negative."""

    def __init__(
        self, families: RuleFamilies, ratings: Sequence[Rating], min_rating: float | None = None
    ) -> None:
        self._families, self._min_rating = families, min_rating
        self._direct, self._inherited = np.zeros((2, 2, len(families)), np.int32)  # negative, then positive
        for rating in ratings:
            self.add_rating(rating)

    def add_rating(self, rating: Rating, weight: int = 1) -> None:
        """A `weight` of -1 removes the rating."""
        label = int(rating.is_positive(self._min_rating))
        self._direct[label, self._families.find_rows(rating.rule)] += weight
        if rating.scope != "rule":
            self._inherited[label, self._families.find_rows_in_scope(rating)] += weight

    @property
    def is_rated(self) -> Mask:
        return np.logical_or(*self._direct)

    @property
    def is_settled(self) -> Mask:
        return self.is_rated | np.logical_or(*self._inherited)

    @property
    def is_dismissed(self) -> Mask:
        is_negative, is_positive = np.where(self.is_rated, self._direct > 0, self._inherited > 0)
        return is_negative & ~is_positive


def _compute_confidence(counts: ContingencyTables) -> Floats:
    with np.errstate(invalid="ignore"):
        return counts.n_both / counts.n_antecedent
