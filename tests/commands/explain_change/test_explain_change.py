import numpy as np
import polars as pl
import pytest

import rulerank
from rulerank.cli.main import main
from rulerank.errors import InputError, UsageError

BASE_RATES = {"monthly": 0.45, "annual": 0.15, "biennial": 0.05}


def generate_table(seed, row_count=3000):
    """`churn` and `spend` depend on `contract`, as does `tenure`."""
    rng = np.random.default_rng(seed)
    contract = rng.choice([*BASE_RATES], row_count, p=[0.5, 0.3, 0.2])
    rates = np.array([BASE_RATES[name] for name in contract])
    return pl.DataFrame(
        {
            "contract": contract,
            "tenure": (rng.exponential(10, row_count) + 20 * (contract != "monthly")).round(),
            "city": rng.choice(["oslo", "rome", "lima", "kyiv"], row_count),
            "churn": (rng.random(row_count) < rates).astype(int),
            "spend": rng.lognormal(2 + 2 * rates, 0.7).round(2),
        }
    )


OLD, NEW = generate_table(0), generate_table(1)
DRAWS = pl.Series(np.random.default_rng(2).random(len(NEW)))
IS_MONTHLY, IS_OSLO = pl.col("contract") == "monthly", pl.col("city") == "oslo"
OSLO_CHURNS = NEW.with_columns(churn=pl.when(IS_OSLO & (DRAWS < 0.4)).then(1).otherwise("churn"))


def explain(*data, target="churn=1", **options):
    result = rulerank.explain_change(*data, target=target, **options)
    return result.to_dicts(), result.metadata["stages"][-1]


def measure_segment(condition, *tables, column="churn"):
    """Return the share, the mean inside and the mean outside, each by period."""
    expressions = (
        condition.mean(),
        pl.col(column).filter(condition).mean(),
        pl.col(column).filter(~condition).mean(),
    )
    return np.array([[table.select(expression).item() for table in tables] for expression in expressions])


def test_mix_effect_equals_kitagawas_formula():
    new = NEW.filter(IS_MONTHLY | (DRAWS > 0.6))
    (row,), stage = explain(OLD, new)
    shares, inside, outside = measure_segment(IS_MONTHLY, OLD, new)
    assert (row["antecedent"], row["effect"]) == (["contract=monthly"], "mix")
    assert row["contribution"] == pytest.approx(np.diff(shares)[0] * (inside - outside).mean())
    assert [row["old_mean"], row["new_mean"]] == pytest.approx(inside)
    assert [row["old_rows"], row["new_rows"]] == pytest.approx(shares * [len(OLD), len(new)])
    assert row["contribution"] + stage["remainder"] == pytest.approx(
        new["churn"].mean() - OLD["churn"].mean()
    )


def test_rate_effect_is_the_share_times_the_excess_change():
    (row,), _ = explain(OLD, OSLO_CHURNS)
    shares, inside, outside = measure_segment(IS_OSLO, OLD, OSLO_CHURNS)
    assert (row["antecedent"], row["effect"]) == (["city=oslo"], "rate")
    assert row["contribution"] == pytest.approx(shares.mean() * np.diff(inside - outside)[0])
    (reversed_row,), _ = explain(OSLO_CHURNS, OLD)
    assert reversed_row["contribution"] == pytest.approx(-row["contribution"])


def test_rate_and_mix_effects_are_separated():
    rows, _ = explain(OLD, OSLO_CHURNS.filter(IS_MONTHLY | (DRAWS.reverse() > 0.6)))
    assert {(*row["antecedent"], row["effect"]) for row in rows} == {
        ("city=oslo", "rate"),
        ("contract=monthly", "mix"),
    }


def test_a_conjunction_keeps_both_conditions():
    new = NEW.with_columns(churn=pl.when(IS_OSLO & IS_MONTHLY & (DRAWS < 0.8)).then(1).otherwise("churn"))
    assert [row["antecedent"] for row in explain(OLD, new)[0]] == [["city=oslo", "contract=monthly"]]


def test_the_larger_side_is_named_if_it_moved():
    new = NEW.with_columns(spend=pl.col("spend") * pl.when(IS_OSLO).then(1).otherwise(1.8))
    assert [row["antecedent"] for row in explain(OLD, new, target="spend")[0]] == [["!city=oslo"]]


def test_a_new_segment_is_a_mix_effect():
    added = NEW.head(400).with_columns(city=pl.lit("baku"), churn=(DRAWS.head(400) < 0.8).cast(pl.Int64))
    (row,), _ = explain(OLD, pl.concat([NEW, added]))
    assert (row["antecedent"], row["effect"], row["old_rows"], row["old_mean"]) == (
        ["city=baku"],
        "mix",
        0,
        None,
    )


