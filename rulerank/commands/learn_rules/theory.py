"""Expansion of the user's rules to items: classes, terms and intermediate conclusions are substituted."""

import math
from collections.abc import Container, Iterable, Mapping
from functools import cache
from itertools import chain, product

from rulerank.errors import InputError, LimitError
from rulerank.knowledge.conditions import Conditions
from rulerank.knowledge.model import Knowledge, Term, Trapezoid, locate_errors
from rulerank.model.conditions import format_interval_item
from rulerank.model.items import Interval, format_value_item, get_negated_item, negate_item
from rulerank.model.rule_syntax import Rule
from rulerank.rule_lists.candidates import remove_implied_bounds
from rulerank.rule_lists.labeled_data import LabeledData, ListRule, RowSample
from rulerank.rule_lists.record import TheoryGaps

MAX_CONJUNCTIONS = 10_000
type Disjunction = list[tuple[str, ...]]  # of conjunctions of items: disjunctive normal form


class TheoryExpander:
    """`knowledge` must be bound to the dataset of `data`."""

    def __init__(self, knowledge: Knowledge, conditions: Conditions, data: LabeledData) -> None:
        self._knowledge, self._conditions, self._data = knowledge, conditions, data
        self._terms = {format_value_item(term.column, term.name): term for term in knowledge.terms}
        self._expand_name = cache(self._expand_name_uncached)

    def expand_rule(self, rule: Rule, location: str) -> list[ListRule]:
        """Return a rule for each conjunction of the expanded antecedent, in file order."""
        data = self._data
        with locate_errors(self._knowledge.origin, location):
            if not (label := data.resolve_class(rule.consequent[0])):
                raise InputError(
                    f"Consequent {rule.consequent[0]!r} is not a target class. Use {' or '.join(data.classes[:8])}."
                )
            conjunctions = _build_and(map(self._expand_name, rule.antecedent))
            items, target = set(chain(*conjunctions)), data.get_column(label)
            if on_target := [item for item in items if data.get_column(item) == target]:
                raise InputError(
                    f"Condition {min(on_target)!r} references the target {target!r}. "
                    "Remove it from the antecedent."
                )
        data.load_items(items)
        return [ListRule(remove_implied_bounds(conjunction, data), label) for conjunction in conjunctions]

    def _expand_name_uncached(self, name: str) -> Disjunction:
        if positive := get_negated_item(name):
            if (expansion := self._expand_name(positive)) == [(positive,)]:
                return [(name,)]
            return _build_and(
                [(get_negated_item(item) or negate_item(item),) for item in items] for items in expansion
            )
        is_item = name in self._data.dataset.transactions.codes
        if name in self._knowledge.classes:
            members = map(self._expand_name, self._knowledge.classes[name])
            return _build_or([[(name,)] if is_item else [], *members])
        if name in self._terms:
            return self._expand_term(self._terms[name])
        proofs = [antecedent for antecedent, consequent in self._knowledge.theory if consequent == (name,)]
        if is_item or not proofs or self._data.get_column(name) != name:
            return [(name,)]
        return _build_or(_build_and(map(self._expand_name, antecedent)) for antecedent in proofs)

    def _expand_term(self, term: Term) -> Disjunction:
        """Return the values where the membership degree of `term` is at least 0.5."""
        shape = term.shape
        if isinstance(shape, Mapping):
            values = [value for value, degree in shape.items() if degree >= 0.5]
            return _build_or(self._expand_name(self._conditions[value].name) for value in values)
        if not isinstance(shape, Trapezoid):
            raise InputError(
                f"{term.column}={term.name} is a direction, not a condition. Compare with a number."
            )
        interval = Interval((shape.a + shape.b) / 2, (shape.c + shape.d) / 2, includes_high=True)
        return [(format_interval_item(term.column, interval),)]


def expand_rule_list(
    knowledge: Knowledge, expander: TheoryExpander, data: LabeledData, sample: RowSample
) -> list[ListRule]:
    """Return the user's [rule_list]. Without a default rule, uncovered rows get their majority class."""
    if not knowledge.rule_list:
        raise InputError(f'{knowledge.origin} has no [rule_list] to revise. Add one: rules = ["a, b => c"].')
    rules = []
    for number, rule in enumerate(knowledge.rule_list, 1):
        rules += expander.expand_rule(rule, f"rule_list rule {number}")
    return _complete_list(rules, data, sample)


def explain_classes(
    knowledge: Knowledge, expander: TheoryExpander, data: LabeledData, sample: RowSample
) -> tuple[list[ListRule], dict[str, TheoryGaps]]:
    """Return, as rules, the first proof of each row whose class the theory concludes.

    Also return, for each such class, its rows without a proof and the other rows with one.
    """
    proofs: dict[str, list[ListRule]] = {}
    for number, rule in enumerate(knowledge.theory, 1):
        if label := data.resolve_class(rule.consequent[0]):
            proofs.setdefault(label, []).extend(expander.expand_rule(rule, f"theory rule {number}"))
    if not proofs:
        raise InputError(
            f"No rule under [theory] in {knowledge.origin} concludes {' or '.join(data.classes[:8])}. Add one."
        )
    rules, gaps = [], {}
    for label, class_proofs in proofs.items():
        class_bits, unproved, used = data.item_bits[label], data.full_sample.rows, []
        for proof in class_proofs:
            covered = data.find_covered_rows(proof.conditions)
            if sample.count_rows(covered & class_bits & unproved):
                used.append(proof)
            unproved = unproved & ~covered
        antecedents = [set(proof.conditions) for proof in used]
        rules += [
            proof
            for proof, antecedent in zip(used, antecedents, strict=True)
            if not any(other < antecedent for other in antecedents)
        ]
        gaps[label] = TheoryGaps(
            unexplained=sample.count_rows(class_bits & unproved),
            contrary=sample.count_rows(~class_bits & ~unproved),
        )
    return _complete_list(rules, data, sample, proved_classes=proofs), gaps


def _complete_list(
    rules: list[ListRule], data: LabeledData, sample: RowSample, proved_classes: Container[str] = ()
) -> list[ListRule]:
    """Truncate `rules` after the first unconditional rule, or append one.

    It predicts the majority class of the uncovered rows, outside `proved_classes` if possible.
    """
    for index, rule in enumerate(rules):
        if not rule.conditions:
            return rules[: index + 1]
    uncovered = data.find_remaining_rows([*rules, ListRule((), "")])[-1]
    return [*rules, ListRule((), min(data.sort_classes(sample, uncovered), key=proved_classes.__contains__))]


def _build_and(operands: Iterable[Disjunction]) -> Disjunction:
    factors = list(operands)
    _check_conjunction_count(math.prod(map(len, factors)))
    return _build_or([[tuple(dict.fromkeys(chain(*conjunctions))) for conjunctions in product(*factors)]])


def _build_or(operands: Iterable[Disjunction]) -> Disjunction:
    conjunctions = list(dict.fromkeys(chain(*operands)))
    _check_conjunction_count(len(conjunctions))
    return conjunctions


def _check_conjunction_count(count: int) -> None:
    if count > MAX_CONJUNCTIONS:
        raise LimitError(
            f"A rule of the knowledge file expands to over {MAX_CONJUNCTIONS:,} conjunctions. "
            "Use fewer classes and intermediate conclusions in one rule."
        )
