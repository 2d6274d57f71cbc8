import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dolab
from dolab import Graph, estimate
from dolab.models.mechanisms import Linear
from dolab.models.model import Model
from tests.support.estimation import is_close
from tests.truth import build_linear_model


def test_regime_with_off_target_effect_is_not_pooled(monkeypatch):
    study = dolab.simulate(
        build_linear_model("p -> q"), 500, {"off_target": {"p": stats.norm(1)}}, 200
    )
    result = dolab.learn(study)
    assert estimate(result, study, "q", {"p": 1})[0].rows == 700
    findings = pd.DataFrame(
        {"regime": ["off_target"], "variable": ["q"], "finding": ["off target"]}
    )
    monkeypatch.setattr(type(result), "targets", property(lambda _: findings))
    assert estimate(result, study, "q", {"p": 1})[0].rows == 500


def test_equivalence_class_gives_alternatives():
    effect = estimate("p -- q", build_linear_model("p -> q").sample(5000), "q", {"p": 1}, {"p": 0})
    assert effect.value is None
    answers = {when: result.value for when, _, result in effect[0].alternatives}
    assert answers == pytest.approx({"p -> q": 0.8, "q -> p": 0}, abs=0.05)


def test_irrelevant_undirected_edges_are_not_enumerated():
    pairs = [(f"A{number}", f"B{number}") for number in range(15)]  # 32,768 extensions
    truth = Graph([*pairs, *((b, "Y") for _, b in pairs), ("X", "Y"), ("X", "W")])
    model = Model({n: Linear(dict.fromkeys(truth.parents(n), 0.5)) for n in truth.nodes})
    study = dolab.simulate(model, 3000, [{"A0": stats.norm(0, 1)}], 300)
    assert is_close(estimate(truth.essential([{"A0"}]), study, "Y", "X = 1", "X = 0"), 0.5)


def test_posterior_is_averaged(monkeypatch):
    study = dolab.Study(build_linear_model("p -> q; r").sample(5000))
    texts = {"p -> q; r": 0.5, "q -> p; r": 0.3, "p -> q; r -> q": 0.2}
    samples = [(Graph.parse(text), probability) for text, probability in texts.items()]
    result = dolab.learn(study)
    monkeypatch.setattr(type(result), "graph_samples", lambda _: samples)
    effect = estimate(result, study, "q", {"p": 1}, {"p": 0})
    assert effect.value == pytest.approx(0.7 * 0.8, abs=0.03)
    assert effect.interval == pytest.approx((0, 0.8), abs=0.06)
    assert {when: probability for when, probability, _ in effect[0].alternatives} == pytest.approx(
        {"p -> q": 0.7, "q -> p": 0.3}
    )


def test_learn_result_is_accepted_as_the_graph():
    model = build_linear_model("p -> q -> r")
    for experiments, expected in ([], None), ([{"p": stats.norm(1, 1)}], 0.64):
        study = dolab.simulate(model, 2000, experiments, 500)
        effect = estimate(dolab.learn(study), study, "r", {"p": 1}, {"p": 0})
        if expected:
            assert is_close(effect, expected)
        else:
            answers = sorted(result.value for *_, result in effect[0].alternatives)
            assert answers == pytest.approx([0, 0.64], abs=0.1)


def test_absent_edge_is_not_a_proven_zero(monkeypatch):
    study = dolab.Study(build_linear_model("p; q").sample(500))
    result = dolab.learn(study)
    monkeypatch.setattr(type(result), "graph_samples", lambda _: [(Graph.parse("p; q"), 1.0)])
    expected = estimate("p -> q", study, "q", {"p": 1}, {"p": 0}).interval
    assert estimate(result, study, "q", {"p": 1}, {"p": 0}).interval == expected


@pytest.mark.parametrize("probability", [0, 0.1])
def test_learned_opposite_direction_is_not_a_proven_zero(monkeypatch, probability):
    study = dolab.Study(build_linear_model("q -> p").sample(500))
    result = dolab.learn(study)
    monkeypatch.setattr(type(result), "graph_samples", lambda _: [(Graph.parse("q -> p"), 1.0)])
    np.copyto(result.posterior.probabilities.ancestor, probability)
    opposite = estimate("p -> q", study, "q", {"p": 1}, {"p": 0})
    margin = opposite.interval[1] - opposite.value
    effect = estimate(result, study, "q", {"p": 1}, {"p": 0})
    assert effect.value == pytest.approx(probability * opposite.value)
    high = opposite.value if probability else margin
    assert effect.interval[0] == pytest.approx(-margin, rel=0.05)
    assert high - 1e-9 <= effect.interval[1] <= high + margin * bool(probability) + 1e-9


def test_knowledge_proves_a_zero():
    study = dolab.Study(build_linear_model("q -> p").sample(500))
    result = dolab.learn(study, knowledge=dolab.Knowledge(roots=["q"]))
    assert estimate(result, study, "q", {"p": 1}, {"p": 0}).interval == (0, 0)
