"""Instrumental-variable estimators: the complier effect, and two-stage least squares."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.errors import DolabError
from dolab.core.formatting import format_list
from dolab.core.interventions import as_policy
from dolab.effects.calculus.diagram import VariableSet
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.regimes import SigmaRegime
from dolab.effects.estimators.back_door import BackDoorEstimator, format_covariates
from dolab.effects.estimators.features import FeatureMap
from dolab.effects.estimators.groups import FixedEffects, find_group_variables
from dolab.effects.estimators.learners import DEFAULT_LEARNERS
from dolab.effects.estimators.overlap import Overlap
from dolab.effects.estimators.task import (
    MIN_ROW_COUNT,
    EstimationTask,
    OutcomeFunction,
    PointEstimate,
    RowSelection,
)
from dolab.effects.estimators.uncertainty import compute_contrast
from dolab.effects.identifying.roles import list_instrument_covariates
from dolab.graphs.text import quote_name
from dolab.regression.least_squares import LeastSquares, compute_whitening

_MAX_INSTRUMENT_COLUMN_COUNT = 30


class InstrumentFit(NamedTuple):
    """The instrument's effects on the outcome and on the treatment, or None without overlap.

    Several instrument columns are combined into the first stage's prediction. `by_column` then has
    the two effects of each of their orthonormal combinations.
    """

    method: str
    assumption: str
    rows: RowSelection
    overlap: Overlap
    reduced_form: PointEstimate | None = None
    first_stage: PointEstimate | None = None
    by_column: Sequence[Sequence[PointEstimate]] = ()


def fit_instrument(
    task: EstimationTask, function: OutcomeFunction, treatment: str, instruments: Sequence[str]
) -> InstrumentFit:
    """Estimate both stages. `task.query` has no policies, and its diagram has `instruments`."""
    data, diagram = task.data, task.query.observational_diagram
    if (level_count := len(data.categories.get(treatment, ()))) > 2:
        raise DolabError(
            f"With an instrument, the treatment must be numeric or binary, but {treatment!r} has "
            f"{level_count} levels."
        )
    covariate_sets = list_instrument_covariates(
        diagram, treatment, task.outcome, frozenset(instruments), task.query.given
    )
    if data.get_shape((treatment, *instruments)) == (2, 2):
        (instrument,) = instruments
        for covariates in covariate_sets:
            if arms := list(_iterate_instrument_arms(task, treatment, instrument, covariates)):
                return _fit_complier_effect(arms, task, function, treatment, instrument)
    return _fit_two_stages(task, function, treatment, instruments, covariate_sets[-1])


def _iterate_instrument_arms(
    task: EstimationTask, treatment: str, instrument: str, covariates: VariableSet
) -> Iterator[BackDoorEstimator]:
    """Yield an estimator for each level of `instrument`, if `covariates` identify its effects."""
    for level in task.data.categories.get(instrument) or task.data.get_levels(instrument):
        regime = SigmaRegime({instrument: as_policy(level)})
        problem = replace(task.query, regime=regime)
        arm_task, conditions = replace(task, query=problem), frozenset(task.given)
        if regimes := arm_task.find_invariant_regimes(
            Probability(problem.outcome | {treatment}, covariates | {instrument}, regime),
            Probability(covariates - conditions, conditions, regime),
        ):
            yield BackDoorEstimator(arm_task, regimes, covariates, required=frozenset([treatment]))


def _fit_complier_effect(
    arms: list[BackDoorEstimator],
    task: EstimationTask,
    function: OutcomeFunction,
    treatment: str,
    instrument: str,
) -> InstrumentFit:
    """The ratio of two doubly robust contrasts (Tan 2006)."""
    low, high = arms
    x, z = quote_name(treatment), quote_name(instrument)
    fit = InstrumentFit(
        f"the doubly robust complier effect, with the instrument {z}, {high.estimand}",
        f"This is the effect among compliers, whose {x} follows {z}. It assumes that {z} moves "
        f"{x} in the same direction for everyone whom it moves.",
        high.rows,
        low.overlap + high.overlap,
    )
    if fit.overlap.positivity_violations:
        return fit
    reduced_form, first_stage = (
        compute_contrast(task.context, high.estimate_mean(response), low.estimate_mean(response))
        for response in (function, OutcomeFunction(treatment))
    )
    return fit._replace(reduced_form=reduced_form, first_stage=first_stage)


def _fit_two_stages(
    task: EstimationTask,
    function: OutcomeFunction,
    treatment: str,
    instruments: Sequence[str],
    covariates: VariableSet,
) -> InstrumentFit:
    """Two-stage least squares, by residualising on the covariates."""
    if task.context.learners != DEFAULT_LEARNERS:
        raise DolabError("Two-stage least squares takes no regressor or classifier.")
    data, endogenous = task.data, frozenset([treatment, task.outcome])
    if continuous := task.given.keys() - task.stratum.keys():
        raise DolabError(f"With an instrument, give a range of {min(continuous)!r}, not a value.")
    term = Probability(endogenous, covariates.union(instruments), SigmaRegime())
    required = frozenset([treatment, *instruments])
    sample = BackDoorEstimator(
        task, task.find_invariant_regimes(term), covariates, required=required
    )
    rows, x, z = sample.rows.used, quote_name(treatment), format_list(map(quote_name, instruments))
    fit = InstrumentFit(
        f"two-stage least squares, with the instrument{'s' * (len(instruments) > 1)} {z}",
        f"This assumes that the effect of {x} is linear, and no different in those moved by {z}.",
        sample.rows,
        Overlap(),
    )
    encoded = _encode_instruments(task, instruments, rows)
    if len(rows) < MIN_ROW_COUNT * encoded.shape[1] + len(sample.covariates):
        return fit._replace(overlap=Overlap((f"only {len(rows)} complete rows are usable",)))
    group_names = find_group_variables(data, rows, sample.covariates, (*instruments, task.outcome))
    responses = data.get_column(treatment)[rows], sample.compute_responses(function)
    values = np.column_stack([encoded, *responses])
    values -= values.mean(axis=0)
    columns = data.get_columns((x for x in sample.covariates if x not in group_names), rows)
    # The estimate is consistent if the mean of either the instrument or the outcome is correctly
    # specified. So a nonlinear term is needed only if both depend on its variables nonlinearly.
    features, outcome_features = (
        FeatureMap(data, columns, part) for part in (values[:, :-2], values[:, -1:])
    )
    shared = set.intersection(
        *(
            {frozenset(dict(term)) for term in f.terms[len(columns) :]}
            for f in (features, outcome_features)
        )
    )
    nonlinear = [t for t in features.terms[len(columns) :] if frozenset(dict(t)) in shared]
    design = features.build_design(columns, len(rows), features.terms[: len(columns)] + nonlinear)
    weights = data.get_weights(rows)
    weights = np.ones(len(rows)) if weights is None else weights
    group_columns = data.get_columns(group_names, rows)
    groups = FixedEffects(group_columns, weights)
    design, within = (
        array - groups.evaluate_effects(groups.fit_effects(array), group_columns)
        for array in (design, values)
    )
    residuals = LeastSquares(design, weights).residualize(within)
    scaled, outcomes = residuals[:, :-2] / encoded.std(axis=0).clip(1e-300), residuals[:, :-3:-1].T
    basis = scaled @ compute_whitening((scaled.T * weights) @ scaled / len(rows), 1e-9).T
    if not basis.shape[1]:
        return fit._replace(
            overlap=Overlap((f"there is no variation in {z} given the covariates",))
        )
    parameter_count = design.shape[1] + basis.shape[1] + np.sum(groups.compute_leverages())
    inflation = np.sqrt(len(rows) / max(len(rows) - parameter_count, 1))  # HC1
    coefficients = outcomes * weights @ basis / len(rows)  # for the outcome, then the treatment
    errors = inflation * (outcomes - coefficients @ basis.T)

    def estimate_slopes(regressor: FloatArray) -> list[PointEstimate]:
        """Return both responses' slopes on `regressor`, which is in the span of `basis`."""
        linear_weights = weights * regressor / (weights @ regressor**2 or 1)
        influence = np.zeros((2, len(data)))
        influence[:, rows] = linear_weights * errors
        return list(
            map(PointEstimate, (outcomes @ linear_weights).tolist(), influence, strict=True)
        )

    is_single = encoded.shape[1] == 1
    reduced_form, first_stage = estimate_slopes(
        residuals[:, 0] if is_single else basis @ coefficients[1]
    )
    return fit._replace(
        method=f"{fit.method}, adjusting for {format_covariates(sample.covariates, group_names)}",
        reduced_form=reduced_form,
        first_stage=first_stage,
        by_column=() if is_single else list(map(estimate_slopes, basis.T)),
    )


def _encode_instruments(
    task: EstimationTask, instruments: Sequence[str], rows: IntArray
) -> FloatArray:
    """Return shape (len(rows), column_count). A category gives an indicator of each later level."""
    levels = {x: task.data.get_levels(x)[1:] for x in instruments if x in task.data.categories}
    column_count = len(instruments) - len(levels) + sum(map(len, levels.values()))
    if column_count > _MAX_INSTRUMENT_COLUMN_COUNT:
        raise DolabError(
            f"The instruments and their levels give {column_count:,} columns, but at most "
            f"{_MAX_INSTRUMENT_COLUMN_COUNT} are supported."
        )
    columns = task.data.get_columns(instruments, rows)
    blocks = [columns[x][:, None] == levels[x] if x in levels else columns[x] for x in instruments]
    return np.column_stack(blocks).astype(np.float64)
