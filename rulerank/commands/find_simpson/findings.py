"""Correct, select and rank reversals."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from rulerank.commands.find_simpson.rates import ReversalTables
from rulerank.commands.find_simpson.specification import SearchSpecification
from rulerank.stats.corrections import adjust_holm

KINDS = ("strict", "weak", "adjusted", "partial")
TESTS = ("confounding_p", "crude_p", "adjusted_p")
_MAX_ESTABLISHED_ALPHA = 0.05  # a higher --alpha admits more reversals, but labels no more as established
_PARTIAL = KINDS.index("partial")
# Columns that only the reversals of a rule file, or only trends, have.
_OPTIONAL_COLUMNS = ("length", "correlation", "adjusted_correlation")
# The crude and the adjusted effect must both reach an odds ratio of 1.05 or a correlation of 0.05.
_HAS_MIN_EFFECT = (pl.col("strength") > 0) & pl.all_horizontal(
    pl.col("crude_odds_ratio", "mh_odds_ratio").log().abs().fill_null(1) >= math.log(1.05),
    pl.col("correlation", "adjusted_correlation").abs().fill_null(1) >= 0.05,
)


def filter_significant(families: Sequence[Sequence[ReversalTables]], alpha: float) -> pl.DataFrame:
    """Return the reversals whose confounding is significant after correction within their family."""
    return pl.concat([_filter_family(family, alpha) for family in families], how="diagonal_relaxed")


def _filter_family(family: Sequence[ReversalTables], alpha: float) -> pl.DataFrame:
    family_size = sum(part.comparison_count for part in family)
    rows = pl.concat([part.reversals for part in family])

    def adjust_test(rows: pl.DataFrame, test: str) -> pl.Series:
        """Partial reversals are corrected separately, so that --all changes no other finding."""
        log_p, is_partial = rows[test].to_numpy().copy(), rows["kind"].to_numpy() == _PARTIAL
        for group in (is_partial, ~is_partial):
            log_p[group] = adjust_holm(log_p[group], family_size)
        return pl.Series(f"{test}_holm", log_p)

    rows = rows.with_columns(adjust_test(rows, TESTS[0])).filter(
        pl.col("confounding_p_holm") <= math.log(alpha)
    )
    rows = rows.with_columns(adjust_test(rows, test) for test in TESTS[1:])
    is_significant = [
        pl.col(f"{test}_holm") <= math.log(min(alpha, _MAX_ESTABLISHED_ALPHA)) for test in TESTS[1:]
    ]
    return rows.with_columns(established=pl.all_horizontal(*is_significant, pl.col("kind") != _PARTIAL))


def rank_findings(
    rows: pl.DataFrame, spec: SearchSpecification, *, keep_all: bool, allow_descriptive: bool
) -> pl.DataFrame:
    """Sort best first. Unless `keep_all`, return one finding for each pair of cause and outcome."""
    variables, z = spec.variables, rows["z"].to_numpy()
    rows = rows.with_columns(
        confounder=pl.Series([variable.name for variable in variables]).gather(z),
        paired=np.array([len(variable.dimensions) > 1 for variable in variables])[z],
        depth=pl.col("depth") + pl.Series(np.array([variable.depth for variable in variables])[z]),
        **{name: pl.lit(None, pl.Float64) for name in _OPTIONAL_COLUMNS if name not in rows.columns},
    )
    if not (keep_all or allow_descriptive):
        # Many weak reversals make a spurious one likely, so one direction must have p <= 1 / their count.
        is_likely = pl.min_horizontal("crude_p", "adjusted_p") + pl.len().log() <= 0
        rows = rows.filter(_HAS_MIN_EFFECT, is_likely | pl.col("established"))
        rows = rows.filter("established") if rows["established"].any() else rows
    group_keys, evidence_keys = (
        ["pair", "part"],
        [pl.col("kind") == _PARTIAL, ~pl.col("established"), pl.col("length")],
    )
    strength_keys = [-pl.col("strength").round(12), pl.col("rate") < pl.col("versus_rate")]
    simplicity_keys = [pl.col("paired"), pl.col("depth"), pl.col("correlation").is_null(), pl.col("backward")]
    rows = rows.sort(*evidence_keys, *simplicity_keys, *strength_keys, maintain_order=True)
    other_confounders = (
        pl.col("confounder").filter(pl.col("kind") != _PARTIAL).unique(maintain_order=True).slice(1)
    )
    rows = rows.with_row_index("position")
    group_firsts = rows.group_by(group_keys, maintain_order=True).agg(
        pl.col("position").first(), other_confounders=other_confounders
    )
    best = rows[group_firsts["position"]].with_columns(group_firsts["other_confounders"])
    best = best.sort(*evidence_keys, *strength_keys, maintain_order=True)
    if not keep_all:
        return best
    group_ranks = best.select(group_keys).with_row_index("group_rank")
    return rows.join(group_ranks, on=group_keys).sort(pl.col("kind") == _PARTIAL, "group_rank", "position")
