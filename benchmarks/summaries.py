"""`find-redescriptions` and `summarize`. No package does either job, so each baseline is a script in peers/."""

import json
from collections.abc import Iterator

import polars as pl
import pyarrow.parquet as pq

from benchmarks.generators import generate_dense_baskets, write_baskets
from benchmarks.harness import (
    PEERS,
    PYTHON,
    RULERANK,
    Bench,
    format_target_status,
    install_peer,
    print_row,
    print_table_header,
)

CRITERIA = "compression", "jaccard"
# Start-up is most of the time on the small cases. The large ones are only by Jaccard, as the baseline's
# compression evaluates every pair again for each rule.
PUBLIC = [("mushroom.dat", 200, CRITERIA), ("chess.dat", 2_200, CRITERIA), ("retail.dat", 10, ["jaccard"])]
GENERATED = [("generated: dense", 50_000, 14, CRITERIA), ("generated: large", 200_000, 30, ["jaccard"])]
COLUMNS = "rulerank", "Baseline", "Speed-up", "Target", "Result: rulerank, baseline"


def run(bench: Bench) -> None:
    measure_redescriptions(bench)
    measure_summaries(bench)


def iter_basket_cases(bench: Bench) -> Iterator[tuple]:
    for name, count, criteria in [] if bench.quick else PUBLIC:
        if (path := bench.find_dataset(name)) and bench.is_selected(name):
            yield name, path, count, criteria
    for name, rows, attributes, criteria in GENERATED:
        if bench.is_selected(name):
            baskets = generate_dense_baskets(
                bench.seed, bench.scale_size(rows), 8 if bench.quick else attributes
            )
            path = write_baskets(baskets, bench.directory / "data.dat")
            yield name, path, bench.scale_size(rows // 50), criteria


def measure_redescriptions(bench: Bench) -> None:
    """The baseline tests nothing and removes no overlap, so the test is off (--alpha 1) and results compare."""
    if not (peer := install_peer("pyfim", "pyfim", "pyarrow")):
        return
    print_table_header("find-redescriptions, versus PyFIM with Python bitsets", "Data", "By", *COLUMNS)
    for name, path, count, criteria in iter_basket_cases(bench):
        for by in criteria:
            options = ["--left", "*0,*2,*4,*6,*8", "--by", by, "--min-count", count, "--alpha", 1]
            timing, peer_timing = bench.time_commands(
                [
                    RULERANK,
                    "find-redescriptions",
                    path,
                    "--layout",
                    "basket",
                    *options,
                    "-o",
                    "found.parquet",
                ],
                [peer, PEERS / "bitset_redescriptions.py", path, count, by],
            )
            output_path = bench.directory / "found.parquet"
            stage = json.loads(pq.read_metadata(output_path).metadata[b"rulerank"])["stages"][-1]
            result = stage.get("bits_after") or pl.read_parquet(output_path)["jaccard"].max() or 0
            print_comparison(name, by, timing, peer_timing, result, float(peer_timing.output))


def measure_summaries(bench: Bench) -> None:
    print_table_header("summarize, versus polars group-bys", "Data", "Columns at a time", *COLUMNS)
    for rows, columns, length in [(1_000_000, 12, 2), (1_000_000, 12, 3), (50_000, 20, 3)]:
        if not bench.is_selected(name := f"generated: {bench.scale_size(rows):,} rows, {columns} columns"):
            continue
        cells = (
            generate_dense_baskets(bench.seed, bench.scale_size(rows), columns)["item"]
            .to_numpy()
            .reshape(-1, columns)
        )
        frame = pl.DataFrame({f"c{index}": cells[:, index] for index in range(columns)})
        frame.select(
            ("v" + pl.col(column).cast(pl.String)).alias(column) for column in frame.columns
        ).write_csv(bench.directory / "table.csv")
        timing, peer_timing = bench.time_commands(
            [RULERANK, "summarize", "table.csv", "--max-length", length, "--all", "-o", "ours.parquet"],
            [PYTHON, PEERS / "polars_summaries.py", "table.csv", length, "theirs.parquet"],
        )
        best = (
            pl.read_parquet(bench.directory / f"{tool}.parquet")["surprise"][0] for tool in ("ours", "theirs")
        )
        print_comparison(name, length, timing, peer_timing, *best)


def print_comparison(name, setting, timing, peer_timing, actual: float, peer_result: float) -> None:
    ratio = peer_timing.seconds / timing.seconds
    results = f"{actual:.6g}, {peer_result:.6g}"
    print_row(
        name,
        setting,
        timing,
        peer_timing,
        f"{ratio:.1f}",
        format_target_status("at least 2", ratio >= 2),
        results,
    )
