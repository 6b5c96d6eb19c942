"""`find-invariants` and `check`, beside row-by-row evaluation."""

import gzip
import io
import json
import tomllib
from datetime import date
from xml.etree import ElementTree

import naive
import numpy as np
import polars as pl
import pytest

import rulerank
from rulerank.cli.main import main
from rulerank.commands.check.verdicts import compute_pooled_p
from rulerank.execution.resources import current_resources

PLANTED = {
    "total = price * quantity",
    "tax = 0.19 * total within 0.01",
    "city -> region",
    "plan, term -> tier",
    "role=husband => sex=male",
    "ordered <= shipped",
}


def make_orders(seed, row_count=1200):
    rng = np.random.default_rng(seed)
    city, plan, term, day = (rng.integers(0, size, row_count) for size in (12, 5, 3, 300))
    role = rng.choice(["husband", "child", "other"], row_count)
    price, quantity = rng.integers(100, 9000, row_count) / 100, rng.integers(1, 30, row_count)
    ordered = np.datetime64("2024-01-01") + day.astype("timedelta64[D]")
    return pl.DataFrame(
        {
            "order_id": [f"o{seed}-{index}" for index in range(row_count)],
            "city": [f"city {code}" for code in city],
            "region": [f"region {code // 3}" for code in city],
            "role": role,
            "sex": np.where(role == "husband", "male", rng.choice(["male", "female"], row_count)),
            "price": price,
            "quantity": quantity,
            "total": (price * quantity).round(2),
            "tax": (price * quantity * 0.19).round(2),
            "plan": [f"plan {code}" for code in plan],
            "term": 12 * term,
            "tier": [f"tier {code}" for code in (plan * (term + 1) + term) % 3],
            "ordered": ordered,
            "shipped": ordered + rng.integers(0, 20, row_count).astype("timedelta64[D]"),
            "score": rng.random(row_count).round(3),
        }
    )


def set_cells(frame, name, rows, value):
    return frame.with_columns(frame[name].clone().scatter(rows, value))


def get_result(violations):
    return violations.metadata["stages"][-1]


def list_failures(violations):
    return [v["invariant"] for v in get_result(violations)["verdicts"] if v["status"] == "failure"]


@pytest.fixture(scope="module")
def invariants():
    return rulerank.find_invariants(make_orders(0))


def test_planted_invariants_are_the_whole_list(invariants):
    assert set(invariants["invariant"]) == PLANTED
    violations = rulerank.check(invariants, data=make_orders(1))
    assert get_result(violations)["passed"] and violations.is_empty()


def test_broken_rows_are_named(invariants):
    data = set_cells(set_cells(make_orders(1), "region", [4, 700], "region 9"), "price", [90], 0.01)
    violations = rulerank.check(invariants, data=data)
    assert violations.select("row", "order_id", "invariant").rows() == [
        (5, "o1-4", "city -> region"),
        (91, "o1-90", "total = price * quantity"),
        (701, "o1-700", "city -> region"),
    ]
    assert violations["values"][0] == f"city={data['city'][4]}, region=region 9"
    assert violations["expected"][0] == f"region={make_orders(1)['region'][4]}"
    assert not get_result(violations)["passed"]


@pytest.mark.parametrize(("violation_count", "has_passed"), [(1, True), (5, False), (17, False)])
def test_exact_lookup_tolerates_one_violation(invariants, violation_count, has_passed):
    data = set_cells(make_orders(1), "region", list(range(violation_count)), "region 9")
    violations = rulerank.check(invariants, data=data)
    assert len(violations) == violation_count and get_result(violations)["passed"] == has_passed
    assert not get_result(rulerank.check(invariants, data=data, max_violations=0))["passed"]


def test_violations_of_several_invariants_are_pooled(invariants):
    data = make_orders(1)
    husband_rows = (data["role"] == "husband").arg_true().to_list()
    changes = [
        ("sex", husband_rows[-5:], "female"),
        ("region", [0, 1, 2], "region 9"),
        ("tier", [3, 4, 5], "x"),
    ]
    changes.append(("shipped", [6, 7, 8, 9, 10], date(2020, 1, 1)))
    assert all(get_result(rulerank.check(invariants, data=set_cells(data, *c)))["passed"] for c in changes)
    for change in changes:
        data = set_cells(data, *change)
    violations = rulerank.check(invariants, data=data)
    assert len(violations) == 16 and len(list_failures(violations)) == 4


