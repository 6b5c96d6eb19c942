"""SLIM candidates: unions of two entries that occur in the same covers, and their estimated gain in bits."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, log2
from cython.cimports.libc.stdint import UINT16_MAX, int32_t, int64_t, uint16_t
from cython.cimports.libc.string import memset
from cython.cimports.rulerank.kernels.cover import Cover, Entry, Row
from cython.cimports.rulerank.kernels.cpu import prefetch
from cython.cimports.rulerank.kernels.vector import Int32Vector

_MAX_BOUNDED_USAGE = cython.declare(int64_t, 64)  # limits the time to compute the bounds of a scan
_LOG2_TABLE = cython.declare(cython.double[::1], np.log2(np.arange(1 << 12).clip(1)))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def lookup_log2(value: int64_t) -> cython.double:
    return _LOG2_TABLE[value] if value < _LOG2_TABLE.shape[0] else log2(value)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def compute_entry_gain(entry: cython.pointer[Entry], z: int64_t, log_s: cython.double) -> cython.double:
    """Return the entry's term of the estimated gain if its usage decreases by `z`."""
    x: int64_t = entry.usage
    return (
        (x - z) * lookup_log2(x - z)
        - x * lookup_log2(x)
        + (log_s - lookup_log2(z) if z == x else -entry.standard_bits)
    )


