"""The report's section on an outcome: the best settings, the progress, and the responses."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from dolab.data.study import Study
from dolab.design.optimization.results import Optimum
from dolab.reporting.disclosure import DisclosureFilter

_MAX_CHART_COUNT = 6
_CHART_SIZE = 320, 200


class OptimumSection(NamedTuple):
    """`charts` are (title, SVG); `tables` are the responses to settings that are not numeric."""

    lines: list[str]
    charts: list[tuple[str, str]]
    tables: list[tuple[str, pd.DataFrame]]


def build_optimum_section(
    optimum: Optimum, study: Study, disclosure: DisclosureFilter
) -> OptimumSection:
    """Render `optimum` without rare levels, and with each best run to two significant digits."""
    from dolab.drawing.figures import ChartLine, render_line_chart

    do = {
        name: "(withheld)" if _is_rare_level(disclosure, name, setting) else setting
        for name, setting in optimum.do.items()
    }
    section = OptimumSection(str(replace(optimum, do=do)).splitlines(), [], [])
    outcome_label = study.format_label(optimum.outcome)
    if len(history := optimum.history.dropna()) > 1:
        step = 10.0 ** (int(f"{history.value.max() - history.value.min():e}".partition("e")[2]) - 1)
        best = ((history.best / step).round() * step).tolist()
        line = ChartLine("best so far", history.run.tolist(), best)
        chart = render_line_chart([line], "runs", outcome_label, _CHART_SIZE)
        section.charts.append((f"best {optimum.outcome} against runs", chart))
    for name in optimum.important_settings[:_MAX_CHART_COUNT]:
        curve = optimum.responses[optimum.responses.variable == name]
        if any(isinstance(setting, str) for setting in curve.setting):
            is_shown = [not _is_rare_level(disclosure, name, setting) for setting in curve.setting]
            section.tables.append((name, curve[is_shown]))
            continue
        line = ChartLine(
            name, *(curve[key].tolist() for key in ("setting", "value", "low", "high"))
        )
        chart = render_line_chart([line], study.format_label(name), outcome_label, _CHART_SIZE)
        section.charts.append((f"response of {optimum.outcome} to {name}", chart))
    return section


def _is_rare_level(disclosure: DisclosureFilter, name: str, setting: object) -> bool:
    return isinstance(setting, str) and disclosure.redact_setting(name, setting) is None
