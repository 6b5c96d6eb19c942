"""Transactions, with what is known of where they came from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rulerank.diagnostics import Diagnostic, RowsDropped
from rulerank.errors import UsageError
from rulerank.model.date_parts import DatePartReader
from rulerank.model.items import get_negated_item
from rulerank.model.provenance import SourceRecord
from rulerank.model.ragged import Codes, Floats, Ints, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
lazy from rulerank.model.conditions import evaluate_items
lazy from rulerank.model.sampling import TableRows
lazy from rulerank.model.sequences import Visits

type _Visits = Visits | None  # aliases are lazy, and dataclass annotations are not
type _TableSampler = Callable[[int], TableRows]


class Attribute(NamedTuple):
    """A table's column as items."""

    codes: Codes  # each row's position in `names`, or -1 where it has no value
    names: list[str]  # in natural order: intervals, numbers and months rising, words alphabetical


@dataclass(frozen=True, eq=False)
class Dataset:
    transactions: Transactions
    source: SourceRecord
    diagnostics: tuple[Diagnostic, ...] = ()  # what was read, inferred and dropped
    target: tuple[str, ...] = ()  # the items that --target named: a column's values, or one item
    columns: dict[str, Attribute] = field(default_factory=dict)  # tables only, in the file's order
    rows_read: int = 0
    number_readers: dict[str, Callable[[], Floats]] = field(default_factory=dict)
    amount_reader: Callable[[str, Transactions], Floats] | None = None
    value_column: str | None = None  # of a utility file: the default for --value
    # An SQL expression's value in each row and its columns; in memory, each row's index in the file.
    evaluate: Callable[[str], tuple[Floats, list[str]]] | None = None
    find_row_indices: Callable[[], Ints] | None = None
    sample_table: _TableSampler | None = None  # up to that many rows of a table in batches
    load_columns: Callable[[], Any] | None = None  # of a table in batches, for `with_row_arrays`
    visits: _Visits = None  # with --time-column: the transactions that were read, before lagging
    restrict_source: Callable[[int], SourceRecord] | None = None
    date_parts: dict[str, DatePartReader] = field(default_factory=dict)  # by name, as in `month(day)`

    @property
    def notes(self) -> list[str]:
        return [diagnostic.format_message() for diagnostic in self.diagnostics]

    @property
    def dropped(self) -> list[RowsDropped]:
        return [diagnostic for diagnostic in self.diagnostics if isinstance(diagnostic, RowsDropped)]

    def describe_source(self, min_count: int | None) -> SourceRecord:
        """`source` for a search with this threshold: it names no item or value that is rarer."""
        return self.restrict_source(min_count) if self.restrict_source and min_count else self.source

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """A table's numeric columns, aligned with the rows, with NaN for no value."""
        return {name: read() for name, read in self.number_readers.items()}

    def with_row_arrays(self) -> Dataset:
        """Return a dataset whose rows, weights, entities and columns are row arrays, even if it is in shards."""
        return self

    def evaluate_amounts(self, expression: str) -> Floats:
        """A column or SQL expression of long data, summed for each entry of transactions.rows.codes.

        A class has the sum of its items. An undefined value is an error.
        """
        if self.amount_reader is None:
            raise UsageError(
                f"{expression!r} needs an id and an item on each row. Give --id-column and --item-column."
            )
        return self.amount_reader(expression, self.transactions)

    def materialize_items(self, names: Iterable[str]) -> Transactions:
        """The transactions with every one of these items among their names.

        Absences and intervals that the reader did not make are worked out; other unknown names
        become items that no row holds.
        """
        old = self.transactions
        new = sorted(set(names).difference(old.codes))
        if not new:
            return old
        merged = sorted(old.names + new)
        code_of = {name: code for code, name in enumerate(merged)}
        item_rows = dict.fromkeys(merged, np.zeros(0, np.int32))
        attributes = dict(old.attributes)
        for name, (rows, column) in zip(new, evaluate_items(self, new), strict=True):
            if rows is not None:
                item_rows[name] = np.flatnonzero(rows).astype(np.int32)
            positive = get_negated_item(name)
            # The item of a presence-only column is no attribute, and is never unknown. Nor is its negation.
            if column is not None and (positive not in old.codes or positive in old.attributes):
                attributes[name] = column
        sizes = np.array([len(rows) for rows in item_rows.values()])
        added = RaggedArray(compute_offsets(sizes), np.concatenate(list(item_rows.values()))).transpose(
            len(old.rows)
        )
        moved = RaggedArray(
            old.rows.offsets, np.array([code_of[name] for name in old.names], np.int32)[old.rows.codes]
        )
        return replace(
            old, rows=moved.union(added) if sizes.any() else moved, names=merged, attributes=attributes
        )
