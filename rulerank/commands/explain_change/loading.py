"""Both periods as one table."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rulerank.diagnostics import DataRead, DropReason
from rulerank.errors import InputError, UsageError, format_choices_hint
from rulerank.inputs.row_selection import parse_conditions, replace_conditions
from rulerank.inputs.rules import Input, is_stream, open_data
from rulerank.model.conditions import match_name, resolve_columns
from rulerank.model.dataset import Attribute, Dataset
from rulerank.model.ragged import Floats, Ints, Mask, RaggedArray
from rulerank.model.read_options import ReadOptions, normalize_options
from rulerank.model.row_arrays import concatenate_rows, look_up, map_rows, persist
from rulerank.model.transactions import Transactions
from rulerank.render.phrases import join_first

_PERIOD_WORDS = "old before previous last pre baseline new after current this post"
_MONTH_PREFIXES = "jan feb mar apr may jun jul aug sep oct nov dec"
_YEAR_FIRST_PATTERN = r"\D*(\d{4}\D.*|\d+)"  # 2024-03, 2024 Q1, week 7


class Periods(NamedTuple):
    dataset: Dataset
    is_old: Mask  # a row may be in neither period
    is_new: Mask
    labels: Sequence[str] = ("old", "new")
    column: str | None = None  # that names the period
    notes: Sequence[str] = ()


def load_two_selections(
    sources: tuple[Input, Input | None],
    conditions: Sequence[str | Sequence[str] | None],
    target: str,
    reading: ReadOptions,
) -> Periods:
    """The new period is read like the old one, and from the same source unless it has its own."""
    old_data, new_data = sources[0], sources[sources[1] is not None]
    paths = [os.fspath(data) for data in (old_data, new_data) if isinstance(data, str | os.PathLike)]
    if len(paths) == 2 and paths[0] == paths[1] and is_stream(paths[0]):
        raise UsageError("A pipe can be read only once. Save the data, or use --period-column.")
    old_where, new_where = (parse_conditions(reading.get("where")) + parse_conditions(c) for c in conditions)
    column = _get_column_name(target)
    old = open_data(old_data, reading | {"where": old_where}, target=column, table_columns=())
    new = open_data(new_data, {"where": new_where}, like=replace_conditions(old.source, []), table_columns=())
    old, new = old.with_row_arrays(), new.with_row_arrays()
    if any(conditions):
        old, new = _omit_unselected_counts(old), _omit_unselected_counts(new)
    missing = [name for name in old.columns if name not in new.columns]
    if match_name(column, missing) is not None:
        raise InputError(f"The new data has no values in the target column {column!r}. Check the export.")
    notes = [f"left out {', '.join(missing)}, which the new data lacks"] if missing else []
    notes += [f"in the old data, {dropped.format_message()}" for dropped in old.dropped]
    is_new = persist(_concatenate(old.transactions.fill_rows(False), new.transactions.fill_rows(True)))
    return Periods(_concatenate_tables(old, new), ~is_new, is_new, notes=notes)


def load_by_period_column(
    data: Input, name: str, values: tuple[str | None, str | None], target: str, reading: ReadOptions
) -> Periods:
    bins = normalize_options(reading).get("bins", [])
    if match_name(name, [spec.rpartition("=")[0] for spec in bins]) is None:
        bins = [*bins, f"{name}=category"]
    dataset = open_data(
        data, reading | {"bins": bins}, target=_get_column_name(target), table_columns=[name]
    ).with_row_arrays()
    (column,) = resolve_columns([name], dataset, "--period-column")
    if match_name(_get_column_name(target), [column]) is not None:
        raise UsageError(f"--period-column and --target both name {column!r}. Choose another column for one.")
    codes, items = dataset.columns[column]
    labels = [item[len(column) + 1 :] for item in items]
    old, new = _choose_periods(column, labels, values)
    return Periods(dataset, codes == old, codes == new, (items[old], items[new]), column)


def _omit_unselected_counts(dataset: Dataset) -> Dataset:
    """Rows outside one period are not lost, as most are in the other."""
    unselected = [dropped for dropped in dataset.dropped if dropped.cause.reason is DropReason.WHERE]
    return replace(dataset, diagnostics=tuple(d for d in dataset.diagnostics if d not in unselected))


def _get_column_name(target: str) -> str:
    """The reader gets only the target's column, because its value may be absent from one period."""
    return target.partition("=")[0]


