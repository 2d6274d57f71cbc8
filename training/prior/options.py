"""The features of a simulated system. Each is drawn independently, so that violations combine."""

from dataclasses import dataclass

import numpy as np

MECHANISM_WEIGHTS = {
    "linear": 0.32,
    "additive": 0.16,
    "network": 0.19,
    "product": 0.05,
    "mixed": 0.09,
    "kinetic": 0.09,
    "table": 0.10,
}

# The probability of each violation in a system of severity 1.
VIOLATION_PROBABILITIES = {
    "cycles": 0.16,
    "sparse_confounding": 0.22,
    "latent_factors": 0.16,
    "categories": 0.10,
    "non_gaussian": 0.30,
    "heteroscedastic": 0.12,
    "autocorrelated": 0.08,
    "clustered": 0.05,
    "sorted_rows": 0.03,
    "partial": 0.08,
    "failed": 0.10,
    "off_target": 0.10,
    "unknown_targets": 0.12,
    "loss_of_function": 0.07,
    "regime_drift": 0.15,
    "batch_scales": 0.04,
    "regime_standardized": 0.12,
    "measurement_error": 0.15,
    "distortion": 0.15,
    "censoring": 0.05,
    "rounding": 0.05,
    "counts": 0.09,
    "missing": 0.07,
    "outliers": 0.05,
}

# A learner that expects the worst is timid on good data, so clean systems stay common.
_SEVERITY_WEIGHTS = {0.0: 0.25, 0.5: 0.35, 1.0: 0.32, 1.8: 0.08}
_VARIABLE_COUNT_WEIGHTS = {
    (2, 5): 0.33,
    (6, 14): 0.3,
    (15, 30): 0.29,
    (31, 60): 0.07,
    (61, 120): 0.009,
    (121, 200): 0.001,
}
DEFINED_FOR_TABLES = {
    "sparse_confounding",
    "clustered",
    "sorted_rows",
    "partial",
    "failed",
    "off_target",
    "unknown_targets",
    "measurement_error",
    "missing",
}
MIN_FACTOR_CHILD_COUNT = 8
UNDEFINED_FOR_KINETICS = {"categories", "distortion", "regime_standardized", "latent_factors"}


@dataclass(frozen=True)
class SystemOptions:
    """The kind of mechanism, the number of observed variables, and the violated assumptions.

    The remaining fields, where set, replace what the structure and the design would draw.
    """

    mechanism: str
    variable_count: int
    violations: frozenset[str]
    degree: float | None = None
    target_fraction: float | None = None
    experiment_row_range: tuple[int, int] | None = None
    strength: float | None = None
    baseline_count: int | None = None
    baseline_row_range: tuple[int, int] | None = None
    experiment_count: int | None = None  # of one target each, which may repeat
    shape: str | None = None
    style: str | None = None

    def __contains__(self, violation: str) -> bool:
        return violation in self.violations


def sample_options(rng: np.random.Generator) -> SystemOptions:
    mechanism = sample_key(MECHANISM_WEIGHTS, rng)
    low, high = sample_key(_VARIABLE_COUNT_WEIGHTS, rng)
    variable_count = int(rng.integers(low, high + 1))
    if mechanism == "kinetic" and rng.random() < 0.4:
        variable_count = int(rng.integers(30, 101))
    severity = sample_key(_SEVERITY_WEIGHTS, rng)
    violations = {
        name
        for name, probability in VIOLATION_PROBABILITIES.items()
        if rng.random() < severity * probability
    }
    if mechanism == "table":
        violations &= DEFINED_FOR_TABLES
    if mechanism == "kinetic":
        violations -= UNDEFINED_FOR_KINETICS
        violations |= {"cycles"} if rng.random() < 0.6 else set()
    if variable_count < MIN_FACTOR_CHILD_COUNT:
        violations -= {"latent_factors"}
    return SystemOptions(mechanism, variable_count, frozenset(violations))


def sample_key[Key](weights: dict[Key, float], rng: np.random.Generator) -> Key:
    """Return a key with probability proportional to its weight."""
    probabilities = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(weights), p=probabilities / probabilities.sum())]


def sample_log_uniform(low: float, high: float, rng: np.random.Generator, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def sample_signs(rng: np.random.Generator, size=None):
    return rng.choice([-1.0, 1.0], size)
