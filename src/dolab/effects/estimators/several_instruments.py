"""Weak-instrument-robust tests for several instruments (Moreira 2003; Kleibergen 2005)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dolab.core.arrays import FloatArray
from dolab.effects.estimators.task import EstimationContext, PointEstimate
from dolab.effects.estimators.uncertainty import compute_error_and_margin

_GRID_SIZE, _QUADRATURE_NODE_COUNT = 2001, 32
_SIGNIFICANCE_LEVEL, _NORMAL_QUANTILE = 0.05, 1.959964


class InstrumentTests(NamedTuple):
    """The slope's 95% interval, and the p-value of the test that all instruments give one slope."""

    interval: tuple[float, float]
    first_stage_f: float
    overidentification_p_value: float


def invert_likelihood_ratio_test(
    context: EstimationContext,
    reduced_forms: Sequence[PointEstimate],
    first_stages: Sequence[PointEstimate],
    slope: float,
    error: float,
) -> InstrumentTests:
    """Return the hull of the slopes that the conditional likelihood ratio test accepts.

    The sequences have each instrument's coefficient for the outcome and for the treatment. `slope`
    and its standard `error` centre and scale a grid of the whole real line.
    """
    from scipy.special import chdtrc

    count = len(first_stages)
    points = [*reduced_forms, *first_stages]
    reduced, first = np.split(np.array([point.value for point in points]), 2)
    covariance = _compute_covariance(context, points, slope)
    by_outcome, crossed = covariance[:count, :count], covariance[count:, :count]
    by_treatment = covariance[count:, count:]
    slopes = slope + error * np.tan(np.linspace(-math.pi / 2, math.pi / 2, _GRID_SIZE + 2)[1:-1])
    grid = slopes[:, None, None]
    moments = reduced - slopes[:, None] * first  # (grid_size, count), with mean 0 at the true slope
    precision = np.linalg.inv(by_outcome - grid * (crossed + crossed.T) + grid**2 * by_treatment)
    joint = crossed - grid * by_treatment
    weighted = np.matvec(precision, moments)
    jacobian = first - np.matvec(joint, weighted)  # independent of `moments`
    anderson_rubin = np.vecdot(moments, weighted)
    information = np.vecdot(jacobian, np.matvec(precision, jacobian))
    score = np.vecdot(jacobian, weighted) ** 2 / information
    # The joint statistic is the sum of those of `moments` and of `jacobian`, at every slope.
    values = np.r_[reduced, first]
    rank = np.maximum(values @ np.linalg.solve(covariance, values) - anderson_rubin, 0)
    root = np.sqrt((anderson_rubin - rank) ** 2 + 4 * score * rank)
    p_values = _compute_conditional_p_values((anderson_rubin - rank + root) / 2, rank, count)
    is_accepted = p_values > _SIGNIFICANCE_LEVEL
    accepted = np.r_[slopes[is_accepted], slope]
    is_bounded = not is_accepted[[0, -1]].any()
    return InstrumentTests(
        (float(accepted.min()), float(accepted.max())) if is_bounded else (-math.inf, math.inf),
        float(first @ np.linalg.solve(by_treatment, first)) / count,
        float(chdtrc(count - 1, anderson_rubin.min())),
    )


def _compute_covariance(
    context: EstimationContext, points: Sequence[PointEstimate], slope: float
) -> FloatArray:
    """Return the robust covariance, inflated for few clusters or serial dependence."""
    influence = np.array([point.influence for point in points], np.float64)
    by_unit, clusters = influence, context.data.cluster_indices
    if clusters is not None and context.data.series_order is None:
        by_unit = np.array([np.bincount(clusters, row) for row in influence])
    covariance = by_unit @ by_unit.T
    first = np.array([point.value for point in points[len(points) // 2 :]])
    direction = np.r_[first, -slope * first]
    _, margin = compute_error_and_margin(context, PointEstimate(0.0, direction @ influence))
    covariance += 1e-10 * np.diag(covariance.diagonal() + 1e-30)
    inflation = (margin / _NORMAL_QUANTILE) ** 2 / (direction @ covariance @ direction or 1)
    return np.asarray(max(inflation, 1) * covariance)


def _compute_conditional_p_values(
    statistics: FloatArray, rank: FloatArray, instrument_count: int
) -> FloatArray:
    """Return P(A / statistic + B / (statistic + rank) > 1), with A ~ χ²(1), B ~ χ²(count - 1)."""
    from scipy.special import chdtrc

    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODE_COUNT)
    squares, column = ((nodes + 1) / 2) ** 2, statistics[:, None]  # A / statistic
    densities = np.sqrt(column / (2 * math.pi)) * np.exp(-column * squares / 2)
    tails = chdtrc(instrument_count - 1, (column + rank[:, None]) * (1 - squares))
    return np.asarray(chdtrc(1, statistics) + (densities * tails) @ weights)
