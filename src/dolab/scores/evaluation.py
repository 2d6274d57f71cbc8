"""Python entry points to the kernels of any local score."""

from collections.abc import Collection, Iterable, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np

from dolab.core.arrays import FloatArray, IntArray
from dolab.core.kernel import kernel, subroutine
from dolab.core.stopping import raise_if_cancelled
from dolab.core.vectors import allocate_padded_zeros
from dolab.scores.local import LocalScore, compute_local_score, compute_score_deltas

_SUBSETS_PER_CALL = 1024
_DELTAS = -1  # as the index of a first subset, requests score deltas instead


def compute_family_scores(
    score: LocalScore, families: Iterable[tuple[int, Collection[int]]]
) -> FloatArray:
    """Return the local score of each (node, parents). `enumerate(parent_lists)` gives a DAG's."""
    families = list(families)
    nodes = np.array([node for node, _ in families], np.int64)
    members = np.array([parent for _, parents in families for parent in parents], np.int64)
    sizes = [0, *(len(parents) for _, parents in families)]
    scores = np.empty(len(families))
    workspace = score.allocate_workspace(max(sizes) + 1)
    _fill_family_scores(workspace, nodes, members, np.cumsum(sizes), scores)
    return scores


def allocate_family_workspace(score: LocalScore, parent_sets: Iterable[Sized]) -> Any:
    """Return a workspace whose capacity is twice the size of the largest parent set, plus 32."""
    return score.allocate_workspace(2 * max(map(len, parent_sets)) + 32)


def evaluate_score_deltas(
    workspace: Any, candidate_count: int, node: int, parents: Sequence[int]
) -> FloatArray:
    """Return the decrease in score from adding each candidate to `parents`, or removing it."""
    deltas = allocate_padded_zeros(candidate_count)
    members = np.array(parents, np.int64)
    _evaluate_parents(workspace, node, members, members, members, _DELTAS, deltas)
    return deltas[:candidate_count]


def compute_subset_scores(
    workspace: Any, node: int, fixed: Sequence[int], groups: Sequence[Sequence[int]] = ()
) -> FloatArray:
    """Return the local score of the parents `fixed` plus each subset of `groups`, by bit mask."""
    members = np.array([*fixed, *chain.from_iterable(groups)], np.int64)
    offsets = np.cumsum([len(fixed), *map(len, groups)])
    scores = np.empty(2 ** len(groups))
    for start in range(0, len(scores), _SUBSETS_PER_CALL):
        raise_if_cancelled()
        _evaluate_parents(workspace, node, members, offsets, members.copy(), start, scores)
    return scores


@kernel
def _fill_family_scores(
    workspace: Any, nodes: IntArray, members: IntArray, offsets: IntArray, scores: FloatArray
) -> None:
    for index in range(len(nodes)):
        parents = members[offsets[index] : offsets[index + 1]]
        scores[index] = compute_local_score(workspace, nodes[index], parents)


@kernel
def _evaluate_parents(
    workspace: Any,
    node: int,
    members: IntArray,
    offsets: IntArray,
    parents: IntArray,
    start: int,
    output: FloatArray,
) -> None:
    """Fill `output` with deltas or subset scores. As one kernel, their callees compile once."""
    if start == _DELTAS:
        compute_score_deltas(workspace, node, parents, output)
    else:
        _fill_subset_scores(workspace, node, members, offsets, parents, start, output)


@subroutine
def _fill_subset_scores(
    workspace: Any,
    node: int,
    members: IntArray,
    offsets: IntArray,
    parents: IntArray,
    start: int,
    scores: FloatArray,
) -> None:
    """Score one batch of subsets in Gray code order, so that successive ones differ by a group.

    Group g is `members[offsets[g]:offsets[g + 1]]`. `parents` is a copy of `members`, as scratch.
    """
    for step in range(start, min(start + _SUBSETS_PER_CALL, len(scores))):
        subset, parent_count = step ^ (step >> 1), offsets[0]
        for group in range(len(offsets) - 1):
            if subset >> group & 1:
                for index in range(offsets[group], offsets[group + 1]):
                    parents[parent_count] = members[index]
                    parent_count += 1
        scores[subset] = compute_local_score(workspace, node, parents[:parent_count])
