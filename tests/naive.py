"""Naive reference implementations of the miner, and utilities that many tests share."""

import subprocess
import sys
from collections import Counter
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np

from rulerank import Rules, mine
from rulerank.model.ragged import RaggedArray
from rulerank.model.transactions import Transactions

RULERANK = str(Path(sys.executable).with_name("rulerank"))
SAMPLES = Path(__file__).parent.parent / "sample_data"
TOY = ["abc", "abc", "abc", "abcd", "ab", "bd", "cde", "def", "de", "bf"]


def run(*arguments, **settings):
    """The installed command, as a user runs it."""
    settings.setdefault("input", b"")
    return subprocess.run([RULERANK, *map(str, arguments)], capture_output=True, timeout=120, **settings)


def write_baskets(path, baskets):
    path.write_text("".join(",".join(basket) + "\n" for basket in baskets), encoding="utf-8")
    return path


def mined(directory, baskets, **options):
    return mine(write_baskets(directory / "baskets.csv", baskets), layout="basket", separator=",", **options)


def transactions(baskets, weights=None, **fields):
    names = sorted({item for basket in baskets for item in basket})
    rows = RaggedArray.from_lists(sorted({names.index(item) for item in basket}) for basket in baskets)
    return Transactions(rows, names, None if weights is None else np.array(weights, np.int64), **fields)


def random_baskets(seed, rows, items=8, density=0.45):
    rng = np.random.default_rng(seed)
    cells = rng.random((rows, items)) < rng.uniform(0.2, 1.8, items) * density
    cells[np.arange(rows), rng.integers(items, size=rows)] = True
    return [[f"i{item:02}" for item in np.flatnonzero(row)] for row in cells]


def count(baskets, itemset):
    return sum(set(itemset) <= set(basket) for basket in baskets)


def subsets(items, smallest=0, largest=None):
    items = sorted(items)
    sizes = range(smallest, (len(items) if largest is None else min(largest, len(items))) + 1)
    return [subset for size in sizes for subset in combinations(items, size)]


def all_counts(baskets):
    return Counter(subset for basket in baskets for subset in subsets(set(basket)))


def itemsets(baskets, min_count, kind="all", max_length=None):
    """Itemset -> count."""
    counts = all_counts(baskets)
    items = {item for basket in baskets for item in basket}

    def expected(itemset, n):
        larger = [counts[tuple(sorted([*itemset, item]))] for item in items - set(itemset)]
        smaller = [counts[subset] for subset in combinations(itemset, len(itemset) - 1)]
        return {
            "all": True,
            "closed": n not in larger,
            "maximal": max(larger, default=0) < min_count,
            "free": n not in smaller,
        }[kind]

    frequent = {s: n for s, n in counts.items() if s and n >= min_count and len(s) <= (max_length or len(s))}
    return {itemset: n for itemset, n in frequent.items() if expected(itemset, n)}


def rules(baskets, min_count, min_confidence, max_length=None, max_consequent=1):
    """(antecedent, consequent) -> the four counts."""
    counts = all_counts(baskets)
    results = {}
    for itemset, both in itemsets(baskets, min_count, "all", max_length).items():
        for head in subsets(itemset, 1, min(max_consequent, len(itemset) - 1)):
            body = tuple(item for item in itemset if item not in head)
            if Fraction(both, counts[body]) >= Fraction(str(min_confidence)):
                results[body, head] = (both, counts[body], counts[head], len(baskets))
    return results


def to_file(rules):
    """The RuleFile of a result, for tests of functions below the public API."""
    return rules._to_file() if isinstance(rules, Rules) else rules


def contents(rules):
    """Rules or a RuleFile in the shape that `rules` or `itemsets` gives."""
    rows = rules.to_dicts() if isinstance(rules, Rules) else rules.table().to_pylist()
    if "items" in rules.columns:
        results = {tuple(row["items"]): row["count"] for row in rows}
    else:
        counts = ("n_both", "n_antecedent", "n_consequent", "n_total")
        results = {
            (tuple(r["antecedent"]), tuple(r["consequent"])): tuple(r[n] for n in counts) for r in rows
        }
    assert len(results) == len(rows), "a row is repeated"
    return results
