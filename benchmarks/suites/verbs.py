"""CPU seconds of each verb with its defaults, by size and type of data.

A usual study has 30 variables of mean degree 4, and 3,000 rows of which half are from 10
experiments. Counts and categories (3 levels) are drawn from the values of a linear system, so
`check` searches no repairs. Verbs that take a graph get the system's, with one of its edges as the
question; those that take a result get `learn`'s. A blank was not run, and n/a does not apply."""

import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import dolab
from benchmarks.measure import measure_command, print_header, print_row, time_call
from dolab.data.regimes import Regime
from dolab.data.writing import write_study
from dolab.design.plans.inference import infer
from dolab.graphs.formats.libraries import to_pgmpy
from dolab.models.generators import erdos_renyi, random_linear
from dolab.models.specifications import generate_experiments


class Size(NamedTuple):
    variable_count: int = 30
    row_count: int = 3000
    experiment_count: int = 10
    mean_degree: int = 4
    level_count: int = 3


SIZES = {
    "small": Size(10, 500, 3),
    "usual": Size(),
    "rows x10": Size(row_count=30_000),
    "variables x10": Size(variable_count=300),
    "regimes x10": Size(experiment_count=100),
    "degree 20": Size(mean_degree=20),
    "levels x10": Size(level_count=30),
}
TIMEOUT_SECONDS = 15  # for each library call except `learn`
DATA_TYPES = "numeric", "count", "categorical", "mixed"
CASES = [
    *((data_type, size) for size in ("small", "usual") for data_type in DATA_TYPES),
    *(("numeric", size) for size in ("rows x10", "variables x10", "regimes x10", "degree 20")),
    *(("categorical", "levels x10"), ("count", "rows x10"), ("mixed", "regimes x10")),
]
VERBS = (
    *("read", "search", "learn", "suggest", "report", "predict_response", "write_result"),
    *("read_result", "total_effects", "find_optimum", "check", "identify", "estimate"),
    *("learn_policy", "plan", "infer", "cross_validate"),
)


class Problem(NamedTuple):
    graph: dolab.Graph
    study: dolab.Study
    cause: str
    outcome: str
    setting: float | str  # a value of `cause`


def run(quick: bool) -> None:
    signal.signal(signal.SIGALRM, _raise_timeout)
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        directory = Path(name)
        for data_type in "numeric", "categorical":  # load the kernels and libraries
            problem = _simulate_problem(data_type, Size(6, 200, 2, 2))
            dolab.search(problem.study)  # without a timeout, as it may compile
            _time_library(problem, directory, is_validated=False)
        print_header("data", "size", *(f"`{verb}`" for verb in VERBS))
        for data_type, size in CASES[:4] if quick else CASES:
            problem = _simulate_problem(data_type, SIZES[size])
            is_validated = size == "small" or (data_type, size) == ("numeric", "usual")
            seconds = _time_library(problem, directory, is_validated)
            print_row(data_type, size, *(seconds.get(verb, "") for verb in VERBS))
        sizes = ["small"] if quick else ["small", "usual"]
        problems = [_simulate_problem("numeric", SIZES[size]) for size in sizes]
        times = [_time_commands(problem, directory) for problem in problems]
        print()
        print_header("command, on numeric data", *sizes)
        for command in times[0]:
            print_row(f"`dolab {command}`", *(column[command] for column in times))
        print()
        _compare_with_peers(SIZES[sizes[-1]])


def _raise_timeout(*_: object) -> None:
    raise TimeoutError