class UnionEstimator:
    """Finds unions with an estimated usage of at least `min_count` and an estimated gain above `min_gain`.

    At most `max_partners` are returned per entry. The class is typed in unions.pxd.
    """

    def __init__(self, cover: Cover, min_count: int64_t, min_gain: cython.double, max_partners: int64_t):
        self.cover, self.min_count, self.min_gain = cover, max(min_count, 1), min_gain
        self.counters, self.best_partners = np.zeros(0, np.uint16), np.empty(max_partners, np.int32)
        self.best_gains = np.empty(max_partners)
        self.min_standard_bits = INFINITY
        item: int64_t
        for item in range(cover.item_count):
            self.min_standard_bits = min(self.min_standard_bits, cover.entries[item].standard_bits)

    def find_partners(self, entry_id: int32_t):
        """Return (estimated gain, partner id) for the best unions with `entry_id`, by ascending gain."""
        count: int64_t = self.scan_partners(entry_id, Int32Vector(cython.NULL, 0, 0), False)
        return [(self.best_gains[i], self.best_partners[i]) for i in range(count - 1, -1, -1)]

    def scan_partners(self, entry_id, excluded_ids, higher_usage_only):
        """Fill `best_partners` and `best_gains` for `entry_id`, and return their count."""
        cover: Cover = self.cover
        if cover.entries[entry_id].usage < self.min_count:
            return 0
        if self.counters.shape[0] <= cover.size:
            self.counters = np.zeros(2 * cover.size, np.uint16)
            self.wide_counters = np.zeros(2 * cover.size, np.int64)
            self.partner_ids = np.empty(2 * cover.size, np.int32)
        entry: cython.pointer[Entry] = cover.entries + entry_id
        rows: cython.pointer[Int32Vector] = cover.get_usage_rows(entry_id)
        is_wide: cython.bint = entry.usage > UINT16_MAX or rows.size > cover.size
        partner_count: int64_t = (
            self.count_wide_joint_usages(rows) if is_wide else self.count_joint_usages(rows, entry.usage)
        )
        log_s: cython.double = log2(cover.total_usage)
        other: int32_t
        i: int64_t
        self.counters[entry_id] = self.wide_counters[entry_id] = 0
        for i in range(excluded_ids.size):
            self.counters[excluded_ids.data[i]] = self.wide_counters[excluded_ids.data[i]] = 0
        counters: cython.pointer[uint16_t] = cython.address(self.counters[0])
        partner_ids: cython.pointer[int32_t] = cython.address(self.partner_ids[0])
        kept_count: int64_t = 0
        self.compute_min_joint_usages(entry, log_s)
        for i in range(partner_count):  # branch-free, as it discards most entries unpredictably
            partner_ids[kept_count] = other = partner_ids[i]
            z: int64_t = counters[other] - self.baseline
            kept_count += (z >= self.min_joint_usages[cover.log_usages[other]]) | is_wide
        max_pruned_usage: int64_t = self.min_count - 1
        max_partners: int64_t = self.best_partners.shape[0]
        best_count: int64_t = 0
        # A direct-mapped cache of partial gains, as most partners have one of a few joint usages.
        cached_usages = cython.declare(int64_t[64])
        cached_gains = cython.declare(cython.double[64])
        for i in range(64):
            cached_usages[i] = 0
        start: int64_t = entry_id % max(kept_count, 1)  # so that ties give entries different partners
        for i in range(start, start + kept_count):
            position: int64_t = i if i < kept_count else i - kept_count
            prefetch(cover.entries + partner_ids[min(position + 8, kept_count - 1)])
            other = partner_ids[position]
            z = counters[other] - self.baseline
            if is_wide:
                z, self.wide_counters[other] = self.wide_counters[other], 0
            if z <= max_pruned_usage:
                continue
            threshold: cython.double = (
                self.min_gain if best_count < max_partners else self.best_gains[max_partners - 1]
            )
            if cached_usages[z & 63] != z:
                cached_usages[z & 63], cached_gains[z & 63] = z, self.compute_partial_gain(entry, z, log_s)
            gain: cython.double = cached_gains[z & 63]
            if gain + log_s - (z + 1) * lookup_log2(z) <= threshold:  # bound for any partner
                max_pruned_usage = z
                continue
            usage: int64_t = cover.entries[other].usage
            if higher_usage_only and (usage < entry.usage or (usage == entry.usage and other < entry_id)):
                continue
            gain += compute_entry_gain(cover.entries + other, z, log_s)
            if gain > threshold:
                best_count += best_count < max_partners
                position = best_count - 1
                while position and self.best_gains[position - 1] < gain:
                    self.best_gains[position] = self.best_gains[position - 1]
                    self.best_partners[position] = self.best_partners[position - 1]
                    position -= 1
                self.best_gains[position], self.best_partners[position] = gain, other
        return best_count

    def estimate_gain(self, left_id, right_id):
        """Make a union the cover's candidate, and return its estimate; -inf if it fails a threshold."""
        cover: Cover = self.cover
        if min(cover.entries[left_id].usage, cover.entries[right_id].usage) < self.min_count:
            return -INFINITY
        cover.propose_union(left_id, right_id)
        z: int64_t = cover.joint_usage
        if z < self.min_count:
            return -INFINITY
        log_s: cython.double = log2(cover.total_usage)
        gain: cython.double = self.compute_partial_gain(cover.entries + left_id, z, log_s)
        gain += compute_entry_gain(cover.entries + right_id, z, log_s)
        return gain if gain > self.min_gain else -INFINITY

    def compute_min_joint_usages(self, entry, log_s):
        """For each value of `log_usages`, find a joint usage below which no partner reaches `min_gain`.

        If a partner's usage y exceeds z, its term of the gain is under -z log y - `min_standard_bits`.
        """
        z: int64_t = self.min_count
        gain: cython.double = self.compute_partial_gain(entry, z, log_s)
        log_usage: int64_t
        for log_usage in range(cython.cast(int64_t, log_s) + 1):
            while (
                z < min(entry.usage, _MAX_BOUNDED_USAGE)
                and not z >> log_usage
                and gain - z * log_usage - self.min_standard_bits <= self.min_gain
            ):
                z += 1
                gain = self.compute_partial_gain(entry, z, log_s)
            self.min_joint_usages[log_usage] = z

    def count_joint_usages(self, rows, usage):
        """Count the entries of `rows`, which weigh `usage`. List those that reach `min_count`; return how many."""
        cover: Cover = self.cover
        counters: cython.pointer[uint16_t] = cython.address(self.counters[0])
        partner_ids: cython.pointer[int32_t] = cython.address(self.partner_ids[0])
        if self.max_counter + usage > UINT16_MAX:
            memset(counters, 0, 2 * cover.size)
            self.max_counter = 0
        baseline: int64_t = self.max_counter
        self.baseline, self.max_counter = baseline, baseline + usage
        min_counter: int64_t = baseline + self.min_count
        partner_count: int64_t = 0
        i: int64_t
        j: int64_t
        for i in range(rows.size):
            cover.prefetch_rows(rows, i, False)
            row: cython.pointer[Row] = cover.get_row(rows.data[i])
            row_cover: cython.pointer[int32_t] = cover.get_row_cover(row)
            weight: int64_t = row.weight
            for j in range(row.cover_size):
                other: int32_t = row_cover[j]
                counter: int64_t = max(counters[other], baseline) + weight
                partner_ids[partner_count] = other
                partner_count += (counter >= min_counter) & (counter < min_counter + weight)
                counters[other] = counter
        return partner_count

    def count_wide_joint_usages(self, rows):
        """Count and list the entries of `rows`; return how many. Most recur, so the branch is predictable."""
        counters: cython.pointer[int64_t] = cython.address(self.wide_counters[0])
        partner_count: int64_t = 0
        i: int64_t
        j: int64_t
        for i in range(rows.size):
            self.cover.prefetch_rows(rows, i, False)
            row: cython.pointer[Row] = self.cover.get_row(rows.data[i])
            row_cover: cython.pointer[int32_t] = self.cover.get_row_cover(row)
            weight: int64_t = row.weight
            for j in range(row.cover_size):
                if not counters[row_cover[j]]:
                    self.partner_ids[partner_count] = row_cover[j]
                    partner_count += 1
                counters[row_cover[j]] += weight
        return partner_count

    def compute_partial_gain(self, entry, z, log_s):
        """Return the gain if `z` transactions used the union and nothing else changed, without the partner's term."""
        s: int64_t = self.cover.total_usage
        return (
            s * log_s
            - (s - z + 1) * log2(s - z)
            + (z + 1) * lookup_log2(z)
            + compute_entry_gain(entry, z, log_s)
        )
