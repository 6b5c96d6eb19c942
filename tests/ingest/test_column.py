import polars as pl
import pytest

from rulerank.ingest import column


@pytest.mark.parametrize("has_collisions", [False, True])
@pytest.mark.parametrize(
    "cells", [[], [None], ["b", None, "a", "b", ""], [7, -(2**63), None, 7], [*range(9)] * 2]
)
def test_hashed_codes_give_back_the_cells(monkeypatch, cells, has_collisions):
    monkeypatch.setattr(column, "_CHUNK_ROWS", 2)
    if has_collisions:
        compute_hash = pl.Series.hash
        monkeypatch.setattr(pl.Series, "hash", lambda series, seed: compute_hash(series, seed) * min(seed, 1))
    codes, values = column.encode_by_hash(pl.Series(cells))
    expected = [None if cell is None else str(cell) for cell in cells]
    assert [values[code] if code >= 0 else None for code in codes.tolist()] == expected
    assert sorted(values) == sorted(set(expected) - {None})
