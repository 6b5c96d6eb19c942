"""Explain why a rate or a mean moved between two periods."""

from typing import Annotated, Any, Unpack

from rulerank.declaration.command import NON_TABLE_OPTIONS, command, record_stage
from rulerank.declaration.options import Alpha, Names, RuleResult, Source
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.explain_change.decomposition import decompose_change
lazy from rulerank.commands.explain_change.loading import load_by_period_column, load_two_selections
lazy from rulerank.commands.explain_change.output import build_segment_table, summarize_change
lazy from rulerank.commands.explain_change.sample import build_sample
lazy from rulerank.commands.explain_change.view import format_move, format_no_segment_reason
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.schema import Metadata, Ranking


@command(formats=("parquet", "markdown"), is_scalable=True, rejects=NON_TABLE_OPTIONS)
def explain_change(
    old_data: Source,
    new_data: Annotated[Any, Option(is_path=True)] = None,
    *,
    target: Annotated[str, Option("A numeric column, or a class.", "COLUMN[=VALUE]")],
    period_column: Annotated[str | None, Option("With one file: the column of the period.", "COLUMN")] = None,
    old_period: Annotated[
        str | None, Option("The old value of --period-column.", "VALUE", default="the one before the new")
    ] = None,
    new_period: Annotated[
        str | None, Option("The new value of --period-column.", "VALUE", default="the latest")
    ] = None,
    old_where: Annotated[
        Names, Option("The rows of the old period. Repeatable.", "SQL", is_recorded=False)
    ] = None,
    new_where: Annotated[
        Names, Option("The rows of the new period. Repeatable.", "SQL", is_recorded=False)
    ] = None,
    k: Annotated[int, Option("Maximum segments.", ge=1, le=20)] = 5,
    max_length: Annotated[int, Option("Maximum conditions, plus the target.", ge=2, le=5)] = 3,
    alpha: Alpha = None,
    keep_column: Annotated[
        Names, Option("Use this column even if it restates the target or the period. Repeatable.", "COLUMN")
    ] = (),
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Explain why a rate or a mean moved between two periods.

    Lists the few segments whose own rate moved (a rate effect) or whose share of the rows moved (a mix
    effect). Their contributions and a remainder add up to the move. The periods are two files, two values
    of --period-column, or the rows of --old-where and --new-where.

    Examples:
      rulerank explain-change may.csv june.csv --target churn=yes
      rulerank explain-change flights.csv --target arr_delay --period-column month --new-period 6
    """
    if period_column is None and (old_period, new_period) != (None, None):
        raise UsageError("--old-period and --new-period require --period-column.")
    if period_column is not None and (new_data is not None or old_where or new_where):
        raise UsageError("--period-column takes one file, and neither --old-where nor --new-where.")
    if period_column is None and new_data is None and not (old_where and new_where):
        raise UsageError("Name two files, or one with --period-column, or with --old-where and --new-where.")
    if period_column is None:
        periods = load_two_selections((old_data, new_data), (old_where, new_where), target, reading)
    else:
        periods = load_by_period_column(old_data, period_column, (old_period, new_period), target, reading)

    sample, description = build_sample(periods, target, reading, keep_column)
    decomposition = decompose_change(sample, max_length - 1, alpha or 0.05, k)
    result = summarize_change(sample, description, decomposition)
    metadata = Metadata("subgroups", periods.dataset.describe_source(None), ranking=Ranking("impact"))
    file = RuleFile.from_table(build_segment_table(sample, decomposition.effects), metadata)
    notes = [*description.notes, format_move(result)]
    return record_stage(file, notes, format_no_segment_reason(result), result)