def _choose_periods(column: str, labels: list[str], values: tuple[str | None, str | None]) -> tuple[int, int]:
    """Return the indices in `labels` of the old and new period."""
    old, new = (None if value is None else _find_label(column, labels, str(value)) for value in values)
    if len(labels) < 2:
        raise InputError(f"--period-column {column!r} has fewer than two values. Choose another column.")
    if len(labels) == 2 and (old is None) != (new is None):
        old, new = (old, 1 - old) if old is not None else (1 - (new or 0), new)
    if old is None or new is None:
        order = _sort_periods(column, labels)
        position = order.index(new) if new is not None else len(order) - 1
        if not position:
            raise InputError(f"No {column} precedes {labels[order[0]]!r}. Give --old-period.")
        old, new = order[position - 1] if old is None else old, order[position]
    if old == new:
        raise UsageError(f"Both periods are {labels[old]!r}. Give different --old-period and --new-period.")
    return old, new


def _find_label(column: str, labels: list[str], value: str) -> int:
    if (label := match_name(value, labels)) is None:
        raise InputError(
            f"--period-column {column!r} has no value {value!r}. {format_choices_hint(value, labels)}"
        )
    return labels.index(label)


def _sort_periods(column: str, labels: list[str]) -> list[int]:
    """Return the indices of `labels` in order of time, if their text leaves no doubt about it."""
    texts, keys = [label.lower() for label in labels], None
    words, months = _PERIOD_WORDS.split(), _MONTH_PREFIXES.split()
    if set(texts) <= set(words):
        keys = [[words.index(text)] for text in texts]
    elif all(text.isalpha() and text[:3] in months for text in texts):
        keys = [[months.index(text[:3])] for text in texts]
        keys = None if len(keys) < len(months) and [0] in keys and [11] in keys else keys  # two years
    elif len({re.sub(r"\d+", "0", text) for text in texts}) == 1 and re.fullmatch(
        _YEAR_FIRST_PATTERN, texts[0]
    ):
        keys = [list(map(int, re.findall(r"\d+", text))) for text in texts]
    if keys is None:
        raise UsageError(
            f"The order of the periods in {column!r} is unknown ({join_first(labels, 6)}). "
            "Give --old-period and --new-period."
        )
    return sorted(range(len(labels)), key=keys.__getitem__)


def _concatenate_tables(old: Dataset, new: Dataset) -> Dataset:
    """Return the rows of both, in the columns that both have. No entity spans the two."""
    columns = {
        name: _concatenate_attributes(attribute, new.columns[name])
        for name, attribute in old.columns.items()
        if name in new.columns
    }
    transactions = _concatenate_transactions(old.transactions, new.transactions)
    return replace(
        new,
        transactions=transactions,
        diagnostics=tuple(d for d in new.diagnostics if not isinstance(d, DataRead)),
        columns=columns,
        number_readers={
            name: partial(_concatenate_numbers, read, new.number_readers[name])
            for name, read in old.number_readers.items()
            if name in new.number_readers
        },
        date_parts={
            name: part._replace(
                read_numbers=partial(
                    _concatenate_numbers, part.read_numbers, new.date_parts[name].read_numbers
                )
            )
            for name, part in old.date_parts.items()
            if name in new.date_parts
        },
        evaluate=None,
        find_row_indices=None,
    )


def _concatenate(*arrays: Any) -> Any:
    return concatenate_rows(arrays, np.concatenate)


def _concatenate_numbers(*readers: Callable[[], Floats]) -> Floats:
    return _concatenate(*(read() for read in readers))


def _map_names(names: list[str], merged: list[str]) -> Ints:
    """Return the index in `merged` of each name, and a last entry that maps -1 to itself."""
    indices = {name: index for index, name in enumerate(merged)}
    return np.array([*map(indices.__getitem__, names), -1], np.int32)


def _concatenate_attributes(*parts: Attribute) -> Attribute:
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    return Attribute(_concatenate(*(look_up(_map_names(p.names, names), p.codes) for p in parts)), names)


def _concatenate_transactions(old: Transactions, new: Transactions) -> Transactions:
    names, weights, entities = sorted({*old.names, *new.names}), None, None
    parts = [map_rows(RaggedArray.recode, data.rows, _map_names(data.names, names)) for data in (old, new)]
    rows = persist(concatenate_rows(parts, RaggedArray.concatenate))
    if old.weights is not None or new.weights is not None:
        weights = _concatenate(*(d.fill_rows(1) if d.weights is None else d.weights for d in (old, new)))
    if old.entities is not None and new.entities is not None:
        entities = _concatenate(old.entities, new.entities + old.entities.max() + 1)
    return Transactions(rows, names, weights, old.attributes | new.attributes, entities=entities)