@pytest.mark.parametrize(("count", "new_share", "prior_sum"), [(1, 0.5, 0.3), (8, 0.5, 2), (200, 0.9, 15)])
def test_pooled_p_equals_simulation(count, new_share, prior_sum):
    rng = np.random.default_rng(0)
    term_counts = rng.poisson(prior_sum, 100_000)
    sums = rng.negative_binomial(term_counts.clip(1), 1 - new_share) * (term_counts > 0)
    assert compute_pooled_p(count, new_share, prior_sum) == pytest.approx((sums >= count).mean(), rel=0.06)


@pytest.mark.parametrize("text_count", [4, 150])
def test_usual_text_in_a_sparse_number_column_passes(text_count):
    def make_data(seed):
        data = make_orders(seed).with_columns(pl.col("quantity").cast(str))
        data = set_cells(data, "quantity", list(range(300, 1200)), None)
        return set_cells(data, "quantity", list(range(text_count + seed)), "some")

    assert get_result(rulerank.check(rulerank.find_invariants(make_data(0)), data=make_data(1)))["passed"]


def test_known_exceptions_fail_only_when_they_rise():
    invariants = rulerank.find_invariants(set_cells(make_orders(0), "region", [1, 2], "region 9"))
    usual, worse = (set_cells(make_orders(1), "region", list(range(n)), "region 9") for n in (3, 30))
    assert get_result(tolerated := rulerank.check(invariants, data=usual))["passed"] and tolerated.is_empty()
    assert rulerank.check(invariants, data=usual, max_violations=0)["row"].to_list() == [1, 2, 3]
    assert rulerank.check(invariants, data=worse)["row"].to_list() == list(range(1, 31))


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda data: data.drop("region"), "region"),
        (lambda data: data.drop("score"), "score"),
        (lambda data: data.with_columns(price="about " + pl.col("price").cast(str)), "price"),
        (lambda data: data.with_columns(score=pl.lit("high")), "score"),
        (lambda data: data.with_columns(city=pl.col("city").str.slice(5).cast(int)), "city"),
        (lambda data: data.with_columns(ordered=pl.col("ordered").dt.strftime("%d.%m.%Y")), "ordered"),
        (lambda data: data.with_columns(tax=None), "tax"),
    ],
)
def test_missing_or_retyped_column_fails(invariants, change, column):
    data = change(make_orders(1, 200))
    assert list_failures(rulerank.check(invariants, data=data)) == [f"column {column}"]
    assert get_result(rulerank.check(invariants, data=data, ignore_column=[column]))["passed"]


def test_one_mistyped_value_is_named(invariants):
    data = set_cells(
        make_orders(1).with_columns(pl.col("quantity").cast(str)), "quantity", [1100, 1101], ["x", "NA"]
    )
    assert rulerank.check(invariants, data=data).select("row", "values").rows() == [(1101, "quantity=x")]


def test_new_keys_are_skipped(invariants):
    result = get_result(rulerank.check(invariants, data=make_orders(1, 50).with_columns(city=pl.lit("new"))))
    assert [v["invariant"] for v in result["verdicts"] if v["status"] == "skipped"] == ["city -> region"]


def test_batches_and_formats_equal_memory(invariants, tmp_path):
    make_orders(0).write_csv(old := tmp_path / "old.csv")
    data = set_cells(make_orders(1), "tier", [0, 600, 1199], "tier 7")
    data.write_csv(new := tmp_path / "new.csv", separator=";", decimal_comma=True)
    expected = rulerank.check(invariants, data=data)
    with rulerank.using_resources("8MB"):
        batched = rulerank.find_invariants(old)
        violations = rulerank.check(batched, data=new)
    assert batched.equals(invariants) and get_result(batched)["tables"] == get_result(invariants)["tables"]
    assert violations.equals(expected) and violations["row"].to_list() == [1, 601, 1200]
    assert get_result(violations)["verdicts"] == get_result(expected)["verdicts"]


