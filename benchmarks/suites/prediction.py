"""`predict_response` on linear systems of 12 variables, for interventions that were never run.

A study has 1,000 observational rows, and 125 for a shift of each of 8 variables by -2 standard
deviations. "single" shifts one of the other 4; "double" shifts two variables, of which none, one or
both were shifted alone. Errors are of the untargeted variables, in baseline standard deviations,
and are divided by those of the mean response. Coverage is of the true change: over all untargeted
variables, of which most do not change, and over those that do."""

import itertools

import numpy as np
import pandas as pd

import dolab
from benchmarks.measure import print_header, print_row
from tests.support.responses import generate_system

SETTINGS = {"acyclic": (0, 0), "feedback": (2, 0), "latent factor": (0, 1), "both": (2, 1)}
FIRST_SEED = 200  # lower seeds were used in development


def predict_unseen(system, seed):
    """Return a row for each untargeted variable of each intervention, in standard deviations."""
    rng = np.random.default_rng(seed)
    stds = pd.Series(system.sample_rows(20_000, {}, rng).std(axis=0), system.names)
    shifts = {name: dolab.Shift(-2 * std) for name, std in stds.items()}
    seen, unseen = system.names[:8], system.names[8:]
    study = system.sample_study(1000, [{name: shifts[name]} for name in seen], 125, seed)
    means = study.to_frame().groupby("regime").mean()
    changes = (means - means.iloc[0]).iloc[1:]
    mean_response = changes.mask(np.eye(*changes.shape, dtype=bool)).mean()
    result, tables = dolab.learn(study), []
    pairs = rng.permutation(list(itertools.combinations(system.names, 2)))[:10].tolist()
    for targets in [*([name] for name in unseen), *pairs]:
        do = {name: shifts[name] for name in targets}
        table = dolab.predict_response(result, do)
        table = table.assign(truth=system.compute_response(do), mean_response=mean_response)
        tables.append(table.div(stds, axis=0).drop(targets).assign(target_count=len(targets)))
    return pd.concat(tables)


def run(quick: bool) -> None:
    titles = "systems", "runs", "intervention", "error ratio", "coverage", "where it changes"
    print_header(*titles, "interval width")
    seeds = range(FIRST_SEED, FIRST_SEED + (1 if quick else 6))
    for label, counts in SETTINGS.items():
        tables = [predict_unseen(generate_system(12, seed, *counts), seed) for seed in seeds]
        for target_count, rows in pd.concat(tables).groupby("target_count"):
            errors = rows[["change", "mean_response"]].sub(rows.truth, axis=0).pow(2).mean()
            is_covered = (rows.low <= rows.truth) & (rows.truth <= rows.high)
            print_row(
                *(label, len(seeds), "single" if target_count == 1 else "double"),
                errors.change / errors.mean_response,
                is_covered.mean(),
                is_covered[rows.truth.abs() > 1e-9].mean(),
                (rows.high - rows.low).mean(),
            )
