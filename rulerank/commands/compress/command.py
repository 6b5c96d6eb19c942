"""Find the itemsets that encode data in the fewest bits."""

from typing import Annotated, Literal, Unpack

lazy import numpy as np

from rulerank.declaration.command import command, record_stage
from rulerank.declaration.options import MinCount, MinSupport, RuleResult, Source
from rulerank.errors import UsageError
from rulerank.model.read_options import ReadOptions
from rulerank.option import Option
lazy from rulerank.commands.compress.code_table import Compressor
lazy from rulerank.commands.compress.krimp import mine_candidates, run_krimp
lazy from rulerank.commands.compress.record import CompressResult
lazy from rulerank.commands.compress.slim import check_pair_count, run_slim
lazy from rulerank.ingest.load import load_dataset
lazy from rulerank.rulefile.columns import build_itemset_table
lazy from rulerank.rulefile.file import RuleFile
lazy from rulerank.rulefile.schema import Metadata, Ranking
lazy from rulerank.search.threshold import compute_min_count


@command()
def compress(
    data: Source,
    *,
    method: Annotated[
        Literal["slim", "krimp"],
        Option("SLIM merges the itemsets in its table; Krimp tries the closed itemsets."),
    ] = "slim",
    k: Annotated[int | None, Option("Maximum itemsets: the search stops at this many.", ge=1)] = None,
    min_support: Annotated[
        MinSupport,
        Option(
            "Minimum support of an itemset, as a fraction of the transactions.",
            default="2 transactions; Krimp: the lowest within the search budget",
            gt=0,
            le=1,
        ),
    ] = None,
    min_count: MinCount = None,
    no_prune: Annotated[bool, Option("Keep itemsets that later ones have made redundant.")] = False,
    **reading: Unpack[ReadOptions],
) -> RuleResult:
    """Find the few itemsets that together describe the data best.

    An itemset is kept only if it shortens the encoding of the data, so no threshold is needed.
    `usage` is the number of transactions encoded with it, and `bits_saved` the cost of removing it.

    Examples:
      rulerank compress baskets.csv
      rulerank compress baskets.csv | rulerank select-top-k -k 10 -o best.parquet
    """
    if min_support is not None and min_count is not None:
        raise UsageError("--min-support and --min-count are mutually exclusive.")
    dataset = load_dataset(data, reading)
    rows, notes = dataset.transactions, [*dataset.notes]
    if min_support is not None:
        min_count = compute_min_count(min_support, rows.total)
    # The encoding would merge an item of every row with every other item, and those pairs are uninformative.
    if constant_items := [rows.names[code] for code in np.flatnonzero(rows.counts == rows.total)]:
        rows = rows.filter_items(rows.counts < rows.total)
        names = ", ".join(constant_items) if len(constant_items) <= 3 else f"{len(constant_items):,} items"
        notes.append(f"left out {names} (in every transaction)")
    compressor = Compressor(rows, prune=not no_prune, max_itemsets=k)
    if method == "krimp":
        candidates, counts, threshold = mine_candidates(compressor.data, min_count)
        notes.append(
            f"tried the closed itemsets {'at' if min_count else 'at a chosen'} --min-count {threshold}"
        )
        run_krimp(compressor, candidates, counts)
    else:
        if k is None:
            check_pair_count(compressor.data)
        run_slim(compressor, min(min_count or 2, rows.total + 1))

    compression = compressor.build_result()
    bits, standard_bits = compression.bits, compression.standard_bits
    file = RuleFile.from_table(
        build_itemset_table(compression.itemsets, rows.names, compression.count, rows.total),
        Metadata("itemsets", dataset.describe_source(min_count), ranking=Ranking("bits_saved")),
    ).with_columns({"usage": compression.usage, "bits_saved": compression.bits_saved})
    ratio = bits / standard_bits if standard_bits else 1
    notes.append(f"{standard_bits:,.0f} bits down to {bits:,.0f} ({ratio:.1%})")
    hint = "; lower --min-support or --min-count" if min_count else ""
    if_empty = f"No itemset is frequent enough to shorten the encoding{hint}."
    return record_stage(file, notes, if_empty, CompressResult(round(bits, 4), round(standard_bits, 4)))
