"""The next runs for an outcome: greedy batch noisy expected improvement (Letham et al. 2019)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dolab.core.arrays import FloatArray
from dolab.core.formatting import format_count
from dolab.design.candidates import MAX_BATCH_SIZE, Setting
from dolab.design.optimization.errors import BudgetError
from dolab.design.optimization.initial_design import build_initial_design
from dolab.design.optimization.observations import Observations
from dolab.design.optimization.optimum import (
    build_history,
    describe_infeasibility,
    describe_missing_effect,
)
from dolab.design.optimization.problem import OptimizationProblem
from dolab.design.optimization.results import OutcomeSuggestion
from dolab.design.optimization.search import DesignPool
from dolab.design.optimization.surrogate import Surrogate
from dolab.design.optimization.trust_region import compute_side_length
from dolab.discovery.results.result import LearnResult

MIN_RELATIVE_IMPROVEMENT = 0.01  # in standard deviations of the observed outcome

_SEARCH_STEPS = 0.15, 0.05
_REFINED_RUN_COUNT = 16  # later runs of a batch come from the pool without local search
_SATURATION = 0.1  # larger improvements count logarithmically, so no wild extrapolation dominates
_SMOOTHING = 1e-3  # gives the improvement a tail, which ranks designs that improve no sample
_DISTANCE_PENALTY, _REPEAT_PENALTY = 500.0, 1e6  # subtracted from the log improvement


@dataclass(frozen=True)
class RunRequest:
    """The size of a batch. `count` is None for as many runs as are worthwhile within `budget`."""

    count: int | None
    row_count: int
    budget: float
    pending: Sequence[Mapping[str, Setting]]


def suggest_initial_runs(
    problem: OptimizationProblem, request: RunRequest, rng: np.random.Generator
) -> list[OutcomeSuggestion]:
    """Return a space-filling design: by default, of two runs for each setting and two more."""
    space, study = problem.space, problem.study
    existing = [space.locate_settings(do) for do in request.pending]
    if study and set(space.names) <= set(study.variables):
        columns = Observations(study, space.settings).get_columns(space.names)
        positions = [s.locate_values(np.nan_to_num(columns[s.name])) for s in space.settings]
        existing += list(np.transpose(positions)[-MAX_BATCH_SIZE:])
    count = request.count or min(2 * len(space.settings) + 2, MAX_BATCH_SIZE)
    existing_designs = np.reshape(existing, (-1, len(space.settings)))
    designs = build_initial_design(space, count, existing_designs, rng)
    totals = np.cumsum(space.compute_costs(designs))
    if (affordable_count := int(np.sum(totals <= request.budget * (1 + 1e-9)))) == 0:
        raise BudgetError(request.budget, totals[0])
    if affordable_count < count:
        designs = build_initial_design(space, affordable_count, existing_designs, rng)
    return [
        OutcomeSuggestion(
            space.get_settings(design),
            request.row_count,
            0.0,
            (),
            cost,
            outcome=problem.objective.label,
        )
        for design, cost in zip(designs, space.compute_costs(designs).tolist(), strict=True)
    ]


def suggest_improving_runs(
    problem: OptimizationProblem, result: LearnResult, request: RunRequest, rng: np.random.Generator
) -> tuple[list[OutcomeSuggestion], list[str]]:
    """Return the runs with the highest expected improvement for their cost, and notes."""
    problem = problem.apply_graph(result)
    space, objective = problem.space, problem.objective
    surrogate = Surrogate(result.posterior, space, objective, rng)
    observed = surrogate.list_observed_designs()
    known = np.vstack([observed, *(space.locate_settings(do) for do in request.pending)])
    pool = DesignPool(surrogate, known, 4 * (request.count or 0), rng)
    indices, improvements = zip(*_select_designs(pool, surrogate, len(known), request), strict=True)
    designs = pool.designs[list(indices)]
    estimates = surrogate.summarize_values(surrogate.estimate(designs))
    mean_utilities = surrogate.weights @ pool.utilities
    min_utility = mean_utilities[: len(observed)].max() - MIN_RELATIVE_IMPROVEMENT
    suggestions = [
        OutcomeSuggestion(
            space.get_settings(pool.designs[index]),
            request.row_count,
            improvement * surrogate.scale,
            (),
            cost,
            outcome=objective.label,
            value=value,
            interval=(low, high),
            mode="exploit" if mean_utilities[index] >= min_utility else "explore",
            min_gain=MIN_RELATIVE_IMPROVEMENT * surrogate.scale,
        )
        for index, improvement, cost, (value, low, high) in zip(
            indices,
            improvements,
            space.compute_costs(designs).tolist(),
            estimates.T.tolist(),
            strict=True,
        )
    ]
    notes = [
        describe_infeasibility(surrogate, pool),
        describe_missing_effect(surrogate, pool),
        _advise_stopping(suggestions),
    ]
    return suggestions, [*filter(None, notes), *problem.notes]


def _select_designs(
    pool: DesignPool, surrogate: Surrogate, known_count: int, request: RunRequest
) -> Iterator[tuple[int, float]]:
    """Yield pool indices, each with its expected improvement over all designs before it.

    The first `known_count` designs of `pool` are those already run or pending. In a batch of a
    given size, every second design is from a trust region around the best of them. Expected
    improvement alone spends most runs at the corners of the ranges, and a trust region alone misses
    distant optima.
    """
    space, weights, budget = surrogate.space, surrogate.weights, request.budget
    best = incumbent = reference = pool.utilities[:, :known_count].max(axis=1, keepdims=True)
    chosen = {
        space.decode_designs(pool.designs[[i]]).tobytes()
        for i in range(known_count - len(request.pending), known_count)
    }
    min_cost = space.compute_min_cost()
    if min_cost > budget * (1 + 1e-9):
        raise BudgetError(budget, min_cost)

    center = pool.designs[np.argmax(weights @ pool.utilities[:, :known_count])]
    is_interval = np.array([not setting.choices for setting in space.settings])
    best_utilities = surrogate.objective.sign * build_history(surrogate).best.to_numpy()
    trust_radius = compute_side_length(best_utilities, len(center)) / 2

    def score_designs(designs: FloatArray, utilities: FloatArray, _: np.ndarray) -> FloatArray:
        differences = utilities - reference
        positive_parts = (differences + np.hypot(differences, _SMOOTHING)) / 2
        improvements = weights @ np.log1p(positive_parts / _SATURATION)
        # Unspent budget is of no use, so a run counts as at least its even share.
        costs = np.maximum(space.compute_costs(designs), max(budget_share, min_cost))
        is_repeat = np.array(
            [action.tobytes() in chosen for action in space.decode_designs(designs)]
        )
        is_allowed = space.check_allowed(designs, budget) & ~np.isnan(designs).all(axis=1)
        distances = np.nansum((np.abs(designs - center) - radius).clip(0)[:, is_interval], axis=1)
        scores = np.log(improvements / costs + 1e-300) - _DISTANCE_PENALTY * distances
        return np.where(is_allowed, scores - _REPEAT_PENALTY * is_repeat, -np.inf)

    count = request.count or (1 if math.isinf(budget) else MAX_BATCH_SIZE)
    for rank in range(count):
        if min_cost > budget * (1 + 1e-9):
            return
        budget_share = budget / (count - rank) if math.isfinite(budget) else 0.0
        radius = trust_radius if request.count and rank % 2 else math.inf
        index = pool.maximize_score(
            score_designs, _SEARCH_STEPS if rank < _REFINED_RUN_COUNT else ()
        )
        utilities, design = pool.utilities[:, [index]], pool.designs[[index]]
        improvement = float(weights @ np.maximum(utilities - best, 0)[:, 0])
        if rank and request.count is None and improvement < MIN_RELATIVE_IMPROVEMENT:
            return
        yield index, improvement
        # Once no sample can improve, the samples are reused against the incumbent.
        reference = np.maximum(reference, utilities) if (utilities > reference).any() else incumbent
        best = np.maximum(best, utilities)
        budget -= space.compute_costs(design)[0]
        chosen.add(space.decode_designs(design).tobytes())


def _advise_stopping(suggestions: Sequence[OutcomeSuggestion]) -> str | None:
    useful_count = max((n for n, s in enumerate(suggestions, 1) if s.worthwhile), default=0)
    threshold = f"expected to improve {suggestions[0].outcome} by {suggestions[0].min_gain:.2g}"
    if not useful_count:
        return (
            f"Consider stopping: no run is {threshold}. Confirm the settings from find_optimum "
            "(dolab optimize), or widen the ranges."
        )
    if useful_count < len(suggestions):
        return f"After the first {format_count(useful_count, 'run')}, none is {threshold} more."
    return None
