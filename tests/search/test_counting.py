import naive
import numpy as np
import pytest
from scipy.stats import hypergeom

from rulerank.model.ragged import RaggedArray
from rulerank.ranking.lookup import RuleLookup
from rulerank.search import counting
from rulerank.search.bitmaps import Bitmaps
from rulerank.search.counting import ItemsetIndex, count_itemsets
from rulerank.search.subrules import compute_log_productive_p, compute_subrule_confidences, is_free


def encode_itemsets(data, itemsets):
    return RaggedArray.from_lists([data.codes[item] for item in itemset] for itemset in itemsets)


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_match_brute_force(rows, weighted, monkeypatch):
    monkeypatch.setattr(counting, "_BLOCK_SIZE", 64)
    baskets = naive.random_baskets(rows, rows)
    weights = np.random.default_rng(rows).integers(1, 9, rows) if weighted else None
    data = naive.transactions(baskets, weights)
    repeated = [basket for row, basket in enumerate(baskets) for _ in range(weights[row] if weighted else 1)]
    itemsets = naive.subsets(data.names)[::-1]
    expected = [naive.count(repeated, itemset) for itemset in itemsets]
    sets, bitmaps = encode_itemsets(data, itemsets), Bitmaps(data)
    assert count_itemsets(data, sets)[0].tolist() == expected
    index = ItemsetIndex(data)
    nodes = index.add(sets)
    conditional_counts = [naive.count(repeated, {*itemset, data.names[0]}) for itemset in itemsets]
    assert index.count_with_itemset(np.array([0]))[nodes].tolist() == conditional_counts
    assert [bitmaps.count(bitmaps.intersect_items(codes)) for codes in sets.to_lists()] == expected
    assert bitmaps.count(~bitmaps.get_item_bitmap(0)) == len(repeated) - naive.count(repeated, data.names[:1])


@pytest.mark.parametrize("seed", range(6))
def test_sub_rules_match_brute_force(seed):
    baskets = naive.random_baskets(seed, 60, items=6, density=0.6)
    data, n = naive.transactions(baskets), naive.all_counts(baskets)
    rules = list(naive.rules(baskets, 2, 0.5, max_consequent=2))[::3]  # so that sub-rules are not all listed
    antecedents, consequents = (encode_itemsets(data, side) for side in zip(*rules, strict=True))

    def count_joint(antecedent, consequent):
        return n[tuple(sorted(antecedent + consequent))]

    def compute_conditional_p(parent, antecedent, consequent):
        return hypergeom.sf(
            count_joint(antecedent, consequent) - 1, n[parent], count_joint(parent, consequent), n[antecedent]
        )

    max_confidences = [
        max(count_joint(sub, h) / n[sub] for sub in naive.subsets(b, 0, len(b) - 1)) for b, h in rules
    ]
    max_p_values = [
        max(compute_conditional_p(p, b, h) for p in [(), *naive.subsets(b, len(b) - 1, len(b) - 1)])
        for b, h in rules
    ]
    free = [all(n[sub] > n[b] for sub in naive.subsets(b, 0, len(b) - 1)) for b, _ in rules]
    assert compute_subrule_confidences(data, antecedents, consequents)[1].tolist() == max_confidences
    assert np.exp(compute_log_productive_p(data, antecedents, consequents)) == pytest.approx(max_p_values)
    assert is_free(data, antecedents).tolist() == free


@pytest.mark.parametrize("n_codes", [3, 64, 5000, 300_000])
def test_set_operations_match_python_sets(n_codes):
    rng = np.random.default_rng(n_codes)
    left, right = ([rng.integers(n_codes, size=rng.integers(30)).tolist() for _ in range(50)] for _ in "lr")
    mapping = rng.integers(-1, n_codes, n_codes)
    sets = RaggedArray.from_lists(left)
    assert sets.recode(mapping).to_lists() == [sorted(set(mapping[row]) - {-1}) for row in left]
    assert sets.union(RaggedArray.from_lists(right)).to_lists() == [
        sorted({*a, *b}) for a, b in zip(left, right, strict=True)
    ]
    assert sets.take(np.array([7, 0, 7])).to_lists() == [left[7], left[0], left[7]]
    code = sets.codes[0]
    assert sets.transpose(n_codes)[code].tolist() == [
        i for i, row in enumerate(left) for c in row if c == code
    ]


@pytest.mark.parametrize("size", [0, 5, 40_000])
def test_lookups_match_a_dictionary(size):
    rng = np.random.default_rng(size)
    stored, queries = (
        [tuple(np.flatnonzero(row).tolist()) for row in rng.random((n, 16)) < 0.3] for n in (size, 20_000)
    )
    first = {items: row for row, items in reversed(list(enumerate(stored)))}
    actual = RuleLookup(RaggedArray.from_lists(stored)).find_rows(RaggedArray.from_lists(queries))
    assert actual.tolist() == [first.get(items, -1) for items in queries]
