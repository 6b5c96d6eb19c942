"""Count three-way tables, and filter stratified 2×2 tables for reversals with significant confounding."""

import cython
import numpy as np
from cython.cimports.libc.math import M_PI, erfc, exp, fabs, log, log1p, sqrt
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t

MIN_ARM_SIZE = cython.declare(int64_t, 5)
MAX_STRATA = cython.declare(int64_t, 256)


def count_cube(
    first: cython.const[uint8_t][::1],
    second: cython.const[uint8_t][::1],
    third: cython.const[uint8_t][::1],
    weights: cython.const[int64_t][::1] | None,
    shape: tuple,
    rows: cython.const[int64_t][::1] | None = None,
):
    """Return the weight of `rows` (default: all) for each combination of three codes, which must be within `shape`."""
    cube = np.zeros(shape, np.uint32)
    cells: uint32_t[::1] = cube.reshape(-1)
    height: int64_t = shape[1]
    width: int64_t = shape[2]
    is_weighted: cython.bint = weights is not None
    index: int64_t
    i: int64_t
    with cython.nogil:
        if rows is not None:
            for index in range(rows.shape[0]):
                i = rows[index]
                cells[(first[i] * height + second[i]) * width + third[i]] += weights[i] if is_weighted else 1
        elif is_weighted:
            for i in range(first.shape[0]):
                cells[(first[i] * height + second[i]) * width + third[i]] += weights[i]
        else:
            for i in range(first.shape[0]):
                cells[(first[i] * height + second[i]) * width + third[i]] += 1
    return cube


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compute_log_tail(statistic: float, degrees: int64_t) -> float:
    """Return the log of the chi-squared upper tail, by the finite series for integer degrees of freedom."""
    half: float = statistic / 2
    if not half > 0:
        return 0
    total: float = -half
    term: float = log(half) - half
    power: float = 1
    if degrees % 2:
        power, term = 0.5, 0.5 * log(4 * half / M_PI) - half
        if half < 600:
            total = log(erfc(sqrt(half)))
        else:
            total = log1p((0.75 / half - 0.5) / half) - half - 0.5 * log(M_PI * half)
    while 2 * power < degrees:
        total = max(total, term) + log1p(exp(-fabs(total - term)))
        power += 1
        term += log(half / power)
    return min(total, 0)


def compute_log_tails(statistics: cython.const[cython.double][::1], degrees: cython.const[int64_t][::1]):
    result = np.empty(statistics.shape[0])
    out: cython.double[::1] = result
    i: int64_t
    for i in range(statistics.shape[0]):
        out[i] = compute_log_tail(statistics[i], degrees[i])
    return result


