import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dolab
from dolab.data.regimes import Regime
from dolab.design.batch import Suggestion
from dolab.reporting.disclosure import DisclosureFilter
from tests.reporting.helpers import build_batch, extract_panel_data, extract_text, render_page

RARE_LEVEL = "Single-row clinic"


@pytest.fixture(scope="module")
def salaries():
    """One row has a salary of 987,654, and one has `RARE_LEVEL`."""
    return dolab.learn(dolab.read(Path(__file__).parents[1] / "faults/rare_values.csv"))


def test_no_extreme_value_or_rare_level_is_shown(salaries):
    study = salaries.study
    effects = [
        dolab.estimate("salary -> spend; clinic", study, "spend", {"salary": [50_000, 2e6]}),
        dolab.estimate("salary -> clinic; spend", study, "clinic", {"salary": 50_000}),
    ]
    page = render_page(salaries, suggestions=dolab.suggest(salaries, 3), effects=effects)
    assert RARE_LEVEL not in page
    text = extract_text(page)
    assert "Set s" in text
    assert "P(clinic = North)" in text
    numbers = re.findall(r"\d[\d.]*\d(?:e\+\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))
    values = np.array([float(number) for number in numbers if number.count(".") < 2])
    for extreme in np.sort(study.to_frame().salary)[[0, -2, -1]]:
        assert not np.isclose(values, extreme, rtol=0.005).any()


def test_an_outlier_does_not_enter_the_mean_of_its_group(salaries):
    (edge,) = (
        e for e in extract_panel_data(render_page(salaries))["edges"] if e["tail"] + e["head"] == 1
    )
    groups = np.array(edge["plot"]["series"][0])
    assert groups[:, 0].sum() == 399


def test_suggested_rare_level_is_withheld_and_a_round_limit_is_kept(salaries):
    settings = {"clinic": RARE_LEVEL}, {"salary": 70_000.0}, {"spend": 74.9}
    suggestions = [Suggestion(do, 20, 1.0, ()) for do in settings]
    batch = build_batch(salaries, suggestions, [("clinic", RARE_LEVEL, 1), ("clinic", "North", 1)])
    page = render_page(salaries, suggestions=batch)
    assert RARE_LEVEL not in page
    assert re.findall("<strong>Set (.*) for 20 rows", page) == [
        "clinic",
        "salary to 70000",
        "spend to 74",
    ]


def test_values_that_a_regime_set_are_not_counted_as_observations():
    observed = pd.DataFrame({"x": [*np.linspace(0, 10, 99), 47.3], "site": [*"a" * 98, "b", "b"]})
    experiment = pd.DataFrame({"x": 50.0, "site": [*"b" * 19, "c"]})
    frame = pd.concat([observed.assign(regime="control"), experiment.assign(regime="set")])
    frame["y"] = np.random.default_rng(0).normal(size=120)
    study = dolab.Study(frame, [Regime("control"), Regime("set", "hard", ("x", "site"))])
    disclosure = DisclosureFilter(study, study.load_rows().values.T)
    assert disclosure.list_rare_levels() == [("site", "b")]
    assert disclosure.redact_setting("x", 47.3) < 47
    assert disclosure.redact_setting("x", 50.0) == 50


def test_subgroups_and_predictions_reveal_no_extreme_value_or_rare_level(salaries):
    study = salaries.study
    effects = [
        dolab.estimate("clinic -> spend; salary -> spend", study, "spend", by=name)
        for name in ("clinic", "salary")
    ]
    predictions = {"more salary": dolab.predict_response(salaries, {"salary": dolab.Shift(1000)})}
    page = render_page(salaries, effects=effects, predictions=predictions)
    assert RARE_LEVEL not in page
    text = extract_text(page)
    assert "clinic = North" in text
    assert "clinic=North" in text
    limits = set(map(float, re.findall(r"salary [≤>] (\d+)", text)))
    assert len(limits) == 3
    assert limits.isdisjoint(study.to_frame().salary)
