"""Experiments in progress, as the user names them or as a run sheet lists them."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dolab.core.errors import DolabError, validate_names
from dolab.core.files import FilePath
from dolab.data.raw_table import RawTable
from dolab.data.readers.files import read_tables
from dolab.data.regimes import Regime, format_cell
from dolab.data.schema import REGIME_COLUMN, is_run_sheet
from dolab.data.sheet_parsing import drop_unfilled_rows, parse_sheet_regimes, unescape_sheet
from dolab.data.study import Study
from dolab.design.batch import Suggestion
from dolab.design.candidates import Experiment, Setting, parse_action
from dolab.discovery.posterior import Posterior


class PendingRun(NamedTuple):
    """The unfinished part of a run on a sheet."""

    do: Mapping[str, Setting]
    rows: int
    label: str


Pending = Iterable[Suggestion | PendingRun | Mapping[str, Setting]] | Mapping[str, Setting]

_SHIFT_PATTERN = r" \(((?:times|by) [^)]*)\)"


def list_pending(pending: Pending, row_count: int) -> list[tuple[Mapping[str, Setting], int]]:
    """Return each experiment's settings and rows. One given only by settings has `row_count`."""
    runs = []
    for entry in [pending] if isinstance(pending, Mapping | Suggestion | str) else pending:
        if not isinstance(entry, Mapping | Suggestion | PendingRun):
            raise DolabError(
                f"pending takes suggestions or settings like {{'x': 1}}, not {entry!r}."
            )
        runs.append((entry, row_count) if isinstance(entry, Mapping) else (entry.do, entry.rows))
    return runs


def parse_pending(posterior: Posterior, pending: Pending, row_count: int) -> list[Experiment]:
    experiments = []
    for do, size in list_pending(pending, row_count):
        targets = posterior.study.get_indices(list(do))
        actions = map(partial(parse_action, posterior), targets, do.values(), strict=True)
        experiments.append(Experiment(tuple(targets), tuple(actions), size))
    return experiments


def read_sheet_runs(path: FilePath, study: Study | None) -> list[tuple[Regime, RawTable]]:
    """Return each run's regime and rows. The sheet must have the variables of `study`."""
    text_columns = set(study.levels if study else ()) | {REGIME_COLUMN}
    sheet = unescape_sheet(read_tables(path, lambda name: name.lstrip("'") in text_columns)[0])
    if not is_run_sheet(sheet.frame.columns):
        raise DolabError(f"{path} is not a run sheet.")
    columns = sheet.get_column_names()
    variables = study.variables if study else tuple(columns)
    validate_names([REGIME_COLUMN, *variables], columns, f"column in {path} called")
    regimes, codes = parse_sheet_regimes(sheet.frame, REGIME_COLUMN, variables, sheet.source)
    return [
        (regime, sheet.with_frame(sheet.frame[codes == code]))
        for code, regime in enumerate(regimes)
    ]


def read_pending(path: FilePath, study: Study) -> list[PendingRun]:
    """Return a sheet's runs, without the filled rows if `study` was read from it too."""
    is_read = any(Path(path).expanduser().resolve() == file.resolve() for file in study.files)
    pending_runs = []
    for regime, run in read_sheet_runs(path, study):
        filled_count = len(drop_unfilled_rows(run, list(study.variables)).frame) if is_read else 0
        if row_count := len(run.frame) - filled_count:
            do = {name: _read_setting(name, regime, run, study) for name in regime.targets}
            pending_runs.append(PendingRun(do, row_count, regime.name))
    return pending_runs


def _read_setting(name: str, regime: Regime, run: RawTable, study: Study) -> Setting:
    """A shift is read from the regime's label, and defaults to "down" if that has none."""
    from dolab.models.syntax import parse_setting

    cell = format_cell(run.frame[name].iloc[0])
    try:
        if regime.removes_parents:
            return cell if name in study.levels else float(cell)
        match = re.search(re.escape(name) + _SHIFT_PATTERN, regime.name)
        return parse_setting(match[1]) if match else "down"
    except ValueError:
        raise DolabError(f"{run.source}: {regime.name!r} gives no value for {name!r}.") from None
