"""`draw`, and the pictures of the graph in a report."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dolab.core.errors import DolabError
from dolab.core.files import FilePath, validate_output_path, write_output
from dolab.drawing.layout import DrawnEdge
from dolab.drawing.scene import Scene, build_graph_scene, build_scene
from dolab.drawing.svg import render_scene_svg
from dolab.graphs.graph import Graph

if TYPE_CHECKING:
    from dolab.discovery.results.result import LearnResult

_MAX_ELEMENT_COUNT = 20_000  # nodes and edges
_MAX_LEGIBLE_NODE_COUNT, _MAX_LEGIBLE_EDGE_COUNT = 60, 130
_MAX_OVERVIEW_NODE_COUNT, _MAX_OVERVIEW_EDGE_COUNT = 30, 55

# `read_result` adds the edges of a result without its study, as their signs depend on the rows.
STORED_EDGES = WeakKeyDictionary["LearnResult", list[DrawnEdge]]()


def draw(
    graph: Graph | LearnResult,
    path: FilePath,
    inputs: Iterable[Path] = (),
    *,
    overwrite: bool = False,
) -> Path:
    """Write a picture of a graph.

    Parameters
    ----------
    graph
        A graph, or a result, live or from a file, which is drawn with signs and probabilities.
    path
        The destination. Its suffix, `.svg`, `.png` or `.pdf`, selects the format.
    inputs
        Files that must not be replaced.
    overwrite
        Whether to replace an existing file that is not recognised as an output of dolab.

    Returns
    -------
    pathlib.Path
        `path`.

    Raises
    ------
    DolabError
        If `path` may not be written, or `graph` has over 20,000 nodes and edges.
    """
    plain_graph = getattr(graph, "graph", graph)
    if not isinstance(plain_graph, Graph):
        raise DolabError(f"graph must be a dolab.Graph, not {type(graph).__name__}.")
    study_files = () if isinstance(graph, Graph) or graph in STORED_EDGES else graph.study.files
    file_format = validate_picture_path(path, [*inputs, *study_files], overwrite=overwrite)
    edges = plain_graph.directed + plain_graph.undirected + plain_graph.bidirected
    if len(plain_graph.nodes) + len(edges) > _MAX_ELEMENT_COUNT:
        raise DolabError(f"A picture holds up to {_MAX_ELEMENT_COUNT:,} nodes and edges in all.")
    scene = build_graph_scene(graph) if isinstance(graph, Graph) else _build_learned_scene(graph)
    if file_format == "svg":
        return write_output(path, render_scene_svg(scene), overwrite=overwrite)
    from dolab.drawing.figures import render_scene

    return write_output(path, render_scene(scene, file_format), overwrite=overwrite)


def validate_picture_path(path: FilePath, inputs: Iterable[Path], *, overwrite: bool) -> str:
    """Return the format of `path`, or raise `DolabError` if no picture may be written there."""
    file_format = Path(path).suffix.casefold().removeprefix(".")
    if file_format not in ("svg", "png", "pdf"):
        raise DolabError(f"Cannot draw {path}: end the name in .svg, .png or .pdf.")
    validate_output_path(path, inputs, overwrite=overwrite)
    return file_format


def build_report_scenes(
    names: Sequence[str], edges: Sequence[DrawnEdge], highlight: Collection[str]
) -> list[Scene]:
    """Return a scene of all nodes with an edge, after an overview if they are too many."""
    node_sets = [{end for edge in edges for end in (edge.tail, edge.head)}]
    graph_edges = [edge for edge in edges if edge.kind != "?"]
    if len(node_sets[0]) > _MAX_LEGIBLE_NODE_COUNT or len(graph_edges) > _MAX_LEGIBLE_EDGE_COUNT:
        node_sets.insert(0, _select_overview_nodes(graph_edges))
    return [
        build_scene(
            {node: names[node] for node in sorted(nodes)},
            {index: edge for index, edge in enumerate(edges) if {edge.tail, edge.head} <= nodes},
            highlight,
        )
        for nodes in node_sets
        if nodes
    ]


def list_drawn_edges(result: LearnResult) -> list[DrawnEdge]:
    """Return the edges of `result` that `draw` shows, with their signs and probabilities."""
    from dolab.reporting.edges import build_report_edges
    from dolab.reporting.summaries import DataSummary

    report_edges = build_report_edges(result, DataSummary(result))
    return [edge.drawn for edge in report_edges if edge.drawn.kind != "?"]


def _build_learned_scene(result: LearnResult) -> Scene:
    edges = STORED_EDGES[result] if result in STORED_EDGES else list_drawn_edges(result)
    return build_scene(dict(enumerate(result.variables)), dict(enumerate(edges)))


def _select_overview_nodes(edges: Sequence[DrawnEdge]) -> set[int]:
    """Grow a set from the node of highest degree, by adding its neighbour of highest degree."""
    degrees = Counter(end for edge in edges for end in (edge.tail, edge.head))
    selected: set[int] = set()
    selected_neighbour_counts: Counter[int] = Counter()
    for _ in range(min(len(degrees), _MAX_OVERVIEW_NODE_COUNT)):
        candidates = sorted(degrees.keys() - selected)
        node = max(candidates, key=lambda i: (selected_neighbour_counts[i] > 0, degrees[i]))
        selected.add(node)
        selected_neighbour_counts.update(a + b - node for a, _, b, *_ in edges if node in (a, b))
        if sum(selected_neighbour_counts[i] for i in selected) >= 2 * _MAX_OVERVIEW_EDGE_COUNT:
            break
    return selected
