"""Shifts of a target's natural value, as stochastic policies (Díaz and van der Laan 2012)."""

from collections.abc import Sequence
from dataclasses import replace

from dolab.core.formatting import format_list
from dolab.core.interventions import Policy
from dolab.effects.calculus.diagram import Diagram
from dolab.effects.calculus.expressions import Probability
from dolab.effects.calculus.problem import IdentificationProblem
from dolab.effects.calculus.regimes import SigmaRegime
from dolab.effects.calculus.rules import is_invariant
from dolab.effects.feedback import AcyclicReduction
from dolab.effects.identifying.adjustment import AdjustmentCriterion
from dolab.effects.identifying.roles import RoleError
from dolab.graphs.graph import Graph
from dolab.graphs.text import Edge, quote_name


def convert_shifts(
    dag: Graph,
    cycle_edges: Sequence[Edge],
    query: Probability,
    shifted: Sequence[str],
    sources: Sequence[SigmaRegime],
) -> Probability:
    """Return `query` with policies on the `shifted` targets that also read an adjustment set.

    Given that set, a natural value is independent of the potential outcomes. So the shift equals a
    draw from the shifted conditional distribution. Raises `RoleError` if there is no such set, or
    if no source has that distribution.
    """
    regime, names = query.regime, format_list(map(quote_name, shifted))
    reduction = AcyclicReduction(dag, cycle_edges, regime.targets)
    diagram = Diagram.from_dag(reduction.dag)
    if diagram.find_descendants(regime.targets).isdisjoint(query.free_variables):
        return query
    for name in shifted:
        if name in diagram.find_descendants(regime.targets - {name}):
            raise RoleError(f"{quote_name(name)} cannot be shifted, as another target affects it.")
    criterion = AdjustmentCriterion(diagram, regime.targets, query.outcome)
    required = (regime.variables - regime.targets) | query.given
    covariates = criterion.find_minimal_set(required)
    if covariates is None or covariates & diagram.find_descendants(regime.targets):
        ancestors = diagram.find_ancestors(regime.targets | query.outcome)
        candidates = (ancestors - diagram.find_descendants(regime.targets)) | required
        reasons = criterion.list_violations(candidates) or ["the policy affects a condition"]
        raise RoleError(
            f"A shift of {names} needs an adjustment set, but the graph has none: {reasons[0]}."
        )
    policies = {
        name: Policy([*sorted({*covariates, *regime.policies[name].inputs, *shifted[:index]})])
        for index, name in enumerate(shifted)
    }
    query = replace(query, regime=replace(regime, policies={**regime.policies, **policies}))
    usable = list(filter(None, reduction.convert_sources(sources)))
    problem = IdentificationProblem.from_query(diagram, query, usable)
    natural = Probability(frozenset(shifted), covariates, SigmaRegime())
    if not any(is_invariant(problem, natural, source) for source in usable):
        raise RoleError(f"A shift of {names} needs a source in which its mechanism is unchanged.")
    return query
