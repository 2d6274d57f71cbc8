"""Serial and intraclass correlation of the columns of a table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray, IntArray

MIN_SERIES_LENGTH = 10

_MIN_AUTOCORRELATION = 0.1
_SIGNIFICANCE_LEVEL = 1e-3  # for all columns together
_MAX_SORT_KEY_COUNT = 4
_MAX_GROUP_COUNT = 50  # of a column by which rows are grouped in no particular order
_MIN_RUN_LENGTH = 3


def estimate_autocorrelations(
    series: Iterable[tuple[FloatArray, IntArray]], column_count: int, may_be_sorted: bool
) -> FloatArray:
    """Return each column's lag-1 autocorrelation, or zeros if none is significant.

    Each of `series` is a regime's values, of shape (row_count, column_count), and the rows'
    groups, whose means are removed. So is what a sort key explains, if `may_be_sorted`.
    """
    products, squared_products, squares = np.zeros((3, column_count))
    for values, groups in series:
        values = _scale_columns(values)
        if may_be_sorted:
            residuals, groups = _remove_sort_keys(values, groups)
        else:
            residuals = _center_groups(values, groups)
        scales = np.sqrt(np.mean(residuals**2, axis=0))
        is_varying = scales > 1e-9 * np.fmax.reduce(np.abs(values), initial=0)
        residuals = np.clip(residuals / np.where(is_varying, scales, np.inf), -4, 4)
        lagged = (residuals[1:] * residuals[:-1])[groups[1:] == groups[:-1]]
        products += lagged.sum(axis=0)
        squared_products += (lagged**2).sum(axis=0)
        squares += (residuals**2).sum(axis=0)
    autocorrelations = products / np.maximum(squares, 1)
    # A self-normalised sum has Gaussian tails even if the values do not (Efron 1969).
    threshold = 2 * np.log(column_count / _SIGNIFICANCE_LEVEL) * squared_products
    is_serial = (autocorrelations > _MIN_AUTOCORRELATION) & (products**2 > threshold)
    return np.asarray(np.maximum(autocorrelations, 0) * is_serial.any())


def estimate_intraclass_correlations(
    values: FloatArray, regime_indices: IntArray, cluster_indices: IntArray
) -> FloatArray:
    """Return the fraction of each column's within-regime variance that lies between clusters."""
    values = _scale_columns(values)
    cells = pd.factorize(regime_indices * (cluster_indices.max() + 1) + cluster_indices)[0]
    total, within = (
        (_center_groups(values, groups) ** 2).sum(axis=0)
        / np.maximum((~np.isnan(values)).sum(axis=0) - len(np.unique(groups)), 1)
        for groups in (regime_indices, cells)
    )
    if cells.max() + 1 == len(cells):
        return np.zeros(values.shape[1])
    return np.asarray(np.clip((total - within) / np.where(total > 0, total, 1), 0, 1))


def _scale_columns(values: FloatArray) -> FloatArray:
    """Divide each column by its largest magnitude, so that no square overflows."""
    return np.asarray(values / np.fmax.reduce(np.abs(values), initial=1e-300))


def _center_groups(values: FloatArray, groups: IntArray) -> FloatArray:
    """Subtract each group's column means. Missing values become 0."""
    means = pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()
    return np.asarray(np.nan_to_num(values - means))


def _remove_sort_keys(values: FloatArray, groups: IntArray) -> tuple[FloatArray, IntArray]:
    """Return the residuals given the columns by which rows are sorted, and the refined groups.

    Each run of a discrete key is a group. A continuous key is removed by a piecewise linear fit.
    """
    for _ in range(_MAX_SORT_KEY_COUNT):
        is_inside = groups[1:] == groups[:-1]
        steps = np.nan_to_num(np.diff(values, axis=0)) * is_inside[:, None]
        is_monotone = (steps > 0).any(axis=0) != (steps < 0).any(axis=0)
        change_counts = np.count_nonzero(steps, axis=0)
        is_discrete_key = is_monotone & (change_counts < len(values) / 4)
        is_discrete_key |= _detect_blocked_columns(values, change_counts)
        if is_discrete_key.any():
            groups = np.append(0, np.cumsum(~is_inside | steps[:, is_discrete_key].any(axis=1)))
            continue
        if not is_monotone.any():
            break
        key = np.argmax(is_monotone)
        is_boundary = np.arange(1, len(values)) % max(8, int(np.sqrt(len(values)))) == 0
        groups = np.append(0, np.cumsum(~is_inside | is_boundary))
        residuals = _center_groups(values, groups)
        starts, predictor = np.unique(groups, return_index=True)[1], residuals[:, [key]]
        sums = np.add.reduceat(residuals * predictor, starts)
        slopes = sums / np.where(sums[:, [key]] > 0, sums[:, [key]], 1)
        return (residuals - slopes[groups] * predictor) * ~np.isnan(values), groups
    return _center_groups(values, groups), groups


def _detect_blocked_columns(values: FloatArray, change_counts: IntArray) -> BoolArray:
    """Mark the columns that consist of a few long runs, as opposed to a few rare values."""
    is_blocked: BoolArray = (change_counts > 0) & (change_counts < _MAX_GROUP_COUNT)
    for index in np.flatnonzero(is_blocked):
        mode_count = np.unique(values[:, index], return_counts=True)[1].max()
        is_blocked[index] = len(values) - mode_count >= _MIN_RUN_LENGTH * change_counts[index]
    return is_blocked
