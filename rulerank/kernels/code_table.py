"""A code table that keeps the itemsets that reduce the encoded size in bits of itself and its data.

The class is typed in code_table.pxd.
"""

import cython
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import llround, log1p, log2
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.rulerank.kernels.cover import Cover, Entry, Row
from cython.cimports.rulerank.kernels.vector import Int32Vector, append_value

# A sample has `_MIN_SAMPLE_SIZE` rows, and one more for every `_SAMPLE_INTERVAL` rows that use the itemset.
_MIN_SAMPLE_SIZE = cython.declare(int64_t, 6)
_SAMPLE_INTERVAL = cython.declare(int64_t, 32)


class CodeTable:
    def __init__(self, cover: Cover, prune, max_itemsets):
        self.cover, self.prune, self.max_itemsets = cover, prune, max_itemsets
        self.prune_threshold = 1.0 / 256
        self.min_gain = 1e-9 + 1e-13 * cover.total_usage  # exceeds the rounding error
        item: int64_t
        for item in range(cover.item_count):
            self.bits += (cover.entries[item].usage + 2) * cover.entries[item].standard_bits
            self.used_count += cover.entries[item].usage > 0

    def __dealloc__(self):
        free(self.items.data)
        free(self.sample_rows.data)
        free(self.changed_ids.data)
        free(self.prune_candidates.data)

    def is_full(self):
        return self.itemset_count >= self.max_itemsets

    def list_itemsets(self):
        """Return the entry ids of the itemsets in the table."""
        return [i for i in range(self.cover.item_count, self.cover.size) if self.cover.entries[i].is_listed]

    def get_items(self, entry_id: int32_t):
        items: Int32Vector = self.cover.get_items(entry_id)
        return [items.data[i] for i in range(items.size)]

    def get_count(self, entry_id: int32_t):
        return self.cover.itemsets[entry_id].count

    def get_usage(self, entry_id: int32_t):
        return self.cover.entries[entry_id].usage

    def get_row_cover(self, row_index: int32_t):
        row: cython.pointer[Row] = self.cover.get_row(row_index)
        return [self.cover.get_row_cover(row)[i] for i in range(row.cover_size)]

    def try_adding(self, items):
        """Return the bits saved by adding an entry with the sorted `items`."""
        self.items.size = 0
        for item in items:
            append_value(cython.address(self.items), item)
        self.cover.propose_itemset(self.items)
        return self.compute_gain(self.cover.size)

    def add_itemsets(self, candidates):
        """Add each of the `candidates` that saves bits, in order, until the table is full."""
        for items in candidates:
            PyErr_CheckSignals()
            if not self.is_full() and self.try_adding(items) > self.min_gain:
                self.accept_candidate()

    def prune_all(self):
        """Re-evaluate every itemset, by ascending usage."""
        for entry_id in sorted(self.list_itemsets(), key=self.get_usage):
            self.enqueue_prune_candidate(entry_id)
            self.prune_entries()

    def remove_unused(self):
        entry_id: int32_t
        for entry_id in self.list_itemsets():
            if not self.cover.entries[entry_id].usage:
                self.compute_gain(entry_id)
                self.commit_trial()

    def accept_candidate(self):
        """Add the candidate that was last tried, and prune."""
        self.changed_ids.size = 0
        self.commit_trial()
        return self.prune_entries()

    def enqueue_prune_candidate(self, entry_id):
        entry: cython.pointer[Entry] = self.cover.entries + entry_id
        if self.prune and entry.is_listed and not entry.is_prune_candidate:
            entry.is_prune_candidate = True
            append_value(cython.address(self.prune_candidates), entry_id)
        return 0

    def prune_entries(self):
        """Remove the `prune_candidates` that save no bits, by ascending usage and then in cover order."""
        entries: cython.pointer[Entry] = self.cover.entries
        i: int64_t
        while self.prune_candidates.size:
            PyErr_CheckSignals()
            ids: cython.pointer[int32_t] = self.prune_candidates.data
            first: int64_t = 0
            for i in range(1, self.prune_candidates.size):
                difference: int64_t = entries[ids[i]].usage - entries[ids[first]].usage
                if difference < 0 or (difference == 0 and self.cover.precedes(ids[i], ids[first])):
                    first = i
            entry_id: int32_t = ids[first]
            self.prune_candidates.size -= 1
            ids[first] = ids[self.prune_candidates.size]
            entries[entry_id].is_prune_candidate, entries[entry_id].lost_usage = False, 0
            if self.screens_removals and self.passes_screening(entry_id):
                continue
            if self.compute_gain(entry_id) > self.min_gain or not entries[entry_id].usage:
                self.commit_trial()
        return 0

    def passes_screening(self, entry_id):
        """Return whether a sample of its rows predicts that an itemset saves over its cost and a bit per use."""
        rows: cython.pointer[Int32Vector] = self.cover.get_usage_rows(entry_id)
        sample_size: int64_t = _MIN_SAMPLE_SIZE + rows.size // _SAMPLE_INTERVAL
        if rows.size < 2 * sample_size:
            return False
        self.sample_rows.size = 0
        i: int64_t
        for i in range(sample_size):
            append_value(cython.address(self.sample_rows), rows.data[i * rows.size // sample_size])
        self.cover.try_change(entry_id, cython.address(self.sample_rows))
        entry: cython.pointer[Entry] = self.cover.entries + entry_id
        scale: cython.double = cython.cast(cython.double, entry.usage) / -entry.usage_delta
        return -self.evaluate_deltas(scale) > entry.standard_bits + entry.usage

    def commit_trial(self):
        """Apply the last trial, and enqueue the itemsets that have lost `prune_threshold` of their usage."""
        cover: Cover = self.cover
        is_addition: cython.bint = self.entry_id == cover.size
        cover.commit_change(self.entry_id)
        cover.entries[self.entry_id].is_listed = is_addition
        self.itemset_count += 1 if is_addition else -1
        self.bits -= self.gain
        self.used_count += self.used_count_delta
        i: int64_t
        for i in range(cover.touched_ids.size):
            entry: cython.pointer[Entry] = cover.entries + cover.touched_ids.data[i]
            if entry.usage_delta:
                entry.usage_change += abs(entry.usage_delta)
                append_value(cython.address(self.changed_ids), cover.touched_ids.data[i])
            if entry.usage_delta < 0:
                entry.lost_usage -= entry.usage_delta
                if entry.lost_usage >= self.prune_threshold * entry.usage:
                    self.enqueue_prune_candidate(cover.touched_ids.data[i])
        return 0

    def compute_gain(self, entry_id):
        """Return the bits saved by adding the cover's candidate, or by removing another itemset."""
        if entry_id == self.cover.size:
            self.cover.try_change(entry_id, cython.address(self.cover.unmerged_rows))
        else:
            self.cover.try_change(entry_id, self.cover.get_usage_rows(entry_id))
        self.entry_id = entry_id
        return self.evaluate_deltas(1)

    def evaluate_deltas(self, scale):
        """Return the bits saved if each usage changes by `scale` times its delta in the last trial.

        With k used entries of total usage s, the size is (s + k) log s plus, for each entry,
        standard_bits - (usage + 1) log usage.
        """
        cover: Cover = self.cover
        self.gain, self.used_count_delta = 0, 0
        total_usage_delta: int64_t = 0
        i: int64_t
        for i in range(cover.touched_ids.size):
            entry: cython.pointer[Entry] = cover.entries + cover.touched_ids.data[i]
            new_usage: int64_t = max(entry.usage + llround(scale * entry.usage_delta), 0)
            if entry.usage_delta and entry.usage:
                self.gain += entry.standard_bits - (entry.usage + 1) * log2(entry.usage)
                self.used_count_delta -= 1
            if entry.usage_delta and new_usage:
                self.gain -= entry.standard_bits - (new_usage + 1) * log2(new_usage)
                self.used_count_delta += 1
            total_usage_delta += new_usage - entry.usage
        log_usage_ratio: cython.double = log1p(
            total_usage_delta / cython.cast(cython.double, cover.total_usage)
        ) / log1p(1)
        self.gain -= (
            cover.total_usage + self.used_count + total_usage_delta + self.used_count_delta
        ) * log_usage_ratio
        self.gain -= (total_usage_delta + self.used_count_delta) * log2(cover.total_usage)
        return self.gain
