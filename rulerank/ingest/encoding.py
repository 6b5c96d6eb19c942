"""Apply a plan to one batch."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from rulerank.diagnostics import DropCause
from rulerank.errors import InputError
from rulerank.ingest.batches import Block
from rulerank.ingest.formats.baskets import BasketLines
from rulerank.ingest.fragments import (
    Fragments,
    compact_ids,
    group_ids,
    merge_constant,
    merge_times,
    merge_weights,
    take_first,
)
from rulerank.ingest.layouts.base import Grouping, Items
from rulerank.ingest.plan import IngestPlan
from rulerank.model.ragged import Ints, RaggedArray, compute_offsets
lazy from rulerank.ingest.column import Column
lazy from rulerank.ingest.frame import Frame
lazy from rulerank.ingest.values import PLACEHOLDER


class BatchSummary(NamedTuple):
    """All that the caller learns of a batch whose transactions stay on disk or on a worker."""

    texts: list[str]
    counts: Ints | None
    row_count: int  # after filtering
    transaction_count: int
    entry_count: int
    unidentified_count: int  # of rows without an id
    padded_row_count: int
    dropped: Counter[DropCause]
    end_time: float = -math.inf


class EncodedBatch(NamedTuple):
    summary: BatchSummary
    fragments: Fragments
    items: Items
    grouping: Grouping


def encode_batch(block: Block, plan: IngestPlan, keeps_ids: bool) -> EncodedBatch:
    """Only batches that will be joined with others need `keeps_ids`."""
    grouping, ids, unidentified_count = Grouping(len(block)), None, 0
    frame = None if isinstance(block, BasketLines) else block
    weights = plan.weights.parse(frame) if plan.weights and frame is not None else None
    if plan.id_columns:
        column = _encode_ids(block, plan.id_columns)
        unidentified_count = len(block) - int(column.counts.sum())
        grouping = group_ids(column.codes, len(column.values))
        if weights is not None and frame is not None:
            weights = merge_weights(weights, grouping, frame.locate)
        if keeps_ids:
            ids = (
                compact_ids(column.values).extend_constant(None, 1).gather(take_first(column.codes, grouping))
            )
    items = plan.layout.encode(block, grouping)
    constants, times, end_time = {}, None, -math.inf
    if frame is not None:
        constants = _encode_constants(frame, plan, grouping)
        items = _add_attributes(items, constants, plan)
        if plan.times:
            row_times = plan.times.parse(frame)
            times, end_time = merge_times(row_times, grouping), row_times.max(initial=-math.inf)
    padded_row_count = 0 if frame is None else frame.padded_row_count
    sizes = len(block), len(items.rows), len(items.rows.codes), unidentified_count, padded_row_count
    summary = BatchSummary(items.texts, items.counts, *sizes, block.dropped, end_time)
    return EncodedBatch(summary, Fragments(items.rows, weights, ids, constants, times), items, grouping)


def _encode_constants(frame: Frame, plan: IngestPlan, grouping: Grouping) -> dict[str, pl.Series]:
    """Each transaction's value in the columns that describe whole transactions."""
    constants = {}
    if name := plan.entity_column:
        column = encode_entities(frame, name)
        constants[name] = merge_constant(name, column.codes, column.values, grouping, frame.locate)
    for attribute in plan.attributes:
        name, items = attribute.codes.column, pl.Series(attribute.names, dtype=pl.String)
        constants[name] = merge_constant(
            name, frame.map_values(attribute.codes), items, grouping, frame.locate
        )
    return constants


def encode_entities(frame: Frame, name: str) -> Column:
    column = _encode_ids(frame, [name])
    return column.filter_values(~column.values.str.contains(PLACEHOLDER).to_numpy())


def _add_attributes(items: Items, constants: dict[str, pl.Series], plan: IngestPlan) -> Items:
    for attribute in plan.attributes:
        codes = constants[attribute.codes.column].cast(pl.Enum(attribute.names)).to_physical()
        offsets, known = (
            compute_offsets(codes.is_not_null().to_numpy()),
            codes.drop_nulls().cast(pl.Int32).to_numpy(),
        )
        items = Items(
            items.rows.concatenate_rows(RaggedArray(offsets, known + len(items.texts))),
            items.texts + attribute.names,
            np.append(np.asarray(items.counts), np.bincount(known, minlength=len(attribute.names))),
        )
    return items


def _encode_ids(block: Block, names: list[str]) -> Column:
    if isinstance(block, BasketLines):
        return Column.encode(pl.Series(block.tokens, dtype=pl.String).gather(block.first_codes), (), "")
    columns = block.get_columns(names)
    for name, column in zip(names, columns, strict=True):
        if (is_rounded := column.values.str.contains(r"^\d([.,]\d+)?E\+\d\d$")).any():
            row, value = column.find_first_row(is_rounded.to_numpy())
            raise InputError(
                f"{block.locate(row)}: the id {value!r} in {name!r} has lost digits, as long numbers do in a "
                "spreadsheet, so different ids look alike. Export the data again with that column as text."
            )
    if len(columns) == 1:
        return columns[0]
    parts = pl.DataFrame(
        [column.gather_rows(column.values).alias(name) for name, column in zip(names, columns, strict=True)]
    )
    return Column.encode(parts.select(pl.concat_str(pl.all(), separator="\x1f")).to_series(), (), block.label)
