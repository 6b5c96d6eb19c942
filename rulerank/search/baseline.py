"""Tests of rules against what simpler facts predict: basket size, sub-rules, classes and entities' habits.

Every test asks whether an exposure and an outcome occur together more often than expected within a
population. All three are itemsets. docs/methods/significance.md has the formulas.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rulerank.model.dataset import Dataset
from rulerank.model.items import get_negated_item
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray
from rulerank.model.read_options import get_entity_column
from rulerank.model.transactions import Transactions
from rulerank.search.counting import ItemsetIndex
from rulerank.search.subrules import get_immediate_subsets
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.significance import compute_log_fisher_p
from rulerank.stats.stratified import compute_log_upper_tail, compute_null_moments
lazy from rulerank.kernels.entities import sum_residual_squares
lazy from rulerank.model.sequences import Visits
lazy from rulerank.search.habits import sum_habits
lazy from rulerank.stats.clustering import Clusters

type _Visits = Visits | None  # aliases are lazy, and dataclass annotations are not

MIN_ENTITIES = 5  # a rule that fewer entities support gets p = 1
_BATCH_SIZE = 1 << 15
_MAX_SHORT_SIZE = 8  # see `_is_determined_by_size`
_MAX_RARE_SHARE = 0.1  # of the population; the residuals of a rarer exposure are summed in its own rows only


class ConditionalTests(NamedTuple):
    """One test for each index."""

    populations: RaggedArray
    exposures: RaggedArray
    outcomes: RaggedArray

    def take(self, rows: Ints | Mask) -> ConditionalTests:
        return ConditionalTests(*(sets.take(rows) for sets in self))


class Evidence(NamedTuple):
    n_expected: Floats
    log_p: Floats  # one-sided, not corrected for the search
    design_effect: Floats  # the factor by which entities inflate the variance; 1 without entities
    n_entities: Floats  # that have a row with both sides; NaN without entities, or if the test failed earlier


def needs_baseline(source: SourceRecord) -> bool:
    """Whether basket size or entities make the baseline differ from independence."""
    return source.options.get("layout") != "table" or get_entity_column(source.options) is not None


@dataclass(frozen=True, eq=False)
class Baseline:
    """`data` may have items added to those of the data set, as `encode_sides` returns it."""

    data: Transactions
    size_items: Mask | None  # the items that count toward a basket's size; None for a table
    visits: _Visits = None  # of lagged transactions

    @classmethod
    def from_dataset(cls, dataset: Dataset, data: Transactions | None = None) -> Self:
        data = data or dataset.transactions
        if dataset.visits:
            return cls(data, None, dataset.visits)
        if dataset.source.options.get("layout") == "table":
            return cls(data, None)
        classes = {name for ancestors in data.ancestors.values() for name in ancestors}
        items = dataset.transactions.codes.keys() - classes - data.attributes.keys()
        if len(items) <= _MAX_SHORT_SIZE:  # a rule's own items would be most of what the size counts
            return cls(data, None)
        return cls(data, np.array([name in items for name in data.names], bool))

    def evaluate_rules(
        self,
        antecedents: RaggedArray,
        consequents: RaggedArray,
        *,
        is_productive: bool = False,
        max_log_p: float = 0,
    ) -> Evidence:
        """Test each rule. If `is_productive`, also test each condition within the rows of the others, and
        return the highest of each field."""
        markers = consequents.recode(self.data.known_markers)
        evidence = self.evaluate(ConditionalTests(markers, antecedents, consequents), max_log_p)
        if is_productive:
            rows = np.flatnonzero((antecedents.sizes > 1) & (evidence.log_p <= max_log_p))
            sets = antecedents.take(rows)
            owners = rows[sets.row_indices]
            parents = get_immediate_subsets(sets).concatenate_rows(markers.take(owners))
            tests = ConditionalTests(parents, RaggedArray.singletons(sets.codes), consequents.take(owners))
            merge_evidence(evidence, owners, self.evaluate(tests, max_log_p))
        return evidence

    def evaluate_items(self, itemsets: RaggedArray, max_log_p: float = 0) -> Evidence:
        """Test each entry of `itemsets.codes` against the rest of its itemset."""
        tests = get_immediate_subsets(itemsets), RaggedArray.singletons(itemsets.codes)
        return self.evaluate_rules(*tests, max_log_p=max_log_p)

    def evaluate_itemsets(self, itemsets: RaggedArray) -> Evidence:
        """Return the highest of each field of `evaluate_items`, for each itemset."""
        evidence = Evidence(*np.full((4, len(itemsets)), np.nan))
        merge_evidence(evidence, itemsets.row_indices, self.evaluate_items(itemsets))
        return evidence

    def compute_log_p(self, population: Mask, exposure: Mask, outcome: Mask) -> float:
        """One test of rows that are not those of itemsets. The data must be in memory."""
        data, exposure, outcome = self.data.take(population), exposure[population], outcome[population]
        strata, weights = _compute_strata(data, self._is_counted), _get_weights(data)
        masks = exposure & outcome, exposure, outcome, True
        counts = np.array([np.bincount(strata, weights * mask) for mask in masks])
        log_p = compute_log_fisher_p(ContingencyTables(*counts.sum(axis=1)))
        if counts[3].max() < counts[3].sum():
            means, variances = _compute_moments(counts)
            excess, variance = (values.sum(keepdims=True) for values in (counts[0] - means, variances))
            log_p = np.maximum(log_p, compute_log_upper_tail(excess, variance))
        if data.entities is None:
            return float(log_p[0])
        clusters = Clusters(data.entities, data.weights)
        if clusters.count_entities(exposure & outcome) < MIN_ENTITIES:
            return 0
        return float(log_p[0]) / clusters.compute_association_effect(exposure, outcome, strata)

    def evaluate(self, tests: ConditionalTests, max_log_p: float = 0) -> Evidence:
        """A test whose log p exceeds `max_log_p` before entities are allowed for keeps that lower bound."""
        starts = range(0, max(len(tests.outcomes), 1), _BATCH_SIZE)
        batches = (
            ConditionalTests(*(sets.slice(start, start + _BATCH_SIZE) for sets in tests)) for start in starts
        )
        results = [self._evaluate_batch(batch, max_log_p) for batch in batches]
        return Evidence(*map(np.concatenate, zip(*results, strict=True)))

    @cached_property
    def _marked(self) -> Transactions:
        return self.data.with_known_markers

    @cached_property
    def _is_counted(self) -> Mask:
        """`size_items`, extended to the items of `_marked`."""
        is_counted = np.zeros(len(self._marked.names), bool)
        if self.size_items is not None:
            is_counted[: len(self.size_items)] = self.size_items
        return is_counted

    @cached_property
    def _size_moments(self) -> Ints:
        """For each stratum, the sums of size^0, size^1 and size^2."""
        stratum_count = int(np.sqrt(np.count_nonzero(self._is_counted))) + 1
        moments = self._marked.sum_over_shards(_sum_size_moments, self._is_counted, stratum_count)
        return moments[:, : np.flatnonzero(moments[0]).max(initial=0) + 1]

    @cached_property
    def strata(self) -> dict[int, Transactions]:
        indices = [0] if self.size_items is None else np.flatnonzero(self._size_moments[0]).tolist()
        if len(indices) == 1:
            return {indices[0]: self._marked}
        return {index: self._marked.map_shards(_take_stratum, self._is_counted, index) for index in indices}

    def _count_by_stratum(self, tests: ConditionalTests) -> Floats:
        """Return n_both, n_exposure, n_outcome and n_population, each by stratum and test."""
        index = ItemsetIndex(self._marked)
        populations, exposures, outcomes = tests
        nodes = [index.add(*tests), index.add(populations, exposures), index.add(populations, outcomes)]
        nodes.append(index.add(populations))
        counts = np.zeros((4, max(self.strata) + 1, len(outcomes)))
        for stratum, data in self.strata.items():
            counts[:, stratum] = index.count_nodes(data)[np.array(nodes)]
        return counts

    def _evaluate_batch(self, tests: ConditionalTests, max_log_p: float) -> Evidence:
        if self.visits:
            return self._evaluate_habits(self.visits, tests)
        counts = self._count_by_stratum(tests)
        totals = counts.sum(axis=1)
        both, exposed, outcome, population = totals.astype(np.int64)
        log_p = compute_log_fisher_p(ContingencyTables(both, exposed, outcome, population.clip(1)))
        expected, variance = _compute_moments(totals)
        if self.size_items is not None:
            means, variances = _compute_moments(counts)
            means += self._compute_avoidance_bias(tests, counts, means)
            size_mean, size_variance = means.sum(axis=0), variances.sum(axis=0)
            is_adjusted = ~_is_determined_by_size(counts[0], size_variance, variance)
            is_adjusted &= (len(self.strata) > 1) | (size_mean > expected)
            size_log_p = np.maximum(log_p, compute_log_upper_tail(both - size_mean, size_variance))
            log_p = np.where(is_adjusted, size_log_p, log_p)
            expected = np.where(is_adjusted, size_mean, expected)
        evidence = Evidence(expected, log_p, np.ones(len(log_p)), np.full(len(log_p), np.nan))
        if self.data.entities is not None:
            self._adjust_for_entities(evidence, tests, counts, np.flatnonzero(log_p <= max_log_p))
        return evidence

    def _evaluate_habits(self, visits: Visits, tests: ConditionalTests) -> Evidence:
        """Within a population, the expectation rises by the factor by which the population exceeds its own."""
        names, rows = self.data.names, np.flatnonzero(tests.populations.sizes)
        sums = sum_habits(visits, names, tests.populations.union(tests.exposures), tests.outcomes)
        factors = np.ones(len(tests.outcomes))
        factors[rows] = sum_habits(
            visits, names, tests.populations.take(rows), tests.outcomes.take(rows)
        ).ratio.clip(1)
        return Evidence(
            factors * sums.expected,
            sums.compute_log_p(factors, MIN_ENTITIES),
            sums.design_effect,
            sums.entity_count,
        )

    def _compute_avoidance_bias(self, tests: ConditionalTests, counts: Floats, means: Floats) -> Floats:
        """Items compete for the slots of a basket, so unrelated ones meet less often than independence
        within a stratum predicts. That makes a positive rule's test conservative, and a negative one's liberal."""
        is_negative = _has_any(tests.outcomes, self._negations) != _has_any(tests.exposures, self._negations)
        if not is_negative.any():
            return np.zeros_like(means)
        rows, sizes, squares = self._size_moments.astype(float)
        shortfall = 1 - rows * (squares - sizes) / np.maximum(sizes, 1) ** 2
        positive_counts = np.where(_has_any(tests.outcomes, self._negations), counts[1], counts[2])
        return is_negative * shortfall.clip(0, 1)[:, None] * (positive_counts - means)

    @cached_property
    def _negations(self) -> Mask:
        return np.array([get_negated_item(name) is not None for name in self._marked.names], bool)

    def _adjust_for_entities(
        self, evidence: Evidence, tests: ConditionalTests, counts: Floats, rows: Ints
    ) -> None:
        counts = counts[:, :, rows]
        rates = counts[1:3] / np.maximum(counts[3], 1)
        shares = counts[1:3].sum(axis=1) / np.maximum(counts[3].sum(axis=0), 1)
        arguments = tests.take(rows), rates, shares, self._is_counted
        entity_squares, row_squares, entity_counts = self._marked.sum_over_shards(_sum_squares, *arguments)
        effects = np.maximum(entity_squares / np.maximum(row_squares, 1e-300), 1)
        evidence.design_effect[rows], evidence.n_entities[rows] = effects, entity_counts
        evidence.log_p[rows] = np.where(entity_counts < MIN_ENTITIES, 0, evidence.log_p[rows] / effects)


def merge_evidence(evidence: Evidence, owners: Ints, more: Evidence) -> None:
    """Raise each field of `evidence` to the highest among the further tests of the same joint rows."""
    for values, more_values in zip(evidence, more, strict=True):
        np.fmax.at(values, owners, more_values)


def _compute_moments(counts: Floats) -> tuple[Floats, Floats]:
    both, exposed, outcome, population = counts
    return compute_null_moments(both, exposed, outcome - both, population - exposed)


def _is_determined_by_size(joint_counts: Floats, size_variance: Floats, variance: Floats) -> Mask:
    """Where baskets are about as long as the rule, its own items can decide their size, which then explains
    every count. Such a rule is tested without strata."""
    short_counts = joint_counts[: int(np.sqrt(_MAX_SHORT_SIZE)) + 1].sum(axis=0)
    return (10 * size_variance < variance) & (2 * short_counts > joint_counts.sum(axis=0))


def _has_any(sets: RaggedArray, is_member: Mask) -> Mask:
    return np.bincount(sets.row_indices, is_member[sets.codes], len(sets)) > 0


def _compute_sizes(data: Transactions, is_counted: Mask) -> Ints:
    return (data if is_counted.all() else data.filter_items(is_counted)).rows.sizes


def _compute_strata(data: Transactions, is_counted: Mask) -> Codes:
    """Sizes 1 to 3, 4 to 8, 9 to 15 and so on. Within each range their variance is below their mean, and then
    size makes no two items go together."""
    return np.sqrt(_compute_sizes(data, is_counted)).astype(np.int32)


def _get_weights(data: Transactions) -> Ints:
    return np.ones(len(data.rows), np.int64) if data.weights is None else data.weights


def _sum_size_moments(data: Transactions, is_counted: Mask, stratum_count: int) -> Ints:
    sizes, weights = _compute_sizes(data, is_counted), _get_weights(data)
    strata = np.sqrt(sizes).astype(np.int32)
    return np.array(
        [np.bincount(strata, weights * sizes**power, stratum_count) for power in range(3)], np.int64
    )


def _take_stratum(data: Transactions, is_counted: Mask, stratum: int) -> Transactions:
    return data.take(_compute_strata(data, is_counted) == stratum)


def _sum_squares(
    data: Transactions, tests: ConditionalTests, rates: Floats, shares: Floats, is_counted: Mask
) -> Floats:
    """Return the three sums of `sum_residual_squares` for each test. An entity must lie within one shard."""
    sums = np.zeros((3, len(tests.outcomes)))
    if data.entities is None or not len(data.rows.codes) or not sums.size:
        return sums
    fixed = (
        data.rows.offsets,
        data.rows.codes,
        _get_weights(data),
        data.entities,
        _compute_strata(data, is_counted),
    )
    all_rows, scratch = np.arange(len(data.rows), dtype=np.int32), np.zeros((data.entities.max() + 1, 2))
    for index in range(sums.shape[1]):
        population, *sides = (sets[index] for sets in tests)
        order = np.argsort(shares[:, index], kind="stable")  # the statistic is symmetric
        (exposure, outcome), test_rates = (sides[side] for side in order), rates[order, :, index]
        if shares[order[0], index] < _MAX_RARE_SHARE:
            population, exposure, test_rates[0] = np.append(population, exposure), exposure[:0], 0
        rows = min((data.item_rows[item] for item in population), key=len, default=all_rows)
        sets = [population, exposure, outcome]
        ends = np.cumsum([len(items) for items in sets])
        sums[:, index] = sum_residual_squares(*fixed, rows, np.concatenate(sets), ends, test_rates, scratch)
    return sums
