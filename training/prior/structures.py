"""Random causal structures: a DAG, latent nodes, and back edges that close cycles."""

from dataclasses import dataclass

import numpy as np

from dolab import Graph
from dolab.core.arrays import BoolArray
from dolab.graphs.topology import sort_topologically
from dolab.models.generators import chordal, erdos_renyi, scale_free
from training.prior.options import SystemOptions, sample_key, sample_log_uniform

_SHAPE_WEIGHTS = {
    "erdos_renyi": 0.52,
    "out_hubs": 0.12,
    "in_hubs": 0.05,
    "chordal": 0.07,
    "chain": 0.04,
    "layers": 0.17,
    "empty": 0.03,
}
_MAX_TABLE_PARENTS = 4


@dataclass
class Structure:
    """Nodes are the observed variables, then sparse latent nodes, then pervasive factors.

    `edges[a, b]` and `back_edges[a, b]` have shape (node_count, node_count). `edges` is acyclic.
    """

    shape: str
    edges: BoolArray
    back_edges: BoolArray
    observed_count: int
    factor_count: int

    @property
    def order(self) -> list[int]:
        return sort_topologically([np.flatnonzero(column).tolist() for column in self.edges.T])

    def project(self) -> tuple[BoolArray, BoolArray, BoolArray]:
        """Return the observed variables' directed edges, confounded pairs and factor children."""
        count, first_factor = self.observed_count, len(self.edges) - self.factor_count
        edges = self.edges | self.back_edges
        for latent in range(count, first_factor):
            edges = edges | np.outer(edges[:, latent], edges[latent])
        children = edges[count:first_factor, :count].astype(int)
        off_diagonal = ~np.eye(count, dtype=bool)
        return (
            edges[:count, :count] & off_diagonal,
            (children.T @ children > 0) & off_diagonal,
            edges[first_factor:, :count].any(axis=0),
        )


def sample_structure(options: SystemOptions, rng: np.random.Generator) -> Structure:
    count = options.variable_count
    latent_count = int(rng.integers(1, count // 3 + 2)) if "sparse_confounding" in options else 0
    embedded_count = latent_count if rng.random() < 0.35 else 0  # unmeasured nodes of the DAG
    factor_count = (
        int(rng.integers(1, np.clip(count // 6, 1, 5) + 1)) if "latent_factors" in options else 0
    )
    shape = sample_key(_SHAPE_WEIGHTS, rng)
    degree = sample_log_uniform(1.2, 5, rng) if rng.random() < 0.7 else rng.uniform(4, 10)
    if options.mechanism == "kinetic":
        shape, degree = "out_hubs" if rng.random() < 0.7 else shape, rng.uniform(2, 6)
    if options.degree:
        shape, degree = rng.choice(["erdos_renyi", "out_hubs"], p=[0.75, 0.25]), options.degree
    shape = options.shape or shape
    embedded_count = latent_count if shape == "regulatory" else embedded_count
    dag = _sample_dag(shape, count + embedded_count, degree, rng)
    edges = np.zeros((count + latent_count + factor_count,) * 2, bool)
    edges[: len(dag), : len(dag)] = dag
    for latent in range(len(dag), count + latent_count):
        edges[latent, rng.choice(count, min(count, rng.integers(2, 5)), replace=False)] = True
    coverage = rng.choice([1.0, rng.uniform(0.5, 1)])
    edges[count + latent_count :, :count] = rng.random((factor_count, count)) < coverage
    if options.mechanism == "table":
        for column in edges.T:
            column[rng.permutation(np.flatnonzero(column))[_MAX_TABLE_PARENTS:]] = False
    back_edges = np.zeros_like(edges)
    if "cycles" in options:
        back_edges[:count, :count] = _sample_back_edges(edges[:count, :count], rng)
    return Structure(shape, edges, back_edges, count, factor_count)


def compute_ancestry(edges: BoolArray) -> BoolArray:
    """Return the transitive closure of `edges`, without its diagonal (Warshall 1962)."""
    closure = edges.copy()
    for node in range(len(edges)):
        closure |= np.outer(closure[:, node], closure[node])
    return closure & ~np.eye(len(edges), dtype=bool)


def sample_equivalent_dag(edges: BoolArray, rng: np.random.Generator) -> BoolArray:
    """Return a uniform draw from the Markov equivalence class of the DAG `edges`."""
    names = [str(node) for node in range(len(edges))]
    dag = Graph([(names[a], names[b]) for a, b in np.argwhere(edges)], nodes=names)
    return to_matrix(dag.essential().sample_extensions(1, int(rng.integers(2**31)))[0])


def _sample_dag(shape: str, count: int, degree: float, rng: np.random.Generator) -> BoolArray:
    degree = min(degree, rng.uniform(0.6, 1.0) * (count - 1))
    match shape:
        case "erdos_renyi":
            return to_matrix(erdos_renyi(count, degree, rng))
        case "out_hubs" | "in_hubs":
            return to_matrix(scale_free(count, max(degree, 1.5), rng, shape == "out_hubs"))
        case "chordal":
            return to_matrix(chordal(count, min(degree, 5), rng))
        case "chain":
            edges = np.eye(count, k=1, dtype=bool)
        case "layers":
            layers = rng.integers(rng.choice([2, 2, 3, 4]), size=count)
            # Out-degrees differ, as when a few settings drive most sensors.
            weights = (layers[:, None] + 1 == layers) * rng.gamma(
                rng.uniform(0.7, 4), size=(count, 1)
            )
            edges = rng.random((count, count)) * weights.sum() < weights * degree * count / 2
        case "process":
            # Settings act on a few responses, which may act on each other.
            is_response = np.arange(count) >= count - rng.integers(1, count // 2 + 1)
            density = min(degree * count / 2 / (is_response.sum() * (count - 1)), 0.9)
            edges = np.triu(is_response & (rng.random((count, count)) < density), 1)
        case "regulatory":
            # The first nodes are regulators, a few of which have most of the edges.
            is_regulator = np.arange(count) < rng.uniform(0.2, 0.5) * count
            out_weights = rng.gamma(0.7, np.where(is_regulator, 1, rng.uniform(0.02, 0.3)))
            weights = np.triu(np.outer(out_weights, np.where(is_regulator, 0.3, 1)), 1)
            edges = rng.random((count, count)) * weights.sum() < weights * degree * count / 2
        case _:
            edges = np.zeros((count, count), bool)
    permutation = rng.permutation(count)
    return edges[np.ix_(permutation, permutation)]


def _sample_back_edges(edges: BoolArray, rng: np.random.Generator) -> BoolArray:
    """Draw edges against a causal order: some reverse an edge, the others close longer cycles."""
    count = max(1, rng.binomial(edges.sum(), sample_log_uniform(0.03, 0.8, rng)))
    ranks = np.argsort(sort_topologically([np.flatnonzero(c).tolist() for c in edges.T]))
    pools = edges.T, compute_ancestry(edges).T, ranks[:, None] > ranks
    back_edges = np.zeros_like(edges)
    for pool, size in zip(pools, rng.multinomial(count, rng.dirichlet([0.4, 1, 1])), strict=True):
        back_edges.flat[rng.permutation(np.flatnonzero(pool))[:size]] = True
    return back_edges


def to_matrix(dag: Graph) -> BoolArray:
    indices = {name: index for index, name in enumerate(dag.nodes)}
    edges = np.zeros((len(indices),) * 2, bool)
    for tail, head in dag.directed:
        edges[indices[tail], indices[head]] = True
    return edges
