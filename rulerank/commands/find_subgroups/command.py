"""Find where a rate or an amount is unusually high or low."""

from typing import Annotated, Literal, Unpack

lazy import numpy as np

from rulerank.declaration.command import NON_TABLE_OPTIONS, command, record_stage
from rulerank.declaration.options import Alpha, Names, RuleResult, Source
from rulerank.errors import LimitError, UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.find_subgroups.output import build_subgroup_table
lazy from rulerank.commands.find_subgroups.record import SubgroupsResult
lazy from rulerank.inputs.rules import open_data
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.schema import Metadata, Ranking
lazy from rulerank.subgroups.columns import encode_candidate_columns
lazy from rulerank.subgroups.named_target import resolve_target_values
lazy from rulerank.subgroups.scanner import Scanner
lazy from rulerank.subgroups.search import DEFAULT_BUDGET, search_subgroups
lazy from rulerank.subgroups.selection import SubgroupSelector
lazy from rulerank.subgroups.significance import count_conjunctions

_EXHAUSTIVE_BUDGET = 1e11  # steps, of about a nanosecond


@command(is_scalable=True, rejects=NON_TABLE_OPTIONS)
def find_subgroups(
    data: Source,
    *,
    target: Annotated[str, Option("A numeric column, or a class.", "COLUMN[=VALUE]")],
    direction: Annotated[
        Literal["high", "low"], Option("Find where the target is above, or below, its overall mean.")
    ] = "high",
    by: Annotated[
        Literal["leverage", "mean_shift"] | None,
        Option("List the k best by this measure, with no test.", default="a significant, distinct list"),
    ] = None,
    k: Annotated[int, Option("Maximum subgroups.", ge=1, le=10_000)] = 10,
    max_length: Annotated[int, Option("Maximum conditions, plus the target.", ge=2, le=9)] = 4,
    min_count: Annotated[
        int | None, Option("Minimum rows in a subgroup.", default="10, fewer in tiny data; --by: 1", ge=1)
    ] = None,
    alpha: Alpha = None,
    exhaustive: Annotated[
        bool, Option("With --by: allow about a minute for an exact result, and fail if that is too little.")
    ] = False,
    keep_column: Annotated[
        Names, Option("Use this column even if it restates the target. Repeatable.", "COLUMN")
    ] = (),
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find where a rate or an amount is unusually high or low.

    Cut points are chosen inside each subgroup. With --by, the summary says whether the search was exhaustive.

    Examples:
      rulerank find-subgroups churn.csv --target churn=yes
      rulerank find-subgroups flights.csv --target arr_delay --direction low
    """
    if by and alpha is not None:
        raise UsageError(f"--alpha {alpha:g} has no effect with --by, which skips the test. Drop --alpha.")
    if exhaustive and not by:
        raise UsageError("--exhaustive requires --by leverage or --by mean_shift.")
    dataset = open_data(data, reading, target=target, table_columns=()).with_row_arrays()
    outcome = resolve_target_values(dataset, target, 1 if direction == "high" else -1)
    table, restating_columns, notes = encode_candidate_columns(
        dataset, outcome, reading, keep_column, keeps_restating=bool(by)
    )
    min_count = min_count or (1 if by else min(max(outcome.total_count // 10, 2), 10))

    if by:
        objective: Literal["sum", "shift"] = "sum" if by == "leverage" else "shift"
        scanner = Scanner.create(table, outcome.deviations, outcome.weights, objective, min_count)
        budget = _EXHAUSTIVE_BUDGET if exhaustive else DEFAULT_BUDGET
        subgroups, is_exact = search_subgroups(scanner, max_length - 1, k, budget)
        if exhaustive and not is_exact:
            raise LimitError(
                f"An exhaustive search exceeds its limit of {budget:.0e} steps (k={k}, max_length={max_length}). "
                "Lower --max-length or -k, allow fewer cut points with --bins 10, or drop --exhaustive."
            )
        conjunctions, columns = [subgroup.conditions for subgroup in subgroups], {}
        ranking = Ranking(by, descending=direction == "high")
        notes.append(
            "exhaustive search"
            if is_exact
            else "beam search, as an exhaustive one exceeds the budget, so better subgroups may exist"
        )
        if_empty = f"No subgroup of {min_count:,} or more rows has a {direction} mean; lower --min-count."
    else:
        selected = SubgroupSelector(table, outcome, max_length - 1, min_count, alpha or 0.05).select(k)
        conjunctions, is_exact = [subgroup.conditions for subgroup in selected], False
        columns = {
            "subgroup_p": np.exp([subgroup.log_p for subgroup in selected]),
            "subgroup_rank": np.arange(1, len(selected) + 1),
        }
        ranking = Ranking("subgroup_rank", descending=False)
        notes.append("beam search")
        if_empty = (
            "None is significant after correction for the search; --by mean_shift lists the best anyway."
        )

    kind, source = "rules" if outcome.item else "subgroups", dataset.describe_source(None)
    metadata = Metadata(kind, source, count_conjunctions(table, max_length - 1), ranking=ranking)
    file = RuleFile.from_table(build_subgroup_table(table, conjunctions, outcome), metadata)
    search: Literal["exhaustive", "beam"] = "exhaustive" if is_exact else "beam"
    result = SubgroupsResult(outcome.column, search, min_count, not by, restating_columns)
    return record_stage(file.with_columns(columns), notes, if_empty, result)
