"""The segment whose change is most significant, after correction for the search."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from rulerank.commands.explain_change.contrasts import MIN_ROWS
from rulerank.commands.explain_change.sample import Sample
from rulerank.model.ragged import Floats, Mask
from rulerank.model.row_arrays import look_up
from rulerank.model.row_statistics import round_significant
from rulerank.subgroups.beam import search_beam
from rulerank.subgroups.features import Condition, Conjunction, FeatureTable
from rulerank.subgroups.scanner import Scanner
from rulerank.subgroups.significance import compute_log_family_size, count_cut_points

_BEAM_WIDTH = 8
_CANDIDATE_COUNT = 3  # of each length and direction
_EFFECT_COUNT = 2  # rate and mix effects share the significance level


class Segment(NamedTuple):
    conditions: Conjunction
    rows: Mask
    log_p: float  # corrected


def find_segment(
    sample: Sample,
    weights: Floats,
    values: Floats,
    test: Callable[[Segment], float],
    max_length: int,
    log_alpha: float,
) -> Segment | None:
    """Search where the sum of `values` differs most between the periods. `test` returns a log p-value."""
    table = sample.table

    @cache
    def evaluate(conditions: Conjunction) -> tuple[bool, float, float]:
        """Among significant segments the correction counts twice, so that a lucky condition is not added."""
        log_family_size = compute_log_family_size(table, conditions, max_length) + math.log(_EFFECT_COUNT)
        log_p = test(Segment(conditions, table.evaluate_conditions(conditions), 0)) + log_family_size
        return log_p > log_alpha, float(round_significant(log_p + log_family_size)), log_p

    totals = np.bincount(sample.periods, weights)
    contrasts = values * look_up(np.array([-1, 1]) * totals.min() / totals, sample.periods)
    candidates = []
    for sign in (1, -1):
        scanner = Scanner.create(table, sign * contrasts, weights, min_weight=MIN_ROWS)
        pool = search_beam(scanner, max_length, _BEAM_WIDTH, _CANDIDATE_COUNT)
        for length in range(1, max_length + 1):
            top = pool.select_top(_CANDIDATE_COUNT, range(length, length + 1))
            candidates += [subgroup.conditions for subgroup in top]
    if not candidates:
        return None
    best = min(candidates, key=evaluate)
    while (simpler := min([best, *list_generalizations(table, best)], key=evaluate)) != best:
        best = simpler
    is_insignificant, _, log_p = evaluate(best)
    return None if is_insignificant else Segment(best, table.evaluate_conditions(best), log_p)


def get_complement(table: FeatureTable, segment: Segment) -> Segment | None:
    """Return the other rows as a segment, if one condition describes exactly those."""
    (index, low, high, is_negated), *others = segment.conditions
    feature = table.features[index]
    if others:
        return None
    if feature.is_ordered:
        options = [Condition(index, 1, low - 1), Condition(index, high + 1, feature.bin_count)]
    else:
        other_codes = np.flatnonzero(np.bincount(table.codes[index].compress(~segment.rows)))[:1].tolist()
        options = [Condition(index, code, code) for code in other_codes if code <= len(feature.items)]
    for condition in [*options, Condition(index, low, high, not is_negated)]:
        if (
            0 < condition.low <= condition.high
            and (table.evaluate_conditions([condition]) != segment.rows).all()
        ):
            return Segment((condition,), ~segment.rows, segment.log_p)
    return None


def list_generalizations(table: FeatureTable, conditions: Conjunction) -> Iterator[Conjunction]:
    """Yield `conditions` without each condition, and without each cut point of a two-sided interval."""
    for index, condition in enumerate(conditions):
        feature, before, after = (
            table.features[condition.feature],
            conditions[:index],
            conditions[index + 1 :],
        )
        if before or after:
            yield before + after
        if count_cut_points(feature, condition) == 2:
            yield (*before, condition._replace(low=1), *after)
            yield (*before, condition._replace(high=feature.bin_count), *after)
