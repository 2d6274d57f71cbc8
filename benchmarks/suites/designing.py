"""`suggest` against a sweep and random experiments, which share its learner: the remaining
expected SHD, with standard errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.measure import print_header, print_row
from tests.support.loops import FAMILIES, SimulatedSystem, get_checkpoints


def run(quick: bool) -> None:
    errors = {}
    for name in ["linear-er-20", "hard-nonlinear"] if quick else FAMILIES:
        is_hard = FAMILIES[name].row_count > 1
        system_count = 2 if quick else 16 if is_hard else 3 if name.endswith("50") else 8
        strategies = ["dolab", "sweep", *["random"] * is_hard]
        errors[name] = measure_errors(name, strategies, system_count)
    _print_multirow_table(
        {name: table for name, table in errors.items() if "random" in table.index}
    )
    print_area_table(errors, ["sweep"])


def measure_errors(name: str, strategies: Sequence[str], system_count: int) -> pd.DataFrame:
    """Return a row for each strategy and system, and a column for each number of experiments."""
    curves, family = {}, FAMILIES[name]
    for seed in range(system_count):
        system = SimulatedSystem(family, seed)
        for strategy in strategies:
            checkpoints = get_checkpoints(family, strategy)
            curves[strategy, seed] = system.compute_error_curve(strategy, checkpoints)
    return pd.DataFrame(list(curves.values()), pd.MultiIndex.from_tuples(curves)).sort_index()


def _print_multirow_table(by_family: dict[str, pd.DataFrame]) -> None:
    print_header(
        "family", "systems", "start", "random, 20", "dolab, 10", "ratio", "dolab, 12", "ratio"
    )
    for name, family_errors in by_family.items():
        dolab_errors, random_errors = family_errors.loc["dolab"], family_errors.loc["random"][20]
        cells = [
            cell
            for budget in (10, 12)
            for cell in (
                format_mean(dolab_errors[budget]),
                _format_ratio(dolab_errors[budget], random_errors),
            )
        ]
        print_row(
            name,
            len(dolab_errors),
            format_mean(dolab_errors[0]),
            format_mean(random_errors),
            *cells,
        )


def print_area_table(by_family: dict[str, pd.DataFrame], baselines: Sequence[str]) -> None:
    print("\nThe area under dolab's curve, over that of each baseline on the same systems.\n")
    print_header("family", *baselines)
    ratios = []
    for name, family_errors in by_family.items():
        points = [0, *FAMILIES[name].checkpoints]
        areas = pd.Series(np.trapezoid(family_errors[points], points), family_errors.index)
        ratios.append([_estimate_ratio(areas["dolab"], areas[baseline]) for baseline in baselines])
        print_row(name, *(_format_estimate(*estimate) for estimate in ratios[-1]))
    means, standard_errors = np.transpose(ratios, (2, 1, 0))
    print_row(
        "mean",
        *map(
            _format_estimate,
            means.mean(axis=1),
            np.linalg.norm(standard_errors, axis=1) / len(ratios),
            strict=False,
        ),
    )


def _estimate_ratio(dolab_errors: pd.Series, baseline_errors: pd.Series) -> tuple[float, float]:
    """Return the ratio of paired means, and its standard error by the delta method."""
    dolab_errors, baseline_errors = dolab_errors.align(baseline_errors, join="inner")
    ratio = dolab_errors.mean() / baseline_errors.mean()
    return ratio, (dolab_errors - ratio * baseline_errors).sem() / baseline_errors.mean()


def _format_ratio(dolab_errors: pd.Series, baseline_errors: pd.Series) -> str:
    return _format_estimate(*_estimate_ratio(dolab_errors, baseline_errors))


def format_mean(values: pd.Series) -> str:
    return _format_estimate(values.mean(), values.sem())


def _format_estimate(value: float, standard_error: float) -> str:
    return f"{value:.2f} ± {standard_error:.2f}"
