"""Depth-first search for frequent itemsets.

Items are ranks, 0 being the most frequent, and an itemset is extended only by lower ranks. Each step projects
the data on the rows that contain the itemset and the items that are frequent in them.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memset
from cython.cimports.rulerank.kernels.bitset import intersect_bitsets
from cython.cimports.rulerank.kernels.cpu import fetch_add
from cython.cimports.rulerank.kernels.levels import Level, free_level
from cython.cimports.rulerank.kernels.memory import allocate_bytes, get_data_pointer, reallocate_bytes
from cython.cimports.rulerank.kernels.projection import CLOSED, MAXIMAL, Projector

Node = cython.struct(item=int32_t, parent=int32_t, count=int64_t)


@cython.final
@cython.cclass
class EclatSearch:
    """Per-thread search state. Threads claim first items from `shared` until none remains.

    `shared` is [next task, visited itemset count, closed or maximal result count]. All threads stop when
    a count exceeds its limit, so setting it above the limit cancels the search.
    """

    root: Level
    dense_root: Level  # the most frequent items of `root`, as bitsets
    arrays: object  # owns the buffers that `root` points to
    shared: int64_t[::1]
    projector: Projector
    kind: cython.int
    min_count: int64_t
    max_length: int64_t
    budget: int64_t
    max_results: int64_t
    pending_nodes: int64_t
    pending_results: int64_t
    is_stopped: cython.bint
    nodes: cython.pointer[Node]
    node_count: int64_t
    capacity: int64_t

    def __init__(
        self,
        rows,
        item_rows,
        bitsets,
        counts,
        weights,
        ancestors,
        kind,
        min_count,
        max_length,
        budget,
        max_results,
        shared,
    ):
        size = len(counts)
        # One padding element each, so that an empty array has an address.
        items: cython.const[int32_t][::1] = np.arange(size + 1, dtype=np.int32)
        padded_counts: cython.const[int64_t][::1] = np.append(counts, 0)
        self.arrays = rows, item_rows, bitsets, weights, items, padded_counts
        self.root.size = self.root.extension_count = size
        self.root.items = cython.cast(cython.pointer[int32_t], cython.address(items[0]))
        self.root.counts = cython.cast(cython.pointer[int64_t], cython.address(padded_counts[0]))
        self.root.row_starts = cython.cast(cython.pointer[int64_t], get_data_pointer(rows.offsets))
        self.root.row_items = cython.cast(cython.pointer[int32_t], get_data_pointer(rows.codes))
        self.root.item_starts = cython.cast(cython.pointer[int64_t], get_data_pointer(item_rows.offsets))
        self.root.item_rows = cython.cast(cython.pointer[int32_t], get_data_pointer(item_rows.codes))
        if weights is not None:
            self.root.weights = cython.cast(cython.pointer[int64_t], get_data_pointer(weights))
        self.dense_root = self.root
        self.dense_root.size, self.dense_root.word_count = bitsets.shape
        self.dense_root.bits = cython.cast(cython.pointer[uint64_t], get_data_pointer(bitsets))
        self.kind = ("all", "free", "closed", "maximal").index(kind)
        self.min_count, self.max_length, self.budget, self.shared = min_count, max_length, budget, shared
        self.max_results, self.projector = max_results, Projector(size, ancestors, self.kind, min_count)

    def __dealloc__(self):
        free(self.nodes)

    def run(self, spans: int64_t[:, ::1], min_first_item: int64_t = 0):
        """Search first items down to `min_first_item`, storing this thread's node range for each in `spans`."""
        with cython.nogil:
            while not self.is_stopped:
                first_item: int64_t = self.root.size - 1 - fetch_add(cython.address(self.shared[0]), 1)
                if first_item < min_first_item:
                    break
                spans[first_item, 0] = self.node_count
                level: cython.pointer[Level] = cython.address(self.root)
                if first_item < self.dense_root.size:
                    level = cython.address(self.dense_root)
                if self.kind >= CLOSED:
                    self.search_closed(level, first_item, -1, 1)
                else:
                    self.search_frequent(
                        level, first_item, self.append_node(first_item, -1, level.counts[first_item]), 1
                    )
                spans[first_item, 1] = self.node_count
                self.flush_counters()

    def copy_nodes(
        self,
        spans: cython.const[int64_t][:, ::1],
        starts: cython.const[int64_t][::1],
        item: int32_t[::1],
        parent: int32_t[::1],
        count: int64_t[::1],
    ):
        """Copy each first item's nodes to offset starts[first_item] of the merged tree."""
        first_item: int64_t
        i: int64_t
        with cython.nogil:
            for first_item in range(spans.shape[0]):
                shift: int64_t = starts[first_item] - spans[first_item, 0]
                for i in range(spans[first_item, 0], spans[first_item, 1]):
                    item[i + shift] = self.nodes[i].item
                    parent[i + shift] = -1 if self.nodes[i].parent < 0 else self.nodes[i].parent + shift
                    count[i + shift] = self.nodes[i].count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def search_frequent(
        self, level: cython.pointer[Level], last: int64_t, node: int64_t, length: int64_t
    ) -> cython.int:
        """Add all frequent supersets of `node`. Its children are contiguous and sorted by rank."""
        if length >= self.max_length or last == 0 or self.is_stopped:
            return 0
        child = cython.declare(Level)
        i: int64_t
        memset(cython.address(child), 0, cython.sizeof(Level))
        try:
            self.projector.project_level(
                level, last, last, cython.address(child), self.max_length - length - 1
            )
            first_child: int64_t = self.node_count
            for i in range(child.size):
                self.append_node(child.items[i], node, child.counts[i])
            for i in range(1, child.size):
                self.search_frequent(cython.address(child), i, first_child + i, length + 1)
        finally:
            free_level(level, cython.address(child))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def search_closed(
        self, level: cython.pointer[Level], last: int64_t, parent: int64_t, length: int64_t
    ) -> cython.int:
        """Add the closure of parent + last and its closed supersets, unless another subtree generates them.

        Interior nodes that are not results have count 0.
        """
        if length > self.max_length or self.is_stopped:
            return 0
        child = cython.declare(Level)
        support: int64_t = level.counts[last]
        start: int64_t = self.node_count
        i: int64_t
        memset(cython.address(child), 0, cython.sizeof(Level))
        try:
            self.check_budget()
            if not self.projector.project_level(level, last, level.size, cython.address(child), 2):
                return 0
            node: int64_t = self.append_node(level.items[last], parent, 0)
            is_extensible: cython.bint = False
            for i in range(child.size):
                if child.counts[i] == support:
                    node = self.append_node(child.items[i], node, 0)
                    length += 1
                else:
                    is_extensible = True
            if length <= self.max_length and (self.kind == CLOSED or not is_extensible):
                self.nodes[node].count = support
                self.pending_results += 1
            union_count: int64_t = (
                self.count_extension_union(cython.address(child), support) if self.kind == MAXIMAL else 0
            )
            for i in range(child.extension_count):
                if child.counts[i] < support and union_count > 0:
                    node = self.append_node(child.items[i], node, 0)
                    length += 1
                elif child.counts[i] < support and union_count == 0:
                    self.search_closed(cython.address(child), i, node, length + 1)
            if union_count > 0 and length <= self.max_length:
                self.nodes[node].count = union_count
            if self.node_count == node + 1 and self.nodes[node].count == 0:
                self.node_count = start
        finally:
            free_level(level, cython.address(child))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-2)
    def count_extension_union(self, level: cython.pointer[Level], support: int64_t) -> int64_t:
        """Lookahead pruning: if the union of all extensions is frequent, no other set in the subtree is maximal.

        Returns the union's count, -1 if it has a frequent superset, or 0 if the subtree must be searched.
        """
        if level.bits == cython.NULL or level.extension_count < 2:
            return 0
        word_count: int64_t = level.word_count
        rows = cython.cast(cython.pointer[uint64_t], allocate_bytes(16 * word_count))
        memset(rows, 255, 8 * word_count)
        count: int64_t = support
        i: int64_t
        for i in range(level.extension_count - 1, -1, -1):
            if level.counts[i] < support and count >= self.min_count:
                count = intersect_bitsets(rows, level.bits + i * word_count, rows, word_count, level.weights)
        if count < self.min_count or count == support:
            count = 0
        for i in range(level.extension_count, level.size if count else 0):
            if (
                intersect_bitsets(
                    rows, level.bits + i * word_count, rows + word_count, word_count, level.weights
                )
                >= self.min_count
            ):
                count = -1
                break
        free(rows)
        return count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def append_node(self, item: int32_t, parent: int64_t, count: int64_t) -> int64_t:
        if self.node_count == self.capacity:
            self.capacity += self.capacity // 2 + 4096
            self.nodes = cython.cast(
                cython.pointer[Node], reallocate_bytes(self.nodes, self.capacity * cython.sizeof(Node))
            )
        self.nodes[self.node_count] = Node(item, parent, count)
        self.node_count += 1
        self.pending_nodes += 1
        self.check_budget()
        return self.node_count - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def check_budget(self) -> cython.void:
        if self.pending_nodes >= 1024:
            self.flush_counters()
        self.is_stopped = self.is_stopped or self.shared[1] > self.budget

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def flush_counters(self) -> cython.void:
        visited_count: int64_t = fetch_add(cython.address(self.shared[1]), self.pending_nodes)
        result_count: int64_t = fetch_add(cython.address(self.shared[2]), self.pending_results)
        self.is_stopped = visited_count > self.budget or result_count > self.max_results
        self.pending_nodes = self.pending_results = 0
