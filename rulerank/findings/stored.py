"""The default list of rules whose data cannot be read again. `mine` computes it, and stores it in the file.

DEFAULT_RANK holds r for the r-th listed rule, -r for each rule that it stands for, and otherwise 0. The rest
is in the stage record.
"""

import math

import numpy as np
from msgspec import structs

from rulerank.errors import InputError
from rulerank.findings.baskets import score_by_phi
from rulerank.findings.candidates import Candidates, ListedRule
from rulerank.findings.reasons import format_observation, format_overall_rate
from rulerank.findings.screening import screen_rules
from rulerank.findings.selection import (
    DefaultList,
    ListOptions,
    build_gate,
    require_search_space,
    select_default_list,
    take_rules,
)
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Ints, Mask
from rulerank.ranking.greedy import iterate_greedily
from rulerank.ranking.pool import CandidatePool
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import DEFAULT_RANK
from rulerank.search.record import MineResult, StoredFinding

MAX_STORED_RULES = 100


def store_default_list(file: RuleFile, dataset: Dataset, record: MineResult) -> tuple[RuleFile, MineResult]:
    rules, dependencies, _ = select_default_list(file, dataset, ListOptions(MAX_STORED_RULES))
    ranks, findings = np.zeros(len(file), np.int16), []
    for rank, rule in enumerate(rules, 1):
        ranks[rule.similar_rows] = -rank
        n_entities = None if math.isnan(rule.n_entities) else int(rule.n_entities)
        findings.append(
            StoredFinding(rule.kind, float(rule.n_expected), n_entities, float(rule.log_p), rule.reason)
        )
    ranks[[rule.row for rule in rules]] = np.arange(1, len(rules) + 1)
    return file.with_columns({DEFAULT_RANK: ranks}), structs.replace(
        record, findings=findings, dependencies=dependencies
    )


def select_without_rows(file: RuleFile, options: ListOptions) -> DefaultList:
    """Return the stored rules that are still in `file` and meet `options`."""
    require_search_space(file)
    record = file.meta.get_result(MineResult) if file.meta.has_run(MineResult) else MineResult()
    if record.findings is None or DEFAULT_RANK not in file.columns:
        return _select_by_counts(file, options)
    ranks = file.column(DEFAULT_RANK)
    rows = np.flatnonzero((ranks > 0) & (ranks <= len(record.findings)))
    candidates = Candidates(
        CandidatePool(file.where_rows(rows), None), rows, np.ones(len(rows)), options.alpha
    )
    is_allowed = build_gate(candidates, options, checks_overlap=options.has_overlap_limit)
    rules: list[ListedRule] = []
    for index in np.argsort(ranks[rows], kind="stable").tolist():
        rank = int(ranks[rows[index]])
        kind, n_expected, n_entities, log_p, reason = structs.astuple(record.findings[rank - 1])
        if len(rules) < options.k and log_p <= candidates.log_alpha and is_allowed(index):
            numbers = n_expected, n_entities or math.nan, log_p
            rules.append(ListedRule(int(rows[index]), kind, *numbers, reason, np.flatnonzero(ranks == -rank)))
    notes = [f"took the list that mine stored with {len(file):,}"]
    if len(rules) < options.k and (len(rules) < len(record.findings) or len(rules) == MAX_STORED_RULES):
        notes.append("further rules can be judged only with the rows (--data)")
    return DefaultList(rules, record.dependencies or [], notes)


def _select_by_counts(file: RuleFile, options: ListOptions) -> DefaultList:
    """Format 1 stored only `productive_p`, so its rules are ranked by phi, and compared by their items."""
    if "productive_p" not in file.columns:
        raise InputError(
            "The default selection tests significance, and the file does not record its source data. "
            "Pass it with --data, or rank the rules untested with --by phi."
        )
    candidates = screen_rules(file, None, score_by_phi, options.alpha)
    pool, p_values = candidates.pool, candidates.pool.file.column("productive_p")
    log_p = candidates.correct_log_p(np.log(p_values.clip(1e-300)), np.arange(len(p_values)))
    n_expected = pool.counts[1] * (pool.counts[2] / pool.counts[3])

    def is_productive(rows: Ints) -> Mask:
        return (log_p[rows] <= candidates.log_alpha) & ~pool.has_redundant_condition(rows)

    def describe_rule(row: int, similar_rows: Ints) -> ListedRule:
        reason = f"{format_observation(candidates, row)}, {format_overall_rate(candidates, row)}."
        return ListedRule(row, "association", n_expected[row], math.nan, log_p[row], reason, similar_rows)

    steps = iterate_greedily(
        pool.build_default_ranker(candidates.scores),
        np.arange(len(log_p)),
        pool.build_overlap_predicate(*options.overlap_limit),
        is_eligible=is_productive,
        is_allowed=build_gate(candidates, options, checks_overlap=False),
    )
    note = (
        f"ranked {len(file):,} by phi and judged overlap by items, as simpler facts require the rows (--data)"
    )
    return DefaultList(
        take_rules(candidates, (describe_rule(*step) for step in steps), options.k), [], [note]
    )
