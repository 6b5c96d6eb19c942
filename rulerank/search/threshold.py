"""Support thresholds as transaction counts."""

import math


def compute_min_count(support: float, total: int) -> int:
    """Return the lowest count with count / total >= support. ceil() can overshoot: 0.07 * 100 > 7."""
    count = max(math.floor(support * total), 1)
    return count if count / total >= support else count + 1


def list_candidate_counts(total: int) -> list[int]:
    """Return the candidates for an automatic `min_count`: round numbers below 10% of `total`, then 5% steps.

    The lowest is 5, as rarer patterns are noise, or down to 2 in data with fewer than 100 rows.
    """
    lowest_count = min(max(total // 20, 2), 5)
    round_numbers = {step * 10**power // 10 for power in range(10) for step in (10, 15, 20, 30, 50, 70)}
    counts = {lowest_count, *(count for count in round_numbers if count < total / 10)}
    counts |= {compute_min_count(step / 20, total) for step in range(2, 21)}
    return sorted(count for count in counts if count >= lowest_count)
