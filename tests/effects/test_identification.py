# ruff: noqa: RUF001
"""`verdicts.jsonl` holds 300 random queries, each with the verdict of dosearch 1.0.11."""

import dataclasses
import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import DolabError, Graph, Policy, identify
from dolab.data.regimes import Regime
from dolab.effects.calculus.expressions import list_nodes
from dolab.effects.calculus.tables import Table
from dolab.models.generators import random_categorical
from dolab.models.probabilities import distribution
from tests.support.diagrams import (
    ReferenceModel,
    compute_formula_error,
    generate_small_diagram,
    generate_sparse_diagram,
    sample_names,
)
from tests.truth import enumerate_subsets

TUTORING = Graph.parse("W -> Z -> X -> Y; W -> Y; Z -> Y; W <-> Z")
SURROGATE = Graph.parse("R -> W -> X -> Z -> Y; W <-> Z; W <-> Y; X <-> Y")
NAPKIN = Graph.parse("W -> R -> X -> Y; W <-> X; W <-> Y")
BOW = Graph.parse("X -> Y; X <-> Y")


def test_verdicts_match_dosearch():
    lines = Path(__file__).with_name("verdicts.jsonl").read_text().splitlines()
    for case in map(json.loads, lines):
        graph = Graph(case["directed"], bidirected=case["bidirected"], nodes=case["nodes"])
        answer = identify(graph, case["outcome"], case["do"], case["given"], case["experiments"])
        assert answer.identifiable == case["identifiable"], case
        assert (answer.derivation or answer.witness).verify()
    assert len(lines) == 300


def test_verdicts_match_y0():
    algorithm = pytest.importorskip("y0.algorithm.identify")
    from y0.dsl import Variable
    from y0.graph import NxMixedGraph

    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        graph = generate_small_diagram(rng, 7)
        y0_graph = NxMixedGraph.from_str_edges(graph.nodes, graph.directed, graph.bidirected)
        outcome, *do = sample_names(rng, graph.nodes, 2, 3)
        formula = algorithm.identify_outcomes(y0_graph, set(map(Variable, do)), Variable(outcome))
        verdicts.append(identify(graph, outcome, do).identifiable)
        assert verdicts[-1] == (formula is not None)
    assert 20 < sum(verdicts) < 180


@pytest.mark.parametrize(("deterministic", "query_count"), [(0.0, 1200), (0.5, 400)])
def test_formulas_equal_the_true_effect(deterministic, query_count):
    rng, formula_count = np.random.default_rng(0), 0
    for _ in range(query_count):
        answer, error = compute_formula_error(rng, deterministic)
        assert (answer.derivation or answer.witness).verify()
        if answer:
            formula_count += 1
            assert error < 1e-10, answer
    assert formula_count > query_count / 2


@pytest.mark.parametrize(
    ("graph", "formula"),
    [
        ("Z -> X -> Y; Z -> Y", "Σ_Z P(Y | Z, X) P(Z)"),
        ("A -> Z -> X -> M -> Y; Z -> Y; B -> Y", "Σ_Z P(Y | Z, X) P(Z)"),
        ("X -> M -> Y; X <-> Y", "Σ_M P(M | X) Σ_X′ P(Y | X′, M) P(X′)"),
        ("X <- U -> Y; X -> M -> Y; U [latent]", "Σ_M P(M | X) Σ_X′ P(Y | X′, M) P(X′)"),
        ("Y -> X", "P(Y)"),
        (NAPKIN, "[Σ_W P(Y | W, R, X) P(X | W, R) P(W)] / [Σ_W P(X | W, R) P(W)]"),
    ],
)
def test_formulas_have_textbook_form(graph, formula):
    assert str(identify(graph, "Y", ["X"]).formula) == formula


def test_tutoring_derivation_uses_all_three_rules():
    answer = identify(TUTORING, "Y", {"X": Policy(["W"])})
    assert str(answer.formula) == "Σ_{W,Z,X} P(Y | W, Z, X) P*(X | W) P(W, Z)"
    reasons = [step.by for step in answer.derivation.steps]
    assert reasons == ["chain rule", "rule 1", "policy", "rule 2", "rule 3"]


