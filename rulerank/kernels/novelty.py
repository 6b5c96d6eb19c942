"""Classify rules against known rules: contradicting, implied, specializing or novel."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t

CONTRADICTS = cython.declare(cython.int, 1)  # indices into KINDS of the calling module
IMPLIED = cython.declare(cython.int, 2)
SPECIALISES = cython.declare(cython.int, 3)
NOVEL = cython.declare(cython.int, 4)


@cython.final
@cython.cclass
class RaggedView:
    offsets: cython.const[int64_t][::1]
    codes: cython.const[int32_t][::1]

    def __init__(self, array):
        self.offsets, self.codes = array.offsets, array.codes

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def get_size(self, row: int64_t) -> int64_t:
        return self.offsets[row + 1] - self.offsets[row]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def stamp_items(self, row: int64_t, stamps: cython.pointer[int64_t], stamp: int64_t) -> cython.void:
        i: int64_t
        for i in range(self.offsets[row], self.offsets[row + 1]):
            stamps[self.codes[i]] = stamp

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def count_stamped(self, row: int64_t, stamps: cython.pointer[int64_t], stamp: int64_t) -> int64_t:
        match_count: int64_t = 0
        i: int64_t
        for i in range(self.offsets[row], self.offsets[row + 1]):
            match_count += stamps[self.codes[i]] == stamp
        return match_count

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def compute_signature(self, row: int64_t) -> uint64_t:
        """Return a 64-bit mask with bit (item mod 64) set for each item."""
        bits: uint64_t = 0
        i: int64_t
        for i in range(self.offsets[row], self.offsets[row + 1]):
            bits |= cython.cast(uint64_t, 1) << (self.codes[i] & 63)
        return bits


def classify_novelty(
    sides,
    known_sides,
    rules_by_consequent,
    exclusive_items,
    exact_rules: cython.const[int64_t][::1],
    confident_mask,
    known_confident_mask,
):
    """For each rule, return its kind, the related known rule or -1, and its maximum similarity to a known rule.

    For each item, `rules_by_consequent` lists the known rules with it in their consequent, and `exclusive_items`
    the items that cannot occur with it. Two rules contradict each other only if both are confident.
    """
    lhs: RaggedView = RaggedView(sides[0])
    rhs: RaggedView = RaggedView(sides[1])
    known_lhs: RaggedView = RaggedView(known_sides[0])
    known_rhs: RaggedView = RaggedView(known_sides[1])
    postings: RaggedView = RaggedView(rules_by_consequent)
    exclusions: RaggedView = RaggedView(exclusive_items)
    is_confident: cython.const[uint8_t][::1] = confident_mask.view(np.uint8)
    is_known_confident: cython.const[uint8_t][::1] = known_confident_mask.view(np.uint8)
    rule_count: int64_t = len(sides[0])
    results = np.empty(rule_count, np.uint8), np.empty(rule_count, np.int64), np.empty(rule_count)
    kinds: uint8_t[::1] = results[0]
    related_rules: int64_t[::1] = results[1]
    similarity: cython.double[::1] = results[2]
    signatures: uint64_t[::1] = np.empty(rules_by_consequent.codes.shape[0], np.uint64)
    stamps: int64_t[:, ::1] = np.full((3, len(exclusive_items) + 1), -1)
    in_lhs: cython.pointer[int64_t] = cython.address(stamps[0, 0])
    in_rhs: cython.pointer[int64_t] = cython.address(stamps[1, 0])
    derived: cython.pointer[int64_t] = cython.address(stamps[2, 0])
    rule: int64_t
    known: int64_t
    i: int64_t
    j: int64_t
    k: int64_t
    with cython.nogil:
        for k in range(signatures.shape[0]):
            signatures[k] = known_lhs.compute_signature(postings.codes[k])
        for rule in range(rule_count):
            lhs.stamp_items(rule, in_lhs, rule)
            rhs.stamp_items(rule, in_rhs, rule)
            signature: uint64_t = lhs.compute_signature(rule)
            max_similarity: cython.double = 0
            max_general_similarity: cython.double = -1
            nearest_rule: int64_t = -1
            general_rule: int64_t = -1
            contradicted: int64_t = -1
            for i in range(rhs.offsets[rule], rhs.offsets[rule + 1]):
                item: int64_t = rhs.codes[i]
                for j in range(
                    exclusions.offsets[item], exclusions.offsets[item + 1] if is_confident[rule] else 0
                ):
                    excluded: int64_t = exclusions.codes[j]
                    for k in range(postings.offsets[excluded], postings.offsets[excluded + 1]):
                        if signatures[k] & ~signature or not is_known_confident[postings.codes[k]]:
                            continue
                        known = postings.codes[k]
                        if known_lhs.count_stamped(known, in_lhs, rule) == known_lhs.get_size(known) and (
                            contradicted < 0 or known_lhs.get_size(known) > known_lhs.get_size(contradicted)
                        ):
                            contradicted = known
                for k in range(postings.offsets[item], postings.offsets[item + 1]):
                    if signatures[k] and not signatures[k] & signature:
                        continue
                    known = postings.codes[k]
                    lhs_overlap: int64_t = known_lhs.count_stamped(known, in_lhs, rule)
                    rhs_overlap: int64_t = known_rhs.count_stamped(known, in_rhs, rule)
                    union_size: int64_t = lhs.get_size(rule) + known_lhs.get_size(known) - lhs_overlap
                    score: cython.double = (
                        cython.cast(cython.double, lhs_overlap) / union_size if union_size else 1
                    )
                    score = (
                        score * rhs_overlap / (rhs.get_size(rule) + known_rhs.get_size(known) - rhs_overlap)
                    )
                    if score > max_similarity:
                        max_similarity, nearest_rule = score, known
                    if (
                        lhs_overlap == known_lhs.get_size(known)
                        and rhs_overlap == rhs.get_size(rule)
                        and score > max_general_similarity
                    ):
                        max_general_similarity, general_rule = score, known

            lhs.stamp_items(rule, derived, rule)
            implying_rule: int64_t = -1  # the exact rule that derived the last consequent item
            has_changed: cython.bint = contradicted < 0
            while has_changed and implying_rule < 0:
                has_changed = False
                for k in range(exact_rules.shape[0]):
                    known = exact_rules[k]
                    if known_lhs.count_stamped(known, derived, rule) == known_lhs.get_size(known) and (
                        known_rhs.count_stamped(known, derived, rule) < known_rhs.get_size(known)
                    ):
                        known_rhs.stamp_items(known, derived, rule)
                        has_changed = True
                        if rhs.count_stamped(rule, derived, rule) == rhs.get_size(rule):
                            implying_rule = known
                            break

            similarity[rule] = max_similarity
            if contradicted >= 0:
                kinds[rule], related_rules[rule] = CONTRADICTS, contradicted
            elif implying_rule >= 0:
                kinds[rule], related_rules[rule] = IMPLIED, implying_rule
            elif general_rule >= 0:
                kinds[rule], related_rules[rule] = SPECIALISES, general_rule
            else:
                kinds[rule], related_rules[rule] = NOVEL, nearest_rule
    return results
