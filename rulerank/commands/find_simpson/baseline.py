"""Weaken the tests of reversals for what basket size and entities explain."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial, reduce
from itertools import starmap
from typing import Any

import numpy as np
import polars as pl

from rulerank.commands.find_simpson.findings import TESTS
from rulerank.commands.find_simpson.rates import ReversalTables
from rulerank.commands.find_simpson.specification import Bytes, SearchSpecification
from rulerank.model.dataset import Dataset
from rulerank.model.discretization import find_median_cut
from rulerank.model.items import get_negated_item, negate_item, split_item
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray
from rulerank.model.row_arrays import map_rows, sum_rows
from rulerank.model.transactions import Transactions
from rulerank.rulefile.file import RuleFile
from rulerank.runtime import report_progress
from rulerank.search.baseline import MIN_ENTITIES, Baseline, needs_baseline
from rulerank.stats.clustering import Clusters, deflate_chi_squared, divide_squares
from rulerank.stats.corrections import compute_log_threshold

_MAX_CACHED_MASKS = 32


def adjust_family(
    family: list[ReversalTables], spec: SearchSpecification, rules: RuleFile | None, alpha: float
) -> list[ReversalTables]:
    """Return `family` with higher p-values, and without reversals that can no longer be significant."""
    if not needs_baseline(spec.dataset.source):
        return family
    rows = pl.concat([part.reversals for part in family])
    family_size = sum(part.comparison_count for part in family)
    # Holm's factor falls by one for each reversal that is accepted.
    max_log_p = compute_log_threshold(alpha, family_size - len(rows)) if alpha < 1 else 0
    is_candidate, columns = pl.col("confounding_p") <= max_log_p, rows.columns
    rows = rows.filter(is_candidate)
    if len(rows) and rules is not None:
        rows = rows.with_columns(*pl.DataFrame(rules.take(rows["rule"].to_numpy()).table(rules.sides)))
    if len(rows) and Baseline.from_dataset(spec.dataset).size_items is not None:
        rows = rows.with_columns(confounding_p=_test_given_size(rows, spec, max_log_p)).filter(is_candidate)
    if len(rows) and (entities := spec.dataset.transactions.entities) is not None:
        rows = _adjust_for_entities(rows, spec, Clusters(entities, spec.dataset.transactions.weights))
    return [ReversalTables(rows.select(columns), family_size)]


def _test_given_size(rows: pl.DataFrame, spec: SearchSpecification, max_log_p: float) -> Floats:
    """Any item is a proxy for basket size, so a confounder must go with or against both sides beyond that."""
    positive_items = [
        sorted({get_negated_item(item) or item for level in variable.levels for item in level})
        for variable in spec.variables
    ]
    confounders = pl.Series(positive_items).gather(rows["z"])
    sides = pl.concat(
        rows.select(side=pl.col(name), item=confounders, is_cause=name == "antecedent").with_row_index()
        for name in ("antecedent", "consequent")
    ).explode("item")
    pairs = sides.select("side", "item").unique()
    side_items, items = pairs["side"].to_list(), pairs["item"].to_list()
    outcomes = [*items, *map(negate_item, items)]
    data = spec.dataset.materialize_items({*outcomes, *(item for side in side_items for item in side)})
    evidence = Baseline.from_dataset(spec.dataset, data).evaluate_rules(
        RaggedArray.from_lists([data.codes[item] for item in side] for side in side_items * 2),
        RaggedArray.from_lists([data.codes[item]] for item in outcomes),
        max_log_p=max_log_p,
    )
    pairs = pairs.with_columns(log_p=(evidence.log_p.reshape(2, -1).min(axis=0) + math.log(2)).clip(max=0))
    by_side = sides.join(pairs, on=["side", "item"]).group_by("index", "is_cause").agg(pl.min("log_p"))
    log_p = by_side.group_by("index").agg(pl.max("log_p")).sort("index")["log_p"]
    return np.maximum(rows["confounding_p"].to_numpy(), log_p.to_numpy())


def _adjust_for_entities(rows: pl.DataFrame, spec: SearchSpecification, clusters: Clusters) -> pl.DataFrame:
    item_columns = [name for name in ("antecedent", "versus", "consequent", "within") if name in rows.columns]
    items = {item for name in item_columns for item in rows[name].explode().drop_nulls().unique()}
    selector = _RowSelector(spec, spec.dataset.materialize_items(items))
    reversals = rows.to_dicts()

    def sum_each(function: Callable[..., Floats], inputs: Iterable[Any]) -> tuple[Floats, ...]:
        """Sum `function` of each reversal's rows and input, all in one pass over the shards."""
        sums = []
        for index, (reversal, value) in enumerate(zip(reversals, inputs, strict=True)):
            report_progress("Allowing for entities", index / len(rows))
            sums.append(map_rows(function, *selector.select(reversal), *clusters, value))
        return sum_rows(tuple, sums)

    moments = sum_each(_sum_moments, (len(spec.variables[z].levels) for z in rows["z"]))
    effects = np.array(list(map(_compute_design_effects, sum_each(_sum_squares, moments))))
    degrees = rows["n_strata"].to_numpy() - 1
    return rows.with_columns(
        pl.Series(test, deflate_chi_squared(rows[test].to_numpy(), effects[:, index], test_degrees))
        for index, (test, test_degrees) in enumerate(
            zip(TESTS, (degrees, *np.ones((2, len(rows)), np.int64)), strict=True)
        )
    )


