"""The conditions allowed for each class: by declared directions, else by the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rulerank.knowledge.directions import MonotonicConstraint
from rulerank.model.ragged import Mask
from rulerank.rule_lists.candidates import CandidateConditions
from rulerank.rule_lists.labeled_data import LabeledData, ListRule, RowSample


@dataclass(frozen=True)
class Constraints:
    data: LabeledData
    training: RowSample | None  # None if only declared directions apply
    declared: Mapping[str, Mapping[str, MonotonicConstraint]]  # by class, then by column

    def is_allowed(self, candidates: CandidateConditions, label: str) -> Mask:
        allowed = np.ones(len(candidates.names), bool)
        if sample := self.training:
            class_bits = self.data.item_bits[label]
            positives = sample.count_each(candidates.bits, class_bits)
            covered = sample.count_each(candidates.bits, sample.rows)
            allowed = positives * sample.size > sample.count_rows(class_bits) * covered  # gain > 0, exactly
        if declared := self.declared.get(label):
            for index, name in enumerate(candidates.names):
                if constraint := declared.get(self.data.get_column(name)):
                    allowed[index] = constraint.is_allowed(name, strict=True)
        return allowed

    def find_violations(self, rule: ListRule) -> list[str]:
        if not rule.conditions:
            return []
        names = sorted(rule.conditions)
        conditions = CandidateConditions(names, np.stack([self.data.item_bits[name] for name in names]))
        return conditions.take(~self.is_allowed(conditions, rule.consequent)).names
