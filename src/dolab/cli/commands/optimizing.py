"""Commands that optimize an outcome, and that run the loop one round at a time."""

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

_InitialData = Annotated[
    list[Path] | None,
    typer.Argument(help="The loop's initial data; none to start an optimization."),
]
_Directory = Annotated[
    Path, typer.Option(metavar="PATH", help="Where the loop keeps its results and pending runs.")
]


def optimize_outcome(
    data: options.Data,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    goal: GoalOptions,
    ranges: design_options.RangeTexts = None,
    max_targets: design_options.MaxTargets = None,
    result_file: ResultFile = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Find the best settings for an outcome, with its interval and the settings that matter."""
    if not (keywords := goal.parse_keywords()):
        raise DolabError("Give the goal: --maximize NAME, --minimize NAME or --match NAME=VALUE.")
    knowledge, study = constraints.read_knowledge(), reading.read_study(data)
    allowed_ranges = design_options.parse_ranges(ranges, study)
    result = read_or_learn_result(result_file, study, knowledge, seed)
    optimum = dolab.find_optimum(
        result, ranges=allowed_ranges, max_targets=max_targets, seed=seed, **keywords
    )
    options.print_result(optimum, as_json)


def ask_experiments(
    directory: _Directory,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    goal: GoalOptions,
    data: _InitialData = None,
    batch: Annotated[int, typer.Option(help="How many to suggest.")] = 1,
    row_count: design_options.RunRowCount = None,
    ranges: design_options.RangeTexts = None,
    max_targets: design_options.MaxTargets = None,
    cost: design_options.Costs = None,
    budget: Annotated[float | None, typer.Option(help="The most that all runs may cost.")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Suggest the next runs of a loop, and keep them as pending until `dolab tell` gets them."""
    import pandas as pd

    from dolab.design.loop import Loop
    from dolab.design.pending_store import PendingStore

    if not data and not goal.parse_keywords():
        raise DolabError("Give DATA. Only a loop for --maximize, --minimize or --match needs none.")
    study, store = reading.read_study(data) if data else None, PendingStore(directory)
    loop = Loop(
        study or pd.DataFrame(columns=reading.columns),
        directory,
        seed=seed,
        knowledge=constraints.read_knowledge(),
        budget=budget,
        rows=row_count,
        ranges=design_options.parse_ranges(ranges, study),
        max_targets=max_targets,
        costs=options.parse_costs(cost),
        **goal.parse_keywords(),
    )
    loop.pending = store.load_suggestions()
    suggestions = loop.ask(batch)
    identifiers = list(map(store.save_suggestion, suggestions))
    lines = [f"{name}: {entry}" for name, entry in zip(identifiers, suggestions, strict=True)]
    fields = suggestions.to_dict() | {"ids": identifiers}
    options.print_output([*lines, *suggestions.notes], as_json, **fields)


def tell_result(
    directory: _Directory,
    run: Annotated[str, typer.Option(metavar="ID", help="The run's id, from dolab ask.")],
    reading: ReadingOptions,
    data: _InitialData = None,
    value: Annotated[
        options.Repeated, typer.Option(metavar="NAME=VALUE", help="A measurement; repeatable.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Instead of --value: the measured rows.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Record the result of a run that `dolab ask` suggested."""
    from dolab.data.readers.files import read_tables
    from dolab.design.loop import Loop
    from dolab.design.pending_store import PendingStore

    if bool(value) == bool(table):
        raise DolabError("Give the result with either --value NAME=VALUE or --table PATH.")
    study, store = reading.read_study(data) if data else None, PendingStore(directory)
    suggestion, loop = store.load_suggestion(run), Loop(study, directory)
    cells = options.parse_assignments(value, "--value NAME=VALUE")
    rows: object = {name: [cell] for name, cell in cells.items()}
    if table:
        rows = read_tables(table, (study.levels if study else {}).__contains__)[0].load_rows().frame
    loop.tell(suggestion, rows)
    store.remove_suggestion(run)
    pending_count = len(store.load_suggestions())
    line = f"Recorded {run}. Runs finished: {loop.finished}; pending: {pending_count}."
    options.print_output([line], as_json, finished=loop.finished, pending=pending_count)


COMMANDS = {"optimize": optimize_outcome, "ask": ask_experiments, "tell": tell_result}
