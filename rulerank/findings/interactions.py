"""Rules whose conditions together do what they do not predict separately."""

import math
from functools import cache

import numpy as np

from rulerank.findings.associations import score_surprise
from rulerank.findings.columns import ColumnModel
from rulerank.model.ragged import Codes, Floats
from rulerank.search.bitmaps import Bitmaps, Bits
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.interaction import (
    build_cells,
    compute_deviance,
    compute_excess,
    compute_variance,
    fit_two_way_margins,
)
from rulerank.stats.significance import compute_log_chi_squared_p, compute_log_fisher_p
from rulerank.structure.sample import sample_transactions

# The rule itself is tested with the full correction. This only decides whether it is an interaction.
MAX_THREE_WAY_LOG_P = math.log(1e-5)
_MIN_GAIN = 0.05  # in confidence, unless that is 1.5 times the expected rate
_SAMPLE_SIZE = 1 << 15
_MIN_SAMPLED_ROWS = 20  # with all three items; with fewer, the sample refutes nothing
_MIN_STRATUM_SHARE = 0.05
_MAX_REMAINING_EFFECT = 0.6
_MIN_UNMERGED_SHARE = 0.4
_MIN_WEIGHT = 0.2
_ITEM_LEVEL, _MAX_LEVEL = 1, 13
_ONE_CONDITION_CELLS = ((5, 1), (6, 2))  # for each condition alone: with the outcome, and without


