"""The rule file, stage record and summary of a mining result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rulerank.model.dataset import Dataset
from rulerank.model.ragged import RaggedArray
from rulerank.model.transactions import Transactions
from rulerank.rulefile.columns import build_itemset_table, build_rule_table, to_string_array
from rulerank.rulefile.file import Part, RuleFile
from rulerank.rulefile.schema import COLUMNS, STORED_ITEMS, Metadata
from rulerank.search.family_size import count_search_space
from rulerank.search.job import MiningParameters, MiningResult
from rulerank.search.record import MineResult
from rulerank.search.rules import Batch
lazy from rulerank.findings.stored import store_default_list
lazy from rulerank.inputs.utility import compute_utility_columns
lazy from rulerank.measures.vocabulary import BASELINE_P_VALUES, CORRECTIONS
lazy from rulerank.ranking.columns import Scores
lazy from rulerank.search.baseline import needs_baseline
lazy from rulerank.search.recount import encode_sides
lazy from rulerank.search.sequences import count_sequence_space
lazy from rulerank.search.subrules import compute_log_productive_p
lazy from rulerank.stats.corrections import compute_max_log_p


def build_rule_file(result: MiningResult, dataset: Dataset, parameters: MiningParameters) -> RuleFile:
    """Return a file whose row groups materialize the batches of `result` on demand."""
    data = dataset.transactions
    is_frequent = data.counts >= result.min_count
    names = to_string_array([data.names[code] for code in np.flatnonzero(is_frequent).tolist()])
    new_codes = np.cumsum(is_frequent, dtype=np.int32) - 1
    build_table: Any = build_itemset_table if parameters.itemsets else build_rule_table

    def load_batch(batch: Batch, columns: Sequence[str]) -> pa.Table:
        if not columns:
            return pa.Table.from_arrays([pa.nulls(batch.size)], ["rows"]).select([])
        sides, counts = batch.materialize()
        recoded = (RaggedArray(side.offsets, new_codes.take(side.codes)) for side in sides)
        return build_table(*recoded, names, *counts).select(columns)

    side_count = 1 if parameters.itemsets else 2
    empty_sides = [RaggedArray.from_lists([])] * side_count
    empty_counts = [np.zeros(0, np.int64)] * (2 * side_count)
    columns = tuple(build_table(*empty_sides, names, *empty_counts).column_names)
    batches = result.batches or [Batch(0, lambda: (empty_sides, empty_counts))]
    parts: list[Part] = [partial(load_batch, batch) for batch in batches]
    rule_counts = None
    if dataset.visits:
        rule_counts = count_sequence_space(dataset.visits, parameters.max_length or 0, len(dataset.target))
    elif not parameters.itemsets:
        rule_counts = count_search_space(
            data, parameters.max_length or 0, parameters.max_consequent, dataset.target
        )
    source = dataset.describe_source(result.min_count)
    return RuleFile(parts, columns, Metadata(parameters.result_kind, source, rule_counts))


def add_row_dependent_scores(
    file: RuleFile, dataset: Dataset, record: MineResult
) -> tuple[RuleFile, MineResult]:
    """Add the default list and the tests that need rows, for data from a pipe, which later stages cannot reopen."""
    file, record = store_default_list(file, dataset, record)

    def compute_productive_p(table: pa.Table) -> dict[str, Any]:
        data, sides = encode_sides(RuleFile.from_table(table, file.meta), dataset)
        return {"productive_p": np.exp(compute_log_productive_p(data, *sides))}

    def compute_baseline_p(table: pa.Table) -> dict[str, Any]:
        scores = Scores(RuleFile.from_table(table, file.meta), lambda: dataset)
        return {test: np.exp(scores.compute_baseline_log_p(test, max_log_p)) for test in BASELINE_P_VALUES}

    scored = file.add_computed_columns(["productive_p"], compute_productive_p, file.sides)
    if not needs_baseline(dataset.source):
        return scored, record
    max_log_p = max(compute_max_log_p(method, 1, file.meta.search_space, len(file)) for method in CORRECTIONS)
    return scored.add_computed_columns(list(BASELINE_P_VALUES), compute_baseline_p, COLUMNS["rules"]), record


def add_value_columns(
    file: RuleFile, dataset: Dataset, options: dict[str, Any], notes: list[str]
) -> RuleFile:
    """With --value or --profits in `options`, add the columns of `score --value`. Assumptions go to `notes`."""
    value, profits = options.get("value"), options.get("profits")
    if value is None and profits is None:
        return file
    return file.with_columns(compute_utility_columns(file, dataset, value, profits, notes))


def build_record(result: MiningResult, data: Transactions) -> MineResult:
    """Return the counts that `compare` needs when the data is no longer available."""
    top_codes = np.sort(np.argsort(-data.counts, kind="stable")[:STORED_ITEMS])
    item_counts = {
        data.names[code]: int(data.counts[code])
        for code in top_codes
        if data.counts[code] >= result.min_count
    }
    return MineResult(result.min_count, len(result), result.itemset_count, item_counts)


def format_thresholds(min_count: int, is_automatic: bool, total: int, parameters: MiningParameters) -> str:
    prefix = "chose --min-count" if is_automatic else "count at least"
    phrases = [f"{prefix} {min_count} ({100 * min_count / total:.3g}%)"]
    if not parameters.itemsets:
        phrases.append(f"confidence at least {parameters.min_confidence:g}")
    if parameters.max_length:
        phrases.append(f"at most {parameters.max_length} items")
    return ", ".join(phrases)


def format_empty_reason(result: MiningResult, parameters: MiningParameters) -> str:
    if not result.has_candidates:
        subject = "item is" if parameters.itemsets else "two items are together"
        return f"No {subject} in {result.min_count:,} transactions; lower --min-support or --min-count."
    if parameters.itemsets:
        return f"No frequent itemset of that length is {parameters.itemsets}; raise --max-length."
    return f"No frequent rule has confidence {parameters.min_confidence:g}; lower --min-confidence."
