"""A real scheduler and two worker processes, on loopback; and the failures of spilling, through the program."""

import io
import logging
import os
import resource
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from scale_cases import TABLE_CASES, assert_same_result, write_table
from stages import mine, score, select_top_k

from rulerank import apply, check, explain_change, find_invariants, find_simpson, learn_rules, summarize
from rulerank.errors import InputError
from rulerank.execution.resources import using_resources
from rulerank.rulefile.write import write_rules
from rulerank.runtime import progress_listener

distributed = pytest.importorskip("distributed")

LONG = {"id_column": "order", "item_column": "item", "min_count": 20}
OPTIONS = ["--id-column", "order", "--item-column", "item", "--min-count", "20"]


def written(file):
    stream = io.BytesIO()
    write_rules(file, stream)
    return stream.getvalue()


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    """Every basket is spread over the files, and item 0 is in nearly all."""
    directory, rng = tmp_path_factory.mktemp("sales"), np.random.default_rng(0)
    for day in range(3):
        order = rng.integers(3000, size=9000)
        item = np.where(rng.random(9000) < 0.3, 0, order % 20 + rng.geometric(0.4, 9000))
        pl.DataFrame({"order": order, "item": item}).write_csv(directory / f"{day}.csv")
    return directory


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table"))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            local_directory=str(tmp_path_factory.mktemp("dask")),
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False},
            **loopback,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("options", [{}, {"itemsets": "closed"}, {"target": "5"}], ids=str)
def test_same_bytes(client, sales, options):
    expected = mine(sales, **LONG, **options)
    assert len(expected) > 10
    with using_resources(cluster=client.scheduler.address):
        assert written(mine(sales, **LONG, **options)) == written(expected)


def test_later_stages(client, sales):
    rules = mine(sales, **LONG)

    def later():
        return written(select_top_k(rules, k=3)), written(score(rules, data=sales / "0.csv"))

    expected = later()
    with using_resources(cluster=client.scheduler.address):
        assert later() == expected


def test_invariants_and_violations(client, tmp_path):
    table = pl.read_csv(write_table(tmp_path)).with_columns(total=pl.col("age") + pl.col("spend"))
    table.write_csv(tmp_path / "old.csv")
    table.with_columns(pl.col("total") + (pl.row_index() % 1500 == 7)).write_csv(tmp_path / "new.csv")

    def learn_and_check():
        invariants = find_invariants(tmp_path / "old.csv")
        return invariants.to_dicts(), check(invariants, data=tmp_path / "new.csv").to_dicts()

    expected = learn_and_check()
    assert all(expected)
    with using_resources("12MB", client.scheduler.address):
        assert learn_and_check() == expected


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (find_simpson, {"cause": "age", "outcome": "spend", "all": True}),
        (summarize, {"value": "spend * 2", "group_by": "severity,cured"}),
        (explain_change, {"target": "cured=yes", "period_column": "year", "k": 1, "max_length": 2}),
    ],
    ids=["find_simpson", "summarize", "explain_change"],
)
def test_table_commands(client, table_path, command, options):
    with using_resources("40MB", client.scheduler.address):
        actual = command(table_path, entity_column="none", **options)
    assert_same_result(actual, command(table_path, entity_column="none", **options))


@pytest.mark.parametrize("kind", ["table", "rule_list", "baskets", "long"])
def test_apply(client, table_path, sales, tmp_path, kind):
    data, options = table_path, {}
    if kind == "table":
        rules = mine(data, min_count=900, max_length=2)
    elif kind == "rule_list":
        rules = learn_rules(data, target="cured")
    elif kind == "baskets":
        data, options = tmp_path / "baskets.txt", {"recommend": 2}
        data.write_text("".join(f"a{i % 7} b{i % 14} {'Cc'[i % 5 == 0]}{i % 21}\n" for i in range(9000)))
        rules = mine(data, layout="basket", min_count=200)
    else:
        data, rules = sales, mine(sales, **LONG | {"min_count": 100})
    expected = apply(rules, data=data, **options)
    with distributed.get_task_stream(client) as stream, using_resources("10MB", client.scheduler.address):
        actual = apply(rules, data=data, **options)
    assert len(expected) > 1000
    assert actual.equals(expected)
    assert kind == "long" or sum(task["key"].startswith("_run_task") for task in stream.data) > 1


