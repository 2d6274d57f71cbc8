"""`learn`: evidence, calibrated probabilities, and a joint posterior that agrees with them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dolab.core.arrays import IntArray
from dolab.core.errors import DolabError, validate_count
from dolab.core.memory import validate_memory
from dolab.core.stopping import (
    apply_timeout,
    raise_if_cancelled,
    suppress_cancellation,
)
from dolab.core.workers import WorkerPool
from dolab.data.collinearity import validate_no_collinearity
from dolab.data.study import Study, as_study
from dolab.discovery.bayesian.map_estimate import MapEstimate, search_dag
from dolab.discovery.bayesian.sampling.marginals import Method, ScorePosterior, validate_method
from dolab.discovery.calibration.classifier import PairProbabilities
from dolab.discovery.configuration import (
    DEFAULT_MAX_CELL_COUNT,
    EVIDENCE_SEED,
)
from dolab.discovery.constraints import Constraints, build_constraints, list_roots
from dolab.discovery.coupling import sample_coupled_dags
from dolab.discovery.graph_estimate import GraphEstimate
from dolab.discovery.passes import run_passes
from dolab.discovery.posterior import Family, Posterior, collect_families, orient_confounded_pairs
from dolab.discovery.preprocessing.prepared import PreparedData, prepare_data
from dolab.discovery.results.result import LearnResult
from dolab.discovery.results.summary import summarize_posterior
from dolab.discovery.search.constrained import warn_of_conflicts
from dolab.graphs.knowledge import Knowledge
from dolab.graphs.mixed_graph import MixedGraph

_MIN_ROWS_PER_REGIME = 3
_ROW_COPY_COUNT, _MATRIX_COUNT = 9, 90  # arrays of doubles of each shape, at the peak of memory
_SAMPLE_COUNT_RANGE, _SAMPLED_FAMILY_COUNT = (200, 2000), 200_000


def learn(
    study: Study | pd.DataFrame,
    seed: int = 0,
    workers: int | None = None,
    knowledge: Knowledge | None = None,
    method: Method = "auto",
    start: LearnResult | None = None,
    time_limit: float | None = None,
    max_rows: int | None = None,
) -> LearnResult:
    """Learn the causal graph, with the probability and the evidence of each edge.

    Parameters
    ----------
    study
        The observations and experiments.
    seed
        Seeds the sampled graphs, and the choice of rows beyond `max_rows`.
    workers
        The number of threads, by default one per core. It never changes the result.
    knowledge
        Edges, tiers and roots to obey. A warning names those with which the data conflict.
    method
        How the Bayesian model sums over DAGs: "exact" (up to 16 variables), "sampler", or "auto".
    start
        An earlier result on the same variables, from whose causal order the search starts.
    time_limit
        Seconds after which the searches stop, as they do on Ctrl-C. The result then says so.
    max_rows
        A larger study is sampled. The default is as many rows as make 25 million cells.

    Returns
    -------
    LearnResult

    Raises
    ------
    DolabError
        If an argument is invalid, columns are exactly dependent, the study does not fit in memory,
        or the calibration model is missing or does not match the statistics.
    """
    validate_count("seed", seed, 0)
    study = as_study(study).pool_runs()
    validate_method(method, len(study.variables))
    if start is not None and start.variables != study.variables:
        raise DolabError(
            "The result to start from must have the same variables, in the same order."
        )
    constraints, max_rows = build_constraints(study, knowledge), get_max_row_count(study, max_rows)
    with apply_timeout(time_limit) as run, WorkerPool(workers) as pool:
        sample = sample_rows(study, max_rows, seed)
        canonical_data, order = prepare_data(sample)  # its variable i is order[i] of `study`
        indices = np.argsort(order)
        data = canonical_data.select_variables(indices)
        _validate_columns(sample, data)
        initial_order = indices[start.posterior.estimate.order] if start else None
        inference = run_passes(
            canonical_data, constraints.permute(order), pool, method, initial_order
        )
        if knowledge:
            with suppress_cancellation():
                _check_knowledge(sample, inference.first.map_estimate, order, constraints, pool)
    roots = list_roots(study, constraints.required)
    probabilities = _restrict_to_roots(inference.probabilities.permute(indices), roots)
    proposal = inference.first.posterior.permute(indices)
    estimate = GraphEstimate(
        probabilities.edge, probabilities.adjacency, order[inference.first.map_estimate.order]
    )
    has_factors = (probabilities.factor_child > 0.5).any() and inference.factors.size
    factors = inference.factors if has_factors else inference.factors[:, :0]
    families, models = _sample_models(data, proposal, probabilities, estimate.order, seed)
    posterior = Posterior(sample, data, probabilities, estimate, families, models, factors)
    return LearnResult(
        study=study,
        posterior=posterior,
        summary_graph=summarize_posterior(posterior, constraints, proposal.edge_probability),
        constraints=constraints,
        sampling_error=proposal.sampling_error,
        seed=seed,
        stopped=run.stop_message,
        max_rows=max_rows,
        factor_inputs=(inference.estimate, inference.first.is_target) if has_factors else None,
    )


def as_learn_result(source: LearnResult | Study | pd.DataFrame, seed: int) -> LearnResult:
    return source if isinstance(source, LearnResult) else learn(source, seed)


def get_max_row_count(study: Study, max_rows: int | None) -> int:
    """Return `max_rows`, or its default."""
    min_row_count = _MIN_ROWS_PER_REGIME * len(study.regimes)
    if max_rows is None:
        return max(DEFAULT_MAX_CELL_COUNT // len(study.variables), min_row_count)
    validate_count("max_rows", max_rows, min_row_count)
    return max_rows


def sample_rows(study: Study, max_rows: int | None, seed: int) -> Study:
    """Return the rows that `learn` uses."""
    count, regime_count = len(study.variables), len(study.regimes)
    max_rows = get_max_row_count(study, max_rows)
    row_count = min(len(study), max_rows)
    cell_count = _ROW_COPY_COUNT * row_count * (count + regime_count / 4)
    validate_memory(
        8 * (cell_count + _MATRIX_COUNT * count**2 + 14 * (count + regime_count) ** 2),
        f"Learning from {row_count:,} rows of {count:,} variables in {regime_count:,} regimes",
        "Choose fewer variables, or a lower --max-rows (max_rows= in Python).",
    )
    return study.sample(max_rows, seed)


def _validate_columns(study: Study, data: PreparedData) -> None:
    """Test for collinearity on the study's own scales, where a total is a sum."""
    is_complete = ~data.imputation_mask.any(axis=1)
    if is_complete.sum() < 10 or data.is_categorical:  # rare levels may coincide by chance
        return
    columns = np.array(
        [
            transform.inverse_transform(column[is_complete])
            for transform, column in zip(data.transforms, data.values.T, strict=True)
        ]
    )
    if (ranges := np.ptp(columns, axis=1, keepdims=True)).all():
        columns /= ranges
        validate_no_collinearity(study, np.atleast_2d(np.corrcoef(columns)), int(is_complete.sum()))


