"""Data read in batches and spilled gives the bytes that it gives in memory."""

import gzip
import io
import tempfile

import numpy as np
import polars as pl
import pytest
from stages import filter, mine, score, select_top_k

from rulerank.errors import InputError, UsageError
from rulerank.execution.resources import current_resources, parse_size, using_resources
from rulerank.ingest.load import load_dataset
from rulerank.inputs.rules import open_data
from rulerank.rulefile.write import write_rules
from rulerank.search.counting import count_item_pairs
from rulerank.search.sharded import cut_into_groups

LONG = {"id_column": "order", "item_column": "item"}
TINY = "600kB"


def written(file):
    stream = io.BytesIO()
    write_rules(file, stream)
    return stream.getvalue(), file.notes


def baskets(seed=0, size=900):
    rng = np.random.default_rng(seed)
    held = rng.random((size, 14)) < np.linspace(0.9, 0.05, 14)
    held[:, 7] = held[:, 9] | (rng.random(size) < 0.1)
    held[:, 11] = held[:, 3] & held[:, 4]
    return pl.DataFrame(held, [f"thing {letter}" for letter in "abcdefghijklmn"])


def long_rows(seed=0):
    rows = baskets(seed).with_row_index("order").unpivot(index="order", variable_name="item").filter("value")
    rows = rows.drop("value").sample(fraction=1, shuffle=True, seed=seed)
    return rows.with_columns(copies=1 + pl.col("order") % 3, quantity=pl.int_range(pl.len()) % 50 - 1)


def table():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 2500)
    colour = rng.choice(["red", "Red", "blue", "green", None], 2500).tolist()
    return pl.DataFrame(
        {"age": age, "colour": colour, "rooms": age // 9, "old": np.where(age > 50, "yes", "no")}
    )


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "sales").mkdir()
    for number, part in enumerate(long_rows().iter_slices(2500)):
        part.write_parquet(tmp_path / "sales" / f"{number}.parquet", row_group_size=700)
    return tmp_path / "sales"


def assert_same(job, path, **reading):
    expected = written(job())
    with using_resources(TINY):
        assert len(open_data(path, reading).transactions.shards) > 1
        assert written(job()) == expected
    assert len(pl.read_parquet(expected[0])) > 0


@pytest.mark.parametrize(
    "options",
    [
        {"min_count": 5, "max_consequent": 2},
        {},
        {"min_count": 9, "target": "thing h"},
        {"min_count": 9, "weight_column": "copies", "where": "quantity > 0"},
        *({"min_count": 20, "itemsets": kind} for kind in ("all", "closed", "maximal", "free")),
        {"min_count": 20, "itemsets": "free", "target": "thing c"},
    ],
    ids=str,
)
def test_baskets_spread_over_files(directory, options):
    assert_same(lambda: mine(directory, **LONG, **options), directory, **LONG)


def test_ids_that_are_integers_in_only_some_files(tmp_path):
    """`7` is one basket in all files, and `007` is another."""
    ids = {"a": ["7", "8", "9"], "b": ["7", "x", "9"], "c": ["007", "8", "9"]}
    for item, orders in ids.items():
        pl.DataFrame({"order": orders, "item": item}).write_parquet(tmp_path / f"{item}.parquet")
    with using_resources("1MB"):
        resources = current_resources.get()
        resources.runner.slots = 5  # the number of shards
        data = load_dataset(tmp_path, LONG, resources=resources).transactions
        assert data.is_sharded
        assert data.total == 5
        assert count_item_pairs(data, np.arange(3)).tolist() == [[3, 2, 2], [2, 3, 1], [2, 1, 3]]


