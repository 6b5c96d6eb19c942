import json

import naive
import numpy as np
import polars as pl
import pytest
from naive import run
from scipy.stats import fisher_exact

import rulerank
from rulerank import compare, mine, score
from rulerank.commands.compare.counting import count_period
from rulerank.commands.compare.pairing import pair_rows
from rulerank.errors import InputError
from rulerank.rulefile.schema import STORED_ITEMS
from rulerank.stats.contingency import ContingencyTables
from rulerank.stats.significance import compute_log_two_sided_fisher_p

BASKETS = [line.split(",") for line in (naive.SAMPLES / "baskets.csv").read_text().splitlines()]
FIRST, SECOND = BASKETS[:1500], BASKETS[1500:]
THRESHOLDS = {"min_count": 8, "min_confidence": 0.2}


def add_jam_to_cereal(baskets):
    return [
        [*basket, "jam"] if "cereal" in basket and row % 4 else basket for row, basket in enumerate(baskets)
    ]


def mine_periods(tmp_path, before, after, overwrite=False):
    old = mine(naive.write_baskets(tmp_path / "old.csv", before), **THRESHOLDS)
    return old, mine(naive.write_baskets(tmp_path / ("old.csv" if overwrite else "new.csv"), after), like=old)


def list_changes(result):
    return [row for row in result.to_dicts() if row["change"] != "untested"]


def get_items(row):
    return {*row["antecedent"], *row["consequent"]}


def test_thresholds_give_no_bounds_after_a_recount(tmp_path):
    """Toast is frequent in the old rows, so the item counts stored by `mine`, which lack it, must not be used."""
    toasted = [
        [*basket, "toast", "marmite"] if row % 5 == 0 else basket for row, basket in enumerate(BASKETS)
    ]
    mined = mine(naive.write_baskets(tmp_path / "first.csv", FIRST), **THRESHOLDS)
    old = score(mined, data=naive.write_baskets(tmp_path / "old.csv", toasted[:1500]))
    new = mine(naive.write_baskets(tmp_path / "old.csv", toasted[1500:]), like=mined)
    assert list_changes(compare(old, new)) == []


def test_two_sided_p_matches_scipy_and_the_worked_example():
    rng = np.random.default_rng(0)
    cells = np.hstack(
        [rng.integers(0, 6, (4, 200)), rng.integers(0, 300, (4, 100)), [[28], [12], [18], [32]]]
    )
    cells = cells[:, cells.sum(axis=0) > 0]
    actual = np.exp(compute_log_two_sided_fisher_p(ContingencyTables.from_cells(*cells)))
    assert actual == pytest.approx([fisher_exact(table.reshape(2, 2)).pvalue for table in cells.T], rel=1e-8)
    assert actual[-1] == pytest.approx(0.001596, abs=5e-7)


@pytest.mark.parametrize("overwrite", [False, True])
def test_halves_of_one_dataset_have_no_significant_change(tmp_path, overwrite):
    old, new = mine_periods(tmp_path, FIRST, SECOND, overwrite)
    assert len(naive.contents(old).keys() ^ naive.contents(new).keys()) > 100
    result = compare(old, new)
    assert not list_changes(result) and not result.metadata["stages"][-1]["changed"]
    assert (len(result) > 0) == overwrite


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("change", ["appeared", "vanished"])
def test_planted_change_is_reported_once(tmp_path, overwrite, change):
    data = [FIRST, add_jam_to_cereal(SECOND)][:: 1 if change == "appeared" else -1]
    (row,) = list_changes(compare(*mine_periods(tmp_path, *data, overwrite)))
    assert (row["change"], get_items(row)) == (change, {"cereal", "jam"})
    assert row["new_both"] == naive.count(data[1], get_items(row))
    true_before = naive.count(data[0], get_items(row))
    assert row["old_both"] >= true_before if row["upper_bound"] else row["old_both"] == true_before


def test_new_rule_on_items_absent_from_old_rules_is_detected(tmp_path):
    old = mine(naive.write_baskets(tmp_path / "data.csv", FIRST), min_count=8, min_confidence=0.5)
    assert not any(("cereal",) in rule for rule in naive.contents(old))
    new = mine(
        naive.write_baskets(tmp_path / "data.csv", [[*b, "jam"] if "cereal" in b else b for b in SECOND]),
        like=old,
    )
    assert get_items(list_changes(compare(old, new))[0]) == {"cereal", "jam"}


