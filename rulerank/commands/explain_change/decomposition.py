"""A move as a sum of mix effects, rate effects and a remainder.

A change of mix also moves the means of correlated segments, whereas a change of rate moves no share. So mix
effects are removed first, by reweighting, and rate effects are searched in the reweighted rows.
"""

import math
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from rulerank.commands.explain_change.contrasts import (
    compute_mean_change_log_p,
    compute_rate_effect_log_p,
    has_moved_alike,
)
from rulerank.commands.explain_change.sample import Sample, sum_groups
from rulerank.commands.explain_change.search import (
    Segment,
    find_segment,
    get_complement,
    list_generalizations,
)
from rulerank.model.ragged import Floats, Mask
from rulerank.model.row_arrays import look_up, persist

_EXTRA_STEPS = 3  # beyond k, as a significant segment may contribute too little to be listed
_NO_MOVE_DIVISOR = 10  # of alpha, if the overall move is within chance
_RAKING_ROUNDS = 4
_MAX_WEIGHT_FACTOR = 3
_MIN_CONTRIBUTION = 0.05  # of the move, or of the largest contribution if that is greater
_MIN_GAP_Z = 3  # between the means inside and outside the segment of a mix effect
_MIN_REMAINING_SHARE = 0.4  # of the rows, for a further rate effect to be searched in them
_MAX_STATIONARY_SHARE = 0.2
_MIN_BASELINE_SHARE = 0.08
_MIN_IMPLIED_SHARE = 0.95
_CONDITION_ALPHA = 0.001  # for a condition within the rows of the others
_MODEL_BINS = 12
_MODEL_PRIOR_ROWS = 30


class Effect(NamedTuple):
    kind: Literal["rate", "mix"]
    segment: Segment
    contribution: float


class Decomposition(NamedTuple):
    effects: list[Effect]  # by descending absolute contribution
    means: Floats  # in each period
    is_significant: bool  # whether their difference exceeds chance


def decompose_change(sample: Sample, max_length: int, alpha: float, k: int) -> Decomposition:
    means = sample.compute_means(sample.values, sample.counts)
    is_significant = compute_mean_change_log_p(sample, sample.counts, sample.values) <= math.log(alpha)
    limits = max_length, math.log(alpha if is_significant else alpha / _NO_MOVE_DIVISOR), k + _EXTRA_STEPS
    mix_effects, weights = _find_mix_effects(sample, *limits)
    effects = mix_effects + _find_rate_effects(sample, weights, *limits)
    effects = [effect for effect in effects if _is_evident(sample, effect)]
    effects.sort(key=lambda effect: -abs(effect.contribution))
    scale = max([abs(means[1] - means[0]), *(abs(effect.contribution) for effect in effects)])
    return Decomposition(
        [e for e in effects[:k] if abs(e.contribution) > _MIN_CONTRIBUTION * scale], means, is_significant
    )


def _find_mix_effects(
    sample: Sample, max_length: int, log_alpha: float, max_count: int
) -> tuple[list[Effect], Floats]:
    """Return the effects, and row weights under which each segment has the same share in both periods."""
    effects: list[Effect] = []
    weights = sample.counts
    while len(effects) < max_count:
        test = partial(_compute_share_log_p, sample, weights)
        if not (
            segment := find_segment(sample, weights, np.full_like(weights, 1), test, max_length, log_alpha)
        ):
            break
        sides = [segment, get_complement(sample.table, segment) or segment]
        segment = min(sides, key=lambda side: (side.conditions[0].is_negated, sample.counts @ side.rows))
        move = _compute_move(sample, weights)
        weights = _rake_weights(sample, weights, [segment, *(effect.segment for effect in effects)])
        effects.append(Effect("mix", segment, move - _compute_move(sample, weights)))
    return effects, weights


def _compute_share_log_p(sample: Sample, weights: Floats, segment: Segment) -> float:
    """A shift that only the reweighting for earlier segments created is not a candidate."""
    totals = sample.sum_cells(segment.rows, weights)
    shift = np.diff(totals[0] / totals.sum(axis=0))[0]
    has_common_rows = totals.min(axis=1).any()
    if not has_common_rows or 2 * shift * _compute_share_change(sample, segment.rows) <= shift**2:
        return 0
    if len(segment.conditions) > 1 and _has_implied_conditions(sample, segment, int(shift > 0)):
        return 0
    return compute_mean_change_log_p(sample, weights, segment.rows.astype(float))


def _has_implied_conditions(sample: Sample, segment: Segment, period: int) -> bool:
    """If one condition implies the others in `period`, their coding changed, as with daylight saving time."""
    masks = [
        segment.rows,
        *(sample.table.evaluate_conditions([condition]) for condition in segment.conditions),
    ]
    joint_count, *counts = (sample.sum_cells(rows, sample.counts)[0, period] for rows in masks)
    return bool(joint_count >= _MIN_IMPLIED_SHARE * min(counts))


def _compute_share_change(sample: Sample, rows: Mask) -> float:
    return float(np.diff(sample.compute_means(rows.astype(float), sample.counts))[0])


def _rake_weights(sample: Sample, weights: Floats, segments: list[Segment]) -> Floats:
    """Give each segment in turn its mean share in both periods."""
    for _, rows, _ in segments * _RAKING_ROUNDS:
        totals = sample.sum_cells(rows, weights)
        shares = totals / totals.sum(axis=0)
        # The limit keeps a few rows from standing for many, and drops a segment that one period lacks.
        targets = np.minimum(shares.mean(axis=1), _MAX_WEIGHT_FACTOR * shares.min(axis=1))
        if targets.any():
            factors = (targets / targets.sum())[:, None] / np.maximum(shares, 1e-300)
            weights = persist(weights * look_up(factors.ravel(), sample.get_cells(rows)))
    return weights


