"""The report's section on predicted responses to interventions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from dolab.data.study import Study
from dolab.effects.effect import format_to_precision
from dolab.reporting.disclosure import DisclosureFilter

_MAX_ROW_COUNT = 20


class PredictionTable(NamedTuple):
    """`rows` have a variable's label, its change, and the limits of the 95% interval."""

    label: str
    rows: list[tuple[str, ...]]
    omitted_count: int


def build_prediction_tables(
    predictions: Mapping[str, pd.DataFrame], study: Study, disclosure: DisclosureFilter
) -> list[PredictionTable]:
    """Return the clearest changes of each result of `predict_response`, without rare levels."""
    tables, rare_names = [], {f"{name}={level}" for name, level in disclosure.list_rare_levels()}
    for label, changes in predictions.items():
        shown = changes.loc[~changes.index.isin(rare_names), ["change", "low", "high"]]
        ratios = shown.change.abs() / (shown.high - shown.low).clip(lower=1e-150)
        ranked = shown.iloc[np.argsort(-ratios.to_numpy(), kind="stable")[:_MAX_ROW_COUNT]]
        rows = [
            (study.format_label(name), *format_to_precision(*values))
            for name, *values in ranked.itertuples()
        ]
        tables.append(PredictionTable(label, rows, len(shown) - len(rows)))
    return tables