def _simulate_problem(data_type: str, size: Size) -> Problem:
    rng = np.random.default_rng(size)
    model = random_linear(erdos_renyi(size.variable_count, size.mean_degree, rng), rng)
    settings = [generate_experiments(model, 1, rng)[0] for _ in range(size.experiment_count)]
    half = size.row_count // 2
    study = dolab.simulate(model, half, settings, half // size.experiment_count, rng)
    if data_type != "numeric":
        frame = study.to_frame()
        for index, name in enumerate(study.variables):
            column_type = DATA_TYPES[index % 3] if data_type == "mixed" else data_type
            scores = (frame[name] - frame[name].mean()) / frame[name].std()
            if column_type == "count":
                frame[name] = rng.poisson(np.exp(2 + scores / 2))
            elif column_type == "categorical":
                labels = [f"L{level}" for level in range(size.level_count)]
                frame[name] = pd.qcut(scores, size.level_count, labels)
        regimes = [Regime(r.name, r.kind, r.targets) for r in study.regimes]
        study = dolab.Study(frame, regimes)
    cause, outcome = min(model.graph.directed, key=lambda edge: edge[1] in study.levels)
    column = study.to_frame()[cause]
    setting = column.iloc[0] if cause in study.levels else float(column.median())
    return Problem(model.graph, study, cause, outcome, setting)


def _time_library(problem: Problem, directory: Path, is_validated: bool) -> dict[str, float | str]:
    graph, study, cause, outcome, setting = problem
    seconds: dict[str, float | str] = {}

    def time_verb(verb: str, *arguments: object, **options: object) -> object:
        function, output = infer if verb == "infer" else getattr(dolab, verb), None
        signal.setitimer(signal.ITIMER_REAL, 0 if verb == "learn" else TIMEOUT_SECONDS)
        try:
            output, seconds[verb] = time_call(function, *arguments, **options)
        except dolab.DolabError:
            seconds[verb] = "n/a"
        except TimeoutError:
            seconds[verb] = f"> {TIMEOUT_SECONDS}"
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        return output

    time_verb("read", *write_study(study, directory / "study", overwrite=True))
    time_verb("search", study)
    result = time_verb("learn", study)
    seconds["total_effects"] = time_call(lambda: result.total_effects)[1]
    batch = time_verb("suggest", result, 3)
    time_verb("report", result, directory / "report.html", suggestions=batch)
    time_verb("predict_response", result, {cause: setting})
    time_verb("read_result", time_verb("write_result", result, directory / "result.dolab"))
    time_verb("find_optimum", result, maximize=outcome)
    time_verb("check", graph, study, repairs=0)
    time_verb("identify", graph, outcome, [cause])
    time_verb("estimate", graph, study, outcome, {cause: setting})
    time_verb("learn_policy", *_build_policy_problem(problem), "Y", "X", ["Z0", "Z1"])
    time_verb("plan", graph.essential())
    time_verb("infer", study)
    if is_validated:
        time_verb("cross_validate", study)
    return seconds


def _build_policy_problem(problem: Problem) -> tuple[dolab.Graph, pd.DataFrame]:
    """Return a treatment X and an outcome Y with up to 30 of the study's variables as causes."""
    names = problem.study.variables[:30]
    frame = problem.study.to_frame()[list(names)]
    frame.columns = covariates = [f"Z{index}" for index in range(len(names))]
    rng, ranks = np.random.default_rng(0), frame["Z0"].rank(pct=True)
    frame["X"] = (rng.random(len(frame)) < 0.25 + ranks / 2) * 1
    frame["Y"] = frame["X"] * (ranks - 0.5) + rng.normal(size=len(frame))
    edges = [("X", "Y"), *((name, child) for name in covariates for child in "XY")]
    return dolab.Graph(edges), frame


def _time_commands(problem: Problem, directory: Path) -> dict[str, float]:
    graph, study, cause, outcome, setting = problem
    table, regimes = write_study(study, directory / "study", overwrite=True)
    data, result = (table, "--regimes", regimes), directory / "result.dolab"
    graph_file = dolab.write_graph(graph, directory / "graph.dot")
    policy_graph, policy_frame = _build_policy_problem(problem)
    policy_frame.to_csv(policy_table := directory / "policy.csv", index=False)
    policy_graph_file = dolab.write_graph(policy_graph, directory / "policy.dot")
    do, policy = ("--do", f"{cause}={setting}"), ("--target", "X", "--input", "Z0", "--input", "Z1")
    commands = {
        "inspect": data,
        "search": data,
        "learn": (*data, "-o", result),
        "suggest": data,
        "report": (*data, "-o", directory / "report.html"),
        "predict": (result, *do),
        "optimize": (*data, "--maximize", outcome),
        "check": (graph_file, *data),
        "identify": (graph_file, f"P({outcome} | do({cause}))"),
        "estimate": (graph_file, *data, "--outcome", outcome, *do),
        "learn-policy": (policy_graph_file, policy_table, "--outcome", "Y", *policy),
        "plan": (graph_file,),
        "infer": data,
        "validate": data,
    }
    return {
        name: measure_command([sys.executable, "-m", "dolab", name, *map(str, arguments)]).seconds
        for name, arguments in commands.items()
    }


def _compare_with_peers(size: Size) -> None:
    """The peers model no regimes, so both sides take the baseline rows."""
    import flopsearch
    from pgmpy.metrics import ImpliedCIs

    def print_comparison(job: str, peer: str, *calls: Callable[[], object]) -> None:
        peer_seconds, seconds = (min(time_call(call)[1] for _ in range(2)) for call in calls)
        print_row(job, peer, peer_seconds, seconds, peer_seconds / seconds)

    print_header("job", "peer", "peer s", "dolab s", "ratio")
    for data_type, test in ("numeric", "pearsonr"), ("categorical", "g_sq"):
        graph, study, *_ = _simulate_problem(data_type, size)
        frame = study.to_frame().query("regime == 'baseline'").drop(columns="regime")
        if data_type == "numeric":
            print_comparison(
                "`search`, numeric",
                "flopsearch",
                lambda frame=frame: flopsearch.flop(frame.to_numpy().copy(), 2.0, restarts=20),
                partial(dolab.search, frame),
            )
        print_comparison(
            f"`check`, {data_type}",
            "pgmpy",
            partial(ImpliedCIs(test, show_progress=False).evaluate, frame, to_pgmpy(graph)),
            partial(dolab.check, graph, frame, method="linear", repairs=0),
        )
