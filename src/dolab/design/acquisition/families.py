"""The sampled DAGs without their settled pairs' variation, and the families that still vary."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.discovery.posterior import Family, Posterior
from dolab.graphs.topology import find_cycle

SETTLED_PROBABILITY = 0.95  # of one direction of an edge, or of its absence

_MIN_REVERSAL_PROBABILITY = 0.02
_MAX_FAMILY_COUNT, _MIN_SAMPLE_COUNT = 3000, 200


class DagSample(NamedTuple):
    """Equally likely DAGs. `models` (sample_count, variable_count) are indices into `families`."""

    families: list[Family]
    models: IntArray

    def get_parent_lists(self, model: IntArray) -> list[tuple[int, ...]]:
        return [self.families[index].causes for index in model.tolist()]


def find_unlikely_pairs(posterior: Posterior) -> BoolArray:
    """Return a mask of shape (variable_count, variable_count) of the pairs settled as absent."""
    return posterior.probabilities.adjacency < 1 - SETTLED_PROBABILITY


def fix_settled_pairs(posterior: Posterior) -> DagSample:
    """Return an even number of the posterior's DAGs, with each settled pair in its likeliest state.

    A calibrated probability is never 0 or 1. The remainder allows for a misspecified model, so
    rows simulated from the model say nothing about it. A DAG to which the settled edges would add
    a cycle only loses its unlikely edges. Families with the same causes are merged into the
    likeliest.
    """
    probability, is_unlikely = posterior.edge_probability, find_unlikely_pairs(posterior)
    is_settled = probability - posterior.probabilities.feedback >= SETTLED_PROBABILITY
    settled_parents = [set(np.flatnonzero(column).tolist()) for column in is_settled.T]
    families: list[Family] = []
    index_by_key: dict[tuple[int, tuple[int, ...]], int] = {}

    def register_family(family: Family, causes: set[int]) -> int:
        key = family.child, tuple(sorted(causes))
        if key not in index_by_key:
            index_by_key[key] = len(families)
            families.append(family._replace(causes=key[1]))
        return index_by_key[key]

    pruned, fixed = np.empty((2, len(posterior.families)), np.int64)
    for index in np.argsort(-posterior.family_probability, kind="stable").tolist():
        family = posterior.families[index]
        causes = {cause for cause in family.causes if not is_unlikely[cause, family.child]}
        kept = {cause for cause in causes if not is_settled[family.child, cause]}
        fixed[index] = register_family(family, kept | settled_parents[family.child])
        pruned[index] = register_family(family, causes)
    models = _thin_models(posterior.models, fixed)
    sample = DagSample(families, fixed[models])
    for row in np.flatnonzero((sample.models != pruned[models]).any(axis=1)):
        if find_cycle(sample.get_parent_lists(sample.models[row])):
            sample.models[row] = pruned[models[row]]
    return sample


def _thin_models(models: IntArray, family_indices: IntArray) -> IntArray:
    """Halve the sample while its DAGs have too many distinct families, each of which is fitted."""
    while (
        len(models) >= 2 * _MIN_SAMPLE_COUNT
        and len(np.unique(family_indices[models])) > _MAX_FAMILY_COUNT
    ):
        models = models[::2]
    return models[: len(models) // 2 * 2]


def compute_gini_impurity(forward: FloatArray, backward: FloatArray) -> FloatArray:
    """Return the probability that two DAGs differ on a pair, from those of its two directions."""
    return np.maximum(
        2 * (forward * (1 - forward) + backward * (1 - backward) - forward * backward), 0
    )


def build_incidence(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


class UncertainFamilies:
    """The families of those `candidate_variables` whose parents vary in `sample`.

    Attributes
    ----------
    variables
        The first `max_variable_count` of them, sorted by index.
    omitted_count
        The number of further ones.
    families
        Each lacks its reversible edges from omitted variables. With the likelihood of only one
        end, any rows at all would seem to orient such an edge.
    models
        Shape (sample_count, len(variables)): indices into `families`.
    pairs
        Shape (pair_count, 2), ascending within a row: the pairs that any family joins.
    edge_incidence
        Shape (family_count, 2 * pair_count): each family's forward edges, then its backward ones.
    """

    def __init__(
        self,
        sample: DagSample,
        edge_probability: FloatArray,
        candidate_variables: IntArray,
        max_variable_count: int,
    ) -> None:
        varying = candidate_variables[np.ptp(sample.models, axis=0)[candidate_variables] > 0]
        self.variables = np.sort(varying[:max_variable_count])
        self.omitted_count = len(varying) - len(self.variables)
        indices, models = np.unique(sample.models[:, self.variables], return_inverse=True)
        self.models = models.reshape(len(sample.models), -1)
        is_ignored = edge_probability > _MIN_REVERSAL_PROBABILITY  # indexed [child, cause]
        is_ignored[:, self.variables] = False
        self.families = [
            family._replace(
                causes=tuple(v for v in family.causes if not is_ignored[family.child, v])
            )
            for family in map(sample.families.__getitem__, indices.tolist())
        ]
        edges = [
            (index, cause, family.child)
            for index, family in enumerate(self.families)
            for cause in family.causes
        ]
        family_indices, tails, heads = np.array(edges, np.int64).reshape(-1, 3).T
        self.pairs, pair_indices = np.unique(
            np.sort(np.column_stack([tails, heads])), axis=0, return_inverse=True
        )
        self.edge_incidence = build_incidence(
            family_indices,
            pair_indices.ravel() + len(self.pairs) * (tails > heads),
            (len(self.families), 2 * len(self.pairs)),
        )
