"""Commands give the same answers from a result file as from the data."""

import pytest

import dolab
from dolab.data.writing import write_study
from dolab.discovery import learn
from tests.cli.helpers import run_command, run_json_command
from tests.support.responses import build_system

SYSTEM = build_system(3, {(1, 2): 0.9, (2, 3): -0.9})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    write_study(SYSTEM.sample_study(300, [{"X1": 2.0}, {"X2": -2.0}]), directory)
    run_command("learn", directory, "-o", directory / "result.dolab")
    return directory, directory / "result.dolab"


@pytest.mark.parametrize(
    ("live", "stored"),
    [
        ("predict DATA --do X1=down", "predict FILE --do X1=down"),
        ("predict DATA --do X1=1;X2=2", "predict DATA --result FILE --do X1=1 --do X2=2"),
        ("suggest DATA", "suggest DATA --result FILE"),
        ("estimate learn DATA --outcome X3 --do X1=2", "estimate FILE DATA --outcome X3 --do X1=2"),
        ("relatives X1->X2;X2->X3 X2", "relatives FILE X2"),
    ],
)
def test_a_file_replaces_learning(files, monkeypatch, live, stored):
    paths = dict(zip(("DATA", "FILE"), files, strict=True))
    expected = run_json_command(*(paths.get(word, word) for word in live.split()))
    monkeypatch.setattr(learn, "run_passes", None)
    actual = run_json_command(*(paths.get(word, word) for word in stored.split()))
    assert {**actual, "do": None} == {**expected, "do": None}


def test_other_data_and_new_knowledge_are_refused(files):
    data, result = files
    assert not run_json_command("check", result, data)["rejected"]
    with pytest.raises(dolab.DolabError, match="was not learned from"):
        run_command("check", result, data, "--exclude", "X3")
    with pytest.raises(dolab.DolabError, match="already learned"):
        run_command("suggest", data, "--result", result, "--root", "X1")


def test_predict_and_validate_print_tables(files):
    data, result = files
    rows = run_json_command("predict", result, "--do", "X2=by 1")["changes"]
    assert [row["change"] for row in rows] == pytest.approx([0, 1, -0.9], abs=0.2)
    with pytest.raises(dolab.DolabError, match="NAME=SETTING"):
        run_command("predict", result, "--do", "X2")
    assert "Withheld 2 experiments in 2 folds" in run_command("validate", data)
