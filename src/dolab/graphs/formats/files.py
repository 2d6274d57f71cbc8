"""`read_graph` and `write_graph`: graphs and background knowledge in other tools' formats."""

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dolab.core.delimiters import decode_text, normalize_nfc
from dolab.core.errors import DolabError, DolabWarning, validate_names
from dolab.core.files import FilePath, write_output
from dolab.core.formatting import format_list
from dolab.graphs.formats import (
    bif,
    dagitty,
    delimited,
    dot,
    gml,
    graphml,
    json,
    networks,
    sif,
    tetrad,
    unsupported,
)
from dolab.graphs.formats.builder import expand_bidirected_edges
from dolab.graphs.formats.xml_syntax import find_root_tag
from dolab.graphs.graph import Graph, GraphLike, as_whole_graph
from dolab.graphs.knowledge import Knowledge

MAX_FILE_BYTES = 2**26


class GraphFormat(NamedTuple):
    """The reader and writer of a file format, and how to detect it."""

    read: Callable[[str], Graph]
    write: Callable[[Graph], str]
    suffixes: tuple[str, ...] = ()
    signature: str = ""  # a pattern that matches the start of its files, whatever their suffix
    unsupported_features: tuple[str, ...] = ()  # the attributes of `Graph` that it cannot represent


_BLOCK_START = r'\s*(?:[\w.]+\s*|"[^"]*"\s*)?\{'
_LATENT_FEATURES = ("bidirected", "latent")
FORMATS = {
    "text": GraphFormat(
        Graph.parse, lambda graph: "\n".join([*graph.format_statements(), ""]), (".txt",)
    ),
    "json": GraphFormat(json.read_json, lambda graph: graph.to_json() + "\n", (".json",), r"[{\[]"),
    "dagitty": GraphFormat(
        dagitty.read_dagitty,
        dagitty.write_dagitty,
        (".dagitty", ".dag"),
        rf"(p?dag|[mp]ag)\b{_BLOCK_START}",
    ),
    "dot": GraphFormat(
        dot.read_dot, dot.write_dot, (".dot", ".gv"), rf"(strict\s+)?(di)?graph\b{_BLOCK_START}"
    ),
    "tetrad": GraphFormat(tetrad.read_tetrad, tetrad.write_tetrad, (".tetrad",), "graph nodes:"),
    "gml": GraphFormat(gml.read_gml, gml.write_gml, (".gml",), r'creator\s+"|graph\s*\[(?!latent)'),
    "graphml": GraphFormat(graphml.read_graphml, graphml.write_graphml, (".graphml",)),
    "bif": GraphFormat(
        bif.read_bif,
        bif.write_bif,
        (".bif",),
        rf"network\b{_BLOCK_START}",
        ("undirected", *_LATENT_FEATURES),
    ),
    "sif": GraphFormat(sif.read_sif, sif.write_sif, (".sif",), unsupported_features=("latent",)),
    "edges": GraphFormat(delimited.read_edges, delimited.write_edges, (".csv",)),
    "adjacency": GraphFormat(
        delimited.read_adjacency, delimited.write_adjacency, unsupported_features=_LATENT_FEATURES
    ),
    "pcalg": GraphFormat(
        delimited.read_pcalg, delimited.write_pcalg, unsupported_features=_LATENT_FEATURES
    ),
}
READERS = {name: spec.read for name, spec in FORMATS.items()} | {
    "xmlbif": networks.read_xmlbif,
    "xdsl": networks.read_xdsl,
    "hugin": networks.read_hugin,
    "bnlearn": networks.read_bnlearn,
    "tetrad-xml": tetrad.read_tetrad_xml,
    "causal-learn": delimited.read_causal_learn,
}

_SIGNATURES = {
    "bnlearn": r'(\[1\] +)?"?\[(?!latent\])[^\[\]{}",|]+[\]|]',
    "hugin": r"net\s*\{|((discrete|continuous)\s+)?(node|class)\s+\w+\s*\{",
    **{name: spec.signature for name, spec in FORMATS.items() if spec.signature},
}
_FORMATS_BY_ROOT_TAG = {
    "graphml": "graphml",
    "bif": "xmlbif",
    "smile": "xdsl",
    **dict.fromkeys(["graph", "bayesnet", "sem"], "tetrad-xml"),
}
_FORMATS_BY_SUFFIX = {suffix: name for name, spec in FORMATS.items() for suffix in spec.suffixes}
_COMMENTS = re.compile(r"(?:\s+|(?:#|//|%(?!%M))[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_FEATURE_DESCRIPTIONS = {
    "undirected": "undirected edges",
    "bidirected": "bidirected edges",
    "latent": "latent nodes",
}


