"""The code table entries that cover each row. A trial change is evaluated only on the rows it can affect.

Entry ids are the items, then the itemsets in order of acceptance. The class is typed in cover.pxd.
"""

import cython
import numpy as np
from cython.cimports.libc.math import ilogb, log2
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.rulerank.kernels.cover import COVERED, HEAD_SIZE, RELEASED, Entry, Itemset, Row
from cython.cimports.rulerank.kernels.cpu import prefetch
from cython.cimports.rulerank.kernels.memory import allocate_bytes, reallocate_bytes
from cython.cimports.rulerank.kernels.vector import (
    Int32Vector,
    append_value,
    append_vector,
    contains_value,
    prefetch_values,
    reserve_capacity,
)


@cython.cfunc
@cython.exceptval(check=False)
def set_flags(flags: cython.pointer[uint8_t], indices: Int32Vector, value: uint8_t) -> cython.void:
    i: int64_t
    for i in range(indices.size):
        flags[indices.data[i]] = value


@cython.cfunc
@cython.exceptval(check=False)
def free_vector(vector: cython.pointer[Int32Vector]) -> cython.void:
    free(vector.data)
    vector[0] = Int32Vector(cython.NULL, 0, 0)


class Cover:
    def __init__(self, data, tidsets):
        rows = data.rows
        self.codes, self.code_offsets, self.tidsets = rows.codes, rows.offsets, tidsets
        self.item_count, self.total_usage = len(data.counts), data.counts.sum()
        self.row_offsets = np.append(
            0, np.cumsum((cython.sizeof(Row) + 4 * rows.sizes + 7) // 8, dtype=np.int64)
        )
        self.row_buffer = np.zeros(self.row_offsets[len(rows)] + 1, np.int64)
        self.match_buffer = np.empty(2 * len(rows.codes) + 1, np.int32)
        self.row_flags = np.zeros(len(rows) + 1, np.uint8)
        self.item_flags, self.in_trial = np.zeros((2, self.item_count + 1), np.uint8)
        weights: cython.const[int64_t][::1] = data.weights
        counts: cython.const[int64_t][::1] = data.counts
        i: int64_t
        j: int64_t
        self.row_count = len(rows)
        for i in range(self.row_count):
            row: cython.pointer[Row] = self.get_row(i)
            row.weight, row.cover_size = weights[i], self.code_offsets[i + 1] - self.code_offsets[i]
            row.matches = cython.address(self.match_buffer[2 * self.code_offsets[i]])
            row.match_capacity = self.get_initial_capacity(i)
            for j in range(row.cover_size):
                self.get_row_cover(row)[j] = self.codes[self.code_offsets[i] + j]
        reserve_capacity(cython.address(self.entry_items), 2 * self.item_count + 1)
        item = cython.declare(int32_t)
        for item in range(self.item_count):
            self.create_entry(Int32Vector(cython.address(item), 1, 0), Int32Vector(cython.NULL, 0, 0))
            self.size += 1
            entry: cython.pointer[Entry] = self.entries + item
            self.itemsets[item].count = counts[item]
            self.set_usage(item, counts[item])
            if entry.usage:
                entry.standard_bits = log2(self.total_usage) - log2(entry.usage)
                entry.tidset.size = self.tidsets.offsets[item + 1] - self.tidsets.offsets[item]
                entry.tidset.data = cython.cast(
                    cython.pointer[int32_t],
                    cython.address(self.tidsets.item_rows[self.tidsets.offsets[item]]),
                )
                append_vector(cython.address(entry.usage_log), entry.tidset)

    def __dealloc__(self):
        i: int64_t
        for i in range(self.capacity):
            free(self.entries[i].usage_log.data)
            if i >= self.item_count:
                free(self.entries[i].tidset.data)
        for i in range(self.row_count):
            if self.get_row(i).match_capacity > self.get_initial_capacity(i):
                free(self.get_row(i).matches)
        free(self.entries)
        free(self.itemsets)
        free(self.log_usages)
        free(self.entry_items.data)
        free(self.merged_rows.data)
        free(self.unmerged_rows.data)
        free(self.touched_ids.data)
        free(self.plan.data)
        free(self.scratch.data)

    def create_entry(self, left, right):
        """Initialize the entry at index `size` with the union of two sorted, disjoint sets of items."""
        if self.size == self.capacity:
            capacity: int64_t = self.capacity + self.capacity // 2 + self.item_count + 64
            self.entries = cython.cast(
                cython.pointer[Entry], reallocate_bytes(self.entries, capacity * cython.sizeof(Entry))
            )
            self.itemsets = cython.cast(
                cython.pointer[Itemset], reallocate_bytes(self.itemsets, capacity * cython.sizeof(Itemset))
            )
            self.log_usages = cython.cast(
                cython.pointer[uint8_t], reallocate_bytes(self.log_usages, capacity)
            )
            memset(self.entries + self.size, 0, (capacity - self.size) * cython.sizeof(Entry))
            self.capacity = capacity
        itemset: cython.pointer[Itemset] = self.itemsets + self.size
        itemset.count, itemset.size = 0, left.size + right.size
        itemset.offset = (itemset - 1).offset + (itemset - 1).size if self.size else 0
        items: cython.pointer[int32_t] = self.entry_items.data + itemset.offset
        entry: cython.pointer[Entry] = self.entries + self.size
        entry.standard_bits = 0
        i: int64_t
        j: int64_t = 0
        for i in range(itemset.size):
            is_left: cython.bint = j < left.size and (i - j == right.size or left.data[j] < right.data[i - j])
            items[i] = left.data[j] if is_left else right.data[i - j]
            j += is_left
            entry.standard_bits += self.entries[items[i]].standard_bits
        for i in range(HEAD_SIZE):
            itemset.head[i] = items[min(i, itemset.size - 1)]
        self.joint_usage = self.merged_rows.size = self.unmerged_rows.size = 0
        return 0

    def propose_itemset(self, items):
        """Make the sorted `items` the candidate."""
        self.create_entry(items, Int32Vector(cython.NULL, 0, 0))
        append_vector(cython.address(self.unmerged_rows), self.tidsets.find_rows(items)[0])
        i: int64_t
        for i in range(self.unmerged_rows.size):
            self.itemsets[self.size].count += self.get_row(self.unmerged_rows.data[i]).weight
        return 0

    def propose_union(self, left_id, right_id):
        """Make the union of two disjoint entries the candidate, and count their `joint_usage`."""
        self.create_entry(self.get_items(left_id), self.get_items(right_id))
        self.left_id, self.right_id = left_id, right_id
        if self.entries[left_id].tidset.size <= self.entries[right_id].tidset.size:
            self.intersect_tidsets(left_id, right_id)
        else:
            self.intersect_tidsets(right_id, left_id)
        rows: cython.pointer[Int32Vector] = cython.address(self.tidsets.rows)
        reserve_capacity(cython.address(self.merged_rows), rows.size)
        reserve_capacity(cython.address(self.unmerged_rows), rows.size)
        has_item: cython.bint = min(left_id, right_id) < self.item_count
        i: int64_t
        j: int64_t
        for i in range(rows.size):
            self.prefetch_rows(rows, i, False)
            row: cython.pointer[Row] = self.get_row(rows.data[i])
            row_cover: cython.pointer[int32_t] = self.get_row_cover(row)
            part_count: int32_t = 0
            for j in range(row.cover_size if has_item else row.itemset_count):
                part_count += (row_cover[j] == left_id) | (row_cover[j] == right_id)
            is_merged: int64_t = part_count >> 1
            self.merged_rows.data[self.merged_rows.size] = rows.data[i]
            self.unmerged_rows.data[self.unmerged_rows.size] = rows.data[i]
            self.merged_rows.size += is_merged
            self.unmerged_rows.size += 1 - is_merged
            self.joint_usage += is_merged * row.weight
            self.itemsets[self.size].count += row.weight
        return 0

    def intersect_tidsets(self, small_id, large_id):
        """Set `tidsets.rows` to the rows that contain both entries."""
        small: Int32Vector = self.entries[small_id].tidset
        large: Int32Vector = self.entries[large_id].tidset
        items: Int32Vector = self.get_items(large_id)
        rows: cython.pointer[Int32Vector] = cython.address(self.tidsets.rows)
        rows.size = self.tidsets.last_items.size = 0  # invalidates the cached result
        has_bitmaps: cython.bint = True
        i: int64_t
        for i in range(items.size):
            has_bitmaps &= self.tidsets.bitmap_indices[items.data[i]] >= 0
        if has_bitmaps or large.size > 32 * small.size:
            append_vector(rows, small)
            for i in range(items.size):
                self.tidsets.intersect_item(items.data[i])
        else:
            flags: cython.pointer[uint8_t] = cython.address(self.row_flags[0])
            set_flags(flags, small, True)
            for i in range(large.size):
                rows.data[rows.size] = large.data[i]
                rows.size += flags[large.data[i]]
            set_flags(flags, small, False)
        return 0

    def get_items(self, entry_id):
        return Int32Vector(
            self.entry_items.data + self.itemsets[entry_id].offset, self.itemsets[entry_id].size, 0
        )

    def get_row(self, row_index):
        return cython.cast(cython.pointer[Row], cython.address(self.row_buffer[self.row_offsets[row_index]]))

    def get_row_cover(self, row):
        return cython.cast(cython.pointer[int32_t], row + 1)

    def get_initial_capacity(self, row_index):
        """Return the size of the row's slice of `match_buffer`."""
        return 2 * (self.code_offsets[row_index + 1] - self.code_offsets[row_index])

    def prefetch_rows(self, rows, i, reads_matches):
        """Prefetch for the rows that follow index `i`. Most lists are short, so index 0 fills the pipeline."""
        j: int64_t
        if i + 24 < rows.size:
            prefetch(cython.address(self.row_offsets[rows.data[i + 24]]))
        for j in range(i + 12 if i else 0, min(i + 13, rows.size)):
            row: cython.pointer[Row] = self.get_row(rows.data[j])
            prefetch(row)
            prefetch(row + 2)
        for j in range(i + 4 if i else 0, min(i + 5, rows.size)):
            row = self.get_row(rows.data[j])
            if row.cover_size > 16:
                prefetch_values(self.get_row_cover(row), row.cover_size)
            if reads_matches:
                prefetch_values(row.matches, row.match_count)

    def read_flags(self, flags, entry_id):
        """Return the bitwise OR of the `flags` of the entry's items, or of enough to include COVERED."""
        itemset: cython.pointer[Itemset] = self.itemsets + entry_id
        result: uint8_t = 0
        i: int64_t
        for i in range(HEAD_SIZE):
            result |= flags[itemset.head[i]]
        for i in range(HEAD_SIZE, itemset.size * (~result & COVERED)):
            result |= flags[self.entry_items.data[itemset.offset + i]]
        return result

    def write_flags(self, flags, entry_id, value):
        itemset: Itemset = self.itemsets[entry_id]
        i: int64_t
        for i in range(HEAD_SIZE):
            flags[itemset.head[i]] = value
        for i in range(HEAD_SIZE, itemset.size):
            flags[self.entry_items.data[itemset.offset + i]] = value

    def precedes(self, left_id, right_id):
        """Compare in cover order: descending length, then descending count, then lexicographic."""
        left: cython.pointer[Itemset] = self.itemsets + left_id
        right: cython.pointer[Itemset] = self.itemsets + right_id
        difference: int64_t = left.size - right.size if left.size != right.size else left.count - right.count
        i: int64_t = 0
        while not difference and i < left.size:
            difference = self.entry_items.data[right.offset + i] - self.entry_items.data[left.offset + i]
            i += 1
        return difference > 0

    def insert_ordered(self, entry_ids, size, entry_id):
        """Insert `entry_id` into entry_ids[:size], which is in cover order."""
        while size and self.precedes(entry_id, entry_ids[size - 1]):
            entry_ids[size] = entry_ids[size - 1]
            size -= 1
        entry_ids[size] = entry_id

    def get_usage_rows(self, entry_id):
        """Return the rows whose cover uses the entry: those that its `usage_log` has an odd number of times."""
        log: cython.pointer[Int32Vector] = cython.address(self.entries[entry_id].usage_log)
        is_used: cython.pointer[uint8_t] = cython.address(self.row_flags[0])
        rows: cython.pointer[int32_t] = log.data
        kept_count: int64_t = 0
        i: int64_t
        for i in range(log.size):
            is_used[rows[i]] ^= 1
        for i in range(log.size):
            row_index: int32_t = rows[i]
            rows[kept_count] = row_index
            kept_count += is_used[row_index]
            is_used[row_index] = False
        log.size = kept_count
        return log

    def try_change(self, entry_id, rows):
        """Plan the covers of `rows` with the candidate added or another itemset removed; record usage deltas."""
        i: int64_t
        j: int64_t
        for i in range(self.touched_ids.size):
            self.entries[self.touched_ids.data[i]].usage_delta = 0
            self.entries[self.touched_ids.data[i]].is_touched = False
        self.touched_ids.size = self.plan.size = 0
        is_addition: cython.bint = entry_id == self.size
        if is_addition and self.joint_usage:  # the union replaces its parts, and releases no item
            self.add_usage_delta(entry_id, self.joint_usage)
            self.add_usage_delta(self.left_id, -self.joint_usage * (self.left_id >= self.item_count))
            self.add_usage_delta(self.right_id, -self.joint_usage * (self.right_id >= self.item_count))
        self.write_flags(cython.address(self.in_trial[0]), entry_id, COVERED)
        for i in range(rows.size):
            self.prefetch_rows(rows, i, not is_addition)  # an addition seldom reads the matches
            self.plan_row(rows.data[i], entry_id)
        self.write_flags(cython.address(self.in_trial[0]), entry_id, 0)
        for i in range(self.touched_ids.size):  # a singleton covers its item wherever no itemset does
            items: Int32Vector = self.get_items(self.touched_ids.data[i])
            delta: int64_t = self.entries[self.touched_ids.data[i]].usage_delta
            for j in range(items.size if delta and items.size > 1 else 0):
                self.add_usage_delta(items.data[j], -delta)
        return 0

    def plan_row(self, row_index, entry_id):
        row: cython.pointer[Row] = self.get_row(row_index)
        old: cython.pointer[int32_t] = self.get_row_cover(row)
        size: int64_t = 0  # of the prefix of used itemsets that do not overlap the trial itemset
        while size < row.itemset_count and not self.read_flags(cython.address(self.in_trial[0]), old[size]):
            size += 1
        if size < row.itemset_count and self.precedes(old[size], entry_id):
            return 0
        reserve_capacity(cython.address(self.plan), self.plan.size + 3 + row.match_count)
        used: cython.pointer[int32_t] = self.plan.data + self.plan.size + 2
        memcpy(used, old, 4 * size)
        prefix_size: int64_t = size
        if entry_id == self.size:
            self.insert_ordered(used, size, entry_id)
            self.add_usage_delta(entry_id, row.weight)
            size += 1
        if prefix_size < row.itemset_count:
            size = self.complete_cover(row, entry_id, prefix_size, used, size)
        self.plan.data[self.plan.size], self.plan.data[self.plan.size + 1] = row_index, size
        self.plan.size += 2 + size
        return 0

    def complete_cover(self, row, entry_id, old_index, used, size):
        """Extend used[:size] to the row's cover under the trial of `entry_id`. Return the new size.

        An unused match can enter the cover only if a displaced itemset releases one of its items. So only
        those matches are sorted, into `pending`, and merged with the old cover from `old_index`.
        """
        flags: cython.pointer[uint8_t] = cython.address(self.item_flags[0])
        old: cython.pointer[int32_t] = self.get_row_cover(row)
        reserve_capacity(cython.address(self.scratch), 2 * row.match_count)
        pending: cython.pointer[int32_t] = self.scratch.data + row.match_count
        pending_count: int64_t = 0
        matches: Int32Vector = Int32Vector(row.matches, row.match_count, 0)  # neither blocked nor pending
        i: int64_t
        for i in range(matches.size):
            prefetch(self.itemsets + matches.data[i])
        for i in range(size):
            self.write_flags(flags, used[i], COVERED)
        while old_index < row.itemset_count or pending_count:
            is_new: cython.bint = pending_count and (
                old_index == row.itemset_count or self.precedes(pending[0], old[old_index])
            )
            next_id: int32_t = pending[0] if is_new else old[old_index]
            old_index, pending, pending_count = (
                old_index + 1 - is_new,
                pending + is_new,
                pending_count - is_new,
            )
            if next_id != entry_id and not self.read_flags(flags, next_id):
                self.write_flags(flags, next_id, COVERED)
                used[size] = next_id
                size += 1
                if is_new:
                    self.add_usage_delta(next_id, row.weight)
            elif not is_new:
                self.add_usage_delta(next_id, -row.weight)
                items: Int32Vector = self.get_items(next_id)
                for i in range(items.size):
                    flags[items.data[i]] |= RELEASED
                kept_count: int64_t = 0
                for i in range(matches.size):
                    match: int32_t = matches.data[i]
                    match_flags: uint8_t = self.read_flags(flags, match)
                    self.scratch.data[kept_count] = match
                    kept_count += not match_flags
                    if match_flags == RELEASED and match != next_id:
                        self.insert_ordered(pending, pending_count, match)
                        pending_count += 1
                matches.data, matches.size = self.scratch.data, kept_count
                for i in range(items.size):
                    flags[items.data[i]] &= COVERED
        for i in range(size):
            self.write_flags(flags, used[i], 0)
        return size

    def add_usage_delta(self, entry_id, delta):
        self.entries[entry_id].usage_delta += delta
        if not self.entries[entry_id].is_touched:
            self.entries[entry_id].is_touched = True
            append_value(cython.address(self.touched_ids), entry_id)
        return 0

    def commit_change(self, entry_id):
        """Apply the last trial."""
        is_addition: cython.bint = entry_id == self.size
        if is_addition:
            append_vector(cython.address(self.entries[entry_id].tidset), self.tidsets.rows)
        self.update_matches(entry_id)
        i: int64_t
        if is_addition:
            for i in range(self.merged_rows.size):
                self.prefetch_rows(cython.address(self.merged_rows), i, False)
                self.merge_parts(self.get_row(self.merged_rows.data[i]))
            if self.merged_rows.size:
                append_vector(cython.address(self.entries[entry_id].usage_log), self.merged_rows)
                append_vector(cython.address(self.entries[self.left_id].usage_log), self.merged_rows)
                append_vector(cython.address(self.entries[self.right_id].usage_log), self.merged_rows)
            self.size += 1
            # Reserve for the next candidate now, as `create_entry` receives pointers into `entry_items`.
            end: int64_t = self.itemsets[entry_id].offset + self.itemsets[entry_id].size
            reserve_capacity(cython.address(self.entry_items), end + self.item_count)
        i = 0
        while i < self.plan.size:
            self.replace_cover(self.plan.data[i], self.plan.data + i + 2, self.plan.data[i + 1])
            i += 2 + self.plan.data[i + 1]
        for i in range(self.touched_ids.size):
            entry: cython.pointer[Entry] = self.entries + self.touched_ids.data[i]
            self.set_usage(self.touched_ids.data[i], entry.usage + entry.usage_delta)
            self.total_usage += entry.usage_delta
        if not is_addition:
            free_vector(cython.address(self.entries[entry_id].tidset))
            free_vector(cython.address(self.entries[entry_id].usage_log))
        return 0

    def set_usage(self, entry_id, usage):
        self.entries[entry_id].usage, self.log_usages[entry_id] = usage, ilogb(max(usage, 1))

    def update_matches(self, entry_id):
        """Add the candidate to the `matches` of the rows that contain it, or remove another itemset."""
        rows: cython.pointer[Int32Vector] = cython.address(self.entries[entry_id].tidset)
        i: int64_t
        for i in range(rows.size):
            self.prefetch_rows(rows, i, entry_id != self.size)
            row: cython.pointer[Row] = self.get_row(rows.data[i])
            if entry_id != self.size:
                row.match_count -= 1
                position: int64_t = row.match_count
                while row.matches[position] != entry_id:
                    position -= 1
                row.matches[position] = row.matches[row.match_count]
                continue
            if row.match_count == row.match_capacity:
                grown: cython.p_void = allocate_bytes(8 * row.match_capacity)
                memcpy(grown, row.matches, 4 * row.match_count)
                if row.match_capacity > self.get_initial_capacity(rows.data[i]):
                    free(row.matches)
                row.matches = cython.cast(cython.pointer[int32_t], grown)
                row.match_capacity *= 2
            row.matches[row.match_count] = entry_id
            row.match_count += 1
            if i + 6 < rows.size:
                row = self.get_row(rows.data[i + 6])
                prefetch(row.matches + row.match_count)
        return 0

    def merge_parts(self, row):
        """Replace the two parts of the candidate by the candidate, in the row's cover."""
        row_cover: cython.pointer[int32_t] = self.get_row_cover(row)
        size: int64_t = 0
        i: int64_t
        for i in range(row.cover_size):
            entry_id: int32_t = row_cover[i]
            row_cover[size] = entry_id
            size += (entry_id != self.left_id) & (entry_id != self.right_id)
        row.itemset_count -= (self.left_id >= self.item_count) + (self.right_id >= self.item_count)
        row_cover[size] = row_cover[row.itemset_count]  # the singletons are unordered
        self.insert_ordered(row_cover, row.itemset_count, self.size)
        row.itemset_count, row.cover_size = row.itemset_count + 1, size + 1

    def replace_cover(self, row_index, used, size):
        """Set the row's cover to the itemsets used[:size], followed by singletons for the remaining items."""
        is_covered: cython.pointer[uint8_t] = cython.address(self.item_flags[0])
        was_single: cython.pointer[uint8_t] = cython.address(self.in_trial[0])
        row: cython.pointer[Row] = self.get_row(row_index)
        row_cover: cython.pointer[int32_t] = self.get_row_cover(row)
        i: int64_t
        for i in range(row.itemset_count):
            if not contains_value(used, size, row_cover[i]):
                append_value(cython.address(self.entries[row_cover[i]].usage_log), row_index)
        for i in range(row.itemset_count, row.cover_size):
            was_single[row_cover[i]] = True
        for i in range(size):
            self.write_flags(is_covered, used[i], True)
            if not contains_value(row_cover, row.itemset_count, used[i]):
                append_value(cython.address(self.entries[used[i]].usage_log), row_index)
        memcpy(row_cover, used, 4 * size)
        row.itemset_count = size
        for i in range(self.code_offsets[row_index], self.code_offsets[row_index + 1]):
            item: int32_t = self.codes[i]
            if is_covered[item] == was_single[item]:
                append_value(cython.address(self.entries[item].usage_log), row_index)
            if not is_covered[item]:
                row_cover[size] = item
                size += 1
            is_covered[item] = was_single[item] = False
        row.cover_size = size
        return 0
