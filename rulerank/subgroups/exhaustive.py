"""Level-wise branch and bound over every conjunction, within a budget.

Features are added in ascending order of their number of conditions. The last condition of a conjunction is
found by a scan, so the intervals of the feature that has the most are never enumerated.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.model.row_arrays import map_rows, persist
from rulerank.runtime import report_progress
from rulerank.subgroups.pool import SubgroupPool
from rulerank.subgroups.scanner import TOLERANCE, Objective, Parents, Scanner, append_conditions

_SAMPLE_SIZE = 8  # parents of each length, for the estimate of the cost
_MAX_OVERRUN = 4  # the factor by which the cost may exceed the budget, if the estimate was too low
_MAX_PARENTS = 4_000_000  # of one length; it bounds memory
_PARENT_OVERHEAD = 2000  # steps


def _compute_potentials(statistics: Floats, objective: Objective) -> Floats:
    """No subset's sum exceeds that of the positive values. By the Cauchy-Schwarz inequality, no subset's
    squared shift exceeds the sum of their squares."""
    potentials = np.maximum(statistics, 0)
    if objective == "shift":
        divisors = np.maximum(potentials[:, 0], 1e-300)
        potentials[:, 1] *= potentials[:, 1] / divisors
    return potentials


class ExhaustiveSearch:
    """A step of the budget is one histogram update, about a nanosecond."""

    def __init__(self, scanner: Scanner, max_length: int, k: int) -> None:
        self._scanner, self._k = scanner, k
        features = scanner.table.features
        self._max_length = min(max_length, len(features))
        bin_counts = np.array([feature.bin_count for feature in features])
        condition_counts = np.where(scanner.is_ordered, bin_counts * (bin_counts + 1) // 2, 2 * bin_counts)
        self._ranks = np.argsort(np.argsort(condition_counts, kind="stable"))
        self._scan_costs = np.where(scanner.is_ordered, condition_counts // 4, 8 * condition_counts)
        potentials = persist(map_rows(_compute_potentials, scanner.statistics, scanner.objective))
        self._bounder = replace(scanner, statistics=potentials)
        self._rows_per_weight = scanner.table.row_count / max(potentials[:, 0].sum(), TOLERANCE)

    def complete_pool(self, pool: SubgroupPool, budget: float) -> bool:
        """Add to `pool` until its top k are exact. Return False, early, if that would exceed `budget`."""
        if self._estimate_cost(self._get_threshold(pool, self._max_length), budget) > budget:
            return False
        parents, remaining, threshold = np.zeros((1, 0, 4), np.int32), _MAX_OVERRUN * budget, 0.0
        for length in range(1, self._max_length + 1):
            if length > 1:
                # A longer subgroup cannot raise the threshold yet: an unseen subset may make it redundant.
                threshold = self._get_threshold(pool, length)
                batches, parent_count = [np.zeros((0, length - 1, 4), np.int32)], 0
                for children, cost in self._enumerate_children(parents, threshold):
                    batches.append(children)
                    remaining, parent_count = remaining - cost, parent_count + len(children)
                    if remaining < 0 or parent_count > _MAX_PARENTS:
                        return False
                parents = np.concatenate(batches)
            report_progress("Searching", (length - 1) / self._max_length)
            pool.add_subgroups(self._scanner.refine(parents, self._get_later_features(parents), threshold))
        return True

    def _get_threshold(self, pool: SubgroupPool, max_length: int) -> float:
        best = pool.select_top(self._k, range(max_length + 1))
        return best[-1].score if len(best) == self._k else 0

    def _get_later_features(self, parents: Parents) -> Mask:
        last_ranks = self._ranks[parents[:, :, 0]].max(axis=1, initial=-1)
        return self._ranks > last_ranks[:, None]

    def _estimate_cost(self, threshold: float, budget: float) -> float:
        """Extrapolate from evenly spaced parents of each length."""
        parents, scale, total_cost = np.zeros((1, 0, 4), np.int32), 1.0, 0.0
        for _ in range(1, self._max_length):
            batches = []
            for children, cost in self._enumerate_children(parents, threshold):
                batches.append(children)
                if (total_cost := total_cost + scale * cost) > budget:
                    return total_cost
            if not (child_count := sum(map(len, batches))):
                break
            parents = np.ascontiguousarray(np.concatenate(batches)[:: -(-child_count // _SAMPLE_SIZE)])
            scale *= child_count / len(parents)
        return total_cost

    def _enumerate_children(self, parents: Parents, threshold: float) -> Iterator[tuple[Parents, float]]:
        """Yield the extensions whose own extensions may reach `threshold`, and the cost of scanning them."""
        scanner, is_extensible = self._bounder, self._ranks < len(self._ranks) - 1
        min_potential = max(threshold ** (2 if scanner.objective == "shift" else 1) * (1 - TOLERANCE), 1e-300)
        for batch in scanner.split_batches(len(parents)):
            is_scanned = self._get_later_features(parents[batch]) & is_extensible
            histograms, totals = scanner.build_histograms(parents[batch], is_scanned)
            for owners, conditions, sums in self._list_conditions(histograms, totals, is_scanned):
                is_kept = (sums[:, 0] >= scanner.min_weight) & (sums[:, 1] >= min_potential)
                is_kept &= sums[:, 0] < totals[owners, 0]
                children = append_conditions(parents[batch][owners[is_kept]], conditions[is_kept])
                yield children, self._compute_cost(children, sums[is_kept, 0])

    def _list_conditions(
        self, histograms: Floats, totals: Floats, is_scanned: Mask
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield parent indices, conditions and their sums. An interval starts and ends in a non-empty bin."""
        scanner, offsets = self._bounder, self._bounder.table.offsets
        owners, indices = np.nonzero(is_scanned[:, scanner.value_conditions[:, 0]])
        yield (
            owners,
            scanner.value_conditions[indices],
            scanner.sum_values(histograms, totals)[owners, indices],
        )
        for feature in np.flatnonzero(scanner.is_ordered & is_scanned.any(axis=0)).tolist():
            lows, highs = np.add(np.triu_indices(offsets[feature + 1] - offsets[feature] - 1), 1)
            step = max((1 << 16) // len(lows), 1)
            for start in range(0, len(histograms), step):
                bins = histograms[start : start + step, offsets[feature] : offsets[feature + 1]]
                is_used, cumulative = bins[:, :, 0] > 0, bins.cumsum(axis=1)
                owners, indices = np.nonzero(is_used[:, lows] & is_used[:, highs])
                low, high = lows[indices], highs[indices]
                conditions = np.column_stack([np.full_like(low, feature), low, high, np.zeros_like(low)])
                yield start + owners, conditions, cumulative[owners, high] - cumulative[owners, low - 1]

    def _compute_cost(self, parents: Parents, weights: Floats) -> float:
        table, is_scanned = self._scanner.table, self._get_later_features(parents)
        update_count = float(weights @ is_scanned.sum(axis=1)) * self._rows_per_weight
        fixed_cost = table.row_count + table.offsets[-1] + _PARENT_OVERHEAD
        return float(update_count + is_scanned.sum(axis=0) @ self._scan_costs + len(parents) * fixed_cost)
