"""The numeric columns whose means are predicted, and each regime's observed means."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.data.study import Study
from dolab.data.total_effects import compare_groups, get_group_indices, get_row_covariates
from dolab.discovery.preprocessing.prepared import PreparedData

MIN_GROUP_SIZE = 5  # the mean of fewer rows is no baseline, and is not stored
BASIS_CENTERS = np.linspace(-3.5, 3.5, 15)  # fixed, so that no knot is a value of the data
MIN_STD = 1e-3  # on the working scale; a column with less is constant

_BASIS_WIDTH = 0.35
_BASELINE_RIDGE = 0.1
_MAX_LOG_CHANGE = 30.0


@dataclass(frozen=True, eq=False)
class Columns:
    """One column for a numeric or binary variable, and one for each level of any other.

    A working value is (value - `centers`) / `scales`, after ln(value + `log_offsets`) where that
    is not NaN. All arrays but `basis_means` have shape (column_count,).

    Attributes
    ----------
    level_indices
        The level that a column indicates, or -1 for a numeric variable.
    means, stds
        Of the working values at baseline.
    baselines
        The mean at baseline, in the data's units.
    basis_means
        Shape (column_count, len(BASIS_CENTERS)): the mean of `evaluate_basis` at baseline.
    """

    variable_indices: IntArray
    level_indices: IntArray
    centers: FloatArray
    scales: FloatArray
    log_offsets: FloatArray
    means: FloatArray
    stds: FloatArray
    baselines: FloatArray
    basis_means: FloatArray

    def __len__(self) -> int:
        return len(self.variable_indices)

    def to_working_values(self, values: FloatArray, column: int) -> FloatArray:
        """Map `values` of one column to the working scale, where logarithms are bounded below."""
        if not np.isnan(offset := self.log_offsets[column]):
            floor = np.exp(self.centers[column] - 6 * self.scales[column])
            values = np.log(np.maximum(values + offset, floor))
        return np.asarray((values - self.centers[column]) / self.scales[column])

    def to_data_values(self, working: FloatArray) -> FloatArray:
        """Map working values of shape (..., column_count) to the data's units."""
        values, is_log = working * self.scales + self.centers, ~np.isnan(self.log_offsets)
        values[..., is_log] = np.exp(values[..., is_log]) - self.log_offsets[is_log]
        return values

    def to_data_changes(self, shifts: FloatArray) -> FloatArray:
        """Map shifts (..., column_count) of the working values to changes of the data's means."""
        changes = shifts * self.scales
        ratios = np.expm1(np.minimum(changes, _MAX_LOG_CHANGE))
        is_linear = np.isnan(self.log_offsets)
        changes = np.where(is_linear, changes, (self.baselines + self.log_offsets) * ratios)
        probabilities = np.clip(changes + self.baselines, 0, 1)
        return np.where(self.level_indices < 0, changes, probabilities - self.baselines)


@dataclass(frozen=True, eq=False)
class ColumnTable:
    """The rows of `data` as working `values` of shape (row_count, column_count).

    Attributes
    ----------
    is_target
        Shape (regime_count, column_count).
    baseline_row_count
        The number of observational rows, or 0 if they are too few to be the baseline.
    design_effect
        The factor by which dependence between rows inflates a variance.
    """

    data: PreparedData
    columns: Columns
    values: FloatArray
    is_target: BoolArray
    baseline_row_count: int
    design_effect: float

    def compute_shifts(self) -> FloatArray:
        """Return shape (regime_count, column_count): mean working values minus the baseline's."""
        return np.asarray(self.data.compute_regime_means(self.values) - self.columns.means)

    def compute_mean_variances(self) -> FloatArray:
        """Return shape (regime_count,): the variance of a shift, for rows of variance 1."""
        baseline_part = 1 / self.baseline_row_count if self.baseline_row_count else 0
        return self.design_effect * (1 / np.maximum(self.data.regime_sizes, 1) + baseline_part)

    def list_experiments(self) -> IntArray:
        """Return the indices of the regimes that have rows and are not observational."""
        return np.flatnonzero(~self.data.is_baseline & (self.data.regime_sizes > 0))


def evaluate_basis(means: FloatArray, stds: FloatArray | float = 0.0) -> FloatArray:
    """Return shape (..., basis_count): the expectation of each sigmoid of a normal variable."""
    widths = np.hypot(_BASIS_WIDTH, stds)
    return np.asarray(ndtr((means[..., None] - BASIS_CENTERS) / np.asarray(widths)[..., None]))


