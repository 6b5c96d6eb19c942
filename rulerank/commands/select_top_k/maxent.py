"""Subjective interestingness (De Bie): information content given each row's size and each item's count."""

from dataclasses import dataclass

import numpy as np

from rulerank.kernels.tiles import TileQueue
from rulerank.model.ragged import Floats, Ints, RaggedArray, compute_offsets
from rulerank.model.transactions import Transactions
from rulerank.runtime import report_progress
from rulerank.search.baseline import Baseline
from rulerank.search.bitmaps import pack_dense_items
from rulerank.search.family_size import count_search_space
from rulerank.stats.corrections import adjust_layered, compute_max_log_p

TOLERANCE = 1e-8
MAX_SWEEPS = 1000
_TILES_PER_CALL = 2000  # tiles scored between checks for SIGINT


@dataclass(frozen=True, eq=False)
class BackgroundModel:
    """The maximum-entropy model. Rows of equal size are equivalent in it, as are items of equal count."""

    sizes: Ints  # of the rows in each group, ascending
    row_group: Ints
    item_group: Ints
    probabilities: Floats  # that a row contains an item, by row group and item group
    residual: float  # the largest error in an expected sum

    @classmethod
    def fit(cls, data: Transactions) -> BackgroundModel:
        row_sizes = data.rows.sizes
        present = np.bincount(row_sizes) > 0
        sizes, row_group = np.flatnonzero(present), (np.cumsum(present) - 1)[row_sizes]
        counts, item_group = np.unique(data.counts, return_inverse=True)
        rows_per_group, items_per_group = (
            np.bincount(row_group, data.weights).astype(np.int64),
            np.bincount(item_group),
        )
        return cls(
            sizes, row_group, item_group, *_fit_probabilities(sizes, rows_per_group, counts, items_per_group)
        )


def _fit_probabilities(
    sizes: Ints, rows_per_group: Ints, counts: Ints, items_per_group: Ints
) -> tuple[Floats, float]:
    """Where the Gale-Ryser bound is tight for the k largest rows, the margins force blocks of cells: those
    rows contain every item of count >= k, and no other row contains an item of count <= k."""
    k = np.append(np.cumsum(rows_per_group[::-1])[::-1], 0)  # rows in this group and the larger ones
    required_cells = np.append(np.cumsum((sizes * rows_per_group)[::-1])[::-1], 0)
    ones, zeros = np.zeros((2, len(sizes), len(counts)), bool)
    for group in np.flatnonzero(required_cells == np.minimum.outer(k, counts) @ items_per_group):
        ones[group:, counts >= k[group]] = True
        zeros[:group, counts <= k[group]] = True
    free = ~(ones | zeros)
    row_log_odds, item_log_odds = np.zeros(len(sizes)), np.zeros(len(counts))

    def compute_probabilities() -> Floats:
        return np.where(free, 1 / (1 + np.exp(-np.add.outer(row_log_odds, item_log_odds))), ones)

    def compute_step(error: Floats, slope: Floats) -> Floats:
        return (error / slope.clip(1e-300)).clip(-1, 1)

    p = compute_probabilities()
    for _ in range(MAX_SWEEPS):
        item_log_odds += compute_step(counts - rows_per_group @ p, rows_per_group @ (p * (1 - p)))
        p = compute_probabilities()
        row_log_odds += compute_step(sizes - p @ items_per_group, (p * (1 - p)) @ items_per_group)
        p = compute_probabilities()
        residual = max(np.abs(counts - rows_per_group @ p).max(), np.abs(sizes - p @ items_per_group).max())
        if residual <= max(TOLERANCE, 1e-14 * k[0]):  # the precision of a sum over all rows
            break
    return p, float(residual)


def find_significant_tiles(baseline: Baseline, tiles: RaggedArray, alpha: float) -> Ints:
    """Return the tiles in which some item goes with the rest beyond what basket size predicts. With entities,
    which the model knows nothing of, each item must."""
    search_space = count_search_space(baseline.data, int(tiles.sizes.max(initial=2)))
    max_log_p = compute_max_log_p("layered", alpha, search_space, len(tiles))
    owners, sizes = tiles.row_indices, tiles.sizes
    log_p = adjust_layered(baseline.evaluate_items(tiles, max_log_p).log_p, search_space, sizes[owners])
    passed_counts = np.bincount(owners[log_p <= np.log(alpha)], minlength=len(tiles))
    return np.flatnonzero(passed_counts >= (1 if baseline.data.entities is None else sizes))


def select_informative_tiles(
    data: Transactions, model: BackgroundModel, tiles: RaggedArray, counts: Ints, k: int, preference: Floats
) -> tuple[Ints, Floats, Floats]:
    """Return up to `k` tiles, each the best given the cells of the earlier ones, with their scores and bits.

    `counts` is the support count of each tile. Ties go to the higher `preference`.
    """
    item_count = np.count_nonzero(data.counts)
    if not len(tiles) or not item_count:
        return np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
    density = min(data.counts.sum() / data.total / item_count, 0.5)
    empty_tile_bits = (data.total + item_count) * -np.log2(1 - density)
    lengths = (counts + tiles.sizes) * np.log2(1 / density - 1) + empty_tile_bits
    bit_costs = -np.log2(np.where(model.probabilities > 0, model.probabilities, 1))
    # A tile's rows are at least as large as it is.
    max_costs = np.maximum.accumulate(bit_costs[::-1])[::-1]
    max_costs = max_costs[np.searchsorted(model.sizes[:-1], np.arange(tiles.sizes.max() + 1))]
    grouped, word_group = _align_groups_to_words(data, model.row_group)
    beliefs = np.ascontiguousarray(bit_costs.T), model.item_group, word_group
    queue = TileQueue(grouped, *pack_dense_items(grouped), *beliefs, tiles, lengths, preference)
    queue.initialize_bounds(counts, max_costs)

    scores: dict[int, float] = {}
    while len(scores) < k:
        report_progress("Updating beliefs", len(scores) / k)
        if result := queue.select_next(_TILES_PER_CALL):
            if result[1] <= 0:
                break
            scores[result[0]] = result[1]
    rows, score = np.fromiter(scores, np.int64), np.fromiter(scores.values(), np.float64)
    return rows, score, score * lengths[rows]


def _align_groups_to_words(data: Transactions, row_group: Ints) -> tuple[Transactions, Ints]:
    """Return the rows sorted by group, each padded to a multiple of 64 rows, and the group of each word."""
    group_sizes = np.bincount(row_group)
    words = (group_sizes + 63) // 64
    positions = np.arange(len(row_group)) + np.repeat(
        (64 * compute_offsets(words) - compute_offsets(group_sizes))[:-1], group_sizes
    )
    order = np.full(64 * words.sum(), len(row_group))
    order[positions] = RaggedArray.singletons(row_group.astype(np.int32)).transpose(len(group_sizes)).codes
    rows = RaggedArray(np.append(data.rows.offsets, len(data.rows.codes)), data.rows.codes).take(order)
    weights = None if data.weights is None else np.append(data.weights, 1)[order]
    return Transactions(rows, data.names, weights), np.repeat(np.arange(len(words)), words)
