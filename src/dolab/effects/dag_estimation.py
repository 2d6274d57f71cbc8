"""The estimates of one question in one DAG: identification, estimator and interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dolab.core.errors import DolabError
from dolab.core.formatting import format_list
from dolab.effects.calculus.diagram import Diagram, VariableSet
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.problem import IdentificationProblem
from dolab.effects.calculus.regimes import SigmaRegime
from dolab.effects.effect import Estimate
from dolab.effects.estimators import uncertainty
from dolab.effects.estimators.bounds import Limits, compute_natural_bounds
from dolab.effects.estimators.dispatch import find_back_door_estimator, select_estimator
from dolab.effects.estimators.instrumental import InstrumentFit, fit_instrument
from dolab.effects.estimators.mediation import (
    EFFECT_COMPONENTS,
    EffectComponent,
    MediationEstimator,
)
from dolab.effects.estimators.overlap import Overlap
from dolab.effects.estimators.several_instruments import invert_likelihood_ratio_test
from dolab.effects.estimators.task import (
    EstimationContext,
    EstimationTask,
    Estimator,
    OutcomeFunction,
    PointEstimate,
    RowSelection,
    merge_selections,
)
from dolab.effects.feedback import AcyclicReduction
from dolab.effects.identification import (
    Identification,
    identify_under_feedback,
    list_distinct_sources,
)
from dolab.effects.identifying.roles import RoleError
from dolab.effects.question import (
    SUBPOPULATIONS,
    Conditions,
    Question,
    build_subpopulation,
    get_constant_value,
)
from dolab.effects.requests import PolicySet, compute_constant_shift, format_functional
from dolab.effects.sources import (
    Sources,
    absorb_design_factors,
    describe_unused_regimes,
    find_design_factors,
)
from dolab.graphs.graph import Graph
from dolab.graphs.text import Edge, quote_name

_MIN_STRONG_F_STATISTIC = 10  # Staiger and Stock (1997)
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class GraphQuery:
    """One set of policies in one DAG. It has an estimator if it is identifiable."""

    task: EstimationTask
    identification: Identification
    estimator: Estimator | None


@dataclass(frozen=True)
class DagEstimation:
    """One outcome and one comparison, to estimate in any number of DAGs.

    `policy_sets` and their `terms` are the policies', then any baseline's. `subgroup` is the text
    of the conditions that distinguish these estimates from the others of the call.
    """

    context: EstimationContext
    question: Question
    conditions: Conditions
    subgroup: str
    functions: list[OutcomeFunction]
    policy_sets: list[PolicySet]
    terms: list[Probability]
    sources: Sources
    costs: Mapping[str, float]
    cycle_edges: Sequence[Edge]

    @property
    def targets(self) -> VariableSet:
        return frozenset().union(*(term.regime.targets for term in self.terms))

    def list_blank_estimates(self) -> list[Estimate]:
        """Return labelled estimates without values: by function, then component of the effect."""
        data, mediators = self.context.data, format_list(map(quote_name, self.question.mediators))
        labels = [format_functional(data, function, self.subgroup) for function in self.functions]
        if mediators:
            prefixes = {"indirect": f"indirect effect through {mediators}"}
            labels = [
                f"{prefixes.get(component, f'{component} effect')} on {label}"
                for label in labels
                for component in EFFECT_COMPONENTS
            ]
        return [Estimate(label, self.policy_sets[0].label) for label in labels]

    def estimate_in_dag(self, dag: Graph) -> list[Estimate]:
        """Return `list_blank_estimates`, completed. Raises `RoleError` if `dag` allows none."""
        question, blanks = self.question, self.list_blank_estimates()
        if question.by and question.by in Diagram.from_dag(dag).find_descendants(self.targets):
            raise RoleError(
                f"by={question.by!r} is affected by the policy, so it defines no subgroups."
            )
        if question.mediators:
            return list(self._iterate_mediated_effects(dag, iter(blanks)))
        pairs = zip(blanks, self.functions, strict=True)
        if question.instruments:
            return [self._estimate_by_instrument(dag, *pair) for pair in pairs]
        queries = self.build_queries(dag)
        return [self._estimate_function(queries, *pair) for pair in pairs]

    def build_queries(self, dag: Graph) -> list[GraphQuery]:
        """Identify each term; failing that, as an average over the design's other factors."""
        queries = self._build_queries(dag, self.sources, frozenset())
        factors = find_design_factors(self.sources) - self.targets - self.terms[0].outcome
        if factors and any(query.estimator is None for query in queries):
            averaged = self._build_queries(
                *absorb_design_factors(dag, self.sources, factors), factors
            )
            if all(query.estimator is not None for query in averaged):
                return averaged
        return queries

    def _build_queries(
        self, dag: Graph, sources: Sources, factors: VariableSet
    ) -> list[GraphQuery]:
        context, queries, distinct_sources = self.context, [], list_distinct_sources(sources)
        subpopulation = build_subpopulation(
            context.data, self.question.population, self.policy_sets
        )
        for policies, term in zip(self.policy_sets, self.terms, strict=True):
            identification, converted = identify_under_feedback(
                dag, self.cycle_edges, term, distinct_sources, self.costs
            )
            by_source = dict(zip(distinct_sources, converted, strict=True))
            task_sources = [source and by_source[source] for source in sources]
            task = EstimationTask(
                context,
                identification.problem,
                task_sources,
                *self.conditions,
                subpopulation,
                factors,
            )
            estimator = None
            if identification.identifiable:
                selected = select_estimator(task, identification)
                key = id(policies), subpopulation, selected.cache_key
                estimator = context.get_cached(key, partial(_identity, selected))
            queries.append(GraphQuery(task, identification, estimator))
        return queries

    def _build_task(self, dag: Graph, regime: SigmaRegime) -> EstimationTask:
        """Return an unidentified task, whose diagram includes the instrument and the mediators."""
        term, targets = self.terms[0], self.targets.union(self.question.mediators)
        reduction = AcyclicReduction(dag, self.cycle_edges, targets)
        diagram, sources = Diagram.from_dag(reduction.dag), reduction.convert_sources(self.sources)
        problem = IdentificationProblem(
            diagram, term.outcome, term.given, regime, list_distinct_sources(sources)
        )
        return EstimationTask(self.context, problem, sources, *self.conditions)

    def _estimate_function(
        self, queries: list[GraphQuery], result: Estimate, function: OutcomeFunction
    ) -> Estimate:
        if self.question.baselines and not any(query.task.policies for query in queries):
            value = float(self.question.contrast == "ratio")
            method = "the graph, in which the policies do not affect it"
            return replace(result, value=value, error=0.0, interval=(value, value), method=method)
        if failures := [query.identification for query in queries if query.estimator is None]:
            bounds = self._compute_bounds(function, [query.task for query in queries])
            return replace(result, identification=failures[0], bounds=bounds)
        estimators = [query.estimator for query in queries if query.estimator is not None]
        run = partial(self._run_estimators, result, function, queries, estimators)
        return self.context.get_cached((function, *map(id, estimators)), run)

    def _run_estimators(
        self,
        result: Estimate,
        function: OutcomeFunction,
        queries: list[GraphQuery],
        estimators: list[Estimator],
    ) -> Estimate:
        """Return `result` with the overlap diagnosis and, if that allows, a value and interval."""
        context, task, is_contrast = self.context, queries[0].task, len(estimators) > 1
        overlap = sum((estimator.overlap for estimator in estimators), Overlap())
        method = ", and by ".join(dict.fromkeys(f"{e.method}, {e.estimand}" for e in estimators))
        rows = merge_selections(estimator.rows for estimator in estimators)
        result = self._describe_sample(replace(result, method=method, overlap=overlap), task, rows)
        if violating := [e for e in estimators if e.overlap.positivity_violations]:
            result = replace(result, can_extrapolate=all(e.can_extrapolate for e in violating))
            if not (result.can_extrapolate and context.extrapolate):
                return replace(result, populations=tuple(self._iterate_populations(queries)))
        means = [
            context.get_cached((id(e), function), partial(e.estimate_mean, function))
            for e in estimators
        ]
        if self.question.contrast != "difference":
            offset = -1.0 if self.question.contrast == "lift" else 0.0
            return self._complete_ratio(result, *means, offset=offset)
        point = (
            uncertainty.compute_contrast(context, means[0], means[1]) if is_contrast else means[0]
        )
        conflicts = {} if task.fixed_by_design else uncertainty.find_conflicts(context, point)
        conflict_variance = 2 * sum(influence**2 for influence in conflicts.values())
        point = point._replace(variance_correction=point.variance_correction + conflict_variance)
        result = self._complete_estimate(replace(result, conflicts=(*conflicts,)), point, function)
        if is_contrast and result.error and all(e.assumes_unconfoundedness for e in estimators):
            robustness = uncertainty.compute_robustness_value(
                point.value, result.error, result.rows
            )
            return replace(result, sensitivity=robustness)
        return result

    def _describe_sample(
        self, result: Estimate, task: EstimationTask, rows: RowSelection
    ) -> Estimate:
        notes = [*result.notes, *describe_unused_regimes(task, rows), *task.data.notes]
        if factors := task.sort_variables(
            (task.fixed_by_design & task.query.ancestors) - task.query.given
        ):
            names = format_list(map(quote_name, factors))
            notes.insert(0, f"This is an average over the design's settings of {names}.")
        return replace(result, rows=len(rows.used), dropped=len(rows.dropped), notes=tuple(notes))

    def _resample_if_requested(self, point: PointEstimate) -> PointEstimate:
        if not self.question.bootstrap:
            return point
        deviations = uncertainty.compute_deviations(self.context, point)
        return point._replace(influence=None, bootstrap_deviations=deviations)

    def _complete_estimate(
        self, result: Estimate, point: PointEstimate, function: OutcomeFunction
    ) -> Estimate:
        point = self._resample_if_requested(point)
        error, margin = uncertainty.compute_error_and_margin(self.context, point)
        if not np.isfinite([point.value, error]).all():
            violation = Overlap(("no fitted row meets the conditions",))
            return replace(result, overlap=result.overlap + violation)
        numbers = point.value + np.array([0, -margin, margin])
        if function.relation or self.context.data.get_levels(function.outcome).tolist() == [0, 1]:
            numbers = numbers.clip(-len(self.question.baselines), 1)  # probabilities
        value, low, high = numbers.tolist()
        return replace(result, value=value, error=error, interval=(low, high))

    def _complete_ratio(
        self, result: Estimate, *terms: PointEstimate, factor: float = 1.0, offset: float = 0.0
    ) -> Estimate:
        """Return `result` for `factor` times the ratio of the two `terms`, plus `offset`."""
        numerator, denominator = map(self._resample_if_requested, terms)
        if not abs(denominator.value) > 1e-12 * abs(numerator.value):
            return replace(result, refusal="the ratio's denominator is estimated at 0")
        ratio, error, limits = uncertainty.estimate_ratio(self.context, numerator, denominator)
        low, high = sorted(factor * limit + offset if factor else offset for limit in limits)
        value = factor * ratio + offset
        return replace(result, value=value, error=abs(factor) * error, interval=(low, high))

    def _iterate_populations(self, queries: list[GraphQuery]) -> Iterator[str]:
        """Yield the subpopulations in which the policies have overlap."""
        for population in SUBPOPULATIONS:
            try:
                subpopulation = build_subpopulation(self.context.data, population, self.policy_sets)
            except DolabError:
                continue
            tasks = (replace(query.task, subpopulation=subpopulation) for query in queries)
            estimators = map(find_back_door_estimator, tasks)
            if all(e is not None and not e.overlap.positivity_violations for e in estimators):
                yield population

    def _estimate_by_instrument(
        self, dag: Graph, result: Estimate, function: OutcomeFunction
    ) -> Estimate:
        if len(self.targets) != 1 or (change := self._compute_change(min(self.targets))) is None:
            raise DolabError(
                "With an instrument, do and versus must fix one target at two values, or shift it "
                "by constants."
            )
        treatment, task = min(self.targets), self._build_task(dag, SigmaRegime())
        fit = fit_instrument(task, function, treatment, self.question.instruments)
        result = replace(result, method=fit.method, overlap=fit.overlap, notes=(fit.assumption,))
        if fit.first_stage is None or fit.reduced_form is None:
            return self._describe_sample(result, task, fit.rows)
        result = self._complete_ratio(result, fit.reduced_form, fit.first_stage, factor=change)
        if len(fit.by_column) > 1 and change and result.value is not None and result.error:
            result = self._test_several_instruments(result, fit, change)
        else:
            slope = fit.first_stage.value
            error, _ = uncertainty.compute_error_and_margin(self.context, fit.first_stage)
            f_statistic = (slope / max(error, 1e-9 * abs(slope), 1e-300)) ** 2
            instrument, x = quote_name(self.question.instruments[0]), quote_name(treatment)
            subject = f"{instrument} changes {x} by {slope:.3g}, with " * (not fit.by_column)
            result = _describe_first_stage(result, subject, f_statistic, "Anderson-Rubin")
        return self._describe_sample(result, task, fit.rows)

    def _test_several_instruments(
        self, result: Estimate, fit: InstrumentFit, change: float
    ) -> Estimate:
        assert result.value is not None
        assert result.error is not None
        reduced_forms, first_stages = zip(*fit.by_column, strict=True)
        slope, error = result.value / change, result.error / abs(change)
        tests = invert_likelihood_ratio_test(
            self.context, reduced_forms, first_stages, slope, error
        )
        low, high = sorted(change * limit for limit in tests.interval)
        result = _describe_first_stage(
            result, "", tests.first_stage_f, "conditional likelihood ratio"
        )
        p_value = max(tests.overidentification_p_value, 1e-300)
        verdict = (
            "disagree, so one is invalid or the effect differs among those whom they move"
            if p_value < _SIGNIFICANCE_LEVEL
            else "do not disagree significantly"
        )
        note = f"The instruments {verdict} (Hansen's J test, p = {p_value:.2g})."
        return replace(result, interval=(low, high), notes=(*result.notes, note))

    def _compute_change(self, target: str) -> float | None:
        """Return how much higher the policies set `target` than the baseline, if by a constant."""
        for compute_value in get_constant_value, compute_constant_shift:
            first, second = (compute_value(self.context.data, p, target) for p in self.policy_sets)
            if first is not None and second is not None:
                return first - second
        return None

    def _iterate_mediated_effects(
        self, dag: Graph, blanks: Iterator[Estimate]
    ) -> Iterator[Estimate]:
        data = self.context.data
        values = [get_constant_value(data, p, x) for p in self.policy_sets for x in self.targets]
        if not values or None in values:
            raise DolabError("With a mediator, do and versus must fix the same targets at values.")
        tasks = [self._build_task(dag, term.regime) for term in self.terms]
        estimator = MediationEstimator(tasks, frozenset(self.question.mediators))
        assumption = (
            "The indirect effect changes only the mediators, from what they would be under the "
            "baseline; the direct effect holds them there. Both assume that no hidden variable "
            "affects a mediator and the outcome, which even a randomised trial does not ensure."
        )
        for function in self.functions:
            points, overlap = dict[EffectComponent, PointEstimate](), estimator.overlap
            if not overlap.positivity_violations:
                points, mediator_overlap = estimator.estimate_components(function)
                overlap += mediator_overlap
            for component in EFFECT_COMPONENTS:
                result = replace(
                    next(blanks), method=estimator.method, overlap=overlap, notes=(assumption,)
                )
                result = self._describe_sample(result, tasks[0], estimator.rows)
                if not overlap.positivity_violations:
                    result = self._complete_estimate(result, points[component], function)
                yield result

    def _compute_bounds(
        self, function: OutcomeFunction, tasks: list[EstimationTask]
    ) -> Limits | None:
        data, limits = self.context.data, self.question.outcome_limits
        column = data.get_column(function.outcome)
        low, high = float(np.nanmin(column)), float(np.nanmax(column))
        if function.relation:
            limits = 0.0, 1.0
        elif limits is None and len(data.get_levels(function.outcome)) == 2:
            limits = low, high
        elif limits is not None and not -np.inf < limits[0] <= low <= high <= limits[1] < np.inf:
            raise DolabError(
                f"bounds must be finite and contain {function.outcome!r}, which runs from "
                f"{low:g} to {high:g}."
            )
        if self.question.contrast != "difference" or self.question.population != "all":
            return None
        return limits and compute_natural_bounds(tasks, function, limits)


def _describe_first_stage(
    result: Estimate, subject: str, f_statistic: float, interval_name: str
) -> Estimate:
    note = (
        f"First stage: {subject}F = {f_statistic:,.1f}"
        f"{', which is weak' * (f_statistic < _MIN_STRONG_F_STATISTIC)}. The interval "
        f"({interval_name}) is valid for a weak instrument."
    )
    return replace(result, first_stage_f=f_statistic, notes=(*result.notes, note))


def _identity[Value](value: Value) -> Value:
    return value
