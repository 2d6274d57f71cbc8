import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import dolab
from dolab import Graph, Knowledge, Shift
from dolab.core.errors import DolabWarning
from dolab.models.generators import erdos_renyi, random_categorical, random_linear, random_nonlinear
from dolab.models.mechanisms import Linear
from dolab.models.model import Model
from tests.support.accuracy import compute_edge_accuracy
from tests.support.systems import read_public_study, simulate_experimental_study
from tests.truth import build_linear_model

CHAIN = build_linear_model("p -> q -> r -> s")


def get_evidence(result, source, target, edge="->"):
    return result.edges.set_index(["source", "edge", "target"]).evidence[source, edge, target]


def list_adjacencies(graph):
    return set(map(frozenset, graph.directed + graph.undirected))


def build_study(regimes, **columns):
    """`regimes` maps each label to its targets and kind; every regime has equally many rows."""
    frame = pd.DataFrame(columns)
    table = pd.DataFrame(
        [(name, *entry) for name, entry in regimes.items()], columns=["regime", "targets", "kind"]
    )
    return dolab.Study(
        frame.assign(regime=np.repeat(list(regimes), len(frame) // len(regimes))), table
    )


# What theory leaves open


@pytest.mark.parametrize("row_count", [500, 5000, 100_000])
@pytest.mark.parametrize(
    ("text", "weight"), [("p -> q; r", -0.8), ("p -> q -> r", -0.8), ("p -> q -> r; p -> r", 0.5)]
)
def test_gaussian_directions_match_the_proportions_of_their_class(text, weight, row_count):
    essential = Graph.parse(text).essential()
    members = list(essential.extensions())
    # With weights of 0.8 or -0.8, one correlation of the triangle would nearly cancel.
    result = dolab.learn(build_linear_model(text, weight).sample(row_count))
    assert result.graph == essential
    for a, b in essential.undirected:
        forward, backward = result.probability.loc[a, b], result.probability.loc[b, a]
        expected = np.mean([(a, b) in member.directed for member in members])
        assert forward + backward > 0.85
        assert forward / (forward + backward) == pytest.approx(expected, abs=0.1)
        assert get_evidence(result, a, b, "--") == "direction open; assumes no hidden common cause"


@pytest.mark.parametrize(("row_count", "column_count"), [(1000, 20), (80, 200), (20_000, 10)])
def test_pure_noise_gives_no_edge(row_count, column_count):
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    assert not list_adjacencies(dolab.learn(pd.DataFrame(values)).graph)


def test_one_experimental_row_leaves_the_direction_uncertain():
    result = dolab.learn(dolab.simulate(build_linear_model("p -> q"), 5000, [{"p": 1.0}], 1))
    assert 0.2 < result.probability.loc["p", "q"] < 0.8


# Interventions


@pytest.mark.parametrize("row_count", [100, 2500, 50_000])
def test_experiment_directs_a_chain_at_any_row_count(row_count):
    result = dolab.learn(dolab.simulate(CHAIN, row_count, [{"p": norm(2)}], row_count))
    assert result.graph == CHAIN.graph
    assert get_evidence(result, "p", "q") == "setting p moved q"
    assert result.ancestor_probability.loc["p", "s"] > 0.9 > 0.1 > result.probability.loc["p", "s"]
    assert result.graph_samples()[0][0] == CHAIN.graph


def test_rows_that_set_the_child_do_not_attenuate_the_slope():
    result = dolab.learn(dolab.simulate(build_linear_model("p -> q"), 2500, [{"q": norm(4)}], 2500))
    assert result.edges.effect.item() == pytest.approx(0.8, abs=0.05)
    assert get_evidence(result, "p", "q").startswith("setting q left p unmoved")


def test_clamped_setting_without_a_baseline():
    model = Model({**CHAIN.mechanisms, "p": Linear(intercept=1.1, noise=0)})
    study = dolab.simulate(model, 0, [{"p": norm(2)}, {"s": norm(2)}], 2000)
    assert dolab.learn(study).graph == CHAIN.graph


@pytest.mark.parametrize("settings", [(3,), (1, 3, 5)])
def test_target_that_is_constant_within_each_regime_gets_its_edge(settings):
    p = np.repeat([1.0, *settings], 200)
    regimes = {
        "control": ("", "observational"),
        **{f"p={value}": ("p", "hard") for value in settings},
    }
    result = dolab.learn(build_study(regimes, p=p, q=np.random.default_rng(0).normal(0.8 * p)))
    assert result.graph == Graph.parse("p -> q")
    assert result.edges.effect.item() == pytest.approx(0.8, abs=0.15)
    assert "off target" not in set(result.targets.finding)


def test_knockout_that_leaves_its_own_column_unchanged_gets_its_edge():
    a, b, c = np.random.default_rng(0).normal(size=(3, 600))
    regimes = {"control": ("", "observational"), "knock-out": ("A", "soft")}
    result = dolab.learn(build_study(regimes, A=a, B=b + np.repeat([0, 3], 300), C=c))
    assert result.graph == Graph.parse("A -> B; C")
    assert "A itself did not move" in get_evidence(result, "A", "B")


def test_feedback_has_both_edges_and_is_named():
    noise = np.random.default_rng(0).normal(size=(1500, 2)) - np.repeat(
        [[0, 0], [3, 0], [0, 3]], 500, axis=0
    )
    a, b = (noise @ np.linalg.inv([[1, -0.5], [-0.5, 1]])).T
    regimes = {"control": ("", "observational"), "A down": ("A", "soft"), "B down": ("B", "soft")}
    result = dolab.learn(build_study(regimes, A=a, B=b))
    assert min(result.probability.loc["A", "B"], result.probability.loc["B", "A"]) > 0.5
    (edge,) = result.graph.directed
    assert result.feedback_edges[["target", "source"]].to_numpy().tolist() == [list(edge)]
    assert result.feedback_loops == (("A", "B"),)
    assert "Feedback: A and B cause each other" in str(result)
    assert "off target" not in set(result.targets.finding)


def test_unknown_off_target_and_failed_perturbations_are_reported():
    experiments = {"heat": {"r": Shift(2)}, "drug": {"p": Shift(2), "s": Shift(2)}, "failed": {}}
    frame = dolab.simulate(CHAIN, 2000, experiments, 500).to_frame()
    regimes = pd.DataFrame(
        [("baseline", "", ""), ("heat", "", "unknown"), ("drug", "p", ""), ("failed", "q", "")],
        columns=["regime", "targets", "kind"],
    )
    result = dolab.learn(dolab.Study(frame, regimes))
    assert set(CHAIN.graph.directed) <= set(result.graph.directed)
    assert result.targets[["regime", "variable", "finding"]].to_numpy().tolist() == [
        ["heat", "r", "learned"],
        ["drug", "p", "declared"],
        ["drug", "s", "off target"],
        ["failed", "q", "declared, but did not move"],
    ]
    assert not result.edges.evidence.str.contains("perturbing q|failed").any()


def test_regime_with_two_targets_gives_only_true_sentences():
    study = dolab.simulate(
        build_linear_model("a -> b; c"), 500, {"both": {"a": Shift(3), "c": Shift(3)}}, 500
    )
    assert (
        get_evidence(dolab.learn(study), "a", "b")
        == "b moved in both, where a is one of the targets"
    )


# Mechanisms and measurement


@pytest.mark.parametrize("main_effect", [0, 0.5])
def test_splines_and_interactions_are_found_and_named(main_effect):
    a, b, c, *noise = np.random.default_rng(0).normal(size=(5, 1500))
    w = b * c + main_effect * (b + c) + noise[1]
    result = dolab.learn(pd.DataFrame({"a": a, "b": b, "c": c, "v": abs(a) + noise[0] / 2, "w": w}))
    assert result.graph == Graph.parse("a -> v; b -> w <- c")
    assert result.mechanisms.mechanism.tolist()[2:] == ["linear", "curved", "with interactions"]


@pytest.mark.parametrize("shape", ["uniform", "exponential", "laplace", "heavy"])
def test_linear_edges_with_non_gaussian_noise_are_not_reversed(shape):
    rng = np.random.default_rng(1)
    p, q, r = (
        rng.standard_t(3, (3, 4000)) if shape == "heavy" else getattr(rng, shape)(size=(3, 4000))
    )
    graph = dolab.learn(pd.DataFrame({"p": p, "q": p + q, "r": p + q + r})).graph
    assert list_adjacencies(graph) == {frozenset("pq"), frozenset("qr")}
    assert set(graph.directed) <= {("p", "q"), ("q", "r")}


def test_skewed_censored_and_saturating_measurements():
    frame = build_linear_model("p -> t <- q; t -> r; t -> s").sample(3000)
    frame = frame.assign(
        p=np.exp(frame.p), t=np.exp(frame.t), r=frame.r.clip(0), s=np.tanh(frame.s)
    )
    result = dolab.learn(frame)
    assert result.graph == Graph.parse("p -> t <- q; t -> r; t -> s")
    assert result.mechanisms.set_index("variable").scale["t"] == "logarithm"


def test_level_labels_do_not_change_a_mixed_table():
    rng = np.random.default_rng(0)
    lot = rng.integers(3, size=5000)
    p = 2 * (lot == 1) + rng.normal(size=5000)
    frame = pd.DataFrame({"p": p, "q": rng.normal(0.8 * p)})
    first, second = (
        dolab.learn(frame.assign(lot=np.take(list(labels), lot))) for labels in ("ABC", "zam")
    )
    assert list_adjacencies(first.graph) == {frozenset(["lot", "p"]), frozenset("pq")}
    assert set(first.graph.directed) <= {("lot", "p"), ("p", "q")}
    assert first.probability.to_numpy() == pytest.approx(second.probability.to_numpy(), abs=0.02)


def test_categorical_system_with_missing_values():
    dag = Graph.parse("a -> c <- b; c -> d -> e")
    frame = random_categorical(dag, concentration=0.5).sample(4000)
    assert dolab.learn(frame).graph == dag
    assert dolab.learn(frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)).graph == dag


def test_missing_values_in_every_column_lose_no_rows():
    dag = erdos_renyi(50, 2)
    frame = random_linear(dag).sample(2000)
    result = dolab.learn(frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05))
    assert compute_edge_accuracy(result.graph, dag).shd <= len(dag.essential().undirected) + 3


