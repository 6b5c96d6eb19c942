import signal
import subprocess
import sys
from collections import Counter
from itertools import combinations
from math import log2

import naive
import numpy as np
import pytest
from naive import SAMPLES, TOY, random_baskets, run, transactions, write_baskets

from rulerank import compress
from rulerank.commands.compress.code_table import Compressor
from rulerank.commands.compress.krimp import run_krimp
from rulerank.commands.compress.slim import run_slim
from rulerank.errors import LimitError, UsageError
from rulerank.kernels.unions import UnionEstimator
from rulerank.model.ragged import RaggedArray
from rulerank.runtime import progress_listener
from rulerank.search.itemsets import find_frequent_itemsets


class ReferenceEncoder:
    """Reference implementation of the encoding and of Krimp."""

    def __init__(self, baskets):
        self.baskets, self.counts = [set(basket) for basket in baskets], {}
        self.items = Counter(item for basket in self.baskets for item in basket)

    def get_sort_key(self, itemset):
        if itemset not in self.counts:
            self.counts[itemset] = naive.count(self.baskets, itemset)
        return -len(itemset), -self.counts[itemset], itemset

    def iter_covers(self, table):
        ordered = sorted(table, key=self.get_sort_key)
        for basket in self.baskets:
            uncovered, used = set(basket), []
            for itemset in ordered:
                if uncovered.issuperset(itemset):
                    uncovered.difference_update(itemset)
                    used.append(itemset)
            yield used + [(item,) for item in sorted(uncovered)]

    def count_usage(self, table):
        return Counter(itemset for cover in self.iter_covers(table) for itemset in cover)

    def count_bits(self, table):
        usage = self.count_usage(table)
        item_bits = sum(-log2(self.items[item] / self.items.total()) for used in usage for item in used)
        return item_bits + sum(-(n + 1) * log2(n / usage.total()) for n in usage.values())

    def run_krimp(self, candidates, prune):
        table = set()
        for candidate in sorted(candidates, key=lambda c: (self.get_sort_key(c)[1], -len(c), c)):
            if len(candidate) == 1 or self.count_bits(table | {candidate}) >= self.count_bits(table) - 1e-9:
                continue
            before, table = self.count_usage(table), table | {candidate}
            after = self.count_usage(table)
            queue = {itemset for itemset in table if after[itemset] < before[itemset] and prune}
            while queue:
                least_used = min(queue, key=lambda itemset: (after[itemset], self.get_sort_key(itemset)))
                queue.remove(least_used)
                if (
                    not after[least_used]
                    or self.count_bits(table - {least_used}) < self.count_bits(table) - 1e-9
                ):
                    table = table - {least_used}
                    before, after = after, self.count_usage(table)
                    queue |= {itemset for itemset in table if after[itemset] < before[itemset]}
        return table


def get_item_names(compressor, index):
    return tuple(compressor.data.names[code] for code in compressor.table.get_items(index))


def get_usages(compressor):
    table = compressor.table
    return {get_item_names(compressor, index): table.get_usage(index) for index in table.list_itemsets()}


def compress_with_krimp(baskets, min_count, weights=None, **options):
    data = transactions(baskets, weights)
    compressor = Compressor(data, **options)
    run_krimp(compressor, *find_frequent_itemsets(data, min_count))
    return compressor


def compress_with_slim(baskets, weights=None):
    compressor = Compressor(transactions(baskets, weights))
    run_slim(compressor)
    return compressor


def generate_rare_item_baskets(seed):
    """Enough distinct rows and items that some items have no bitmap."""
    baskets = random_baskets(seed, 700, items=14, density=0.3)
    for index in range(60):
        for row in np.random.default_rng([seed, index]).choice(len(baskets), 2, replace=False):
            baskets[row] += [f"r{index}", f"s{index}"]
    return baskets


@pytest.mark.parametrize("search", [lambda: compress_with_krimp(TOY, 2), lambda: compress_with_slim(TOY)])
def test_worked_example(search):
    compressor = search()
    assert get_usages(compressor) == {("a", "b"): 5, ("d", "e"): 3}
    assert (compressor.standard_bits, compressor.table.bits) == pytest.approx((99.4891, 83.5469), abs=1e-4)


