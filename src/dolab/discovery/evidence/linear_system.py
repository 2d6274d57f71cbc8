"""Tests of each edge in a linear system that may have cycles and latent factors.

Given the other equations, the likelihood of one equation is that of a regression on the parents
with the child's own total effect on them removed (Drton, Fox and Wang 2019). Factors are
integrated out by EM.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.stopping import raise_if_cancelled, suppress_cancellation
from dolab.discovery.configuration import EVIDENCE_SEED, SIGNIFICANT_Z
from dolab.discovery.evidence.statistics import Statistics, compress_size, compress_z, convert_to_t
from dolab.discovery.factor_analysis import FactorModel, fit_factor_model
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.preprocessing.prepared import PreparedData

_ITERATION_COUNT = 3  # with the graph fixed
_REFINEMENT_COUNT = 4  # that may each add and remove one parent of each variable


def compute_linear_statistics(
    data: PreparedData, estimate: GraphEstimate, is_target: BoolArray
) -> Statistics:
    """Test each pair given the child's likely parents: pooled, within and between regimes."""
    rows = _list_targeted_rows(data, is_target)
    pooled = LinearSystem(data.numeric_values, rows, estimate.is_parent)
    within = LinearSystem(data.center_within_regimes(data.numeric_values), rows, estimate.is_parent)
    ranks = LinearSystem(data.normal_scores, rows, estimate.is_parent)
    # Regime means are weighted as if they drifted by 0.03 standard deviations.
    weights = np.sqrt(data.regime_sizes / (1 + data.regime_sizes / 1000))
    means = data.compute_regime_means(data.numeric_values)
    means -= weights**2 @ means / (weights @ weights)
    between = LinearSystem(
        means * weights[:, None], list(map(np.flatnonzero, is_target)), estimate.is_parent, weights
    )
    for system in pooled, within, ranks, between:
        system.update_equations()
    noise_variances = (
        within.noise_variances * data.row_count / max(data.row_count - len(data.regimes), 1)
    )
    noise_variances = np.where(
        len(data.regimes) * 2 > data.row_count, pooled.noise_variances, noise_variances
    )
    between_z = between.correlations * np.sqrt(between.residual_squares / noise_variances)
    return {
        "parent": estimate.is_parent.astype(np.float64),
        "pooled_z": compress_z(pooled.compute_t_statistics()),
        "pooled_partial": compress_size(pooled.correlations),
        "within_z": compress_z(within.compute_t_statistics()),
        "rank_z": compress_z(ranks.compute_t_statistics()),
        "between_z": compress_z(between_z),
        "between_t": compress_z(between.compute_t_statistics()),
        "between_agreement": np.tanh(between_z / 3) * np.tanh(within.compute_t_statistics() / 3),
        "slope_ratio": np.clip(
            between.coefficients * within.coefficients / (within.coefficients**2 + 1e-4), -2, 4
        ),
        "coefficient": compress_size(pooled.coefficients),
        "noise_variance": np.log(np.maximum(pooled.noise_variances, 1e-6)),
        "overdispersion": np.arcsinh(between.noise_variances / noise_variances),
    }


def compute_cancellation_statistics(
    data: PreparedData, is_parent: BoolArray, is_target: BoolArray
) -> Statistics:
    """Compare total effects with their parts, in the linear model of the likely edges.

    If a -> b stands for a <-> b, each parent c of a is an instrument that fails to move b. The fit
    then has an edge c -> b that cancels the path through a.
    """
    system = LinearSystem(data.numeric_values, _list_targeted_rows(data, is_target), is_parent)
    system.update_equations()
    count, stds = data.variable_count, np.sqrt(system.noise_variances)
    slopes = system.coefficients * stds[:, None]  # per standard deviation of the tail's noise
    total = np.linalg.inv(1.000001 * np.eye(count) - system.coefficients) * stds[:, None]
    error = 1 / np.sqrt(data.row_count)
    min_ratio, max_ratio, mean_ratio, power = np.zeros((4, count, count))
    for tail in np.flatnonzero(is_parent.any(axis=0) & is_parent.any(axis=1)):
        instruments, heads = np.flatnonzero(is_parent[:, tail]), np.flatnonzero(is_parent[tail])
        paths = np.abs(np.outer(slopes[instruments, tail], system.coefficients[tail, heads]))
        ratios = np.log((np.abs(total[np.ix_(instruments, heads)]) + error) / (paths + error))
        min_ratio[tail, heads], max_ratio[tail, heads] = ratios.min(axis=0), ratios.max(axis=0)
        mean_ratio[tail, heads] = np.average(ratios, axis=0, weights=paths**2 + 1e-12)
        power[tail, heads] = np.arcsinh(np.linalg.norm(paths, axis=0) / error / 2)
    return {
        "total_ratio": np.log((np.abs(total) + error) / (np.abs(slopes) + error)) * is_parent,
        "min_ratio": min_ratio,
        "max_ratio": max_ratio,
        "mean_ratio": mean_ratio,
        "power": power,
    }


