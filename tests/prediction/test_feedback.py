"""The equations on cycles, and the edges that complete them, are recovered from the rows."""

import itertools

import numpy as np
import pytest
from scipy.special import softmax

import dolab
from dolab.prediction.regression import Regression, Scatter
from tests.support.responses import build_system, with_known_edges

# X1 -> X2 -> X3 -> X1 has a gain of 0.5. X4 and X5 are parents, and X6 is a child.
SYSTEM = build_system(
    6, {(1, 2): 0.9, (2, 3): 0.8, (3, 1): 0.7, (4, 1): 0.8, (5, 3): -0.8, (2, 6): 0.7}
)
HAS_EDGE = SYSTEM.weights != 0


def assert_exact_responses(result):
    for name in "X2", "X3", "X5":
        do = {name: dolab.Shift(2)}
        table, expected = dolab.predict_response(result, do), SYSTEM.compute_response(do)
        assert table.change.to_numpy() == pytest.approx(expected, rel=0.1, abs=0.1)
        assert (table.high - table.low).max() < 0.4 * expected.abs().max()


@pytest.fixture(scope="module")
def result():
    experiments = [{name: dolab.Shift(-4)} for name in ("X1", "X4", "X6")]
    return dolab.learn(SYSTEM.sample_study(3000, experiments, 500))


def test_unperturbed_variables_of_a_cycle_have_the_exact_response(result):
    assert_exact_responses(with_known_edges(result, HAS_EDGE))


def test_a_cycle_is_recovered_from_the_dag_that_imitates_it(result):
    probability = 0.99 * HAS_EDGE
    probability[2, 0], probability[4, 0] = 0.05, 0.95
    assert_exact_responses(with_known_edges(result, probability))


def test_hard_interventions_that_cut_a_cycle_leave_its_slopes_unbiased():
    study = SYSTEM.sample_study(1500, [{"X1": 2.0}, {"X2": 2.0}, {"X1": 2.0, "X3": 2.0}], 1500)
    assert_exact_responses(with_known_edges(dolab.learn(study), HAS_EDGE))


def test_the_edges_are_sampled_from_their_enumerated_posterior():
    rng, draw_count, row_count, ridge = np.random.default_rng(0), 4000, 30, 2.0
    rows = rng.standard_normal((row_count, 4)) + 0.6 * rng.standard_normal((row_count, 1))
    matrix, probabilities = rows.T @ rows, np.array([0.5, 0.7, 0.3])
    masks, log_weights = np.array([*itertools.product([False, True], repeat=3)]), []
    for mask in masks:
        features, response = rows[:, :3][:, mask], rows[:, 3]
        covariance = np.eye(row_count) + features @ features.T / ridge
        log_weights.append(
            np.log(np.where(mask, probabilities, 1 - probabilities)).sum()
            - np.linalg.slogdet(covariance)[1] / 2
            - row_count / 2 * np.log(response @ np.linalg.solve(covariance, response))
        )
    matrices = np.tile(matrix, (draw_count, 1, 1))
    regression = Regression(
        *(3, np.arange(3), np.ones(1, bool), [Scatter(matrices, row_count, 0)], ridge, 1.0),
        *(probabilities, np.ones((draw_count, 3), bool), np.zeros((draw_count, 3))),
    )
    for _ in range(6):
        regression.has_edge = regression.sample_edges(matrices, rng)
    frequencies = np.bincount(regression.has_edge @ [4, 2, 1], minlength=8) / draw_count
    assert frequencies == pytest.approx(softmax(log_weights), abs=0.025)
