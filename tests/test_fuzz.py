"""Damaged input gives a result or a clear error. `make fuzz` runs these for longer, on new seeds."""

import csv
import json
import os
import random
import sqlite3
import time
import tomllib
from contextlib import closing, nullcontext, suppress
from functools import partial

import naive
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stages import (
    apply,
    check,
    compare,
    describe,
    explain_change,
    filter,
    filter_by_templates,
    find_exceptions,
    find_invariants,
    find_simpson,
    find_subgroups,
    mine,
    report,
    score,
    select_top_k,
)

from rulerank.cli.main import main
from rulerank.commands.describe.view import build_description_document as describe_view
from rulerank.errors import RulerankError
from rulerank.inputs.rules import open_rules
from rulerank.knowledge.document import parse_knowledge
from rulerank.model.rule_syntax import format_items, parse_rule
from rulerank.render.view import build_document
from rulerank.rulefile.schema import RULE_COUNTS
from rulerank.rulefile.write import write_rules

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
TITANIC = naive.SAMPLES / "titanic.csv"
PIECES = [
    *',;"=!*+[](){}|\\\n\r\t \0.-e0é',
    "=>",
    "ANY",
    "inf",
    "nan",
    "1e999",
    "-1",
    "99999999999999999999",
    '""',
]
VALUES = [None, True, -1, 0, 1.5, 10**30, "", "x", [], [1], ["x"], {}, {"x": 1}]
TABLE = "id,age,plan,day\n" + "".join(
    f"{n},{20 + n * 7 % 50},{'ab'[n % 2]},2024-0{n % 9 + 1}-15\n" for n in range(40)
)
INPUTS = [
    (TABLE, {}),
    ('tea,"jam, red",oats\ntea\noats,tea\n"jam, red",tea\n', {}),
    ("order;item;n\n1;tea;2\n1;jam;1\n2;tea;-1\n2;jam;3\n", {"id_column": "order", "item_column": "item"}),
    ("tea,jam,oats\n1,0,1\n0,1,1\n1,1,0\n1,1,1\n", {}),
    ('{"items": ["a", "b"]}\n{"items": ["a", "b", "c"]}\n', {}),
    ("@relation r\n@attribute a {t}\n@attribute b {x,y}\n@data\nt,x\n?,y\nt,x\n", {}),
]


def trials(quick):
    """Seeded generators: a fixed few, or under `make fuzz` new ones until the time is up."""
    end, first = time.monotonic() + SECONDS, random.randrange(1 << 40) if SECONDS else 0
    for seed in range(first, first + (1 << 40 if SECONDS else quick)):
        if SECONDS and time.monotonic() > end:
            return
        print("seed", seed)
        yield random.Random(seed)


