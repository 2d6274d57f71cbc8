import numpy as np
import pytest

import dolab
from dolab import Graph
from dolab.core.workers import WorkerPool
from dolab.discovery.constraints import build_constraints
from dolab.discovery.search.order.restarts import run_order_search
from dolab.discovery.search.search import build_local_score
from dolab.scores.evaluation import compute_family_scores
from tests.truth import build_linear_model

PARENT_INDEX_RULES = {
    "chain": lambda child, rng: child - 1,
    "deep tree": lambda child, rng: rng.integers(max(child - 3, 0), child),
    "random tree": lambda child, rng: rng.integers(child),
    "hubs": lambda child, rng: (child - 1) // 20 * 20,
}


@pytest.mark.parametrize("shape", PARENT_INDEX_RULES)
@pytest.mark.parametrize(("variable_count", "seed"), [(100, 0), (120, 1)])
@pytest.mark.parametrize("arrow", ["x{0} -> x{1}", "x{1} -> x{0}"])
def test_trees_score_no_worse_than_the_truth_or_ges(shape, variable_count, seed, arrow):
    rng, choose_parent = np.random.default_rng(seed), PARENT_INDEX_RULES[shape]
    edges = [arrow.format(choose_parent(node, rng), node) for node in range(1, variable_count)]
    model = build_linear_model(";".join(edges))
    frame = model.sample(2000, seed=seed).iloc[:, rng.permutation(variable_count)]
    study = dolab.Study(frame / frame.std())
    score = build_local_score(study, "bic", 2)

    def compute_dag_score(graph):
        dag = Graph(graph.extension().directed, nodes=study.variables).to_mixed_graph()
        return compute_family_scores(score, enumerate(dag.parents)).sum()

    expected = min(map(compute_dag_score, [model.graph, dolab.search(study, "ges")]))
    assert compute_dag_score(dolab.search(study)) <= expected + 1e-3


def test_paths_that_wrongly_point_at_each_other_are_reversed(monkeypatch):
    model = build_linear_model(";".join(f"x{index} -> x{index + 1}" for index in range(59)))
    study = dolab.Study(model.sample(2000)[[f"x{index}" for index in range(60)]])
    score = build_local_score(study, "bic", 2)
    monkeypatch.setattr(score, "compute_initial_order", lambda: np.r_[0:30, 59:29:-1])
    parents = run_order_search(score, build_constraints(study, None), 1, 0, WorkerPool(1))
    true_parents = [[], *([index] for index in range(59))]
    actual, expected = (
        compute_family_scores(score, enumerate(dag)).sum() for dag in (parents, true_parents)
    )
    assert actual <= expected + 1e-3
