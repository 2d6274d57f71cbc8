"""The command that chooses the next experiments."""

from pathlib import Path
from typing import Annotated

import typer

import dolab
from dolab.cli import design_options, options
from dolab.cli.goals import GoalOptions
from dolab.cli.knowledge import KnowledgeOptions
from dolab.cli.reading import ReadingOptions
from dolab.cli.results import ResultFile, read_or_learn_result
from dolab.core.errors import DolabError
from dolab.core.files import validate_output_path


def suggest_experiments(
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    goal: GoalOptions,
    data: Annotated[
        list[Path] | None, typer.Argument(help="Tables and run sheets; none for a first design.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write a run sheet (.csv or .xlsx) to fill in."),
    ] = None,
    batch: design_options.BatchSize = None,
    row_count: design_options.RunRowCount = None,
    ranges: design_options.RangeTexts = None,
    max_targets: design_options.MaxTargets = None,
    cost: design_options.Costs = None,
    budget: design_options.Budget = None,
    pending: design_options.Pending = None,
    causes_of: Annotated[
        str | None, typer.Option(metavar="NAME", help="Aim at this variable's direct causes.")
    ] = None,
    effect: Annotated[
        tuple[str, str] | None, typer.Option(metavar="CAUSE OUTCOME", help="Aim at this effect.")
    ] = None,
    strategy: Annotated[
        str, typer.Option(help="dolab, cbed-greedy, cbed-soft, random, fixed-value or sweep.")
    ] = "dolab",
    result_file: ResultFile = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    time_limit: options.TimeLimit = None,
    max_rows: options.MaxRows = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Suggest the next experiments: what to set, and to what value."""
    import pandas as pd

    from dolab.data.sheet import SHEET_SUFFIXES
    from dolab.design.optimization.problem import DataSource
    from dolab.design.pending import read_pending

    knowledge, costs = constraints.read_knowledge(), options.parse_costs(cost)
    goal_keywords = goal.parse_keywords()
    if not data and (pending or result_file or not goal_keywords):
        raise DolabError(
            "Give DATA. Only a first design for --maximize, --minimize or --match needs none."
        )
    study = reading.read_study(data) if data else None
    allowed_ranges = design_options.parse_ranges(ranges, study)
    pending_runs = [run for path in pending or () if study for run in read_pending(path, study)]
    inputs = [*(study.files if study else ()), *(pending or ()), *constraints.input_files]
    if output:
        validate_output_path(output, inputs, overwrite=force, suffixes=SHEET_SUFFIXES)
    source: DataSource = pd.DataFrame(columns=reading.columns)
    if study:
        source = read_or_learn_result(
            result_file, study, knowledge, seed, workers, time_limit, max_rows
        )
    suggestions = dolab.suggest(
        source,
        batch,
        row_count,
        allowed_ranges,
        seed,
        max_targets=max_targets,
        costs=costs,
        budget=budget,
        pending=pending_runs,
        causes_of=causes_of,
        effect=effect,
        strategy=strategy,
        workers=workers,
        **goal_keywords,
    )
    if output:
        pending_labels = [run.label for run in pending_runs]
        suggestions.write_sheet(output, pending_labels, inputs, overwrite=force)
    options.print_result(suggestions, as_json)
    if output and not as_json:
        print(f"Wrote {output}. Fill it in, and give it after the data next time.")


COMMANDS = {"suggest": suggest_experiments}
