"""Synthetic data whose true patterns are known."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.generators import write_baskets


def write_bundles(
    seed: int, path: Path, planted: int = 20, baskets: int = 20_000, items: int = 400
) -> list[set[str]]:
    """Independent items, from 25% down to 0.3% of baskets. Bundles of 2 to 5 of them, any but the ten
    most frequent, are added at rates from 0.4% to 4%."""
    rng = np.random.default_rng(seed)
    is_present = rng.random((baskets, items)) < 0.25 / np.arange(1, items + 1) ** 0.75
    is_present = np.column_stack(
        [is_present, np.ones(baskets, bool)]
    )  # a bag in each, as blank lines are not baskets
    bundle_items = np.split(10 + rng.permutation(items - 10), np.cumsum(2 + np.arange(planted) % 4))[:planted]
    for bundle, rate in zip(bundle_items, rng.permutation(np.geomspace(0.004, 0.04, planted)), strict=True):
        is_present[np.ix_(rng.random(baskets) < rate, bundle)] = True
    basket, item = np.nonzero(is_present)
    write_baskets(pl.DataFrame({"basket": basket, "item": item}), path)
    return [set(map(str, bundle)) for bundle in bundle_items]


def generate_noise_table(rng: np.random.Generator, rows: int, columns: int) -> dict[str, np.ndarray]:
    """Independent columns of two to five unevenly likely values."""
    sizes = 2 + np.arange(columns) % 4
    return {
        f"c{n}": np.array(list("abcde"))[rng.choice(size, rows, p=rng.dirichlet([8] * size))]
        for n, size in enumerate(sizes)
    }


def write_class_rules(seed: int, path: Path, planted: int = 4, rows: int = 20_000) -> list[set[str]]:
    """A table of 20 columns whose outcome is yes in 10% of rows, but in 60% to 90% under each planted rule.
    The rules have two or three conditions, on disjoint columns."""
    rng = np.random.default_rng(seed)
    table, probability = generate_noise_table(rng, rows, 20), np.full(rows, 0.1)
    candidate_columns = [name for name, values in table.items() if len(set(values)) > 2]
    antecedents = np.split(rng.permutation(candidate_columns), np.cumsum(2 + np.arange(planted) % 2))[
        :planted
    ]
    for antecedent in antecedents:
        covered = np.all([table[name] == "a" for name in antecedent], axis=0)
        probability[covered] = np.maximum(probability[covered], rng.uniform(0.6, 0.9))
    pl.DataFrame(table | {"outcome": np.where(rng.random(rows) < probability, "yes", "no")}).write_csv(path)
    return [{f"{name}=a" for name in antecedent} for antecedent in antecedents]
