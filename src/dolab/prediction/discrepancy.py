"""What the equations leave unexplained in the experiments, as a model of their error elsewhere."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from dolab.core.arrays import FloatArray, IntArray
from dolab.prediction.columns import MIN_STD, ColumnTable

_VARIANCE_RATIOS = 0.0, *np.geomspace(1e-3, 16, 8)  # of an effect, over that of a row's noise
_MAX_PRIOR_WEIGHT = 30  # in degrees of freedom, of the variance within regimes
_EM_ITERATION_COUNT = 20
_GAIN_PRIOR_VARIANCE = 0.1
_RELATIVE_ERRORS = np.geomspace(0.002, 2, 32)


class ResidualEffects(NamedTuple):
    """The posterior of the coefficients of residual = common + doses @ specific + noise."""

    means: FloatArray  # (1 + target_count, column_count): the common response, then each target's
    variances: FloatArray  # of the same shape
    prior_variances: FloatArray  # (column_count,): of the effect of a further target


def fit_residual_effects(
    table: ColumnTable, sizes: IntArray, doses: FloatArray, residuals: FloatArray
) -> ResidualEffects:
    """Regress `residuals` (experiment_count, column_count) on `doses` (..., target_count).

    `sizes` are the experiments' row counts. The two prior variances of each column are averaged
    over a grid, whose weights are estimated from all columns (Stephens 2017).
    """
    data, design = table.data, np.column_stack([np.ones(len(doses)), doses])
    deviations = table.values - data.compute_regime_means(table.values)[data.regime_indices]
    within_count = data.row_count - int(np.count_nonzero(data.regime_sizes))
    prior_weight = min(within_count, _MAX_PRIOR_WEIGHT)
    prior_squares = prior_weight * (deviations**2).sum(axis=0) / max(within_count, 1) + MIN_STD**2
    noise = np.diag(1 / sizes) + (1 / table.baseline_row_count if table.baseline_row_count else 0)
    total_weight = len(sizes) + prior_weight + 1e-9
    log_likelihoods, components = [], []
    for common, specific in itertools.product(_VARIANCE_RATIOS[::2], _VARIANCE_RATIOS):
        ratios = np.array([common, *[specific] * doses.shape[1]])
        factor = cho_factor(table.design_effect * noise + design * ratios @ design.T)
        squares = (residuals * cho_solve(factor, residuals)).sum(axis=0) + prior_squares
        log_determinant = 2 * np.log(factor[0].diagonal()).sum()
        log_likelihoods.append(-(log_determinant + total_weight * np.log(squares)) / 2)
        weights = cho_solve(factor, design * ratios).T
        remaining = np.maximum(ratios * (1 - (weights * design.T).sum(axis=1)), 0)
        components.append((weights, remaining, specific, squares / total_weight))
    # The initial prior decreases with the variances, and remains as one pseudo-observation.
    initial = softmax(-np.add.outer(np.arange(5), np.arange(9)).ravel() / 1.5)
    prior = initial
    for _ in range(_EM_ITERATION_COUNT):
        posterior = softmax(np.log(prior)[:, None] + log_likelihoods, axis=0)
        prior = posterior.sum(axis=1) + initial
    means, moments = np.zeros((2, design.shape[1], residuals.shape[1]))
    prior_variances = np.zeros(residuals.shape[1])
    for (weights, remaining, specific, variance), share in zip(components, posterior, strict=True):
        estimates = weights @ residuals
        means += share * estimates
        moments += share * (estimates**2 + remaining[:, None] * variance)
        prior_variances += share * specific * variance
    return ResidualEffects(means, np.maximum(moments - means**2, 0), prior_variances)


def fit_gain(
    predicted: FloatArray, observed: FloatArray, variances: FloatArray
) -> tuple[float, float]:
    """Return the slope of `observed` on `predicted`, and the relative error about that line.

    The three arrays have one shape. `variances` are those of the differences without that error,
    whose prior is log-uniform.
    """
    is_informative = predicted**2 > 4 * variances
    predicted, observed = predicted[is_informative], observed[is_informative]
    totals = variances[is_informative] + (_RELATIVE_ERRORS[:, None] * predicted) ** 2
    precisions = (predicted**2 / totals).sum(axis=1) + 1 / _GAIN_PRIOR_VARIANCE
    gains = ((predicted * observed / totals).sum(axis=1) + 1 / _GAIN_PRIOR_VARIANCE) / precisions
    deviances = ((observed - gains[:, None] * predicted) ** 2 / totals + np.log(totals)).sum(axis=1)
    deviances += (gains - 1) ** 2 / _GAIN_PRIOR_VARIANCE + np.log(precisions)
    weights = softmax(-deviances / 2)
    return max(float(weights @ gains), 0.0), float(np.exp(weights @ np.log(_RELATIVE_ERRORS)))