def test_surrogate_needs_both_sources():
    do, experiment = {"X": Policy(["R"])}, {"Z": Policy(["X"])}
    observational_answer = identify(SURROGATE, "Y", do)
    assert (
        observational_answer.witness.district,
        observational_answer.witness.attempts[0].hedge,
    ) == ({"Y"}, {*"WXZY"})
    assert not identify(SURROGATE, "Y", do, sources=[experiment])
    combined_answer = identify(SURROGATE, "Y", do, sources=[[], experiment])
    assert "Σ_X′ P(Y | R, X′, Z; σ_Z) P(X′ | R)" in str(combined_answer.formula)
    nodes = combined_answer.to_dict()["formula"]["nodes"]
    assert {node["source"] for node in nodes if "source" in node} == {"observational", "σ_Z"}


def test_identifiability_depends_on_policy_type():
    graph = Graph.parse("X -> Y; X -> W; X <-> W")
    assert str(identify(graph, "Y", ["X"], ["W"]).formula) == "P(Y | X)"
    assert not identify(graph, "Y", {"X": Policy()}, ["W"])
    graph = Graph.parse("R -> W -> X -> Y; R <-> X; R <-> Y")
    assert identify(graph, "Y", ["X"]).formula.arbitrary_variables == ("W",)
    assert not identify(graph, "Y", {"X": Policy(["R"])})


def test_formula_matches_exact_interventional_distribution():
    model = random_categorical(NAPKIN)
    actual = identify(model.graph, "Y", "X").formula.evaluate(
        [distribution(model, model.variables)]
    )
    expected = [distribution(model, "Y", do={"X": level}) for level in model.levels["X"]]
    assert actual.along(["X", "Y"]) == pytest.approx(np.array(expected), abs=1e-12)


def test_partial_experiment_leaves_other_values_undefined():
    model = ReferenceModel(BOW, np.random.default_rng(0))
    treated = model.compute_joint({"X": Table(["X"], [0, 1])})
    formula = identify(BOW, "Y", ["X"], sources=[[], ["X"]]).formula
    actual = formula.evaluate([model.compute_joint(), treated]).along(["X", "Y"])
    assert np.isnan(actual[0]).all()
    assert actual[1] == pytest.approx(treated.compute_conditional("Y", "").values)
    untreated = model.compute_joint({"X": Table(["X"], [1, 0])})
    formula = identify(BOW, "Y", ["X"], sources=[["X"], ["X"]]).formula
    assert not np.isnan(formula.evaluate([treated, untreated]).values).any()


@pytest.mark.parametrize(("kind", "identifiable"), [("hard", True), ("soft", False)])
def test_soft_regimes_are_not_experiments(kind, identifiable):
    rows = pd.DataFrame(np.random.default_rng(0).random((6, 2)), columns=["X", "Y"])
    regimes = [Regime("a"), Regime("b", kind, ("X",)), Regime("c", "unknown")]
    study = dolab.Study(rows.assign(regime=[*"aabbcc"]), regimes)
    assert identify(BOW, "Y", ["X"], sources=study).identifiable == identifiable


def test_checker_rejects_wrong_graph_and_missing_step():
    pairs = ("Z -> X -> Y; Z -> Y", "X <-> Y"), ("X -> M -> Y; X <-> Y", "M <-> Y")
    for graph, extra_edge in (*pairs, (str(NAPKIN), "R <-> X")):
        proof = identify(graph, "Y", ["X"]).derivation
        diagram = identify(f"{graph}; {extra_edge}", "Y", ["X"]).problem.observational_diagram
        altered_problem = dataclasses.replace(proof.problem, observational_diagram=diagram)
        assert proof.verify()
        assert not dataclasses.replace(proof, problem=altered_problem).verify()
        assert not dataclasses.replace(proof, steps=proof.steps[:-1]).verify()


def test_remedies_match_brute_force_minimum_cost():
    rng, case_count = np.random.default_rng(0), 0
    while case_count < 40:
        graph = generate_small_diagram(rng, 5)
        outcome, *do = sample_names(rng, graph.nodes, 2, 3)
        costs = {name: int(rng.integers(1, 5)) for name in sample_names(rng, graph.nodes, 2, 4)}
        if answer := identify(graph, outcome, do, settable=costs):
            continue
        case_count += 1
        designs = itertools.combinations_with_replacement(enumerate_subsets(costs), 2)
        identifying_designs = [
            design for design in designs if identify(graph, outcome, do, sources=[[], *design])
        ]
        total_costs = [
            sum(costs[name] for targets in design for name in targets)
            for design in identifying_designs
        ]
        assert {remedy.cost for remedy in answer.remedies} == set(sorted(total_costs)[:1])
        for remedy in answer.remedies:
            assert identify(graph, outcome, do, sources=[[], *remedy.experiments])


