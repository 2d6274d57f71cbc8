"""Estimates in learned DAGs that lack a path from a target to the outcome."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dolab.effects.dag_estimation import DagEstimation
from dolab.effects.effect import Estimate
from dolab.effects.identification import is_acyclic_under
from dolab.effects.identifying.roles import RoleError
from dolab.graphs.graph import Graph
from dolab.graphs.topology import find_reachable

if TYPE_CHECKING:
    from dolab.discovery.results.result import LearnResult


class WeightedEstimates(NamedTuple):
    """The estimates in one `dag` of a mixture."""

    dag: Graph
    weight: float
    estimates: list[Estimate]


class AbsentEdgeEstimation:
    """`estimation` in the weighted DAGs of the `posterior` of `result`."""

    def __init__(
        self,
        estimation: DagEstimation,
        result: LearnResult,
        posterior: Sequence[tuple[Graph, float]],
    ) -> None:
        self._estimation = estimation
        (self._outcome,) = estimation.terms[0].outcome
        self._regimes = [
            *{*filter(None, estimation.sources)},
            *(t.regime for t in estimation.terms),
        ]
        self._targets = sorted(estimation.targets & _find_allowed_ancestors(result, self._outcome))
        self._reversal_probability = max(
            (self._compute_reversal_probability(result, posterior, x) for x in self._targets),
            default=0.0,
        )

    def list_components(self, dag: Graph, weight: float) -> list[WeightedEstimates]:
        """Estimate in `dag`, with an edge to the outcome from each target that has no path to it.

        If the outcome is an ancestor of a target, only an experiment on the target measures that
        edge. Without one there are two components: the estimate under the opposite direction, and
        that of `dag` with at least the same margin, below which no effect is detectable.
        """
        estimate_in_dag = self._estimation.estimate_in_dag
        absent, descendants = self._find_absent_targets(dag), set(dag.descendants(self._outcome))
        downstream = [name for name in absent if name in descendants]
        sources = filter(None, self._estimation.sources)
        experimental = {name for source in sources for name in source.targets}
        for confounded in [name for name in downstream if name in experimental], []:
            unmeasured = [name for name in downstream if name not in confounded]
            added = [name for name in absent if name not in unmeasured]
            estimates = estimate_in_dag(self._add_edges(dag, added, confounded))
            if not confounded or all(estimate.value is not None for estimate in estimates):
                break
        component = WeightedEstimates(dag, weight, estimates)
        if not unmeasured or (reversed_dag := self._add_edges(dag, absent, confounded)) is dag:
            return [component]
        try:
            opposite = estimate_in_dag(reversed_dag)
        except RoleError:
            return [component]
        reversed_weight = weight * self._reversal_probability
        widened = list(map(_widen_interval, estimates, opposite, strict=True))
        components = (
            WeightedEstimates(dag, weight - reversed_weight, widened),
            WeightedEstimates(reversed_dag, reversed_weight, opposite),
        )
        return [component for component in components if component.weight > 0]

    def _find_absent_targets(self, dag: Graph) -> list[str]:
        parents = {name: list(dag.parents(name)) for name in dag.nodes}
        for tail, head in self._estimation.cycle_edges:
            parents[head].append(tail)
        ancestors = find_reachable(parents, [self._outcome])
        return [name for name in self._targets if name not in ancestors]

    def _add_edges(self, dag: Graph, tails: Sequence[str], confounded: Collection[str]) -> Graph:
        """Return `dag` with edges from `tails` to the outcome, or itself if a regime forbids that.

        An edge into a tail that would close a cycle is removed, or bidirected if in `confounded`.
        """
        if not tails:
            return dag
        descendants = {self._outcome, *dag.descendants(self._outcome)}
        removed = [(a, b) for a, b in dag.directed if b in tails and a in descendants]
        added = [(name, self._outcome) for name in tails]
        bidirected = [
            edge
            for edge in removed
            if edge[1] in confounded and {edge, edge[::-1]}.isdisjoint(dag.bidirected)
        ]
        extended = Graph(
            [*(edge for edge in dag.directed if edge not in removed), *added],
            bidirected=[*dag.bidirected, *bidirected],
            nodes=dag.nodes,
            latent=dag.latent,
        )
        return extended if is_acyclic_under(extended, self._regimes) else dag

    def _compute_reversal_probability(
        self, result: LearnResult, posterior: Sequence[tuple[Graph, float]], target: str
    ) -> float:
        """Return the probability that `target` causes the outcome, given a DAG with the converse.

        It is the part of the calibrated probability of that ancestry that the DAGs do not hold.
        """
        target_index, outcome_index = result.study.get_indices([target, self._outcome])
        calibrated = result.posterior.probabilities.ancestor[target_index, outcome_index]
        forward, backward = (
            sum(weight for dag, weight in posterior if head in dag.descendants(tail))
            for tail, head in ((target, self._outcome), (self._outcome, target))
        )
        return float(np.clip((calibrated - forward) / (backward or 1), 0, 1))


def _find_allowed_ancestors(result: LearnResult, outcome: str) -> frozenset[str]:
    """Return the variables from which the knowledge given to `learn` allows a path to `outcome`."""
    parents = [np.flatnonzero(row).tolist() for row in result.constraints.allowed]
    indices = find_reachable(parents, result.study.get_indices(outcome))
    return frozenset(result.variables[index] for index in indices)


def _widen_interval(estimate: Estimate, opposite: Estimate) -> Estimate:
    """Return `estimate` with at least the margin of `opposite`, or that one if it has no value."""
    if estimate.value is None or estimate.interval is None:
        return estimate
    if opposite.interval is None:
        return opposite
    margin, (low, high) = (opposite.interval[1] - opposite.interval[0]) / 2, estimate.interval
    note = (
        "The learned graph has a path from the outcome to the target. The interval covers an "
        "effect against that direction only if it is too small to detect."
    )
    return replace(
        estimate,
        error=max(estimate.error or 0, opposite.error or 0),
        interval=(min(low, estimate.value - margin), max(high, estimate.value + margin)),
        notes=(*estimate.notes, note),
    )
