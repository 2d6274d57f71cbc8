"""Treatment arms, the combinations of the discrete targets' levels, and their propensity scores."""

import itertools
import math

import numpy as np

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.cache import FunctionCache
from dolab.effects.estimators.assignment import assign_constants, compute_level_probabilities
from dolab.effects.estimators.data import Columns
from dolab.effects.estimators.folds import CrossFittingFolds
from dolab.effects.estimators.learners import ClassificationModel, RegressionModel
from dolab.effects.estimators.task import EstimationContext, EstimationTask

_MAX_NEGLIGIBLE_PROPENSITY = 0.01
_MAX_STACKED_ROW_COUNT = 2**15  # to predict all arms in one call, whose overhead dominates
_WINSORIZED_FRACTION = 0.02  # in each tail


class TreatmentArms:
    """The arms, as `assignments` of the targets. Tables have shape (row_count, arm_count)."""

    def __init__(
        self, context: EstimationContext, folds: CrossFittingFolds, targets: tuple[str, ...]
    ) -> None:
        self._data, self._folds = context.data, folds
        combinations = itertools.product(*map(self._data.get_levels, targets))
        self.assignments = [dict(zip(targets, levels, strict=True)) for levels in combinations]
        self.observed_arm = self._data.compute_cell_indices(targets, folds.columns, folds.row_count)
        self._frequencies = np.bincount(self.observed_arm, minlength=len(self)) / folds.row_count
        self.min_propensity = np.clip(self._frequencies / 10, 1e-6, _MAX_NEGLIGIBLE_PROPENSITY)
        self.get_propensities = FunctionCache(self._fit_propensities)

    def __len__(self) -> int:
        return len(self.assignments)

    def take_observed(self, table: FloatArray) -> FloatArray:
        """Return each row's entry for the arm that it received."""
        return table[np.arange(len(table)), self.observed_arm]

    def predict_outcomes(self, model: RegressionModel, rows: IntArray) -> FloatArray:
        columns = self._folds.take_rows(rows, model.names)
        if len(rows) * len(self) > _MAX_STACKED_ROW_COUNT:
            by_arm = (assign_constants(columns, arm, len(rows)) for arm in self.assignments)
            return np.column_stack([model.predict(assigned, len(rows)) for assigned in by_arm])
        stacked = {name: np.tile(values, len(self)) for name, values in columns.items()}
        for name in self.assignments[0]:
            stacked[name] = np.repeat([arm[name] for arm in self.assignments], len(rows))
        return model.predict(stacked, len(rows) * len(self)).reshape(len(self), -1).T

    def compute_policy_probabilities(self, task: EstimationTask) -> FloatArray:
        """Return the probability that the task's policies assign each row to each arm."""
        data, row_count = self._data, self._folds.row_count
        table = np.ones((row_count, len(self)))
        for target, policy in task.policies.items():
            previous_inputs = None
            for index, arm in enumerate(self.assignments):
                inputs = {
                    **task.given,
                    **{name: arm[name] for name in arm if name in policy.inputs},
                }
                if inputs != previous_inputs:
                    columns = assign_constants(self._folds.columns, inputs, row_count)
                    by_level = compute_level_probabilities(data, target, policy, columns, row_count)
                    previous_inputs = inputs
                table[:, index] *= by_level[
                    :, np.searchsorted(data.get_levels(target), arm[target])
                ]
        return table

    def compute_truncated_propensities(self, covariates: tuple[str, ...]) -> FloatArray:
        """Truncate the propensities as in Gruber, Phillips, Lee and van der Laan (2022)."""
        row_count = self._folds.row_count
        bound = np.minimum(5 / (math.sqrt(row_count) * math.log(row_count)), self._frequencies / 5)
        return np.maximum(self.get_propensities(covariates), np.maximum(bound, self.min_propensity))

    def _fit_propensities(self, covariates: tuple[str, ...]) -> FloatArray:
        folds, winsorized = self._folds, self._winsorize_columns(covariates)
        table = np.empty((folds.row_count, len(self)))

        def fill_test_rows(train: IntArray, test: IntArray) -> None:
            columns, arms = folds.take_rows(train, covariates, winsorized), self.observed_arm[train]
            options = folds.get_fit_options(train)
            options = options._replace(groups=[x for x in options.groups if x in covariates])
            model = ClassificationModel(self._data, columns, arms, len(self), options)
            table[test] = model.predict(folds.take_rows(test, covariates, winsorized), len(test))

        folds.map_splits(fill_test_rows)
        return table

    def _winsorize_columns(self, names: tuple[str, ...]) -> Columns:
        """Clip the tails, where splines are unstable and one weight could dominate the estimate."""
        columns = {name: self._folds.columns[name] for name in names}
        for name, values in columns.items():
            if not self._data.is_discrete(name) and name not in self._folds.groups:
                limits = np.quantile(values, [_WINSORIZED_FRACTION, 1 - _WINSORIZED_FRACTION])
                columns[name] = values.clip(*limits)
        return columns
