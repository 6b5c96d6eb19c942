"""Files written by a release must open, whole, in every later release. Never regenerate them.

They were made from sample_data/, which they name by relative paths; `rulerank describe` tells how.
"""

import json
from pathlib import Path

import naive
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import rulerank

STORED = Path(__file__).parent
FORMATS = ["format_1", "format_2"]
RULE_FILES = sorted(str(path.relative_to(STORED)) for path in STORED.glob("*/*.parquet"))


@pytest.fixture(autouse=True)
def beside_the_sample_data(monkeypatch):
    monkeypatch.chdir(naive.SAMPLES.parent)


@pytest.mark.parametrize("name", RULE_FILES)
def test_files_open_whole_and_are_shown(name):
    path = STORED / name
    rules = rulerank.read_rules(path)
    assert_frame_equal(pl.DataFrame(rules), pl.read_parquet(path))
    assert rules.metadata == json.loads(pq.read_metadata(path).metadata[b"rulerank"])
    assert path.name in rulerank.report(path).html
    shown = naive.run("show", path)
    assert shown.returncode == 0
    # Each view names the items or the columns of the first row, as `column=value` or in words.
    first_row = rules.row(0, named=True)
    column = next(c for c in ("antecedent", "items", "group_by", "invariant", "prediction") if c in first_row)
    names = [first_row[column]] if isinstance(first_row[column], str) else first_row[column]
    assert all(name.partition("=")[0].split("<")[0].rstrip(">") in shown.stdout.decode() for name in names)


@pytest.mark.parametrize(
    "name", ["format_1/rules", "format_1/long_rules", "format_1/itemsets", "format_2/rules"]
)
def test_stored_options_still_read_the_source_to_the_same_result(name):
    old = rulerank.read_rules(STORED / f"{name}.parquet")
    new = rulerank.mine(old.metadata["source"]["path"], like=old)
    assert_frame_equal(pl.DataFrame(new), old.select(new.columns), check_row_order=False)


@pytest.mark.parametrize("version", FORMATS)
def test_a_rule_list_still_predicts(version):
    loans = pl.read_csv("sample_data/loans.csv")
    predictions = rulerank.apply_rules("sample_data/loans.csv", STORED / version / "rule_list.parquet")
    assert (predictions["prediction"] == loans["risk"]).mean() > 0.85  # always "good" would get 0.69


@pytest.mark.parametrize("version", FORMATS)
def test_a_model_still_ranks_by_the_learned_preferences(version):
    scored = rulerank.score(STORED / "format_1/rules.parquet", model=STORED / version / "model.json")
    best = rulerank.select_top_k(scored, k=10)
    assert best["lift"].min() > scored["lift"].median()  # its synthetic ratings follow lift


@pytest.mark.parametrize("name", ["invariants.parquet", "invariants.toml"])
def test_invariants_still_name_a_broken_row(name):
    sites = pl.read_csv("sample_data/sites.csv")
    other_region = sites.filter(pl.col("region") != sites["region"][0])["region"][0]
    assert not len(rulerank.check(STORED / "format_2" / name, data=sites))
    sites[0, "region"] = other_region
    assert rulerank.check(STORED / "format_2" / name, data=sites)["row"].to_list() == [1]


def test_list_of_piped_data_is_still_selected_without_the_rows():
    rules = rulerank.read_rules(STORED / "format_2/piped_rules.parquet")
    expected = rules.filter(pl.col("default_rank") > 0).sort("default_rank")["antecedent"].to_list()
    assert rulerank.select_top_k(rules)["antecedent"].to_list() == expected != []
