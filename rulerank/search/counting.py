"""The counting engine: the support counts of many itemsets at once."""

from functools import cached_property, reduce

import numpy as np

from rulerank.kernels.trie import Trie
from rulerank.kernels.trie_counter import TrieCounter
from rulerank.model.ragged import Codes, Ints, Mask, RaggedArray
from rulerank.model.row_arrays import sum_rows
from rulerank.model.transactions import Transactions
from rulerank.runtime import get_thread_count, parallel_map, run_on_all_threads
lazy from rulerank.kernels.interactions import count_pairs

type _Tree = tuple[Codes, Codes, RaggedArray]  # each itemset's parent, last item and children
_BATCH_SIZE = 1 << 16  # itemsets sorted at a time, so that they fit in the CPU cache
_BLOCK_SIZE = 1 << 15  # rows counted at a time, for the same reason


def mark_known_rows(data: Transactions, consequents: RaggedArray) -> tuple[Transactions, RaggedArray]:
    """Return the data to count in and, for each consequent, the markers of its columns with missing values.

    Adding the markers to an itemset restricts its count to the rows in which those columns are known.
    """
    if data.has_gaps and len((markers := consequents.recode(data.known_markers)).codes):
        return data.with_known_markers, markers
    return data, create_empty_sets(len(consequents))


def create_empty_sets(count: int) -> RaggedArray:
    return RaggedArray(np.zeros(count + 1, np.int64), np.zeros(0, np.int32))


def count_rules(data: Transactions, antecedents: RaggedArray, consequents: RaggedArray) -> list[Ints]:
    """Return n_both, n_antecedent, n_consequent and n_total, over the rows in which the consequent is known."""
    data, markers = mark_known_rows(data, consequents)
    index = ItemsetIndex(data)
    nodes = [index.add(antecedents, consequents), index.add(antecedents, markers)]
    nodes += [index.add(consequents), index.add(markers)]
    counts = index.count_nodes()
    return [counts[side_nodes] for side_nodes in nodes]


def count_itemsets(data: Transactions, *itemsets: RaggedArray) -> list[Ints]:
    """Return the support counts of each collection of `itemsets`. The empty itemset is in every transaction."""
    index = ItemsetIndex(data)
    nodes = [index.add(sets) for sets in itemsets]
    counts = index.count_nodes()
    return [counts[side_nodes] for side_nodes in nodes]


def count_item_pairs(data: Transactions, items: Codes | Ints) -> Ints:
    """Return the symmetric matrix of the support counts of each pair of the distinct `items`."""
    positions = np.full(len(data.names), -1, np.int32)
    positions[items] = np.arange(len(items))
    upper = data.sum_over_shards(_count_upper_pairs, positions, len(items))
    return upper + np.triu(upper, 1).T


