"""Combine encoded batches: agree on item names, and join the fragments of each transaction."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import replace
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import Struct

from rulerank.diagnostics import DropCause, DropReason
from rulerank.execution.resources import Resources, require_memory
from rulerank.ingest.batch_set import BatchSet, run_on_batch
from rulerank.ingest.batches import Block
from rulerank.ingest.encoding import BatchSummary, EncodedBatch, encode_batch
from rulerank.ingest.fragments import Fragments, group_series, join_fragments, partition_fragments
from rulerank.ingest.layouts.base import Grouping
from rulerank.ingest.limits import check_items
from rulerank.ingest.normalization import ItemNormalizer
from rulerank.ingest.plan import IngestPlan
from rulerank.model.ragged import Codes, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.runtime import report_progress
lazy from rulerank.execution.runner import MAX_CONCURRENT_SPLITS
lazy from rulerank.execution.shards import Shard, ShardedTransactions, UnavailableArray

_MEMORY_PER_ENTRY = 200  # of a shard, with room for what the allocators retain
_MAX_SHARD_ENTRIES = 8 << 20
_MEMORY_PER_HELD_ENTRY, _MEMORY_PER_HELD_ROW = 28, 100  # with the working arrays of a command


class MergedData(Struct, frozen=True, eq=False):
    transactions: Transactions
    transaction_count: int  # without weights
    entity_count: int  # 0 without an entity column
    summaries: list[BatchSummary]  # without their texts
    mappings: list[Codes]  # for each batch, from its texts to item codes
    encoded: list[EncodedBatch]  # none unless the data is in memory
    grouping: Grouping | None = None  # from the fragments of several batches to transactions

    @property
    def row_count(self) -> int:
        return sum(summary.row_count for summary in self.summaries)

    @property
    def dropped(self) -> dict[DropCause, int]:
        counts = sum((summary.dropped for summary in self.summaries), Counter[DropCause]())
        return dict(
            sorted(
                counts.items(),
                key=lambda entry: (list(DropReason).index(entry[0].reason), entry[0].column),
            )
        )


def apply_plan(batches: BatchSet, plan: IngestPlan, normalizer: ItemNormalizer) -> MergedData:
    if (resources := batches.resources) and not batches.holds_rows:
        return _apply_in_shards(batches, plan, normalizer, resources)
    encoded = list(_encode_batches(batches, plan))
    summaries, mappings, names = _merge_names((batch.summary for batch in encoded), normalizer)
    parts = [
        b.fragments if b.items.counts is None else _recode(b.fragments, m)
        for b, m in zip(encoded, mappings, strict=True)
    ]
    whole, grouping = join_fragments(parts, len(names), batches.batches[0].request.label)
    entity_count, entities = _group_entities(whole, plan.entity_column)
    return MergedData(
        Transactions(whole.rows, names, whole.weights, entities=entities, times=whole.times),
        len(whole.rows),
        entity_count,
        summaries,
        mappings,
        encoded,
        grouping,
    )


def _encode_batches(batches: BatchSet, plan: IngestPlan) -> Iterator[EncodedBatch]:
    """Data in batches is refused as soon as its encoded rows exceed the memory limit."""
    batch_count, byte_count = len(batches.batches), 0
    for index, batch in enumerate(batches.map(encode_batch, plan.filters, plan, batch_count > 1), 1):
        if batches.resources:
            byte_count += _MEMORY_PER_HELD_ENTRY * batch.summary.entry_count
            byte_count += _MEMORY_PER_HELD_ROW * batch.summary.transaction_count
            require_memory(byte_count, batches.batches[0].request.label, index / batch_count)
            report_progress("Reading", index / batch_count)
        yield batch


def _apply_in_shards(
    batches: BatchSet, plan: IngestPlan, normalizer: ItemNormalizer, resources: Resources
) -> MergedData:
    runner, label = resources.runner, batches.batches[0].request.label
    handles = [
        runner.split(2, run_on_batch, batch, plan.filters, _encode_for_spill, (plan,))
        for batch in batches.batches
    ]

    def fetch_summaries() -> Iterator[BatchSummary]:
        for index, (summary, _) in enumerate(handles):
            yield runner.fetch(summary)
            report_progress("Reading", (index + 1) / len(handles))

    summaries, mappings, names = _merge_names(fetch_summaries(), normalizer)
    count = sum(summary.transaction_count for summary in summaries)
    pairs = [(handles.pop(0)[1], mapping) for mapping in mappings]  # a spilled file goes with its last handle
    entity_count, entity_column = 0, plan.entity_column
    if plan.id_columns or entity_column:
        shard_entries = min(
            max(resources.working_bytes // MAX_CONCURRENT_SPLITS // _MEMORY_PER_ENTRY, 1024),
            _MAX_SHARD_ENTRIES,
        )
        shard_count = max(
            (count + sum(summary.entry_count for summary in summaries)) // shard_entries + 1, runner.slots
        )
        pieces = [
            runner.split(shard_count, _partition_batch, *pairs.pop(0), entity_column, shard_count)
            for _ in range(len(pairs))
        ]

        def combine_pieces(result_count: int, task: Callable[..., Any], *arguments: Any) -> list[list[Any]]:
            partitions = ([source.pop(0) for source in pieces] for _ in range(shard_count))
            return [runner.split(result_count, task, p, len(names), label, *arguments) for p in partitions]

        if plan.id_columns and entity_column:  # tests need each entity within one shard
            pieces = combine_pieces(shard_count, _repartition_by_entity, entity_column, shard_count)
        joined = combine_pieces(2, _create_shard, entity_column)
        count, entity_count = np.sum([runner.fetch(sizes) for sizes, _ in joined], axis=0).tolist()
        shards = [shard for _, shard in joined]
    else:
        shards = [runner.keep(_recode_shard, *pair) for pair in pairs]
    rows: Any = UnavailableArray()
    entities = rows if entity_column else None
    transactions = ShardedTransactions(rows, names, entities=entities, shards=shards, resources=resources)
    return MergedData(transactions, count, entity_count, summaries, [], [])


def _merge_names(
    summaries: Iterable[BatchSummary], normalizer: ItemNormalizer
) -> tuple[list[BatchSummary], list[Codes], list[str]]:
    """The summaries without their texts, the item code of each text of each batch, and the item names."""
    first = next(remaining := iter(summaries))
    texts, counts, indices = first.texts, first.counts, [np.arange(len(first.texts), dtype=np.int32)]
    stripped, index_of = [first._replace(texts=[], counts=None)], dict[str, int]()
    for summary in remaining:
        stripped.append(summary._replace(texts=[], counts=None))
        if counts is None or summary.counts is None:  # the plan has the names
            indices.append(indices[0])
            continue
        if not index_of:
            texts, index_of = texts.copy(), {text: index for index, text in enumerate(texts)}
        batch_indices = np.fromiter(
            map(index_of.get, summary.texts, repeat(-1)), np.int32, len(summary.texts)
        )
        for position in np.flatnonzero(batch_indices < 0).tolist():
            if (text := summary.texts[position]) not in index_of:
                index_of[text] = len(texts)
                texts.append(text)
            batch_indices[position] = index_of[text]
        check_items(len(texts))
        indices.append(batch_indices)
        counts = np.pad(counts, (0, len(texts) - len(counts))) + np.bincount(
            indices[-1], summary.counts, len(texts)
        ).astype(np.int64)
    if counts is None:
        return stripped, indices, texts
    codes, names = normalizer.normalize(texts, counts)
    return stripped, [codes[batch_indices] for batch_indices in indices], names


def _encode_for_spill(block: Block, plan: IngestPlan) -> tuple[BatchSummary, Fragments]:
    return encode_batch(block, plan, True)[:2]


def _recode(fragments: Fragments, mapping: Codes) -> Fragments:
    return replace(fragments, rows=fragments.rows.recode(mapping))


def _recode_shard(fragments: Fragments, mapping: Codes) -> Shard:
    return Shard(fragments.rows.recode(mapping), fragments.weights)


def _group_entities(whole: Fragments, entity_column: str | None) -> tuple[int, Codes | None]:
    """The number of entities and each transaction's code. A transaction without one is its own entity."""
    return group_series(whole.constants[entity_column]) if entity_column else (0, None)


