"""A study's rows as a DataFrame."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray


def decode_values(
    values: FloatArray, variables: Sequence[str], levels: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """Return `values`, of shape (row_count, variable_count), with categories as their labels."""
    frame = pd.DataFrame(values, columns=list(variables), copy=True)
    for name, labels in levels.items():
        codes = frame[name].fillna(-1).astype(int)
        frame[name] = pd.Categorical.from_codes(codes, pd.Index(labels))
    return frame


def format_censored_cells(column: pd.Series, is_censored: BoolArray) -> pd.Series:
    """Return `column` with text such as "<0.5" where it holds a detection limit."""
    if not is_censored.any():
        return column
    symbols = np.where(find_upper_limits(column.to_numpy(), is_censored), ">", "<")
    cells = column.astype(object)
    cells[is_censored] = np.strings.add(symbols, column[is_censored].to_numpy().astype(str))
    return cells


def find_upper_limits(values: FloatArray, is_censored: BoolArray) -> BoolArray:
    """Return, for each censored cell, whether its limit is above the median measured value."""
    measured = values[~is_censored & ~np.isnan(values)]
    return np.asarray(values[is_censored] > (np.median(measured) if len(measured) else np.inf))
