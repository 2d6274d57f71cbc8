"""Reinsertion moves: one variable moves to another index of the causal order.

Swapping two adjacent variables changes the candidates of those two only, and matters only if one
family depends on the other variable. So most steps of a move are two bit tests.
"""

from typing import NamedTuple

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.kernel import kernel, subroutine
from dolab.discovery.search.order.families import (
    FamilyTable,
    ParentSelector,
    copy_family,
    depends_on,
    refit_family,
)
from dolab.scores.local import SCORE_TOLERANCE

SCRATCH_ROW_COUNT = 2
VISIT_COUNT = 2  # visits without a change in score before a variable leaves the queue


class OrderState(NamedTuple):
    """An order with its families. The variable at index i has rank 2i, so odd ranks lie between."""

    selector: ParentSelector
    families: FamilyTable
    order: IntArray  # (variable_count,)
    barriers: IntArray  # v may not cross barriers[barrier_offsets[v]:barrier_offsets[v + 1]]
    barrier_offsets: IntArray
    remaining_visits: IntArray  # (variable_count + 1,)
    score_changes: FloatArray  # scratch (variable_count,): if the variable moved to each index


def reinsert_variables(
    state: OrderState, variables: IntArray, acceptance_threshold: float, pruning_threshold: float
) -> None:
    """Move each variable to the last index that scores within `acceptance_threshold` of its best.

    The scan in each direction ends once the score is `pruning_threshold` above the best so far.
    Preferring late indices on a plateau keeps variables near their children, which enables
    further moves.
    """
    _move_variables(state, variables, variables, False, acceptance_threshold, pruning_threshold)


def perturb_order(state: OrderState, variables: IntArray, destinations: IntArray) -> None:
    """Refit every family, then move each variable towards its destination, whatever the score."""
    _move_variables(state, variables, destinations, True, 0.0, 0.0)


@kernel
def _move_variables(
    state: OrderState,
    variables: IntArray,
    destinations: IntArray,
    is_perturbation: bool,
    acceptance_threshold: float,
    pruning_threshold: float,
) -> None:
    """Run `perturb_order` or `reinsert_variables`. As one kernel, their callees compile once."""
    if is_perturbation:
        for variable in range(len(state.order)):
            refit_family(state.selector, state.families, variable)
    for move in range(len(variables)):
        variable, index, requeue = variables[move], destinations[move], True
        if not is_perturbation:
            state.score_changes[state.selector.ranks[variable] // 2] = best_change = 0.0
            for step in range(-1, 2, 2):
                index, min_change = _scan_indices(state, variable, step, pruning_threshold)
                best_change = min(best_change, min_change)
            while state.score_changes[index] > best_change + acceptance_threshold:
                index -= 1
            state.remaining_visits[variable] -= 1
            requeue = abs(state.score_changes[index]) > SCORE_TOLERANCE
        _move_variable(state, variable, index, requeue)


@subroutine
def _scan_indices(
    state: OrderState, variable: int, step: int, pruning_threshold: float
) -> tuple[int, float]:
    """Fill `score_changes` in the direction `step`. Return the last index and the lowest change."""
    families, ranks = state.families, state.selector.ranks
    moved_row, crossed_row = len(state.order), len(state.order) + 1
    origin = index = ranks[variable] // 2
    limit = _find_index_limit(state, variable, step)
    change = min_change = 0.0
    copy_family(families, variable, moved_row)
    while index != limit and change < min_change + pruning_threshold:
        index += step
        crossed = state.order[index]
        ranks[variable] = 2 * index + step
        if depends_on(families, moved_row, crossed):
            change += refit_family(state.selector, families, moved_row)
        if depends_on(families, crossed, variable):
            copy_family(families, crossed, crossed_row)
            change += refit_family(state.selector, families, crossed_row)
        state.score_changes[index] = change
        min_change = min(min_change, change)
    ranks[variable] = 2 * origin
    return index, min_change


@subroutine
def _move_variable(state: OrderState, variable: int, destination: int, requeue: bool) -> None:
    ranks = state.selector.ranks
    index = ranks[variable] // 2
    step = 1 if destination > index else -1
    limit = _find_index_limit(state, variable, step)
    while index != destination and index != limit:
        crossed = state.order[index + step]
        state.order[index], ranks[crossed] = crossed, 2 * index
        index += step
        state.order[index], ranks[variable] = variable, 2 * index
        for node, neighbour in (variable, crossed), (crossed, variable):
            if depends_on(state.families, node, neighbour):
                _requeue_family(state, node, requeue)
                refit_family(state.selector, state.families, node)
                _requeue_family(state, node, requeue)


@subroutine
def _find_index_limit(state: OrderState, variable: int, step: int) -> int:
    """Return the furthest index in the direction `step` that keeps the required precedences."""
    ranks, offsets = state.selector.ranks, state.barrier_offsets
    limit = len(state.order) - 1 if step > 0 else 0
    for barrier in state.barriers[offsets[variable] : offsets[variable + 1]]:
        index = ranks[barrier] // 2
        if (ranks[barrier] - ranks[variable]) * step > 0 and (limit - index) * step >= 0:
            limit = index - step
    return limit


@subroutine
def _requeue_family(state: OrderState, node: int, requeue: bool) -> None:
    if requeue:
        state.remaining_visits[node] = VISIT_COUNT
        for index in range(state.families.parent_counts[node]):
            source = state.selector.source_variable[state.families.parents[node, index]]
            state.remaining_visits[source] = VISIT_COUNT
