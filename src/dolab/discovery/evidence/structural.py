"""Linear structural equation models that allow what a DAG cannot explain."""

import numpy as np

from dolab.core.arrays import BoolArray
from dolab.discovery.configuration import MAX_STRUCTURAL_VARIABLE_COUNT
from dolab.discovery.constraints import Constraints
from dolab.discovery.evidence.statistics import Statistics, compress_size, compress_z
from dolab.discovery.factor_analysis import get_max_factor_count
from dolab.discovery.preprocessing.prepared import PreparedData
from dolab.discovery.structural.fitting import (
    compute_penalized_deviance,
    fit_structural_model,
    initialize_model,
)
from dolab.discovery.structural.likelihood import compute_regime_moments

MODELS = "noisy", "confounded"
_INITIAL_ERROR_FRACTION = 0.2
_NAMES_BY_RANK = (
    ("fitted", "gain", "gain_z", "factor_count"),
    ("error", "loading", "noise", "in_degree", "confounder_count"),
    ("slope", "z", "total_effect", "correlation", "correlation_z", "shared_loading"),
)


def compute_structural_statistics(
    data: PreparedData,
    constraints: Constraints,
    is_target: BoolArray,
    is_parent: BoolArray,
    kind: str,
) -> Statistics:
    """Fit one of `MODELS` from the DAG `is_parent`. Above a size, all statistics are 0.

    Both have cycles and pervasive factors. "noisy" adds measurement error, and "confounded" adds
    sparse latent confounders.
    """
    count, root = data.variable_count, np.sqrt(data.row_count)
    if count > MAX_STRUCTURAL_VARIABLE_COUNT:
        return {
            name: np.zeros((count,) * rank)
            for rank, names in enumerate(_NAMES_BY_RANK)
            for name in names
        }
    moments, has_confounding = compute_regime_moments(data, is_target), kind == "confounded"
    error_fraction = 0.0 if has_confounding else _INITIAL_ERROR_FRACTION
    start = initialize_model(moments, is_parent, get_max_factor_count(count), error_fraction)
    model = fit_structural_model(moments, start, constraints.allowed.T, has_confounding)
    gain = compute_penalized_deviance(moments, initialize_model(moments, is_parent, 0, 0.0))
    gain -= compute_penalized_deviance(moments, model)
    stds = model.residual_stds
    slopes, loadings = np.abs(model.coefficients) / stds, model.loadings / stds[:, None]
    correlations = model.noise_correlations * np.outer(*[model.noise_stds / stds] * 2)
    return {
        "fitted": 1.0,
        "gain": np.arcsinh(100 * gain / count),
        "gain_z": np.arcsinh(data.row_count * gain / count),
        "factor_count": np.tanh(20 * (loadings**2).mean(axis=0)).sum(),
        "error": np.abs(model.error_stds) / stds,
        "loading": compress_size(np.linalg.norm(loadings, axis=1)),
        "noise": np.log(stds),
        "in_degree": np.log1p(np.tanh((slopes / 0.15) ** 2).sum(axis=0)),
        "confounder_count": np.log1p(np.tanh((correlations / 0.1) ** 2).sum(axis=0)),
        "slope": compress_size(slopes),
        "z": compress_z(slopes * stds[:, None] * root),
        "total_effect": compress_size(np.linalg.inv(np.eye(count) - model.coefficients)),
        "correlation": compress_size(correlations),
        "correlation_z": compress_z(correlations * root),
        "shared_loading": compress_size(loadings @ loadings.T),
    }
