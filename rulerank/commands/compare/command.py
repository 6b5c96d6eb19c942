"""Find what changed between two rule files."""

from typing import Annotated, Any

from rulerank.declaration.command import command
from rulerank.declaration.options import Alpha, Names, RuleResult, Source, SourceWhere
from rulerank.errors import InputError, UsageError
from rulerank.option import Option
lazy from rulerank.commands.compare.exact import compare_exactly
lazy from rulerank.commands.compare.lists import compare_lists
lazy from rulerank.commands.compare.statistical import compare_statistically
lazy from rulerank.inputs.row_selection import select_rows
lazy from rulerank.inputs.rules import SourceRows, open_rules


@command(formats=("parquet", "markdown", "json"))
def compare(
    old: Annotated[Any, Option(is_path=True, is_required=True)],
    new: Source,
    *,
    old_data: Annotated[
        Any, Option("The old file's source, if it has moved.", is_path=True, is_recorded=False)
    ] = None,
    new_data: Annotated[
        Any,
        Option(
            "The new file's source, if it has moved; for two rule lists, any rows.",
            is_path=True,
            is_recorded=False,
        ),
    ] = None,
    where: SourceWhere = None,
    old_where: Annotated[Names, Option("As --where, for the old file.", "SQL", is_recorded=False)] = None,
    alpha: Alpha = None,
    min_change: Annotated[
        float | None,
        Option(
            "Minimum change of confidence, beyond that of the consequent's support.",
            default="0.05",
            ge=0,
            le=1,
        ),
    ] = None,
    exact: Annotated[
        bool,
        Option("List every difference in rules, counts or scores; if there is any, the exit status is 3."),
    ] = False,
    tolerance: Annotated[
        float | None, Option("Relative difference of scores that --exact allows.", default="1e-9", ge=0, le=1)
    ] = None,
) -> RuleResult:
    """Find the rules that changed significantly between two rule files.

    Each rule of either file is counted in both sources, and the change of its odds ratio is tested, given
    basket size and entities. The largest change is first. An item that became commoner or rarer is one
    line, after the rules. --where applies to the new file. Markdown and JSON are summaries.

    The last stage in the result's metadata has "changed", and "summary" with the number of each kind.
    Without --exact it also has "inconclusive": no change was found, but the data cannot rule one out.

    Examples:
      rulerank compare last.parquet this.parquet --fail-on-change --format markdown
      rulerank compare expected.parquet rules.parquet --exact
    """
    if exact and any(option is not None for option in (old_data, new_data, alpha, min_change)):
        raise UsageError("--exact cannot be combined with --old-data, --new-data, --alpha or --min-change.")
    if exact and (old_where, where) != (None, None):
        raise UsageError("--exact reads no data, so it cannot be combined with --where or --old-where.")
    if tolerance is not None and not exact:
        raise UsageError("--tolerance requires --exact. For significant changes, use --min-change.")
    if isinstance(old, str) and isinstance(new, str) and old == new == "-":
        raise UsageError("Only one of the two files can be standard input.")
    old, new = open_rules(old), open_rules(new)
    if old.meta.kind != new.meta.kind:
        raise InputError(
            f"The old file contains {old.meta.kind} and the new one {new.meta.kind}. They must be of one kind."
        )
    if exact:
        return compare_exactly(old, new, 1e-9 if tolerance is None else tolerance)
    if all(file.meta.get_stage("learn-rules") and "position" in file.columns for file in (old, new)):
        if old_data is not None or old_where is not None:
            raise UsageError(
                "--old-data and --old-where do not apply to rule lists. Give the rows for both with --new-data."
            )
        return compare_lists(old, new, new_data, where, alpha or 0.05, min_change)
    if not old.sides:
        raise InputError(f"Files of {old.meta.kind} have no rules to test. Compare them with --exact.")
    if old_where is not None:
        old, old_data = _recount_rules(old, old_data, old_where)
    if where is not None:
        new, new_data = _recount_rules(new, new_data, where)
    min_change = 0.05 if min_change is None else min_change
    return compare_statistically(old, new, old_data, new_data, alpha or 0.05, min_change)


def _recount_rules(file: RuleResult, data: Any, where: Names) -> tuple[RuleResult, Any]:
    """Return `file` counted in the rows of `data` that satisfy `where`, and that data."""
    return SourceRows(file, select_rows(data, where)).file, file.rows if data is None else data
