"""The doubly robust estimator for covariate adjustment."""

import math
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import partial

import numpy as np

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.formatting import format_list
from dolab.effects.estimators.assignment import assign_constants
from dolab.effects.estimators.data import Columns
from dolab.effects.estimators.doubly_robust import DoublyRobustEstimator
from dolab.effects.estimators.learners import FitOptions, RegressionModel
from dolab.effects.estimators.overlap import Overlap, check_conditional_range, check_weights
from dolab.effects.estimators.task import MIN_EVENT_COUNT, OutcomeFunction, PointEstimate
from dolab.graphs.text import quote_name

_MAX_ARM_COUNT = 64
_MAX_SHARED_ARM_COUNT = 4  # to predict every arm once, for all policies


class BackDoorEstimator(DoublyRobustEstimator):
    """Augmented inverse probability weighting (Robins, Rotnitzky and Zhao 1994).

    The weights are inverse propensities for discrete targets, and otherwise the Riesz representer.
    """

    method = "doubly robust adjustment"
    min_rows_per_covariate = 20  # for an adjustment set that is larger than necessary

    @property
    def estimand(self) -> str:
        text = f"adjusting for {format_covariates(self.covariates, self.groups)}"
        is_trial = self.is_randomized and self.covariates and self._has_arms
        return f"{text}, with the constant propensity of a randomised trial" if is_trial else text

    @property
    def _has_arms(self) -> bool:
        arm_count = math.prod(self._data.get_shape(self._targets))
        return 0 < arm_count <= _MAX_ARM_COUNT and not self._task.shifted_targets

    def estimate_mean(self, function: OutcomeFunction) -> PointEstimate:
        return self.estimate_response(function, self.compute_responses(function))[0]

    def estimate_response(
        self, response_key: Hashable, y: FloatArray
    ) -> tuple[PointEstimate, FloatArray]:
        """Return the mean of any response `y` of `rows.used`, and the weights of its residuals."""
        if not self._targets:
            return self._average_scores(y), self.target_weights
        models, folds = self._fit_outcome_models(response_key, y), self._folds
        plug_in, residuals = self._predict_under_policies(y, models)
        initial = self._weights * self._population.weights if self._has_arms else np.zeros(len(y))
        weights = initial.copy()
        for model, (train, test) in zip(models, folds.splits, strict=True):
            if folds.is_in_sample:
                target_means = self._compute_target_means(model, train)
                weights = model.balance_weights(initial, self.target_weights, target_means)
            elif not self._has_arms:
                observed = folds.take_rows(test, self._names)
                target_means = self._compute_target_means(model, train)
                riesz = model.compute_riesz_weights(target_means, observed, len(test))
                sampling = folds.get_fit_options(test).weights
                weights[test] = riesz if sampling is None else riesz * sampling
        correction = weights * residuals
        value = float(np.mean(self.target_weights * plug_in + correction))
        if folds.is_in_sample:
            correction *= models[0].compute_leverage_corrections()
        estimate = self._average_scores(plug_in, correction)
        variance = compute_rare_event_variance(y, initial)
        return estimate._replace(value=value, variance_correction=variance), weights

    def compute_scores(self, function: OutcomeFunction) -> FloatArray:
        """Return each row's doubly robust score, an unbiased estimate of its potential outcome."""
        y = self.compute_responses(function)
        plug_in, residuals = self._predict_under_policies(y, self._fit_outcome_models(function, y))
        return plug_in + self._weights * residuals

    def _iterate_assignments(self) -> Iterator[tuple[Columns, FloatArray]]:
        """Yield the columns under each arm or draw of the policies, and its probability by row."""
        columns, row_count = self._folds.columns, self._folds.row_count
        if self._has_arms:
            arms = zip(self._arms.assignments, self._policy_probabilities.T, strict=True)
            for arm, probabilities in arms:
                if probabilities.any():
                    yield assign_constants(columns, arm, row_count), probabilities
        else:
            draws = list(self._iterate_policy_draws())
            yield from ((draw, np.full(row_count, 1 / len(draws))) for draw in draws)

    def _predict_under_policies(
        self, y: FloatArray, models: list[RegressionModel]
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's predicted outcome under the policies, and its residual."""
        folds, plug_in, residuals = self._folds, np.zeros(len(y)), y.copy()
        if self._has_arms and len(self._arms) <= _MAX_SHARED_ARM_COUNT:
            table = self._context.get_cached(tuple(models), partial(self._predict_arms, models))
            plug_in = np.vecdot(self._policy_probabilities, table)
            return plug_in, y - self._arms.take_observed(table)
        for model, (_, test) in zip(models, folds.splits, strict=True):
            residuals[test] -= model.predict(folds.take_rows(test, self._names), len(test))
            for columns, probabilities in self._iterate_assignments():
                assigned = folds.take_rows(test, self._names, columns)
                plug_in[test] += probabilities[test] * model.predict(assigned, len(test))
        return plug_in, residuals

    def _predict_arms(self, models: list[RegressionModel]) -> FloatArray:
        table = np.empty((self._folds.row_count, len(self._arms)))
        for model, (_, test) in zip(models, self._folds.splits, strict=True):
            table[test] = self._arms.predict_outcomes(model, test)
        return table

    def _compute_target_means(self, model: RegressionModel, rows: IntArray) -> FloatArray:
        """Return the means of the model's features under the policies, in the population."""
        weights = self.target_weights[rows] / self.target_weights[rows].mean()
        means = [
            model.compute_feature_means(
                self._folds.take_rows(rows, self._names, columns), weights * probabilities[rows]
            )
            for columns, probabilities in self._iterate_assignments()
        ]
        return np.asarray(np.sum(means, axis=0))

    def _check_conditional_overlap(self) -> Overlap:
        if self._has_arms:
            return super()._check_conditional_overlap()
        (train, _), row_count = self._folds.splits[0], self._folds.row_count
        observed = self._folds.take_rows(train, self._names)
        assigned = next(self._iterate_policy_draws())
        options = FitOptions(groups=self.groups)
        model = RegressionModel(self._data, observed, np.zeros(len(train)), options)
        mean_square = model.compute_mean_square_weight(assigned, self.target_weights)
        overlap = check_weights(row_count, mean_square, self._targets)
        if self.is_randomized or overlap.positivity_violations:
            return overlap
        for target in (name for name in self._targets if not self._data.is_discrete(name)):
            covariates = self._folds.take_rows(train, self.covariates)
            treatment_model = RegressionModel(self._data, covariates, observed[target], options)
            predicted = treatment_model.predict(assigned, row_count)
            residuals = self._folds.columns[target] - predicted
            required = (assigned[target] - predicted)[self._population.is_local]
            overlap += check_conditional_range(target, residuals, required, self.covariates)
        return overlap


def format_covariates(covariates: Iterable[str], groups: Collection[str]) -> str:
    names = (quote_name(name) + " (as groups)" * (name in groups) for name in covariates)
    return format_list(names, 30) or "nothing"


def compute_rare_event_variance(y: FloatArray, weights: FloatArray) -> float:
    """Return the variance to add if a binary `y` has few events among the weighted rows."""
    low, high, has_weight = y.min(), y.max(), weights > 0
    if not has_weight.any() or not np.isin(y, (low, high)).all():
        return 0.0
    event_count = min(int(np.sum(y[has_weight] == level)) for level in (low, high))
    event_variance = np.mean(weights[has_weight] ** 2) * ((high - low) / len(y)) ** 2
    return float(max(MIN_EVENT_COUNT - event_count, 0) * event_variance)