def test_few_outliers_add_no_edges():
    frame, rng = random_linear(erdos_renyi(12, 3)).sample(3000), np.random.default_rng(0)
    result = dolab.learn(frame.mask(rng.random(frame.shape) < 0.003, 40.0))
    assert list_adjacencies(result.graph) == list_adjacencies(dolab.learn(frame).graph)
    assert "Outliers" in " ".join(result.notes)


def test_independent_counts_with_varying_depth_give_no_edge():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 0.5, (2000, 1)) * rng.lognormal(1.5, 1, 20))
    result = dolab.learn(pd.DataFrame(counts))
    assert not list_adjacencies(result.graph)
    assert len(result.followers) == 20


@pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")
@pytest.mark.parametrize("coefficient", [0.9, 0.99])
def test_independent_autoregressions_give_no_edge(coefficient):
    values = lfilter(
        [1], [1, -coefficient], np.random.default_rng(0).normal(size=(1500, 12)), axis=0
    )
    assert not list_adjacencies(dolab.learn(pd.DataFrame(values)).graph)


def test_batch_shifts_add_no_edges():
    model = build_linear_model("p -> t <- q; u; v")
    study = dolab.simulate(model, 0, {f"day {n}": {} for n in range(12)}, 300)
    shifts = np.random.default_rng(0).normal(size=(12, 5)).repeat(300, axis=0)
    shifted = (study.to_frame().set_index("regime") + shifts).reset_index()
    result = dolab.learn(dolab.Study(shifted, study.regimes))
    assert list_adjacencies(result.graph) == list_adjacencies(model.graph)
    assert set(result.graph.directed) <= set(model.graph.directed)
    assert (result.mechanisms.drift > 0).all()