def _is_evident(sample: Sample, effect: Effect) -> bool:
    """Whether the unadjusted figures, which the output shows, agree with the sign of the contribution.

    A share that moved is a mix effect only if the segment's mean differs from that of the other rows.
    """
    rows, counts = effect.segment.rows, sample.counts
    if effect.kind == "rate":
        excess = _compute_move(sample, counts * rows) - _compute_move(sample, counts * ~rows)
        return excess * effect.contribution > 0
    deviations = sample.values - look_up(sample.compute_means(sample.values, counts), sample.periods)
    sizes, sums = (sample.sum_cells(rows, values).sum(axis=1) for values in (counts, counts * deviations))
    standard_error = math.sqrt(np.average(deviations**2, weights=counts) * (1 / sizes).sum())
    gap = -np.diff(sums / sizes)[0] * np.sign(_compute_share_change(sample, rows) * effect.contribution)
    return bool(gap > _MIN_GAP_Z * standard_error)


def _find_rate_effects(
    sample: Sample, weights: Floats, max_length: int, log_alpha: float, max_count: int
) -> list[Effect]:
    """Each segment is searched among the rows that no earlier one has, so no row contributes twice. It
    contributes its share times how much further its mean moved than that of the rows in no segment."""
    residuals, remaining = _subtract_additive_model(sample, weights), weights
    found: list[tuple[Segment, Floats]] = []
    while len(found) < max_count and remaining.sum() >= _MIN_REMAINING_SHARE * weights.sum():
        test = partial(_compute_rate_log_p, sample, remaining, residuals)
        centered = residuals - look_up(sample.compute_means(residuals, remaining), sample.periods)
        if not (segment := find_segment(sample, remaining, centered, test, max_length, log_alpha)):
            break
        segment = _widen_segment(sample, remaining, residuals, segment)
        if _is_stationary(sample, remaining, segment.rows):
            segment = _get_moving_rows(sample, remaining, segment) or segment
        found.append((segment, remaining * segment.rows))
        remaining = persist(remaining * ~segment.rows)
    common_change, totals = _compute_move(sample, remaining), np.bincount(sample.periods, weights)
    effects = []
    for segment, own_weights in found:
        share = (np.bincount(sample.periods, own_weights) / totals).mean()
        effects.append(
            Effect("rate", segment, float(share * (_compute_move(sample, own_weights) - common_change)))
        )
    return effects


def _widen_segment(sample: Sample, weights: Floats, residuals: Floats, segment: Segment) -> Segment:
    """Drop each condition or cut point that only selects the most affected part of a segment that moved."""
    options = []
    for conditions in list_generalizations(sample.table, segment.conditions):
        rows = sample.table.evaluate_conditions(conditions)
        inner_log_p = compute_rate_effect_log_p(sample, weights * rows, residuals, segment.rows)
        if inner_log_p > math.log(_CONDITION_ALPHA) or has_moved_alike(
            sample, weights, residuals, segment.rows, rows
        ):
            options.append((inner_log_p, Segment(conditions, rows, segment.log_p)))
    if not options:
        return segment
    return _widen_segment(sample, weights, residuals, max(options, key=lambda option: option[0])[1])


def _compute_move(sample: Sample, weights: Floats) -> float:
    return float(np.diff(sample.compute_means(sample.values, weights))[0])


def _compute_rate_log_p(sample: Sample, weights: Floats, residuals: Floats, segment: Segment) -> float:
    """A candidate must lie mostly outside earlier segments. If it is large and moved less than the other rows,
    those must be able to replace it."""
    if 2 * np.count_nonzero(weights.compress(segment.rows)) < np.count_nonzero(segment.rows):
        return 0
    log_p = compute_rate_effect_log_p(sample, weights, residuals, segment.rows)
    if log_p and weights @ segment.rows > _MAX_STATIONARY_SHARE * weights.sum():
        is_usable = not _is_stationary(sample, weights, segment.rows) or _get_moving_rows(
            sample, weights, segment
        )
        return log_p if is_usable else 0
    return log_p


def _is_stationary(sample: Sample, weights: Floats, rows: Mask) -> bool:
    return abs(_compute_move(sample, weights * rows)) < abs(_compute_move(sample, weights * ~rows))


def _get_moving_rows(sample: Sample, weights: Floats, stationary: Segment) -> Segment | None:
    """Return the complement, unless that is nearly every row."""
    is_small = weights @ stationary.rows < _MIN_BASELINE_SHARE * weights.sum()
    return None if is_small else get_complement(sample.table, stationary)


def _subtract_additive_model(sample: Sample, weights: Floats) -> Floats:
    """Remove what the columns predict in both periods alike. That lowers the variance of every test, and keeps
    small changes of mix from passing as rate effects."""
    offsets = look_up(sample.compute_means(sample.values, weights), sample.periods)
    residuals = sample.values - offsets
    for index, feature in enumerate(sample.table.features):
        bins = sample.table.codes[index].astype(np.int64)
        if feature.is_ordered and feature.bin_count > _MODEL_BINS:
            bins = -(-bins * _MODEL_BINS // feature.bin_count)
        sums, totals = sum_groups(bins, feature.bin_count + 1, weights * residuals, weights)
        residuals = persist(residuals - look_up(sums / (totals + _MODEL_PRIOR_ROWS), bins))
    return persist(residuals + offsets)
