"""Partition the search into tasks, and choose the projection within which each antecedent is scanned.

The scan first projects rows into bitsets. Projecting the rows of one antecedent gives the shortest bitsets,
but long rows are costly to project, so antecedents may share the rows of their rarest item, or all rows.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulerank.commands.find_exceptions.criteria import Criteria
from rulerank.commands.find_exceptions.outcome_index import OutcomeIndex
from rulerank.errors import LimitError
from rulerank.model.ragged import Floats, Ints, RaggedArray

LIMIT_HINT = "Lower --max-length, raise --min-coverage, set --target, or drop columns with --ignore-column."
_STEPS_PER_TASK = 20_000_000
_MAX_ANTECEDENTS_PER_PROJECTION = 256  # keeps tasks small


class Task(NamedTuple):
    antecedents: Ints  # indices
    projection_indices: Ints  # ascending
    projections: RaggedArray  # itemsets whose rows are projected; the code after the last item means all rows


def plan_tasks(
    outcome_index: OutcomeIndex,
    antecedents: RaggedArray,
    counts: Ints,
    consequent_counts: Ints,
    criteria: Criteria,
    max_steps: int,
) -> list[Task]:
    """Return tasks of about equal cost. Raise LimitError if the estimated total exceeds `max_steps`."""
    if not len(antecedents):
        return []
    data, item_count = outcome_index.data, len(outcome_index.data.names)
    mean_row_length = len(data.rows.codes) / len(data.rows)
    min_count = criteria.get_min_exception_count(data.total)
    min_confidence = criteria.get_min_confidence(outcome_index.is_basket_data)
    extra_counts = np.minimum(len(outcome_index.conditions), mean_row_length * counts / min_count)
    has_two_extras = antecedents.sizes <= criteria.max_length_for_two_extras
    extra_counts = np.where(has_two_extras, extra_counts * (extra_counts + 7) / 8, extra_counts)
    rule_counts = np.minimum(consequent_counts / 2 + 0.5, mean_row_length / min_confidence)

    def estimate_steps(count: Ints) -> tuple[Floats, Floats]:
        """Return the steps to project `count` transactions, and to scan each antecedent within them."""
        row_count = count * (len(data.rows) / data.total)
        scan_steps = (row_count / 64 + 8) * (item_count + extra_counts * rule_counts)
        return 2 * row_count * mean_row_length + len(data.rows) / 8, scan_steps

    frequency_order = np.argsort(data.counts, kind="stable")
    min_ranks = np.minimum.reduceat(np.argsort(frequency_order)[antecedents.codes], antecedents.offsets[:-1])
    rarest_items = frequency_order[min_ranks]
    # A projection's id is its item, item_count for all rows, or item_count + 1 + its antecedent's index.
    projection_ids = item_count + 1 + np.arange(len(antecedents))
    projection_steps, scan_steps = estimate_steps(counts)
    steps, shared_steps = projection_steps + scan_steps, np.zeros(len(antecedents))
    for shared_ids in (rarest_items, np.full(len(antecedents), item_count)):
        projection_steps, scan_steps = estimate_steps(np.append(data.counts, data.total)[shared_ids])
        saved_steps = np.bincount(shared_ids, (steps - scan_steps).clip(0))[shared_ids]
        is_cheaper = (scan_steps < steps) & (saved_steps > 2 * projection_steps)
        projection_ids[is_cheaper] = shared_ids[is_cheaper]
        steps[is_cheaper], shared_steps[is_cheaper] = scan_steps[is_cheaper], projection_steps[is_cheaper]

    order = np.argsort(projection_ids, kind="stable")
    projection_ids, indices = projection_ids[order], np.arange(len(order))
    offsets_in_projection = indices - np.searchsorted(projection_ids, projection_ids)
    is_first = offsets_in_projection % _MAX_ANTECEDENTS_PER_PROJECTION == 0
    steps = steps[order] + is_first * shared_steps[order]
    if steps.sum() > max_steps:
        raise LimitError(
            f"The search exceeds {max_steps:,} steps: {len(steps):,} frequent antecedents, each with up to "
            f"{len(outcome_index.conditions):,} extra conditions. {LIMIT_HINT}"
        )
    projections = RaggedArray.concatenate(
        [RaggedArray.singletons(np.arange(item_count + 1, dtype=np.int32)), antecedents]
    )
    starts = indices[is_first][np.unique(np.cumsum(steps)[is_first] // _STEPS_PER_TASK, return_index=True)[1]]
    return [
        Task(
            order[span], np.cumsum(is_first[span]) - 1, projections.take(projection_ids[span][is_first[span]])
        )
        for span in (slice(*bounds) for bounds in pairwise([*starts.tolist(), len(order)]))
    ]