# Latent variables


def test_dependence_that_no_experiment_transmits_is_a_latent_confounder():
    model = build_linear_model("u [latent]; v [latent]; a <- u -> b <- v -> c; a -> d")
    result = dolab.learn(dolab.simulate(model, 2000, [{name: norm(2)} for name in "abcd"], 500))
    assert result.graph == Graph.parse("a <-> b <-> c; a -> d")
    assert "setting a left b unmoved and setting b left a" in get_evidence(result, "a", "b", "<->")


def simulate_screen_with_factor(loading, is_latent):
    dag = erdos_renyi(16, 2)
    genes = {
        name: Linear({**linear.weights, "size": loading}, noise=linear.noise)
        for name, linear in random_linear(dag).mechanisms.items()
    }
    model = Model({**genes, "size": Linear()}, latent=["size"] * is_latent)
    return dolab.simulate(model, 1000, [{name: Shift(-2)} for name in dag.nodes], 100), dag


@pytest.mark.parametrize("loading", [0.3, 1.0])
def test_pervasive_latent_factor_adds_no_edges(loading):
    study, dag = simulate_screen_with_factor(loading, is_latent=True)
    result = dolab.learn(study)
    assert not result.graph.undirected + result.graph.bidirected
    assert set(result.graph.directed) <= set(dag.directed)
    assert len(result.graph.directed) >= 0.8 * len(dag.directed)
    assert len(result.followers) >= 15
    cause, effect = dag.directed[0]
    assert not dolab.identify(result, effect, cause).identifiable


def test_measured_common_cause_is_not_reported_as_latent():
    result = dolab.learn(simulate_screen_with_factor(0.7, is_latent=False)[0])
    assert not result.followers
    assert len(result.graph.children("size")) >= 15


