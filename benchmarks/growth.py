"""Every command and method on worst-case data shapes, at a base size and at ten times that.

Each is timed from the shell at both sizes, and through the Python API at the larger. The baseline is polars
reading the larger input.
"""

import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.generators import generate_dense_baskets, generate_sparse_baskets, write_baskets
from benchmarks.harness import PYTHON, RULERANK, Bench, print_row, print_table_header
from benchmarks.planted import generate_noise_table

LONG_OPTIONS = "--id-column basket --item-column item"
BASKET_COMMANDS = [
    "describe {data}",
    "mine {data} -o {rules}",
    "mine {data} --itemsets closed",
    "mine {data} --itemsets maximal",
    "mine {data} --itemsets free",
    "compress {data}",
    "compress {data} --method krimp",
    "find-exceptions {data}",
    "find-simpson {data}",
    "find-redescriptions {data} --left '*1'",
    "select-top-k {rules}",
    "select-top-k {rules} --by maxent",
    "filter {rules} --productive --non-redundant",
    "score {rules} --swap-samples 5",
    "mine {data} -k 100",
    "apply {rules} --data {data} --recommend 5",
]
LONG_ROW_COMMANDS = [
    f"mine {{data}} {LONG_OPTIONS} -o {{rules}}",
    f"mine {{data}} {LONG_OPTIONS} --itemsets high-utility --value price",
    "score {rules} --value price",
]
TABLE_COMMANDS = [
    "describe {data}",
    "mine {data} --target outcome -o {rules}",
    "select-top-k {rules}",
    "select-top-k {rules} --by see-and-know --knowledge beliefs.toml",
    "score {rules} --knowledge beliefs.toml --surprisingness",
    "find-exceptions {rules}",
    "find-exceptions {data} --target outcome",
    "find-simpson {data} --outcome outcome",
    "find-unexpected {data} --knowledge beliefs.toml",
    "find-unexpected {data} --knowledge beliefs.toml --method contradictions",
    "find-actions {data} --target outcome=no --flexible c1,c2,c3",
    "find-redescriptions {data} --left c0,c1,c2,c3,outcome",
    "find-redescriptions {data} --left c0,c1,c2,c3,outcome --by jaccard",
    "learn-rules {data} --target outcome",
    "compress {data}",
    "summarize {data}",
    "find-subgroups {data} --target outcome=yes",
    "explain-change {data} --target outcome=yes --period-column c1 --old-period a --new-period b",
    "report {data}",
    "find-invariants {data} -o {rules}",
    "check {rules} --data {data}",
]
RULE_COMMANDS = [
    "describe {data}",
    "score {data}",
    "score {data} --measure all",
    "score {data} --interval confidence,lift --correction holm",
    "filter {data} --keep 'conviction > 2'",
    "filter {data} --productive --significant",
    "filter {data} --non-redundant",
    "filter-by-templates {data} --exclude 'ANY+ => 0'",
    "select-top-k {data}",
    "select-top-k {data} --by lift,support --pareto",
    "find-exceptions {data}",
    "find-simpson {data}",
    "compare {data} {data}",
    "compare {data} {data} --exact",
    "report {data}",
]
POLARS_SCRIPT = """
import sys, polars as pl
path = sys.argv[1]
if path.endswith(".dat"):
    pl.read_lines(path).select(pl.col("line").str.split(" ").explode().cast(pl.Categorical))
else:
    (pl.read_csv if path.endswith(".csv") else pl.read_parquet)(path)
"""
# The same job through the API, with its options as click reads them. Imports are not counted.
API_SCRIPT = """
import sys, time, click, rulerank
from rulerank.cli.main import rulerank as program
name, *words = sys.argv[1:]
command = program.get_command(None, name)
parsed = command.make_context(name, words)
options = {k: v for k, v in parsed.params.items() if parsed.get_parameter_source(k).name == "COMMANDLINE"}
inputs = [options.pop(p.name) for p in command.params if isinstance(p, click.Argument) and p.name in options]
options.pop("output")
call = getattr(rulerank, name.replace("-", "_"))
start = time.perf_counter()
call(*(inputs[0] if isinstance(inputs[0], tuple) else inputs), **options)
print(time.perf_counter() - start)
"""


