import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import DolabError, Study
from dolab.core.errors import DolabWarning
from dolab.data.column_types import is_discrete
from tests.data.examples import TABLE, VALUES, assert_matches_example, make_frame, save_csv

pytestmark = pytest.mark.filterwarnings("error::dolab.core.errors.DolabWarning")


@pytest.mark.parametrize(
    ("distinct_count", "row_count", "expected"),
    [(2, 3, True), (5, 15, True), (5, 14, False), (6, 1000, False)],
)
def test_discrete_column_has_few_values_that_repeat(distinct_count, row_count, expected):
    assert is_discrete(distinct_count, row_count) == expected


@pytest.mark.parametrize("token", ["NA", "n/a", "None", "-", "#N/A", " ", "missing", "NULL"])
def test_missing_value_tokens_become_nan(token):
    study = dolab.read(save_csv(TABLE.assign(p=[token, *VALUES.p[1:]])))
    assert (study.missing.tolist(), study.levels) == ([1, 0, 0], {})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patientId", np.resize([11, 15, 12], 18)),
        ("Sample", np.arange(18) * 3 + 100),
        ("start_time", 1.7e9 + np.arange(18) * 60),
        ("timestamp", 1.7e9 + np.arange(18) * 2.5),
        ("when", [f"2026-01-{day + 10}T10:00:00" for day in range(18)]),
        ("remark", np.resize(["the pump was a bit loud", "nothing of note to report today"], 18)),
    ],
)
def test_identifiers_dates_and_free_text_are_dropped(name, values):
    with pytest.warns(DolabWarning, match=f"Left out {name!r}"):
        assert_matches_example(dolab.read(save_csv(TABLE.assign(**{name: values}))))


@pytest.mark.parametrize("row_count", [12, 600])
def test_repeated_long_levels_are_a_category(row_count):
    levels = tuple(f"Dulbecco modified {letter} with serum and salts" for letter in "ABC")
    values = np.random.default_rng(0).normal(size=row_count)
    frame = pd.DataFrame({"medium": np.resize(levels, row_count), "growth": values})
    assert Study(frame).levels == dolab.read(save_csv(frame)).levels == {"medium": levels}


def test_sentences_that_seldom_repeat_are_free_text():
    sentences = [f"the pump stopped for {count} minutes" for count in range(5)]
    with pytest.warns(DolabWarning, match="'k': it holds identifiers or free text"):
        assert "k" in Study(make_frame(k=sentences + ["nothing to report"] * 55)).left_out


def test_requested_identifier_is_kept():
    frame = VALUES.assign(step=range(18))
    assert Study(frame, columns=["step", "p"]).variables == ("step", "p")
    assert "step" in Study(frame, types={"step": "number"}).variables


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (7, "is constant"),
        (np.nan, "is empty"),
        (np.arange(60), "numbers the rows"),
        ([f"S{number}" for number in range(60)], "holds identifiers"),
        (pd.date_range("2026-01-01", periods=60), "holds dates"),
        (np.resize(["1 Jan 2026", "2 Jan 2026"], 60), "holds dates"),
    ],
)
def test_dropped_column_is_reported_with_its_reason(values, reason):
    with pytest.warns(DolabWarning, match=f"'k': it {reason}"):
        assert Study(make_frame(k=values)).variables == ("Stat2", "Irf1")


@pytest.mark.parametrize(("cell", "message"), [("oops", "'oops'"), (np.inf, "infinite")])
def test_invalid_cell_is_reported_with_its_row(cell, message):
    with pytest.raises(DolabError, match=f"row 2: the column 'k'.*{message}"):
        Study(make_frame(k=[0.5, 1.5, cell, *range(57)]))


def test_long_columns_of_identifiers_are_dropped_and_those_of_quantities_kept():
    rows = pd.Series(np.arange(6000))
    frame = pd.DataFrame({"cell": "c" + rows.astype(str), "mass": (rows / 4).astype(str) + " g"})
    with pytest.warns(DolabWarning, match="'cell': it holds identifiers"):
        assert dolab.read(save_csv(frame)).to_frame().mass.tolist() == (rows / 4).tolist()


def test_trailing_punctuation_distinguishes_no_level():
    lots = ["red.", "red", "Blue,", "blue", "approx.", "approx."] * 3
    study = dolab.Study(pd.DataFrame({"lot": lots, "y": np.arange(18) ** 0.5}))
    assert study.levels["lot"] == ("approx.", "blue", "red")
