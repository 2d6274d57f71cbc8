"""The data behind an edge, as statistics of groups of rows. No single row enters a report."""

from typing import Any

import numpy as np

from dolab.core.arrays import FloatArray
from dolab.discovery.results.result import LearnResult
from dolab.drawing.labels import shorten_labels
from dolab.reporting.disclosure import MIN_GROUP_SIZE, DisclosureFilter, compute_outlier_limits

_MAX_CELL_COUNT = 2 * 10**7
_MAX_ROW_COUNT = 50_000
_MAX_BIN_COUNT = 10
_MIN_BIN_SIZE = 12
_MAX_LEVEL_COUNT = 8
_MAX_LEVEL_LENGTH, _MAX_TITLE_LENGTH = 20, 46


class DataSummary:
    """A sample of a result's study. `is_target` has shape (variable_count, regime_count)."""

    def __init__(self, result: LearnResult) -> None:
        max_row_count = min(_MAX_ROW_COUNT, _MAX_CELL_COUNT // len(result.study.variables))
        self.study = study = result.study.sample(max_row_count, result.seed)
        values, self._regime_indices = study.load_rows()
        self._columns = np.ascontiguousarray(values.T)
        self.disclosure = DisclosureFilter(study, self._columns)
        self._axes: dict[int, tuple[str, FloatArray]] = {}
        self._is_log_scale = (result.mechanisms.scale == "logarithm").to_numpy() & (
            study.min_values > 0
        )
        self.is_target = np.zeros((len(study.variables), len(study.regimes)), np.bool_)
        for index, regime in enumerate(study.regimes):
            self.is_target[study.get_indices(regime.targets), index] = True

    def compute_mean_absolute_deviation(self, variable: int) -> float:
        """Return a scale that is less sensitive to heavy tails than the standard deviation."""
        column = self._columns[variable]
        observed = column[~np.isnan(column)]
        return float(np.abs(observed - observed.mean()).mean()) if len(observed) else 0.0

    def build_plot(self, tail: int, head: int) -> dict[str, Any]:
        """Return three series of groups: neither end, only `tail` or only `head` was a target.

        A group is its row count and its mean of `tail`, followed by the mean and standard
        deviation of `head`, or by the proportion of each of its levels.
        """
        (x_label, x), (y_label, y) = self._get_axis(tail), self._get_axis(head)
        series_indices = (self.is_target[tail] + 2 * self.is_target[head])[self._regime_indices]
        series_indices[np.isnan(x) | np.isnan(y)] = -1
        x_levels, y_levels = (self.study.levels.get(self.study.variables[i]) for i in (tail, head))
        x_codes = self._select_frequent_codes(tail) if x_levels else None
        y_codes = self._select_frequent_codes(head) if y_levels else None
        shown_level_count = len(x_codes or ()) + len(y_codes or ())
        x_names = [x_levels[code] for code in x_codes or ()] if x_levels else []
        x_ticks = zip(
            x_codes or (), shorten_labels(x_names, _MAX_LEVEL_LENGTH), x_names, strict=True
        )
        return {
            "x": x_label,
            "y": y_label,
            "shortTitles": shorten_labels([x_label, y_label], _MAX_TITLE_LENGTH),
            "xLevels": x_levels and list(x_ticks),  # code, label and full text
            "yLevels": y_levels and [y_levels[code] for code in y_codes or ()],
            "omittedLevelCount": len(x_levels or ()) + len(y_levels or ()) - shown_level_count,
            "series": [
                _summarise_groups(x[mask], y[mask], x_codes, y_codes)
                for mask in (series_indices == index for index in range(3))
            ],
        }

    def _get_axis(self, variable: int) -> tuple[str, FloatArray]:
        """Return the label and the values of `variable`, on its modelled scale, less outliers."""
        if variable not in self._axes:
            name, column = self.study.variables[variable], self._columns[variable]
            label = self.study.format_label(name)
            if self._is_log_scale[variable]:
                label, column = f"log₁₀ {label}", np.log10(column)
            if name not in self.study.levels:
                low, high = compute_outlier_limits(column)
                column = np.where((low <= column) & (column <= high), column, np.nan)
            self._axes[variable] = label, column
        return self._axes[variable]

    def _select_frequent_codes(self, variable: int) -> list[int]:
        """Return the most frequent level codes, sorted. A rare level could identify a row."""
        name, codes = self.study.variables[variable], self._columns[variable]
        counts = np.bincount(codes[~np.isnan(codes)].astype(int))
        shown = [
            code
            for code in np.argsort(-counts, kind="stable").tolist()
            if counts[code] >= MIN_GROUP_SIZE
            and self.disclosure.redact_setting(name, self.study.levels[name][code]) is not None
        ]
        return sorted(shown[:_MAX_LEVEL_COUNT])


def _summarise_groups(
    x: FloatArray, y: FloatArray, x_codes: list[int] | None, y_codes: list[int] | None
) -> list[list[float]]:
    if x_codes is not None:
        is_shown = np.isin(x, x_codes)
        x, y = x[is_shown], y[is_shown]
    if len(x) < MIN_GROUP_SIZE:
        return []
    group_indices = _assign_quantile_bins(x) if x_codes is None else x.astype(int)
    counts = np.bincount(group_indices)

    def compute_means(values: Any) -> Any:
        return np.bincount(group_indices, values) / np.maximum(counts, 1)

    x_means = compute_means(x)
    columns = [counts, _round_to_range(x_means, np.ptp(x)) if x_codes is None else x_means]
    if y_codes is None:
        y_means = compute_means(y)
        y_stds = np.sqrt(compute_means((y - y_means[group_indices]) ** 2))
        columns += [_round_to_range(values, np.ptp(y)) for values in (y_means, y_stds)]
    else:
        columns += [compute_means(y == code).round(2) for code in y_codes]
    groups: list[list[float]] = np.transpose(columns)[counts >= MIN_GROUP_SIZE].tolist()
    return [[int(row_count), *statistics] for row_count, *statistics in groups]


def _assign_quantile_bins(x: FloatArray) -> Any:
    """Return the bin index of each value. Tied values share a bin."""
    bin_count = min(max(len(x) // _MIN_BIN_SIZE, 1), _MAX_BIN_COUNT)
    breakpoints = np.sort(x)[len(x) * np.arange(1, bin_count) // bin_count]
    return np.searchsorted(breakpoints, x, side="right")


def _round_to_range(values: FloatArray, value_range: float) -> FloatArray:
    """Round to about a thousandth of `value_range`, the resolution of a small plot."""
    decimals = 3 - round(np.log10(value_range or np.abs(values).max() or 1))
    return np.array([round(value, decimals) for value in values.tolist()])
