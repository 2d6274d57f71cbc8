"""The report's charts: information gain by intervention value, and error by experiment count."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from dolab.data.study import Study

_MAX_CHART_COUNT = 4
_MAX_LEVEL_COUNT = 8
_ERROR_CHART_SIZE = 360, 200


class GainCurve(NamedTuple):
    """The information gain of setting `variable` to each of `values`.

    A template plots it: importing Matplotlib would add a fifth to the time of a small report.
    """

    variable: str
    label: str  # with any unit
    values: list[float] | list[str]  # ascending numbers, or levels by descending gain
    gains: list[float]


def select_gain_curves(
    table: pd.DataFrame, study: Study, targets: Iterable[str]
) -> list[GainCurve]:
    """Return the curves of `targets`, in that order, from a batch's `table` of curves."""
    informative_names = set(table.variable[table.gain > 0])
    curves = []
    for name in [n for n in dict.fromkeys(targets) if n in informative_names][:_MAX_CHART_COUNT]:
        rows = table[table.variable == name]
        if is_nominal := any(isinstance(value, str) for value in rows.value):
            rows = rows.assign(value=rows.value.map(str))
        rows = rows.nlargest(_MAX_LEVEL_COUNT, "gain") if is_nominal else rows.sort_values("value")
        curves.append(
            GainCurve(
                name,
                study.format_label(name),
                rows.value.tolist(),
                rows.gain.clip(lower=0).tolist(),
            )
        )
    return curves


def render_error_chart(errors: pd.DataFrame) -> str:
    """Plot the mean of the column `error` against `experiments`, with a line per `strategy`."""
    from dolab.drawing.figures import ChartLine, render_line_chart

    means = errors.groupby(["strategy", "experiments"]).error.mean().reset_index()
    lines = [
        ChartLine(str(strategy), curve.experiments.tolist(), curve.error.tolist())
        for strategy, curve in means.groupby("strategy")
    ]
    y_label = "expected number of wrong edges"
    return render_line_chart(lines, "experiments run", y_label, _ERROR_CHART_SIZE, (0,))
