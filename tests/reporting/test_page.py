import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dolab
from dolab.data.regimes import Regime
from dolab.data.writing import write_study
from dolab.graphs.formats.files import write_knowledge
from dolab.models.generators import erdos_renyi, random_linear
from dolab.models.specifications import generate_experiments
from dolab.reporting import page as page_module
from tests.cli.helpers import run_command, run_json_command
from tests.reporting.helpers import (
    extract_panel_data,
    extract_text,
    render_page,
    replace_attributes,
)
from tests.support.feedback import simulate_equilibria


def find_edge(page, claim):
    return next(entry for entry in extract_panel_data(page)["edges"] if entry["claim"] == claim)


def test_the_findings_come_first_in_plain_words(result):
    page = render_page(result)
    opening = extract_text(page).partition("The graph")[0]
    assert "dose raises level" in opening
    assert "level lowers growth" in opening
    assert re.search("which is the cause: (a — b|b — a)", opening)
    assert "No link was found for isolated" in extract_text(page)
    assert all(sentence in extract_text(page) for sentence in (*result.notes, *result.assumptions))
    assert not re.search(r'\bsrc=|href="[^#]|url\(', page)


def test_uncertain_directions_and_stopped_runs_are_reported_first(result):
    edges = result.edges.copy()
    edges.loc[edges.source == "level", "probability"] = 0.6
    page = render_page(replace_attributes(result, edges=edges, stopped="Stopped by Ctrl-C."))
    opening = extract_text(page).partition("The graph")[0]
    assert "3 direct links among 6 variables, and give the direction of 1." in opening
    assert re.search("which is the cause: [^.]*level → growth", opening)
    assert "Unfinished Stopped by Ctrl-C." in opening
    assert find_edge(page, "level may lower growth, or growth lower level")
    assert ">60% ?</text>" in page


def test_uninformative_experiment_is_not_recommended(result):
    batch = dolab.suggest(result, ranges={"dose": (0, 0.1)})
    assert "Do next Stop here. More experiments of this size" in extract_text(
        render_page(result, suggestions=batch)
    )


def test_plots_summarise_the_rows_of_each_kind_of_regime(result):
    observed, cause_set, effect_set = find_edge(render_page(result), "dose raises level")["plot"][
        "series"
    ]
    for groups, row_count, slope in (observed, 600, 2), (cause_set, 100, 2), (effect_set, 100, 0):
        rows, x, mean, _ = np.transpose(groups)
        assert rows.sum() == row_count
        assert np.polyfit(x, mean, 1)[0] == pytest.approx(slope, abs=0.3)


def test_no_row_can_be_read_from_the_page(result):
    rare_row = result.study.to_frame().iloc[:1, 1:].assign(dose=3.14159, level=6.28318)
    page = render_page(
        dolab.learn(result.study.append(rare_row, Regime("one mouse", "hard", ("dose",))))
    )
    groups = [
        group
        for entry in extract_panel_data(page)["edges"]
        for series in entry["plot"]["series"]
        for group in series
    ]
    assert min(rows for rows, *_ in groups) >= 5
    assert 'title="one mouse"' not in page
    assert "one mouse" not in json.dumps(extract_panel_data(page))
    assert "for having under 5 rows: 1 experiment" in extract_text(page)


def test_the_heat_map_marks_targets_and_directions(result):
    table = re.search('<table class="heat">.*?</table>', render_page(result), re.DOTALL)[0]
    names = re.findall(r">(\w+)</button>", table)
    row = re.search(">level</th>.*", table)[0]
    cells = dict(zip(names, re.findall('<td class="(.*?)"', row), strict=True))
    assert re.fullmatch(r"up s\d target", cells["level"])
    assert cells["growth"].startswith("down")
    assert cells["dose"] == ""


def test_wrong_graph_is_reported_as_rejected(result):
    incomplete_graph = dolab.Graph([("dose", "level")], [("a", "b")], nodes=result.graph.nodes)
    text = extract_text(render_page(replace_attributes(result, graph=incomplete_graph)))
    assert "The graph does not explain everything" in text
    assert re.search("growth depends on level|level depends on growth", text)


