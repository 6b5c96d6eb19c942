import json
import math

import numpy as np
import polars as pl
import pytest

from rulerank.errors import InputError, UsageError
from rulerank.ingest.load import load_dataset
from rulerank.model.discretization import build_mdlp_bins, build_quantile_bins
from rulerank.model.items import Interval
from rulerank.model.provenance import encode_record
from rulerank.rulefile.schema import Metadata


def column(values, mark=";"):
    return f"kind{mark}size\n" + "".join(f'k{mark}"{value}"\n' for value in values)


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "1.000", "12"], [1234.5, 1000, 12]),
        (["1,234.5", "1,000,000", "1e3"], [1234.5, 1e6, 1000]),
        (["1 234,5", "1\xa0000", "2'500"], [1234.5, 1000, 2500]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["$5.50", "($2.00)", "−3", "4-"], [5.5, -2, -3, -4]),
        (["12 kg", "3.5 kg", "１２"], [12, 3.5, 12]),
        (["1", "NA", "n/a", "#DIV/0!", "?", "NaN", ""], [1, *[math.nan] * 6]),
    ],
)
def test_numbers_as_people_write_them(read, texts, numbers):
    np.testing.assert_array_equal(read(column(texts), layout="table").numbers["size"], numbers)


def test_an_unclear_mark_is_settled_or_refused(read):
    texts = ["1.234", "2.500"]
    with pytest.raises(InputError, match=r"'1\.234'.*--decimal-mark"):
        read(column(texts))
    assert read(column(texts), decimal_mark=",").numbers["size"].tolist() == [1234, 2500]
    assert read(column(texts, ",")).numbers["size"].tolist() == [1.234, 2.5]
    assert read(column(["1,234", "950"], ",")).numbers["size"].tolist() == [1234, 950]
    assert read("price;size\n1,5;1.234\n2,5;2.500\n").numbers["size"].tolist() == [1234, 2500]


def test_missing_values_and_strays(read, counts):
    assert counts(column(["NA", "EU", "NA"]), missing=["NA"], layout="table")[1] == {
        "kind=k": 3,
        "size=EU": 1,
    }
    assert counts(column(["1", "1.0", "-999"]), missing=["-999"])[1] == {"kind=k": 3, "size=1": 2}
    dirty = read(column([*range(20), "about 3"]))
    assert dirty.columns["size"].names[-1] == "size=about 3"
    assert dirty.diagnostics[-1].location.endswith("line 22")


@pytest.mark.parametrize("seed", range(25))
def test_each_row_is_in_the_interval_that_its_item_names(read, seed):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(size=200) * 10.0 ** rng.integers(-1, 7), rng.integers(2, 6))
    values[rng.random(200) < rng.choice([0, 0.4, 0.9])] = rng.choice([0, values.min(), values.max()])
    outcome = np.where((values > np.median(values)) ^ (rng.random(200) < 0.1), "high", "low")
    frame = pl.DataFrame({"size": values, "outcome": outcome})
    for options in ({}, {"bins": [f"size={seed % 6 + 2}"]}, {"target": "outcome"}):
        codes, names = read(frame, **options).columns["size"]
        assert 2 <= len(names) <= (seed % 6 + 2 if "bins" in options else 6)
        for code, name in enumerate(names):
            text = name.removeprefix("size=")
            assert (
                (Interval.parse(text) or Interval.parse_point(text)).contains(values) == (codes == code)
            ).all()


def test_quantile_bins():
    assert build_quantile_bins(np.arange(1.0, 101), np.ones(100, int), 4).edges == [26, 51, 76]
    zeros = build_quantile_bins(np.array([0.0, 3, 8, 17, 40]), np.array([96, 1, 1, 1, 1]), 3)
    assert list(map(str, zeros.list_intervals())) == ["(-inf,0)", "0", "(0,10)", "[10,inf)"]


def test_class_bins_find_planted_cuts_and_none_in_noise():
    indices = np.repeat(np.arange(100), 5)
    values = np.arange(100.0)

    def cut(classes):
        table = np.bincount(2 * indices + classes, minlength=200).reshape(100, 2)
        return build_mdlp_bins(values, table.sum(1), lambda groups: table[groups])

    assert cut((indices >= 13) & (indices < 71)).edges == [13, 71]
    assert cut(np.random.default_rng(0).integers(2, size=500)) is None


def test_weights_count_in_bins_as_repeated_rows_do(read):
    rng = np.random.default_rng(1)
    frame = pl.DataFrame({"size": rng.normal(size=60), "n": rng.integers(1, 30, 60)})
    frame = frame.with_columns(ok=pl.col("size") > 0.3)
    repeated = frame.select(pl.exclude("n").repeat_by("n").explode())
    for target in (None, "ok"):
        weighted = read(frame, weight_column="n", target=target)
        assert weighted.source.bins == read(repeated, target=target).source.bins


