import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import Study
from dolab.data.regimes import Regime
from tests.data.examples import make_frame


def test_frames_round_trip_and_the_input_is_copied():
    frame = make_frame("control", "Irf1", lot=np.resize(["B", "a", "A"], 60))
    study = Study(frame)
    frame.iloc[0, 0] = 99.0
    restored = Study(study.to_frame(), study.regimes_frame())
    assert restored.levels == study.levels == {"lot": ("a", "B")}
    assert restored.regimes == study.regimes
    assert restored.to_frame().Stat2.max() < 99


def test_sample_trims_the_largest_regimes_first():
    labels = np.repeat(["control", "Stat2", "Irf1"], [40, 15, 5])
    study = Study(make_frame(*labels))
    assert study.sample(60) is study
    for max_rows, sizes in {45: [25, 15, 5], 26: [11, 10, 5], 2: [1, 1, 0]}.items():
        sample = study.sample(max_rows, seed=1)
        assert (sample.sizes.tolist(), sample.regimes) == (sizes, study.regimes)
        assert len(sample.to_frame().merge(study.to_frame())) == max_rows
        assert sample.to_frame().equals(study.sample(max_rows, seed=1).to_frame())
    assert study.sample(100, excluded_regimes=[1]).sizes.tolist() == [40, 0, 5]


def test_append_keeps_levels_and_merges_equal_regimes():
    study = dolab.Study({"x": [1.0, 2, 4, 3], "lot": ["b", "c", "b", "c"]})
    high = Regime("high", "hard", ("x",))
    extended = study.append({"x": [9.0], "lot": ["a"]}, high).append(
        {"x": [9], "lot": ["c"]}, "high"
    )
    assert extended.to_frame().lot.tolist() == list("bcbcac")
    assert (extended.sizes.tolist(), extended.max_values[0], len(study)) == ([4, 2], 9, 4)
    with pytest.raises(dolab.DolabError, match="no variable 'lot'"):
        study.append({"x": [1.0]}, high)


@pytest.mark.filterwarnings("ignore:Left out")
def test_join_restores_a_column_that_was_constant_in_each_study():
    before = dolab.Study(make_frame()[["Stat2"]].head(20).assign(dose=0))
    high = Regime("observational", "hard", ("dose",))
    rows = make_frame()[["Stat2"]].tail(5).assign(dose=3, regime=high.name)
    joined = before.join(dolab.Study(rows, [high]))
    assert (joined.variables, joined.left_out) == (("Stat2", "dose"), {})
    assert joined.regimes[1] == Regime("observational (2)", "hard", ("dose",))
    assert joined.append(np.array([[0.5, 3]]), "observational (2)").sizes.tolist() == [20, 6]


@pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")
def test_frame_keeps_metadata_and_censoring():
    values = np.random.default_rng(0).uniform(1, 2, size=(3, 40))
    frame = pd.DataFrame({"x": values[0], "y": values[1].astype(object), "w": values[2]})
    frame.loc[:2, "y"], frame["mouse_id"] = ["<0.5", ">3", None], [f"m{i % 8}" for i in range(40)]
    study = dolab.Study(frame, weight_column="w")
    assert study.to_frame().y[:2].tolist() == ["<0.5", ">3.0"]
    assert study.to_frame(variables_only=True).columns.tolist() == ["regime", "x", "y"]
    again = dolab.Study(study.to_frame(), weight_column="w")
    assert again.dependence.cluster_column == "mouse_id"
    np.testing.assert_array_equal(again.censored_mask, study.censored_mask)
    np.testing.assert_allclose(again.weights, values[2])
    np.testing.assert_allclose(again.load_rows().values, study.load_rows().values)
