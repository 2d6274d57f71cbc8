import numpy as np
import pytest

from dolab.regression.least_squares import (
    CandidateBlock,
    LeastSquares,
    OrthonormalDesign,
    compute_bic_gain,
    select_blocks_by_bic,
)


@pytest.fixture
def columns():
    """A constant and six normal columns."""
    return np.c_[np.ones(400), np.random.default_rng(0).normal(size=(400, 6))]


def compute_residuals(design, responses):
    return responses - design @ np.linalg.lstsq(design, responses)[0]


def test_weights_act_as_repeated_rows(columns):
    counts = np.arange(400) % 3
    repeated = np.repeat(columns, counts, axis=0)
    expected = np.linalg.lstsq(repeated[:, :4], repeated[:, 4:])[0]
    fit = LeastSquares(columns[:, :4], counts)
    assert np.allclose(fit.fit_coefficients(columns[:, 4:]), expected)


def test_collinear_columns_leave_residuals_unchanged(columns):
    residuals = LeastSquares(columns[:, [0, 1, 1, 2]]).residualize(columns[:, 3])
    assert np.allclose(residuals, compute_residuals(columns[:, :3], columns[:, 3]), atol=1e-6)


def test_bic_selection_adds_the_true_blocks_strongest_first(columns):
    fixed, blocks = columns[:, :1], np.split(columns[:, 1:6], [1, 3, 4], axis=1)
    responses = columns @ np.array([[5, 0, 1, 1, 0, 3, 1.0]]).T
    assert select_blocks_by_bic(fixed, blocks, responses) == [3, 1]
    before = compute_residuals(fixed, responses)
    after = compute_residuals(np.c_[fixed, blocks[1]], responses)
    expected = 400 * np.log(before.var() / after.var()) - 2 * np.log(400)
    assert compute_bic_gain(blocks[1], fixed, before) == pytest.approx(expected)


def test_orthonormal_design_residualizes_within_a_row_mask(columns):
    design, row_mask = OrthonormalDesign(np.full((1, 400), 0.05), 10), np.arange(400) % 4 > 0
    design.add_functions(columns.T[[1, 2, 2]])
    residuals = design.residualize(columns.T[3:], row_mask).T
    assert design.rank == 3
    assert np.allclose(residuals[row_mask], compute_residuals(*np.hsplit(columns[row_mask], [3])))
    assert not residuals[~row_mask].any()


def test_nested_selection_stops_at_the_first_insignificant_block(columns):
    design = OrthonormalDesign(np.full((1, 400), 0.05), 10)
    responses = np.array([[0, 1, 1, 0, 1, 0, 1.0]]) @ columns.T
    design.select_nested_blocks(responses, [map(CandidateBlock, columns.T[1:5, None])], 0.001)
    assert design.rank == 3
