from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dolab
from dolab import DolabError, Study
from dolab.data import raw_table

pytestmark = pytest.mark.filterwarnings("ignore::dolab.core.errors.DolabWarning")


def read_cells(cells, delimiter=";", **options):
    frame = pd.DataFrame({"a": np.resize([3, 1, 4, 1, 5, 9, 2], len(cells)), "y": cells})
    frame.to_csv("data.csv", index=False, sep=delimiter)
    return dolab.read("data.csv", **options)


def assert_values(study, expected):
    np.testing.assert_array_equal(study.to_frame(variables_only=True).y, expected)


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["40%", "100 %", "0"], [40, 100, 0], "%"),
        (["45 mg", "4,5 mg", "1.200,5 mg"], [45, 4.5, 1200.5], "mg"),
        (["$47", "$1,200", "($3)"], [47, 1200, -3], "$"),
        (["24h", "48h", "NA"], [24, 48, np.nan], "h"),
        (["-3.5 °C", "20 °C", "21"], [-3.5, 20, 21], "°C"),
        (["1.5", "#DIV/0!", "*", "2"], [1.5, np.nan, np.nan, 2], None),
        (["2.5-", "\uff15", "1"], [-2.5, 5, 1], None),
        (["1.034.567", "886", "1.114"], [1034567, 886, 1114], None),
    ],
)
def test_formatted_cells_are_numbers(cells, expected, unit):
    study = read_cells(cells)
    assert_values(study, expected)
    assert (study.units.get("y"), study.censored_mask) == (unit, None)


@pytest.mark.parametrize(
    "levels", [["1st", "2nd"], ["1A", "2A"], ["<5", ">5"], ["<18", "18-65"], ["AA", "Aa", "aa"]]
)
def test_labels_with_digits_stay_categories(levels):
    assert sorted(read_cells(levels * 4).levels["y"]) == sorted(levels)


def test_ambiguous_thousands_need_the_decimal_separator():
    cells = ["886", "1.034", "932"]
    with pytest.raises(DolabError, match=r"'1\.034' could be a decimal mark.*--decimal"):
        read_cells(cells)
    assert_values(read_cells(cells, decimal=","), [886, 1034, 932])
    assert_values(read_cells(["886.000", "1.034", "9.320"]), [886, 1.034, 9.32])


def test_mixed_units_are_refused():
    with pytest.raises(DolabError, match="one unit"):
        read_cells(["1 mg", "2 g", "3 mg", "4 mg"])
    with pytest.raises(DolabError, match="both 'mg' and 'g'"):
        read_cells(["1 mg", "2 mg", "3 mg"]).join(read_cells(["1 g", "2 g", "3 g"]))


@pytest.mark.parametrize("is_streamed", [False, True])
def test_censored_cells_and_sentinels_follow_the_rows(monkeypatch, is_streamed):
    monkeypatch.setattr(raw_table, "MAX_IN_MEMORY_CELLS", 0 if is_streamed else 100)
    columns = {"y": ["2", "<LOD", "n.d.", "<0.5", "7", ">9"], "z": [0.1, -999, 3, 2, 5, 4]}
    pd.DataFrame(columns).to_parquet("data.parquet")
    study = dolab.read("data.parquet")
    assert_values(study, [2, 0.5, 0.5, 0.5, 7, 9])
    assert (study.missing.tolist(), study.min_values.tolist()) == ([0, 1], [0.5, 0.1])
    assert "Read -999 in 'z' as missing" in " ".join(study.notes)
    joined = study.take_rows(np.array([0, 1, 5])).append({"y": ["<1"], "z": [1]}, "observational")
    assert joined.censored_mask.T.tolist() == [[False, True, True, True], [False] * 4]


def test_listed_missing_values_replace_the_defaults():
    study = read_cells(["1", "ND", "-7", "-999", "lost"], missing_values=["nd", -7, "lost"])
    assert_values(study, [1, np.nan, np.nan, -999, np.nan])


def test_plausible_values_and_settings_are_not_sentinels():
    frame = pd.DataFrame(
        {"y": [-999, -800, 0, 999], "dose": [1, 2, 3, 999], "regime": ["ctrl"] * 3 + ["dose"]}
    )
    assert Study(frame).missing.tolist() == [0, 0]


@pytest.mark.parametrize("name", ["sample", "plot"])
def test_mostly_numeric_identifier_is_dropped(name):
    Path("data.csv").write_text(f"{name},y\n135,1.5\n136A,2\n140,4\n")
    assert dolab.read("data.csv").left_out == {name: "it holds identifiers"}


def test_declared_levels_are_kept():
    study = Study(pd.DataFrame({"y": pd.Categorical(["Wt", "WT", "NA"] * 3)}))
    assert study.levels == study.join(study).levels == {"y": ("NA", "WT", "Wt")}
