"""Recomputes the declared properties of each measure."""

from itertools import combinations, product

import numpy as np
import pytest

from rulerank.measures.catalog import MEASURES, get_rank_group
from rulerank.measures.evaluator import FormulaNamespace, compute_measure
from rulerank.stats.contingency import ContingencyTables

TABLE_MEASURES = [name for name, measure in MEASURES.items() if measure.needs == "table"]
GRID = np.array(list(product([1, 2, 3, 7, 20, 150], repeat=4))).T
P, Q, R, S = np.array(list(product([1, 2, 5, 30], repeat=4))).T
INDEPENDENT = (P * R, P * S, Q * R, Q * S)


def is_close(x, y):
    return np.allclose(x, y, rtol=1e-9, atol=1e-12, equal_nan=True)


def is_greater(x, y):
    return bool(np.all(x - y > 1e-12 * np.abs(y)))


def compute_properties(measure):
    def evaluate(*cells, evaluated=measure):
        return compute_measure(evaluated.name, ContingencyTables.from_cells(*cells))

    def compute_rank_key(*cells):
        return FormulaNamespace.from_counts(ContingencyTables.from_cells(*cells)).evaluate(
            measure.rank_formula
        )

    a, b, c, d = GRID
    value = evaluate(a, b, c, d)
    # Ordinary rules gaining counterexamples one by one, their margins fixed.
    nA, nB, N = np.array([[200, 200, 100], [300, 400, 500], [1000, 1000, 2000]])
    graded = MEASURES["fisher_p"] if measure.name == "hyper_confidence" else measure  # 1 - p rounds to 1
    sign = {"lower": -1, "none": 0}.get(graded.direction, 1)
    first, second, third = (
        sign * evaluate(nA - k, k, nB - nA + k, N - nB - k, evaluated=graded) for k in (1, 2, 3)
    )
    worsens = is_greater(first, second) and is_greater(second, third)
    linear = is_close((first - second) / (second - third), 1) if worsens else False
    strong = GRID[:, (a * d > 4 * b * c) & (a > 2) & (d > 2)]
    oriented = evaluate if measure.direction == "lower" else compute_rank_key
    results = {
        "P1": is_close(evaluate(*INDEPENDENT), 0),
        "P1*": is_close(evaluate(*INDEPENDENT), 1),
        "P2": is_greater(oriented(a + 1, b, c, d + 1), oriented(a, b + 1, c + 1, d)),
        "P3": is_greater(oriented(a, b, c, d + 1), oriented(a, b + 1, c, d))
        and is_greater(oriented(a, b, c, d + 1), oriented(a, b, c + 1, d)),
        "O1": is_close(evaluate(a, c, b, d), value),
        "O2": is_close(evaluate(2 * 5 * a, 2 * 7 * b, 3 * 5 * c, 3 * 7 * d), value),
        "O3": is_close(evaluate(c, d, a, b), -value) and is_close(evaluate(b, a, d, c), -value),
        "O4": is_close(evaluate(d, c, b, a), value),
        "O5": is_close(evaluate(a, b, c, d + 11), value),
        "Q1": is_close(evaluate(a, 0, c, d), evaluate(5, 0, 6, 7)),
        "Q2-linear": linear,
        "Q2-concave": worsens and not linear and is_greater(second - third, first - second),
        "Q2-convex": worsens and not linear and is_greater(first - second, second - third),
        "Q3": is_greater(compute_rank_key(*10 * strong), compute_rank_key(*strong)),
    }
    return {name for name, is_satisfied in results.items() if is_satisfied}


@pytest.mark.parametrize("name", TABLE_MEASURES)
def test_declared_properties_are_the_computed_ones(name):
    assert set(MEASURES[name].properties) - {"Q4", "Q5"} == compute_properties(MEASURES[name])


@pytest.mark.parametrize("name", TABLE_MEASURES)
def test_values_lie_in_the_declared_range(name):
    cells = np.array(list(product([1, 2, 9, 400], *[[0, 1, 2, 9, 400]] * 3))).T
    values = compute_measure(name, ContingencyTables.from_cells(*cells))
    terms = {"N": cells.sum(axis=0), "ln": np.log} | vars(np)
    low, high = eval(MEASURES[name].range[1:-1], terms)
    assert not np.any((values < low - 1e-12) | (values > high + 1e-12))


@pytest.mark.parametrize(
    "name", [name for name in TABLE_MEASURES if not MEASURES[name].at_independence.startswith(("a", "v"))]
)
def test_value_at_independence(name):
    terms = FormulaNamespace.from_counts(ContingencyTables.from_cells(*INDEPENDENT))
    assert is_close(terms.evaluate(name), terms.evaluate(MEASURES[name].at_independence))


@pytest.mark.parametrize("one_consequent", [False, True])
def test_measures_share_a_group_if_they_rank_alike(one_consequent):
    random = np.random.default_rng(0)
    n_antecedent, n_consequent = random.integers(50, 400, (2, 60))
    n_consequent = np.full(60, 307) if one_consequent else n_consequent
    expected = n_antecedent * n_consequent / 1009
    counts = ContingencyTables(expected * random.uniform(0.3, 1.8, 60), n_antecedent, n_consequent, 1009)
    orders = {
        name: np.argsort(FormulaNamespace.from_counts(counts).evaluate(MEASURES[name].rank_formula)).tolist()
        for name in TABLE_MEASURES
    }
    for first_name, second_name in combinations(TABLE_MEASURES, 2):
        groups = {
            get_rank_group(MEASURES[name], one_consequent=one_consequent)
            for name in (first_name, second_name)
        }
        assert len(groups) == 2 or orders[first_name] == orders[second_name], (first_name, second_name)
