"""The command that finds the best-scoring graph."""

from typing import Annotated

import typer

import dolab
from dolab.cli import options
from dolab.cli.knowledge import KnowledgeOptions
from dolab.cli.reading import ReadingOptions


def search_graph(
    data: options.Data,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    method: Annotated[str, typer.Option(help="order, ges, gies or exact.")] = "order",
    score: Annotated[str, typer.Option(help="bic, bge, multinomial or bdeu.")] = "bic",
    penalty: Annotated[float, typer.Option(help="Times ln(rows) per parameter.")] = 2.0,
    restarts: Annotated[int, typer.Option(help="More take longer and miss less.")] = 20,
    start: Annotated[
        str | None, typer.Option(metavar="GRAPH", help="Where ges or gies begins: a file, or text.")
    ] = None,
    max_parents: Annotated[int | None, typer.Option(help="The limit for any variable.")] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    time_limit: options.TimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """Find the best-scoring equivalence class of graphs."""
    knowledge = constraints.read_knowledge()
    start_graph = None if start is None else options.read_observed_graph(start)
    settings = method, score, penalty, restarts, seed, workers, knowledge, start_graph, max_parents
    graph = dolab.search(reading.read_study(data), *settings, time_limit)
    lines = [*graph.format_statements(), *([f"# {graph.stopped}"] if graph.stopped else [])]
    options.print_output(lines, as_json, graph=graph.to_dict(), stopped=graph.stopped)


COMMANDS = {"search": search_graph}