def test_worked_steps_and_estimates():
    compressor = Compressor(transactions(TOY))
    table = compressor.table
    steps = [("ab", 88.8483, 10.9709), ("abc", 92.9089, None), ("de", 83.5469, 5.5658), ("bd", 91.9773, None)]
    for items, bits, estimate in [*steps, ("cd", 93.3943, None)]:
        codes = ["abcdef".index(item) for item in items]
        assert table.bits - table.try_adding(codes) == pytest.approx(bits, abs=1e-4)
        if estimate:
            unions = UnionEstimator(table.cover, 1, 0, 1)
            assert unions.estimate_gain(*codes) == pytest.approx(estimate, abs=1e-4)
            assert unions.find_partners(codes[0]) == [(unions.estimate_gain(*codes), codes[1])]
        itemset_count = table.itemset_count
        table.add_itemsets([codes])
        assert table.itemset_count == itemset_count + bool(estimate)


@pytest.mark.parametrize(("prune", "bits"), [(False, 35.6114), (True, 28.5235)])
def test_worked_pruning(prune, bits):
    compressor = compress_with_krimp(["abc"] * 8 + ["ab", "a", "b"], 2, prune=prune)
    assert (compressor.standard_bits, compressor.table.bits) == pytest.approx((53.7238, bits), abs=1e-4)


def generate_tic_tac_toe():
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    boards, ended = {"b" * 9}, []
    for player in "xoxoxoxox":
        boards = {b[:i] + player + b[i + 1 :] for b in boards for i in range(9) if b[i] == "b"}
        won = {b for b in boards if any(b[i] == b[j] == b[k] == player for i, j, k in lines)}
        ended += [board + ("p" if player == "x" else "n") for board in won]
        boards -= won
    return [[f"{i}{mark}" for i, mark in enumerate(board)] for board in ended + [b + "n" for b in boards]]


def test_tic_tac_toe_compression_ratios():
    boards = generate_tic_tac_toe()
    assert len(boards) == 958
    assert (find_frequent_itemsets(transactions(boards), 20)[0].sizes > 1).sum() == 7170
    compressor = compress_with_krimp(boards, 20)
    assert compressor.standard_bits == pytest.approx(46262.148, abs=1e-3)
    assert compressor.table.bits / compressor.standard_bits < 0.645
    assert compress_with_slim(boards).table.bits / compressor.standard_bits < 0.51


