"""Entropy, Kullback-Leibler divergence and mutual information, in bits."""

import numpy as np

from rulerank.model.ragged import Floats, Ints


def compute_entropy(probabilities: Floats) -> float:
    """All `probabilities` must be positive."""
    return float(-(probabilities * np.log2(probabilities)).sum())


def compute_kl_divergence(observed: Floats, expected: Floats) -> float:
    is_positive = observed > 0
    return float((observed[is_positive] * np.log2(observed[is_positive] / expected[is_positive])).sum())


def compute_bernoulli_divergence(
    successes: Ints, trials: Ints, reference_successes: Ints, reference_trials: Ints
) -> Floats:
    """Return the KL divergence of each rate from its reference rate, whose trials include its own."""
    rates = np.array([successes, trials - successes]) / trials
    reference = np.array([reference_successes, reference_trials - reference_successes]) / reference_trials
    ratios = np.divide(rates, reference, out=np.ones_like(rates), where=rates > 0)
    return (rates * np.log2(ratios)).sum(axis=0)


def compute_mutual_information(table: Floats) -> Floats:
    """Return the mutual information of the first two axes of a table of counts."""
    row_totals, column_totals, total = (table.sum(axis, keepdims=True) for axis in (1, 0, (0, 1)))
    joint = _sum_n_log_n(table) + _sum_n_log_n(total)
    return (joint - _sum_n_log_n(row_totals) - _sum_n_log_n(column_totals)) / np.maximum(total[0, 0], 1)


def _sum_n_log_n(counts: Floats) -> Floats:
    return (counts * np.log2(np.maximum(counts, 1))).sum(axis=(0, 1))
