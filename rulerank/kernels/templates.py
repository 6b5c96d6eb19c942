"""Match item lists to the slots of a template, by bipartite matching."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.rulerank.kernels.cpu import count_trailing_zeros


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_augmenting_path(
    slot_mask: uint64_t,
    matched_masks: cython.pointer[uint64_t],
    free_slots: cython.pointer[uint64_t],
    unvisited: cython.pointer[uint64_t],
) -> cython.bint:
    """Match an item to a slot in `slot_mask`, reassigning matched items if necessary. Return success."""
    one: uint64_t = 1
    slot: cython.int
    if slot_mask & free_slots[0]:
        slot = count_trailing_zeros(slot_mask & free_slots[0])
        free_slots[0] ^= one << slot
        matched_masks[slot] = slot_mask
        return True
    while slot_mask & unvisited[0]:
        slot = count_trailing_zeros(slot_mask & unvisited[0])
        unvisited[0] ^= one << slot
        if _find_augmenting_path(matched_masks[slot], matched_masks, free_slots, unvisited):
            matched_masks[slot] = slot_mask
            return True
    return False


def filter_matching_lists(
    offsets: cython.const[int64_t][::1],
    codes: cython.const[int32_t][::1],
    slot_masks: cython.const[uint64_t][::1],
    required: uint64_t,
    repeating: uint64_t,
    is_selected: uint8_t[::1],
):
    """Clear `is_selected` for each list that does not match. slot_masks[code] has a bit per compatible slot.

    Items with no compatible repeating slot need a required slot, so they are matched first. Augmentation
    never unmatches an item, so the other items only have to fill the remaining required slots.
    """
    matched_masks: uint64_t[::1] = np.zeros(64, np.uint64)  # per matched slot: its item's slot mask
    free_slots: uint64_t = 0
    unvisited: uint64_t = 0
    slot_mask: uint64_t
    is_feasible: cython.bint
    row: int64_t
    i: int64_t
    with cython.nogil:
        for row in range(offsets.shape[0] - 1):
            if not is_selected[row]:
                continue
            free_slots = required
            is_feasible = True
            for i in range(offsets[row], offsets[row + 1]):
                slot_mask = slot_masks[codes[i]]
                if not slot_mask & repeating:
                    unvisited = required
                    if not _find_augmenting_path(
                        slot_mask,
                        cython.address(matched_masks[0]),
                        cython.address(free_slots),
                        cython.address(unvisited),
                    ):
                        is_feasible = False
                        break
            for i in range(offsets[row], offsets[row + 1]):
                if not (is_feasible and free_slots):
                    break
                slot_mask = slot_masks[codes[i]]
                if slot_mask & repeating:
                    unvisited = required
                    _find_augmenting_path(
                        slot_mask,
                        cython.address(matched_masks[0]),
                        cython.address(free_slots),
                        cython.address(unvisited),
                    )
            is_selected[row] = is_feasible and not free_slots
