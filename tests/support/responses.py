"""Linear systems, with optional feedback and latent factors, whose responses are known exactly."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import dolab
from dolab.data.regimes import Regime
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.posterior import Family
from dolab.discovery.results.summary import summarize_posterior


@dataclass(frozen=True)
class LinearSystem:
    """x = x @ weights + factors @ loadings + noise, at equilibrium."""

    weights: np.ndarray
    loadings: np.ndarray
    noise_stds: np.ndarray

    @property
    def names(self):
        return [f"X{index + 1}" for index in range(len(self.weights))]

    def solve(self, inputs, do):
        """Return the equilibria of rows of `inputs`. `do` maps names to values or to shifts."""
        weights, inputs = self.weights.copy(), inputs.copy()
        for name, action in do.items():
            index = self.names.index(name)
            shift = action if isinstance(action, dolab.Shift) else dolab.Shift(action, 0)
            weights[:, index] *= shift.scale
            inputs[:, index] = shift.scale * inputs[:, index] + shift.by
        return inputs @ np.linalg.inv(np.eye(len(weights)) - weights)

    def compute_response(self, do):
        return pd.Series(self.solve(np.zeros((1, len(self.weights))), do)[0], self.names)

    def sample_rows(self, row_count, do, rng):
        factors = rng.standard_normal((row_count, len(self.loadings))) @ self.loadings
        return self.solve(factors + rng.standard_normal(factors.shape) * self.noise_stds, do)

    def sample_study(self, row_count, experiments=(), experiment_row_count=100, seed=0):
        rng, frames, regimes = np.random.default_rng(seed), [], []
        for index, do in enumerate([{}, *experiments]):
            is_soft = any(isinstance(action, dolab.Shift) for action in do.values())
            kind = "soft" if is_soft else "hard" if do else "observational"
            regimes.append(Regime(f"regime {index}", kind, tuple(do)))
            rows = self.sample_rows(experiment_row_count if do else row_count, do, rng)
            frames.append(pd.DataFrame(rows, columns=self.names).assign(regime=regimes[-1].name))
        return dolab.Study(pd.concat(frames, ignore_index=True), regimes)


def build_system(variable_count, edges):
    """Return the system of unit noise with `edges`, a weight for each (tail, head) from 1."""
    weights = np.zeros((variable_count, variable_count))
    for (tail, head), weight in edges.items():
        weights[tail - 1, head - 1] = weight
    return LinearSystem(weights, np.zeros((0, variable_count)), np.ones(variable_count))


def generate_system(variable_count, seed, feedback_count=0, factor_count=0):
    """Return a random DAG of mean degree 3, plus edges from a descendant back to an ancestor."""
    rng, shape = np.random.default_rng(seed), (variable_count, variable_count)
    while True:
        has_edge = np.triu(rng.random(shape) < 3 / (variable_count - 1), 1)
        has_path = np.linalg.inv(np.eye(variable_count) - has_edge) - np.eye(variable_count) > 0.5
        for tail, head in rng.permutation(np.argwhere(has_path))[:feedback_count]:
            has_edge[head, tail] = True
        weights = has_edge * rng.uniform(0.3, 0.9, shape) * rng.choice([-1, 1], shape)
        if np.abs(np.linalg.eigvals(np.abs(weights))).max() < 0.8:
            break
    shape = factor_count, variable_count
    loadings = rng.uniform(0.4, 0.9, shape) * rng.choice([-1, 1], shape)
    order, noise_stds = rng.permutation(variable_count), rng.uniform(0.7, 1.4, variable_count)
    return LinearSystem(weights[np.ix_(order, order)], loadings, noise_stds)


def with_known_edges(result, has_edge):
    """Return `result` as if `learn` had given the mask, or the probabilities, `has_edge`."""
    edge, posterior = has_edge.astype(float), result.posterior
    probabilities = replace(
        posterior.probabilities, edge=edge, feedback=edge * edge.T, confounded=0 * edge
    )
    estimate = GraphEstimate(edge, probabilities.adjacency, posterior.estimate.default_order)
    posterior = replace(
        posterior,
        probabilities=probabilities,
        estimate=estimate,
        families=[Family(v, tuple(parents), ()) for v, parents in enumerate(estimate.dag_parents)],
        models=np.tile(np.arange(len(edge)), (len(posterior.models), 1)),
    )
    summary = summarize_posterior(posterior, result.constraints, edge)
    return replace(result, posterior=posterior, summary_graph=summary)
