"""The sums from which the correlations of column pairs follow, in each stratum of each confounder."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulerank.commands.find_simpson.specification import Bytes
from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.runtime import parallel_map

_ROWS_PER_CHUNK = 1 << 15


class MomentCounter(NamedTuple):
    pairs: Ints  # of column indices
    medians: list[float]  # of each column
    incomplete_columns: list[int]
    level_counts: list[int]  # of each confounder

    def sum_moments(
        self, columns: list[Floats], confounders: list[Bytes], weights: Ints | None, rows: Mask | slice
    ) -> tuple[Floats, ...]:
        """For each confounder: the count and sums of x, y, xx, yy and xy, by column pair and level."""
        row_indices = np.arange(len(columns[0]))[rows]
        chunks = np.split(row_indices, range(_ROWS_PER_CHUNK, len(row_indices), _ROWS_PER_CHUNK))
        moments: list[Any] = [0] * len(confounders)
        for chunk_moments in parallel_map(partial(self._sum_chunk, columns, confounders, weights), chunks):
            moments = [total + sums for total, sums in zip(moments, chunk_moments, strict=True)]
        return tuple(moments)

    def _sum_chunk(
        self, columns: list[Floats], confounders: list[Bytes], weights: Ints | None, rows: Ints
    ) -> list[Floats]:
        column_count = len(columns)
        values = np.column_stack([column[rows] for column in columns]) - self.medians
        is_known = np.isfinite(values)
        values[~is_known] = 0
        terms = np.column_stack([values, np.ones(len(rows)), is_known[:, self.incomplete_columns], values**2])
        # For each column, the index of the term that is 1 where the column is not missing.
        mask_terms = np.full(column_count, column_count)
        mask_terms[self.incomplete_columns] += 1 + np.arange(len(self.incomplete_columns))
        squares_start = terms.shape[1] - column_count
        x, y = self.pairs.T
        left = np.array([mask_terms[x], x, y, squares_start + x, squares_start + y, x])
        right = np.array([mask_terms[y], mask_terms[y], mask_terms[x], mask_terms[y], mask_terms[x], y])
        moments = []
        for all_codes, level_count in zip(confounders, self.level_counts, strict=True):
            codes, sums = all_codes[rows], []
            for level in range(level_count):
                level_rows = np.flatnonzero(codes == level)
                level_terms = terms.take(level_rows, axis=0)
                weighted = level_terms[:, :squares_start]
                if weights is not None:
                    weighted = weighted * weights[rows[level_rows], None]
                sums.append((level_terms.T @ weighted)[left, right])
            moments.append(np.stack(sums, axis=2))
        return moments
