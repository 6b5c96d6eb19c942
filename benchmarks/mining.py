"""`mine` versus PyFIM: whole processes, from a basket file to Parquet."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.generators import generate_dense_baskets, generate_sparse_baskets, write_baskets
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

# The minimum speed-up, and the maximum memory as a fraction of the peer's.
TARGETS = {"sparse": (5, 1), "dense": (10, 1 / 3), "tiny": (1, None), "itemsets": (3, None)}
PUBLIC = [
    ("groceries.csv", "tiny", 10, "0.5"),
    ("retail.dat", "sparse", 9, "0.5"),
    ("T10I4D100K.dat", "sparse", 10, "0.5"),
    ("mushroom.dat", "dense", 813, "0.9"),
    ("chess.dat", "dense", 1758, "0.9"),
    ("retail.dat", "sparse", 6, "0.7"),
    ("mushroom.dat", "dense", 650, "0.99"),
    ("retail.dat", "itemsets", 5, "all"),
    ("T10I4D100K.dat", "itemsets", 5, "closed"),
    ("chess.dat", "itemsets", 1400, "closed"),
    ("chess.dat", "itemsets", 1200, "maximal"),
    ("mushroom.dat", "itemsets", 40, "free"),
]


def iter_cases(bench: Bench) -> Iterator[tuple[str, Path, str, int, str]]:
    for name, shape, count, confidence_or_kind in PUBLIC[:1] if bench.quick else PUBLIC:
        if (path := bench.find_dataset(name)) and bench.is_selected(name):
            yield name, path, shape, count, confidence_or_kind
    seed, size = bench.seed, bench.scale_size
    generated = [
        ("sparse", lambda: generate_sparse_baskets(seed, size(200_000), 5_000, 10), "sparse", 8, "0.5"),
        (
            "dense",
            lambda: generate_dense_baskets(seed, size(20_000), 24),
            "dense",
            size(2_200) + 60 * bench.quick,
            "0.9",
        ),
        (
            "very long baskets",
            lambda: generate_sparse_baskets(seed, size(10_000), 5_000, 300),
            "sparse",
            size(800) + 200 * bench.quick,
            "0.5",
        ),
        (
            "2 million rows",
            lambda: generate_sparse_baskets(seed, size(2_000_000), 20_000, 10),
            "sparse",
            30,
            "0.5",
        ),
    ]
    for name, generate, shape, count, confidence_or_kind in generated:
        if bench.is_selected(f"generated: {name}"):
            yield (
                f"generated: {name}",
                write_baskets(generate(), bench.directory / "data.dat"),
                shape,
                count,
                confidence_or_kind,
            )


def run(bench: Bench) -> None:
    if peer := install_peer("pyfim", "pyfim", "pyarrow"):
        print_table_header(
            "mine", "Data", "Count, confidence or kind", "Found", "rulerank", "PyFIM", "Speed", "Target"
        )
        for case in iter_cases(bench):
            compare_with_peer(bench, peer, *case)
    if bench.is_selected("limits"):
        measure_limits(bench)


def compare_with_peer(
    bench: Bench, peer: Path, name: str, path: Path, shape: str, count: int, confidence_or_kind: str
) -> None:
    options = ["--itemsets" if shape == "itemsets" else "--min-confidence", confidence_or_kind]
    timing, peer_timing = bench.time_commands(
        [RULERANK, "mine", path, "--min-count", count, *options, "--max-length", 100, "-o", "ours.parquet"],
        [peer, PEERS / "pyfim_mine.py", path, count, confidence_or_kind, 100, "theirs.parquet"],
    )
    actual, expected = (
        pq.read_metadata(bench.directory / f"{tool}.parquet").num_rows for tool in ("ours", "theirs")
    )
    speedup, (min_speedup, max_memory_ratio) = peer_timing.seconds / timing.seconds, TARGETS[shape]
    verdicts = [format_target_status(f"{min_speedup:.2g}x", speedup >= min_speedup)]
    if max_memory_ratio:
        verdicts.append(
            format_target_status(
                f"{max_memory_ratio:.2g} of its memory",
                timing.megabytes < max_memory_ratio * peer_timing.megabytes,
            )
        )
    agreement = f"{actual:,}" + ("" if actual == expected else f" (PyFIM: {expected:,})")
    print_row(
        name,
        f"{count}, {confidence_or_kind}",
        agreement,
        timing,
        peer_timing,
        f"{speedup:.1f}x",
        "; ".join(verdicts),
    )


def measure_limits(bench: Bench) -> None:
    print_table_header("Start-up and blow-ups", "Work", "rulerank", "Target")
    help_timing, python_timing = bench.time_commands([RULERANK, "--help"], [PYTHON, "-c", "pass"])
    overhead = help_timing.seconds - python_timing.seconds
    print_row(
        "`--help`, beyond bare Python", f"{overhead:.3f} s", format_target_status("0.1 s", overhead <= 0.1)
    )
    if bench.quick:
        return
    orders = write_baskets(
        generate_sparse_baskets(bench.seed, 156_000, 5_000, 10), bench.directory / "orders.dat"
    )
    with orders.open("a") as file:
        file.write((" ".join(map(str, range(0, 4000, 10))) + "\n") * 5)  # five bulk orders of 400 items
    for options in (["--max-length", 100], [], ["--max-length", 3, "--abort-above", 30_000_000]):
        (abort_timing,) = bench.time_commands(
            [RULERANK, "mine", orders, "--min-count", 5, *options], status=1
        )
        is_met = abort_timing.seconds <= 20 and abort_timing.megabytes <= 4096
        print_row(
            f"Stopping a blow-up {' '.join(map(str, options))}",
            abort_timing,
            format_target_status("20 s, 4 GB", is_met),
        )
