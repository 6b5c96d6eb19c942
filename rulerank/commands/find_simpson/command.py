"""Find associations that reverse within the strata of a confounder."""

from typing import Annotated, Any, Unpack

from rulerank.declaration.command import command, record_stage
from rulerank.declaration.options import Alpha, Hierarchy, Names, RuleResult, Source, SourceData, Taxonomy
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions, normalize_options
from rulerank.option import Option, format_flag
lazy from rulerank.commands.find_simpson.baseline import adjust_family
lazy from rulerank.commands.find_simpson.families import search_data, search_rules
lazy from rulerank.commands.find_simpson.findings import filter_significant, rank_findings
lazy from rulerank.commands.find_simpson.rates import ReversalCriteria
lazy from rulerank.commands.find_simpson.record import SimpsonResult
lazy from rulerank.commands.find_simpson.specification import build_specification
lazy from rulerank.commands.find_simpson.table import add_finding_columns, build_rule_file
lazy from rulerank.inputs.row_selection import select_rows
lazy from rulerank.inputs.rules import SourceRows, open_data, open_rules_or_data
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.wording import format_count

DEFAULT_K = 10


@command(is_scalable=True)
def find_simpson(  # type: ignore[misc]  # its `within` hides the reading option
    rules_or_data: Source,
    *,
    cause: Annotated[
        Names, Option("Column, column=value or item that forms the groups compared. Repeatable.", "NAME")
    ] = (),
    outcome: Annotated[
        Names, Option("Column, column=value or item whose rate is compared. Repeatable.", "NAME")
    ] = (),
    target: Annotated[str | None, Option(is_hidden=True)] = None,  # rejected with a pointer to --outcome
    confounder: Annotated[Names, Option("Column or item to stratify by. Repeatable.", "NAME")] = (),
    hierarchy: Hierarchy = (),
    within: Annotated[
        str | None, Option("Also search the rows of each value of this column.", "COLUMN")
    ] = None,
    max_confounders: Annotated[int, Option("With 2, also stratify by pairs of confounders.", ge=1, le=2)] = 1,
    alpha: Alpha = None,
    k: Annotated[int | None, Option("Findings to keep.", default="10; no limit with --all", ge=1)] = None,
    all: Annotated[
        bool, Option("Keep every reversal, even partial ones, not the best of each pair.")
    ] = False,
    data: SourceData = None,
    taxonomy: Taxonomy = None,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find Simpson's paradoxes: associations that reverse within groups.

    Given data, searches all of it. Given a rule file, examines those rules in their source data.

    Examples:
      rulerank find-simpson admissions.csv
      rulerank find-simpson kidney_stones.csv --cause treatment --outcome success
      rulerank mine admissions.csv --target admitted | rulerank find-simpson
    """
    if target is not None:
        raise UsageError("find-simpson has no --target. Name the column or item with --outcome.")
    cause, outcome, confounder = _to_list(cause), _to_list(outcome), _to_list(confounder)
    hierarchy = _to_list(hierarchy)
    opened, rules = open_rules_or_data(rules_or_data, "rules"), None
    if isinstance(opened, RuleFile):
        data = select_rows(data, reading.pop("where", None))
        for name in [*normalize_options(reading), *["taxonomy"] * bool(taxonomy), *["within"] * bool(within)]:
            raise UsageError(
                f"{format_flag(name)} applies to data, and the input is a rule file. "
                "Remove it, or pass the data."
            )
        source = SourceRows(opened, data)
        source.dataset = source.dataset.with_row_arrays()  # which a recount of the rules also uses
        dataset, rules, notes = source.dataset, source.file, source.notes
    elif data is not None:
        raise UsageError("--data applies to a rule file, and the input is data. Remove it.")
    else:
        dataset = open_data(opened, normalize_options(reading), taxonomy=taxonomy).with_row_arrays()
        notes = list(dataset.notes)

    spec = build_specification(dataset, cause, outcome, confounder, hierarchy, max_confounders)
    criteria = ReversalCriteria(alpha or 0.05, all)
    if rules is None:
        families = search_data(spec, within, criteria)
    else:
        families = search_rules(spec, rules, bool(cause), bool(outcome), criteria)
    families = [adjust_family(family, spec, rules, criteria.alpha) for family in families]
    significant = filter_significant(families, criteria.alpha)
    ranked = rank_findings(significant, spec, keep_all=all, allow_descriptive=bool(cause and outcome))
    selected = ranked.head(k or (len(ranked) if all else DEFAULT_K))
    file = build_rule_file(selected, spec) if rules is None else rules.take(selected["rule"].to_numpy())
    file = add_finding_columns(file, selected, spec, is_directed=bool(outcome or dataset.target))

    comparison_count = sum(part.comparison_count for family in families for part in family)
    notes += [*spec.notes, f"examined {format_count(comparison_count, 'comparisons')}"]
    if len(selected) < len(significant):
        hint = "" if all else " (see --all)"
        notes.append(f"kept {len(selected):,} of {format_count(len(significant), 'reversals')}{hint}")
    return record_stage(
        file,
        notes,
        _explain_empty_result(comparison_count, len(significant)),
        SimpsonResult(comparison_count),
        cause=cause,
        outcome=outcome,
        confounder=confounder,
        hierarchy=hierarchy,
    )


def _to_list(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _explain_empty_result(comparison_count: int, reversal_count: int) -> str:
    if not comparison_count:
        return "No pair of cause and outcome has a third column or item to stratify by."
    if reversal_count:
        return "The reversals are too small or too uncertain for the default selection; --all lists them."
    return (
        "No reversal has a confounder that is significantly associated with both cause and outcome; "
        "--alpha 1 disables that test."
    )
