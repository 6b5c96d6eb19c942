"""Rule generation from the tree of frequent itemsets, which contains every subset of each itemset."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import count_trailing_zeros, fetch_or, popcount


def index_children(item: cython.const[int32_t][::1], parent: cython.const[int32_t][::1], item_count: int64_t):
    """Return the node of each single item, and the start and end of each node's children."""
    singleton_nodes = np.full(item_count, -1, np.int32)
    spans = np.zeros((item.shape[0], 2), np.int32)
    singleton_view: int32_t[::1] = singleton_nodes
    span_view: int32_t[:, ::1] = spans
    node: int32_t
    with cython.nogil:
        for node in range(item.shape[0]):
            if parent[node] < 0:
                singleton_view[item[node]] = node
                continue
            if span_view[parent[node], 1] == 0:
                span_view[parent[node], 0] = node
            span_view[parent[node], 1] = node + 1
    return singleton_nodes, spans


def get_paths(
    item: cython.const[int32_t][::1], parent: cython.const[int32_t][::1], nodes: cython.const[int64_t][::1]
):
    """Return the items of each node, from leaf to root, as offsets and codes."""
    offsets = np.zeros(nodes.shape[0] + 1, np.int64)
    ends: int64_t[::1] = offsets
    size: int64_t = 0
    i: int64_t
    node: int64_t
    with cython.nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            while node >= 0:
                size += 1
                node = parent[node]
            ends[i + 1] = size
    codes = np.empty(size, np.int32)
    out: int32_t[::1] = codes
    with cython.nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            for size in range(ends[i], ends[i + 1]):
                out[size] = item[node]
                node = parent[node]
    return offsets, codes


def list_set_bits(masks: cython.const[uint64_t][::1], bit_count: int64_t):
    """Return the ascending set-bit indices of each mask, concatenated. `bit_count` is their total count."""
    result = np.empty(bit_count, np.int32)
    indexes: int32_t[::1] = result
    size: int64_t = 0
    i: int64_t
    with cython.nogil:
        for i in range(masks.shape[0]):
            mask: uint64_t = masks[i]
            while mask:
                indexes[size] = count_trailing_zeros(mask)
                size += 1
                mask &= mask - 1
    return result


