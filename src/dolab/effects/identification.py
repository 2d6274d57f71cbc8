"""`identify`: whether the available distributions determine the effect of a policy, and how."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from dolab.core.errors import DolabError, validate_positive
from dolab.core.formatting import Names, format_list, normalize_names
from dolab.core.results import Result
from dolab.effects.calculus.derivation import Derivation
from dolab.effects.calculus.diagram import Diagram, VariableSet
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.extensions import (
    DiscriminatingEdges,
    find_possible_ancestors,
    iterate_extensions,
)
from dolab.effects.calculus.notation import TextNotation
from dolab.effects.calculus.problem import IdentificationProblem
from dolab.effects.calculus.regimes import (
    RegimeLike,
    SigmaRegime,
    build_source_regime,
    convert_study_regime,
    split_shifts,
    validate_observed,
)
from dolab.effects.calculus.rules import build_query
from dolab.effects.feedback import AcyclicReduction
from dolab.effects.identifying.detours import Instrument, instruments
from dolab.effects.identifying.formula import Formula
from dolab.effects.identifying.hedges import HedgeSearch
from dolab.effects.identifying.minimum_cost import IdentifyingDesign, MinimumCostSearch
from dolab.effects.identifying.proof_search import derive_estimand
from dolab.effects.identifying.shifts import convert_shifts
from dolab.effects.identifying.witness import HedgeWitness
from dolab.graphs.feedback import list_cycle_edges
from dolab.graphs.graph import Graph, GraphLike, as_whole_graph
from dolab.graphs.text import Edge, format_edges, quote_name

if TYPE_CHECKING:
    from dolab.data.study import Study

_MAX_INSTRUMENT_COUNT = 5

type Settable = Names | Mapping[str, float]


class OrientationCase(NamedTuple):
    """The `answer` in the extensions whose edges satisfy the condition `when`."""

    when: str
    answer: Identification


@dataclass(frozen=True, repr=False, eq=False)
class Identification(Result):
    """The result of `identify`, which is true if the effect is identifiable.

    `formula`, `derivation`, `remedies` and `instruments` are computed on first use.

    Attributes
    ----------
    witness
        The hedges that prove the effect unidentifiable, or None.
    costs
        The cost of intervening on each settable variable.
    cases
        The distinct answers, if the extensions of the graph disagree. Otherwise empty.
    turns_on
        The undirected edges whose orientations discriminate between the `cases`.
    feedback_loops
        The cycles of a learned result that prevent identification. Otherwise empty.
    shifted_targets
        The targets whose natural values the query changes.
    """

    problem: IdentificationProblem
    witness: HedgeWitness | None
    costs: Mapping[str, float]
    cases: tuple[OrientationCase, ...] = ()
    turns_on: tuple[Edge, ...] = ()
    feedback_loops: tuple[tuple[str, ...], ...] = ()
    shifted_targets: tuple[str, ...] = ()

    @property
    def identifiable(self) -> bool:
        """Whether one formula gives the effect in every extension of the graph."""
        return self.witness is None and not self.cases

    def __bool__(self) -> bool:
        return self.identifiable

    @cached_property
    def derivation(self) -> Derivation | None:
        """The proof of `formula`, or None if the effect is not identifiable."""
        return derive_estimand(self.problem) if self.identifiable else None

    @cached_property
    def formula(self) -> Formula | None:
        """The estimand, or None if the effect is not identifiable."""
        if self.derivation is None:
            return None
        is_adjustment = any(step.by == "rule 2" for step in self.derivation.steps)
        return Formula(self.problem, self.derivation.conclusion, is_adjustment)

    @cached_property
    def remedies(self) -> list[IdentifyingDesign]:
        """The minimum-cost sets of further experiments that make the effect identifiable."""
        if self.witness is None:
            return []
        districts = HedgeSearch(self.problem).find_unidentified_districts()
        return MinimumCostSearch(
            self.problem.observational_diagram, districts, self.costs
        ).find_designs()

    @cached_property
    def instruments(self) -> list[Instrument]:
        """The instruments for one target and one outcome, if the effect is not identifiable."""
        problem, diagram = self.problem, self.problem.observational_diagram
        if self.witness is None or not len(problem.regime.targets) == len(problem.outcome) == 1:
            return []
        graph = diagram.to_graph(diagram.parents)
        candidates = instruments(graph, problem.regime.targets, problem.outcome)
        return list(itertools.islice(candidates, _MAX_INSTRUMENT_COUNT))

    @property
    def query(self) -> str:
        """The query as text, such as `P(Y; do(X))`."""
        return TextNotation(self.problem.observational_diagram.indices).format_expression(
            self.problem.query
        )

    def to_dict(self) -> dict[str, Any]:
        results = {"formula": self.formula, "derivation": self.derivation, "witness": self.witness}
        return {
            "query": self.query,
            "regime": self.problem.regime.to_dict(),
            "identifiable": self.identifiable,
            **{key: result and result.to_dict() for key, result in results.items()},
            "remedies": [design.to_dict() for design in self.remedies],
            "instruments": [instrument.to_dict() for instrument in self.instruments],
            "cases": [{"when": when, **answer.to_dict()} for when, answer in self.cases],
            "turns_on": [list(edge) for edge in self.turns_on],
            "feedback_loops": [list(loop) for loop in self.feedback_loops],
            "shifted_targets": list(self.shifted_targets),
        }

    def format_obstacle(self) -> str:
        """Return "not identifiable", with the names of any cycles that are the reason."""
        loops = ", and among ".join(map(format_list, self.feedback_loops))
        return "not identifiable" + f" because of feedback among {loops}" * bool(loops)

    def __str__(self) -> str:
        if self.cases:
            edges = format_list(format_edges(self.turns_on, "--"))
            cases = (f"If {when}:\n{answer}".replace("\n", "\n  ") for when, answer in self.cases)
            return "\n".join([f"{self.query} turns on the direction of {edges}.", *cases])
        if self.feedback_loops:
            targets = format_list(map(quote_name, self.problem.regime.policies))
            remedy = f"An experiment that sets {targets}, and nothing else, would give it."
            return f"{self.query} is {self.format_obstacle()}.\n{remedy}"
        if self.formula is None:
            lines = [f"{self.query} is not identifiable.", str(self.witness)]
            if self.instruments:
                lines.append(
                    "Under a further assumption, `estimate` can use an instrument: "
                    f"{'; or '.join(map(str, self.instruments))}."
                )
            return "\n".join([*lines, self._format_remedies()])
        lines = [f"{self.query} = {self.formula}"]
        if names := self.formula.arbitrary_variables:
            lines.append(f"  for any value of {format_list(map(quote_name, names))}")
        for name in self.shifted_targets:
            inputs = format_list(map(quote_name, self.problem.regime.policies[name].inputs))
            lines.append(
                f"  the policy on {quote_name(name)} is its natural distribution"
                f"{f' given {inputs}' * bool(inputs)}, shifted"
            )
        lines += [f"  {source.name} is {source}" for source in self.formula.sources if source.name]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self.witness.to_svg() if self.witness else "")

    def _format_remedies(self) -> str:
        if not self.remedies:
            return "No experiment on the variables that can be set would make it so."
        options = "; or ".join(map(str, self.remedies))
        return f"{'The cheapest' if self.remedies[0].cheapest else 'One'} remedy: {options}."


def identify(
    graph: GraphLike,
    outcome: Names,
    do: RegimeLike = (),
    given: Names = (),
    sources: Iterable[RegimeLike] | Study = ((),),
    settable: Settable | None = None,
) -> Identification:
    """Decide whether `sources` determine P(outcome | given; do) in every model of the graph.

    Parameters
    ----------
    graph
        A `Graph`, its text form, or a result of `learn`, whose feedback is allowed for.
    outcome
        One name or several, or a whole query such as `P(Y | do(X), W)`.
    do
        The targets of atomic interventions, a mapping from each target to a value, a distribution,
        a `Policy` or a `Shift`, or text such as `X ~ f(W)` or `X = X + 1`.
    given
        The conditioning variables.
    sources
        The regimes whose distributions are available, each written like `do`, with `[]` for
        observational data. A `Study` stands for its regimes.
    settable
        The variables that further experiments could target, or a mapping from them to their costs.
        By default, all variables at cost 1.

    Returns
    -------
    Identification
        The verdict, with a formula and its derivation, or with a witness and remedies.

    Raises
    ------
    DolabError
        If a variable is unknown or latent, text has a syntax error, a policy creates a cycle, a
        shift has no adjustment set, or the graph has too many relevant extensions.
    """
    graph = as_whole_graph(graph)
    if isinstance(outcome, str) and outcome.startswith("P(") and outcome not in graph.nodes:
        from dolab.models.syntax import parse_query

        if do or given:
            raise DolabError("If outcome is a whole query P(...), do and given must be empty.")
        outcome, given, do = parse_query(outcome)
    do, shifted = split_shifts(do, graph)
    query, source_regimes = (
        build_query(graph, outcome, given, do),
        _normalize_sources(sources, graph),
    )
    costs = normalize_costs(settable, graph)
    dags = (
        list(iterate_extensions(graph, query.free_variables | query.regime.variables))
        if shifted
        else list_relevant_extensions(graph, query, source_regimes)
    )
    cycle_edges, answers = list_cycle_edges(graph), []
    for dag in dags:
        term = (
            convert_shifts(dag, cycle_edges, query, shifted, source_regimes) if shifted else query
        )
        answer, _ = identify_under_feedback(dag, cycle_edges, term, source_regimes, costs)
        answers.append(replace(answer, shifted_targets=shifted))
    if len(answers) == 1:
        return answers[0]
    keys = [str(answer.formula or list(map(str, answer.remedies))) for answer in answers]
    answers_by_key = dict(zip(keys, answers, strict=True))
    if len(answers_by_key) == 1:
        return answers[0]
    edges = DiscriminatingEdges(dags, keys, [1.0] * len(dags), query.regime.targets)
    cases = (
        OrientationCase(edges.format_condition(key), answer)
        for key, answer in answers_by_key.items()
    )
    return Identification(answers[0].problem, None, costs, tuple(cases), tuple(edges.pairs))


def identify_under_feedback(
    dag: Graph,
    cycle_edges: Sequence[Edge],
    query: Probability,
    sources: Sequence[SigmaRegime | None],
    costs: Mapping[str, float],
) -> tuple[Identification, list[SigmaRegime | None]]:
    """Identify `query` in `dag` plus `cycle_edges`. Also return the converted `sources`."""
    reduction = AcyclicReduction(dag, cycle_edges, query.regime.targets)
    sources = reduction.convert_sources(sources)
    answer = identify_in_dag(
        reduction.dag, query, list(dict.fromkeys(filter(None, sources))), costs
    )
    if answer.witness and reduction.loops and query.regime.targets:
        names = set(answer.witness.graph.nodes)
        loops = tuple(loop for loop in reduction.loops if not names.isdisjoint(loop))
        excluded = {name for loop in reduction.loops for name in loop} - query.regime.targets
        costs = {name: cost for name, cost in costs.items() if name not in excluded}
        answer = replace(answer, costs=costs, feedback_loops=loops)
    return answer, sources


def identify_in_dag(
    dag: Graph, query: Probability, sources: Sequence[SigmaRegime], costs: Mapping[str, float]
) -> Identification:
    """Return the identification of `query` in a graph without undirected edges."""
    problem = IdentificationProblem.from_query(Diagram.from_dag(dag), query, sources)
    search, witness = HedgeSearch(problem), None
    if districts := search.find_unidentified_districts():
        witness = HedgeWitness(problem, districts[0], tuple(search.iterate_attempts(districts[0])))
    return Identification(problem, witness, costs)


def list_relevant_extensions(
    graph: Graph, query: Probability, sources: Sequence[SigmaRegime]
) -> list[Graph]:
    """Return extensions that cover every answer, except those in which a policy is cyclic."""
    if not graph.undirected:
        return [graph]
    regimes = query.regime, *sources
    regime_variables = frozenset().union(*(regime.variables for regime in regimes))
    involved = query.free_variables | regime_variables
    cycle_names = frozenset(name for edge in list_cycle_edges(graph) for name in edge)
    if cycle_names and cycle_names & find_possible_ancestors(graph, involved):
        return list(iterate_extensions(graph, involved | cycle_names))
    # Without latent confounders, the parents of a regime's targets determine its distribution
    # (Maathuis et al. 2009). A policy's inputs may create a cycle through any other edge.
    has_inputs = any(policy.inputs for regime in regimes for policy in regime.policies.values())
    has_observations = any(source.is_observational for source in sources)
    if has_observations and not (graph.bidirected or graph.latent or has_inputs):
        ancestors = find_possible_ancestors(graph, query.free_variables | query.regime.variables)
        return list(iterate_extensions(graph, regime_variables & ancestors, with_ancestors=False))
    dags = list(iterate_extensions(graph, involved))
    return [dag for dag in dags if is_acyclic_under(dag, regimes)] or dags


def is_acyclic_under(dag: Graph, regimes: Iterable[SigmaRegime]) -> bool:
    """Return whether `dag` stays acyclic under each of the `regimes`."""
    diagram = Diagram.from_dag(dag)
    try:
        for regime in regimes:
            if any(policy.inputs for policy in regime.policies.values()):
                regime.build_diagram(diagram)
    except DolabError:
        return False
    return True


def map_regimes_to_sources(
    study: Study, graph: Graph, off_targets: Mapping[str, VariableSet]
) -> list[SigmaRegime | None]:
    """Return the source of each regime of `study`, or None for an unusable regime.

    Regimes with the same kind, targets and inputs share a source. `off_targets` maps a regime's
    name to the variables that it changes beyond its targets.
    """
    keys = [
        (
            regime.kind,
            frozenset(regime.targets),
            frozenset(regime.inputs),
            off_targets.get(regime.name, frozenset()),
        )
        for regime in study.regimes
    ]
    sources = {
        key: source
        for key, regime in dict(zip(keys, study.regimes, strict=True)).items()
        if (source := convert_study_regime(regime, graph, key[-1]))
    }
    sources = dict(zip(sources, _disambiguate_names(sources.values()), strict=True))
    return [sources.get(key) for key in keys]


def list_distinct_sources(sources: Iterable[SigmaRegime | None]) -> list[SigmaRegime]:
    """Return the distinct sources, those that involve the fewest variables first."""
    return sorted(dict.fromkeys(filter(None, sources)), key=lambda source: len(source.variables))


def normalize_costs(settable: Settable | None, graph: Graph) -> Mapping[str, float]:
    """Return the validated cost of intervening on each `settable` variable."""
    if settable is None:
        return dict.fromkeys(graph.nodes, 1.0)
    if not isinstance(settable, Mapping):
        settable = dict.fromkeys(normalize_names(settable), 1.0)
    validate_observed(settable, graph, "settable names")
    for name, cost in settable.items():
        validate_positive(f"The cost of setting {name!r}", cost)
    return settable


def _normalize_sources(sources: Iterable[RegimeLike] | Study, graph: Graph) -> list[SigmaRegime]:
    if isinstance(sources, str | Mapping):
        raise DolabError("sources must be a list with one entry per source, such as [[], ['Z']].")
    if isinstance(sources, Iterable):
        return list(_disambiguate_names(build_source_regime(source, graph) for source in sources))
    return list_distinct_sources(map_regimes_to_sources(sources, graph, {}))


def _disambiguate_names(sources: Iterable[SigmaRegime]) -> Iterator[SigmaRegime]:
    """Yield `sources`, with a prime added for each earlier one of the same name."""
    name_counts = Counter[str]()
    for source in sources:
        primes = TextNotation.prime * name_counts[source.name]
        yield replace(source, name=source.name and source.name + primes)
        name_counts[source.name] += 1
