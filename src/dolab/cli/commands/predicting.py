"""Commands that predict responses, and that validate such predictions on withheld data."""

from typing import Annotated

import typer

import dolab
from dolab.cli import options
from dolab.cli.estimands import parse_interventions
from dolab.cli.knowledge import KnowledgeOptions
from dolab.cli.reading import ReadingOptions
from dolab.cli.results import ResultFile, is_result_file, read_or_learn_result


def predict_changes(
    data: options.Data,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    do: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=SETTING",
            help="A value, down, up, 'by OFFSET' or 'times FACTOR'; repeat it for a combination.",
        ),
    ],
    result_file: ResultFile = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    time_limit: options.TimeLimit = None,
    max_rows: options.MaxRows = None,
    as_json: options.Json = False,
) -> None:
    """Predict every variable's change under an intervention, from data or from a result file."""
    from dolab.prediction.model import get_response_model

    settings = [setting for text in do for setting in options.split_names(text)]
    if len(data) == 1 and not result_file and is_result_file(data[0]):
        study, result_file = None, data[0]
    else:
        study = reading.read_study(data)
        parse_interventions(settings, study.variables, set(study.levels))  # fails before learning
    result = read_or_learn_result(
        result_file, study, constraints.read_knowledge(), seed, workers, time_limit, max_rows
    )
    interventions = parse_interventions(
        settings, result.variables, set(get_response_model(result).levels)
    )
    table = dolab.predict_response(result, interventions).reset_index()
    lines = [
        f"Change in each mean under {'; '.join(settings)}, with its 95% interval:",
        table.to_string(index=False, float_format="{:.3g}".format),
    ]
    options.print_output(lines, as_json, do=settings, changes=table.to_dict("records"))


def validate_study(
    data: options.Data,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    folds: Annotated[int, typer.Option(help="The groups in which experiments are withheld.")] = 5,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    max_rows: options.MaxRows = None,
    as_json: options.Json = False,
) -> None:
    """Test predictions on withheld experiments, and confident edges on half of the rows."""
    knowledge, study = constraints.read_knowledge(), reading.read_study(data)
    validation = dolab.cross_validate(study, folds, seed, workers, knowledge, max_rows)
    options.print_result(validation, as_json)


COMMANDS = {"predict": predict_changes, "validate": validate_study}