def test_a_rule_whose_bound_also_fits_uniform_growth_is_untested(tmp_path):
    def write_baskets(joint_count):
        baskets = [["coffee", "napkins"]] * joint_count + [["coffee"]] * (300 - joint_count)
        return naive.write_baskets(tmp_path / "data.csv", baskets + [["napkins"]] * 250 + [["a", "b"]] * 4450)

    # The old file bounds 20 by 150, and multiplying that by the growth of napkins gives over 210.
    old = mine(write_baskets(20), min_count=10, min_confidence=0.5)
    result = compare(old, mine(write_baskets(210), like=old))
    assert result.select("antecedent", "consequent", "change").rows() == [
        ([], ["napkins"], "commoner"),
        (["coffee"], ["napkins"], "untested"),
    ]


def test_a_rule_whose_itemset_is_in_another_old_rule_is_tested_by_its_exact_count(tmp_path):
    def write_baskets(joint_count):
        baskets = [["coffee", "napkins", "milk"]] * 12 + [["coffee", "napkins"]] * (joint_count - 12)
        baskets += [["coffee"]] * (300 - joint_count) + [["napkins"]] * 250 + [["milk"]] * 1000
        return naive.write_baskets(tmp_path / "data.csv", baskets + [["a", "b"]] * 3450)

    # The old file lacks coffee => napkins, but has coffee, napkins => milk.
    old = mine(write_baskets(20), min_count=10, min_confidence=0.5)
    change = list_changes(compare(old, mine(write_baskets(210), like=old)))[0]
    assert (get_items(change), change["change"]) == ({"coffee", "napkins"}, "appeared")
    assert (change["old_both"], change["upper_bound"]) == (20, False)


def add_new_pair(baskets):
    return [[*b, "matcha", "whisk"] if row % 11 == 0 else b for row, b in enumerate(baskets)]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_pair_of_new_items_is_one_change_and_its_bound_is_not_shown_as_a_count(tmp_path, overwrite):
    result = compare(*mine_periods(tmp_path, FIRST, add_new_pair(SECOND), overwrite))
    (row,) = list_changes(result)
    assert (row["change"], get_items(row), row["upper_bound"]) == ("appeared", {"matcha", "whisk"}, overwrite)
    assert (row["old_both"], row["old_antecedent"]) == ((7, None) if overwrite else (0, 0))
    result.save(tmp_path / "changes.parquet")
    for command in ("show", "report"):
        process = run(
            command,
            tmp_path / "changes.parquet",
            "-o",
            tmp_path / f"{command}.{'html' if command == 'report' else 'txt'}",
        )
        assert process.returncode == 0
    for name in ("show.txt", "report.html"):
        assert ("at most 7 of 1,500" in (tmp_path / name).read_text()) == overwrite


def test_an_item_in_every_basket_does_not_hide_a_new_pair(tmp_path):
    data = ([["bag", *basket] for basket in baskets] for baskets in (FIRST, add_new_pair(SECOND)))
    assert [get_items(row) for row in list_changes(compare(*mine_periods(tmp_path, *data)))] == [
        {"matcha", "whisk"}
    ]


def test_truncated_file_still_bounds_rare_items(tmp_path):
    old, new = mine_periods(tmp_path, FIRST, add_new_pair(SECOND), overwrite=True)
    assert [get_items(row) for row in list_changes(compare(old.with_rows(old.head(10)), new))] == [
        {"matcha", "whisk"}
    ]


def test_new_itemsets_are_detected_without_the_old_data(tmp_path):
    old = mine(naive.write_baskets(tmp_path / "a.csv", FIRST), itemsets="all", min_count=8)
    new = mine(naive.write_baskets(tmp_path / "a.csv", add_new_pair(SECOND)), like=old)
    assert [row["items"] for row in list_changes(compare(old, new))] == [["matcha"], ["whisk"]]


@pytest.mark.parametrize("extra_items", [0, STORED_ITEMS + 50])
def test_bounds_are_never_below_the_true_counts(tmp_path, extra_items):
    before = FIRST + [[f"x{n:04}"] for n in range(extra_items) for _ in range(9)]
    after = add_new_pair(SECOND) + [["x1049", "x1048"]] * 20
    old, new = map(naive.to_file, mine_periods(tmp_path, before, after, overwrite=True))
    assert len(old.meta.get_stage("mine").results["item_counts"]) == STORED_ITEMS or not extra_items
    pairs = pair_rows(old, new)
    bounded = count_period(old, new, pairs.old, pairs.sides, pairs.names, None)
    assert bounded.is_known.all() and not bounded.is_exact[1].all()
    rows_by_item = {name: {row for row, b in enumerate(before) if name in b} for name in pairs.names}
    for row in np.flatnonzero(~bounded.is_listed):
        antecedent, consequent = (
            set.intersection(*(rows_by_item[pairs.names[c]] for c in side[row])) for side in pairs.sides
        )
        for part, rows in enumerate((antecedent & consequent, antecedent, consequent)):
            actual = bounded.counts.columns[part][row]
            assert actual == len(rows) if bounded.is_exact[part, row] else actual >= len(rows)


