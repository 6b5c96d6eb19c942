"""One pass of SLIM: lazy greedy selection of unions by gain, until each is accepted or rejected."""

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, fabs
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memset
from cython.cimports.rulerank.kernels.code_table import CodeTable
from cython.cimports.rulerank.kernels.cover import Entry
from cython.cimports.rulerank.kernels.memory import reallocate_bytes
from cython.cimports.rulerank.kernels.unions import UnionEstimator
from cython.cimports.rulerank.kernels.vector import Int32Vector, append_value, contains_value

_TRUNCATED = cython.declare(int32_t, -1)  # sentinel for the partners that a scan did not return
_RESCAN_THRESHOLD = cython.declare(cython.double, 0.25)  # the relative change in usage that triggers a scan
# A union is accepted at once if its gain is within a fraction of its estimate. The order of the large gains
# decides the compression; that of the many minor ones does not.
_GAIN_TOLERANCE = cython.declare(cython.double, 0.01)
_MINOR_GAIN_TOLERANCE = cython.declare(cython.double, 0.3)
_MAX_MINOR_GAIN = cython.declare(cython.double, 1e-5)  # as a fraction of the encoded size

Partner = cython.struct(gain=cython.double, entry_id=int32_t)
PartnerList = cython.struct(
    partners=cython.pointer[Partner],  # by ascending gain
    size=int64_t,
    rejected_ids=Int32Vector,
    # Values of `acceptance_count` at the last scan, and at the last one that a change in usage caused.
    scan_time=int64_t,
    rescan_time=int64_t,
)


@cython.cfunc
@cython.exceptval(check=False)
def insert_partner(
    target: cython.pointer[PartnerList], gain: cython.double, entry_id: int32_t
) -> cython.void:
    i: int64_t = target.size
    while i and target.partners[i - 1].gain > gain:
        target.partners[i] = target.partners[i - 1]
        i -= 1
    target.partners[i] = Partner(gain, entry_id)
    target.size += 1


