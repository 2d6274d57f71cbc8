"""The tables of a result: its edges, its mechanisms, and each regime's targets."""

import numpy as np
import pandas as pd

from dolab.core.formatting import format_count
from dolab.discovery.configuration import MIN_LISTED_PROBABILITY
from dolab.discovery.contrasts import RegimeContrasts
from dolab.discovery.posterior import Posterior
from dolab.discovery.preprocessing.transforms import VariableTransform
from dolab.discovery.results.direct_effects import compute_direct_effect
from dolab.discovery.results.explanations import EdgeExplainer
from dolab.discovery.results.summary import SummaryGraph

EDGE_COLUMNS = ["source", "edge", "target", "probability", "adjacency", "effect", "evidence"]

type _EdgeRow = tuple[str, str, str, float, float, float, str]


def build_edge_table(
    posterior: Posterior, summary: SummaryGraph, explainer: EdgeExplainer
) -> pd.DataFrame:
    """Return a row for each edge of the graph, then for each other pair that may be adjacent."""
    probability, adjacency = posterior.edge_probability, posterior.estimate.adjacency
    pattern, names = summary.pattern, posterior.data.variables
    edges = [
        (a, "->", b, explainer.explain_directed_edge(a, b))
        for a, b in pattern.list_directed_edges()
    ]
    edges += [
        (a, "--", b, explainer.explain_undirected_edge(a, b))
        for a, b in pattern.list_undirected_edges()
    ]
    for a, b in np.argwhere(np.triu(adjacency >= MIN_LISTED_PROBABILITY)).tolist():
        tail, head = (a, b) if probability[a, b] >= probability[b, a] else (b, a)
        if not pattern.are_adjacent(a, b):
            is_feedback = (tail, head) in summary.feedback_edges
            reason = (
                "likely, but it closes a cycle" if is_feedback else "possible, but not in the graph"
            )
            edges.append((tail, "?", head, reason))
    rows = [_build_edge_row(posterior, *edge) for edge in edges]
    for a, b in summary.confounded_pairs:
        confounded, reason = (
            posterior.probabilities.confounded[a, b],
            explainer.explain_confounding(a, b),
        )
        rows.append((names[a], "<->", names[b], confounded, confounded, np.nan, reason))
    rows.sort(key=lambda row: (row[1] == "?", row[1] == "<->", -round(row[4], 2)))
    return pd.DataFrame(rows, columns=EDGE_COLUMNS)


def build_feedback_table(
    posterior: Posterior, summary: SummaryGraph, explainer: EdgeExplainer
) -> pd.DataFrame:
    """Return a row, with the columns of the edge table, for each edge that closes a cycle."""
    rows = [
        _build_edge_row(posterior, tail, "->", head, explainer.explain_directed_edge(tail, head))
        for tail, head in summary.feedback_edges
    ]
    return pd.DataFrame(sorted(rows, key=lambda row: -row[3]), columns=EDGE_COLUMNS)


def _build_edge_row(posterior: Posterior, tail: int, kind: str, head: int, reason: str) -> _EdgeRow:
    names, estimate = posterior.data.variables, posterior.estimate
    probability, adjacency = estimate.probability[tail, head], estimate.adjacency[tail, head]
    effect = compute_direct_effect(posterior, tail, head)
    return names[tail], kind, names[head], probability, adjacency, effect, reason


def build_mechanism_table(posterior: Posterior) -> pd.DataFrame:
    """Return a row for each variable: its scale, its likeliest mechanism, and its drift."""
    data, score, rows = posterior.data, posterior.score, []
    missing_counts = data.missing_mask.sum(axis=0)
    outlier_counts = data.imputation_mask.sum(axis=0) - missing_counts
    for variable, (name, transform) in enumerate(zip(data.variables, data.transforms, strict=True)):
        terms = posterior.get_terms(posterior.likely_families[variable][0][0])
        roles = [score.roles[term] for term in terms]
        if data.is_categorical:
            form = "table"
        elif any(len(role.causes) > 1 for role in roles):
            form = "with interactions"
        else:
            form = "curved" if any(role.is_nonlinear for role in roles) else "linear"
        drift = np.sqrt(score.drift_variances[variable])
        counts = int(missing_counts[variable]), int(outlier_counts[variable])
        rows.append((name, _describe_transform(transform), form, drift, *counts))
    return pd.DataFrame(
        rows, columns=["variable", "scale", "mechanism", "drift", "empty_cells", "wild_cells"]
    )


def build_target_table(posterior: Posterior, contrasts: RegimeContrasts) -> pd.DataFrame:
    """Return a row for each declared target, and each other variable that a regime changed."""
    data, shifts, is_moved, rows = (
        posterior.data,
        contrasts.means.shift,
        contrasts.is_significant,
        [],
    )
    probability = np.where(data.is_target.T, 1.0, posterior.shift_probability)
    for regime, variable in np.argwhere(probability > 0.5).tolist():
        if data.is_target[variable, regime]:
            is_plausible = is_moved[regime, variable] or data.is_hard_target[variable].all()
            finding = "declared" if is_plausible else "declared, but did not move"
        else:
            finding = "learned" if data.is_unknown[regime] else "off target"
        names = data.regimes[regime].name, data.variables[variable]
        rows.append((*names, finding, probability[regime, variable], shifts[regime, variable]))
    return pd.DataFrame(rows, columns=["regime", "variable", "finding", "probability", "shift"])


def _describe_transform(transform: VariableTransform) -> str:
    if len(transform.levels):
        return format_count(len(transform.levels), "level")
    if transform.quantiles:
        return "normal scores"
    return "as given" if transform.log_offset is None else "logarithm"
