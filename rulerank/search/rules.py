"""Rule generation from itemset trees. Results are counted first, and materialized in batches when written."""

import math
from collections.abc import Callable, Iterator
from copy import replace
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec import Struct

from rulerank.kernels.rule_generation import RuleGenerator, list_set_bits
from rulerank.model.ragged import Codes, Ints, Mask, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
from rulerank.rulefile.file import Array
from rulerank.rulefile.schema import ROWS_PER_GROUP
from rulerank.runtime import get_thread_count, parallel_map
from rulerank.search.bitmaps import Bits
from rulerank.search.itemsets import ItemsetTree
lazy from rulerank.search.counting import ItemsetIndex, count_itemsets, mark_known_rows

_BLOCK_SIZE = 256  # nodes whose rules are counted together
_RECOUNT_BATCH = 1 << 20
_NO_LIMIT = 1 << 62


class Batch(Struct, frozen=True):
    size: int
    # Antecedents and consequents with their four counts, or itemsets with their two. Codes ascend in each set.
    materialize: Callable[[], tuple[list[RaggedArray], list[Ints]]]


class UnknownCounts(Struct, frozen=True):
    """A sparse table: for an antecedent and a column with gaps, the antecedent's rows that lack the column.

    The columns form at most 64 groups of equal size, so that a node's mask is one word. One walk sets the
    bits that rules need, `_count_unknown_rows` fills in `offsets` and `counts`, and later walks read them.
    """

    markers: Codes  # [mask bit, group index]: the column's known marker
    item_counts: Ints  # by rank: the rows in which the item's column is unknown
    mask_bits: Codes  # by rank
    group_indexes: Codes  # by rank
    masks: Bits  # by node
    offsets: Ints | None = None  # by node: its first row in `counts`
    counts: Array | None = None  # a row for each set bit, and a column for each group index

    @classmethod
    def create_empty(cls, tree: ItemsetTree, data: Transactions) -> UnknownCounts:
        item_markers = data.known_markers[tree.codes]
        markers = np.unique(item_markers[item_markers >= 0])
        group_size = math.ceil(len(markers) / 64)
        columns = np.searchsorted(markers, item_markers).astype(np.int32)
        incomplete = data.incomplete_rows
        return cls(
            np.resize(markers, (64, group_size)),  # padded with repeats
            incomplete.total - np.append(incomplete.counts, incomplete.total)[item_markers],
            columns // group_size,
            columns % group_size,
            np.zeros(len(tree), np.uint64),
        )


def generate_rules(
    tree: ItemsetTree, data: Transactions, min_confidence: float, max_consequent: int, limit: int
) -> Iterator[Batch]:
    """Yield all rules that reach `min_confidence`. Above `limit`, counting stops and the batches are invalid."""
    walker = partial(RuleGenerator, tree, tree.index_children(), min_confidence, max_consequent)
    nodes = range(len(tree))
    if not data.has_gaps or not (data.known_markers[tree.codes] >= 0).any():
        yield from _walk_nodes(tree, walker, nodes, limit)
        return
    unknown = UnknownCounts.create_empty(tree, data)
    # This walk measures the rules that are confident over all rows. Leaving out unknown outcomes only
    # raises confidence, so a result that is too large stays too large.
    batches = _walk_nodes(tree, partial(walker, unknown), nodes, limit)
    if sum(batch.size for batch in batches) > limit:
        yield from batches
        return
    walker = partial(walker, _count_unknown_rows(unknown, tree, data))
    if max_consequent == 1:
        yield from _walk_nodes(tree, walker, nodes, limit)
        return
    for candidates in _group_candidates(tree, walker, nodes):
        yield from _recount_candidates(candidates, data, min_confidence)


