"""Correlations between two numeric columns that reverse within a confounder's strata."""

import math

import numpy as np
import polars as pl

from rulerank.commands.find_simpson.moments import MomentCounter
from rulerank.commands.find_simpson.rates import ReversalCriteria, ReversalTables, build_strata_column
from rulerank.commands.find_simpson.search import ITEM_LIST, add_ranking_keys
from rulerank.commands.find_simpson.specification import SearchSpecification
from rulerank.model.conditions import format_interval_item
from rulerank.model.discretization import find_median_cut
from rulerank.model.items import Interval, negate_item
from rulerank.model.ragged import Floats, Mask
from rulerank.model.row_arrays import sum_rows
from rulerank.stats.significance import compute_log_chi_squared_p

MIN_STRATUM_SIZE = 10
_TOLERANCE = 1e-10  # rounding error, relative to a sum of squares


class TrendSearch:
    def __init__(self, spec: SearchSpecification) -> None:
        self.spec = spec
        dataset, variables = spec.dataset, spec.variables
        causes, outcomes = (
            [
                index
                for index, named_levels in role.items()
                if not named_levels
                and variables[index].name in dataset.number_readers
                and dataset.source.bins[variables[index].name].kind == "intervals"
            ]
            for role in (spec.causes, spec.outcomes)
        )
        pairs = [
            (x, y)
            for x in causes
            for y in outcomes
            if not spec.conflicts[x, y] and not (x > y and y in causes and x in outcomes)
        ]
        self.numeric_variables, indices = np.unique(np.array(pairs, np.int64), return_inverse=True)
        self.pairs = indices.reshape(-1, 2)  # indices into `numeric_variables`
        self.columns = [dataset.number_readers[variables[index].name]() for index in self.numeric_variables]
        self.incomplete_columns = [
            index for index, column in enumerate(self.columns) if not np.isfinite(column).all()
        ]
        self.medians = [find_median_cut(column, dataset.transactions.weights) for column in self.columns]

    def run(self, criteria: ReversalCriteria, rows: Mask | slice) -> list[ReversalTables]:
        if not len(self.pairs):
            return []
        variables = [self.spec.variables[index] for index in self.spec.confounders]
        moments = MomentCounter(
            self.pairs, self.medians, self.incomplete_columns, [len(v.levels) for v in variables]
        )
        weights = self.spec.dataset.transactions.weights
        sums = sum_rows(moments.sum_moments, self.columns, [v.codes for v in variables], weights, rows)
        return [
            self._find_reversals(*pair, criteria) for pair in zip(self.spec.confounders, sums, strict=True)
        ]

    def _find_reversals(self, z: int, moments: Floats, criteria: ReversalCriteria) -> ReversalTables:
        is_eligible = ~self.spec.conflicts[z, self.numeric_variables[self.pairs]].any(axis=1)
        moments, pairs = moments[:, is_eligible], self.pairs[is_eligible]
        with np.errstate(divide="ignore", invalid="ignore"):
            xx, yy, xy = _center_moments(moments)
            has_variance = (xx > _TOLERANCE * moments[3]) & (yy > _TOLERANCE * moments[4])
            is_usable = (moments[0] >= MIN_STRATUM_SIZE) & has_variance
            pooled = (moments * is_usable).sum(2)
            n, stratum_counts = pooled[0], is_usable.sum(1)
            stratum_correlations = np.where(is_usable, xy / np.sqrt(xx * yy), 0)
            all_xx, all_yy, all_xy = _center_moments(pooled)
            xx, yy, xy = (np.where(is_usable, spread, 0).sum(1) for spread in (xx, yy, xy))
            crude, adjusted = all_xy / np.sqrt(all_xx * all_yy), xy / np.sqrt(xx * yy)
            explained = 1 - yy * (1 - adjusted**2) / (all_yy * (1 - crude**2))
            log_confounding_p = compute_log_chi_squared_p(
                np.minimum((n - 1) * (1 - xx / all_xx), (n - 2) * explained), stratum_counts - 1
            )
        aligned = stratum_correlations * np.sign(crude)[:, None]
        opposing_counts, agreeing_counts = (aligned < -_TOLERANCE).sum(1), (aligned > _TOLERANCE).sum(1)
        reversed_correlation = -adjusted * np.sign(crude)
        kind = np.select(
            [opposing_counts == stratum_counts, agreeing_counts == 0, reversed_correlation > _TOLERANCE],
            [0, 1, 2],
            3,
        )
        is_kept = (stratum_counts > 1) & (opposing_counts > 0) & (abs(crude) > _TOLERANCE)
        is_kept &= (log_confounding_p <= math.log(criteria.alpha)) & ((kind < 3) | criteria.include_partial)
        columns = {
            "x": self.numeric_variables[pairs[:, 0]],
            "y": self.numeric_variables[pairs[:, 1]],
            "z": np.full(len(pairs), z),
            "kind": kind,
            "n_strata": stratum_counts,
            "n_reversed": opposing_counts,
            # For normal data, the difference in rates between the two sides of a median.
            "strength": np.arcsin(np.clip(reversed_correlation, 0, np.minimum(abs(crude), 1))) * 2 / math.pi,
            "retained": n,
            "correlation": crude,
            "adjusted_correlation": adjusted,
            "confounding_p": log_confounding_p,
            "crude_p": compute_log_chi_squared_p((n - 1) * crude**2),
            "adjusted_p": compute_log_chi_squared_p((n - stratum_counts) * adjusted**2),
        }
        is_listed = is_usable & is_kept[:, None]
        entries = {
            "level": np.nonzero(is_listed)[1],
            "rows": moments[0][is_listed].astype(np.int64),
            "correlation": stratum_correlations[is_listed],
        }
        antecedents = [self._format_median_item(x, is_upper=True) for x in pairs[is_kept, 0]]
        consequents = [
            self._format_median_item(y, is_upper=correlation > 0)
            for y, correlation in zip(pairs[is_kept, 1], crude[is_kept], strict=True)
        ]
        reversals = pl.DataFrame({name: values[is_kept] for name, values in columns.items()}).with_columns(
            strata=build_strata_column(stratum_counts[is_kept], entries),
            antecedent=pl.Series([[item] for item in antecedents], dtype=ITEM_LIST),
            versus=pl.Series([[negate_item(item)] for item in antecedents], dtype=ITEM_LIST),
            consequent=pl.Series([[item] for item in consequents], dtype=ITEM_LIST),
        )
        return ReversalTables(add_ranking_keys(reversals, self.spec), len(pairs))

    def _format_median_item(self, column: int, is_upper: bool) -> str:
        """Return the item for one side of a column's median. A trend's rule consists of two such items."""
        median = self.medians[column]
        interval = Interval(median, math.inf) if is_upper else Interval(-math.inf, median)
        return format_interval_item(self.spec.variables[self.numeric_variables[column]].name, interval)


def _center_moments(moments: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the sums of squares and products about the means."""
    n, x, y, xx, yy, xy = moments
    return xx - x * x / n, yy - y * y / n, xy - x * y / n