def _count_upper_pairs(data: Transactions, positions: Codes, item_count: int) -> Ints:
    def count_block(start: int) -> Ints:
        rows = data.rows.slice(start, start + block_size).recode(positions)
        weights = None if data.weights is None else data.weights[start : start + block_size]
        return count_pairs(rows.offsets, rows.codes, weights, item_count)

    block_size = max(len(data.rows) // get_thread_count() + 1, _BLOCK_SIZE)
    return reduce(np.add, parallel_map(count_block, range(0, len(data.rows) + 1, block_size)))


class ItemsetIndex:
    """A prefix tree of distinct itemsets, rarest item first. Each itemset is identified by its node."""

    def __init__(self, data: Transactions) -> None:
        self.data = data
        self.trie = Trie()
        self.by_rarity = np.argsort(-data.counts, kind="stable")[::-1].astype(np.int32)
        self._ranks = np.argsort(self.by_rarity).astype(np.int32)

    def add(self, *sides: RaggedArray) -> Codes:
        """Insert itemsets and return their nodes. Several `sides` are united row by row."""
        size = len(sides[0])
        if not (sides := tuple(side for side in sides if len(side.codes))):
            return np.zeros(size, np.int32)

        def recode_batch(start: int) -> RaggedArray:
            sets = reduce(
                RaggedArray.concatenate_rows, (side.slice(start, start + _BATCH_SIZE) for side in sides)
            )
            if len(sets.codes) and not 0 <= sets.codes.min() <= sets.codes.max() < len(self._ranks):
                raise ValueError(f"item codes must be in range({len(self._ranks)})")
            return sets.recode(self._ranks)

        self.__dict__.pop("_tree", None)
        starts = range(0, size, _BATCH_SIZE)
        batches = parallel_map(recode_batch, starts) if len(starts) > 1 else [recode_batch(0)]
        return np.concatenate([self.trie.add(sets.offsets, sets.codes) for sets in batches])

    def get_parents_and_items(self) -> tuple[Codes, Codes]:
        """Node 0 is the empty itemset; every other node extends its parent by one item."""
        parent, rank = self.trie.get_parents_and_items()
        return parent, np.append(self.by_rarity, np.int32(0))[rank]

    def count_nodes(self, data: Transactions | None = None) -> Ints:
        """Return the support count of every node. `data` substitutes other rows with the same item codes."""
        return (data or self.data).sum_over_shards(_count_all, self._tree)

    def count_within(self, rows: Mask) -> Ints:
        """Count only in `rows`. For repeated calls this is cheaper than counting in `data.take(rows)`."""
        data = self.data
        return sum_rows(_count_in_rows, data.rows, data.weights, len(data.names), self._tree, rows)

    def count_with_itemset(self, itemset: Codes) -> Ints:
        """Count only in the rows that contain `itemset`."""
        return self.data.sum_over_shards(_count_with_itemset, self._tree, itemset)

    def count_without(self, nodes: Codes, items: Codes) -> Ints:
        """For each i, count the transactions that contain the non-empty itemset nodes[i] but not items[i]."""
        parent, item = self.get_parents_and_items()
        tree = _build_tree(np.append(parent, nodes), np.append(item, items))
        counts = self.data.sum_over_shards(_count_all, tree)
        return counts[nodes] - counts[len(parent) :]

    @cached_property
    def _tree(self) -> _Tree:
        return _build_tree(*self.get_parents_and_items())


def _build_tree(parent: Codes, item: Codes) -> _Tree:
    offsets = np.arange(-1, len(parent)).clip(0)
    return parent, item, RaggedArray(offsets, parent[1:]).transpose(len(parent))


def _count_all(data: Transactions, tree: _Tree) -> Ints:
    parent, item, children = tree
    is_single = parent == 0
    # Projecting on each first item shortens the bitsets, but in dense data it costs more than it saves.
    projection_cost = (
        data.counts[item[is_single & (children.sizes > 0)]].sum() / max(data.total, 1) * len(data.rows.codes)
    )
    if len(data.rows.codes) + len(parent) * len(data.rows) / 128 < projection_cost and data.weights is None:
        return _count_within(data, tree, np.arange(len(data.rows), dtype=np.int32))
    counts = np.zeros(len(parent), np.int64)
    counts[0], counts[is_single] = data.total, data.counts[item[is_single]]
    if parent.max() > 0:
        item_rows, next_task = data.item_rows, np.zeros(1, np.int64)
        run_on_all_threads(lambda: _create_counter(data, tree, item_rows, counts).run(next_task))
    return counts


def _count_within(data: Transactions, tree: _Tree, rows: Codes) -> Ints:
    def count_block(block: Codes) -> Ints:
        counts = np.zeros(len(tree[0]), np.int64)
        counts[0] = len(block) if data.weights is None else data.weights[block].sum()
        _create_counter(data, tree, RaggedArray(np.array([0, len(block)]), block), counts).count_within_rows()
        return counts

    if len(rows) <= _BLOCK_SIZE:
        return count_block(rows)
    return reduce(np.add, parallel_map(count_block, np.array_split(rows, len(rows) // _BLOCK_SIZE + 1)))


def _count_in_rows(
    itemsets: RaggedArray, weights: Ints | None, item_count: int, tree: _Tree, rows: Mask
) -> Ints:
    data = Transactions.from_codes(itemsets, item_count, weights)
    return _count_within(data, tree, np.arange(len(itemsets), dtype=np.int32)[rows])


def _count_with_itemset(data: Transactions, tree: _Tree, itemset: Codes) -> Ints:
    return _count_within(data, tree, data.find_covering_rows(itemset))


def _create_counter(data: Transactions, tree: _Tree, item_rows: RaggedArray, counts: Ints) -> TrieCounter:
    return TrieCounter(*tree[1:], data.rows, item_rows, data.weights, len(data.names), counts)
