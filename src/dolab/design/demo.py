"""The loop on a simulated greenhouse, compared with random experiments."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dolab.data.study import Study
from dolab.design.loop import Loop
from dolab.discovery.learn import learn
from dolab.discovery.results.result import LearnResult
from dolab.graphs.graph import Graph
from dolab.models.greenhouse import GREENHOUSE
from dolab.models.simulation import simulate

_BASELINE_ROW_COUNT = 300
_EXPERIMENT_COUNT = 4
_ROW_COUNT = 20


@dataclass(frozen=True)
class DemoResult:
    """`errors` has the columns strategy, experiments and error, which is the expected SHD."""

    study: Study
    result: LearnResult
    truth: Graph
    errors: pd.DataFrame


def run_demo(seed: int = 0) -> DemoResult:
    """Run both strategies from the same baseline rows. `study` and `result` are dolab's."""
    initial_result = learn(simulate(GREENHOUSE, _BASELINE_ROW_COUNT, seed=seed), seed)
    errors = []
    for strategy in "random", "dolab":
        loop = Loop(initial_result, seed=seed, rows=_ROW_COUNT, strategy=strategy)
        for count in range(_EXPERIMENT_COUNT + 1):
            if count:
                (suggestion,) = loop.ask()
                rng = np.random.default_rng([seed, count])
                loop.tell(suggestion, GREENHOUSE.sample(suggestion.rows, suggestion.do, rng))
            errors.append((strategy, count, compute_expected_shd(loop.found, GREENHOUSE.graph)))
    table = pd.DataFrame(errors, columns=["strategy", "experiments", "error"])
    return DemoResult(loop.found.study, loop.found, GREENHOUSE.graph, table)


def compute_expected_shd(result: LearnResult, truth: Graph) -> float:
    """Return the posterior mean of the structural Hamming distance. A reversal counts once."""
    probability = result.posterior.edge_probability
    is_true = np.zeros(probability.shape, np.bool_)
    for edge in truth.directed:
        is_true[tuple(result.study.get_indices(edge))] = True
    return float((1 - probability[is_true]).sum() + probability[~(is_true | is_true.T)].sum())
