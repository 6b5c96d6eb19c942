"""Find rules or itemsets in data."""

import os
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Unpack

from rulerank.declaration.command import command, get_options, record_stage
from rulerank.declaration.options import (
    KnowledgeFile,
    MinCount,
    MinSupport,
    Profits,
    RuleResult,
    Source,
    Target,
    Taxonomy,
    Value,
)
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.beliefs.cut_points import cut_at_beliefs
lazy from rulerank.beliefs.loading import open_beliefs
lazy from rulerank.commands.mine import output
lazy from rulerank.commands.mine.automatic import choose_min_confidence, mine_with_automatic_length
lazy from rulerank.commands.mine.column_limit import keep_best_columns
lazy from rulerank.commands.mine.fpgrowth import PyFpGrowth
lazy from rulerank.commands.mine.high_utility import mine_high_utility
lazy from rulerank.commands.mine.thresholds import resolve_thresholds, restrict_to_time_rules
lazy from rulerank.commands.mine.top_rules.output import mine_top_rules
lazy from rulerank.inputs.knowledge_file import open_knowledge
lazy from rulerank.inputs.rules import open_data, open_rules
lazy from rulerank.model.transactions import Transactions
lazy from rulerank.search.budget import mine_within_budget
lazy from rulerank.search.itemsets import Miner
lazy from rulerank.search.job import MiningJob, MiningParameters
lazy from rulerank.search.sequences import SequenceJob
lazy from rulerank.search.sharded import ShardedMiner
lazy from rulerank.search.threshold import compute_min_count, list_candidate_counts


