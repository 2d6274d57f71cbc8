"""DAGitty's model code, `dag { a -> b; a <-> c; u [latent] }`, and its legacy adjacency lists."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from dolab.core.errors import DolabError, validate_names
from dolab.graphs.formats.builder import (
    BIDIRECTED_KEY,
    EDGE_SYMBOLS,
    GraphBuilder,
    build_selection_error,
    iterate_edges,
)
from dolab.graphs.formats.dot_syntax import ParsedDotGraph, quote_identifier
from dolab.graphs.graph import Graph

# The legacy form has a line `name status [@x,y]` per node, a blank line, then lines `tail heads`.
# The status is 1, or letters for exposure, outcome, adjusted, selected and unobserved.
_LEGACY_NODE_LINE = r"[^\s{}]++[ \t]++(?:1|[EOASU]++)(?:[ \t]++@\S++)?[ \t]*+(?:\n|\Z)"
_LEGACY_FORM = re.compile(
    rf"\s*+((?:[ \t]*+{_LEGACY_NODE_LINE})++)(?:[ \t]*+\n(.*)|\s*)", re.DOTALL
)


def is_legacy_dagitty(text: str) -> bool:
    """Return whether `text` is in the legacy form, and not an edge list that resembles it."""
    if not (match := _LEGACY_FORM.fullmatch(text)):
        return False
    names = {line.split()[0] for line in match[1].split("\n") if line.strip()}
    words = (match[2] or "").split(maxsplit=1)
    has_coordinates = re.search(r"[ \t]@", match[1]) is not None
    return has_coordinates or bool(words and words[0] in names and not words[0].isdigit())


def read_dagitty(text: str) -> Graph:
    if match := _LEGACY_FORM.fullmatch(text):
        return _read_legacy_form(*match.groups(""))
    parsed, builder = ParsedDotGraph(text, "dagitty"), GraphBuilder()
    if parsed.kind in ("mag", "pag"):
        raise DolabError(
            f"It is an ancestral graph ({parsed.kind}), whose directed edges need not be direct "
            "causes. dolab reads a dag or a pdag."
        )
    for name, attributes in parsed.nodes.items():
        if attributes.keys() & {"selected", "s"}:
            raise build_selection_error(name)
        is_latent = bool(attributes.keys() & {"latent", "l", "unobserved", "u"})
        builder.add_node(
            name, {"latent": is_latent, BIDIRECTED_KEY: attributes.get(BIDIRECTED_KEY)}
        )
    for a, symbol, b, _ in parsed.edges:
        builder.add_edge(a, symbol, b)
    return builder.build_graph()


def write_dagitty(graph: Graph, confounders: Collection[str] = ()) -> str:
    """`confounders` are the latent nodes that stand for bidirected edges."""
    for name in graph.nodes:
        if name in ("graph", "node") or not name.isprintable():
            raise DolabError(f"DAGitty does not allow the name {name!r}.")
    names = {name: _format_name(name) for name in graph.nodes}
    marks = dict.fromkeys(graph.latent, " [latent]")
    marks |= dict.fromkeys(confounders, f" [latent,{BIDIRECTED_KEY}=true]")
    lines = [names[node] + marks.get(node, "") for node in graph.nodes]
    lines += [f"{names[a]} {EDGE_SYMBOLS[kind]} {names[b]}" for a, b, kind in iterate_edges(graph)]
    return "\n".join(["pdag {" if graph.undirected else "dag {", *lines, "}\n"])


def _read_legacy_form(node_section: str, edge_section: str) -> Graph:
    builder = GraphBuilder()
    for name, status in _split_legacy_lines(node_section):
        if "S" in status:
            raise build_selection_error(name)
        builder.add_node(name, {"latent": "U" in status})
    declared_names = dict.fromkeys(builder.nodes)
    for tail, *heads in _split_legacy_lines(edge_section):
        validate_names((tail, *heads), declared_names, "declared variable")
        for head in heads:
            builder.add_edge(tail, "->", head)
    return builder.build_graph()


def _split_legacy_lines(section: str) -> list[list[str]]:
    """Return each non-empty line's percent-decoded words, without coordinates such as `@1,2`."""
    lines = (re.sub(r"[ \t]@\S+", "", line).split() for line in section.split("\n"))
    return [list(map(unquote, words)) for words in lines if words]


def _format_name(name: str) -> str:
    is_bare = re.fullmatch(r"[0-9a-zA-Z_.]+", name) and name.casefold() != "graph"
    return name if is_bare else quote_identifier(name)
