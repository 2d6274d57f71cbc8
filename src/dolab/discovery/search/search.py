"""`search`: the best-scoring class of graphs."""

from functools import partial

import numpy as np
import pandas as pd

from dolab.core.errors import DolabError, validate_count, validate_names
from dolab.core.stopping import apply_timeout, override_scope, suppress_cancellation
from dolab.core.workers import WorkerPool
from dolab.data.study import Study, as_study
from dolab.discovery.constraints import Constraints, build_constraints
from dolab.discovery.search.equivalence import compute_equivalence_class
from dolab.discovery.search.order.restarts import run_order_search
from dolab.graphs.graph import Graph
from dolab.graphs.knowledge import Knowledge
from dolab.scores.gaussian import GaussianBic
from dolab.scores.local import SCORE_TOLERANCE, LocalScore

DEFAULT_PENALTY = 2.0
DEFAULT_RESTART_COUNT = 20

_MAX_FOREST_MEAN_IN_DEGREE = 1.25
_MIN_FOREST_VARIABLE_COUNT = 16  # with fewer, a restart perturbs most of the order
_GREEDY_METHODS = ("ges", "gies")
_METHODS = ("order", *_GREEDY_METHODS, "exact")
_SCORES = ("bic", "bge", "multinomial", "bdeu")


class BestScoringGraph(Graph):
    """The result of `search`. `stopped` is the reason for an early end, or None."""

    stopped: str | None = None

    def __str__(self) -> str:
        return super().__str__() + (f"  # {self.stopped}" if self.stopped else "")


def search(
    study: Study | pd.DataFrame,
    method: str = "order",
    score: str = "bic",
    penalty: float = DEFAULT_PENALTY,
    restarts: int = DEFAULT_RESTART_COUNT,
    seed: int = 0,
    workers: int | None = None,
    knowledge: Knowledge | None = None,
    start: Graph | None = None,
    max_parents: int | None = None,
    time_limit: float | None = None,
) -> BestScoringGraph:
    """Return the essential graph of the best-scoring DAG found.

    Parameters
    ----------
    study
        The data: a study, or a table with one column per variable.
    method
        "order" (local search over causal orders), "ges", "gies" or "exact".
    score
        "bic", "bge", "multinomial" or "bdeu". "bic" is multinomial if all variables are
        categorical, and linear Gaussian otherwise.
    penalty
        The multiplier of ln(rows) per parameter in -2 log-likelihood; 1 is the textbook BIC.
    restarts
        The number of perturbed restarts of the order search.
    seed
        The random seed of the order search.
    workers
        The number of threads, by default one per core. It does not affect the result.
    knowledge
        Background knowledge that the result must satisfy.
    start
        The graph from which "ges" or "gies" begins. The default has no edges.
    max_parents
        The maximum number of parents of a variable, unless `knowledge` requires more.
    time_limit
        A timeout in seconds, after which the best graph so far is returned, as it is on Ctrl-C.

    Returns
    -------
    Graph
        An edge is undirected if the data and knowledge do not identify its direction. The attribute
        `stopped` gives the reason if the search ended early, and is otherwise None.

    Raises
    ------
    DolabError
        If an option is invalid, `knowledge` is inconsistent, or the data do not suit the score.
    """
    validate_names([method], _METHODS, "method")
    validate_names([score], _SCORES, "score")
    validate_count("restarts", restarts, 0)
    validate_count("seed", seed, 0)
    if start is not None and method not in _GREEDY_METHODS:
        raise DolabError(f"Only the methods 'ges' and 'gies' take a start, not {method!r}.")
    study = as_study(study, accepts_covariance=True)
    with apply_timeout(time_limit) as run_state, WorkerPool(workers) as pool:
        constraints = build_constraints(study, knowledge)
        local_score = build_local_score(study, score, penalty, max_parents, pool)
        refine_dag = None
        if method == "order":
            run_search = partial(
                run_order_search, local_score, restart_count=restarts, seed=seed, workers=pool
            )
        elif method == "exact":
            run_search = partial(_run_exact_search_with_fallback, local_score, seed, pool)
        else:
            from dolab.discovery.search.greedy.phases import (
                run_greedy_search,
                run_greedy_search_from_dag,
            )

            turning = method == "gies"
            run_search = partial(run_greedy_search, study, local_score, turning, start)
            refine_dag = partial(
                run_greedy_search_from_dag, study, local_score, turning, constraints
            )
        if knowledge:
            from dolab.discovery.search.constrained import run_constrained_search

            parents = run_constrained_search(
                study, local_score, constraints, run_search, refine_dag
            )
        else:
            parents = run_search(constraints)
            if method == "order" and restarts and not run_state.is_truncated:
                parents = _compare_with_greedy_search(parents, study, local_score, constraints)
    essential, _ = compute_equivalence_class(parents, study, local_score, constraints)
    graph = BestScoringGraph.from_mixed_graph(essential, study.variables)
    graph.stopped = run_state.stop_message
    return graph


def _compare_with_greedy_search(
    parents: list[list[int]], study: Study, score: LocalScore, constraints: Constraints
) -> list[list[int]]:
    """Return `parents` or, if they are nearly a forest and GES scores better, the result of GES.

    In a forest, one edge can require a whole subtree to be re-rooted. That is a single step for
    GES, which is fast on such graphs.
    """
    is_sparse = sum(map(len, parents)) <= _MAX_FOREST_MEAN_IN_DEGREE * len(parents)
    if not is_sparse or len(parents) < _MIN_FOREST_VARIABLE_COUNT:
        return parents
    from dolab.discovery.search.greedy.phases import run_greedy_search
    from dolab.scores.evaluation import compute_family_scores

    greedy = run_greedy_search(study, score, False, None, constraints)
    total, greedy_total = (
        compute_family_scores(score, enumerate(dag)).sum() for dag in (parents, greedy)
    )
    return greedy if greedy_total < total - SCORE_TOLERANCE else parents


def _run_exact_search_with_fallback(
    score: LocalScore, seed: int, workers: WorkerPool, constraints: Constraints
) -> list[list[int]]:
    """An interrupted exact search has no result, so fall back on the fast order search."""
    from dolab.discovery.search.exact import run_exact_search

    with suppress_cancellation():
        return run_exact_search(score, constraints, workers)
    with override_scope(run=None):
        return run_order_search(score, constraints, DEFAULT_RESTART_COUNT, seed, workers)


def build_local_score(
    study: Study,
    name: str,
    penalty: float,
    max_parents: int | None = None,
    workers: WorkerPool | None = None,
) -> LocalScore:
    """Return the score called `name`. "bic" is multinomial if every variable is categorical."""
    score: LocalScore
    if name == "bic" and len(study.levels) < len(study.variables):
        score = GaussianBic(study, penalty, workers)
    elif name == "bge":
        from dolab.scores.bge import Bge

        score = Bge(study, penalty, workers)
    else:
        from dolab.scores.multinomial import Bdeu, MultinomialBic

        score = (Bdeu if name == "bdeu" else MultinomialBic)(study, penalty)
    if max_parents is not None:
        validate_count("max_parents", max_parents, 0)
        score.max_parents = np.minimum(
            score.max_parents, min(max_parents, len(score.source_variable))
        )
    return score
