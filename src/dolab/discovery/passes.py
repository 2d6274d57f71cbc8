"""The two passes of evidence: without a graph, and then conditional on a first estimate of it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.progress import track_progress
from dolab.core.stopping import override_scope, raise_if_cancelled, suppress_cancellation
from dolab.core.workers import WorkerPool
from dolab.discovery.bayesian.map_estimate import MapEstimate, fit_bayesian_model
from dolab.discovery.bayesian.sampling.marginals import (
    Method,
    ScorePosterior,
    compute_score_posterior,
)
from dolab.discovery.calibration.classifier import (
    PairClassifier,
    PairProbabilities,
    load_classifiers,
)
from dolab.discovery.calibration.features import Features
from dolab.discovery.configuration import MAX_NONLINEAR_ROW_COUNT
from dolab.discovery.constraints import Constraints
from dolab.discovery.contrasts import compare_regimes
from dolab.discovery.evidence.bayesian import compute_posterior_statistics
from dolab.discovery.evidence.confounding import (
    compute_confounder_statistics,
)
from dolab.discovery.evidence.dependence import compute_dependence_statistics
from dolab.discovery.evidence.diagnostics import compute_diagnostics
from dolab.discovery.evidence.interventions import compute_intervention_statistics
from dolab.discovery.evidence.invariance import compute_invariance_statistics
from dolab.discovery.evidence.linear_system import (
    compute_cancellation_statistics,
    compute_factor_statistics,
    compute_linear_statistics,
)
from dolab.discovery.evidence.neighbourhood import compute_neighbourhood_statistics
from dolab.discovery.evidence.nonadditive import compute_nonadditive_statistics
from dolab.discovery.evidence.searches import VIEWS, compute_search_statistics
from dolab.discovery.evidence.stratified import compute_stratified_statistics
from dolab.discovery.evidence.structural import MODELS, compute_structural_statistics
from dolab.discovery.evidence.total_effects import compute_total_effect_statistics
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.preprocessing.prepared import PreparedData

_FIRST_PASS_TIME_FRACTION = 0.7


@dataclass(frozen=True)
class FirstPass:
    features: Features
    is_target: BoolArray  # (variable_count, regime_count): declared, or learned where unknown
    map_estimate: MapEstimate
    posterior: ScorePosterior


@dataclass(frozen=True)
class Inference:
    first: FirstPass
    estimate: GraphEstimate  # from the first pass alone
    probabilities: PairProbabilities
    factors: FloatArray  # (row_count, factor_count): one draw of the pervasive latent factors


def run_passes(
    data: PreparedData,
    constraints: Constraints,
    workers: WorkerPool,
    method: Method,
    initial_order: IntArray | None,
) -> Inference:
    """Compute and calibrate both passes. After a cancellation, the first gives the result."""
    first_classifier, second_classifier = load_classifiers()
    with override_scope(time_fraction=_FIRST_PASS_TIME_FRACTION):
        first = run_first_pass(data, constraints, workers, method, initial_order)
    probabilities = calibrate_features(first_classifier, first.features)
    estimate = GraphEstimate(probabilities.edge, probabilities.adjacency, first.map_estimate.order)
    factors = np.empty((data.row_count, 0))
    with suppress_cancellation():
        raise_if_cancelled()
        features, factors = run_second_pass(data, probabilities, estimate, first.is_target, workers)
        raise_if_cancelled()  # the classifier has seen only complete evidence
        probabilities = calibrate_features(second_classifier, first.features | features)
    confounded = probabilities.confounded * find_testable_pairs(first.is_target)
    return Inference(first, estimate, replace(probabilities, confounded=confounded), factors)


def find_testable_pairs(is_target: BoolArray) -> BoolArray:
    """Only an experiment on one variable of a pair, and not the other, can show a confounder."""
    is_tested = is_target.astype(np.float32) @ ~is_target.T > 0
    return np.asarray(is_tested | is_tested.T)


def run_first_pass(
    data: PreparedData,
    constraints: Constraints,
    workers: WorkerPool,
    method: Method = "auto",
    initial_order: IntArray | None = None,
) -> FirstPass:
    sample = data.subsample_rows(MAX_NONLINEAR_ROW_COUNT)
    estimate = fit_bayesian_model(sample, constraints, initial_order, workers)
    posterior = compute_score_posterior(estimate, method, workers)
    is_target = data.is_target | (posterior.shift_probability.T > 0.5) & data.is_unknown
    contrasts, features = compare_regimes(data), Features()
    with track_progress("Computing evidence", len(VIEWS) + len(MODELS) + 2) as advance:
        features.add("bayesian", compute_posterior_statistics(estimate, posterior))
        features.add("diagnostics", compute_diagnostics(data, constraints))
        features.add("dependence", compute_dependence_statistics(data))
        advance(1)
        features.add("interventions", compute_intervention_statistics(data, contrasts, is_target))
        features.add("invariance", compute_invariance_statistics(data, contrasts, is_target))
        features.add("total_effects", compute_total_effect_statistics(data, is_target))
        advance(1)
        search = partial(compute_search_statistics, data, constraints, contrasts.is_significant)
        votes, dags = [posterior.edge_probability], {}
        for view, (statistics, dags[view]) in zip(VIEWS, workers.map(search, VIEWS), strict=True):
            features.add(f"{view}_search", statistics)
            votes.append(np.asarray(statistics["edge"]))
            advance(1)
        features.add("consensus", compute_neighbourhood_statistics(np.mean(votes, axis=0)))
        fit = partial(compute_structural_statistics, data, constraints, is_target, dags["sparse"])
        for kind, statistics in zip(MODELS, workers.map(fit, MODELS), strict=True):
            features.add(f"{kind}_model", statistics)
            advance(1)
    return FirstPass(features, is_target, estimate, posterior)


def run_second_pass(
    data: PreparedData,
    probabilities: PairProbabilities,
    estimate: GraphEstimate,
    is_target: BoolArray,
    workers: WorkerPool,
) -> tuple[Features, FloatArray]:
    """Return the conditional features, and a draw (row_count, factor_count) of latent factors.

    `probabilities` are those of the first pass, and `estimate` is their summary.
    """
    features, sample = Features(), data.subsample_rows(MAX_NONLINEAR_ROW_COUNT)
    probability = estimate.probability
    with track_progress("Computing conditional evidence", 3) as advance:
        log_odds = np.log((probability + 1e-4) / (1 + 1e-4 - probability))
        features.add("first_pass", {"probability": probability, "log_odds": log_odds})
        features.add("neighbourhood", compute_neighbourhood_statistics(probability))
        features.add("linear", compute_linear_statistics(data, estimate, is_target))
        features.add("stratified", compute_stratified_statistics(data, estimate, is_target))
        advance(1)
        factor_evidence = compute_factor_statistics(data, estimate, is_target)
        features.add("factors", factor_evidence.statistics)
        advance(1)
        features.add(
            "network", compute_nonadditive_statistics(sample, estimate, is_target, workers)
        )
        advance(1)
    is_testable = find_testable_pairs(is_target)
    features.add("confounders", compute_confounder_statistics(probabilities, is_testable))
    features.add(
        "cancellation", compute_cancellation_statistics(data, estimate.is_parent, is_target)
    )
    return features, factor_evidence.factors


def calibrate_features(classifier: PairClassifier, features: Features) -> PairProbabilities:
    """Apply `classifier`, under the knowledge that `features` records."""
    forbidden, required = (
        features.arrays[f"diagnostics.{name}"] > 0 for name in ("forbidden", "required")
    )
    return classifier.predict_probabilities(features, ~forbidden | required, required)
