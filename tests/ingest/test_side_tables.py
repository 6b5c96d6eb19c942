"""Taxonomies and labels, and what a shared rule file may disclose."""

import polars as pl
import pytest

import rulerank
from rulerank.errors import InputError

ORDERS = {"id_column": "order_id", "item_column": "product_id"}
LONG = {"id_column": "o", "item_column": "sku"}


def write(path, text):
    path.write_text(text)
    return path


def test_an_item_has_only_the_ancestors_on_its_row(read, baskets, tmp_path):
    taxonomy = write(tmp_path / "t.csv", "cola,Other,Drinks\nsoap,Other,Home\n")
    rows = baskets(read("cola\nsoap\n", layout="basket", taxonomy=taxonomy).transactions)
    assert rows == [{"cola", "Other (Drinks)", "Drinks"}, {"soap", "Other (Home)", "Home"}]


def test_levels_may_share_names(read, baskets, tmp_path):
    taxonomy = write(tmp_path / "t.csv", "kite,Outdoor,Toys\ntent,Toys,Outdoor\n")
    rows = baskets(read("kite\ntent\n", layout="basket", taxonomy=taxonomy).transactions)
    assert rows == [{"kite", "Outdoor (Toys)", "Toys"}, {"tent", "Toys (Outdoor)", "Outdoor"}]


def test_a_short_row_omits_upper_levels(read, baskets, tmp_path):
    taxonomy = write(tmp_path / "t.csv", "milk,dairy\nbrie,dairy,food\n")
    assert baskets(read("milk\n", layout="basket", taxonomy=taxonomy).transactions) == [
        {"milk", "dairy", "food"}
    ]


def test_the_stored_taxonomy_has_only_nearest_classes(tmp_path):
    levels = ",".join(f"{level}{'x' * 1000}" for level in range(35))
    taxonomy = write(
        tmp_path / "t.csv", f"tea,drink\ntop,{levels}\n" + "".join(f"p{n},top\n" for n in range(3000))
    )
    data = write(tmp_path / "b.txt", "tea,jam\ntea,jam,milk\ntea\nmilk,jam\n")
    rulerank.mine(data, layout="basket", taxonomy=taxonomy, min_count=1).save(path := tmp_path / "r.parquet")
    assert path.stat().st_size < 300_000


def test_labels_name_items_in_every_stage(fixtures, tmp_path):
    labels = write(tmp_path / "names.csv", (fixtures / "codes_names.csv").read_text())
    rulerank.mine(fixtures / "codes_order_lines.csv", **ORDERS, labels=labels).save(
        path := tmp_path / "r.parquet"
    )
    labels.unlink()
    best = rulerank.select_top_k(path).row(0, named=True)
    assert {*best["antecedent"], *best["consequent"]} == {"Tahini", "Chickpeas"}
    assert (best["n_both"], best["n_antecedent"], best["n_total"], round(best["lift"], 2)) == (
        18,
        18,
        42,
        2.33,
    )


@pytest.mark.parametrize(
    "text", ["1,Figs\n2,figs\n3,Rye\n", "aisle;name;code\n9;Figs;1\n9;figs;2\n9;Rye;3\n"]
)
def test_codes_with_one_name_stay_apart(counts, tmp_path, text):
    expected = {"Figs (1)": 2, "figs (2)": 1, "Rye": 1, "4": 1}
    assert counts("1 2\n1 3 4\n", labels=write(tmp_path / "names.csv", text))[1] == expected


@pytest.mark.parametrize("key", ["1", "Figs"])
def test_a_taxonomy_lists_codes_or_labels(counts, tmp_path, key):
    options = {
        "labels": write(tmp_path / "n.csv", "1,Figs\n"),
        "taxonomy": write(tmp_path / "t.csv", f"{key},fruit\n"),
    }
    assert counts("1 2\n1\n", **options)[1] == {"Figs": 2, "fruit": 2, "2": 1}


@pytest.mark.parametrize(
    ("text", "message"), [("1,Figs\n1,Rye\n", "line 2"), ("8,Figs\n", r"names\.csv.*\['1', '2'\]")]
)
def test_bad_labels(read, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read("1 2\n", labels=write(tmp_path / "names.csv", text))


@pytest.fixture
def sales(tmp_path):
    rows = [
        f"{n},{item},x@example.org,UK" for n in range(40) for item in (["tea", "jam"], ["rye", "figs"])[n % 2]
    ]
    rows += [
        "41,gift for Ann Roe,x@example.org,UK",
        "42,tea,bo@example.org,UK",
        "42,note for Cy Poe,x@example.org,UK",
    ]
    return write(tmp_path / "a.csv", "o,sku,email,country\n" + "\n".join(rows))


@pytest.mark.parametrize(
    "where",
    [
        "email != 'bo@example.org'",
        "email NOT IN ('BO@example.org', 'x')",
        "email NOT LIKE 'bo@example%' AND country = 'UK'",
    ],
)
def test_shared_files_disclose_no_rare_value(sales, tmp_path, where):
    taxonomy = write(tmp_path / "t.csv", "tea,drinks\ngift for Ann Roe,gifts\n")
    rules = rulerank.mine(sales, **LONG, where=where, missing=["note for Cy Poe"], taxonomy=taxonomy)
    rules.save(path := tmp_path / "r.parquet")
    shared = path.read_bytes().decode("latin-1").lower() + rulerank.report(path).html.lower()
    assert not [value for value in ("ann roe", "bo@example", "cy poe") if value in shared]
    assert rulerank.mine(sales, like=path).equals(rules)
    assert rules["n_total"].unique().to_list() == [41]


def test_a_frequent_value_in_a_condition_stays_readable(sales):
    rules = rulerank.mine(sales, **LONG, where="email = 'x@example.org'")
    assert rules.metadata["source"]["options"]["where"] == "email = 'x@example.org'"


@pytest.mark.parametrize(
    "stage", [rulerank.mine, rulerank.summarize, rulerank.find_exceptions, rulerank.compress]
)
def test_metadata_lists_no_rare_table_value(stage):
    rows = [(f"d{n % 3}", f"s{n % 2}", f"t{n % 5}") for n in range(300)] + [("rare disease", "s0", "t0")]
    assert "rare disease" not in str(
        stage(pl.DataFrame(rows, ["diagnosis", "sex", "town"], orient="row")).metadata
    )


def test_the_label_of_a_rare_item_is_not_stored(sales, tmp_path):
    labels = write(tmp_path / "names.csv", "tea,Assam\ngift for Ann Roe,Secret\n")
    rulerank.mine(sales, **LONG, labels=labels).save(path := tmp_path / "r.parquet")
    assert rulerank.read_rules(path).metadata["source"]["labels"] == {"tea": "Assam"}


def test_labels_are_normalized_as_items_are(counts, tmp_path):
    labels = write(tmp_path / "names.csv", "1,Cafe\u0301\xa0noir\n2,Tea\n")
    assert counts("1 2\n1\n", labels=labels)[1] == {"Caf\u00e9 noir": 2, "Tea": 1}
