"""A table's group-bys, and their totals.

Columns with few values are packed into blocks. One pass over the rows sums the joint table of some
blocks, and every group-by of their columns is then summed from that small table.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, groupby, islice, product
from typing import NamedTuple

import numpy as np

from rulerank.errors import LimitError
from rulerank.kernels.cube import accumulate_cells
from rulerank.model.dataset import Attribute
from rulerank.model.ragged import Codes, Floats, Ints, compute_offsets
from rulerank.model.row_arrays import map_rows, persist, sum_rows
from rulerank.model.row_statistics import partition_distinct_rows
from rulerank.search.packing import pack_columns

type GroupBy = tuple[int, ...]  # ascending column indices

MAX_SUMMARIES = 50_000
MAX_CELLS = 100_000  # per summary; a larger one is skipped
_MAX_STEPS = 50_000_000_000  # one step costs about as much as summing one row


class _Pass(NamedTuple):
    group_bys: Ints  # padded with -1
    starts: Ints  # of their cells
    blocks: list[int]  # of the joint table; none if it is too large
    members: list[int]  # its columns


class Cube:
    def __init__(self, columns: dict[str, Attribute], amounts: Floats, max_length: int) -> None:
        self.columns, self.amounts, self.max_length = list(columns), persist(amounts), max_length
        self.items = [item for column in columns.values() for item in column.names]
        self.sizes = [len(column.names) for column in columns.values()]
        self._has_missing = np.array([column.codes.min() < 0 for column in columns.values()], np.int32)
        self._radices = self._has_missing + self.sizes
        self._max_joint_cells = min(len(self.amounts) // 32, 1 << 14)
        radices = self._radices.tolist()
        all_fit = math.prod(radices) <= self._max_joint_cells
        self._blocks = pack_columns(radices, self._max_joint_cells ** (1 if all_fit else 1 / max_length))
        self._block_indices = {column: index for index, block in enumerate(self._blocks) for column in block}
        self._block_sizes = np.array([self._radices[block].prod() for block in self._blocks])
        self._codes = persist(map_rows(np.array, [column.codes for column in columns.values()], np.int32))
        self._block_codes = persist(
            map_rows(_pack_codes, self._codes, self._blocks, radices, self._has_missing)
        )

    @cached_property
    def distinct_row_count(self) -> int:
        block_codes = partition_distinct_rows(self._block_codes, len(self.amounts))
        return sum_rows(_count_distinct_rows, block_codes, self._block_sizes.tolist())

    def get_codes(self, group_by: Ints | GroupBy) -> list[Codes]:
        """Return a row array for each column of `group_by`, with -1 for no value."""
        return [self._codes[int(column)] for column in group_by]

    def get_shape(self, group_by: GroupBy) -> tuple[int, ...]:
        return tuple(self.sizes[column] for column in group_by)

    def list_group_bys(self, hierarchies: Sequence[Sequence[str]]) -> tuple[dict[GroupBy, int], int]:
        """Return the cell count of each group-by, and how many were skipped for exceeding MAX_CELLS.

        A group-by has at most one level of each hierarchy. Group-bys that can share a pass are adjacent.
        """
        varying_columns = {name: index for index, name in enumerate(self.columns) if self.sizes[index] > 1}
        hierarchy_columns = {name for levels in hierarchies for name in levels}
        dimensions = [
            [varying_columns[name] for name in levels if name in varying_columns] for levels in hierarchies
        ]
        dimensions = [
            *filter(None, dimensions),
            *([index] for name, index in varying_columns.items() if name not in hierarchy_columns),
        ]
        candidates = sorted(
            islice(_combine_dimensions(dimensions, self.max_length), MAX_SUMMARIES + 1), key=self._list_blocks
        )
        cell_counts = {
            group_by: cells
            for group_by in candidates
            if (cells := math.prod(self.get_shape(group_by))) <= MAX_CELLS
        }
        steps = sum(
            len(self.amounts) + cells * 30 * 2 ** len(group_by) for group_by, cells in cell_counts.items()
        )
        if len(candidates) > MAX_SUMMARIES or steps > _MAX_STEPS:
            raise LimitError(
                f"{len(dimensions):,} columns, up to {self.max_length} at a time, give too many groups. "
                "Lower --max-length, or choose fewer columns with --group-by."
            )
        return cell_counts, len(candidates) - len(cell_counts)

    def compute_totals(self, group_bys: Sequence[GroupBy]) -> tuple[Floats, Ints]:
        """Return the concatenated cells of `group_bys`, and their offsets.

        A row with a missing value in one of a group-by's columns is excluded from that group-by.
        """
        starts = compute_offsets(np.array([math.prod(self.get_shape(group_by)) for group_by in group_bys]))
        padded = np.array([(*group_by, *[-1] * (self.max_length - len(group_by))) for group_by in group_bys])
        passes, run_start = [], 0
        for blocks, run in groupby(group_bys, self._list_blocks):
            run_slice = slice(run_start, run_start := run_start + len(list(run)))
            is_joint = math.prod(self._block_sizes[blocks].tolist()) <= self._max_joint_cells
            members = [c for index in blocks for c in self._blocks[index] if self._radices[c] > 1]
            passes.append(_Pass(padded[run_slice], starts[run_slice], blocks if is_joint else [], members))
        shapes = np.array(self.sizes), self._has_missing, self._block_sizes
        totals = sum_rows(
            _sum_cells, self._codes, self._block_codes, self.amounts, *shapes, passes, starts[-1]
        )
        return totals, starts

    def _list_blocks(self, group_by: GroupBy) -> list[int]:
        return sorted({self._block_indices[column] for column in group_by})


def _pack_codes(codes: Codes, blocks: list[list[int]], radices: list[int], has_missing: Codes) -> Codes:
    block_codes = np.zeros((len(blocks), codes.shape[1]), np.int32)
    for packed, block in zip(block_codes, blocks, strict=True):
        for column in block:
            packed *= radices[column]
            packed += codes[column] + has_missing[column]
    return block_codes


def _count_distinct_rows(block_codes: Codes, block_sizes: list[int]) -> int:
    keys, key_count = np.zeros(block_codes.shape[1], np.int64), 1
    for codes, size in zip(block_codes, block_sizes, strict=True):
        if key_count * size >= 1 << 62:
            distinct, keys = np.unique(keys, return_inverse=True)
            if (key_count := len(distinct)) == len(keys):
                break
        keys *= size
        keys += codes
        key_count *= size
    return min(len(keys), 1) + int(np.count_nonzero(np.diff(np.sort(keys))))


def _sum_cells(
    codes: Codes,
    block_codes: Codes,
    amounts: Floats,
    sizes: Ints,
    has_missing: Codes,
    block_sizes: Ints,
    passes: list[_Pass],
    cell_count: int,
) -> Floats:
    totals = np.zeros(cell_count)
    for group_bys, starts, blocks, members in passes:
        if not blocks:
            accumulate_cells(codes, sizes, amounts, group_bys, starts, totals)
            continue
        joint = np.zeros(block_sizes[blocks].prod())
        accumulate_cells(block_codes, block_sizes, amounts, np.array([blocks]), np.zeros(1, np.int64), joint)
        radices = (sizes + has_missing)[members].tolist()
        joint_codes = np.indices(radices, np.int32).reshape(-1, len(joint)) - has_missing[members, None]
        member_indices = np.full(len(sizes) + 1, -1)
        member_indices[members] = np.arange(len(members))
        accumulate_cells(joint_codes, sizes[members], joint, member_indices[group_bys], starts, totals)
    return totals


def _combine_dimensions(dimensions: list[list[int]], max_length: int) -> Iterator[GroupBy]:
    for length in range(1, min(max_length, len(dimensions)) + 1):
        for subset in combinations(dimensions, length):
            yield from (tuple(sorted(levels)) for levels in product(*subset))
