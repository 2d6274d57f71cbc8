"""The null hypotheses that a graph implies for a study: independences and invariances."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dolab.checks.tester import NullHypothesis, RegressionSpecification, select_reference_regime
from dolab.data.regimes import Regime
from dolab.data.study import Study
from dolab.graphs.acyclification import acyclify
from dolab.graphs.graph import Graph
from dolab.graphs.mixed_graph import MixedGraph
from dolab.graphs.reachability import ReachabilitySearch, find_possible_connections

_MIN_SEPARATE_ROW_COUNT = 20  # for a regime to get a separate regression


@dataclass(frozen=True)
class CandidateGraph:
    """A graph, and any amendments to the study's description of its regimes."""

    graph: Graph
    off_target: frozenset[tuple[str, str]] = frozenset()  # a regime and a variable it also changes
    soft_regimes: frozenset[str] = frozenset()  # declared hard, but treated as soft
    feedback_loops: tuple[tuple[str, ...], ...] = ()  # cycles that `graph` omits an edge of


class _RegimeNodes(NamedTuple):
    """A regime in terms of node indices."""

    changed: frozenset[int]
    hard_targets: frozenset[int]
    inputs: frozenset[int]


def list_hypotheses(candidate: CandidateGraph, study: Study) -> list[NullHypothesis]:
    """Return hypotheses that hold in every extension. Those of one regression are consecutive."""
    return list(_HypothesisGenerator(candidate, study).iterate_hypotheses())


def has_observed_inputs(regime: Regime, graph: Graph) -> bool:
    """Return whether `graph` observes the policy's inputs. If not, it may connect any variables."""
    return set(regime.inputs) <= set(graph.observed)


def has_unknown_targets(regime: Regime, graph: Graph) -> bool:
    """Return whether, as far as `graph` shows, the regime may change any variable."""
    return regime.kind == "unknown" or not set(regime.targets) <= set(graph.nodes)