def test_an_item_in_other_letter_case_is_not_new(tmp_path):
    old = mine(naive.write_baskets(tmp_path / "a.csv", FIRST), **THRESHOLDS)
    uppercased = [[item.replace("milk", "MILK") for item in basket] for basket in SECOND]
    assert not list_changes(
        compare(old, mine(naive.write_baskets(tmp_path / "a.csv", uppercased), **THRESHOLDS))
    )


def test_no_testable_rule_raises(tmp_path):
    with pytest.raises(InputError, match=r"missing.*old_data"):
        compare(*mine_periods(tmp_path, [["a"], ["b"]] * 20, SECOND, overwrite=True))


def test_rules_mined_from_frames_are_tested_on_them():
    frames = [pl.DataFrame({"items": baskets}) for baskets in (FIRST, add_new_pair(SECOND))]
    changes = rulerank.compare(*(rulerank.mine(frame, **THRESHOLDS) for frame in frames))
    assert changes.select("change", "old_both", "upper_bound").rows() == [("appeared", 0, False)]


def test_a_discontinued_item_is_one_change(tmp_path):
    without = [[item for item in basket if item != "milk"] or ["bag"] for basket in SECOND]
    (row,) = list_changes(compare(*mine_periods(tmp_path, FIRST, without)))
    assert row["change"] == "vanished" and "milk" in get_items(row) and row["similar"] > 0


def test_confidence_changes_are_strengthened_or_weakened(tmp_path):
    def baskets(both):
        return [["a", "b"]] * both + [["a"]] * (400 - both) + [["b"]] * (2000 - both) + [["c"]] * both

    for counts, change in (((200, 300), "strengthened"), ((300, 200), "weakened")):
        (row,) = list_changes(compare(*mine_periods(tmp_path, *map(baskets, counts))))
        assert (row["antecedent"], row["change"], row["old_both"], row["new_both"]) == (
            ["a"],
            change,
            *counts,
        )
    assert not list_changes(compare(*mine_periods(tmp_path, baskets(200), baskets(300)), min_change=0.3))


def test_drifting_bins_are_not_a_change(tmp_path):
    files = []
    for seed in (1, 2):
        rng = np.random.default_rng(seed)
        age = rng.uniform(18, 90, 3000).round(1)
        table = {"age": age, "plan": np.where(rng.random(3000) < age / 100, "plus", "basic")}
        pl.DataFrame(table).write_csv(tmp_path / f"{seed}.csv")
        files.append(mine(tmp_path / f"{seed}.csv", bins=[f"age={2 + 2 * seed}"]))
    assert len(compare(*files)) == 0


def test_moved_sources_are_hash_checked(tmp_path):
    old, new = mine_periods(tmp_path, FIRST, SECOND)
    (tmp_path / "old.csv").rename(tmp_path / "moved.csv")
    assert len(compare(old, new, old_data=tmp_path / "moved.csv")) == 0
    with pytest.raises(InputError, match=r"^old_data"):
        compare(old, new, old_data=tmp_path / "new.csv")


def test_itemsets_are_compared_by_support(tmp_path):
    paths = [
        naive.write_baskets(tmp_path / f"{n}.csv", b)
        for n, b in enumerate([FIRST, add_jam_to_cereal(SECOND)])
    ]
    changes = list_changes(compare(*(mine(path, itemsets="all", min_count=8) for path in paths)))
    assert changes and all("jam" in row["items"] for row in changes)


def test_exact_finds_every_difference(tmp_path):
    old = mine(naive.write_baskets(tmp_path / "a.csv", naive.TOY), min_count=2)
    new = mine(naive.write_baskets(tmp_path / "b.csv", [*naive.TOY[:5], *naive.TOY[6:], "df"]), min_count=2)
    before, after = naive.contents(old), naive.contents(new)
    expected = dict.fromkeys(before.keys() - after.keys(), "removed")
    expected |= dict.fromkeys(after.keys() - before.keys(), "added")
    expected |= {rule: "changed" for rule in before.keys() & after.keys() if before[rule] != after[rule]}
    result = compare(old, new, exact=True)
    assert dict(zip(naive.contents(result), result["change"].to_numpy(), strict=True)) == expected
    assert len(set(expected.values())) == 3


