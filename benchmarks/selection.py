"""The stages that choose among rules, versus a plain rewrite of the file and versus arules."""

import shlex
from pathlib import Path

import polars as pl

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
from benchmarks.scoring import REWRITE_SCRIPT, iter_cases

MAX_RULES_FOR_IS_REDUNDANT = 1_000_000  # rules; its time and memory grow with their square


def run(bench: Bench) -> None:
    rscript_path = find_rscript()
    print_table_header("Selection", "Data", "Work", "rulerank", "Baseline", "Its figures", "Speed", "Target")
    for name, path, count, confidence in iter_cases(bench):
        mine = [
            RULERANK,
            "mine",
            path,
            "--min-count",
            count,
            "--min-confidence",
            confidence,
            "--max-length",
            100,
        ]
        bench.time_commands([*mine, "-o", "rules.parquet"])
        compare_with_rewrite(bench, name)
        if rscript_path:
            compare_with_arules(
                bench, name, mine, [rscript_path, PEERS / "arules_rank.R", path, count, confidence]
            )


def build_command(*arguments: object) -> list:
    return [RULERANK, arguments[0], "rules.parquet", *arguments[1:], "-o", "out.parquet"]


def compare_with_rewrite(bench: Bench, name: str) -> None:
    consequents = pl.read_parquet(bench.directory / "rules.parquet", columns=["consequent"])[
        "consequent"
    ].list.first()
    first, second = consequents.value_counts(sort=True)["consequent"][:2]
    commands = {
        "`select-top-k`": build_command("select-top-k"),
        "`select-top-k --by lift`": build_command("select-top-k", "--by", "lift"),
        "`filter-by-templates`": build_command(
            "filter-by-templates",
            "--include",
            "ANY+ => ANY",
            "--exclude",
            f"{first}, ANY* => ANY",
            "--exclude",
            f"ANY+ => {second}",
        ),
        "`filter --keep`": build_command("filter", "--keep", "lift > 1.2 and conviction > 2"),
    }
    rewrite_timing, *timings = bench.time_commands([PYTHON, "-c", REWRITE_SCRIPT], *commands.values())
    for label, timing in zip(commands, timings, strict=True):
        speedup = rewrite_timing.seconds / timing.seconds
        print_row(
            name,
            label,
            timing,
            "polars rewrite",
            rewrite_timing,
            f"{speedup:.2f}x",
            format_target_status("0.5x", speedup >= 0.5),
        )


def compare_with_arules(bench: Bench, name: str, mine: list[object], arules: list[str | Path]) -> None:
    pipeline = f"{shlex.join(map(str, mine))} | {RULERANK} score | {RULERANK} select-top-k -o out.parquet"
    timing, peer_timing = bench.time_commands(pipeline, [*arules, "pipeline"])
    speedup = peer_timing.seconds / timing.seconds
    print_row(
        name,
        "mine, score, select",
        timing,
        "arules",
        peer_timing,
        f"{speedup:.1f}x",
        format_target_status("5x", speedup >= 5),
    )
    (timing,) = bench.time_commands(build_command("filter", "--productive"))
    if (
        pl.scan_parquet(bench.directory / "rules.parquet").select(pl.len()).collect().item()
        > MAX_RULES_FOR_IS_REDUNDANT
    ):
        print_row(name, "`filter --productive`", timing, "not run", "", "", "")
        return
    seconds = float(bench.time_commands([*arules, "redundant"])[0].output)
    speedup = seconds / timing.seconds
    print_row(
        name,
        "`filter --productive`",
        timing,
        "`is.redundant` alone",
        f"{seconds:.3g} s",
        f"{speedup:.1f}x",
        format_target_status("10x", speedup >= 10),
    )
