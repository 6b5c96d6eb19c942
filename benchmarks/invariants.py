"""Invariants: the corruption trial, the speed and memory of `check`, and discovery beside Desbordante."""

import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl

import rulerank
from benchmarks.datasets import fetch_table
from benchmarks.harness import (
    PYTHON,
    Bench,
    format_target_status,
    install_peer,
    print_row,
    print_table_header,
)
from rulerank.ingest.load import load_dataset
from rulerank.structure.discovery import find_structure

# Columns that follow from others by their definition.
DEPENDENT_COLUMNS = {
    "adult": ["education-num", "education"],
    "nycflights13/flights": ["hour", "distance", "carrier"],
    "modeldata/wa_churn": ["phone_service"],
    "modeldata/mlc_churn": ["total_day_charge", "total_intl_charge"],
    "modeldata/attrition": ["PerformanceRating"],
    "ISLR/OJ": ["SalePriceCH", "PriceDiff"],
    "gapminder/gapminder": ["continent"],
    "ggplot2/txhousing": ["date"],
    "ISLR/Wage": ["logwage"],
    "modeldata/ames": [],  # for the clean halves only
    "modeldata/lending_club": [],
}
# Tables that had no part in choosing the methods or their constants.
HELD_OUT_COLUMNS = {
    "dslabs/gapminder": ["continent", "region"],
    "dslabs/us_contagious_diseases": ["population"],
    "mosaicData/Births": ["wday", "month"],
    "nycflights13/weather": ["hour"],
    "wooldridge/card": ["expersq"],
    "wooldridge/bwght": ["packs", "bwghtlbs"],
    "wooldridge/airfare": ["y98", "ldist"],
}
CORRUPTED_SHARE = 0.002
MAX_TRIAL_ROWS = 60_000
PEER_TIMEOUT = 40
RULERANK = [PYTHON, "-m", "rulerank"]


def run(bench: Bench) -> None:
    for label, columns in (("corruption", DEPENDENT_COLUMNS), ("held-out", HELD_OUT_COLUMNS)):
        if bench.is_selected(label):
            measure_corruption(bench, label, columns)
    if bench.is_selected("structure"):
        measure_structure(bench)
    if bench.is_selected("check"):
        measure_check(bench)
    if bench.is_selected("discovery"):
        measure_discovery(bench)


def corrupt_column(frame: pl.DataFrame, name: str, rng: np.random.Generator) -> tuple[pl.DataFrame, set[int]]:
    """Give some rows another row's different value. Return the frame and their row numbers."""
    column = frame[name]
    filled = column.is_not_null().arg_true().to_numpy()
    rows = np.sort(rng.choice(filled, max(round(CORRUPTED_SHARE * len(frame)), 1), replace=False))
    donors = (
        column.drop_nulls().sample(2_000, with_replacement=True, seed=int(rng.integers(1 << 30))).to_list()
    )
    values = [next(v for v in rng.permutation(np.array(donors, object)) if v != column[int(r)]) for r in rows]
    return frame.with_columns(column.clone().scatter(rows, values)), {int(row) + 1 for row in rows}


def measure_corruption(bench: Bench, label: str, columns: dict[str, list[str]]) -> None:
    title = (
        f"Learn on a random half; check the other, clean and with {CORRUPTED_SHARE:.1%} of a column corrupted"
    )
    print_table_header(
        f"{title} ({label})", "table", "invariants", "clean passes", "gate fails", "named", "truly corrupted"
    )
    rng, run_count, totals = np.random.default_rng(bench.seed), 1 if bench.quick else 2 + 2 * bench.runs, []
    for name in columns:
        if not (path := bench.find_dataset("adult.csv") if name == "adult" else fetch_table(name)):
            continue
        frame = pl.read_csv(path, infer_schema_length=20_000)
        counts = np.zeros(7, int)  # passes, runs, failures, corrupted runs, found, corrupted and named rows
        for _ in range(run_count):
            rows = rng.permutation(len(frame))[: 2_000 if bench.quick else MAX_TRIAL_ROWS]
            old, new = frame[np.sort(rows[::2])], frame[np.sort(rows[1::2])]
            invariants = rulerank.find_invariants(old)
            counts[:2] += has_passed(rulerank.check(invariants, data=new)), 1
            for column in columns[name]:
                corrupted, expected = corrupt_column(new, column, rng)
                violations = rulerank.check(invariants, data=corrupted)
                named = set(violations["row"])
                counts[2:] += not has_passed(violations), 1, len(named & expected), len(expected), len(named)
        totals.append(counts)
        print_row(name, len(invariants), *format_ratios(counts))
    print_row("all", "", *format_ratios(total := np.sum(totals, axis=0)))
    print()
    print(format_target_status("95% of corrupted rows named", total[4] >= 0.95 * total[5]))
    print(format_target_status("90% of named rows corrupted", total[4] >= 0.9 * total[6]))
    print(format_target_status("a clean half passes in 95% of runs", total[0] >= 0.95 * total[1]))


