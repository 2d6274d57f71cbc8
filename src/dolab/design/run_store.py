"""The directory in which a `Loop` saves its runs. Several processes may write to it at once."""

import itertools
import re
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from dolab.core.delimiters import escape_formula
from dolab.core.errors import DolabError
from dolab.core.files import write_atomically
from dolab.data.regimes import Regime
from dolab.data.study import Study
from dolab.design.pending import read_sheet_runs

RUN_FILE, REJECTED_FILE = "run {:05}.csv", "rejected {:05}.txt"

_MAX_CELL_BYTES = 25  # a double in full precision, and its delimiter


class RunStore:
    """Numbered files in `directory`, which is created if necessary. No file is ever replaced."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise DolabError(f"Cannot create directory {directory}: {error.strerror}.") from error

    def list_paths(self) -> list[Path]:
        """Return the files of the saved runs, in order."""
        return sorted(self._directory.glob("run [0-9][0-9][0-9][0-9][0-9].csv"))

    def load_runs(self, study: Study) -> tuple[Study, list[Regime]]:
        """Return `study` with the saved runs that it lacks, and the regime of every saved run.

        `study` already holds a run if it was read from the run's file, or has the run's rows
        under the run's label.
        """
        source_files = {path.resolve() for path in study.files}
        variables, existing_rows, regimes = study.variables, None, []
        labels = {_strip_duplicate_suffix(regime.name) for regime in study.regimes}
        initial_study = study
        for path in self.list_paths():
            for regime, table in read_sheet_runs(path, study):
                regimes.append(regime)
                if path.resolve() in source_files:
                    continue
                extended = study.append(table, regime)
                if _strip_duplicate_suffix(regime.name) in labels:
                    if existing_rows is None:
                        existing_rows = _count_rows(initial_study, variables)
                    added = extended.take_rows(np.arange(len(study), len(extended)))
                    if (run_rows := _count_rows(added, variables)) <= existing_rows:
                        existing_rows -= run_rows
                        continue
                study = extended
        return study, regimes

    def validate_writable(self, cell_count: int) -> None:
        """Raise `DolabError` unless a file of `cell_count` cells can be written now."""
        path = self._directory / f".probe-{secrets.token_hex(8)}.tmp"
        try:
            write_atomically(path, secrets.token_bytes(cell_count * _MAX_CELL_BYTES)).unlink()
        except DolabError as error:
            reason = getattr(error.__cause__, "strerror", error)
            raise DolabError(
                f"Cannot save results in {self._directory}: {reason}. The experiment was not run."
            ) from error

    @contextmanager
    def reserve_path(self, template: str, start: int = 1) -> Iterator[tuple[int, Path]]:
        """Yield the first free index from `start` and its path, which no other process will take.

        The reservation is a lock file, created exclusively. One left by a crash costs an index.
        """
        for index in itertools.count(start):
            path = self._directory / template.format(index)
            lock_path = path.with_name(f".{path.name}.lock")
            try:
                lock_path.touch(exist_ok=False)
            except FileExistsError:
                continue
            try:
                if not path.exists():
                    yield index, path
                    return
            finally:
                lock_path.unlink()


def write_frame(path: Path, frame: pd.DataFrame) -> Path:
    """Write `frame` as CSV, atomically, with text escaped so that no spreadsheet evaluates it."""
    escaped = frame.astype(object).map(
        lambda cell: escape_formula(cell) if isinstance(cell, str) else cell
    )
    return write_atomically(path, escaped.rename(columns=escape_formula).to_csv(index=False))


def _strip_duplicate_suffix(label: str) -> str:
    """Remove the " (2)" that a study appends to a regime name that is already taken."""
    return re.sub(r"( \(\d+\))+$", "", label)


def _count_rows(study: Study, variables: tuple[str, ...]) -> Counter[int]:
    """Count the hashes of each row's label and values, in single precision to survive CSV."""
    frame = study.to_frame(variables_only=True)
    values = frame.iloc[:, 1:][list(variables)]
    values = values.astype(dict.fromkeys(values.select_dtypes(float), np.float32))
    labelled = values.set_index(frame.iloc[:, 0].map(_strip_duplicate_suffix))
    return Counter(pd.util.hash_pandas_object(labelled).tolist())
