"""Attribute selection by interest, after Freitas: what each column says about the target that is not known.

A stagewise least-squares model starts from the beliefs, and adds the column that explains the most of what remains.
Pairs of columns are then scored on its residuals, which finds interactions of columns that predict nothing alone.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct

from rulerank.inputs.knowledge_file import KnowledgeInput, open_knowledge
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats, Ints, RaggedArray
from rulerank.model.sampling import choose_sample_indices
from rulerank.model.transactions import Transactions
from rulerank.search.counting import count_item_pairs
from rulerank.stats.significance import compute_log_chi_squared_p
from rulerank.structure.discovery import find_structure
from rulerank.structure.sample import sample_transactions
lazy from rulerank.beliefs.implication import Implications

_MAX_SAMPLE_PAIRS = 1 << 29  # rows times pairs of columns
_MAX_SAMPLE_ROWS = 100_000
_MIN_SAMPLE_ROWS = 2_000
_MAX_ITEMS = 2_000
_MAX_VALUES_PER_COLUMN = 32
_MAX_CLASSES = 6
_ALPHA = 0.05
_SWEEPS = 3
_FIXED_POINT = 1 << 16


class RankedColumn(Struct, frozen=True):
    column: str
    gain: float  # the share of the target's variance that it adds; an interaction's is split equally
    note: str


def rank_columns(dataset: Dataset, knowledge: KnowledgeInput | None = None) -> list[RankedColumn]:
    """Return every column of a table but the target's, the best first."""
    target = dataset.source.map_columns(dataset.target)[dataset.target[0]]
    structure = find_structure(dataset)
    restating = [name for name in structure.find_restatements(target) if name in dataset.columns]
    names = [name for name in dataset.columns if name not in (target, *restating)]
    ranked, roots = [], dict[str, str]()
    for entry in _select_columns(dataset, names, target, knowledge) if names else ():
        original = roots.setdefault(structure.groups.find_root(entry.column), entry.column)
        is_copy = original != entry.column and not entry.gain
        ranked.append((is_copy, RankedColumn(entry.column, 0, f"restates {original}") if is_copy else entry))
    ranked.sort(key=lambda pair: pair[0])
    return [entry for _, entry in ranked] + [
        RankedColumn(name, 0, "restates the target") for name in restating
    ]