def has_passed(violations: rulerank.Rules) -> bool:
    return violations.metadata["stages"][-1]["passed"]


def format_ratios(counts: np.ndarray) -> list[str]:
    return [f"{counts[a]:,} of {counts[b]:,}" for a, b in ((0, 1), (2, 3), (4, 5), (4, 6))]


def measure_structure(bench: Bench) -> None:
    print_table_header("Dependencies for the default list", "table", "entries", "CPU time", "target")
    cases = [(bench.find_dataset("adult.csv"), 60)]
    for path, target in [
        *cases,
        *((fetch_table(n), 150) for n in ("nycflights13/flights", "modeldata/ames")),
    ]:
        if path:
            dataset, start = load_dataset(path, {}), time.process_time()
            entry_count = len(find_structure(dataset).dependencies)
            elapsed = 1000 * (time.process_time() - start)
            print_row(
                path.stem,
                entry_count,
                f"{elapsed:.0f} ms",
                format_target_status(f"{target} ms", elapsed < target),
            )


def measure_check(bench: Bench) -> None:
    print_table_header("`check` on copies of flights", "file", "check", "polars.read_csv", "ratio", "targets")
    source = fetch_table("nycflights13/flights")
    rulerank.find_invariants(source).save(bench.directory / "invariants.parquet")
    header, body = source.read_bytes().split(b"\n", 1)
    for copy_count in (1,) if bench.quick else (1, 20):
        with (path := bench.directory / "copies.csv").open("wb") as file:
            file.writelines([header, b"\n", *[body] * copy_count])
        ours, peer = bench.time_commands(
            [*RULERANK, "check", "invariants.parquet", "--data", path, "-o", "violations.csv"],
            [PYTHON, "-c", "import polars; polars.read_csv('copies.csv')"],
        )
        ratio = ours.seconds / peer.seconds
        targets = format_target_status("2x", ratio <= 2), format_target_status("500 MB", ours.megabytes < 500)
        print_row(f"{path.stat().st_size / 1e6:.0f} MB", ours, peer, f"{ratio:.1f}", "; ".join(targets))


def measure_discovery(bench: Bench) -> None:
    if not (python := install_peer("desbordante", "desbordante")):
        return
    print_table_header(
        "Discovery with up to two key columns", "table", "rulerank", "Desbordante", "ratio", "target"
    )
    script = Path(__file__).parent / "peers" / "desbordante_tane.py"
    cases = [(bench.find_dataset("adult.csv"), 2), (fetch_table("nycflights13/flights"), 10)]
    for path, target in cases[: 1 if bench.quick else 2]:
        if not path:
            continue
        (ours,) = bench.time_commands([*RULERANK, "find-invariants", path, "-o", "invariants.parquet"])
        start = time.perf_counter()
        try:
            process = subprocess.run(
                [python, script, path], capture_output=True, check=True, timeout=PEER_TIMEOUT
            )
            outcome, bound = f"{int(process.stdout)} dependencies", ""
        except subprocess.TimeoutExpired:
            outcome, bound = "stopped", "over "
        ratio = (seconds := time.perf_counter() - start) / ours.seconds
        status = format_target_status(f"{target}x", ratio >= target)
        print_row(path.stem, ours, f"{bound}{seconds:.3g} s, {outcome}", f"{bound}{ratio:.1f}", status)
