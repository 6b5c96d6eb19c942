"""The selected rules as a rule file, for each value of --by."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rulerank.commands.find_redescriptions.jaccard import (
    compute_agreement,
    compute_jaccard,
    compute_marginal_p,
    count_known_rows,
    select_distinct,
)
from rulerank.commands.find_redescriptions.record import RedescriptionsResult
from rulerank.commands.find_redescriptions.sides import RIGHT, ItemsetPairs
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Mask, RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.rulefile.columns import build_rule_table, to_arrow, to_string_array
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import Metadata, Ranking
from rulerank.search.baseline import Baseline, ConditionalTests, needs_baseline
from rulerank.search.counting import count_rules
from rulerank.stats.corrections import adjust_layered, compute_max_log_p
from rulerank.stats.significance import compute_log_fisher_p
lazy from rulerank.commands.find_redescriptions.translation import (
    build_translation_table,
    can_reach_significance,
)

DIRECTIONS = ("left to right", "right to left", "both")


class SelectedRules(NamedTuple):
    file: RuleFile
    note: str
    if_empty: str
    result: RedescriptionsResult


def select_by_compression(
    pairs: ItemsetPairs, dataset: Dataset, family_sizes: list[int], options: Mapping[str, Any]
) -> SelectedRules:
    family_sizes = [2 * size for size in family_sizes]  # a pair is a rule in either direction
    k, alpha, total = options["k"], options["alpha"], pairs.views.data.total
    data, baseline = dataset.transactions, Baseline.from_dataset(dataset)
    table = build_translation_table(pairs, baseline, options["method"] == "greedy", k, family_sizes, alpha)
    order = np.argsort(-table.bits_saved, kind="stable")
    rules, directions = table.rules.take(order), table.directions[order]
    columns = {
        "direction": to_string_array([DIRECTIONS[direction] for direction in directions]),
        "bits_saved": table.bits_saved[order],
        "jaccard": compute_jaccard(count_known_rows(rules, data)),
    }
    metadata = Metadata(search_space=family_sizes, ranking=Ranking("bits_saved"))
    note = f"{table.bits_before:,.0f} bits became {table.bits_after:,.0f}"
    note += f" ({table.bits_after / table.bits_before:.1%})"
    if_empty = "No significant rule saves more bits than it costs, so neither view predicts the other well."
    if alpha < 1 and not can_reach_significance(total, family_sizes, alpha):
        if_empty = (
            f"{total:,} transactions are too few for any rule to be significant at --alpha {alpha:g}. "
            "To list the rules without a test, use --alpha 1."
        )
    return SelectedRules(
        _build_file(rules, data, directions == RIGHT, columns, metadata),
        note if table.is_complete else f"{note}; stopped at -k {k}, though more rules save bits",
        if_empty,
        RedescriptionsResult(pairs.min_count, table.bits_before, table.bits_after),
    )


def select_by_jaccard(
    pairs: ItemsetPairs, dataset: Dataset, family_sizes: list[int], options: Mapping[str, Any]
) -> SelectedRules:
    data = dataset.transactions
    counts = count_known_rows(pairs, data)
    agreement = compute_agreement(counts, pairs.min_count)
    is_accurate = (agreement >= options["min_jaccard"]) & (agreement > 0)
    accurate, counts = pairs.take(is_accurate), counts.take(is_accurate)
    log_p = compute_log_fisher_p(counts)
    adjusted_log_p = adjust_layered(log_p, family_sizes, accurate.itemsets.sizes)
    baseline_log_p, log_alpha = adjusted_log_p.copy(), np.log(options["alpha"])
    if needs_baseline(dataset.source):
        candidates = accurate.take(rows := adjusted_log_p <= log_alpha)
        tests = ConditionalTests(candidates.itemsets.recode(data.known_markers), *candidates.sides)
        max_log_p = compute_max_log_p("layered", options["alpha"], family_sizes, len(candidates))
        evidence = Baseline.from_dataset(dataset).evaluate(tests, max_log_p)
        baseline_log_p[rows] = adjust_layered(evidence.log_p, family_sizes, candidates.itemsets.sizes)
    is_significant = baseline_log_p <= log_alpha
    selected, similar = select_distinct(
        accurate, counts, is_significant, options["k"], options["max_overlap"]
    )
    rules, counts = accurate.take(selected), counts.take(selected)
    columns = {
        "jaccard": compute_jaccard(counts),
        "fisher_p": np.exp(log_p[selected]),
        "fisher_p_layered": np.exp(adjusted_log_p[selected]),
        "marginal_p": compute_marginal_p(counts),
        "similar": similar,
    }
    if needs_baseline(dataset.source):
        columns["baseline_p_layered"] = np.exp(baseline_log_p[selected])
    metadata = Metadata(search_space=family_sizes, ranking=Ranking("jaccard"))
    return SelectedRules(
        _build_file(rules, data, np.zeros(len(rules), bool), columns, metadata),
        f"{len(accurate):,} accurate, {np.count_nonzero(is_significant):,} of them significant",
        "None is significant after correction for the search space; lower --max-length or raise --alpha."
        if len(accurate)
        else f"The highest accuracy is {agreement.max(initial=0):.3g}; lower --min-jaccard.",
        RedescriptionsResult(pairs.min_count),
    )


def _build_file(
    rules: ItemsetPairs, data: Transactions, is_reversed: Mask, columns: Mapping[str, Any], metadata: Metadata
) -> RuleFile:
    """Where `is_reversed`, the right side is the antecedent."""
    sides = RaggedArray.concatenate(rules.sides)
    antecedents, consequents = (
        sides.take(np.arange(len(rules)) + len(rules) * is_right) for is_right in (is_reversed, ~is_reversed)
    )
    table = build_rule_table(
        antecedents, consequents, data.names, *count_rules(data, antecedents, consequents)
    )
    for name, values in columns.items():
        table = table.append_column(name, to_arrow(values))
    return RuleFile.from_table(table, metadata)