def test_exact_details_stay_with_their_rules_across_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr("rulerank.rulefile.file.ROWS_PER_GROUP", 4)
    file = naive.to_file(mine(naive.write_baskets(tmp_path / "a.csv", naive.TOY), min_count=2))
    rows = np.arange(len(file))
    old = file.with_columns({"x": rows, "y": rows})
    new = file.with_columns({"x": rows + (rows % 2 == 0), "y": rows + (rows % 3 == 0)}).take(rows[::-1])
    expected = [
        "; ".join(f"{name} {n} -> {n + 1}" for name, step in (("x", 2), ("y", 3)) if n % step == 0)
        for n in rows[::-1]
    ]
    assert len(new.parts) > 2
    assert list(compare(old, new, exact=True)["detail"]) == list(filter(None, expected))


def test_exact_tolerance_order_and_columns(tmp_path):
    file = mine(naive.write_baskets(tmp_path / "a.csv", naive.TOY), min_count=2)
    perturbed = file.with_rows(file.with_columns(lift=file["lift"] * (1 + 1e-7)))

    def has_changed(other, **options):
        return compare(file, other, exact=True, **options).metadata["stages"][-1]["changed"]

    assert has_changed(perturbed) and not has_changed(perturbed, tolerance=1e-6)
    assert not has_changed(file.with_rows(file.reverse()))
    assert has_changed(score(file, measure="phi"))


def test_exit_statuses_and_summaries(tmp_path):
    for name, baskets in (("a", FIRST), ("b", SECOND), ("c", add_jam_to_cereal(SECOND))):
        naive.write_baskets(tmp_path / f"{name}.csv", baskets)
        run("mine", f"{name}.csv", "--min-count", 8, "--min-confidence", 0.4, "-o", name, cwd=tmp_path)

    def run_compare(*arguments):
        process = run("compare", *arguments, cwd=tmp_path)
        return process.returncode, process.stdout.decode(errors="replace"), process.stderr.decode()

    assert [run_compare("a", *rest)[0] for rest in (["b", "--fail-on-change"], ["c"], ["a", "--exact"])] == [
        0,
        0,
        0,
    ]
    status, _, messages = run_compare("a", "c", "--fail-on-change", "-o", "changes.parquet")
    assert status == 3 and "appeared: cereal => jam" in messages
    assert (
        "Appeared: given cereal, the share with jam"
        in run("show", tmp_path / "changes.parquet").stdout.decode()
    )
    assert json.loads(run_compare("a", "c", "--format", "json")[1])["summary"] == {"appeared": 1}
    assert run_compare("a", "c", "--format", "markdown")[1].startswith("### Rules changed")
    status, diff, _ = run_compare("a", "b", "--exact")
    assert status == 3 and diff.startswith("- ") and len(diff.splitlines()) == 21


@pytest.mark.parametrize(("new_pair_count", "status"), [(1, 0), (2, 0), (3, 3)])
def test_untested_share_is_reported_and_a_majority_fails_the_check(tmp_path, new_pair_count, status):
    """Two pairs are in both files. The others were just below --min-count in the deleted old data."""
    common = [["a", "b"], ["c", "d"]] * 100
    rare = [[f"x{index}", f"y{index}"] for index in range(new_pair_count)]
    for name, repeat_count in (("old", 7), ("new", 8)):
        path = naive.write_baskets(tmp_path / f"{name}.csv", common + rare * repeat_count)
        mine(path, layout="basket", **THRESHOLDS).save(tmp_path / name)
    (tmp_path / "old.csv").rename(tmp_path / "moved.csv")
    untested_count, total = 2 * new_pair_count, 4 + 2 * new_pair_count
    share = f"{untested_count} of {total} ({untested_count / total:.0%}) untested"

    def run_compare(*options):
        return run("compare", "old", "new", *options, cwd=tmp_path)

    gate = run_compare("--fail-on-change", "--quiet", "--format", "markdown")
    assert gate.returncode == status
    assert share in gate.stderr.decode() and b"--old-data" in gate.stderr
    assert share in gate.stdout.decode().replace("\\", "") and b"unchanged" not in gate.stdout
    ungated = run_compare("--format", "json")
    record = json.loads(ungated.stdout)
    assert ungated.returncode == 0 and share in ungated.stderr.decode()
    assert (record["untested_share"], record["inconclusive"]) == (untested_count / total, status == 3)
    assert share in rulerank.report(compare(tmp_path / "old", tmp_path / "new")).html
    complete = run_compare("--fail-on-change", "--quiet", "--format", "markdown", "--old-data", "moved.csv")
    assert (complete.returncode, complete.stderr) == (0, b"")
    assert complete.stdout.startswith(b"### Rules unchanged")
