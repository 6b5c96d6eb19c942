"""Selection of the next rule to ask about."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rulerank.model.rule_syntax import Rule
from rulerank.preferences.families import RatingTally, RuleFamilies
from rulerank.preferences.ratings import Rating
from rulerank.stats.contingency import ContingencyTables

_MAX_EXAMPLES = 3


class CountedRule(NamedTuple):
    rule: Rule
    n_both: int
    n_antecedent: int
    n_consequent: int
    n_total: int


class Question(NamedTuple):
    subject: CountedRule
    unrated_member_count: int  # the longer rules of its family to which no rating applies
    similar_member_count: int  # those of them that `known` would drop
    examples: list[CountedRule]  # those with the highest support


def find_largest_family(
    families: RuleFamilies, tally: RatingTally, asked_rules: Collection[Rule], allow_unmined: bool
) -> Rule | None:
    """Return the ancestor of the most rules without a rating, if at least two. Ties go by item names."""
    ancestor_ids, pairs = families.ancestors
    sizes = ancestor_ids.count_codes(len(pairs), (~tally.is_settled).astype(np.int64))
    if not allow_unmined:
        sizes *= ancestor_ids.count_codes(len(pairs), (ancestor_ids.sizes == 1).astype(np.int64)) > 0
    candidates = np.flatnonzero(sizes > 1)
    for pair in pairs[candidates[np.lexsort((pairs[candidates], -sizes[candidates]))]]:
        rule = Rule(*((families.names[code],) for code in divmod(pair, len(families.names))))
        if rule not in asked_rules:
            return rule
    return None


def find_first_unrated(
    families: RuleFamilies, tally: RatingTally, asked_rules: Collection[Rule]
) -> Rule | None:
    rules = (families.get_rule(int(row)) for row in np.flatnonzero(~(tally.is_rated | tally.is_dismissed)))
    return next((rule for rule in rules if rule not in asked_rules), None)


def build_question(families: RuleFamilies, tally: RatingTally, rule: Rule) -> Question:
    is_unsettled = ~tally.is_settled
    is_unsettled[families.find_rows(rule)] = False
    members = families.find_members(rule)
    relatives = members[is_unsettled[members]]
    examples = relatives[np.argsort(-families.counts.n_both[relatives], kind="stable")[:_MAX_EXAMPLES]]
    return Question(
        _attach_counts(rule, families.get_counts([rule]), 0),
        len(relatives),
        int(is_unsettled[families.find_rows_in_scope(Rating(rule, "known"))].sum()),
        [_attach_counts(families.get_rule(row), families.counts, row) for row in examples],
    )


def _attach_counts(rule: Rule, counts: ContingencyTables, row: int) -> CountedRule:
    return CountedRule(rule, *(int(column[row]) for column in counts.columns))
