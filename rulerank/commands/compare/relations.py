"""Rules whose sides became more or less associated, beyond what the items' own frequencies explain."""

from typing import NamedTuple

import numpy as np

from rulerank.commands.compare.comparison import Comparison
from rulerank.commands.compare.frequencies import FrequencyChanges
from rulerank.commands.compare.period import PeriodCounts, PeriodRows
from rulerank.model.ragged import Codes, Floats, Ints, Mask, RaggedArray
from rulerank.search.subrules import get_immediate_subsets
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.homogeneity import (
    compute_log_normal_p,
    compute_nonuniform_change_z,
    compute_odds_ratio_change_z,
    compute_stratified_change,
)
from rulerank.stats.significance import compute_log_fisher_p

_MIN_NEW_ITEM_RATIO = 10  # an item is new, or gone, if its support changed by this factor
_MIN_NEW_ITEM_SHARE = 0.5  # of that item's growth, which its rule must cover
_MIN_NEW_ITEM_LIFT = 2


class RelationChanges(NamedTuple):
    signs: Floats  # 1 for a stronger association
    log_p: Floats  # uncorrected; 0 for a change that is too small to report
    design_effects: Floats
    impact: Floats  # the absolute change of leverage
    is_tested: Mask


def compare_relations(comparison: Comparison, items: FrequencyChanges) -> RelationChanges:
    """A rule must pass every test. `items` is indexed by item code."""
    old, new = comparison.old, comparison.new
    is_tested = old.is_exact[1:].all(axis=0) & new.is_exact[1:].all(axis=0)
    rows, z = np.flatnonzero(is_tested & _has_large_change(comparison)), np.zeros(len(comparison))
    z[rows] = compute_odds_ratio_change_z(old.values[:, rows], new.values[:, rows])
    # An upper bound proves only that the other period's association is stronger.
    z *= np.where(z > 0, new.is_exact[0], old.is_exact[0])
    signs, log_p = np.sign(z), compute_log_normal_p(z**2)

    def confirm(rows: Ints, counts: Floats) -> None:
        score_signs, score_log_p = compute_stratified_change(counts)
        log_p[rows] = np.maximum(log_p[rows], score_log_p) * (score_signs == signs[rows])

    rows = comparison.find_significant(log_p)
    log_p[rows] = np.maximum(log_p[rows], _test_against_item_changes(comparison.take(rows), items))
    # G² overstates the evidence of small counts, so the score test also runs on a single stratum.
    rows = comparison.find_significant(log_p)
    confirm(rows, np.stack([old.values[:, rows], new.values[:, rows]], axis=1)[:, :, None])
    confirm(*comparison.count_strata(comparison.find_significant(log_p), items.confounder))

    for sign, low, high in ((1, old, new), (-1, new, old)):
        rows, new_item_log_p, has_loose_bound = _test_rules_of_new_items(comparison, items, low, high)
        signs[rows], log_p[rows], is_tested[rows] = sign, new_item_log_p, True
        is_tested &= (log_p <= comparison.log_threshold) | ~has_loose_bound

    rows, effects = comparison.find_significant(log_p), np.ones(len(comparison))
    sides = comparison.antecedents, comparison.consequents
    effects[rows] = comparison.compute_design_effects(rows, PeriodRows.compute_rule_design_effects, *sides)
    impact = abs(_compute_leverage(new) - _compute_leverage(old))
    return RelationChanges(signs, log_p / effects, effects, impact, is_tested)


def find_explained_rules(comparison: Comparison, side: Codes, rows: Ints, design_effects: Floats) -> Mask:
    """Return which `rows` show no significant change among the transactions without the itemset `side`."""
    antecedents, consequents = comparison.get_sides(rows)
    excluded = RaggedArray.from_lists([side.tolist()]).take(np.zeros(len(rows), np.int64))
    counts = []
    for period in comparison.period_rows:
        joint = period.count_rules(antecedents.union(excluded), consequents)[:2]
        inside = np.concatenate([joint, period.count_rules(excluded, consequents)[:2]])
        counts.append(period.count_rules(antecedents, consequents) - inside)
    log_p = compute_log_normal_p(compute_odds_ratio_change_z(*counts) ** 2)
    return log_p / design_effects > comparison.log_threshold


