"""Bayesian linear regression from scatter matrices, for many sets of features at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from dolab.core.arrays import BoolArray, FloatArray, IntArray

SLOPE_VARIANCE = 0.5  # the prior variance of a slope, on the working scale


class Scatter(NamedTuple):
    """The products of the features, then the response, under one model of the regimes' means."""

    matrices: FloatArray  # (draw_count, feature_count + 1, feature_count + 1)
    degrees_of_freedom: float
    log_weight: float  # the part of the model's log marginal likelihood that is not in `matrices`


@dataclass
class Regression:
    """The state of one column's linear terms, in each draw. Other features are integrated out.

    Attributes
    ----------
    scatters
        With the drift and the undeclared shifts that `learn` found, and then, if there are any,
        without them.
    ridge
        The noise variance over `SLOPE_VARIANCE`.
    probabilities
        Shape (parent_count,): the prior of each edge, or NaN if `has_edge` is fixed.
    has_edge, slopes
        Shape (draw_count, parent_count).
    """

    column: int
    parents: IntArray
    is_used: BoolArray  # (regime_count,)
    scatters: list[Scatter]
    ridge: float
    design_effect: float
    probabilities: FloatArray
    has_edge: BoolArray
    slopes: FloatArray

    def compute_residual_squares(self, matrices: FloatArray) -> FloatArray:
        """Return shape (draw_count,), for the current slopes."""
        weights = np.column_stack([-self.slopes, np.ones(len(self.slopes))])
        return np.asarray(np.maximum(np.vecdot(weights, np.matvec(matrices, weights)), 1e-12))

    def sample_slopes(
        self, matrices: FloatArray, has_edge: BoolArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return one posterior draw of the slopes for each row of `has_edge`."""
        # A draw has few of the possible parents, so only its own are gathered.
        indices = np.argsort(~has_edge, axis=1, kind="stable")[:, : has_edge.sum(axis=1).max()]
        draws = np.arange(len(has_edge))[:, None]
        grams = matrices[draws[:, :, None], indices[:, :, None], indices[:, None, :]]
        products, masks = matrices[draws, indices, -1], has_edge[draws, indices]
        inverses = invert_submatrices(grams + self.ridge * np.eye(masks.shape[1]), masks)
        means, fitted_counts = np.matvec(inverses, products), (inverses * grams).sum(axis=(1, 2))
        squares = np.maximum(matrices[:, -1, -1] - np.vecdot(means, products), 1e-12)
        variances = squares / np.maximum(self.scatters[0].degrees_of_freedom - fitted_counts, 1)
        slopes = np.zeros(has_edge.shape)
        slopes[draws, indices] = means + sample_normal(
            inverses, self.design_effect * variances, rng
        )
        return slopes * has_edge

    def sample_edges(self, matrices: FloatArray, rng: np.random.Generator) -> BoolArray:
        """Return `has_edge` after a Gibbs update of each edge, with the slopes integrated out.

        Each update is one pivot of the sweep operator (Goodnight 1979).
        """
        has_edge = self.has_edge.copy()
        swept = matrices + np.diag([*[self.ridge] * len(self.parents), 0])
        for index in range(has_edge.shape[1]):
            _sweep(swept, np.flatnonzero(has_edge[:, index]), index)
        row_count = self.scatters[0].degrees_of_freedom / self.design_effect
        for index in np.flatnonzero(~np.isnan(self.probabilities)).tolist():
            pivots, squares = swept[:, index, index], np.maximum(swept[:, -1, -1], 1e-12)
            toggled = np.maximum(squares - swept[:, index, -1] ** 2 / pivots, 1e-12)
            signs = np.sign(pivots)  # negative where the edge is present
            log_odds = row_count / 2 * np.log(squares / toggled) - np.log(np.abs(pivots)) / 2
            log_odds += signs * (logit(self.probabilities[index]) + np.log(self.ridge) / 2)
            draws = np.flatnonzero(rng.logistic(size=len(log_odds)) < log_odds)
            _sweep(swept, draws, index)
            has_edge[draws, index] ^= True
        return has_edge


def invert_submatrices(matrices: FloatArray, masks: BoolArray) -> FloatArray:
    """Invert the principal submatrix that each row of `masks` selects, and pad it with zeros."""
    is_kept = masks[:, :, None] & masks[:, None, :]
    inverses = np.linalg.inv(np.where(is_kept, matrices, np.eye(masks.shape[1]))) * is_kept
    return np.asarray((inverses + inverses.mT) / 2)


def sample_normal(
    inverses: FloatArray, variances: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return shape (draw_count, size): normal vectors of covariance `inverses` * `variances`."""
    roots = np.linalg.cholesky(inverses + 1e-10 * np.eye(inverses.shape[1]))
    noise = np.matvec(roots, rng.standard_normal(inverses.shape[:2]))
    return np.asarray(np.sqrt(variances)[:, None] * noise)


def _sweep(matrices: FloatArray, draws: IntArray, index: int) -> None:
    """Move feature `index` into the regressions `draws`, or out of them, in place."""
    selected = matrices[draws]
    pivots = selected[:, index, index, None].copy()
    row = selected[:, index].copy()
    selected -= row[:, :, None] * (row / pivots)[:, None, :]
    selected[:, index] = selected[:, :, index] = row / np.abs(pivots)
    selected[:, index, index] = -1 / pivots[:, 0]
    matrices[draws] = selected