def read_graph(path: FilePath, format: str | None = None) -> Graph:
    """Read a graph from a file.

    Parameters
    ----------
    path
        The file, of at most 64 MB.
    format
        A key of `READERS`. By default it is detected from the content, except for "pcalg".

    Returns
    -------
    Graph

    Raises
    ------
    DolabError
        If the file cannot be read or parsed, or holds a cycle, a circle mark or a selection node.
    """
    validate_names([format or "text"], READERS, "format")
    with _open_text(path) as text:
        graph = parse_graph(text, format, Path(path).suffix.casefold())
        if not graph.nodes:
            raise DolabError("It holds no graph.")
    _warn_of_similar_names(graph, path)
    return graph


def _warn_of_similar_names(graph: Graph, path: FilePath) -> None:
    """Warn of names that differ only in case, width or final punctuation, unlike `x` and `X`."""
    names_by_key: dict[str, str] = {}
    for name in graph.nodes:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".,;")
        if (other := names_by_key.setdefault(key, name)) != name and len(key) > 2:
            message = f"{path} has both {other!r} and {name!r}, which are read as two variables."
            warnings.warn(message, DolabWarning, stacklevel=3)
            return


def parse_graph(text: str, format: str | None = None, suffix: str | None = None) -> Graph:
    """Parse `text` as `read_graph` does. Tables are detected only if `suffix` is not None."""
    validate_names([format or "text"], READERS, "format")
    text = re.sub(r"\r\n?", "\n", normalize_nfc(text))
    return READERS[format or _detect_format(text, suffix)](text)


def write_graph(
    graph: GraphLike,
    path: FilePath,
    format: str | None = None,
    inputs: Iterable[Path] = (),
    *,
    overwrite: bool = False,
) -> Path:
    """Write a graph to a file.

    Parameters
    ----------
    graph
        A graph, its text form, or a result, whose `whole_graph` is written.
    path
        The output file.
    format
        A key of `FORMATS`; by default the format of the suffix of `path`.
    inputs
        Files that must not be replaced.
    overwrite
        Whether to replace an existing file that is not an exported graph.

    Returns
    -------
    Path
        The written file.

    Raises
    ------
    DolabError
        If the format cannot represent the graph, or the file must not be replaced.
    """
    format = choose_graph_format(path, format)
    return write_output(
        path,
        format_graph_file(as_whole_graph(graph), format),
        inputs,
        overwrite=overwrite,
        suffixes=(*(FORMATS[format].suffixes or [".csv"]), *[".xml"] * (format == "graphml")),
        is_replaceable=is_exported_graph,
    )


def format_graph_file(graph: Graph, format: str) -> str:
    """Return `graph_text`, but in dagitty with a latent parent for `<->`, which DoWhy drops."""
    text = graph_text(graph, format)
    if format == "dagitty":
        return dagitty.write_dagitty(*expand_bidirected_edges(graph))
    return text


def is_exported_graph(content: bytes) -> bool:
    """Return whether `content` is exactly what `write_graph` writes for the graph that it holds.

    A comment, a position or a further column would be lost, so such a file is not. Nor is a list
    of words or a table of numbers, although either parses as a graph.
    """
    for suffix in ".txt", ".csv":
        with contextlib.suppress(ValueError):
            text = content.decode()
            format = _detect_format(text, suffix)
            graph = parse_graph(text, format)
            has_edges = graph.directed or graph.undirected or graph.bidirected
            is_named = any(re.search(r"[^\d\WeE]|^[eE]", name) for name in graph.nodes)
            is_ambiguous = {"text": not has_edges, "edges": not is_named}.get(format)
            is_written = format in FORMATS and not is_ambiguous
            if is_written and text in (graph_text(graph, format), format_graph_file(graph, format)):
                return True
    return False


def choose_graph_format(path: FilePath, format: str | None = None) -> str:
    """Return `format`, or else the format of the suffix of `path`."""
    format = format or _FORMATS_BY_SUFFIX.get(Path(path).suffix.casefold())
    if format is None:
        raise DolabError(
            f"Cannot tell a format from the name {path}. Name one of {', '.join(FORMATS)}, "
            f"or end the name in one of {', '.join(_FORMATS_BY_SUFFIX)}."
        )
    return format


