import json
import random
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import dolab
from dolab import DolabError, Graph, Knowledge
from dolab.cli.main import app
from dolab.graphs.formats.files import (
    FORMATS,
    graph_text,
    parse_graph,
    read_knowledge,
    write_graph,
    write_knowledge,
)
from dolab.graphs.formats.libraries import from_networkx, to_dowhy, to_networkx, to_pgmpy
from tests.support.graph_samples import GRAPH_SAMPLES

DAG = Graph.parse("p -> r <- q; u")
UNDIRECTED = Graph.parse("p -> r <- q; s -- t; u")
CONFOUNDED = Graph.parse("p -> r <- q; p <-> r; s -- t; s <-> t; h -> p; h [latent]; k [latent]; u")
SPECIAL_NAMES = Graph(
    [("<script>", 'a"b'), ("=SUM(A1)", "cell count"), ("dosé", "a,b;c"), ("p44/42", "&")]
)
UNSUPPORTED_GRAPHS = {
    "tetrad": [SPECIAL_NAMES],
    "bif": [UNDIRECTED, CONFOUNDED, SPECIAL_NAMES],
    "adjacency": [CONFOUNDED],
    "pcalg": [CONFOUNDED],
    "sif": [CONFOUNDED],
}


def read_content(content, name="graph.txt"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return dolab.read_graph(name)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("graph", [DAG, UNDIRECTED, CONFOUNDED, SPECIAL_NAMES])
def test_graph_round_trips_or_export_raises(graph, format):
    if graph in UNSUPPORTED_GRAPHS.get(format, []):
        with pytest.raises(DolabError, match=r"cannot hold|the name"):
            write_graph(graph, "graph", format)
        assert not Path("graph").exists()
    else:
        write_graph(graph, "graph", format)
        assert dolab.read_graph("graph", "pcalg" if format == "pcalg" else None) == graph


@settings(max_examples=60)
@given(
    st.lists(st.text("ab01 \\\"',;|<>-=#(&é\n", min_size=1), min_size=3, max_size=3, unique=True)
)
def test_no_name_is_silently_changed(tmp_path_factory, names):
    graph, directory = Graph([names[:2]], nodes=names), tmp_path_factory.getbasetemp()
    for format in FORMATS:
        try:
            path = write_graph(graph, directory / "graph", format, overwrite=True)
        except DolabError:
            assert format not in ("json", "text")
        else:
            assert dolab.read_graph(path, format) == graph


def test_dagitty_with_chains_and_latent_and_isolated_nodes():
    graph = read_content('dag { "cell count" <- dose -> pH -> yield; u [latent]; lone }')
    assert (len(graph.nodes), len(graph.directed), graph.latent) == (6, 3, ("u",))
    assert dolab.read_graph(write_graph(graph, "again.dagitty")) == graph


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("dag{a->{b c}<-d e[u]}", "a -> b <- d; a -> c <- d; e [latent]"),
        ("/* x */ graph G { a -- b -- c }", "a -- b -- c"),
        ("digraph { {edge [dir=none] a -> b} c:n -> d [dir=back] }", "a -- b; d -> c"),
        ("digraph { a, b -> c; a -> b [style=invis] }", "a -> c <- b"),
        ("digraph { 0 [label=x] 1 [label=y] 0 -> 1 [dir=both, arrowtail=none] }", "x -> y"),
        (
            "Graph Nodes:\na;b\n\nGraph Edges:\n1. a <-- b dd nl\n\nGraph Attributes:\nBIC: 3",
            "b -> a",
        ),
        ("G1\tG2\t1\nG2\tG3\t0\n", "G1 -> G2; G3"),
        ("a b\nb c\n", "a -> b -> c"),
        ("a E\nb E\n\nc E\n", "a -> E <- b; c -> E"),
        ("2 1\n3 1\n4 1\n\n2 3\n", "2 -> 1 <- 3; 2 -> 3; 4 -> 1"),
        ("X E\nM 1\nY O\n\nX M\nM Y\n", "X -> M -> Y"),
        ("a%20b E @0,1\nu U @1,-2.5\ny O\n\nu a%20b @1,2 y", '"a b" <- u -> y; u [latent]'),
        ("a E @0,1\nb O @1,1\n", "a; b"),
        ("dag { node -> edge -> subgraph }", "node -> edge -> subgraph"),
        ("digraph { u [unobserved]; u -> x }", "u -> x; u [latent]"),
        ("digraph { a -> subgraph s { b -> c } }", "a -> b -> c; a -> c"),
        ("digraph { subgraph s { b c } a -> subgraph s { d } }", "b <- a -> c; a -> d"),
        ("digraph { subgraph s { {b} c } a -> subgraph s; d }", "b <- a -> c; d"),
        ('strict digraph "G" { rankdir=LR; Node [shape=box] "a" + "b" -> nodes }', "ab -> nodes"),
        ("My edges\n\n;Effect;Cause\n1;b;a\n2;c;b\n".encode("utf-16"), "a -> b -> c"),
        ("7157 pd 1026\n1026 pp 1017 595\n4193\n", "7157 -> 1026 -- 1017; 1026 -- 595; 4193"),
        ("a b\tpd\tc\nc\tpp\ta b\nc\tpp\tc\n", '"a b" -> c'),
        ("a 1 and1\nb -1 and1\nand1 1 c\n", "a -> and1 <- b; and1 -> c; and1 [latent]"),
        ("2 1 0.5\n3 1 0.7\n4 1 0.1\n5 1 0.2\n6 1 1", "2 -> 1 <- 3; 4 -> 1 <- 5; 6 -> 1"),
        ("[A][B|A][C|A:B][D]", "A -> B -> C; A -> C; D"),
        ('[1] "[cell count][B|cell count]"\n', '"cell count" -> B'),
        ("0 1 0\n0 0 0.5\n0 0 0\n", "X1 -> X2 -> X3"),
        ("0,1\n0,0\n", "X1 -> X2"),
        ("0 1\n2 0\n", "2 -> 0 -> 1"),
        ("0,1,2\n0,1,0\n0,0,1\n0,0,0\n", "0 -> 1 -> 2"),
        ("0 -1 0\n1 0 1\n0 1 0\n", "X1 -> X2 <-> X3"),
        ('"","from","to"\n"1","a","b"\n"2","b","a"\n"3","b","c"\n"4","c","b"\n', "a -- b -- c"),
        ("source,edge,target,probability\na,->,c,0.91\nb,?,c,0.23", "a -> c; b"),
        (
            "Graph Nodes:\na;b;c\nGraph Edges:\n1. a --> b [a --> b]:0.9;[no edge]:0.1;\n"
            "2. b ... c [b --> c]:0.2;[no edge]:0.8;",
            "a -> b; c",
        ),
        (
            'Creator "igraph" Version 1 graph [ directed 1 node [ id 0 name "a" ] '
            'node [ id 1 name "b" ] node [ id 2 isGroup 1 ] edge [ source 0 target 1 ] ]',
            "a -> b",
        ),
        (
            '<graphml><key id="k" for="node" attr.name="latent"><default>true</default></key>'
            '<key id="e" for="edge" attr.name="kind"><default>bidirected</default></key><graph>'
            '<node id="u"/><node id="x"><data key="k">false</data></node>'
            '<edge source="u" target="x"/></graph></graphml>',
            "u <-> x; u [latent]",
        ),
        (
            '<graphml><graph><node id="g"><graph><node id="a"/><node id="b"><data><y:NodeLabel/>'
            "<y:NodeLabel>&lt;html&gt;Z&lt;sub&gt;1&lt;/sub&gt;</y:NodeLabel></data></node></graph>"
            '</node><node id="c"/><edge source="g" target="c"/></graph></graphml>',
            "a -> c <- Z1",
        ),
        (
            '<sem><semVariables><continuousVariable name="a"/><continuousVariable name="b"/>'
            '</semVariables><edges><edge causeNode="a" effectNode="b"/></edges>'
            '<jointErrorDistribution><normal node1="a" node2="b"/></jointErrorDistribution></sem>',
            "a -> b; a <-> b",
        ),
        ("digraph { 0 [name=x]; 1 [name=y]; 0 -> 1 }", "x -> y"),
        *GRAPH_SAMPLES.values(),
        (",a,b\nb,0,0\na,0,-0.8\n", "a -> b"),
        ("from,to,x\n0,1,0\n0,0,1\n0,0,0\n", "from -> to -> x"),
        (json.dumps({"graph": DAG.to_dict(), "edges": [], "version": 1}), str(DAG)),
    ],
)
def test_dialects(content, expected):
    assert read_content(content) == Graph.parse(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no graph"),
        ("dag {\n a -> \n}", "Line 3: expected a name"),
        ("digraph { a -> b", "found the end of the file"),
        ("X E\nY O\n\nX Z", "'Z'"),
        ("X E\nY S\n\nX Y", "selected on 'Y'"),
        ("network n {\n}\nvariable a { type discrete [ 3 ] { x, y }; }", "n distinct levels"),
        ("network n {\n}\nvariable a {\n", "Line 3: this block is never closed"),
        ("pag { a @-> b }", "ancestral graph"),
        ("digraph { a -> b [dir=both, arrowtail=odot] }", "a o-> b has a circle"),
        ("Graph Nodes:\na;b\nGraph Edges:\n1. a o-o b", "circle"),
        ("a,b\n0,-1\n1,0\n", "another coding"),
        ("a,b,c,d\n0,1,0,0\n0,0,0,0\n", "2 rows under 4 headings"),
        ("from,to\nx,a\na,b\nb,a\n", "cycle"),
        ("from,to,weight\na,b,0.5\nb,a,0.2\n", "cycle"),
        ("[A][B|C]", "'C'"),
        ("[A][B|A", "bnlearn"),
        ("net { }\nnode A { }\nnode B {", "Line 3: expected a Hugin"),
        ("class C { node A { } }", "Hugin class"),
        ("<smile><nodes/><dynamic/></smile>", "dynamic GeNIe"),
        ('<?xml version="1.0"?><!-- <graphml> --><gexf/>', "GEXF"),
        ('<graph label="x"><node id="1"/></graph>', "XGMML"),
        ("*Vertices 2\n1 a\n2 b\n*Arcs\n1 2\n", "Pajek"),
        ("graph TD\n a --> b", "Mermaid"),
        ("y ~ x + z\n", "lavaan"),
        ('{"elements": {"nodes": []}}', "Cytoscape"),
        (b"\x93NUMPY\x01\x00", "NumPy"),
        ("<graphml>" * 51, "nested over 50"),
        ('<!DOCTYPE BIF SYSTEM "absent.dtd"><BIF>&name;</BIF>', "entities"),
        ("gene,partner\na,b\n", "a header or an edge"),
        ('{"directed": [], "version": 2}', "version 2"),
        ('{"directed": [[1, 2]]}', "pairs of names"),
        ("[" * 10**5, "nested too deeply"),
        ("dag " + "{" * 10**5, "nested over 50"),
        ("graph [ " + "a [ " * 10**4, "nested too deeply"),
        ('<!DOCTYPE g [<!ENTITY a "b">]><graphml/>', "entities"),
        (b"\x00\x01\x02\x81\x8d", "not a text file"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_invalid_file_raises_with_the_cause(content, message):
    with pytest.raises(DolabError, match=rf"graph\.txt.*{message}"):
        read_content(content)


PUBLIC_FILES = {  # the counts of nodes, directed and bidirected edges, or the error message
    "benchpress_asia.csv": (8, 8, 0),
    "benchpress_gmint.csv": (8, 8, 0),
    "benchpress_sachs.csv": (11, 17, 0),
    "chamber_lt_standard.csv": (38, 57, 0),
    "pcalg_gmInt_amat_cpdag_coding.csv": (8, 8, 0),
    "pcalg_gmInt_row_to_column.csv": (8, 8, 0),
    "M-bias.txt": (3, 1, 2),
    "Sebastiani_2005.txt": (36, 60, 0),
    "Shrier_2008.txt": (13, 19, 0),
    "dowhy_simple.dot": (3, 3, 0),
    "dowhy_temporal.dot": (7, 5, 0),
    "poisson.dot": (7, 12, 0),
    "vaccination.dot": (5, 3, 0),
    "cdt_sachs.csv": "cycle.*PIP2 -> PIP3",
    "dowhy_sachs.gml": (11, 19, 0),
    "dowhy_simple.gml": (3, 3, 0),
    "format1.graphml": (2, 0, 1),
    "format2.graphml": (2, 0, 1),
    "g1.graphml": (4, 4, 1),
    "alarm.txt": (37, 46, 0),
    "feedback_network1.txt": "cycle: X. -> X. -> X",
    "sachs_20.txt": (11, 20, 0),
    "sachs_knowledge.txt": "knowledge file",
    "Alarm.xdsl": (37, 46, 0),
    "K_avatar.txt": "knowledge file",
    "ToyPKNMMB.sif": (15, 16, 0),
    "aima-alarm.xml": (5, 4, 0),
    "asia.net": (8, 8, 0),
    "causallearn_cpdag.txt": (5, 5, 0),
    "cites.cov.txt": "covariance matrix",
    "galFiltered.sif": (330, 108, 0),
    "gtian.graphml": (5, 6, 4),
    "tetrad_bayes.xml": (3, 3, 0),
    "wage1.graphml": (8, 18, 3),
}
UNDIRECTED_COUNTS = {"causallearn_cpdag.txt": 2, "galFiltered.sif": 250}


def test_every_public_file(data_directory):
    paths = list((data_directory / "graph_files").glob("*/*"))
    paths += (path for path in data_directory.glob("more_graph_files/*") if path.suffix != ".md")
    assert {path.name for path in paths} == set(PUBLIC_FILES)
    for path in paths:
        if isinstance(PUBLIC_FILES[path.name], str):
            with pytest.raises(DolabError, match=PUBLIC_FILES[path.name]):
                dolab.read_graph(path)
        else:
            graph = dolab.read_graph(path)
            sizes = len(graph.nodes), len(graph.directed), len(graph.bidirected)
            assert (path.name, sizes) == (path.name, PUBLIC_FILES[path.name])
            assert len(graph.undirected) == UNDIRECTED_COUNTS.get(path.name, 0)


def test_public_files_agree_with_each_other(data_directory):
    def read_public_file(name, format=None):
        return dolab.read_graph(data_directory / "graph_files" / name, format)

    gmint = read_public_file("adjacency/benchpress_gmint.csv")
    assert ("Author", "Bar") in gmint.directed
    assert gmint == read_public_file("adjacency/pcalg_gmInt_row_to_column.csv")
    assert gmint == read_public_file("adjacency/pcalg_gmInt_amat_cpdag_coding.csv", "pcalg")
    assert read_public_file("adjacency/benchpress_asia.csv") == read_public_file(
        "../networks/asia.bif"
    )
    assert read_public_file("adjacency/benchpress_sachs.csv") == read_public_file(
        "../sachs/truth_17.csv"
    )
    assert read_public_file("graphml/g1.graphml") == Graph.parse(
        "W -> X -> Z -> Y; W -> Z; X <-> Y"
    )
    assert read_public_file("../more_graph_files/Alarm.xdsl") == read_public_file(
        "../networks/alarm.bif"
    )
    assert read_public_file("../more_graph_files/gtian.graphml").parents("Z₁") == ("X", "Z₂")
    assert read_public_file("../more_graph_files/causallearn_cpdag.txt") == Graph.parse(
        "X1 -- X2 -- X3; X1 -> X4 <- X2; X3 -> X4 -> X5 <- X3"
    )
    assert read_knowledge(data_directory / "more_graph_files/K_avatar.txt").direct_tiers
    knowledge = read_knowledge(data_directory / "graph_files/tetrad/sachs_knowledge.txt")
    assert Graph(knowledge.required) == read_public_file("tetrad/sachs_20.txt")


def test_knowledge_with_flagged_tiers_round_trips():
    Path("k.txt").write_text("/knowledge\naddtemporal\n1*- a b\n2 c\n3 d\nrequiredirect\na b\n")
    knowledge = read_knowledge("k.txt")
    assert knowledge.tiers == (("a", "b"), ("c",), ("d",))
    assert set(knowledge.forbidden) == {("b", "a"), ("a", "d"), ("b", "d")}
    assert repr(read_knowledge(write_knowledge(knowledge, "again.txt"))) == repr(knowledge)
    with pytest.raises(DolabError, match="'cell count'"):
        write_knowledge(Knowledge(tiers=["cell count"]), "again.txt")


def test_tetrad_tiers_forbid_only_direct_edges():
    Path("k.txt").write_text("addtemporal\n1 a d\n2 c\nrequiredirect\nc b\nb a\nc d\n")
    knowledge, names = read_knowledge("k.txt"), "abcd"
    allowed = knowledge.build_allowed_mask(names)
    assert (allowed[0, 2], allowed[3, 2], knowledge.get_tier_indices(names)) == (False, True, [])
    with pytest.raises(DolabError, match="earlier tier"):
        Knowledge(knowledge.required, tiers=knowledge.tiers)
    path = write_knowledge(Knowledge(tiers=knowledge.tiers), "paths.txt")
    assert read_knowledge(path).get_tier_indices(names) == [[0, 3], [2]]


def test_exports_keep_confounding_for_readers_of_directed_edges():
    """DoWhy loads DOT and GML into a DiGraph, and ignores the attributes of edges."""
    graph = Graph.parse("t -> m -> y; t <-> y")
    dot = nx.nx_agraph.read_dot(write_graph(graph, "g.dot"))
    for network in map(nx.DiGraph, (dot, nx.read_gml(write_graph(graph, "g.gml")))):
        assert set(network.edges) == {("t", "m"), ("m", "y"), ("U1", "t"), ("U1", "y")}
        assert network.nodes["U1"]["observed"] == "no"


def test_pgmpy_mixed_graphs():
    base = pytest.importorskip("pgmpy.base")
    mag = base.MAG([("a", "b", ">", "-"), ("a", "c", ">", ">"), ("c", "d", "-", ">")])
    assert from_networkx(mag) == Graph.parse("b -> a <-> c -> d")
    assert from_networkx(base.PDAG([("a", "b")], [("b", "c")])) == Graph.parse("a -> b -- c")


def test_dot_statements_match_graphviz():
    import pygraphviz

    statements = ["a -> b", '"a" -> c [label="x]", w=1]', "b -> c -> d", "e", "b:n -> e", "x=1"]
    statements += ["c -> {f g}", "node [k=v]", "a, b -> nodes", "d -> subgraph { h }", "-1 -> a"]
    rng = random.Random(0)
    for _ in range(100):
        body = "".join(s + rng.choice([";", "\n", " /**/ "]) for s in rng.sample(statements, 6))
        text = f"digraph {{ {body} }}"
        expected = pygraphviz.AGraph(string=text)
        assert parse_graph(text) == Graph(expected.edges(), nodes=expected.nodes())


def test_graphviz_and_networkx_read_what_is_written():
    import pygraphviz

    graphviz_graph = pygraphviz.AGraph(string=graph_text(SPECIAL_NAMES, "dot"))
    assert set(graphviz_graph.edges()) == set(SPECIAL_NAMES.directed)
    assert (
        parse_graph(pygraphviz.AGraph(string=graph_text(CONFOUNDED, "dot")).string()) == CONFOUNDED
    )
    for graph in SPECIAL_NAMES, CONFOUNDED:
        assert from_networkx(to_networkx(graph)) == graph
        assert from_networkx(nx.read_gml(write_graph(graph, "g.gml"))) == graph
        assert from_networkx(nx.read_graphml(write_graph(graph, "g.graphml"))) == graph
    assert from_networkx(nx.path_graph(3)) == Graph.parse("0 -- 1 -- 2")


def test_pgmpy_accepts_graphs_and_bif_files():
    readwrite = pytest.importorskip("pgmpy.readwrite")
    dag = to_pgmpy(Graph.parse("x -> m -> y; x <-> y; U1"))
    assert (dag.latents, set(dag.get_parents("y"))) == ({"U2"}, {"m", "U2"})
    assert dag.is_dconnected("x", "y", observed=["m"])
    assert from_networkx(dag) == Graph.parse("x -> m -> y; x <- U2 -> y; U2 [latent]; U1")
    assert to_pgmpy(UNDIRECTED).undirected_neighbors("s") == {"t"}
    assert from_networkx(readwrite.BIFReader(write_graph(DAG, "g.bif")).get_model()) == DAG


def test_dowhy_export_marks_confounders_as_unobserved():
    """DoWhy takes a DiGraph, and treats a node as measured if its `observed` is "yes"."""
    network = to_dowhy(Graph.parse("x -> m -> y; x <-> y; u -> m; u [latent]"))
    assert type(network) is nx.DiGraph
    assert set(network.edges) == {("x", "m"), ("m", "y"), ("u", "m"), ("U1", "x"), ("U1", "y")}
    expected = {"x": "yes", "m": "yes", "y": "yes", "u": "no", "U1": "no"}
    assert dict(network.nodes(data="observed")) == expected
    with pytest.raises(DolabError, match="direction for s -- t"):
        to_dowhy(UNDIRECTED)


def test_convert():
    def run_convert(*arguments):
        return CliRunner().invoke(app, ["convert", *arguments])

    assert run_convert("dag { a -> b }", "--to", "pcalg").stdout == ",a,b\na,0,0\nb,1,0\n"
    assert run_convert("a -> b", "-o", "g.gml").stdout == "Wrote g.gml\n"
    assert json.loads(run_convert("g.gml", "--json").stdout)["graph"]["directed"] == [["a", "b"]]
    assert "over the input" in str(run_convert("g.gml", "-o", "g.gml").exception)


def test_graph_argument_imports_no_heavy_library():
    code = (
        "import sys, dolab.cli.options as o; o.read_graph_argument('a -> b'); print(*sys.modules)"
    )
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "networkx", "lark"}.intersection(module_names)


def test_dagitty_file_has_a_latent_parent_for_a_bidirected_edge():
    graph = Graph.parse("t -> m -> y; t <-> y")
    for _ in range(2):  # an earlier export may be replaced
        path = write_graph(graph, "front_door.dagitty")
    assert {"U1 [latent,bidirected=true]", "U1 -> t", "U1 -> y"} <= {*path.read_text().split("\n")}
    assert dolab.read_graph(path) == graph


@pytest.mark.parametrize("name", ["ERK", "Erk."])
def test_nearly_equal_names_get_a_warning(tmp_path, name):
    path = tmp_path / "edges.csv"
    path.write_text(f"from,to\nMek,{name}\nPKA,Erk\nx,X\n")
    with pytest.warns(UserWarning, match="read as two variables"):
        assert len(dolab.read_graph(path).nodes) == 6
