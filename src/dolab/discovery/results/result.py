"""The result of `learn`."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray
from dolab.core.formatting import format_count, format_list
from dolab.core.results import Result
from dolab.data.study import Study
from dolab.data.total_effects import compute_total_effects
from dolab.discovery.bayesian.additive.basis import MAX_SPLINE_COUNT
from dolab.discovery.bayesian.additive.terms import get_max_spline_count
from dolab.discovery.constraints import Constraints
from dolab.discovery.contrasts import RegimeContrasts, compare_regimes
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.posterior import Posterior
from dolab.discovery.results import tables
from dolab.discovery.results.explanations import EdgeExplainer
from dolab.discovery.results.summary import SummaryGraph
from dolab.drawing.svg import render_graph_svg
from dolab.graphs.feedback import add_feedback_edges
from dolab.graphs.graph import Graph
from dolab.graphs.latent_factor import add_latent_factor

_TARGET_NOTES = {
    "learned": "Targets found",
    "off target": "Changed without being a target",
    "declared, but did not move": "Targets that did not clearly move",
}


@dataclass(frozen=True, repr=False, eq=False)
class LearnResult(Result):
    """What `learn` found. It serves as a graph, and as a study in `suggest` and `report`.

    Attributes
    ----------
    study
        The study that was given.
    sampling_error
        The largest Monte Carlo standard error in the Bayesian model's posterior; None if exact.
    stopped
        Why the run ended early, if it did.
    max_rows, factor_inputs
        What a result file stores in place of the sampled rows and of the draws of latent factors:
        the limit in force, and the arguments of `compute_factor_statistics` after the data.
    """

    study: Study
    posterior: Posterior
    summary_graph: SummaryGraph
    constraints: Constraints
    sampling_error: float | None
    seed: int
    stopped: str | None
    max_rows: int | None = None
    factor_inputs: tuple[GraphEstimate, BoolArray] | None = None

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables."""
        return self.study.variables

    @cached_property
    def graph(self) -> Graph:
        """The edges that are more likely than not, except `feedback_edges`. It is acyclic."""
        names = self.variables
        confounded = [(names[a], names[b]) for a, b in self.summary_graph.confounded_pairs]
        return Graph.from_mixed_graph(self.summary_graph.pattern, names, bidirected=confounded)

    @cached_property
    def followers(self) -> tuple[str, ...]:
        """The children of pervasive latent factors, which `graph` leaves out."""
        is_child = self.posterior.probabilities.factor_child > 0.5
        return self.graph.get_names(np.flatnonzero(is_child).tolist()) if is_child.sum() > 1 else ()

    @cached_property
    def whole_graph(self) -> Graph:
        """`graph`, with one latent node for those factors. It keeps the feedback edges aside."""
        names = self.variables
        feedback = [(names[a], names[b]) for a, b in self.summary_graph.feedback_edges]
        return add_feedback_edges(add_latent_factor(self.graph, self.followers), feedback)

    @cached_property
    def edges(self) -> pd.DataFrame:
        """Each edge with its probability, effect and evidence."""
        return tables.build_edge_table(self.posterior, self.summary_graph, self._explainer)

    @cached_property
    def feedback_edges(self) -> pd.DataFrame:
        """The likely edges that close a cycle and so are not in `graph`, with the same columns."""
        return tables.build_feedback_table(self.posterior, self.summary_graph, self._explainer)

    @cached_property
    def feedback_loops(self) -> tuple[tuple[str, ...], ...]:
        """The sets of variables that all cause each other through likely edges."""
        return tuple(map(self.graph.get_names, self.summary_graph.feedback_components))

    @cached_property
    def probability(self) -> pd.DataFrame:
        """`.loc[a, b]` is the probability of a -> b. Under feedback both directions can be high."""
        return self._label_matrix(self.posterior.edge_probability)

    @cached_property
    def hidden_probability(self) -> pd.DataFrame:
        """`.loc[a, b]` is the probability of a <-> b; 0 where no experiment could show it."""
        return self._label_matrix(self.posterior.probabilities.confounded)

    @cached_property
    def ancestor_probability(self) -> pd.DataFrame:
        """`.loc[a, b]` is the probability that a causes b, directly or not."""
        return self._label_matrix(self.posterior.probabilities.ancestor)

    @cached_property
    def mechanisms(self) -> pd.DataFrame:
        """The scale and the form of mechanism of each variable."""
        return tables.build_mechanism_table(self.posterior)

    @cached_property
    def targets(self) -> pd.DataFrame:
        """What each regime changed directly: declared, learned or off target."""
        return tables.build_target_table(self.posterior, self.contrasts)

    @cached_property
    def total_effects(self) -> pd.DataFrame:
        """Each experiment's `change` of each variable, with `standard_error` and `q_value`.

        Raises `DolabError` if the study has no observational regime.
        """
        return compute_total_effects(
            self.posterior.study if self.study.rows.is_lazy else self.study
        )

    @cached_property
    def contrasts(self) -> RegimeContrasts:
        """Each regime's comparison with the baseline."""
        return compare_regimes(self.posterior.data)

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the probabilities rest on, in sentences."""
        form = "a table" if self.posterior.data.is_categorical else "a sum of smooth functions"
        return (
            "The system resembles some of the simulated ones on which the probabilities were "
            "calibrated. They include feedback, hidden causes, drift and measurement error.",
            "A hidden cause of two variables is reported only where an experiment on one of them "
            "shows it, or where it moves most variables.",
            f"For the effects, each variable is {form} of its causes.",
        )

    @property
    def notes(self) -> list[str]:
        """What a reader should know beyond the edges, in sentences."""
        targets, mechanisms, notes = self.targets, self.mechanisms, []
        if self.stopped:
            notes.append(f"{self.stopped} Its probabilities are rough, and may be far too sure.")
        notes += self.study.screen.notes if self.study.screen else ()
        notes += self._describe_approximations()
        notes += self.study.dependence.notes
        notes += self._describe_feedback()
        if self.followers:
            notes.append(
                f"A hidden factor, such as size or depth, moves {len(self.followers):,} of the "
                f"{len(self.study.variables):,} variables. The edges are those beyond it."
            )
        for finding, opening in _TARGET_NOTES.items():
            if len(rows := targets[targets.finding == finding]):
                notes.append(f"{opening}: {format_list(rows.variable + ' in ' + rows.regime)}.")
        for mask, opening in (
            (mechanisms.drift > 0, "Allowed to drift between regimes"),
            (mechanisms.scale == "logarithm", "Modelled as logarithms"),
            (mechanisms.empty_cells > 0, "Missing values were imputed in"),
            (mechanisms.wild_cells > 0, "Outliers were treated as missing in"),
        ):
            if mask.any():
                notes.append(f"{opening}: {format_list(mechanisms.variable[mask])}.")
        return notes

    def graph_samples(self) -> list[tuple[Graph, float]]:
        """Return the distinct sampled DAGs with their latent confounders.

        Returns
        -------
        list of (Graph, float)
            Each DAG with its fraction of the samples, the likeliest first.
        """
        names, families = self.variables, self.posterior.families
        graphs: Counter[Graph] = Counter()
        for model, count in Counter(map(tuple, self.posterior.models.tolist())).items():
            members = [families[index] for index in model]
            directed = [(names[a], names[f.child]) for f in members for a in f.causes]
            bidirected = [(names[a], names[f.child]) for f in members for a in f.confounded]
            dag = Graph(directed, bidirected=bidirected, nodes=names)
            graphs[add_latent_factor(dag, self.followers)] += count
        return [(graph, count / graphs.total()) for graph, count in graphs.most_common()]

    def summary(self) -> str:
        """Return the number of edges of each kind, as a phrase."""
        graph = self.graph
        parts = [format_count(len(graph.directed), "arrow")]
        if graph.undirected:
            parts.append(f"{format_count(len(graph.undirected), 'edge')} of open direction")
        if graph.bidirected:
            parts.append(
                f"{format_count(len(graph.bidirected), 'pair')} with a hidden common cause"
            )
        if feedback_count := len(self.summary_graph.feedback_edges):
            parts.append(format_count(feedback_count, "feedback edge"))
        return format_list(parts)

    def describe_study(self) -> str:
        """Return the numbers of rows, variables and regimes, as a phrase."""
        return str(self.study)

    def to_dict(self) -> dict[str, Any]:
        frames = {
            "edges": self.edges,
            "feedback_edges": self.feedback_edges,
            "mechanisms": self.mechanisms,
            "targets": self.targets,
        }
        return {
            "graph": self.graph.to_dict(),
            **{
                key: json.loads(frame.to_json(orient="records", double_precision=15))
                for key, frame in frames.items()
            },
            "study": self.study.to_dict(),
            "sampling_error": self.sampling_error,
            "followers": list(self.followers),
            "stopped": self.stopped,
            "notes": self.notes,
            "assumptions": list(self.assumptions),
            "seed": self.seed,
        }

    def __str__(self) -> str:
        edges = self.edges.round({"probability": 2, "adjacency": 2})
        table = edges.to_string(index=False, float_format="{:.3g}".format, na_rep="")
        heading = "\n".join([self.describe_study(), self.summary(), *self.notes])
        return f"{heading}\n\n{table}" if len(edges) else heading

    def _repr_html_(self) -> str:
        table = self.edges.to_html(index=False, float_format="{:.3g}".format)
        return render_graph_svg(self.graph) + table

    @cached_property
    def _explainer(self) -> EdgeExplainer:
        return EdgeExplainer(self.posterior, self.summary_graph, self.contrasts, self.constraints)

    def _describe_feedback(self) -> Iterator[str]:
        names = self.variables
        for component in self.summary_graph.feedback_components:
            edges = (
                f"{names[a]} -> {names[b]}"
                for a, b in self.summary_graph.feedback_edges
                if a in component
            )
            yield (
                f"Feedback: {format_list(names[v] for v in component)} cause each other. To stay "
                f"acyclic, the graph omits {format_list(edges)}."
            )

    def _describe_approximations(self) -> Iterator[str]:
        data = self.posterior.data
        if len(self.posterior.study) < len(self.study):
            yield (
                f"Used {data.row_count:,} of the {len(self.study):,} rows, at most "
                f"{data.regime_sizes.max():,} drawn from each regime. --max-rows (max_rows= in "
                "Python) allows more."
            )
        if not data.is_categorical and (count := get_max_spline_count(data)) < MAX_SPLINE_COUNT / 2:
            yield f"At this size, effects are fitted with {'few' if count else 'no'} spline terms."

    def _label_matrix(self, matrix: FloatArray) -> pd.DataFrame:
        names = list(self.variables)
        return pd.DataFrame(np.array(matrix), index=names, columns=names)
