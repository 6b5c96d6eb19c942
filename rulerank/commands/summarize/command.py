"""Rank the group-bys of a table."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Annotated, Unpack

from rulerank.declaration.command import NON_TABLE_OPTIONS, command, record_stage
from rulerank.declaration.options import Alpha, Hierarchy, KnowledgeFile, RuleResult, Source
from rulerank.errors import UsageError, format_choices_hint
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.summarize.cube import MAX_CELLS, Cube
lazy from rulerank.commands.summarize.expectations import Expectations
lazy from rulerank.commands.summarize.means import MeanRequest, summarize_means
lazy from rulerank.commands.summarize.record import GroupTotal, SummarizeResult
lazy from rulerank.commands.summarize.search import Summarizer, rank_summaries
lazy from rulerank.commands.summarize.selection import select_default
lazy from rulerank.commands.summarize.table import build_summaries_table, collect_negative_groups
lazy from rulerank.commands.summarize.values import (
    compute_amounts,
    list_value_columns,
    select_grouping_columns,
)
lazy from rulerank.inputs.knowledge_file import open_knowledge
lazy from rulerank.inputs.rules import open_data
lazy from rulerank.knowledge.binding import bind_knowledge
lazy from rulerank.knowledge.hierarchies import get_parent_codes, parse_hierarchies
lazy from rulerank.measures.catalog import split_names
lazy from rulerank.measures.diversity import SUMMARY_MEASURES, is_lower_better
lazy from rulerank.model.conditions import match_name
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.schema import Metadata, Ranking
lazy from rulerank.stats.clustering import Clusters
lazy from rulerank.wording import format_count

DEFAULT_K = 20
_NOTHING_STANDS_OUT = (
    "No group differs significantly from what is expected, except by definition; --all lists them."
)
DEFAULT_MEASURES = ("schutz", "surprise", "conciseness", "peculiarity")


@command(is_scalable=True, rejects=NON_TABLE_OPTIONS)
def summarize(
    data: Source,
    *,
    by: Annotated[
        str | None,
        Option(
            "Rank by surprise, conciseness, peculiarity or a diversity measure such as shannon or gini; "
            "--measure all shows every one.",
            metavar="NAME",
            default="surprise; schutz for single columns with no expected shares",
        ),
    ] = None,
    measure: Annotated[
        str | Sequence[str], Option("Measures to add, separated by commas, or 'all'.", "NAMES")
    ] = (),
    group_by: Annotated[
        str | Sequence[str], Option("Candidate columns, separated by commas.", "COLUMNS", default="all")
    ] = (),
    max_length: Annotated[int, Option("Maximum columns in a group-by.", ge=1, le=8)] = 2,
    alpha: Alpha = None,
    hierarchy: Hierarchy = (),
    value: Annotated[
        str | None, Option("Sum this instead of counting rows: a column, or 'quantity * price'.", "SQL")
    ] = None,
    mean: Annotated[
        str | None, Option("Average this instead, and rank by the variance that is explained.", "SQL")
    ] = None,
    k: Annotated[int | None, Option("Summaries to keep.", default="20; no limit with --all", ge=1)] = None,
    all: Annotated[
        bool,
        Option(
            "Keep summaries that are insignificant or restate a dependency. --by and --group-by imply it."
        ),
    ] = False,
    knowledge: KnowledgeFile = None,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Rank the group-bys of a table, and point out their peculiar cells.

    Examples:
      rulerank summarize titanic.csv
      rulerank summarize bookings.csv --mean price
      rulerank summarize sites.csv --hierarchy district,region --value visitors --by peculiarity
    """
    if mean and (value or by or measure or knowledge is not None):
        raise UsageError("--mean has its own measure, so remove --value, --by, --measure and --knowledge.")
    keeps_all = all or bool(by or group_by)
    domain_knowledge = None if knowledge is None else open_knowledge(knowledge)
    has_expected_shares = domain_knowledge and domain_knowledge.expected
    by = _resolve_measure(by or ("surprise" if max_length > 1 or has_expected_shares else "schutz"))
    requested_measures = [
        SUMMARY_MEASURES if name.lower() == "all" else [_resolve_measure(name)]
        for name in split_names(measure)
    ]
    measures = list(dict.fromkeys([by, *chain(*requested_measures), *DEFAULT_MEASURES]))

    value_names = list_value_columns(value or mean)
    if (weight := reading.get("weight_column")) and match_name(str(weight), value_names) is not None:
        raise UsageError(f"--value uses {weight!r}, so it cannot also weight the rows. Drop --weight-column.")
    dataset = open_data(data, reading, table_columns=[*split_names(group_by), *value_names]).with_row_arrays()
    hierarchies = parse_hierarchies(hierarchy or (), dataset)
    for fine, coarse in chain(*map(pairwise, hierarchies)):
        get_parent_codes(dataset, fine, coarse)  # raises unless the levels are nested
    if mean:
        request = MeanRequest(mean, group_by, hierarchies, max_length, alpha or 0.05)
        table, notes = summarize_means(dataset, request, k if keeps_all else k or DEFAULT_K, keeps_all)
        file = RuleFile.from_table(
            table, Metadata("summaries", dataset.source, ranking=Ranking("variance_explained"))
        )
        return record_stage(file, [*dataset.notes, *notes], _NOTHING_STANDS_OUT)
    expectations = Expectations()
    if domain_knowledge:
        expectations = Expectations.from_knowledge(
            bind_knowledge(domain_knowledge, dataset)[0].expected, dataset, hierarchies
        )
    amounts, value_columns, notes = compute_amounts(dataset, value)
    columns = select_grouping_columns(dataset, group_by, value_columns)
    cube = Cube({name: dataset.columns[name] for name in columns}, amounts, max_length)

    group_bys, oversized_count = cube.list_group_bys(hierarchies)
    entities, weights = dataset.transactions.entities, dataset.transactions.weights
    clusters = None if entities is None else Clusters(entities, weights)
    summaries = Summarizer(cube, expectations, measures, not value, clusters).summarize(
        group_bys, alpha or 0.05
    )
    is_measured = summaries["groups"] > 1
    table = build_summaries_table(rank_summaries(summaries[is_measured], by), cube, hierarchies, not value)

    ranked_count = len(table)
    is_tested = by == "surprise" and not value
    table = table[:k] if keeps_all else select_default(table, dataset, k or DEFAULT_K, is_tested=is_tested)
    unranked = None
    if value and summaries["n_negative"].any():
        notes.append(_format_negative_note(**collect_negative_groups(summaries, cube)))
        unranked = collect_negative_groups(summaries[~is_measured], cube)
    if oversized_count:
        notes.append(f"left out {oversized_count:,} group-bys of over {MAX_CELLS:,} cells")
    notes.append(f"grouped by up to {max_length} of {len(columns):,} columns, ranked by {by}")
    if_empty = "" if oversized_count else "No column divides the rows into two groups or more."
    if len(table) < ranked_count:
        notes.append(f"kept {len(table):,} of {ranked_count:,} (see -k and --all)")
        if_empty = _NOTHING_STANDS_OUT
    if unranked and not ranked_count:
        if_empty = "No summary has two groups with a positive total. To rank losses, negate --value."
    metadata = Metadata("summaries", dataset.source, ranking=Ranking(by, not is_lower_better(by)))
    file = RuleFile.from_table(table, metadata)
    return record_stage(file, [*dataset.notes, *notes], if_empty, SummarizeResult(unranked), by=by)


def _format_negative_note(n_negative: int, negative: list[GroupTotal]) -> str:
    names = ", ".join(" & ".join(group["items"]) for group in negative)
    suffix = f" and {n_negative - len(negative):,} more" if n_negative > len(negative) else ""
    return f"left out {format_count(n_negative, 'groups')} with a negative total ({names}{suffix})"


def _resolve_measure(name: str) -> str:
    if name.lower() not in SUMMARY_MEASURES:
        raise UsageError(
            f"{name!r} is not a measure of summaries. {format_choices_hint(name, SUMMARY_MEASURES)}"
        )
    return name.lower()
