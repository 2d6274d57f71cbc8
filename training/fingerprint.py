"""A summary of the statistics on one fixed study, which the model file records for a test."""

import numpy as np
import pandas as pd

from dolab import Study
from dolab.core.arrays import FloatArray
from dolab.core.workers import WorkerPool
from dolab.data.regimes import Regime
from dolab.discovery.calibration.classifier import PairProbabilities
from dolab.discovery.constraints import build_constraints
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.passes import run_first_pass, run_second_pass
from dolab.discovery.preprocessing.prepared import prepare_data


def compute_fingerprint() -> FloatArray:
    """Return the root mean square of each statistic."""
    study, workers = _simulate_study(), WorkerPool(1)
    data, order = prepare_data(study)
    first = run_first_pass(data, build_constraints(study, None).permute(order), workers)
    probability = np.eye(data.variable_count, k=1)[np.ix_(order, order)] * 0.9 + 0.01
    confounded, factor_child = np.full_like(probability, 0.1), np.full(len(probability), 0.2)
    pairs = PairProbabilities(probability, 0 * probability, confounded, probability, factor_child)
    estimate = GraphEstimate(probability, pairs.adjacency, np.argsort(order))
    features = first.features | run_second_pass(data, pairs, estimate, first.is_target, workers)[0]
    return np.array(
        [np.sqrt(np.mean(array.astype(float) ** 2)) for array in features.arrays.values()]
    )


def _simulate_study() -> Study:
    """A chain of six variables with one nonlinear edge, a hard experiment and a soft one."""
    values, regime_indices = np.random.default_rng(0).normal(size=(6, 900)), np.arange(900) // 300
    values[1] = np.where(regime_indices == 1, 2 + values[1], values[1] + values[0])
    values[2] += 2 * np.tanh(values[1])
    values[3] += 0.8 * values[2] - 2 * (regime_indices == 2)
    values[4] += 0.6 * values[3]
    values[5] -= 0.5 * values[4]
    regimes = [Regime("baseline"), Regime("set", "hard", ("x1",)), Regime("shift", "soft", ("x3",))]
    frame = pd.DataFrame(values.T).add_prefix("x")
    return Study(frame.assign(regime=[regimes[index].name for index in regime_indices]), regimes)
