import io
import math
from collections import Counter
from itertools import combinations

import naive
import numpy as np
import polars as pl
import pytest
from rich.console import Console
from scipy.special import logsumexp
from scipy.stats import hypergeom, poisson

from rulerank import find_exceptions, mine
from rulerank.commands.find_exceptions import partition, search
from rulerank.commands.find_exceptions.criteria import Criteria
from rulerank.commands.find_exceptions.preparation import prepare_data_search
from rulerank.commands.find_exceptions.view import format_sentence
from rulerank.errors import InputError, LimitError, UsageError
from rulerank.ingest.load import load_dataset
from rulerank.inputs.rules import SourceRows
from rulerank.kernels.distributions import compute_log_poisson_cdf
from rulerank.render.phrases import format_conditions, format_percent
from rulerank.render.view import build_document
from rulerank.runtime import using_threads
from rulerank.search.recount import have_equal_counts, recount_file
from rulerank.stats.contingency import ContingencyTables

TITANIC = naive.SAMPLES / "titanic.csv"
BELTS = [("belt", "child", 32, 40), ("belt", "adult", 33, 660), ("none", "child", 40, 160)]
BELTS += [("none", "adult", 70, 140)]


def write_table(tmp_path, columns):
    pl.DataFrame(columns).write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def build_belt_rows():
    return [
        {"restraint": restraint, "person": person, "result": "injured" if n < injured else "unhurt"}
        for restraint, person, injured, size in BELTS
        for n in range(size)
    ]


def get_rows(file):
    return file.to_dicts()


def get_key(row):
    sides = "common_antecedent", "common_consequent", "reference_antecedent", "consequent"
    return tuple(tuple(row[side]) for side in sides)


@pytest.mark.parametrize("method", ["majority", "suzuki"])
def test_worked_example(tmp_path, method):
    file = find_exceptions(write_table(tmp_path, build_belt_rows()), target="result", method=method)
    row = get_rows(file)[0]
    assert get_key(row) == (("restraint=belt",), ("result=unhurt",), ("person=child",), ("result=injured",))
    assert (row["common_n_both"], row["common_n_antecedent"], row["kind"]) == (635, 700, "interaction")
    assert (row["confidence"], row["reference_confidence"]) == (0.8, 0.36)
    assert row["acep"] == pytest.approx(0.0014812, abs=5e-8)
    assert 1 - row["intensity"] == pytest.approx(2.120e-7, abs=5e-11)
    assert row["relative_interest"] == pytest.approx(2.6353, abs=5e-5)
    assert row["reference_p"] / file.metadata["stages"][-1]["tests"] == pytest.approx(2.159e-10, abs=5e-14)
    assert ContingencyTables.from_table(file.to_arrow()).cells[1][0] == 8


def test_titanic_ranking_is_preserved_by_select_top_k():
    rules = naive.run("mine", TITANIC, "--target", "survived", "--min-support", 0.09).stdout
    findings = naive.run("find-exceptions", input=rules).stdout
    top = pl.read_parquet(io.BytesIO(naive.run("select-top-k", input=findings).stdout))
    assert top["antecedent"].to_list() == [["class=3rd", "sex=female"], ["class=1st", "sex=male"]]
    assert top["support"].max() < 0.09
    assert format_sentence(top.row(0, named=True)) == (
        "Where sex is female, survived is yes in 344 of 470 cases (73%), "
        "but where class is 3rd as well, survived is no in 106 of 196 cases (54%)."
    )
    from_rules, from_data = find_exceptions(mine(TITANIC, target="survived")), find_exceptions(TITANIC)
    assert len(from_data) == 2 and list(map(get_key, get_rows(from_rules))) == list(
        map(get_key, get_rows(from_data))
    )
    assert not len(find_exceptions(TITANIC, target="survived", method="suzuki"))


