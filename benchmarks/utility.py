"""`mine --itemsets high-utility` versus rusket and PAMI: whole processes, from long CSV rows to Parquet.

The peers have no top k, so they are given the k-th utility, which rulerank has to find for itself.
"""

import numpy as np
import polars as pl

from benchmarks.generators import generate_sparse_baskets
from benchmarks.harness import (
    PEERS,
    RULERANK,
    Bench,
    format_target_status,
    install_peer,
    print_row,
    print_table_header,
)

LONG_OPTIONS = ["--id-column", "invoice", "--item-column", "product"]
VALUE_OPTIONS = ["--value", "quantity * price"]
PEER_TIMEOUT = 90  # seconds that a peer may take, unless --timeout is less


def generate_sales(seed: int, rows: int, products: int, mean_size: int) -> pl.DataFrame:
    """Prices are whole cents and there are no returns, as PAMI needs."""
    rng = np.random.default_rng(seed)
    pairs = (
        generate_sparse_baskets(seed, 2 * rows // mean_size, products, mean_size)
        .unique()
        .sort(pl.all())
        .head(rows)
    )
    prices = np.ceil(rng.lognormal(6, 1, products)).astype(int)
    return pairs.rename({"basket": "invoice", "item": "product"}).with_columns(
        quantity=rng.geometric(0.5, len(pairs)), price=prices[pairs["item"]]
    )


def run(bench: Bench) -> None:
    pythons = {
        "rusket": install_peer("rusket", "rusket", "polars", "pandas", "pyarrow"),
        "PAMI": install_peer("pami", "pami", "polars"),
    }
    peers = {name: python for name, python in pythons.items() if python}
    rows = bench.scale_size(1_000_000)
    print_table_header(
        f"High-utility itemsets in {rows:,} long rows", "Data", "k", "rulerank", *peers, "Speed", "Target"
    )
    cases = [(5_000, 10, 100), (5_000, 10, 5_000), (500, 25, 100)]
    for products, mean_size, k in cases[:1] if bench.quick else cases:
        if bench.is_selected(name := f"{products:,} products, {mean_size} an invoice"):
            generate_sales(bench.seed, rows, products, mean_size).write_csv(bench.directory / "sales.csv")
            compare_with_peers(bench, peers, name, k, with_pami=(products, mean_size, k) == cases[0])
    if bench.is_selected("score"):
        measure_scoring(bench, rows)


def compare_with_peers(bench: Bench, peers: dict, name: str, k: int, with_pami: bool) -> None:
    """PAMI takes over a minute on the easiest case, so it runs only on that one."""
    timeout = min(bench.timeout, PEER_TIMEOUT)
    mine = [
        RULERANK,
        "mine",
        "sales.csv",
        *LONG_OPTIONS,
        *VALUE_OPTIONS,
        "--itemsets",
        "high-utility",
        "-k",
        k,
    ]
    (timing,) = bench.time_commands([*mine, "-o", "ours.parquet"])
    expected = read_utilities(bench, "ours")
    cells, seconds = [], []
    for peer, python in peers.items():
        if peer == "PAMI" and not with_pami:
            cells.append("not run")
            continue
        script = PEERS / f"{peer.lower()}_utility.py"
        try:
            (peer_timing,) = bench.time_commands(
                ["timeout", timeout, python, script, "sales.csv", expected[-1], 4, "peer.parquet"]
            )
        except RuntimeError as error:
            if not str(error).endswith(" 124"):  # the status of `timeout`
                raise
            cells.append(f"stopped after {timeout} s")
            seconds.append(timeout)
        else:
            cells.append(
                f"{peer_timing}"
                + ("" if read_utilities(bench, "peer")[:k] == expected else " (OTHER RESULTS)")
            )
            seconds.append(peer_timing.seconds)
    speedup = min(seconds, default=np.nan) / timing.seconds
    print_row(
        name,
        f"{k:,}",
        timing,
        *cells,
        f"{speedup:.1f}x",
        format_target_status("2x", speedup >= 2) if seconds else "no peer",
    )


def read_utilities(bench: Bench, tool: str) -> list[float]:
    return sorted(pl.read_parquet(bench.directory / f"{tool}.parquet")["utility"], reverse=True)


def measure_scoring(bench: Bench, rows: int) -> None:
    print_table_header("score --value, versus the mining of the same rules", "Rules", "score", "mine")
    generate_sales(bench.seed, rows, 5_000, 10).write_csv(bench.directory / "sales.csv")
    mine_timing, score_timing = bench.time_commands(
        [RULERANK, "mine", "sales.csv", *LONG_OPTIONS, "--min-count", 5, "-o", "rules.parquet"],
        [RULERANK, "score", "rules.parquet", *VALUE_OPTIONS, "-o", "scored.parquet"],
    )
    print_row(
        f"{pl.scan_parquet(bench.directory / 'rules.parquet').select(pl.len()).collect().item():,}",
        score_timing,
        mine_timing,
    )
