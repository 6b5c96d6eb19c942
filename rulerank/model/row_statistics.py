"""Statistics of row arrays that must not depend on the shards: quantiles, ties and distinct rows."""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
lazy import polars as pl

from rulerank.model.expression_graph import compile_graph, run_program
from rulerank.model.ragged import Codes, Floats, Ints
from rulerank.model.row_arrays import ShardedArray, map_rows, persist, reduce_rows

_MAX_FETCHED_ROWS = 1 << 19
_BIN_COUNT = 1 << 10


def find_quantile(values: Floats, share: float, weights: Ints | None = None) -> float:
    """Return the least of the finite, non-empty `values` at which their distribution function reaches `share`.

    Sharded values are first narrowed to one bin of a histogram, repeatedly, until that fits in memory.
    """
    rank = max(math.ceil(share * (len(values) if weights is None else weights.sum())), 1)
    while isinstance(values, ShardedArray) and len(values) > _MAX_FETCHED_ROWS:
        if (low := values.min()) == (high := values.max()):
            return float(low)
        steps = np.linspace(0, 1, _BIN_COUNT)
        edges = np.sort(low * (1 - steps) + high * steps)
        bins = map_rows(np.searchsorted, edges, values)
        cumulative = np.append(0, np.bincount(bins, weights).cumsum())
        index = int(np.searchsorted(cumulative, rank)) - 1
        rank, rows = rank - int(cumulative[index]), bins == index
        values, weights = persist(values[rows]), None if weights is None else persist(weights[rows])
    values = reduce_rows(np.append, np.asarray, values)
    if weights is None:
        return float(np.partition(values, rank - 1)[rank - 1])
    weights, order = reduce_rows(np.append, np.asarray, weights), np.argsort(values)
    return float(values[order[np.searchsorted(weights[order].cumsum(), rank)]])


def round_significant(values: Any) -> Floats:
    """Round to about 10 significant digits, so that sums that were added in different orders are tied."""
    fractions, exponents = np.frexp(values)
    return cast(Floats, np.ldexp(fractions.round(10), exponents))


def partition_distinct_rows(codes: Codes, row_count: int) -> Codes:
    """Return the same distinct rows, none of which is in two shards. `codes` is by column and row."""
    if not isinstance(codes, ShardedArray):
        return codes
    runner, count = codes.runner, row_count // _MAX_FETCHED_ROWS + 1
    pieces = [runner.split(count, _partition_shard, compile_graph(node), count) for node in codes.nodes]
    handles = [runner.keep(np.hstack, list(partition)) for partition in zip(*pieces, strict=True)]
    return ShardedArray.from_handles(runner, handles)


def _partition_shard(inputs: list[Any], partition_count: int) -> Iterator[Codes]:
    columns = {str(index): codes for index, codes in enumerate(run_program(inputs))}
    distinct = pl.DataFrame(columns).unique().to_numpy().T
    hashes = np.zeros(distinct.shape[1], np.uint64)
    for column in distinct:
        hashes = (hashes + column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    partitions = (hashes >> np.uint64(32)) % np.uint64(partition_count)
    return (distinct[:, partitions == index] for index in range(partition_count))
