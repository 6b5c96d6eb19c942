"""`learn-rules`, cross-validated, versus unconstrained lists and wittgenstein's RIPPER."""

from statistics import mean

import numpy as np
import polars as pl

from benchmarks.harness import (
    PEERS,
    RULERANK,
    Bench,
    format_target_status,
    install_peer,
    print_row,
    print_table_header,
)
from rulerank import apply_rules
from rulerank.inputs.rules import open_rules

BIASES = ("selection", "preference", "none")


def generate_table(seed: int, rows: int) -> pl.DataFrame:
    """Synthetic: the outcome follows four of eight numbers and one of two words, with noise."""
    rng = np.random.default_rng(seed)
    numbers, categories = rng.integers(0, 100, (8, rows)), rng.choice(list("abcde"), (2, rows))
    risky = (numbers[0] > 70) & (numbers[1] < 50) | (numbers[2] + numbers[3] > 140) & (categories[0] < "c")
    columns = {f"number{index}": values for index, values in enumerate(numbers)}
    columns |= {f"word{index}": values for index, values in enumerate(categories)}
    return pl.DataFrame(columns | {"outcome": np.where(risky ^ (rng.random(rows) < 0.08), "bad", "good")})


def run(bench: Bench) -> None:
    if adult := bench.find_dataset("adult.csv"):
        name, target, data = "adult.csv", "income", pl.read_csv(adult).drop_nulls("income")
    else:
        name, target, data = "generated", "outcome", generate_table(bench.seed, 30_000)
    data = data.sample(bench.scale_size(len(data)), shuffle=True, seed=bench.seed)
    folds = 2 if bench.quick else 5
    ripper = install_peer("wittgenstein", "wittgenstein", "pandas", "scikit-learn")
    results: dict[str, list[tuple]] = {method: [] for method in (*BIASES, "RIPPER")}
    for fold in range(folds):
        is_test_row = np.arange(len(data)) % folds == fold
        data.filter(~is_test_row).write_csv(bench.directory / "train.csv")
        data.filter(is_test_row).write_csv(bench.directory / "test.csv")
        for bias in BIASES:
            options = ["--target", target, "--bias", bias, "--holdout", 0, "-o", "list.parquet"]
            (timing,) = bench.time_commands([RULERANK, "learn-rules", "train.csv", *options])
            predictions = apply_rules(bench.directory / "test.csv", bench.directory / "list.parquet")
            predicted = predictions["prediction"]
            stage = open_rules(bench.directory / "list.parquet").meta.stages[-1].results
            accuracy = (predicted == data.filter(is_test_row)[target]).mean()
            results[bias].append((accuracy, stage["length"] - 1, timing.seconds, stage["violations"]))
        if ripper:
            (timing,) = bench.time_commands([ripper, PEERS / "ripper.py", "train.csv", "test.csv", target])
            accuracy, rules, test_seconds = map(float, timing.output.split()[-3:])
            results["RIPPER"].append((accuracy, rules, timing.seconds - test_seconds))

    means = {
        method: list(map(mean, zip(*values, strict=True))) for method, values in results.items() if values
    }
    title = f"learn-rules on {name}, {len(data):,} rows, means of {folds} folds"
    print_table_header(title, "Method", "Accuracy", "Rules", "Time to learn", "Violations", "Target")
    selection_means = means["selection"]
    for method, (accuracy, rules, seconds, *violations) in means.items():
        targets = (
            [format_target_status("no violation", not selection_means[3])] if method == "selection" else []
        )
        if method in ("none", "RIPPER"):
            targets.append(
                format_target_status("selection is within a point", selection_means[0] >= accuracy - 0.01)
            )
        if method == "RIPPER":
            targets.append(
                format_target_status(
                    f"10x faster ({seconds / selection_means[2]:.1f}x)", seconds >= 10 * selection_means[2]
                )
            )
        label = f"--bias {method}" if method in BIASES else "wittgenstein RIPPER"
        violation_cell = f"{violations[0]:.1f}" if violations else ""
        print_row(
            label, f"{accuracy:.2%}", f"{rules:.1f}", f"{seconds:.3g} s", violation_cell, "; ".join(targets)
        )