def _select_columns(
    dataset: Dataset, names: list[str], target: str, knowledge: KnowledgeInput | None
) -> Iterator[RankedColumn]:
    data = dataset.transactions
    size = min(max(2 * _MAX_SAMPLE_PAIRS // len(names) ** 2, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    sample, values = sample_transactions(data, size), _list_common_values(dataset, names)
    beliefs = (
        [] if knowledge is None else Implications(open_knowledge(knowledge), dataset).list_predictors(target)
    )
    if beliefs:  # each becomes a further item
        indices = choose_sample_indices(len(data.rows), size)
        rows = RaggedArray.from_lists(np.flatnonzero(mask[indices]).tolist() for mask in beliefs).transpose(
            len(indices)
        )
        rows = sample.rows.concatenate_rows(RaggedArray(rows.offsets, rows.codes + len(data.names)))
        sample = Transactions(rows, [*data.names, *[""] * len(beliefs)], sample.weights)
    values += [np.array([len(data.names) + index]) for index in range(len(beliefs))]
    classes = sorted((data.codes[name] for name in dataset.target), key=lambda code: -data.counts[code])
    model = _Model(sample, values, classes[:_MAX_CLASSES])
    for index in range(len(names), len(values)):
        model.add_variable(index)
    gains = np.zeros(len(names))
    while True:
        new_gains, log_p = (scores[: len(names)] for scores in model.compute_gains())
        new_gains *= (gains == 0) & (log_p <= math.log(_ALPHA / len(names)))
        if not new_gains.any():
            break
        gains[new_gains.argmax()] = new_gains.max()
        model.add_variable(int(new_gains.argmax()))
    # Each column is credited with half of its strongest interaction.
    synergies = model.compute_synergies()[: len(names), : len(names)]
    shares = synergies.max(axis=1) / 2
    for index in np.lexsort([log_p, -(gains + shares)]).tolist():
        note = f"interacts with {names[synergies[index].argmax()]}" if shares[index] > gains[index] else ""
        yield RankedColumn(names[index], float(gains[index] + shares[index]), note)


def _list_common_values(dataset: Dataset, names: Sequence[str]) -> list[Ints]:
    data, limit = dataset.transactions, min(max(_MAX_ITEMS // len(names), 2), _MAX_VALUES_PER_COLUMN)
    columns = (
        [data.codes[item] for item in dataset.columns[name].names if item in data.codes] for name in names
    )
    return [
        np.array(sorted(codes, key=lambda code: -data.counts[code])[:limit], np.int64) for codes in columns
    ]


class _Model:
    """Each variable is a set of exclusive items. The rows with none of them are its further level."""

    def __init__(self, sample: Transactions, variables: list[Ints], classes: list[int]) -> None:
        self.sample, self.items, self.total = sample, np.concatenate(variables), sample.total
        self.owners = np.repeat(np.arange(len(variables)), list(map(len, variables)))
        self.membership = (self.owners[:, None] == np.arange(len(variables))).astype(float)
        self.weights = np.ones(len(sample.rows), np.int64) if sample.weights is None else sample.weights
        outcomes = np.array([sample.rows.contains_any([code]) for code in classes])
        outcomes = np.vstack([outcomes, ~outcomes.any(axis=0)])
        self.outcomes = outcomes[outcomes.any(axis=1)]
        self.shares = self.outcomes @ self.weights / self.total
        self.pairs = count_item_pairs(sample, self.items).astype(float)
        self.sizes = self.pairs.diagonal()
        self.rest_sizes = self.total - self.sizes @ self.membership
        self.freedoms = (self.sizes > 0) @ self.membership + (self.rest_sizes > 0) - 1
        # For each class: the fitted terms, and the sum of the residuals in each item's rows.
        self.intercepts, self.effects = self.shares.copy(), np.zeros((len(self.shares), len(self.items)))
        hits = np.array([sample.take(rows).counts[self.items] for rows in self.outcomes])
        self.residuals = hits - np.outer(self.shares, self.sizes)
        self.added: list[int] = []

    def add_variable(self, variable: int) -> None:
        """Refit the effect of each added variable in turn."""
        self.added.append(variable)
        for index in self.added[::-1] * _SWEEPS:
            value_indices = np.flatnonzero(self.owners == index)
            offsets = -self.residuals[:, value_indices].sum(axis=1, keepdims=True) / max(
                self.rest_sizes[index], 1
            )
            sizes = np.maximum(self.sizes[value_indices], 1)
            effects = self.residuals[:, value_indices] / sizes - offsets
            self.residuals -= effects @ self.pairs[value_indices] + offsets * self.sizes
            self.effects[:, value_indices] += effects
            self.intercepts += offsets[:, 0]

    def compute_gains(self) -> tuple[Floats, Floats]:
        """Return each variable's gain beyond chance, and its log p-value."""
        squares = (self.residuals**2 / np.maximum(self.sizes, 1)) @ self.membership
        squares += (self.residuals @ self.membership) ** 2 / np.maximum(self.rest_sizes, 1)
        return self._evaluate((squares / self.shares[:, None]).sum(axis=0), self.freedoms)

    def compute_synergies(self) -> Floats:
        """Return for each pair of variables what its cells explain of the residuals, where that is significant."""
        rows, squares = self.sample.rows, np.zeros(self.pairs.shape)
        # Of two classes, one's residuals are the negatives of the other's.
        scales = 1 / self.shares if len(self.shares) > 2 else [1 / self.shares.prod()]
        for outcomes, intercept, effects, scale in zip(
            self.outcomes, self.intercepts, self.effects, scales, strict=False
        ):
            by_item = np.bincount(self.items, effects, len(self.sample.names))
            fitted = intercept + np.bincount(rows.row_indices, by_item[rows.codes], len(rows))
            # The kernel sums integer weights.
            weights = np.rint((outcomes - fitted.clip(0, 1)) * self.weights * _FIXED_POINT).astype(np.int64)
            sums = count_item_pairs(replace(self.sample, weights=weights), self.items) / _FIXED_POINT
            squares += scale * sums**2 / np.maximum(self.pairs, 1)
        statistics, freedoms = (
            self.membership.T @ cells @ self.membership for cells in (squares, self.pairs > 0)
        )
        gains, log_p = self._evaluate(statistics.ravel(), freedoms.ravel() - 1)
        synergies = (gains * (log_p <= math.log(2 * _ALPHA / len(log_p)))).reshape(statistics.shape)
        np.fill_diagonal(synergies, 0)
        return synergies

    def _evaluate(self, statistics: Floats, freedoms: Floats) -> tuple[Floats, Floats]:
        other_classes = max(len(self.shares) - 1, 1)
        freedoms = (freedoms * other_classes).astype(np.int64)
        log_p = compute_log_chi_squared_p(statistics.clip(0) * (freedoms > 0), freedoms.clip(1))
        return (statistics - freedoms).clip(0) / (self.total * other_classes), log_p
