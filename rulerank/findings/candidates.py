"""The rules that may be listed, and the interface between the methods that list them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Literal, NamedTuple

import numpy as np

from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats, Ints
from rulerank.ranking.pool import CandidatePool
from rulerank.search.baseline import Baseline, Evidence
from rulerank.stats.corrections import adjust_layered

type Gate = Callable[[int], bool]  # whether a row may be listed; it is then taken to be listed


class ListedRule(NamedTuple):
    row: int
    kind: Literal["association", "interaction"]
    n_expected: float
    n_entities: float  # NaN without entities
    log_p: float  # corrected for the search
    reason: str
    similar_rows: Ints = np.zeros(0, np.int64)  # the rules that it stands for


@dataclass(frozen=True, eq=False)
class Candidates:
    """Rules that passed a screen, and that are significant if rows are independent."""

    pool: CandidatePool
    file_rows: Ints  # in the whole file
    scores: Floats
    alpha: float

    @property
    def dataset(self) -> Dataset:
        assert self.pool.dataset
        return self.pool.dataset

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.from_dataset(self.dataset, self.pool.data)

    @property
    def log_alpha(self) -> float:
        return math.log(self.alpha)

    def correct_log_p(self, log_p: Floats, rows: Ints) -> Floats:
        return correct_log_p(self.pool, log_p, rows)

    def evaluate_productivity(self, rows: Ints) -> Evidence:
        """Test `rows` against the baseline and their sub-rules. The p-values are corrected."""
        max_log_p = self.log_alpha - math.log(max(min(_weigh_search_space(self.pool), default=1), 1))
        evidence = self.baseline.evaluate_rules(
            *self.pool.get_sides(rows), is_productive=True, max_log_p=max_log_p
        )
        return evidence._replace(log_p=self.correct_log_p(evidence.log_p, rows))

    def get_items(self, row: int) -> list[list[str]]:
        """Return the names in the antecedent and in the consequent."""
        return [[self.pool.data.names[code] for code in side[row].tolist()] for side in self.pool.sides]


def correct_log_p(pool: CandidatePool, log_p: Floats, rows: Ints) -> Floats:
    return adjust_layered(log_p, _weigh_search_space(pool), pool.lengths[rows])


def _weigh_search_space(pool: CandidatePool) -> list[int]:
    """Return family sizes by which each length gets half the alpha of the one before. A pair is one test
    with its converse."""
    sizes = pool.file.meta.search_space or []
    total_weight = sum(0.5**index for index in range(len(sizes)))
    weighted = [size * 2**index * total_weight / len(sizes) for index, size in enumerate(sizes)]
    return [
        math.ceil(size / 2 if index == 0 and not pool.has_target else size)
        for index, size in enumerate(weighted)
    ]


def alternate_lists(lists: list[Iterator[ListedRule]]) -> Iterator[ListedRule]:
    """Take from each list in turn, until all are exhausted."""
    miss_count = 0
    for rules in cycle(lists):
        if rule := next(rules, None):
            miss_count = 0
            yield rule
        elif (miss_count := miss_count + 1) == len(lists):
            return
