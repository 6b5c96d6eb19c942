"""Matches against a naive scan, and predictions with ids."""

import random

import polars as pl
import pytest
from naive import SAMPLES

import rulerank
from rulerank.cli.main import main
from rulerank.errors import AmbiguousInputError
from rulerank.model.rule_syntax import Rule

SALES = {"id_column": "invoice", "item_column": "product"}


def make_baskets(seed, count):
    rng = random.Random(seed)
    return [rng.sample(["a", "b", "c", "d, e", "f", "=g", "h"], rng.randint(1, 5)) for _ in range(count)]


def list_matches(rules, baskets):
    return [
        (number, str(Rule(antecedent, consequent)), set(consequent) <= set(basket))
        for number, basket in enumerate(baskets, 1)
        for antecedent, consequent in rules.select("antecedent", "consequent").iter_rows()
        if set(antecedent) <= set(basket)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_matches_equal_a_naive_scan(seed, monkeypatch):
    monkeypatch.setattr("rulerank.search.matching._BUFFER_SIZE", 50)
    monkeypatch.setattr("rulerank.commands.apply.matches._MATCHES_PER_TABLE", 500)
    rules = rulerank.mine(make_baskets(seed, 60), min_count=3, max_consequent=2)
    baskets = [*make_baskets(seed + 9, 30), ["new"]]
    assert rulerank.apply(rules, data=baskets).rows() == list_matches(rules, baskets)


def test_matches_in_the_source_give_the_counts_despite_missing_values():
    table = pl.read_csv(SAMPLES / "loans.csv").head(400).select("age", "home", "region", "risk")
    table = table.with_columns(
        pl.when(pl.int_range(400) % period > 0).then(name) for name, period in [("age", 7), ("home", 5)]
    )
    rules = rulerank.mine(table, min_count=15)
    counts = rulerank.apply(rules).group_by("rule").agg(both=pl.sum("holds"), known=pl.count("holds"))
    assert set(counts.rows()) == {(str(Rule(*row[:2])), *row[2:4]) for row in rules.iter_rows()}


def test_new_rows_keep_their_ids_and_need_no_target():
    table = pl.read_csv(SAMPLES / "titanic.csv")
    rules = rulerank.mine(table, target="survived", max_length=2)
    new = table.sample(30, seed=1).with_row_index("passenger_id", 500)
    labeled, unlabeled = (rulerank.apply(rules, data=data) for data in (new, new.drop("survived")))
    assert (labeled["passenger_id"] == labeled["row"] + 499).all() and not labeled["holds"].has_nulls()
    assert unlabeled.drop("holds").equals(labeled.drop("holds")) and unlabeled["holds"].is_null().all()
    with pytest.raises(rulerank.InputError, match="sex"):
        rulerank.apply(rules, data=new.drop("sex"))


def test_long_data_has_the_id_and_first_row_of_each_transaction():
    rules = rulerank.mine([["x", "y"]] * 3, min_count=1)
    new = pl.DataFrame({"rule": ["b", "a", "b", "c"], "item": ["X", "y", "y", "z"]})
    matches = rulerank.apply(rules, data=new, layout="long", id_column="rule", item_column="item")
    assert set(matches.rows()) == {
        (1, "b", "x => y", True),
        (1, "b", "y => x", True),
        (2, "a", "y => x", False),
    }


@pytest.mark.parametrize(
    ("name", "options"), [("baskets.csv", {}), ("titanic.csv", {}), ("sales.csv", SALES)]
)
def test_batches_give_the_same_result(name, options, tmp_path):
    lines = (SAMPLES / name).read_text().splitlines()
    (path := tmp_path / name).write_text(
        "".join(line + "\n" * (1 + (i % 3 == 2)) for i, line in enumerate(lines))
    )
    rules = rulerank.mine(path, min_support=0.03, max_length=2, **options)
    expected = rulerank.apply(rules)
    with rulerank.using_resources("500KB"):
        assert len(expected) and rulerank.apply(rules).equals(expected)


def test_a_rule_list_gives_its_predictions_with_ids():
    loans = pl.read_csv(SAMPLES / "loans.csv").head(600)
    rules = rulerank.learn_rules(loans, target="risk")
    new = loans.drop("risk").with_row_index("loan_id", 1000)
    predictions = rulerank.apply(rules, data=new)
    assert predictions.drop("loan_id").equals(rulerank.apply_rules(new, rules))
    assert predictions["loan_id"].equals(new["loan_id"])


def test_the_shell_writes_csv_and_parquet_and_protects_the_data(tmp_path):
    (data := tmp_path / "baskets.csv").write_text("=a,b\n=a,b\n=a,c\n")
    rules, csv, parquet = (str(tmp_path / name) for name in ("rules.parquet", "out.csv", "out.parquet"))
    assert main(["mine", str(data), "--layout", "basket", "--min-count", "2", "-o", rules]) == 0
    assert main(["apply", rules, "-o", csv]) == main(["apply", rules, "-o", parquet]) == 0
    assert set(pl.read_csv(csv)["rule"]) == {"'=a => b", "b => =a"}
    assert rulerank.filter(parquet, keep="NOT holds").rows() == [(3, "=a => b", False)]
    assert main(["report", parquet, "-o", str(tmp_path / "page.html")]) == 0
    assert main(["apply", rules, "-o", str(data)]) == main(["apply", rules, "-o", rules]) == 2


def test_no_match_gives_an_empty_table():
    rules = rulerank.mine([["x", "y"]] * 3, min_count=1)
    for result in (rulerank.apply(rules, data=[["z"]]), rulerank.apply(rules.head(0), data=[["x"]])):
        assert result.columns == ["row", "rule", "holds"] and result.is_empty()


def test_a_rule_across_visits_is_unknown_while_its_window_is_open():
    options = {"entity_column": "customer", "time_column": "day", "item_column": "item", "within": 5}
    events = [
        (name, day, item) for name in "abcdef" for day, item in [(1, "printer"), (3, "toner"), (20, "pen")]
    ]
    rules = rulerank.mine(
        pl.DataFrame(events, ["customer", "day", "item"], orient="row"), min_count=3, **options
    )
    events = [
        ("z", 1, "printer"),
        ("y", 8, "toner"),
        ("y", 1, "printer"),
        ("z", 6, "toner"),
        ("x", 7, "printer"),
    ]
    matches = rulerank.apply(rules, data=pl.DataFrame(events, ["customer", "day", "item"], orient="row"))
    assert matches.select("row", "customer", "holds").rows() == [
        (1, "z", True),
        (3, "y", False),
        (5, "x", None),
    ]


def test_rules_of_long_data_with_entities_apply_to_every_basket_of_a_plain_list(tmp_path):
    rows = [(n, f"c{n % 4}", item) for n in range(8) for item in ("tea", "jam")]
    sales = pl.DataFrame(rows, ["invoice", "customer", "product"], orient="row")
    rules = rulerank.mine(sales, **SALES, entity_column="customer")
    (carts := tmp_path / "carts.csv").write_text("tea,oats\njam\n")
    expected = [(1, "tea => jam", False), (2, "jam => tea", False)]
    assert rulerank.apply(rules, data=[["tea", "oats"], ["jam"]]).rows() == expected
    assert rulerank.apply(rules, data=carts, layout="basket").rows() == expected
    with pytest.raises(rulerank.InputError, match="layout='basket'"):
        rulerank.apply(rules, data=carts)


def test_rules_of_basket_lines_do_not_misread_other_layouts(tmp_path):
    (baskets := tmp_path / "baskets.csv").write_text("tea,jam\ntea,jam,oats\nfig\n" * 5)
    rules = rulerank.filter_by_templates(rulerank.mine(baskets), include="tea => jam")
    (carts := tmp_path / "carts.csv").write_text("tea,jam,fig\n1,1,0\n1,0,0\n0,0,1\n")
    assert rulerank.apply(rules, data=carts).select("row", "holds").rows() == [(1, True), (2, False)]
    carts.write_text("order_id,product\n1,tea\n1,jam\n2,tea\n2,oats\n3,fig\n")
    with pytest.raises(AmbiguousInputError) as raised:
        rulerank.apply(rules, data=carts)
    assert {"id_column": "order_id", "item_column": "product"} in raised.value.alternatives.values()