@dataclass(frozen=True)
class FactorEvidence:
    statistics: Statistics
    factors: FloatArray  # (row_count, factor_count): one posterior draw


def compute_factor_statistics(
    data: PreparedData, estimate: GraphEstimate, is_target: BoolArray
) -> FactorEvidence:
    """Fit factors and cycles on the likely graph, then let the tests add and remove edges."""
    system = LinearSystem(
        data.numeric_values, _list_targeted_rows(data, is_target), estimate.is_parent
    )
    system.update_equations()
    system.initialize_factors()
    for _ in range(_ITERATION_COUNT):
        system.update_equations(has_feedback=True)
    initial_t = system.compute_t_statistics()
    threshold = np.sqrt(SIGNIFICANT_Z**2 + 2 * np.log1p(data.variable_count / 10))
    is_addable = estimate.probability >= estimate.probability.T
    with suppress_cancellation():
        for _ in range(_REFINEMENT_COUNT):
            if not system.refine_parents(threshold, is_addable | system.is_parent.T):
                break
            system.update_equations(has_feedback=True)
    explained = (system.model.loadings**2).sum(axis=0)
    fractions = explained / (explained + system.noise_variances)
    statistics: Statistics = {
        "initial_z": compress_z(initial_t),
        "refined_z": compress_z(system.compute_t_statistics()),
        "refined_partial": compress_size(system.correlations),
        "refined_parent": system.is_parent.astype(np.float64),
        "refined_degree": np.log1p(system.is_parent.sum(axis=0) + system.is_parent.sum(axis=1)),
        "shared_loading": compress_size(np.sqrt(np.outer(fractions, fractions))),
        "loading": compress_size(np.sqrt(fractions)),
        "median_loading": compress_size(np.sqrt(np.median(fractions))),
        "factor_count": float(len(system.model.loadings)),
    }
    rng = np.random.default_rng(EVIDENCE_SEED)
    return FactorEvidence(
        statistics, system.model.sample_factors(system.compute_factor_means(), rng)
    )


def _list_targeted_rows(data: PreparedData, is_target: BoolArray) -> list[IntArray]:
    return [np.flatnonzero(mask[data.regime_indices]) for mask in is_target]


