"""Transactions whose rows lie in shards of whole baskets. Counts are sums over the shards."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product, starmap
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np

from rulerank.execution.resources import NeedsMemoryError, Resources
from rulerank.execution.runner import Handle
from rulerank.model.dataset import Attribute, Dataset
from rulerank.model.date_parts import NUMERIC_DATE_PARTS, DatePartReader, format_date_part
from rulerank.model.discretization import Bins
from rulerank.model.items import Interval, get_negated_item, split_item
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray
from rulerank.model.read_options import ReadOptions
from rulerank.model.row_arrays import ShardedArray, map_rows, persist
from rulerank.model.transactions import Transactions


def create_rows_error() -> NeedsMemoryError:
    return NeedsMemoryError(
        "This needs all the rows in memory at once, and they were read in batches. "
        "Raise --memory-limit and drop --cluster, with the data on this machine."
    )


class UnavailableArray:
    """Placeholder for a per-row array that is not in memory. Any use raises NeedsMemoryError."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else create_rows_error()

    def __len__(self) -> NoReturn:
        raise create_rows_error()


@dataclass(frozen=True)
class Shard:
    rows: RaggedArray
    weights: Ints | None
    entities: Codes | None = None  # local to the shard, which has all the rows of its entities
    times: Floats | None = None

    def __sizeof__(self) -> int:
        """Dask uses this to decide where to run a task, and when to spill."""
        return self.rows.offsets.nbytes * (1 + (self.weights is not None)) + self.rows.codes.nbytes

    @classmethod
    def from_transactions(cls, data: Transactions) -> Shard:
        return cls(data.rows, data.weights, data.entities, data.times)

    def to_transactions(self, item_count: int) -> Transactions:
        data = Transactions.from_codes(self.rows, item_count, self.weights)
        return replace(data, entities=self.entities, times=self.times)

    @classmethod
    def concatenate(cls, shards: Sequence[Shard]) -> Shard:
        weights = [shard.weights for shard in shards if shard.weights is not None]
        return cls(
            RaggedArray.concatenate([shard.rows for shard in shards]),
            np.concatenate(weights) if weights else None,
        )


@dataclass(frozen=True, eq=False)
class ShardedTransactions(Transactions):
    shards: Sequence[Handle] = field(kw_only=True)
    resources: Resources = field(kw_only=True)

    is_sharded = True

    @cached_property
    def _counts_and_total(self) -> Ints:
        return self.sum_over_shards(_count_items_and_total)

    @cached_property
    def total(self) -> int:
        return int(self._counts_and_total[-1])

    @cached_property
    def counts(self) -> Ints:
        return self._counts_and_total[:-1]

    def sum_over_shards[R](self, count: Callable[..., R], *arguments: Any) -> R:
        return cast(R, sum(self.resources.runner.map(_count, self.shards, len(self.names), count, arguments)))

    def filter_by_item(self, item: int) -> ShardedTransactions:
        return self.map_shards(Transactions.filter_by_item, item)

    def filter_items(self, keep: Mask) -> ShardedTransactions:
        return self.map_shards(Transactions.filter_items, keep)

    def expand_items(self, families: RaggedArray, names: list[str]) -> ShardedTransactions:
        return replace(self.map_shards(Transactions.expand_items, families, range(len(names))), names=names)

    def map_shards(self, change: Callable[..., Transactions], *arguments: Any) -> ShardedTransactions:
        keep = self.resources.runner.keep
        return self.with_shards([keep(_change, s, len(self.names), change, arguments) for s in self.shards])

    def with_shards(self, shards: Sequence[Handle]) -> ShardedTransactions:
        changed = replace(self, shards=shards)
        if isinstance(self.rows, ShardedArray):
            return replace(changed, rows=changed.get_field("rows", self.rows.positions))
        return changed

    def get_field(self, name: str, positions: ShardedArray | None) -> Any:
        """Return a field of `Shard` as a row array."""
        shards = ShardedArray.from_handles(self.resources.runner, self.shards, positions)
        return map_rows(attrgetter(name), shards)


class ShardedColumns(NamedTuple):
    """The fields of a `Dataset` of a table, over row arrays."""

    positions: ShardedArray | None
    columns: dict[str, Attribute]
    number_readers: dict[str, Callable[[], Floats]]
    date_parts: dict[str, DatePartReader]
    evaluate: Callable[[str], tuple[Floats, list[str]]] | None


