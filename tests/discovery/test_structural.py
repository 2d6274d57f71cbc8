import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import norm

import dolab
from dolab.discovery.preprocessing.prepared import prepare_data
from dolab.discovery.structural.fitting import (
    PenalizedDeviance,
    fit_structural_model,
    initialize_model,
)
from dolab.discovery.structural.likelihood import (
    RegimeMoments,
    compute_deviance,
    compute_regime_moments,
)
from tests.truth import build_linear_model


def compute_moments(study):
    data, order = prepare_data(study)
    data = data.select_variables(np.argsort(order))
    return compute_regime_moments(data, data.is_target)


def build_mask(study, text):
    mask = np.zeros((len(study.variables),) * 2, bool)
    for edge in dolab.Graph.parse(text).directed:
        mask[*study.get_indices(edge)] = True
    return mask


def fit_model(study, start, factor_count=0, error_fraction=0.0, has_confounding=False):
    moments, is_parent = compute_moments(study), build_mask(study, start)
    model = initialize_model(moments, is_parent, factor_count, error_fraction)
    return fit_structural_model(moments, model, np.ones_like(is_parent), has_confounding)


def test_deviance_is_the_sum_over_regimes_of_the_gaussian_deviance():
    rng, count, targets = np.random.default_rng(0), 5, [1, 3]
    equations = np.eye(count) - 0.3 * rng.normal(size=(count, count)) * (1 - np.eye(count))
    covariance = np.cov(rng.normal(size=(count, 12)))
    blocks = [rng.normal(size=(size, count)) for size in (50, 20, 30)]
    expected = 0.0
    for rows, omitted in zip(blocks, ([], targets[:1], targets[1:]), strict=True):
        kept = np.setdiff1d(np.arange(count), omitted)
        residuals, block = rows @ equations[:, kept], covariance[np.ix_(kept, kept)]
        jacobian = np.linalg.det(equations[np.ix_(kept, kept)])
        expected += np.vdot(residuals, residuals @ np.linalg.inv(block))
        expected += len(rows) * np.log(np.linalg.det(block) / jacobian**2)
    scatters = np.array([rows.T @ rows / 100 for rows in blocks])
    fractions = np.bincount(targets, [0.2, 0.3], count)
    moments = RegimeMoments(scatters.sum(axis=0), np.array(targets), scatters[1:], fractions, 100)
    assert compute_deviance(moments, equations, covariance)[0] == pytest.approx(expected / 100)


def test_gradient_equals_finite_differences():
    experiments = [{"p": norm(2)}, {"r": dolab.Shift(1)}]
    study = dolab.simulate(build_linear_model("p -> q -> r -> s"), 200, experiments, 50)
    moments = compute_moments(study)
    start = initialize_model(moments, build_mask(study, "p -> q; r -> s"), 1, 0.2)
    objective = PenalizedDeviance(moments, start, np.ones((4, 4), bool), True, (2.0, 2.0))
    point = objective.pack_parameters(start)
    point -= 0.05 * objective(point)[1]  # away from the zeros of the start
    gradient = objective(point)[1]
    expected = approx_fprime(np.zeros(1), lambda step: objective(point + step * gradient)[0])
    assert gradient @ gradient == pytest.approx(expected[0], rel=1e-4)


def test_confounder_replaces_the_edges_that_a_dag_needs_for_it():
    model = build_linear_model("u [latent]; a -> b <- u -> c <- d")
    study = dolab.Study(model.sample(5000))
    fit = fit_model(study, "a -> b -> c <- d; a -> c", has_confounding=True)
    assert np.array_equal(np.abs(fit.coefficients) > 0.1, build_mask(study, "a -> b; d -> c"))
    assert np.argwhere(np.triu(np.abs(fit.noise_correlations) > 0.1)).tolist() == [
        sorted(study.get_indices(["b", "c"]))
    ]


def test_measurement_error_makes_an_edge_that_bypasses_a_mediator_unnecessary():
    text = "p -> q -> r -> s -> t"
    rows = build_linear_model(text).sample(20_000)
    study = dolab.Study(rows / rows.std() + np.random.default_rng(1).normal(0, 0.5, rows.shape))
    exact, noisy = (fit_model(study, text, error_fraction=fraction) for fraction in (0.0, 0.2))
    assert abs(exact.coefficients[2, 4]) > 0.1 > 10 * abs(noisy.coefficients[2, 4])
    assert noisy.error_stds[3] ** 2 == pytest.approx(0.2, abs=0.03)


def test_factor_explains_what_all_variables_share():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 8)) + rng.normal(size=(2000, 1))
    values[:, 1] += 0.8 * values[:, 0]
    study = dolab.Study(pd.DataFrame(values).add_prefix("x"))
    fit = fit_model(study, "x0 -> x1 -> x2 -> x3; x1 -> x4", factor_count=1)
    assert np.argwhere(np.abs(fit.coefficients) > 0.1).tolist() == [[0, 1]]
    assert np.abs(fit.loadings[2:]) == pytest.approx(np.sqrt(0.5), abs=0.06)
