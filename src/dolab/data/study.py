"""`Study`: a table of measurements, with the regime under which each row was collected."""

import copy
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from dolab.core.errors import DolabError, DolabWarning, validate_names
from dolab.core.formatting import Names, format_count, format_list, normalize_names
from dolab.core.results import Result
from dolab.data.assembly import StudyAssembler, StudyContents
from dolab.data.designed import pool_regimes
from dolab.data.joining import StudyPart, concatenate_parts
from dolab.data.layouts import LayoutOptions
from dolab.data.metadata import ROLES, RowMetadata
from dolab.data.raw_table import RawTable
from dolab.data.readers.frames import load_table
from dolab.data.regimes import Regime, format_cell, restrict_regime
from dolab.data.rows import Chunk, StudyRows
from dolab.data.schema import ColumnSelection
from dolab.data.screens.summary import ScreenOptions
from dolab.data.study_data import StudyData

__all__ = ["Chunk", "Study", "as_study"]


class Study(StudyData, Result):
    """Rows of measurements under one or more regimes.

    Parameters
    ----------
    data
        A pandas, polars or Arrow table, a dictionary of columns, an array or an AnnData.
    regimes
        The regimes table, or a sequence of `Regime`. By default, labels are read as target names.
    regime_column
        The column of regime labels. By default `regime`, if there is one.
    exclude
        Columns to drop.
    columns
        The columns to use as variables. For an array, the names of its columns.
    types
        "number" or "category", by column name or as one value for all columns.
    targets_column
        Instead of `regimes`: a column that lists each row's targets, by name or number.
    mask
        Instead of `regimes`: a table of 0 and 1 that marks the targeted cells.
    targets_kind
        "soft" or "hard": the kind of the regimes from `targets_column` or `mask`.
    count_from
        0 or 1: the number that denotes the first column in `targets_column`.
    replicate_column
        Rows with the same label in it, such as those of one animal, are dependent. By default, an
        identifier that repeats within regimes.
    batch_column
        Rows with the same label in it share a technical offset.
    time_column
        Numbers or dates that order the rows. By default a timestamp, if there is one.
    depth_column
        Each row's sequencing depth or other exposure, a positive number.
    weight_column
        Each row's sampling weight, a non-negative number.
    missing_values
        Further cells that mean missing. By default, an isolated sentinel such as -999.
    layout
        "wide", "long", "transposed" or "covariance". By default wide, unless it is evidently long.
    variable_column, value_column
        In the long layout: the columns of the variables' names and of their values.
    sample_size
        The number of rows behind a covariance matrix, which only `search` accepts.
    layer
        The layer of an AnnData to use instead of `X`, or "raw".
    set_columns
        The columns that a designed experiment set in every row. They become hard targets, and a
        column named `block` becomes the batch column.
    sample_sheet
        A table with a row for each sample or barcode of a matrix, whose genes may be in rows.
    screen
        Whether the table is a perturbation screen. By default, that is detected.
    guides, guide_pattern
        The guides' targets: a table or mapping, or a regular expression whose group captures them.
    controls
        A screen's control labels, beyond the usual ones.
    max_variables
        The most variables to choose among a screen's genes. By default, its targets and 100 more.

    Attributes
    ----------
    variables : tuple of str
    regimes : tuple of Regime
    levels : dict
        The levels of each categorical variable.
    units : dict
        The unit of each variable that had one in its cells or under its header.
    constants : dict
        The value of each column that was dropped because it does not vary.
    left_out : dict
        The reason for each dropped column.
    dependence : RowDependence
        The duplicates, replicates, batches and serial dependence of the rows.
    screen : Screen or None
        The guides of a screen, and what was left out of it.

    Raises
    ------
    DolabError
        If a cell, label or option is invalid, or there are under three rows or no variables.
    """

    def __init__(
        self,
        data: Any,
        regimes: Any = None,
        *,
        regime_column: str | None = None,
        exclude: Names = (),
        columns: Names | None = None,
        types: Mapping[str, str] | str | None = None,
        targets_column: str | None = None,
        mask: Any = None,
        targets_kind: str = "soft",
        count_from: int | None = None,
        replicate_column: str | None = None,
        batch_column: str | None = None,
        time_column: str | None = None,
        depth_column: str | None = None,
        weight_column: str | None = None,
        missing_values: Iterable[str | float] | str | float | None = None,
        layout: str | None = None,
        variable_column: str | None = None,
        value_column: str | None = None,
        sample_size: int | None = None,
        layer: str | None = None,
        set_columns: Names = (),
        sample_sheet: Any = None,
        screen: bool | None = None,
        guides: Any = None,
        guide_pattern: str | None = None,
        controls: Names = (),
        max_variables: int | None = None,
    ) -> None:
        requested = None if columns is None else normalize_names(columns)
        role_names = replicate_column, batch_column, time_column, depth_column, weight_column
        given_names = tuple(filter(None, role_names))
        if isinstance(missing_values, str | int | float):
            missing_values = [missing_values]
        self._missing_cells = (
            None if missing_values is None else (*map(format_cell, missing_values),)
        )
        sheet = None if sample_sheet is None else load_table(sample_sheet, "The sample sheet")
        table, contents, self.screen = StudyAssembler(
            ColumnSelection(requested, regime_column, targets_column, given_names, layer, sheet),
            LayoutOptions(layout, variable_column, value_column, sample_size),
            dict(zip(ROLES, role_names, strict=True)),
            *(regimes, mask, targets_kind, count_from),
            *(normalize_names(exclude), types, self._missing_cells, normalize_names(set_columns)),
            ScreenOptions(screen, guides, guide_pattern, normalize_names(controls), max_variables),
        ).assemble(data)
        self.source, self.table_warnings = table.source, table.warnings
        self.is_covariance = table.sample_size is not None
        inputs = [x for x in (table, regimes, mask, sheet, guides) if isinstance(x, RawTable)]
        self.files = tuple(file for value in inputs for file in value.files)
        self._set_data(contents)
        if not self.variables:
            message = f"{self.source} has no column to learn from."
            raise DolabError(" ".join([message, *self._reading_notes]))
        for note in self._reading_notes:
            warnings.warn(note, DolabWarning, stacklevel=2)

    @property
    def notes(self) -> list[str]:
        """Warnings on the columns and rows that were dropped, and on dependent rows."""
        return self._reading_notes + self.dependence.notes

    @property
    def unmeasured_targets(self) -> tuple[str, ...]:
        """The variables of a screen that are known only through their perturbation."""
        names = self.screen.unmeasured_targets if self.screen else ()
        return tuple(name for name in names if name in self.variables)

    @property
    def _reading_notes(self) -> list[str]:
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            names_by_reason.setdefault(reason, []).append(repr(name))
        return [
            f"Left out {format_list(names)}: {reason if len(names) == 1 else 'each' + reason[2:]}."
            for reason, names in names_by_reason.items()
        ] + [*self.table_warnings, *(self.screen.notes if self.screen else ())]

    def pool_runs(self) -> Self:
        """Return the same rows, with one regime for the single hard runs with the same targets.

        `learn` does this, because it needs several rows in a regime with several targets. A single
        run has one or two rows, and two or more targets. The result's `unpooled` is this study.
        """
        regimes, indices = pool_regimes(self._unrestricted_regimes, self.sizes)
        if len(regimes) == len(self.regimes):
            return self
        pooled, variables = copy.copy(self), set(self.variables)
        pooled._unrestricted_regimes = tuple(regimes)
        pooled.regimes = tuple(restrict_regime(regime, variables) for regime in regimes)
        rows = StudyRows(self.rows.values, indices[self.rows.regime_indices])
        pooled._set_rows(rows, self.metadata, self._censored)
        pooled.unpooled = self
        return pooled

    def join(self, *others: Study) -> Self:
        """Concatenate studies.

        Equal regimes are merged, and a different regime of the same name gets a numeric suffix. A
        column that is constant in each study becomes a variable if it differs between them.

        Parameters
        ----------
        *others
            The studies whose rows follow this one's.

        Returns
        -------
        Study
            A new study.

        Raises
        ------
        DolabError
            If one of `others` lacks a variable of this study.
        """
        metadata = reduce(RowMetadata.merge_columns, (s.metadata for s in others), self.metadata)
        joined = self._concatenate([other._export_rows() for other in others], metadata)
        files = (file for other in others for file in other.files)
        joined.files = tuple(dict.fromkeys((*self.files, *files)))
        return joined

    def append(self, rows: Any, regime: Regime | str) -> Self:
        """Add any number of rows of one regime.

        Parameters
        ----------
        rows
            A table with every variable, or an array with columns in the order of `variables`.
        regime
            A `Regime`, or the name of one of `regimes`.

        Returns
        -------
        Study
            A new study.

        Raises
        ------
        DolabError
            If `rows` lacks a variable, or `regime` or one of its targets is unknown.
        """
        if isinstance(regime, str):
            regime_by_name = {known.name: known for known in self._unrestricted_regimes}
            validate_names([regime], regime_by_name, "regime")
            regime = regime_by_name[regime]
        validate_names((*regime.targets, *regime.inputs), [*self.variables, *self.constants])
        table = load_table(rows, "The new rows", self.variables)
        frame = table.with_column_names(table.get_column_names()).frame
        part = StudyPart(frame, [regime], np.zeros(len(frame), np.int64), frame, {}, {})
        return self._concatenate([part], self.metadata)

    def _export_rows(self) -> StudyPart:
        as_study(self)._validate_memory(len(self), 5)
        frame = self.to_frame(variables_only=True).iloc[:, 1:]
        constants = pd.DataFrame(self.constants, index=frame.index)
        return StudyPart(
            pd.concat([frame, constants], axis=1),
            self._unrestricted_regimes,
            self.rows.regime_indices,
            self.metadata.cells if self.metadata.names else constants,
            self._censored,
            self.units,
        )

    def _concatenate(self, added_parts: list[StudyPart], metadata: RowMetadata) -> Self:
        parts = [self._export_rows(), *added_parts]
        typed, regimes, regime_indices = concatenate_parts(parts, self._types, self._missing_cells)
        retyped = {*typed.names, *typed.dropped_columns}
        dropped = {name: reason for name, reason in self.left_out.items() if name not in retyped}
        metadata = metadata.concatenate([part.metadata_cells for part in parts])
        study = copy.copy(self)
        study._set_data(StudyContents(typed, regimes, regime_indices, dropped, metadata))
        study.table_warnings = (*self.table_warnings, *typed.notes)
        return study

    @property
    def _types(self) -> dict[str, str]:
        return {name: "category" if name in self.levels else "number" for name in self.variables}

    def to_dict(self) -> dict[str, Any]:
        """Describe the study, as `dolab inspect --json` does.

        Returns
        -------
        dict
            The row count, variables, types, levels, missing counts, notes and regimes; no rows.
        """
        missing_counts = zip(self.variables, self.missing.tolist(), strict=True)
        return {
            "rows": len(self),
            "effective_rows": self.dependence.effective_row_count,
            "variables": list(self.variables),
            "types": self._types,
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "missing": {name: count for name, count in missing_counts if count},
            "censored": {name: int(mask.sum()) for name, mask in self._censored.items()},
            "units": dict(self.units),
            "left_out": dict(self.left_out),
            "notes": self.notes,
            "screen": self.screen and self.screen.to_dict(),
            "regimes": [
                {**vars(r), "targets": list(r.targets), "inputs": list(r.inputs), "rows": row_count}
                for r, row_count in zip(self.regimes, self.sizes.tolist(), strict=True)
            ],
        }

    def __str__(self) -> str:
        kind_counts = Counter(regime.kind for regime in self.regimes)
        return (
            f"{format_count(len(self), 'row')} of {format_count(len(self.variables), 'variable')} "
            f"in {format_count(len(self.regimes), 'regime')} "
            f"({', '.join(f'{count} {kind}' for kind, count in kind_counts.items())})"
        )


def as_study(data: Study | pd.DataFrame, accepts_covariance: bool = False) -> Study:
    """Return `data` as a study. A covariance matrix raises `DolabError` unless it is accepted."""
    study = data if isinstance(data, Study) else Study(data)
    if study.is_covariance and not accepts_covariance:
        raise DolabError(f"{study.source} is a covariance matrix, which only search accepts.")
    return study
