"""Combining the estimates from several graphs: an equivalence class, or a posterior sample."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from dolab.core.sampling import resample_systematic
from dolab.effects.calculus.diagram import VariableSet
from dolab.effects.calculus.extensions import DiscriminatingEdges
from dolab.effects.effect import Alternative, Estimate
from dolab.effects.estimators.overlap import Overlap
from dolab.effects.estimators.uncertainty import compute_mixture_interval
from dolab.graphs.graph import Graph

if TYPE_CHECKING:
    from dolab.data.study import Study
    from dolab.discovery.results.result import LearnResult

_MAX_GRAPH_COUNT = 100
_MAX_ALTERNATIVE_COUNT, _MAX_CONDITION_COUNT = 4, 2  # to list, and to name for each
_MIN_ALTERNATIVE_PROBABILITY = 0.025  # a less likely one is outside the 95% interval
_MAX_UNESTIMATED_PROBABILITY = 0.1  # of graphs without a value, which an average may ignore


def thin_posterior(samples: Sequence[tuple[Graph, float]]) -> list[tuple[Graph, float]]:
    """Return at most `_MAX_GRAPH_COUNT` weighted graphs, by systematic resampling."""
    if len(samples) <= _MAX_GRAPH_COUNT:
        return list(samples)
    indices = resample_systematic(np.array([weight for _, weight in samples]), _MAX_GRAPH_COUNT)
    counts = Counter(indices.tolist())
    return [(samples[index][0], count / _MAX_GRAPH_COUNT) for index, count in counts.items()]


def find_undeclared_targets(result: LearnResult, study: Study) -> dict[str, VariableSet]:
    """Return the variables besides its targets that `learn` found each regime to change.

    A variable that drifts counts as changed in every regime but the largest observational one.
    The head of a feedback edge only appears to change, as its fitted mechanism omits that edge.
    """
    is_observational = [not r.targets and r.kind != "unknown" for r in study.regimes]
    reference = max(range(len(study.regimes)), key=lambda i: (is_observational[i], study.sizes[i]))
    drifting = frozenset(result.mechanisms.variable[result.mechanisms.drift > 0])
    changed = {regime.name: drifting for regime in study.regimes}
    changed[study.regimes[reference].name] = frozenset()
    off_target = result.targets[result.targets.finding == "off target"]
    for name, rows in off_target.groupby("regime"):
        changed[str(name)] = changed.get(str(name), frozenset()).union(rows.variable)
    heads = frozenset(result.feedback_edges.target)
    return {name: variables - heads for name, variables in changed.items()}


def combine_over_class(
    graphs: Sequence[Graph], estimates: Sequence[Estimate], targets: VariableSet
) -> Estimate:
    """Return the common estimate or, as members have no probabilities, only the alternatives."""
    keys = [(estimate.value, estimate.summary) for estimate in estimates]
    distinct = dict(zip(keys, estimates, strict=True))
    if len(distinct) == 1:
        return estimates[0]
    edges = DiscriminatingEdges(graphs, keys, [1.0] * len(graphs), targets)
    alternatives = tuple(
        Alternative(edges.format_condition(key), None, distinct[key]) for key in distinct
    )
    return Estimate(estimates[0].outcome, estimates[0].policy, alternatives=alternatives)


def average_over_posterior(
    graphs: Sequence[Graph],
    estimates: Sequence[Estimate],
    weights: Sequence[float],
    targets: VariableSet,
) -> Estimate:
    """Return the posterior mean, with significantly different estimates as its alternatives."""
    weights = [weight / sum(weights) for weight in weights]
    weighted = list(zip(estimates, weights, strict=True))
    groups: dict[int, list[tuple[Estimate, float]]] = defaultdict(list)
    labels = []
    for estimate, weight in weighted:
        matches = (label for label in groups if _are_compatible(groups[label][0][0], estimate))
        labels.append(next(matches, len(groups)))
        groups[labels[-1]].append((estimate, weight))
    average = _compute_mixture(weighted)
    probabilities = {label: sum(weight for _, weight in group) for label, group in groups.items()}
    ranked = sorted(groups, key=lambda label: -probabilities[label])[:_MAX_ALTERNATIVE_COUNT]
    listed = [label for label in ranked if probabilities[label] >= _MIN_ALTERNATIVE_PROBABILITY]
    if len(listed) < 2:
        return average
    cases = [case for case in zip(graphs, labels, weights, strict=True) if case[1] in listed]
    listed_graphs, listed_labels, listed_weights = zip(*cases, strict=True)
    edges = DiscriminatingEdges(listed_graphs, listed_labels, listed_weights, targets)
    alternatives = tuple(
        Alternative(
            edges.format_condition(label, _MAX_CONDITION_COUNT),
            probabilities[label],
            _compute_mixture(groups[label]),
        )
        for label in listed
    )
    return replace(average, alternatives=alternatives, sensitivity=None)


def _are_compatible(a: Estimate, b: Estimate) -> bool:
    if a.value is None or b.value is None:
        return a.summary == b.summary
    return abs(a.value - b.value) <= 2 * math.hypot(a.error or 0, b.error or 0)


def _compute_mixture(weighted: Sequence[tuple[Estimate, float]]) -> Estimate:
    estimates = [estimate for estimate, _ in weighted if estimate.value is not None]
    weights = [weight for estimate, weight in weighted if estimate.value is not None]
    if sum(weights) < (1 - _MAX_UNESTIMATED_PROBABILITY) * sum(weight for _, weight in weighted):
        return next(estimate for estimate, _ in weighted if estimate.value is None)
    first = estimates[0]
    if all((e.value, e.error) == (first.value, first.error) for e in estimates):
        return first
    values, errors, intervals = (
        np.array([getattr(estimate, name) for estimate in estimates])
        for name in ("value", "error", "interval")
    )
    mean = float(np.average(values, weights=weights))
    low, high = -math.inf, math.inf
    if np.isfinite(margins := np.abs(intervals.T - values).max(axis=0)).all():
        low, high = compute_mixture_interval(values, margins, weights)
    overlap = sum((estimate.overlap for estimate in estimates), Overlap())
    return replace(
        first,
        value=mean,
        error=math.sqrt(np.average(errors**2 + (values - mean) ** 2, weights=weights)),
        interval=(max(low, float(intervals.min())), min(high, float(intervals.max()))),
        method="averaging over the probable graphs",
        rows=max(estimate.rows for estimate in estimates),
        dropped=max(estimate.dropped for estimate in estimates),
        overlap=replace(overlap, remarks=first.overlap.remarks),
    )
