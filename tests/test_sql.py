"""NaN is null at every depth of an SQL expression."""

import math

import polars as pl
import pytest

from rulerank.sql import parse_sql, replace_nan_with_null

# a / b is 0/0, 2 and null.
FRAME = pl.DataFrame({"a": [0.0, 4.0, None], "b": [0.0, 2.0, 1.0], "c": [math.nan, 1.0, 3.0], "n": [1, 1, 2]})


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("a / b", [None, 2, None]),
        ("c > 0", [None, True, True]),
        ("NOT (a / b < 1)", [None, True, None]),
        ("CASE WHEN ln(b - 1.5) < 0 THEN 1 WHEN sqrt(b - 1.5) > 0 THEN 2 ELSE 3 END", [3, 1, 3]),
        ("CASE WHEN b < 1 THEN a / b ELSE 0 END > 1", [None, False, False]),
        ("a / b NOT BETWEEN 0 AND 1", [None, True, None]),
        ("COALESCE(a / b, -1)", [-1, 2, -1]),
        ("GREATEST(a / b, 1) > 1", [False, True, False]),
        ("LEAST(a / b, 5)", [5, 2, 5]),
        ("a / b NOT IN (1, 3)", [None, True, None]),
        ("a / b IN (c, 2)", [None, True, None]),
        ("CAST(a / b AS INTEGER)", [None, 2, None]),
        ("CAST(a / b AS TEXT) IS NULL", [True, False, True]),
        ("CAST(a / b > 1 AS INTEGER) + 1", [None, 2, None]),
        ("CAST('NaN' AS DOUBLE) > b", [None, None, None]),
        ("pow(a / b, 0)", [None, 1, None]),
        ("b < 1e999", [True, True, True]),
        ("avg(c)", [2, 2, 2]),
        ("max(a / b) + b", [2, 4, 3]),
        ("avg(c) OVER (PARTITION BY n)", [1, 1, 3]),
        ("n + 1", [2, 2, 3]),
        pytest.param(" + ".join(["a / b"] * 60), [None, 120, None], id="long sum"),
        pytest.param(" OR ".join(f"a / b > {n}" for n in range(300)), [None, True, None], id="long OR"),
    ],
)
def test_nan_is_null(sql, expected):
    expression = replace_nan_with_null(parse_sql(sql), FRAME.schema)
    assert FRAME.with_columns(result=expression)["result"].to_list() == expected
