"""Dependence between rated rules. Two rules are related if they extend the same `a => b`, or its converse."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from rulerank.model.ragged import Ints, Mask
from rulerank.model.rule_syntax import Rule


class Grouping(NamedTuple):
    related: Mask  # symmetric, with a true diagonal
    family_codes: Ints  # from 0, and equal for related rules; -1 for a rule that would join two families

    @property
    def family_count(self) -> int:
        return int(self.family_codes.max()) + 1


def group_rules(rules: Sequence[Rule]) -> Grouping:
    """Families overlap, so each is grown from an unrelated seed rule, and a rule related to two is omitted."""
    members: dict[frozenset[str], list[int]] = defaultdict(list)
    for index, rule in enumerate(rules):
        for pair in product(*rule):
            members[frozenset(pair)].append(index)
    related = np.eye(len(rules), dtype=bool)
    for indices in members.values():
        related[np.ix_(indices, indices)] = True
    codes, order = np.full(len(rules), -1), np.argsort(related.sum(1), kind="stable")
    for index in order:
        if codes[related[index]].max() < 0:
            codes[index] = codes.max() + 1
    for index in order:
        if len(adjacent := set(codes[related[index]].tolist()) - {-1}) == 1:
            codes[index] = adjacent.pop()
    return Grouping(related, codes)