@pytest.mark.parametrize("prune", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_krimp_matches_the_reference(seed, prune):
    baskets = random_baskets(seed, 70, items=7, density=0.6)
    reference = ReferenceEncoder(baskets)
    table = reference.run_krimp(naive.itemsets(baskets, 2), prune)
    compressor = compress_with_krimp(baskets, 2, prune=prune)
    assert get_usages(compressor) == {itemset: reference.count_usage(table)[itemset] for itemset in table}
    assert compressor.table.bits == pytest.approx(reference.count_bits(table))


@pytest.mark.parametrize("seed", range(8))
def test_slim_ends_at_a_local_optimum(seed):
    baskets = random_baskets(seed, 60, density=0.6)
    reference, compressor = ReferenceEncoder(baskets), compress_with_slim(baskets)
    table, actual = set(get_usages(compressor)), compressor.build_result()
    bits = reference.count_bits(table)
    assert actual.bits == pytest.approx(bits)
    for codes, saved in zip(actual.itemsets.to_lists(), actual.bits_saved, strict=True):
        itemset = tuple(compressor.data.names[code] for code in codes)
        assert saved == pytest.approx(reference.count_bits(table - {itemset}) - bits, abs=1e-6)
        assert saved > -1e-6
    for entry in [*range(len(reference.items)), *compressor.table.list_itemsets()]:
        for _, partner in UnionEstimator(compressor.table.cover, 1, 0, 99).find_partners(entry):
            union = tuple(sorted(get_item_names(compressor, entry) + get_item_names(compressor, partner)))
            assert reference.count_bits(table | {union}) > 0.999 * bits


@pytest.mark.parametrize("seed", range(3))
def test_the_encoding_decodes_to_the_data(seed):
    baskets = generate_rare_item_baskets(seed)
    compressor, reference = compress_with_slim(baskets), ReferenceEncoder(baskets)
    decoded = Counter()
    for row, weight in enumerate(compressor.data.weights):
        cover = compressor.table.get_row_cover(row)
        decoded[tuple(sorted(item for entry in cover for item in get_item_names(compressor, entry)))] += (
            weight
        )
    assert decoded == Counter(tuple(sorted(basket)) for basket in baskets)
    table = get_usages(compressor)
    assert any(item.startswith("r") for itemset in table for item in itemset)
    assert table == {itemset: n for itemset, n in reference.count_usage(table).items() if len(itemset) > 1}
    assert compressor.table.bits == pytest.approx(reference.count_bits(table))


@pytest.mark.parametrize(
    ("seed", "min_gain", "weight"), [(0, -20, 1), (1, -20, 1), (2, -20, 1), (0, 0, 1), (1, 0, 30_000)]
)
def test_partner_scan_matches_the_gain_formula(seed, min_gain, weight):
    """A `weight` of 30,000 overflows the 16-bit counters of the scan."""
    baskets = generate_rare_item_baskets(seed)
    compressor = compress_with_krimp(baskets, 40 * weight, np.full(len(baskets), weight))
    reference = ReferenceEncoder(baskets)
    entries = [*range(len(reference.items)), *compressor.table.list_itemsets()]
    names = {get_item_names(compressor, entry): entry for entry in entries}
    covers = list(reference.iter_covers(get_usages(compressor)))
    usage = Counter(entry for cover in covers for entry in cover)
    s, unions = weight * usage.total(), UnionEstimator(compressor.table.cover, 2, min_gain, 4)

    def estimate_gain(pair, z):
        gain = s * log2(s) - (s - z) * log2(s - z) + z * log2(z) - log2((s - z) / z)
        for entry in pair:
            x, item_bits = (
                weight * usage[entry],
                sum(log2(reference.items.total() / reference.items[item]) for item in entry),
            )
            gain += log2(s / x) if z == x else (x - z) * log2(x - z) - item_bits
            gain -= x * log2(x)
        return gain

    for itemset, index in names.items():
        shared = Counter(other for cover in covers if itemset in cover for other in cover if other != itemset)
        gains = {
            names[other]: estimate_gain((itemset, other), weight * z)
            for other, z in shared.items()
            if weight * z >= 2
        }
        actual = unions.find_partners(index)
        assert [gain for gain, _ in actual] == pytest.approx(
            sorted(g for g in gains.values() if g > min_gain)[-4:]
        )
        for gain, other in actual:
            assert gain == pytest.approx(gains[other]) == unions.estimate_gain(index, other)


def test_large_table_of_long_itemsets_matches_the_reference():
    """Rows match more itemsets than their initial capacity, and the table is too large for a second pass."""
    baskets = random_baskets(0, 1000, items=16, density=0.8)
    baskets += [[f"r{index}"] for index in range(1000)] * 2
    compressor, reference = compress_with_slim(baskets), ReferenceEncoder(baskets)
    table = get_usages(compressor)
    assert max(map(len, table)) > 8
    assert max(sum(row.issuperset(itemset) for itemset in table) for row in reference.baskets) > 2 * 16
    assert table == {itemset: n for itemset, n in reference.count_usage(table).items() if len(itemset) > 1}
    assert compressor.table.bits == pytest.approx(reference.count_bits(table))


@pytest.mark.parametrize("seed", range(4))
def test_truncated_partner_lists_are_refilled(monkeypatch, seed):
    """Requeued unions must not be listed again, or the search would never end."""
    baskets = random_baskets(seed, 200, items=12, density=0.6)
    expected = compress_with_slim(baskets).table.bits
    monkeypatch.setattr("rulerank.commands.compress.slim._MAX_PARTNERS", 1)
    assert compress_with_slim(baskets).table.bits == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("size", [40, 300])
def test_long_shared_rows_become_one_itemset(size):
    shared = tuple(f"i{n:03}" for n in range(size))
    baskets = [[*shared, extra] for extra in "abc"]
    compressor = compress_with_slim(baskets)
    assert get_usages(compressor) == {shared: 3}
    assert compressor.table.bits == pytest.approx(ReferenceEncoder(baskets).count_bits({shared}))


def test_tied_items_list_different_partners():
    """If all listed the same ones, each accepted union would invalidate every list, in quadratic time."""
    items, max_partners = [f"i{n:03}" for n in range(200)], 4
    compressor = Compressor(transactions([items] * 3))
    unions = UnionEstimator(compressor.table.cover, 1, 0, max_partners)
    partners = [partner for entry in range(len(items)) for partner in unions.find_partners(entry)]
    assert len({gain for gain, _ in partners}) == 1
    assert Counter(other for _, other in partners) == dict.fromkeys(range(len(items)), max_partners)


def test_weights_count_as_repeated_rows():
    baskets, weights = random_baskets(1, 40), np.random.default_rng(1).integers(1, 9, 40)
    repeated = [basket for basket, weight in zip(baskets, weights, strict=True) for _ in range(weight)]
    assert get_usages(compress_with_slim(baskets, weights)) == get_usages(compress_with_slim(repeated)) != {}


def test_krimp_without_candidates():
    compressor = Compressor(transactions(TOY))
    run_krimp(compressor, RaggedArray.from_lists([]), np.zeros(0, np.int64))
    assert compressor.build_result().bits == compressor.standard_bits


@pytest.mark.parametrize("method", ["slim", "krimp"])
def test_output_counts_order_progress_and_k(method):
    path = SAMPLES / "baskets.csv"
    baskets = [line.split(",") for line in path.read_text().splitlines()]
    fractions = []
    token = progress_listener.set(
        lambda activity, fraction: activity.startswith("Compr") and fractions.append(fraction)
    )
    rows = compress(path, method=method, min_count=30).to_dicts()
    progress_listener.reset(token)
    assert (
        len(set(fractions)) > 3 and fractions == sorted(fractions) and 0 <= fractions[0] < fractions[-1] <= 1
    )
    assert all(row["count"] == naive.count(baskets, row["items"]) >= max(row["usage"], 30) for row in rows)
    assert all(a["bits_saved"] >= b["bits_saved"] - 1e-6 for a, b in combinations(rows, 2))
    assert len(compress(path, method=method, k=3)) == 3


@pytest.mark.parametrize("method", ["slim", "krimp"])
@pytest.mark.parametrize("baskets", [["a"] * 3, ["a", "b", "c"], ["ab"], ["ab", "a"]])
def test_incompressible_data_gives_no_itemsets(tmp_path, baskets, method):
    file = compress(write_baskets(tmp_path / "b.csv", baskets), method=method, layout="basket")
    assert len(file) == 0 and "frequent" in file.summary


def test_item_in_every_row_is_excluded(tmp_path):
    file = compress(write_baskets(tmp_path / "b.csv", [row + "z" for row in TOY]), layout="basket")
    assert naive.contents(file) == {("a", "b"): 5, ("d", "e"): 3}
    assert " z " in file.summary


def test_invalid_options_and_exceeded_limits_raise(monkeypatch):
    path = SAMPLES / "baskets.csv"
    for options in ({"method": "zip"}, {"k": 0}, {"min_support": 2}, {"min_support": 0.1, "min_count": 2}):
        with pytest.raises(UsageError):
            compress(path, **options)
    for limit, method, hint in [
        ("slim.MAX_ITEM_PAIRS", "slim", "pairs.*k=100"),
        ("krimp.MAX_ROW_VISITS", "krimp", "min_support.*method='slim'"),
        ("krimp.MAX_CANDIDATES", "krimp", "min_support.*method='slim'"),
    ]:
        monkeypatch.setattr(f"rulerank.commands.compress.{limit}", 10)
        with pytest.raises(LimitError, match=hint):
            compress(path, method=method, min_count=5)


def test_cli_output_is_deterministic_and_pipeable():
    actual = run("compress", SAMPLES / "titanic.csv")
    assert b"bits down to" in actual.stderr
    assert actual.stdout == run("compress", SAMPLES / "titanic.csv", "--threads", 1).stdout
    assert b"by bits_saved" in run("select-top-k", "-k", 3, input=actual.stdout).stderr


def test_sigint_stops_the_search(tmp_path):
    """The signal is sent when the search first reports progress."""
    data = write_baskets(tmp_path / "b.csv", random_baskets(0, 3000, items=60))
    script = (
        "import os, sys; from rulerank.commands.compress import code_table as compression\n"
        "from rulerank.cli.entry import run\n"
        f"compression.report_progress = lambda *_: os.kill(os.getpid(), {signal.SIGINT:d})\n"
        f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); run()"
    )
    command = [sys.executable, "-c", script, "compress", data, "-o", tmp_path / "out.parquet"]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 130
    assert list(tmp_path.iterdir()) == [data]


def test_unused_itemsets_do_not_reduce_bits_saved():
    baskets = ["abc"] * 20 + ["d"] * 10
    compressor = Compressor(transactions(baskets), prune=False)
    compressor.table.add_itemsets([[0, 1], [0, 1, 2]])
    assert get_usages(compressor) == {tuple("ab"): 0, tuple("abc"): 20}
    reference = ReferenceEncoder(baskets)
    assert compressor.build_result().bits_saved == pytest.approx(
        [reference.count_bits(set()) - reference.count_bits({tuple("abc")})]
    )
