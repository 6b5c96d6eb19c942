"""The share that each group of a summary is expected to have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulerank.errors import InputError, format_choices_hint
from rulerank.knowledge.hierarchies import get_parent_codes
from rulerank.knowledge.model import ExpectedDistribution
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Codes, Floats


class _ShareTable(NamedTuple):
    shares: Floats  # of each group in the knowledge file
    codes: dict[str, Codes]  # each group's value in the columns listed, and in their coarser levels


class Expectation(NamedTuple):
    shares: Floats
    fitted_margins: list[Floats]  # the margins that were taken from the data, each along its own axis
    is_specified: bool  # whether any factor comes from the knowledge file


@dataclass(frozen=True, eq=False)
class Expectations:
    tables: Sequence[_ShareTable] = ()

    @classmethod
    def from_knowledge(
        cls, expected: Sequence[ExpectedDistribution], dataset: Dataset, hierarchies: Sequence[Sequence[str]]
    ) -> Expectations:
        tables = []
        for table in expected:
            codes = {}
            for column, items in zip(table.columns, zip(*table.shares, strict=True), strict=True):
                codes[column] = _find_item_codes(dataset, column, items)
            for levels in hierarchies:
                finest = next((index for index, level in enumerate(levels) if level in codes), len(levels))
                for coarse in (level for level in levels[finest + 1 :] if level not in codes):
                    parent_codes = get_parent_codes(dataset, levels[finest], coarse)[codes[levels[finest]]]
                    if parent_codes.min() >= 0:
                        codes[coarse] = parent_codes
            tables.append(_ShareTable(np.fromiter(table.shares.values(), float), codes))
        # Of two tables that cover a column, the one made for it has the fewer other columns.
        return cls(sorted(tables, key=lambda table: len(table.codes)))

    def covers_column(self, column: str) -> bool:
        return any(column in table.codes for table in self.tables)

    def compute_expectation(self, columns: Sequence[str], shares: Floats) -> Expectation:
        """Return the product of the specified tables, widest first, and other columns' observed margins.

        Axis 0 of `shares` indexes summaries that differ only in columns that no table covers.
        """
        remaining, factors, axes = list(columns), [], dict(enumerate(columns, 1))
        while self.tables:
            table = max(self.tables, key=lambda table: len(table.codes.keys() & remaining))
            if not (covered := table.codes.keys() & remaining):
                break
            factor = np.zeros(
                [shares.shape[axis] if column in covered else 1 for axis, column in axes.items()]
            )
            coordinates = [table.codes[column] if column in covered else 0 for column in columns]
            np.add.at(factor.ravel(), np.ravel_multi_index(coordinates, factor.shape), table.shares)
            factors.append(factor)
            remaining = [column for column in remaining if column not in covered]
        fitted_margins = [
            shares.sum(tuple(axes.keys() - {axis}), keepdims=True) for axis in axes if axes[axis] in remaining
        ]
        return Expectation(
            np.broadcast_to(math.prod([*factors, *fitted_margins]), shares.shape),
            fitted_margins,
            bool(factors),
        )


def _find_item_codes(dataset: Dataset, column: str, items: Sequence[str]) -> Codes:
    names = dataset.columns[column].names if column in dataset.columns else []
    codes = {name: index for index, name in enumerate(names)}
    for item in items:
        if item not in codes:
            raise InputError(
                f"A share is expected for {item!r}, which is not a group of {column}. "
                f"{format_choices_hint(item, names) if names else ''} --bins sets the groups of a numeric column."
            )
    return np.array([codes[item] for item in items], np.int32)
