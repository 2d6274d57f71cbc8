"""Compiled loops of the Gaussian processes: the likelihood, its Markov chain, and sample paths.

The last axis of each array that is marked as padded comes from `dolab.core.vectors`.
"""

import math
from typing import NamedTuple

import numpy as np

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.kernel import kernel, large_subroutine, subroutine
from dolab.core.vectors import SIMD_WIDTH, add_multiple, dot

INTERCEPT_VARIANCE = 4.0
MATERN, POLYNOMIAL, NOISE, BIAS = range(4)  # indices into `KernelHyperparameters.variances`
SLAB_MEAN, SLAB_DEVIATION = -0.6, 1.1  # of the log inverse length scale of an input in [-1, 1]

_MIN_LOG_NOISE, _MAX_LOG_VARIANCE = -12.0, 8.0
_RIDGE_SLOPE = 3.5  # longer length scales fit alike with larger variances, at this ratio of logs


class ChainWorkspace(NamedTuple):
    """A training set with its priors. A state has the log inverse scales, then the log variances.

    An excluded input has the log inverse scale -inf.
    """

    inputs: FloatArray  # (column_count, point_count), padded
    input_indices: IntArray  # (column_count,)
    outputs: FloatArray  # (point_count,)
    components: FloatArray  # (component_count, point_count, point_count), padded
    replicate_squares: float
    replicate_count: int
    inclusion_log_odds: FloatArray  # (input_count,)
    prior_means: FloatArray  # (state_size,)
    prior_deviations: FloatArray  # (state_size,)
    proposal: FloatArray  # (state_size,)
    scales: FloatArray  # (column_count,)
    norms: FloatArray  # (point_count,), padded
    residuals: FloatArray  # (point_count,), padded
    factor: FloatArray  # (point_count, point_count), padded


class PathWorkspace(NamedTuple):
    """Sample paths, as weights of a kernel basis and of the prior's features."""

    points: FloatArray  # (column_count, point_count), padded; scaled
    norms: FloatArray  # (point_count,), padded; squared
    bias_features: FloatArray  # (bias_count, point_count), padded
    variances: FloatArray
    frequencies: FloatArray  # (column_count + 1, fourier_count), in cycles; the last row is phases
    coefficients: FloatArray  # (path_count, point_count), padded
    precision: FloatArray  # (point_count, point_count), padded
    prior_weights: FloatArray  # (path_count, feature_count), padded
    basis: FloatArray  # (point_count,), padded
    features: FloatArray  # (feature_count,), padded: Fourier, 1, linear, quadratic, bias


@subroutine
def _compute_decay(x: float) -> float:
    """Return exp(-x) for x >= 0, to within 1e-13. Unlike `math.exp`, it is vectorized by LLVM."""
    y = min(x, 40.0) * (-1 / 64)
    tail = 1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040)))
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * tail)))
    for _ in range(6):
        value *= value
    return value


@subroutine
def _compute_cosine(cycles: float) -> float:
    """Return cos(2 pi cycles), to within 1e-4, from the Taylor series of half the angle."""
    y = (math.pi * (cycles - np.floor(cycles + 0.5))) ** 2
    half = 1 + y * (-1 / 2 + y * (1 / 24 + y * (-1 / 720 + y * (1 / 40320))))
    return float(2 * half * half - 1)


