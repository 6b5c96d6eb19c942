"""The default pipeline on real data, versus polars reading the file."""

import shlex

from benchmarks.datasets import fetch_table, load_complete_journey
from benchmarks.harness import PYTHON, RULERANK, Bench, format_target_status, print_row, print_table_header
from benchmarks.reading import POLARS_WIDE_SCRIPT


def run(bench: Bench) -> None:
    purchases = load_complete_journey().select("basket_id", "household_id", "product_id")
    purchases.head(bench.scale_size(len(purchases))).write_csv(bench.directory / "purchases.csv")
    cases = {
        "flights": [str(fetch_table("nycflights13/flights"))],
        "Complete Journey": ["purchases.csv", "--id-column", "basket_id", "--item-column", "product_id"],
    }
    print_table_header("mine | select-top-k", "Data", "Pipeline", "mine alone", "polars", "Ratio", "Target")
    for name in filter(bench.is_selected, cases):
        mine = [RULERANK, "mine", *cases[name]]
        pipeline, mining, peer = bench.time_commands(
            f"{shlex.join(mine)} | {shlex.join([RULERANK, 'select-top-k', '-o', 'list.parquet'])}",
            [*mine, "-o", "rules.parquet"],
            [PYTHON, "-c", POLARS_WIDE_SCRIPT, cases[name][0]],
        )
        ratio = pipeline.seconds / peer.seconds
        print_row(name, pipeline, mining, peer, f"{ratio:.1f}x", format_target_status("4x", ratio <= 4))
