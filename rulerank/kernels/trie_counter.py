"""Support counting for the itemsets of a prefix tree."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rulerank.kernels.bitset import intersect_bitsets
from cython.cimports.rulerank.kernels.cpu import fetch_add, prefetch


@cython.final
@cython.cclass
class TrieCounter:
    """Per-thread state for counting a trie. Under each first item, bitsets are projected on that item's rows."""

    node_items: cython.const[int32_t][::1]
    child_starts: cython.const[int64_t][::1]
    children: cython.const[int32_t][::1]
    row_starts: cython.const[int64_t][::1]
    row_items: cython.const[int32_t][::1]
    item_starts: cython.const[int64_t][::1]
    item_rows: cython.const[int32_t][::1]
    weights: cython.const[int64_t][::1]
    counts: int64_t[::1]
    item_slots: int32_t[::1]  # bitset index of each item; slot 0 collects the items outside the subtree
    subtree_items: int32_t[::1]
    subtree_item_count: int64_t
    bits: uint64_t[::1]
    word_count: int64_t
    projected_weights: int64_t[::1]
    is_weighted: cython.bint

    def __init__(self, node_items, children, rows, item_rows, weights, item_count, counts):
        self.node_items, self.weights, self.counts = node_items, weights, counts
        self.child_starts, self.children = children.offsets, children.codes
        self.row_starts, self.row_items = rows.offsets, rows.codes
        self.item_starts, self.item_rows = item_rows.offsets, item_rows.codes
        self.item_slots, self.subtree_items = np.zeros((2, item_count), np.int32)
        self.bits = np.empty(1, np.uint64)
        self.is_weighted = weights is not None
        self.projected_weights = np.empty(len(rows) + 1 if self.is_weighted else 1, np.int64)

    def run(self, next_task: int64_t[::1]):
        """Write the counts of all nodes with two or more items."""
        with cython.nogil:
            while (task := fetch_add(cython.address(next_task[0]), 1)) < self.child_starts[1]:
                first_node: int32_t = self.children[task]
                self.count_subtree(first_node, self.node_items[first_node])

    def count_within_rows(self):
        """Write the counts of all non-root nodes, restricted to the rows in the first list of `item_rows`."""
        with cython.nogil:
            self.count_subtree(0, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def count_subtree(self, node: int32_t, list_index: int32_t) -> cython.int:
        self.subtree_item_count = 0
        depth: int64_t = self.assign_slots(node)
        if self.subtree_item_count:
            self.project_rows(list_index, depth)
            self.count_children(node, self.subtree_item_count + 1)
        i: int64_t
        for i in range(self.subtree_item_count):
            self.item_slots[self.subtree_items[i]] = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def assign_slots(self, node: int32_t) -> int64_t:
        """Assign a slot to each item in the subtree of `node`, and return the subtree's depth."""
        depth: int64_t = 0
        i: int64_t
        for i in range(self.child_starts[node], self.child_starts[node + 1]):
            item: int32_t = self.node_items[self.children[i]]
            if not self.item_slots[item]:
                self.subtree_items[self.subtree_item_count] = item
                self.subtree_item_count += 1
                self.item_slots[item] = self.subtree_item_count
            depth = max(depth, self.assign_slots(self.children[i]))
        return depth + 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def project_rows(self, list_index: int32_t, depth: int64_t) -> cython.int:
        """Fill `bits`: a bitset per subtree item, an all-ones bitset, then a scratch bitset per level."""
        start: int64_t = self.item_starts[list_index]
        row_count: int64_t = self.item_starts[list_index + 1] - start
        word_count: int64_t = (row_count >> 6) + 1
        if self.bits.shape[0] < (self.subtree_item_count + depth + 1) * word_count:
            with cython.gil:
                self.bits = np.empty(2 * (self.subtree_item_count + depth + 1) * word_count, np.uint64)
        self.word_count = word_count
        bits: cython.pointer[uint64_t] = cython.address(self.bits[0])
        memset(bits, 0, 8 * (self.subtree_item_count + 1) * word_count)
        memset(bits + (self.subtree_item_count + 1) * word_count, 255, 8 * word_count)
        k: int64_t
        i: int64_t
        for k in range(row_count):
            if k + 16 < row_count:
                prefetch(cython.address(self.row_starts[self.item_rows[start + k + 16]]))
                prefetch(cython.address(self.row_items[self.row_starts[self.item_rows[start + k + 8]]]))
            row: int64_t = self.item_rows[start + k]
            bit: uint64_t = cython.cast(uint64_t, 1) << (k & 63)
            for i in range(self.row_starts[row], self.row_starts[row + 1]):
                bits[self.item_slots[self.row_items[i]] * word_count + (k >> 6)] |= bit
            if self.is_weighted:
                self.projected_weights[k] = self.weights[row]
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def count_children(self, node: int32_t, parent_slot: int64_t) -> cython.void:
        bits: cython.pointer[uint64_t] = cython.address(self.bits[0])
        weights: cython.pointer[int64_t] = (
            cython.address(self.projected_weights[0]) if self.is_weighted else cython.NULL
        )
        word_count: int64_t = self.word_count
        i: int64_t
        for i in range(self.child_starts[node], self.child_starts[node + 1]):
            child: int32_t = self.children[i]
            item_bits: cython.pointer[uint64_t] = bits + self.item_slots[self.node_items[child]] * word_count
            self.counts[child] = intersect_bitsets(
                bits + parent_slot * word_count,
                item_bits,
                bits + (parent_slot + 1) * word_count,
                word_count,
                weights,
            )
            if self.counts[child]:
                self.count_children(child, parent_slot + 1)
