"""Frequent itemset mining. The result is a prefix tree."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from rulerank.errors import LimitError
from rulerank.kernels import rule_generation as tree_kernel
from rulerank.kernels.bitset import build_item_bitsets
from rulerank.kernels.eclat import EclatSearch
from rulerank.model.ragged import Codes, Ints, Mask, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
from rulerank.runtime import parallel_map, run_on_all_threads

type ItemsetKind = Literal["all", "closed", "maximal", "free"]

DEFAULT_LIMIT = 50_000_000
MAX_NODES = 2_000_000_000  # nodes are numbered in 32 bits
NO_LENGTH_LIMIT = 1 << 30
_MAX_CACHED_NODES = 1 << 20
_NODES_PER_TASK = 1 << 15


class ResultLimitError(LimitError):
    """The search exceeded its limit on itemsets or rules."""

    def __init__(self, limit: int, result_kind: str, min_count: int) -> None:
        self.limit = limit
        options = (
            "--min-support, --min-count or --min-confidence"
            if result_kind == "rules"
            else "--min-support or --min-count"
        )
        super().__init__(
            f"The search found more than {limit:,} {result_kind} at a minimum count of {min_count:,}. "
            f"Raise {options}, or lower --max-length."
        )


class ItemsetTree(Struct, frozen=True, eq=False, dict=True):
    """A prefix tree: each node is the itemset on its path. Siblings are contiguous and ordered by rank."""

    item: Codes  # ranks; 0 is the most frequent item
    parent: Codes  # -1 for a single item
    count: Ints  # 0 for a node that is only a prefix of results
    codes: Codes  # item code by rank
    total: int

    def __len__(self) -> int:
        return len(self.item)

    def index_children(self) -> tuple[Codes, Codes]:
        return tree_kernel.index_children(self.item, self.parent, len(self.codes))

    @cached_property
    def result_nodes(self) -> Ints:
        return np.flatnonzero(self.count)

    def get_itemsets(self, nodes: Ints) -> RaggedArray:
        """Return the itemsets of `nodes`, as ascending item codes of the data."""
        paths = tree_kernel.get_paths(self.item, self.parent, np.ascontiguousarray(nodes))
        return RaggedArray(*paths).recode(self.codes)

    def find_free_nodes(self) -> Mask:
        """Return a mask of the nodes whose count is lower than that of each immediate subset."""
        index = self.index_children()

        def test_nodes(start: int) -> Mask:
            stop = min(start + _NODES_PER_TASK, len(self))
            return tree_kernel.RuleGenerator(self, index).find_free_nodes(start, stop)

        return np.concatenate(list(parallel_map(test_nodes, range(0, len(self) + 1, _NODES_PER_TASK))))

    def restrict(self, min_count: int, max_length: int) -> ItemsetTree:
        """Return the tree that a search for all itemsets finds with these stricter thresholds."""
        is_kept = self.count >= min_count
        nodes = np.flatnonzero(is_kept)
        ancestors: Codes = nodes.astype(np.int32)
        for _ in range(max_length):
            ancestors = self.parent[ancestors]
            nodes, ancestors = nodes[ancestors >= 0], ancestors[ancestors >= 0]
            if not len(nodes):
                break
        is_kept[nodes] = False  # these have more than `max_length` items
        new_nodes = np.append(np.cumsum(is_kept), 0).astype(np.int32) - 1  # the last entry maps -1 to -1
        parent = new_nodes[self.parent[is_kept]]
        codes = self.codes[: np.count_nonzero(parent < 0)]
        return ItemsetTree(self.item[is_kept], parent, self.count[is_kept], codes, self.total)


class SearchParameters(NamedTuple):
    """The parameters of one search. Items are identified by rank."""

    counts: Ints
    ancestors: RaggedArray
    kind: ItemsetKind
    min_count: int
    max_length: int
    limit: int  # on visited itemsets
    max_results: int  # closed or maximal itemsets


class Subtree(NamedTuple):
    """The nodes below some of a tree's single items; empty if the search exceeded a limit."""

    item: Codes
    parent: Codes
    counts: Ints
    visited_count: int
    result_count: int

    @classmethod
    def create_empty(cls, visited_count: int = 0, result_count: int = 0) -> Subtree:
        return cls(
            np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int64), visited_count, result_count
        )


def find_frequent_itemsets(
    data: Transactions,
    min_count: int,
    max_length: int | None = None,
    kind: ItemsetKind = "all",
    limit: int = DEFAULT_LIMIT,
) -> tuple[RaggedArray, Ints]:
    """Return the itemsets and their counts. To search a subset of the rows, pass `data.take(rows)`."""
    tree = Miner(data, min_count).search(min_count, max_length, kind, limit)
    return tree.get_itemsets(tree.result_nodes), tree.count[tree.result_nodes]


def get_ancestor_sets(data: Transactions) -> RaggedArray:
    """Return the codes of each item's ancestors in the taxonomy."""
    if not data.ancestors:
        return RaggedArray(np.zeros(len(data.names) + 1, np.int64), np.zeros(0, np.int32))
    return RaggedArray.from_lists(
        [data.codes[name] for name in data.ancestors.get(item, ())] for item in data.names
    )


