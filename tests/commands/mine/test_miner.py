import naive
import numpy as np
import pytest

from rulerank import mine
from rulerank.commands.describe.supports import count_itemsets_by_support
from rulerank.errors import LimitError, UsageError
from rulerank.runtime import using_threads
from rulerank.search.family_size import count_search_space
from rulerank.search.itemsets import Miner, find_frequent_itemsets
from rulerank.search.job import MiningJob, MiningParameters
from rulerank.search.threshold import compute_min_count

KINDS = ["all", "closed", "maximal", "free"]


def generate_edge_case_baskets(seed):
    """Row counts near a 64-bit word; some seeds add a universal item, duplicate items and repeated entries."""
    rows = [1, 5, 63, 64, 65, 128, 129, 200][seed % 8]
    baskets = naive.random_baskets(seed, rows, items=7, density=[0.2, 0.45, 0.7][seed % 3])
    if seed % 2:
        baskets = [[*basket, "always"] for basket in baskets]
    if seed % 5 == 0:
        baskets = [[*basket, "duplicate"] if "i01" in basket else basket for basket in baskets]
    return [[*basket, basket[0]] if index % 4 == 0 else basket for index, basket in enumerate(baskets)]


def mine_contents(tmp_path, baskets, **options):
    return naive.contents(naive.mined(tmp_path, baskets, **options))


def find_named_itemsets(data, *arguments):
    sets, counts = find_frequent_itemsets(data, *arguments)
    return {
        tuple(data.names[code] for code in codes): n for codes, n in zip(sets.to_lists(), counts, strict=True)
    }


@pytest.mark.parametrize("seed", range(40))
def test_rules_match_brute_force_at_boundary_thresholds(tmp_path, seed):
    baskets, rng = generate_edge_case_baskets(seed), np.random.default_rng(seed)
    min_count = int(rng.choice(list(naive.all_counts(baskets).values())))
    limits = [0, 0.25, 0.5, 0.6, 0.75, 1][seed % 6], int(rng.integers(2, 9)), int(rng.integers(1, 5))
    options = dict(zip(["min_confidence", "max_length", "max_consequent"], limits, strict=True))
    assert mine_contents(tmp_path, baskets, min_count=min_count, **options) == naive.rules(
        baskets, min_count, *limits
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(24))
def test_itemsets_match_brute_force(tmp_path, seed, kind):
    baskets = generate_edge_case_baskets(seed)
    min_count, max_length = 1 + seed % 7, [1, 2, 3, 20][seed % 4 if seed > 8 else 3]
    expected = naive.itemsets(baskets, min_count, kind, max_length)
    assert (
        mine_contents(tmp_path, baskets, min_count=min_count, itemsets=kind, max_length=max_length)
        == expected
    )


