"""Error and CPU time against DoubleML's interactive regression model, with the same learners.

They cross-fit over five and four folds. The last row of each scenario has dolab's default learners.
"""

import time
import warnings

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import dolab
from benchmarks.measure import print_header, print_row
from tests.support.scenarios import SCENARIOS

_BOOSTING = {"max_iter": 50, "max_leaf_nodes": 8, "random_state": 0}
_LEARNERS = {
    "back-door, linear": (LinearRegression(), LogisticRegression()),
    "back-door, nonlinear": (
        HistGradientBoostingRegressor(**_BOOSTING),
        HistGradientBoostingClassifier(**_BOOSTING),
    ),
}


def run(quick: bool) -> None:
    print_header("scenario", "tool", "data sets", "RMSE", "coverage", "CPU seconds")
    for name, learners in _LEARNERS.items():
        scenario = SCENARIOS[name]
        rngs = map(np.random.default_rng, range(2 if quick else 100))
        frames = [scenario.sample_frame(rng, 2000, None) for rng in rngs]
        for tool, estimate, arguments in (
            ("DoubleML", _estimate_with_doubleml, learners),
            ("dolab", _estimate_with_dolab, learners),
            ("dolab, defaults", _estimate_with_dolab, (None, None)),
        ):
            estimate(frames[0], *arguments)  # load the libraries
            start = time.process_time()
            value, low, high = np.transpose([estimate(frame, *arguments) for frame in frames]) - 1
            seconds = (time.process_time() - start) / len(frames)
            rmse, coverage = np.sqrt(np.mean(value**2)), np.mean((low <= 0) & (high >= 0))
            print_row(name, tool, len(frames), rmse, coverage, seconds)


def _estimate_with_dolab(frame: pd.DataFrame, regressor, classifier) -> tuple[float, ...]:
    graph, learners = (
        "A -> X -> Y; A -> Y; X <- B -> Y",
        {"regressor": regressor, "classifier": classifier},
    )
    effect = dolab.estimate(graph, frame, "Y", {"X": 1}, {"X": 0}, **learners)
    return effect.value, *effect.interval


def _estimate_with_doubleml(frame: pd.DataFrame, regressor, classifier) -> tuple[float, ...]:
    np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    with warnings.catch_warnings(action="ignore"):
        model = DoubleMLIRM(DoubleMLData(frame, "Y", "X"), regressor, classifier).fit()
    return model.coef[0], *model.confint().iloc[0]
