"""`StudyData`: the typed rows of a study, with their subsets and their export as tables."""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import validate_count, validate_names
from dolab.core.formatting import Names, append_unit, format_count, normalize_names
from dolab.core.memory import validate_memory
from dolab.data.assembly import StudyContents
from dolab.data.decoding import decode_values, format_censored_cells
from dolab.data.dependence import RowDependence
from dolab.data.metadata import RowMetadata
from dolab.data.regimes import restrict_regime
from dolab.data.rows import Chunk, StudyRows
from dolab.data.sampling import allocate_sample_sizes, sample_row_indices
from dolab.data.schema import REGIME_COLUMN


class StudyData:
    """The base of `Study`, which documents the attributes, and reads and joins tables."""

    def _set_data(self, contents: StudyContents) -> None:
        columns, regimes, regime_indices, dropped_columns, metadata = contents
        self.variables = tuple(columns.names)
        self.levels, self.units = columns.levels, columns.units
        self.min_values, self.max_values = columns.min_values, columns.max_values
        self.left_out = dropped_columns | columns.dropped_columns
        variables = set(self.variables)
        self.regimes = tuple(restrict_regime(regime, variables) for regime in regimes)
        self._set_rows(StudyRows(columns.values, regime_indices), metadata, columns.censored)
        # Added rows can make a constant column vary, which restores the regimes that target it.
        self.constants, self._unrestricted_regimes = columns.constants, tuple(regimes)

    def _set_rows(
        self, rows: StudyRows, metadata: RowMetadata, censored: Mapping[str, BoolArray]
    ) -> None:
        self.rows, self.metadata = rows, metadata
        self.unpooled: Self | None = None
        self._censored = {name: censored[name] for name in self.variables if name in censored}
        is_numeric = [name not in self.levels for name in self.variables]
        self.dependence = RowDependence(rows, self.regimes, is_numeric, metadata)

    def __len__(self) -> int:
        return len(self.rows.regime_indices)

    @property
    def depths(self) -> FloatArray | None:
        """Each row's value of `depth_column`, or None without one."""
        return self.metadata.depths

    @property
    def weights(self) -> FloatArray | None:
        """Each row's value of `weight_column`, or None without one."""
        return self.metadata.weights

    @property
    def censored_mask(self) -> BoolArray | None:
        """Shape (row_count, variable_count): the cells that hold a detection limit; or None."""
        if not any(mask.any() for mask in self._censored.values()):
            return None
        is_censored = np.zeros(len(self), np.bool_)
        return np.column_stack([self._censored.get(name, is_censored) for name in self.variables])

    @property
    def missing(self) -> IntArray:
        """The number of missing values of each variable."""
        counts = np.zeros(len(self.variables), np.int64)
        for chunk in self.chunks():
            counts += np.isnan(chunk.values).sum(axis=0)
        return counts

    @property
    def sizes(self) -> IntArray:
        """The number of rows of each regime."""
        return np.bincount(self.rows.regime_indices, minlength=len(self.regimes))

    def get_indices(self, names: Names) -> list[int]:
        """Return the indices of `names` in `variables`. Raises `DolabError` on an unknown name."""
        requested = normalize_names(names)
        validate_names(requested, self.variables)
        return [self.variables.index(name) for name in requested]

    def format_label(self, name: str) -> str:
        """Return `name` with its unit, if it has one, as in "dose (mg)"."""
        return append_unit(name, self.units.get(name))

    def chunks(self) -> Iterator[Chunk]:
        """Iterate over all rows in chunks of bounded size.

        Returns
        -------
        iterator of Chunk
            Pairs of the values, of shape (chunk_size, variable_count), and the regime indices.
            A categorical value is an index into `levels`.
        """
        return self.rows.iter_chunks()

    def load_rows(self, copy_count: float = 0) -> Chunk:
        """Return all rows as one chunk, if memory also suffices for `copy_count` copies."""
        self._validate_memory(len(self), copy_count + self.rows.is_lazy)
        if isinstance(self.rows.values, np.ndarray):
            return Chunk(self.rows.values, self.rows.regime_indices)
        return Chunk(self.rows.take_values(np.arange(len(self))), self.rows.regime_indices)

    def _validate_memory(self, row_count: int, copy_count: float) -> None:
        variables = format_count(len(self.variables), "variable")
        validate_memory(
            8 * row_count * len(self.variables) * copy_count,
            f"Holding {format_count(row_count, 'row')} of {variables}",
            "Choose variables with --column, or fewer rows with study.sample in Python.",
        )

    def take_rows(self, row_indices: IntArray) -> Self:
        """Return an in-memory study of `row_indices`, with the same variables and regimes."""
        regime_indices = self.rows.regime_indices[row_indices]
        self._validate_memory(len(regime_indices), 1)
        subset = copy.copy(self)
        subset._set_rows(
            StudyRows(self.rows.take_values(row_indices), regime_indices),
            self.metadata.take_rows(row_indices),
            {name: mask[row_indices] for name, mask in self._censored.items()},
        )
        return subset

    def sample(self, max_rows: int, seed: int = 0, excluded_regimes: Collection[int] = ()) -> Self:
        """Draw a random sample of rows, stratified by regime.

        Parameters
        ----------
        max_rows
            The maximum row count. Small regimes stay whole, and the largest are trimmed first.
        seed
            The random seed.
        excluded_regimes
            The indices of regimes that keep no rows.

        Returns
        -------
        Study
            An in-memory study with the same variables and regimes.

        Raises
        ------
        DolabError
            If `max_rows` is not a positive integer, or the sample does not fit in memory.
        """
        validate_count("max_rows", max_rows, 1)
        sizes = self.sizes
        sizes[list(excluded_regimes)] = 0
        sample_sizes = allocate_sample_sizes(sizes, min(max_rows, len(self)))
        if sample_sizes.sum() == len(self):
            return self.take_rows(np.arange(len(self))) if self.rows.is_lazy else self
        return self.take_rows(
            sample_row_indices(self.rows.regime_indices, self.sizes, sample_sizes, seed)
        )

    def to_frame(self, *, variables_only: bool = False) -> pd.DataFrame:
        """Return all rows, so that `Study` with the same options reads them back.

        Parameters
        ----------
        variables_only
            Whether to omit the metadata, and to give a censored cell as the number of its limit.

        Returns
        -------
        pandas.DataFrame
            The regime labels in a first column `regime`, then the variables, then the columns of
            replicates, batches, times, depths and weights. A censored cell is text such as "<0.5".

        Raises
        ------
        DolabError
            If the rows do not fit in memory.
        """
        values, regime_indices = self.load_rows(copy_count=1)
        frame = decode_values(values, self.variables, self.levels)
        if not variables_only:
            for name, mask in self._censored.items():
                frame[name] = format_censored_cells(frame[name], mask)
            detected = list(filter(None, [self.dependence.cluster_column]))
            if (time_column := self.dependence.time_column) and self.dependence.is_serial:
                detected.append(time_column)
            for name in dict.fromkeys((*self.metadata.column_by_role.values(), *detected)):
                frame[name] = self.metadata.cells[name].array
        labels = np.array([regime.name for regime in self.regimes], object)[regime_indices]
        frame.insert(0, REGIME_COLUMN, labels, allow_duplicates=True)
        return frame

    def regimes_frame(self) -> pd.DataFrame:
        """Return the regimes table.

        Returns
        -------
        pandas.DataFrame
            One row for each regime, with the columns `regime`, `targets`, `kind` and `inputs`.
        """
        rows = [(r.name, ";".join(r.targets), r.kind, ";".join(r.inputs)) for r in self.regimes]
        return pd.DataFrame(rows, columns=["regime", "targets", "kind", "inputs"])
