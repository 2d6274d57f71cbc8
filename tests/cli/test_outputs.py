"""Which files a command replaces, and what a saved result reads back as."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import dolab
from dolab import DolabError, Graph
from dolab.graphs.formats.files import FORMATS
from tests.cli.helpers import run_command, run_json_command
from tests.truth import build_linear_model

FAULTS = Path(__file__).parents[1] / "faults"
DATA = FAULTS / "chain.csv"
ESTIMATE = "estimate", "a -> b -> c", DATA, "--outcome", "c", "--dose", "a=-1,0,1"
CSV_WRITERS = [
    ("suggest", DATA, "-o"),
    ("learn", DATA, "-o"),
    ("convert", "a -> b", "-o"),
    ("plan", "a -- b", "--sheet"),
]
WRITERS = [
    *((command, "output.csv") for command in CSV_WRITERS),
    (("learn", DATA, "-o"), "output.json"),
    (("report", DATA, "-o"), "output.html"),
    (("report", DATA, "--picture"), "output.svg"),
    (("plan", "a -- b", "--html"), "output.html"),
    (("identify", "a -> b; a <-> b", "b", "--do", "a", "--picture"), "output.svg"),
    ((*ESTIMATE, "--picture"), "output.svg"),
    *((("draw", "a -> b", "-o"), f"output.{suffix}") for suffix in ("svg", "png", "pdf")),
    *((("convert", "a -> b", "--to", name, "-o"), "output") for name in FORMATS),
]
FILLED_SHEET = b"regime,regime_targets,regime_kind,a,b\nrun 1: b,b,hard,1.2,4.5\n"


@pytest.fixture
def forbid_work(monkeypatch):
    def fail_test(*_, **__):
        pytest.fail("The work started before the destination was checked.")

    for name in "learn", "plan", "estimate", "identify", "simulate":
        monkeypatch.setitem(vars(dolab), name, fail_test)
    monkeypatch.setattr("dolab.design.demo.run_demo", fail_test)


@pytest.mark.usefixtures("forbid_work")
@pytest.mark.parametrize("command", [*CSV_WRITERS, ("report", DATA, "-o")], ids=lambda c: c[0])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param((FAULTS / "sheet_with_note.csv").read_bytes(), id="note"),
        pytest.param((FAULTS / "sheet_filled.xlsx").read_bytes(), id="xlsx"),
        pytest.param(FILLED_SHEET, id="filled"),
        pytest.param(FILLED_SHEET.title(), id="capitalised"),
        pytest.param(DATA.read_bytes(), id="data"),
        pytest.param(b"from,to\n1.5,2.5\n3,4\n", id="numbers under an edge list's header"),
        pytest.param(b"source,target,weight\na,b,0.5\n", id="weighted edges"),
        pytest.param(b"a,b\n0,1\n0,0\n", id="square table"),
        pytest.param(b"height\n170\n182\n", id="one column"),
        pytest.param(b"a -> b  # per the 2019 trial\n", id="commented graph"),
    ],
)
def test_user_file_is_kept(command, content):
    Path("measurements").write_bytes(content)
    with pytest.raises(DolabError, match=r"Will not replace measurements.*--force"):
        run_command(*command, "measurements", *["--to", "edges"] * (command[0] == "convert"))
    assert Path("measurements").read_bytes() == content


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_force_replaces_a_user_file_and_an_output_needs_no_force(command, name):
    Path(name).write_bytes(FILLED_SHEET)
    with pytest.raises(DolabError, match="Will not replace"):
        run_command(*command, name)
    run_command(*command, name, "--force")
    assert Path(name).read_bytes() != FILLED_SHEET
    run_command(*command, name)


def test_force_does_not_replace_an_input():
    shutil.copy(DATA, "data.csv")
    with pytest.raises(DolabError, match="over the input"):
        run_command("learn", "data.csv", "-o", "data.csv", "--force")
    assert Path("data.csv").read_bytes() == DATA.read_bytes()


@pytest.mark.usefixtures("forbid_work")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("suggest", DATA, "-o", "next.pdf"), r"End the name in \.csv"),
        (("plan", "a -- b", "--sheet", "next.PDF", "--force"), r"End the name in \.csv"),
        (("learn", DATA, "-o", "edges.parquet"), r"End the name in \.dolab or \.csv"),
        (("report", DATA, "-o", "page.pdf"), r"End the name in \.html"),
        (("plan", "a -- b", "--html", "page.pdf"), r"End the name in \.html"),
        ((*ESTIMATE, "--picture", "curve.png"), r"End the name in \.svg"),
        (("convert", "a -> b", "--to", "dot", "-o", "graph.json"), r"End the name in \.dot"),
        (("plan", "a -- b", "--sheet", "both", "--html", "both"), "named for both"),
        (("demo", DATA / "demo"), "Cannot write"),
        (("simulate", DATA / "simulated"), "Cannot write"),
        *(((*command, f"missing/{name}"), "no directory missing") for command, name in WRITERS),
    ],
)
def test_invalid_destination_is_rejected_before_the_work(arguments, message):
    with pytest.raises(DolabError, match=message):
        run_command(*arguments)
    assert not list(Path().iterdir())


@pytest.mark.usefixtures("forbid_work")
def test_unwritable_directory_is_rejected_before_the_work(monkeypatch):
    def deny_permission(**_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", deny_permission)  # modes do not bind root
    with pytest.raises(DolabError, match=r"Cannot write report\.html: Permission denied"):
        run_command("report", DATA)


def test_demo_can_be_repeated_but_keeps_edited_data():
    for _ in range(2):
        run_command("demo")
    data_path = Path("dolab-demo/data.csv")
    edited = data_path.read_bytes() + b"a note\n"
    data_path.write_bytes(edited)
    with pytest.raises(DolabError, match=r"Will not replace dolab-demo.data\.csv"):
        run_command("demo")
    assert data_path.read_bytes() == edited


def list_outcomes(estimate):
    """Return the distinct values, or None for no value, over the alternatives of `estimate`."""
    return {alternative["value"] for alternative in estimate["alternatives"] or [estimate]}


@pytest.mark.parametrize("name", ["result.json", "edges.csv"])
def test_saved_result_reads_back_with_its_latent_factor(name):
    data_path = FAULTS / "hidden_factor.csv"
    result = dolab.learn(dolab.read(data_path))
    assert result.followers
    run_command("learn", data_path, "-o", name)
    assert dolab.read_graph(name) == result.whole_graph
    assert dolab.read_graph(dolab.write_graph(result, "graph.dot")) == result.whole_graph
    question = "--outcome", "g1", "--do", "g0 = 1", "--versus", "g0 = 0"
    saved = run_json_command("estimate", name, data_path, *question)["estimates"][0]
    for graph in result, result.whole_graph:
        live = dolab.estimate(graph, result.study, "g1", "g0 = 1", "g0 = 0")[0].to_dict()
        assert saved["value"] == live["value"]
    assert list_outcomes(saved) == list_outcomes(live)  # a graph file has no sampled DAGs
    assert run_command("search", data_path, "--method", "ges", "--start", name)


def test_edge_table_holds_the_statistics_and_no_formula():
    frame = build_linear_model("a -> c <- b; d", -0.8).sample(2000)
    frame.set_axis(["=1+1", "@c", "β", "-d"], axis=1).to_csv("data.csv", index=False)
    saved = run_json_command("learn", "data.csv", "-o", "edges.csv")
    table, expected = pd.read_csv("edges.csv"), pd.DataFrame(saved["edges"])
    assert list(table) == list(expected)
    for column in "probability", "adjacency", "effect":
        assert table[column].dropna().tolist() == pytest.approx(expected[column].tolist(), 1e-5)
    assert table.evidence.dropna().str.lstrip("'").tolist() == expected.evidence.tolist()
    for column in "source", "edge", "target", "evidence":
        assert not table[column].dropna().str.match("[-=+@]").any()
    assert dolab.read_graph("edges.csv") == Graph(**saved["graph"])


def test_possible_edge_in_a_table_is_no_edge():
    assert dolab.read_graph(FAULTS / "edge_table.csv") == Graph.parse("a -> c; b")
