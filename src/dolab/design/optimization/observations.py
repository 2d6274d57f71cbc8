"""A study's rows, as training sets for the Gaussian process of each variable."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.data.sampling import allocate_sample_sizes
from dolab.data.study import Study
from dolab.design.optimization.gaussian_process import TrainingSet
from dolab.design.optimization.space import SettingRange

MIN_ROW_COUNT = 3

_AUTOCORRELATION_LAGS = 3.0, 20.0  # in rows
_MAX_BIAS_SCORE = 3.0


class Regression(NamedTuple):
    """A training set, and each study row's point in it or -1."""

    data: TrainingSet
    point_indices: IntArray


class Observations:
    """The unique rows of `study`, in order of time. Variables are indexed as in `study`.

    Attributes
    ----------
    values, is_set, is_targeted
        Shape (row_count, variable_count). `is_set` marks only the hard targets.
    settings
        The range of each variable that can be set, by index.
    means, deviations
        Shape (variable_count,), over all rows.
    """

    def __init__(self, study: Study, settings: Sequence[SettingRange]) -> None:
        dependence = study.dependence
        rows = np.arange(len(study)) if dependence.time_order is None else dependence.time_order
        if dependence.unique_rows is not None:
            rows = rows[np.isin(rows, dependence.unique_rows)]
        self.study, self.values = study, study.rows.take_values(rows)
        self.settings = {study.variables.index(setting.name): setting for setting in settings}
        self.regime_indices = study.rows.regime_indices[rows]
        is_target = np.array([np.isin(study.variables, r.targets) for r in study.regimes])
        is_hard = np.array([regime.removes_parents for regime in study.regimes])
        self.is_targeted = is_target[self.regime_indices]
        self.is_set = self.is_targeted & is_hard[self.regime_indices, None]
        self.means, deviations = np.nanmean(self.values, axis=0), np.nanstd(self.values, axis=0)
        self.deviations = np.where(deviations > 0, deviations, 1.0)
        self._target_groups = np.unique(is_target, axis=0, return_inverse=True)[1][
            self.regime_indices
        ]
        self._level_counts = [len(study.levels.get(name, ())) for name in study.variables]

        lows, highs = np.nanmin(self.values, axis=0), np.nanmax(self.values, axis=0)
        for index, setting in self.settings.items():
            if setting.is_numeric:
                ends = setting.decode_positions(np.array([0.0, 1.0]))[1]
                lows[index], highs[index] = min(lows[index], ends[0]), max(highs[index], ends[1])
        self._centers, self._radii = (lows + highs) / 2, np.where(highs > lows, highs - lows, 2) / 2

        # A regime that changed something other than the settings has an offset, as a batch has.
        is_foreign = np.delete(is_target, list(self.settings), axis=1).any(axis=1)
        is_foreign |= [regime.kind == "unknown" for regime in study.regimes]
        foreign = np.where(is_foreign[self.regime_indices], self.regime_indices, -1)
        groupings = dependence.batch_indices, dependence.cluster_indices
        self._groupings = [labels[rows] for labels in groupings if labels is not None]
        self._groupings += [foreign] if is_foreign.any() else []
        self._is_serial = dependence.time_order is not None or dependence.is_serial

    def get_natural_values(self, variable: int) -> FloatArray:
        """Return its values where it was not targeted, or all of them if those are too few."""
        column = self.values[:, variable]
        natural = column[~self.is_targeted[:, variable] & ~np.isnan(column)]
        return natural if len(natural) >= MIN_ROW_COUNT else column[~np.isnan(column)]

    @cached_property
    def _natural_moments(self) -> dict[int, tuple[float, float]]:
        columns = {index: self.get_natural_values(index) for index in self.settings}
        return {index: (column.mean(), column.std() or 1.0) for index, column in columns.items()}

    @cached_property
    def is_unreplicated(self) -> bool:
        """Whether there are experimental rows, and no two have the same targets and settings."""
        keys = np.column_stack([self._target_groups, np.where(self.is_set, self.values, 0)])
        keys = keys[self.is_targeted.any(axis=1)]
        return 0 < len(keys) == len(np.unique(keys, axis=0))

    def find_usable_rows(self, child: int, inputs: Sequence[int]) -> IntArray:
        """Return the rows that measure `child` and `inputs`, and do not target `child`."""
        is_complete = ~np.isnan(self.values[:, [child, *inputs]]).any(axis=1)
        return np.flatnonzero(is_complete & ~self.is_targeted[:, child])

    def encode_inputs(self, variable: int, values: FloatArray) -> FloatArray:
        """Append an axis of columns: one in about [-1, 1], or an indicator for each level."""
        if level_count := self._level_counts[variable]:
            return np.asarray(np.sqrt(2) * (values[..., None] == np.arange(level_count)))
        return np.asarray((values[..., None] - self._centers[variable]) / self._radii[variable])

    def encode_bias(self, variable: int, values: FloatArray, is_unset: BoolArray) -> FloatArray:
        """Append an axis of regressors for the bias of a setting's effect where it is not set."""
        if self._level_counts[variable]:
            features = self.encode_inputs(variable, values)
        else:
            mean, deviation = self._natural_moments[variable]
            features = (values[..., None] - mean) * [0, 1 / deviation] + [1, 0]
        return np.asarray(features.clip(-_MAX_BIAS_SCORE, _MAX_BIAS_SCORE) * is_unset[..., None])

    def list_unset_inputs(self, inputs: Sequence[int]) -> list[int]:
        """Return the settings among `inputs` that some row observes without setting them."""
        return [v for v in inputs if v in self.settings and not self.is_set[:, v].all()]

    def build_regression(
        self, child: int, inputs: Sequence[int], max_point_count: int
    ) -> Regression:
        """Average the replicates, and thin the largest groups of points to `max_point_count`."""
        rows = self.find_usable_rows(child, inputs)
        keys = np.column_stack([self.values[:, inputs], self.is_set[:, inputs], *self._groupings])[
            rows
        ]
        _, firsts, points, counts = np.unique(
            keys, axis=0, return_index=True, return_inverse=True, return_counts=True
        )
        outputs = (self.values[rows, child] - self.means[child]) / self.deviations[child]
        means = np.bincount(points, outputs) / counts
        squares = np.bincount(points, np.square(outputs - means[points]))
        times = np.bincount(points, rows) / counts
        kept = self._thin_points(rows[firsts], max_point_count)
        first_rows = rows[firsts[kept]]
        columns = [self.encode_inputs(v, self.values[first_rows, v]) for v in inputs]
        bias_features = np.hstack(
            [np.empty((len(kept), 0))]
            + [
                self.encode_bias(v, self.values[first_rows, v], ~self.is_set[first_rows, v])
                for v in self.list_unset_inputs(inputs)
            ]
        )
        components = [np.diag(1 / counts[kept]), bias_features @ bias_features.T]
        components += [np.equal.outer(*[labels[first_rows]] * 2) for labels in self._groupings]
        if self._is_serial:
            ages = len(self.values) - 1 - times[kept]
            lags = np.abs(np.subtract.outer(ages, ages))
            components += [np.exp(-lags / lag) for lag in _AUTOCORRELATION_LAGS]
            # Drift is a random walk plus a slope. Both are 0 at the last row, the present.
            ages /= len(self.values)
            components += [np.minimum.outer(ages, ages), np.outer(ages, ages)]
        data = TrainingSet(
            np.hstack(columns),
            np.repeat(np.arange(len(inputs)), [column.shape[1] for column in columns]),
            means[kept],
            bias_features,
            np.array(components, np.float64),
            float(squares[kept].sum()),
            int((counts[kept] - 1).sum()),
        )
        kept_indices, point_indices = np.full(len(counts), -1), np.full(len(self.values), -1)
        kept_indices[kept] = np.arange(len(kept))
        point_indices[rows] = kept_indices[points]
        return Regression(data, point_indices)

    def get_columns(self, names: Sequence[str]) -> Mapping[str, FloatArray]:
        return dict(zip(names, self.values[:, self.study.get_indices(names)].T, strict=True))

    def _thin_points(self, rows: IntArray, max_count: int) -> IntArray:
        """Return indices into `rows`, evenly spaced in time within each set of targets."""
        if len(rows) <= max_count:
            return np.arange(len(rows))
        groups = self._target_groups[rows]
        sizes, order = np.bincount(groups), np.lexsort((rows, groups))
        kept_sizes = allocate_sample_sizes(sizes, max_count)
        ranks = [
            np.linspace(end - 1, end - size, kept_size).astype(np.int64)
            for end, size, kept_size in zip(np.cumsum(sizes), sizes, kept_sizes, strict=True)
        ]
        return np.asarray(order[np.concatenate(ranks)])
