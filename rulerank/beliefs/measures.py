"""The unexpectedness measures Usup, Uconf and Ustr, and the order of rules by them."""

from collections.abc import Sequence

import numpy as np

from rulerank.beliefs.settings import WEIGHT_SCALE
from rulerank.model.ragged import Floats, Ints, RaggedArray
from rulerank.ranking.ranker import Ranker

RANKING_MEASURES = ("ustr", "uconf", "usup")  # in order of precedence


def compute_measures(weights: Ints, n_both: Ints, n_cases: Ints, transaction_count: int) -> dict[str, Floats]:
    """Uconf and Ustr are rounded to the precision of a weight, so that equal ratios tie."""
    violations = weights / WEIGHT_SCALE
    with np.errstate(invalid="ignore"):
        uconf, ustr = (violations / n_cases).round(12), (violations / n_both).round(12)
    return {"usup": violations / transaction_count, "uconf": uconf, "ustr": ustr}


def rank_rules(
    keys: Sequence[Floats | Ints], antecedents: RaggedArray, consequents: RaggedArray, k: int
) -> Ints:
    """Return the indices of the top `k` rules: by each key descending, then by length, then by item names."""
    primary_key, *other_keys = (key.astype(np.float64) for key in keys)
    # Non-negative floats have the same order as their bit patterns.
    tie_breakers: list[Ints] = [key.view(np.int64) for key in other_keys]
    ranker = Ranker(primary_key, tie_breakers, lambda rows: [antecedents.take(rows), consequents.take(rows)])
    return ranker.select_top_rows(np.arange(len(antecedents)), k)
