"""`find_optimum`, and `suggest` for an outcome, on systems whose optimum is known."""

import json

import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import DolabError
from dolab.data.regimes import Regime
from dolab.design.loop import Loop

RANGES = {"heat": (0, 10), "flow": (0, 10), "idle": (0, 10)}


def run_process(do, count, rng):
    """`output` peaks at 10, where heat is 6 and flow is 3. `pressure` equals heat."""
    x = {name: np.broadcast_to(do.get(name, rng.uniform(0, 10, count)), count) for name in RANGES}
    pressure = x["heat"] + 0.05 * rng.normal(size=count)
    output = 10 - (pressure - 6) ** 2 / 5 - (x["flow"] - 3) ** 2 / 8 + 0.1 * rng.normal(size=count)
    return pd.DataFrame({**x, "pressure": pressure, "output": output})


@pytest.fixture(scope="module")
def result():
    table = run_process({}, 25, np.random.default_rng(0))
    return dolab.learn(dolab.Study(table, set_columns=list(RANGES)))


def test_the_interior_optimum_is_found_with_the_settings_that_matter(result):
    optimum = dolab.find_optimum(result, maximize="output", ranges=RANGES)
    assert [optimum.do["heat"], optimum.do["flow"]] == pytest.approx([6, 3], abs=0.5)
    assert optimum.interval[0] < 10 < optimum.interval[1] < optimum.interval[0] + 1
    assert set(optimum.important_settings) == {"heat", "flow"}
    assert optimum.history.best.is_monotonic_increasing
    assert json.loads(optimum.to_json())["do"] == optimum.do


def test_the_interval_allows_for_lack_of_fit_until_a_run_is_repeated():
    rng, widths = np.random.default_rng(0), []
    for x in np.linspace(0, 1, 60), np.repeat(np.linspace(0, 1, 30), 2):
        table = pd.DataFrame({"x": x, "y": 5 * x + rng.normal(size=60)})
        optimum = dolab.find_optimum(dolab.Study(table, set_columns="x"), maximize="y")
        assert ("No run was repeated" in str(optimum)) == (x[0] != x[1])
        widths.append(np.ptp(optimum.interval))
    assert widths[1] < 2 * 1.96 * np.sqrt(0.5) < widths[0]


def test_a_constraint_moves_the_optimum_to_its_bound_or_is_reported_as_infeasible(result):
    optimum = dolab.find_optimum(result, maximize="output", constraints={"pressure": (None, 4)})
    assert 3.6 < optimum.do["heat"] < 4.03
    with pytest.raises(DolabError, match=r"No settings .* meet the constraints.*pressure"):
        dolab.find_optimum(result, maximize="output", constraints={"pressure": (50, None)})


def test_several_target_values_are_matched(result):
    do = dolab.find_optimum(result, match={"pressure": 2, "output": 4.8}).do
    assert [do["heat"], do["flow"]] == pytest.approx([2, 7], abs=0.4)


def test_a_batch_is_distinct_avoids_pending_runs_and_stops_at_the_budget(result):
    ranges = {"heat": {2, 5, 6, 7}, "flow": {3, 4}, "idle": {0}}
    pending = [{"heat": 6, "flow": 3, "idle": 0}]
    batch = dolab.suggest(
        result, 4, None, ranges, maximize="output", pending=pending, costs={"heat": 2}, budget=13
    )
    assert [suggestion.cost for suggestion in batch] == [4, 4, 4]
    assert len({tuple(do.values()) for do in [*pending, *(s.do for s in batch)]}) == 4
    assert "pays for only 3" in batch.notes[0]
    assert not batch.worthwhile
    assert "Consider stopping" in batch.notes[1]