def _check_knowledge(
    study: Study, estimate: MapEstimate, order: IntArray, constraints: Constraints, pool: WorkerPool
) -> None:
    """Search once more without the knowledge, and warn if a DAG that violates it is far better."""
    free = search_dag(estimate.score, build_constraints(study, None).permute(order), 3, pool)
    raise_if_cancelled()  # an unfinished search says nothing about the knowledge
    margin = estimate.compute_total_score() - free.compute_total_score()
    if margin > estimate.score.parent_penalty / 2:
        essential = free.compute_essential_graph()
        directed, undirected = (
            [(int(order[a]), int(order[b])) for a, b in edges]
            for edges in (essential.list_directed_edges(), essential.list_undirected_edges())
        )
        warn_of_conflicts(study, MixedGraph(len(order), directed, undirected), constraints, margin)


def _restrict_to_roots(probabilities: PairProbabilities, roots: list[int]) -> PairProbabilities:
    """Nothing causes or confounds the variables `roots`, which the experimenter determined."""
    is_free = ~np.isin(np.arange(len(probabilities.edge)), roots)
    return replace(
        probabilities,
        ancestor=probabilities.ancestor * is_free,
        confounded=probabilities.confounded * np.outer(is_free, is_free),
        factor_child=probabilities.factor_child * is_free,
    )


def _sample_models(
    data: PreparedData,
    proposal: ScorePosterior,
    probabilities: PairProbabilities,
    order: IntArray,
    seed: int,
) -> tuple[list[Family], IntArray]:
    rng, count = np.random.default_rng([seed, EVIDENCE_SEED]), data.variable_count
    sample_count = int(np.clip(_SAMPLED_FAMILY_COUNT // count, *_SAMPLE_COUNT_RANGE))
    edges, edge_samples = sample_coupled_dags(proposal, probabilities, sample_count, rng)
    pairs = orient_confounded_pairs(data, probabilities, order)
    pair_samples = rng.random((sample_count, len(pairs))) < probabilities.confounded[*pairs.T]
    is_confounder = np.arange(len(edges) + len(pairs)) >= len(edges)
    return collect_families(
        count, np.vstack([edges, pairs]), is_confounder, np.hstack([edge_samples, pair_samples])
    )