class ShardedDataset(Dataset):
    def with_row_arrays(self) -> Dataset:
        data = cast(ShardedTransactions, self.transactions)
        fields = (
            self.load_columns() if self.load_columns else ShardedColumns(None, {}, {}, {}, None)
        )._asdict()
        get_field = partial(data.get_field, positions=fields.pop("positions"))
        is_weighted = data.resources.runner.map(_is_weighted, data.shards[:1])
        data = replace(
            data,
            rows=get_field("rows"),
            weights=persist(get_field("weights")) if next(is_weighted) else None,
            entities=None if data.entities is None else persist(get_field("entities")),
        )
        return replace(self, transactions=data, sample_table=None, **fields)

    def evaluate_amounts(self, expression: str) -> Floats:
        raise create_rows_error()

    def materialize_items(self, names: Iterable[str]) -> Transactions:
        old = cast(ShardedTransactions, self.transactions)
        new_names = sorted(set(names).difference(old.codes))
        if not new_names:
            return old
        number_names = sorted({self._find_number_column(get_negated_item(n) or n) for n in new_names} - {""})
        numbers = self._read_numbers(number_names)
        known = Transactions(RaggedArray.from_lists([]), old.names, attributes=old.attributes)
        arguments = known, self.source.options, new_names, list(numbers)
        template = _materialize_items(Shard(known.rows, None), *arguments, [np.zeros(0)] * len(numbers))
        shards = ShardedArray.from_handles(old.resources.runner, old.shards)
        changed = map_rows(_materialize_items, shards, *arguments, list(numbers.values()))
        handles = cast(ShardedArray, map_rows(Shard.from_transactions, changed)).keep_shards()
        return replace(old.with_shards(handles), names=template.names, attributes=template.attributes)

    def _find_number_column(self, item: str) -> str:
        """Return the column whose raw numbers `item` tests, or "" if the items of a shard decide it."""
        date_parts = starmap(format_date_part, product(NUMERIC_DATE_PARTS, self.source.left_out))
        column, value = split_item(item, [*date_parts, *self.columns, *self.source.left_out]) or ("", "")
        if not column or item in self.transactions.codes:
            return ""
        cut = self.source.bins.get(column)
        if cut and cut.edges and value in map(str, Bins(cut.edges, cut.alone or []).list_intervals()):
            return ""
        is_point = Interval.parse_point(value) and (cut is None or cut.kind == "intervals")
        return column if Interval.parse(value) or is_point else ""

    def _read_numbers(self, names: list[str]) -> dict[str, Floats]:
        if not names:
            return {}
        if not self.load_columns:
            raise create_rows_error()
        table: ShardedColumns = self.load_columns()
        # A recount finds the known rows of a numeric column that gave no items through `number_readers`.
        if table.number_readers.keys() & set(names).difference(self.columns, self.number_readers):
            raise create_rows_error()
        readers = table.number_readers | {name: part.read_numbers for name, part in table.date_parts.items()}
        return {name: readers[name]() for name in names if name in readers}


def _is_weighted(shard: Shard) -> bool:
    return shard.weights is not None


def _count_items_and_total(data: Transactions) -> Ints:
    return np.append(data.counts, data.total)


def _count(shard: Shard, item_count: int, count: Callable[..., Ints], arguments: tuple[Any, ...]) -> Ints:
    return count(shard.to_transactions(item_count), *arguments)


def _change(
    shard: Shard, item_count: int, change: Callable[..., Transactions], arguments: tuple[Any, ...]
) -> Shard:
    return Shard.from_transactions(change(shard.to_transactions(item_count), *arguments))


def _materialize_items(
    shard: Shard,
    known: Transactions,
    options: ReadOptions,
    new_names: list[str],
    number_names: list[str],
    numbers: list[Floats],
) -> Transactions:
    columns = {}
    for column in set(known.attributes.values()):
        of_column = np.array([0 if known.attributes.get(name) == column else -1 for name in known.names])
        columns[column] = Attribute(shard.rows.recode(of_column).sizes.astype(np.int32) - 1, [])
    data = replace(shard.to_transactions(0), names=known.names, attributes=known.attributes)
    readers = {name: partial(np.asarray, values) for name, values in zip(number_names, numbers, strict=True)}
    dataset = Dataset(data, SourceRecord(options=options), columns=columns, number_readers=readers)
    return dataset.materialize_items(new_names)
