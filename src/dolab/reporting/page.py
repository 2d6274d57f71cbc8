"""`report`: one self-contained HTML page of findings."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from dolab.checks.independence import format_p_value
from dolab.core.files import HTML_SUFFIXES, FilePath, validate_output_path, write_output
from dolab.core.formatting import format_count, format_list
from dolab.core.version import VERSION
from dolab.data.study import Study
from dolab.design.optimization.results import Optimum
from dolab.design.suggest import Batch, suggest
from dolab.discovery.learn import as_learn_result
from dolab.discovery.results.result import LearnResult
from dolab.drawing.labels import shorten_labels
from dolab.drawing.scene import BIDIRECTED_COLOUR, SIGN_COLOURS
from dolab.drawing.svg import render_scene_svg
from dolab.effects.effect import Effect
from dolab.effects.policy_learning import LearnedPolicy
from dolab.prediction.validation import Validation
from dolab.reporting.advice import build_advice, format_value
from dolab.reporting.charts import render_error_chart, select_gain_curves
from dolab.reporting.disclosure import MIN_GROUP_SIZE
from dolab.reporting.edge_table import format_edge_table
from dolab.reporting.edges import (
    EDGE_SYMBOLS,
    ReportEdge,
    build_report_edges,
    format_percent,
    format_signed,
)
from dolab.reporting.findings import (
    compose_headline,
    describe_fit,
    list_findings,
    select_leading_edges,
)
from dolab.reporting.graph_check import check_learned_graph
from dolab.reporting.optimum import build_optimum_section
from dolab.reporting.pictures import build_report_scenes
from dolab.reporting.predictions import build_prediction_tables
from dolab.reporting.regime_effects import RegimeEffects
from dolab.reporting.summaries import DataSummary

MAX_EDGE_COUNT = 2500

_MIN_DIRECTORY_FILE_COUNT = 4  # with so many files, the title names their directory
_GENERIC_NAME = re.compile(
    r"(raw|data|dataset|table|results?|study|input|export|observations|measurements|sheet|book"
    r"|tmp|temp|downloads|desktop|documents|[\W_\d])*",
    re.IGNORECASE,
)
_DEFAULT_THRESHOLD = 50  # percent
_MAX_LABEL_LENGTH = 26
# In order of dependency. They are concatenated into one module, so that the page is one file.
_SCRIPT_NAMES = (
    "dom", "state", "axes", "plot", "export", "scrolling",
    "panel", "neighbourhood", "picture", "table", "search", "main",
)  # fmt: skip
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dolab.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.globals.update(
    SIGN_COLOURS=SIGN_COLOURS,
    BIDIRECTED_COLOUR=BIDIRECTED_COLOUR,
    EDGE_SYMBOLS=EDGE_SYMBOLS,
    MIN_GROUP_SIZE=MIN_GROUP_SIZE,
    VERSION=VERSION,
)
_TEMPLATES.filters.update(
    describe_fit=describe_fit,
    format_count=format_count,
    format_integer="{:,}".format,
    format_list=format_list,
    format_p_value=format_p_value,
    format_percent=format_percent,
    format_value=format_value,
    format_signed=format_signed,
    mark_code=lambda text: Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))),
    render_scene_svg=render_scene_svg,
    shorten_labels=shorten_labels,
)


def report(
    found: LearnResult | Study | pd.DataFrame,
    path: FilePath = "report.html",
    *,
    suggestions: Batch | None = None,
    effects: Effect | Sequence[Effect] = (),
    policies: LearnedPolicy | Sequence[LearnedPolicy] = (),
    predictions: Mapping[str, pd.DataFrame] | None = None,
    optimum: Optimum | None = None,
    validation: Validation | None = None,
    errors: pd.DataFrame | None = None,
    title: str | None = None,
    command: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Write the findings as one offline HTML page, which holds summary statistics but no row.

    Parameters
    ----------
    found
        A result of `learn`, or a study to learn from.
    path
        The destination.
    suggestions
        A result of `suggest`; by default `suggest(found)`.
    effects
        Results of `estimate`.
    policies
        Results of `learn_policy`.
    predictions
        Results of `predict_response`, by a label of the intervention.
    optimum
        A result of `find_optimum`.
    validation
        A result of `cross_validate`.
    errors
        The columns `strategy`, `experiments` and `error` of a simulated loop, to plot.
    title
        The page's heading; by default it names the study, after its first file or its directory.
    command
        The command line that reproduces the page.
    seed
        The seed for learning and suggesting, if those results are not given.
    overwrite
        Whether to replace an existing file that is not recognised as an output of dolab.

    Returns
    -------
    pathlib.Path
        `path`.

    Raises
    ------
    DolabError
        If `path` may not be written. It is checked before any computation.
    """
    inputs = getattr(getattr(found, "study", found), "files", ())
    validate_output_path(path, inputs, overwrite=overwrite, suffixes=HTML_SUFFIXES)
    result = as_learn_result(found, seed)
    suggestions = suggest(result, seed=seed) if suggestions is None else suggestions
    study, summary, check = result.study, DataSummary(result), check_learned_graph(result)
    all_edges = build_report_edges(result, summary)
    edges, regime_effects = all_edges[:MAX_EDGE_COUNT], RegimeEffects(result, summary.is_target)
    connected_names = {name for edge in all_edges for name in (edge.source, edge.target)}
    disclosure, script = summary.disclosure, _read_script()
    curves = disclosure.redact_curves(suggestions.curves)
    advice = build_advice(suggestions, result, curves, disclosure)
    next_targets = advice[0].targets if advice else ()
    effects = [effects] if isinstance(effects, Effect) else effects
    policies = [policies] if isinstance(policies, LearnedPolicy) else policies
    page = _TEMPLATES.get_template("report.html").render(
        title=title or _compose_title(study),
        result=result,
        study=study,
        headline=compose_headline(result, all_edges),
        leading_edge_indices=select_leading_edges(edges),
        findings=list(list_findings(result, all_edges, check)),
        edges=edges,
        omitted_edge_count=len(all_edges) - len(edges),
        scenes=build_report_scenes(study.variables, [edge.drawn for edge in edges], next_targets),
        isolated_names=[name for name in study.variables if name not in connected_names],
        plotted_row_count=len(summary.study),
        regime_effects=regime_effects,
        check=check,
        validation=validation,
        notes=disclosure.redact_notes([*study.notes, *result.notes]),
        advice=advice,
        suggestions=suggestions,
        gain_curves=select_gain_curves(curves, study, (name for a in advice for name in a.targets)),
        error_chart=None if errors is None else render_error_chart(errors),
        effects=[effect for effect in map(disclosure.redact_effect, effects) if effect.estimates],
        policies=list(map(disclosure.redact_policy, policies)),
        predictions=build_prediction_tables(predictions or {}, study, disclosure),
        optimum=optimum and build_optimum_section(optimum, study, disclosure),
        command=command,
        panel_data=_build_panel_data(result, edges, summary, regime_effects),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return write_output(path, page.encode(errors="backslashreplace"), overwrite=overwrite)


def _compose_title(study: Study) -> str:
    """Name the first file or, if that is one of many or has a generic name, its directory."""
    if not study.files:
        return "What causes what"
    first_file = study.files[0]
    sibling_count = sum(file.parent == first_file.parent for file in study.files)
    names = [
        re.sub(r"(\.[A-Za-z]\w{0,6})+$", "", first_file.name),
        first_file.resolve().parent.name,
    ]
    if sibling_count >= _MIN_DIRECTORY_FILE_COUNT:
        del names[0]
    name = next((name for name in names if not _GENERIC_NAME.fullmatch(name)), None)
    return f"What causes what in {name.replace('_', ' ')}" if name else "What causes what"


def _read_script() -> str:
    directory = resources.files("dolab.reporting") / "scripts"
    return "\n".join((directory / f"{name}.js").read_text("utf-8") for name in _SCRIPT_NAMES)


def _build_panel_data(
    result: LearnResult,
    edges: Sequence[ReportEdge],
    summary: DataSummary,
    regime_effects: RegimeEffects,
) -> dict[str, Any]:
    """Return the JSON from which the scripts describe a selected variable or edge."""
    names = summary.study.variables
    percentages = [math.floor(100 * e.drawn.probability) for e in edges if e.drawn.kind != "?"]
    return {
        "threshold": min([_DEFAULT_THRESHOLD, *percentages]),  # shows the whole graph
        "csv": format_edge_table(result).decode(),
        "variables": [
            {
                "name": names[index],
                "label": label,
                "changes": regime_effects.describe_changes(index),
            }
            for index, label in enumerate(shorten_labels(names, _MAX_LABEL_LENGTH))
        ],
        "edges": [
            {
                "tail": edge.drawn.tail,
                "head": edge.drawn.head,
                "kind": edge.drawn.kind,
                "isOriented": edge.is_oriented,
                "probability": math.floor(100 * edge.drawn.probability),  # percent
                "sign": edge.drawn.sign,
                "claim": edge.claim,
                "effectText": edge.effect_text,
                "plot": summary.build_plot(edge.drawn.tail, edge.drawn.head),
            }
            for edge in edges
        ],
    }
