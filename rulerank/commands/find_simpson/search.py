"""Search every combination of cause, outcome and confounder.

Variables are packed into blocks that share one small code, so a single pass over the rows counts the
three-way tables of dozens of triples.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from typing import Any

import numpy as np
import polars as pl

from rulerank.commands.find_simpson.rates import ReversalCriteria, ReversalTables, collect_reversals
from rulerank.commands.find_simpson.specification import Bytes, SearchSpecification, Variable
from rulerank.errors import LimitError
from rulerank.kernels.simpson import count_cube
from rulerank.model.items import fold_name, negate_item
from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.model.row_arrays import map_rows, persist, sum_rows
from rulerank.runtime import parallel_map, report_progress
from rulerank.search.packing import pack_columns

MAX_STEPS = 10**11  # one step costs about as much as counting one row
_MAX_BLOCK_CODES = 40  # a cube of three blocks then fits in the CPU cache
_STEPS_PER_PASS, _STEPS_PER_STRATUM = 200_000, 5
_PASSES_PER_TASK = 8
_AFFIRMATIVE = {"yes", "y", "true", "t", "1", "success"}
ITEM_LIST = pl.List(pl.String)


@dataclass(frozen=True)
class _Block:
    codes: Bytes
    indicators: Floats  # 1 where a code (column) belongs to a level, or to a variable's total (row)
    roles: tuple[Ints, Ints, Ints]  # causes, outcomes and confounders, in the format of scan_cube


class _Cubes:
    """Counts by the codes of three blocks.

    In baskets most rows have the last code, which means no item. Their counts are derived by subtraction.
    """

    def __init__(self, blocks: list[_Block], rows: Mask | slice, weights: Ints | None) -> None:
        self.codes = [persist(block.codes[rows]) for block in blocks]
        self.sizes = [block.indicators.shape[1] for block in blocks]
        self.weights = None if weights is None else persist(weights[rows])
        non_default_masks = (codes != size - 1 for codes, size in zip(self.codes, self.sizes, strict=True))
        self.sparse_rows = [
            persist(map_rows(np.flatnonzero, mask)) if 2 * np.count_nonzero(mask) < len(mask) else None
            for mask in non_default_masks
        ]
        self.count_margin = cache(
            lambda second, third: self._count_rows((second, second, third), None).sum(0)
        )

    def count_triple(self, *blocks: int) -> Ints:
        cube = self._count_rows(blocks, self.sparse_rows[blocks[0]])
        if self.sparse_rows[blocks[0]] is not None:
            cube[-1] = self.count_margin(*blocks[1:]) - cube.sum(0)
        return cube

    def _count_rows(self, blocks: tuple[int, ...], rows: Ints | None) -> Ints:
        first, second, third = (self.codes[index] for index in blocks)
        return sum_rows(
            count_cube, first, second, third, self.weights, tuple(self.sizes[index] for index in blocks), rows
        )


class RateSearch:
    def __init__(self, spec: SearchSpecification, run_count: int = 1) -> None:
        """`run_count` is the number of calls to `run`, each on a subset of the rows."""
        self.spec = spec
        self.causes: list[tuple[int, list[str], list[str]]] = []  # variable, items, items of the other arm
        self.outcomes: list[tuple[int, list[str]]] = []
        self.blocks = [
            self._build_block(members)
            for members in pack_columns(list(map(_get_radix, spec.variables)), _MAX_BLOCK_CODES)
        ]
        blocks_by_role = [
            [index for index, block in enumerate(self.blocks) if len(block.roles[role])] for role in range(3)
        ]
        self._check_size(math.prod(map(len, blocks_by_role)), run_count)
        self.passes: dict[tuple[int, ...], list[tuple[int, ...]]] = {}  # sorted blocks -> role assignments
        for assignment in product(*blocks_by_role):
            self.passes.setdefault(tuple(sorted(assignment)), []).append(assignment)

    def run(self, criteria: ReversalCriteria, rows: Mask | slice) -> list[ReversalTables]:
        weights = self.spec.dataset.transactions.weights
        cubes = _Cubes(self.blocks, rows, weights)
        passes, conflicts = list(self.passes.items()), self.spec.conflicts

        def scan(start: int) -> Any:
            reversal_filter = criteria.create_filter()
            for members, assignments in passes[start : start + _PASSES_PER_TASK]:
                first, second, third = (self.blocks[index].indicators for index in members)
                counts = cubes.count_triple(*members)
                cube = (
                    second
                    @ (first @ counts.reshape(len(counts), -1)).reshape(-1, *counts.shape[1:])
                    @ third.T
                )
                for assignment in assignments:
                    roles = [self.blocks[index].roles[role] for role, index in enumerate(assignment)]
                    reversal_filter.scan_cube(cube.transpose(_get_role_axes(assignment)), *roles, conflicts)
            return reversal_filter

        def scan_passes() -> Iterator[Any]:
            for completed_count, reversal_filter in enumerate(
                parallel_map(scan, range(0, len(passes), _PASSES_PER_TASK))
            ):
                report_progress("Searching for reversals", completed_count * _PASSES_PER_TASK / len(passes))
                yield reversal_filter

        reversals, comparison_count = collect_reversals(scan_passes(), criteria)
        causes = pl.DataFrame(
            self.causes, {"x": pl.Int64, "antecedent": ITEM_LIST, "versus": ITEM_LIST}, orient="row"
        )
        outcomes = pl.DataFrame(self.outcomes, {"y": pl.Int64, "consequent": ITEM_LIST}, orient="row")
        reversals = reversals.with_columns(*causes[reversals["x"]], *outcomes[reversals["y"]])
        return [ReversalTables(add_ranking_keys(reversals, self.spec), comparison_count)]

    def _check_size(self, assignment_count: int, run_count: int) -> None:
        causes, outcomes, confounders = (
            np.concatenate([block.roles[role] for block in self.blocks]) for role in range(3)
        )
        role_sizes = (len(self.spec.causes), len(self.spec.outcomes), len(self.spec.confounders))
        pass_count = min(assignment_count, math.comb(len(self.blocks) + 2, 3))
        stratum_count = len(causes) * len(outcomes) * int(confounders[:, 2].sum())
        steps = pass_count * len(self.blocks[0].codes) * min(run_count, 2)
        steps += run_count * (pass_count * _STEPS_PER_PASS + stratum_count * _STEPS_PER_STRATUM)
        if steps > MAX_STEPS:
            raise LimitError(
                "{:,} causes, {:,} outcomes and {:,} confounders exceed the search limit for this data. "
                "Narrow the search with --cause, --outcome or --confounder.".format(*role_sizes)
            )

    def _build_block(self, members: list[int]) -> _Block:
        spec = self.spec
        variables = [spec.variables[index] for index in members]
        radices = list(map(_get_radix, variables))
        digits = np.indices(radices).reshape(len(members), -1)
        codes = np.full_like(variables[0].codes, 0)
        indicators: list[Mask] = []
        causes, outcomes, confounders = [], [], []
        for index, variable, radix, digit in zip(members, variables, radices, digits, strict=True):
            codes = codes * np.uint8(radix) + variable.codes
            start, size = len(indicators), len(variable.levels)
            indicators += [*(digit == level for level in range(size)), digit < size]
            for level, other, is_swappable in self._list_comparisons(index) if index in spec.causes else ():
                items, cause_index = variable.levels[level], len(self.causes)
                versus = [negate_item(items[0])] if other == size else variable.levels[other]
                swapped_index = cause_index + 1 if is_swappable else -1
                causes.append(
                    (index, cause_index, start + level, start + other, other == size, swapped_index)
                )
                self.causes += [(index, items, versus), (index, versus, items)][: 1 + is_swappable]
            for level in self._list_event_levels(index) if index in spec.outcomes else ():
                outcomes.append((index, len(self.outcomes), start + level, start + size, radix == size))
                self.outcomes.append((index, variable.levels[level]))
            if index in spec.confounders:
                confounders.append((index, start, size))
        roles = _build_matrix(causes, 6), _build_matrix(outcomes, 5), _build_matrix(confounders, 3)
        return _Block(codes, np.array(indicators, float), roles)

    def _list_comparisons(self, index: int) -> list[tuple[int, int, bool]]:
        """Return tuples of a level, the level to compare it with, and whether the two may be swapped.

        The index after the last level means all other levels. A swap makes the crude association positive.
        """
        size, named_levels = len(self.spec.variables[index].levels), self.spec.causes[index]
        if not self.spec.dataset.columns:
            return [(0, 1, False)]
        if len(named_levels) > 1:
            return [(*pair, False) for pair in combinations(named_levels, 2)]
        if named_levels:
            level = named_levels[0]
            return [(level, other, False) for other in range(size + (size > 2)) if other != level]
        one_versus_rest = [(level, size, False) for level in range(size) if size > 2]
        return one_versus_rest + [(*pair, True) for pair in combinations(range(size), 2)]

    def _list_event_levels(self, index: int) -> list[int]:
        """Return the outcome levels to test. Of two, one suffices: the affirmative one, or else the rarer."""
        variable, data = self.spec.variables[index], self.spec.dataset.transactions
        if len(variable.levels) > 2 or self.spec.outcomes[index]:
            return self.spec.outcomes[index] or list(range(len(variable.levels)))
        if not self.spec.dataset.columns:
            return [0]
        keys = [
            (fold_name(item.rpartition("=")[2]) not in _AFFIRMATIVE, data.counts[data.codes[item]])
            for (item,) in variable.levels
        ]
        return [keys.index(min(keys))]


def add_ranking_keys(reversals: pl.DataFrame, spec: SearchSpecification) -> pl.DataFrame:
    """Replace the variable indices `x` and `y` by the keys that `rank_findings` groups and sorts by."""
    variables = spec.variables
    x, y = reversals["x"].to_numpy(), reversals["y"].to_numpy()
    root_ids: dict[frozenset[str], int] = {}
    roots = np.array([root_ids.setdefault(variable.dimensions, len(root_ids)) for variable in variables])
    depth = np.array([variable.depth for variable in variables])
    is_binary = np.array([len(variable.levels) == 2 for variable in variables])
    return reversals.drop("x", "y").with_columns(
        pair=np.minimum(roots[x], roots[y]) * len(root_ids) + np.maximum(roots[x], roots[y]),
        depth=depth[x] + depth[y],
        backward=is_binary[x] & is_binary[y] & (x > y) & bool(spec.dataset.columns),
    )


def _get_role_axes(assignment: tuple[int, ...]) -> list[int]:
    """Return the axes of the cause, outcome and confounder blocks in the cube of the sorted blocks."""
    x, y, z = assignment
    return [(x > y) + (x > z), (y >= x) + (y > z), (z >= x) + (z >= y)]


def _get_radix(variable: Variable) -> int:
    return max(len(variable.levels), int(variable.codes.max()) + 1)


def _build_matrix(rows: list[Any], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(-1, width)
