"""Parts of the general prior that it draws too rarely to learn from."""

from dataclasses import replace

import numpy as np

from training.prior.options import (
    DEFINED_FOR_TABLES,
    MECHANISM_WEIGHTS,
    MIN_FACTOR_CHILD_COUNT,
    UNDEFINED_FOR_KINETICS,
    VIOLATION_PROBABILITIES,
    SystemOptions,
    sample_key,
    sample_log_uniform,
)


def sample_screen_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a screen that perturbs most variables, often with cycles and latent factors."""
    mechanism = sample_key({"linear": 0.7, "mixed": 0.15, "additive": 0.05, "network": 0.1}, rng)
    violations = _sample_mild_violations({"cycles": 0.6, "latent_factors": 0.45}, rng)
    target_fraction = 1.0 if rng.random() < 0.75 else rng.uniform(0.4, 1)
    count = round(sample_log_uniform(8, 50, rng))
    return SystemOptions(
        mechanism, count, violations, rng.uniform(2, 9), target_fraction, (40, 300)
    )


def sample_dense_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a dense system of non-additive mechanisms, with large experiments."""
    violations = _sample_mild_violations({"regime_standardized": 0.4}, rng)
    target_fraction = 1.0 if rng.random() < 0.65 else rng.uniform(0.2, 1)
    count = int(rng.integers(8, 23))
    return SystemOptions(
        "network", count, violations, rng.uniform(3, 9), target_fraction, (150, 700)
    )


def sample_small_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a small system with at most one major violation. Each has few pairs to learn from."""
    mechanism = "linear" if rng.random() < 0.5 else sample_key(MECHANISM_WEIGHTS, rng)
    weights = VIOLATION_PROBABILITIES | {
        "none": 1.5,
        "latent_factors": 0,
        "sparse_confounding": 0.5,
    }
    weights |= {"cycles": 0.3, "loss_of_function": 0.2, "regime_drift": 0.25}
    violations = {sample_key(weights, rng)} - {"none"}
    if mechanism in ("table", "kinetic"):
        violations &= DEFINED_FOR_TABLES
    count = int(rng.integers(2, 8))
    return SystemOptions(mechanism, count, frozenset(violations), rng.uniform(1.2, 3))


def sample_nuisance_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a sparse system with knock-outs that its columns hide, many batches, or serial rows."""
    mechanism = sample_key({"linear": 0.7, "mixed": 0.2, "additive": 0.1}, rng)
    count, degree = round(sample_log_uniform(2, 16, rng)), sample_log_uniform(0.4, 3, rng)
    violations = _sample_mild_violations(
        {"latent_factors": 0.2 * (count >= MIN_FACTOR_CHILD_COUNT)}, rng
    )
    options = SystemOptions(mechanism, count, violations, degree)
    match sample_key({"knockouts": 0.45, "batches": 0.25, "serial": 0.3}, rng):
        case "knockouts":
            return replace(
                options,
                violations=violations | {"loss_of_function", "decoupled_targets"},
                target_fraction=rng.uniform(0.1, 1),
                experiment_row_range=(30, 500),
                strength=rng.uniform(1.5, 8),
            )
        case "batches":
            violations |= {"regime_drift"}
            return replace(options, violations=violations, baseline_count=int(rng.integers(3, 20)))
    return replace(options, violations=violations | {"autocorrelated"})


def sample_sequential_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a study in progress: a small baseline, and small experiments that set one value each."""
    weights = {"linear": 0.45, "network": 0.25, "additive": 0.15, "mixed": 0.15}
    count = round(sample_log_uniform(6, 40, rng))
    return SystemOptions(
        sample_key(weights, rng),
        count,
        _sample_mild_violations({}, rng) if rng.random() < 0.3 else frozenset(),
        rng.uniform(1.5, 4),
        experiment_row_range=sample_key({(1, 1): 0.4, (2, 30): 0.6}, rng),
        strength=rng.uniform(1.5, 4) if rng.random() < 0.55 else sample_log_uniform(3, 60, rng),
        baseline_row_range=(40, 400),
        experiment_count=round(count * 3 * rng.random() ** 2),
        shape=sample_key({"erdos_renyi": 0.65, "in_hubs": 0.2, "out_hubs": 0.15}, rng),
        style="sequential",
    )


def sample_latent_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a large sample in which hidden variables or cycles make every DAG fit badly."""
    weights = {"sparse_confounding": 3.5, "latent_factors": 2, "counts": 1.5, "cycles": 2}
    violation = sample_key(weights | {"measurement_error": 1}, rng)
    return SystemOptions(
        sample_key({"linear": 0.75, "mixed": 0.15, "additive": 0.1}, rng),
        round(sample_log_uniform(8, 32, rng)),
        _sample_mild_violations({violation: 1}, rng)
        if rng.random() < 0.4
        else frozenset([violation]),
        rng.uniform(1.5, 4.5),
        target_fraction=rng.uniform(0.05, 1),
        experiment_row_range=(40, 300),
        baseline_row_range=(400, 3000),
    )