@pytest.mark.parametrize("source", ["new.csv.gz", "-"])
def test_compressed_and_piped_data_is_read_in_batches(invariants, source, tmp_path, monkeypatch):
    data = set_cells(make_orders(1), "tier", [0, 1199], "tier 7")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv.gz").write_bytes(compressed := gzip.compress(data.write_csv().encode()))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(compressed)))
    monkeypatch.setattr("rulerank.ingest.sources.files.File.read_content", None)  # which reads a file whole
    with rulerank.using_resources("8MB"):
        assert rulerank.check(invariants, data=source)["row"].to_list() == [1, 1200]


def test_weights_equal_repeated_rows():
    data = make_orders(0).select("city", "region", "role", "sex")
    weighted = rulerank.find_invariants(data.group_by(pl.all()).len("n"), weight_column="n")
    assert weighted.equals(rulerank.find_invariants(data)) and len(weighted) == 2


@pytest.mark.parametrize(
    ("text", "is_violated"),
    [
        ("price <= quantity", lambda r: r["price"] > r["quantity"]),
        (
            "price = quantity + term within 9.005",
            lambda r: abs(r["price"] - r["quantity"] - r["term"]) > 9.005,
        ),
        (
            "price>=50, term!=12 => sex=MALE",
            lambda r: r["price"] >= 50 and r["term"] != 12 and r["sex"] != "male",
        ),
        ("term=0.0 <=> role=child", lambda r: (r["term"] == 0) != (r["role"] == "child")),
        ("=> ordered<2024-07-01", lambda r: r["ordered"].month >= 7),
    ],
)
def test_hand_written_invariants(text, is_violated):
    data = make_orders(2, 150)
    violations = rulerank.check({"invariants": [{"invariant": text}]}, data=data)
    expected = [number for number, row in enumerate(data.iter_rows(named=True), 1) if is_violated(row)]
    assert expected and violations["row"].to_list() == expected


def test_lookup_without_a_table_uses_the_majority():
    data = set_cells(make_orders(2, 300), "region", [7], "region 9")
    assert rulerank.check({"invariants": [{"invariant": "city -> region"}]}, data=data)["row"].to_list() == [
        8
    ]


@pytest.mark.parametrize("is_table", [True, False])
def test_rule_file_violations(is_table):
    if is_table:
        data = set_cells(make_orders(3, 200).select("role", "sex", "plan"), "sex", list(range(20)), None)
        rows = [{f"{k}={v}" for k, v in row.items() if v} for row in data.iter_rows(named=True)]
    else:
        rng = np.random.default_rng(0)
        rows = [{"z", *rng.choice(list("abcde"), 3).tolist()} for _ in range(100)]
        data = pl.DataFrame({"items": list(map(sorted, rows))})
    rules = rulerank.mine(data, min_count=15, min_confidence=0.4)
    expected = [
        (number, f"{', '.join(antecedent)} => {consequent}")
        for number, row in enumerate(rows, 1)
        for antecedent, (consequent,) in rules.select("antecedent", "consequent").rows()
        if row.issuperset(antecedent) and consequent not in row
        if not is_table or any(item.startswith(consequent.partition("=")[0]) for item in row)
    ]
    violations = rulerank.check(rules, data=data)
    assert expected and violations.select("row", "invariant").rows() == expected
    assert get_result(violations)["passed"]
    if is_table:
        assert list_failures(rulerank.check(rules, data=data.drop("sex"))) == ["column sex"]
        assert "role=husband => sex=male" in list_failures(
            rulerank.check(rules, data=data.with_columns(sex=pl.lit("female")))
        )


@pytest.mark.parametrize("antecedent", ["price=[20,60), role!=child", "price=[20,60), adult"])
def test_exact_beliefs(antecedent):
    data = make_orders(4, 200)
    knowledge = {
        "classes": {"adult": ["role=husband", "role=other"]},
        "belief": [{"rule": f"{antecedent} => sex=male", "exact": True}, {"rule": "role=child => sex=male"}],
    }
    is_violated = (
        pl.col("price").is_between(20, 60, "left") & (pl.col("role") != "child") & (pl.col("sex") != "male")
    )
    violations = rulerank.check(knowledge, data=data)
    assert violations["order_id"].to_list() == data.filter(is_violated)["order_id"].to_list()
    assert not get_result(violations)["passed"]