def _create_shard(
    parts: list[Fragments], item_count: int, label: str, entity_column: str | None
) -> tuple[tuple[int, int], Shard]:
    whole, _ = join_fragments(parts, item_count, label)
    entity_count, entities = _group_entities(whole, entity_column)
    return (len(whole.rows), entity_count), Shard(whole.rows, whole.weights, entities, whole.times)


def _partition_batch(
    fragments: Fragments, mapping: Codes, entity_column: str | None, partition_count: int
) -> Iterator[Fragments]:
    """Partition by transaction, or by entity where rows are not joined."""
    if fragments.ids is None:
        keys = fragments.constants[entity_column or ""]
        return partition_fragments(_recode(fragments, mapping), keys, partition_count)
    fragments = (
        _recode(fragments, mapping)
        if (mapping < 0).any()
        else replace(fragments, rows=RaggedArray(fragments.rows.offsets, mapping[fragments.rows.codes]))
    )
    return partition_fragments(fragments, fragments.ids, partition_count)


def _repartition_by_entity(
    parts: list[Fragments], item_count: int, label: str, entity_column: str, partition_count: int
) -> Iterator[Fragments]:
    whole, _ = join_fragments(parts, item_count, label)
    return partition_fragments(whole, whole.constants[entity_column], partition_count)