class LinearSystem:
    """x = x B + f L + noise, with each equation fitted without its child's `targeted_rows`.

    `values` (row_count, variable_count) must be orthogonal to `intercept`, by default a column of
    ones. `correlations[a, b]` is the partial correlation of a and b given b's other parents.
    """

    def __init__(
        self,
        values: FloatArray,
        targeted_rows: list[IntArray],
        is_parent: BoolArray,
        intercept: FloatArray | None = None,
    ) -> None:
        self._values, self._targeted_rows, count = values, targeted_rows, values.shape[1]
        self._intercept = np.ones(len(values)) if intercept is None else intercept
        self._scatter, self.is_parent = values.T @ values, is_parent.copy()
        self._row_counts = np.array([len(values) - len(rows) for rows in targeted_rows])
        self.coefficients, self.correlations = np.zeros((2, count, count))
        self.residual_squares = np.ones(count)
        self.model = FactorModel(np.empty((0, count)), np.ones(count))

    @property
    def _degrees_of_freedom(self) -> FloatArray:
        return np.asarray(np.maximum(self._row_counts - self.is_parent.sum(axis=0) - 2.0, 0))

    @property
    def noise_variances(self) -> FloatArray:
        return np.asarray(self.residual_squares / np.maximum(self._degrees_of_freedom, 1) + 1e-9)

    def compute_t_statistics(self) -> FloatArray:
        return convert_to_t(self.correlations, self._degrees_of_freedom)

    def initialize_factors(self) -> None:
        """Fit factors to the residuals of the current equations."""
        residuals = self._values - self._values @ sparse.csr_array(self.coefficients)
        for variable, rows in enumerate(self._targeted_rows):
            residuals[rows, variable] = 0
        self.model = fit_factor_model(residuals.T @ residuals / len(residuals), len(residuals))
        self.model = FactorModel(
            self.model.loadings, np.maximum(self.model.noise_variances, self.noise_variances / 4)
        )

    def compute_factor_means(self) -> FloatArray:
        """Return shape (row_count, factor_count). Targeted cells are not used."""
        weights = self.model.weights
        means: FloatArray = self._values @ (weights - self.coefficients @ weights)
        for variable, rows in enumerate(self._targeted_rows if weights.size else ()):
            parents = np.flatnonzero(self.is_parent[:, variable])
            fitted = self._values[np.ix_(rows, parents)] @ self.coefficients[parents, variable]
            means[rows] -= np.outer(self._values[rows, variable] - fitted, weights[variable])
        return means - means.mean(axis=0)

    def refine_parents(self, threshold: float, is_addable: BoolArray) -> bool:
        """Drop each weakest parent and add each strongest candidate. Return whether any did."""
        sizes, children = np.abs(self.compute_t_statistics()), np.arange(len(self.is_parent))
        weakest = np.where(self.is_parent, sizes, np.inf).argmin(axis=0)
        strongest = (sizes * (is_addable & ~self.is_parent)).argmax(axis=0)
        previous = self.is_parent.copy()
        is_added = (sizes * is_addable)[strongest, children] > threshold
        self.is_parent[weakest, children] &= sizes[weakest, children] > threshold - 0.5
        self.is_parent[strongest, children] |= is_added
        return bool((previous != self.is_parent).any())

    def update_equations(self, has_feedback: bool = False) -> None:
        """Run one EM iteration, in which all equations are updated from the same state."""
        count, factors = len(self.is_parent), self.compute_factor_means()
        products = self._values.T @ factors
        scatter = np.block([[self._scatter, products], [products.T, factors.T @ factors]])
        feedback = np.zeros((count, len(scatter)))
        if has_feedback:
            total_effects = np.linalg.inv(1.000001 * np.eye(count) - self.coefficients)
            diagonal = total_effects.diagonal()[:, None]
            feedback[:, :count] = np.clip(total_effects * diagonal / (diagonal**2 + 1e-3), -3, 3)
            np.fill_diagonal(feedback, 0)
        loadings = np.zeros_like(self.model.loadings)
        for child, rows in enumerate(self._targeted_rows):
            raise_if_cancelled()
            removed = np.hstack([self._values[rows], factors[rows]])
            if len(rows):  # the remaining rows have another mean
                weights = self._intercept[rows]
                remaining_weight = max(
                    float(self._intercept @ self._intercept - weights @ weights), 1e-9
                )
                removed = np.vstack([removed, weights @ removed / np.sqrt(remaining_weight)])
            loadings[:, child] = self._fit_equation(child, scatter, removed, feedback[child])
        self.model = FactorModel(loadings, self.noise_variances)

    def _fit_equation(
        self, child: int, scatter: FloatArray, removed: FloatArray, feedback: FloatArray
    ) -> FloatArray:
        """Regress the child on its parents and the factors, and return its loadings.

        The regressors' scatter is `scatter` minus that of the `removed` rows. Each has the child
        times its entry of `feedback` subtracted.
        """
        count = len(self.is_parent)
        parents = np.flatnonzero(self.is_parent[:, child])
        columns = np.concatenate([parents, np.arange(count, len(scatter)), [child]])
        rows = scatter[columns] - removed[:, columns].T @ removed
        rows[len(parents) : -1, count:] += self._row_counts[child] * self.model.posterior_covariance
        squares = scatter.diagonal() - np.einsum("ij,ij->j", removed, removed)
        squares += feedback * (feedback * rows[-1, child] - 2 * rows[-1])
        rows -= np.outer(rows[:, child], feedback)
        rows -= np.outer(feedback[columns], rows[-1])
        floor = 1e-9 * (scatter.diagonal()[:count].max() + 1e-9)
        regressors, response = columns[:-1], rows[-1]
        inverse = np.linalg.inv(rows[:-1, regressors] + floor * np.eye(len(regressors)))
        projections = inverse @ rows[:-1]
        slopes = projections[:, child]
        residual = max(response[child] - slopes @ response[regressors], floor)
        unexplained = np.maximum(squares - (projections * rows[:-1]).sum(axis=0), 100 * floor)
        correlations = (response - slopes @ rows[:-1]) / np.sqrt(unexplained * residual)
        correlations[regressors] = slopes / np.sqrt(
            slopes**2 + residual * np.abs(inverse.diagonal())
        )
        correlations[child] = 0
        self.correlations[:, child] = np.clip(correlations[:count], -1, 1) * (
            self._row_counts[child] > len(columns)
        )
        gain = max(1 + feedback[regressors] @ slopes, 0.3)
        self.coefficients[:, child] = 0
        self.coefficients[parents, child] = np.clip(slopes[: len(parents)] / gain, -50, 50)
        self.residual_squares[child] = residual / gain**2
        return np.asarray(slopes[len(parents) :] / gain)
