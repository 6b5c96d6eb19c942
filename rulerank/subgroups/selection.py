"""A short list of significant subgroups, each of which adds to those above it."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rulerank.model.ragged import Floats, Mask
from rulerank.model.row_arrays import look_up, persist
from rulerank.model.row_statistics import round_significant
from rulerank.runtime import report_progress
from rulerank.subgroups.beam import search_beam
from rulerank.subgroups.features import Condition, Conjunction, FeatureTable
from rulerank.subgroups.scanner import Scanner, Subgroup, pack_conjunctions
from rulerank.subgroups.significance import (
    MeanTest,
    compute_log_choices,
    compute_log_family_size,
    count_cut_points,
    winsorize,
)
from rulerank.subgroups.target import Target

_BEAM_WIDTH = 24
_MAX_ATTEMPTS = 15  # candidates tested for each entry of the list
_MIN_GAIN = 1.03  # the factor by which each value or cut point must raise the score
_NEGATION_COST = 3  # a negation counts as this many values, as it most often just trims a subgroup
_MIN_RELATIVE_SCORE = 0.15  # of the first subgroup's
_MIN_MARGINAL_SHARE = 0.5  # of the score on the residuals, which the score on the target must exceed
_MAX_JACCARD = 0.5
_MAX_EXTREME_COVERAGE = 0.1  # of the rows
_EXTREME_SHARE = 0.3  # of the list, at most, is for single values with extreme means


class Selected(NamedTuple):
    conditions: Conjunction
    rows: Mask
    log_p: float  # corrected for the search


class SubgroupSelector:
    def __init__(
        self, table: FeatureTable, target: Target, max_length: int, min_count: int, alpha: float
    ) -> None:
        self._table, self._target, self._max_length, self._min_count = table, target, max_length, min_count
        self._log_alpha = math.log(alpha)
        self._values = winsorize(target.deviations, target.weights)
        self._test = MeanTest.create(self._values, target.weights, target.entities)
        self._selected: list[Selected] = []
        self._cells = np.full_like(self._values, 0, np.int64)  # rows with the same memberships share a cell
        self._refit()

    def select(self, k: int) -> list[Selected]:
        if not self._table.features:
            return []
        extreme_values, min_score = self._list_extreme_values(), 0.0
        reserved_count = min(int(_EXTREME_SHARE * k), len(extreme_values))
        while len(self._selected) < k - reserved_count:
            report_progress("Searching", len(self._selected) / k)
            if not (score := self._add_first_valid(self._find_candidates(min_score), min_score)):
                break
            min_score = min_score or _MIN_RELATIVE_SCORE * score
        for _ in range(reserved_count):
            self._add_first_valid(extreme_values, 0)
        return self._selected

    def _refit(self) -> None:
        """Set the residuals to the values minus the mean of their cell."""
        weights, values = self._target.weights, self._values
        totals = np.bincount(self._cells, values if weights is None else values * weights)
        residuals = values - look_up(totals / np.bincount(self._cells, weights), self._cells)
        min_residual = 1e-9 * (values.max() - values.min())
        residuals = persist(np.where(np.abs(residuals) < min_residual, 0, residuals))
        self._scanner = Scanner.create(self._table, residuals, weights, "shift", self._min_count)
        self._residual_test = MeanTest.create(residuals, weights, self._target.entities)
        self._variance = float(np.average(residuals**2, weights=weights))

    def _find_candidates(self, min_score: float) -> list[Conjunction]:
        """Return the best subgroups of the residuals, by their evidence net of their complexity."""

        def compute_priority(subgroup: Subgroup) -> float:
            conditions = subgroup.conditions
            evidence = self._discount_score(subgroup.score, conditions) ** 2 / (2 * self._variance)
            return evidence - compute_log_family_size(self._table, conditions, self._max_length)

        subgroups = search_beam(self._scanner, self._max_length, _BEAM_WIDTH).select_top()
        strong = (subgroup for subgroup in subgroups if subgroup.score >= min_score)
        return [s.conditions for s in sorted(strong, key=compute_priority, reverse=True)[:_MAX_ATTEMPTS]]

    def _discount_score(self, score: float, conditions: Conjunction) -> float:
        complexity = sum(
            _NEGATION_COST if c.is_negated else count_cut_points(self._table.features[c.feature], c) or 1
            for c in conditions
        )
        return score / _MIN_GAIN**complexity

    def _list_extreme_values(self) -> list[Conjunction]:
        """Return the rare, significant value with the highest mean in each categorical feature, highest first.

        Of equal means, that of the most rows is taken.
        """
        scanner, extremes = self._scanner, []
        is_scanned = np.array([[len(feature.items) > 2 for feature in self._table.features]])
        histograms, _ = scanner.build_histograms(pack_conjunctions([()]), is_scanned)
        for feature in np.flatnonzero(is_scanned).tolist():
            start = self._table.offsets[feature] + 1
            sums = histograms[0, start : start + len(self._table.features[feature].items)]
            divisors = np.maximum(sums[:, 0], 1)
            means = round_significant(sums[:, 1] / divisors)
            is_promising = scanner.compute_scores(sums) > 2.5 * math.sqrt(self._variance)
            is_promising &= sums[:, 0] <= _MAX_EXTREME_COVERAGE * self._target.total_count
            ranked = [index for index in np.lexsort((-divisors, -means)).tolist() if is_promising[index]]
            for index in ranked[:_MAX_ATTEMPTS]:
                conditions = (Condition(feature, index + 1, index + 1),)
                if self._compute_log_p(conditions, self._test) <= self._log_alpha:
                    extremes.append((-means[index], conditions))
                    break
        return [conditions for _, conditions in sorted(extremes)]

    def _add_first_valid(self, candidates: Iterable[Conjunction], min_score: float) -> float:
        """Return the score of the subgroup that was added, or 0 if no candidate is valid."""
        for candidate in candidates:
            if not (conditions := self._simplify(self._table.round_cut_points(candidate))):
                continue
            rows = self._table.evaluate_conditions(conditions)
            score = self._compute_score(rows)
            if score <= min_score or self._is_repeat(conditions, rows):
                continue
            if self._target.compute_shift(rows) <= _MIN_MARGINAL_SHARE * score:
                continue
            log_p = self._compute_log_p(conditions, self._test)
            if max(log_p, self._compute_log_p(conditions, self._residual_test)) <= self._log_alpha:
                self._selected.append(Selected(conditions, rows, log_p))
                cells = 2 * self._cells + rows
                self._cells = persist(look_up(np.cumsum(np.bincount(cells) > 0) - 1, cells))
                self._refit()
                return score
        return 0

    def _compute_log_p(self, conditions: Conjunction, test: MeanTest) -> float:
        log_p = test.compute_log_p(self._table.evaluate_conditions(conditions))
        return min(log_p + compute_log_family_size(self._table, conditions, self._max_length), 0)

    def _compute_score(self, rows: Mask) -> float:
        sums: Floats = rows @ self._scanner.statistics
        return float(self._scanner.compute_scores(sums))

    def _is_repeat(self, conditions: Conjunction, rows: Mask) -> bool:
        """Whether an earlier subgroup has much the same rows, or some of them and the same features."""
        features, count_rows = [condition.feature for condition in conditions], self._target.count_rows
        for other in self._selected:
            max_jaccard = 0 if features == [c.feature for c in other.conditions] else _MAX_JACCARD
            if count_rows(rows & other.rows) > max_jaccard * count_rows(rows | other.rows):
                return True
        return False

    def _simplify(self, conditions: Conjunction) -> Conjunction:
        """Drop values and cut points, the weakest first, until each is significant and raises the score."""
        while conditions:
            rows = self._table.evaluate_conditions(conditions)
            max_score, failures = self._discount_score(self._compute_score(rows), conditions), []
            for relaxed, log_choices in self._list_relaxations(conditions):
                population = self._table.evaluate_conditions(relaxed)
                score = self._discount_score(self._compute_score(population), relaxed)
                if score > max_score or any(
                    test.compute_log_p(rows, population) + log_choices > self._log_alpha
                    for test in (self._test, self._residual_test)
                ):
                    failures.append((score, relaxed))
            if not failures:
                break
            conditions = max(failures)[1]
        return conditions

    def _list_relaxations(self, conditions: Conjunction) -> Iterator[tuple[Conjunction, float]]:
        """Yield `conditions` without one value or cut point, and ln of the number of choices for that."""
        for index, condition in enumerate(conditions):
            before, after = conditions[:index], conditions[index + 1 :]
            feature = self._table.features[condition.feature]
            yield (
                before + after,
                math.log(len(self._table.features)) + compute_log_choices(feature, condition),
            )
            if count_cut_points(feature, condition) == 2:
                for one_sided in (condition._replace(low=1), condition._replace(high=feature.bin_count)):
                    yield (*before, one_sided, *after), math.log(feature.bin_count)