def test_nonlinear_mechanisms_with_latent_confounders():
    study, dag = simulate_experimental_study("nonlinear with hidden causes", seed=100)
    assert compute_edge_accuracy(dolab.learn(study).graph, dag).f1 >= 0.88


# The interface


def test_large_study_is_sampled_and_says_so():
    result = dolab.learn(dolab.simulate(CHAIN, 5000, [{"p": norm(2)}], 200), max_rows=1000)
    assert result.graph == CHAIN.graph
    assert "1,000 of the 5,200 rows, at most 800" in result.notes[0]


def test_knowledge_is_obeyed_and_conflicts_are_reported():
    assert dolab.learn(CHAIN.sample(5000), knowledge=Knowledge([("p", "q")])).graph == CHAIN.graph
    result = dolab.learn(build_linear_model("p; q").sample(500), knowledge=Knowledge([("p", "q")]))
    assert "do not support" in get_evidence(result, "p", "q")
    tiers = Knowledge(tiers=[["t"], ["p", "q"]])
    with pytest.warns(DolabWarning, match="conflict with the knowledge about p -> t and q -> t"):
        result = dolab.learn(build_linear_model("p -> t <- q").sample(5000), knowledge=tiers)
    assert result.probability["t"].sum() == 0
    assert result.graph.children("t") == ("p", "q")


def test_units_column_order_identifiers_and_seed_change_no_probability():
    frame = random_linear(erdos_renyi(14, 3)).sample(300)
    changed = frame.assign(X1=frame.X1 * 1e9, X2=frame.X2 * 1e-9, X3=frame.X3 + 1e9, row=range(300))
    with pytest.warns(DolabWarning, match="'row'"):
        result = dolab.learn(changed.iloc[:, ::-1], seed=1)
    assert (result.probability - dolab.learn(frame).probability).abs().max().max() < 0.02


def test_sampled_graphs_agree_with_the_probabilities():
    result = dolab.learn(
        dolab.simulate(random_nonlinear(erdos_renyi(10, 3)), 150, [{"X1": 2.0}], 10)
    )
    frequencies = result.probability * 0
    for graph, fraction in result.graph_samples():
        for edge in graph.directed:
            frequencies.loc[edge] += fraction
    assert (frequencies - result.probability).abs().max().max() < 0.1


@pytest.mark.parametrize(
    ("expression", "names"),
    [
        ("total = p + q", "'p', 'q' and 'total'"),
        ("a = 1.0 * (p > 0.5)\nb = 1.0 * (p < -0.5)\nc = 1 - a - b", "'a', 'b' and 'c'"),
    ],
)
def test_exactly_dependent_columns_are_named(expression, names):
    with pytest.raises(dolab.DolabError, match=f"{names} are exactly dependent"):
        dolab.learn(build_linear_model("p; q").sample(200).eval(expression))


def test_workers_change_nothing_and_a_warm_start_agrees():
    model = random_linear(erdos_renyi(16, 2))
    serial, parallel = (dolab.learn(model.sample(200), workers=count) for count in (1, 2))
    assert serial.to_json() == parallel.to_json()
    assert json.loads(serial.to_json())["graph"]["nodes"] == list(model.variables)
    rows = model.sample(2000)
    assert dolab.learn(rows, start=serial).graph == dolab.learn(rows).graph


def test_mechanism_mean_equals_its_features_times_its_coefficients():
    model = random_nonlinear(Graph.parse("a -> c <- b; a -> b"), 1)
    posterior = dolab.learn(dolab.simulate(model, 500, [{"a": 6}], 50, seed=0)).posterior
    values = np.random.default_rng(0).normal(size=(200, 3)) * 5
    mechanisms = list(map(posterior.get_mechanism, posterior.families))
    assert any(mechanism.compiled_mean.interpolants for mechanism in mechanisms)
    for mechanism in mechanisms:
        expected = mechanism.compute_features(values) @ mechanism.coefficients[:, 0]
        assert mechanism.predict_mean(values) == pytest.approx(expected)


def test_published_example_gives_the_true_class(data_directory):
    study, edges = read_public_study(data_directory, "pcalg_gmInt")
    assert dolab.learn(study).graph == Graph(edges, nodes=study.variables).essential(["Ctrl", "V5"])


@pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")
def test_phase_randomised_plant_data_give_no_edge(data_directory):
    frame = pd.read_csv(data_directory / "tennessee_eastman_normal" / "data.csv.gz")
    spectra = np.fft.rfft(frame.select_dtypes("number"), axis=0)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(spectra.shape))
    result = dolab.learn(pd.DataFrame(np.fft.irfft(spectra * phases, axis=0)))
    assert not list_adjacencies(result.graph)