@cython.final
@cython.cclass
class RuleGenerator:
    """Visits nodes, caching for each prefix of the current path the nodes of its immediate subsets.

    A node's subsets are children of its parent's subsets, so each costs one lookup. A tree of fewer
    than 2**31 nodes has no path of 64 items.
    """

    node_items: cython.const[int32_t][::1]
    parents: cython.const[int32_t][::1]
    node_counts: cython.const[int64_t][::1]
    singleton_nodes: cython.const[int32_t][::1]
    children: cython.const[int32_t][:, ::1]
    item_codes: cython.const[int32_t][::1]
    total: int64_t
    length: cython.int
    path: int32_t[64]
    subsets: int32_t[64][64]  # [step][omitted position]: -1 is the empty set, -2 a set not in the tree
    order: cython.int[64]  # path positions, sorted by code
    sorted_codes: int32_t[64]
    is_sorted: cython.bint
    min_confidence: cython.double
    max_consequent: cython.int
    # The arrays of the `unknown` argument, if the data has missing values.
    has_missing: cython.bint
    is_requesting: cython.bint  # whether to fill in `masks`, instead of reading `unknown_counts`
    item_unknown_counts: cython.const[int64_t][::1]
    mask_bits: cython.const[int32_t][::1]
    group_indexes: cython.const[int32_t][::1]
    masks: uint64_t[::1]
    mask_offsets: cython.const[int64_t][::1]
    unknown_counts: cython.const[uint32_t][:, ::1]
    rule_count: int64_t
    antecedent_size: int64_t
    consequent_size: int64_t
    is_writing: cython.bint
    antecedent_offsets: int64_t[::1]
    antecedents: int32_t[::1]
    consequent_offsets: int64_t[::1]
    consequents: int32_t[::1]
    counts: int64_t[:, ::1]

    def __init__(self, tree, index, min_confidence=0.0, max_consequent=1, unknown=None):
        self.node_items, self.parents = tree.item, tree.parent
        self.node_counts, self.item_codes = tree.count, tree.codes
        self.singleton_nodes, self.children = index
        self.total = tree.total
        self.min_confidence, self.max_consequent = min_confidence, min(max_consequent, 64)
        self.has_missing = unknown is not None
        if self.has_missing:
            self.item_unknown_counts, self.masks = unknown.item_counts, unknown.masks
            self.mask_bits, self.group_indexes = unknown.mask_bits, unknown.group_indexes
            self.mask_offsets, self.unknown_counts = unknown.offsets, unknown.counts
            self.is_requesting = unknown.counts is None

    def measure(self, bounds: cython.const[int64_t][::1], sizes: int64_t[:, ::1], max_rules: int64_t):
        """For each node range, count its rules and their total items per side. Stop above `max_rules`."""
        block: int64_t
        node: int64_t
        with cython.nogil:
            for block in range(sizes.shape[0]):
                self.rule_count = self.antecedent_size = self.consequent_size = 0
                for node in range(bounds[block], bounds[block + 1]):
                    if self.rule_count <= max_rules:
                        self.visit_node(node)
                sizes[block, 0], sizes[block, 1] = self.rule_count, self.antecedent_size
                sizes[block, 2] = self.consequent_size
                max_rules -= self.rule_count

    def write(self, start: int64_t, stop: int64_t, rule_count, antecedent_size, consequent_size):
        """Return the antecedents, consequents and four counts of a node range, given its sizes from `measure`."""
        offsets, counts = np.zeros((2, rule_count + 1), np.int64), np.empty((4, rule_count), np.int64)
        antecedents = np.empty(antecedent_size + 1, np.int32)
        consequents = np.empty(consequent_size + 1, np.int32)
        self.antecedent_offsets, self.consequent_offsets = offsets
        self.antecedents, self.consequents = antecedents, consequents
        self.counts, self.is_writing = counts, True
        node: int64_t
        with cython.nogil:
            for node in range(start, stop):
                self.visit_node(node)
        return (
            (offsets[0], antecedents[:antecedent_size]),
            (offsets[1], consequents[:consequent_size]),
            counts,
        )

    def find_free_nodes(self, start: int64_t, stop: int64_t):
        """Return a mask of the nodes in a range whose count is lower than that of each immediate subset."""
        result = np.ones(stop - start, np.uint8)
        is_free: uint8_t[::1] = result
        node: int64_t
        i: cython.int
        with cython.nogil:
            for node in range(start, stop):
                self.seek_node(node)
                for i in range(self.length):
                    subset: int32_t = self.subsets[self.length - 1][i]
                    if subset == -2 or self.node_counts[node] == (
                        self.total if subset == -1 else self.node_counts[subset]
                    ):
                        is_free[node - start] = 0
        return result.view(bool)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def find_child(self, node: int32_t, item: int32_t) -> int32_t:
        if node < 0:
            return self.singleton_nodes[item] if node == -1 else -2
        low: int32_t = self.children[node, 0]
        size: int32_t = self.children[node, 1] - low
        if size == 0:
            return -2
        while size > 1:
            half: int32_t = size >> 1
            low += half if self.node_items[low + half] <= item else 0
            size -= half
        return low if self.node_items[low] == item else -2

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def seek_node(self, node: int32_t) -> cython.void:
        """Set the path to end at `node`, recomputing only the steps that change."""
        parent: int32_t = self.parents[node]
        step: cython.int = self.length
        while step > 0 and self.path[step - 1] != parent:
            step -= 1
        if step == 0 and parent >= 0:
            self.seek_node(parent)
            step = self.length
        i: cython.int
        for i in range(step):
            self.subsets[step][i] = self.find_child(self.subsets[step - 1][i], self.node_items[node])
        self.subsets[step][step] = parent
        self.path[step] = node
        self.length = step + 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def visit_node(self, node: int32_t) -> cython.void:
        self.seek_node(node)
        self.is_sorted = False
        self.extend_consequent(0, 0, 1, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def extend_consequent(
        self, parent_positions: uint64_t, start: cython.int, size: cython.int, parent_unknown: int64_t
    ) -> cython.void:
        """Move one more item to the consequent. Confidence cannot increase, so a failure prunes the subtree."""
        if size >= self.length:
            return
        joint_count: int64_t = self.node_counts[self.path[self.length - 1]]
        i: cython.int
        for i in range(start, self.length):
            positions: uint64_t = parent_positions | (cython.cast(uint64_t, 1) << i)
            antecedent: int32_t = (
                self.subsets[self.length - 1][i] if size == 1 else self.find_node(~positions)
            )
            antecedent_count: int64_t = self.node_counts[antecedent]
            max_unknown: int64_t = parent_unknown + (
                self.item_unknown_counts[self.node_items[self.path[i]]] if self.has_missing else 0
            )
            if not self.is_confident(joint_count, antecedent_count - max_unknown):
                continue
            if max_unknown:
                antecedent_count = max(
                    antecedent_count - self.sum_unknown_counts(antecedent, positions), joint_count
                )
            if self.is_confident(joint_count, antecedent_count):
                if self.is_writing:
                    consequent: int32_t = (
                        self.singleton_nodes[self.node_items[self.path[i]]]
                        if size == 1
                        else self.find_node(positions)
                    )
                    self.write_rule(positions, joint_count, antecedent_count, self.node_counts[consequent])
                    self.counts[3, self.rule_count] = self.total - max_unknown
                self.rule_count += 1
                self.antecedent_size += self.length - size
                self.consequent_size += size
            elif not self.is_requesting:
                continue
            if size < self.max_consequent:
                self.extend_consequent(positions, i + 1, size + 1, max_unknown)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def is_confident(self, joint_count: int64_t, antecedent_count: int64_t) -> cython.bint:
        # Division is correctly rounded, so a confidence equal to the threshold always passes.
        return (
            antecedent_count <= joint_count
            or cython.cast(cython.double, joint_count) / antecedent_count >= self.min_confidence
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def sum_unknown_counts(self, antecedent: int32_t, positions: uint64_t) -> int64_t:
        """Sum over the items at `positions` the rows of `antecedent` in which the item's column is unknown.

        If `is_requesting`, set the mask bits of those counts instead, and return 0.
        """
        total: int64_t = 0
        mask: uint64_t = self.masks[antecedent]
        while positions:
            item: int32_t = self.node_items[self.path[count_trailing_zeros(positions)]]
            positions &= positions - 1
            if not self.item_unknown_counts[item]:
                continue
            bit: uint64_t = cython.cast(uint64_t, 1) << self.mask_bits[item]
            if not self.is_requesting:
                group: int64_t = self.mask_offsets[antecedent] + popcount(mask & (bit - 1))
                total += self.unknown_counts[group, self.group_indexes[item]]
            elif not mask & bit:
                fetch_or(cython.address(self.masks[antecedent]), bit)
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def find_node(self, positions: uint64_t) -> int32_t:
        """Return the node of the path items selected by the bit mask `positions`."""
        node: int32_t = -1
        i: cython.int
        for i in range(self.length):
            if positions >> i & 1:
                node = self.find_child(node, self.node_items[self.path[i]])
        return node

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def write_rule(
        self, positions: uint64_t, joint_count: int64_t, antecedent_count: int64_t, consequent_count: int64_t
    ) -> cython.void:
        i: cython.int
        j: cython.int
        if not self.is_sorted:
            for i in range(self.length):
                code: int32_t = self.item_codes[self.node_items[self.path[i]]]
                j = i
                while j > 0 and self.sorted_codes[j - 1] > code:
                    self.sorted_codes[j], self.order[j] = self.sorted_codes[j - 1], self.order[j - 1]
                    j -= 1
                self.sorted_codes[j], self.order[j] = code, i
            self.is_sorted = True
        antecedent_end: int64_t = self.antecedent_size
        consequent_end: int64_t = self.consequent_size
        for i in range(self.length):
            in_consequent: int64_t = positions >> self.order[i] & 1
            self.antecedents[antecedent_end] = self.consequents[consequent_end] = self.sorted_codes[i]
            antecedent_end += 1 - in_consequent
            consequent_end += in_consequent
        self.antecedent_offsets[self.rule_count + 1] = antecedent_end
        self.consequent_offsets[self.rule_count + 1] = consequent_end
        self.counts[0, self.rule_count], self.counts[1, self.rule_count] = joint_count, antecedent_count
        self.counts[2, self.rule_count] = consequent_count