@large_subroutine
def _apply_covariance(
    row: FloatArray, norm: float, norms: FloatArray, matern: float, polynomial: float, count: int
) -> None:
    """Replace the first `count` inner products in `row` with covariances. Norms are squared."""
    for index in range((count + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH):
        product = row[index]
        distance = math.sqrt(5 * abs(norm + norms[index] - 2 * product))
        covariance = matern * (1 + distance * (1 + distance * (1 / 3))) * _compute_decay(distance)
        row[index] = covariance + polynomial * product * (1 + product / 2) + INTERCEPT_VARIANCE


@subroutine
def _fill_covariance(work: ChainWorkspace, state: FloatArray) -> None:
    """Set the lower triangle of `work.factor` to the covariance of the outputs."""
    point_count, offset = len(work.outputs), len(work.inclusion_log_odds)
    inputs, factor, norms, scales = work.inputs, work.factor, work.norms, work.scales
    for point in range(point_count):
        norms[point] = 0.0
        for other in range(point // SIMD_WIDTH * SIMD_WIDTH + SIMD_WIDTH):
            factor[point, other] = 0.0
    for column in range(len(inputs)):
        scales[column] = math.exp(2 * state[work.input_indices[column]])
        for point in range(point_count if scales[column] else 0):
            multiple = scales[column] * inputs[column, point]
            norms[point] += multiple * inputs[column, point]
            add_multiple(factor[point], multiple, inputs[column], point + 1)
    matern, polynomial = math.exp(state[offset + MATERN]), math.exp(state[offset + POLYNOMIAL])
    for point in range(point_count):
        _apply_covariance(factor[point], norms[point], norms, matern, polynomial, point + 1)
    for component in range(len(work.components)):
        variance = math.exp(state[offset + NOISE + component])
        for point in range(point_count):
            add_multiple(factor[point], variance, work.components[component, point], point + 1)


@large_subroutine
def _compute_log_likelihood(work: ChainWorkspace, state: FloatArray) -> float:
    """Return the log marginal likelihood up to a constant, by LDL' from the last row."""
    _fill_covariance(work, state)
    point_count, factor, inverse_pivots = len(work.outputs), work.factor, work.norms
    for point in range(point_count):
        work.residuals[point] = work.outputs[point]
    log_noise = state[len(work.inclusion_log_odds) + NOISE]
    deviance = work.replicate_squares * math.exp(-log_noise) + work.replicate_count * log_noise
    for point in range(point_count - 1, -1, -1):
        row = factor[point]
        for later in range(point + 1, point_count):
            add_multiple(
                row, -factor[later, point] * inverse_pivots[later], factor[later], point + 1
            )
        if not row[point] > 0:
            return -math.inf
        inverse_pivots[point], residual = 1 / row[point], work.residuals[point]
        deviance += residual * residual * inverse_pivots[point] + math.log(row[point])
        add_multiple(work.residuals, -residual * inverse_pivots[point], row, point)
    return float(-deviance / 2)


@subroutine
def _compute_prior_ratio(work: ChainWorkspace, state: FloatArray) -> float:
    """Return the log prior ratio of `work.proposal` to `state`, without births and deaths."""
    proposal, log_ratio = work.proposal, 0.0
    if proposal[len(work.inclusion_log_odds) + NOISE] < _MIN_LOG_NOISE:
        return -math.inf
    for index in range(len(state)):
        if proposal[index] > _MAX_LOG_VARIANCE:
            return -math.inf
        if min(state[index], proposal[index]) > -math.inf:
            mean, deviation = work.prior_means[index], work.prior_deviations[index]
            change = (state[index] - mean) ** 2 - (proposal[index] - mean) ** 2
            log_ratio += change / (2 * deviation**2)
    return log_ratio


@kernel
def run_sweeps(
    work: ChainWorkspace, state: FloatArray, draws: FloatArray, death_probability: float
) -> float:
    """Update `state` by Metropolis-Hastings, and return its log likelihood.

    `draws` has shape (sweep_count, state_size + 1, 4): for each move a symmetric step, a standard
    normal, a uniform and an exponential variate. The last move changes all length scales at once.
    """
    input_count, proposal = len(work.inclusion_log_odds), work.proposal
    log_likelihood = _compute_log_likelihood(work, state)
    for sweep in range(len(draws)):
        for move in range(len(state) + 1):
            step, log_ratio = draws[sweep, move, 0], 0.0
            for index in range(len(state)):
                proposal[index] = state[index]
            if move == len(state):
                for index in range(input_count + NOISE):
                    proposal[index] += step if index < input_count else -_RIDGE_SLOPE * step
            elif state[move] == -math.inf:  # a birth from the slab, whose density cancels
                proposal[move] = SLAB_MEAN + SLAB_DEVIATION * draws[sweep, move, 1]
                log_ratio = work.inclusion_log_odds[move] + math.log(death_probability)
            elif move < input_count and draws[sweep, move, 2] < death_probability:
                proposal[move] = -math.inf
                log_ratio = -work.inclusion_log_odds[move] - math.log(death_probability)
            else:
                proposal[move] += step
            log_ratio += _compute_prior_ratio(work, state)
            proposed = _compute_log_likelihood(work, proposal)
            if proposed + log_ratio + draws[sweep, move, 3] > log_likelihood:
                log_likelihood = proposed
                for index in range(len(state)):
                    state[index] = proposal[index]
    return log_likelihood


@large_subroutine
def _fill_features(work: PathWorkspace, point: FloatArray, bias: FloatArray) -> None:
    """Set `work.basis` and `work.features` for one scaled `point`, with its `bias` features."""
    basis, features, count = work.basis, work.features, work.frequencies.shape[1]
    for index in range(len(basis)):
        basis[index] = 0.0
    for index in range(count):
        features[index] = work.frequencies[len(point), index]
    norm = 0.0
    for column in range(len(point)):
        norm += point[column] ** 2
        add_multiple(basis, point[column], work.points[column], len(basis))
        add_multiple(features, point[column], work.frequencies[column], count)
    matern, polynomial = work.variances[MATERN], work.variances[POLYNOMIAL]
    _apply_covariance(basis, norm, work.norms, matern, polynomial, len(basis))
    for index in range(count):
        features[index] = _compute_cosine(features[index])
    features[count] = 1.0
    for column in range(len(point)):
        features[count + 1 + column] = point[column]
    count += 1 + len(point)
    for column in range(len(point)):
        for other in range(column + 1):
            features[count + other] = point[column] * point[other]
        count += column + 1
    for column in range(len(bias)):
        features[count + column] = bias[column]
        multiple = work.variances[BIAS] * bias[column]
        add_multiple(basis, multiple, work.bias_features[column], len(basis))


@kernel
def evaluate_paths(
    work: PathWorkspace, points: FloatArray, biases: FloatArray, held_out: IntArray, out: FloatArray
) -> None:
    """Fill `out` (path_count, query_count). See `SamplePaths.evaluate` for the arguments."""
    basis, paths_per_group = work.basis, len(out) // len(points)
    for group in range(len(points)):
        for query in range(points.shape[1]):
            _fill_features(work, points[group, query], biases[group, query])
            point, influence = max(held_out[query], 0), 0.0
            if held_out[query] >= 0:
                influence = dot(basis, work.precision[point], len(basis))
                influence /= work.precision[point, point]
            for path in range(group * paths_per_group, (group + 1) * paths_per_group):
                value = dot(work.features, work.prior_weights[path], len(work.features))
                value += dot(basis, work.coefficients[path], len(basis))
                out[path, query] = value - influence * work.coefficients[path, point]
