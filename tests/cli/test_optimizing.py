"""The commands that optimize an outcome."""

from pathlib import Path

import pandas as pd
import pytest

import dolab
from tests.cli.helpers import run_command, run_json_command

GOAL = "--maximize", "y", "--range", "x=0:4", "--range", "kind=a,b"


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("suggest", *GOAL, "--batch", 12, "-o", "first.csv")
    table = pd.read_csv("first.csv")
    table.assign(y=(table.kind == "b") - (table.x - 1) ** 2).to_csv("first.csv", index=False)
    return "first.csv"


def test_a_first_design_leads_to_the_optimum_and_its_report(sheet):
    optimum = run_json_command("optimize", sheet, *GOAL)
    assert optimum["do"]["kind"] == "b"
    assert optimum["do"]["x"] == pytest.approx(1, abs=0.1)
    run_command("report", sheet, *GOAL)
    page = Path("report.html").read_text(encoding="utf-8")
    assert "best y against runs" in page
    assert "response of y to x" in page
    assert "expected improvement" in page or "Consider stopping" in page


def test_ask_keeps_a_run_pending_until_tell_records_it(sheet):
    loop = sheet, "--directory", "runs"
    first, second = (run_json_command("ask", *loop, *GOAL) for _ in range(2))
    assert first["experiments"][0]["do"] != second["experiments"][0]["do"]
    arguments = "tell", *loop, "--run", first["ids"][0], "--value", "y=0.875"
    assert run_json_command(*arguments) == {"finished": 1, "pending": 1, "version": 1}
    last_row = dolab.read([sheet, "runs"]).to_frame().iloc[-1]
    assert (last_row.x, last_row.y) == (first["experiments"][0]["do"]["x"], 0.875)
    with pytest.raises(dolab.DolabError, match="no pending run"):
        run_command(*arguments)


def test_ask_and_tell_start_without_data(tmp_path):
    loop, settings = ("--directory", tmp_path), []
    for value in range(4):
        answer = run_json_command("ask", *loop, *GOAL)
        settings.append(answer["experiments"][0]["do"]["x"])
        run_command("tell", *loop, "--run", answer["ids"][0], "--value", f"y={value}.5")
    assert len(set(settings)) == 4
    assert list(dolab.read(tmp_path).to_frame().x) == settings


def test_a_result_file_of_single_runs_is_reused(sheet):
    run_command("learn", sheet, "-o", "first.dolab")
    optimum = run_json_command("optimize", sheet, *GOAL, "--result", "first.dolab")
    assert optimum == run_json_command("optimize", sheet, *GOAL)
