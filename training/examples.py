"""The evidence and the truth of each simulated system, cached as one file for each pass."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dolab.core.workers import WorkerPool
from dolab.discovery.calibration.classifier import PairClassifier
from dolab.discovery.calibration.features import Features
from dolab.discovery.constraints import build_constraints
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.passes import (
    calibrate_features,
    find_testable_pairs,
    run_first_pass,
    run_second_pass,
)
from dolab.discovery.preprocessing.prepared import prepare_data
from training.prior.systems import sample_system

_SYSTEMS_PER_DROPOUT = 13


@dataclass(frozen=True)
class Example:
    """`labels` has the truth, and what the second pass needs, in the canonical variable order."""

    features: Features
    labels: dict[str, np.ndarray]


def write_first_pass(directory: Path, seed: int) -> None:
    if (path := directory / f"first-{seed}.npz").exists():
        return
    system = sample_system(seed)
    data, order = prepare_data(system.study)
    constraints = build_constraints(system.study, system.knowledge).permute(order)
    result, pairs = run_first_pass(data, constraints, WorkerPool(1)), np.ix_(order, order)
    labels = {
        "edges": system.edges[pairs],
        "confounded": system.confounded[pairs] & find_testable_pairs(result.is_target),
        "ancestry": system.ancestry[pairs],
        "factor_children": system.factor_children[order],
        "is_target": result.is_target,
        "default_order": result.map_estimate.order,
        "tags": np.array([system.options.mechanism, *sorted(system.options.violations)]),
    }
    _write_arrays(path, drop_optional_statistics(result.features.arrays, seed) | labels)


def drop_optional_statistics(arrays: dict[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """Make some systems lack the structural models, as studies of many variables do."""
    is_kept = seed % _SYSTEMS_PER_DROPOUT > 0
    return {name: array * (is_kept or "_model." not in name) for name, array in arrays.items()}


def write_second_pass(directory: Path, classifiers: list[PairClassifier], seed: int) -> None:
    """`classifiers[seed % len(classifiers)]` must not have been trained on this system."""
    if (path := directory / f"second-{seed}.npz").exists():
        return
    example = read_example(directory, seed, ["first"])
    probabilities = calibrate_features(classifiers[seed % len(classifiers)], example.features)
    estimate = GraphEstimate(
        probabilities.edge, probabilities.adjacency, example.labels["default_order"]
    )
    data, _ = prepare_data(sample_system(seed).study)
    features, _ = run_second_pass(
        data, probabilities, estimate, example.labels["is_target"], WorkerPool(1)
    )
    _write_arrays(path, features.arrays)


def read_example(directory: Path, seed: int, stages: list[str]) -> Example:
    arrays = {}
    for stage in stages:
        with np.load(directory / f"{stage}-{seed}.npz") as archive:
            # One array for each shape reads far faster than one for each statistic.
            stacks = {
                ndim: iter(archive[f"stack{ndim}"])
                for ndim in range(3)
                if f"stack{ndim}" in archive
            }
            for name, ndim in zip(archive["names"].tolist(), archive["ndims"], strict=True):
                arrays[name] = np.asarray(next(stacks[ndim]))
            arrays |= {name: archive[name] for name in archive["label_names"].tolist()}
    features = Features({name: array for name, array in arrays.items() if "." in name})
    return Example(features, {name: array for name, array in arrays.items() if "." not in name})


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    statistics = {name: array for name, array in arrays.items() if "." in name}
    labels = {name: array for name, array in arrays.items() if "." not in name}
    ndims = [array.ndim for array in statistics.values()]
    stacks = {
        f"stack{ndim}": np.array([array for array in statistics.values() if array.ndim == ndim])
        for ndim in set(ndims)
    }
    temporary_path = path.with_suffix(".tmp.npz")
    np.savez(
        temporary_path,
        names=list(statistics),
        ndims=ndims,
        label_names=np.array(list(labels), str),
        **stacks,
        **labels,
    )
    temporary_path.replace(path)
