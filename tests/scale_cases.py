"""A table, and calls whose results must not depend on batches or a cluster."""

import numpy as np
import polars as pl
import pytest

import rulerank

_PERIODS = {"period_column": "year", "target": "cured=yes"}
TABLE_CASES = {
    "simpson": lambda path: rulerank.find_simpson(path, all=True),
    "simpson_of_rules": lambda path: rulerank.find_simpson(
        rulerank.mine(path, target="cured", min_count=300, min_confidence=0, max_length=2), all=True
    ),
    "counts": lambda path: rulerank.summarize(path, max_length=2, group_by="severity,cured,age"),
    "sums": lambda path: rulerank.summarize(path, value="spend * 2", group_by="severity,cured,age"),
    "means": lambda path: rulerank.summarize(path, mean="spend"),
    "subgroups": lambda path: rulerank.find_subgroups(path, target="spend", max_length=2, k=3),
    "exact_subgroups": lambda path: rulerank.find_subgroups(path, target="age=[33,51)", by="leverage", k=3),
    "change": lambda path: rulerank.explain_change(path, **_PERIODS),
}


def assert_same_result(actual, expected):
    """Sums of floats are added in another order in shards, so they may differ by rounding."""
    assert len(expected) > 0
    actual_leaves, expected_leaves = (
        _flatten([file.to_dicts(), file.metadata]) for file in (actual, expected)
    )
    assert actual_leaves == {
        path: pytest.approx(leaf, rel=1e-9, nan_ok=True) if isinstance(leaf, float) else leaf
        for path, leaf in expected_leaves.items()
    }


def _flatten(value, path=()):
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, child in entries for key, leaf in _flatten(child, (*path, name)).items()}


def write_table(directory, row_count=4000):
    """`severity` reverses a rate and a trend. The rows of each customer are spread over the file."""
    rng = np.random.default_rng(0)
    is_severe, is_new = rng.random((2, row_count)) < 0.5
    is_treated = rng.random(row_count) < np.where(is_severe, 0.85, 0.15)
    cure_rate = np.where(is_severe, 0.2, 0.7) + 0.15 * is_treated - 0.3 * (is_new & ~is_severe)
    age_offset = rng.normal(0, 5, row_count)
    spend = 100 + 60 * is_severe - 2 * age_offset + rng.normal(0, 10, row_count)
    columns = {
        "customer_id": rng.integers(1000, 1800, row_count),
        "year": np.where(is_new, 2025, 2024),
        "severity": np.where(is_severe, "severe", "mild"),
        "treatment": np.where(is_treated, "surgery", "medication"),
        "cured": np.where(rng.random(row_count) < cure_rate, "yes", "no"),
        "age": (35 + 20 * is_severe + age_offset).round(),
        "spend": np.where(rng.random(row_count) < 0.02, np.nan, spend.round(1)),
    }
    path = directory / "table.csv"
    pl.DataFrame(columns).fill_nan(None).write_csv(path)
    return path
