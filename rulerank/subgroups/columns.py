"""Choose and encode the columns that may describe a subgroup."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulerank.diagnostics import ColumnsExcluded
from rulerank.errors import InputError
from rulerank.model.conditions import resolve_columns
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats, Ints
from rulerank.model.read_options import ReadOptions
from rulerank.model.row_arrays import sum_rows
from rulerank.model.sampling import choose_sample_indices
from rulerank.structure.sample import get_sample_order
from rulerank.subgroups.differences import find_restating_differences
from rulerank.subgroups.features import FeatureTable, encode_features, list_fixed_columns
from rulerank.subgroups.named_target import NamedTarget
lazy from rulerank.structure.discovery import find_structure

_MAX_CORRELATION = 0.9
_SAMPLE_SIZE = 4096
_MAX_SAMPLE_CANDIDATES = 1 << 20  # rows, of which those with a known target are the sample


class CandidateColumns(NamedTuple):
    table: FeatureTable
    restating_columns: list[str]  # set aside
    notes: list[str]  # the reader's, and these


def encode_candidate_columns(
    dataset: Dataset,
    target: NamedTarget,
    reading: ReadOptions,
    kept_columns: str | Sequence[str] | None,
    keeps_restating: bool,
    copy_count: int = 1,
) -> CandidateColumns:
    kept = resolve_columns(kept_columns or (), dataset, "--keep-column")
    restating = [] if keeps_restating else _find_restatements(dataset, target, copy_count)
    partners = {} if keeps_restating else _find_joint_restatements(dataset, target, restating)
    restating = [name for name in (*restating, *partners) if name not in kept]
    table = encode_features(dataset, {target.column, *restating}, list_fixed_columns(dataset, reading))
    if not table.features:
        hint = f" Keep one with --keep-column {restating[0]!r}." if restating else ""
        raise InputError(
            f"No column can describe a subgroup: each is the target {target.column!r}, restates it, is constant "
            f"or was left out.{hint} `rulerank describe` shows how the data was read."
        )
    if not target.known_rows.all():
        table = table.take_rows(target.known_rows)
    notes = _list_reader_notes(dataset, {feature.column for feature in table.features})
    if unknown_count := dataset.transactions.total - target.total_count:
        notes.append(f"dropped {unknown_count:,} whose {target.column} is not a number")
    if restating:
        labels = [f"{name} (with {partners[name]})" if name in partners else name for name in restating]
        notes.append(f"set aside {', '.join(labels)} for restating the target (--keep-column uses one)")
    return CandidateColumns(table, restating, notes)


def _find_restatements(dataset: Dataset, target: NamedTarget, copy_count: int) -> list[str]:
    """Return other forms of the target, columns computed from it, and numbers that correlate closely with it."""
    structure = find_structure(dataset, copy_count)
    columns, names = structure.find_restatements(target.column), structure.relations.names
    for formula in structure.relations.formulas:
        is_operand = target.column in (names[formula.left], names[formula.right])
        if is_operand and formula.tolerance is not None and names[formula.result] not in columns:
            columns.append(names[formula.result])
    binned = [name for name, encoding in dataset.source.bins.items() if encoding.edges is not None]
    for name in () if target.item else binned:
        if name not in (target.column, *columns) and name in dataset.number_readers:
            numbers = dataset.number_readers[name]()[target.known_rows]
            is_finite = np.isfinite(numbers)
            if 2 * is_finite.sum() <= len(target.values):
                continue
            weights = None if target.weights is None else target.weights[is_finite]
            correlation = _compute_correlation(numbers[is_finite], target.values[is_finite], weights)
            columns += [name] * bool(abs(correlation) >= _MAX_CORRELATION)
    return columns


def _compute_correlation(x: Floats, y: Floats, weights: Ints | None) -> float:
    with np.errstate(all="ignore"):
        x, y = (values - np.average(values, weights=weights) for values in (x, y))
        products = sum_rows(_sum_products, x, y, weights)
        return float(products[2] / np.sqrt(products[:2]).prod())


def _sum_products(x: Floats, y: Floats, weights: Ints | None) -> Floats:
    weighted_x, weighted_y = (x, y) if weights is None else (x * weights, y * weights)
    return np.array([weighted_x @ x, weighted_y @ y, weighted_x @ y])


def _find_joint_restatements(dataset: Dataset, target: NamedTarget, restating: list[str]) -> dict[str, str]:
    """Return {column: partner} for the pairs that restate the target or one of `restating`, in a row sample."""
    row_count = len(target.known_rows)
    size = min(_SAMPLE_SIZE * row_count // len(target.values), _MAX_SAMPLE_CANDIDATES)
    rows = choose_sample_indices(row_count, size)
    rows = rows[target.known_rows[rows]]
    weights = None if dataset.transactions.weights is None else dataset.transactions.weights[rows]
    if not len(rows):
        return {}
    rows = rows[get_sample_order(len(rows), weights, _SAMPLE_SIZE)]
    columns = {
        name: read_numbers()[rows]
        for name, read_numbers in dataset.number_readers.items()
        if name in dataset.columns and name != target.column
    }
    references = [target.all_values[rows], *(columns.pop(name) for name in restating if name in columns)]
    return find_restating_differences(columns, references)


def _list_reader_notes(dataset: Dataset, used_columns: set[str]) -> list[str]:
    """Dates and numeric duplicates give the reader no items, but they are not left out here."""
    notes = []
    for diagnostic in dataset.diagnostics:
        if isinstance(diagnostic, ColumnsExcluded):
            reasons = {name: text for name, text in diagnostic.reasons.items() if name not in used_columns}
            notes += [ColumnsExcluded(reasons).format_message()] if reasons else []
        else:
            notes.append(diagnostic.format_message())
    return notes
