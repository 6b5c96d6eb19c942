"""The columns of a table in batches, as row arrays that are aligned with the shards of its transactions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from rulerank.errors import InputError
from rulerank.execution.resources import Resources
from rulerank.execution.shards import ShardedColumns
from rulerank.ingest.batch_set import run_on_batch
from rulerank.ingest.batches import Batch
from rulerank.ingest.date_parts import list_date_maps
from rulerank.ingest.encoding import encode_entities
from rulerank.ingest.fragments import hash_partition
from rulerank.ingest.frame import Frame, ValueMap
from rulerank.ingest.plan import IngestPlan, PlanNotes
from rulerank.ingest.row_access import compile_value_expression
from rulerank.ingest.survey import Survey
from rulerank.model.dataset import Attribute
from rulerank.model.date_parts import DatePartReader
from rulerank.model.ragged import Floats, compute_offsets
from rulerank.model.row_arrays import ShardedArray

type _Reader = Callable[[Frame], np.ndarray]  # of a value for each row of a batch


class ColumnLoader(Struct, frozen=True, eq=False):
    """Reads the batches again, because the shards of transactions hold neither raw numbers nor row positions."""

    survey: Survey
    plan: IngestPlan
    notes: PlanNotes
    resources: Resources
    row_counts: list[int]  # of each batch
    shard_count: int

    def load_columns(self) -> ShardedColumns:
        layout: Any = self.plan.layout
        value_maps = {("codes", column.label): column.codes for column in layout.columns}
        value_maps |= {("numbers", name): value_map for name, value_map in self.notes.numbers.items()}
        date_columns: dict[str, str] = {}
        for profile in self.notes.dates:
            with suppress(InputError):  # invalid or ambiguous dates stay left out, as the reader reports
                for name, create_map in list_date_maps(profile).items():
                    value_maps["date part", name], date_columns[name] = create_map(), profile.name
        readers: list[_Reader] = [partial(_map_values, value_map) for value_map in value_maps.values()]
        arrays = dict(zip(value_maps, self._read_arrays(readers), strict=True))
        return ShardedColumns(
            next(iter(arrays.values())).positions,
            {c.label: Attribute(arrays["codes", c.label], c.names) for c in layout.columns},
            {name: partial(arrays.__getitem__, ("numbers", name)) for name in self.notes.numbers},
            {
                name: DatePartReader(column, partial(arrays.__getitem__, ("date part", name)))
                for name, column in date_columns.items()
            },
            self._evaluate,
        )

    def _evaluate(self, sql: str) -> tuple[Floats, list[str]]:
        evaluate, columns = compile_value_expression(sql, self.survey, self.plan)
        return self._read_arrays([evaluate])[0], columns

    def _read_arrays(self, readers: list[_Reader]) -> list[Any]:
        runner, plan, array_count = self.resources.runner, self.plan, len(readers) + 1
        (shared,) = runner.split(1, _wrap, (plan, readers))  # each worker receives the value maps once
        tasks = zip(
            self.survey.batches.batches, compute_offsets(np.array(self.row_counts)).tolist(), strict=False
        )
        if plan.entity_column:
            count = self.shard_count
            pieces = [runner.split(count, _partition_batch, *task, shared, count) for task in tasks]
            shards = [runner.split(array_count, _join_pieces, list(p)) for p in zip(*pieces, strict=True)]
        else:
            shards = [runner.split(array_count, _read_batch, *task, shared) for task in tasks]
        position_handles, *handles = zip(*shards, strict=True)
        positions = ShardedArray.from_handles(runner, position_handles)
        return [ShardedArray.from_handles(runner, array_handles, positions) for array_handles in handles]


def _wrap[R](value: R) -> list[R]:
    return [value]


def _map_values(value_map: ValueMap, frame: Frame) -> np.ndarray:
    return frame.map_values(value_map)


def _read_frame(frame: Frame, start: int, readers: list[_Reader]) -> list[np.ndarray]:
    return [np.arange(start, start + len(frame)), *(read(frame) for read in readers)]


def _read_batch(batch: Batch, start: int, shared: tuple[IngestPlan, list[_Reader]]) -> list[np.ndarray]:
    return run_on_batch(batch, shared[0].filters, _read_frame, (start, shared[1]))


def _partition_batch(
    batch: Batch, start: int, shared: tuple[IngestPlan, list[_Reader]], shard_count: int
) -> Iterator[list[np.ndarray]]:
    """Partition by entity, as `merge.py` does with the transactions."""
    plan, readers = shared
    frame: Frame = run_on_batch(batch, plan.filters, _wrap, ())[0]
    column = encode_entities(frame, plan.entity_column or "")
    members = hash_partition(column.gather_rows(column.values), shard_count)
    arrays = _read_frame(frame, start, readers)
    return ([array[members[index]] for array in arrays] for index in range(shard_count))


def _join_pieces(pieces: Sequence[list[np.ndarray]]) -> Iterator[np.ndarray]:
    return map(np.concatenate, zip(*pieces, strict=True))
