"""Shards change no result of a table command, and a command that holds its rows refuses data beyond the limit."""

import os
from functools import partial

import numpy as np
import polars as pl
import pytest
from scale_cases import TABLE_CASES, assert_same_result, write_table

import rulerank
from rulerank.cli.main import main
from rulerank.errors import LimitError
from rulerank.execution import resources
from rulerank.execution.runner import open_disk_runner
from rulerank.ingest import merge
from rulerank.ingest.batch_set import BatchSet
from rulerank.model import row_statistics
from rulerank.model.row_arrays import ShardedArray, concatenate_rows


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table"))


@pytest.fixture
def assert_same_in_shards(monkeypatch):
    def compare(run, path):
        expected = run(path)
        monkeypatch.delattr(BatchSet, "get_blocks")  # it loads the cells of all batches at once
        monkeypatch.setattr(merge, "_MEMORY_PER_HELD_ROW", 1 << 40)  # so that holding rows is refused
        monkeypatch.setattr(row_statistics, "_MAX_FETCHED_ROWS", 1500)
        monkeypatch.setattr(resources, "_MEMORY_PER_BYTE", 100)
        with rulerank.using_resources(120 * path.stat().st_size):  # three batches
            assert resources.current_resources.get().requires_batches(str(path))
            assert_same_result(run(path), expected)

    return compare


@pytest.mark.parametrize("name", TABLE_CASES)
def test_shards_give_the_same_result(name, table_path, assert_same_in_shards):
    assert_same_in_shards(TABLE_CASES[name], table_path)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (rulerank.find_simpson, {"within": "year", "all": True}),
        (rulerank.summarize, {"mean": "spend", "hierarchy": "decade,era", "group_by": "decade,era,cured"}),
        (rulerank.find_subgroups, {"target": "cured=yes", "max_length": 2, "k": 2}),
        (
            rulerank.explain_change,
            {"target": "spend", "old_where": "age < 40", "new_where": "age > 30", "k": 1, "max_length": 2},
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_weights_dates_and_empty_shards(command, options, table_path, tmp_path, assert_same_in_shards):
    """The condition drops the whole first batch."""
    month = pl.when(pl.col("cured") == "yes").then(3).otherwise(8) + pl.row_index() % 3
    table = pl.read_csv(table_path).with_columns(
        count=pl.col("customer_id") % 3 + 1,
        day=pl.date(2024, month, 1 + pl.row_index() % 28),
        decade=pl.format("d{}", pl.col("age") // 10),
        era=pl.format("e{}", pl.col("age") // 30),
        part=pl.row_index() // 1600,
    )
    table.drop("customer_id").write_csv(tmp_path / "weighted.csv")
    run = partial(command, weight_column="count", where="part > 0", **options)
    assert_same_in_shards(run, tmp_path / "weighted.csv")


def test_one_period_in_shards_and_the_other_in_memory(table_path, tmp_path):
    table, path = pl.read_csv(table_path), tmp_path / "old.csv"
    table.filter(year=2024).drop("year").write_csv(path)
    run = partial(
        rulerank.explain_change, path, table.filter(year=2025).drop("year"), target="cured=yes", max_length=2
    )
    expected = run()
    with rulerank.using_resources("3MB"):
        assert resources.current_resources.get().requires_batches(str(path))
        assert_same_result(run(), expected)


def test_reversals_in_sharded_baskets(table_path, tmp_path, assert_same_in_shards):
    table = pl.read_csv(table_path).with_row_index("order")
    lines = table.unpivot(
        ["severity", "treatment", "cured"], index=["order", "customer_id"], value_name="item"
    )
    lines.drop("variable").write_csv(tmp_path / "long.csv")
    run = partial(rulerank.find_simpson, id_column="order", item_column="item", all=True)
    assert_same_in_shards(run, tmp_path / "long.csv")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_sharded_quantiles_match_numpy(is_weighted, monkeypatch):
    monkeypatch.setattr(row_statistics, "_MAX_FETCHED_ROWS", 5)
    rng = np.random.default_rng(0)
    values = np.append(rng.standard_cauchy(901), np.zeros(100))
    weights = rng.integers(1, 9, len(values)) if is_weighted else None
    with open_disk_runner() as runner:

        def split(array):
            parts = [ShardedArray.from_array(runner, part) for part in np.split(array, [300, 300])]
            return concatenate_rows(parts, np.concatenate)

        for share in (0, 0.02, 0.3, 0.5, 0.98, 1):
            actual = row_statistics.find_quantile(
                split(values), share, split(weights) if is_weighted else None
            )
            assert actual == np.quantile(values, share, method="inverted_cdf", weights=weights)


def test_encoded_rows_beyond_the_limit_are_refused(table_path, monkeypatch):
    monkeypatch.setattr(resources, "_PROGRAM_BYTES", 0)
    knowledge = {"belief": [{"rule": "severity=mild => cured=yes"}]}
    with rulerank.using_resources("500kB"), pytest.raises(LimitError, match="holds all rows"):
        rulerank.mine(table_path, bins=["age=30,50", "spend=100"], knowledge=knowledge)


@pytest.mark.parametrize(
    "arguments",
    [
        ["report"],
        ["describe"],
        ["compress"],
        ["find-exceptions"],
        ["find-redescriptions", "--left", "x"],
        ["learn-rules", "--target", "y"],
        ["find-actions", "--target", "y=1", "--flexible", "x"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_file_beyond_the_limit_is_refused(arguments, tmp_path, capfd):
    path = tmp_path / "large.csv"
    path.write_text("x,y\n1,1\n")
    os.truncate(path, 100 << 20)  # sparse, and not valid CSV
    assert main([*arguments, str(path), "--memory-limit", "600MB"]) != 0
    assert "holds all rows" in capfd.readouterr().err


def test_default_limit_is_the_memory_of_the_machine(table_path, monkeypatch):
    monkeypatch.setattr(resources, "_PROGRAM_BYTES", 0)
    monkeypatch.setattr(resources, "get_machine_memory", lambda: table_path.stat().st_size)
    with pytest.raises(LimitError, match="holds all rows"):
        rulerank.report(table_path)
