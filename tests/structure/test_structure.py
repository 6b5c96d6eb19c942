"""Planted dependencies are found, and associations are not taken for them."""

from collections import Counter
from math import log

import numpy as np
import polars as pl
import pytest

import rulerank
from rulerank.inputs.rules import open_data
from rulerank.structure.discovery import find_structure
from rulerank.structure.sample import sample_transactions


def make_table(row_count=1500, seed=0):
    rng = np.random.default_rng(seed)
    city, plan, term = (
        rng.integers(0, 12, row_count),
        rng.integers(0, 4, row_count),
        rng.integers(0, 3, row_count),
    )
    role = rng.choice(["husband", "wife", "child", "other"], row_count, p=[0.2, 0.1, 0.3, 0.4])
    price, quantity, size = (
        rng.integers(100, 900, row_count) / 100,
        rng.integers(1, 30, row_count),
        rng.random(row_count),
    )
    any_sex = rng.choice(["male", "female"], row_count)
    return pl.DataFrame(
        {
            "city": [f"city {code}" for code in city],
            "region": [f"region {code // 3}" for code in city],
            "role": role,
            "sex": np.select([role == "husband", role == "wife"], ["male", "female"], any_sex),
            "price": price,
            "quantity": quantity,
            "total": (price * quantity).round(2),
            "length": size.round(4),
            "weight": (size**3 + rng.normal(0, 0.002, row_count)).round(4),
            "plan": [f"plan {code}" for code in plan],
            "term": [f"term {code}" for code in term],
            "tier": [f"tier {code}" for code in (plan + term) % 4],
            "churn": np.where(rng.random(row_count) < np.where(plan == 0, 0.9, 0.1), "yes", "no"),
        }
    )


def find_in(data, **options):
    return find_structure(open_data(data, {"layout": "table", **options}))


def test_planted_dependencies():
    structure = find_in(make_table())
    assert structure.dependent_pairs == {frozenset(("city", "region")), frozenset(("length", "weight"))}
    assert structure.computed_triples == {
        frozenset(("price", "quantity", "total")),
        frozenset(("plan", "term", "tier")),
    }
    assert {
        pair for pair in structure.implied_items if not pair[0].startswith(("city", "length", "weight"))
    } == {
        ("role=husband", "sex=male"),
        ("role=wife", "sex=female"),
    }
    assert sorted((entry.kind, sorted(entry.columns)) for entry in structure.dependencies) == [
        ("determination", ["city", "region"]),
        ("formula", ["price", "quantity", "total"]),
        ("implication", ["role", "sex"]),
        ("lookup", ["plan", "term", "tier"]),
        ("monotonic", ["length", "weight"]),
    ]
    assert structure.find_restatements("region") == ["city"]
    assert structure.find_restatements("churn") == []


@pytest.mark.parametrize("row_count", [3, 40, 400])
def test_independent_columns_have_no_dependency(row_count):
    for seed in range(4):
        table = make_table(row_count, seed)
        shuffled = pl.DataFrame([column.shuffle(100 * seed + i) for i, column in enumerate(table)])
        assert find_in(shuffled).dependencies == []


def test_strength_is_theils_u():
    rng = np.random.default_rng(1)
    source = rng.integers(0, 6, 3000)
    target = np.where(rng.random(3000) < 0.94, source // 2, rng.integers(0, 3, 3000))

    def compute_entropy(*columns):
        return -sum(count * log(count / 3000) for count in Counter(zip(*columns, strict=True)).values())

    information, bias = compute_entropy(source) + compute_entropy(target) - compute_entropy(source, target), 5
    (entry,) = find_in(pl.DataFrame({"a": source, "b": np.array(["x", "y", "z"])[target]})).dependencies
    assert entry.strength == pytest.approx((information - bias) / (compute_entropy(target) - bias))


def test_small_ratios_do_not_explain_a_sparse_column():
    rng = np.random.default_rng(2)
    loss = np.where(rng.random(2000) < 0.03, rng.integers(500, 3000, 2000), 0)
    table = {"age": rng.integers(17, 90, 2000), "area": rng.integers(9000, 90000, 2000), "loss": loss}
    assert find_in(pl.DataFrame(table)).dependencies == []


def test_weights_equal_repeated_rows():
    table = make_table().select("city", "region", "role", "sex")
    weighted = find_in(table.group_by(pl.all()).len("n"), weight_column="n")
    assert weighted.dependencies == find_in(table).dependencies


def test_batches_equal_memory(tmp_path):
    make_table(16_000).select("role", "sex", "price", "quantity", "total").write_csv(
        path := tmp_path / "data.csv"
    )
    in_memory = open_data(path, {})
    with rulerank.using_resources("16MB"):
        batched = open_data(path, {})
        assert batched.transactions.is_sharded
        assert find_structure(batched).relations == find_structure(in_memory).relations
        samples = [sample_transactions(d.transactions, 500).rows.to_lists() for d in (batched, in_memory)]
    assert samples[0] == samples[1] and len(samples[0]) == 500


def test_describe_lists_dependencies():
    table = make_table().select("city", "region", "churn", label=pl.col("churn") + "!")
    entries = rulerank.describe(table)["dependencies"]
    assert [(e["kind"], e["columns"]) for e in entries] == [
        ("duplicate", ["churn", "label"]),
        ("determination", ["city", "region"]),
    ]


def test_code_is_nominal_and_a_quantity_that_is_a_key_is_not():
    rng = np.random.default_rng(0)
    code, distance, age = rng.integers(300, size=(3, 3000))
    lookup = rng.choice(list("pqrs"), 300)
    table = pl.DataFrame(
        {"route": code, "carrier": lookup[code], "distance": distance, "hub": lookup[distance]}
        | {"duration": distance + rng.normal(size=3000), "age": age // 5, "cohort": lookup[age // 5]}
    )
    relations = find_in(table).relations
    assert [relations.names[index] for index in relations.nominal_columns] == ["route"]


def test_exact_product_is_not_written_as_a_quotient():
    table = make_table().select("total", "quantity", "price")
    assert [entry.sentence for entry in find_in(table).dependencies] == ["total = quantity * price."]
