"""Beyond memory: 100 million rows, 30 million rules, and `--cluster local` versus Spark. Needs GNU time."""

from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from benchmarks.generators import generate_dense_baskets, generate_sparse_baskets, write_baskets
from benchmarks.harness import (
    PEERS,
    RULERANK,
    Bench,
    format_target_status,
    install_peer,
    print_row,
    print_table_header,
)

BASKETS_PER_FILE = 500_000
LONG_OPTIONS = ["--id-column", "basket", "--item-column", "item"]


def run(bench: Bench) -> None:
    for name, case in (
        ("rows", measure_many_rows),
        ("rules", measure_many_rules),
        ("spark", compare_with_spark),
        ("shuffle", measure_shuffle),
    ):
        if bench.is_selected(name):
            case(bench)


def measure_command(bench: Bench, *command: object) -> tuple[float, float]:
    """Seconds, and peak megabytes by /usr/bin/time."""
    peak = bench.directory / "peak"
    (timing,) = bench.time_commands(["/usr/bin/time", "-f", "%M", "-o", peak, *command])
    return timing.seconds, int(peak.read_text()) * 1024 / 1e6


def count_rows(path: Path) -> int:
    return pq.read_metadata(path).num_rows


def write_long_directory(bench: Bench, baskets: int) -> tuple[Path, int]:
    """Ten rows a basket, of 100,000 items. A tenth of each file's rows belong to another file's baskets."""
    directory, size = bench.directory / f"long-{baskets}", min(bench.scale_size(BASKETS_PER_FILE), baskets)
    if not directory.exists():
        directory.mkdir()
        pairs = generate_sparse_baskets(bench.seed, baskets, 100_000, 10)
        files = (pl.col("basket") // size + (pl.int_range(pl.len()) % 10 == 0)) % (baskets // size)
        for (number,), part in pairs.with_columns(file=files).partition_by("file", as_dict=True).items():
            part.drop("file").sort("basket").write_parquet(directory / f"{number:03}.parquet")
    return directory, sum(map(count_rows, directory.iterdir()))


def measure_many_rows(bench: Bench) -> None:
    print_table_header("Long rows under --memory-limit 2GB", "Rows", "Rules", "Seconds", "Peak MB", "Target")
    output, previous_seconds = bench.directory / "rules.parquet", None
    limit = "40MB" if bench.quick else "2GB"
    for baskets in map(bench.scale_size, (1_000_000, 10_000_000)):
        directory, rows = write_long_directory(bench, baskets)
        options = [*LONG_OPTIONS, "--min-support", "0.0001", "--memory-limit", limit, "-o", output]
        seconds, peak = measure_command(bench, RULERANK, "mine", directory, *options)
        targets = [format_target_status("within 2 GB", peak <= 2000)]
        if previous_seconds:
            targets.append(
                format_target_status(
                    f"{seconds / previous_seconds:.1f} times the time, at most 12",
                    seconds <= 12 * previous_seconds,
                )
            )
        print_row(
            f"{rows:,}", f"{count_rows(output):,}", f"{seconds:.3g}", f"{peak:,.0f}", "; ".join(targets)
        )
        previous_seconds = seconds


def measure_many_rules(bench: Bench) -> None:
    data = write_baskets(
        generate_dense_baskets(bench.seed, 5_000, 12 if bench.quick else 44), bench.directory / "dense.dat"
    )
    stages = {
        "mine": [data, "--min-count", "110", "--max-length", "5", "-o", "mined.parquet"],
        "score": ["mined.parquet", "-o", "scored.parquet"],
        "select-top-k --by lift": ["scored.parquet", "-o", "best.parquet"],
        "select-top-k": ["scored.parquet", "-o", "best.parquet"],
    }
    print_table_header("Many rules", "Stage", "Rules", "Seconds", "Peak MB", "Target")
    durations = {}
    for stage, options in stages.items():
        seconds, peak = measure_command(bench, RULERANK, *stage.split(), *options)
        durations[stage] = seconds
        rules = count_rows(bench.directory / "mined.parquet")
        target = format_target_status("30 million within 1 GB", rules >= 30e6 and peak <= 1000)
        if stage == "select-top-k":
            target += "; " + format_target_status("1x mine", seconds <= durations["mine"])
        print_row(stage, f"{rules:,}", f"{seconds:.3g}", f"{peak:,.0f}", target)


def compare_with_spark(bench: Bench) -> None:
    if not (python := install_peer("spark", "pyspark", "numpy")):
        return
    baskets_path = write_baskets(
        generate_sparse_baskets(bench.seed, bench.scale_size(1_000_000), 20_000, 10),
        bench.directory / "m.dat",
    )
    cases = [("a million baskets", baskets_path, 20, 5)]
    if not bench.quick and (path := bench.find_dataset("T10I4D100K.dat")):
        cases.insert(0, (path.name, path, 10, 10))
    print_table_header(
        "--cluster local versus Spark's FPGrowth", "Data", "Rules", "rulerank", "Spark", "Target"
    )
    for name, path, count, factor in cases:
        limits = ["--min-count", count, "--min-confidence", "0.5", "--max-length", "1000"]
        timing, peer_timing = bench.time_commands(
            [RULERANK, "mine", path, *limits, "--cluster", "local", "-o", "rules.parquet"],
            [python, PEERS / "spark_fpgrowth.py", path, count, "0.5", "spark-rules"],
        )
        rules, ratio = count_rows(bench.directory / "rules.parquet"), peer_timing.seconds / timing.seconds
        if rules != int(peer_timing.output.split()[-1]):
            raise RuntimeError(f"On {name}, rulerank found {rules} rules and Spark {peer_timing.output}")
        target = format_target_status(f"{ratio:.1f} times as fast, at least {factor}", ratio >= factor)
        print_row(name, f"{rules:,}", f"{timing.seconds:.3g} s", f"{peer_timing.seconds:.3g} s", target)


def measure_shuffle(bench: Bench) -> None:
    """Output sizes of each kind of task for each worker count: an upper bound on network traffic."""
    from rulerank import mine
    from rulerank.execution.resources import current_resources, using_resources

    directory, rows = write_long_directory(bench, bench.scale_size(1_000_000))
    print_table_header(
        f"Task results for {rows:,} long rows", "Worker threads", "Task", "Tasks", "MB in all", "Largest MB"
    )
    for slots in (2, 16):
        sizes: dict[str, list[int]] = {}
        with using_resources("1GB" if not bench.quick else "20MB"):
            runner = current_resources.get().runner
            runner.slots = slots
            runner.keep, runner.split = (
                wrap_with_size_recorder(runner.keep, 0, sizes),
                wrap_with_size_recorder(runner.split, 1, sizes),
            )
            mine(directory, id_column="basket", item_column="item", min_support=0.0001)
        for task, task_sizes in sizes.items():
            print_row(
                slots,
                task.strip("_"),
                len(task_sizes),
                f"{sum(task_sizes) / 1e6:,.0f}",
                f"{max(task_sizes) / 1e6:,.1f}",
            )


def wrap_with_size_recorder(submit, task_index: int, sizes: dict[str, list[int]]):
    def record(*arguments):
        result = submit(*arguments)
        handles = result if isinstance(result, list) else [result]
        if handles[0].written:
            handles[0].written.result()
        sizes.setdefault(arguments[task_index].__name__, []).append(
            sum(h.path.stat().st_size for h in handles)
        )
        return result

    return record
