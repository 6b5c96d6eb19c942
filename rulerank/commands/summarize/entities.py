"""Test peculiar cells again, with entities as the independent units."""

import math
from functools import reduce
from operator import and_, eq

import numpy as np

from rulerank.commands.summarize.expectations import Expectation
from rulerank.commands.summarize.peculiar import CellScores
from rulerank.model.ragged import Codes
from rulerank.model.row_arrays import persist
from rulerank.search.baseline import MIN_ENTITIES
from rulerank.stats.clustering import Clusters


def adjust_cells(
    cells: CellScores,
    summary: int,
    codes: list[Codes],
    expectation: Expectation,
    clusters: Clusters,
    log_alpha: float,
) -> None:
    """Update `cells` for one summary. `codes` has a row array for each of its columns, with -1 for no value.

    The test of a total takes its variance from the other cells, so it only needs enough entities.
    """
    known_rows = reduce(and_, (column >= 0 for column in codes))
    codes, clusters = [persist(column[known_rows]) for column in codes], clusters.take(known_rows)
    for cell in np.argwhere(cells.is_peculiar[summary]).tolist():
        index, is_level = (summary, *cell), list(map(eq, codes, cell, strict=True))
        is_in_cell = reduce(and_, is_level)
        if cells.scores[index] > 0 and clusters.count_entities(is_in_cell) < MIN_ENTITIES:
            cells.is_peculiar[index] = False
        elif cells.log_p is not None and not np.isnan(cells.expected[index]):
            share = expectation.shares[index]
            residuals = is_in_cell - share
            for margin in expectation.fitted_margins:
                axis = int(np.argmax(margin.shape[1:]))
                residuals -= share * (is_level[axis] / margin[summary].ravel()[cell[axis]] - 1)
            effect = clusters.compute_design_effect(residuals)
            cells.scores[index] /= math.sqrt(effect)
            cells.is_peculiar[index] = cells.log_p[index] / effect <= log_alpha
        elif cells.log_p is not None:  # compared with a uniform share
            effect = clusters.compute_design_effect(is_in_cell - 1 / cells.scores.shape[1])
            cells.is_peculiar[index] = cells.log_p[index] / effect <= log_alpha
