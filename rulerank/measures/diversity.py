"""Measures of a summary: the 16 diversity measures of Hilderman and Hamilton, and measures of surprise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulerank.model.ragged import Floats
from rulerank.stats.information import compute_entropy, compute_kl_divergence


class GroupDistribution:
    """The m non-empty groups of a summary: sizes n in ascending order, proportions p, and q = 1/m."""

    def __init__(self, sizes: Floats) -> None:
        self.n = np.sort(sizes[sizes > 0])
        self.m, self.total = len(self.n), self.n.sum()
        self.p, self.q = self.n / self.total, 1 / self.m

    @cached_property
    def entropy(self) -> float:
        return compute_entropy(self.p)

    @cached_property
    def distance(self) -> float:
        return float(np.abs(self.p - self.q).sum())

    @property
    def ranks(self) -> Floats:
        return np.arange(1.0, self.m + 1)


@dataclass(frozen=True)
class Diversity:
    name: str
    formula: str  # for display; log is to base 2
    higher_is_better: bool  # whether higher is further from uniform
    compute: Callable[[GroupDistribution], Any]  # NaN where undefined


_DECLARED = [
    Diversity(
        "variance",
        "Σ(p − q)² / (m − 1)",
        True,
        lambda s: ((s.p - s.q) ** 2).sum() / (s.m - 1) if s.m > 1 else np.nan,
    ),
    Diversity("simpson", "Σp²", True, lambda s: (s.p**2).sum()),
    Diversity("shannon", "H(p)", False, lambda s: s.entropy),
    Diversity("total", "m·H(p)", False, lambda s: s.m * s.entropy),
    Diversity("max", "log m", False, lambda s: np.log2(s.m)),
    Diversity(
        "mcintosh",
        "(N − √Σn²) / (N − √N)",
        False,
        lambda s: (s.total - np.sqrt((s.n**2).sum())) / (s.total - s.total**0.5) if s.total > 1 else np.nan,
    ),
    Diversity("lorenz", "q·Σ(m − i + 1)·pᵢ, p ascending", False, lambda s: s.q * (s.ranks[::-1] * s.p).sum()),
    Diversity(
        "gini",
        "(q/2)·ΣΣ abs(pᵢ − pⱼ)",
        True,
        lambda s: s.q * ((2 * s.ranks - s.m - 1) * s.n).sum() / s.total,
    ),
    Diversity("berger", "max p", True, lambda s: s.p[-1]),
    Diversity("schutz", "Σ abs(p − q) / 2", True, lambda s: s.distance / 2),
    Diversity("bray", "Σ min(n, N/m) / N", False, lambda s: np.minimum(s.p, s.q).sum()),
    Diversity("whittaker", "1 − Σ abs(p − q) / 2", False, lambda s: 1 - s.distance / 2),
    Diversity(
        "kullback", "log m − Σp·log(p/q)", False, lambda s: np.log2(s.m) - (s.p * np.log2(s.p / s.q)).sum()
    ),
    Diversity(
        "macarthur",
        "H((p + q)/2) − (H(p) + log m)/2",
        True,
        lambda s: max(compute_entropy((s.p + s.q) / 2) - (s.entropy + np.log2(s.m)) / 2, 0),
    ),
    Diversity(
        "theil",
        "Σ abs(p·log p − q·log q)",
        True,
        lambda s: np.abs(s.p * np.log2(s.p) - s.q * np.log2(s.q)).sum(),
    ),
    Diversity("atkinson", "1 − Π(p/q)^q", True, lambda s: max(1 - np.exp(np.log(s.p / s.q).mean()), 0)),
]
DIVERSITY_MEASURES = {measure.name: measure for measure in _DECLARED}


def _compute_surprise(p: Floats, e: Floats) -> float:
    with np.errstate(divide="ignore"):
        return max(compute_kl_divergence(p, e), 0)


# Distances between the observed proportions p of all groups, including empty ones, and the expected ones e.
SURPRISE_MEASURES: dict[str, Callable[[Floats, Floats], Any]] = {
    "surprise": _compute_surprise,
    "surprise_distance": lambda p, e: np.abs(p - e).sum() / 2,
    "surprise_variance": lambda p, e: ((p - e) ** 2).sum() / (np.count_nonzero(p) - 1),
}
SUMMARY_MEASURES = (*DIVERSITY_MEASURES, *SURPRISE_MEASURES, "conciseness", "peculiarity")


def is_lower_better(name: str) -> bool:
    """`name` may be any column of a file of summaries."""
    return name == "groups" or (name in DIVERSITY_MEASURES and not DIVERSITY_MEASURES[name].higher_is_better)