@cython.final
@cython.cclass
class UnionQueue:
    """A priority queue of entries, each with a list of partners.

    A scan estimates all unions of an entry but reads all its rows, so scans are rare. The union at the front
    of the queue is evaluated on its own rows only, and is requeued if its gain is below the estimate.
    """

    table: CodeTable
    unions: UnionEstimator
    acceptance_count: int64_t
    lists: cython.pointer[PartnerList]  # indexed by entry
    capacity: int64_t  # of `lists`; a power of two
    # A tournament tree with its root at index 1, and an entry's leaf at `capacity` + its id.
    max_gains: cython.double[::1]

    def __init__(self, table: CodeTable, unions: UnionEstimator):
        self.table, self.unions = table, unions
        self.reserve_lists()
        entry_id: int32_t
        for entry_id in range(table.cover.size):
            PyErr_CheckSignals()
            table.cover.entries[entry_id].usage_change = 0
            self.scan_entry(entry_id, True)

    def __dealloc__(self):
        i: int64_t
        for i in range(self.capacity):
            free(self.lists[i].partners)
            free(self.lists[i].rejected_ids.data)
        free(self.lists)

    def evaluate_unions(self, max_count: int64_t):
        """Process up to `max_count` unions. Return the last one's queued gain; None if the pass has ended."""
        queued_gain = None
        for _ in range(max_count):
            if self.max_gains[1] == -INFINITY or self.table.is_full():
                break
            node: int64_t = 1
            while node < self.capacity:
                node = 2 * node + (self.max_gains[2 * node] < self.max_gains[node])
            queued_gain = self.max_gains[1]
            self.evaluate_best_partner(node - self.capacity)
        return queued_gain

    @cython.cfunc
    def evaluate_best_partner(self, entry_id: int32_t) -> cython.int:
        source: cython.pointer[PartnerList] = self.lists + entry_id
        if self.is_obsolete(source):
            return self.update_priority(entry_id)
        source.size -= 1
        partner: Partner = source.partners[source.size]
        if partner.entry_id == _TRUNCATED:
            return self.scan_entry(entry_id, False)
        is_minor: cython.bint = 0 < partner.gain < _MAX_MINOR_GAIN * self.table.bits
        tolerance: cython.double = _MINOR_GAIN_TOLERANCE if is_minor else _GAIN_TOLERANCE
        min_gain: cython.double = partner.gain - tolerance * fabs(partner.gain)
        gain: cython.double = self.unions.estimate_gain(entry_id, partner.entry_id)
        if gain >= min_gain:
            gain = self.table.compute_gain(self.table.cover.size)
            if gain <= self.table.min_gain:
                append_value(cython.address(source.rejected_ids), partner.entry_id)
                append_value(cython.address(self.lists[partner.entry_id].rejected_ids), entry_id)
                gain = -INFINITY
        if -INFINITY < gain < min_gain:
            insert_partner(source, gain, partner.entry_id)
        self.update_priority(entry_id)
        return self.accept_union() if gain >= min_gain else 0

    @cython.cfunc
    def accept_union(self) -> cython.int:
        self.table.accept_candidate()
        self.acceptance_count += 1
        self.reserve_lists()
        i: int64_t
        for i in range(self.table.changed_ids.size):
            entry_id: int32_t = self.table.changed_ids.data[i]
            entry: cython.pointer[Entry] = self.table.cover.entries + entry_id
            if entry.usage_change and entry.usage_change >= _RESCAN_THRESHOLD * entry.usage:
                entry.usage_change = self.lists[entry_id].size = 0
                self.lists[entry_id].rescan_time = self.acceptance_count
                self.scan_entry(entry_id, False)
        return 0

    @cython.cfunc
    def scan_entry(self, entry_id: int32_t, higher_usage_only: cython.bint) -> cython.int:
        """Add partners to the entry's list. With `higher_usage_only`, only a pair's less used entry lists it."""
        target: cython.pointer[PartnerList] = self.lists + entry_id
        i: int64_t
        for i in range(target.size):  # exclude the listed partners too, during this scan only
            append_value(cython.address(target.rejected_ids), target.partners[i].entry_id)
        count: int64_t = self.unions.scan_partners(entry_id, target.rejected_ids, higher_usage_only)
        target.rejected_ids.size -= target.size
        target.scan_time = self.acceptance_count
        if count:
            target.partners = cython.cast(
                cython.pointer[Partner],
                reallocate_bytes(target.partners, (target.size + count + 1) * cython.sizeof(Partner)),
            )
        if count == self.unions.best_gains.shape[0]:
            insert_partner(target, self.unions.best_gains[count - 1], _TRUNCATED)
        for i in range(count - 1, -1, -1):
            insert_partner(target, self.unions.best_gains[i], self.unions.best_partners[i])
        return self.update_priority(entry_id)

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_obsolete(self, source: cython.pointer[PartnerList]) -> cython.bint:
        """Return whether the best partner was rejected, or has a newer estimate from a rescan of its own."""
        other_id: int32_t = source.partners[source.size - 1].entry_id
        return other_id != _TRUNCATED and (
            self.lists[other_id].rescan_time > source.scan_time
            or contains_value(source.rejected_ids.data, source.rejected_ids.size, other_id)
        )

    @cython.cfunc
    def update_priority(self, entry_id: int32_t) -> cython.int:
        source: cython.pointer[PartnerList] = self.lists + entry_id
        while source.size and self.is_obsolete(source):
            source.size -= 1
        gain: cython.double = source.partners[source.size - 1].gain if source.size else -INFINITY
        node: int64_t = self.capacity + entry_id
        while node and self.max_gains[node] != gain:
            self.max_gains[node] = gain
            gain = max(gain, self.max_gains[node ^ 1])
            node >>= 1
        return 0

    @cython.cfunc
    def reserve_lists(self) -> cython.int:
        old_capacity: int64_t = self.capacity
        if self.table.cover.size < old_capacity:
            return 0
        capacity: int64_t = 1 << int(self.table.cover.size).bit_length()
        self.max_gains = np.full(2 * capacity, -np.inf)
        self.lists = cython.cast(
            cython.pointer[PartnerList], reallocate_bytes(self.lists, capacity * cython.sizeof(PartnerList))
        )
        memset(self.lists + old_capacity, 0, (capacity - old_capacity) * cython.sizeof(PartnerList))
        self.capacity = capacity
        entry_id: int32_t
        for entry_id in range(old_capacity):
            self.update_priority(entry_id)
        return 0