def _compute_leverage(period: PeriodCounts) -> Floats:
    return period.shares[0] - period.shares[1] * period.shares[2]


def _has_large_change(comparison: Comparison) -> Mask:
    """Confidence must move by `min_change` more than the consequent's support. For a rule that only one file
    has, it is enough that the lift doubles or halves."""
    old, new = comparison.old, comparison.new
    old_confidence, new_confidence = (p.values[0] / np.maximum(p.values[1], 1) for p in (old, new))
    excess = (new_confidence - new.shares[2]) - (old_confidence - old.shares[2])
    low, high = np.sort([old_confidence * new.shares[2], new_confidence * old.shares[2]], axis=0)
    is_doubled = (old.is_listed != new.is_listed) & (high >= 2 * low)
    return (abs(excess) >= comparison.min_change - 1e-12) | is_doubled


def _test_against_item_changes(comparison: Comparison, items: FrequencyChanges) -> Floats:
    """An item that enters or leaves transactions at random changes its odds ratios too. So each item that moved
    must have moved unevenly between the transactions with the rest of the rule and the others."""
    old, new, itemsets = comparison.old, comparison.new, comparison.itemsets
    entries = np.flatnonzero(items.may_have_moved[itemsets.codes])
    owners, moved = itemsets.row_indices[entries], itemsets.codes[entries]
    if comparison.has_all_rows and len(entries):
        sides = get_immediate_subsets(itemsets).take(entries), RaggedArray.singletons(moved)
        z = compute_nonuniform_change_z(*(period.count_rules(*sides) for period in comparison.period_rows))
    else:  # the stored counts suffice only for an item that is a whole side
        z = np.zeros(len(entries))
        for side, order in ((comparison.consequents, [0, 1, 2, 3]), (comparison.antecedents, [0, 2, 1, 3])):
            is_side = _get_single_items(side)[owners] == moved
            z[is_side] = compute_nonuniform_change_z(
                *(p.values[order][:, owners[is_side]] for p in (old, new))
            )
    log_p = np.full(len(comparison), -np.inf)
    np.maximum.at(log_p, owners, compute_log_normal_p(z**2))
    return log_p


def _test_rules_of_new_items(
    comparison: Comparison, items: FrequencyChanges, low: PeriodCounts, high: PeriodCounts
) -> tuple[Ints, Floats, Mask]:
    """A rule has no odds ratio in the period `low` if that lacks one of its items, or only bounds its count.

    Return such rules that account for most of an item's growth in the period `high`, their log p-values, and
    the mask of the bounded rules that would account for it if their count in `low` were 0.
    """
    both, antecedent, consequent, total = high.values
    is_strong = (
        high.is_exact[0] & low.is_known & (both * total >= _MIN_NEW_ITEM_LIFT * antecedent * consequent)
    )
    log_p, may_explain = np.zeros(len(comparison)), np.zeros(len(comparison), bool)
    for index, side in enumerate((comparison.antecedents, comparison.consequents), 1):
        is_new = is_strong & (
            low.is_upper_bound | (high.shares[index] >= _MIN_NEW_ITEM_RATIO * low.shares[index])
        )
        growth = high.shares[index] - low.shares[index]
        item_log_p = np.append(items.log_p, 0)[_get_single_items(side)] * (growth > 0)
        max_low_share = high.shares[0] - _MIN_NEW_ITEM_SHARE * growth
        log_p = np.minimum(log_p, item_log_p * (is_new & (low.shares[0] <= max_low_share)))
        may_explain |= (item_log_p <= comparison.log_threshold) & (max_low_share >= 0)
    rows = comparison.find_significant(log_p)
    tables: ContingencyTables = high.counts.take(rows)
    log_p = np.maximum(log_p[rows], compute_log_fisher_p(tables))
    kept = comparison.find_significant(log_p)
    return rows[kept], log_p[kept], may_explain & low.is_upper_bound


def _get_single_items(sets: RaggedArray) -> Ints:
    """Return the item of each set that has exactly one, and -1 for the others."""
    padded_codes = np.pad(sets.codes, (0, 1))
    starts = sets.offsets[:-1]
    first_codes = padded_codes[starts]
    return np.where(sets.sizes == 1, first_codes, -1)
