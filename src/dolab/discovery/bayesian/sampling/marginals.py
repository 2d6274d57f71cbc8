"""The posterior under one score, as marginal probabilities and sampled DAGs."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import DolabError, validate_names
from dolab.core.workers import WorkerPool
from dolab.discovery.bayesian.map_estimate import MapEstimate
from dolab.discovery.bayesian.sampling.exact import (
    MAX_EXACT_VARIABLE_COUNT,
    compute_exact_probabilities,
)
from dolab.discovery.bayesian.sampling.sampler import CHAIN_COUNT, sample_dags
from dolab.discovery.bayesian.sampling.space import build_space, tabulate_families
from dolab.discovery.configuration import MAX_AUTO_EXACT_VARIABLE_COUNT

Method = Literal["auto", "exact", "sampler"]


@dataclass(frozen=True)
class ScorePosterior:
    """The first three matrices have shape (variable_count, variable_count), indexed [a, b]."""

    edge_probability: FloatArray
    nonlinear_probability: FloatArray  # of a -> b through a spline or a product
    control_probability: FloatArray  # that b depends on the control function of a
    shift_probability: FloatArray  # (regime_count, variable_count): of an undeclared change
    edges: IntArray  # (edge_count, 2): the (tail, head) pairs that a sampled DAG may have
    edge_samples: BoolArray  # (sample_count, edge_count)
    sampling_error: float | None  # the largest standard error of a probability; None if exact

    def permute(self, order: IntArray) -> ScorePosterior:
        """Return the same posterior, with variable `order[i]` at index i."""
        pairs = np.ix_(order, order)
        return replace(
            self,
            edge_probability=self.edge_probability[pairs],
            nonlinear_probability=self.nonlinear_probability[pairs],
            control_probability=self.control_probability[pairs],
            shift_probability=self.shift_probability[:, order],
            edges=np.argsort(order)[self.edges],
        )


def validate_method(method: Method, variable_count: int) -> None:
    validate_names([method], ("auto", "exact", "sampler"), "method")
    if method == "exact" and variable_count > MAX_EXACT_VARIABLE_COUNT:
        raise DolabError(
            f"The exact method takes up to {MAX_EXACT_VARIABLE_COUNT} variables, "
            f"not {variable_count}."
        )


def compute_score_posterior(
    estimate: MapEstimate, method: Method, workers: WorkerPool
) -> ScorePosterior:
    score, tables = estimate.score, tabulate_families(estimate)
    data, count = score.data, len(tables)
    space, start = build_space(estimate, tables)
    families = sample_dags(space, start, workers)
    is_exact = method == "exact" or (method == "auto" and count <= MAX_AUTO_EXACT_VARIABLE_COUNT)
    if is_exact:
        probabilities = compute_exact_probabilities(space)
    else:
        probabilities = np.bincount(families.ravel(), minlength=len(space.group_masks)) / len(
            families
        )
    marginals = {kind: np.zeros((count, count)) for kind in ("edge", "nonlinear", "control")}
    marginals["shift"] = (score.has_changed_mechanism & ~data.is_target).T.astype(np.float64)
    edges = []
    for child, table in enumerate(tables):
        masks: dict[tuple[str, int], int] = defaultdict(int)
        for bit, group in table.list_masked_groups():
            for role in (score.roles[term] for term in group):
                sources = (
                    role.causes,
                    role.causes * role.is_nonlinear,
                    role.confounded,
                    role.shifted,
                )
                for kind, indices in zip(marginals, sources, strict=True):
                    for source in indices:
                        masks[kind, source] |= bit
        rows = slice(*space.family_offsets[child : child + 2])
        for (kind, source), mask in masks.items():
            probability = probabilities[rows] @ (space.group_masks[rows] & mask != 0)
            marginals[kind][source, child] = min(probability, 1)
            if kind == "edge":
                edges.append((source, child, mask))
    tails, heads, edge_masks = np.array(edges, np.int64).reshape(-1, 3).T
    samples = space.group_masks[families][:, heads] & edge_masks != 0
    return ScorePosterior(
        marginals["edge"],
        marginals["nonlinear"],
        marginals["control"],
        marginals["shift"],
        np.column_stack([tails, heads]),
        samples,
        None if is_exact else _compute_standard_error(samples),
    )


def _compute_standard_error(samples: BoolArray) -> float:
    """Return the largest standard error of an edge's frequency, from batch means."""
    batches = np.array_split(samples, min(2 * CHAIN_COUNT, len(samples)))
    means = np.array([batch.mean(axis=0) for batch in batches])
    return float(means.std(axis=0, ddof=1).max(initial=0) / np.sqrt(len(batches)))
