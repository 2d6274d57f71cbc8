"""The steps between reading a table and typing its columns: cleaning and column selection."""

from collections.abc import Mapping, Sequence
from typing import Any

from dolab.core.errors import DolabError, validate_names
from dolab.core.formatting import format_count
from dolab.data.column_types import COLUMN_TYPES
from dolab.data.footers import remove_footer
from dolab.data.raw_table import CONCATENATED_INDEX_NAMES, RawTable
from dolab.data.readers.frames import load_table
from dolab.data.regimes import Regime, get_regime_names, parse_regimes_table
from dolab.data.schema import is_run_sheet
from dolab.data.sheet_parsing import unescape_sheet

MIN_ROW_COUNT = 3


def clean_table(table: RawTable, is_file: bool) -> tuple[RawTable, list[str]]:
    """Return `table` with normalised headers and no footer, and those headers.

    `read` has already removed the footer of a file, and unescaped the run sheets it concatenated.
    """
    names = table.get_column_names()
    if table.headers != names:
        table = table.with_column_names(names)
    if not is_file:
        table = remove_footer(table)
    if is_run_sheet(names) and table.frame.index.names != CONCATENATED_INDEX_NAMES:
        table = unescape_sheet(table)
        names = table.get_column_names()
    return table, names


def select_columns(
    table: RawTable,
    candidates: list[str],
    columns: tuple[str, ...] | None,
    exclude: tuple[str, ...],
    types: Mapping[str, str] | str | None,
) -> tuple[list[str], Mapping[str, str], dict[str, str]]:
    """Apply the options `columns`, `exclude` and `types` of `Study` to `candidates`.

    Returns the selected names, their declared types, and the reasons for the columns that reading
    dropped and that no option restores.
    """
    if columns is None and not (exclude or types or table.dropped_columns):
        return candidates, {}, {}
    requested = {*(columns or ()), *(() if isinstance(types, str) else types or ())}
    known_names = dict.fromkeys((*table.get_column_names(), *table.unread_columns))
    validate_names([*sorted(requested), *exclude], known_names, "column")
    available = set(candidates).difference(exclude)
    names = [name for name in (candidates if columns is None else columns) if name in available]
    unusable = table.dropped_columns.keys() - requested
    dropped_columns = {name: table.dropped_columns[name] for name in names if name in unusable}
    names = [name for name in names if name not in unusable]
    declared_types = dict.fromkeys(names, types) if isinstance(types, str) else types or {}
    validate_names(declared_types.values(), COLUMN_TYPES, "type")
    return names, declared_types, dropped_columns


def validate_row_count(table: RawTable) -> None:
    if len(table) < MIN_ROW_COUNT:
        actual = f"{table.source} has {format_count(len(table), 'row')}"
        raise DolabError(" ".join([f"{actual}; the minimum is {MIN_ROW_COUNT}.", *table.warnings]))


def list_regime_names(regimes: Any) -> list[str]:
    """Return the names in the option `regimes` of `Study`."""
    if regimes is None or isinstance(regimes, list | tuple):
        return [regime.name for regime in regimes or ()]
    return get_regime_names(load_table(regimes).frame)


def load_regimes(regimes: Any, columns: Sequence[str]) -> Sequence[Regime] | None:
    """Parse the option `regimes` of `Study`, unless it is None or already a sequence."""
    if regimes is None or isinstance(regimes, list | tuple):
        return regimes
    table = load_table(regimes, "The regimes table")
    return parse_regimes_table(table.frame, columns, table.source)