def test_only_a_monotone_curve_has_a_sign():
    x, *noise = np.random.default_rng(0).normal(size=(3, 1000))
    frame = pd.DataFrame({"x": x, "valley": (x - 0.3) ** 2, "step": np.tanh(3 * x)})
    frame[["valley", "step"]] += 0.3 * np.transpose(noise)
    page = render_page(dolab.learn(frame, knowledge=dolab.Knowledge(roots=["x"])))
    assert {"x affects valley", "x raises step"} <= {
        entry["claim"] for entry in extract_panel_data(page)["edges"]
    }


def test_study_without_edges_or_experiments_is_reported():
    frame = pd.DataFrame({"p": np.tile([1.0, 2, 3, 4, 5, 6], 6), "q": np.repeat(np.arange(6.0), 6)})
    page = dolab.report(dolab.Study(frame, columns=["p", "q"]))
    text = extract_text(page.read_text(encoding="utf-8"))
    assert "No direct link among 2 variables" in text
    assert "What each experiment moved" not in text


def test_large_study_is_truncated_with_a_note(monkeypatch):
    model = random_linear(erdos_renyi(100, 3))
    result = dolab.learn(dolab.simulate(model, 400, generate_experiments(model, 45, 0), 10))
    page = render_page(result)
    assert len(page.encode()) < 500_000
    assert "of the best-connected of 100 variables" in extract_text(page)
    assert "40 of 45 experiments and 50 of 100 variables" in extract_text(page)
    assert re.search(r"The tests used \d+ of the 100 variables", extract_text(page))
    monkeypatch.setattr(page_module, "MAX_EDGE_COUNT", 20)
    page = render_page(result)
    assert f"The {len(result.edges) - 20} least likely links are left out" in extract_text(page)


def test_the_command_takes_knowledge_ranges_effects_and_pictures(result, monkeypatch, tmp_path):
    write_study(result.study, ".")
    arguments = ["report", "data.csv", "--regimes", "regimes.csv", "--require", "a -> b"]
    arguments += ["--outcome", "growth", "--do", "dose = 1", "--versus", "dose = 0"]
    arguments += ["--range", "isolated=-1:1", "--picture", "graph.svg", "--json"]
    write_knowledge(dolab.Knowledge(required=[("isolated", "a")]), "known.txt")
    arguments += ["--knowledge", "known.txt"]
    monkeypatch.setattr("sys.argv", ["dolab", *arguments])
    output = json.loads(run_command(*arguments))
    assert output["effects"][0]["value"] == pytest.approx(-1, abs=0.3)
    assert all(list(entry["do"]) == ["isolated"] for entry in output["experiments"])
    text = extract_text((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "a raises b" in text
    assert ["isolated", "a"] in output["graph"]["directed"]
    assert "95% interval" in text
    assert "dolab report data.csv --regimes regimes.csv --require 'a -> b'" in text
    assert (tmp_path / "graph.svg").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--outcome", "growth"], "both --outcome and --do"),
        (["--outcome", "grwth", "--do", "dose = 1"], "Did you mean 'growth'"),
        (["--picture", "graph.jpg"], "end the name in .svg"),
        (["--picture", "same.svg", "-o", "same.svg"], "both the page and a picture"),
        (["--require", "known.txt", "-o", "known.txt"], "Will not write over the input"),
    ],
)
def test_invalid_options_are_rejected(result, tmp_path, options, message):
    write_study(result.study, ".")
    (tmp_path / "known.txt").write_text("a -> b")
    with pytest.raises(dolab.DolabError, match=message):
        run_command("report", "data.csv", *options)


def test_the_demo_plots_errors_beside_random_choice(tmp_path):
    run_command("demo")
    page = (tmp_path / "dolab-demo/report.html").read_text(encoding="utf-8")
    chart = re.search("<svg[^>]*wrong edges against experiments.*?</svg>", page)[0]
    assert {"dolab", "random"} <= set(extract_text(chart).split())