def build_column_table(study: Study, data: PreparedData) -> ColumnTable:
    """Encode `data`, which was prepared from `study` and has its variables in the same order."""
    encoded = [
        (variable, level, *_encode_column(data, variable, level))
        for variable, name in enumerate(data.variables)
        for level in _list_levels(len(study.levels.get(name, ())))
    ]
    variable_indices, level_indices, log_offsets, values = map(np.array, zip(*encoded, strict=True))
    centers, scales = values.mean(axis=1), values.std(axis=1)
    scales = np.where(scales > 1e-12 * np.abs(centers), scales, 1.0)
    values = ((values - centers[:, None]) / scales[:, None]).T
    is_target = data.is_target[variable_indices].T
    is_baseline = data.is_baseline[data.regime_indices]
    baseline_row_count = int(is_baseline.sum()) * int(is_baseline.sum() >= MIN_GROUP_SIZE)
    references = []
    for column, is_targeted in zip(values.T, is_target.T, strict=True):
        mask = is_baseline if baseline_row_count else ~is_targeted[data.regime_indices]
        references.append(column[mask] if mask.sum() >= MIN_GROUP_SIZE else column)
    means = np.array([reference.mean() for reference in references])
    if not baseline_row_count:
        means = _extrapolate_baseline(data, values, is_target, means)
    references = [rows - rows.mean() + mean for rows, mean in zip(references, means, strict=True)]
    baselines = means * scales + centers
    for index in np.flatnonzero(~np.isnan(log_offsets)):
        ratios = np.exp(references[index] * scales[index] + centers[index])
        baselines[index] = ratios.mean() - log_offsets[index]
    columns = Columns(
        *(variable_indices, level_indices, centers, scales, log_offsets, means),
        stds=np.array([rows.std() for rows in references]),
        baselines=baselines,
        basis_means=np.array(
            [evaluate_basis(rows[:: 1 + len(rows) // 2000]).mean(axis=0) for rows in references]
        ),
    )
    design_effect = _estimate_design_effect(study, values)
    return ColumnTable(data, columns, values, is_target, baseline_row_count, design_effect)


def _estimate_design_effect(study: Study, values: FloatArray) -> float:
    """Return the factor by which dependence inflates the variance of a regime's change.

    A replicate's own level cancels if it holds both the regime and the baseline. With replicates,
    this is the median ratio of the total effects' variances to those of independent rows.
    """
    dependence, rows = study.dependence, study.dependence.sort_rows()
    groups = get_group_indices(study)[rows]
    sizes = np.bincount(groups)
    if dependence.cluster_indices is not None and not dependence.is_serial and sizes[0] > 1:
        covariates, stds = (
            get_row_covariates(study).take_rows(rows),
            values[groups == 0].std(axis=0),
        )
        varying, stds = values[:, stds > MIN_STD], stds[stds > MIN_STD]
        errors = compare_groups(varying, groups, len(sizes), covariates, 0 * stds)[1, 1:]
        ratios = (errors / stds) ** 2 / (1 / np.maximum(sizes[1:, None], 1) + 1 / sizes[0])
        if np.isfinite(ratios).any():
            return max(float(np.median(ratios[np.isfinite(ratios)])), 1.0)
    return max(len(values) / dependence.effective_row_count, 1.0)


def _list_levels(level_count: int) -> range | list[int]:
    return range(level_count) if level_count > 2 else [level_count - 1]


def _encode_column(data: PreparedData, variable: int, level: int) -> tuple[float, FloatArray]:
    """Return the offset of the column's logarithm or NaN, and its unstandardised values."""
    transform, working = data.transforms[variable], data.values[:, variable]
    if level < 0 and transform.log_offset is not None:
        return transform.log_offset, working * transform.standard_deviation + transform.mean
    values = transform.inverse_transform(working)
    return np.nan, values if level < 0 else (values == level).astype(np.float64)


def _extrapolate_baseline(
    data: PreparedData, values: FloatArray, is_target: BoolArray, untargeted_means: FloatArray
) -> FloatArray:
    """Return the intercepts of a regression of the regimes' means on their targets' shifts."""
    has_rows = data.regime_sizes > 0
    means, is_target = data.compute_regime_means(values)[has_rows], is_target[has_rows]
    doses = ((means - untargeted_means) * is_target)[:, is_target.any(axis=0)]
    centred = doses - doses.mean(axis=0)
    gram = centred.T @ centred + _BASELINE_RIDGE * np.eye(doses.shape[1])
    intercepts = means.mean(axis=0) - doses.mean(axis=0) @ np.linalg.solve(gram, centred.T @ means)
    return np.where(is_target.any(axis=0), untargeted_means, intercepts)
