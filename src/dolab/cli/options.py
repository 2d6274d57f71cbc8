"""Arguments that several commands share, their parsing, and the printing of results."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dolab
from dolab.cli.results import is_result_file
from dolab.core.errors import DolabError
from dolab.core.results import Result, format_versioned_json

if TYPE_CHECKING:
    from dolab.discovery.results.result import LearnResult

Repeated = list[str] | None

Data = Annotated[
    list[Path], typer.Argument(help="Tables of measurements, directories of them, and run sheets.")
]
GraphArgument = Annotated[
    str, typer.Argument(metavar="GRAPH", help="A graph's file, or text such as 'a -> b; a <-> c'.")
]
OptionalGraph = Annotated[str | None, typer.Argument(help="A graph's file, or its text.")]
OutputDirectory = Annotated[Path, typer.Argument(help="Where to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Workers = Annotated[
    int | None,
    typer.Option(help="Threads to use; they do not change the result.", show_default="all cores"),
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Then take the best graph so far.")
]
MaxRows = Annotated[
    int | None,
    typer.Option(help="Learn from a sample of so many.", show_default="25 million cells"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace a file that is not recognised as dolab's output.")
]
RowCount = Annotated[int, typer.Option("--rows", help="Rows that each experiment will collect.")]
Experiments = Annotated[
    Repeated, typer.Option("--experiment", help="Its targets, joined by ';'; may be repeated.")
]
Baseline = Annotated[bool, typer.Option(help="Whether there are observational data too.")]
Hard = Annotated[bool, typer.Option("--hard/--soft", help="Whether targets lose their causes.")]

_FILE_NAME_PATTERN = r"(?:(?!->|<-|--)[^;\n])*[./\\][\w-]+"


def find_graph_files(*texts: str | None) -> list[Path]:
    """Return those of the graph arguments `texts` that name a file, existing or not."""
    return [
        Path(text)
        for text in filter(None, texts)
        if os.path.exists(text) or re.fullmatch(_FILE_NAME_PATTERN, text)  # noqa: PTH110
    ]


def read_graph_argument(text: str, format: str | None = None) -> dolab.Graph:
    """Return the graph in the file named `text`, or else in `text` itself."""
    from dolab.graphs.formats.files import parse_graph, read_graph

    if is_result_file(text):
        return dolab.read_result(text).whole_graph
    return read_graph(text, format) if find_graph_files(text) else parse_graph(text, format)


def read_graph_or_result(text: str, study: dolab.Study) -> dolab.Graph | LearnResult:
    """Return a graph argument, or the whole result in a result file that is from `study`."""
    return dolab.read_result(text, study) if is_result_file(text) else read_graph_argument(text)


def read_observed_graph(text: str) -> dolab.Graph:
    """Return a graph argument without its latent nodes, for options that refer to columns."""
    graph = read_graph_argument(text)
    directed, undirected, bidirected = (
        [edge for edge in edges if set(edge).isdisjoint(graph.latent)]
        for edges in (graph.directed, graph.undirected, graph.bidirected)
    )
    return dolab.Graph(directed, undirected, bidirected, graph.observed)


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(";") if name.strip()]


def parse_assignments(texts: Repeated, usage: str) -> dict[str, str]:
    """Parse options of the form NAME=VALUE. `usage` shows that form in the error message."""
    assignments = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.rpartition("="))
        if not name or not value:
            raise DolabError(f"Write {usage}, not {text!r}.")
        assignments[name] = value
    return assignments


def parse_costs(texts: Repeated) -> dict[str, float] | None:
    """Parse options of the form NAME=COST. Return None if there are none."""
    costs = {}
    for name, cost in parse_assignments(texts, "a cost as NAME=COST").items():
        try:
            costs[name] = float(cost)
        except ValueError:
            raise DolabError(f"The cost of {name!r} must be a number, not {cost!r}.") from None
    return costs or None


def print_result(result: Result, as_json: bool) -> None:
    print(result.to_json() if as_json else result)


def print_output(lines: Iterable[object], as_json: bool, /, **fields: Any) -> None:
    """Print `lines`, or with `as_json` one object that holds `fields`."""
    print(format_versioned_json(fields) if as_json else "\n".join(map(str, lines)))