def _count_unknown_rows(unknown: UnknownCounts, tree: ItemsetTree, data: Transactions) -> UnknownCounts:
    """Return `unknown` with the counts that its masks request."""
    antecedents, group_size = np.flatnonzero(unknown.masks), unknown.markers.shape[1]
    bounds = compute_offsets(np.bitwise_count(unknown.masks[antecedents]).astype(np.int64))
    offsets, counts = np.zeros(len(tree), np.int64), np.empty((bounds[-1], group_size), np.uint32)
    offsets[antecedents] = bounds[:-1]
    cuts = np.flatnonzero(np.diff(bounds[:-1] * group_size // _RECOUNT_BATCH, prepend=-1))
    for start, stop in pairwise([*cuts, len(antecedents)]):
        nodes, sizes = antecedents[start:stop], np.diff(bounds[start : stop + 1]) * group_size
        markers = unknown.markers.take(list_set_bits(unknown.masks[nodes], bounds[stop] - bounds[start]), 0)
        index = ItemsetIndex(data.incomplete_rows)
        batch_counts = index.count_without(index.add(tree.get_itemsets(nodes)).repeat(sizes), markers.ravel())
        counts[bounds[start] : bounds[stop]] = batch_counts.reshape(-1, group_size)
    return replace(unknown, offsets=offsets, counts=counts)


def _walk_nodes(
    tree: ItemsetTree, walker: Callable[[], RuleGenerator], nodes: range, limit: int
) -> list[Batch]:
    """Return the rules that `walker` generates at `nodes`."""
    bounds = np.append(np.arange(nodes.start, nodes.stop, _BLOCK_SIZE), nodes.stop)
    sizes = np.zeros((len(bounds) - 1, 3), np.int64)  # rules, antecedent items, consequent items

    def count_blocks(blocks: tuple[int, int]) -> None:
        first, end = blocks
        walker().measure(bounds[first : end + 1], sizes[first:end], limit - int(sizes[:, 0].sum()))

    def materialize(first: int, end: int) -> tuple[list[RaggedArray], list[Ints]]:
        antecedents, consequents, counts = walker().write(
            bounds[first], bounds[end], *sizes[first:end].sum(axis=0)
        )
        return [RaggedArray(*antecedents), RaggedArray(*consequents)], list(counts)

    task_count = max(get_thread_count(), len(sizes) // 4096)
    list(
        parallel_map(
            count_blocks, pairwise(len(sizes) * task // task_count for task in range(task_count + 1))
        )
    )
    cuts = [0, *np.flatnonzero(np.diff(np.cumsum(sizes[:, 0]) // ROWS_PER_GROUP)) + 1, len(sizes)]
    return [
        Batch(int(sizes[first:end, 0].sum()), partial(materialize, first, end))
        for first, end in pairwise(cuts)
    ]


def _group_candidates(
    tree: ItemsetTree, walker: Callable[[], RuleGenerator], nodes: range
) -> Iterator[list[Batch]]:
    """Bisect `nodes` until each range has few enough rules to be recounted in one pass over the data."""
    limit = _RECOUNT_BATCH if len(nodes) > 1 else _NO_LIMIT
    if len(nodes) <= _RECOUNT_BATCH:
        batches = _walk_nodes(tree, walker, nodes, limit)
        if sum(batch.size for batch in batches) <= limit:
            yield batches
            return
    yield from _group_candidates(tree, walker, nodes[: len(nodes) // 2])
    yield from _group_candidates(tree, walker, nodes[len(nodes) // 2 :])


def _recount_candidates(
    candidates: list[Batch], data: Transactions, min_confidence: float
) -> Iterator[Batch]:
    """The candidates that reach `min_confidence` over the rows in which their consequents are known.

    The walk sums the unknown rows of a consequent's items, which is exact unless two of them have gaps.
    """

    def materialize(
        batch: Batch, is_confident: Mask, known_counts: Array
    ) -> tuple[list[RaggedArray], list[Ints]]:
        sides, (n_both, _, n_consequent, _) = batch.materialize()
        rows, (n_antecedent, n_total) = np.flatnonzero(is_confident), known_counts.astype(np.int64)
        return [side.take(rows) for side in sides], [n_both[rows], n_antecedent, n_consequent[rows], n_total]

    index, queries = ItemsetIndex(data.with_known_markers), []
    for (antecedents, consequents), counts in parallel_map(lambda batch: batch.materialize(), candidates):
        owners = consequents.row_indices[data.known_markers[consequents.codes] >= 0]
        rows = np.flatnonzero(np.bincount(owners) > 1)
        _, markers = mark_known_rows(data, consequents.take(rows))
        queries.append((counts, rows, [index.add(antecedents.take(rows), markers), index.add(markers)]))
    node_counts = index.count_nodes()
    for batch, ((n_both, n_antecedent, _, n_total), rows, nodes) in zip(candidates, queries, strict=True):
        n_antecedent[rows], n_total[rows] = node_counts[nodes]
        is_confident = n_both / n_antecedent >= min_confidence
        known_counts = np.array([n_antecedent[is_confident], n_total[is_confident]], np.uint32)
        yield Batch(known_counts.shape[1], partial(materialize, batch, is_confident, known_counts))


def generate_target_rules(
    target: int, tree: ItemsetTree, data: Transactions, min_confidence: float
) -> Iterator[Batch]:
    """Yield rules whose antecedents were mined in the rows of `target`, counted where its column is known."""

    def repeat_target(count: int) -> RaggedArray:
        return RaggedArray.singletons(np.full(count, target, np.int32))

    def materialize(nodes: Ints, n_antecedent: Ints, n_total: int) -> tuple[list[RaggedArray], list[Ints]]:
        counts = [
            tree.count[nodes],
            n_antecedent,
            np.full(len(nodes), tree.total),
            np.full(len(nodes), n_total),
        ]
        return [tree.get_itemsets(nodes), repeat_target(len(nodes))], counts

    for nodes in split_batches(tree.result_nodes, _RECOUNT_BATCH):
        marked, markers = mark_known_rows(data, repeat_target(len(nodes)))
        n_antecedent, (n_total,) = count_itemsets(
            marked, tree.get_itemsets(nodes).concatenate_rows(markers), markers.slice(0, 1)
        )
        for rows in split_batches(np.flatnonzero(tree.count[nodes] / n_antecedent >= min_confidence)):
            yield Batch(len(rows), partial(materialize, nodes[rows], n_antecedent[rows], n_total))


def split_batches(values: Ints, size: int = ROWS_PER_GROUP) -> list[Ints]:
    return [values[start : start + size] for start in range(0, len(values), size)]