def graph_text(graph: Graph, format: str) -> str:
    """Serialise a graph, and verify that parsing the text gives the same graph.

    Parameters
    ----------
    graph
        Any graph.
    format
        A key of `FORMATS`.

    Returns
    -------
    str

    Raises
    ------
    DolabError
        If the format would lose a name, a node or an edge.
    """
    validate_names([format], FORMATS, "format")
    if not isinstance(graph, Graph):
        raise DolabError(f"Expected a dolab.Graph, not {type(graph).__name__}.")
    spec = FORMATS[format]
    if lost_features := [
        _FEATURE_DESCRIPTIONS[feature]
        for feature in spec.unsupported_features
        if getattr(graph, feature)
    ]:
        raise DolabError(
            f"The {format} format cannot hold this graph's {format_list(lost_features)}. Use json."
        )
    text = spec.write(graph)
    with contextlib.suppress(DolabError):
        if parse_graph(text, format) == graph:
            return text
    unusual_names = [repr(name) for name in graph.nodes if not re.fullmatch(r"\w+( \w+)*", name)]
    examples = f", such as {format_list(unusual_names, max_count=3)}" if unusual_names else ""
    raise DolabError(f"The {format} format cannot hold this graph's names{examples}. Use json.")


def read_knowledge(path: FilePath) -> Knowledge:
    """Read a Tetrad knowledge file.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Knowledge
        Its tiers, and its forbidden and required edges. As in Tetrad, the tiers forbid only direct
        edges (`direct_tiers`), unless `write_knowledge` wrote them with their stronger meaning.

    Raises
    ------
    DolabError
        If the file cannot be read or parsed, uses wildcards, or contradicts itself.
    """
    with _open_text(path) as text:
        return tetrad.parse_knowledge(normalize_nfc(text))


def write_knowledge(knowledge: Knowledge, path: FilePath, *, overwrite: bool = False) -> Path:
    """Write a Tetrad knowledge file.

    Parameters
    ----------
    knowledge
        Knowledge without `roots`.
    path
        The output file.
    overwrite
        Whether to replace an existing file with other content.

    Returns
    -------
    Path
        The written file.

    Raises
    ------
    DolabError
        If Tetrad cannot represent `knowledge`, or the file must not be replaced.
    """
    content = tetrad.format_knowledge(knowledge).encode()
    return write_output(
        path, content, overwrite=overwrite, suffixes=[".txt"], is_replaceable=content.__eq__
    )


@contextlib.contextmanager
def _open_text(path: FilePath) -> Iterator[str]:
    """Yield the file's text, and prefix `path` to any `DolabError` of the block."""
    try:
        with Path(path).expanduser().open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DolabError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_FILE_BYTES:
        raise DolabError(f"{path} is over {MAX_FILE_BYTES // 2**20} MB, the maximum for a graph.")
    try:
        unsupported.reject_unsupported_binary(content)
        if (decoded := decode_text(content)) is None:
            raise DolabError("It is not a text file, so it is in none of the formats of graphs.")
        yield decoded[0]
    except DolabError as error:
        raise DolabError(f"{path}: {error}") from error


def _detect_format(text: str, suffix: str | None) -> str:
    comments = _COMMENTS.match(text)
    prefix = text[comments.end() if comments else 0 :][:1000]
    unsupported.reject_unsupported_text(prefix)
    if suffix == ".sif" or sif.is_sif(text):
        return "sif"
    if suffix not in (".csv", ".tsv"):
        if re.match(r"<[?!\w]", prefix):
            if (root_tag := find_root_tag(text)) not in _FORMATS_BY_ROOT_TAG:
                raise unsupported.build_xml_error(root_tag)
            return _FORMATS_BY_ROOT_TAG[root_tag]
        for name, signature in _SIGNATURES.items():
            if re.match(signature, prefix, re.IGNORECASE):
                return name
        if dagitty.is_legacy_dagitty(text):
            return "dagitty"
        suffix_format = _FORMATS_BY_SUFFIX.get(suffix or "", "text")
        if suffix_format != "text" or suffix is None or _is_text_form(text):
            return suffix_format
    return "adjacency" if delimited.is_matrix(text) else "edges"


def _is_text_form(text: str) -> bool:
    with contextlib.suppress(DolabError):
        return bool(re.search(r"(?<![,;\t<-])(->|<-|--)", text) or Graph.parse(text))
    return False
