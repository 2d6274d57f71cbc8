import json

import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import DolabError, estimate
from tests.support import public_effects
from tests.support.estimands import ESTIMANDS
from tests.support.estimation import BACK_DOOR, UNIT_CONTRAST, is_close


@pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")
@pytest.mark.parametrize("name", ESTIMANDS)
def test_intervals_cover_and_agree_with_a_correct_model(name):
    replicates = [ESTIMANDS[name](np.random.default_rng(seed)) for seed in range(10)]
    assert sum(e.interval[0] <= truth <= e.interval[1] for e, truth, _ in replicates) >= 8
    assert np.median([abs(e.value - oracle) / e.error for e, _, oracle in replicates]) < 1


def test_published_effects(data_directory):
    card = public_effects.estimate_card_effect(data_directory)[0]
    assert (card.value, card.error) == pytest.approx((0.1315, 0.055), abs=0.001)
    assert is_close(public_effects.estimate_pension_effect(data_directory), 11_450, error_count=1)
    assert public_effects.estimate_star_effect(data_directory).value == pytest.approx(16, abs=0.3)
    low, high = public_effects.estimate_jobs_effects(data_directory)[1].interval
    assert low < -0.0157 < high
    reactor = public_effects.estimate_reactor_effect(data_directory)
    assert (reactor.value, *reactor.interval) == pytest.approx((19.5, 17, 22), abs=0.5)


def test_lack_of_overlap_offers_the_populations_that_have_it(rows):
    frame = rows.assign(X=rows["X"] * (rows["Z"] > -0.5))
    refused = estimate(BACK_DOOR, frame, "Y", *UNIT_CONTRAST)
    assert refused.value is None
    assert refused[0].populations == ("treated", "overlap")
    assert str(refused).index("population='treated'") < str(refused).index("extrapolate=True")


def test_gain_over_present_practice_among_the_treated(rows):
    treated = estimate(BACK_DOOR, rows, "Y", *UNIT_CONTRAST, population="treated")
    withdrawal = estimate(BACK_DOOR, rows, "Y", {"X": 0}, {}, population="treated")
    assert withdrawal.value == pytest.approx(-treated.value, abs=1e-6)


def test_subgroups_are_tested_for_a_difference(rows):
    graph = f"{BACK_DOOR}; G -> Y"
    by_level = estimate(graph, rows, "Y", *UNIT_CONTRAST, by="G")
    assert dict(by_level.value) == pytest.approx({"E[Y | G = 0]": 1, "E[Y | G = 1]": 2}, abs=0.2)
    assert by_level.heterogeneity["E[Y] under X = 1"] < 1e-6
    by_quartile = estimate(graph, rows, "Y", *UNIT_CONTRAST, by="Z")
    limits = [-np.inf, *rows.Z.quantile([0.25, 0.5, 0.75]).round(1), np.inf]
    assert [each.rows for each in by_quartile.estimates] == np.histogram(rows.Z, limits)[0].tolist()
    assert min(by_quartile.heterogeneity.values()) > 0.01


def test_ratio_interval_is_unbounded_if_the_baseline_may_be_zero(rows):
    baseline = estimate(BACK_DOOR, rows, "Y", {"X": 0}).value
    frame = rows.assign(Y=rows["Y"] - baseline + 0.001)
    effect = estimate(BACK_DOOR, frame, "Y", *UNIT_CONTRAST, contrast="ratio")
    assert effect.interval == (-np.inf, np.inf)
    assert json.loads(effect.to_json())["interval"] == [None, None]
    ratio, lift = (
        estimate(BACK_DOOR, rows.assign(Y=rows["Y"] + 3), "Y", *UNIT_CONTRAST, contrast=contrast)
        for contrast in ("ratio", "lift")
    )
    assert is_close(lift, 0.5)
    assert np.subtract(ratio.interval, lift.interval) == pytest.approx([1, 1])


