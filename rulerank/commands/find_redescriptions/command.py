"""Find rules that link two views of the same rows."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Unpack

lazy import numpy as np

from rulerank.declaration.command import command, get_options, record_stage
from rulerank.declaration.options import (
    Alpha,
    KnowledgeFile,
    MinCount,
    MinSupport,
    RuleResult,
    Source,
    Taxonomy,
)
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option, format_flag
lazy from rulerank.commands.find_redescriptions.cut_points import fit_cut_points
lazy from rulerank.commands.find_redescriptions.output import select_by_compression, select_by_jaccard
lazy from rulerank.commands.find_redescriptions.sides import mine_pairs, resolve_views
lazy from rulerank.ingest.load import load_dataset
lazy from rulerank.inputs.knowledge_file import open_knowledge
lazy from rulerank.knowledge.model import Knowledge
lazy from rulerank.search.family_size import MAX_RULE_LENGTH
lazy from rulerank.search.threshold import compute_min_count

_DEFAULTS: dict[str, dict[str, Any]] = {
    "compression": {"method": "select", "k": 1_000, "alpha": 0.05},
    "jaccard": {"k": 20, "max_length": 4, "min_jaccard": 0.5, "alpha": 0.05, "max_overlap": 0.5},
}


@command()
def find_redescriptions(
    data: Source,
    *,
    left: Annotated[
        str | Sequence[str],
        Option(
            "One view: comma-separated columns, items, classes or wildcards such as 'tag:*'. Repeatable.",
            metavar="NAMES",
        ),
    ] = (),
    right: Annotated[
        str | Sequence[str], Option("The other view.", metavar="NAMES", default="all other items")
    ] = (),
    by: Annotated[
        Literal["compression", "jaccard"],
        Option("Rules that together translate the views, or pairs that describe nearly the same rows."),
    ] = "compression",
    method: Annotated[
        Literal["select", "greedy", "exact"] | None,
        Option(
            "Compression: the best closed itemset at each step; one pass, longest first; or the best of all "
            "itemsets at each step, for small data.",
            default="select",
        ),
    ] = None,
    k: Annotated[int | None, Option("Maximum rules.", default="1000; jaccard: 20", ge=1, le=10_000)] = None,
    min_support: MinSupport = None,
    min_count: MinCount = None,
    max_length: Annotated[
        int | None, Option("Maximum items in a rule, over both sides.", default="no limit; jaccard: 4", ge=2)
    ] = None,
    min_jaccard: Annotated[
        float | None, Option("Jaccard: the minimum accuracy.", default="0.5", ge=0, le=1)
    ] = None,
    alpha: Alpha = None,
    max_overlap: Annotated[
        float | None,
        Option(
            "Jaccard: the maximum fraction of a pair's rows shared with a better pair.",
            default="0.5",
            ge=0,
            le=1,
        ),
    ] = None,
    taxonomy: Taxonomy = None,
    knowledge: KnowledgeFile = None,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find rules that link two views of the same rows.

    Selects translation rules by compression, or significant, distinct redescriptions by Jaccard index.

    Examples:
      rulerank find-redescriptions sites.csv --left climate,terrain,soil --right tree,bird,flower
      rulerank find-redescriptions baskets.csv --left 'pasta,gin,*sauce' --by jaccard
    """
    left, right = ([names] if isinstance(names, str) else list(names) for names in (left, right))
    if not (left or right):
        raise UsageError("--left or --right is required. An omitted view has all other items.")
    if min_support is not None and min_count is not None:
        raise UsageError("--min-support and --min-count are mutually exclusive.")
    options = _DEFAULTS[by] | {name: value for name, value in get_options().items() if value is not None}
    for name in ("method", "min_jaccard", "max_overlap"):
        if name in options and name not in _DEFAULTS[by]:
            (other,) = _DEFAULTS.keys() - {by}
            raise UsageError(f"{format_flag(name)} requires --by {other}.")
    domain = Knowledge() if knowledge is None else open_knowledge(knowledge)
    dataset = load_dataset(data, reading, taxonomy=taxonomy)
    views = resolve_views(dataset, left, right, domain)
    dataset, views = fit_cut_points(dataset, views, reading)

    total, is_exact = views.data.total, method == "exact"
    min_count = (
        compute_min_count(min_support, total) if min_support else min_count or (1 if is_exact else None)
    )
    pairs = mine_pairs(views, min_count, options.get("max_length"), is_exact)
    threshold_note = f"{'count at least' if min_count else 'chose --min-count'} {pairs.min_count}"
    # On dense data, a high automatic threshold would hide the links between single items.
    if not min_count and pairs.min_count > max(total / 100, 5):
        item_pairs = mine_pairs(views, None, 2, is_exact=False)
        pairs = pairs.add_infrequent(item_pairs)
        threshold_note += f", and {item_pairs.min_count} for two items"
    family_sizes = views.count_possible_pairs(options.get("max_length", MAX_RULE_LENGTH))
    select_rules = select_by_compression if by == "compression" else select_by_jaccard
    file, note, if_empty, result = select_rules(pairs, dataset, family_sizes, options)
    if not len(pairs):
        if_empty = f"No two items from different views occur together in {pairs.min_count:,} transactions"
        if_empty += "; lower --min-support or --min-count." if pairs.min_count > 1 else "."
    notes = [
        *dataset.notes,
        "views of {:,} and {:,} items".format(*map(np.count_nonzero, views.items)),
        threshold_note,
        f"evaluated {len(pairs):,} pairs",
        note,
    ]
    options |= {"left": left, "right": right}
    return record_stage(file.with_meta(source=dataset.source), notes, if_empty, result, **options)
