import pytest

from rulerank.commands.describe.data import describe_data
from rulerank.diagnostics import ItemsUnlisted
from rulerank.errors import InputError, UsageError
from rulerank.ingest.side_tables import read_taxonomy

AISLES = "item,level2,level1\nham,sausage,meat\nsausage,sausage,meat\nMilk,dairy,fresh\n"


def list_item_rows(transactions, name):
    return transactions.item_rows[transactions.codes[name]].tolist()


def test_materialize_items_in_baskets(read):
    dataset = read("milk,tea\ntea\n!x,milk\n")
    assert dataset.materialize_items(["tea"]) is dataset.transactions
    expected = {"!milk": [1], "gin": [], "!gin": [0, 1, 2], "TEA": [0, 1], '!"!x"': [0, 1], "milk": [0, 2]}
    materialized = dataset.materialize_items(expected)
    assert {name: list_item_rows(materialized, name) for name in expected} == expected
    assert materialized.names == sorted(materialized.names)
    assert all(row == sorted(row) for row in materialized.rows.to_lists())


def test_a_missing_value_satisfies_neither_a_test_nor_its_negation(read):
    dataset = read("sex,age\nf,25\nm,30\n,41\nf,\n", bins=["age=40,"])
    expected = {
        "!sex=f": [1],
        "!sex=other": [0, 1, 3],
        "age=[30,inf)": [1, 2],
        "age=(25,30]": [1],
        "age=30": [1],
        "!age=[30,inf)": [0],
        "!age=[40,inf)": [0, 1],
        "!height=2": [],
    }
    materialized = dataset.materialize_items(expected)
    assert {name: list_item_rows(materialized, name) for name in expected} == expected
    assert materialized.attributes["!age=[30,inf)"] == "age"


def test_columns_are_in_natural_order(read):
    codes, names = read("grade,k\n10th,a\n9th,a\n,a\n9th,a\n").columns["grade"]
    assert (codes.tolist(), names) == ([1, 0, -1, 0], ["grade=9th", "grade=10th"])


def test_amounts_are_summed_per_entry(read, tmp_path):
    (tmp_path / "aisles.csv").write_text("b,letters\na,letters\n")
    text = "order;item;qty;price\n1;b;2;1,5\n2;a;1;4\n1;a;1;4\n1;B;1;1,5\n1;b;1;0\n"
    dataset = read(text, id_column="order", item_column="item", taxonomy=tmp_path / "aisles.csv")
    assert dataset.transactions.rows.to_lists() == [[0, 1, 2], [0, 2]]
    assert dataset.evaluate_amounts("qty * price").tolist() == [4, 4.5, 8.5, 4, 4]
    assert dataset.evaluate_amounts("QTY").tolist() == [1, 4, 5, 1, 1]
    with pytest.raises(UsageError, match="--id-column"):
        read("a,b\na\n").evaluate_amounts("qty")


def test_taxonomy_keeps_an_item_apart_from_the_class_of_its_name(read, baskets, tmp_path):
    (path := tmp_path / "aisles.csv").write_text(AISLES)
    assert read_taxonomy(path).find_ancestors("ham") == ["sausage (class)", "meat"]
    text = "ham,milk\nsausage\nmilk,nails,ham\n"
    dataset = read(text, taxonomy=path)
    assert baskets(dataset.transactions)[:2] == [
        {"ham", "sausage (class)", "meat", "milk", "dairy", "fresh"},
        {"sausage", "sausage (class)", "meat"},
    ]
    assert dataset.transactions.ancestors["sausage (class)"] == ["meat"]
    assert ItemsUnlisted("class", 1) in dataset.diagnostics
    with pytest.raises(InputError, match=r"aisles\.csv.*\['1', '2'\]"):
        read("1 2\n", taxonomy=path)
    path.unlink()
    assert baskets(read(text, like=dataset.source).transactions) == baskets(dataset.transactions)


def test_taxonomy_chains_and_cycles(tmp_path):
    (path := tmp_path / "links.csv").write_text("milk;dairy\nmilk;drinks\ndairy;food\n")
    assert list(map(read_taxonomy(path).find_ancestors, ["dairy", "milk"])) == [
        ["food"],
        ["dairy", "drinks", "food"],
    ]
    for cycle in ("a,b\nb,c\nc,a\n", "a,b,c\nc,a\n"):
        path.write_text(cycle)
        with pytest.raises(InputError, match=r"links\.csv.*'[abc]' > '[abc]' > '[abc]' > '[abc]'"):
            read_taxonomy(path)


def test_describe(fixtures):
    description = describe_data(fixtures / "basket_ragged.csv")
    assert (description["transactions"], description["layout"], description["rows_read"]) == (5, "basket", 5)
    assert list(description["items"].items())[:2] == [("tea", 4), ("lemon", 3)]
    assert description["sizes"] == {"1": 1, "2": 2, "3": 1, "4": 1}
    assert description["itemsets"] == [{"support": 0.5, "count": 3, "itemsets": 3}]  # tea, lemon, and both


def test_describe_shows_items_as_text(tmp_path, capsys):
    from rulerank.cli.main import main

    (tmp_path / "odd.csv").write_text("[red]a,\x1b[2Jb\n[red]a\n")
    assert main(["describe", str(tmp_path / "odd.csv")]) == 0
    shown = capsys.readouterr().out
    assert "[red]a" in shown
    assert "\\x1b[2Jb" in shown