def test_greedy_design_is_returned_at_search_limit(monkeypatch):
    monkeypatch.setattr("dolab.effects.identifying.minimum_cost._MAX_DESIGN_COUNT", 0)
    (remedy,) = identify(SURROGATE, "Y", "X ~ f(R)").remedies
    assert not remedy.cheapest
    assert identify(SURROGATE, "Y", "X ~ f(R)", sources=[[], *remedy.experiments])


def test_undirected_edges_give_one_case_per_answer():
    assert identify("A -- Z; Z -> X -> Y; B -> X; Z -> Y", "Y", ["X"]).identifiable
    answer = identify("A -- X; X -- Y", "Y", ["X"])
    assert not answer.identifiable
    assert answer.turns_on == (("X", "Y"),)
    cases = {when: str(case.formula) for when, case in answer.cases}
    assert cases == {"X -> Y": "P(Y | X)", "Y -> X": "P(Y)"}
    cases = {when: case.identifiable for when, case in identify("X -- Y; X <-> Y", "Y", "X").cases}
    assert cases == {"X -> Y with X <-> Y": False, "Y -> X with X <-> Y": True}


def test_formula_on_ten_thousand_nodes_is_compact_and_valid():
    graph = generate_sparse_diagram(np.random.default_rng(1), 10_000)
    answers = (identify(graph, "V9999", [name]) for name in graph.nodes[::50])
    answer = next(filter(None, answers))
    assert len(str(answer.formula)) < 100 * 10_000
    assert answer.derivation.verify()


def test_nested_ratios_are_shared():
    depth = 40
    directed = [(f"V{index}", f"V{index + 1}") for index in range(2 * depth + 1)]
    bidirected = [(f"V{2 * index}", f"V{2 * index + 3}") for index in range(depth)]
    bidirected += [(f"V{2 * index}", f"V{2 * depth}") for index in range(depth)]
    bidirected += [(f"V{2 * index}", f"V{2 * depth + 1}") for index in range(depth)]
    answer = identify(
        Graph(directed, bidirected=bidirected), f"V{2 * depth + 1}", [f"V{2 * depth}"]
    )
    assert "where f" in str(answer.formula)
    assert len(list_nodes(answer.formula.expression)) < 10 * depth**2
    assert len(str(answer.formula)) < 500_000


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ({"X": Policy(["Y"])}, "policy on 'X' makes a cycle: .*X -> Y"),
        ({"A": Policy(["X"]), "X": Policy(["A"])}, "makes a cycle"),
        ({"X": Policy(["U"])}, "policy on 'X' reads 'U', which the graph marks as hidden"),
        ({"X": Policy(["a"])}, "called 'a'. Did you mean 'A'"),
        (["x"], "Did you mean 'X'"),
        ({"X": dolab.Shift(1)}, "shift of X needs an adjustment set.*X <-> Y"),
        ("X = ", "ends too soon"),
        ("X = 1; X = 2", "two policies"),
        ("X = normal(0, 1)", "Use ~"),
    ],
)
def test_invalid_policy_raises(do, message):
    with pytest.raises(DolabError, match=message):
        identify("A; X <- U -> Y; X -> Y; U [latent]", "Y", do)


def test_names_are_escaped_in_latex_and_svg():
    name = r"<b>\input{x}_%"
    answer = identify(Graph([(name, "Y")]), "Y", [name])
    assert answer.formula.latex() == r"P(Y \mid \text{<b>\textbackslash{}input\{x\}\_\%})"
    answer = identify(Graph([(name, "Y")], bidirected=[(name, "Y")]), "Y", [name])
    assert name in "".join(ElementTree.fromstring(answer.witness.to_svg()).itertext())


@pytest.mark.parametrize("do", [{"X": dolab.Shift(1)}, "X = X + 1"])
def test_shift_is_a_stochastic_policy_on_an_adjustment_set(do):
    graph = "Z -> X -> Y; Z -> Y; W -> X"
    answer = identify(graph, "Y", do)
    assert str(answer.formula) == str(identify(graph, "Y", "X ~ f(Z)").formula)
    assert "X is its natural distribution given Z, shifted" in str(answer)
    assert answer.to_dict()["shifted_targets"] == ["X"]
    assert len(identify("X -- Y", "Y", do).cases) == 2
    with pytest.raises(DolabError, match="needs a source in which its mechanism is unchanged"):
        identify(graph, "Y", do, sources=[["X"]])
