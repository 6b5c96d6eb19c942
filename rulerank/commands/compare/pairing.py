"""A full outer join of the rows of two files."""

from dataclasses import dataclass, replace

import numpy as np

from rulerank.kernels.ragged import find_first_indices
from rulerank.model.ragged import Ints, RaggedArray
from rulerank.ranking.lookup import compute_fingerprints
from rulerank.rulefile.file import RuleFile


@dataclass(frozen=True, eq=False)
class Pairing:
    """An entry for each old row, then one for each row that only the new file has."""

    old: Ints  # the entry's row in each file, or -1
    new: Ints
    sides: list[RaggedArray]
    names: list[str]

    def __len__(self) -> int:
        return len(self.old)


def pair_rows(old: RuleFile, new: RuleFile) -> Pairing:
    """Join rows on their items. Rows with equal items, or with none, are paired in order of occurrence."""
    sides: list[RaggedArray] = []
    names: list[str] = []
    keys = np.zeros(len(old) + len(new), np.uint64)
    if old.sides:
        sides, names = replace(old, parts=[*old.parts, *new.parts], columns=old.sides).item_sets()
        keys = compute_fingerprints(sides)
    old_keys, new_keys = _make_unique(keys[: len(old)]), _make_unique(keys[len(old) :])
    matches = find_first_indices(old_keys, new_keys)
    added = np.delete(np.arange(len(new)), matches[matches >= 0])
    rows = np.append(np.arange(len(old)), len(old) + added)
    old_rows = np.where(rows < len(old), rows, -1)
    return Pairing(old_rows, np.append(matches, added), [side.take(rows) for side in sides], names)


def _make_unique(keys: np.ndarray) -> np.ndarray:
    """Mix into each key the number of equal keys before it."""
    if np.diff(np.sort(keys)).all():
        return keys
    order = np.argsort(keys, kind="stable")
    sorted_keys, unique_keys = keys[order], np.empty_like(keys)
    occurrences = (np.arange(len(keys)) - np.searchsorted(sorted_keys, sorted_keys)).astype(np.uint64)
    unique_keys[order] = sorted_keys + occurrences * np.uint64(0x9E3779B97F4A7C15)
    return unique_keys
