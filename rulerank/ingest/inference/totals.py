"""Rows and columns of totals. A name suggests one, and the sums must confirm it."""

import re
from collections import Counter

import numpy as np
import polars as pl

from rulerank.diagnostics import DropCause, DropReason
from rulerank.ingest.column_names import is_total_name
from rulerank.ingest.frame import Frame, ValueMap
from rulerank.ingest.row_filters import DropValues
from rulerank.ingest.survey import Survey
from rulerank.ingest.values import parse_numbers
from rulerank.model.items import fold_name

_LABEL = r"(?i)^((grand |sub)?totals?:?|sum|summe|gesamt(ergebnis)?|all)$"
_LABEL_COLUMN_COUNT = 3  # from the left
_MAX_TOTAL_ROWS = 1000


def find_total_rows(survey: Survey, names: list[str]) -> DropValues | None:
    """The filter for rows labelled as totals, wherever they stand, if their numbers add up the other rows."""
    profiles = survey.get_profiles(
        names := [name for name in names if name not in survey.schema.list_columns]
    )
    for (name, label), count in sorted(count_total_labels(survey).items()):
        if count > _MAX_TOTAL_ROWS or not profiles or 3 * count > profiles[0].row_count:
            continue
        rows = pl.concat(survey.map(_select_rows, name, label, [other for other in names if other != name]))
        cells = [
            (survey[column.name], column.drop_nulls()) for column in rows if column.null_count() < len(rows)
        ]
        if any(column.str.contains(r"^\pL{2}").any() for _, column in cells):
            continue
        # Other cells of a total row may be means, so one matching sum is enough.
        is_confirmed = fold_name(label) == "grand total" or (not cells and "total" in fold_name(label))
        for other, column in cells:
            total, rest = (
                np.nansum(parse_numbers(column, other.number_format)),
                np.nansum(other.numbers * other.counts),
            )
            tolerance = 1e-3 * abs(total) * (not re.fullmatch(r"\d+", column[0]))  # for rounded fractions
            is_confirmed |= bool(total and abs(2 * total - rest) <= tolerance + 1e-9 * abs(total))
        if is_confirmed:
            return DropValues(name, [label], DropCause(DropReason.TOTALS), drops_empty=False)
    return None


def count_total_labels(survey: Survey) -> Counter[tuple[str, str]]:
    """Count the cells that read like `Total`, by column and text."""
    plain = [name for name in survey.names if name not in survey.schema.list_columns]
    return sum(survey.map(_count_labels, plain[:_LABEL_COLUMN_COUNT]) if len(plain) > 1 else (), Counter())


def find_total_column(survey: Survey, names: list[str]) -> str | None:
    """The last column, if it is a pivot table's total of the others."""
    if (
        len(names) < 3
        or not is_total_name(last := names[-1])
        or survey.match_column(survey.request.target or "") == last
    ):
        return None
    if survey[last].is_flags or not survey[last].is_numeric:
        return None
    if fold_name(last) == "grand total":  # whatever the pivot adds up
        return last
    numbers = [ValueMap(p.name, p.values, np.nan_to_num(p.numbers), 0.0) for p in survey.get_profiles(names)]
    return last if np.all(list(survey.map(_match_row_sums, numbers)), axis=0)[1:].any() else None


def _count_labels(frame: Frame, names: list[str]) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    for name, column in zip(names, frame.get_columns(names), strict=True):
        for index in column.values.str.contains(_LABEL).arg_true():
            counts[name, column.values[index]] = int(column.counts[index])
    return counts


def _select_rows(frame: Frame, name: str, label: str, names: list[str]) -> pl.DataFrame:
    rows = np.flatnonzero(frame[name].map_rows((frame[name].values == label).to_numpy(), False))
    columns = {other: frame[other].take_rows(rows) for other in names}
    return pl.DataFrame({other: column.gather_rows(column.values) for other, column in columns.items()})


def _match_row_sums(frame: Frame, numbers: list[ValueMap]) -> list[bool]:
    """Whether the last column is the sum of the 1, 2, 3, ... columns before it. Labels may stand to their left."""
    remainders, matches = frame.map_values(numbers[-1]), []
    for value_map in reversed(numbers[:-1]):
        remainders = remainders - frame.map_values(value_map)
        matches.append(bool(np.allclose(remainders, 0, atol=1e-6)))
    return matches
