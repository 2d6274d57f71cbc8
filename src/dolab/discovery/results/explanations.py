"""The evidence for an edge in words. A sentence states only facts computed for that pair."""

import numpy as np

from dolab.core.arrays import BoolArray
from dolab.core.formatting import format_list
from dolab.discovery.constraints import Constraints
from dolab.discovery.contrasts import RegimeContrasts
from dolab.discovery.posterior import Posterior
from dolab.discovery.results.summary import SummaryGraph

_MAX_UNMOVED_SHIFT = 0.5  # standard deviations; a larger estimate is inconclusive, not "unmoved"


class EdgeExplainer:
    def __init__(
        self,
        posterior: Posterior,
        summary: SummaryGraph,
        contrasts: RegimeContrasts,
        constraints: Constraints,
    ) -> None:
        self._posterior, self._summary, self._constraints = posterior, summary, constraints
        self._data, self._names = posterior.data, posterior.data.variables
        self._is_moved, self._shifts = contrasts.is_significant, np.abs(contrasts.means.shift)
        # A perturbation that moved nothing may have failed, and is no evidence either way.
        self._is_effective = self._is_moved.any(axis=1)
        self._is_single = self._data.is_target.sum(axis=0) == 1

    def explain_directed_edge(self, tail: int, head: int) -> str:
        if tail in self._constraints.required[head]:
            caveat = "" if self._is_supported(tail, head) else ", but the data do not support it"
            return f"required by your knowledge{caveat}"
        moved = self._get_experiments(tail, head) & self._is_moved[:, head]
        if (moved & self._is_single).any():
            sentence = f"{self._describe_action(tail)} moved {self._names[head]}"
            if guides := self._find_lone_guides(tail, head):
                return f"{sentence}, but only with {format_list(guides)}; possibly off target"
            if self._is_moved[moved, tail].any():
                return sentence
            return f"{sentence}; it rests on that alone, as {self._names[tail]} itself did not move"
        return f"{self._explain_direction(tail, head)}{self._format_caveat(tail, head)}"

    def explain_undirected_edge(self, a: int, b: int) -> str:
        return f"direction open{self._format_caveat(a, b)}"

    def explain_confounding(self, a: int, b: int) -> str:
        if self._summary.pattern.are_adjacent(a, b):
            return "they move together otherwise than the effect of one on the other explains"
        unmoved = [
            f"{self._describe_action(target)} left {self._names[other]} unmoved"
            for target, other in ((a, b), (b, a))
            if self._is_left_unmoved(target, other)
        ]
        reason = format_list(unmoved) or "neither seems to affect the other directly"
        return f"they move together, yet {reason}"

    def _find_lone_guides(self, tail: int, head: int) -> list[str]:
        """Return the guides in use for `tail` whose effect on `head` no other guide shares."""
        if (screen := self._posterior.study.screen) is None:
            return []
        effects = screen.off_target_effects
        is_pair = (effects.regime == self._names[tail]) & (effects.variable == self._names[head])
        in_use = screen.guides.guide[screen.guides.status == "possibly off target"]
        return effects.guide[is_pair & effects.guide.isin(in_use)].tolist()

    def _explain_direction(self, tail: int, head: int) -> str:
        dag, names, regimes = self._summary.dag, self._names, self._data.regimes
        if names[tail] in self._posterior.study.unmeasured_targets:
            return f"{names[head]} differs where {names[tail]} was perturbed"
        if self._data.is_hard_target[tail].all():
            return f"{names[tail]} was set in every row"
        if self._constraints.is_forbidden(head, tail):
            return "the reverse is ruled out by your knowledge or a policy"
        if self._is_left_unmoved(head, tail):
            return f"{self._describe_action(head)} left {names[tail]} unmoved"
        moved = np.flatnonzero(self._get_experiments(tail, head) & self._is_moved[:, head])
        if len(moved):
            labels = format_list((regimes[index].name for index in moved), max_count=3)
            return f"{names[head]} moved in {labels}, where {names[tail]} is one of the targets"
        if others := sorted(dag.parents[head] - dag.get_adjacent_nodes(tail) - {tail}):
            return f"implied by a collider with {names[others[0]]}"
        orienting = self._summary.design.find_orienting_interventions(tail, head)
        if labels := format_list(
            (regimes[r].name for r in orienting if self._is_effective[r]), max_count=3
        ):
            return f"directed by {labels}"
        if self._posterior.is_nonlinear(tail, head):
            return "a nonlinear effect that fits best in this direction"
        if (
            dag.parents[tail] - dag.get_adjacent_nodes(head)
            or dag.children[tail] & dag.parents[head]
        ):
            return "implied by the other edges"
        return "the joint distribution favours this direction"

    def _format_caveat(self, tail: int, head: int) -> str:
        return "" if self._get_experiments(tail, head).any() else "; assumes no hidden common cause"

    def _get_experiments(self, target: int, other: int) -> BoolArray:
        """Return a mask of the effective regimes that target one variable and not the other."""
        is_target = self._data.is_target
        return np.asarray(is_target[target] & ~is_target[other] & self._is_effective)

    def _is_left_unmoved(self, target: int, other: int) -> bool:
        regimes = self._get_experiments(target, other)
        is_unclear = self._is_moved[regimes, other] | (
            self._shifts[regimes, other] > _MAX_UNMOVED_SHIFT
        )
        return bool(regimes.any() and not is_unclear.any())

    def _describe_action(self, target: int) -> str:
        is_measured = self._names[target] not in self._posterior.study.unmeasured_targets
        verb = (
            "setting" if is_measured and self._data.is_hard_target[target].any() else "perturbing"
        )
        return f"{verb} {self._names[target]}"

    def _is_supported(self, tail: int, head: int) -> bool:
        terms = self._posterior.get_terms(self._posterior.find_family(tail, head))
        return self._posterior.selector.compute_edge_support(head, terms, tail) > 0
