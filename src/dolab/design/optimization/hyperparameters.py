"""The posterior over a Gaussian process's inputs, length scales and variances.

Each input has a spike-and-slab prior. An input that the data cannot exclude, such as a setting that
has hardly varied, therefore stays in some samples, and keeps being explored.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from dolab.core.arrays import FloatArray
from dolab.core.vectors import allocate_padded_zeros, copy_padded
from dolab.design.optimization.gaussian_process import KernelHyperparameters, TrainingSet
from dolab.design.optimization.kernels import (
    NOISE,
    SLAB_DEVIATION,
    SLAB_MEAN,
    ChainWorkspace,
    run_sweeps,
)

# Normal priors on logarithms, as (mean, deviation), for inputs in [-1, 1] and standardized outputs.
_VARIANCE_PRIORS = [(0.0, 2.0), (-1.0, 2.5), (-3.0, 2.5), (-5.0, 2.5)]
_COMPONENT_PRIOR = -3.0, 2.5
_PILOT_OFFSETS = 0.5, 2.5  # added to the log inverse scales: a smooth start and a rough one
_PILOT_SWEEP_COUNT, _BURN_IN_SWEEP_COUNT, _SWEEPS_PER_SAMPLE = 12, 12, 5
_DEATH_PROBABILITY = 0.5
_RELATIVE_STEP_RANGE, _RIDGE_DEVIATION = (0.15, 0.9), 0.6


def sample_hyperparameters(
    data: TrainingSet, inclusion_priors: FloatArray, rng: np.random.Generator
) -> Iterator[KernelHyperparameters]:
    """Yield samples without end, from a Metropolis-Hastings chain.

    `inclusion_priors` (input_count,) are the prior probabilities that the inputs have an effect.
    The chain continues the better of two pilot chains. They keep all inputs, because single births
    cannot restore a pair of inputs that act only together.
    """
    work, input_count = build_workspace(data, inclusion_priors), len(inclusion_priors)
    deviations = np.append(work.prior_deviations, _RIDGE_DEVIATION)

    def advance_chain(state: FloatArray, sweep_count: int, death_probability: float) -> float:
        shape = sweep_count, len(deviations)
        steps = rng.normal(0, deviations * rng.uniform(*_RELATIVE_STEP_RANGE, shape))
        variates = rng.standard_normal(shape), rng.random(shape), rng.standard_exponential(shape)
        return run_sweeps(work, state, np.stack([steps, *variates], axis=2), death_probability)

    starts = np.tile(work.prior_means, (len(_PILOT_OFFSETS), 1))
    starts[:, :input_count] += np.add.outer(_PILOT_OFFSETS, np.log(inclusion_priors))
    state = max(starts, key=lambda start: advance_chain(start, _PILOT_SWEEP_COUNT, 0.0))
    advance_chain(state, _BURN_IN_SWEEP_COUNT, _DEATH_PROBABILITY)
    while True:
        advance_chain(state, _SWEEPS_PER_SAMPLE, _DEATH_PROBABILITY)
        yield KernelHyperparameters(np.exp(state[:input_count]), np.exp(state[input_count:]))


def build_workspace(data: TrainingSet, inclusion_priors: FloatArray) -> ChainWorkspace:
    """Return the arrays of a Markov chain on `data`."""
    point_count, column_count = data.inputs.shape
    extra_count = NOISE + len(data.components) - len(_VARIANCE_PRIORS)
    priors = [(SLAB_MEAN, SLAB_DEVIATION)] * len(inclusion_priors)
    priors += _VARIANCE_PRIORS + [_COMPONENT_PRIOR] * extra_count
    means, deviations = np.array(priors).T.copy()
    return ChainWorkspace(
        copy_padded(data.inputs.T),
        data.input_indices,
        data.outputs,
        copy_padded(data.components),
        data.replicate_squares,
        data.replicate_count,
        logit(inclusion_priors),
        means,
        deviations,
        np.empty(len(priors)),
        np.empty(column_count),
        allocate_padded_zeros(point_count),
        allocate_padded_zeros(point_count),
        allocate_padded_zeros(point_count, point_count),
    )