@pytest.mark.parametrize("kind", ["closed", "maximal"])
def test_abort_above_is_exact(tmp_path, kind):
    baskets = naive.random_baskets(1, 400, items=12, density=0.6)
    size = len(naive.itemsets(baskets, 12, kind, 20))
    assert len(mine_contents(tmp_path, baskets, min_count=12, itemsets=kind, abort_above=size)) == size
    with pytest.raises(LimitError, match=f" {size - 1:,} itemsets"):
        mine_contents(tmp_path, baskets, min_count=12, itemsets=kind, abort_above=size - 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rows", "rare_items"), [(1024, 0), (2500, 0), (2500, 60)])
def test_dense_data_with_compacted_bitsets(kind, rows, rare_items):
    baskets = naive.random_baskets(rows, rows, items=11, density=0.3)
    baskets = [[*basket, "duplicate"] if "i01" in basket else basket for basket in baskets]
    baskets = [[*basket, f"rare{row % 60}"] if rare_items else basket for row, basket in enumerate(baskets)]
    assert find_named_itemsets(naive.transactions(baskets), 4, None, kind) == naive.itemsets(
        baskets, 4, kind, 20
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_data_with_list_projections(kind, weighted):
    rng = np.random.default_rng(7)
    baskets = [[f"i{item}" for item in [0, 1, *rng.integers(2, 150, 3)][row % 3 :]] for row in range(900)]
    weights = rng.integers(1, 4, len(baskets)) if weighted else np.ones(len(baskets), int)
    repeated = [basket for basket, weight in zip(baskets, weights, strict=True) for _ in range(weight)]
    rare_first = [["lead", *basket] for basket in baskets] + [[f"i{item}"] for item in range(150)]
    padding = [1000] * 150  # makes "lead" the rarest item, so that its projection is wide and sparse
    data = naive.transactions(rare_first, [*weights, *padding])
    actual = find_named_itemsets(data, 2, None, kind)
    expected = naive.itemsets(
        [["lead", *basket] for basket in repeated], 2, "all" if kind == "free" else kind
    )
    if kind == "free":
        plain = naive.transactions(baskets, weights if weighted else None)
        assert find_named_itemsets(plain, 2, None, kind) == naive.itemsets(repeated, 2, kind)
    else:
        assert {s: n for s, n in actual.items() if "lead" in s} == {
            s: n for s, n in expected.items() if "lead" in s
        }


@pytest.mark.parametrize("seed", range(16))
def test_target_restricts_consequents(tmp_path, seed):
    baskets = generate_edge_case_baskets(seed)
    target, max_length = baskets[0][0], 2 + seed % 4
    rules = naive.rules(baskets, 2, 0.4, max_length)
    actual = mine_contents(
        tmp_path, baskets, min_count=2, min_confidence=0.4, max_length=max_length, target=target
    )
    assert actual == {rule: counts for rule, counts in rules.items() if rule[1] == (target,)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_target_restricts_itemsets(tmp_path, seed, kind):
    baskets = generate_edge_case_baskets(seed)
    target, max_length = baskets[0][-1], [1, 3, 20][seed % 3]
    actual = mine_contents(
        tmp_path, baskets, min_count=2, itemsets=kind, max_length=max_length, target=target
    )
    assert actual == {s: n for s, n in naive.itemsets(baskets, 2, kind, max_length).items() if target in s}


@pytest.mark.parametrize("seed", range(12))
def test_pyfpgrowth_matches_brute_force(tmp_path, seed):
    baskets = generate_edge_case_baskets(seed)
    actual = mine_contents(
        tmp_path, baskets, min_count=2, min_confidence=0.3, max_consequent=2, engine="pyfpgrowth"
    )
    assert actual == naive.rules(baskets, 2, 0.3, 4, 2)


@pytest.mark.parametrize("seed", range(6))
def test_itemsets_exclude_ancestors_of_their_items(seed):
    classes = {"i00": ["A", "top"], "i01": ["A", "top"], "i02": ["top"], "A": ["top"]}
    baskets = [
        [*b, *(c for item in b for c in classes.get(item, ()))] for b in naive.random_baskets(seed, 70, 5)
    ]
    data = naive.transactions(baskets, ancestors=classes)

    def remove_ancestors(itemset):
        return tuple(item for item in itemset if not any(item in classes.get(other, ()) for other in itemset))

    assert find_named_itemsets(data, 2) == {
        s: n for s, n in naive.itemsets(baskets, 2).items() if remove_ancestors(s) == s
    }
    (batch,) = MiningJob(data, MiningParameters("closed", max_length=None), 2).run(2).batches
    closed = {tuple(data.names[code] for code in codes) for codes in batch.materialize()[0][0].to_lists()}
    assert closed == set(map(remove_ancestors, naive.itemsets(baskets, 2, "closed")))


def test_published_toy_example(tmp_path):
    expected = {
        "closed": "b c d f ab bd cd de abc",
        "maximal": "f bd cd de abc",
        "free": "a b c d e f ac bc bd cd",
    }
    for kind, itemsets in expected.items():
        assert set(map("".join, mine_contents(tmp_path, naive.TOY, min_count=2, itemsets=kind))) == set(
            itemsets.split()
        )
    assert len(mine_contents(tmp_path, naive.TOY, min_count=2, min_confidence=0.6, max_consequent=2)) == 12


@pytest.mark.parametrize("kind", KINDS)
def test_order_is_independent_of_thread_count(kind):
    data = naive.transactions(naive.random_baskets(3, 500, items=18))
    results = []
    for threads in (1, 2, 5):
        with using_threads(threads):
            results.append(list(find_named_itemsets(data, 10, None, kind).items()))
    assert results[0] == results[1] == results[2]


def test_support_converts_to_lowest_sufficient_count():
    for total in (1, 7, 100, 1000, 9835, 2_999_999_999):
        for thousandths in range(1, 1001):
            assert compute_min_count(thousandths / 1000, total) == -(-thousandths * total // 1000)


BULK_ORDERS = [[f"part{n:02}" for n in range(40)]] * 2 + [["glue", "clamp"]] * 5


def test_limit_errors_name_the_options(tmp_path):
    with pytest.raises(LimitError, match=r"1,000 itemsets.*min_support.*max_length"):
        mine_contents(tmp_path, BULK_ORDERS, min_count=2, max_length=100, itemsets="all", abort_above=1000)
    with pytest.raises(LimitError, match=r"1,561 rules.*min_confidence"):
        mine_contents(tmp_path, BULK_ORDERS, min_count=2, max_length=2, abort_above=1561)
    assert (
        len(mine_contents(tmp_path, BULK_ORDERS, min_count=2, max_length=2, abort_above=1562)) == 40 * 39 + 2
    )
    with pytest.raises(LimitError, match="pyfpgrowth"):
        mine_contents(tmp_path, BULK_ORDERS, min_count=2, engine="pyfpgrowth")


@pytest.mark.parametrize(("kind", "size"), [("closed", 2), ("maximal", 2), ("free", 42)])
def test_condensed_kinds_never_enumerate_all_subsets(tmp_path, kind, size):
    assert len(mine_contents(tmp_path, BULK_ORDERS, min_count=2, max_length=100, itemsets=kind)) == size


def test_automatic_min_count_is_lowest_within_budget(tmp_path):
    assert mine_contents(tmp_path, BULK_ORDERS) == naive.rules(BULK_ORDERS[2:] + [["other"]] * 2, 3, 0.1)
    assert mine_contents(tmp_path, naive.TOY) == naive.rules(naive.TOY, 2, 0.1, 4)


def test_like_inherits_unset_thresholds(tmp_path):
    template = mine(naive.write_baskets(tmp_path / "old.csv", naive.TOY), min_support=0.3, min_confidence=0.7)
    assert mine_contents(tmp_path, naive.TOY * 2, like=template) == naive.rules(naive.TOY * 2, 6, 0.7)
    assert mine_contents(tmp_path, naive.TOY * 2, like=template, min_count=2) == naive.rules(
        naive.TOY * 2, 2, 0.7
    )


@pytest.mark.parametrize(
    "options",
    [{"min_support": 0.1, "min_count": 2}, {"max_length": 1}, {"itemsets": "all", "min_confidence": 0.5}],
)
def test_contradictory_options(tmp_path, options):
    with pytest.raises(UsageError):
        mine_contents(tmp_path, naive.TOY, **options)


def test_itemsets_by_support():
    baskets = naive.random_baskets(1, 100)
    rows = count_itemsets_by_support(naive.transactions(baskets), 3)
    assert rows == [(n / 100, n, len(naive.itemsets(baskets, n, "all", 3))) for n in (50, 20, 10, 5, 2)]


def test_search_space():
    hundred = naive.transactions([[f"i{n}" for n in range(100)]])
    assert count_search_space(hundred, 4) == [9_900, 485_100, 15_684_900]
    assert count_search_space(hundred, 3, targets=["i0"]) == [99, 4851]
    rows = [[f"x={x}", f"y={y}", f"z={z}"] for x in range(2) for y in range(3) for z in range(4)]
    table = naive.transactions(rows, attributes={item: item[0] for row in rows for item in row})
    sizes = [
        len(antecedent + consequent) for antecedent, consequent in naive.rules(rows, 1, 0, max_consequent=2)
    ]
    assert count_search_space(table, 9, 2) == [sizes.count(2), sizes.count(3)]


@pytest.mark.parametrize("seed", range(6))
def test_repeated_searches_of_one_miner_match_brute_force(seed):
    baskets = naive.random_baskets(seed, 60)
    data = naive.transactions(baskets)
    miner = Miner(data, 2)
    for min_count, max_length in [
        (4, 3),
        (9, 3),
        (4, 1),
        (27, 2),
        (61, 2),
        (2, 2),
        (3, None),
        (6, 4),
        (6, 0),
    ]:
        tree = miner.search(min_count, max_length)
        itemsets = tree.get_itemsets(tree.result_nodes).to_lists()
        names = [tuple(data.names[code] for code in codes) for codes in itemsets]
        expected = {
            items: count
            for items, count in naive.all_counts(baskets).items()
            if count >= min_count
            and 0 < len(items) <= (len(data.names) if max_length is None else max_length)
        }
        assert dict(zip(names, tree.count.tolist(), strict=True)) == expected
        assert len(tree.codes) == sum(len(items) == 1 for items in expected)
    with pytest.raises(LimitError):
        miner.search(6, 4, limit=5)