def test_several_ids_and_conditions(tmp_path):
    rows = long_rows().with_columns(member=pl.col("order") // 30, day=pl.col("order") % 30).drop("order")
    rows.write_csv(path := tmp_path / "sales.csv")
    where = ["quantity > 0", "item != 'THING A'"]
    reading = {"id_column": ["member", "day"], "item_column": "item", "where": where, "missing": ["Thing B"]}
    assert_same(lambda: mine(path, **reading, min_count=9), path, **reading)


def test_counts_are_those_of_the_rows(directory):
    with using_resources(TINY):
        actual = (
            mine(directory, **LONG, ignore_column=["quantity"], min_count=100, itemsets="all")
            .table()
            .to_pylist()
        )
    truth = baskets()
    assert len(actual) > 100
    assert all(row["count"] == truth.select(row["items"]).to_numpy().all(axis=1).sum() for row in actual)


def test_classes(directory, tmp_path):
    (classes := tmp_path / "classes.csv").write_text("thing f,rare\nthing m,rare\nthing n,rare\n")
    assert_same(lambda: mine(directory, **LONG, min_count=30, taxonomy=classes), directory, **LONG)


def test_untidy_csv(tmp_path):
    """Its commonest spelling is not that of the first batch, and some of its cells span lines."""
    early = pl.int_range(pl.len()) < 1500
    rows = long_rows().with_columns(
        item=pl.when(early).then(pl.col("item").str.to_uppercase()).otherwise("item"),
        remark=pl.lit('a\n"b",\nc'),
    )
    (path := tmp_path / "sales.csv").write_text("Sales report\n\n" + rows.write_csv() + "Total,,,,\n")
    assert_same(lambda: mine(path, **LONG, min_count=9), path, **LONG)


@pytest.mark.parametrize("layout", ["lines", "numbered lines", "onehot", "onehot with ids", "lists", "gzip"])
def test_layouts(tmp_path, layout):
    path, wide = tmp_path / "data.csv", baskets().cast(pl.Int8)
    lists = long_rows().group_by("order").agg("item").sort("order")
    lines = lists["item"].list.join(",").to_list()
    if layout == "gzip":
        (path := tmp_path / "days").mkdir()
        for day in range(3):
            (path / f"{day}.csv.gz").write_bytes(gzip.compress("\n".join(lines[day::3]).encode()))
    else:
        texts = {
            "lines": "\n".join(lines),
            "numbered lines": "\n".join(f"{number},{line}" for number, line in enumerate(lines)),
            "onehot": wide.write_csv(),
            "onehot with ids": wide.select(id=pl.int_range(pl.len()) % 700).hstack(wide).write_csv(),
            "lists": lists.select("order", items=pl.col("item").list.join("|")).write_csv(),
        }
        path.write_text(texts[layout])
    reading = {"id_column": "id"} if layout == "onehot with ids" else {}
    assert_same(lambda: mine(path, min_count=9, **reading), path, **reading)


def test_table_with_edges_or_like(tmp_path):
    table().write_csv(path := tmp_path / "people.csv")
    bins = ["age=30,50,65"]
    assert_same(lambda: mine(path, bins=bins, target="old"), path, bins=bins)
    earlier = mine(table().head(500), target="rooms")
    assert_same(lambda: select_top_k(mine(path, like=earlier)), path, bins=bins)
    assert_same(lambda: mine(path), path)
    assert_same(lambda: mine(path, target="old"), path)


@pytest.mark.parametrize(
    "stage",
    [
        select_top_k,
        lambda rules: filter(rules, productive=True, significant=True),
        lambda rules: filter(rules, non_redundant=True),
        lambda rules: score(rules, measure="improvement,boost"),
    ],
)
def test_later_stages(directory, stage):
    rules = mine(directory, **LONG, min_count=40, max_length=3)
    assert_same(lambda: stage(rules), directory, **LONG)


def test_recount_with_items_that_the_data_lacks(directory, tmp_path):
    long_rows(1).filter(pl.col("item") != "thing b").write_csv(other := tmp_path / "other.csv")
    rules = mine(directory, **LONG, min_count=40)
    assert_same(lambda: score(rules, data=other), other, **LONG)


def test_an_error_names_the_line_of_the_file(tmp_path):
    lines = long_rows().write_csv().splitlines()
    lines[3999] += ",surplus"
    (path := tmp_path / "sales.csv").write_text("\n".join(lines))
    with using_resources(TINY), pytest.raises(InputError, match=r"sales\.csv, line 4000: 5 fields"):
        mine(path, **LONG)


def test_url_keeps_its_query_out_of_the_file(directory):
    with using_resources():
        rules = mine(f"{directory.as_uri()}?token=secret", **LONG, min_count=40)
        assert b"secret" not in written(rules)[0]
        assert rules.meta.source.sha256 == mine(directory, **LONG, min_count=40).meta.source.sha256
        assert len(select_top_k(rules))


def test_spilled_files_are_removed(directory, tmp_path, monkeypatch):
    (spill := tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spill))
    with using_resources(TINY):
        data = open_data(directory, LONG)
        assert len(list(spill.glob("*/*"))) == len(data.transactions.shards)
    assert not list(spill.iterdir())


def test_text_that_fills_its_batches_is_not_refused(tmp_path):
    (path := tmp_path / "baskets.csv").write_text("tea,milk,sugar\ntea,lemon\n" * 1_200_000)
    with using_resources("600MB"):
        data = open_data(path, {}).transactions
        assert len(data.shards) > 1
        assert data.counts.tolist() == [1_200_000, 1_200_000, 1_200_000, 2_400_000]


def test_groups_are_bounded_unless_one_item_is_larger():
    assert cut_into_groups(np.array([0, 3, 4, 20, 5, 5, 1]), 10) == [0, 3, 4, 6, 7]


def test_sizes():
    assert [parse_size(text) for text in ("2GB", "1.5 g", "512MiB")] == [2 * 10**9, 15 * 10**8, 512 << 20]
    with pytest.raises(UsageError, match=r"--memory-limit.*500MB"):
        parse_size("2000")
