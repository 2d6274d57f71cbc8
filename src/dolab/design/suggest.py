"""`suggest`: the experiments of highest expected information gain."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from dolab.core.errors import DolabError, validate_count, validate_names
from dolab.core.formatting import Names, format_count
from dolab.core.progress import track_progress
from dolab.core.workers import WorkerPool
from dolab.data.study import Study
from dolab.design.acquisition.families import fix_settled_pairs
from dolab.design.acquisition.function import AcquisitionFunction
from dolab.design.acquisition.objectives import build_objective
from dolab.design.batch import MIN_WORTHWHILE_GAIN, Batch, Suggestion, format_pairs, format_setting
from dolab.design.candidates import DesignConstraints, Experiment, Ranges
from dolab.design.orientability import find_unorientable_edges
from dolab.design.pending import Pending, parse_pending
from dolab.design.strategies import baselines, cbed
from dolab.design.strategies.greedy import GreedyBatchSelector
from dolab.discovery.learn import learn
from dolab.discovery.results.result import LearnResult

__all__ = ["BASELINE_STRATEGIES", "Batch", "Suggestion", "suggest"]

BASELINE_STRATEGIES: dict[str, Callable[..., Iterator[Experiment]]] = {
    "cbed-greedy": cbed.select_greedy,
    "cbed-soft": cbed.select_softmax,
    "random": baselines.select_random,
    "fixed-value": partial(baselines.select_random, fraction=0.5),
    "sweep": baselines.select_sweep,
}

_MIN_NAMED_REDUCTION = 0.05  # in a pair's Gini impurity, for `settles` to name the pair


def suggest(
    study: LearnResult | Study | pd.DataFrame | None,
    batch: int | None = None,
    rows: int | None = None,
    ranges: Ranges | Names | None = None,
    seed: int = 0,
    *,
    max_targets: int | None = None,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    pending: Pending = (),
    causes_of: str | None = None,
    effect: Sequence[str] | None = None,
    maximize: str | None = None,
    minimize: str | None = None,
    match: Mapping[str, float] | None = None,
    constraints: Mapping[str, tuple[float | None, float | None]] | None = None,
    strategy: str = "dolab",
    workers: int | None = None,
) -> Batch:
    """Suggest the next experiments: which variables to set, and to what.

    Parameters
    ----------
    study
        The data so far, or the result of `learn` on them. None gives a first design for an outcome.
    batch
        The number of experiments, at most 1,000. The default is one or, with a `budget`, as many
        as are affordable and worthwhile.
    rows
        The number of rows that each experiment collects: by default 20, or 1 for an outcome.
    ranges
        The variables that can be set, each with (lowest, highest), its allowed values, a `Shift`,
        "down", "up", or None for its observed range without outliers. The default is every variable
        but the goal's outcome, with the kind of intervention that the study already has.
    seed
        Seeds the simulation, and `learn` if it is called.
    max_targets
        The maximum number of variables in one experiment: by default 1, or all for an outcome.
    costs
        The cost of each target; 1 if not listed. Without `costs`, each experiment costs 1.
    budget
        The maximum total cost of the batch.
    pending
        Experiments in progress, as suggestions or as mappings from targets to settings.
    causes_of
        A variable whose direct causes are the goal, instead of the whole graph.
    effect
        A (cause, outcome) whose effect is the goal.
    maximize, minimize, match, constraints
        An outcome as the goal, as in `find_optimum`. The gain is then the expected improvement.
    strategy
        "dolab", or one for comparison: "cbed-greedy", "cbed-soft", "random", "fixed-value" or
        "sweep".
    workers
        The number of threads, by default one per core. It never changes the result.

    Returns
    -------
    Batch
        The suggestions, each with its gain given those before it.

    Raises
    ------
    DolabError
        If an argument is invalid, or no experiment is allowed or affordable.
    """
    validate_count("seed", seed, 0)
    validate_names([strategy], ["dolab", *BASELINE_STRATEGIES], "strategy")
    if any(option is not None for option in (maximize, minimize, match, constraints)):
        from dolab.design.optimization.objective import parse_objective
        from dolab.design.optimization.outcome import build_request, suggest_for_outcome
        from dolab.design.optimization.problem import build_problem

        if causes_of or effect or strategy != "dolab":
            raise DolabError("An outcome as the goal excludes causes_of, effect and strategy.")
        goal = parse_objective(maximize, minimize, match, constraints)
        return suggest_for_outcome(
            build_problem(study, goal, ranges, max_targets, costs),
            build_request(batch, rows, budget, pending),
            lambda data: study if isinstance(study, LearnResult) else learn(data, seed, workers),
            seed,
        )
    if study is None:
        raise DolabError("Without data, suggest needs an outcome: maximize, minimize or match.")
    rows, max_targets = 20 if rows is None else rows, 1 if max_targets is None else max_targets
    if strategy != "dolab" and (max_targets != 1 or causes_of or effect):
        raise DolabError(f"The strategy {strategy!r} sets one target, and aims at the whole graph.")
    result = study if isinstance(study, LearnResult) else learn(study, seed, workers)
    posterior, study = result.posterior, result.study
    dags = fix_settled_pairs(posterior)
    objective = build_objective(posterior, dags, causes_of, effect)
    limits = DesignConstraints(
        posterior, ranges, batch, rows, max_targets, costs, budget, objective.outcome_variable
    )
    pending_experiments = parse_pending(posterior, pending, rows)
    with WorkerPool(workers) as pool, track_progress("Evaluating experiments") as advance:
        acquisition = AcquisitionFunction(posterior, dags, objective, limits, seed, pool, advance)
        for experiment in pending_experiments:
            acquisition.accept_experiment(experiment)
        selector = GreedyBatchSelector(posterior, limits, acquisition)
        notes = _list_caveats(result, limits, selector, strategy)
        notes += acquisition.describe_approximations(rows)
        experiments: Iterable[Experiment] = selector
        if strategy != "dolab":
            rng = np.random.default_rng([seed, len(study)])
            select_experiments = BASELINE_STRATEGIES[strategy]
            experiments = select_experiments(posterior, limits, pending_experiments, rng)
        suggestions = _fill_batch(experiments, limits, acquisition, study, batch is None)
    if len(suggestions) < (batch or 0):
        notes.insert(0, f"The budget pays for only {format_count(len(suggestions), 'experiment')}.")
    unorientable = tuple(
        (study.variables[a], study.variables[b])
        for a, b in find_unorientable_edges(result.summary_graph.pattern, dags, limits.domains)
        if objective.is_relevant(a, b)
    )
    if unorientable:
        notes.insert(0, f"No allowed experiment can direct {format_pairs(unorientable)}.")
    if strategy == "dolab":
        notes[:0] = _list_stopping_advice(suggestions, objective.description)
    curves = _build_curve_table(selector.curves, study)
    return Batch(tuple(suggestions), curves, unorientable, tuple(notes), study)


def _fill_batch(
    experiments: Iterable[Experiment],
    constraints: DesignConstraints,
    acquisition: AcquisitionFunction,
    study: Study,
    stop_early: bool,
) -> list[Suggestion]:
    """Accept `experiments` up to the constraints or, if `stop_early`, while they are worthwhile."""
    suggestions: list[Suggestion] = []
    for experiment in experiments:
        std = float(np.sqrt(acquisition.variance or 0))
        gain, reductions = acquisition.accept_experiment(experiment)
        if stop_early and suggestions and gain < MIN_WORTHWHILE_GAIN:
            break
        named_count = np.count_nonzero(reductions > _MIN_NAMED_REDUCTION)
        pairs = acquisition.uncertain.pairs[np.argsort(-reductions, kind="stable")[:named_count]]
        suggestion = Suggestion(
            do=experiment.to_settings(study),
            rows=experiment.row_count,
            gain=gain,
            settles=tuple((study.variables[a], study.variables[b]) for a, b in pairs.tolist()),
            cost=constraints.compute_cost(experiment.targets),
            narrows=(std, std * float(np.exp(-gain))) if std else None,
        )
        suggestions.append(suggestion)
        constraints.charge_experiment(experiment)
        if constraints.is_exhausted():
            break
    return suggestions


def _build_curve_table(gains: Mapping[Experiment, float], study: Study) -> pd.DataFrame:
    points = [
        (name, format_setting(setting), gain)
        for experiment, gain in gains.items()
        for name, setting in experiment.to_settings(study).items()
    ]
    return pd.DataFrame(points, columns=["variable", "value", "gain"])


def _list_stopping_advice(suggestions: Sequence[Suggestion], goal: str) -> list[str]:
    count = max((n for n, entry in enumerate(suggestions, 1) if entry.worthwhile), default=0)
    if count == len(suggestions):
        return []
    subject = f"Experiments after number {count}" if count else "More experiments of this size"
    return [f"{subject} are not worth it: they should teach almost nothing about {goal}."]


def _list_caveats(
    result: LearnResult,
    constraints: DesignConstraints,
    selector: GreedyBatchSelector,
    strategy: str,
) -> list[str]:
    notes = [f"{result.stopped} The gains rest on it, and are rough."] if result.stopped else []
    tried_count, allowed_count = len(selector.domains), len(constraints.list_affordable_domains())
    if strategy == "dolab" and tried_count < allowed_count:
        notes.append(f"Tried the {tried_count:,} most promising of {allowed_count:,} targets.")
    if strategy.startswith("cbed"):
        notes.append(
            f"CBED's own scores saturate at ln {cbed.PARTICLE_COUNT} = "
            f"{np.log(cbed.PARTICLE_COUNT):.2f} nats, where it chooses at random. The gains shown "
            "are dolab's."
        )
    if cycle_size := sum(map(len, result.feedback_loops)):
        notes.append(
            f"There are {cycle_size:,} variables on a likely cycle. Experiments are simulated in "
            "acyclic graphs, so the gains for their edges are rough."
        )
    if result.posterior.score.drift_variances.any():
        notes.append(
            "Variables drift between regimes, which can hide a shift: gains may be too high."
        )
    return notes
