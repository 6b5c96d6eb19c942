"""Itemset search over shards: each group of first items receives the rows that it needs, and is searched alone.

An itemset is assigned to its rarest item, and is extended only by more frequent items. A group therefore needs
only the prefix of each row up to the group's items, and the most frequent items cost the least.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import numpy as np

from rulerank.errors import LimitError
from rulerank.execution.runner import Handle
from rulerank.execution.shards import Shard, ShardedTransactions
from rulerank.model.ragged import Codes, Ints, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
from rulerank.runtime import report_progress
from rulerank.search.itemsets import Miner, SearchParameters, Subtree, search_subtree

_BYTES_PER_ENTRY = 16  # a group's pieces, their join, its index, and the search's own copies
_BYTES_PER_NODE = 40
_ROW_ENTRIES = 3  # overhead of a row, in entries
_GROUPS_PER_SLOT = 4  # lets Dask balance errors in the cost estimates


class ShardedMiner(Miner):
    def __init__(self, data: Transactions, lowest_count: int) -> None:
        super().__init__(data, lowest_count)
        self.resources = cast(ShardedTransactions, data).resources
        self._groups: dict[bool, list[tuple[range, Handle]]] = {}

    def _search_subtree(self, parameters: SearchParameters) -> Subtree:
        needs_whole_rows = parameters.kind in (
            "closed",
            "maximal",
        )  # a rarer item can show that a set is not closed
        if needs_whole_rows not in self._groups:
            self._groups[needs_whole_rows] = self._partition_rows(needs_whole_rows)
        groups = [
            group
            for first_items, group in self._groups[needs_whole_rows]
            if first_items.start < len(parameters.counts)
        ]
        max_nodes = self.resources.max_unsplit_bytes // _BYTES_PER_NODE
        subtrees, node_count, visited_count, result_count = [Subtree.create_empty()], 0, 0, 0
        for subtree in self.resources.runner.map(
            _search_group, groups, parameters._replace(limit=min(parameters.limit, max_nodes))
        ):
            visited_count, result_count = (
                visited_count + subtree.visited_count,
                result_count + subtree.result_count,
            )
            if visited_count > parameters.limit or result_count > parameters.max_results:
                return Subtree.create_empty(visited_count, result_count)
            if visited_count > max_nodes:
                raise LimitError(
                    f"More than {max_nodes:,} itemsets are frequent, which exceeds the memory limit. "
                    "Raise --min-support or --memory-limit, or lower --max-length."
                )
            subtrees.append(
                subtree._replace(parent=np.where(subtree.parent < 0, -1, subtree.parent + node_count))
            )
            node_count += len(subtree.item)
            report_progress("Searching", (len(subtrees) - 1) / len(groups))
        item, parent, counts, *_ = zip(*subtrees, strict=True)
        return Subtree(
            np.concatenate(item), np.concatenate(parent), np.concatenate(counts), visited_count, result_count
        )

    def _partition_rows(self, needs_whole_rows: bool) -> list[tuple[range, Handle]]:
        if not len(self.codes):
            return []
        runner, shards = self.resources.runner, cast(ShardedTransactions, self.data).shards
        ranked = [runner.split(2, _rank_shard, shard, self.ranks, needs_whole_rows) for shard in shards]
        costs: Any = sum(runner.fetch(shard_costs) for _, shard_costs in ranked)
        costs, total_cost = costs[: len(self.codes)], int(costs[-1])
        if costs.max() * _BYTES_PER_ENTRY > self.resources.max_unsplit_bytes:
            raise LimitError(
                f"The rows that contain {self.data.names[self.codes[costs.argmax()]]!r} must be searched together, "
                f"which requires a --memory-limit of about {costs.max() * _BYTES_PER_ENTRY / 1e9 + 0.4:.1f}GB."
            )
        max_cost = self.resources.working_bytes // _BYTES_PER_ENTRY
        max_cost = (
            max_cost if total_cost > max_cost else int(costs.sum())
        )  # a row is sent to a group only once
        if runner.slots > 1:
            max_cost = min(max_cost, int(costs.sum()) // (_GROUPS_PER_SLOT * runner.slots))
        cuts = cut_into_groups(costs, max_cost)
        pieces = [
            runner.split(len(cuts) - 1, _project_shard, shard, cuts, needs_whole_rows) for shard, _ in ranked
        ]
        item_ranges = [range(*span) for span in pairwise(cuts)]
        return [
            (first_items, runner.keep(_merge_pieces, list(group_pieces), first_items, len(self.codes)))
            for first_items, group_pieces in zip(item_ranges, zip(*pieces, strict=True), strict=True)
        ]


def cut_into_groups(costs: Ints, max_cost: int) -> list[int]:
    """Return the bounds of consecutive groups that cost at most `max_cost` or have a single item."""
    ends, cuts = compute_offsets(costs), [0]
    while cuts[-1] < len(costs):
        cuts.append(max(int(np.searchsorted(ends, ends[cuts[-1]] + max_cost, "right")) - 1, cuts[-1] + 1))
    return cuts


def _rank_shard(shard: Shard, ranks: Codes, needs_whole_rows: bool) -> tuple[Shard, Ints]:
    rows = shard.rows.recode(ranks)
    return Shard(rows, shard.weights), _compute_costs(rows, len(ranks), needs_whole_rows)


def _compute_costs(rows: RaggedArray, item_count: int, needs_whole_rows: bool) -> Ints:
    """Return the number of entries that the search of each item needs, followed by the total of all rows."""
    sizes = rows.sizes
    if needs_whole_rows:
        lengths = np.repeat(sizes, sizes) + _ROW_ENTRIES
    else:
        lengths = np.arange(len(rows.codes)) - np.repeat(rows.offsets[:-1], sizes)
        lengths += (1 + _ROW_ENTRIES) * (lengths > 0)
    costs = np.bincount(rows.codes, lengths, item_count).astype(np.int64)
    return np.append(costs, len(rows.codes) + _ROW_ENTRIES * len(rows))


def _project_shard(shard: Shard, cuts: list[int], needs_whole_rows: bool) -> Iterator[Shard]:
    """Yield, for each group, the rows with one of its items, truncated after the last such item."""
    if len(cuts) == 2:
        yield shard
        return
    rows, owners = shard.rows, shard.rows.row_indices
    group_indices = np.arange(len(cuts) - 1, dtype=np.min_scalar_type(len(cuts)))
    group = np.repeat(group_indices, np.diff(cuts))[rows.codes]
    is_last = np.ones(len(group), bool)
    is_last[:-1] = (group[1:] != group[:-1]) | (owners[1:] != owners[:-1])
    last_entries = np.flatnonzero(is_last)
    if not needs_whole_rows:
        last_entries = last_entries[
            last_entries > rows.offsets[owners[last_entries]]
        ]  # single items are already counted
    group = group[last_entries]
    bounds = np.cumsum(np.bincount(group, minlength=len(group_indices)))[:-1]
    for entries in np.split(last_entries[np.argsort(group, kind="stable")], bounds):
        row_indices = owners[entries]
        spans = np.stack(
            [rows.offsets[row_indices], rows.offsets[row_indices + 1] if needs_whole_rows else entries + 1],
            axis=1,
        )
        projected = RaggedArray(np.append(spans, 0), rows.codes).take(2 * np.arange(len(row_indices)))
        yield Shard(projected, None if shard.weights is None else shard.weights[row_indices])


class _Group:
    """Rows with their inverted index, which is built once for searches at several thresholds."""

    def __init__(self, shard: Shard, first_items: range, item_count: int) -> None:
        self.shard, self.first_items = shard, first_items
        group_codes = np.full(item_count, -1, np.int32)
        group_codes[first_items.start : first_items.stop] = first_items
        rows = shard.rows if len(first_items) == item_count else shard.rows.recode(group_codes)
        self.item_rows = rows.transpose(item_count)

    def __sizeof__(self) -> int:
        return self.shard.__sizeof__() + self.item_rows.offsets.nbytes + self.item_rows.codes.nbytes


def _merge_pieces(pieces: list[Shard], first_items: range, item_count: int) -> _Group:
    return _Group(Shard.concatenate(pieces), first_items, item_count)


def _search_group(group: _Group, parameters: SearchParameters) -> Subtree:
    first_items = range(group.first_items.start, min(group.first_items.stop, len(parameters.counts)))
    return search_subtree(group.shard.rows, group.item_rows, group.shard.weights, parameters, first_items)
