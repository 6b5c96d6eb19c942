"""Conditions on data: parsing, implication, evaluation, and resolution of column and item names.

A condition is an item (`milk`, `sex=female`, `age=[25,40)`), its negation (`!milk`), or a comparison
(`sex!=male`, `age>=40`). `items` defines the spelling of an item, and `rule_syntax` that of a rule.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from rulerank.errors import InputError, format_choices_hint
from rulerank.model.date_parts import DatePartReader
from rulerank.model.items import (
    Interval,
    escape_item,
    fold_name,
    format_value_item,
    get_negated_item,
    split_item,
)
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Codes, Floats, Mask
from rulerank.model.rule_syntax import parse_items
from rulerank.model.transactions import Transactions

OPERATOR_PATTERN = "[<>!=]=|[<>=≥≤≠]"
_OPERATOR_ALIASES = {"==": "=", "≥": ">=", "≤": "<=", "≠": "!="}


class ConditionSource(Protocol):
    """The part of `Dataset` that conditions read. `Dataset` imports this module."""

    @property
    def transactions(self) -> Transactions: ...
    @property
    def source(self) -> SourceRecord: ...
    @property
    def columns(self) -> Mapping[str, tuple[Codes, list[str]]]: ...
    @property
    def number_readers(self) -> Collection[str]: ...
    @property
    def numbers(self) -> Mapping[str, Floats]: ...
    @property
    def date_parts(self) -> Mapping[str, DatePartReader]: ...


class Comparison(NamedTuple):
    """A condition on a column: `sex=female`, `sex!=male`, `age>=40` or `age=[25,40)`."""

    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str, columns: Iterable[str]) -> Comparison | None:
        """Return None unless `text` starts with one of `columns`, whose names may contain operators."""
        columns_by_key = {fold_name(escape_item(column)): column for column in columns}
        for match in reversed(list(re.finditer(OPERATOR_PATTERN, text))):
            if (column := columns_by_key.get(fold_name(text[: match.start()]))) is not None:
                return cls(column, _OPERATOR_ALIASES.get(match[0], match[0]), text[match.end() :].strip())
        return None

    @property
    def interval(self) -> Interval | None:
        """The numbers that satisfy the comparison; None unless they form a non-empty interval."""
        if self.operator == "=":
            interval = parse_interval(self.value)
            if interval is None or interval.low < interval.high:
                return interval
            return interval if interval == (interval.high, interval.low, True, True) else None
        point = Interval.parse_point(self.value)
        if point is None or self.operator == "!=":
            return None
        if self.operator[0] == ">":
            return Interval(point.low, math.inf, self.operator == ">=", False)
        return Interval(-math.inf, point.low, False, self.operator == "<=")


def parse_interval(value: str) -> Interval | None:
    """Parse `[25,40)`, or a number as the interval that contains only that number."""
    return Interval.parse(value) or Interval.parse_point(value)


def parse_item_interval(item: str, column: str) -> Interval | None:
    """Return the interval in `column=value` or `!column=value`; None if the value is not numeric."""
    return parse_interval((get_negated_item(item) or item)[len(format_value_item(column, "")) :])


def format_interval_item(column: str, interval: Interval) -> str:
    return format_value_item(column, str(interval))


def is_subinterval(inner: Interval, outer: Interval) -> bool:
    """Whether `inner` implies `outer`. An unbounded side contains its infinity."""
    contains_low = outer.includes_low or not inner.includes_low or outer.low == -math.inf
    contains_high = outer.includes_high or not inner.includes_high or outer.high == math.inf
    return (inner.low > outer.low or (inner.low == outer.low and contains_low)) and (
        inner.high < outer.high or (inner.high == outer.high and contains_high)
    )


def are_disjoint(first: Interval, second: Interval) -> bool:
    return any(
        lower.high < upper.low
        or (lower.high == upper.low and not (lower.includes_high and upper.includes_low))
        for lower, upper in ((first, second), (second, first))
    )


def get_attributes(items: Iterable[str], column_by_item: Mapping[str, str]) -> list[str]:
    """Return the attribute that each item tests: its column, else the item without its negation."""
    pairs = ((item, get_negated_item(item) or item) for item in items)
    return [column_by_item.get(item) or column_by_item.get(positive, positive) for item, positive in pairs]


def evaluate_items(
    dataset: ConditionSource, items: Iterable[str]
) -> Iterator[tuple[Mask | None, str | None]]:
    """Yield, for each item, the rows that satisfy it (None if it is unknown) and the column that it tests.

    Items may be negations, or intervals that are not bins. A missing value satisfies neither an item nor
    its negation.
    """
    data = dataset.transactions
    folded_names = () if dataset.source.is_case_sensitive else map(fold_name, data.names)
    codes_by_key = {key: code for code, key in enumerate(folded_names)}
    column_names = [*dataset.date_parts, *dataset.number_readers, *dataset.columns]
    for item in items:
        positive = get_negated_item(item) or item
        column, value = split_item(positive, column_names) or (None, "")
        code = data.codes.get(positive, codes_by_key.get(fold_name(positive)))
        rows, known_rows = None, None
        if code is not None:
            rows = data.mark_item_rows(code)
        elif column is not None and column in dataset.number_readers and (interval := parse_interval(value)):
            rows, known_rows = interval.contains(dataset.numbers[column]), ~np.isnan(dataset.numbers[column])
        elif column is not None and column in dataset.date_parts and (interval := parse_interval(value)):
            numbers = dataset.date_parts[column].read_numbers()
            rows, known_rows = interval.contains(numbers), ~np.isnan(numbers)
        if positive == item:
            yield rows, column
            continue
        if known_rows is None and column is not None and column in dataset.columns:
            codes, names = dataset.columns[column]
            # A presence-only column is not an attribute: its empty cells mean false, not missing.
            known_rows = (codes >= 0) | bool({*names} - data.attributes.keys())
        elif known_rows is None:  # a column that the table lacks is missing in every row
            known_rows = data.fill_rows(code is not None or not dataset.columns)
        yield known_rows if rows is None else known_rows & ~rows, column


def match_name(name: str, names: Collection[str]) -> str | None:
    """Return `name` if it is in `names`, else the first that differs only in case, padding or Unicode form."""
    if name in names:
        return name
    key = fold_name(name)
    return next((candidate for candidate in names if fold_name(candidate) == key), None)


def resolve_item(name: str, items: Collection[str], option: str) -> str:
    """Return the member of `items` that `name`, a value of the flag `option`, refers to."""
    if (item := match_name(name, items)) is None:
        raise InputError(f"The data has no item {name!r} for {option}. {format_choices_hint(name, items)}")
    return item


def resolve_column(
    name: str, dataset: ConditionSource, option: str = "", extra_columns: Iterable[str] = ()
) -> str:
    """Return the column that `name`, a value of the flag `option`, refers to.

    `extra_columns` are accepted although they have no items.
    """
    columns = [*dataset.columns, *extra_columns]
    if (column := match_name(name, columns)) is not None:
        return column
    context = f" for {option}" if option else ""
    if (column := match_name(name, dataset.source.left_out)) is not None:
        raise InputError(
            f"The column {column!r}{context} was left out ({dataset.source.left_out[column]}). "
            f"Keep it with --bins {column}=category."
        )
    hint = format_choices_hint(name, columns) if columns else "It was not read as a table."
    raise InputError(f"The data has no column {name!r}{context}. {hint}")


def resolve_columns(texts: str | Sequence[str], dataset: ConditionSource, option: str) -> list[str]:
    """Resolve each text as a column name or, failing that, as a comma-separated list of them."""
    column_keys = set(map(fold_name, dataset.columns))
    return [
        resolve_column(name, dataset, option)
        for text in ([texts] if isinstance(texts, str) else texts)
        for name in ([text] if fold_name(text) in column_keys else parse_items(text.strip(", ")))
    ]
