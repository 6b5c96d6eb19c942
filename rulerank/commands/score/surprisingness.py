"""Freitas's two surprisingness measures, for rules with one consequent. They need the data but no knowledge."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from rulerank.model.conditions import get_attributes
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Codes, Floats, Ints, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.runtime import report_progress
from rulerank.search.bitmaps import Bitmaps
from rulerank.search.counting import ItemsetIndex, count_itemsets
from rulerank.search.subrules import get_immediate_subsets
from rulerank.stats.information import compute_mutual_information

MIN_INFORMATION_GAIN = 1e-6
_RULES_PER_BATCH = 1 << 18


def compute_surprisingness(
    dataset: Dataset, data: Transactions, antecedents: RaggedArray, consequents: RaggedArray
) -> tuple[Floats, Ints]:
    """Return each rule's `attribute_surprise` and `disjunct_count`; NaN and -1 where they are undefined."""
    attributes = get_attributes(data.names, data.attributes)
    _, first_indices, inverse = np.unique(attributes, return_index=True, return_inverse=True)
    representatives = first_indices[inverse]  # for each item, the first item of its attribute

    @cache
    def compute_column_gain(*items: int) -> Floats:
        levels, classes = (_get_value_codes(dataset, data, item, attributes[item]) for item in items)
        return compute_mutual_information(_cross_tabulate(levels, classes, data))

    def compute_gains(items: Codes, outcomes: Codes) -> Floats:
        if dataset.columns:
            return np.fromiter(map(compute_column_gain, items, outcomes, strict=True), float, len(items))
        (n_both,) = count_itemsets(
            data, RaggedArray.singletons(items).union(RaggedArray.singletons(outcomes))
        )
        n_item, n_outcome = data.counts[items], data.counts[outcomes]
        n_neither = data.total - n_item - n_outcome + n_both
        return compute_mutual_information(
            np.array([[n_both, n_item - n_both], [n_outcome - n_both, n_neither]])
        )

    attribute_surprise, disjunct_counts = np.full(len(antecedents), np.nan), np.full(len(antecedents), -1)
    eligible_rules = np.flatnonzero((consequents.sizes == 1) & (antecedents.sizes > 0))
    for start in range(0, len(eligible_rules), _RULES_PER_BATCH):
        report_progress("Scoring surprisingness", start / len(eligible_rules))
        rows = eligible_rules[start : start + _RULES_PER_BATCH]
        batch, outcomes = antecedents.take(rows), consequents.take(rows).codes
        mean_gains = _compute_mean_gains(
            batch.recode(representatives), representatives[outcomes], compute_gains
        )
        attribute_surprise[rows] = 1 / mean_gains.clip(MIN_INFORMATION_GAIN)
        disjunct_counts[rows] = _count_class_changes(dataset, data, batch, outcomes)
    return attribute_surprise, disjunct_counts


def _compute_mean_gains(
    antecedents: RaggedArray, outcomes: Ints, compute_gains: Callable[[Codes, Codes], Floats]
) -> Floats:
    """Average the information gain over each antecedent. Each (item, outcome) pair is computed once."""
    keys = np.repeat(outcomes << 32, antecedents.sizes) + antecedents.codes
    unique_keys = np.unique(keys)
    gains = compute_gains(unique_keys.astype(np.int32), (unique_keys >> 32).astype(np.int32))
    return (
        np.add.reduceat(gains[np.searchsorted(unique_keys, keys)], antecedents.offsets[:-1])
        / antecedents.sizes
    )


def _count_class_changes(
    dataset: Dataset, data: Transactions, antecedents: RaggedArray, outcomes: Codes
) -> Ints:
    """Count each rule's conditions whose removal makes another outcome more frequent than the rule's."""
    index = ItemsetIndex(data)

    def index_immediate_subsets(itemsets: RaggedArray) -> Codes:
        """Return, for each entry, the node of its itemset without it. Duplicate itemsets are indexed once."""
        _, first_indices, inverse = np.unique(index.add(itemsets), return_index=True, return_inverse=True)
        distinct = itemsets.take(first_indices)
        return RaggedArray(distinct.offsets, index.add(get_immediate_subsets(distinct))).take(inverse).codes

    rule_itemsets = antecedents.union(RaggedArray.singletons(outcomes))
    entry_outcomes = np.repeat(outcomes, antecedents.sizes)
    parent_nodes = index_immediate_subsets(antecedents)
    parent_rule_nodes = np.empty(len(entry_outcomes), np.int32)
    is_condition = rule_itemsets.codes != np.repeat(outcomes, rule_itemsets.sizes)
    # Removing a condition that is also the consequent leaves the rule's itemset unchanged.
    is_outcome = antecedents.codes == entry_outcomes
    parent_rule_nodes[~is_outcome] = index_immediate_subsets(rule_itemsets)[is_condition]
    parent_rule_nodes[is_outcome] = index.add(antecedents.take(antecedents.row_indices[is_outcome]))
    counts = index.count_nodes()
    outcome_counts = counts[parent_rule_nodes]
    alternative_counts = counts[parent_nodes] - outcome_counts
    for column in dataset.columns.values():
        if (is_in_column := np.isin(entry_outcomes, [data.codes[name] for name in column.names])).any():
            counts_by_value = (index.count_within(column.codes == code) for code in range(len(column.names)))
            alternative_counts[is_in_column] = reduce(np.maximum, counts_by_value)[parent_nodes[is_in_column]]
    return np.add.reduceat(alternative_counts > outcome_counts, antecedents.offsets[:-1], dtype=np.int64)


def _get_value_codes(dataset: Dataset, data: Transactions, item: int, attribute: str) -> Codes:
    """Return each row's value code for `attribute`, with -1 for a missing value."""
    if attribute in dataset.columns:
        return dataset.columns[attribute].codes
    bitmaps = Bitmaps(data)
    return bitmaps.unpack(bitmaps.get_item_bitmap(item)).astype(np.int32)


def _cross_tabulate(levels: Codes, classes: Codes, data: Transactions) -> Floats:
    """Count levels by classes. A missing level is an extra level; rows with a missing class are excluded."""
    height, width = int(levels.max()) + 2, int(classes.max()) + 2
    cells = np.bincount((levels + np.int64(1)) * width + classes + 1, data.weights, height * width)
    return cells.reshape(height, width)[:, 1:].astype(np.float64)