def test_a_mediator_is_left_alone_where_its_range_is_worse_than_what_its_cause_gives():
    rng = np.random.default_rng(0)
    is_set, x = np.arange(50) >= 30, rng.uniform(0, 5, 50)
    z = np.where(is_set, rng.uniform(0, 2, 50), 2 * x + 0.2 * rng.normal(size=50))
    table = pd.DataFrame({"x": x, "z": z, "y": z + 0.2 * rng.normal(size=50)})
    table["targets"] = np.where(is_set, "x;z", "x")
    study = dolab.Study(table, targets_column="targets", targets_kind="hard")
    optimum = dolab.find_optimum(study, maximize="y", ranges={"x": (0, 5), "z": (0, 2)})
    assert optimum.do == pytest.approx({"x": 5}, abs=0.1)


def test_experiments_on_both_sides_of_the_peak_keep_the_cause():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 0.3, 40), np.repeat([-2.0, 2.0], 10)])
    table = pd.DataFrame({"x": x, "y": -(x**2) + 0.3 * rng.normal(size=60)})
    table["targets"] = np.where(np.arange(60) < 40, "", "x")
    study = dolab.Study(table, targets_column="targets", targets_kind="hard")
    optimum = dolab.find_optimum(study, maximize="y")
    assert optimum.important_settings == ["x"]
    assert abs(optimum.do["x"]) < 0.5


def test_levels_and_integers_stay_so_and_an_unaffected_outcome_is_reported():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": rng.choice(list("abc"), 40), "stages": rng.integers(1, 8, 40)})
    table["loss"] = (table.stages - 4.2) ** 2 - 3 * (table.kind == "b") + rng.normal(0, 0.2, 40)
    table["noise"] = rng.normal(size=40)
    result = dolab.learn(dolab.Study(table, set_columns=["kind", "stages"]))
    assert dolab.find_optimum(result, minimize="loss").do == {"kind": "b", "stages": 4}
    assert "No setting has a clear effect" in str(dolab.find_optimum(result, minimize="noise"))


def test_a_knockdown_is_chosen_to_restore_a_state():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    table = pd.DataFrame({"a": a, "b": b, "y": 2 * a + 0.1 * noise})
    shifts = dict.fromkeys("ab", dolab.Shift(by=-1))
    optimum = dolab.find_optimum(table, match={"y": -2}, ranges=shifts, max_targets=1)
    assert optimum.do == {"a": dolab.Shift(by=-1)}


def test_a_screen_allows_its_own_knockdowns_by_default():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    labels = np.repeat(["control", "a", "b"], 20)
    a, b = a / 4 - 3 * (labels == "a"), b / 4 - 3 * (labels == "b")
    table = pd.DataFrame({"regime": labels, "a": a, "b": b, "y": a - b + 0.1 * noise})
    do = dolab.find_optimum(table, maximize="y").do
    assert list(do) == ["b"]
    assert do["b"].by == pytest.approx(-3, abs=0.3)


def test_drift_in_historian_data_is_not_taken_for_an_effect():
    rng, time = np.random.default_rng(0), np.arange(200)
    x, trend = rng.uniform(-1, 1, 200), time / 100 + np.sin(time / 40) / 5
    y = -((x - 0.3) ** 2) + np.cumsum(rng.normal(0.01, 0.03, 200)) + rng.normal(0, 0.03, 200)
    study = dolab.Study(pd.DataFrame({"t": time, "x": x, "trend": trend, "y": y}), time_column="t")
    optimum = dolab.find_optimum(study, maximize="y")
    assert optimum.important_settings == ["x"]
    assert optimum.do["x"] == pytest.approx(0.3, abs=0.1)