def test_forms_of_a_shift_agree(rng):
    x = 0.25 * rng.standard_t(5, size=4000)
    frame = pd.DataFrame({"X": x / x.std() / 4, "Y": 4 * x + 0.1 * rng.normal(size=4000)})
    policies = ["X = X - 0.5", {"X": dolab.Shift(-0.5)}, {"X": "down"}, "X = down"]
    values = estimate("X -> Y", frame, "Y", policies, {}).value
    assert np.ptp(values) < 1e-9
    assert values.iloc[0] == pytest.approx(-8 * x.std(), abs=0.05)


def test_several_instruments_give_two_stage_least_squares_and_are_compared(rng):
    level, (w, u, noise) = rng.integers(3, size=2000), rng.normal(size=(3, 2000))
    x = (level == 1) + w + u
    frame = pd.DataFrame({"Z": np.take(["a", "b", "c"], level), "W": w, "X": x, "Y": x + u + noise})
    graph, options = "Z -> X -> Y; W -> X; X <-> Y", {"instrument": ["Z", "W"]}
    design = np.column_stack([level[:, None] == range(3), w])
    fitted = design @ np.linalg.lstsq(design, x)[0]
    effect = estimate(graph, frame, "Y", *UNIT_CONTRAST, **options)[0]
    assert effect.value == pytest.approx(np.polyfit(fitted, frame.Y, 1)[0])
    assert np.ptp(effect.interval) == pytest.approx(3.92 * effect.error, rel=0.05)
    invalid = estimate(graph, frame.assign(Y=frame.Y + w), "Y", *UNIT_CONTRAST, **options)
    assert "The instruments disagree" in str(invalid)
    with pytest.raises(DolabError, match=r"W is not an instrument.*W -> Y is open"):
        estimate(f"{graph}; W -> Y", frame, "Y", *UNIT_CONTRAST, **options)


def test_instruments_are_named_and_narrow_the_bounds(rng):
    z, u = rng.integers(2, size=4000), rng.random(4000)
    x = z * (u < 0.8)
    frame = pd.DataFrame({"Z": z, "X": x, "Y": 1 * (rng.random(4000) < 0.3 * x + 0.5 * u)})
    (result,) = estimate("Z -> X -> Y; X <-> Y", frame, "Y", *UNIT_CONTRAST).estimates
    assert "can use an instrument: Z." in str(result)
    assert result.bounds[0] < 0.3 < result.bounds[1]
    assert np.ptp(result.bounds) == pytest.approx(1 - x[z == 1].mean())


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (BACK_DOOR, {"instrument": "Z"}, "not an instrument.*Z -> Y is open"),
        ("X -> Y; Z", {"instrument": "Z"}, "no open path"),
        ("X -> Y; X -> Z", {"instrument": "Z"}, "Z is affected by X"),
        (BACK_DOOR, {"mediator": "Z"}, "not a mediator"),
        ("X -> Z -> Y; Z <-> Y", {"mediator": "Z"}, "Z <-> Y is open"),
        ("X -> G -> Z -> Y; G -> Y", {"mediator": "Z"}, "Z <- G -> Y is open"),
        ("X -> G -> Y", {"by": "G"}, "affected by the policy"),
        ("X -> Z -> Y; X <-> Y", {"population": "treated"}, "needs an adjustment set"),
        (BACK_DOOR, {"population": "treatd"}, "Did you mean 'treated'"),
        (BACK_DOOR, {"instrument": "Z", "contrast": "ratio"}, "cannot be combined"),
        (BACK_DOOR, {"instrument": "X"}, "cannot be an instrument"),
        (BACK_DOOR, {"given": {"Z": (2, 1)}}, "low ≤ high"),
    ],
)
def test_invalid_questions_raise(graph, options, message, rows):
    with pytest.raises(DolabError, match=message):
        estimate(graph, rows, "Y", *UNIT_CONTRAST, **options)
