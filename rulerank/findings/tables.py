"""The default list of a table: associations and interactions in turn, one row for each set of columns."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from rulerank.findings.associations import (
    format_trend,
    is_explained_by_third_column,
    is_part_of_interaction,
    score_surprise,
)
from rulerank.findings.candidates import Candidates, Gate, ListedRule, alternate_lists, correct_log_p
from rulerank.findings.columns import ColumnModel
from rulerank.findings.interactions import (
    MAX_THREE_WAY_LOG_P,
    InteractionChecker,
    build_rule_cells,
    compute_log_conditional_p,
    evaluate_interactions,
)
from rulerank.findings.reasons import format_interaction, format_observation, format_overall_rate
from rulerank.model.ragged import Codes, Floats, Ints
from rulerank.ranking.lookup import compute_fingerprints
from rulerank.ranking.pool import CandidatePool
from rulerank.stats.significance import compute_log_fisher_p, exceeds_binomial_mean

_REUSE_DISCOUNT = 0.6  # for each use of one of a rule's columns in the rows above it
_DEFINING_CONFIDENCE = 0.9
_MAX_STEPS_PER_ROW = 1000  # interactions weighed without listing one; the unweighed rest is then dropped

type Check = Callable[[int, Codes], ListedRule | None]


def score_table_rules(pool: CandidatePool, model: ColumnModel, alpha: float) -> Floats:
    """Score the rules with one or two conditions that are not dependencies."""
    scores = np.zeros(len(pool.lengths))
    rows = np.flatnonzero((pool.lengths == 2) & (pool.sides[1].sizes == 1))
    items = _get_item_matrix(pool, rows, 2)
    n_both, n_antecedent, n_consequent, n_total = pool.counts[:, rows].astype(float)
    surprises = score_surprise(n_both, n_antecedent, n_antecedent * n_consequent / n_total)
    scores[rows] = surprises * model.item_weights[items].prod(axis=1) * ~model.has_dependency(items)

    rows, items = _find_improving_rules(pool, model)
    cells = build_rule_cells(model, items, pool.counts[:, rows].astype(float))
    surprises, n_expected, log_p = evaluate_interactions(cells)
    # Prefer a rule whose whole departure from the overall rate is the interaction.
    n_both, n_antecedent, n_consequent, n_total = pool.counts[:, rows].astype(float)
    surprises *= np.minimum((n_both - n_expected) / (n_both - n_antecedent * n_consequent / n_total), 1)
    is_significant = log_p <= MAX_THREE_WAY_LOG_P
    rows, items, cells, surprises = (values[is_significant] for values in (rows, items, cells, surprises))
    is_productive = correct_log_p(pool, compute_log_conditional_p(cells), rows) <= np.log(alpha)
    surprises *= model.weigh_by_independence(items[:, 0], items[:, 1])
    scores[rows] = surprises * model.item_weights[items].prod(axis=1) * is_productive
    return scores


def _find_improving_rules(pool: CandidatePool, model: ColumnModel) -> tuple[Ints, Codes]:
    """A cheap screen: the two-condition rules that clearly beat each condition alone, with their items."""
    rows = np.flatnonzero((pool.lengths == 3) & (pool.sides[1].sizes == 1))
    n_both, n_antecedent, n_consequent, n_total = pool.counts
    rows = rows[exceeds_binomial_mean(n_both, n_antecedent, n_consequent / n_total, 2)[rows]]
    items = _get_item_matrix(pool, rows, 3)
    first, second, outcome = positions = model.positions[items.T]
    rates = model.pair_counts / np.maximum(model.known_counts, 1)
    best_rates = np.maximum(rates[first, outcome], rates[second, outcome])
    is_improved = exceeds_binomial_mean(n_both[rows], n_antecedent[rows], best_rates, 1)
    kept = np.flatnonzero(is_improved & (positions.min(axis=0) >= 0))
    kept = kept[~model.has_dependency(items[kept])]
    return rows[kept], items[kept]


def _get_item_matrix(pool: CandidatePool, rows: Ints, length: int) -> Codes:
    """Return a row of items, the consequent last, for each of these rules of one `length`."""
    antecedents, consequents = pool.get_sides(rows)
    return np.column_stack([antecedents.codes.reshape(-1, length - 1), consequents.codes])


def list_table_rules(candidates: Candidates, model: ColumnModel, is_allowed: Gate) -> Iterator[ListedRule]:
    selector = _TableSelector(candidates, model, is_allowed)
    associations = selector.list_rules(2, selector.check_association)
    yield from alternate_lists([associations, selector.list_rules(3, selector.check_interaction)])


class _TableSelector:
    def __init__(self, candidates: Candidates, model: ColumnModel, is_allowed: Gate) -> None:
        self.candidates, self.pool, self.model, self.is_allowed = (
            candidates,
            candidates.pool,
            model,
            is_allowed,
        )
        self.interactions: list[tuple[Codes, int]] = []  # the items and n_both of those listed
        self.relations = compute_fingerprints([self.pool.itemsets.recode(model.groups[model.by_item])])

    def list_rules(self, length: int, check: Check) -> Iterator[ListedRule]:
        """Yield the best rule of each set of columns. A set whose best rule fails `check` is skipped."""
        if not len(rows := np.flatnonzero(self.pool.lengths == length)):
            return
        items = _get_item_matrix(self.pool, rows, length)
        order = np.lexsort(items.T[::-1])  # so that ties do not depend on the order of the file
        rows, items = rows[order], items[order]
        groups, relations = self.model.groups[self.model.by_item[items]], self.relations[rows]
        column_sets = compute_fingerprints([self.pool.itemsets.take(rows).recode(self.model.by_item)])
        has_nominal_range = self.model.is_nominal[self.model.by_item[items]].any(axis=1)
        scores, step_count = self.candidates.scores[rows].round(9), 0
        # A score is an upper bound until each weight has been applied, the cheaper first.
        weighers = (
            [self._checker.weigh_by_fourth_column, self._checker.weigh_by_whole_columns]
            if length == 3
            else []
        )
        weight_counts = np.zeros(len(rows), np.int8)
        while scores.any():
            if step_count > _MAX_STEPS_PER_ROW:
                scores[weight_counts == 0] = step_count = 0
                continue
            index = int(scores.argmax())
            if weight_counts[index] < len(weighers):
                has_same_columns = column_sets == column_sets[index]
                scores[has_same_columns] *= weighers[weight_counts[index]](items[index])
                weight_counts[has_same_columns] += 1
                step_count += 1
                continue
            is_same = relations == relations[index]
            rule = check(int(rows[index]), items[index])
            if rule and not self.is_allowed(rule.row):
                scores[index] = 0
                continue
            scores[is_same] = 0
            if rule:
                step_count = 0
                self.interactions += [(items[index], int(self.pool.counts[0, rule.row]))] * (length == 3)
                scores *= _REUSE_DISCOUNT ** np.isin(groups, groups[index]).sum(axis=1)
                scores[has_nominal_range] = 0  # such a rule is listed only if it is the strongest
                is_same[index] = False
                yield rule._replace(similar_rows=np.sort(rows[is_same]))

    def check_association(self, row: int, items: Codes) -> ListedRule | None:
        counts = self.pool.get_counts(np.array([row]))
        is_near_certain = counts.n_both[0] >= _DEFINING_CONFIDENCE * counts.n_antecedent[0]
        is_definition = is_near_certain and self.model.has_implication(items)
        if is_definition or is_explained_by_third_column(self.model, *items.tolist()):
            return None
        if any(is_part_of_interaction(self.model, items, *listed) for listed in self.interactions):
            return None
        n_expected = counts.n_antecedent * (counts.n_consequent / counts.n_total)
        reason = f"{format_observation(self.candidates, row)}, {format_overall_rate(self.candidates, row)}."
        reason += format_trend(self.model, *items.tolist())
        return self._test_rule(
            ListedRule(row, "association", n_expected[0], np.nan, 0, reason), compute_log_fisher_p(counts)
        )

    def check_interaction(self, row: int, items: Codes) -> ListedRule | None:
        cells = build_rule_cells(self.model, items[None], self.pool.counts[:, [row]].astype(float))
        _, (n_expected,), (three_way_log_p,) = evaluate_interactions(cells)
        rule = ListedRule(
            row, "interaction", n_expected, np.nan, 0, format_interaction(self.candidates, row, n_expected)
        )
        return self._test_rule(rule, compute_log_conditional_p(cells), three_way_log_p)

    @cached_property
    def _checker(self) -> InteractionChecker:
        return InteractionChecker(self.model)

    def _test_rule(
        self, rule: ListedRule, row_log_p: Floats, three_way_log_p: float = -np.inf
    ) -> ListedRule | None:
        """Complete `rule` from its p-values over independent rows, unless entities make it insignificant."""
        rows = np.array([rule.row])
        if self.pool.data.entities is None:
            return rule._replace(log_p=self.candidates.correct_log_p(row_log_p, rows)[0])
        _, (log_p,), (design_effect,), (n_entities,) = self.candidates.evaluate_productivity(rows)
        if log_p > self.candidates.log_alpha or three_way_log_p / design_effect > MAX_THREE_WAY_LOG_P:
            return None
        return rule._replace(log_p=log_p, n_entities=n_entities)
