"""The Gaussian likelihood of linear equations with correlated residuals, under experiments."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.discovery.preprocessing.prepared import PreparedData

RIDGE = 1e-4  # on the diagonal of the standardised second moments
_MEAN_DRIFT_VARIANCE = 1e-3  # of a regime's mean, which limits its weight


class RegimeMoments(NamedTuple):
    """Second moments about the baseline mean, scaled so that `total` has a unit diagonal."""

    total: FloatArray  # (variable_count, variable_count)
    targets: IntArray  # (target_count,)
    removed: FloatArray  # one such matrix for each target: the part that its equation omits
    hard_fractions: FloatArray  # (variable_count,): of the rows in which it is set
    row_count: int


def compute_regime_moments(data: PreparedData, is_target: BoolArray) -> RegimeMoments:
    """A hard experiment removes its target's equation, and a soft one frees its intercept."""
    sizes, means = data.regime_sizes, data.compute_regime_means(data.numeric_values)
    centred = data.numeric_values - means[data.regime_indices]
    if (baseline_sizes := sizes * data.is_baseline).sum() >= 5:
        means -= baseline_sizes @ means / baseline_sizes.sum()
    means *= np.sqrt(sizes / (1 + sizes * _MEAN_DRIFT_VARIANCE))[:, None]
    targets = np.flatnonzero(is_target.any(axis=1))
    removed = np.zeros((len(targets), data.variable_count, data.variable_count))
    for output, target in zip(removed, targets, strict=True):
        is_set = data.is_hard_target[target, data.regime_indices]
        rows = np.vstack([centred[is_set], means[is_target[target]]])
        output[:] = rows.T @ rows
    total = centred.T @ centred + means.T @ means
    squares = np.maximum(total.diagonal(), 1e-9)
    norms = np.sqrt(np.outer(squares, squares))
    # Rounding makes the path of the optimiser the same in any units.
    return RegimeMoments(
        np.round(total / norms, 7) + RIDGE * np.eye(len(total)),
        targets,
        np.round(removed / norms, 7),
        np.minimum(data.is_hard_target @ sizes / data.row_count, 0.95),
        data.row_count,
    )


def compute_deviance(
    moments: RegimeMoments, equations: FloatArray, covariance: FloatArray
) -> tuple[float, FloatArray, FloatArray] | None:
    """Return -2 log likelihood by row, and its derivatives by both matrices.

    A row times `equations` gives its residuals, which have `covariance`.
    Leaving out one target's equation is a correction of rank one. For a regime of several targets
    the corrections are added, which is exact if their noises are independent and there is no cycle.
    The result is None unless `covariance` is positive definite and det(`equations`) is positive.
    """
    factor, status = lapack.dpotrf(covariance)
    sign, log_determinant = np.linalg.slogdet(equations)
    if status or sign <= 0:
        return None
    inverse_factor = lapack.dtrtri(factor)[0]
    precision, total_effects = inverse_factor @ inverse_factor.T, np.linalg.inv(equations)
    pivots, gains = precision.diagonal(), total_effects.diagonal()
    targets, fractions = moments.targets, moments.hard_fractions
    weighted, products = equations @ precision, moments.total @ equations
    removed = np.zeros_like(equations)
    removed[:, targets] = np.matvec(moments.removed, weighted.T[targets]).T / pivots[targets]
    removed_squares = (removed * weighted).sum(axis=0)
    value = np.vdot(products, weighted) - removed_squares.sum() - 2 * log_determinant
    value += 2 * np.log(factor.diagonal()).sum() + fractions @ np.log(pivots / gains**2)
    by_equations = (products - removed) @ precision - total_effects.T
    by_equations += (total_effects.T * (fractions / gains)) @ total_effects.T
    by_precision = equations.T @ (products - 2 * removed)
    by_precision = (by_precision + by_precision.T) / 2
    by_precision += np.diag((removed_squares + fractions) / pivots)
    return float(value), 2 * by_equations, precision - precision @ by_precision @ precision