def generate_table(seed, rows=700):
    """Outcomes that depend on every combination of three columns, with a few empty cells."""
    rng = np.random.default_rng(seed)
    a, b, c, d = (rng.integers(size, size=rows) for size in (2, 3, 3, 2))
    effects = (
        rng.normal(0, 2, (2, 3, 1, 3)) + rng.normal(0, 1.5, (2, 3, 3, 3)) + rng.normal(0, 2, (2, 1, 1, 3))
    )
    y = (effects[a, b, c] + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    table = {
        name: ["pqr"[value] for value in values]
        for name, values in zip("abcdy", (a, b, c, d, y), strict=True)
    }
    for name in "cy" if seed % 2 else "":
        table[name] = [None if rng.random() < 0.1 else value for value in table[name]]
    return table


def find_exceptions_naively(rows, outcomes, suzuki=False, confidence=lambda outcome: 0.6):
    """Map each key to its kind, corrected p, ACEP and counts. `outcomes` maps each to its alternatives."""
    total, min_count = len(rows), max(10, math.ceil(len(rows) / 200))
    items = sorted({item for row in rows for item in row if item[0] != "!"})
    item_rows = {item: {n for n, row in enumerate(rows) if item in row} for item in {*items, *outcomes}}
    sets = [(item,) for item in items] + list(combinations(items, 2))
    cover = {itemset: set.intersection(*(item_rows[item] for item in itemset)) for itemset in sets}

    def have_distinct_columns(*items):
        return len({item.lstrip("!").partition("=")[0] for item in items}) == len(items)

    def compute_fisher_p(part, whole, event):
        return hypergeom.sf(len(part & event) - 1, len(whole), len(whole & event), len(part))

    def compute_j_measure(part, known, event):
        cells = [(len(part & side), len(side)) for side in (event, known - event)]
        return sum(k / len(known) * math.log2(k * len(known) / (len(part) * n)) for k, n in cells if k)

    family_size, findings = 0, {}
    for common_outcome, alternatives in outcomes.items():
        c, known = (
            item_rows[common_outcome],
            item_rows[common_outcome].union(*(item_rows[alternative] for alternative in alternatives)),
        )
        for antecedent in (
            antecedent for antecedent in sets if have_distinct_columns(*antecedent, common_outcome)
        ):
            a = cover[antecedent] & known
            if len(a) < 0.05 * total or len(a & c) / len(a) < (0.7 if suzuki else confidence(common_outcome)):
                continue
            if len(a & c) * len(known) <= len(c) * len(a):
                continue
            for extra in sets if suzuki else sets[: len(items)]:
                ab, b = a & cover[extra], cover[extra] & known
                if len(ab) < min_count or not have_distinct_columns(*antecedent, *extra, common_outcome):
                    continue
                family_size += len(alternatives)
                for other in alternatives:
                    e = item_rows[other]
                    rate = len(ab & e) / len(ab)
                    is_reversed = len(a & c) / len(a) >= 0.6 or rate > len(e) / len(known)
                    if (
                        (rate >= 0.7 and len(b & e) / len(b) <= 0.5)
                        if suzuki
                        else (rate > 0.5 and is_reversed)
                    ):
                        rare = any(len(item_rows[alternative]) > len(c) for alternative in alternatives)
                        tests = (
                            compute_fisher_p(ab, a, e),
                            compute_fisher_p(ab, b, e),
                            compute_fisher_p(a, known, c) if rare else 1,
                        )
                        counts = tuple(map(len, (a & c, a, ab & e, ab, b & e, b)))
                        findings[antecedent, (common_outcome,), extra, (other,)] = (
                            tests,
                            compute_j_measure(a, known, c) * compute_j_measure(ab, known, e),
                            counts,
                        )
    result, adjusted_p = {}, 0
    for rank, (name, (tests, *rest)) in enumerate(
        sorted(findings.items(), key=lambda pair: max(pair[1][0][:2]))
    ):
        adjusted_p = max(adjusted_p, (family_size - rank) * max(tests[:2]))
        within, reference_p, common = (adjusted_p,) * 3 if suzuki else (p * family_size for p in tests)
        if within <= 0.05 and min(reference_p, common) <= 0.05:
            result[name] = ("interaction" if reference_p <= 0.05 else "override", within, *rest)
    return result


def assert_matches(file, expected):
    findings = {get_key(row): row for row in get_rows(file)}
    assert findings.keys() == expected.keys()
    names = "common_n_both common_n_antecedent n_both exception_n_antecedent reference_n_both"
    for name, (kind, p, acep, counts) in expected.items():
        row = findings[name]
        assert (row["kind"], tuple(row[n] for n in [*names.split(), "reference_n_antecedent"])) == (
            kind,
            counts,
        )
        assert (row["exception_p"], row["acep"]) == pytest.approx((p, acep), rel=1e-7, abs=0)
    file = naive.to_file(file)
    assert have_equal_counts(file, recount_file(file, SourceRows(file).dataset))


@pytest.mark.parametrize("method", ["majority", "suzuki"])
def test_tables_match_brute_force(tmp_path, method):
    kinds = Counter()
    for seed in range(6):
        table = generate_table(seed, rows=1500 if method == "suzuki" else 700)
        rows = [
            {f"{name}={value}" for name, value in row.items() if value}
            for row in pl.DataFrame(table).to_dicts()
        ]
        items = set().union(*rows)
        outcomes = {item: [other for other in items - {item} if other[0] == item[0]] for item in items}
        expected = find_exceptions_naively(rows, outcomes, method == "suzuki")
        assert_matches(find_exceptions(write_table(tmp_path, table), method=method, all=True), expected)
        kinds.update(kind for kind, *_ in expected.values())
    assert kinds["interaction"] > 10 and (kinds["override"] > 10 or method == "suzuki")


def test_baskets_match_brute_force(tmp_path):
    outcomes_seen = set()
    for seed in range(4):
        table = pl.DataFrame(generate_table(seed)).to_dicts()
        baskets = [["bag", *(name for name, value in row.items() if value == "p")] for row in table]
        items = {item for basket in baskets for item in basket}
        rows = [{item if item in basket else f"!{item}" for item in items} for basket in baskets]
        outcomes = {item: [f"!{item}"] for item in items} | {f"!{item}": [item] for item in items}
        expected = find_exceptions_naively(
            rows, outcomes, confidence=lambda name: 0.6 if name[0] == "!" else 1 / 3
        )
        path = naive.write_baskets(tmp_path / "baskets.csv", baskets)
        assert_matches(find_exceptions(path, layout="basket", all=True), expected)
        outcomes_seen |= {name[3][0][0] == "!" for name in expected}
    assert outcomes_seen == {True, False}


def is_unproductive(row, table, alpha):
    def count_rows(conditions, outcome):
        column, value = outcome[0].split("=")
        outcomes = table.filter(**dict(item.split("=") for item in conditions))[column].drop_nulls()
        return (outcomes == value).sum(), len(outcomes)

    def compute_p(conditions, item, outcome):
        (k, n), (hits, size) = count_rows(conditions, outcome), count_rows(set(conditions) - {item}, outcome)
        return hypergeom.sf(k - 1, size, hits, n)

    antecedent = row["common_antecedent"]
    return len(antecedent) > 1 and any(
        min(
            compute_p(antecedent, item, row["common_consequent"]),
            compute_p(row["antecedent"], item, row["consequent"]),
        )
        > alpha
        for item in antecedent
    )


def is_redundant_with(row, other, method):
    if row["consequent"] != other["consequent"]:
        return False
    extra, other_extra = set(row["reference_antecedent"]), set(other["reference_antecedent"])
    if method == "majority":
        return extra == other_extra and other["exception_rank"] < row["exception_rank"]
    same_rule = row["common_antecedent"] == other["common_antecedent"]
    return same_rule and other_extra < extra and other["exception_confidence"] >= row["exception_confidence"]


def is_repeat_of(row, other, table):
    """The same columns and outcome, or the same kind or outcome and over half of the rows beyond chance."""
    items = [
        dict(item.split("=") for item in rule["antecedent"] + rule["consequent"]) for rule in (row, other)
    ]
    first, second = (
        np.all([table[name] == value for name, value in pairs.items()], axis=0) for pairs in items
    )
    smaller, larger = sorted([first.mean(), second.mean()])
    has_same_columns = items[0].keys() == items[1].keys() and row["consequent"] == other["consequent"]
    has_same_columns &= row["reference_antecedent"][0][0] == other["reference_antecedent"][0][0]
    is_comparable = row["kind"] == other["kind"] or row["consequent"] == other["consequent"]
    overlap = ((first & second).mean() / smaller - larger) / (1 - larger)
    return has_same_columns or (is_comparable and overlap > 0.5)


@pytest.mark.parametrize("method", ["majority", "suzuki"])
def test_ranking_and_redundancy_filters_match_brute_force(method):
    dropped = np.zeros(4, int)
    for seed, by in enumerate(["acep", "intensity", "relative_interest"] * 2):
        table = pl.DataFrame(generate_table(seed, rows=4000))
        file = find_exceptions(table, by=by, method=method, all=True)
        all_rows, alpha = get_rows(file), 0.05 / file.metadata["stages"][-1]["common_rules"]
        order = [(row["kind"], -round(row[by], 12)) for row in all_rows]
        assert order == sorted(order)
        productive = [row for row in all_rows if not is_unproductive(row, table, alpha)]
        distinct = [
            row
            for row in productive
            if not any(is_redundant_with(row, other, method) for other in productive)
        ]
        itemsets = [{*row["antecedent"], ("then", *row["consequent"])} for row in distinct]
        minimal = [row for n, row in enumerate(distinct) if not any(w <= itemsets[n] for w in itemsets[:n])]
        expected = []
        for row in minimal:
            expected += [row] * (not any(is_repeat_of(row, other, table) for other in expected))
        actual = get_rows(find_exceptions(table, by=by, method=method))
        assert list(map(get_key, actual)) == list(map(get_key, expected))
        dropped -= np.diff([*map(len, (all_rows, productive, distinct, minimal, expected))])
    assert dropped.all()


def test_result_is_invariant_to_weights_threads_task_size_and_input_kind(tmp_path, monkeypatch):
    table = pl.DataFrame(generate_table(3, rows=2000))
    path = write_table(tmp_path, table)
    expected = get_rows(find_exceptions(path, all=True))
    counted = table.group_by(pl.all(), maintain_order=True).len()
    assert get_rows(find_exceptions(counted, weight_column="len", all=True)) == expected
    rules = mine(path, min_count=1, max_length=3, max_consequent=2)
    assert set(map(get_key, get_rows(find_exceptions(rules, all=True)))) == set(map(get_key, expected))
    y_keys = {get_key(row) for row in get_rows(find_exceptions(rules, target="Y", all=True))}
    assert y_keys >= {get_key(row) for row in expected if row["consequent"][0][0] == "y"}
    assert {name[3][0][0] for name in y_keys} == {"y"}
    monkeypatch.setattr(partition, "_STEPS_PER_TASK", 1)
    with using_threads(3):
        assert get_rows(find_exceptions(path, all=True)) == expected


def list_projection_sizes(table, reading):
    """Return the item counts of the itemsets whose rows the search projects; 0 for all rows."""
    criteria = Criteria()
    outcome_index, outcomes, _ = prepare_data_search(load_dataset(table, reading, target="y"), criteria)
    rules = search.CommonRules.from_data(outcome_index, criteria, outcomes, search.MAX_STEPS)
    tasks = partition.plan_tasks(
        outcome_index, rules.antecedents, rules.counts, rules.consequents.sizes, criteria, search.MAX_STEPS
    )
    itemsets = (codes for task in tasks for codes in task.projections.to_lists())
    return {0 if codes == [len(outcome_index.data.names)] else len(codes) for codes in itemsets}


@pytest.mark.parametrize("reading", [{}, {"weight_column": "w"}])
def test_shared_projections_match_brute_force(reading):
    rng, row_count, sizes = np.random.default_rng(0), 1500, set()
    noise = {f"n{index}": rng.choice(list("pqr"), row_count).tolist() for index in range(4)}
    weights = rng.integers(1, 3 if reading else 2, row_count)
    outcomes = {f"y={value}": [f"y={other}" for other in "pqr" if other != value] for value in "pqr"}
    for seed in (4, 6):
        table = pl.DataFrame(generate_table(seed, row_count) | noise)
        repeated = table[np.repeat(np.arange(row_count), weights)]
        rows = [{f"{name}={value}" for name, value in row.items()} for row in repeated.to_dicts()]
        expected = find_exceptions_naively(rows, outcomes)
        assert expected
        table = table.with_columns(w=weights) if reading else table
        assert_matches(find_exceptions(table, target="y", all=True, **reading), expected)
        sizes |= list_projection_sizes(table, reading)
    assert sizes == {0, 1, 2}  # the cases cover projections of all rows, of one item, and of one antecedent


def test_target_may_be_an_item(tmp_path):
    flags = [
        {
            "belt": r["restraint"] == "belt",
            "child": r["person"] == "child",
            "injured": r["result"] == "injured",
        }
        for r in build_belt_rows()
    ]
    path = write_table(tmp_path, pl.DataFrame(flags).cast(pl.Int8))
    row = get_rows(find_exceptions(path, target="injured"))[0]
    assert (row["n_both"], row["n_antecedent"], row["reference_confidence"]) == (32, 40, 0.36)
    assert len(find_exceptions(TITANIC, target="survived=no")) == 2


def test_findings_exclude_ancestors_of_their_items(tmp_path):
    baskets = [["tea", "milk"]] * 160 + [["tea", "cheese"]] * 40 + [["beer", "crisps"]] * 300
    path = naive.write_baskets(tmp_path / "baskets.csv", baskets)
    (tmp_path / "classes.csv").write_text("item,class\nmilk,dairy\ncheese,dairy\n")
    findings = get_rows(find_exceptions(path, layout="basket", taxonomy=tmp_path / "classes.csv", all=True))
    assert (("tea",), ("milk",), ("cheese",), ("!milk",)) in map(get_key, findings)
    assert not any("dairy" in row["antecedent"] + row["consequent"] for row in findings)


def test_log_poisson_cdf_does_not_underflow():
    counts, means = np.array([8, 0, 50, 700, 10, 3]), np.array([33, 2.5, 10, 700, 5000, 0])
    expected = [
        logsumexp(poisson.logpmf(np.arange(k + 1), mean)) for k, mean in zip(counts[:5], means, strict=False)
    ]
    assert compute_log_poisson_cdf(counts, means) == pytest.approx(
        [*expected, np.nan], abs=1e-10, nan_ok=True
    )


def test_noise_yields_no_findings():
    tables = (np.random.default_rng(seed).choice(["p", "q"], (8, 500), p=[0.7, 0.3]) for seed in range(20))
    files = [find_exceptions(pl.DataFrame(dict(zip("abcdefgh", t, strict=True)))) for t in tables]
    assert sum(len(file) > 0 for file in files) <= 1
    assert all(file.metadata["stages"][-1]["tests"] > 100 for file in files)


def test_invalid_data_and_options_raise_errors(tmp_path, monkeypatch):
    table = pl.DataFrame(build_belt_rows())
    with pytest.raises(InputError, match=r" 2 \(restraint, result\)"):
        find_exceptions(table.drop("person"), layout="table")
    with pytest.raises(InputError, match=r"site=x.*`target`"):
        find_exceptions(table.with_columns(site=pl.lit("x")), target="site")
    towns = pl.concat([table] * 10).with_columns(town=pl.format("t{}", pl.int_range(pl.len()) % 2000))
    with pytest.raises(InputError, match=r"town.* 2,000 .*min_coverage"):
        find_exceptions(towns, layout="table", target="town")
    assert "town" in find_exceptions(towns, layout="table").summary
    assert "--min-coverage" in find_exceptions(table, min_coverage=1).summary
    assert not len(find_exceptions(table[::300], layout="table"))
    for options in [{"alpha": 0}, {"max_length": 2}, {"by": "lift"}, {"method": "x"}, {"data": TITANIC}]:
        with pytest.raises(UsageError):
            find_exceptions(TITANIC, **options)
    with pytest.raises(UsageError, match=r"rule file.*options"):
        find_exceptions(mine(TITANIC), layout="table")
    mine(table).save(tmp_path / "rules.parquet")
    with pytest.raises(InputError, match="`data`"):
        find_exceptions(tmp_path / "rules.parquet")
    assert len(find_exceptions(tmp_path / "rules.parquet", data=table))
    monkeypatch.setattr(search, "MAX_STEPS", 1000)
    with pytest.raises(LimitError, match="max_length"):
        find_exceptions(TITANIC, max_length=4)


def test_max_length_is_reduced_for_a_wide_table(monkeypatch):
    monkeypatch.setattr(
        search, "AUTO_LENGTH_MAX_STEPS", search.AUTO_LENGTH_MAX_STEPS // 10
    )  # for a tenth of the rows
    noise = np.random.default_rng(0).choice(list("pqr"), (200, 10_000))
    table = pl.concat([pl.DataFrame(build_belt_rows())] * 10).with_columns(
        pl.Series(f"c{index}", column.tolist()) for index, column in enumerate(noise)
    )
    file = find_exceptions(table, target="result")
    assert file.metadata["stages"][-1]["max_length"] == 3
    assert "--max-length 3" in file.summary
    assert len(file) and get_rows(file) == get_rows(find_exceptions(table, target="result", max_length=3))


def test_equals_sign_in_basket_item_is_literal(tmp_path):
    path = tmp_path / "baskets.csv"
    groups = {"E=mc2,tea": 400, "E=mc2": 40, "E=mc2,gin": 60, "gin,tea": 60, "bun": 440}
    path.write_text("".join(f"{basket}\n" * count for basket, count in groups.items()))
    console = Console(file=io.StringIO(), width=200)
    console.print(build_document(naive.to_file(find_exceptions(path, target="tea", layout="basket"))))
    assert "With E=mc2, there is tea in 400 of 500 cases" in console.file.getvalue()


def test_view_shows_rates_and_escapes_markup():
    table = pl.DataFrame(build_belt_rows()).with_columns(pl.col("person").replace("child", "[red]kid\x1b"))
    console = Console(file=io.StringIO(), width=200)
    console.print(build_document(naive.to_file(find_exceptions(table, target="result"))))
    output = console.file.getvalue()
    assert all(text in output for text in ["32 of 40", "33 of 660", "40 of 160", "█", "[red]kid\\x1b"])


def test_condition_and_percent_formatting():
    assert (
        format_conditions(["age=[25,40)", "!milk", "x=(-inf,3]"])
        == "age is 25 to under 40, no milk and x is at most 3"
    )
    assert [format_percent(k, 10_000) for k in (0, 16, 470, 4592, 9999)] == [
        "0%",
        "0.16%",
        "4.7%",
        "46%",
        "99.99%",
    ]


def test_rule_file_input_drops_rows_with_missing_target(tmp_path):
    known = pl.read_csv(TITANIC)
    path = write_table(tmp_path, pl.concat([known, *[known.with_columns(survived=None)] * 4]))
    file = find_exceptions(mine(path, min_confidence=0.01), target="survived")
    assert list(map(get_key, get_rows(file))) == list(
        map(get_key, get_rows(find_exceptions(TITANIC, target="survived")))
    )
    assert len(file) == 2 and "8,804 rows" in file.summary


def test_empty_result_reports_its_cause():
    rules = mine(TITANIC, target="survived")
    assert "predicts class" in find_exceptions(rules, target="class").summary
    assert "--min-exception-confidence" in find_exceptions(rules, min_exception_confidence=0.99).summary
    assert " 661 rows" in find_exceptions(rules, min_exception_coverage=0.3).summary