def test_a_first_design_is_a_latin_hypercube_and_its_workbook_is_shuffled(tmp_path):
    batch = dolab.suggest(None, 10, ranges=RANGES, maximize="output")
    designs = pd.DataFrame([suggestion.do for suggestion in batch])
    assert all(sorted(designs[name] // 1) == list(range(10)) for name in RANGES)
    path = batch.write_sheet(tmp_path / "first.xlsx")
    sheet = pd.read_excel(path, engine="openpyxl")
    assert sorted(sheet.heat) == sorted(designs.heat)
    assert list(sheet.heat) != list(designs.heat)
    sheet.assign(output=sheet.heat * sheet.flow).to_excel(path, index=False, engine="openpyxl")
    assert {regime.targets for regime in dolab.read(path).regimes} == {tuple(RANGES)}


@pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")
def test_a_loop_starts_from_a_setting_that_has_never_varied():
    rng = np.random.default_rng(0)
    study = dolab.Study(run_process({"flow": 9.0}, 4, rng).drop(columns="pressure"))
    loop = Loop(study, batch=6, maximize="output", ranges=RANGES)
    result = loop.run(lambda do, count: run_process(do, count, rng), 18, stop_early=False)
    do = dolab.find_optimum(result, maximize="output", ranges=RANGES).do
    assert run_process(do, 1000, rng).output.mean() > 9.7


def test_a_loop_starts_without_data_and_resumes_from_its_directory(tmp_path):
    goal = {"maximize": "y", "ranges": {"x": (0, 4), "kind": ["a", "b", "c"]}}

    def run_experiment(do, _):
        return {"y": [(do["kind"] == "b") - (do["x"] - 1) ** 2]}

    loop = Loop(None, tmp_path, **goal)
    with pytest.raises(DolabError, match="no variable 'y'"):
        loop.tell(loop.ask()[0], {"z": [1.0]})
    loop.tell(loop.pending[0], run_experiment(loop.pending[0].do, 1))
    with pytest.raises(DolabError, match="too few rows"):
        _ = loop.found
    Loop(None, tmp_path, **goal).run(run_experiment, 4)
    result = Loop(None, tmp_path, batch=4, **goal).run(run_experiment, 12, stop_early=False)
    assert result.study.to_frame().x[:4].nunique() == 4
    do = dolab.find_optimum(result, **goal).do
    assert do == {"x": pytest.approx(1, abs=0.2), "kind": "b"}
    assert len(Loop(result, tmp_path, **goal).study) == 12


def test_set_columns_have_no_causes_and_single_runs_are_learned_as_one_design(result):
    probabilities = result.posterior.probabilities
    for matrix in probabilities.edge, probabilities.ancestor, probabilities.confounded:
        assert not matrix[:, result.study.get_indices(list(RANGES))].any()
    table = result.study.to_frame().assign(regime=[f"run {index}" for index in range(25)])
    runs = dolab.learn(dolab.Study(table, [Regime(n, "hard", (*RANGES,)) for n in table.regime]))
    assert runs.posterior.edge_probability == pytest.approx(probabilities.edge)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranges": ["heat", "output"]}, "'output' is the outcome, so it cannot also be a setting"),
        ({"minimize": "output"}, "exactly one of"),
        ({"constraints": {"pressure": (5, 1)}}, "cannot be met"),
        ({"constraints": {"pressure": 5}}, r"must be \(low, high\)"),
        ({"constraints": {"presure": (0, 1)}}, "Did you mean 'pressure'"),
        ({"ranges": {"heat": (5, 1)}}, "must run upwards"),
        ({"ranges": {"heat": "down", "flow": (0, 1)}}, "only values or only shifts"),
        ({"causes_of": "output"}, "excludes causes_of"),
    ],
)
def test_invalid_requests_are_explained(result, options, message):
    with pytest.raises(DolabError, match=message):
        dolab.suggest(result, maximize="output", **options)


@pytest.mark.filterwarnings("ignore:The data conflict with the knowledge")
def test_knowledge_that_cuts_the_outcome_off_is_an_error(result):
    isolated = dolab.learn(result.study, knowledge=dolab.Knowledge(roots="output"))
    with pytest.raises(DolabError, match="No setting can affect 'output'"):
        dolab.suggest(isolated, maximize="output")
