"""One pass over a rule file, which keeps the best-scoring significant rules of each length."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulerank.findings.candidates import Candidates, correct_log_p
from rulerank.model.dataset import Dataset
from rulerank.model.ragged import Floats, Ints, Mask
from rulerank.ranking.pool import CandidatePool
from rulerank.rulefile.columns import to_arrow
from rulerank.rulefile.file import RuleFile
from rulerank.rulefile.schema import RULE_COUNTS, SIDES
from rulerank.stats.significance import compute_log_fisher_bound, compute_log_fisher_p

MAX_CANDIDATES_PER_LENGTH = 200_000

type Scorer = Callable[[CandidatePool], Floats]  # of each rule alone; a candidate's score is positive


class _Survivors(NamedTuple):
    rows: Ints  # in the whole file
    lengths: Ints
    scores: Floats
    table: pa.Table  # their sides and counts, so that the file is not read again


def screen_rules(file: RuleFile, dataset: Dataset | None, score: Scorer, alpha: float) -> Candidates:
    min_scores: dict[int, float] = {}
    pieces, start, new_count = [], 0, 0
    for table in _read_blocks(file, dataset):
        pool = CandidatePool(RuleFile.from_table(table, file.meta), dataset)
        rows, scores = _screen_pool(pool, score, alpha, min_scores)
        pieces.append(_Survivors(start + rows, pool.lengths[rows], scores, table.take(to_arrow(rows))))
        start, new_count = start + len(table), new_count + len(rows)
        if new_count > 2 * MAX_CANDIDATES_PER_LENGTH:
            pieces, new_count = [_merge_survivors(pieces, min_scores)], 0
    rows, _, scores, table = _merge_survivors(pieces, min_scores)
    loaded = CandidatePool(RuleFile.from_table(table, file.meta), dataset)
    return Candidates(loaded.with_file(file.where_rows(rows)), rows, scores, alpha)


def _read_blocks(file: RuleFile, dataset: Dataset | None) -> Iterator[pa.Table]:
    """A row group stays in the processor's cache, and threads decode the next ones while it is scored. Scoring
    a table's rules may take a pass over its rows, so they come in as few blocks as fit in memory."""
    columns = [*SIDES, *RULE_COUNTS]
    if dataset and dataset.source.is_table:
        return (block.table(columns) for block in file.split_into_blocks())
    return file.map(lambda table: table, columns)


def _screen_pool(
    pool: CandidatePool, score: Scorer, alpha: float, min_scores: dict[int, float]
) -> tuple[Ints, Floats]:
    """Return the significant rows that beat the minimum score of their length, with their scores."""
    scores = score(pool)
    minima = np.array([min_scores.get(length, 0) for length in range(pool.lengths.max(initial=0) + 1)])
    rows = np.flatnonzero(scores > minima[pool.lengths])
    counts = pool.get_counts(rows)
    is_significant = correct_log_p(pool, compute_log_fisher_bound(counts), rows) <= math.log(alpha)
    undecided = np.flatnonzero(~is_significant)
    log_p = compute_log_fisher_p(counts.take(undecided))
    is_significant[undecided] = correct_log_p(pool, log_p, rows[undecided]) <= math.log(alpha)
    return rows[is_significant], scores[rows[is_significant]]


def _merge_survivors(pieces: list[_Survivors], min_scores: dict[int, float]) -> _Survivors:
    *arrays, tables = zip(*pieces, strict=True)
    rows, lengths, scores = map(np.concatenate, arrays)
    is_kept = _mark_best(scores, lengths, min_scores)
    table = pa.concat_tables(tables).filter(to_arrow(is_kept))
    return _Survivors(rows[is_kept], lengths[is_kept], scores[is_kept], table)


def _mark_best(scores: Floats, lengths: Ints, min_scores: dict[int, float]) -> Mask:
    """Mark the best rules of each length, the earlier among equals, and record the lowest score that is kept."""
    is_kept = np.ones(len(scores), bool)
    for length in np.flatnonzero(np.bincount(lengths) > MAX_CANDIDATES_PER_LENGTH).tolist():
        rows = np.flatnonzero(lengths == length)
        min_scores[length] = np.partition(scores[rows], -MAX_CANDIDATES_PER_LENGTH)[
            -MAX_CANDIDATES_PER_LENGTH
        ]
        is_kept[rows] = scores[rows] > min_scores[length]
        tied_rows = rows[scores[rows] == min_scores[length]]
        is_kept[tied_rows[: MAX_CANDIDATES_PER_LENGTH - np.count_nonzero(is_kept[rows])]] = True
    return is_kept
