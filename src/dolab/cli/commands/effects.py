"""Commands that identify and estimate the effect of a policy."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import dolab
from dolab.cli import options
from dolab.cli.estimands import EffectOptions
from dolab.cli.knowledge import KnowledgeOptions
from dolab.cli.options import Repeated
from dolab.cli.reading import ReadingOptions
from dolab.cli.results import is_result_file
from dolab.core.errors import DolabError
from dolab.core.files import validate_output_path, write_output
from dolab.core.progress import print_status

SettableTexts = Annotated[
    Repeated, typer.Option(metavar="NAME[=COST]", help="What a new experiment could set.")
]


def identify_effect(
    graph: options.GraphArgument,
    question: Annotated[str, typer.Argument(help="An outcome, or all of 'P(Y | do(X), W)'.")],
    reading: ReadingOptions,
    do: Annotated[Repeated, typer.Option(help="A policy: 'X', 'X = f(W)', 'X ~ f(W)'.")] = None,
    given: Annotated[Repeated, typer.Option(help="A variable to condition on.")] = None,
    source: Annotated[Repeated, typer.Option(help="An experiment, written like --do.")] = None,
    observational: Annotated[bool, typer.Option(help="Whether there are such data.")] = True,
    data: Annotated[
        Path | None, typer.Option(help="A study, whose regimes are the sources.")
    ] = None,
    settable: SettableTexts = None,
    steps: Annotated[bool, typer.Option("--steps", help="Print the derivation too.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print the formula as LaTeX.")] = False,
    picture: Annotated[Path | None, typer.Option(help="Draw the witness, as SVG.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Say whether the effect of a policy follows from the data at hand, and by what formula."""
    if data and (source or not observational):
        raise DolabError("--data names the sources, so leave out --source and --no-observational.")
    if reading.regimes and not data:
        raise DolabError("--regimes describes a study: name that with --data.")
    study = reading.read_study(data) if data else None
    if picture:
        inputs = [*options.find_graph_files(graph), *(study.files if study else ())]
        validate_output_path(picture, inputs, overwrite=force, suffixes=[".svg"])
    result = dolab.identify(
        options.read_graph_argument(graph),
        question,
        "; ".join(do) if do else (),
        given or (),
        study or [*([()] if observational else []), *(source or ())],
        _parse_settable(settable),
    )
    if picture and result.witness:
        write_output(picture, result.witness.to_svg(), overwrite=force)
    elif picture:
        print_status(f"Note: there is no witness to draw, so {picture} was not written.")
    if latex and result.formula and not as_json:
        print(result.formula.latex())
    else:
        options.print_result(result, as_json)
    if steps and result.derivation and not as_json:
        print(f"\n{result.derivation}")


def estimate_effect(
    graph: Annotated[
        str, typer.Argument(help="A graph's file or text, or 'learn' to learn it from the data.")
    ],
    data: options.Data,
    outcome: Annotated[list[str], typer.Option(help="What to estimate; may be repeated.")],
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    estimand: EffectOptions,
    cluster: Annotated[str | None, typer.Option(help="The column that groups the rows.")] = None,
    bootstrap: Annotated[bool, typer.Option(help="Always resample for the interval.")] = False,
    bounds: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The outcome's limits.")
    ] = None,
    settable: SettableTexts = None,
    picture: Annotated[Path | None, typer.Option(help="Draw the answer, as SVG.")] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    time_limit: options.TimeLimit = None,
    max_rows: options.MaxRows = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Estimate the effect of a policy, with a 95% interval."""
    knowledge = constraints.read_knowledge()
    if graph != "learn" and any([*vars(constraints).values(), time_limit, max_rows]):
        raise DolabError("Knowledge, --time-limit and --max-rows apply only if GRAPH is 'learn'.")
    given_graph = None if graph == "learn" else options.read_graph_argument(graph)
    if cluster and (given_graph is None or cluster not in given_graph.nodes):
        reading = replace(reading, replicate_column=cluster)
    study = reading.read_study(data)
    source = dolab.read_result(graph, study) if is_result_file(graph) else given_graph
    if picture:
        inputs = [*study.files, *options.find_graph_files(graph), *constraints.input_files]
        inputs += estimand.input_files
        validate_output_path(picture, inputs, overwrite=force, suffixes=[".svg"])
    keywords = estimand.parse_keywords(study)
    learn = partial(dolab.learn, time_limit=time_limit, max_rows=max_rows)
    effect = dolab.estimate(
        learn(study, seed, workers, knowledge) if source is None else source,
        study,
        outcome,
        **keywords,
        cluster=None if reading.replicate_column == cluster else cluster,
        bootstrap=bootstrap,
        bounds=bounds,
        settable=_parse_settable(settable),
        seed=seed,
        workers=workers,
    )
    options.print_result(effect, as_json)
    if picture:
        write_output(picture, effect.to_svg(), overwrite=force)


def learn_treatment_rule(
    graph: options.GraphArgument,
    data: options.Data,
    outcome: Annotated[str, typer.Option(help="What to maximise.")],
    target: Annotated[str, typer.Option(help="The variable that the rule sets.")],
    inputs: Annotated[
        list[str], typer.Option("--input", help="A variable that it may read; may be repeated.")
    ],
    reading: ReadingOptions,
    max_treated_fraction: Annotated[
        float | None, typer.Option(help="The largest fraction that can be treated.")
    ] = None,
    untreated: Annotated[str | None, typer.Option(help="The level that is no treatment.")] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower is better.")] = False,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Find a short rule for whom to treat, and estimate its value on held-out rows."""
    study = reading.read_study(data)
    result = dolab.learn_policy(
        options.read_graph_or_result(graph, study),
        study,
        outcome,
        target,
        inputs,
        max_treated_fraction,
        untreated=untreated,
        minimize=minimize,
        seed=seed,
    )
    options.print_result(result, as_json)


def _parse_settable(texts: Repeated) -> dict[str, float] | None:
    """Parse options of the form NAME[=COST]. The default cost is 1."""
    return options.parse_costs([text if "=" in text else f"{text}=1" for text in texts or ()])


COMMANDS = {
    "identify": identify_effect,
    "estimate": estimate_effect,
    "learn-policy": learn_treatment_rule,
}
