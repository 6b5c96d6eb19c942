import numpy as np
import polars as pl
import pytest

from rulerank import describe


def test_itemsets_of_large_dense_data_are_estimated_from_a_sample(monkeypatch):
    monkeypatch.setattr("rulerank.search.budget.ITEMSET_BUDGET", 500)
    data = pl.DataFrame(np.random.default_rng(0).random((20_000, 12)) < 0.4)
    exact = describe(data)
    monkeypatch.setattr("rulerank.commands.describe.data._MAX_ITEM_PAIRS", 1000)
    sampled = describe(data)
    assert (exact["itemsets_sample_rows"], sampled["itemsets_sample_rows"]) == (None, 4000)
    assert sampled["itemsets"][-1] == exact["itemsets"][-1]
    assert sampled["itemsets"][:-1] == [pytest.approx(row, rel=0.05) for row in exact["itemsets"][:-1]]
    # A small result reaches low supports, at which a sample is unreliable.
    assert describe(data[:, :5])["itemsets_sample_rows"] is None
