"""Distances between each rule and the others (after Dong and Li, Gago and Bento, and Zhong).

With M items in the data, two rules are 1 apart for each item that only one of them has, (M - 1)/M**2 for
each that only one antecedent has, and 1/M**2 for each that only one consequent has.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulerank.kernels import distances as kernel
from rulerank.model.ragged import Floats, Ints, RaggedArray, compute_offsets
from rulerank.runtime import parallel_map, report_progress

type _Comparison = Callable[[Ints], Floats]  # rule indices -> the means of distance**power and of distance

MAX_EXACT_RULES = 20_000  # for the peculiarity factor
_MIN_SAMPLE_SIZE = 1_000
_BATCH_SIZE = 1 << 12
_MAX_DENSE_CELLS = 1 << 20  # items times sampled rules


@dataclass(frozen=True, eq=False)
class RuleSpace:
    antecedents: RaggedArray
    consequents: RaggedArray
    item_count: int  # M, greater than every item code

    def compute_mean_distances(self) -> Floats:
        """Return the mean distance to the other rules."""
        with np.errstate(invalid="ignore"):
            return self._summed_distances / (len(self.antecedents) - 1) / self._unit

    def compute_peculiarity_factors(self, power: float) -> Floats:
        """Return the sum of distance**power over the other rules.

        Above MAX_EXACT_RULES rules it is estimated from a fixed sample. The exact mean distance serves as a
        control variate, which removes most of the sampling error.
        """
        if (n := len(self.antecedents)) < 2:
            return np.zeros(n)
        size = min(n, max(MAX_EXACT_RULES**2 // n, _MIN_SAMPLE_SIZE))
        sample = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
        is_dense = self.item_count * size <= _MAX_DENSE_CELLS and math.prod(self._difference_shape) <= 1 << 16
        compute_means = (self._build_dense_comparison if is_dense else self._build_sparse_comparison)(
            sample, power
        )
        tasks = (np.arange(start, min(start + _BATCH_SIZE, n)) for start in range(0, n, _BATCH_SIZE))
        batches = []
        for batch in parallel_map(compute_means, tasks):
            batches.append(batch)
            report_progress("Comparing rules", len(batches) * _BATCH_SIZE / n)
        powered_means, linear_means = np.hstack(batches)
        if size < n:
            powered_means *= (self._summed_distances / n / np.maximum(linear_means, 1)) ** power
        return n * powered_means / self._unit**power

    def compute_neighbourhoods(self, confidence: Floats, radius: float) -> tuple[Ints, Floats]:
        """Return the number of other rules within `radius` (< 2), and the unexpectedness of each confidence.

        Unexpectedness is the distance from the neighbours' mean confidence, minus their standard deviation.
        """
        keys = np.random.default_rng(0).integers(-(2**63), 2**63, size=self.item_count)
        hashes = _sum_per_set(self.antecedents, keys) + _sum_per_set(self.consequents, keys)
        order = np.argsort(hashes, kind="stable")
        distinct, starts = np.unique(hashes[order], return_index=True)
        itemsets = self.antecedents.take(order[starts]).union(self.consequents.take(order[starts]))
        owners, groups = itemsets.row_indices, np.arange(len(distinct))
        subset_hashes = distinct[owners] - keys[itemsets.codes]
        subsets = np.searchsorted(distinct, subset_hashes).clip(max=len(distinct) - 1)
        nested = np.column_stack([owners, subsets, itemsets.codes])[distinct[subsets] == subset_hashes]
        pairs = np.vstack([np.column_stack([groups, groups, np.full_like(groups, -1)]), nested])
        consequents = self.consequents.take(order)
        sums = np.empty((len(order), 3))
        sums[order] = kernel.sum_neighbor_differences(
            pairs,
            np.append(starts, len(order)),
            consequents.offsets,
            consequents.codes,
            confidence[order],
            self._weights,
            radius * self._unit * (1 + 1e-15),
        )
        count, deviations, squares = sums.T
        with np.errstate(invalid="ignore"):
            mean = deviations / count
            variance = np.maximum(squares / count - mean**2, 0)
            return count.astype(np.int64), np.abs(mean) - np.sqrt(variance)

    @property
    def _unit(self) -> float:
        """Distances are stored as integer multiples of 1/M**2, so that equal distances compare equal."""
        return float(self.item_count) ** 2

    @property
    def _weights(self) -> Floats:
        return np.array([self._unit, self.item_count - 1, 1])

    @cached_property
    def _difference_shape(self) -> tuple[int, ...]:
        """Exclusive bounds on the number of differing items in two itemsets, antecedents and consequents."""
        left, right = int(self.antecedents.sizes.max()), int(self.consequents.sizes.max())
        return tuple(2 * length + 1 for length in (left + right, left, right))

    def _build_sparse_comparison(self, sample: Ints, power: float) -> _Comparison:
        """Visit only the rules of `sample` that share an item, through an inverted index."""
        weights, others = np.repeat(self._weights, self.item_count), self._encode_features(sample)
        inverted_index = others.transpose(len(weights))
        # bincount returns integers if its input is empty.
        masses = np.bincount(others.row_indices, weights[others.codes], len(sample)).astype(float)
        sizes = np.unique(masses, return_inverse=True)
        kernel_arguments = weights, inverted_index.offsets, inverted_index.codes, *sizes, power

        def compute_means(rows: Ints) -> Floats:
            features = self._encode_features(rows)
            return kernel.compute_mean_distances(features.offsets, features.codes, *kernel_arguments)

        return compute_means

    def _build_dense_comparison(self, sample: Ints, power: float) -> _Comparison:
        """Pack the three counts of differing items into 16 bits, which index a table of all distances."""
        shape = self._difference_shape
        distances = self._weights @ np.indices(shape).reshape(3, -1)
        values = np.column_stack([distances**power, distances])
        strides = np.repeat([shape[1] * shape[2], shape[2], 1], self.item_count).astype(np.uint16)
        others = self._encode_features(sample)
        initial_codes = np.bincount(others.row_indices, strides[others.codes], len(sample)).astype(np.uint16)
        # A feature adds a difference from the rules that lack it, and removes one from those that have it.
        increments = np.repeat(np.pad(strides, (0, 1))[:, None], len(sample), axis=1)
        increments[others.codes, others.row_indices] = -strides[others.codes]

        def compute_means(rows: Ints) -> Floats:
            features = self._encode_features(rows)
            sums = kernel.sum_distance_values(
                features.offsets, features.codes, increments, initial_codes, values
            )
            return sums / len(sample)

        return compute_means

    def _encode_features(self, rows: Ints) -> RaggedArray:
        """Encode each rule as its item codes, its antecedent's codes + M, and its consequent's codes + 2M."""
        left, right = self.antecedents.take(rows), self.consequents.take(rows)
        features = left.union(right)
        for shift, side in enumerate((left, right), 1):
            features = features.concatenate_rows(
                RaggedArray(side.offsets, side.codes + shift * self.item_count)
            )
        return features

    @cached_property
    def _summed_distances(self) -> Floats:
        """Each item adds the number of rules that differ from this rule in containing it."""

        def count_differences(*sides: RaggedArray) -> Ints:
            item_counts = np.sum([side.count_codes(self.item_count) for side in sides], axis=0)
            return item_counts.sum() + np.sum(
                [_sum_per_set(side, len(side) - 2 * item_counts) for side in sides], axis=0
            )

        left, right = self.antecedents, self.consequents
        itemset_weight, antecedent_weight, consequent_weight = self._weights
        return (
            itemset_weight * count_differences(left, right)
            + antecedent_weight * count_differences(left)
            + consequent_weight * count_differences(right)
        )


def _sum_per_set(sets: RaggedArray, values: Ints) -> Ints:
    """Return the sum of `values` over the codes of each set, modulo 2**64."""
    return np.diff(compute_offsets(values[sets.codes])[sets.offsets])