def make_basket_writer(
    size: int, items: int, mean_size: int, prefix: str = ""
) -> Callable[[Bench, int], Path]:
    def write_input(bench: Bench, scale: int) -> Path:
        pairs = generate_sparse_baskets(bench.seed, bench.scale_size(size * scale), items, mean_size)
        return write_baskets(
            pairs.with_columns(item=pl.format(prefix + "{}", "item")), bench.directory / f"{scale}.dat"
        )

    return write_input


def write_long_rows(bench: Bench, scale: int) -> Path:
    pairs = generate_sparse_baskets(bench.seed, bench.scale_size(50_000 * scale), 20_000, 10)
    pairs.with_columns(price=1 + pl.col("item") * 7919 % 50).write_csv(
        path := bench.directory / f"{scale}.csv"
    )
    return path


def make_table_writer(rows: int, columns: int) -> Callable[[Bench, int], Path]:
    """Noise, with a tenth of the columns numeric, and an outcome that follows a rule with an exception."""

    def write_input(bench: Bench, scale: int) -> Path:
        rng, size = np.random.default_rng(bench.seed), bench.scale_size(rows * scale)
        data = generate_noise_table(rng, size, columns - columns // 10)
        data |= {f"x{n}": rng.lognormal(3, 1, size).round(1) for n in range(columns // 10)}
        probability = np.where((data["c1"] == "a") & ((data["c2"] != "a") | (data["c3"] == "a")), 0.85, 0.2)
        data["outcome"] = np.where(rng.random(size) < probability, "yes", "no")
        pl.DataFrame(data).write_csv(path := bench.directory / f"{scale}.csv")
        return path

    return write_input


def write_many_rules(bench: Bench, scale: int) -> Path:
    attributes = (8 if scale == 1 else 10) if bench.quick else (17 if scale == 1 else 27)
    data = write_baskets(
        generate_dense_baskets(bench.seed, 5_000, attributes), bench.directory / f"{scale}.dat"
    )
    path = bench.directory / f"{scale}.parquet"
    bench.time_commands([RULERANK, "mine", data, "--min-count", 110, "--max-length", 5, "-o", path])
    return path


SHAPES = {
    "500,000 items": (make_basket_writer(30_000, 500_000, 10), BASKET_COMMANDS),
    "baskets of 100": (make_basket_writer(6_000, 20_000, 100), BASKET_COMMANDS),
    "long Unicode names": (make_basket_writer(30_000, 2_000, 10, "Größe-抹茶-" * 8), BASKET_COMMANDS),
    "long rows with prices": (write_long_rows, LONG_ROW_COMMANDS),
    "200 columns": (make_table_writer(10_000, 200), TABLE_COMMANDS),
    "20 columns": (make_table_writer(100_000, 20), TABLE_COMMANDS),
    "many rules": (write_many_rules, RULE_COMMANDS),
}


def run(bench: Bench) -> None:
    (bench.directory / "beliefs.toml").write_text('[[belief]]\nrule = "c1=a => outcome=yes"\n')
    for shape, (write_input, commands) in SHAPES.items():
        if bench.is_selected(shape):
            inputs = {scale: write_input(bench, scale) for scale in (1, 10)}
            (baseline,) = bench.time_commands([PYTHON, "-c", POLARS_SCRIPT, inputs[10]])
            sizes = " and ".join(f"{path.stat().st_size / 1e6:.3g}" for path in inputs.values())
            title = f"{shape}: {sizes} MB, of which polars reads the larger in {baseline}"
            print_table_header(title, "Command", "Usual", "Tenfold", "Growth", "Tenfold, in Python")
            for command in commands:
                print_row(
                    f"`{command.replace('{', '').replace('}', '').split(' -o ')[0]}`",
                    *time_command(bench, command, inputs),
                )


def time_command(bench: Bench, command: str, inputs: dict[int, Path]) -> list[object]:
    command += "" if " -o " in command else " -o out"
    lines = [shlex.split(command.format(data=path, rules=f"rules-{scale}")) for scale, path in inputs.items()]
    try:
        base_timing, tenfold_timing, api_timing = bench.time_commands(
            *([RULERANK, *line] for line in lines), [PYTHON, "-c", API_SCRIPT, *lines[1]]
        )
    except RuntimeError as error:
        error_line = next((line for line in str(error).splitlines() if line.startswith("Error: ")), None)
        if error_line is None or "Unexpected" in error_line:
            raise
        return [error_line, "", "", ""]
    return [
        base_timing,
        tenfold_timing,
        f"{tenfold_timing.seconds / base_timing.seconds:.1f}",
        f"{float(api_timing.output):.3g} s",
    ]
