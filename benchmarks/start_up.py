"""Every command on the sample data, versus a process that only imports polars and numpy."""

import shlex
from pathlib import Path

from benchmarks.harness import PYTHON, RULERANK, Bench, format_target_status, print_row, print_table_header

SAMPLES = Path(__file__).parent.parent / "sample_data"
SAMPLE_COMMANDS = [
    "mine {0}/baskets.csv",
    "mine {0}/titanic.csv --target survived",
    "score rules.parquet",
    "filter rules.parquet --productive --keep 'lift > 1'",
    "filter-by-templates rules.parquet --include 'ANY+ => survived'",
    "select-top-k rules.parquet",
    "find-exceptions {0}/titanic.csv",
    "find-simpson {0}/admissions.csv",
    "find-unexpected {0}/titanic.csv --knowledge {0}/titanic.toml",
    "find-actions {0}/churn.csv --target churn=no --flexible plan,contract",
    "find-redescriptions {0}/titanic.csv --left sex,class --right survived,age",
    "learn-rules {0}/loans.csv --target risk",
    "compress {0}/baskets.csv",
    "summarize {0}/titanic.csv",
    "learn-interest rules.parquet --ratings {0}/titanic_ratings.csv",
    "describe {0}/titanic.csv",
    "show rules.parquet",
    "report rules.parquet",
    "compare rules.parquet rules.parquet",
    "measures",
]


def run(bench: Bench) -> None:
    bench.time_commands(
        [RULERANK, "mine", SAMPLES / "titanic.csv", "--target", "survived", "-o", "rules.parquet"]
    )
    commands = [
        [RULERANK, *(word.format(SAMPLES) for word in shlex.split(line)), "-o", "out"]
        for line in SAMPLE_COMMANDS
    ]
    import_timing, *timings = bench.time_commands([PYTHON, "-c", "import polars, numpy"], *commands)
    print_table_header(
        f"On the sample data, versus importing polars and numpy ({import_timing})",
        "Command",
        "Time",
        "Ratio",
        "Target",
    )
    for line, timing in zip(SAMPLE_COMMANDS, timings, strict=True):
        ratio = timing.seconds / import_timing.seconds
        print_row(
            " ".join(line.split()[:2]).replace("{0}/", ""),
            timing,
            f"{ratio:.2f}",
            format_target_status("at most 2", ratio <= 2),
        )
