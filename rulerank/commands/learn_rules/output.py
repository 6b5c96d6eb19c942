"""The table and the stage record of a rule list."""

from itertools import chain

import numpy as np

from rulerank.commands.learn_rules.revision import Edit
from rulerank.model.ragged import RaggedArray
from rulerank.model.rule_syntax import Rule
from rulerank.rule_lists.labeled_data import LabeledData, ListRule, RowSample
from rulerank.rule_lists.record import EditRecord, RuleListResult, TheoryGaps
from rulerank.rule_lists.stored import build_list_table
from rulerank.rulefile.columns import encode_item_lists, to_arrow
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata, Ranking


def build_list_file(
    rules: list[ListRule], data: LabeledData, held_out: RowSample, violations: list[list[str]]
) -> RuleFile:
    decided, correct = np.stack(data.find_decided_rows(rules)), data.find_correct_rows(rules)
    table = build_list_table(rules, data).append_column("position", to_arrow(np.arange(len(rules)) + 1))
    for prefix, sample in (("n", data.full_sample), ("held", held_out)):
        table = table.append_column(f"{prefix}_decided", to_arrow(sample.count_each(decided, sample.rows)))
        table = table.append_column(f"{prefix}_right", to_arrow(sample.count_each(decided, correct)))
    names = sorted(set(chain(*violations)))
    codes = RaggedArray.from_lists(sorted(map(names.index, conditions)) for conditions in violations)
    return RuleFile.from_table(
        table.append_column("violating", encode_item_lists(codes, names)),
        Metadata(source=data.dataset.source, ranking=Ranking("position", descending=False)),
    )


def evaluate_list(
    rules: list[ListRule],
    data: LabeledData,
    training: RowSample,
    held_out: RowSample,
    violations: list[list[str]],
    theory_gaps: dict[str, TheoryGaps] | None,
    edits: list[EditRecord] | None,
    original_rules: list[ListRule] | None,
) -> RuleListResult:
    """Measure accuracy on `held_out`, or on `training` if no rows are held out."""
    sample = held_out if held_out.size else training
    majority_class = data.sort_classes(training, training.rows)[0]
    return RuleListResult(
        theory=theory_gaps,
        edits=edits,
        correct_count_before=sample.count_rows(data.find_correct_rows(original_rules))
        if original_rules
        else None,
        classes=data.classes,
        length=len(rules),
        default=rules[-1].consequent,
        held_out=bool(held_out.size),
        tested_count=sample.size,
        correct_count=sample.count_rows(data.find_correct_rows(rules)),
        majority_class=majority_class,
        majority_count=sample.count_rows(data.item_bits[majority_class]),
        violations=sum(map(len, violations)),
    )


def format_edit(edit: Edit) -> EditRecord:
    old, new = (
        str(Rule(tuple(sorted(rule.conditions)), (rule.consequent,))) if rule else None
        for rule in (edit.old, edit.new)
    )
    return EditRecord(edit.kind, old, new, edit.improvement)
