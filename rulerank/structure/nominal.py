"""Columns of integers that are labels and not quantities, so that their ranges mean nothing."""

import numpy as np

from rulerank.ingest.column_names import is_clock_field_name
from rulerank.structure.lookups import Lookup
from rulerank.structure.pairs import Link
from rulerank.structure.sample import SampleColumn

_MIN_CODE_COUNT = 200  # distinct values; an age or a year can be a key too, but has fewer


def find_nominal_columns(
    columns: list[SampleColumn], lookups: list[Lookup], monotonic: list[Link]
) -> list[int]:
    """Return the codes, such as a flight number, which look up another column and rise with none, and the
    minutes and seconds of a time of day."""
    # A result with two values may only be a threshold on a quantity.
    keys = {key for lookup in lookups if len(columns[lookup.result].labels) > 2 for key in lookup.keys}
    keys -= {index for link in monotonic for index in (link.source, link.target)}
    nominal = []
    for index, column in enumerate(columns):
        is_clock_field = is_clock_field_name(column.name)
        if column.is_binned and column.numbers is not None and (is_clock_field or index in keys):
            values = np.unique(column.numbers[~np.isnan(column.numbers)])
            is_label = (values < 60).all() if is_clock_field else len(values) >= _MIN_CODE_COUNT
            if is_label and (values == np.abs(values).round()).all():
                nominal.append(index)
    return nominal
