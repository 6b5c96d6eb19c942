"""Relations between two columns: their strength, their trend, and the third columns that explain them."""

import numpy as np

from rulerank.findings.columns import ColumnModel
from rulerank.model.ragged import Codes, Floats
from rulerank.render.phrases import format_percent

_MAX_EXPLAINED_SHARE = 0.6
_MIN_STRATUM_SIZE = 10
_MIN_BIN_SIZE = 20  # the rate in a smaller bin says nothing about a trend


def score_surprise(
    n_both: Floats, n_antecedent: Floats, n_expected: Floats, min_odds_ratio: float = 1.5
) -> Floats:
    """Return n_antecedent times the divergence of the confidence from the expected rate; 0 if they are near."""
    misses, expected_misses = n_antecedent - n_both, n_antecedent - n_expected
    hit_term = n_both * np.log(np.maximum(n_both, 1) / np.maximum(n_expected, 1e-9))
    miss_term = misses * np.log(np.maximum(misses, 1) / np.maximum(expected_misses, 1e-9))
    return np.where(n_both * expected_misses >= min_odds_ratio * n_expected * misses, hit_term + miss_term, 0)


def is_explained_by_third_column(model: ColumnModel, antecedent: int, consequent: int) -> bool:
    """Whether the two items would mostly occur together anyway, if they were independent given some column.

    That column must be related to each of theirs more closely than they are to each other. Otherwise two
    similar columns would each explain the other's relations.
    """
    first, second = model.positions[[antecedent, consequent]]
    if min(first, second) < 0:
        return False
    pairs, known = model.pair_counts, model.known_counts[:, second]
    sizes, outcomes = known, pairs[second]
    exposures = pairs[first] * known[first] / np.maximum(pairs[first, first], 1)
    is_stratum = model.is_value & (sizes >= _MIN_STRATUM_SIZE)
    columns = model.by_item[model.items][is_stratum]

    def sum_by_column(values: Floats) -> Floats:
        return np.bincount(columns, values[is_stratum], len(model.names))

    total = model.count_known_rows(consequent)
    rest_rates = (pairs[second, second] - sum_by_column(outcomes)) / np.maximum(
        total - sum_by_column(sizes), 1
    )
    expected = sum_by_column(exposures * outcomes / np.maximum(sizes, 1))
    expected += (known[first] - sum_by_column(exposures)) * rest_rates
    independent = known[first] * pairs[second, second] / total
    is_sufficient = expected - independent > _MAX_EXPLAINED_SHARE * (pairs[first, second] - independent)
    pair_columns = model.by_item[[antecedent, consequent]]
    is_between = (
        model.information[pair_columns].min(axis=0) > model.information[pair_columns[0], pair_columns[1]]
    )
    return bool((is_sufficient & is_between & ~np.isin(model.groups, model.groups[pair_columns])).any())


def is_part_of_interaction(model: ColumnModel, pair: Codes, triple: Codes, triple_count: int) -> bool:
    """Whether `pair` is in `triple`, and has little association outside the rows of its third item."""
    if not np.isin(pair, triple).all():
        return False
    first, second, third = model.positions[[*pair, *np.setdiff1d(triple, pair)]]
    counts, total = model.pair_counts, model.data.total
    excess = counts[first, second] - counts[first, first] * counts[second, second] / total
    outside = counts.diagonal() - counts[third]
    expected_outside = outside[first] * outside[second] / (total - counts[third, third])
    return bool(counts[first, second] - triple_count - expected_outside < (1 - _MAX_EXPLAINED_SHARE) * excess)


def format_trend(model: ColumnModel, antecedent: int, consequent: int) -> str:
    """' The rate rises with age, from 2% to 40%.', if it does so in every bin of the antecedent's column."""
    column, outcome = model.by_item[antecedent], model.positions[consequent]
    positions = model.get_ordered_positions(column)
    positions = positions[model.known_counts[positions, outcome] >= _MIN_BIN_SIZE]
    if len(positions) < 3 or outcome < 0:
        return ""
    rates = model.pair_counts[positions, outcome] / np.maximum(model.known_counts[positions, outcome], 1)
    steps = np.diff(rates)
    if not ((steps >= 0).all() or (steps <= 0).all()):
        return ""
    first, last = (format_percent(rate, 1) for rate in rates[[0, -1]])
    return f" The rate {'rises' if steps.sum() > 0 else 'falls'} with {model.names[column]}, from {first} to {last}."