def evaluate_interactions(cells: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the score, n_expected and the log p-value of each table of two conditions and an outcome.

    The score is 0 unless the conditions together beat both the model and each condition alone.
    """
    excess = compute_excess(cells)
    n_both, n_antecedent = cells[:, 0], cells[:, 0] + cells[:, 4]
    first_hits, second_hits, first_misses, second_misses = cells.T[[5, 6, 1, 2]]
    first_rate = first_hits / (first_hits + first_misses).clip(1)
    second_rate = second_hits / (second_hits + second_misses).clip(1)
    n_expected = n_both - excess
    n_alone = n_antecedent * np.maximum(first_rate, second_rate)
    scores = score_surprise(n_both, n_antecedent, np.maximum(n_expected, n_alone))
    scores *= excess >= np.minimum(_MIN_GAIN * n_antecedent, n_expected / 2)
    passed = np.flatnonzero((scores > 0) & (excess > 0))
    log_p = np.zeros(len(cells))
    log_p[passed] = compute_log_chi_squared_p(compute_deviance(cells[passed], excess[passed])) - np.log(2)
    return scores, n_expected, log_p


def build_rule_cells(model: ColumnModel, items: Codes, counts: Floats) -> Floats:
    """Return the tables of rules with these rows of (condition, condition, outcome) and these four counts."""
    first, second, outcome = model.positions[items.T]
    pairs, known = model.pair_counts, model.known_counts
    n_both, n_antecedent, n_consequent, n_total = counts
    with_outcome = pairs[first, outcome], pairs[second, outcome]
    alone = known[first, outcome], known[second, outcome]
    return build_cells(n_both, n_antecedent, *with_outcome, *alone, n_consequent, n_total)


def compute_log_conditional_p(cells: Floats) -> Floats:
    """Return the larger Fisher log p-value of each condition, within the rows of the other."""
    counts = cells.astype(np.int64).T
    tables = (
        ContingencyTables.from_cells(*counts[[0, 4, hits, misses]]) for hits, misses in _ONE_CONDITION_CELLS
    )
    return np.maximum(*map(compute_log_fisher_p, tables))


class InteractionChecker:
    """Looks in a sample for simpler causes of an apparent interaction."""

    def __init__(self, model: ColumnModel) -> None:
        self.model, self.sample = model, sample_transactions(model.data, _SAMPLE_SIZE)
        self.bitmaps = Bitmaps(self.sample)
        source_items = model.dataset.transactions.codes
        items = model.items[model.data.counts[model.items] >= _MIN_STRATUM_SHARE * model.data.total]
        items = items[[model.data.names[item] in source_items for item in items]]
        # The column and the rows of each common value. The last stratum has every row.
        self.stratum_columns, self.strata = model.by_item[items], self.bitmaps.pack_items([*items, -1])
        self._get_levels = cache(self._encode_levels)

    def _count_cells(self, items: Codes, strata: Bits) -> Floats:
        known = self.bitmaps.intersect(
            self._get_levels(column)[1] for column in self.model.by_item[items].tolist()
        )
        a, b, c = (self.bitmaps.get_item_bitmap(item) & known for item in items.tolist())
        subsets = [a & b & c, a & b, a & c, b & c, a, b, c, known]
        return build_cells(*(self.bitmaps.count_shared(strata, bits) for bits in subsets))

    def _is_too_rare(self, cells: Floats) -> bool:
        return bool(cells[-1, 0] < _MIN_SAMPLED_ROWS and self.sample.total < self.model.data.total)

    def weigh_by_fourth_column(self, items: Codes) -> float:
        """Return the share of the excess that remains within the values of any fourth column, or 0 if the
        interaction is clearly weaker there."""
        columns, cells = self.model.by_item[items], self._count_cells(items, self.strata)
        if self._is_too_rare(cells):
            return 1
        groups = self.model.groups
        rest = np.tile(cells[-1], (len(groups), 1))
        np.subtract.at(rest, self.stratum_columns, cells[:-1])
        cells = np.concatenate([cells[:-1], rest.clip(0), cells[-1:]])
        owners = np.append(self.stratum_columns, np.arange(len(groups) + 1))
        excesses = compute_excess(cells)
        variances = np.bincount(owners, compute_variance(cells, excesses))
        excesses = np.bincount(owners, excesses)
        # The excess over its variance estimates the size of the interaction. Strata that leave nothing to
        # compare have no variance, and so explain nothing.
        max_excesses = _MAX_REMAINING_EFFECT * excesses[-1] * variances[:-1] / max(variances[-1], 1e-9)
        is_explaining = excesses[:-1] + 1.5 * np.sqrt(variances[:-1]) < max_excesses
        is_other = (groups[:, None] != groups[columns]).all(axis=1)
        if (is_explaining & is_other).any():
            return 0
        remaining = excesses[:-1][is_other].min(initial=excesses[-1])
        return float(np.clip(remaining / max(excesses[-1], 1e-9), _MIN_WEIGHT, 1))

    def weigh_by_whole_columns(self, items: Codes) -> float:
        """Return 0 if the excess vanishes once the three columns' other values are not merged, else 1."""
        cells = self._count_cells(items, self.strata[-1:])
        min_excess = _MIN_UNMERGED_SHARE * compute_excess(cells)[0]
        return float(self._is_too_rare(cells) or self._compute_unmerged_excess(items) > min_excess)

    def _compute_unmerged_excess(self, items: Codes) -> float:
        cell_indices, shape = np.zeros(len(self.sample.rows), np.int32), []
        for item in items.tolist():
            levels = self._get_levels(int(self.model.by_item[item]))[0].copy()
            levels[self.sample.item_rows[item]] = _ITEM_LEVEL
            shape.append(int(levels.max()) + 1)
            cell_indices = cell_indices * shape[-1] + levels
        counts = np.bincount(cell_indices, self.sample.weights, math.prod(shape)).reshape(shape)[1:, 1:, 1:]
        return float(counts[0, 0, 0] - fit_two_way_margins(counts.astype(float))[0, 0, 0])

    def _encode_levels(self, column: int) -> tuple[Codes, Bits]:
        """Return each sampled row's level, and the rows in which the column is known. Level 0 is unknown."""
        model = self.model
        values = model.items[model.get_value_positions(column)]
        levels = np.full(len(self.sample.rows), 0 if len(values) else _ITEM_LEVEL + 1, np.int32)
        counts = model.data.counts[values]
        order = np.argsort(-counts, kind="stable")
        by_count = values[order]
        for level, value in enumerate(by_count.tolist(), _ITEM_LEVEL + 1):
            levels[self.sample.item_rows[value]] = min(level, _MAX_LEVEL)
        return levels, self.bitmaps.pack(levels > 0)
