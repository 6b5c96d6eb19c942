"""Rules that state a known association in another form: its converse, inverse or contrapositive."""

from collections.abc import Mapping, Sequence

import numpy as np

from rulerank.beliefs.implication import Implications
from rulerank.knowledge.conditions import Conditions
from rulerank.knowledge.model import Knowledge
from rulerank.model.conditions import get_attributes
from rulerank.model.dataset import Dataset
from rulerank.model.items import get_negated_item, negate_item
from rulerank.model.ragged import Codes, Ints, Mask, RaggedArray
from rulerank.ranking.lookup import RuleLookup
from rulerank.search.subrules import get_immediate_subsets


def map_complements(names: Sequence[str], column_by_item: Mapping[str, str]) -> list[Codes]:
    """Return two maps of item codes, with -1 for none: to the negation, and to a binary column's other value."""
    values_by_column: dict[str, list[str]] = {}
    for item, column in column_by_item.items():
        values_by_column.setdefault(column, []).append(item)
    pairs = [values for values in values_by_column.values() if len(values) == 2]
    other_values = {first: second for pair in pairs for first, second in (pair, pair[::-1])}
    negations = {name: get_negated_item(name) or negate_item(name) for name in names}
    codes = {name: code for code, name in enumerate(names)}
    return [
        np.array([codes.get(complements.get(name, ""), -1) for name in names], np.int32)
        for complements in (negations, other_values)
    ]


def find_restatements(
    sides: Sequence[RaggedArray], known_sides: Sequence[RaggedArray], complements: Sequence[Codes]
) -> Ints:
    """Return the index of the known rule that each rule restates, or -1.

    That rule has the same items in any arrangement, or the complements of the consequent and of one condition.
    """
    antecedents, consequents = sides
    known_indices = RuleLookup(known_sides[0].union(known_sides[1])).find_rows(antecedents.union(consequents))
    lookup, owners = RuleLookup(*known_sides), antecedents.row_indices
    is_eligible = ((consequents.sizes == 1) & (known_indices < 0))[owners]
    padded_codes = np.pad(consequents.codes, (0, 1))  # the last consequent may be empty
    outcomes = padded_codes[consequents.offsets[owners]]
    for outcome_map in complements:
        flipped_outcomes = np.where(is_eligible, outcome_map[outcomes], -1)
        for condition_map in complements:
            flipped_conditions = condition_map[antecedents.codes]
            entries = np.flatnonzero((flipped_outcomes >= 0) & (flipped_conditions >= 0))
            if not len(entries):
                continue
            rules, inverse = np.unique(owners[entries], return_inverse=True)
            candidates = antecedents.take(rules)
            positions = candidates.offsets[inverse] + entries - antecedents.offsets[owners[entries]]
            contexts = get_immediate_subsets(candidates).take(positions)
            flipped = [
                RaggedArray.singletons(codes[entries]) for codes in (flipped_conditions, flipped_outcomes)
            ]
            for condition, outcome in (flipped, flipped[::-1]):
                np.maximum.at(
                    known_indices, owners[entries], lookup.find_rows(contexts.union(condition), outcome)
                )
    return known_indices


def find_belief_restatements(
    knowledge: Knowledge,
    conditions: Conditions,
    dataset: Dataset,
    sides: Sequence[RaggedArray],
    names: Sequence[str],
    is_candidate: Mask,
) -> Ints:
    """Return the index of a belief on the same attributes from which each rule follows in the rows, or -1.

    This finds what item names do not show, such as the converse of a belief about a term or a range.
    """
    belief_indices, rules = np.full(len(is_candidate), -1), np.flatnonzero(is_candidate)
    if not (knowledge.beliefs and len(rules)):
        return belief_indices
    attributes = get_attributes(names, dataset.source.map_columns(names))
    belief_attributes = [
        {conditions[name].attribute for side in belief.rule for name in side} for belief in knowledge.beliefs
    ]
    codes = {name: code for code, name in enumerate(sorted(set(attributes).union(*belief_attributes)))}
    lookup = RuleLookup(
        RaggedArray.from_lists(sorted(map(codes.__getitem__, each)) for each in belief_attributes)
    )
    itemsets = sides[0].take(rules).union(sides[1].take(rules))
    matches = lookup.find_rows(itemsets.recode(np.array([codes[name] for name in attributes], np.int32)))
    if (matches >= 0).any():
        implications = Implications(knowledge, dataset)
        for rule, belief_index in zip(rules[matches >= 0], matches[matches >= 0], strict=True):
            antecedent, consequent = ([names[code] for code in side[rule]] for side in sides)
            if implications.is_implied(antecedent, consequent):
                belief_indices[rule] = belief_index
    return belief_indices
