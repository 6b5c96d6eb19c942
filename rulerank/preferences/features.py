"""Features of the interest model: measures as standardised ranks, with higher being better."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from rulerank.measures.catalog import MEASURES
from rulerank.measures.evaluator import FormulaNamespace
from rulerank.model.ragged import Floats
from rulerank.ranking.columns import Scores
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.ranks import compute_average_ranks

LENGTH = "length"  # the number of items in a rule
_MAX_KNOTS = 129
_MAX_VALUE = 1e300  # replaces infinity, which JSON lacks

type Number = Annotated[float, Meta(gt=-1e100, lt=1e100)]  # sums of products of these stay finite


def is_count_measure(name: str) -> bool:
    return name in MEASURES and MEASURES[name].needs == "table"


def list_default_features() -> list[str]:
    """Return one contingency-table measure of each rank-equivalent group, and the rule length."""
    return [*(name for name in MEASURES if is_count_measure(name) and MEASURES[name].group == name), LENGTH]


def compute_count_keys(names: Sequence[str], counts: ContingencyTables) -> dict[str, Floats]:
    terms = FormulaNamespace.from_counts(counts)
    return {name: terms.evaluate(MEASURES[name].rank_formula) for name in names if is_count_measure(name)}


def compute_file_keys(name: str, scores: Scores) -> Floats:
    """Ignore the file's stored ranking, since the model may be applied to a file with another."""
    if name == LENGTH:
        return scores.rule_lengths.astype(np.float64)
    return replace(scores, file=scores.file.with_meta(ranking=None)).compute_rank_keys(name)


class RankScaler(Struct, frozen=True):
    """Maps a measure to its standardised rank among the training file's rules."""

    values: list[Annotated[float, Meta(ge=-_MAX_VALUE, le=_MAX_VALUE)]]
    ranks: list[Number]
    if_null: Number

    def __post_init__(self) -> None:
        if not (0 < len(self.values) == len(self.ranks) and all(a < b for a, b in pairwise(self.values))):
            raise ValueError("a scale needs ascending values, and a rank for each")

    @classmethod
    def fit(cls, keys: Floats) -> RankScaler:
        defined = np.sort(keys[~np.isnan(keys)].clip(-_MAX_VALUE, _MAX_VALUE))
        if not len(defined):
            return cls([0.0], [0.0], 0.0)
        ranks = -compute_average_ranks(defined)
        ranks = np.append(ranks, np.full(len(keys) - len(defined), median := np.median(ranks)))
        mean, deviation = ranks.mean(), ranks.std() or 1.0
        values, rows = np.unique(defined, return_index=True)
        if len(values) > _MAX_KNOTS:
            values = np.unique(defined[np.linspace(0, len(defined) - 1, _MAX_KNOTS).astype(int)])
            rows = np.searchsorted(defined, values)
        return cls(
            values.tolist(), ((ranks[rows] - mean) / deviation).tolist(), float((median - mean) / deviation)
        )

    def transform(self, keys: Floats) -> Floats:
        return np.where(
            np.isnan(keys), self.if_null, np.interp(keys, np.array(self.values, float), self.ranks)
        )
