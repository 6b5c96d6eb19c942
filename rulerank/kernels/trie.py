"""A prefix tree of caller-supplied itemsets, so that work on a shared prefix is done once."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t


@cython.final
@cython.cclass
class PairTable:
    """A hash table that assigns ids to distinct integer pairs in insertion order."""

    slots: int32_t[::1]  # pair id + 1, or 0 if empty
    pairs: int32_t[:, ::1]
    size: int64_t
    shift: cython.int

    def __init__(self):
        self.pairs = np.empty((0, 2), np.int32)
        self.shift = 64 - 8
        self.grow_table()

    @cython.cfunc
    def grow_table(self) -> cython.void:
        self.shift -= 2 if self.shift > 40 else 1
        self.slots = np.zeros(cython.cast(int64_t, 1) << (64 - self.shift), np.int32)
        pairs = np.empty((self.slots.shape[0] // 2, 2), np.int32)
        pairs[: self.size] = np.asarray(self.pairs)
        self.pairs = pairs
        i: int64_t
        with cython.nogil:
            for i in range(self.size):
                self.slots[self.find_slot(self.pairs[i, 0], self.pairs[i, 1])] = i + 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def find_slot(self, a: int32_t, b: int32_t) -> int64_t:
        key: uint64_t = cython.cast(uint64_t, a) * cython.cast(uint64_t, 0x2545F4914F6CDD1D) + b
        index: int64_t = (key * cython.cast(uint64_t, 0x1E3779B97F4A7C15)) >> self.shift
        while self.slots[index] and (
            self.pairs[self.slots[index] - 1, 0] != a or self.pairs[self.slots[index] - 1, 1] != b
        ):
            index = (index + 1) & (self.slots.shape[0] - 1)
        return index

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def intern_pair(self, a: int32_t, b: int32_t) -> int32_t:
        index: int64_t = self.find_slot(a, b)
        if self.slots[index]:
            return self.slots[index] - 1
        self.pairs[self.size, 0], self.pairs[self.size, 1] = a, b
        self.size += 1
        self.slots[index] = self.size
        if self.size == self.pairs.shape[0]:
            with cython.gil:
                self.grow_table()
        return self.size - 1


@cython.final
@cython.cclass
class Trie:
    """Each node is a pair of its parent and its last item. Node 0 is the empty set."""

    nodes: PairTable
    # Set by `close`: each node's immediate subsets, ordered by the position of the omitted item.
    link_starts: int64_t[::1]
    links: int32_t[::1]

    def __init__(self):
        self.nodes = PairTable()
        self.nodes.intern_pair(-1, -1)

    def get_parents_and_items(self):
        return np.asarray(self.nodes.pairs)[: self.nodes.size].T.copy()

    def add(self, offsets: cython.const[int64_t][::1], codes: cython.const[int32_t][::1]):
        """Insert the itemsets and return their nodes. All itemsets must use the same item order."""
        result = np.empty(offsets.shape[0] - 1, np.int32)
        nodes: int32_t[::1] = result
        # Consecutive itemsets often share a prefix, so reuse that part of the previous path.
        path: int32_t[::1] = np.zeros(np.diff(offsets).max(initial=0) + 1, np.int32)
        previous_size: int64_t = 0
        row: int64_t
        with cython.nogil:
            for row in range(nodes.shape[0]):
                start: int64_t = offsets[row]
                size: int64_t = offsets[row + 1] - start
                step: int64_t = 0
                while (
                    step < min(size, previous_size)
                    and codes[start + step] == codes[start - previous_size + step]
                ):
                    step += 1
                while step < size:
                    path[step + 1] = self.nodes.intern_pair(path[step], codes[start + step])
                    step += 1
                nodes[row], previous_size = path[size], size
        return result

    def close(self, max_nodes: int64_t):
        """Insert and link every subset of every node. Return False if that exceeds `max_nodes`."""
        self.link_starts = np.zeros(2 * self.nodes.size + 2, np.int64)
        self.links = np.empty(4 * self.nodes.size, np.int32)
        node: int64_t = 1
        i: int64_t
        with cython.nogil:
            while node < self.nodes.size <= max_nodes:
                parent: int32_t = self.nodes.pairs[node, 0]
                inherited_count: int64_t = self.link_starts[parent + 1] - self.link_starts[parent]
                index: int64_t = self.link_starts[node]
                if index + inherited_count >= self.links.shape[0] or node + 1 == self.link_starts.shape[0]:
                    with cython.gil:
                        self.links = np.pad(self.links, (0, index + inherited_count))
                        self.link_starts = np.pad(self.link_starts, (0, node))
                for i in range(inherited_count):
                    subset: int32_t = self.links[self.link_starts[parent] + i]
                    self.links[index + i] = self.nodes.intern_pair(subset, self.nodes.pairs[node, 1])
                self.links[index + inherited_count] = parent
                self.link_starts[node + 1] = index + inherited_count + 1
                node += 1
        return node == self.nodes.size


@cython.final
@cython.cclass
class SubruleSearch:
    """Finds the maximum confidence among a rule's generalizations, memoized for each visited rule."""

    trie: Trie
    counts: cython.const[int64_t][::1]
    is_marker: cython.const[uint8_t][::1]  # by trie item; markers are antecedent-only and never removed
    visited: PairTable
    max_confidences: cython.double[::1]

    def __init__(self, trie: Trie, counts, is_marker):
        self.trie, self.counts, self.visited, self.max_confidences = trie, counts, PairTable(), np.empty(1024)
        self.is_marker = is_marker

    def find_max_confidences(
        self, antecedents: cython.const[int32_t][::1], itemsets: cython.const[int32_t][::1]
    ):
        """Return the maximum for each rule, given as two nodes of the closed trie; -1 if no sub-rule has rows."""
        result = np.empty(antecedents.shape[0])
        out: cython.double[::1] = result
        i: int64_t
        with cython.nogil:
            for i in range(out.shape[0]):
                out[i] = self.find_max_confidence(antecedents[i], itemsets[i])
        return result

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-2)
    def find_max_confidence(self, antecedent: int32_t, itemset: int32_t) -> cython.double:
        visited_count: int64_t = self.visited.size
        rule_id: int32_t = self.visited.intern_pair(antecedent, itemset)
        if rule_id < visited_count:
            return self.max_confidences[rule_id]
        if rule_id == self.max_confidences.shape[0]:
            with cython.gil:
                self.max_confidences = np.pad(self.max_confidences, (0, rule_id))
        max_confidence: cython.double = -1
        x: int32_t = antecedent
        z: int32_t = itemset
        x_link: int64_t = self.trie.link_starts[antecedent + 1] - 1
        z_link: int64_t = self.trie.link_starts[itemset + 1] - 1
        while x and max_confidence < 1:  # ascend both paths, removing each shared item in turn
            if self.is_marker[self.trie.nodes.pairs[x, 1]]:
                x = self.trie.nodes.pairs[x, 0]
                x_link -= 1
                continue
            if self.trie.nodes.pairs[x, 1] == self.trie.nodes.pairs[z, 1]:
                sub_antecedent: int32_t = self.trie.links[x_link]
                sub_itemset: int32_t = self.trie.links[z_link]
                if self.counts[sub_antecedent]:
                    max_confidence = max(
                        max_confidence,
                        cython.cast(cython.double, self.counts[sub_itemset]) / self.counts[sub_antecedent],
                    )
                if max_confidence < 1:
                    max_confidence = max(
                        max_confidence, self.find_max_confidence(sub_antecedent, sub_itemset)
                    )
                x = self.trie.nodes.pairs[x, 0]
                x_link -= 1
            z = self.trie.nodes.pairs[z, 0]
            z_link -= 1
        self.max_confidences[rule_id] = max_confidence
        return max_confidence
