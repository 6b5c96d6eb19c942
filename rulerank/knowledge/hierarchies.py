"""Hierarchies: columns that are levels of one attribute, such as city, region and country."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rulerank.errors import InputError, UsageError
from rulerank.model.conditions import resolve_column
from rulerank.model.dataset import Attribute, Dataset
from rulerank.model.ragged import Codes
from rulerank.model.row_arrays import reduce_rows
from rulerank.model.rule_syntax import parse_items


def parse_hierarchies(specs: str | Sequence[str], dataset: Dataset) -> list[tuple[str, ...]]:
    """Parse each `fine,coarser,coarsest` into column names in the dataset's spelling, finest first."""
    hierarchies: list[tuple[str, ...]] = []
    used_columns: set[str] = set()
    for spec in [specs] if isinstance(specs, str) else specs:
        if not dataset.columns:
            raise UsageError("--hierarchy names columns, and this data is not a table. Try --layout table.")
        levels = tuple(resolve_column(name, dataset, "--hierarchy") for name in parse_items(spec))
        if len(levels) < 2:
            raise UsageError(f"--hierarchy {spec!r} needs two or more columns, as in city,region,country.")
        for level in levels:
            if level in used_columns:
                raise UsageError(f"--hierarchy names {level!r} twice. A column can be only one level.")
            used_columns.add(level)
        for fine, coarse in pairwise(levels):
            lower, upper = dataset.columns[fine], dataset.columns[coarse]
            if len(lower.names) < len(upper.names) and np.array_equal(*_map_to_parents(upper, lower)):
                raise UsageError(f"--hierarchy goes from fine to coarse, so put {coarse!r} before {fine!r}.")
        hierarchies.append(levels)
    return hierarchies


def get_parent_codes(dataset: Dataset, fine: str, coarse: str) -> Codes:
    """Return, for each value of `fine`, the code of its unique value of `coarse`; -1 if no row has both."""
    lower, upper = dataset.columns[fine], dataset.columns[coarse]
    parent_codes, other_codes = _map_to_parents(lower, upper)
    if len(conflicts := np.flatnonzero(parent_codes != other_codes)):
        code = conflicts[0]
        raise InputError(
            f"{lower.names[code]} lies in both {upper.names[other_codes[code]]} and "
            f"{upper.names[parent_codes[code]]}, so --hierarchy cannot put {fine} under {coarse}. "
            f"Give each {fine} one {coarse}."
        )
    return parent_codes


def _map_to_parents(lower: Attribute, upper: Attribute) -> tuple[Codes, Codes]:
    """Return the highest and the lowest `upper` code in the rows of each `lower` code; -1 if it has none."""
    last = len(upper.names) - 1
    highest, from_last = reduce_rows(
        np.maximum, _find_code_ranges, lower.codes, upper.codes, len(lower.names), last
    )
    return highest, np.where(highest < 0, -1, last - from_last)


def _find_code_ranges(lower: Codes, upper: Codes, lower_count: int, last: int) -> Codes:
    rows, maxima = np.flatnonzero((lower >= 0) & (upper >= 0)), np.full((2, lower_count), -1, np.int32)
    np.maximum.at(maxima[0], lower[rows], upper[rows])
    np.maximum.at(maxima[1], lower[rows], last - upper[rows])
    return maxima