def _sum_moments(
    rows: Ints, x: Floats, y: Floats, z: Bytes, _: Codes, weights: Ints | None, level_count: int
) -> Floats:
    """Return the strata's counts, sums of x and sums of y, followed by the totals of xx and xy."""
    x, y, strata = x.take(rows).astype(float), y.take(rows).astype(float), z.take(rows).astype(np.int64)
    counts = None if weights is None else weights.take(rows)
    weighted_x, weighted_y = (x, y) if counts is None else (x * counts, y * counts)
    sums = np.array(
        [np.bincount(strata, term, level_count) for term in (counts, weighted_x, weighted_y)], float
    )
    return np.append(sums, [weighted_x @ x, weighted_x @ y])


def _sum_squares(
    rows: Ints, x: Floats, y: Floats, z: Bytes, entities: Codes, weights: Ints | None, moments: Floats
) -> Floats:
    """Return the entity counts on each side of the mean of x, then `Clusters.sum_squares` of each residual.

    The confounder is tested along the observed differences between its strata.
    """
    sums, (xx, xy) = moments[:-2].reshape(3, -1), moments[-2:]
    count, x_sum, y_sum = sums.sum(axis=1)
    x_mean, y_mean = x_sum / count, y_sum / count
    slope = (xy - x_sum * y_mean) / (xx - x_sum * x_mean)
    x_shifts, y_shifts = sums[1:] / sums[0].clip(1) - [[x_mean], [y_mean]]
    clusters = Clusters(entities.take(rows).astype(np.int64), None if weights is None else weights.take(rows))
    strata = z.take(rows).astype(np.int64)
    x, y = x.take(rows) - x_mean, y.take(rows) - y_mean
    x_shifts, y_shifts = x_shifts.take(strata), y_shifts.take(strata)
    residuals = (
        x_shifts * x,
        (y_shifts - slope * x_shifts) * (y - slope * x),
        x * y,
        (x - x_shifts) * (y - y_shifts),
    )
    entity_counts = [np.count_nonzero(np.bincount(clusters.entities, side)) for side in (x > 0, x < 0)]
    return np.array([entity_counts, *map(clusters.sum_squares, residuals)], float)


def _compute_design_effects(squares: Floats) -> tuple[float, float, float]:
    """In the order of TESTS."""
    if squares[0].min() < MIN_ENTITIES:
        return math.inf, math.inf, math.inf
    x_effect, y_effect, crude_effect, adjusted_effect = starmap(divide_squares, squares[1:])
    return max(x_effect, y_effect), crude_effect, adjusted_effect


def _read_centered(dataset: Dataset, column: str) -> Floats:
    """Subtract the median, so that sums of squares keep their precision."""
    numbers = dataset.number_readers[column]()
    return numbers - find_median_cut(numbers, None)


class _RowSelector:
    def __init__(self, spec: SearchSpecification, data: Transactions) -> None:
        self.spec, self.data = spec, data
        self._mark_item_rows = lru_cache(_MAX_CACHED_MASKS)(data.with_known_markers.mark_item_rows)
        self._read_centered = cache(partial(_read_centered, spec.dataset))

    def select(self, reversal: dict[str, Any]) -> tuple[Ints, Floats | Mask, Floats | Mask, Bytes]:
        """Return the rows that a reversal compares, and every row's cause, outcome and stratum."""
        dataset, sides = self.spec.dataset, (reversal["antecedent"], reversal["consequent"])
        z = self.spec.variables[reversal["z"]].codes
        is_listed = np.zeros(1 << 8, bool)
        is_listed[[stratum["level"] for stratum in reversal["strata"]]] = True
        is_selected = map_rows(np.take, is_listed, z)
        is_selected &= self._find_rows(reversal["within"])
        if "correlation" in reversal:
            x, y = (self._read_centered((split_item(item, dataset.columns) or "")[0]) for (item,) in sides)
            return map_rows(np.flatnonzero, is_selected & np.isfinite(x) & np.isfinite(y)), x, y, z
        has_cause, has_outcome = map(self._find_rows, sides)
        markers = self.data.known_markers[[self.data.codes[item] for side in sides for item in side]]
        is_selected &= self._mark_rows(markers[markers >= 0].tolist())
        is_selected &= has_cause | self._find_rows(reversal.get("versus", ()))
        return map_rows(np.flatnonzero, is_selected), has_cause, has_outcome, z

    def _find_rows(self, items: Sequence[str]) -> Mask:
        return self._mark_rows([self.data.codes[item] for item in items])

    def _mark_rows(self, codes: list[int]) -> Mask:
        return reduce(np.logical_and, map(self._mark_item_rows, codes), self.data.fill_rows(True))
