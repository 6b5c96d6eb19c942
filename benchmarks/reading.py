"""Reading long and wide files versus polars, and mining a table versus arules."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.generators import sample_zipf
from benchmarks.harness import (
    PEERS,
    PYTHON,
    RULERANK,
    Bench,
    find_rscript,
    format_target_status,
    print_row,
    print_table_header,
)
from benchmarks.planted import generate_noise_table

RULERANK_LONG_SCRIPT = """
import sys
from rulerank.ingest.load import load_dataset
print(load_dataset(sys.argv[1], {"id_column": "invoice", "item_column": "product"}).transactions.total)
"""
POLARS_LONG_SCRIPT = """
import sys
import polars as pl
path = sys.argv[1]
scan = pl.scan_csv(path, infer_schema=False) if path.endswith(".csv") else pl.scan_parquet(path)
print(scan.select(pl.col("invoice", "product").cast(pl.Categorical)).collect().height)
"""
RULERANK_WIDE_SCRIPT = """
import sys
from rulerank.ingest.load import load_dataset
print(load_dataset(sys.argv[1], {}).transactions.total)
"""
POLARS_WIDE_SCRIPT = "import sys, polars; print(polars.read_csv(sys.argv[1]).height)"


def generate_long_rows(seed: int, size: int, shape: str) -> pl.DataFrame:
    """Synthetic sales: ten rows an invoice, 20,000 products."""
    rng = np.random.default_rng(seed)
    invoices = rng.integers(size // 10, size=size)
    rows = pl.DataFrame(
        {
            "invoice": invoices if shape == "shuffled" else np.sort(invoices),
            "product": sample_zipf(rng, 20_000, size),
        }
    ).select(invoice=pl.format("INV{}", "invoice"), product=pl.format("product {}", "product"))
    if shape != "six columns":
        return rows
    numbers = {"quantity": rng.integers(1, 9, size), "price": rng.integers(1, 900, size) / 10}
    return rows.with_columns(**numbers, day=pl.lit("2024-03-01"), country=pl.lit("Portugal"))


def run(bench: Bench) -> None:
    print_table_header("Reading long files", "Data", "Rows", "rulerank", "polars", "Time ratio", "Target")
    for shape in ("sorted", "shuffled", "six columns"):
        for suffix in ("csv", "parquet"):
            if bench.is_selected(case := f"{suffix}, {shape}"):
                compare_long(bench, case, shape, bench.directory / f"long.{suffix}")
    print_table_header("Reading wide files", "Data", "Rows", "rulerank", "polars", "Time ratio")
    for case in ("200 attributes", "500 one-hot columns"):
        if bench.is_selected(case):
            compare_wide(bench, case, bench.directory / "wide.csv")
    if (
        (adult := bench.find_dataset("adult.csv"))
        and bench.is_selected("adult.csv")
        and (rscript_path := find_rscript())
    ):
        compare_table(bench, rscript_path, adult, "income")


def compare_long(bench: Bench, case: str, shape: str, path: Path) -> None:
    full_size, half_time = bench.scale_size(10_000_000), None
    for size in (full_size // 2, full_size) if shape == "sorted" else (full_size,):
        rows = generate_long_rows(bench.seed, size, shape)
        rows.write_csv(path) if path.suffix == ".csv" else rows.write_parquet(path)
        invoices = rows["invoice"].n_unique()
        del rows
        timing, peer_timing = bench.time_commands(
            [PYTHON, "-c", RULERANK_LONG_SCRIPT, path], [PYTHON, "-c", POLARS_LONG_SCRIPT, path]
        )
        if int(timing.output) != invoices:
            raise RuntimeError(f"read {timing.output.strip()} transactions, not {invoices}")
        ratio = timing.seconds / peer_timing.seconds
        verdicts = [format_target_status("at most 2x", ratio <= 2)]
        if half_time:
            verdicts.append(
                format_target_status(
                    "at most 2.3x the time of half the rows", timing.seconds <= 2.3 * half_time
                )
            )
        print_row(case, f"{size:,}", timing, peer_timing, f"{ratio:.2f}x", "; ".join(verdicts))
        half_time = timing.seconds


def compare_wide(bench: Bench, case: str, path: Path) -> None:
    rng, size = np.random.default_rng(bench.seed), bench.scale_size(100_000)
    if case == "200 attributes":
        pl.DataFrame(generate_noise_table(rng, size, 200)).write_csv(path)
    else:
        pl.DataFrame({f"p{n}": (rng.random(size) < 0.02).astype(np.int8) for n in range(500)}).write_csv(path)
    timing, peer_timing = bench.time_commands(
        [PYTHON, "-c", RULERANK_WIDE_SCRIPT, path], [PYTHON, "-c", POLARS_WIDE_SCRIPT, path]
    )
    if int(timing.output) != size:
        raise RuntimeError(f"read {timing.output.strip()} transactions, not {size}")
    print_row(case, f"{size:,}", timing, peer_timing, f"{timing.seconds / peer_timing.seconds:.2f}x")


def compare_table(bench: Bench, rscript_path: str, path: Path, target: str) -> None:
    """arules is given the columns, bins and thresholds that rulerank has to infer."""
    command = [RULERANK, "mine", path, "--target", target, "-o", "ours.parquet"]
    bench.time_commands(command)
    meta = json.loads(pq.read_metadata(bench.directory / "ours.parquet").metadata[b"rulerank"])
    lines = []
    for name, bins in meta["source"]["bins"].items():
        upper_edges = [edge + max(math.ulp(edge), 1e-9) for edge in bins.get("alone", [])]
        lines.append(",".join([name, *map(repr, sorted(bins.get("edges", []) + upper_edges))]))
    (bench.directory / "bins.txt").write_text("\n".join(lines) + "\n")
    stage = meta["stages"][0]
    limits = stage["min_count"], stage["options"]["min_confidence"], stage["options"]["max_length"]
    timing, peer_timing = bench.time_commands(
        command, [rscript_path, PEERS / "arules_table.R", path, target, *limits, "bins.txt"]
    )
    actual, expected = (
        pq.read_metadata(bench.directory / f"{tool}.parquet").num_rows for tool in ("ours", "theirs")
    )
    speedup = peer_timing.seconds / timing.seconds
    print_table_header("Mining a table", "Data", "Rules", "rulerank", "arules", "Speed", "Target")
    agreement = f"{actual:,}" + ("" if actual == expected else f" (arules: {expected:,})")
    print_row(
        f"{path.name} --target {target}",
        agreement,
        timing,
        peer_timing,
        f"{speedup:.1f}x",
        format_target_status("3x", speedup >= 3),
    )
