"""Arrays with a value for each row, in memory or in shards, and the operations that work on both.

In memory a row array is a numpy array, and each function here is a direct call. In shards it is a `ShardedArray`,
which is annotated as a numpy array so that a method is written once. Each reduction is then a pass over the shards.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

lazy from rulerank.model.expression_graph import Node, compile_graph, run_program


def map_rows[R](function: Callable[..., R], *arguments: Any) -> R:
    """Return function(*arguments), which is evaluated in each shard on every use.

    An argument is a row array, a list of them, or a constant. The row arrays must have the same rows.
    """
    if (template := _find_sharded(arguments)) is None:
        return function(*arguments)
    nodes = [
        Node(function, [_get_node(argument, index) for argument in arguments])
        for index in range(len(template.nodes))
    ]
    return cast(R, ShardedArray(template.runner, nodes, template.positions))


def reduce_rows[R](combine: Callable[[R, R], R], function: Callable[..., R], *arguments: Any) -> R:
    """Return function(*arguments) of each shard, combined in shard order. A shard may be empty."""
    result = map_rows(function, *arguments)
    return reduce(combine, result.fetch_shards()) if isinstance(result, ShardedArray) else result


def sum_rows[R](function: Callable[..., R], *arguments: Any) -> R:
    """`reduce_rows` for a number, an array or a tuple of those. Shorter vectors are padded with zeros."""
    return reduce_rows(_add, function, *arguments)


def persist[R](array: R) -> R:
    """Evaluate `array` once and keep its shards, for a value that is used many times."""
    if not isinstance(array, ShardedArray):
        return array
    return cast(R, ShardedArray.from_handles(array.runner, array.keep_shards(), array.positions))


def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return table[codes] for a row array `codes`."""
    return cast(np.ndarray, map_rows(operator.getitem, table, codes))


def concatenate_rows[R](arrays: Sequence[R], concatenate: Callable[[Any], R]) -> R:
    """Return the rows of all `arrays`. One that is in memory becomes a shard if another is in shards."""
    if (template := _find_sharded(arrays)) is None:
        return concatenate(arrays)
    parts = [ShardedArray.from_array(template.runner, array) for array in arrays]
    nodes = [node for part in parts for node in part.nodes]
    if any(part.positions is None for part in parts):
        return cast(R, ShardedArray(template.runner, nodes))
    positions, start = [], 0
    for part_positions in (cast(Any, part.positions) for part in parts):
        positions += (part_positions + start).nodes
        start += len(part_positions)
    return cast(R, ShardedArray(template.runner, nodes, ShardedArray(template.runner, positions)))


@dataclass(frozen=True, eq=False, repr=False)
class ShardedArray(NDArrayOperatorsMixin):
    """A lazy value for each shard, with the element-wise operations and the reductions of a numpy array."""

    runner: Any  # an `execution.runner.Runner`
    nodes: list[Any]  # one expression for each shard
    positions: ShardedArray | None = None  # of each row in the whole table; None once rows are filtered

    @classmethod
    def from_handles(cls, runner: Any, handles: Sequence[Any], positions: ShardedArray | None = None) -> Any:
        return cls(runner, [Node(None, [handle]) for handle in handles], positions)

    @classmethod
    def from_array(cls, runner: Any, array: Any) -> ShardedArray:
        if isinstance(array, ShardedArray):
            return array
        positions = cls(runner, [Node(np.arange, [len(array)])])
        return cls(runner, [Node(operator.getitem, [(array,), 0])], positions)

    def fetch_shards(self) -> Iterator[Any]:
        return cast(Iterator[Any], self.runner.map(run_program, list(map(compile_graph, self.nodes))))

    def keep_shards(self) -> list[Any]:
        return [self.runner.keep(run_program, compile_graph(node)) for node in self.nodes]

    def __len__(self) -> int:
        return self._row_count

    @cached_property
    def _row_count(self) -> int:
        return sum_rows(len, self)

    def __getitem__(self, key: Any) -> Any:
        """A row mask filters the rows. A numpy array of row positions fetches those rows into memory."""
        if isinstance(key, np.ndarray):
            parts = list(
                cast(Any, map_rows(_take_positions, self, self.positions, np.sort(key))).fetch_shards()
            )
            positions, values = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(positions)
            return values[order[np.searchsorted(positions[order], key)]]
        result = map_rows(operator.getitem, self, key)
        return ShardedArray(self.runner, result.nodes) if isinstance(key, ShardedArray) else result

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # so `a += b` rebinds `a`
        if method != "__call__" or options:
            return NotImplemented
        return (sum_rows if ufunc is np.matmul else map_rows)(ufunc, *inputs)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function in (np.where, np.nan_to_num, np.full_like):
            return map_rows(partial(function, **options), *arguments)
        if function in (np.bincount, np.count_nonzero):
            return sum_rows(partial(function, **options), *arguments)
        if function is np.average:
            weights = options.get("weights")
            return self.sum() / len(self) if weights is None else (self * weights).sum() / weights.sum()
        return NotImplemented

    def __iter__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a ShardedArray cannot be converted to a value in memory")

    __array__ = __bool__ = __iter__

    def astype(self, dtype: Any) -> Any:
        return map_rows(np.ndarray.astype, self, dtype)

    def clip(self, low: float, high: float) -> Any:
        return map_rows(np.clip, self, low, high)

    def compress(self, rows: Any) -> Any:
        return self[rows]

    def sum(self) -> Any:
        return sum_rows(np.sum, self)

    def any(self) -> bool:
        return bool(sum_rows(np.count_nonzero, self))

    def all(self) -> bool:
        return not map_rows(np.logical_not, self).any()

    def min(self, **options: Any) -> Any:
        return reduce_rows(np.append, _get_extremes, self).min(**options)

    def max(self, **options: Any) -> Any:
        return reduce_rows(np.append, _get_extremes, self).max(**options)


def _is_sharded_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], ShardedArray)


def _find_sharded(arguments: Sequence[Any]) -> ShardedArray | None:
    values = (argument[0] if _is_sharded_list(argument) else argument for argument in arguments)
    return next((value for value in values if isinstance(value, ShardedArray)), None)


def _get_node(argument: Any, shard_index: int) -> Any:
    if _is_sharded_list(argument):
        return Node(_create_list, [array.nodes[shard_index] for array in argument])
    return argument.nodes[shard_index] if isinstance(argument, ShardedArray) else argument


def _create_list(*values: Any) -> list[Any]:
    return list(values)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(map(_add, left, right, strict=True))
    if np.ndim(left) == 1 and len(left) != len(right):
        left, right = (np.pad(part, (0, max(len(left), len(right)) - len(part))) for part in (left, right))
    return left + right


def _get_extremes(values: Any) -> Any:
    return np.array([values.min(), values.max()] if values.size else [], values.dtype)


def _take_positions(values: Any, positions: Any, requested: Any) -> tuple[Any, Any]:
    """`requested` is sorted."""
    is_requested = np.append(requested, -1)[np.searchsorted(requested, positions)] == positions
    return positions[is_requested], values[is_requested]
