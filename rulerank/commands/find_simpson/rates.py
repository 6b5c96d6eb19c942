"""Statistics of stratified 2x2 tables."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from rulerank.errors import LimitError
from rulerank.kernels import simpson
from rulerank.model.ragged import Floats, Ints, compute_offsets
from rulerank.rulefile.columns import to_arrow
from rulerank.stats.significance import compute_log_chi_squared_p
from rulerank.stats.stratified import compute_cmh_statistic, compute_mh_odds_ratio

MAX_REVERSALS = 3_000_000


class ReversalTables(NamedTuple):
    """Uncorrected reversals, and the number of comparisons that the search made."""

    reversals: pl.DataFrame
    comparison_count: int


class ReversalCriteria(NamedTuple):
    """The criteria that a stratified table must meet."""

    alpha: float
    include_partial: bool

    def create_filter(self) -> Any:
        return simpson.ReversalFilter(math.log(self.alpha), self.include_partial)


def collect_reversals(filters: Iterable[Any], criteria: ReversalCriteria) -> ReversalTables:
    """Merge the results of `filters`. Columns `x`, `y` and `z` index the cause, outcome and confounder."""
    results, comparison_count, reversal_count = [criteria.create_filter().get_results()], 0, 0
    for reversal_filter in filters:
        results.append(reversal_filter.get_results())
        comparison_count += reversal_filter.examined_count
        reversal_count += len(results[-1][0])
        if reversal_count > MAX_REVERSALS:
            raise LimitError(
                f"The search exceeds its limit of {MAX_REVERSALS:,} reversals. "
                "Narrow the search with --cause, --outcome or --confounder."
            )
    matches, log_p, strata = (np.concatenate(part) for part in zip(*results, strict=True))
    columns = dict(zip(("x", "y", "z", "kind", "n_strata"), matches.T, strict=True))
    counts = dict(zip(("level", "events", "rows", "versus_events", "versus_rows"), strata.T, strict=True))
    columns |= {"confounding_p": log_p} | _compute_statistics(matches[:, 4], *strata.T[1:].astype(float))
    frame = pl.DataFrame(columns).with_columns(strata=build_strata_column(matches[:, 4], counts))
    return ReversalTables(frame, comparison_count)


def build_strata_column(sizes: Ints, fields: dict[str, Any]) -> pl.Series:
    """Return one list of structs for each finding. Each array in `fields` has one entry for each stratum."""
    entries = pa.StructArray.from_arrays(list(map(to_arrow, fields.values())), list(fields))
    return pl.Series(pa.LargeListArray.from_arrays(to_arrow(compute_offsets(sizes)), entries))


def _compute_statistics(sizes: Ints, a: Floats, n1: Floats, c: Floats, n0: Floats) -> dict[str, Any]:
    """Each stratum has `a` events in `n1` exposed rows, and `c` events in `n0` unexposed rows."""
    table_indices = np.repeat(np.arange(len(sizes)), sizes)

    def sum_strata(values: Floats) -> Floats:
        return np.bincount(table_indices, values, len(sizes)).astype(float)

    b, d, n = n1 - a, n0 - c, n1 + n0
    events, rows, versus_events, versus_rows = [sum_strata(count) for count in (a, n1, c, n0)]
    rate, versus_rate, row_count = events / rows, versus_events / versus_rows, rows + versus_rows
    direction = np.sign(rate - versus_rate)
    standardised, versus_standardised = sum_strata(n * a / n1) / row_count, sum_strata(n * c / n0) / row_count
    odds_ratio, odds_ratio_low, odds_ratio_high = compute_mh_odds_ratio(a, n1, c, n0, sum_strata)
    cmh = compute_cmh_statistic(a, n1, c, n0, sum_strata)
    cross_products = a.astype(np.int64) * d.astype(np.int64) - b.astype(np.int64) * c.astype(np.int64)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_difference = sum_strata(_compute_relative_difference(a / n1, c / n0)) / sizes
        return {
            "n_reversed": sum_strata(cross_products * direction[table_indices] < 0).astype(np.int64),
            "strength": np.clip(direction * (versus_standardised - standardised), 0, abs(rate - versus_rate)),
            "magnitude": (_compute_relative_difference(rate, versus_rate) + mean_difference) / 2,
            "retained": row_count,
            "rate": rate,
            "versus_rate": versus_rate,
            "standardised_rate": standardised,
            "versus_standardised_rate": versus_standardised,
            "crude_odds_ratio": events * (versus_rows - versus_events) / ((rows - events) * versus_events),
            "mh_odds_ratio": odds_ratio,
            "mh_low": odds_ratio_low,
            "mh_high": odds_ratio_high,
            "cmh": cmh,
            "crude_p": compute_log_chi_squared_p(
                compute_cmh_statistic(events, rows, versus_events, versus_rows)
            ),
            "adjusted_p": compute_log_chi_squared_p(cmh),
        }


def _compute_relative_difference(first: Floats, second: Floats) -> Floats:
    return np.nan_to_num(abs(first - second) / np.maximum(first, second))
