"""The Poisson tail in log space, which stays accurate where scipy.special underflows to 0."""

import cython
import numpy as np
from cython.cimports.libc.math import lgamma, log
from cython.cimports.libc.stdint import int64_t


def compute_log_poisson_cdf(counts: cython.const[int64_t][::1], means: cython.const[cython.double][::1]):
    """Return ln P(X <= count), summed outwards from the largest term; NaN where the mean is 0."""
    result = np.full(counts.shape[0], np.nan)
    out: cython.double[::1] = result
    i: int64_t
    k: int64_t
    peak: int64_t
    term: cython.double
    total: cython.double
    for i in range(counts.shape[0]):
        if means[i] > 0:
            peak = min(counts[i], cython.cast(int64_t, means[i]))
            total, term, k = 1, 1, peak
            while k > 0 and term > 1e-17:
                term *= k / means[i]
                total, k = total + term, k - 1
            term, k = 1, peak + 1
            while k <= counts[i] and term > 1e-17:
                term *= means[i] / k
                total, k = total + term, k + 1
            out[i] = min(peak * log(means[i]) - means[i] - lgamma(peak + 1) + log(total), 0)
    return result
