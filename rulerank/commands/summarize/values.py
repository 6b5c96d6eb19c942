"""The columns that form a table's groups, and the amount that each row adds to its group."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rulerank.errors import InputError, UsageError
from rulerank.model.conditions import resolve_columns
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats
lazy from rulerank.sql import parse_sql

_MAX_MAGNITUDE = 1e100


def list_value_columns(value: str | None) -> list[str]:
    """Return the column names that `value` may refer to. Its errors are reported after the table is read."""
    if not value:
        return []
    with suppress(UsageError):
        return [value, *parse_sql(value).meta.root_names()]
    return [value]


def compute_amounts(dataset: Dataset, value: str | None) -> tuple[Floats, list[str], list[str]]:
    """Return the weighted amount of each row, the columns that `value` uses, and notes."""
    data = dataset.transactions
    weights = data.fill_rows(1.0) if data.weights is None else data.weights.astype(np.float64)
    if value is None:
        return weights, [], []
    values, columns = evaluate_values(dataset, value, "--value")
    note = f"added up {value}"
    if missing_count := np.count_nonzero(np.isnan(values)):
        note += f" ({missing_count:,} missing)"
    return weights * np.nan_to_num(values), columns, [note]


def evaluate_values(dataset: Dataset, expression: str, flag: str) -> tuple[Floats, list[str]]:
    """Return the value of each row, with NaN for none, and the columns that `expression` uses."""
    if dataset.evaluate is None:
        raise ValueError("the dataset has no row arrays")
    try:
        values, columns = dataset.evaluate(expression)
    except InputError as error:
        raise InputError(str(error).replace("--value", flag)) from error
    if (np.abs(values) > _MAX_MAGNITUDE).any():
        raise InputError(
            f"{flag} {expression!r} gives numbers too large to sum (magnitude over {_MAX_MAGNITUDE:g}). "
            "Exclude those rows with --where."
        )
    return values, columns


def select_grouping_columns(
    dataset: Dataset, group_by: str | Sequence[str], value_columns: list[str]
) -> list[str]:
    """Return the columns in `group_by`; by default, all except the numeric `value_columns`."""
    requested = resolve_columns(group_by, dataset, "--group-by")
    excluded = dataset.number_readers.keys() & value_columns
    columns = [name for name in dataset.columns if (name in requested if requested else name not in excluded)]
    if not columns:
        raise InputError(
            "Only the columns of --value or --mean were read as groups. Keep another with --bins COLUMN=category."
        )
    return columns
