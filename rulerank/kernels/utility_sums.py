"""The utility of each item of an itemset, summed over the rows that contain the whole itemset."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.rulerank.kernels.cpu import fetch_add
from cython.cimports.rulerank.kernels.memory import allocate_bytes


def compute_sum_offsets(parent: cython.const[int32_t][::1]):
    """Return the offset of each prefix tree node's sums. A node has one sum per item on its path."""
    result = np.zeros(parent.shape[0] + 1, np.int64)
    starts: int64_t[::1] = result
    node: int64_t
    for node in range(1, parent.shape[0]):
        starts[node + 1] = starts[node] + starts[parent[node] + 1] - starts[parent[node]] + 1
    return result


def sum_subset_utilities(
    parent: cython.const[int32_t][::1],
    item: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    sums: cython.const[int64_t][::1],
    nodes: cython.const[int32_t][::1],
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
):
    """For each of `nodes`, add the sums of the items in its subset, given by `offsets` and `codes`."""
    result = np.zeros(nodes.shape[0], np.int64)
    out: int64_t[::1] = result
    i: int64_t
    j: int64_t
    with cython.nogil:
        for i in range(nodes.shape[0]):
            node: int64_t = nodes[i]
            index: int64_t = starts[node + 1]
            while node:
                index -= 1
                for j in range(offsets[i], offsets[i + 1]):
                    out[i] += sums[index] * (codes[j] == item[node])
                node = parent[node]
    return result


@cython.final
@cython.cclass
class UtilityAccumulator:
    """Per-thread state for computing `sums`. Each node distributes its rows to its children.

    A row is passed as a record: its index, then its value for each item on the path.
    """

    item: cython.const[int32_t][::1]
    child_starts: cython.const[int64_t][::1]
    children: cython.const[int32_t][::1]
    row_starts: cython.const[int64_t][::1]
    row_items: cython.const[int32_t][::1]
    values: cython.const[int64_t][::1]
    item_starts: cython.const[int64_t][::1]
    item_rows: cython.const[int32_t][::1]
    starts: cython.const[int64_t][::1]
    sums: int64_t[::1]
    cursor: int64_t[::1]  # per node: the size of its records, then their end offset
    child_by_item: int32_t[::1]  # per item: the current node's child with that item, or 0
    next_task: int64_t[::1]  # the next first item; negative to cancel

    def __init__(self, item, children, rows, values, item_rows, starts, sums, cursor, next_task):
        self.item, self.values, self.starts, self.sums = item, values, starts, sums
        self.child_starts, self.children = children.offsets, children.codes
        self.row_starts, self.row_items = rows.offsets, rows.codes
        self.item_starts, self.item_rows = item_rows.offsets, item_rows.codes
        self.cursor, self.next_task = cursor, next_task
        self.child_by_item = np.zeros(len(item_rows), np.int32)

    def run(self):
        task: int64_t
        while 0 <= (task := fetch_add(cython.address(self.next_task[0]), 1)) < self.child_starts[1]:
            node: int64_t = self.children[task]
            start: int64_t = self.item_starts[self.item[node]]
            size: int64_t = self.item_starts[self.item[node] + 1] - start
            records: int64_t[::1] = np.empty(2 * size + 1, np.int64)
            i: int64_t
            with cython.nogil:
                for i in range(size):
                    index: int64_t = self.row_starts[self.item_rows[start + i]]
                    while self.row_items[index] != self.item[node]:
                        index += 1
                    records[2 * i], records[2 * i + 1] = self.item_rows[start + i], self.values[index]
                    self.sums[self.starts[node]] += self.values[index]
                self.accumulate_subtree(node, 1, cython.address(records[0]), 2 * size)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def accumulate_subtree(
        self, node: int64_t, depth: int64_t, records: cython.pointer[int64_t], size: int64_t
    ) -> cython.int:
        children_start: int64_t = self.child_starts[node]
        children_end: int64_t = self.child_starts[node + 1]
        if children_start == children_end or not size or self.next_task[0] < 0:
            return 0
        i: int64_t
        child: int64_t
        for i in range(children_start, children_end):
            self.child_by_item[self.item[self.children[i]]] = self.children[i]
        self.distribute_to_children(depth, records, size, cython.NULL)
        total: int64_t = 0
        for i in range(children_start, children_end):
            child = self.children[i]
            if self.child_starts[child] == self.child_starts[child + 1]:
                self.child_by_item[self.item[child]] = self.cursor[child] = 0
            self.cursor[child], total = total, total + self.cursor[child]
        child_records: cython.pointer[int64_t] = cython.cast(
            cython.pointer[int64_t], allocate_bytes(8 * total)
        )
        if total:
            self.distribute_to_children(depth, records, size, child_records)
        for i in range(children_start, children_end):
            self.child_by_item[self.item[self.children[i]]] = 0
        start: int64_t = 0
        try:
            for i in range(children_start, children_end):
                child = self.children[i]
                self.accumulate_subtree(child, depth + 1, child_records + start, self.cursor[child] - start)
                start = self.cursor[child]
        finally:
            free(child_records)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def distribute_to_children(
        self,
        depth: int64_t,
        records: cython.pointer[int64_t],
        size: int64_t,
        child_records: cython.pointer[int64_t],
    ) -> cython.void:
        """Write `child_records`. If it is NULL, update the children's sums and record sizes instead."""
        end: cython.pointer[int64_t] = records + size
        index: int64_t
        j: int64_t
        while records < end:
            for index in range(self.row_starts[records[0]], self.row_starts[records[0] + 1]):
                child: int64_t = self.child_by_item[self.row_items[index]]
                if not child:
                    continue
                if child_records == cython.NULL:
                    sums: cython.pointer[int64_t] = cython.address(self.sums[self.starts[child]])
                    for j in range(depth):
                        sums[j] += records[j + 1]
                    sums[depth] += self.values[index]
                else:
                    for j in range(depth + 1):
                        child_records[self.cursor[child] + j] = records[j]
                    child_records[self.cursor[child] + depth + 1] = self.values[index]
                self.cursor[child] += depth + 2
            records += depth + 1


def sort_values(
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    values: cython.const[int64_t][::1],
    ranks: cython.const[int32_t][::1],
    ranked_codes: cython.const[int32_t][::1],
    ranked_offsets: cython.const[int64_t][::1],
):
    """Return `values` permuted to match `ranked_codes`, the rows after recoding by `ranks`."""
    result = np.empty(ranked_codes.shape[0], np.int64)
    out: int64_t[::1] = result
    values_by_rank: int64_t[::1] = np.empty(ranks.shape[0] + 1, np.int64)  # offset by 1, for rank -1
    row: int64_t
    i: int64_t
    with cython.nogil:
        for row in range(offsets.shape[0] - 1):
            for i in range(offsets[row], offsets[row + 1]):
                values_by_rank[ranks[codes[i]] + 1] = values[i]
            for i in range(ranked_offsets[row], ranked_offsets[row + 1]):
                out[i] = values_by_rank[ranked_codes[i] + 1]
    return result
