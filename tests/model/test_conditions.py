import polars as pl
import pytest

from rulerank.errors import InputError
from rulerank.ingest.load import load_dataset
from rulerank.model.conditions import (
    Comparison,
    are_disjoint,
    evaluate_items,
    is_subinterval,
    match_name,
    parse_interval,
    resolve_columns,
    resolve_item,
)


@pytest.fixture(scope="module")
def dataset():
    frame = pl.DataFrame({"Age": [20, 35, None, 50], "sex": ["f", None, "m", "f"]})
    return load_dataset(frame, {"layout": "table", "bins": ["Age=30,40"]})


@pytest.mark.parametrize(
    ("text", "expected", "interval"),
    [
        ("age ≥ 40", ("Age", ">=", "40"), "[40,inf)"),
        ("age==7", ("Age", "=", "7"), "7"),
        ("age=[9,1)", ("Age", "=", "[9,1)"), "None"),
        ("a<b!=3", ("a<b", "!=", "3"), "None"),
    ],
)
def test_parse_comparison(text, expected, interval):
    comparison = Comparison.parse(text, ["Age", "a<b"])
    assert (comparison, str(comparison.interval)) == (expected, interval)


@pytest.mark.parametrize(
    ("first", "second", "is_contained", "is_disjoint"),
    [
        ("[1,2)", "[1,2]", True, False),
        ("[1,2]", "[1,2)", False, False),
        ("[1,2]", "[2,3)", False, False),
        ("[1,2)", "[2,3)", False, True),
        ("5", "(-inf,5)", False, True),
    ],
)
def test_interval_relations(first, second, is_contained, is_disjoint):
    first, second = parse_interval(first), parse_interval(second)
    assert is_subinterval(first, second) == is_contained
    assert are_disjoint(first, second) == are_disjoint(second, first) == is_disjoint


def test_missing_value_satisfies_neither_an_item_nor_its_negation(dataset):
    results = evaluate_items(dataset, ["age=[30,60)", "!age=[30,60)", "SEX=F", "!sex=f"])
    assert [(rows.nonzero()[0].tolist(), column) for rows, column in results] == [
        ([1, 3], "Age"),
        ([0], "Age"),
        ([0, 3], "sex"),
        ([2], "sex"),
    ]


def test_name_resolution_prefers_the_exact_spelling(dataset):
    assert [match_name(name, ["Age", "age"]) for name in ("age", " AGE", "sex")] == ["age", "Age", None]
    assert resolve_columns(["SEX, age"], dataset, "--by") == ["sex", "Age"]
    with pytest.raises(InputError, match=r"--target.*'milk'"):
        resolve_item("mlik", ["milk"], "--target")
