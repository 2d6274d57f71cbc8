"""Selecting an estimator: contingency tables, a doubly robust one, or else simulation."""

from collections.abc import Iterator

import numpy as np

from dolab.effects.calculus.diagram import VariableSet
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.regimes import SigmaRegime
from dolab.effects.estimators.back_door import BackDoorEstimator
from dolab.effects.estimators.data import MAX_SMALL_SAMPLE_ROW_COUNT
from dolab.effects.estimators.front_door import FrontDoorEstimator
from dolab.effects.estimators.learners import DEFAULT_LEARNERS
from dolab.effects.estimators.model_averaging import ModelAveragingEstimator
from dolab.effects.estimators.simulation import SimulationEstimator
from dolab.effects.estimators.tabular import TabularEstimator
from dolab.effects.estimators.task import EstimationTask, Estimator
from dolab.effects.identification import Identification
from dolab.effects.identifying.adjustment import AdjustmentCriterion
from dolab.effects.identifying.detours import FrontDoorCriterion
from dolab.effects.identifying.roles import RoleError

_MIN_ROWS_PER_STRATUM = 20  # with fewer, regression is more accurate than counting
_MAX_INTERPOLATED_LEVEL_COUNT, _MAX_INTERPOLATED_ROW_COUNT = 10, 5_000


def select_estimator(task: EstimationTask, identification: Identification) -> Estimator:
    """Raises `RoleError` if the question needs an adjustment set, and the graph has none."""
    back_door = find_back_door_estimator(task)
    requirements = {
        "A shift": bool(task.shifted_targets),
        "A population other than 'all'": task.subpopulation is not None,
        "A range as a condition": bool(task.ranges),
    }
    if requirement := next((text for text in requirements if requirements[text]), None):
        if back_door is None:
            raise RoleError(
                f"{requirement} needs an adjustment set for {task.outcome!r}, and rows in which it "
                "is valid, but the graph and the regimes give none."
            )
        return back_door
    doubly_robust = back_door or _find_front_door_estimator(task)
    if doubly_robust and not task.data.is_discrete(*doubly_robust.covariates):
        return doubly_robust  # without the cost of deriving a formula
    formula = identification.formula
    assert formula is not None
    if TabularEstimator.is_applicable(task, formula):
        tabular = TabularEstimator(task, formula)
        prefers_regression = doubly_robust is not None and (
            tabular.strata_per_row > 1 / _MIN_ROWS_PER_STRATUM
            or bool(doubly_robust.groups)
            or task.context.learners != DEFAULT_LEARNERS
            or (not task.policies and task.data.has_missing_values(task.outcome))
        )
        if not prefers_regression and not (
            task.context.extrapolate and tabular.overlap.positivity_violations
        ):
            return tabular
    return doubly_robust or SimulationEstimator(task, formula)


def find_back_door_estimator(task: EstimationTask) -> BackDoorEstimator | None:
    """Use the valid adjustment set with the most rows; among equals, the optimal set."""
    query, regime = task.query, task.regime
    forbidden = query.get_diagram(regime).find_descendants(regime.targets) | query.outcome
    conditions, estimators = frozenset(task.given), []
    if task.subpopulation and task.subpopulation.kind == "overlap" and not regime.targets:
        return None  # it needs a propensity score
    for target in task.shifted_targets:  # whose natural value no other policy may change
        if target in query.observational_diagram.find_descendants(regime.targets - {target}):
            return None
    for covariates in dict.fromkeys(_iterate_adjustment_sets(task)):
        if covariates.isdisjoint(forbidden):
            response = Probability(query.outcome, covariates | regime.targets, regime)
            terms = [response, Probability(covariates - conditions, conditions, regime)]
            if shifted := task.shifted_targets:
                terms.append(Probability(shifted, covariates, SigmaRegime()))
            if regimes := task.find_invariant_regimes(*terms):
                estimators.append(_build_back_door_estimator(task, regimes, covariates))
    stable = [
        e for e in estimators if len(e.rows.used) >= e.min_rows_per_covariate * len(e.covariates)
    ]
    if stable:
        return max(stable, key=lambda estimator: len(estimator.rows.used))
    return min(estimators, key=lambda estimator: len(estimator.covariates), default=None)


def _build_back_door_estimator(
    task: EstimationTask, regimes: tuple[int, ...], covariates: VariableSet
) -> BackDoorEstimator:
    """Average over polynomials in a small sample, or between the few settings of a design."""
    data, subpopulation = task.data, task.subpopulation
    required = frozenset([subpopulation.target] if subpopulation else ()) - task.regime.targets
    estimator = BackDoorEstimator(task, regimes, covariates, required=required)
    rows, targets = estimator.rows.used, task.regime.targets
    is_small = len(rows) <= MAX_SMALL_SAMPLE_ROW_COUNT
    interpolates = len(rows) <= _MAX_INTERPOLATED_ROW_COUNT and any(
        len(np.unique(data.get_column(name)[rows])) <= _MAX_INTERPOLATED_LEVEL_COUNT
        for name in targets
        if data.allows_interpolation(name) and not data.is_discrete(name)
    )
    has_default_learners = task.context.learners == DEFAULT_LEARNERS
    if targets and has_default_learners and (is_small or interpolates) and not estimator.groups:
        return ModelAveragingEstimator(task, regimes, covariates)
    return estimator


def _iterate_adjustment_sets(task: EstimationTask) -> Iterator[VariableSet]:
    query, targets = task.query, task.regime.targets
    required = query.policy_inputs | query.given
    if targets:
        criterion = AdjustmentCriterion(query.observational_diagram, targets, query.outcome)
        for covariates in (
            criterion.find_optimal_set(required),
            criterion.find_minimal_set(required),
        ):
            if covariates is not None:
                yield covariates
    elif task.data.has_missing_values(task.outcome):
        yield required | query.observational_diagram.find_parents(query.outcome)
    yield required


def _find_front_door_estimator(task: EstimationTask) -> FrontDoorEstimator | None:
    query, targets, diagram = task.query, task.regime.targets, task.query.observational_diagram
    required, descendants = query.policy_inputs | query.given, diagram.find_descendants(targets)
    if len(targets) != 1 or required & descendants or not task.data.is_discrete(*targets):
        return None
    ancestors = diagram.find_ancestors(query.outcome)
    for covariates in required, required | (ancestors - descendants):
        criterion = FrontDoorCriterion(diagram, targets, query.outcome, covariates)
        if mediators := criterion.find_maximal_set(ancestors & descendants):
            names = covariates | targets | mediators | query.outcome
            if regimes := task.find_invariant_regimes(
                Probability(names, frozenset(), SigmaRegime())
            ):
                return FrontDoorEstimator(task, regimes, covariates, mediators)
    return None
