"""The 2x2 tables of many rules, from which most measures derive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulerank.errors import InputError
from rulerank.kernels import hypergeometric
from rulerank.model.ragged import Floats, Ints, Mask

_COLUMN_NAMES = ("n_both", "n_antecedent", "n_consequent", "n_total")


@dataclass(frozen=True, eq=False)
class ContingencyTables:
    """One 2x2 contingency table per rule. A scalar count is broadcast to all rules."""

    n_both: Ints
    n_antecedent: Ints
    n_consequent: Ints
    n_total: Ints

    def __init__(
        self, n_both: Ints | int, n_antecedent: Ints | int, n_consequent: Ints | int, n_total: Ints | int
    ) -> None:
        columns = np.broadcast_arrays(np.atleast_1d(n_both), n_antecedent, n_consequent, n_total)
        for name, column in zip(_COLUMN_NAMES, columns, strict=True):
            object.__setattr__(self, name, np.ascontiguousarray(column.view(), np.int64))

    @classmethod
    def from_cells(cls, a: Any, b: Any, c: Any, d: Any) -> ContingencyTables:
        """Build from the counts of rows with both sides, only the antecedent, only the consequent, and neither."""
        return cls(a, a + b, a + c, a + b + c + d)

    @classmethod
    def from_table(cls, table: Any) -> ContingencyTables:
        """Build from an Arrow table with the four count columns."""
        return cls(*(table[name].to_numpy() for name in _COLUMN_NAMES))

    def __len__(self) -> int:
        return len(self.n_both)

    @property
    def columns(self) -> tuple[Ints, Ints, Ints, Ints]:
        return self.n_both, self.n_antecedent, self.n_consequent, self.n_total

    @cached_property
    def cells(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The cells a, b, c, d. Raises InputError if one is negative."""
        a = self.n_both
        b, c = self.n_antecedent - a, self.n_consequent - a
        d = self.n_total - self.n_antecedent - c
        if len(a) and (min(a.min(), b.min(), c.min(), d.min()) < 0):
            row = np.argmax((a | b | c | d) < 0)
            formatted = ", ".join(f"{name}={getattr(self, name)[row]}" for name in _COLUMN_NAMES)
            raise InputError(
                f"A rule has inconsistent counts ({formatted}). "
                "Mine the rules again, or recount them with `rulerank score --data FILE`."
            )
        return a, b, c, d

    def take(self, rows: Ints | Mask | slice) -> ContingencyTables:
        return ContingencyTables(*(column[rows] for column in self.columns))

    def swap_sides(self) -> ContingencyTables:
        """Return the tables with antecedent and consequent swapped."""
        return ContingencyTables(self.n_both, self.n_consequent, self.n_antecedent, self.n_total)

    @cached_property
    def _distinct(self) -> tuple[ContingencyTables, Ints]:
        first_rows, inverse = hypergeometric.factorize_tables(*self.columns)
        return self.take(first_rows), inverse

    def map_distinct(self, compute: Callable[[ContingencyTables], Floats]) -> Floats:
        """Apply `compute` to the distinct tables only. The last axis of its result indexes the tables."""
        tables, inverse = self._distinct
        return compute(tables).take(inverse, axis=-1)
