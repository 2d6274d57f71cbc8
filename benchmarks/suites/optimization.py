"""Regret of the recommended settings after 16 runs in batches of 4, and of BoTorch after 16 and 32.

The regret is the distance of the true mean from the optimum. Both start from the same rows.
"""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import dolab
from benchmarks.measure import print_header, print_row, time_call
from benchmarks.optimization_systems import (
    BATCH_SIZE,
    OUTCOME,
    PROCESS_KINDS,
    PUBLISHED_SYSTEMS,
    RUN_COUNT,
    System,
    build_system,
)
from dolab.design.loop import Loop
from dolab.discovery.results.result import LearnResult

_METHODS = ["dolab, 16", "BoTorch, 16", "BoTorch, 32"]
_TIMING_SETTING_COUNT, _TIMING_ROW_COUNT = 8, 100  # with 3 sensors and the outcome: 12 variables


def run(quick: bool, cache_directory: Path | None) -> None:
    seeds = range(2 if quick else 20)
    names = PROCESS_KINDS[:1] if quick else (*PROCESS_KINDS, *PUBLISHED_SYSTEMS)
    print_header("system", "runs", *_METHODS, "intervals that cover", "infeasible")
    tables = {}
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            tables[name] = pd.DataFrame(measure_seed(name, s, cache_directory) for s in seeds)
            print_summary(name, tables[name])
        relative = {
            name: table.assign(**(table[_METHODS] / table.initial_regret.mean()))
            for name, table in tables.items()
        }
        unconfounded = set(names) - {"no sensors", "confounded", "CompleteGraph"}
        for label, group in ("with intermediates", unconfounded), ("all", names):
            print_summary(f"{label}, relative", pd.concat(relative[name] for name in group))
        print("\nRelative regrets are fractions of the mean regret without intervention.\n")
        measure_round_time(1 if quick else 5)


def print_summary(label: str, table: pd.DataFrame) -> None:
    """Print means with standard errors. The index is the seed, over which the errors are taken."""
    by_seed = table[_METHODS].groupby(level=0).mean()
    regrets = (f"{column.mean():.3g} ± {column.sem():.2g}" for _, column in by_seed.items())
    infeasible_counts = ", ".join(map(str, np.sum(table.is_infeasible.tolist(), axis=0)))
    print_row(label, len(table), *regrets, table.is_covered.sum(), infeasible_counts)


def measure_seed(name: str, seed: int, cache_directory: Path | None) -> dict:
    system = build_system(name, seed)
    optimum = dolab.find_optimum(run_loop(system, seed), seed=seed, **build_goal(system))
    settings = [optimum.do, *load_baseline_settings(name, seed, cache_directory)]
    means = [system.compute_means(do) for do in settings]
    regrets = [abs(system.optimum - mean[OUTCOME]) for mean in means]
    return dict(zip(_METHODS, regrets, strict=True)) | {
        "initial_regret": abs(system.optimum - system.compute_means({})[OUTCOME]),
        "is_covered": optimum.interval[0] <= means[0][OUTCOME] <= optimum.interval[1],
        "is_infeasible": [any(m[v] > b for v, b in system.upper_bounds.items()) for m in means],
    }


def build_goal(system: System) -> dict:
    constraints = {name: (None, bound) for name, bound in system.upper_bounds.items()}
    return {"maximize": OUTCOME, "ranges": system.ranges, "constraints": constraints}


def run_loop(system: System, seed: int) -> LearnResult:
    rng = np.random.default_rng(seed)
    set_columns = () if system.observation_count else list(system.ranges)
    study = dolab.Study(system.sample_initial_rows(rng), set_columns=set_columns)
    loop = Loop(study, seed=seed, batch=BATCH_SIZE, rows=system.rows_per_run, **build_goal(system))
    return loop.run(lambda do, count: system.sample_rows(count, do, rng), RUN_COUNT, False)


def load_baseline_settings(name: str, seed: int, cache_directory: Path | None) -> list[Mapping]:
    """Return the baseline's recommendations. They are computed unless the directory has them."""
    path = cache_directory / f"{name} {seed}.json" if cache_directory else None
    if path and path.exists():
        return json.loads(path.read_text())
    from benchmarks.optimization_baseline import run_baseline

    settings = run_baseline(build_system(name, seed), seed)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    return settings


def measure_round_time(repeat_count: int) -> None:
    """Time one batch from a table of random runs, including `learn` and the baseline's fit."""
    from benchmarks.optimization_baseline import BaselineModel

    systems = (build_system("sensors", seed) for seed in range(1000))
    system = next(system for system in systems if len(system.ranges) == _TIMING_SETTING_COUNT)
    rng, seconds = np.random.default_rng(0), []

    def suggest_batch(rows: pd.DataFrame) -> None:
        study = dolab.Study(rows, set_columns=list(system.ranges))
        dolab.suggest(study, BATCH_SIZE, **build_goal(system))

    rounds = suggest_batch, lambda rows: BaselineModel(system, rows).suggest_batch()
    for _ in range(1 + repeat_count):  # the first repeat loads the libraries
        do = {name: rng.uniform(*ends, _TIMING_ROW_COUNT) for name, ends in system.ranges.items()}
        rows = system.sample_rows(_TIMING_ROW_COUNT, do, rng)
        seconds.append([time_call(function, rows)[1] for function in rounds])
    own, baseline = np.mean(seconds[1:], axis=0)
    print_header("variables", "rows", "batch", "dolab s", "BoTorch s", "ratio")
    print_row(rows.shape[1], len(rows), BATCH_SIZE, own, baseline, baseline / own)
