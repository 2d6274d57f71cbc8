"""Gaussian process regression of one variable on its inputs, and sample paths of its posterior.

The kernel is Matérn 5/2 plus a quadratic polynomial, on shared inverse length scales. An inverse
length scale of 0 removes the input. Linear variance components model the noise and the confounding.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import gammaincinv

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.vectors import allocate_padded_zeros, copy_padded
from dolab.design.optimization.kernels import (
    BIAS,
    INTERCEPT_VARIANCE,
    MATERN,
    NOISE,
    POLYNOMIAL,
    PathWorkspace,
    evaluate_paths,
)

_FEATURE_COUNT = 64  # a multiple of SIMD_WIDTH
_TAIL_EXPONENT = 3  # oversamples high frequencies, which dominate the posterior variance


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Distinct input points, each with the mean of its standardized outputs.

    Attributes
    ----------
    inputs, input_indices
        Shapes (point_count, column_count) and (column_count,). The indicator columns of a
        categorical input have the same index.
    outputs
        Shape (point_count,).
    bias_features
        Shape (point_count, feature_count): regressors of the confounding bias.
    components
        Shape (component_count, point_count, point_count): the covariances of the noise, the bias,
        and then any batch and time effects, each at unit variance.
    replicate_squares, replicate_count
        The sum of squares within points, and its degrees of freedom.
    """

    inputs: FloatArray
    input_indices: IntArray
    outputs: FloatArray
    bias_features: FloatArray
    components: FloatArray
    replicate_squares: float
    replicate_count: int


class KernelHyperparameters(NamedTuple):
    """`inverse_scales` by input; `variances` of the two kernels and then of each component."""

    inverse_scales: FloatArray
    variances: FloatArray


class SamplePaths:
    """`path_count` posterior functions in antithetic pairs (Wilson et al. 2020).

    Each is a prior draw from random Fourier features, plus a kernel regression on its residuals.
    """

    def __init__(
        self,
        data: TrainingSet,
        hyperparameters: KernelHyperparameters,
        path_count: int,
        rng: np.random.Generator,
    ) -> None:
        def draw_normals(count: int) -> FloatArray:
            half = rng.standard_normal((path_count // 2, count))
            return np.concatenate([half, -half])

        inverse_scales, variances = hyperparameters
        column_scales = inverse_scales[data.input_indices]
        self._scales, inputs = column_scales[column_scales > 0], data.inputs[:, column_scales > 0]
        points = inputs * self._scales
        (point_count, column_count), bias_count = points.shape, data.bias_features.shape[1]
        frequencies, fourier_variances = _sample_frequencies(column_count, rng)
        is_square = np.eye(column_count)[np.tri(column_count, dtype=np.bool_)]
        feature_variances = np.concatenate(
            [
                variances[MATERN] * fourier_variances,
                [INTERCEPT_VARIANCE],
                variances[POLYNOMIAL] * np.append(np.ones(column_count), 1 - is_square / 2),
                np.full(bias_count, variances[BIAS]),
            ]
        )
        self._work = work = PathWorkspace(
            copy_padded(points.T),
            copy_padded(np.vecdot(points, points)),
            copy_padded(data.bias_features.T),
            variances,
            frequencies,
            allocate_padded_zeros(path_count, point_count),
            allocate_padded_zeros(point_count, point_count),
            copy_padded(np.sqrt(feature_variances) * draw_normals(len(feature_variances))),
            allocate_padded_zeros(point_count),
            allocate_padded_zeros(len(feature_variances)),
        )
        is_noise = np.arange(NOISE, len(variances)) != BIAS
        noise = np.tensordot(variances[NOISE:] * is_noise, data.components, 1)
        residuals = data.outputs - draw_normals(point_count) @ np.linalg.cholesky(noise).T
        residuals -= self.evaluate(inputs[None], data.bias_features[None])  # still prior draws
        covariance = _compute_covariance(points, variances) + noise
        factor = cho_factor(covariance + variances[BIAS] * data.components[BIAS - NOISE])
        work.precision[:, :point_count] = cho_solve(factor, np.eye(point_count))
        work.coefficients[:, :point_count] = cho_solve(factor, residuals.T).T
        self.noise_deviation = float(np.sqrt(variances[NOISE] + variances[BIAS + 1 :].sum()))

    def evaluate(
        self, inputs: FloatArray, bias_features: FloatArray | None, held_out: IntArray | None = None
    ) -> FloatArray:
        """Return shape (path_count, query_count).

        `inputs` has only the columns with a positive inverse length scale. It and `bias_features`
        have shape (path_count or 1, query_count, column_count). `held_out` (query_count,) is the
        training point that each query must ignore, or -1.
        """
        work, shape = self._work, inputs.shape[:2]
        if bias_features is None:
            bias_features = np.zeros((*shape, len(work.bias_features)))
        values = np.empty((len(work.coefficients), shape[1]))
        evaluate_paths(
            work,
            np.ascontiguousarray(inputs * self._scales),
            np.ascontiguousarray(bias_features),
            np.full(shape[1], -1) if held_out is None else held_out,
            values,
        )
        return values


def _compute_covariance(points: FloatArray, variances: FloatArray) -> FloatArray:
    """Return the covariance of the noiseless function at scaled `points` (point_count, size)."""
    gram, distances = points @ points.T, np.sqrt(5) * cdist(points, points)
    matern = variances[MATERN] * (1 + distances * (1 + distances / 3)) * np.exp(-distances)
    return np.asarray(matern + variances[POLYNOMIAL] * gram * (1 + gram / 2) + INTERCEPT_VARIANCE)


def _sample_frequencies(
    column_count: int, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return `PathWorkspace.frequencies`, and the importance-weighted variance of each feature.

    The spectrum of the Matérn 5/2 kernel is Student's t with 5 degrees of freedom.
    """
    strata = (np.arange(_FEATURE_COUNT) + rng.uniform(0.1, 0.9, _FEATURE_COUNT)) / _FEATURE_COUNT
    scales = np.sqrt(2.5 / gammaincinv(2.5, strata**_TAIL_EXPONENT)) / (2 * np.pi)
    weights = strata ** (_TAIL_EXPONENT - 1)
    frequencies = rng.standard_normal((column_count, _FEATURE_COUNT)) * scales
    return np.vstack([frequencies, rng.random(_FEATURE_COUNT)]), 2 * weights / weights.sum()
