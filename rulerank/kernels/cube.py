"""Aggregation over the cells of a data cube."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import int32_t, int64_t

BLOCK_SIZE = cython.declare(int64_t, 2048)  # rows per block, so that their cell indices fit in the L1 cache


def accumulate_cells(
    codes: cython.const[int32_t][:, ::1],
    cardinalities: cython.const[int64_t][::1],
    amounts: cython.const[cython.double][::1],
    group_bys: cython.const[int64_t][:, ::1],
    starts: cython.const[int64_t][::1],
    totals: cython.double[::1],
):
    """For each group-by g, add each row's amount to totals[starts[g] + cell index].

    codes[c] is column c: codes below cardinalities[c], or -1 to skip the row. `group_bys` is padded with -1.
    """
    cells: int32_t[::1] = np.empty(BLOCK_SIZE, np.int32)
    group_by: int64_t
    block_start: int64_t
    row_count: int64_t
    i: int64_t
    j: int64_t
    cardinality: int32_t
    column: cython.pointer[cython.const[int32_t]]
    cell_totals: cython.pointer[cython.double]
    with cython.nogil:
        for group_by in range(group_bys.shape[0]):
            block_start, cell_totals = 0, cython.address(totals[starts[group_by]])
            while block_start < amounts.shape[0]:
                row_count = min(BLOCK_SIZE, amounts.shape[0] - block_start)
                for i in range(row_count):
                    cells[i] = 0
                for j in range(group_bys.shape[1]):
                    if group_bys[group_by, j] >= 0:
                        column = cython.address(codes[group_bys[group_by, j], block_start])
                        cardinality = cardinalities[group_bys[group_by, j]]
                        for i in range(row_count):  # a negative cell index stays negative
                            cells[i] = (cells[i] * cardinality + column[i]) | (column[i] >> 31)
                for i in range(row_count):
                    if cells[i] >= 0:
                        cell_totals[cells[i]] += amounts[block_start + i]
                block_start += row_count


def sum_root_distances(values: cython.const[cython.double][::1], frequencies: cython.const[int64_t][::1]):
    """For each of the sorted `values`, return the frequency-weighted sum of sqrt(distance) to all values."""
    result = np.zeros(values.shape[0])
    sums: cython.double[::1] = result
    i: int64_t
    j: int64_t
    root: cython.double
    with cython.nogil:
        for i in range(values.shape[0]):
            for j in range(i):
                root = sqrt(values[i] - values[j])
                sums[i] += root * frequencies[j]
                sums[j] += root * frequencies[i]
    return result
