"""Sample paths and the likelihood agree with closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern

from dolab.design.optimization.gaussian_process import (
    KernelHyperparameters,
    SamplePaths,
    TrainingSet,
)
from dolab.design.optimization.hyperparameters import build_workspace, sample_hyperparameters
from dolab.design.optimization.kernels import INTERCEPT_VARIANCE, run_sweeps

PARAMETERS = KernelHyperparameters(np.array([1.5, 0.7]), np.array([1.0, 0.3, 0.05, 0.1]))


def build_training_set(point_count=12):
    rng = np.random.default_rng(0)
    inputs, bias = rng.uniform(-1, 1, (point_count, 2)), rng.normal(size=(point_count, 1))
    outputs = np.sin(3 * inputs[:, 0]) + 0.1 * rng.normal(size=point_count)
    components = np.array([np.eye(point_count), bias @ bias.T])
    return TrainingSet(inputs, np.arange(2), outputs, bias, components, 0.03, 3)


def compute_prior_covariance(left, right):
    left, right = left * PARAMETERS.inverse_scales, right * PARAMETERS.inverse_scales
    gram = left @ right.T
    return Matern(nu=2.5)(left, right) + 0.3 * (gram + gram**2 / 2) + INTERCEPT_VARIANCE


@pytest.mark.parametrize("held_out", [-1, 3])
def test_sample_paths_have_the_moments_of_the_exact_posterior(held_out):
    data, rng = build_training_set(), np.random.default_rng(1)
    queries, kept = np.array([[0.1, 0.2], [1.5, -1], data.inputs[3]]), np.arange(12) != held_out
    covariance = compute_prior_covariance(data.inputs, data.inputs)
    covariance += np.tensordot(PARAMETERS.variances[2:], data.components, 1)
    cross = compute_prior_covariance(queries, data.inputs[kept])
    weights = cross @ np.linalg.inv(covariance[np.ix_(kept, kept)])
    variances = np.diag(compute_prior_covariance(queries, queries) - weights @ cross.T)
    paths = [SamplePaths(data, PARAMETERS, 100, rng) for _ in range(60)]
    samples = np.vstack([p.evaluate(queries[None], None, np.full(3, held_out)) for p in paths])
    assert samples.mean(axis=0) == pytest.approx(weights @ data.outputs[kept], abs=1e-4)
    assert samples.var(axis=0) == pytest.approx(variances, rel=0.12)


@pytest.mark.parametrize("point_count", [3, 8, 21])
def test_the_likelihood_is_the_normal_density_with_the_replicates(point_count):
    data, state = build_training_set(point_count), np.log(np.concatenate(PARAMETERS))
    covariance = compute_prior_covariance(data.inputs, data.inputs)
    covariance += np.tensordot(PARAMETERS.variances[2:], data.components, 1)
    expected = multivariate_normal(cov=covariance).logpdf(data.outputs)
    expected += (point_count * np.log(2 * np.pi) - 0.03 / 0.05 - 3 * np.log(0.05)) / 2
    work = build_workspace(data, np.full(2, 0.5))
    assert run_sweeps(work, state, np.empty((0, 7, 4)), 0.5) == pytest.approx(expected, abs=1e-8)


def test_an_input_that_never_varied_is_included_with_its_prior_probability():
    data = build_training_set()
    data = replace(data, inputs=data.inputs * [1, 0])
    chain = sample_hyperparameters(data, np.array([0.3, 0.3]), np.random.default_rng(0))
    frequencies = np.mean([next(chain).inverse_scales > 0 for _ in range(300)], axis=0)
    assert frequencies == pytest.approx([1, 0.3], abs=0.08)
