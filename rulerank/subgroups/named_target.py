"""The target of a search as a number in each row."""

from dataclasses import dataclass

import numpy as np

from rulerank.errors import InputError, UsageError
from rulerank.model.conditions import evaluate_items, match_name
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats, Mask
from rulerank.model.row_arrays import persist
from rulerank.subgroups.target import Target, take_row_units

_MAX_MAGNITUDE = 1e100  # so that sums of squares are finite


@dataclass(frozen=True, eq=False)
class NamedTarget(Target):
    """The arrays of `Target` are over the `known_rows` only."""

    column: str
    item: str | None  # None for a numeric target
    known_rows: Mask
    all_values: Floats  # over all rows, with NaN for no value


def resolve_target_values(dataset: Dataset, text: str, sign: int) -> NamedTarget:
    """`text` is the value of --target: a numeric column, or an item."""
    data, item = dataset.transactions, None
    if (column := match_name(text, dataset.columns)) is None:
        item = dataset.target[0]
        rows, column = next(evaluate_items(dataset, [item]))
        values = data.fill_rows(0.0) if rows is None else rows.astype(float)
    elif column in dataset.number_readers:
        values = dataset.number_readers[column]()
    else:
        raise UsageError(
            f"{column!r} is not numeric, so --target must name one of its values. "
            f"Write {' or '.join(dataset.target[:5])}."
        )
    known_rows = persist(~np.isnan(values))
    all_values, values = values, persist(values[known_rows])
    if np.abs(values).max(initial=0) > _MAX_MAGNITUDE:
        raise InputError(
            f"The target {column!r} has values that are infinite or exceed {_MAX_MAGNITUDE:g}. "
            "Drop those rows with --where, or name them with --missing."
        )
    if not len(values) or values.min() == values.max():
        raise InputError(
            f"The target {item or column!r} is the same in every row, so no subgroup can differ. "
            "Choose another --target, or check --where."
        )
    return NamedTarget(
        values, *take_row_units(data, known_rows), sign, column or text, item, known_rows, all_values
    )
