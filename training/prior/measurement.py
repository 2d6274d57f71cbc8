"""What happens between a system's values and the table that the learner reads."""

import numpy as np
from scipy.special import expit

from dolab.core.arrays import FloatArray
from training.prior.options import SystemOptions, sample_log_uniform, sample_signs
from training.prior.simulation import SimulatedRows


def measure_rows(
    rows: SimulatedRows, options: SystemOptions, exact: list[int], rng: np.random.Generator
) -> None:
    """Apply the measurement violations of `options` in place, except to the variables `exact`."""
    is_numeric = rows.level_counts == 0
    is_measured = is_numeric & ~np.isin(np.arange(len(is_numeric)), exact)
    if is_measured.any():
        values = rows.values[:, is_measured]
        for violation, apply in _STEPS.items():
            if violation in options:
                values = apply(values, rows, rng)
        rows.values[:, is_measured] = values
    if "measurement_error" in options:
        is_wrong = ~is_numeric & (rng.random(rows.values.shape) < rng.uniform(0.005, 0.12))
        rows.values[is_wrong] = np.floor(rng.random(is_wrong.shape) * rows.level_counts)[is_wrong]
    if "missing" in options:
        rates = sample_log_uniform(0.01, 0.2, rng) * _select_columns(rows.values, rng)
        rows.values[rng.random(rows.values.shape) < rates] = np.nan
    if "sorted_rows" in options:
        key = rows.values[:, rng.integers(rows.values.shape[1])]
        rows.values = rows.values[np.lexsort([key, rows.regime_indices])]


def _select_columns(values: FloatArray, rng: np.random.Generator):
    return rng.random(values.shape[1]) < rng.uniform(0.2, 1.5)


def _compute_scales(values: FloatArray) -> FloatArray:
    """Robust standard deviations, so that a few extreme experiments do not set the scale."""
    low, high = np.quantile(values, [0.16, 0.84], axis=0)
    return np.where(high > low, (high - low) / 2, values.std(axis=0) + 1e-9)


def _standardize(values: FloatArray) -> FloatArray:
    return (values - np.median(values, axis=0)) / _compute_scales(values)


def _add_error(values: FloatArray, _: SimulatedRows, rng) -> FloatArray:
    stds = sample_log_uniform(0.1, 1.3, rng) * rng.lognormal(0, 0.3, values.shape[1])
    stds *= _select_columns(values, rng) * _compute_scales(values)
    return values + stds * rng.standard_normal(values.shape)


def _add_drift(values: FloatArray, rows: SimulatedRows, rng) -> FloatArray:
    regime_indices = rows.regime_indices
    shape = regime_indices.max() + 1, values.shape[1]
    drift = rng.standard_t(5, shape)
    if rng.random() < 0.4:  # the variables drift together
        drift = 0.5 * drift + rng.normal(size=(shape[0], 1)) * rng.normal(0.7, 0.7, shape[1])
    drift *= sample_log_uniform(0.01, 1.2, rng) * _select_columns(values, rng)
    return values + drift[regime_indices] * _compute_scales(values)


def _scale_batches(values: FloatArray, rows: SimulatedRows, rng) -> FloatArray:
    regime_indices = rows.regime_indices
    scales = rng.lognormal(0, rng.uniform(0.05, 0.4), (regime_indices.max() + 1, values.shape[1]))
    return (_standardize(values) + rng.uniform(0, 3)) * scales[regime_indices]


def _distort(values: FloatArray, _: SimulatedRows, rng) -> FloatArray:
    distortions = [
        lambda x: np.exp(rng.uniform(0.4, 1.3) * np.clip(x, -12, 12)),
        lambda x: expit(rng.uniform(0.7, 2) * np.clip(x, -15, 15) + rng.normal(0, 0.7)),
        lambda x: x + rng.uniform(0.1, 0.6) * x**3,
        lambda x: np.arcsinh(2 * x + rng.normal()),
        lambda x: np.logaddexp(0, 2 * x),
    ]
    shared = rng.choice([0, 0, rng.integers(len(distortions)), -1, -1])
    values = _standardize(values)
    for column in np.flatnonzero(_select_columns(values, rng)):
        distort = distortions[rng.integers(len(distortions)) if shared < 0 else shared]
        values[:, column] = distort(values[:, column])
    return values


def _censor(values: FloatArray, _: SimulatedRows, rng) -> FloatArray:
    limits = np.quantile(values, rng.uniform(0.05, 0.6), axis=0)
    return np.where(_select_columns(values, rng), np.maximum(values, limits), values)


def _round(values: FloatArray, _: SimulatedRows, rng) -> FloatArray:
    steps = _compute_scales(values) * rng.uniform(0.2, 1.5)
    return np.where(_select_columns(values, rng), np.round(values / steps) * steps, values)


def _sample_counts(values: FloatArray, rows: SimulatedRows, rng) -> FloatArray:
    """Poisson counts of log-normal rates, times a sequencing depth for each row."""
    means = sample_log_uniform(1, 100, rng) * rng.lognormal(0, 1, values.shape[1])
    depths = rng.lognormal(
        0, rng.choice([0, rng.uniform(0.15, 0.6)], p=[0.2, 0.8]), (len(values), 1)
    )
    rows.has_depth = bool(np.ptp(depths))
    log_rates = rng.uniform(0.3, 1) * np.clip(_standardize(values), -8, 5)
    return rng.poisson(depths * means * np.exp(log_rates)).astype(float)


def _sample_normalized_counts(values: FloatArray, _: SimulatedRows, rng) -> FloatArray:
    """Low Poisson counts as single-cell tools store them: ln(1 + count / relative depth)."""
    means = sample_log_uniform(0.5, 15, rng) * rng.lognormal(0, 1, values.shape[1])
    depths = rng.lognormal(0, rng.uniform(0.2, 0.5), (len(values), 1))
    log_rates = rng.uniform(0.2, 0.7) * np.clip(_standardize(values), -8, 5)
    return np.log1p(rng.poisson(depths * means * np.exp(log_rates)) / depths)


def _standardize_regimes(values: FloatArray, rows: SimulatedRows, rng) -> FloatArray:
    regime_indices = rows.regime_indices
    values, rescales = values.copy(), rng.random() < 0.8
    if np.bincount(regime_indices).min() >= 20:
        for regime in range(regime_indices.max() + 1):
            block = values[regime_indices == regime]
            stds = np.where(rescales & (np.ptp(block, axis=0) > 0), block.std(axis=0), 1)
            values[regime_indices == regime] = np.round((block - block.mean(axis=0)) / stds, 9)
    return values


def _add_outliers(values: FloatArray, _: SimulatedRows, rng) -> FloatArray:
    is_outlier = rng.random(values.shape) < sample_log_uniform(0.001, 0.02, rng)
    sizes = sample_log_uniform(5, 50, rng) * rng.lognormal(0, 0.3, values.shape)
    signs = sample_signs(rng, values.shape) if rng.random() < 0.5 else 1
    return values + is_outlier * signs * sizes * _compute_scales(values)


_STEPS = {
    "measurement_error": _add_error,
    "regime_drift": _add_drift,
    "batch_scales": _scale_batches,
    "distortion": _distort,
    "counts": _sample_counts,
    "normalized_counts": _sample_normalized_counts,
    "censoring": _censor,
    "rounding": _round,
    "regime_standardized": _standardize_regimes,
    "outliers": _add_outliers,
}
