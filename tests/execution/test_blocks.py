"""Rules taken a block at a time give what they give at once."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from stages import filter, mine, score, select_top_k

from rulerank.execution.resources import using_resources
from rulerank.ranking import blocks


def rows(seed):
    rng = np.random.default_rng(seed)
    causes = rng.random((1500, 6)) < 0.3
    return pl.DataFrame((np.tile(causes, 3) ^ (rng.random((1500, 18)) < 0.1)), list("abcdefghijklmnopqr"))


@pytest.mark.parametrize(
    "stage",
    [
        select_top_k,
        lambda rules: select_top_k(rules, k=3),
        lambda rules: select_top_k(rules, by="confidence", k=150),
        lambda rules: select_top_k(rules, by="fisher_p_holm"),
        lambda rules: select_top_k(rules, by="lift", diverse="support", k=90),
        lambda rules: select_top_k(rules, by="support", diverse="attribute"),
        lambda rules: select_top_k(select_top_k(rules, by="support", k=4000)),
        lambda rules: filter(rules, productive=True, significant=True),
        lambda rules: score(rules, data=rows(1)),
    ],
)
def test_blocks_match_in_memory_result(stage, monkeypatch):
    monkeypatch.setattr(blocks, "_INITIAL_BATCH_SIZE", 23)  # so that it takes several
    whole = replace(mine(rows(0), min_count=45), rows=rows(0))
    table = whole.table()
    rules = replace(whole, parts=[table.slice(index, 1000).select for index in range(0, len(table), 1000)])
    expected = stage(whole)
    with using_resources("3MB"):
        assert len(rules.split_into_blocks()) > 2
        actual = stage(rules)
        assert actual.table().to_pylist() == expected.table().to_pylist() != []
        assert (actual.meta, actual.notes) == (expected.meta, expected.notes)
