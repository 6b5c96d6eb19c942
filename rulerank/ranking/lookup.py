"""Lookup of rules by their items."""

from collections.abc import Sequence

import numpy as np

from rulerank.kernels import ragged as kernel
from rulerank.model.ragged import Ints, RaggedArray


class RuleLookup:
    """Identifies rules by 64-bit fingerprints of their sides. All sides must use the same item codes."""

    def __init__(self, *sides: RaggedArray) -> None:
        self._fingerprints = compute_fingerprints(sides)

    def find_rows(self, *sides: RaggedArray) -> Ints:
        """Return the first row of each rule in `sides`, or -1."""
        return kernel.find_first_indices(compute_fingerprints(sides), self._fingerprints)


def compute_fingerprints(sides: Sequence[RaggedArray]) -> np.ndarray:
    hashes = np.zeros(len(sides[0]), np.uint64)
    for side in sides:
        if len(side) != len(hashes):
            raise ValueError(f"sides must have equal lengths, got {len(hashes)} and {len(side)}")
        kernel.hash_lists(side.offsets, side.codes, hashes)
    return hashes
