"""`score` versus a polars process that only reads and rewrites the same rule file."""

from collections.abc import Iterator

import pyarrow.parquet as pq

from benchmarks.generators import generate_dense_baskets, generate_sparse_baskets, write_baskets
from benchmarks.harness import PYTHON, RULERANK, Bench, format_target_status, print_row, print_table_header

REWRITE_SCRIPT = "import polars; polars.read_parquet('rules.parquet').write_parquet('copy.parquet')"
PUBLIC = [("groceries.csv", 10, 0.5), ("T10I4D100K.dat", 10, 0.5), ("mushroom.dat", 813, 0.9)]
EXTRA_OPTIONS = [
    "--correction holm",
    "--interval lift,confidence",
    "--measure unexpectedness",
    "--measure all",
]


def iter_cases(bench: Bench) -> Iterator[tuple]:
    for name, count, confidence in PUBLIC[:1] if bench.quick else PUBLIC:
        if (path := bench.find_dataset(name)) and bench.is_selected(name):
            yield name, path, count, confidence
    seed, size, path = bench.seed, bench.scale_size, bench.directory / "data.dat"
    if bench.is_selected("generated: sparse"):
        yield (
            "generated: sparse",
            write_baskets(generate_sparse_baskets(seed, size(200_000), 5_000, 10), path),
            8,
            0.5,
        )
    if bench.is_selected("generated: dense"):
        baskets = generate_dense_baskets(seed, size(20_000), 12 if bench.quick else 24)
        yield "generated: dense", write_baskets(baskets, path), size(2_200), 0.9


def run(bench: Bench) -> None:
    print_table_header("score", "Data", "Rules", "Options", "rulerank", "polars rewrite", "Ratio", "Target")
    score = [RULERANK, "score", "rules.parquet", "-o", "scored.parquet"]
    for name, path, count, confidence in iter_cases(bench):
        thresholds = ["--min-count", count, "--min-confidence", confidence, "--max-length", 100]
        bench.time_commands([RULERANK, "mine", path, *thresholds, "-o", "rules.parquet"])
        rule_count = pq.read_metadata(bench.directory / "rules.parquet").num_rows
        timing, rewrite_timing = bench.time_commands(score, [PYTHON, "-c", REWRITE_SCRIPT])
        ratio = timing.seconds / rewrite_timing.seconds
        print_row(
            name,
            f"{rule_count:,}",
            "none",
            timing,
            rewrite_timing,
            f"{ratio:.2f}",
            format_target_status("at most 2", ratio <= 2),
        )
        if name == "T10I4D100K.dat" or (name == "generated: sparse" and not bench.data):
            for options in EXTRA_OPTIONS:
                (timing,) = bench.time_commands([*score, *options.split()])
                print_row(
                    name,
                    f"{rule_count:,}",
                    f"`{options}`",
                    timing,
                    "",
                    f"{timing.seconds / rewrite_timing.seconds:.2f}",
                    "",
                )