def test_every_option_that_the_page_names_exists(result):
    write_study(result.study, ".")
    arguments = ["report", "data.csv", "--regimes", "regimes.csv", "--range", "isolated=-1:1"]
    arguments += ["--outcome", "growth", "--do", "dose = 50", "--versus", "dose = 0"]
    run_command(*arguments)
    text = extract_text(Path("report.html").read_text(encoding="utf-8")).partition("To reproduce")[
        0
    ]
    assert set(re.findall(r"--[a-z][a-z-]+", text)) == {"--extrapolate"}
    (effect,) = run_json_command(*arguments, "--extrapolate")["effects"]
    assert effect["value"] == pytest.approx(-50, rel=0.3)


def test_effect_is_zero_at_the_reference_value(result):
    effect = dolab.estimate(result, result.study, "growth", {"dose": [-1, 0, 1]}, {"dose": 0})
    assert (effect[1].value, effect[1].interval) == (0, (0, 0))
    assert "dose = 0 0 (95% interval 0 to 0)" in extract_text(render_page(result, effects=effect))


@pytest.mark.parametrize(
    "evidence", ["setting dose moved level; this rests on it", "implied by the other edges"]
)
def test_findings_and_table_give_one_account_of_the_evidence(result, evidence):
    edges = result.edges.query("source == 'dose' and target == 'level'").assign(evidence=evidence)
    opening, _, rest = extract_text(render_page(replace_attributes(result, edges=edges))).partition(
        "The graph Show"
    )
    assert evidence in opening
    assert evidence in rest
    assert ("For 1, an experiment on the cause moved" in opening) == ("moved" in evidence)


def test_feedback_is_named_and_drawn():
    result = dolab.learn(simulate_equilibria("abct"))
    page = render_page(result)
    assert "Feedback a, b and c cause each other" in extract_text(page)
    assert "closes a feedback loop" in extract_text(page)
    claims = [entry["claim"] for entry in extract_panel_data(page)["edges"]]
    assert all(claims.count(claim) == 1 for claim in ("a raises b", "b raises c", "c lowers a"))
    for graph in result, result.whole_graph:
        svg = dolab.draw(graph, "graph.svg").read_text(encoding="utf-8")
        assert svg.count('stroke-dasharray="9.0 2.0 2.0 2.0"') == len(result.feedback_edges)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("light_tunnel/data.csv.gz", " in light tunnel"),
        ("data/screen v1.2.csv", " in screen v1.2"),
        ("data/results_2.csv", ""),
    ],
)
def test_title_names_the_study(result, path, expected):
    Path(path).parent.mkdir()
    result.study.to_frame().iloc[:30, 1:].to_csv(path, index=False)
    assert page_module._compose_title(dolab.read(path)) == f"What causes what{expected}"


def test_the_command_takes_estimands_a_rule_and_predictions_and_shows_units():
    rng = np.random.default_rng(0)
    (age, noise), drug = rng.normal(size=(2, 400)), rng.integers(2, size=400)
    relief = [f"{value:.3f} mm" for value in drug * (1 + 2 * age) + age + noise]
    pd.DataFrame({"age": age, "drug": drug, "relief": relief}).to_csv("data.csv", index=False)
    arguments = ["report", "data.csv", "--root", "age", "--root", "drug", "--outcome", "relief"]
    arguments += ["--do", "drug = 1", "--versus", "drug = 0", "--population", "treated"]
    arguments += ["--by", "age", "--rule-target", "drug", "--rule-input", "age"]
    output = run_json_command(*arguments, "--predict", "age=1", "--range", "age=-1:1")
    assert output["effects"][0]["population"] == "treated"
    text = extract_text(Path("report.html").read_text(encoding="utf-8"))
    assert "Outcomes (mm) among the treated" in text
    assert "The subgroups differ" in text
    assert f"A learned rule {output['policies'][0]['rule']}" in text
    assert "relief (mm)" in text.partition("Under age=1")[2]
