"""Factor analysis from a covariance matrix, by EM (Rubin and Thayer 1982)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dolab.core.arrays import FloatArray
from dolab.discovery.configuration import MAX_FACTOR_COUNT

_ITERATION_COUNT = 15
_MIN_UNIQUENESS = 0.05  # as a fraction of the variance
_MIN_VARIABLES_PER_FACTOR = 5
_MIN_EIGENVALUE_RATIO = 1.15  # to the upper edge of the Marchenko-Pastur law


@dataclass(frozen=True)
class FactorModel:
    """Variables are standard normal factors times `loadings`, plus independent noise."""

    loadings: FloatArray  # (factor_count, variable_count)
    noise_variances: FloatArray  # (variable_count,)

    @cached_property
    def posterior_covariance(self) -> FloatArray:
        information = self.loadings / self.noise_variances @ self.loadings.T
        return np.asarray(np.linalg.inv(np.eye(len(information)) + information))

    @cached_property
    def weights(self) -> FloatArray:
        """Shape (variable_count, factor_count): from a row to its factors' posterior means."""
        return np.asarray((self.loadings / self.noise_variances).T @ self.posterior_covariance)

    def sample_factors(self, means: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return posterior draws, given posterior `means` of shape (row_count, factor_count)."""
        root = np.linalg.cholesky(self.posterior_covariance)
        return np.asarray(means + rng.standard_normal(means.shape) @ root.T)


def get_max_factor_count(variable_count: int) -> int:
    return min(MAX_FACTOR_COUNT, variable_count // _MIN_VARIABLES_PER_FACTOR)


def fit_factor_model(
    covariance: FloatArray, row_count: int, min_factor_count: int = 0
) -> FactorModel:
    """Fit as many factors as there are eigenvalues clearly above those of independent noise."""
    count, variances = len(covariance), np.maximum(covariance.diagonal(), 1e-9)
    stds = np.sqrt(variances)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(stds, stds))
    edge = (1 + np.sqrt(count / row_count)) ** 2
    factor_count = max(int((eigenvalues > _MIN_EIGENVALUE_RATIO * edge).sum()), min_factor_count)
    factor_count = min(factor_count, get_max_factor_count(count))
    loadings = (eigenvectors * np.sqrt(np.maximum(eigenvalues - 0.8, 0.01))).T[::-1][:factor_count]
    # An eigenvector's sign is arbitrary, and would otherwise change the draws.
    loadings = loadings * stds * np.where(loadings[:, :1] < 0, -1, 1)
    model = FactorModel(loadings, variances * 0.8)
    for _ in range(_ITERATION_COUNT):
        products = covariance @ model.weights
        loadings = np.linalg.solve(
            model.weights.T @ products + model.posterior_covariance, products.T
        )
        unexplained = variances - (loadings * products.T).sum(axis=0)
        model = FactorModel(loadings, np.maximum(unexplained, _MIN_UNIQUENESS * variances))
    return model
