"""`suggest` with an outcome as its goal."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from dolab.core.errors import DolabError, validate_count, validate_names, validate_positive
from dolab.core.formatting import format_count
from dolab.data.study import Study
from dolab.design.candidates import MAX_BATCH_SIZE
from dolab.design.optimization.acquisition import (
    RunRequest,
    suggest_improving_runs,
    suggest_initial_runs,
)
from dolab.design.optimization.problem import OptimizationProblem
from dolab.design.optimization.results import OutcomeBatch
from dolab.design.pending import Pending, list_pending
from dolab.discovery.results.result import LearnResult


def build_request(
    count: int | None, row_count: int | None, budget: float | None, pending: Pending
) -> RunRequest:
    """Validate `batch`, `rows`, `budget` and `pending` of `suggest`."""
    if count is not None:
        validate_count("batch", count, 1)
        if count > MAX_BATCH_SIZE:
            raise DolabError(f"A batch holds up to {MAX_BATCH_SIZE:,} experiments, not {count:,}.")
    row_count = 1 if row_count is None else row_count
    validate_count("rows", row_count, 1)
    if budget is not None:
        validate_positive("budget", budget)
    settings = [do for do, _ in list_pending(pending, row_count)]
    return RunRequest(count, row_count, budget or math.inf, settings)


def suggest_for_outcome(
    problem: OptimizationProblem,
    request: RunRequest,
    learn_graph: Callable[[Study], LearnResult],
    seed: int,
) -> OutcomeBatch:
    """Return a space-filling design or, once the data suffice, the most promising runs."""
    study = problem.study
    validate_names((name for do in request.pending for name in do), problem.variables)
    rng = np.random.default_rng([seed, len(study) if study else 0])
    if reason := problem.describe_missing_data():
        suggestions = suggest_initial_runs(problem, request, rng)
        notes = [f"{reason}, so these runs fill the ranges evenly."]
    else:
        assert study is not None
        suggestions, notes = suggest_improving_runs(problem, learn_graph(study), request, rng)
    if len(suggestions) < (request.count or 0):
        notes.insert(0, f"The budget pays for only {format_count(len(suggestions), 'experiment')}.")
    curves = pd.DataFrame(columns=["variable", "value", "gain"])
    return OutcomeBatch(
        tuple(suggestions), curves, (), tuple(notes), study, problem.variables, seed
    )
