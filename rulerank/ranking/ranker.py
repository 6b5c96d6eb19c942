"""Top-k ordering of rows without a full sort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulerank.model.ragged import Floats, Ints, RaggedArray

_SAMPLE_STRIDE = 16


@dataclass(frozen=True, eq=False)
class Ranker:
    """Orders rows by descending key, with NaN last.

    Ties are broken by each of `tie_breakers`, descending, then by fewer items, then by item names.
    Without `tie_breakers` or `get_sides`, tied rows keep their order.
    """

    keys: Floats
    tie_breakers: Sequence[Ints] = ()
    get_sides: Callable[[Ints], list[RaggedArray]] | None = None

    def shortlist_rows(self, rows: Ints, k: int) -> Ints:
        """Return an ascending superset of the top `k` of `rows`, without reading any items."""
        return _select_top_with_ties(rows, [self._comparable_keys, *self.tie_breakers], k)

    def select_top_rows(self, rows: Ints, k: int) -> Ints:
        """Return the top `k` of the ascending `rows`, in rank order."""
        keys = self._comparable_keys
        if not self.tie_breakers or self.get_sides is None:
            rows = _select_top_with_ties(rows, [keys], k)
            return rows[np.argsort(-keys[rows], kind="stable")[:k]]
        rows = self.shortlist_rows(rows, k)
        sides = self.get_sides(rows)
        criteria: list[Any] = [values[rows].astype(float) for values in (keys, *self.tie_breakers)]
        criteria.append(-np.sum([side.sizes for side in sides], axis=0))
        kept = _select_top_with_ties(np.arange(len(rows)), criteria, k)
        codes = [column for side in sides for column in _to_padded_matrix(side.take(kept))]
        return rows[kept[np.lexsort([*codes[::-1], *(-values[kept] for values in criteria[::-1])])[:k]]]

    @cached_property
    def _comparable_keys(self) -> Floats:
        if self.keys.min(initial=0) > -np.inf:  # false if any key is NaN
            return self.keys
        return replace_nan_with_lowest(self.keys)


def replace_nan_with_lowest(keys: Floats) -> Floats:
    """Return a copy that compares in rank order: NaN becomes -inf, and -inf the lowest finite float."""
    return np.nan_to_num(keys, nan=-np.inf, posinf=np.inf)


def _select_top_with_ties(rows: Ints, criteria: Sequence[Floats | Ints], k: int) -> Ints:
    """Return the top `k` rows in lexicographic order of `criteria`, and all that tie with the k-th."""
    if len(rows) <= k:
        return rows
    if len(rows) > 4 * _SAMPLE_STRIDE * k:  # the k-th value of a sample is a lower bound on that of all rows
        lower_bound = np.sort(criteria[0][rows[::_SAMPLE_STRIDE]])[-k]
        rows = rows[(criteria[0] >= lower_bound)[rows]]
    accepted: list[Ints] = []
    for criterion in criteria:
        values = criterion[rows]
        threshold = np.partition(values, len(values) - k)[len(values) - k]
        accepted.append(rows[values > threshold])
        rows, k = rows[values == threshold], k - len(accepted[-1])
    return np.sort(np.concatenate([*accepted, rows]))


def _to_padded_matrix(sets: RaggedArray) -> Ints:
    """Return a matrix whose row j holds the j-th code of each set, or -1."""
    owners = sets.row_indices
    matrix = np.full((sets.sizes.max(initial=0), len(sets)), -1)
    matrix[np.arange(len(owners)) - sets.offsets[owners], owners] = sets.codes
    return matrix
