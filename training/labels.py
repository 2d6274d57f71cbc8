"""The training targets of one system."""

import numpy as np

from dolab import Graph
from training.examples import Example
from training.prior.structures import to_matrix

# These act on the values after simulation, so they cannot tell equivalent DAGs apart.
_MEASUREMENT_TAGS = {
    *("measurement_error", "distortion", "censoring", "rounding", "counts", "missing", "outliers"),
    *("batch_scales", "regime_standardized", "sorted_rows", "normalized_counts"),
}
_SYMMETRIC_TAGS = {"linear"}, {"table"}
_EXTENSION_COUNT = 100


def compute_edge_labels(example: Example) -> np.ndarray:
    """Return the probability of each edge [a, b], given all that the data could ever show.

    That is the truth, except in a linear Gaussian or a tabular system. Every DAG of the
    interventional equivalence class fits those equally well, so the label is the class's
    proportion. The networks then learn neither noise nor an artefact of the simulator.
    """
    edges, statistics = example.labels["edges"], example.features.arrays
    has_knowledge = (
        statistics["diagnostics.required"].any()
        or np.triu(
            statistics["diagnostics.forbidden"] + statistics["diagnostics.forbidden"].T, 1
        ).any()
    )
    if set(example.labels["tags"]) - _MEASUREMENT_TAGS not in _SYMMETRIC_TAGS or has_knowledge:
        return edges.astype(np.float32)
    names = np.arange(len(edges)).astype(str)
    dag = Graph(names[np.argwhere(edges)].tolist(), nodes=names.tolist())
    essential = dag.essential(
        [names[mask].tolist() for mask in example.labels["is_target"].T if mask.any()]
    )
    if not essential.undirected:
        return edges.astype(np.float32)
    is_small = essential.count_extensions() <= _EXTENSION_COUNT
    members = essential.extensions() if is_small else essential.sample_extensions(_EXTENSION_COUNT)
    return np.mean(list(map(to_matrix, members)), axis=0, dtype=np.float32)
