"""`learn_policy`: a short rule for whom to treat, with its value on held-out rows."""

import json
import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import DolabError, validate_count
from dolab.core.formatting import Names, format_count, normalize_names
from dolab.core.interventions import ConstantRule, Policy
from dolab.core.results import Result
from dolab.data.study import Study, as_study
from dolab.effects.calculus.rules import build_query
from dolab.effects.effect import Estimate
from dolab.effects.estimators.back_door import BackDoorEstimator
from dolab.effects.estimators.censoring import impute_censored_cells
from dolab.effects.estimators.data import EstimationData
from dolab.effects.estimators.dispatch import find_back_door_estimator
from dolab.effects.estimators.learners import DEFAULT_LEARNERS
from dolab.effects.estimators.task import (
    EstimationContext,
    EstimationTask,
    OutcomeFunction,
    PointEstimate,
)
from dolab.effects.estimators.uncertainty import compute_error_and_margin
from dolab.effects.identification import (
    identify_under_feedback,
    list_distinct_sources,
    list_relevant_extensions,
    map_regimes_to_sources,
    normalize_costs,
)
from dolab.effects.policy_trees import PolicyTree, Split, TreeSearch, assign_arms
from dolab.effects.requests import format_functional
from dolab.graphs.feedback import list_cycle_edges
from dolab.graphs.graph import Graph, GraphLike, as_whole_graph

_MIN_ROW_COUNT, _MAX_TRAINING_ROW_COUNT = 100, 50_000
_MIN_UNIT_COUNT = 10
_MAX_ARM_COUNT = 10
_THRESHOLD_COUNT, _MAX_CONDITION_COUNT = 19, 400


@dataclass(frozen=True, repr=False)
class LearnedPolicy(Result):
    """The result of `learn_policy`.

    Attributes
    ----------
    rule
        The policy as text, which `estimate` takes as `do`.
    treated_fraction
        The fraction of the population to which it gives a level other than the untreated one.
    estimate
        The outcome's mean under the rule, on rows that did not choose it.
    gains
        That mean minus the mean under present practice, and under each level for everyone, by the
        label of that baseline.
    """

    rule: str
    treated_fraction: float
    estimate: Estimate
    gains: Mapping[str, Estimate]

    @property
    def value(self) -> float | None:
        """The value of `estimate`."""
        return self.estimate.value

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `estimate`."""
        return self.estimate.interval

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-compatible values."""
        gains = {label: gain.to_dict() for label, gain in self.gains.items()}
        return {**vars(self), "estimate": self.estimate.to_dict(), "gains": gains}

    def __str__(self) -> str:
        width, estimate = max(map(len, self.gains)), self.estimate
        return "\n".join(
            [
                self.rule,
                f"It treats {self.treated_fraction:.0%} of the population.",
                f"{estimate.outcome} under this rule: {estimate.summary}, on "
                f"{format_count(estimate.rows, 'row')} that did not choose it. Minus that under:",
                *(f"  {label:<{width}}  {gain.summary}" for label, gain in self.gains.items()),
                f"By {estimate.method}.",
                *estimate.notes,
            ]
        )


