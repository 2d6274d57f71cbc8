"""Linear order searches on several views of the data, each robust to another violation."""

from dataclasses import replace

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray
from dolab.core.workers import WorkerPool
from dolab.discovery.bayesian.additive.score import AdditiveScore
from dolab.discovery.bayesian.additive.terms import build_spline_design
from dolab.discovery.bayesian.hyperparameters import initialize_hyperparameters
from dolab.discovery.bayesian.map_estimate import search_dag
from dolab.discovery.configuration import EVIDENCE_SEED, MIN_ROWS_FOR_SHAPE, SIGNIFICANT_Z
from dolab.discovery.constraints import Constraints
from dolab.discovery.evidence.statistics import Statistics, compute_correlations
from dolab.discovery.factor_analysis import fit_factor_model
from dolab.discovery.preprocessing.prepared import PreparedData, standardize_columns
from dolab.scores.evaluation import evaluate_score_deltas

VIEWS = "pooled", "sparse", "within", "deconfounded"
_RESTART_COUNT = 4
_SPARSE_PENALTY = 0.015  # by row: an edge must explain about this fraction of the noise


def compute_search_statistics(
    data: PreparedData, constraints: Constraints, is_moved: BoolArray, view: str
) -> tuple[Statistics, BoolArray]:
    """Search on one of `VIEWS`. `is_moved` has shape (regime_count, variable_count).

    "pooled" has the values as they are, and "sparse" their normal scores under a high penalty.
    "within" standardises each regime and removes serial dependence. "deconfounded" adjusts for
    latent factors. The result is the statistics, and the edges [a, b] of the best DAG.
    """
    values = data.numeric_values if view == "pooled" else data.normal_scores
    factors: list[FloatArray] = []
    if view == "within":
        values, is_moved = _compute_innovations(_standardize_regimes(data)), np.zeros_like(is_moved)
    elif view == "deconfounded":
        factors = list(_sample_factors(data).T)
    data = data.with_numeric_values(values)
    hyperparameters = initialize_hyperparameters(data, is_moved, factors)
    if view == "sparse":
        odds = hyperparameters.prior_odds
        multiplier = np.exp(-min(_SPARSE_PENALTY * data.row_count / 2 + 2, 600))
        odds = replace(odds, edge=odds.edge * multiplier, shift=odds.shift * multiplier)
        hyperparameters = replace(hyperparameters, prior_odds=odds)
    score = AdditiveScore(data, build_spline_design(data, 0), hyperparameters)
    estimate, count = (
        search_dag(score, constraints, _RESTART_COUNT, WorkerPool(1)),
        data.variable_count,
    )
    workspace, support = estimate.allocate_workspace(), np.zeros((count, count))
    for child, terms in enumerate(estimate.term_lists):
        deltas = evaluate_score_deltas(workspace, len(score.roles), child, terms)[:count]
        deltas[[term for term in terms if term < count]] *= -1
        support[:, child] = deltas + score.parent_penalty  # the likelihood ratio statistic
    edges, essential = np.zeros((count, count)), estimate.compute_essential_graph()
    for tail, head in essential.list_directed_edges():
        edges[tail, head] = 1
    for a, b in essential.list_undirected_edges():
        edges[a, b] = edges[b, a] = 0.5
    is_adjacent, order_indices = edges + edges.T > 0, np.argsort(estimate.order)
    # Only the later variable's test is valid. Both orders get it, as the DAG may be arbitrary.
    support = np.maximum(support, 0) * (order_indices[:, None] < order_indices)
    shift_counts = [
        sum(bool(score.roles[t].shifted) for t in terms) for terms in estimate.term_lists
    ]
    statistics: Statistics = {
        "edge": edges,
        "support": np.arcsinh(np.sqrt(support + support.T) / 2),
        "degree": np.log1p(is_adjacent.sum(axis=0)),
        "shift_count": np.log1p(shift_counts),
    }
    return statistics, is_adjacent & (order_indices[:, None] < order_indices)


def _standardize_regimes(data: PreparedData) -> FloatArray:
    values = standardize_columns(data.center_within_regimes(data.normal_scores))
    for rows, size in zip(data.regime_slices, data.regime_sizes, strict=True):
        if size >= 3 * MIN_ROWS_FOR_SHAPE:
            values[rows] = standardize_columns(values[rows])
    return standardize_columns(values)


def _compute_innovations(values: FloatArray) -> FloatArray:
    """Return the residuals of a vector autoregression on the autocorrelated columns."""
    z_scores = np.einsum("ij,ij->j", values[1:], values[:-1]) / np.sqrt(len(values))
    ranked = np.argsort(-z_scores)[: len(values) // 10]
    if not len(lagged := ranked[z_scores[ranked] > SIGNIFICANT_Z]):
        return values
    design = np.roll(values[:, lagged], 1, axis=0)
    gram = design.T @ design + np.eye(len(lagged))
    return standardize_columns(values - design @ np.linalg.solve(gram, design.T @ values))


def _sample_factors(data: PreparedData) -> FloatArray:
    """Return a posterior draw (row_count, factor_count) of the factors of the correlations."""
    values = standardize_columns(data.center_within_regimes(data.normal_scores))
    model = fit_factor_model(compute_correlations(values), data.row_count, min_factor_count=1)
    return model.sample_factors(values @ model.weights, np.random.default_rng(EVIDENCE_SEED))
