"""A study's rows as estimators use them: numeric columns, with regimes and clusters."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.cache import FunctionCache
from dolab.core.errors import DolabError, format_suggestion
from dolab.core.formatting import format_count, format_list
from dolab.data.column_types import is_discrete
from dolab.data.regimes import format_cell
from dolab.data.study import Study
from dolab.effects.estimators.dependence import RowClusters, describe_clusters, find_row_clusters
from dolab.graphs.text import quote_name

MAX_SMALL_SAMPLE_ROW_COUNT = 150
_MAX_DISCRETE_LEVEL_COUNT = 10
_SERIES_UNIT_COUNT = 200
_LABEL_ROLES = "replicate", "batch"

type Columns = Mapping[str, FloatArray]  # a category is stored as its index among the levels


class EstimationData:
    """A study's columns. A numeric one with few values is discrete, unless in `continuous`.

    `categories` has the labels of the study's categorical variables, and of those of `variables`
    that it keeps only as identifiers.
    """

    def __init__(
        self,
        study: Study,
        cluster: Any = None,
        continuous: Iterable[str] = (),
        variables: Iterable[str] = (),
    ) -> None:
        self.study, self._continuous = study, frozenset(continuous)
        self._columns = FunctionCache(self._load_column)
        self._levels = FunctionCache(self._find_levels)
        self.regime_indices: IntArray = study.rows.regime_indices
        self.categories, self.variables = dict(study.levels), list(study.variables)
        metadata = study.metadata
        labels = {*metadata.identifier_columns, *map(metadata.column_by_role.get, _LABEL_ROLES)}
        for name in (name for name in variables if name in labels):
            self._add_label_column(name)
        clusters = find_row_clusters(study) if cluster is None else self._index_clusters(cluster)
        self.cluster_indices, self.notes = clusters.indices, list(clusters.notes)
        self.series_order, self._weights = clusters.series_order, study.weights
        self.is_usable = np.ones(len(self), np.bool_)
        if (unique_rows := study.dependence.unique_rows) is not None:
            self.is_usable = np.isin(np.arange(len(self)), unique_rows, kind="table")
            copies = format_count(len(self) - len(unique_rows), "duplicated row")
            self.notes.append(f"Left out {copies}.")
        if self._weights is not None:
            self.is_usable &= self._weights > 0
            self.notes.append(f"Rows are weighted by {metadata.column_by_role['weight']!r}.")

    @cached_property
    def censored_masks(self) -> dict[str, BoolArray]:
        """The cells that hold a detection limit, for each variable that has any."""
        if (mask := self.study.censored_mask) is None:
            return {}
        return {self.study.variables[i]: mask[:, i] for i in np.flatnonzero(mask.any(axis=0))}

    def __len__(self) -> int:
        return len(self.regime_indices)

    def replace_columns(self, columns: Columns, note: str) -> Self:
        """Return a copy with these values of continuous variables, and a `note` on them."""
        data = copy.copy(self)
        data._columns, data.notes = FunctionCache(self._columns), [*self.notes, note]
        data._columns.entries.update(columns)
        return data

    def validate_columns(self, names: Iterable[str]) -> None:
        study = self.study
        for name in names:
            if name in self.categories:
                continue
            if name in study.left_out:
                raise DolabError(f"{name!r} is needed, but was left out: {study.left_out[name]}.")
            if name not in study.variables:
                hint = format_suggestion(name, study.variables)
                raise DolabError(
                    f"{study.source} has no column {name!r}. {hint} A variable that was not "
                    "measured must be marked [latent] in the graph."
                )

    def get_column(self, name: str) -> FloatArray:
        return self._columns(name)

    def get_levels(self, name: str) -> FloatArray:
        """Return the sorted levels of a discrete variable, or none for a continuous one."""
        return self._levels(name)

    def get_columns(self, names: Iterable[str], rows: IntArray) -> dict[str, FloatArray]:
        return {name: self.get_column(name)[rows] for name in names}

    def get_shape(self, names: Iterable[str]) -> tuple[int, ...]:
        """Return each variable's level count, which is 0 if it is continuous."""
        return tuple(len(self.get_levels(name)) for name in names)

    def compute_complete_mask(self, names: Iterable[str]) -> BoolArray:
        is_complete = np.ones(len(self), np.bool_)
        for name in names:
            is_complete &= ~np.isnan(self.get_column(name))
        return is_complete

    def is_discrete(self, *names: str) -> bool:
        return all(self.get_shape(names))

    def has_missing_values(self, name: str) -> bool:
        return bool(np.isnan(self.get_column(name)).any())

    def get_level_indices(self, name: str, values: FloatArray) -> IntArray:
        return np.searchsorted(self.get_levels(name), values)

    def compute_cell_indices(
        self, names: Sequence[str], columns: Columns, row_count: int
    ) -> IntArray:
        """Return each row's flat index in the contingency table of the discrete `names`."""
        cells = np.zeros(row_count, np.int64)
        for name in names:
            cells = cells * len(self.get_levels(name)) + self.get_level_indices(name, columns[name])
        return cells

    def decode_columns(
        self, columns: Columns, names: Iterable[str], row_count: int
    ) -> pd.DataFrame:
        """Return the named columns, with categories as their labels."""
        frame = pd.DataFrame({name: columns[name] for name in names}, range(row_count))
        for name in self.categories.keys() & set(frame.columns):
            levels = pd.Index(self.categories[name])
            frame[name] = pd.Categorical.from_codes(frame[name].astype(int), levels)
        return frame

    def encode_values(self, name: str, values: Any) -> FloatArray:
        """Return the user's values as numbers. Raises `DolabError` for a level not in the data."""
        values = np.atleast_1d(np.asarray(values))
        if levels := self.categories.get(name):
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            indices = {level.casefold(): float(index) for index, level in enumerate(levels)}
            for label in map(format_cell, distinct):
                if label.casefold() not in indices:
                    hint = format_suggestion(label, levels)
                    raise DolabError(f"The data have no level {label!r} of {name!r}. {hint}")
            encoded = np.array([indices[format_cell(value).casefold()] for value in distinct])
            return np.asarray(encoded[codes])
        try:
            numbers: FloatArray = values.astype(np.float64)
        except TypeError, ValueError:
            raise DolabError(f"{name!r} takes numbers, not {str(values[0])!r}.") from None
        if not np.isfinite(numbers).all():
            raise DolabError(f"{name!r} is given the value {numbers[~np.isfinite(numbers)][0]}.")
        if self.is_discrete(name) and len(
            unseen := numbers[~np.isin(numbers, self.get_levels(name))]
        ):
            raise UnseenLevelError(name, unseen[0], self.get_levels(name))
        return numbers

    def format_value(self, name: str, value: float) -> str:
        """Return an encoded value as text."""
        levels = self.categories.get(name)
        return levels[int(value)] if levels else f"{value:.4g}"

    def format_assignment(self, values: Mapping[str, float]) -> str:
        """Return text such as "X = 1 and G = yes"."""
        return " and ".join(
            f"{quote_name(name)} = {self.format_value(name, values[name])}" for name in values
        )

    def get_weights(self, rows: IntArray) -> FloatArray | None:
        """Return the sampling weights of `rows`, with mean 1, or None if the study has none."""
        if self._weights is None or not len(rows):
            return None
        return np.asarray(self._weights[rows] / self._weights[rows].mean())

    def get_unit_indices(self, rows: IntArray) -> IntArray:
        """Return indices of the units that a split keeps whole: clusters, blocks or rows."""
        if self.cluster_indices is None:
            return np.arange(len(rows))
        if self.series_order is not None:
            positions = np.zeros(len(self), np.int64)
            positions[self.series_order] = np.arange(len(self.series_order))
            ranks = positions[rows].argsort().argsort()
            return ranks * min(_SERIES_UNIT_COUNT, len(rows)) // len(rows)
        distinct, indices = np.unique(self.cluster_indices[rows], return_inverse=True)
        if len(distinct) < 2:
            raise DolabError("The usable rows are all in one cluster; an interval needs two.")
        return indices

    def allows_interpolation(self, name: str) -> bool:
        """Return whether values between the observed ones count as supported.

        They do in a small sample, whose gaps are due to chance, and in a designed experiment.
        """
        is_designed = any(name in r.targets and r.removes_parents for r in self.study.regimes)
        return is_designed or len(self) <= MAX_SMALL_SAMPLE_ROW_COUNT

    def _load_column(self, name: str) -> FloatArray:
        self.validate_columns([name])
        (column_index,) = self.study.get_indices(name)
        return self.study.rows.read_column(column_index)

    def _find_levels(self, name: str) -> FloatArray:
        if name in self.categories:
            return np.arange(len(self.categories[name]), dtype=np.float64)
        distinct = pd.unique(self.get_column(name))
        distinct = distinct[~np.isnan(distinct)]
        has_few_levels = is_discrete(len(distinct), len(self), _MAX_DISCRETE_LEVEL_COUNT)
        return np.sort(distinct) if has_few_levels and name not in self._continuous else np.empty(0)

    def _add_label_column(self, name: str) -> None:
        codes = self.study.metadata.encode_labels(name)
        distinct, first_rows = np.unique(codes, return_index=True)
        cells = self.study.metadata.cells[name].iloc[first_rows[distinct >= 0]]
        self.categories[name] = tuple(map(format_cell, cells))
        self._columns.entries[name] = np.where(codes < 0, np.nan, codes)
        self.variables.append(name)

    def _index_clusters(self, cluster: Any) -> RowClusters:
        """A row without a label is a cluster by itself."""
        if isinstance(cluster, str) and cluster in self.study.metadata.names:
            labels = self.study.metadata.cells[cluster].to_numpy()
        elif isinstance(cluster, str) and cluster not in (*self.variables, *self.study.left_out):
            hint = format_suggestion(cluster, [*self.study.metadata.names, *self.variables])
            raise DolabError(
                f"The study has no column {cluster!r} for cluster. If that is a column of obs in "
                f"an AnnData, or was not selected, read it with replicate_column={cluster!r}. "
                f"{hint}".strip()
            )
        else:
            labels = self.get_column(cluster) if isinstance(cluster, str) else np.asarray(cluster)
        if labels.shape != (len(self),):
            raise DolabError(f"cluster must name a column, or label each of {len(self):,} rows.")
        codes, distinct = pd.factorize(labels)
        codes[np.isin(codes, np.flatnonzero(distinct.astype(str) == ""))] = -1
        codes, distinct = pd.factorize(np.where(codes < 0, np.nan, codes))
        codes[codes < 0] = len(distinct) + np.arange(np.count_nonzero(codes < 0))
        if codes.max() < 1:
            raise DolabError("An interval by cluster needs at least two clusters.")
        source = f"values of {cluster!r}" if isinstance(cluster, str) else "labels given"
        return describe_clusters(codes.astype(np.int64), source)


class UnseenLevelError(DolabError):
    """A discrete numeric variable is given a value that does not occur in the data."""

    def __init__(self, name: str, value: float, levels: FloatArray) -> None:
        level_list = format_list((f"{level:g}" for level in levels), _MAX_DISCRETE_LEVEL_COUNT)
        super().__init__(
            f"The data have no level {value:g} of {name!r}, only {level_list}. To fit a line "
            "through those, allow extrapolation (extrapolate=True, --extrapolate)."
        )
        self.name, self.is_interior = name, len(levels) > 2 and levels[0] < value < levels[-1]
