"""Select the best few rules."""

from typing import Annotated, Literal

from rulerank.declaration.command import command, record_stage
from rulerank.declaration.options import (
    Alpha,
    KnowledgeFile,
    Names,
    RuleResult,
    Source,
    SourceData,
    SourceWhere,
)
from rulerank.errors import UsageError
from rulerank.option import Option
lazy from rulerank.commands.select_top_k.default_list import select_by_default
lazy from rulerank.commands.select_top_k.request import SelectionRequest
lazy from rulerank.commands.select_top_k.selection import SelectionPlan, select_rules
lazy from rulerank.commands.select_top_k.sequential import SEQUENTIAL_METHODS
lazy from rulerank.findings.selection import DEFAULT_ALPHA, ListOptions
lazy from rulerank.inputs.row_selection import select_rows
lazy from rulerank.inputs.rules import SourceRows, open_rules
lazy from rulerank.measures.catalog import split_names


@command(is_scalable=True)
def select_top_k(
    rules: Source,
    *,
    k: Annotated[int, Option("Maximum number of rules to keep.", ge=1)] = 20,
    by: Annotated[
        Names,
        Option(
            "Rank by this measure or column, with no test; by several, with commas, in order of mean rank."
            " Or maxent: each rule is the most surprising given the earlier ones."
            " Or see-and-know: each rule contradicts your beliefs in rows that the earlier ones do not explain.",
            metavar="NAMES",
        ),
    ] = (),
    pareto: Annotated[
        bool, Option("Keep only rules that no other dominates on the measures of --by.")
    ] = False,
    diverse: Annotated[
        Literal["containment", "support", "area", "attribute"] | None,
        Option(
            "Skip rules that overlap a better one by this measure.",
            default="containment, in the default list of baskets or if given alone",
            bare_value="containment",
        ),
    ] = None,
    max_overlap: Annotated[
        float | None, Option("Maximum overlap that --diverse allows.", default="0.5", ge=0, le=1)
    ] = None,
    max_per_consequent: Annotated[int | None, Option("Maximum rules for each consequent.", ge=1)] = None,
    similar_to: Annotated[
        int | None, Option("List the rules that this row of the default list stands for.", "ROW", ge=1)
    ] = None,
    alpha: Alpha = None,
    knowledge: KnowledgeFile = None,
    data: SourceData = None,
    where: SourceWhere = None,
) -> RuleResult:
    """Keep the rules that simpler facts do not predict, or the best by a measure.

    Without --by, a file that an earlier stage ranked keeps that order. Other rules are judged against basket
    size, classes, the other columns, each entity's habits and the beliefs in --knowledge. Each listed rule is
    significant after correction for the size of the search, and stands for the similar rules below it.

    Examples:
      rulerank mine baskets.csv | rulerank select-top-k
      rulerank select-top-k rules.parquet --by lift -k 10 -o best.parquet
      rulerank mine baskets.csv --itemsets closed | rulerank select-top-k --by maxent
    """
    names = split_names(by or ())
    source = SourceRows(
        open_rules(rules, "rules", "itemsets", "subgroups", "summaries"), select_rows(data, where)
    )
    file = source.file
    plan = SelectionPlan(k, pareto, diverse, max_overlap, max_per_consequent)
    plan.validate(file, len(names))
    method = next((name for name in map(str.lower, names) if name in SEQUENTIAL_METHODS), None)
    if not names and not file.ranking_column and file.meta.kind == "rules":
        options = ListOptions(k, alpha or DEFAULT_ALPHA, diverse, max_overlap, max_per_consequent)
        selection = select_by_default(source, options, knowledge, similar_to)
    elif knowledge is not None and method != "see-and-know":
        raise UsageError(
            "--knowledge applies to the default list of unranked rules, and to --by see-and-know. "
            "For other scores, use `score --knowledge`."
        )
    elif (alpha is not None and not method) or similar_to is not None:
        raise UsageError(
            "--alpha and --similar-to apply to the default list of unranked rules, "
            "and --alpha also to --by maxent and see-and-know. To test rules before --by, run `filter --significant`."
        )
    elif max_overlap is not None and not diverse:
        raise UsageError("--max-overlap needs --diverse.")
    elif not method:
        selection = select_rules(source, plan, names)
    elif len(names) > 1 or diverse or max_per_consequent:
        raise UsageError(
            f"--by {method} selects a whole list, scoring each rule given the earlier ones. "
            "Use it with no other measure, and without --diverse and --max-per-consequent."
        )
    else:
        selection = SEQUENTIAL_METHODS[method](SelectionRequest(source, k, knowledge, alpha))
    if_empty = selection.if_empty if len(file) else "The input had none."
    return record_stage(
        selection.file, [*source.notes, *selection.notes], if_empty, selection.result, by=names
    )
