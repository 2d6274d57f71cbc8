"""Background knowledge and policy inputs, as constraints on parent sets and the causal order."""

import itertools
from dataclasses import dataclass

import numpy as np

from dolab.core.arrays import BoolArray, IntArray
from dolab.core.errors import DolabError
from dolab.data.study import Study
from dolab.graphs.knowledge import Knowledge
from dolab.graphs.topology import find_cycle


@dataclass(frozen=True)
class Constraints:
    """Constraints on a DAG over variable indices."""

    allowed: BoolArray  # (variable_count, variable_count), indexed [child, parent]
    required: list[list[int]]  # by child: its required parents
    predecessors: list[list[int]]  # by variable: those that must precede it in the causal order

    def is_forbidden(self, tail: int, head: int) -> bool:
        """Return whether the edge tail -> head is disallowed, or contradicts a precedence."""
        return not self.allowed[head, tail] or head in self.predecessors[tail]

    def permute(self, order: IntArray) -> Constraints:
        """Return the same constraints, with variable `order[i]` at index i."""
        indices = np.argsort(order)
        required, predecessors = (
            [sorted(indices[lists[variable]].tolist()) for variable in order]
            for lists in (self.required, self.predecessors)
        )
        return Constraints(self.allowed[np.ix_(order, order)], required, predecessors)


def build_constraints(study: Study, knowledge: Knowledge | None) -> Constraints:
    """Return the constraints of `knowledge` and of the study's policies.

    A policy's inputs precede its targets, because that regime's graph must be acyclic too.
    """
    if knowledge is None:
        knowledge = Knowledge()
    elif not isinstance(knowledge, Knowledge):
        raise DolabError(f"knowledge must be a dolab.Knowledge, not {type(knowledge).__name__}.")
    names = study.variables
    required: list[list[int]] = [[] for _ in names]
    for tail, head in knowledge.get_required_pairs(names):
        required[head].append(tail)
    predecessors = [list(parents) for parents in required]
    for previous_tier, tier in itertools.pairwise(knowledge.get_tier_indices(names)):
        for variable in tier:
            predecessors[variable] += previous_tier
    for regime in study.regimes:
        for target in study.get_indices(regime.targets) if regime.inputs else ():
            predecessors[target] += study.get_indices(regime.inputs)
    if any(predecessors) and (cycle := find_cycle(predecessors)):
        raise DolabError(
            "Required edges, tiers and the policies' inputs leave no causal order: "
            f"{' before '.join(repr(names[variable]) for variable in cycle)}."
        )
    allowed = knowledge.build_allowed_mask(names)
    allowed[list_roots(study, required)] = False
    return Constraints(allowed, required, predecessors)


def list_roots(study: Study, required: list[list[int]]) -> list[int]:
    """Return the variables whose causes no row shows: unmeasured targets, and those always set."""
    targets = [set(regime.targets) if regime.kind == "hard" else set() for regime in study.regimes]
    always_set = study.get_indices(sorted(set.intersection(*targets)))
    return study.get_indices(study.unmeasured_targets) + [v for v in always_set if not required[v]]


def build_candidate_mask(constraints: Constraints, source_variable: IntArray) -> BoolArray:
    """Return a mask (variable_count, candidate_count) of the parents that a search may toggle."""
    allowed = np.pad(constraints.allowed, ((0, 0), (0, 1)), constant_values=True)
    candidate_mask = allowed.take(source_variable, axis=1)
    for child, parents in enumerate(constraints.required):
        if parents:
            candidate_mask[child, parents] = False
    return candidate_mask
