import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dolab
from dolab import Policy, estimate
from dolab.effects.estimators.simulation import SimulationEstimator
from dolab.models.distributions import Choice
from tests.support.diagrams import (
    ReferenceModel,
    generate_policies,
    generate_small_diagram,
    sample_names,
)
from tests.support.estimation import BACK_DOOR, is_close
from tests.support.scenarios import SCENARIOS
from tests.truth import build_linear_model


def build_table_policy(policy, table):
    def rule(inputs):
        probabilities = table[tuple(inputs.to_numpy(int).T)]
        return Choice({0: probabilities[..., 0], 1: probabilities[..., 1]})

    return Policy(policy.inputs, rule, policy.deterministic)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenarios_agree_with_truth_and_oracle(name):
    scenario = SCENARIOS[name]
    study, frame = scenario.simulate_study(np.random.default_rng(1), 6000)
    effect = scenario.estimate(study, resamples=40)
    assert is_close(effect, scenario.compute_true_effect(300_000))
    assert is_close(effect, scenario.oracle(frame), error_count=1.5)
    assert effect[0].error < 0.05


@pytest.mark.parametrize("simulate", [False, True])
def test_any_formula_on_categorical_rows(simulate, monkeypatch, rng):
    if simulate:
        monkeypatch.setattr(
            "dolab.effects.dag_estimation.select_estimator",
            lambda task, identification: SimulationEstimator(task, identification.formula),
        )
        monkeypatch.setattr("dolab.effects.estimators.simulation._DRAW_COUNT", 2**14)
    z_scores = []
    while len(z_scores) < (8 if simulate else 50):
        graph = generate_small_diagram(rng, 5)
        outcome, *others = sample_names(rng, graph.nodes, 2, 3)
        given, do = others[1:], generate_policies(rng, graph, others[:1])
        answer = dolab.identify(graph, outcome, do, given)
        if not answer or answer.derivation.steps[0].by != "factorisation":
            continue
        world = ReferenceModel(graph, rng)
        tables, joint = world.generate_policy_tables(do), world.compute_joint().values
        truth = (
            world.compute_joint(tables)
            .compute_conditional([outcome], given)
            .along([outcome, *given])
            .flat[-1]
        )
        cells = rng.choice(joint.size, 4000, p=joint.ravel())
        frame = pd.DataFrame(
            np.transpose(np.unravel_index(cells, joint.shape)), columns=graph.nodes
        )
        do = {name: build_table_policy(policy, tables[name].values) for name, policy in do.items()}
        effect = estimate(graph, frame, outcome, do, given=dict.fromkeys(given, 1), resamples=20)
        if effect.value is not None:
            z_scores.append((effect.value - truth) / effect[0].error)
    assert np.abs(z_scores).max() < 4
    assert 0.5 < np.std(z_scores) < 1.6


def test_regimes_are_pooled_only_where_mechanisms_are_invariant():
    experiments = [{"X": stats.norm(0, 2)}, {"Y": 4.0}, {"Z": dolab.Shift(3)}]
    study = dolab.simulate(build_linear_model(BACK_DOOR), 1000, experiments, 500)
    effect = estimate(BACK_DOOR, study, "Y", {"X": 1})
    assert effect[0].rows == 1500
    assert is_close(effect, 0.8)
