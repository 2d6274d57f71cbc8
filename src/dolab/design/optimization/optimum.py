"""`find_optimum`: the best settings on the data so far."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dolab.core.arrays import FloatArray
from dolab.core.errors import DolabError, validate_count
from dolab.core.formatting import Names, format_list
from dolab.data.study import Study
from dolab.design.batch import format_setting
from dolab.design.candidates import Ranges
from dolab.design.optimization.objective import Bounds, parse_objective
from dolab.design.optimization.problem import build_problem
from dolab.design.optimization.results import Optimum
from dolab.design.optimization.search import DesignPool
from dolab.design.optimization.surrogate import FINAL_DRAW_COUNT, Surrogate
from dolab.discovery.learn import learn
from dolab.discovery.results.result import LearnResult

_SEARCH_STEPS = 0.2, 0.1, 0.05, 0.03, 0.015, 0.005
_REQUIRED_FEASIBILITY, _MIN_FEASIBILITY = 0.9, 0.05
_RISK_AVERSION = 0.5  # in posterior deviations: prefers a well-tested design to an equal guess
_TARGET_PENALTY = 1e-3  # breaks ties towards leaving a variable unset
_MIN_RELATIVE_EFFECT = 0.1  # in standard deviations of the observed outcome
_ESTIMATION_CHAIN_COUNT = 4
_RESPONSE_POINT_COUNT = 13
_ESTIMATE_COLUMNS = ["value", "low", "high"]


def find_optimum(
    study: LearnResult | Study | pd.DataFrame,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    match: Mapping[str, float] | None = None,
    ranges: Ranges | Names | None = None,
    constraints: Bounds | None = None,
    max_targets: int | None = None,
    seed: int = 0,
) -> Optimum:
    """Find the settings with the best predicted outcome, and say which of them matter.

    Parameters
    ----------
    study
        The data, or the result of `learn` on them.
    maximize, minimize
        The variable whose mean to optimize.
    match
        Instead of those: the target mean of one or several variables.
    ranges
        The variables that can be set, as in `suggest`. By default the study's targets or, if it
        has none, all other variables; each within the range seen.
    constraints
        (low, high) bounds on the means of variables, with None for no bound. They must hold with
        probability 0.9, or else with as high a probability as any settings give.
    max_targets
        The most variables to set. By default all may be.
    seed
        The random seed.

    Returns
    -------
    Optimum

    Raises
    ------
    DolabError
        If an argument is invalid, an outcome is among `ranges`, the data are too few for a model,
        the knowledge allows no setting to affect the outcome, or no settings meet `constraints`.
    """
    validate_count("seed", seed, 0)
    objective = parse_objective(maximize, minimize, match, constraints)
    problem = build_problem(study, objective, ranges, max_targets, None)
    if reason := problem.describe_missing_data():
        raise DolabError(f"{reason}. Get a first design from suggest, with the same goal.")
    assert problem.study is not None
    result = study if isinstance(study, LearnResult) else learn(problem.study, seed)
    problem, rng = problem.apply_graph(result), np.random.default_rng([seed, len(result.study)])
    surrogate = Surrogate(result.posterior, problem.space, objective, rng)
    pool = DesignPool(surrogate, surrogate.list_observed_designs(), 0, rng)
    index = _maximize_mean(surrogate, pool)
    if message := describe_infeasibility(surrogate, pool):
        raise DolabError(message)
    design = pool.designs[index]
    feasibility = min(float(surrogate.weights @ pool.is_feasible[:, index]), 1.0)
    # The search favors designs at which its own samples happen to be high and close together.
    # Independent samples of the graphs, hyperparameters and paths are free of that selection.
    surrogate = Surrogate(result.posterior, problem.space, objective, rng, _ESTIMATION_CHAIN_COUNT)
    prediction = surrogate.estimate(design[None])
    value, low, high = surrogate.summarize_values(prediction)[:, 0].tolist()
    estimates = [surrogate.summarize_samples(means)[:, 0] for means in prediction.means.values()]
    names = pd.Index(list(prediction.means), name="variable")
    responses, importance = _compute_responses(surrogate, design)
    notes = [*problem.notes, *_list_caveats(surrogate, design, importance, feasibility)]
    return Optimum(
        problem.space.get_settings(design),
        objective.label,
        value,
        (low, high),
        pd.DataFrame(estimates, names, _ESTIMATE_COLUMNS),
        feasibility,
        importance,
        responses,
        build_history(surrogate),
        tuple(notes),
    )


def describe_infeasibility(surrogate: Surrogate, pool: DesignPool) -> str | None:
    """Return a message if no allowed design of `pool` has a real chance to meet the constraints."""
    is_allowed = surrogate.space.check_allowed(pool.designs, math.inf)
    if (surrogate.weights @ pool.is_feasible)[is_allowed].max() >= _MIN_FEASIBILITY:
        return None
    nearest = np.argmax(np.where(is_allowed, surrogate.weights @ pool.utilities, -np.inf))
    means = surrogate.predict(pool.designs[[nearest]]).means
    phrases = (
        f"{name} = {surrogate.weights @ means[name][:, 0]:.4g} (allowed: {low:g} to {high:g})"
        for name, (low, high) in surrogate.objective.bounds.items()
    )
    return (
        "No settings within the ranges are predicted to meet the constraints. The nearest give "
        f"{format_list(phrases)}. Relax the constraints, or widen the ranges."
    )


def describe_missing_effect(surrogate: Surrogate, pool: DesignPool) -> str | None:
    """Return a message if the predicted outcome hardly differs between the designs of `pool`."""
    if np.ptp(surrogate.weights @ pool.utilities) >= 3 * _MIN_RELATIVE_EFFECT:
        return None
    return _format_missing_effect(surrogate)


def _format_missing_effect(surrogate: Surrogate) -> str:
    return (
        f"No setting has a clear effect on {surrogate.objective.label} in these data, so no values "
        "are known to be better than others. Try more runs, wider ranges or other settings."
    )


def _maximize_mean(surrogate: Surrogate, pool: DesignPool) -> int:
    space, weights = surrogate.space, surrogate.weights

    def score_designs(
        designs: FloatArray, utilities: FloatArray, is_feasible: np.ndarray
    ) -> FloatArray:
        feasibility = weights @ is_feasible
        is_safe = feasibility >= _REQUIRED_FEASIBILITY
        # The penalty of the few infeasible samples must not push a safe design away from the bound.
        sample_weights = weights[:, None] * (is_feasible | ~is_safe)
        means = np.average(utilities, axis=0, weights=sample_weights)
        variances = np.average(np.square(utilities - means), axis=0, weights=sample_weights)
        scores = means - _RISK_AVERSION * np.sqrt(variances)
        scores -= _TARGET_PENALTY * (~np.isnan(designs)).sum(axis=1)
        scores -= 1e4 * np.maximum(_REQUIRED_FEASIBILITY - feasibility, 0)
        return np.where(space.check_allowed(designs, math.inf), scores, -np.inf)

    return pool.maximize_score(score_designs, _SEARCH_STEPS)


def _compute_responses(
    surrogate: Surrogate, design: FloatArray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `responses` and `importance` of `Optimum`."""
    curves, effects = [], {}
    for index, setting in enumerate(surrogate.space.settings):
        positions = setting.list_positions(_RESPONSE_POINT_COUNT)
        position_by_value = {setting.get_setting(position): position for position in positions}
        designs = np.tile(design, (len(position_by_value) + 2, 1))
        designs[:-2, index] = list(position_by_value.values())
        if setting.is_soft:
            designs[-1, index] = np.nan
        prediction = surrogate.estimate(designs, FINAL_DRAW_COUNT // 4)
        estimates = surrogate.summarize_values(prediction)
        curve = pd.DataFrame(estimates.T[:-2], columns=_ESTIMATE_COLUMNS)
        curve.insert(0, "setting", pd.Series(map(format_setting, position_by_value), dtype=object))
        curve.insert(0, "variable", setting.name)
        curves.append(curve)
        extremes = prediction.values[:, [np.argmax(estimates[0]), np.argmin(estimates[0])]]
        effects[setting.name] = surrogate.summarize_samples(extremes @ [[1.0], [-1.0]])[:, 0]
    importance = pd.DataFrame(effects, ["effect", "low", "high"]).T.rename_axis("variable")
    is_large = importance.effect >= _MIN_RELATIVE_EFFECT * surrogate.scale
    importance["matters"] = is_large & (importance.low > 0)
    importance = importance.sort_values("effect", ascending=False, kind="stable")
    return pd.concat(curves, ignore_index=True), importance


def build_history(surrogate: Surrogate) -> pd.DataFrame:
    """Average consecutive experimental rows with the same settings into one run."""
    observations, objective = surrogate.observations, surrogate.objective
    rows = np.flatnonzero(observations.is_targeted.any(axis=1))
    settings = np.where(observations.is_set, observations.values, 0)[rows]
    keys = np.column_stack([observations.regime_indices[rows], np.nan_to_num(settings)])
    runs = np.cumsum(np.diff(keys, axis=0, prepend=np.nan).any(axis=1))
    frame = pd.DataFrame(observations.get_columns(objective.variables)).iloc[rows]
    means = {str(name): column.to_numpy() for name, column in frame.groupby(runs).mean().items()}
    values = objective.compute_values(means, surrogate.deviations)
    is_feasible = objective.compute_violations(means, surrogate.deviations) == 0
    best = objective.sign * np.fmax.accumulate(
        np.where(is_feasible, objective.sign * values, np.nan)
    )
    return pd.DataFrame({"run": np.arange(1, len(values) + 1), "value": values, "best": best})


def _list_caveats(
    surrogate: Surrogate, design: FloatArray, importance: pd.DataFrame, feasibility: float
) -> list[str]:
    notes, observations = [], surrogate.observations
    if not importance.matters.any():
        notes.append(_format_missing_effect(surrogate))
    if feasibility < _REQUIRED_FEASIBILITY:
        notes.append(f"The constraints hold with a probability of only {feasibility:.2f}.")
    if observations.is_unreplicated:
        notes.append(
            "No run was repeated, so the interval allows for lack of fit. Repeat one to narrow it."
        )
    at_bounds, never_set = [], []
    for (index, setting), position in zip(observations.settings.items(), design, strict=True):
        if importance.matters[setting.name] and not np.isnan(position):
            at_bounds += [setting.name] * (not setting.choices and position in (0, 1))
            never_set += [setting.name] * (not observations.is_targeted[:, index].any())
    if at_bounds:
        notes.append(
            f"At the end of its range, so a wider one may be better: {format_list(at_bounds)}."
        )
    if never_set:
        notes.append(
            f"No experiment has set {format_list(never_set)}, so a hidden cause could bias the "
            "prediction. If the table is a designed experiment, declare its settings with "
            "--set-column (set_columns= in Python)."
        )
    return notes
