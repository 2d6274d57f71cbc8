"""Commands that write a report or a picture."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dolab
from dolab.cli import design_options, options
from dolab.cli.estimands import EffectOptions, RuleOptions, parse_interventions
from dolab.cli.goals import GoalOptions
from dolab.cli.knowledge import KnowledgeOptions
from dolab.cli.options import Repeated
from dolab.cli.reading import ReadingOptions
from dolab.cli.results import ResultFile, is_result_file, read_or_learn_result
from dolab.core.errors import DolabError
from dolab.core.files import HTML_SUFFIXES, validate_output_directory, validate_output_path
from dolab.core.results import format_versioned_json

if TYPE_CHECKING:
    from dolab.design.suggest import Batch
    from dolab.discovery.results.result import LearnResult
    from dolab.effects.effect import Effect
    from dolab.effects.policy_learning import LearnedPolicy

_BATCH_SIZE = 3
_REPORT_PATH = Path("report.html")

_effect_option = partial(typer.Option, rich_help_panel="Effects to estimate")


def write_report(
    data: options.Data,
    reading: ReadingOptions,
    constraints: KnowledgeOptions,
    goal: GoalOptions,
    estimand: EffectOptions,
    rule: RuleOptions,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file.")] = _REPORT_PATH,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    picture: Annotated[
        list[Path] | None, typer.Option(help="Also draw the graph, as .svg, .png or .pdf.")
    ] = None,
    batch: Annotated[int, typer.Option(help="The number of experiments to suggest.")] = _BATCH_SIZE,
    row_count: design_options.RunRowCount = None,
    ranges: design_options.RangeTexts = None,
    outcome: Annotated[Repeated, _effect_option(help="What to estimate; may be repeated.")] = None,
    predict: Annotated[
        Repeated, _effect_option(metavar="NAME=SETTING", help="Predict every change under this.")
    ] = None,
    validate: Annotated[
        bool, typer.Option(help="Whether to test a small study's result on withheld data.")
    ] = True,
    result_file: ResultFile = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    time_limit: options.TimeLimit = None,
    max_rows: options.MaxRows = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Learn the graph, test it, choose the next experiments, and write it all as one HTML page."""
    from dolab.reporting.pictures import validate_picture_path
    from dolab.reporting.validation import validate_if_affordable

    rule_keywords = rule.parse_keywords()
    is_incomplete = not estimand.has_policy and any(x is not None for x in vars(estimand).values())
    if is_incomplete or bool(outcome) != bool(estimand.has_policy or rule_keywords):
        raise DolabError("To ask for an effect, give both --outcome and --do.")
    knowledge, study = constraints.read_knowledge(), reading.read_study(data)
    inputs = [*study.files, *constraints.input_files, *estimand.input_files]
    for path in picture or ():
        validate_picture_path(path, inputs, overwrite=force)
        if path.resolve() == output.resolve():
            raise DolabError(f"{path} is named for both the page and a picture.")
    validate_output_path(output, inputs, overwrite=force, suffixes=HTML_SUFFIXES)
    study.get_indices(outcome or ())
    effect_keywords = estimand.parse_keywords(study)
    interventions = {
        text: parse_interventions(options.split_names(text), study.variables, set(study.levels))
        for text in predict or ()
    }
    allowed_ranges = design_options.parse_ranges(ranges, study)

    goal_keywords = goal.parse_keywords()
    result = read_or_learn_result(
        result_file, study, knowledge, seed, workers, time_limit, max_rows
    )
    suggestions = dolab.suggest(
        result, batch, row_count, allowed_ranges, seed, workers=workers, **goal_keywords
    )
    optimum = None
    if goal_keywords:
        optimum = dolab.find_optimum(result, ranges=allowed_ranges, seed=seed, **goal_keywords)
    effects = [
        dolab.estimate(result, study, name, seed=seed, workers=workers, **effect_keywords)
        for name in outcome or ()
        if estimand.has_policy
    ]
    policies = [
        dolab.learn_policy(result, study, name, seed=seed, **rule_keywords)
        for name in outcome or ()
        if rule_keywords
    ]
    is_validated = validate and not result_file and time_limit is None
    dolab.report(
        result,
        output,
        suggestions=suggestions,
        effects=effects,
        policies=policies,
        predictions={
            text: dolab.predict_response(result, do) for text, do in interventions.items()
        },
        optimum=optimum,
        validation=validate_if_affordable(result, knowledge, workers) if is_validated else None,
        title=title,
        command=shlex.join(["dolab", *sys.argv[1:]]),
        overwrite=force,
    )
    pictures = [dolab.draw(result, path, overwrite=force) for path in picture or ()]
    _print_summary(result, suggestions, effects, policies, [output, *pictures], as_json)


def run_demo(
    directory: options.OutputDirectory = Path("dolab-demo"),
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Run the experiment loop on a simulated greenhouse, and write its data and its report."""
    from dolab.data.writing import write_study
    from dolab.design.demo import run_demo

    report_path = directory / _REPORT_PATH
    validate_output_directory(directory)
    if directory.is_dir():
        validate_output_path(report_path, overwrite=force)
    demo = run_demo(seed)
    data_path, regimes_path = write_study(demo.study, directory, overwrite=force)
    if not as_json:
        print(
            f"Simulated a greenhouse, and experiments on it, into {data_path} and {regimes_path}."
        )
    suggestions = dolab.suggest(demo.result, _BATCH_SIZE, seed=seed)
    dolab.report(
        demo.result,
        report_path,
        suggestions=suggestions,
        errors=demo.errors,
        title="What causes what in a simulated greenhouse",
        command=shlex.join(["dolab", "demo", str(directory), "--seed", str(seed)]),
        overwrite=force,
    )
    _print_summary(demo.result, suggestions, [], [], [report_path], as_json)


def draw_graph(
    graph: options.GraphArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .svg, .png or .pdf to write.")],
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Draw a graph as SVG, PNG or PDF."""
    inputs = options.find_graph_files(graph)
    source = (dolab.read_result if is_result_file(graph) else options.read_graph_argument)(graph)
    dolab.draw(source, output, inputs, overwrite=force)
    options.print_output([f"Wrote {output}"], as_json, file=str(output))


def _print_summary(
    result: LearnResult,
    batch: Batch,
    effects: list[Effect],
    policies: list[LearnedPolicy],
    paths: list[Path],
    as_json: bool,
) -> None:
    """Print what a report holds. `paths` are the report and then the pictures."""
    if as_json:
        report_path, *pictures = map(str, paths)
        fields = batch.to_dict() | result.to_dict()
        fields["effects"] = [effect.to_dict() for effect in effects]
        fields["policies"] = [policy.to_dict() for policy in policies]
        print(format_versioned_json({**fields, "report": report_path, "pictures": pictures}))
    else:
        print(f"Read {result.study}.", f"Found {result.summary()}.", *effects, *policies, sep="\n")
        advice = ["Next:", batch] if batch.worthwhile else batch.notes
        print(*advice, *(f"Wrote {path}" for path in paths), sep="\n")


COMMANDS = {"report": write_report, "demo": run_demo, "draw": draw_graph}