@cython.final
@cython.cclass
class ReversalFilter:
    """Collects the reversed tables whose confounding has log p <= `log_alpha`. Not thread-safe."""

    examined_count = cython.declare(int64_t, visibility="readonly")
    log_alpha: float
    include_partial: cython.bint
    table: int64_t[:, ::1]  # current strata: level, then the event and row counts of each arm
    size: int64_t
    reversals: int64_t[:, ::1]  # cause, outcome, confounder, kind, stratum count
    log_p: cython.double[::1]
    strata: int64_t[:, ::1]
    reversal_count: int64_t
    stratum_count: int64_t

    def __init__(self, log_alpha: float, include_partial: cython.bint):
        self.log_alpha, self.include_partial = log_alpha, include_partial
        self.table, self.strata = np.empty((2, MAX_STRATA, 5), np.int64)
        self.reversals, self.log_p = np.empty((MAX_STRATA, 5), np.int64), np.empty(MAX_STRATA)

    def get_results(self):
        return (
            np.array(self.reversals[: self.reversal_count]),
            np.array(self.log_p[: self.reversal_count]),
            np.array(self.strata[: self.stratum_count]),
        )

    def scan_cube(
        self,
        cube: cython.const[cython.double][:, :, :],
        causes: cython.const[int64_t][:, ::1],
        outcomes: cython.const[int64_t][:, ::1],
        confounders: cython.const[int64_t][:, ::1],
        conflicts: cython.const[uint8_t][:, ::1],
    ):
        """Test each cause, outcome and confounder. A cube axis lists variables' levels, each followed by a total.

        A cause is (variable, id, index, reference index, whether the reference is a total, id with the arms
        swapped or -1). An outcome is (variable, id, index, index of its total, whether it has no missing values).
        A confounder is (variable, first index, level count).
        """
        i: int64_t
        j: int64_t
        k: int64_t
        z: int64_t
        with cython.nogil:
            for i in range(causes.shape[0]):
                x: int64_t = causes[i, 2]
                x_reference: int64_t = causes[i, 3]
                is_total: int64_t = causes[i, 4]
                for k in range(confounders.shape[0]):
                    if conflicts[causes[i, 0], confounders[k, 0]]:
                        continue
                    # Outcomes without missing values have the same arms, so one balance test can prune them all.
                    is_tested: cython.bint = False
                    is_balanced: cython.bint = False
                    for j in range(outcomes.shape[0]):
                        if (
                            conflicts[causes[i, 0], outcomes[j, 0]]
                            or conflicts[outcomes[j, 0], confounders[k, 0]]
                        ):
                            continue
                        if is_balanced and outcomes[j, 4]:
                            self.examined_count += 1
                            continue
                        y: int64_t = outcomes[j, 2]
                        y_total: int64_t = outcomes[j, 3]
                        for z in range(confounders[k, 1], confounders[k, 1] + confounders[k, 2]):
                            event_count: int64_t = cython.cast(int64_t, cube[x, y, z])
                            row_count: int64_t = cython.cast(int64_t, cube[x, y_total, z])
                            self.add_stratum(
                                z - confounders[k, 1],
                                event_count,
                                row_count,
                                cython.cast(int64_t, cube[x_reference, y, z]) - is_total * event_count,
                                cython.cast(int64_t, cube[x_reference, y_total, z]) - is_total * row_count,
                            )
                        if outcomes[j, 4] and not is_tested:
                            is_tested, is_balanced = True, self.are_arms_balanced()
                        self.test_table(causes[i, 1], causes[i, 5], outcomes[j, 1], confounders[k, 0])

    def scan_rules(
        self,
        counts: cython.const[int64_t][:, ::1],
        rules: cython.const[int64_t][:, ::1],
        confounder: int64_t,
    ):
        """Test each rule against `confounder`. `counts` is indexed by level and itemset.

        A rule is its id, then the itemsets of the exposed arm's events and rows, and of both arms' events and rows.
        """
        i: int64_t
        z: int64_t
        with cython.nogil:
            for i in range(rules.shape[0]):
                for z in range(counts.shape[0]):
                    event_count: int64_t = counts[z, rules[i, 1]]
                    row_count: int64_t = counts[z, rules[i, 2]]
                    self.add_stratum(
                        z,
                        event_count,
                        row_count,
                        counts[z, rules[i, 3]] - event_count,
                        counts[z, rules[i, 4]] - row_count,
                    )
                self.test_table(rules[i, 0], -1, rules[i, 0], confounder)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def add_stratum(self, level: int64_t, a: int64_t, n1: int64_t, c: int64_t, n0: int64_t) -> cython.void:
        if n1 >= MIN_ARM_SIZE and n0 >= MIN_ARM_SIZE:
            row: cython.pointer[int64_t] = cython.address(self.table[self.size, 0])
            row[0], row[1], row[2], row[3], row[4] = level, a, n1, c, n0
            self.size += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def are_arms_balanced(self) -> cython.bint:
        """Return whether the current table's arms do not differ significantly in their stratum distribution."""
        t: cython.pointer[int64_t] = cython.address(self.table[0, 0])
        return (
            self.size < 2
            or compute_log_tail(compute_exposure_statistic(t, self.size), self.size - 1) > self.log_alpha
        )

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def test_table(
        self, cause: int64_t, swapped_cause: int64_t, outcome: int64_t, confounder: int64_t
    ) -> cython.int:
        """Record the current table if it is a significant reversal, and clear it."""
        size: int64_t = self.size
        self.size = 0
        self.examined_count += 1
        if size < 2:
            return 0
        t: cython.pointer[int64_t] = cython.address(self.table[0, 0])
        pooled = cython.declare(int64_t[5], [0, 0, 0, 0, 0])
        k: int64_t
        j: int64_t
        for k in range(size):
            for j in range(1, 5):
                pooled[j] += t[5 * k + j]
        direction: int64_t = pooled[1] * pooled[4] - pooled[3] * pooled[2]
        if not direction:
            return 0
        opposing_count: int64_t = 0
        agreeing_count: int64_t = 0
        opposing_weight: float = 0
        agreeing_weight: float = 0
        for k in range(0, 5 * size, 5):
            determinant: int64_t = (t[k + 1] * t[k + 4] - t[k + 3] * t[k + 2]) * (1 if direction > 0 else -1)
            weight: float = cython.cast(cython.double, determinant) / (t[k + 2] + t[k + 4])
            opposing_count += determinant < 0
            agreeing_count += determinant > 0
            opposing_weight -= min(weight, 0)
            agreeing_weight += max(weight, 0)
        kind: int64_t = (
            0
            if opposing_count == size
            else 1
            if not agreeing_count
            else 3 - (opposing_weight > agreeing_weight * (1 + 1e-12))
        )
        if not opposing_count or (kind == 3 and not self.include_partial):
            return 0
        log_p: float = compute_log_tail(
            min(compute_exposure_statistic(t, size), compute_outcome_statistic(t, size, pooled)), size - 1
        )
        if log_p > self.log_alpha:
            return 0
        if self.reversal_count == self.reversals.shape[0] or self.stratum_count + size > self.strata.shape[0]:
            with cython.gil:
                self.grow_buffers()
        should_swap: cython.bint = direction < 0 and swapped_cause >= 0
        reversal: cython.pointer[int64_t] = cython.address(self.reversals[self.reversal_count, 0])
        reversal[0], reversal[1], reversal[2] = swapped_cause if should_swap else cause, outcome, confounder
        reversal[3], reversal[4] = kind, size
        self.log_p[self.reversal_count] = log_p
        self.reversal_count += 1
        for k in range(size):
            for j in range(5):
                self.strata[self.stratum_count + k, j] = t[
                    5 * k + (1 + (j + 1) % 4 if should_swap and j else j)
                ]
        self.stratum_count += size
        return 0

    @cython.cfunc
    def grow_buffers(self):
        self.reversals = np.resize(self.reversals, (2 * self.reversal_count + MAX_STRATA, 5))
        self.log_p = np.resize(self.log_p, self.reversals.shape[0])
        self.strata = np.resize(self.strata, (2 * self.stratum_count + MAX_STRATA, 5))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compute_exposure_statistic(t: cython.pointer[int64_t], size: int64_t) -> float:
    """Return the generalized Cochran-Mantel-Haenszel statistic of arm against stratum."""
    exposed: float = 0
    total: float = 0
    sum_of_squares: float = 0
    k: int64_t
    for k in range(0, 5 * size, 5):
        exposed += t[k + 2]
        total += t[k + 2] + t[k + 4]
    exposure_rate: float = exposed / total
    for k in range(0, 5 * size, 5):
        residual: float = t[k + 2] - (t[k + 2] + t[k + 4]) * exposure_rate
        sum_of_squares += residual * residual / (t[k + 2] + t[k + 4])
    return sum_of_squares * (total - 1) / (total * exposure_rate * (1 - exposure_rate))


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def compute_outcome_statistic(
    t: cython.pointer[int64_t], size: int64_t, pooled: cython.pointer[int64_t]
) -> float:
    """Return the generalized Cochran-Mantel-Haenszel statistic of outcome against stratum, given the arm.

    The covariance is a diagonal matrix minus uu' and vv', one term per arm, so Woodbury's identity inverts it.
    """
    p1: float = cython.cast(cython.double, pooled[1]) / pooled[2]
    p0: float = cython.cast(cython.double, pooled[3]) / pooled[4]
    c1: float = p1 * (1 - p1) / (pooled[2] - 1)
    c0: float = p0 * (1 - p0) / (pooled[4] - 1)
    if c1 + c0 == 0:
        return 0
    dd: float = 0
    du: float = 0
    dv: float = 0
    uu: float = 1
    uv: float = 0
    vv: float = 1
    k: int64_t
    for k in range(5, 5 * size, 5):
        d: float = t[k + 1] - t[k + 2] * p1 + t[k + 3] - t[k + 4] * p0
        u: float = sqrt(c1) * t[k + 2]
        v: float = sqrt(c0) * t[k + 4]
        inverse: float = 1 / (c1 * pooled[2] * t[k + 2] + c0 * pooled[4] * t[k + 4])
        dd += d * d * inverse
        du += d * u * inverse
        dv += d * v * inverse
        uu -= u * u * inverse
        uv -= u * v * inverse
        vv -= v * v * inverse
    return dd + (du * du * vv - 2 * du * dv * uv + dv * dv * uu) / (uu * vv - uv * uv)