class Miner:
    """The data with its items ranked by frequency, for searches with min_count >= `lowest_count`."""

    def __init__(self, data: Transactions, lowest_count: int) -> None:
        self.data = data
        frequent_count = int(np.count_nonzero(data.counts >= max(lowest_count, 1)))
        self.codes = np.argsort(-data.counts, kind="stable")[:frequent_count].astype(np.int32)
        self.ranks = np.full(len(data.names), -1, np.int32)
        self.ranks[self.codes] = np.arange(frequent_count)
        self._last_search: tuple[int, int, ItemsetTree] | None = None  # min_count, max_length, all itemsets

    def search(
        self,
        min_count: int,
        max_length: int | None = None,
        kind: ItemsetKind = "all",
        limit: int = DEFAULT_LIMIT,
        max_results: int = MAX_NODES,
    ) -> ItemsetTree:
        """Raise TooManyError above `limit` visited itemsets, or `max_results` closed or maximal ones.

        No itemset contains both an item and its ancestor, except that closed and maximal itemsets contain
        all ancestors of their items.
        """
        min_count, limit = min(max(min_count, 1), self.data.total + 1), min(limit, MAX_NODES)
        max_results = min(max_results, MAX_NODES)
        max_length = NO_LENGTH_LIMIT if max_length is None else min(max_length, NO_LENGTH_LIMIT)
        if kind == "all" and self._last_search:
            last_min_count, last_max_length, last_tree = self._last_search
            if last_min_count <= min_count and max_length <= last_max_length and len(last_tree) <= limit:
                return last_tree.restrict(min_count, max_length)
        codes = self.codes[(self.data.counts[self.codes] >= min_count) & (max_length > 0)]
        ancestors = get_ancestor_sets(self.data).take(codes).recode(self.ranks)
        if kind in ("closed", "maximal"):
            ancestors = RaggedArray(np.zeros_like(ancestors.offsets), ancestors.codes[:0])
        counts = self.data.counts[codes]
        parameters = SearchParameters(counts, ancestors, kind, min_count, max_length, limit, max_results)
        item, parent, count, visited_count, result_count = self._search_subtree(parameters)
        if visited_count > limit or result_count > max_results:
            raise ResultLimitError(
                max_results if result_count > max_results else limit, "itemsets", min_count
            )
        tree = ItemsetTree(item, parent, count, codes, self.data.total)
        if kind == "free":  # the search pruned by two of each set's subsets; this tests them all
            count *= tree.find_free_nodes()
        if kind == "all" and len(tree) <= _MAX_CACHED_NODES:
            self._last_search = min_count, max_length, tree
        return tree

    @cached_property
    def rows(self) -> RaggedArray:
        return self.data.rows.recode(self.ranks)

    @cached_property
    def item_rows(self) -> RaggedArray:
        return self.rows.transpose(len(self.codes))

    def _search_subtree(self, parameters: SearchParameters) -> Subtree:
        return search_subtree(
            self.rows, self.item_rows, self.data.weights, parameters, range(len(parameters.counts))
        )


def search_subtree(
    rows: RaggedArray,
    item_rows: RaggedArray,
    weights: Ints | None,
    parameters: SearchParameters,
    first_items: range,
) -> Subtree:
    """Find the itemsets whose rarest item is in `first_items`. Only rows with such an item are required."""
    item_count = len(parameters.counts)
    if weights is not None:
        weights = np.ascontiguousarray(weights, np.int64)
        if len(weights) != len(rows) or weights.min(initial=1) < 1:
            raise ValueError("weights must have one entry >= 1 per row")
    # Shared by the threads: first items started, itemsets visited, results found.
    counters = np.array([item_count - first_items.stop, 0, 0], np.int64)
    dense_count = _count_dense_items(rows, item_rows, parameters) if weights is None else 0
    bitsets = build_item_bitsets(rows.offsets, rows.codes, dense_count)

    def run_worker() -> tuple[EclatSearch, Ints]:
        search = EclatSearch(rows, item_rows, bitsets, parameters.counts, weights, *parameters[1:], counters)
        spans = np.zeros((item_count, 2), np.int64)
        search.run(spans, first_items.start)
        return search, spans

    try:
        workers = run_on_all_threads(
            run_worker, progress=lambda: ("Searching", counters[0] / max(item_count, 1))
        )
    except BaseException:
        counters[1] = 2 * MAX_NODES  # exceeds every limit, which stops the other threads
        raise
    _, visited_count, result_count = counters.tolist()
    if visited_count > parameters.limit or result_count > parameters.max_results:
        return Subtree.create_empty(visited_count, result_count)
    sizes = [spans[:, 1] - spans[:, 0] for _, spans in workers]
    starts = compute_offsets(np.sum(sizes, axis=0))
    item, parent, count = (np.empty(starts[-1], dtype) for dtype in (np.int32, np.int32, np.int64))
    list(parallel_map(lambda worker: worker[0].copy_nodes(worker[1], starts, item, parent, count), workers))
    return Subtree(item, parent, count, visited_count, result_count)


def _count_dense_items(rows: RaggedArray, item_rows: RaggedArray, parameters: SearchParameters) -> int:
    """Return the number of top-ranked items that co-occur so often that bitsets are faster than pair counts."""
    supports = item_rows.sizes[: len(parameters.counts)] / max(len(rows), 1)
    is_dense = supports * np.cumsum(supports) / np.arange(1, len(supports) + 1) > 1 / 128
    count = int(np.argmin(np.append(is_dense, False)))
    return count if parameters.kind in ("all", "free") or is_dense.all() else 0  # a closure needs all items
