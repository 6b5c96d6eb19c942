"""Parsing the user's SQL expressions, over data or over rules."""

import io
import math
import re
from collections.abc import Iterator
from operator import ge, gt, le, lt
from typing import Any

import msgspec
import polars as pl

from rulerank.errors import UsageError

SQL_HINT = (
    "Write SQL, as in: pow(x, 2) > 1 AND country = 'UK'. Text goes in single quotes. A column's name goes in "
    "double quotes if it has spaces or signs, or is a word of SQL."
)
# The variants of a serialized polars expression that can introduce NaN. The others only pass values on.
_NAN_SOURCES = frozenset({"Column", "Function", "BinaryExpr", "Cast", "Agg"})

type _Node = dict[str, Any]  # a serialized expression: {variant: fields}


def parse_sql(text: str) -> pl.Expr:
    if not text.strip():
        raise UsageError(
            "Cannot evaluate an empty expression. Name a column or write SQL, or drop the option."
        )
    try:
        expression = pl.sql_expr(f"({text}\n)")  # without brackets, a stray word would be an alias
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"Cannot evaluate {text!r} ({format_error_cause(error)}). {SQL_HINT}") from error
    if expression.meta.has_multiple_outputs():
        raise UsageError(f"Cannot evaluate {text!r}, which expands to several columns. Name each of them.")
    if _has_chain(expression):
        raise UsageError(
            f"Cannot evaluate {text!r}, as SQL has no chains of comparisons. "
            "For 1 < x < 2, write x > 1 AND x < 2."
        )
    return expression


def replace_nan_with_null(expression: pl.Expr, schema: pl.Schema) -> pl.Expr:
    """Return `expression` with NaN replaced by null in every float subexpression, at any depth.

    polars orders NaN above every number, so 0/0 would otherwise pass `> 1`. It has no API to replace
    a node's inputs, so this rewrites the serialized tree. Raises PolarsError if `schema` does not fit.
    """
    frame = pl.LazyFrame(schema=schema)
    tree = _serialize(expression)
    float_nodes = [node for node in _find_nan_sources(tree) if _is_float(_deserialize(node), frame)]
    # Unlike fill_nan, replace references its input once, so the tree does not grow exponentially.
    wrapper = _serialize(pl.col("input").replace(math.nan, None))["Function"]
    for node in float_nodes:
        inputs = [dict([node.popitem()]), *wrapper["input"][1:]]
        node["Function"] = wrapper | {"input": inputs}
    return _deserialize(tree) if float_nodes else expression


def _serialize(expression: pl.Expr) -> _Node:
    return msgspec.msgpack.decode(expression.meta.serialize())


def _deserialize(node: _Node) -> pl.Expr:
    return pl.Expr.deserialize(io.BytesIO(msgspec.msgpack.encode(node)))


def _find_nan_sources(tree: _Node) -> Iterator[_Node]:
    stack: list[Any] = [tree]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += value
        elif isinstance(value, dict):
            stack += value.values()
            # Resolving the type of each link in a long AND/OR chain would take quadratic time.
            is_logical = value.get("BinaryExpr", {}).get("op") in ("And", "Or")
            if len(value) == 1 and not _NAN_SOURCES.isdisjoint(value) and not is_logical:
                yield value


def _is_float(expression: pl.Expr, frame: pl.LazyFrame) -> bool:
    return frame.select(expression).collect_schema().dtypes()[0].is_float()


def format_error_cause(error: Exception) -> str:
    cause = re.sub(r"^sql parser error: ", "", str(error).partition("\n")[0])[:200].rstrip(". ")
    return "its syntax is wrong" if cause.startswith("unable to parse") else cause


def _has_chain(expression: pl.Expr) -> bool:
    """Polars reads 1 < x < 2 as (1 < x) < 2, which is always true."""
    stack = [expression]
    while stack:
        inputs = (part := stack.pop()).meta.pop()
        if _is_ordering(part) and any(map(_is_ordering, inputs)):
            return True
        stack += inputs
    return False


def _is_ordering(expression: pl.Expr) -> bool:
    inputs = expression.meta.pop()[::-1]
    return len(inputs) == 2 and any(expression.meta.eq(compare(*inputs)) for compare in (lt, le, gt, ge))