def test_both_workers_search(client, sales):
    with distributed.get_task_stream(client) as stream, using_resources(cluster=client.scheduler.address):
        mine(sales, **LONG)
    assert len({task["worker"] for task in stream.data if task["key"].startswith("_search")}) == 2


def test_another_version_on_a_worker(client, sales):
    def set_version(version):
        client.run(lambda: setattr(__import__("rulerank"), "__version__", version), workers=[worker])

    worker = min(client.nthreads())
    set_version("0.0.0")
    try:
        with (
            using_resources(cluster=client.scheduler.address),
            pytest.raises(InputError, match=r"rulerank 0\.0\.0"),
        ):
            mine(sales, **LONG)
    finally:
        set_version(sys.modules["rulerank"].__version__)


def test_a_worker_killed_while_it_holds_results(client, sales):
    killed = []

    def kill(activity, share):
        if activity == "Reading" and share == 1 and not killed:
            held = client.has_what()
            killed.append(client.run(os.getpid)[max(held, key=lambda worker: len(held[worker]))])
            os.kill(killed[0], signal.SIGKILL)

    token = progress_listener.set(kill)
    with using_resources(cluster=client.scheduler.address):
        actual = written(mine(sales, **LONG))
    progress_listener.reset(token)
    assert killed
    assert actual == written(mine(sales, **LONG))


def test_a_worker_killed_during_a_search_of_row_arrays(client, table_path):
    killed = []
    client.wait_for_workers(2)

    def kill(activity, share):
        if activity == "Searching" and not killed:
            held = client.has_what()
            killed.append(client.run(os.getpid)[max(held, key=lambda worker: len(held[worker]))])
            os.kill(killed[0], signal.SIGKILL)

    with progress_listener.set(kill), using_resources("40MB", client.scheduler.address):
        actual = TABLE_CASES["exact_subgroups"](table_path)
    assert killed
    assert_same_result(actual, TABLE_CASES["exact_subgroups"](table_path))


def start(sales, directory, *options, **settings):
    command = [
        sys.executable,
        "-m",
        "rulerank",
        "mine",
        sales,
        *OPTIONS,
        "-o",
        directory / "out.parquet",
        *options,
    ]
    environment = os.environ | {"TMPDIR": str(directory)}
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **settings)


def test_local_cluster(sales, tmp_path):
    message = start(sales, tmp_path, "--cluster", "local", "--threads", "2").communicate()[1]
    assert message.startswith("mine: read") and message.count("\n") == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [written(mine(sales, **LONG))]


def test_unreachable_scheduler(sales, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        process = start(sales, tmp_path, "--cluster", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        assert process.communicate(timeout=30)[1].startswith(
            "Error: No Dask scheduler answers at tcp://127.0.0.1"
        )
    assert process.returncode == 1 and not list(tmp_path.iterdir())


def test_spill_failure_is_a_limit_error(sales, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    process = start(sales, tmp_path, "--memory-limit", "2MB", preexec_fn=limit_files)
    assert process.communicate()[1].startswith(f"Error: Cannot spill to {tmp_path}")
    assert process.returncode == 1 and not list(tmp_path.iterdir())


def test_terminated_while_spilling(sales, tmp_path):
    process = start(sales, tmp_path, "--memory-limit", "100kB")
    while process.poll() is None and not any(tmp_path.glob("*/*")):
        time.sleep(0.01)
    process.terminate()
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM and not list(tmp_path.iterdir())