@command(is_scalable=True, rejects=())
def mine(
    data: Source,
    *,
    min_support: MinSupport = None,
    min_count: MinCount = None,
    min_confidence: Annotated[
        float | None,
        Option("Minimum confidence of a rule.", default="0.1, less for a rare class; -k: 0", ge=0, le=1),
    ] = None,
    max_length: Annotated[
        int | None,
        Option(
            "Maximum items in the whole rule.",
            default="4, or fewer in wide data; closed and maximal: any",
            ge=1,
        ),
    ] = None,
    max_consequent: Annotated[
        int | None, Option("Maximum items in the consequent.", default="1", ge=1)
    ] = None,
    target: Target = None,
    itemsets: Annotated[
        Literal["all", "closed", "maximal", "free", "high-utility"] | None,
        Option("Find itemsets instead of rules. high-utility: those of highest total value, however rare."),
    ] = None,
    value: Value = None,
    profits: Profits = None,
    k: Annotated[
        int | None,
        Option(
            "Find exactly this many best rules, or high-utility itemsets, with no support threshold.",
            default="100 with --by, --negative or high-utility",
            ge=1,
        ),
    ] = None,
    by: Annotated[
        str | None,
        Option("The measure for -k, such as phi, leverage or mutual_information.", default="fisher_p"),
    ] = None,
    negative: Annotated[
        bool, Option("Search as with -k, and also allow negated consequents such as !milk.")
    ] = False,
    taxonomy: Taxonomy = None,
    max_columns: Annotated[
        int | None,
        Option("With --target, use only this many of a table's columns, as `describe` ranks them.", ge=1),
    ] = None,
    knowledge: Annotated[
        KnowledgeFile,
        Option(
            "Beliefs. Each of their numeric ranges and terms becomes one bin, and --max-columns takes them as known.",
            is_path=True,
            is_recorded=False,
        ),
    ] = None,
    like: Annotated[
        Any,
        Option(
            "Reuse this rule file's reading options, bins, spellings and thresholds.",
            is_path=True,
            is_recorded=False,
        ),
    ] = None,
    abort_above: Annotated[
        int, Option("Fail if there are more results than this.", ge=1, is_recorded=False)
    ] = 50_000_000,
    engine: Annotated[Literal["native", "pyfpgrowth"], Option("The frequent itemset miner.")] = "native",
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find association rules or frequent itemsets in data.

    Thresholds are inclusive.

    Examples:
      rulerank mine baskets.csv --min-support 0.01 -o rules.parquet
      rulerank mine sales.csv --id-column invoice --item-column product | rulerank select-top-k
      rulerank mine sales.csv --item-column product --entity-column customer --time-column day --within 30d
      rulerank mine baskets.csv -k 100 --by fisher_p --negative
      rulerank mine sales.csv --itemsets high-utility --value 'quantity * price'
    """
    template = None if like is None else open_rules(like).meta
    thresholds = resolve_thresholds(get_options(), template)
    if "k" in thresholds and engine != "native":
        raise UsageError("-k, --by, --negative and --itemsets high-utility require --engine native.")
    source = template.source if template else None
    if knowledge is not None and template and not max_columns:
        raise UsageError("--knowledge and --like both set the bins. Give one.")
    dataset = open_data(
        data,
        reading,
        target=target,
        taxonomy=taxonomy,
        like=source,
        holds_rows=knowledge is not None,
        allows_time=True,
    )
    if knowledge is not None and not template:
        dataset = cut_at_beliefs(
            (open_knowledge if max_columns else open_beliefs)(knowledge), dataset, reading
        )
    if max_columns:
        dataset = keep_best_columns(dataset, max_columns, knowledge)
    transactions = dataset.transactions
    create_job: Callable[..., MiningJob] = MiningJob
    if dataset.visits:
        thresholds = restrict_to_time_rules(thresholds, is_length_chosen=bool(max_length or template))
        create_job = partial(SequenceJob, dataset.visits)
    min_count = thresholds.get("min_count")
    if "min_support" in thresholds:
        min_count = compute_min_count(thresholds["min_support"], transactions.total)
    is_piped = dataset.source.path is None and isinstance(data, str | os.PathLike)
    if thresholds.get("itemsets") == "high-utility":
        return mine_high_utility(dataset, thresholds, min_count or 1)
    if "k" in thresholds:
        return mine_top_rules(dataset, thresholds, min_count or 1, is_piped)

    if "min_confidence" in thresholds and min_confidence is None and template is None:
        thresholds["min_confidence"] = choose_min_confidence(dataset, thresholds["min_confidence"])
    parameters = MiningParameters(
        thresholds.get("itemsets"),
        thresholds.get("min_confidence", 0),
        thresholds.get("max_length"),
        thresholds.get("max_consequent", 1),
        [transactions.codes[name] for name in dataset.target],
    )
    is_automatic = min_count is None
    if min_count is None:
        lowest_count, miner = list_candidate_counts(transactions.total)[0], _get_miner("native", transactions)
        job = create_job(transactions, parameters, lowest_count, miner)
        is_wide = dataset.source.is_table or transactions.ancestors
        if is_wide and not (parameters.itemsets or dataset.visits) and max_length is None:
            result, parameters = mine_with_automatic_length(job, dataset, abort_above)
            thresholds["max_length"] = parameters.max_length
        else:
            result = mine_within_budget(job, abort_above)
        min_count = result.min_count
        # Recorded as a fraction, which --like scales to other data. Half a row less rounds to the nearest.
        thresholds["min_support"] = min((min_count - 0.5) / transactions.total, 1)
    if not is_automatic or engine != "native":
        miner = _get_miner(engine, transactions)
        result = create_job(transactions, parameters, min_count, miner).run(min_count, abort_above)

    file = output.build_rule_file(result, dataset, parameters)
    record = output.build_record(result, transactions)
    if is_piped and not parameters.itemsets:
        file, record = output.add_row_dependent_scores(file, dataset, record)
    notes = dataset.notes
    file = output.add_value_columns(file, dataset, thresholds, notes)
    return record_stage(
        file,
        [*notes, output.format_thresholds(min_count, is_automatic, transactions.total, parameters)],
        output.format_empty_reason(result, parameters),
        record,
        **thresholds,
    )


def _get_miner(engine: str, transactions: Transactions) -> type[Miner]:
    if engine == "pyfpgrowth":
        return PyFpGrowth
    return ShardedMiner if transactions.is_sharded else Miner
