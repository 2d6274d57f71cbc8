"""Random noise: its shape, and its dependence between rows."""

import numpy as np
from scipy.signal import lfilter

from dolab.core.arrays import FloatArray
from training.prior.options import SystemOptions, sample_log_uniform, sample_signs


def sample_noise(
    options: SystemOptions, row_count: int, node_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return noise of variance about 1 and shape (row_count, node_count)."""
    noise = np.asfortranarray(rng.standard_normal((row_count, node_count)))
    if "non_gaussian" in options:
        shared_shape = rng.integers(5) if rng.random() < 0.6 else None
        for column in noise.T:
            shape = rng.integers(6) if shared_shape is None else shared_shape
            column[:] = _sample_shape(shape, row_count, rng)
    if "autocorrelated" in options:
        _add_autocorrelation(noise, rng)
    if "trends" in options:
        _add_trends(noise, rng)
    if "clustered" in options:
        size = round(sample_log_uniform(2, max(row_count / 20, 3), rng))
        fractions = np.clip(rng.uniform(0.1, 1.1) + rng.normal(0, 0.1, node_count), 0, 1)
        shared = noise[np.arange(row_count) // size * size]
        noise = np.sqrt(fractions) * shared + np.sqrt(1 - fractions) * rng.permutation(noise)
    return noise


def _sample_shape(shape: int, count: int, rng: np.random.Generator) -> FloatArray:
    match shape:
        case 0:
            values = rng.standard_t(rng.uniform(2.5, 6), count)
        case 1:
            values = rng.uniform(-1, 1, count)
        case 2:
            values = rng.gamma(sample_log_uniform(0.7, 4, rng), size=count)
        case 3:
            values = rng.laplace(size=count)
        case 4:
            values = rng.normal(
                rng.uniform(1, 3) * (rng.random(count) < rng.uniform(0.2, 0.5)), 0.6
            )
            values *= sample_signs(rng)
        case _:
            values = rng.standard_normal(count)
    return (values - values.mean()) / values.std()


def _add_trends(noise: FloatArray, rng: np.random.Generator) -> None:
    """Add independent random walks with drift to some columns, in place."""
    times, affected_fraction = np.linspace(0, 1, len(noise)), rng.uniform(0.4, 1.3)
    for column in noise.T:
        if rng.random() < affected_fraction:
            walk = np.cumsum(rng.standard_normal(len(noise))) / np.sqrt(len(noise))
            smooth = np.sin(rng.uniform(0, 10) * times + rng.uniform(0, 2 * np.pi))
            trend = rng.choice([walk, smooth / 3], p=[0.7, 0.3]) + rng.normal(0, 3) * times
            column += sample_log_uniform(0.5, 30, rng) * (trend - trend.mean()) / trend.std()
            column /= column.std()


def _add_autocorrelation(noise: FloatArray, rng: np.random.Generator) -> None:
    """Turn columns into autoregressions, oscillations or step functions, in place."""
    row_count, typical_time = len(noise), sample_log_uniform(1.5, 150, rng)
    affected_fraction = rng.uniform(0.3, 1.3)
    for column in noise.T:
        if rng.random() > affected_fraction:
            continue
        decay, form = np.exp(-1 / (typical_time * rng.lognormal(0, 0.7))), rng.random()
        if form < 0.15:
            series = column[np.cumsum(rng.random(row_count) > decay) % row_count]
        elif form < 0.4:
            frequency = sample_log_uniform(0.01, 0.5, rng)
            series = lfilter([1], [1, -2 * decay * np.cos(frequency), decay**2], column)
        else:
            series = lfilter([1], [1, -decay], column)
        white_std = rng.choice([0.02, rng.uniform(0, 0.7)])
        series = (series - series.mean()) / max(series.std(), 1e-9)
        column[:] = np.sqrt(1 - white_std**2) * series + white_std * rng.standard_normal(row_count)
