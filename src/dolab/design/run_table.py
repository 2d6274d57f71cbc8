"""The runs of a `Loop` that started without data."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from dolab.core.errors import DolabError, DolabWarning
from dolab.core.formatting import format_list
from dolab.data.preparation import MIN_ROW_COUNT
from dolab.data.regimes import Regime
from dolab.data.schema import SHEET_COLUMNS
from dolab.data.study import Study
from dolab.design.candidates import Setting

type Run = tuple[pd.DataFrame, Regime]


@dataclass(frozen=True, eq=False)
class RunTable:
    """Finished runs, which must all have the columns `variables`.

    `study` is None until the rows suffice for one. It is rebuilt after each run, so that no
    column's type is fixed by the first few rows.
    """

    variables: tuple[str, ...]
    runs: tuple[Run, ...] = ()
    study: Study | None = None

    def extend(self, added_runs: Sequence[Run]) -> Self:
        """Return the table with more runs. The first run's columns all become variables."""
        if not (runs := (*self.runs, *added_runs)):
            return self
        for rows, _ in added_runs:
            if absent := [repr(name) for name in self.variables if name not in rows]:
                raise DolabError(f"The rows to be added have no variable {format_list(absent)}.")
        sheet = pd.concat([build_sheet_rows(*run) for run in runs], join="inner", ignore_index=True)
        values, study = sheet.drop(columns=list(SHEET_COLUMNS)), None
        if len(sheet) >= MIN_ROW_COUNT and values.nunique().max() > 1:
            # With few rows, a text setting whose levels all differ would pass for an identifier.
            types = {
                name: "category"
                for name in values.columns.intersection([t for _, r in runs for t in r.targets])
                if pd.to_numeric(values[name], errors="coerce").isna().all()
            }
            with warnings.catch_warnings(action="ignore", category=DolabWarning):
                study = Study(sheet, types=types)
        variables = study.variables if study else tuple(values.columns)
        return replace(self, variables=variables, runs=runs, study=study)

    def list_settings(self) -> list[dict[str, Setting]]:
        """Return the targets' values in each hard run."""
        return [
            {name: rows[name].tolist()[0] for name in regime.targets}
            for rows, regime in self.runs
            if regime.removes_parents
        ]


def build_sheet_rows(rows: pd.DataFrame, regime: Regime) -> pd.DataFrame:
    """Return `rows` after the columns in which a run sheet declares `regime`."""
    fields = regime.name, ";".join(regime.targets), regime.kind
    columns = dict(zip(SHEET_COLUMNS, fields, strict=True))
    measurements = rows.drop(columns=list(columns), errors="ignore")
    return pd.DataFrame(columns | dict(measurements.items()))