def learn_policy(
    graph: GraphLike,
    study: Study | pd.DataFrame,
    outcome: str,
    target: str,
    inputs: Names,
    max_treated_fraction: float | None = None,
    *,
    untreated: Any = None,
    minimize: bool = False,
    seed: int = 0,
) -> LearnedPolicy:
    """Find a rule of at most two questions that sets `target` to maximise the mean outcome.

    A random half of the rows chooses the rule, and the other half estimates its value.

    Parameters
    ----------
    graph
        A graph, its text, or the result of `learn`, whose `graph` is used.
    study
        The data.
    outcome
        A numeric variable.
    target
        The variable that the rule sets, with at most ten levels.
    inputs
        The variables that the rule may read.
    max_treated_fraction
        The capacity: the largest fraction of the population that may be treated.
    untreated
        The level of `target` that is no treatment. By default the lowest number or the first level;
        a category needs it if there is a capacity.
    minimize
        Whether a lower outcome is better.
    seed
        The seed of the split.

    Returns
    -------
    LearnedPolicy
        The rule, with its value and its gains over simpler policies.

    Raises
    ------
    DolabError
        If an argument is invalid, a policy on `inputs` is cyclic or not identifiable by adjustment,
        or some level lacks overlap.
    """
    validate_count("seed", seed, 0)
    capacity = 1.0 if max_treated_fraction is None else max_treated_fraction
    if not isinstance(capacity, numbers.Real) or not 0 < capacity <= 1:
        raise DolabError(f"max_treated_fraction must be above 0 and at most 1, not {capacity!r}.")
    graph, study, inputs = as_whole_graph(graph), as_study(study), normalize_names(inputs)
    graph.get_indices([outcome, target, *inputs])
    data = EstimationData(study, variables=graph.observed)
    data.validate_columns(graph.observed)
    data = next(impute_censored_cells(data, graph, [outcome, target, *inputs], seed))
    _validate_variables(data, outcome, target, inputs)
    if untreated is None and capacity < 1 and target in data.categories:
        raise DolabError(f"With a capacity, name the level of {target!r} that is untreated.")
    levels = data.get_levels(target)
    value = levels[:1] if untreated is None else data.encode_values(target, untreated)
    untreated_arm = int(data.get_level_indices(target, value)[0])

    context = EstimationContext(data, DEFAULT_LEARNERS, False, 0, seed, 1)
    arms = [_build_estimator(context, graph, outcome, target, inputs, level) for level in levels]
    rows, weights, function = arms[0].rows.used, arms[0].target_weights, OutcomeFunction(outcome)
    scores = np.column_stack([arm.compute_scores(function) for arm in arms])
    texts, masks = zip(*_iterate_conditions(data, inputs, rows), strict=True)
    if len(texts) > _MAX_CONDITION_COUNT:
        raise DolabError(
            f"inputs allow {len(texts):,} splits; the maximum is {_MAX_CONDITION_COUNT}."
        )
    conditions, units = np.column_stack(masks), data.get_unit_indices(rows)
    if len(rows) < _MIN_ROW_COUNT or units.max() + 1 < _MIN_UNIT_COUNT:
        raise DolabError(
            f"Learning a policy needs {_MIN_ROW_COUNT} complete rows in {_MIN_UNIT_COUNT} "
            f"independent units, got {len(rows)} in {units.max() + 1}."
        )
    rng = np.random.default_rng(seed)
    units = rng.permutation(units.max() + 1)[units]
    train = rng.permutation(np.flatnonzero(units % 2 == 0))[:_MAX_TRAINING_ROW_COUNT]
    test = np.flatnonzero(units % 2 == 1)
    pair_fractions = np.array([(weights * mask) @ conditions for mask in masks]) / len(rows)
    objective = (-1 if minimize else 1) * weights[:, None] * scores
    search = TreeSearch(conditions, objective, pair_fractions, untreated_arm, float(capacity))
    tree = search.select_tree(train, units[train] // 2)

    assigned, name = assign_arms(tree, conditions), _format_name(target)
    level_texts = [_format_level(data, target, level) for level in levels]
    rule = f"{name} = {_format_tree(tree, texts, level_texts)}"
    method = f"a policy tree on doubly robust scores, {arms[0].estimand}"
    blank = Estimate(format_functional(data, function), rule, method=method, rows=len(test))
    chosen = scores[np.arange(len(rows)), assigned]
    baselines = {"present practice": arms[0].compute_responses(function)}
    baselines |= {f"{name} = {text}": scores[:, arm] for arm, text in enumerate(level_texts)}

    def estimate_mean(values: FloatArray) -> Estimate:
        mean, influence = np.average(values[test], weights=weights[test]), np.zeros(len(data))
        influence[rows[test]] = weights[test] * (values[test] - mean) / weights[test].sum()
        error, margin = compute_error_and_margin(context, PointEstimate(mean, influence))
        interval = float(mean - margin), float(mean + margin)
        return replace(blank, value=float(mean), error=error, interval=interval)

    return LearnedPolicy(
        rule,
        float(np.average(assigned != untreated_arm, weights=weights)),
        replace(estimate_mean(chosen), notes=tuple(data.notes)),
        {label: estimate_mean(chosen - values) for label, values in baselines.items()},
    )


def _validate_variables(
    data: EstimationData, outcome: str, target: str, inputs: tuple[str, ...]
) -> None:
    if outcome in data.categories:
        raise DolabError(f"The outcome {outcome!r} is a category; learn_policy needs a number.")
    if not 2 <= len(data.get_levels(target)) <= _MAX_ARM_COUNT:
        raise DolabError(f"The target {target!r} must have from 2 to {_MAX_ARM_COUNT} levels.")
    if outcome == target or {outcome, target} & set(inputs):
        raise DolabError("outcome, target and inputs must name different variables.")


def _build_estimator(
    context: EstimationContext,
    graph: Graph,
    outcome: str,
    target: str,
    inputs: tuple[str, ...],
    level: float,
) -> BackDoorEstimator:
    """Return the estimator of setting `level` whose covariates identify any rule on `inputs`."""
    data, estimators = context.data, []
    action = data.categories[target][int(level)] if target in data.categories else level
    term = build_query(graph, outcome, (), {target: Policy(inputs, ConstantRule(action), True)})
    sources = map_regimes_to_sources(data.study, graph, {})
    for dag in list_relevant_extensions(graph, term, list_distinct_sources(sources)):
        identification, converted = identify_under_feedback(
            dag, list_cycle_edges(graph), term, sources, normalize_costs(None, graph)
        )
        if not identification:
            raise DolabError(f"A rule for {target!r} cannot read these inputs: {identification}")
        task = EstimationTask(context, identification.problem, converted, {})
        estimators.append(find_back_door_estimator(task) if task.policies else None)
    if len({estimator and estimator.cache_key for estimator in estimators}) > 1:
        raise DolabError(
            f"The value of a rule for {target!r} depends on undirected edges. Orient those at it."
        )
    if (estimator := estimators[0]) is None:
        raise DolabError(
            f"learn_policy needs a directed path from {target!r} to {outcome!r}, and an adjustment "
            "set that contains the inputs."
        )
    if violations := estimator.overlap.positivity_violations:
        raise DolabError(f"The levels of {target!r} lack overlap: {'; '.join(violations)}.")
    return estimator


def _iterate_conditions(
    data: EstimationData, inputs: tuple[str, ...], rows: IntArray
) -> Iterator[tuple[str, BoolArray]]:
    """Yield the text and mask of the condition that always holds, then of each possible split."""
    yield "", np.ones(len(rows), np.bool_)
    for name, values in data.get_columns(inputs, rows).items():
        distinct = np.unique(values)
        if name in data.categories:
            for level in distinct[len(distinct) == 2 :]:
                yield f"{_format_name(name)} == {_format_level(data, name, level)}", values == level
            continue
        thresholds = distinct[:-1]
        if len(thresholds) > _THRESHOLD_COUNT:
            fractions = np.arange(1, _THRESHOLD_COUNT + 1) / (_THRESHOLD_COUNT + 1)
            quantiles = np.quantile(values, fractions, method="lower")
            decimals = 1 - math.floor(math.log10(np.ptp(quantiles) / 4 or values.std()))
            thresholds = np.unique(quantiles.round(decimals))
        for threshold in thresholds:
            yield f"{_format_name(name)} <= {threshold:z.15g}", values <= threshold


def _format_tree(
    tree: PolicyTree, conditions: tuple[str, ...], levels: list[str], is_nested: bool = False
) -> str:
    if not isinstance(tree, Split):
        return levels[tree]
    if_true, if_false = (
        _format_tree(branch, conditions, levels, True) for branch in (tree.if_true, tree.if_false)
    )
    text = f"{if_true} if {conditions[tree.condition_index]} else {if_false}"
    return f"({text})" if is_nested else text


def _format_name(name: str) -> str:
    return name if name.isidentifier() else json.dumps(name, ensure_ascii=False)


def _format_level(data: EstimationData, name: str, level: float) -> str:
    if name not in data.categories:
        return f"{level:.15g}"
    return format_literal(data.categories[name][int(level)])


def format_literal(text: str) -> str:
    """Return `text` as a string literal of the policy syntax."""
    return json.dumps(text, ensure_ascii=False) if "'" in text else f"'{text}'"
