import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import dolab
from dolab import Graph, Policy, Shift
from dolab.checks.hypotheses import CandidateGraph, list_hypotheses
from dolab.checks.tester import IndependenceTester
from dolab.data.regimes import Regime
from dolab.models.generators import erdos_renyi
from dolab.models.mechanisms import Additive, Categorical, Linear
from dolab.models.model import Model
from dolab.models.specifications import generate_experiments, generate_model
from tests.support.weak_edges import run_check_replicate
from tests.truth import build_linear_model

CHAIN = build_linear_model("p -> q -> r -> s")


def check_text(text, study, **options):
    return dolab.check(Graph.parse(text), study, **options)


def list_violated_pairs(result):
    return [
        {violation.variable, violation.other or violation.regime} for violation in result.violations
    ]


def test_true_graph_passes_and_missing_edge_is_reported():
    samples = [CHAIN.sample(300, seed=seed) for seed in range(200)]
    assert 2 <= sum(dolab.check(CHAIN.graph, rows, repairs=0).rejected for rows in samples) <= 14
    for rows in samples[:30]:
        assert {"q", "r"} in list_violated_pairs(check_text("p -> q; r -> s", rows, repairs=0))


def test_only_invariant_regimes_are_pooled():
    model = build_linear_model("p -> q -> s; p -> r -> s")
    experiments = [{"p": norm(2, 0.5), "s": norm(2, 0.5)}, {"q": 2.0}, {"r": Shift(2)}]
    studies = [dolab.simulate(model, 600, experiments, 150, seed) for seed in range(60)]
    assert sum(dolab.check(model.graph, study, repairs=0).rejected for study in studies) <= 6
    pooled = studies[0].to_frame().drop(columns="regime").sample(frac=1, random_state=0)
    assert dolab.check(model.graph, pooled).rejected


@pytest.mark.parametrize("family", ["linear", "nonlinear", "categorical"])
def test_random_systems_with_a_weak_edge(family):
    false_positive_count, _, detection_count, _ = np.sum(
        [run_check_replicate(family, seed) for seed in range(10)], axis=0
    )
    assert false_positive_count <= 1
    assert detection_count >= 9


def test_repaired_graph_has_no_violation():
    study = dolab.simulate(CHAIN, 600, [{"q": norm(2, 0.5)}])
    result = check_text("p -> q; r -> s", study)
    assert list_violated_pairs(result)[0] == {"q", "r"}
    assert [(repair.change, repair.left) for repair in result.repairs] == [("add q -> r", 0)]
    assert result.repairs[-1].graph == CHAIN.graph
    assert json.loads(result.to_json())["violations"][0]["effect"] == result.violations[0].effect
    assert len(result.to_frame()) == len(result.findings)


def test_two_missing_edges_get_two_repairs_with_alternatives():
    rows = build_linear_model("a -> b; c -> d").sample(500)
    first, second = check_text("a; b; c; d", rows).repairs
    assert (first.left, second.left, len(second.alternatives)) == (1, 0, 2)


def test_false_collider_is_repaired_by_reversal():
    (repair,) = check_text("p -> q <- r", CHAIN.sample(500)).repairs
    assert "reverse r -> q" in (repair.change, *repair.alternatives)


def test_intervention_distinguishes_equivalent_graphs():
    study = dolab.simulate(CHAIN, 600, [{"q": Shift(2)}])
    assert check_text("p <- q -> r -> s", study).rejected
    assert check_text("p -- q -- r -- s", study).status == "passed"
    assert check_text("p -- q; r -- s", study).rejected


@pytest.mark.parametrize("action", [Shift(1), Shift(scale=2)])
def test_undeclared_target_is_attributed_to_its_regime_only(action):
    experiments = {"off_target": {"p": Shift(1), "r": action}, "on_target": {"q": Shift(1)}}
    frame = dolab.simulate(CHAIN, 600, experiments, 300).to_frame()
    regimes = [
        Regime("baseline"),
        Regime("off_target", "soft", ("p",)),
        Regime("on_target", "soft", ("q",)),
    ]
    result = dolab.check(CHAIN.graph, dolab.Study(frame, regimes))
    assert [pair for pair in list_violated_pairs(result) if not pair <= set("pqrs")] == [
        {"r", "off_target"}
    ]
    assert "count r among what the regime 'off_target' changes" in str(result)


def test_soft_regime_declared_hard_is_detected():
    frame = dolab.simulate(CHAIN, 300, {"shift": {"q": Shift(1)}}, 200).to_frame()
    study = dolab.Study(frame, [Regime("baseline"), Regime("shift", "hard", ("q",))])
    result = dolab.check(CHAIN.graph, study)
    assert (list_violated_pairs(result), result.violations[0].within) == ([{"p", "q"}], "shift")
    assert "call the regime 'shift' soft" in str(result)


def test_policy_may_connect_separated_variables():
    model = build_linear_model("a -> b; c -> d")
    study = dolab.simulate(model, 500, [{"c": Policy("b", lambda rows: norm(2 * rows.b))}], 500)
    assert dolab.check(model.graph, study).status == "passed"
    assert "policy reads" in str(check_text("a; c -> d", study))


def test_unknown_regimes_are_tested_within_and_never_compared():
    rows = [
        CHAIN.sample(100, dict.fromkeys("pqrs", Shift(k)), k).assign(regime=k) for k in range(4)
    ]
    study = dolab.Study(pd.concat(rows))
    assert dolab.check(CHAIN.graph, study).status == "passed"
    assert list_violated_pairs(check_text("p -> q; r -> s", study))[0] == {"q", "r"}