@pytest.mark.parametrize(
    "document",
    [
        {"invariants": [{"invariant": "price"}]},
        {"invariants": [{"invariant": "price <= total", "strict": False}]},
        {"invariants": [{"invariant": "price>cheap => sex=male"}]},
        {"invariants": [{"invariant": "city -> region"}], "tables": {"city -> region": [["a"]]}},
        {"invariants": [{"invariant": "city <= price"}], "columns": {"city": {"type": "text"}}},
        {"invariants": [], "colums": {}},
        {"belief": [{"rule": "role=child => sex=male"}]},
    ],
)
def test_invalid_documents(document):
    with pytest.raises(rulerank.InputError):
        rulerank.check(document, data=make_orders(0, 30))


def test_shell_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_orders(0).write_csv("old.csv")
    set_cells(make_orders(1, 40), "region", [9], "=<b>").write_csv("new.csv")
    assert main(["find-invariants", "old.csv", "-o", "inv.toml"]) == 0
    assert {
        e["invariant"] for e in tomllib.loads((tmp_path / "inv.toml").read_text())["invariants"]
    } == PLANTED
    assert main(["check", "inv.toml", "--data", "old.csv", "-o", "none.json"]) == 0
    assert json.loads((tmp_path / "none.json").read_text()) == []
    reports = ["--summary", "summary.md", "--junit", "check.xml"]
    assert main(["check", "inv.toml", "--data", "new.csv", "-o", "rows.csv", *reports]) == 3
    assert pl.read_csv("rows.csv").select("row", "order_id").rows() == [(10, "o1-9")]
    cases = ElementTree.parse("check.xml").findall(".//testcase")
    assert {case.get("name"): len(case.findall("failure")) for case in cases} == {
        text: text == "city -> region" for text in PLANTED
    }
    assert "o1-9" in (summary := (tmp_path / "summary.md").read_text()) and "=<b>" not in summary
    assert main(["check", "inv.toml", "--data", "new.csv", "-o", "new.csv"]) not in (0, 3)
    assert main(["check", "inv.toml", "--data", str(naive.SAMPLES / "titanic.csv"), "-o", "rows.csv"]) == 3


def test_unicode_form_and_no_break_spaces_are_no_violations():
    def rename_regions(data, prefix):
        return data.with_columns(pl.col("region").str.replace("region ", prefix))

    invariants = rulerank.find_invariants(rename_regions(make_orders(0), "r\u00e9gion "))
    assert "city -> region" in invariants["invariant"]
    assert rulerank.check(invariants, data=rename_regions(make_orders(1), "re\u0301gion\xa0")).is_empty()


def test_a_passed_check_that_lists_rows_names_the_option_that_fails_it(tmp_path, capsys):
    data = set_cells(make_orders(1), "region", [1], "region 9")
    violations = rulerank.check(rulerank.find_invariants(make_orders(0)), data=data)
    assert get_result(violations)["passed"] and violations["row"].to_list() == [2]
    violations.save(tmp_path / "violations.parquet")
    assert main(["show", str(tmp_path / "violations.parquet")]) == 0
    assert "--max-violations" in capsys.readouterr().out


def test_data_in_place_of_the_invariants_names_the_command_that_writes_them():
    with pytest.raises(rulerank.InputError, match="find-invariants"):
        rulerank.check(naive.SAMPLES / "sites.csv", data=naive.SAMPLES / "sites.csv")


@pytest.mark.parametrize("memory_limit", [None, "4MB"])
def test_row_of_totals_is_neither_an_exception_nor_a_violation(tmp_path, memory_limit):
    orders, path = make_orders(0), tmp_path / "orders.csv"
    totals = orders.select(pl.col("quantity", "total").sum(), order_id=pl.lit("Total"))
    pl.concat([orders, totals], how="diagonal").write_csv(path)
    expected = rulerank.find_invariants(orders)
    with rulerank.using_resources(memory_limit):
        assert not memory_limit or current_resources.get().requires_batches(str(path))
        assert rulerank.find_invariants(path).to_dicts() == expected.to_dicts()
        assert not len(rulerank.check(expected, data=path))