def people(n=60):
    return pl.DataFrame(
        {
            "row": range(1, n + 1),
            "email": [f"u{k}@example.invalid" for k in range(n)],
            "joined": [f"{k % 28 + 1:02}/{k % 3 + 1:02}/2024" for k in range(n)],
            "comment": [f"this is what the customer said {k}" for k in range(n)],
            "school_num": [k % 3 for k in range(n)],
            "school": [("none", "high", "college")[k % 3] for k in range(n)],
            "zip": [f"0{k % 20}" for k in range(n)],
            "age": [20 + k * 7 % 45 for k in range(n)],
            "paid": [("yes", "no", "no", "")[k % 4] for k in range(n)],
        }
    ).write_csv()


def test_unfit_columns_are_left_out_and_named(read):
    dataset = read(people())
    assert encode_record(dataset.source.left_out) == {
        "row": "an identifier",
        "email": "an identifier",
        "joined": "dates",
        "comment": "free text",
        "school_num": "restates school",
    }
    assert [len(column.names) for column in dataset.columns.values()] == [3, 20, 4, 2]
    assert "school" in dataset.diagnostics[1].reasons["school_num"]


def test_duplicate_columns_are_kept_when_named_or_alone(read):
    assert {"school", "school_num"} <= read(
        people(), bins=["school_num=category"], target="school"
    ).columns.keys()
    assert list(read("a,b\n" + "p,u\nq,v\n" * 10).columns) == ["a", "b"]


def test_dates(read, counts):
    months = read(people(), bins=["JOINED=month"]).columns["joined"].names
    assert months == ["joined=January", "joined=February", "joined=March"]
    stamps = column(["2024-03-04T23:30:00+02:00", "2024-03-10 08:00", "2024-03-11", "NA"])
    assert counts(stamps, bins=["size=weekday"])[1] == {"kind=k": 4, "size=Monday": 2, "size=Sunday": 1}
    assert read(stamps, bins=["size=quarter"]).columns["size"].names == ["size=Q1"]
    with pytest.raises(InputError, match=r"'size'.*'01/02/2024'"):
        read(column(["01/02/2024", "03/04/2024"]), bins=["size=month"])


@pytest.mark.parametrize("spec", ["age=1", "age=young", "month", "age=nan", "age="])
def test_wrong_bins(read, spec):
    with pytest.raises(UsageError, match="--bins"):
        read(people(), bins=[spec])


def test_targets(read):
    by_column, by_value = read(people(), target=" PAID"), read(people(), target="Paid = YES")
    assert (by_column.target, by_value.target) == (("paid=no", "paid=yes"), ("paid=yes",))
    assert by_column.source.dropped_rows == by_value.source.dropped_rows == {"with no paid": 15}
    assert read(people(), target="age=[60,inf)").target == ("age=[60,inf)",)
    assert read("Tea,jam\nTea\n", target="tea ").target == ("Tea",)
    for wrong, offer in (("pad", "'paid'"), ("paid=yse", "'paid=yes'")):
        with pytest.raises(InputError, match=f"--target.*{offer}"):
            read(people(), target=wrong)


def test_other_data_is_read_like_the_first(read, baskets):
    source = read(people(), bins=["age=30,50"], target="paid").source
    other = read("PAID;Age;School;zip;extra\nYES;5;High;01;a\nyes;99;new;02;b\n;40;none;03;c\n", like=source)
    assert baskets(other.transactions) == [
        {"paid=yes", "age=(-inf,30)", "school=high", "zip=01"},
        {"paid=yes", "age=[50,inf)", "school=new", "zip=02"},
    ]
    assert read(people(), like=source, bins=["age=40,"]).source.bins["age"].edges == [40]
    with pytest.raises(InputError, match=r"data\.csv.*'school'"):
        read("paid,age,zip\nyes,3,01\n", like=source)


@pytest.mark.parametrize(
    "like",
    [
        [],
        {"options": {"layout": "round"}},
        {"options": {"skip_lines": "3"}},
        {"options": {"separator": ";;"}},
        {"bins": {"age": {"kind": "intervals", "edges": [2, 1], "alone": []}}},
        {"bins": {"age": {"kind": ["x"]}}},
        {"spellings": [1]},
        {"taxonomy": {"a": "b"}},
        {"target": 3},
    ],
)
def test_a_damaged_source_is_refused(like):
    document = json.loads(Metadata().to_json()) | {"source": like}
    with pytest.raises(InputError, match=r"rules\.parquet.*\$\.source"):
        Metadata.from_json(json.dumps(document).encode(), "rules.parquet")


def test_products_of_narrow_integers_do_not_overflow():
    narrow = {name: pl.Series([100, 1000, 1], dtype=pl.Int16) for name in "qp"}
    frame = pl.DataFrame({"id": [1, 2, 3], "item": list("abc"), **narrow})
    options = {"id_column": "id", "item_column": "item", "where": "q * p > 20000"}
    assert load_dataset(frame, options).transactions.names == ["b"]