def sample_table_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a categorical network of many variables, with a large sample."""
    violations = _sample_mild_violations({}, rng) & DEFINED_FOR_TABLES
    return SystemOptions(
        "table",
        int(rng.integers(12, 41)),
        violations,
        rng.uniform(1.8, 3.5),
        experiment_row_range=(100, 800),
        baseline_row_range=(800, 6000),
        experiment_count=int(rng.integers(12)),
    )


def sample_kinetic_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a regulatory network at steady state."""
    violations = _sample_mild_violations({"cycles": 0.7}, rng) - UNDEFINED_FOR_KINETICS
    return SystemOptions("kinetic", int(rng.integers(20, 71)), violations)


def sample_gaussian_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a small linear Gaussian system, in which no sample size settles some directions."""
    return SystemOptions(
        "linear",
        int(rng.integers(2, 6)),
        frozenset(),
        rng.uniform(1, 3),
        baseline_row_range=(500, 50_000),
        experiment_count=int(rng.random() < 0.2),
    )


def sample_pooled_screen_options(rng: np.random.Generator) -> SystemOptions:
    """Draw knock-outs in single cells: low counts, and regulators that are mostly not measured."""
    probabilities = {"normalized_counts": 1, "sparse_confounding": 0.8, "latent_factors": 0.7}
    probabilities |= {"partial": 0.6, "cycles": 0.2, "failed": 0.2}
    return SystemOptions(
        sample_key({"linear": 0.8, "mixed": 0.2}, rng),
        int(rng.integers(12, 46)),
        frozenset(name for name, value in probabilities.items() if rng.random() < value),
        rng.uniform(1.5, 6),
        experiment_row_range=(100, 900),
        strength=rng.uniform(1, 4),
        baseline_row_range=(400, 3000),
        shape="regulatory",
        style="pooled_screen",
    )


def sample_apparatus_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a machine: exactly known settings, some of them constant, and sensors that drift."""
    overrides = {"regime_drift": 0.6, "heteroscedastic": 0.5, "non_gaussian": 0.6, "rounding": 0.2}
    overrides |= {"distortion": 0.3, "autocorrelated": 0.15, "sparse_confounding": 0.2}
    return SystemOptions(
        sample_key({"linear": 0.25, "mixed": 0.35, "product": 0.3, "additive": 0.1}, rng),
        int(rng.integers(8, 41)),
        _sample_mild_violations(overrides, rng) - {"categories", "regime_standardized", "cycles"},
        rng.uniform(1.5, 4.5),
        experiment_row_range=(100, 1000),
        baseline_row_range=(500, 5000),
        shape="layers",
        style="apparatus",
    )


def sample_spurious_options(rng: np.random.Generator) -> SystemOptions:
    """Draw few edges and few experiments, where trends, depth or factors correlate everything."""
    violation = sample_key({"trends": 0.55, "counts": 0.3, "latent_factors": 0.15}, rng)
    count_range = (2, 12) if violation == "trends" else (MIN_FACTOR_CHILD_COUNT, 26)
    count = round(sample_log_uniform(*count_range, rng))
    return SystemOptions(
        sample_key({"linear": 0.6, "mixed": 0.25, "additive": 0.15}, rng),
        count,
        _sample_mild_violations({violation: 1, "cycles": 0}, rng),
        sample_log_uniform(0.1, 2.5, rng),
        experiment_row_range=(30, 300),
        baseline_row_range=(100, 4000),
        experiment_count=int(rng.integers(count) * (rng.random() < 0.3)),
        shape="empty" if rng.random() < 0.15 else None,
    )


def sample_factorial_options(rng: np.random.Generator) -> SystemOptions:
    """Draw a designed experiment: a few runs, each of which sets every root."""
    return SystemOptions(
        sample_key({"linear": 0.2, "mixed": 0.25, "product": 0.4, "additive": 0.15}, rng),
        int(rng.integers(3, 13)),
        frozenset({"sparse_confounding"} if rng.random() < 0.1 else ()),
        rng.uniform(0.8, 3),
        experiment_row_range=(16, 150),
        shape="process",
        style="factorial",
    )


def _sample_mild_violations(
    overrides: dict[str, float], rng: np.random.Generator
) -> frozenset[str]:
    probabilities = {name: value / 4 for name, value in VIOLATION_PROBABILITIES.items()} | overrides
    return frozenset(name for name, value in probabilities.items() if rng.random() < value)
