"""Depth-first search for the top-k itemsets by utility.

Items are ranks, and an itemset is extended only by higher ranks. Each step projects the data on the rows that
contain the itemset and the items that can still be in a result, and merges rows with identical items.
Upper bounds sum only positive values, and only as many as `max_length` permits.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.stdlib import free, qsort
from cython.cimports.libc.string import memcmp, memset
from cython.cimports.rulerank.kernels.cpu import fetch_add, prefetch
from cython.cimports.rulerank.kernels.memory import allocate_bytes, allocate_zeroed, get_data_pointer

# The `size` entries after an itemset in a supporting row. `utility` is the itemset's utility in that row.
Suffix = cython.struct(
    items=cython.pointer[int32_t],
    values=cython.pointer[int64_t],
    size=int64_t,
    utility=int64_t,
    weight=int64_t,
)
Subtree = cython.struct(bound=int64_t, item=int64_t, start=int64_t, end=int64_t)  # range of suffixes
ItemTotals = cython.struct(utility=int64_t, bound=int64_t, count=int64_t, subtree=int64_t)
HeapEntry = cython.struct(utility=int64_t, slot=int64_t)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compare_subtrees(left: cython.p_const_void, right: cython.p_const_void) -> cython.int:
    a: cython.pointer[Subtree] = cython.cast(cython.pointer[Subtree], left)
    b: cython.pointer[Subtree] = cython.cast(cython.pointer[Subtree], right)
    if a.bound != b.bound:
        return -1 if a.bound > b.bound else 1
    return a.item - b.item


@cython.cfunc
@cython.nogil
def allocate_suffixes(size: int64_t, entry_count: int64_t) -> cython.pointer[Suffix]:
    """Allocate `size` suffixes, followed by space for `entry_count` values and items."""
    return cython.cast(
        cython.pointer[Suffix], allocate_bytes(size * cython.sizeof(Suffix) + 12 * entry_count)
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def update_largest(
    largest: cython.pointer[int64_t], capacity: int64_t, suffix: Suffix, index: int64_t
) -> int64_t:
    """Insert a value into the `capacity` largest, sorted ascending, and return the increase of their sum.

    Must be called with descending `index`, starting at the suffix's last value.
    """
    value: int64_t = suffix.values[index]
    if capacity >= suffix.size:
        return max(value, 0)
    if index == suffix.size - 1:
        memset(largest, 0, 8 * capacity)
    increase: int64_t = value - largest[0]
    if increase <= 0:
        return 0
    i: int64_t = 1
    while i < capacity and largest[i] < value:
        largest[i - 1] = largest[i]
        i += 1
    largest[i - 1] = value
    return increase


@cython.final
@cython.cclass
class UtilitySearch:
    """One task: searches some first items, starting from the ascending `top_utilities` found so far.

    All tasks add their steps to step_counter[0] and stop when it exceeds `budget`, so setting it cancels them.
    """

    row_starts: cython.const[int64_t][::1]
    row_items: cython.pointer[int32_t]
    row_values: cython.pointer[int64_t]
    arrays: tuple  # owns the buffers of `row_items` and `row_values`
    weights: cython.const[int64_t][::1]
    item_starts: cython.const[int64_t][::1]
    item_rows: cython.const[int32_t][::1]
    related_starts: cython.const[int64_t][::1]
    related_items: cython.const[int32_t][::1]
    step_counter: int64_t[::1]
    budget: int64_t
    min_count: int64_t
    max_length: int64_t
    k: int64_t
    heap: cython.pointer[HeapEntry]  # min-heap; the root is the top-k threshold
    itemsets: int32_t[:, ::1]  # per slot: length, then items; length 0 for an earlier task's itemset
    totals: cython.pointer[ItemTotals]  # zero between steps
    exclusion_counts: int32_t[::1]  # per item: its ancestors and descendants on the path
    visited: int32_t[::1]
    path: int32_t[::1]
    largest: int64_t[::1]

    def __init__(
        self,
        rows,
        values,
        weights,
        item_rows,
        related,
        min_count,
        max_length,
        top_utilities,
        budget,
        step_counter,
    ):
        self.row_starts, self.weights = rows.offsets, weights
        self.arrays = np.ascontiguousarray(rows.codes, np.int32), np.ascontiguousarray(values, np.int64)
        self.row_items = cython.cast(cython.pointer[int32_t], get_data_pointer(self.arrays[0]))
        self.row_values = cython.cast(cython.pointer[int64_t], get_data_pointer(self.arrays[1]))
        self.item_starts, self.item_rows = item_rows.offsets, item_rows.codes
        self.related_starts, self.related_items = related.offsets, related.codes
        self.min_count, self.max_length = min_count, max_length
        self.budget, self.step_counter = budget, step_counter
        self.k = len(top_utilities)
        self.itemsets = np.zeros((self.k, max_length + 1), np.int32)
        self.exclusion_counts, self.visited = np.zeros((2, len(item_rows)), np.int32)
        self.path, self.largest = np.zeros(max_length, np.int32), np.zeros(max_length, np.int64)
        self.totals = cython.cast(
            cython.pointer[ItemTotals], allocate_zeroed(len(item_rows), cython.sizeof(ItemTotals))
        )
        self.heap = cython.cast(cython.pointer[HeapEntry], allocate_zeroed(self.k, cython.sizeof(HeapEntry)))
        utilities: cython.const[int64_t][::1] = top_utilities
        i: int64_t
        for i in range(self.k):
            self.heap[i] = HeapEntry(utilities[i], i)

    def __dealloc__(self):
        free(self.totals)
        free(self.heap)

    def run(self, first_items: cython.const[int64_t][::1]):
        """Return the utilities, lengths and padded items of the new top-k itemsets, all of length >= 2."""
        i: int64_t
        with cython.nogil:
            for i in range(first_items.shape[0]):
                self.search_item(first_items[i])
        utilities: int64_t[::1] = np.empty(self.k, np.int64)
        for i in range(self.k):
            utilities[self.heap[i].slot] = self.heap[i].utility
        itemsets = np.asarray(self.itemsets)
        is_new = itemsets[:, 0] > 0
        return np.asarray(utilities)[is_new], itemsets[is_new, 0], itemsets[is_new, 1:]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def search_item(self, first_item: int64_t) -> cython.int:
        start: int64_t = self.item_starts[first_item]
        size: int64_t = self.item_starts[first_item + 1] - start
        suffixes: cython.pointer[Suffix] = allocate_suffixes(size, 0)
        items, values = self.row_items, self.row_values
        i: int64_t
        for i in range(size):
            if i + 16 < size:
                prefetch(cython.address(self.row_starts[self.item_rows[start + i + 16] + 1]))
                prefetch(items + self.row_starts[self.item_rows[start + i + 8] + 1] - 1)
                prefetch(values + self.row_starts[self.item_rows[start + i + 8] + 1] - 1)
            row: int64_t = self.item_rows[start + i]
            end: int64_t = self.row_starts[row + 1]
            index: int64_t = end
            while items[index - 1] != first_item:
                index -= 1
            suffixes[i] = Suffix(
                items + index, values + index, end - index, values[index - 1], self.weights[row]
            )
        try:
            self.extend_path(first_item, 1, suffixes, size)
        finally:
            free(suffixes)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def extend_path(
        self, last: int64_t, length: int64_t, suffixes: cython.pointer[Suffix], size: int64_t
    ) -> cython.int:
        """Append `last` to the path, making it `length` items long, and search its supersets."""
        if self.step_counter[0] > self.budget:
            return 0
        self.path[length - 1] = last
        self.exclude_related_items(last, 1)
        visited_count: int64_t = self.count_items(suffixes, size, self.max_length - length)
        subtrees: cython.pointer[Subtree] = cython.cast(
            cython.pointer[Subtree], allocate_zeroed(visited_count, cython.sizeof(Subtree))
        )
        subtree_count: int64_t = 0
        i: int64_t
        for i in range(visited_count):
            item: int64_t = self.visited[i]
            totals: ItemTotals = self.totals[item]
            self.totals[item] = ItemTotals(0, 0, 0, 0)
            if totals.count >= self.min_count and not self.exclusion_counts[item]:
                self.update_top_k(item, length, totals.utility)
                if totals.bound > self.heap[0].utility:
                    subtrees[subtree_count].item = item
                    subtree_count += 1
        try:
            if subtree_count > 1 and length + 1 < self.max_length:
                self.search_subtrees(length, suffixes, size, subtrees, subtree_count)
        finally:
            free(subtrees)
        self.exclude_related_items(last, -1)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def count_items(self, suffixes: cython.pointer[Suffix], size: int64_t, capacity: int64_t) -> int64_t:
        """For each item, sum the utility of the path plus that item, and an upper bound for its supersets."""
        visited_count: int64_t = 0
        step_count: int64_t = 64  # fixed cost per call
        largest: cython.pointer[int64_t] = cython.address(self.largest[0])
        i: int64_t
        j: int64_t
        for i in range(size):
            suffix: Suffix = suffixes[i]
            bound: int64_t = suffix.utility
            step_count += suffix.size + 1
            if capacity > 1:
                for j in range(suffix.size - 1, -1, -1):
                    bound += update_largest(largest, capacity, suffix, j)
            for j in range(suffix.size):
                totals: cython.pointer[ItemTotals] = self.totals + suffix.items[j]
                if not totals.count:
                    self.visited[visited_count] = suffix.items[j]
                    visited_count += 1
                totals.utility += suffix.utility + suffix.values[j]
                totals.bound += max(bound, 0)
                totals.count += suffix.weight
        fetch_add(cython.address(self.step_counter[0]), step_count)
        return visited_count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def search_subtrees(
        self,
        length: int64_t,
        suffixes: cython.pointer[Suffix],
        size: int64_t,
        subtrees: cython.pointer[Subtree],
        subtree_count: int64_t,
    ) -> cython.int:
        """Project `suffixes` on the subtrees' items, and search those whose bound exceeds the threshold."""
        entry_count: int64_t = 0
        i: int64_t
        j: int64_t
        for i in range(size):
            entry_count += suffixes[i].size
        for i in range(subtree_count):
            self.totals[subtrees[i].item].subtree = i + 1
        rows: cython.pointer[Suffix] = allocate_suffixes(size, entry_count)
        children: cython.pointer[Suffix] = cython.NULL
        try:
            size = self.project_suffixes(suffixes, size, rows, entry_count)
            entry_count = self.compute_bounds(
                rows, size, subtrees, subtree_count, self.max_length - length - 1
            )
            children = allocate_suffixes(entry_count, 0)
            for i in range(size):
                row: Suffix = rows[i]
                for j in range(row.size - 1):
                    subtree: cython.pointer[Subtree] = subtrees + self.totals[row.items[j]].subtree - 1
                    if subtree.bound > self.heap[0].utility:
                        children[subtree.end] = Suffix(
                            row.items + j + 1,
                            row.values + j + 1,
                            row.size - j - 1,
                            row.utility + row.values[j],
                            row.weight,
                        )
                        subtree.end += 1
            for i in range(subtree_count):
                self.totals[subtrees[i].item].subtree = 0
            qsort(subtrees, subtree_count, cython.sizeof(Subtree), compare_subtrees)
            for i in range(subtree_count):
                if subtrees[i].bound > self.heap[0].utility:
                    start: int64_t = subtrees[i].start
                    self.extend_path(subtrees[i].item, length + 1, children + start, subtrees[i].end - start)
        finally:
            free(rows)
            free(children)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def project_suffixes(
        self,
        suffixes: cython.pointer[Suffix],
        size: int64_t,
        rows: cython.pointer[Suffix],
        entry_count: int64_t,
    ) -> int64_t:
        """Copy the suffixes with two or more subtree items to `rows`, whose entries follow them in memory."""
        values: cython.pointer[int64_t] = cython.cast(cython.pointer[int64_t], rows + size)
        items: cython.pointer[int32_t] = cython.cast(cython.pointer[int32_t], values + entry_count)
        slots: cython.pointer[int32_t] = cython.cast(cython.pointer[int32_t], allocate_zeroed(2 * size, 4))
        row_count: int64_t = 0
        i: int64_t
        j: int64_t
        for i in range(size):
            suffix: Suffix = suffixes[i]
            length: int64_t = 0
            key: uint64_t = 0
            for j in range(suffix.size):
                if self.totals[suffix.items[j]].subtree:
                    items[length], values[length] = suffix.items[j], suffix.values[j]
                    key = (key + suffix.items[j] + 1) * cython.cast(uint64_t, 0x2545F4914F6CDD1D)
                    length += 1
            if length < 2:
                continue
            slot: int64_t = ((key >> 33) * 2 * size) >> 31  # a collision only skips a merge
            duplicate: cython.pointer[Suffix] = rows + max(slots[slot] - 1, 0)
            if slots[slot] and duplicate.size == length and memcmp(duplicate.items, items, 4 * length) == 0:
                duplicate.utility += suffix.utility
                duplicate.weight += suffix.weight
                for j in range(length):
                    duplicate.values[j] += values[j]
            else:
                rows[row_count] = Suffix(items, values, length, suffix.utility, suffix.weight)
                row_count += 1
                slots[slot] = row_count
                items, values = items + length, values + length
        free(slots)
        return row_count

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_bounds(
        self,
        rows: cython.pointer[Suffix],
        size: int64_t,
        subtrees: cython.pointer[Subtree],
        subtree_count: int64_t,
        capacity: int64_t,
    ) -> int64_t:
        """Compute each subtree's upper bound, and assign suffix ranges to those above the threshold."""
        largest: cython.pointer[int64_t] = cython.address(self.largest[0])
        total: int64_t = 0
        i: int64_t
        j: int64_t
        for i in range(size):
            row: Suffix = rows[i]
            bound: int64_t = row.utility
            for j in range(row.size - 1, 0, -1):
                bound += update_largest(largest, capacity, row, j)
                subtree: cython.pointer[Subtree] = subtrees + self.totals[row.items[j - 1]].subtree - 1
                subtree.bound += max(bound + row.values[j - 1], 0)
                subtree.end += 1
        for i in range(subtree_count):
            subtrees[i].start = total
            total += subtrees[i].end if subtrees[i].bound > self.heap[0].utility else 0
            subtrees[i].end = subtrees[i].start
        return total

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def exclude_related_items(self, item: int64_t, delta: int32_t) -> cython.void:
        i: int64_t
        for i in range(self.related_starts[item], self.related_starts[item + 1]):
            self.exclusion_counts[self.related_items[i]] += delta

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def update_top_k(self, item: int64_t, length: int64_t, utility: int64_t) -> cython.void:
        """Replace the heap's minimum by the path plus `item`, if `utility` is higher."""
        if utility <= self.heap[0].utility:
            return
        slot: int64_t = self.heap[0].slot
        child: int64_t
        i: int64_t
        self.itemsets[slot, 0], self.itemsets[slot, length + 1] = length + 1, item
        for i in range(length):
            self.itemsets[slot, i + 1] = self.path[i]
        i = 0
        while (child := 2 * i + 1) < self.k:
            child += child + 1 < self.k and self.heap[child + 1].utility < self.heap[child].utility
            if self.heap[child].utility >= utility:
                break
            self.heap[i] = self.heap[child]
            i = child
        self.heap[i] = HeapEntry(utility, slot)
