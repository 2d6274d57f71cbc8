"""The base of the doubly robust estimators (Chernozhukov et al. 2018)."""

import abc
import itertools
import math
from collections.abc import Hashable, Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.formatting import format_list
from dolab.effects.calculus.diagram import VariableSet
from dolab.effects.estimators.arms import TreatmentArms
from dolab.effects.estimators.assignment import NaturalValueRule, apply_policies, assign_constants
from dolab.effects.estimators.data import Columns
from dolab.effects.estimators.folds import CrossFittingFolds
from dolab.effects.estimators.groups import find_group_variables
from dolab.effects.estimators.learners import RegressionModel
from dolab.effects.estimators.overlap import Overlap, check_support, find_cutoffs, is_extrapolable
from dolab.effects.estimators.population import TargetPopulation
from dolab.effects.estimators.task import (
    MIN_ROW_COUNT,
    EstimationTask,
    OutcomeFunction,
    PointEstimate,
    RowSelection,
)
from dolab.graphs.text import quote_name

MAX_LOW_PROPENSITY_FRACTION = 0.1  # of rows whose assigned arm has a negligible propensity

_TOTAL_POLICY_DRAW_COUNT = 200_000  # over all rows
_MAX_POLICY_DRAWS_PER_ROW = 50


class DoublyRobustEstimator(abc.ABC):
    """An estimator on the rows of the regimes in which the required mechanisms are invariant.

    A row must also be complete in the variables `required`, which the models do not read.
    """

    method = ""

    def __init__(
        self,
        task: EstimationTask,
        regimes: tuple[int, ...],
        covariates: VariableSet,
        mediators: VariableSet = frozenset(),
        required: VariableSet = frozenset(),
    ) -> None:
        self._task, self._data, self._context = task, task.data, task.context
        self._targets = task.sort_variables(task.regime.targets)
        self.covariates = task.sort_variables(covariates.difference(task.stratum))
        self._mediators = task.sort_variables(mediators)
        self._names = (*self._targets, *self.covariates, *self._mediators)
        self._responses = task.outcome, *self._targets, *task.sort_variables(required)
        used, dropped = task.select_rows(regimes, (*self._responses, *self._names, *task.given))
        self.rows = RowSelection(task.filter_rows(used), dropped)
        self.cache_key: Hashable = self.method, self._responses, regimes, self._names
        self.assumes_unconfoundedness = not mediators and any(map(task.is_observational, regimes))
        self.is_randomized = all(
            task.query.get_diagram(source).is_separated(
                self._targets, self.covariates, task.stratum
            )
            for source in {task.sources[index] for index in regimes}
            if source is not None
        )

    @abc.abstractmethod
    def estimate_mean(self, function: OutcomeFunction) -> PointEstimate: ...

    @property
    @abc.abstractmethod
    def estimand(self) -> str: ...

    @property
    def can_extrapolate(self) -> bool:
        return len(self.rows.used) >= MIN_ROW_COUNT and is_extrapolable(
            self._data, self._folds.columns, next(self._iterate_policy_draws()), self._targets
        )

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The covariates that are adjusted for as groups."""
        conditions = self._task.given.keys() | self._task.ranges.keys()
        candidates = [name for name in self.covariates if name not in conditions]
        find = partial(
            find_group_variables, self._data, self.rows.used, candidates, self._responses
        )
        return self._context.get_cached((self.cache_key, find_group_variables), find)

    @cached_property
    def overlap(self) -> Overlap:
        data, given = self._data, self._task.given
        if len(self.rows.used) < MIN_ROW_COUNT:
            condition = f" with {data.format_assignment(given)}" * bool(given)
            return Overlap((f"only {len(self.rows.used)} complete rows{condition} are usable",))
        conditions, is_local = self._population.conditions, self._population.is_local
        subpopulation = self._task.subpopulation
        is_needed = is_local & self._is_member
        if not is_needed.any():
            return Overlap(("no usable row is in the population",))
        is_overlap_population = subpopulation is not None and subpopulation.kind == "overlap"
        names = self._targets if is_overlap_population else self._folds.columns
        observed, assigned = (
            {name: columns[name][mask] for name in names if name not in self.groups}
            for columns, mask in (
                (self._folds.columns, is_local),
                (next(self._iterate_policy_draws()), is_needed),
            )
        )
        if self.is_randomized:
            observed = {name: observed[name] for name in self._targets}
        overlap = check_support(data, self._folds.columns, conditions, conditions)
        overlap += check_support(data, observed, assigned, self._targets)
        if overlap.positivity_violations:
            return overlap
        return overlap + self._check_group_variation() + self._check_conditional_overlap()

    def compute_responses(self, function: OutcomeFunction) -> FloatArray:
        return function.evaluate(self._data.get_column(function.outcome)[self.rows.used])

    @cached_property
    def _population(self) -> TargetPopulation:
        incomplete = self._task.filter_rows(self.rows.dropped)
        predictors = self._names if self._mediators else self.covariates
        if (subpopulation := self._task.subpopulation) and subpopulation.target not in predictors:
            predictors = (*predictors, subpopulation.target)
        return TargetPopulation(self._task, self.rows.used, incomplete, predictors, self.groups)

    @cached_property
    def _focus(self) -> tuple[str, ...]:
        return *self._targets, *self._population.conditions

    @cached_property
    def _folds(self) -> CrossFittingFolds:
        names = (*self._names, *self._task.given)
        build = partial(CrossFittingFolds, self._context, self.rows.used, names, self.groups)
        return self._context.get_cached((self.cache_key, CrossFittingFolds), build)

    @cached_property
    def _arms(self) -> TreatmentArms:
        build = partial(TreatmentArms, self._context, self._folds, self._targets)
        return self._context.get_cached((self.cache_key, TreatmentArms), build)

    @property
    def _propensity_inputs(self) -> tuple[str, ...]:
        return () if self.is_randomized else self.covariates

    @cached_property
    def _policy_probabilities(self) -> FloatArray:
        return self._arms.compute_policy_probabilities(self._task)

    @cached_property
    def _is_member(self) -> BoolArray:
        """A mask of the rows that can belong to the subpopulation."""
        subpopulation = self._task.subpopulation
        if subpopulation is None or subpopulation.kind == "overlap":
            return np.ones(len(self.rows.used), np.bool_)
        values = self._data.get_column(subpopulation.target)[self.rows.used]
        return np.asarray(values == subpopulation.level)

    @cached_property
    def _membership(self) -> FloatArray:
        """Each row's weight in the subpopulation, whose mean given the covariates is its tilt."""
        subpopulation = self._task.subpopulation
        if subpopulation is None or subpopulation.kind != "overlap":
            return self._is_member.astype(np.float64)
        propensities = self._arms.get_propensities(self._propensity_inputs)
        return np.asarray((self._arms.observed_arm - propensities[:, 1]) ** 2)

    @cached_property
    def target_weights(self) -> FloatArray:
        """Each row's weight in the target population, with mean 1."""
        weights = self._population.weights * self._membership
        return np.asarray(weights / weights.mean())

    @cached_property
    def _weights(self) -> FloatArray:
        """Each row's inverse probability weight, tilted to the subpopulation."""
        arms, subpopulation = self._arms, self._task.subpopulation
        total = np.mean(self._population.weights * self._membership)
        if not self._targets:
            return np.asarray(self._membership / total)
        propensities = arms.get_propensities(self._propensity_inputs)
        ratios = 1 / arms.compute_truncated_propensities(self._propensity_inputs)
        if subpopulation is not None and subpopulation.kind == "overlap":
            ratios = propensities[:, ::-1].copy()
        elif subpopulation is not None:
            (arm,) = self._data.get_level_indices(subpopulation.target, np.r_[subpopulation.level])
            ratios *= propensities[:, [arm]]
            ratios[:, arm] = 1
        return np.asarray(arms.take_observed(self._policy_probabilities * ratios) / total)

    def _check_group_variation(self) -> Overlap:
        """Check that the targets vary within groups, whose effects would otherwise absorb them."""
        columns = self._folds.columns
        for group, target in itertools.product(self.groups, self._targets):
            by_group = pd.Series(columns[target]).groupby(columns[group])
            if not (by_group.max() > by_group.min()).any():
                return Overlap(
                    (f"{quote_name(target)} never varies within a level of {quote_name(group)}",)
                )
        return Overlap()

    def _check_conditional_overlap(self) -> Overlap:
        arms, subpopulation = self._arms, self._task.subpopulation
        if self._membership.sum() < 1:
            return Overlap(("almost no row has a chance of both treatments",))
        fractions = np.zeros(len(arms))
        if not self.is_randomized and not (subpopulation and subpopulation.kind == "overlap"):
            if cutoffs := tuple(self._find_cutoffs()):
                return Overlap(cutoffs)
            is_unlikely = arms.get_propensities(self.covariates) < arms.min_propensity
            is_needed = self._population.is_local & self._is_member
            if subpopulation is not None:  # its members show their own arm
                is_unlikely[np.arange(len(is_unlikely)), arms.observed_arm] = False
            fractions = (self._policy_probabilities * is_unlikely)[is_needed].mean(axis=0)
        if fractions.sum() <= MAX_LOW_PROPENSITY_FRACTION:
            weights = self._weights * self._population.weights
            effective_size = weights.sum() ** 2 / max(float(weights @ weights), 1e-300)
            return Overlap(effective_rows=float(effective_size))
        arm, covariates = int(fractions.argmax()), format_list(map(quote_name, self.covariates))
        violation = (
            f"{self._data.format_assignment(arms.assignments[arm])} is needed for "
            f"{fractions[arm]:.0%} of rows whose {covariates} give it a probability under "
            f"{arms.min_propensity[arm]:.2g}"
        )
        return Overlap((violation,))

    def _find_cutoffs(self) -> Iterator[str]:
        is_local, membership = self._population.is_local, self._is_member / self._is_member.mean()
        for name in self.covariates:
            if self._data.is_discrete(name) or name in self.groups:
                continue
            values = self._folds.columns[name][is_local]
            for arm, assignment in enumerate(self._arms.assignments):
                is_treated = self._arms.observed_arm[is_local] == arm
                probabilities = (self._policy_probabilities[:, arm] * membership)[is_local]
                treatment = self._data.format_assignment(assignment)
                yield from find_cutoffs(name, values, is_treated, probabilities, treatment)

    def _fit_outcome_models(self, response_key: Hashable, y: FloatArray) -> list[RegressionModel]:
        """Return each fold's regression of `y`. It is linear in the targets if it extrapolates."""
        linear = self._focus if self.overlap.positivity_violations else ()

        def fit_model(train: IntArray, _test: IntArray) -> RegressionModel:
            columns = self._folds.take_rows(train, self._names)
            options = self._folds.get_fit_options(train)
            return RegressionModel(self._data, columns, y[train], options, self._focus, linear)

        return self._context.get_cached(
            (self.cache_key, response_key, linear),
            partial(self._folds.map_splits, fit_model),
        )

    def _iterate_policy_draws(self) -> Iterator[Columns]:
        """Yield the columns under the policies: once if all are deterministic, else repeatedly.

        Policies read a condition at its given value, although a continuous one varies by row.
        """
        row_count, policies = self._folds.row_count, self._task.policies
        draw_count = min(math.ceil(_TOTAL_POLICY_DRAW_COUNT / row_count), _MAX_POLICY_DRAWS_PER_ROW)
        is_deterministic = all(
            (p.rule.policy if isinstance(p.rule, NaturalValueRule) else p).deterministic
            for p in policies.values()
        )
        inputs = assign_constants(self._folds.columns, self._task.given, row_count)
        for draw in range(1 if is_deterministic else draw_count):
            seed = [self._context.seed, draw]
            assigned = apply_policies(self._data, policies, inputs, row_count, seed)
            yield {**self._folds.columns, **{name: assigned[name] for name in policies}}

    def _average_scores(
        self, scores: FloatArray, correction: FloatArray | float = 0.0
    ) -> PointEstimate:
        """Return the target population's mean of `scores`, plus the plain mean of `correction`."""
        row_count, weights = len(scores), self.target_weights
        centred = weights * self._population.centre_scores(scores, weights)
        influence = np.zeros(len(self._data))
        influence[self.rows.used] = centred / math.sqrt(row_count * (row_count - 1))
        influence[self.rows.used] += (correction - np.mean(correction)) / row_count
        return PointEstimate(float(np.mean(weights * scores + correction)), influence)
