"""Row order, batch size and file format cannot change a result. Expected counts are taken from the generated rows."""

import random
from collections import Counter

import polars as pl
import pytest

import rulerank
from rulerank.execution.resources import current_resources, using_resources
from rulerank.ingest.load import load_dataset

ROW_COUNT = 1500


def summarize(data, memory_limit=None, target=None, **options):
    """Everything that a reading determines, in a form that does not depend on row order."""
    with using_resources(memory_limit):
        resources = current_resources.get() if memory_limit else None
        dataset = load_dataset(data, options, target=target, resources=resources)
        transactions, source = dataset.transactions, dataset.source
        shards = map(resources.runner.fetch, transactions.shards) if resources else [transactions]
        rows = Counter(
            tuple(transactions.names[code] for code in row) for s in shards for row in s.rows.to_lists()
        )
        assert not resources or len(transactions.shards) > 1
    return rows, source.bins, source.left_out, source.dropped_rows, source.spellings


def assert_invariant(frame, tmp_path, seed, **options):
    """Compare sorted and shuffled rows as CSV, Parquet and a frame, in memory and in batches."""
    expected = summarize(frame, **options)
    orders = [
        frame.sort(frame.columns[1 + seed % (frame.width - 1)]),
        frame.sample(fraction=1, shuffle=True, seed=seed),
    ]
    for rows, memory_limit in zip(orders, ("2MB", "3MB"), strict=True):
        rows.write_csv(csv := tmp_path / "data.csv")
        rows.write_parquet(parquet := tmp_path / "data.parquet", row_group_size=200)
        for path in (csv, parquet):
            assert summarize(path, **options) == expected
            assert summarize(path, memory_limit, **options) == expected
    assert summarize(frame.to_pandas(use_pyarrow_extension_array=True), **options) == expected
    return expected[0]


def create_table(seed):
    """Each column has a rare kind of value that decides how all of it is read."""
    rng = random.Random(seed)

    def draw(common, rare):
        return rng.choices(common, k=ROW_COUNT - 7) + rng.choices(rare, k=7)

    heights = rng.sample(range(100, 100 + ROW_COUNT), ROW_COUNT)
    grades = rng.choices("pqr", k=ROW_COUNT)
    return pl.DataFrame(
        {
            "id": range(ROW_COUNT),
            "seats": draw(["0", "1", "2"], ["01"]),
            "python": draw(["3.1", "3.9"], ["3.10"]),
            "colour": draw(["red", "Red", "Red", "blue", None], ["RED"]),
            "height": heights,
            "price": [rng.choice([None, 0.0, 0.0, round(rng.random() * 50, 2)]) for _ in heights],
            "grade": grades,
            "grade_code": ["pqr".index(grade) for grade in grades],
            "member": rng.choices([True, False, None], k=ROW_COUNT),
            "fits": [
                rng.choice(["NA", "yes", "no"]) if rng.random() < 0.2 else "no" if h > 900 else "yes"
                for h in heights
            ],
        }
    )


@pytest.mark.parametrize("seed", range(4))
def test_table(tmp_path, seed):
    frame = create_table(seed)
    options = [
        {},
        {"target": "fits"},
        {"where": "price > 0 AND colour = 'RED'"},
        {"target": "fits=no", "bins": ["3"]},
    ][seed]
    rows = assert_invariant(frame, tmp_path, seed, **options)
    if "target" in options:
        frame = frame.filter(pl.col("fits") != "NA")
    if "where" in options:
        frame = frame.filter(pl.col("price") > 0, pl.col("colour").str.to_lowercase() == "red")
    counts = Counter(item for row, count in rows.items() for item in row * count)
    assert rows.total() == len(frame)
    for name in ("seats", "python", "grade"):
        assert all(counts[f"{name}={value}"] == count for value, count in Counter(frame[name]).items())


def create_baskets(seed):
    rng = random.Random(seed)
    return [
        rng.sample(["tea", "jam", "oat milk", "rye", "figs", "nuts"], rng.randint(1, 4))
        for _ in range(ROW_COUNT)
    ]


def count_baskets(baskets):
    return Counter(tuple(sorted(basket)) for basket in baskets)


@pytest.mark.parametrize("seed", range(2))
def test_long_rows(tmp_path, seed):
    baskets = create_baskets(seed)
    purchases = [(f"{index:04}", item, 1) for index, basket in enumerate(baskets) for item in basket]
    returns = [(f"{index:04}", "Wig", -(index % 2)) for index in range(0, 2 * ROW_COUNT, 7)]
    frame = pl.DataFrame(purchases + returns, ["order", "item", "quantity"], orient="row")
    assert assert_invariant(frame, tmp_path, seed, id_column="order", item_column="item") == count_baskets(
        baskets
    )


@pytest.mark.parametrize("layout", ["onehot", "lists", "padded"])
def test_wide_rows(tmp_path, layout):
    baskets = create_baskets(0)
    columns = {
        "onehot": {
            item: [int(item in basket) for basket in baskets] for item in sorted(set().union(*baskets))
        },
        "lists": {"items": [";".join(basket) for basket in baskets]},
        "padded": {f"Item {n + 1}": [(basket[n:] or [None])[0] for basket in baskets] for n in range(4)},
    }
    frame = pl.DataFrame({"order": range(ROW_COUNT)} | columns[layout])
    assert assert_invariant(frame, tmp_path, 0) == count_baskets(baskets)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("has_ids", [False, True])
def test_lines(tmp_path, separator, has_ids):
    baskets = create_baskets(1) + [["tea"]] * 400
    lines = [separator.join([str(index)] * has_ids + basket) + "\n" for index, basket in enumerate(baskets)]
    for order in (lines, sorted(lines, key=lambda line: line.count(separator)), lines[::-1]):
        (path := tmp_path / "baskets.csv").write_text("".join(order))
        assert summarize(path)[0] == summarize(path, "1MB")[0] == count_baskets(baskets)


def test_a_rare_separator_is_found_outside_the_sample(tmp_path):
    (path := tmp_path / "baskets.csv").write_text(
        "".join(f"w{n % 5000}x\n" for n in range(20_000)) + "tea;scone\n"
    )
    assert summarize(path, layout="basket")[0]["scone", "tea"] == 1


def test_a_directory_equals_one_file(tmp_path):
    frame = create_table(0)
    (directory := tmp_path / "parts").mkdir()
    frame[:700].write_csv(directory / "a.csv", separator=";")
    frame[700:1400].write_parquet(directory / "b.parquet")
    frame[1400:].write_ndjson(directory / "c.jsonl")
    assert summarize(directory) == summarize(directory, "2MB") == summarize(frame)
    assert rulerank.summarize(directory, value="height").equals(rulerank.summarize(frame, value="height"))
