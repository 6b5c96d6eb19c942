"""Accuracy of redescriptions: pairs of itemsets, one from each view, that cover nearly the same rows."""

import numpy as np

from rulerank.commands.find_redescriptions.sides import ItemsetPairs
from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.model.transactions import Transactions
from rulerank.ranking.greedy import select_greedily
from rulerank.ranking.overlap import build_row_overlap
from rulerank.ranking.ranker import Ranker
from rulerank.search.counting import count_itemsets, mark_known_rows
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.significance import compute_binomial_p


def count_known_rows(pairs: ItemsetPairs, data: Transactions) -> ContingencyTables:
    """Return each pair's counts over the rows in which the columns of both sides are known.

    `data` must include the items outside the views, since they show that a column is known.
    """
    marked, markers = mark_known_rows(data, pairs.itemsets)
    if marked is data:
        return pairs.counts
    left, right = pairs.sides
    restricted_sides = (
        side.concatenate_rows(mark_known_rows(data, other)[1])
        for side, other in ((left, right), (right, left))
    )
    return ContingencyTables(pairs.n_both, *count_itemsets(marked, *restricted_sides, markers))


def compute_jaccard(counts: ContingencyTables) -> Floats:
    return counts.n_both / (counts.n_antecedent + counts.n_consequent - counts.n_both)


def compute_agreement(counts: ContingencyTables, min_count: int) -> Floats:
    """Return the lower of the Jaccard indices of the covered rows and of their complements.

    Any two itemsets that cover nearly all rows have a high index, but their complements differ.
    """
    _, only_left, only_right, neither = counts.cells
    complement_jaccard = neither / (neither + only_left + only_right).clip(1)
    return np.where(neither >= min_count, np.minimum(compute_jaccard(counts), complement_jaccard), 0)


def compute_marginal_p(counts: ContingencyTables) -> Floats:
    """Return the binomial p-value of `n_both` if the sides are independent, at their observed rates."""
    both, left, right, total = counts.columns
    return compute_binomial_p(both, total, (left / total) * (right / total))


def select_distinct(
    pairs: ItemsetPairs, counts: ContingencyTables, eligible: Mask, k: int, max_overlap: float
) -> tuple[Ints, Ints]:
    """Return the k most accurate pairs that overlap no better one, and how many each makes redundant."""
    compute_overlap = build_row_overlap("containment", pairs.views.data, pairs.itemsets)
    ranker = Ranker(compute_jaccard(counts), [pairs.n_both], lambda rows: [pairs.itemsets.take(rows)])
    return select_greedily(
        ranker,
        np.flatnonzero(eligible),
        k,
        lambda row, others: compute_overlap(row, others) > max_overlap + 1e-12,
    )
