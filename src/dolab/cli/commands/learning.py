"""The command that learns the causal graph."""

from pathlib import Path
from typing import Annotated

import typer

import dolab
from dolab.cli import options
from dolab.cli.knowledge import KnowledgeOptions
from dolab.cli.reading import ReadingOptions
from dolab.core.errors import DolabError
from dolab.core.files import validate_output_path, write_output


def learn_graph(
    data: options.Data,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Write the result (.dolab, .json) or its edges (.csv, .graphml, .sif).",
        ),
    ] = None,
    total_effects: Annotated[
        Path | None, typer.Option(help="Write each regime's effect on each variable (.csv).")
    ] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    time_limit: options.TimeLimit = None,
    max_rows: options.MaxRows = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Learn the causal graph, with each edge's probability and evidence."""
    from dolab.reporting.edge_table import format_csv
    from dolab.storage.files import RESULT_SUFFIXES

    knowledge, study = constraints.read_knowledge(), reading.read_study(data)
    if output:
        inputs = [*study.files, *constraints.input_files]
        # An export is replaceable if its content is the same, which is known only after learning.
        is_export = output.suffix.casefold() in (".graphml", ".sif")
        validate_output_path(output, inputs, overwrite=force or is_export, suffixes=RESULT_SUFFIXES)
    if total_effects:
        from dolab.data.total_effects import validate_baseline

        inputs = [*study.files, *constraints.input_files]
        validate_output_path(total_effects, inputs, overwrite=force, suffixes=[".csv"])
        if output and output.resolve() == total_effects.resolve():
            raise DolabError(f"{output} is named for both --output and --total-effects.")
        validate_baseline(study)
    result = dolab.learn(study, seed, workers, knowledge, time_limit=time_limit, max_rows=max_rows)
    if output:
        dolab.write_result(result, output, inputs, overwrite=force)
    if total_effects:
        write_output(total_effects, format_csv(result.total_effects), overwrite=force)
    options.print_result(result, as_json)
    for path in () if as_json else filter(None, [output, total_effects]):
        print(f"Wrote {path}")


COMMANDS = {"learn": learn_graph}