@pytest.mark.parametrize(
    ("target", "values"),
    [
        ("churn=1", pl.col("churn")),
        ("churn=1", pl.col("churn") * (DRAWS < 0.5)),
        ("churn=1", pl.max_horizontal("churn", DRAWS < 0.4)),
        ("spend", pl.col("spend") + 15),
        ("spend", pl.col("spend") * 2),
    ],
)
def test_uniform_move_has_no_segment(target, values):
    column = target.partition("=")[0]
    new = NEW.with_columns(values.alias(column))
    rows, stage = explain(OLD, new, target=target)
    assert rows == [] and stage["is_significant"] != new.equals(NEW)
    assert stage["remainder"] == pytest.approx(new[column].mean() - OLD[column].mean())


def test_every_way_to_name_the_periods_agrees():
    stacked = pl.concat(
        table.with_columns(month=pl.lit(month), batch=pl.lit(month + "a"))
        for table, month in ((OSLO_CHURNS, "2026-10"), (NEW, "2026-8"), (OLD, "2026-9"))
    )
    expected, _ = explain(OLD, OSLO_CHURNS)
    for options in (
        {"period_column": "month"},
        {"old_where": "month = '2026-9'", "new_where": "month = '2026-10'"},
    ):
        (row,), _ = explain(stacked, **options)
        assert (row["antecedent"], row["contribution"]) == (
            ["city=oslo"],
            pytest.approx(expected[0]["contribution"]),
        )


def test_restating_columns_are_set_aside():
    old, new = (
        table.with_columns(
            serial=pl.int_range(pl.len()) // 100 + offset,
            status=pl.when(pl.col("churn") == 0).then(pl.lit("active")).otherwise("city"),
        )
        for table, offset in ((OLD, 0), (OSLO_CHURNS, 30))
    )
    rows, stage = explain(old, new)
    assert (stage["restating_columns"], stage["period_columns"]) == (["status"], ["serial"])
    assert [row["antecedent"] for row in rows] == [["city=oslo"]]


def test_weights_equal_repeated_rows():
    tables = [table.select("contract", "city", "churn") for table in (OLD, OSLO_CHURNS)]
    (expected,), _ = explain(*tables)
    (row,), _ = explain(*(table.group_by(pl.all()).len("n") for table in tables), weight_column="n")
    assert row["antecedent"] == expected["antecedent"]
    for name in ("old_rows", "new_mean", "contribution", "change_p"):
        assert row[name] == pytest.approx(expected[name])


def test_repeated_entities_are_not_evidence():
    tables = [pl.concat([table.head(150).with_row_index("customer")] * 20) for table in (OLD, NEW)]
    assert explain(*tables, ignore_column=["customer"], entity_column="none")[0]
    assert not explain(*tables, entity_column="customer")[0]


@pytest.mark.parametrize(
    ("data", "options", "error"),
    [
        ((OLD,), {}, UsageError),
        ((OLD, NEW), {"period_column": "city"}, UsageError),
        ((OLD,), {"period_column": "city"}, UsageError),
        ((OLD,), {"period_column": "city", "old_period": "oslo", "new_period": "oslo"}, UsageError),
        ((OLD,), {"period_column": "city", "old_period": "oslo", "new_period": "paris"}, InputError),
        ((OLD, NEW.drop("churn")), {}, InputError),
        ((OLD, NEW), {"target": "city"}, UsageError),
    ],
)
def test_invalid_input_is_rejected(data, options, error):
    with pytest.raises(error):
        explain(*data, **options)


def test_markdown_report(tmp_path):
    OLD.write_csv(tmp_path / "old.csv")
    OSLO_CHURNS.with_columns(pl.col("city").replace("kyiv", "<b>")).write_csv(tmp_path / "new.csv")
    paths = [str(tmp_path / name) for name in ("old.csv", "new.csv")]
    assert main(["explain-change", *paths, "--target", "churn=1", "-o", str(tmp_path / "why.md")]) == 0
    assert "city is oslo" in (tmp_path / "why.md").read_text()
    explanation = rulerank.explain_change(*paths, target="churn=1")
    assert rulerank.report(explanation).html.count('<div class="step ') == len(explanation) + 3


def test_rows_in_both_snapshots_do_not_make_a_column_restate_the_target():
    snapshot = OLD.head(400).with_columns(spend=pl.Series(np.random.default_rng(3).random(400)))
    assert explain(snapshot, snapshot)[1]["restating_columns"] == []
