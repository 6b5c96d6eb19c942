"""The default list of baskets whose true patterns are known."""

import numpy as np
import polars as pl
import pytest

import rulerank


def to_lines(cells, names=None, **columns):
    baskets, items = np.nonzero(cells)
    names = np.array(names or [f"i{n}" for n in range(cells.shape[1])])
    return pl.DataFrame(
        {"basket": baskets, "item": names[items]}
        | {name: values[baskets] for name, values in columns.items()}
    )


def select(lines, mining=None, **options):
    rules = rulerank.mine(lines, id_column="basket", item_column="item", **mining or {})
    return rulerank.select_top_k(rules, **options)


def list_itemsets(listed):
    return [{*row["antecedent"], *row["consequent"]} for row in listed.to_dicts()]


def draw_uneven_baskets(rng, basket_count=4000, item_count=30):
    """Items are independent given a shopper's appetite, which varies widely."""
    return rng.random((basket_count, item_count)) < 0.1 * rng.exponential(size=(basket_count, 1))


@pytest.mark.parametrize("seed", range(3))
def test_basket_size_alone_gives_no_rule(seed):
    lines = to_lines(draw_uneven_baskets(np.random.default_rng(seed)))
    assert len(select(lines)) == 0
    assert len(select(lines, by="maxent")) == 0 < len(select(lines, by="maxent", alpha=1))
    assert select(lines, by="fisher_p")["fisher_p"].max() < 1e-9


def test_pair_is_found_among_uneven_baskets():
    rng = np.random.default_rng(0)
    cells = draw_uneven_baskets(rng)
    cells[rng.random(len(cells)) < 0.04, :2] = True
    listed = select(to_lines(cells))
    assert list_itemsets(listed) == [{"i0", "i1"}]
    assert list_itemsets(select(to_lines(cells), by="maxent"))[0] == {"i0", "i1"}
    row, strata = listed.row(0, named=True), np.sqrt(cells.sum(axis=1)).astype(int)
    expected = sum(cells[strata == s, 0].sum() * cells[strata == s, 1].mean() for s in set(strata))
    assert row["n_expected"] == pytest.approx(expected)
    assert row["finding"] == "association" and f"{expected:.0f}" in row["reason"]


def test_coin_flip_per_household_gives_no_rule():
    rng = np.random.default_rng(0)
    households = rng.integers(80, size=6000)
    cells = rng.random((6000, 21)) < 0.6 * rng.random((80, 21))[households] ** 4
    cells[:, 20] = (rng.random(80) < 0.5)[households]
    lines = to_lines(cells, household_id=households)
    assert len(select(lines, {"entity_column": "none"})) > 0
    assert len(select(lines)) == 0
    cells[rng.random(6000) < 0.1, :2] = True
    listed = select(to_lines(cells, household_id=households))
    assert list_itemsets(listed) == [{"i0", "i1"}]
    assert listed["n_entities"][0] == len(set(households[cells[:, :2].all(axis=1)]))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Yogurts go with each other, any wine with any cheese, and one tea with one cake."""
    rng, classes = np.random.default_rng(0), ["yogurt", "wine", "cheese", "tea", "cake", *"abcdefg"]
    cells = rng.random((8000, len(classes), 4)) < 0.03
    cells[:, 0] |= (rng.random((8000, 1)) < 0.1) & (rng.random((8000, 4)) < 0.7)
    for rows in [np.flatnonzero(rng.random(8000) < 0.1)]:
        cells[rows, 1, rng.integers(4, size=len(rows))] = cells[rows, 2, rng.integers(4, size=len(rows))] = (
            True
        )
    cells[rng.random(8000) < 0.02, 3:5, 0] = True
    names = [f"{name}{number}" for name in classes for number in range(4)]
    path = tmp_path_factory.mktemp("shop") / "classes.csv"
    pl.DataFrame({"item": names, "class": [name[:-1] for name in names]}).write_csv(path)
    return to_lines(cells.reshape(8000, -1), names), path


def test_rules_across_classes_lead_and_variants_are_one_row(shop):
    lines, taxonomy = shop
    assert {"wine", "cheese"} not in list_itemsets(select(lines))
    *leading, last = list_itemsets(select(lines, {"taxonomy": taxonomy}))
    assert sorted(map(sorted, leading)) == [["cake0", "tea0"], ["cheese", "wine"]]
    assert all(item.startswith("yogurt") for item in last)


def test_classes_that_share_an_item_are_not_a_finding(shop, tmp_path):
    lines, taxonomy = shop
    (path := tmp_path / "classes.csv").write_text(taxonomy.read_text() + "a0,b\na1,b\n")
    assert {"a", "b"} not in list_itemsets(select(lines, {"taxonomy": path}))


def test_similar_rules_can_be_listed(shop):
    listed = select(shop[0])
    for position in (1, len(listed)):
        group, row = select(shop[0], similar_to=position), listed.row(position - 1, named=True)
        assert (
            len(group) == row["similar"] + 1
            and list_itemsets(group)[0] == list_itemsets(listed)[position - 1]
        )
    position = 1 + listed["similar"].arg_max()
    group = list_itemsets(select(shop[0], similar_to=position))
    assert all(any(item.startswith("yogurt") for item in items) for items in group) and len(group) > 10
    with pytest.raises(rulerank.UsageError, match="similar_to"):
        select(shop[0], similar_to=len(listed) + 1)


@pytest.mark.parametrize("belief", ["tea0 => cake0", "cake0 => tea0", "!cake0 => !tea0"])
def test_belief_removes_its_rule_in_any_form(shop, belief):
    before = list_itemsets(select(shop[0], k=100))
    after = list_itemsets(select(shop[0], k=100, knowledge={"belief": [{"rule": belief}]}))
    before.remove({"tea0", "cake0"})
    assert after == before


def test_refuted_belief_removes_nothing(shop):
    listed = select(shop[0], k=100, knowledge={"belief": [{"rule": "tea0 => !cake0"}]})
    assert {"tea0", "cake0"} in list_itemsets(listed)
