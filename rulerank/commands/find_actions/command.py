"""Find changes to flexible columns that are associated with a better outcome."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Unpack

lazy import numpy as np

from rulerank.declaration.command import NON_TABLE_OPTIONS, command, record_stage
from rulerank.declaration.options import Alpha, KnowledgeFile, MinCount, MinSupport, RuleResult, Source
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.find_actions.feasibility import mark_feasible
lazy from rulerank.commands.find_actions.record import ActionsResult
lazy from rulerank.commands.find_actions.search import Actions, LabeledData, search_actions
lazy from rulerank.commands.find_actions.selection import ActionSelector, build_ranker
lazy from rulerank.commands.find_actions.table import build_rule_file, compute_measures
lazy from rulerank.ingest.load import load_dataset
lazy from rulerank.inputs.knowledge_file import open_knowledge
lazy from rulerank.knowledge.binding import bind_costs
lazy from rulerank.knowledge.model import Knowledge
lazy from rulerank.measures.catalog import split_names
lazy from rulerank.model.conditions import resolve_columns
lazy from rulerank.model.dataset import Dataset
lazy from rulerank.model.items import split_item
lazy from rulerank.model.ragged import Floats
lazy from rulerank.rulefile.schema import Ranking
lazy from rulerank.search.family_size import count_search_space
lazy from rulerank.search.threshold import compute_min_count

DEFAULT_K = 20


@command(rejects=NON_TABLE_OPTIONS)
def find_actions(
    data: Source,
    *,
    target: Annotated[str, Option("The desired class.", "COLUMN=VALUE")],
    flexible: Annotated[
        str | Sequence[str],
        Option("Columns that can be changed, separated by commas. The others are stable.", "COLUMNS"),
    ],
    knowledge: KnowledgeFile = None,
    min_support: Annotated[
        MinSupport,
        Option(
            "Minimum support of both rules of an action, as a fraction of the transactions.",
            default="low, within the search limits",
            gt=0,
            le=1,
        ),
    ] = None,
    min_count: MinCount = None,
    min_confidence: Annotated[
        float | None, Option("Minimum confidence of both rules of an action.", default="0", ge=0, le=1)
    ] = None,
    max_length: Annotated[
        int | None,
        Option(
            "Maximum conditions and changes, plus the target.",
            default="4; 3 if that allows far smaller groups",
            ge=2,
        ),
    ] = None,
    k: Annotated[int | None, Option("Actions to list.", default="20; no limit with --all", ge=1)] = None,
    alpha: Alpha = None,
    all: Annotated[
        bool, Option("List every action with a gain, even if weak, infeasible or redundant.")
    ] = False,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find changes associated with a better outcome, and their value.

    The findings are associations: the data cannot show that a change causes its gain.

    Example:
      rulerank find-actions churn.csv --target churn=no --flexible plan,contract --knowledge costs.toml
    """
    if min_support is not None and min_count is not None:
        raise UsageError("Give --min-support or --min-count, not both.")
    if all and alpha is not None:
        raise UsageError(f"--alpha {alpha:g} has no effect with --all, which skips the test. Drop --alpha.")
    cost_model = Knowledge() if knowledge is None else open_knowledge(knowledge)
    dataset = load_dataset(data, reading, target=target, table_columns=split_names(flexible))
    transactions, target_column = dataset.transactions, _resolve_target_column(dataset, target)
    flexible_columns = _resolve_flexible_columns(dataset, flexible, target_column)
    labeled_data = LabeledData(dataset, target_column, flexible_columns)
    notes = list(dataset.notes)
    if knowledge is not None:
        cost_model, cost_notes = bind_costs(cost_model, dataset, flexible_columns)
        notes += cost_notes

    requested_count = compute_min_count(min_support, transactions.total) if min_support else min_count
    max_conditions = min((max_length or 4) - 1, len(labeled_data.columns))
    may_shorten = max_conditions == 3 and not (max_length or requested_count)
    condition_limits = [3, 2] if may_shorten else [max_conditions]
    alpha = None if all else alpha or 0.05
    actions = search_actions(labeled_data, condition_limits, requested_count, min_confidence or 0, alpha)
    searched_conditions, min_count = len(actions.comparison_counts), actions.thresholds.min_count

    names, attributes = transactions.names, transactions.attributes
    costs = actions.compute_costs(
        lambda old, new: cost_model.get_cost(attributes[names[old]], names[old], names[new])
    )
    is_allowed = np.isfinite(costs.sum(axis=1))
    if not all:
        is_feasible = mark_feasible(actions, dataset, target_column)
        if infeasible_count := np.count_nonzero(is_allowed & ~is_feasible):
            notes.append(f"left out {infeasible_count:,} that would break a dependency between columns")
        is_allowed &= is_feasible
    allowed, costs = actions.take(is_allowed), costs[is_allowed]
    ranking = "uplift" if cost_model.value is None else "total_profit"
    scores = compute_measures(allowed, costs, cost_model.value, transactions.total)[ranking]
    if alpha is None:
        selected = build_ranker(allowed, scores).select_top_rows(np.arange(len(allowed)), k or len(allowed))
    else:
        selected = ActionSelector(labeled_data, allowed, alpha).select(scores, k or DEFAULT_K)

    chosen = allowed.take(selected).adjust_for_entities(labeled_data)
    file = build_rule_file(chosen, costs[selected], cost_model.value, dataset).with_meta(
        search_space=count_search_space(transactions, searched_conditions + 1, 1, dataset.target),
        ranking=Ranking(ranking),
    )
    if searched_conditions < max_conditions:
        notes.append(f"chose --max-length {searched_conditions + 1}")
    notes += [
        f"{'chose --min-count' if requested_count is None else 'count at least'} {min_count}",
        f"compared {sum(actions.comparison_counts):,} pairs of groups for more {dataset.target[0]}",
    ]
    if not all:
        notes.append(
            f"{len(actions):,} significant"
            + " if rows were independent" * (transactions.entities is not None)
        )
    return record_stage(
        file,
        notes,
        _explain_empty_result(actions, allowed, scores, all),
        ActionsResult(min_count),
        knowledge="<mapping>" if isinstance(knowledge, Mapping) else knowledge,
    )