def damaged(rng, text):
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(text) + 1)
        text = (
            text[:index]
            + rng.choice([*PIECES, "", text[index // 2 : index]])
            + text[index + rng.choice([0, 0, 1, 4]) :]
        )
    return text


def replace_random_value(rng, holder):
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8):
            break
        holder = holder[key]
    holder[key] = rng.choice(VALUES)


def shown(file):
    from rich.console import Console

    Console(quiet=True).print(build_document(file))


def saved(file, path):
    with path.open("wb") as stream:
        write_rules(file, stream)
    return path


@pytest.fixture(scope="module")
def rules():
    return mine(TITANIC, min_count=20)


def test_rule_syntax_reads_back_what_it_accepts():
    for rng in trials(2000):
        try:
            rule = parse_rule(damaged(rng, 'a, "b, c", age=[25,40), !d => e=f'))
        except RulerankError:
            continue
        assert parse_rule(f"{format_items(rule.antecedent)} => {format_items(rule.consequent)}") == rule


def test_templates_and_expressions(rules):
    for rng in trials(100):
        with suppress(RulerankError):
            filter_by_templates(rules, include=damaged(rng, "sex, class=1*, ANY* => survived+")).table()
        with suppress(RulerankError):
            filter(rules, keep=damaged(rng, "lift > 1.5 and ln(conviction) <= n_both")).table()


def test_knowledge(rules, tmp_path):
    text = "\n".join(
        line for line in (naive.SAMPLES / "titanic.toml").read_text().splitlines() if line[:1] != "#"
    )
    for rng in trials(150):
        (tmp_path / "k.toml").write_text(damaged(rng, text), encoding="utf-8")
        with suppress(RulerankError):
            score(rules, knowledge=tmp_path / "k.toml").table()


def test_bins_and_conditions_on_rows(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    for rng in trials(60):
        bins = damaged(rng, rng.choice(["age=25,40,65", "age=3", "day=month", "4"]))
        for options in ({"bins": [bins]}, {"where": damaged(rng, "age > 30 and plan = 'a'")}):
            with suppress(RulerankError):
                mine(tmp_path / "t.csv", **options).table()


def test_the_reader(tmp_path):
    for rng in trials(120):
        text, options = rng.choice(INPUTS)
        (tmp_path / "data").write_text(damaged(rng, text), encoding="utf-8")
        with suppress(RulerankError):
            mine(tmp_path / "data", min_count=2, **options).table()


def use(path):
    for stage in (
        lambda: shown(open_rules(path)),
        lambda: describe_view(results) if "stages" in (results := describe(path)) else None,
        lambda: shown(select_top_k(score(path, measure="improvement,fisher_p_holm"))),
        lambda: shown(compare(path, mine(TITANIC, like=path))),
    ):
        with suppress(RulerankError):
            stage()


def test_rule_file_metadata(rules, tmp_path):
    files = [saved(file, tmp_path / f"{n}") for n, file in enumerate([rules, find_exceptions(rules)])]
    for rng in trials(40):
        path = rng.choice(files)
        document = json.loads(pq.read_metadata(path).metadata[b"rulerank"])
        replace_random_value(rng, document)
        table = pq.read_table(path).replace_schema_metadata({"rulerank": json.dumps(document)})
        pq.write_table(table, tmp_path / "damaged")
        use(tmp_path / "damaged")


def test_rule_file_bytes(rules, tmp_path):
    ours = saved(rules, tmp_path / "ours")
    pq.write_table(pq.read_table(ours), tmp_path / "without checksums", compression="none")
    for rng in trials(60):
        data = bytearray(rng.choice([ours, tmp_path / "without checksums"]).read_bytes())
        data[rng.randrange(len(data))] = rng.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        use(tmp_path / "damaged")


ODD_SIDES = [[], [""], ["nothing"], ["!sex=male"], ["sex=male"] * 2, ["survived=no", "survived=yes"]]
ODD_SIDES += [["sex=male", "class=3rd"], [f"item {n}" for n in range(70)]]
ODD_COUNTS = [
    (0, 0, 0, 1),
    (0, 5, 0, 5),
    (9, 9, 9, 9),
    (10**9, 2 * 10**9, 10**9, 3 * 10**9),
    (2**61, 2**62, 2**61, 2**62),
]
ON_RULES = [
    partial(score, measure="all", interval="confidence,lift", surprisingness=True),
    partial(score, knowledge=naive.SAMPLES / "titanic.toml", swap_samples=2),
    partial(filter, productive=True, non_redundant=True, significant=True),
    partial(filter_by_templates, include="ANY* => survived"),
    partial(select_top_k, by="lift,phi", diverse="area", max_per_consequent=2),
    partial(select_top_k, by="maxent", k=3),
    partial(select_top_k, data=TITANIC),
    select_top_k,
    find_exceptions,
    find_simpson,
    lambda path: score(path, known=path),
    lambda path: compare(path, mine(TITANIC, min_count=30)),
]


def test_rules_that_no_stage_would_write(rules, tmp_path):
    table = pq.read_table(saved(rules, tmp_path / "whole"))
    for rng in trials(48):
        rows = rng.sample(table.to_pylist(), rng.choice([1, 2, 30]))
        for row in rng.choices(rows, k=2):
            row[rng.choice(["antecedent", "consequent"])] = rng.choice(ODD_SIDES)
            row.update(zip(RULE_COUNTS, rng.choice([*ODD_COUNTS, *[()] * 8]), strict=False))
        odd = pa.Table.from_pylist(rows + rows[:1], table.schema)
        pq.write_table(odd.replace_schema_metadata({"rulerank": rules.meta.to_json()}), tmp_path / "odd")
        with suppress(RulerankError):
            shown(rng.choice(ON_RULES)(tmp_path / "odd"))


def test_a_known_rule_with_an_empty_consequent(rules):
    table = rules.table().slice(0, 1)
    table = table.set_column(1, "consequent", pa.array([[]], table.schema.field("consequent").type))
    assert score(table, known=table).table()["novelty_kind"].to_pylist() == ["known"]


@pytest.mark.parametrize("empty_side", ["antecedent", "consequent"])
def test_the_default_list_omits_a_pair_on_one_side(empty_side, rules, tmp_path):
    table = pq.read_table(saved(rules, tmp_path / "whole"))
    row = table.to_pylist()[0] | dict.fromkeys(("antecedent", "consequent"), ("sex=male", "class=3rd"))
    odd = pa.Table.from_pylist([row | {empty_side: []}], table.schema)
    pq.write_table(odd.replace_schema_metadata({"rulerank": rules.meta.to_json()}), tmp_path / "odd")
    assert not len(select_top_k(tmp_path / "odd"))


ORDERS = "order_id,day,city,region,quantity,price,total,late\n" + "".join(
    f"{n},2024-{n // 20 + 1:02}-{n % 27 + 1:02},city{n % 4},{'ew'[n % 4 == 0]},"
    f"{n % 7 + 1},{n * 37 % 50 + 1},{(n % 7 + 1) * (n * 37 % 50 + 1)},"
    f"{'yes' if (n % 4 == 0 and n >= 120) or n % 11 == 0 else 'no'}\n"
    for n in range(240)
)
VISITS = "customer,day,product\n" + "".join(f"c{n % 5},2024-01-{n // 2 + 1:02},p{n % 3}\n" for n in range(40))
TIME_OPTIONS = {"entity_column": "customer", "time_column": "day", "item_column": "product"}
STATEMENTS = [
    "total = quantity * price within 0.01",
    "city, late -> region",
    "quantity <= total",
    'city=city1, day>2024-05-01 => late!="no"',
    "city=city0 <=> region=w",
]


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    (path := tmp_path_factory.mktemp("fuzz") / "orders.csv").write_text(ORDERS)
    return path


@pytest.fixture(scope="module")
def result_paths(orders):
    """One file of each kind that `check` or `apply` evaluates on data."""
    files = [
        find_invariants(orders),
        find_subgroups(orders, target="total", by="mean_shift"),
        find_subgroups(orders, target="late=yes"),
        explain_change(orders, target="total", old_where="price > 0", new_where="price > 30 or quantity = 7"),
    ]
    assert all(map(len, files))
    return [saved(file, orders.with_name(f"{n}.parquet")) for n, file in enumerate(files)]


def test_invariant_statements(orders):
    for rng in trials(30):
        with suppress(RulerankError):
            shown(check({"invariants": [{"invariant": damaged(rng, rng.choice(STATEMENTS))}]}, data=orders))


def test_invariants_toml(orders, tmp_path):
    path = tmp_path / "invariants.toml"
    assert main(["find-invariants", str(orders), "-o", str(path)]) == 0
    text = path.read_text()
    for rng in trials(20):
        document = tomllib.loads(text)
        replace_random_value(rng, document)
        path.write_text(damaged(rng, text), encoding="utf-8")
        for source in (path, document):
            with suppress(RulerankError):
                shown(check(source, data=orders))


def test_result_files(orders, result_paths, tmp_path):
    for rng in trials(12):
        table = pq.read_table(path := rng.choice(result_paths))
        document = json.loads(pq.read_metadata(path).metadata[b"rulerank"])
        index = rng.randrange(table.num_columns)
        if rng.random() < 0.4:
            replace_random_value(rng, document)
        elif rng.random() < 0.3:
            table = table.remove_column(index)
        else:
            column = pa.array([rng.choice([*ODD_SIDES, None, True, -1, 0, 1.5, "", "x"])] * len(table))
            table = table.set_column(index, table.column_names[index], column)
        pq.write_table(
            table.replace_schema_metadata({"rulerank": json.dumps(document)}), tmp_path / "damaged"
        )
        for use_file in (
            lambda path: shown(open_rules(path)),
            lambda path: shown(check(path, data=orders)),
            lambda path: apply(path, data=orders),
            report,
        ):
            with suppress(RulerankError):
                use_file(tmp_path / "damaged")


def test_new_data(orders, result_paths, tmp_path):
    invariants, *applicable = result_paths
    jobs = [
        lambda path: shown(check(invariants, data=path)),
        lambda path: shown(explain_change(orders, path, target="total")),
        lambda path: shown(find_invariants(path)),
        lambda path: shown(find_subgroups(path, target="total", max_length=2)),
        *(lambda path, rules=rules: apply(rules, data=path) for rules in applicable),
    ]
    for rng in trials(14):
        (tmp_path / "new.csv").write_text(damaged(rng, ORDERS[: rng.choice([120, None])]), encoding="utf-8")
        with suppress(RulerankError):
            rng.choice(jobs)(tmp_path / "new.csv")


def test_times_and_labels(tmp_path):
    for rng in trials(8):
        texts = [VISITS, "code,name\np0,Tea\np1,Jam\n", "10d"]
        texts[index] = damaged(rng, texts[index := rng.randrange(3)])
        for name, text in zip(("visits.csv", "labels.csv"), texts, strict=False):
            (tmp_path / name).write_text(text, encoding="utf-8")
        with suppress(RulerankError):
            file = mine(
                tmp_path / "visits.csv", **TIME_OPTIONS, labels=tmp_path / "labels.csv", within=texts[2]
            )
            shown(select_top_k(file))
            apply(file, data=tmp_path / "visits.csv")


def test_sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection, connection:
        connection.execute("create table sales (customer, day, product)")
        connection.executemany("insert into sales values (?, ?, ?)", csv.reader(VISITS.splitlines()[1:]))
    content = path.read_bytes()
    for rng in trials(12):
        data, query = bytearray(content), None
        if rng.random() < 0.7:
            data[rng.choice([index for index, byte in enumerate(content) if byte])] = rng.randrange(256)
        else:
            query = damaged(rng, "select day, product from sales where customer <> 'c1'")
        path.write_bytes(data)
        with suppress(RulerankError):
            mine(path, query=query, layout="table").table()


def test_belief_text(orders, tmp_path):
    text = (
        "# Orders\n\nOrders from city1 are *usually* late, unless the price is between 5 and 20.5.\n"
        "The higher the quantity, the higher the total. 80% of orders with a total over $1,000 are not late.\n"
    )
    for rng in trials(8):
        (tmp_path / "notes.md").write_text(damaged(rng, text), encoding="utf-8")
        arguments = [str(tmp_path / "notes.md"), "--data", str(orders), "-o", str(tmp_path / "beliefs.toml")]
        try:
            main(["learn-beliefs", *arguments, "--debug"])
        except RulerankError:
            continue
        parse_knowledge(tomllib.loads((tmp_path / "beliefs.toml").read_text(encoding="utf-8")), "beliefs")


@pytest.mark.parametrize("name", ["invariant", "kind"])
def test_an_invariants_column_of_lists(name, orders, result_paths, tmp_path):
    table = pq.read_table(result_paths[0])
    table = table.set_column(table.column_names.index(name), name, pa.array([["a", "b"]] * len(table)))
    metadata = {"rulerank": open_rules(result_paths[0]).meta.to_json()}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "odd")
    for use_file in (lambda path: shown(open_rules(path)), partial(check, data=orders)):
        with pytest.raises(RulerankError) if name == "invariant" else nullcontext():
            use_file(tmp_path / "odd")
