import numpy as np
import pytest
from naive import SAMPLES, TOY, random_baskets, run, transactions, write_baskets

from rulerank import mine, select_top_k
from rulerank.commands.select_top_k.maxent import BackgroundModel, select_informative_tiles
from rulerank.errors import InputError, UsageError
from rulerank.search.itemsets import find_frequent_itemsets


def to_matrix(data):
    cells = np.zeros((len(data.rows), len(data.names)), bool)
    cells[data.rows.row_indices, data.rows.codes] = True
    return cells


def get_probabilities(model):
    return model.probabilities[model.row_group][:, model.item_group]


def fit_naively(cells):
    """Iterative scaling of the odds, on the full matrix."""
    odds = np.ones(cells.shape)
    for _ in range(400):
        for axis in (0, 1):
            expected, size = (odds / (1 + odds)).sum(axis, keepdims=True), cells.shape[axis]
            observed = cells.sum(axis, keepdims=True)
            odds *= observed * (size - expected) / (expected * (size - observed))
    return odds / (1 + odds)


def compute_naive_scores(cells, p, tiles):
    density = min(cells.mean(), 0.5)
    for tile in tiles:
        rows = cells[:, tile].all(axis=1)
        length = (rows.sum() + len(tile)) * np.log2((1 - density) / density) - sum(cells.shape) * np.log2(
            1 - density
        )
        yield -np.log2(p[np.ix_(rows, tile)]).sum() / length


def test_model_worked_example():
    expected = [
        [0.367590, 0.587057, 0.191550, 0.118624],
        [0.558870, 0.756016, 0.340556, 0.226816],
        [0.735289, 0.871692, 0.531017, 0.391424],
    ]
    p = get_probabilities(BackgroundModel.fit(transactions(TOY)))
    assert p[np.ix_([4, 0, 3], [0, 1, 4, 5])] == pytest.approx(np.array(expected), abs=1e-6)


def test_selection_worked_example(tmp_path):
    closed = mine(write_baskets(tmp_path / "toy.csv", TOY), layout="basket", min_count=2, itemsets="closed")
    rows = select_top_k(closed, by="maxent", k=3, alpha=1).to_dicts()
    assert ["".join(row["items"]) for row in rows] == ["de", "abc", "f"]
    assert [row["maxent"] for row in rows] == pytest.approx([0.5650, 0.4633, 0.3556], abs=1e-4)
    assert [row["new_bits"] for row in rows] == pytest.approx([8.6149, 7.3324, 5.2159], abs=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_selection_matches_brute_force(seed, weighted):
    baskets = random_baskets(seed, 300, items=7, density=0.35)
    for number in range(4):  # items too rare for a bitmap
        baskets[number] += [f"r{number}", f"s{number}"]
    weights = np.random.default_rng(seed).integers(1, 4, len(baskets)) if weighted else None
    data = transactions(baskets, weights)
    cells = to_matrix(data).repeat(1 if weights is None else weights, axis=0)
    p, model = fit_naively(cells), BackgroundModel.fit(data)
    assert get_probabilities(model).repeat(1 if weights is None else weights, axis=0) == pytest.approx(
        p, abs=1e-6
    )

    tiles, counts = find_frequent_itemsets(data, 1, max_length=3)
    selected, scores, _ = select_informative_tiles(data, model, tiles, counts, 10_000, np.zeros(len(tiles)))
    for tile, score in zip(selected, scores, strict=True):
        expected = list(compute_naive_scores(cells, p, tiles.to_lists()))
        assert score == pytest.approx(max(expected), rel=1e-5) == expected[tile]
        p[np.ix_(cells[:, tiles[tile]].all(axis=1), tiles[tile])] = 1
    assert (p[cells] == 1).all()


@pytest.mark.parametrize("seed", range(40))
def test_margins_are_met_when_cells_are_forced(seed):
    rng = np.random.default_rng(seed)
    cells = rng.random((7, 6)) * 0.8 + np.add.outer(rng.random(7), rng.random(6)) > 1.3
    cells[:, 0] = True
    data = transactions([[f"i{item}" for item in np.flatnonzero(row)] for row in cells])
    model = BackgroundModel.fit(data)
    assert model.residual <= 1e-8
    for axis in (0, 1):
        assert get_probabilities(model).sum(axis) == pytest.approx(to_matrix(data).sum(axis), abs=1e-7)


def test_most_confident_rule_represents_its_itemset():
    rules = mine(SAMPLES / "baskets.csv", min_count=20)
    max_confidences = {}
    for rule in rules.to_dicts():
        items = frozenset(rule["antecedent"] + rule["consequent"])
        max_confidences[items] = max(max_confidences.get(items, 0), rule["confidence"])
    best = select_top_k(rules, by="maxent")
    rows = best.to_dicts()
    assert len(rows) == 20
    assert all(
        max_confidences.pop(frozenset(r["antecedent"] + r["consequent"])) == r["confidence"] for r in rows
    )
    assert select_top_k(best, k=5).to_dicts() == rows[:5]


def test_result_is_empty_when_margins_determine_data(tmp_path):
    rules = mine(write_baskets(tmp_path / "b.csv", ["abc", "abc", "ab", "a"]), layout="basket", min_count=1)
    best = select_top_k(rules, by="maxent", alpha=1)
    assert len(rules) and not len(best) and "imply" in best.summary


def test_invalid_options_and_empty_input():
    rules = mine(SAMPLES / "baskets.csv", min_count=50)
    for options in ({"by": "maxent,lift"}, {"diverse": "area"}, {"max_per_consequent": 1}):
        with pytest.raises(UsageError):
            select_top_k(rules, **{"by": "maxent"} | options)
    with pytest.raises(InputError, match="`data`"):
        select_top_k(rules.to_arrow(), by="maxent")
    assert not len(select_top_k(mine(SAMPLES / "baskets.csv", min_support=1), by="maxent"))


def test_reads_rules_from_pipe():
    process = run(
        "select-top-k", "--by", "maxent", "-k", 4, input=run("mine", SAMPLES / "titanic.csv").stdout
    )
    assert process.returncode == 0 and process.stderr.endswith(b"4 rules\n")
