"""The default list of a rule file: the choice of method, the constraints, and the output columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulerank.errors import InputError
from rulerank.findings.baskets import list_basket_rules, score_by_phi
from rulerank.findings.candidates import Candidates, Gate, ListedRule
from rulerank.findings.screening import screen_rules
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats
from rulerank.model.read_options import get_entity_column
from rulerank.ranking.pool import DEFAULT_MAX_OVERLAP, CandidatePool
from rulerank.rulefile.columns import to_arrow, to_string_array
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import DEFAULT_RANK, Ranking
lazy from rulerank.findings.columns import ColumnModel
lazy from rulerank.findings.drivers import list_drivers, score_target_rules
lazy from rulerank.findings.sequences import list_time_rules, screen_time_rules
lazy from rulerank.findings.tables import list_table_rules, score_table_rules
lazy from rulerank.structure.discovery import find_structure

DEFAULT_ALPHA = 0.05

type BeliefTest = Callable[[Sequence[str], Sequence[str]], bool]  # whether a rule with these sides is implied


@dataclass(frozen=True)
class ListOptions:
    k: int
    alpha: float = DEFAULT_ALPHA
    overlap: str | None = None  # a kind that the user chose
    max_overlap: float | None = None
    max_per_consequent: int | None = None
    is_implied: BeliefTest | None = None

    @property
    def overlap_limit(self) -> tuple[str, float]:
        limit = DEFAULT_MAX_OVERLAP if self.max_overlap is None else self.max_overlap
        return self.overlap or "containment", limit

    @property
    def has_overlap_limit(self) -> bool:
        return self.overlap is not None or self.max_overlap is not None


class DefaultList(NamedTuple):
    rules: list[ListedRule]  # with the row indices of the whole file
    dependencies: list[str]
    notes: list[str]


def select_default_list(file: RuleFile, dataset: Dataset, options: ListOptions) -> DefaultList:
    require_search_space(file)
    if dataset.source.is_table and not dataset.visits:
        return _select_in_table(file, dataset, options)
    if dataset.visits:
        candidates, basis = screen_time_rules(file, dataset, options.alpha), "each entity's own habits"
        gate = build_gate(candidates, options, checks_overlap=False)
        rules = list_time_rules(candidates, dataset.visits, *options.overlap_limit, gate)
    else:
        candidates = screen_rules(file, dataset, score_by_phi, options.alpha)
        basis = "basket size and classes" if dataset.transactions.ancestors else "basket size"
        gate = build_gate(candidates, options, checks_overlap=False)
        rules = list_basket_rules(candidates, *options.overlap_limit, gate)
    return DefaultList(take_rules(candidates, rules, options.k), [], [f"judged {len(file):,} given {basis}"])


def _select_in_table(file: RuleFile, dataset: Dataset, options: ListOptions) -> DefaultList:
    structure = find_structure(dataset)
    get_model = cache(lambda data: ColumnModel(dataset, data, structure))

    def score_rules(pool: CandidatePool) -> Floats:
        if dataset.target:
            return score_target_rules(pool, get_model(pool.data))
        return score_table_rules(pool, get_model(pool.data), options.alpha)

    candidates = screen_rules(file, dataset, score_rules, options.alpha)
    list_rules = list_drivers if dataset.target else list_table_rules
    gate = build_gate(candidates, options, checks_overlap=options.has_overlap_limit)
    rules = take_rules(candidates, list_rules(candidates, get_model(candidates.pool.data), gate), options.k)
    targets = set(dataset.source.map_columns(dataset.target).values())
    frequent = structure.filter_items(file.source.attributes)  # a rule file names no rarer item
    sentences = [
        dependency.sentence
        for dependency in frequent.dependencies
        if not targets or not targets.isdisjoint(dependency.columns)  # only those affect drivers
    ]
    basis = "the drivers above them" if dataset.target else "the other columns"
    return DefaultList(rules, sentences, [f"judged {len(file):,} given {basis}"])


def require_search_space(file: RuleFile) -> None:
    if file.meta.search_space is None:
        raise InputError(
            "The default selection tests significance, and the file does not record how many rules were "
            "searched. Mine the rules again, or rank them untested with --by phi. In Python, "
            "`rules.with_rows(frame)` restores the metadata of a derived frame."
        )


def build_gate(candidates: Candidates, options: ListOptions, *, checks_overlap: bool) -> Gate:
    """Return the test of the constraints that the user added."""
    listed_rows: list[int] = []
    consequent_counts: Counter[tuple[str, ...]] = Counter()
    get_predicate = cache(lambda: candidates.pool.build_overlap_predicate(*options.overlap_limit))

    def is_allowed(row: int) -> bool:
        antecedent, consequent = candidates.get_items(row)
        if (
            consequent_counts[tuple(consequent)] == options.max_per_consequent
            or (options.is_implied and options.is_implied(antecedent, consequent))
            or (checks_overlap and any(get_predicate()(other, np.array([row]))[0] for other in listed_rows))
        ):
            return False
        listed_rows.append(row)
        consequent_counts[tuple(consequent)] += 1
        return True

    return is_allowed


def take_rules(candidates: Candidates, rules: Iterator[ListedRule], k: int) -> list[ListedRule]:
    """Return the first `k`, with the row indices of the whole file."""
    rows = candidates.file_rows
    return [
        rule._replace(row=int(rows[rule.row]), similar_rows=rows[rule.similar_rows])
        for rule in islice(rules, k if len(rows) else 0)
    ]


def build_list_file(file: RuleFile, rules: Sequence[ListedRule]) -> RuleFile:
    listed = file.take(np.array([rule.row for rule in rules], np.int64)).without_columns([DEFAULT_RANK])
    columns = {
        "phi": score_by_phi(CandidatePool(listed, None)),
        "finding": to_string_array([rule.kind for rule in rules]),
        "n_expected": np.array([rule.n_expected for rule in rules], float),
    }
    if get_entity_column(file.source.options):
        entity_counts = np.array([rule.n_entities for rule in rules], float)
        columns["n_entities"] = to_arrow(entity_counts).cast(pa.int64())
    columns["similar"] = np.array([len(rule.similar_rows) for rule in rules], np.int64)
    columns["reason"] = to_string_array([rule.reason for rule in rules])
    columns["position"] = np.arange(1, len(rules) + 1)
    return listed.with_columns(columns).with_meta(ranking=Ranking("position", descending=False))
