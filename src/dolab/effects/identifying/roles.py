"""Validation of a variable as an instrument or a mediator, and the covariates that it needs."""

from dolab.core.errors import DolabError
from dolab.core.formatting import format_list
from dolab.effects.calculus.diagram import Diagram, VariableSet
from dolab.effects.identifying.adjustment import AdjustmentCriterion
from dolab.effects.identifying.detours import is_instrument
from dolab.graphs.text import quote_name


class RoleError(DolabError):
    """The graph contradicts the role that the question gives to a variable."""


def list_instrument_covariates(
    diagram: Diagram, treatment: str, outcome: str, instruments: VariableSet, required: VariableSet
) -> list[VariableSet]:
    """Return supersets of `required` given which all of `instruments` are valid.

    The last is nearest to the outcome. One before it also adjusts for the instruments' effect on
    the treatment. Raises `RoleError`, with an open path, if there is none.
    """
    treatments, outcomes = frozenset([treatment]), frozenset([outcome])
    criterion = AdjustmentCriterion(diagram, treatments, outcomes)

    def build_error(instrument: str, reason: str) -> RoleError:
        return RoleError(
            f"{quote_name(instrument)} is not an instrument for {quote_name(treatment)}: {reason}."
        )

    descendants = diagram.find_descendants(treatments) | criterion.forbidden
    if affected := (instruments | required) & descendants:
        reason = f"{quote_name(min(affected))} is affected by {quote_name(treatment)}"
        raise build_error(min(instruments & affected or instruments), reason)
    within = diagram.find_ancestors(outcomes | instruments | required)
    candidates = within - descendants - instruments
    nearest = criterion.back_door_diagram.find_nearest(outcomes, candidates, within) | required
    joint = AdjustmentCriterion(diagram, instruments, treatments | outcomes)
    covariate_sets = dict.fromkeys([joint.find_optimal_set(required) or nearest, nearest])
    invalid = {
        covariates: sorted(x for x in instruments if not is_instrument(criterion, x, covariates))
        for covariates in covariate_sets
    }
    if valid := [covariates for covariates in covariate_sets if not invalid[covariates]]:
        return valid
    name = invalid[nearest][0]
    explanation = criterion.back_door_graph.explain([name], outcomes, nearest, most=1)
    if explanation.separated:
        given = f" given {format_list(map(quote_name, sorted(nearest)))}" * bool(nearest)
        raise build_error(name, f"no open path joins them{given}")
    raise build_error(name, f"without the treatment's effect, the path {explanation.paths[0]}")


def find_mediation_covariates(
    diagram: Diagram,
    treatments: VariableSet,
    outcome: str,
    mediators: VariableSet,
    required: VariableSet,
) -> VariableSet:
    """Return covariates that identify the natural effects through `mediators`.

    They must be valid for the effect of the treatments on the mediators, and for the joint effect
    of both on the outcome, and include no descendant of a treatment (Shpitser and VanderWeele
    2011). Raises `RoleError`, with an open path, if there are none.
    """
    outcomes, descendants = frozenset([outcome]), diagram.find_descendants(treatments)
    causal_nodes = AdjustmentCriterion(diagram, treatments, outcomes).causal_nodes
    if outside := mediators - causal_nodes:
        raise RoleError(
            f"{quote_name(min(outside))} is not a mediator: no directed path from "
            f"{format_list(map(quote_name, sorted(treatments)))} to {quote_name(outcome)} passes "
            "through it."
        )
    criteria = (
        AdjustmentCriterion(diagram, treatments, mediators),
        AdjustmentCriterion(diagram, treatments | mediators, outcomes),
    )
    optimal = required.union(
        *(criterion.find_optimal_set(required) or () for criterion in criteria)
    )
    ancestors = diagram.find_ancestors(outcomes | required)
    for covariates in (optimal - descendants) | required, (ancestors - descendants) | required:
        violations = [text for each in criteria for text in each.list_violations(covariates)]
        violations += [
            f"{quote_name(x)} is affected by the treatment" for x in required & descendants
        ]
        if not violations:
            return covariates
    raise RoleError(
        f"The natural effects through {format_list(map(quote_name, sorted(mediators)))} are not "
        f"identifiable by adjustment for variables that the treatment does not affect: "
        f"{violations[0]}."
    )
