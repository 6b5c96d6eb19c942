"""Average ranks, Spearman's correlation, and its permutation test."""

from collections.abc import Sequence

import numpy as np

from rulerank.model.ragged import Floats, Ints

PERMUTATION_COUNT = 9_999
_PERMUTATION_BATCH_SIZE = 1_111


def compute_average_ranks(keys: Floats) -> Floats:
    """Rank 1 is the highest key, and NaN is last. Keys that differ only by rounding share their mean rank."""
    distinct_keys, key_indices = np.unique(-keys, return_inverse=True)
    starts_group = ~np.isclose(distinct_keys[1:], distinct_keys[:-1], rtol=1e-13, atol=0)
    tie_groups = np.append(0, np.cumsum(starts_group))[key_indices]
    sizes = np.bincount(tie_groups)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[tie_groups]


def compute_spearman_matrix(keys: Sequence[Floats]) -> Floats:
    """Return the correlation of every pair of rankings; NaN for a constant ranking."""
    ranks = np.array([compute_average_ranks(key) for key in keys])
    ranks -= (ranks.shape[1] + 1) / 2
    products = ranks @ ranks.T
    with np.errstate(invalid="ignore"):
        return np.clip(products / np.sqrt(np.outer(products.diagonal(), products.diagonal())), -1, 1)


def run_spearman_test(
    predictors: Floats, response: Floats, cluster_codes: Ints, seed: int
) -> tuple[Floats, Floats]:
    """Return Spearman's rho of each row of `predictors` with `response`, and a two-sided permutation p-value.

    The test correlates the mean ranks of the clusters and permutes whole clusters; p is 1 unless that
    correlation has the sign of rho. NaN is dropped pairwise. Both results are NaN for a constant variable.
    """
    rho, p = np.full((2, len(predictors)), np.nan)
    is_defined = ~np.isnan(predictors)
    for mask in {mask.tobytes(): mask for mask in is_defined if mask.sum() > 1}.values():
        indices = np.flatnonzero((is_defined == mask).all(axis=1))
        variables = np.vstack([response[mask], predictors[indices][:, mask]])
        ranks = np.array([_compute_unit_ranks(variable) for variable in variables])
        rho[indices] = (ranks[1:] @ ranks[0]).clip(-1, 1)
        cluster_ranks = np.array([_rank_clusters(variable, cluster_codes[mask]) for variable in variables])
        observed, generator = cluster_ranks[1:] @ cluster_ranks[0], np.random.default_rng(seed)
        extreme_counts = np.ones(len(indices))
        for _ in range(PERMUTATION_COUNT // _PERMUTATION_BATCH_SIZE):
            permuted = generator.permuted(np.tile(cluster_ranks[0], (_PERMUTATION_BATCH_SIZE, 1)), axis=1)
            extreme_counts += (np.abs(permuted @ cluster_ranks[1:].T) >= np.abs(observed) - 1e-12).sum(axis=0)
        p[indices] = np.where(observed * rho[indices] > 0, extreme_counts / (PERMUTATION_COUNT + 1), 1)
    return rho, np.where(np.isnan(rho), np.nan, p)


def _rank_clusters(values: Floats, cluster_codes: Ints) -> Floats:
    """Return the unit ranks of the clusters, by the mean rank of their values. Code -1 is in no cluster."""
    is_assigned = cluster_codes >= 0
    _, codes, sizes = np.unique(cluster_codes[is_assigned], return_inverse=True, return_counts=True)
    return _compute_unit_ranks(np.bincount(codes, compute_average_ranks(values)[is_assigned]) / sizes)


def _compute_unit_ranks(values: Floats) -> Floats:
    centered = compute_average_ranks(values) - (len(values) + 1) / 2
    with np.errstate(invalid="ignore"):
        return centered / np.linalg.norm(centered)
