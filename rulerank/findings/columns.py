"""A table's items by column, with the counts of their pairs and the columns' dependencies."""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations

import numpy as np

from rulerank.measures.evaluator import compute_measure
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Codes, Floats, Ints, Mask
from rulerank.model.transactions import Transactions
from rulerank.search.counting import count_item_pairs
from rulerank.stats.contingency import ContingencyTables
from rulerank.structure.discovery import Structure

MAX_PAIRED_ITEMS = 1000
_MAX_CONDITION_PHI = 0.06
_HALVING_INFORMATION = 0.1  # G² per row
_INNER_RANGE_WEIGHT = 0.8
_NOMINAL_RANGE_WEIGHT = 0.6


class ColumnModel:
    """`data` may have items that `dataset` lacks, such as negations. Columns are numbered from 0."""

    def __init__(self, dataset: Dataset, data: Transactions, structure: Structure) -> None:
        self.dataset, self.data, self.structure = dataset, data, structure
        attributes = {
            name: data.attributes[item]
            for item, classes in data.ancestors.items()
            if item in data.attributes
            for name in classes
        } | data.attributes
        names = [attributes.get(item, item) for item in data.names]
        self.names = sorted(set(names))
        self.indices = {name: index for index, name in enumerate(self.names)}
        self.by_item: Codes = np.array([self.indices[name] for name in names], np.int32)
        # The commonest items have pair counts. `positions` maps every other item to -1.
        self.items = np.sort(np.argsort(-data.counts, kind="stable")[:MAX_PAIRED_ITEMS])
        self.positions = np.full(len(names), -1)
        self.positions[self.items] = np.arange(len(self.items))

    @cached_property
    def is_value(self) -> Mask:
        """For each position, whether its item is one of the exclusive values of a column."""
        attributes = self.dataset.transactions.attributes
        return np.array([self.data.names[item] in attributes for item in self.items.tolist()], bool)

    @cached_property
    def _counts(self) -> Floats:
        """The pair counts of `items`, followed by the markers of the columns that have gaps."""
        marked = self.data.with_known_markers
        items = np.append(self.items, np.arange(len(self.data.names), len(marked.names)))
        return count_item_pairs(marked, items).astype(float)

    @cached_property
    def pair_counts(self) -> Floats:
        return self._counts[: len(self.items), : len(self.items)]

    @cached_property
    def known_counts(self) -> Floats:
        """[i, j] counts the rows with the item at position i in which the column of position j is known."""
        markers = self.data.known_markers[self.items]
        by_marker = self._counts[
            : len(self.items), np.maximum(markers - len(self.data.names) + len(self.items), 0)
        ]
        return np.where(markers >= 0, by_marker, self.pair_counts.diagonal()[:, None])

    @cached_property
    def information(self) -> Floats:
        """The G statistic of each pair of columns, less its mean under independence."""
        membership = np.zeros((len(self.items), len(self.names)))
        membership[self.is_value, self.by_item[self.items][self.is_value]] = 1
        counts, columns = self.pair_counts, self.by_item[self.items]
        margins = counts @ membership
        totals = membership.T @ margins
        item_margins = margins[:, columns]
        expected = item_margins * item_margins.T / np.maximum(totals[np.ix_(columns, columns)], 1)
        terms = counts * np.log(np.maximum(counts, 1) / np.maximum(expected, 1e-9))
        freedoms = membership.sum(axis=0) - 1
        return 2 * membership.T @ terms @ membership - np.outer(freedoms, freedoms)

    @cached_property
    def groups(self) -> Codes:
        """For each column, one of those that restate it, directly or through others."""
        roots = [self.structure.groups.find_root(name) for name in self.names]
        return np.unique(roots, return_inverse=True)[1].astype(np.int32)

    @cached_property
    def is_dependent(self) -> Mask:
        """For each pair of columns, whether one restates the other or is computed from it."""
        names = self.structure.relations.names
        # A number that is a key, such as a flight number, is a code. Its ranges predict what it looks up.
        code_pairs = {
            frozenset((names[lookup.result], names[key]))
            for lookup in self.structure.relations.lookups
            for key in lookup.keys
            if self.dataset.source.bins[names[key]].kind == "intervals"
        }
        return self._mark_pairs(self.structure.operand_pairs | code_pairs) | (
            self.groups[:, None] == self.groups
        )

    @cached_property
    def is_implied(self) -> Mask:
        return self._mark_pairs(self.structure.defining_pairs)

    @cached_property
    def is_nominal(self) -> Mask:
        """For each column, whether its items are ranges of numbers that are labels."""
        relations = self.structure.relations
        names = {relations.names[index] for index in relations.nominal_columns}
        return np.array([name in names for name in self.names], bool)

    def _mark_pairs(self, pairs: Iterable[frozenset[str]]) -> Mask:
        is_pair = np.zeros((len(self.names), len(self.names)), bool)
        for columns in self._encode(pairs):
            is_pair[columns, columns[::-1]] = True
        return is_pair

    @cached_property
    def item_weights(self) -> Floats:
        """A factor for the score of a rule with each item. It is 0 for a value that has the same rows as one
        of a simpler column, and lower for an inner range of numbers or a range of labels, which are harder
        to interpret."""
        weights = np.ones(len(self.data.names))
        order = {
            name: (len(column.names), n) for n, (name, column) in enumerate(self.dataset.columns.items())
        }
        for name, encoding in self.dataset.source.bins.items():
            if encoding.kind == "intervals" and (column := self.indices.get(name)) is not None:
                weights[self.items[self.get_ordered_positions(column)[1:-1]]] = _INNER_RANGE_WEIGHT
        weights[self.is_nominal[self.by_item]] = _NOMINAL_RANGE_WEIGHT
        for entry in self.structure.implications:
            is_mutual = (entry.consequent, entry.antecedent) in self.structure.implied_items
            if is_mutual and order[entry.consequent_column] < order[entry.antecedent_column]:
                weights[self.data.codes[entry.antecedent]] = 0
        return weights

    def weigh_by_independence(self, first: Codes, second: Codes) -> Floats:
        """A factor for pairs of conditions. Where their columns are related, each shifts the other within its
        range or class, and that alone can look like an interaction."""
        information = self.information[self.by_item[first], self.by_item[second]].clip(0)
        return 1 / (1 + information / (_HALVING_INFORMATION * self.data.total))

    def has_implication(self, items: Codes) -> bool:
        """Whether some value of one of the two items' columns implies a value of the other."""
        return (
            frozenset(self.names[column] for column in self.by_item[items])
            in self.structure.implication_pairs
        )

    def has_dependency(self, items: Codes) -> Mask:
        """For each row of a matrix of items, the consequent last, whether some of their columns define each
        other. Two conditions that are uncorrelated may be of columns that are linked in other values."""
        columns = self.by_item[items]
        result = np.zeros(len(items), bool)
        for first, second in combinations(range(items.shape[1]), 2):
            is_implied = self.is_implied[columns[:, first], columns[:, second]]
            if second < items.shape[1] - 1:
                is_implied[is_implied] = self._are_correlated(
                    items[is_implied, first], items[is_implied, second]
                )
            result |= is_implied | self.is_dependent[columns[:, first], columns[:, second]]
        for triple in self._encode(self.structure.computed_triples) if items.shape[1] > 2 else ():
            result |= np.isin(columns, triple, kind="table").sum(axis=1) >= 3
        return result

    def _are_correlated(self, first: Codes, second: Codes) -> Mask:
        counts = self.pair_counts[self.positions[first], self.positions[second]].astype(np.int64)
        tables = ContingencyTables(counts, self.data.counts[first], self.data.counts[second], self.data.total)
        return abs(compute_measure("phi", tables)) > _MAX_CONDITION_PHI

    def count_known_rows(self, item: int) -> float:
        """Count the rows in which the column of `item` is known."""
        marker = self.data.known_markers[item]
        position = marker - len(self.data.names) + len(self.items)
        return self._counts[position, position] if marker >= 0 else self.data.total

    def get_value_positions(self, column: int) -> Ints:
        return np.flatnonzero(self.is_value & (self.by_item[self.items] == column))

    def get_ordered_positions(self, column: int) -> Ints:
        """Return the positions of a numeric column's values, ascending; none for any other column."""
        name = self.names[column]
        if not ((encoding := self.dataset.source.bins.get(name)) and encoding.is_numeric):
            return np.zeros(0, np.int64)
        codes = [
            self.data.codes[item] for item in self.dataset.columns[name].names if item in self.data.codes
        ]
        positions = self.positions[codes]
        return positions[positions >= 0]

    def _encode(self, column_sets: Iterable[frozenset[str]]) -> list[list[int]]:
        known = (names for names in column_sets if names <= self.indices.keys())
        return [[self.indices[name] for name in names] for names in known]
