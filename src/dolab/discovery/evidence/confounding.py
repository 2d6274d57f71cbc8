"""The latent confounders around a pair, according to the first pass."""

import numpy as np

from dolab.core.arrays import BoolArray
from dolab.discovery.calibration.classifier import PairProbabilities
from dolab.discovery.evidence.statistics import Statistics

_MIN_PROBABILITY = 0.05  # smaller ones would add up in a large graph


def compute_confounder_statistics(
    probabilities: PairProbabilities, is_testable: BoolArray
) -> Statistics:
    """Extend the confounders that experiments have shown to the pairs that none tests.

    A latent variable confounds all pairs of its children, and a study's rate applies to all pairs.
    """
    confounded, adjacency = (
        np.where(matrix > _MIN_PROBABILITY, matrix, 0).astype(np.float32)
        for matrix in (probabilities.confounded * is_testable, probabilities.adjacency)
    )
    linked = np.maximum(adjacency, confounded)
    counts, link_counts = confounded.sum(axis=0), (linked * is_testable).sum(axis=0)
    rates = (counts + 0.02) / (link_counts + 1)
    rate = (counts.sum() + 0.1) / (link_counts.sum() + 4)
    return {
        "probability": confounded,
        "shared": np.log1p(3 * confounded @ confounded),
        "triangles": np.log1p(3 * confounded @ linked),
        "linked_triangles": np.log1p(linked @ linked),
        "tail_rate": np.repeat(np.log(rates)[:, None], len(rates), axis=1),
        "untested_rate": np.log1p(50 * rate) * ~is_testable,
        "ancestor": probabilities.ancestor,
        "count": np.log1p(counts),
        "factor_child": probabilities.factor_child,
        "rate": float(np.log(rate)),
    }
