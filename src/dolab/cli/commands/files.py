"""Commands that show what a file holds, and that convert it."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from dolab.cli import options
from dolab.cli.reading import ReadingOptions
from dolab.core.errors import DolabWarning

_FORMATS = "text, json, dagitty, dot, tetrad, gml, graphml, bif, sif, edges, adjacency or pcalg"
_READ_ONLY_FORMATS = "xmlbif, xdsl, hugin, bnlearn, tetrad-xml or causal-learn"


def inspect_study(
    data: options.Data, reading: ReadingOptions, as_json: options.Json = False
) -> None:
    """Show what dolab reads from tables: types, regimes, missing values and dropped columns."""
    from dolab.data.overview import format_overview

    with warnings.catch_warnings(action="ignore", category=DolabWarning):  # they are in the notes
        study = reading.read_study(data)
    print(study.to_json() if as_json else format_overview(study))


def convert_graph(
    graph: options.GraphArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write, instead of printing.")
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option("--to", help=f"One of {_FORMATS}.", show_default="by the output's suffix"),
    ] = None,
    input_format: Annotated[
        str | None,
        typer.Option(
            "--from", help=f"As for --to, or {_READ_ONLY_FORMATS}.", show_default="by its content"
        ),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Convert a graph between the formats of dagitty, Graphviz, Tetrad, networkx and others."""
    from dolab.graphs.formats.files import format_graph_file, write_graph

    parsed_graph = options.read_graph_argument(graph, input_format)
    if output is None:
        text = format_graph_file(parsed_graph, output_format or "text")
        line, fields = text.removesuffix("\n"), {"text": text}
    else:
        inputs = options.find_graph_files(graph)
        write_graph(parsed_graph, output, output_format, inputs, overwrite=force)
        line, fields = f"Wrote {output}", {"file": str(output)}
    options.print_output([line], as_json, graph=parsed_graph.to_dict(), **fields)


COMMANDS = {"inspect": inspect_study, "convert": convert_graph}
