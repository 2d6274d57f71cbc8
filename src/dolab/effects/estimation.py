"""`estimate`: the effect of a policy, with a confidence interval."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dolab.core.errors import DolabError, validate_count
from dolab.core.formatting import Names, normalize_names
from dolab.core.progress import track_progress
from dolab.data.study import Study, as_study
from dolab.effects import averaging
from dolab.effects.absent_edges import AbsentEdgeEstimation, WeightedEstimates
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.extensions import iterate_extensions
from dolab.effects.calculus.regimes import validate_observed
from dolab.effects.calculus.rules import build_query
from dolab.effects.dag_estimation import DagEstimation
from dolab.effects.effect import Effect, Estimate
from dolab.effects.estimators import uncertainty
from dolab.effects.estimators.bounds import Limits
from dolab.effects.estimators.censoring import impute_censored_cells
from dolab.effects.estimators.data import EstimationData, UnseenLevelError
from dolab.effects.estimators.learners import NuisanceLearners
from dolab.effects.estimators.task import EstimationContext
from dolab.effects.identification import (
    Settable,
    is_acyclic_under,
    list_distinct_sources,
    list_relevant_extensions,
    map_regimes_to_sources,
    normalize_costs,
)
from dolab.effects.identifying.roles import RoleError
from dolab.effects.question import Conditions, Question, list_conditions
from dolab.effects.requests import (
    PolicySet,
    build_policy_sets,
    get_treatment_grid,
    list_functionals,
)
from dolab.effects.sources import Sources
from dolab.graphs.feedback import list_cycle_edges
from dolab.graphs.graph import Graph, GraphLike, as_whole_graph

if TYPE_CHECKING:
    from dolab.discovery.results.result import LearnResult


def estimate(
    graph: GraphLike,
    study: Study | pd.DataFrame,
    outcome: Names,
    do: Any = None,
    versus: Any = None,
    given: Mapping[str, Any] | None = None,
    *,
    population: str = "all",
    by: str | None = None,
    instrument: Names = (),
    mediator: Names = (),
    contrast: str = "difference",
    distribution: bool | Sequence[float] = False,
    extrapolate: bool = False,
    regressor: Any = None,
    classifier: Any = None,
    cluster: Any = None,
    bootstrap: bool = False,
    resamples: int = 200,
    bounds: Limits | None = None,
    settable: Settable | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Effect:
    """Estimate the mean of an outcome under a policy, or a contrast of two, with a 95% interval.

    Parameters
    ----------
    graph
        A graph, its text, or the result of `learn`, whose posterior is averaged over.
    study
        The data.
    outcome
        One or several variables.
    do
        The policy: text, or a mapping from each target to a value, distribution, `Policy`, table,
        `Shift`, "down" or "up". A list of policies, or of values of one target, gives an estimate
        for each.
    versus
        A baseline policy, whose mean is subtracted. An empty one means no intervention.
    given
        A mapping from each conditioning variable to its value, to an inclusive range (low, high)
        in which either may be None, or to a list of those, which gives an estimate for each.
    population
        "all", "treated", "untreated" or "overlap".
    by
        A variable for whose levels, or quartiles, to give an estimate each and test the difference.
    instrument
        One or several variables through which to estimate the contrast despite a latent confounder.
    mediator
        One or several variables: the contrast is split into natural direct and indirect effects.
    contrast
        How to compare with `versus`: "difference", "ratio", or "lift", which is the ratio minus 1.
    distribution
        Whether to estimate the outcome's distribution, or the thresholds at which to do so.
    extrapolate
        Whether to rely on a linear model where positivity fails.
    regressor, classifier
        scikit-learn estimators to use as nuisance models.
    cluster
        A column name, or a label for each row, that identifies the independent units. By
        default they are the study's replicates or batches, or blocks of a time series.
    bootstrap
        Whether to use the bootstrap even where an influence function is available.
    resamples
        The number of bootstrap resamples, at least 20.
    bounds
        The outcome's lower and upper limit, used to bound an effect that is not identifiable.
    settable
        The variables that experiments could set, or their costs, for the remedies of that effect.
    seed
        The seed of any folds, simulations, imputations and resamples.
    workers
        Threads for the folds and the bootstrap, by default one per core; the result is the same.

    Returns
    -------
    Effect
        An estimate for each outcome and policy. One without a value says why it has none.

    Raises
    ------
    DolabError
        If an argument is invalid, or names a variable or level that the graph or the data lack,
        or if the graph contradicts the role of `instrument`, `mediator` or `by`.
    """
    validate_count("resamples", resamples, 20)
    validate_count("seed", seed, 0)
    if workers is not None:
        validate_count("workers", workers, 1)
    if given is not None and not isinstance(given, Mapping):
        raise DolabError("given maps each variable to its value, such as {'W': 1}.")
    if not (outcomes := normalize_names(outcome)):
        raise DolabError("Name at least one outcome.")
    result: Any = graph
    graph, given, mediators = as_whole_graph(graph), given or {}, normalize_names(mediator or ())
    if isinstance(cluster, str) and not isinstance(study, Study):
        annotations = getattr(study, "obs", None)
        is_listed = cluster in (
            getattr(study, "columns", ()) if annotations is None else annotations
        )
        is_label = is_listed and (annotations is not None or cluster not in graph.nodes)
        study = Study(study, replicate_column=cluster if is_label else None)
    study, learners = as_study(study), NuisanceLearners(regressor, classifier)
    is_learned = hasattr(result, "graph_samples")
    undeclared_targets = averaging.find_undeclared_targets(result, study) if is_learned else {}
    sources = map_regimes_to_sources(study, graph, undeclared_targets)
    posterior = averaging.thin_posterior(result.graph_samples()) if is_learned else None
    continuous, instruments = set[str](), normalize_names(instrument or ())
    costs = normalize_costs(settable, graph)
    while True:
        data = EstimationData(study, cluster, continuous, graph.observed)
        data.validate_columns(graph.observed)
        policy_sets = build_policy_sets(do, data)
        baselines = [] if versus is None else build_policy_sets(versus, data)
        question = Question(
            baselines, population, instruments, mediators, by, contrast, bootstrap, bounds
        )
        names = [*outcomes, *given, *filter(None, [by]), *question.role_variables]
        validate_observed(names, graph, "The question names")
        names += [x for _, policies in policy_sets for x in policies if x in graph.observed]
        run = _EstimationRun(graph, result, posterior, sources, costs, question, policy_sets)
        try:
            by_imputation = [
                run.list_estimates(
                    EstimationContext(completed, learners, extrapolate, resamples, seed, workers),
                    outcomes,
                    given,
                    distribution,
                )
                for completed in impute_censored_cells(data, graph, names, seed)
            ]
        except UnseenLevelError as error:
            if not (extrapolate or (error.is_interior and data.allows_interpolation(error.name))):
                raise
            continuous.add(error.name)
        else:
            by_estimate = zip(*by_imputation, strict=True)
            estimates = tuple(map(_pool_imputations, by_estimate))
            units = {study.units.get(name, "") for name in outcomes}
            has_unit = len(units) == 1 and distribution is False and contrast == "difference"
            return run.build_effect(data, estimates, given, min(units) * has_unit)


@dataclass(frozen=True)
class _EstimationRun:
    """One call of `estimate`. `posterior` has the weighted DAGs of a learned `result`."""

    graph: Graph
    result: LearnResult
    posterior: list[tuple[Graph, float]] | None
    sources: Sources
    costs: Mapping[str, float]
    question: Question
    policy_sets: list[PolicySet]

    def list_estimates(
        self,
        context: EstimationContext,
        outcomes: Sequence[str],
        given: Mapping[str, Any],
        distribution: bool | Sequence[float],
    ) -> list[Estimate]:
        """Return the estimates, by subgroup, outcome, function and policy."""
        data, estimates = context.data, list[Estimate]()
        subgroups, varying = list_conditions(data, given, self.question.by)
        total = len(subgroups) * len(outcomes) * len(self.policy_sets)
        with track_progress("Estimating", total) as advance:
            for conditions, outcome in itertools.product(subgroups, outcomes):
                functions, by_policy = list_functionals(data, outcome, distribution), []
                for policies in self.policy_sets:
                    compared = [policies, *self.question.baselines]
                    estimation = DagEstimation(
                        context,
                        self.question,
                        conditions,
                        conditions.format_text(data, varying),
                        functions,
                        compared,
                        self._build_terms(outcome, conditions, compared),
                        self.sources,
                        self.costs,
                        list_cycle_edges(self.graph),
                    )
                    by_policy.append(self._combine_graphs(estimation))
                    advance(1)
                for by_function in zip(*by_policy, strict=True):
                    estimates += by_function
                context.clear_cache()
        return estimates

    def build_effect(
        self,
        data: EstimationData,
        estimates: tuple[Estimate, ...],
        given: Mapping[str, Any],
        unit: str,
    ) -> Effect:
        question, doses = self.question, get_treatment_grid(self.policy_sets)
        subgroups, varying = list_conditions(data, given, question.by)
        common = [name for name in subgroups[0].names if name not in varying]
        suffix = f" | {subgroups[0].format_text(data, varying)}"
        return Effect(
            estimates,
            question.baselines[0].label if question.baselines else "",
            subgroups[0].format_text(data, common),
            doses,
            question.population,
            question.contrast,
            dict(_test_heterogeneity(estimates, len(subgroups), suffix)),
            unit,
            data.study.units.get(doses[0], "") if doses else "",
        )

    def _build_terms(
        self, outcome: str, conditions: Conditions, policy_sets: list[PolicySet]
    ) -> list[Probability]:
        terms = [
            build_query(self.graph, outcome, conditions.names, p.policies) for p in policy_sets
        ]
        targets = frozenset().union(*(term.regime.targets for term in terms))
        if conflicts := targets & terms[0].free_variables:
            raise DolabError(
                f"{min(conflicts)!r} is set by the policy, so it cannot be an outcome or condition."
            )
        if conflicts := (targets | terms[0].free_variables) & {*self.question.role_variables}:
            raise DolabError(
                f"{min(conflicts)!r} is a target, an outcome or a condition, so it cannot be an "
                "instrument or a mediator."
            )
        return terms

    def _combine_graphs(self, estimation: DagEstimation) -> list[Estimate]:
        term, targets = estimation.terms[0], estimation.targets
        regimes = [*list_distinct_sources(self.sources), *(t.regime for t in estimation.terms)]
        learned = None
        if self.posterior is not None:
            usable = [(dag, w) for dag, w in self.posterior if is_acyclic_under(dag, regimes)]
            weighted = usable or self.posterior
            learned = AbsentEdgeEstimation(estimation, self.result, weighted)
        elif roles := self.question.role_variables:
            names = targets.union(term.free_variables, roles)
            weighted = [(dag, 1.0) for dag in iterate_extensions(self.graph, names)]
        else:
            weighted = [(dag, 1.0) for dag in list_relevant_extensions(self.graph, term, regimes)]
        components, errors = list[WeightedEstimates](), []
        for dag, weight in weighted:
            try:
                components += (
                    learned.list_components(dag, weight)
                    if learned
                    else [WeightedEstimates(dag, weight, estimation.estimate_in_dag(dag))]
                )
            except RoleError as error:
                errors.append(error)
                blanks = estimation.list_blank_estimates()
                refusals = [replace(blank, refusal=str(error).rstrip(".")) for blank in blanks]
                components.append(WeightedEstimates(dag, weight, refusals))
        if len(errors) == len(weighted):
            raise errors[0]
        dags, weights, by_dag = zip(*components, strict=True)
        return [
            averaging.average_over_posterior(dags, estimates, weights, targets)
            if learned
            else averaging.combine_over_class(dags, estimates, targets)
            for estimates in zip(*by_dag, strict=True)
        ]


def _pool_imputations(estimates: Sequence[Estimate]) -> Estimate:
    if len(estimates) == 1 or any(estimate.value is None for estimate in estimates):
        return next((estimate for estimate in estimates if estimate.value is None), estimates[0])
    value, error, interval = uncertainty.pool_imputations(
        *(np.array([getattr(e, key) for e in estimates]) for key in ("value", "error", "interval"))
    )
    return replace(estimates[0], value=value, error=error, interval=interval)


def _test_heterogeneity(
    estimates: Sequence[Estimate], subgroup_count: int, suffix: str
) -> Iterator[tuple[str, float]]:
    """Yield each quantity's label, which is its first subgroup's without `suffix`, and p-value."""
    stride = len(estimates) // subgroup_count
    for index, first in enumerate(estimates[:stride]):
        rows = [
            (estimate.value, (estimate.interval[1] - estimate.interval[0]) / 2)
            for estimate in estimates[index::stride]
            if estimate.interval and 0 < estimate.interval[1] - estimate.interval[0] < np.inf
        ]
        if len(rows) > 1:
            label = f"{first.outcome.replace(suffix, '')} under {first.policy}"
            yield label, uncertainty.compute_heterogeneity_p_value(*np.array(rows).T)
