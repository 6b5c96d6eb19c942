"""The number in each row whose mean a subgroup is to raise."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulerank.model.ragged import Codes, Floats, Ints, Mask
from rulerank.model.row_arrays import persist
from rulerank.model.transactions import Transactions


@dataclass(frozen=True, eq=False)
class Target:
    values: Floats  # finite; for a class, 0 or 1
    weights: Ints | None
    entities: Codes | None
    sign: int  # -1 to find low values

    @cached_property
    def total_count(self) -> int:
        return len(self.values) if self.weights is None else int(self.weights.sum())

    @cached_property
    def overall_mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    @cached_property
    def deviations(self) -> Floats:
        """From the overall mean, positive in the requested direction."""
        return self.sign * (self.values - self.overall_mean)

    def count_rows(self, rows: Mask) -> int:
        return int(np.count_nonzero(rows) if self.weights is None else self.weights.compress(rows).sum())

    def sum_values(self, rows: Mask) -> float:
        values = self.values.compress(rows)
        return float(values.sum() if self.weights is None else values @ self.weights.compress(rows))

    def compute_shift(self, rows: Mask) -> float:
        """Return sqrt(n) * (mean - overall mean), positive in the requested direction."""
        count = self.count_rows(rows)
        return self.sign * (self.sum_values(rows) - count * self.overall_mean) / math.sqrt(count)


def take_row_units(data: Transactions, rows: Mask) -> tuple[Ints | None, Codes | None]:
    """Return the weights and the entities of `rows`."""
    return (
        None if data.weights is None else persist(data.weights[rows]),
        None if data.entities is None else persist(data.entities[rows]),
    )