@pytest.mark.parametrize("cause", ["b <-> c", "b <- u -> c; u [latent]"])
def test_latent_confounders(cause):
    model = build_linear_model("a -> b <- u -> c <- d; u [latent]")
    study = dolab.simulate(model, 1000, [{"b": norm(2)}], 300)
    assert check_text(f"a -> b; d -> c; {cause}", study).status == "passed"
    (repair,) = check_text("a -> b -> c <- d", study).repairs
    assert (repair.change, repair.left) == ("replace b -> c by b <-> c", 0)


def test_undirected_edge_at_a_latent_node():
    rows = CHAIN.sample(500).drop(columns="q")
    assert check_text("p -- q -- r -- s; q [latent]", rows).status == "passed"
    assert list_violated_pairs(check_text("p -- q -- r; s; q [latent]", rows))[0] == {"r", "s"}


def test_learn_result_is_accepted_as_the_graph():
    study = dolab.simulate(CHAIN, 500, [{"p": norm(2)}])
    result = dolab.check(SimpleNamespace(graph=CHAIN.graph.essential(), study=study), study)
    assert result.status == "passed"
    assert "learned from these rows" in str(result)


def test_missing_values_extreme_scales_and_categories():
    lot = Categorical("ABC", [0.3, 0.4, 0.3])
    shifted = Additive({"lot": {"A": 0, "B": 2, "C": 0}})
    model = Model({"lot": lot, "p": shifted, "q": Linear({"p": 0.8}), "r": Linear({"q": 0.8})})
    rows = model.sample(800).assign(p=lambda d: d.p * 1e200, q=lambda d: d.q + 1e9)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    assert dolab.check(model.graph, rows).status == "passed"
    assert check_text("r -> q -> p -> lot", rows).status == "passed"
    assert list_violated_pairs(check_text("lot; p -> q -> r", rows))[0] == {"lot", "p"}


def test_nothing_to_test_and_too_few_rows_are_not_a_pass():
    assert check_text("p -> q", CHAIN.sample(500)).status == "nothing to test"
    for row_count in 4, 25:
        result = dolab.check(CHAIN.graph, CHAIN.sample(row_count))
        assert (result.status, result.rejected) == ("too few rows", False)
        assert str(result).startswith("Too few rows")


def test_a_regime_of_one_row_is_counted_as_untested():
    result = dolab.check(CHAIN.graph, dolab.simulate(CHAIN, 300, [{"p": 1.0}], 1))
    assert (result.status, result.untested) == ("passed", 3)


def test_a_misspelt_node_is_named_with_a_suggestion():
    rows = build_linear_model("dose -> Yield").sample(50)
    with pytest.raises(dolab.DolabError, match=r"'Dose'.*Did you mean 'dose'"):
        check_text("Dose -> Yield", rows)


@pytest.mark.parametrize("method", ["auto", "linear"])
@pytest.mark.parametrize("family", ["nonlinear", "categorical"])
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_screening_keeps_effects_and_bounds_p_values(family, method, missing_fraction):
    rng = np.random.default_rng(0)
    model = generate_model(erdos_renyi(10, 2, rng), family, 0, rng)
    study = dolab.simulate(model, 500, generate_experiments(model, 4, rng), 100, rng)
    frame = study.to_frame()
    for name in study.variables[::2]:
        frame[name] = frame[name].mask(rng.random(len(frame)) < missing_fraction)
    study = dolab.Study(frame, study.regimes)
    hypotheses = list_hypotheses(CandidateGraph(model.graph), study)
    exact = IndependenceTester(study, method).run_tests(hypotheses)
    screened = IndependenceTester(study, method, study.variables).run_tests(hypotheses, 1e-9)
    for bound, result in zip(screened, exact, strict=True):
        assert bound.rows == result.rows
        assert bound.p_value <= result.p_value + 1e-4
        if bound.p_value > 0.99:  # no component is small enough for the sandwich
            assert bound[:2] == pytest.approx(result[:2], abs=1e-3)


def test_feedback_loop_is_tested_by_sigma_separation():
    """x -> a <=> b <- y, and b -> z. Without b -> a, a would be independent of y."""
    x, y, noise_a, noise_b, noise_z = np.random.default_rng(0).normal(size=(5, 2000))
    is_shifted = np.arange(2000) < 500
    a, b = np.linalg.solve([[1, -0.5], [-0.5, 1]], [x + noise_a, y + noise_b + is_shifted])
    frame = pd.DataFrame({"x": x, "y": y, "a": a, "b": b, "z": b + noise_z})
    frame["regime"] = np.where(is_shifted, "shift", "baseline")
    study = dolab.Study(frame, [Regime("baseline"), Regime("shift", "soft", ("b",))])

    def check_with_loop(text):
        result = SimpleNamespace(graph=Graph.parse(text), feedback_loops=[("a", "b")])
        return dolab.check(result, study)

    assert check_text("x -> a -> b <- y; b -> z", study).rejected
    result = check_with_loop("x -> a -> b <- y; b -> z")
    assert (result.status, "sigma-separation" in str(result)) == ("passed", True)
    assert check_with_loop("x -> a -> b <- y; z").repairs[0].change == "add b -> z"
