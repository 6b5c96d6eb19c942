"""The default list of tables whose true structure is known."""

import numpy as np
import polars as pl
import pytest

import rulerank

ROW_COUNT = 6000


def draw_values(rng, size=4):
    return rng.integers(size, size=ROW_COUNT)


def perturb(rng, codes, share):
    return np.where(rng.random(ROW_COUNT) < share, draw_values(rng), codes)


def to_table(**columns):
    letters = np.array(list("pqrstu"))
    return pl.DataFrame(
        {
            name: values if values.dtype == float else letters[values.astype(int)]
            for name, values in columns.items()
        }
    )


def select(table, target=None, **options):
    return rulerank.select_top_k(rulerank.mine(table, layout="table", target=target), **options)


def list_columns(listed):
    rows = listed.to_dicts()
    return [{item.partition("=")[0] for item in row["antecedent"] + row["consequent"]} for row in rows]


def test_definition_is_reported_apart_and_each_relation_once():
    rng = np.random.default_rng(0)
    hours, city = rng.normal(size=ROW_COUNT), draw_values(rng, 6)
    noisy = {
        "minutes": hours + 0.1 * rng.normal(size=ROW_COUNT),
        "pay": hours + 1.5 * rng.normal(size=ROW_COUNT),
    }
    listed = select(to_table(hours=hours, city=city, state=city // 2, **noisy))
    assert list_columns(listed) in ([{"hours", "pay"}], [{"minutes", "pay"}])
    assert " rises " in listed["reason"][0] or " falls " in listed["reason"][0]
    assert len(listed.metadata["stages"][-1]["dependencies"]) == 2


def test_pair_that_a_third_column_explains_is_dropped():
    rng = np.random.default_rng(0)
    cause = draw_values(rng)
    table = to_table(cause=cause, first=perturb(rng, cause, 0.4), second=perturb(rng, cause, 0.4))
    assert sorted(map(sorted, list_columns(select(table)))) == [["cause", "first"], ["cause", "second"]]
    assert list_columns(select(table.drop("cause"))) == [{"first", "second"}]


def test_interaction_is_listed_among_stronger_associations():
    rng = np.random.default_rng(0)
    columns = {f"x{n}": draw_values(rng) for n in range(6)}
    columns |= {f"y{n}": perturb(rng, columns[f"x{n}"], 0.4) for n in range(6)}
    is_covered = (columns["x0"] == 0) & (columns["x1"] == 0)
    columns["z"] = np.where(is_covered & (rng.random(ROW_COUNT) < 0.7), 0, draw_values(rng))
    listed = select(to_table(**columns))
    assert listed["finding"].to_list() == ["association", "interaction"] + ["association"] * 5
    row = listed.row(1, named=True)
    assert (row["antecedent"], row["consequent"]) == (["x0=p", "x1=p"], ["z=p"])
    # Under the model, the odds ratio of x0 and z is the same with and without x1.
    observed = np.histogramdd([columns[name] == 0 for name in ("x0", "x1", "z")], 2)[0]
    fitted = observed + (row["n_both"] - row["n_expected"]) * (-1) ** np.indices((2, 2, 2)).sum(axis=0)
    odds_ratios = fitted[1, :, 1] * fitted[0, :, 0] / (fitted[1, :, 0] * fitted[0, :, 1])
    assert odds_ratios[0] == pytest.approx(odds_ratios[1])


def test_additive_effects_are_no_interaction():
    rng = np.random.default_rng(0)
    first, second = draw_values(rng), draw_values(rng)
    listed = select(
        to_table(first=first, second=second, total=first + second + 1.5 * rng.normal(size=ROW_COUNT))
    )
    assert listed["finding"].to_list() == ["association"] * 2


@pytest.mark.parametrize("seed", range(3))
def test_independent_columns_give_no_rule(seed):
    rng = np.random.default_rng(seed)
    assert len(select(to_table(**{f"c{n}": draw_values(rng, 2 + n % 4) for n in range(10)}))) == 0


def test_wide_table_keeps_rare_values():
    rng = np.random.default_rng(0)
    columns = {f"c{n}": rng.random(ROW_COUNT) < 0.15 for n in range(45)}
    columns["rare"] = rng.random(ROW_COUNT) < 0.025
    columns["c0"] |= columns["rare"] & (rng.random(ROW_COUNT) < 0.7)
    row = select(to_table(**columns)).row(0, named=True)
    assert (row["antecedent"], row["consequent"]) == (["rare=q"], ["c0=q"])


@pytest.fixture(scope="module")
def churn():
    """Two correlated drivers, a proxy of one with no effect, and a column that restates the target."""
    rng = np.random.default_rng(0)
    plan = draw_values(rng)
    payment, proxy = perturb(rng, plan, 0.5), perturb(rng, plan, 0.4)
    left = rng.random(ROW_COUNT) < 1 / (1 + np.exp(2.5 - 1.6 * (plan == 0) - (payment == 0)))
    return to_table(
        plan=plan, payment=payment, proxy=proxy, refund=left * (1 + draw_values(rng, 2)), left=left
    )


def test_each_driver_appears_once_for_the_rarer_class(churn):
    listed = select(churn, target="left")
    assert listed["antecedent"].to_list() == [["plan=p"], ["payment=p"]]
    assert listed["consequent"].to_list() == [["left=q"]] * 2
    by_plan = churn.with_columns(rate=(pl.col("left") == "q").mean().over("plan"))
    assert listed["n_expected"][1] == pytest.approx(by_plan.filter(payment="p")["rate"].sum())


def test_known_driver_still_explains_its_proxy(churn):
    listed = select(churn, target="left", knowledge={"belief": [{"rule": "left=p => plan!=p"}]})
    assert listed["antecedent"].to_list() == [["payment=p"]]


def test_driver_of_a_very_rare_class_is_found():
    rng = np.random.default_rng(0)
    channel = draw_values(rng)
    fraud = rng.random(ROW_COUNT) < np.where(channel == 0, 0.05, 0.003)
    row = select(to_table(channel=channel, other=draw_values(rng), fraud=fraud), target="fraud").row(
        0, named=True
    )
    assert (row["antecedent"], row["consequent"]) == (["channel=p"], ["fraud=q"])


@pytest.mark.parametrize(
    "knowledge",
    [{"belief": [{"rule": "age>=0.5 => pay>=0.5"}]}, {"directions": {"pay>=0": {"age": "up"}}}],
)
def test_belief_about_a_trend_removes_every_bin(knowledge):
    rng = np.random.default_rng(0)
    age, plan = rng.normal(size=ROW_COUNT), draw_values(rng)
    table = to_table(
        age=age, pay=age + 1.5 * rng.normal(size=ROW_COUNT), plan=plan, payment=perturb(rng, plan, 0.5)
    )
    assert {"age", "pay"} in list_columns(select(table))
    assert list_columns(select(table, knowledge=knowledge)) == [{"plan", "payment"}]


def test_correlated_namesakes_are_reported_apart():
    rng = np.random.default_rng(0)
    first, noise, other = rng.normal(size=(3, ROW_COUNT))
    table = to_table(departure_delay=first, arrival_delay=first + noise, wind=other)
    listed = select(table)
    assert not len(listed)
    assert listed.metadata["stages"][-1]["dependencies"] == ["departure_delay rises with arrival_delay."]
    assert {"departure_delay", "fuel"} in list_columns(select(table.rename({"arrival_delay": "fuel"})))


def test_terms_of_a_sum_are_reported_apart():
    rng = np.random.default_rng(0)
    options = {name: draw_values(rng) for name in ("plan", "speed", "storage", "support")}
    price = 20 * options["plan"] + 9 * options["speed"] ** 2 + 15 * (options["storage"] == 2)
    listed = select(to_table(**options, price=price + rng.normal(size=ROW_COUNT)))
    assert not len(listed)
    (sentence,) = listed.metadata["stages"][-1]["dependencies"][:1]
    assert sentence == "price is about a sum of amounts for plan, speed and storage."
    noisy = to_table(**options, price=price + 20 * rng.normal(size=ROW_COUNT))
    assert {"plan", "price"} in list_columns(select(noisy))


@pytest.mark.parametrize(("name", "is_listed"), [("minute", False), ("age", True)])
def test_range_of_labels_is_listed_only_as_the_strongest_finding(name, is_listed):
    rng = np.random.default_rng(0)
    cause, number = draw_values(rng), draw_values(rng, 60)
    columns = {"cause": cause, "effect": perturb(rng, cause, 0.4), "gate": perturb(rng, number // 15, 0.7)}
    table = to_table(**columns, **{name: number.astype(float)})
    assert ({"gate", name} in list_columns(select(table))) == is_listed
    assert list_columns(select(table.drop("effect"))) == [{"gate", name}]