class _HypothesisGenerator:
    def __init__(self, candidate: CandidateGraph, study: Study) -> None:
        self.candidate, self.study, self.sizes = candidate, study, study.sizes
        graph, self.loops = acyclify(candidate.graph.completed(), candidate.feedback_loops)
        self.graph = graph
        self.latent = frozenset(graph.get_indices(graph.latent))
        self.baseline = graph.to_mixed_graph()
        self.regimes = {
            index: self._index_regime(regime)
            for index, regime in enumerate(study.regimes)
            if self.sizes[index] and has_observed_inputs(regime, candidate.graph)
            if not (self._find_loop_members(regime.targets) and regime.targets[1:] + regime.inputs)
        }
        # Pooled with the baseline, a policy's target has both its inputs and its usual parents.
        self.policy_graphs = {
            index: self.baseline.intervene((), dict.fromkeys(regime.hard_targets, regime.inputs))
            for index, regime in self.regimes.items()
            if regime.inputs
        }

    def iterate_hypotheses(self) -> Iterator[NullHypothesis]:
        nodes = self.graph.get_indices(self.graph.observed)
        separators = _ConditioningSets(self.baseline, self.baseline, self.latent)
        separable = {node: set[int]() for node in nodes}
        for node in nodes:
            groups = separators.group_by_separator(node, nodes)
            invariance_sets = {separators.find_separator(node, node), frozenset()}
            for given in sorted(invariance_sets | set(groups), key=sorted):
                separated = groups.get(given, [])
                yield from self._iterate_for_node(node, given, separated, given in invariance_sets)
                separable[node].update(separated)
        inseparable = sorted(
            (a, b)
            for a in nodes
            for b in set(nodes) - separable[a]
            if b < a and a not in separable[b]
        )
        for index, regime in self.regimes.items():
            if regime.hard_targets:
                yield from self._iterate_for_hard_regime(index, regime, inseparable)

    def _iterate_for_node(
        self, node: int, given: frozenset[int], separated: list[int], tests_invariance: bool
    ) -> Iterator[NullHypothesis]:
        """Pool the regimes in which P(`node` | `given`) is invariant; fit the others separately."""
        baseline = find_possible_connections(self.baseline, self.baseline, node, given)
        by_policy = {
            index: find_possible_connections(graph, self.baseline, node, given)
            for index, graph in self.policy_graphs.items()
        }
        pooled, separate = [], []
        for index, regime in self.regimes.items():
            adds_edges = regime.inputs or len(regime.hard_targets) > 1
            is_fittable = node not in regime.hard_targets and not adds_edges
            if regime.changed.isdisjoint(by_policy.get(index, baseline).exposed):
                pooled.append(index)
            elif separated and is_fittable and self.sizes[index] >= _MIN_SEPARATE_ROW_COUNT:
                separate.append((index,))
        if pooled:
            reference = select_reference_regime(self.study, tuple(pooled))
            pooled.sort(key=lambda index: index != reference)
        groups = [tuple(pooled), *separate] if pooled or not separate else separate
        regression = self._build_regression(node, given, groups)
        for other in separated:
            excluded = tuple([i for i, reach in by_policy.items() if other in reach.connected])
            yield NullHypothesis(regression, self.graph.nodes[other], excluded)
        if tests_invariance:
            yield from (NullHypothesis(regression, index) for index in pooled[1:])

    def _iterate_for_hard_regime(
        self, index: int, regime: _RegimeNodes, pairs: list[tuple[int, int]]
    ) -> Iterator[NullHypothesis]:
        """Yield the independences among `pairs` that hold in the regime's mutilated graph."""
        targets = regime.hard_targets
        graph = self.baseline.intervene(targets, dict.fromkeys(targets, regime.inputs))
        graph = graph.with_confounder(targets)  # targets that are set together may be correlated
        separators = _ConditioningSets(graph, self.baseline, self.latent)
        partners = defaultdict(set)
        for a, b in pairs:
            if not graph.are_adjacent(a, b):
                partners[a].add(b)
                partners[b].add(a)
        for node in sorted(partners, key=lambda node: (node not in targets, node)):
            groups = separators.group_by_separator(node, sorted(partners[node]))
            for given, separated in groups.items():
                regression = self._build_regression(node, given, [(index,)])
                for other in separated:
                    partners[other].discard(node)
                    yield NullHypothesis(regression, self.graph.nodes[other])

    def _build_regression(
        self, node: int, given: frozenset[int], regime_groups: Iterable[tuple[int, ...]]
    ) -> RegressionSpecification:
        return RegressionSpecification(
            self.graph.nodes[node], self.graph.get_names(given), tuple(regime_groups)
        )

    def _index_regime(self, regime: Regime) -> _RegimeNodes:
        graph, candidate = self.graph, self.candidate
        targets = frozenset(
            graph.get_indices([name for name in regime.targets if name in graph.nodes])
        )
        off_target = [variable for name, variable in candidate.off_target if name == regime.name]
        also_changed = graph.nodes if has_unknown_targets(regime, graph) else off_target
        is_hard = regime.removes_parents and regime.name not in candidate.soft_regimes
        # The acyclification has no edges inside a loop, so a target stands for its whole loop.
        loop_members = self._find_loop_members([*regime.targets, *off_target])
        return _RegimeNodes(
            targets.union(graph.get_indices([*also_changed, *loop_members])),
            targets if is_hard and loop_members.isdisjoint(regime.targets) else frozenset(),
            frozenset(graph.get_indices(regime.inputs)),
        )

    def _find_loop_members(self, names: Sequence[str]) -> set[str]:
        return {name for loop in self.loops if not set(loop).isdisjoint(names) for name in loop}


class _ConditioningSets:
    """A node's Markov blanket among the ancestors of a pair (Richardson 2003, Section 3.1).

    In a DAG that is its parents, and the tests are the local Markov property. `skeleton` is `graph`
    before any intervention.
    """

    def __init__(self, graph: MixedGraph, skeleton: MixedGraph, latent: frozenset[int]) -> None:
        self._graph, self._latent = graph, latent
        self._find_connections = functools.partial(find_possible_connections, graph, skeleton)
        search = ReachabilitySearch(graph)
        self._find_possible_ancestors = functools.cache(lambda node: search.find_ancestors([node]))

    def _get_separating_parents(self, node: int) -> frozenset[int] | None:
        """Return the parents of `node` if they are its separator from every other node."""
        graph, parents = self._graph, frozenset(self._graph.parents[node])
        is_mixed = graph.siblings[node] or graph.neighbours[node] or parents & self._latent
        return None if is_mixed else parents

    def find_separator(self, node: int, other: int) -> frozenset[int]:
        if (parents := self._get_separating_parents(node)) is not None:
            return parents
        ancestors = self._find_possible_ancestors(node) | self._find_possible_ancestors(other)
        observed = ancestors - self._latent - {node}
        return frozenset(self._find_connections(node, observed, ancestors).connected & observed)

    def group_by_separator(
        self, node: int, others: Iterable[int]
    ) -> dict[frozenset[int], list[int]]:
        """Group by separator the non-descendants in `others` that are separable from `node`."""
        descendants, groups = self._graph.find_descendants([node]), defaultdict(list)
        find_connected = functools.cache(lambda z: self._find_connections(node, z).connected)
        parents = self._get_separating_parents(node)
        for other in others:
            if other not in descendants:
                given = self.find_separator(node, other) if parents is None else parents
                if other not in find_connected(given):
                    groups[given].append(other)
        return dict(groups)
