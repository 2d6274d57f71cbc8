"""Whole commands with default options on sparse linear systems (mean degree 4), from a Parquet
file, in CPU seconds on one core. A quarter of the rows are baseline. F1 is of directed edges."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import norm

import dolab
from benchmarks.measure import measure_command, print_header, print_row, time_call
from dolab.models.generators import erdos_renyi, random_linear
from tests.support.accuracy import compute_edge_accuracy

CASES = [
    ("learn", 1000, 300, 100_000),
    ("learn", 20, 10, 1_000_000),
    ("report", 1000, 300, 100_000),
    ("search", 5000, 300, 20_000),
]
LIBRARY_CASES = [(30, 30, 7000), (100, 30, 7000)]


def run(quick: bool) -> None:
    print_header("command", "variables", "experiments", "rows", "seconds", "peak, MB", "F1")
    dolab.learn(_simulate_study(30, 10, 1000)[0])  # load the kernels
    for sizes in LIBRARY_CASES:
        study, dag = _simulate_study(*sizes)
        result, seconds = time_call(dolab.learn, study)
        print_row("`learn`", *sizes, seconds, "", compute_edge_accuracy(result.graph, dag).f1)
    for subcommand, *sizes in CASES:
        _measure_subcommand(subcommand, 30, 10, 1000)  # compile
        sizes = [max(count // 10, 2) for count in sizes] if quick else sizes
        print_row(f"`dolab {subcommand}`", *sizes, *_measure_subcommand(subcommand, *sizes))


def _simulate_study(
    variable_count: int, experiment_count: int, row_count: int
) -> tuple[dolab.Study, dolab.Graph]:
    rng = np.random.default_rng([variable_count, 8])
    dag = erdos_renyi(variable_count, 4, rng)
    settings = [
        {name: norm(2, 0.5)} for name in rng.choice(dag.nodes, experiment_count, False).tolist()
    ]
    experiment_rows = 3 * row_count // 4 // experiment_count
    study = dolab.simulate(
        random_linear(dag, rng),
        row_count - experiment_rows * experiment_count,
        settings,
        experiment_rows,
        rng,
    )
    return study, dag


def _measure_subcommand(subcommand: str, *sizes: int) -> tuple[int, float, float]:
    study, dag = _simulate_study(*sizes)
    with tempfile.TemporaryDirectory() as directory:
        data, regimes, report_path = (
            f"{Path(directory) / name}" for name in ("a.parquet", "b.csv", "c.html")
        )
        study.to_frame().to_parquet(data, index=False)
        study.regimes_frame().to_csv(regimes, index=False)
        command = [sys.executable, "-m", "dolab", subcommand, data, "--regimes", regimes, "--json"]
        output, seconds, peak = measure_command(
            command + ["-o", report_path] * (subcommand == "report")
        )
    edges = json.loads(output)["graph"]
    graph = dolab.Graph(edges["directed"], edges["undirected"], nodes=dag.nodes)
    return round(seconds), peak, compute_edge_accuracy(graph, dag).f1
