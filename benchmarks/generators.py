"""Seeded synthetic baskets, as one (basket, item) pair an entry."""

from pathlib import Path

import numpy as np
import polars as pl


def sample_zipf(rng: np.random.Generator, items: int, size: int, power: float = 0.8) -> np.ndarray:
    """Items drawn by a Zipf law."""
    weights = np.cumsum(1 / np.arange(8, items + 8) ** power)
    return np.searchsorted(weights, rng.random(size) * weights[-1])


def generate_sparse_baskets(seed: int, baskets: int, items: int, mean_size: int) -> pl.DataFrame:
    """Half of each basket is single items; the rest comes from shared patterns, each item kept with probability 0.8."""
    rng = np.random.default_rng(seed)
    patterns = sample_zipf(rng, items, 5 * items, 0.5).reshape(-1, 5)
    single_item_baskets = np.repeat(np.arange(baskets), 1 + rng.poisson(mean_size / 2 - 1, baskets))
    pattern_baskets = np.repeat(np.arange(baskets), rng.poisson(mean_size / 8, baskets))
    pattern_items = patterns[sample_zipf(rng, len(patterns), len(pattern_baskets))].ravel()
    is_kept = rng.random(len(pattern_items)) < 0.8
    basket = np.concatenate([single_item_baskets, np.repeat(pattern_baskets, 5)[is_kept]])
    return pl.DataFrame(
        {
            "basket": basket,
            "item": np.concatenate(
                [sample_zipf(rng, items, len(single_item_baskets)), pattern_items[is_kept]]
            ),
        }
    )


def generate_dense_baskets(seed: int, baskets: int, attributes: int) -> pl.DataFrame:
    """One of four values for each attribute, mostly that of the row's hidden type."""
    rng = np.random.default_rng(seed)
    types = rng.choice(4, (6, attributes), p=[0.7, 0.15, 0.1, 0.05])
    values = types[rng.integers(6, size=baskets)]
    noisy = rng.random(values.shape) < rng.uniform(0, 0.25, attributes)
    values = np.where(noisy, rng.integers(4, size=values.shape), values) + 4 * np.arange(attributes)
    return pl.DataFrame({"basket": np.repeat(np.arange(baskets), attributes), "item": values.ravel()})


def write_baskets(pairs: pl.DataFrame, path: Path) -> Path:
    """One basket a line, with spaces between items."""
    baskets = pairs.group_by("basket").agg(pl.col("item").unique().sort().cast(pl.String)).sort("basket")
    baskets.select(pl.col("item").list.join(" ")).write_csv(path, include_header=False, quote_style="never")
    return path