def _resolve_target_column(dataset: Dataset, target: str) -> str:
    parts = split_item(dataset.target[0], dataset.columns)
    if len(dataset.target) > 1 or parts is None:
        choices = " or ".join(dataset.target[:5]) if parts else "COLUMN=VALUE"
        raise UsageError(f"--target must name the desired class, not just {target!r}. Write {choices}.")
    return parts[0]


def _resolve_flexible_columns(
    dataset: Dataset, flexible: str | Sequence[str], target_column: str
) -> list[str]:
    columns = resolve_columns(flexible, dataset, "--flexible")
    if target_column in columns:
        raise UsageError(f"{target_column!r} is the target, so it cannot be in --flexible.")
    if not columns:
        raise UsageError("Name the columns that can be changed, as in --flexible plan,contract.")
    return columns


def _explain_empty_result(actions: Actions, allowed: Actions, scores: Floats, keep_all: bool) -> str:
    if not any(actions.comparison_counts):
        return "No two frequent groups differ only in flexible columns; lower --min-support or --min-count."
    if not len(actions) and keep_all:
        return "No change has a positive gain at these thresholds; lower --min-count or --min-confidence."
    if not len(actions):
        return "No gain is significant after correction for multiple testing; --all lists them anyway."
    if not len(allowed):
        return "Costs or dependencies between columns forbid every change that has a positive gain."
    if not (scores > 0).any():
        return "No significant gain is worth its cost; --all lists them anyway."
    return "Other columns account for every significant gain, or too few entities show it; --all lists them anyway."
