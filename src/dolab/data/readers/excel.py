"""Worksheets of Excel and OpenDocument files."""

import re
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dolab.core.errors import DolabError, validate_names
from dolab.data.raw_table import RawTable
from dolab.data.readers.delimited import validate_size
from dolab.data.readers.header import SAMPLE_ROW_COUNT, ParseOptions, detect_layout
from dolab.data.regimes import format_cell

type _CellGrid = list[list[object]]

_MAX_CELL_COUNT = 10**8
_DIMENSION_TAG = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(origin: RawTable, options: ParseOptions) -> list[RawTable]:
    """Read worksheets from the file of `origin`; by default, all visible and non-empty ones."""
    try:
        grids = _read_grids(origin.files[0], options.worksheets, origin.source)
    except DolabError:
        raise
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        EOFError,
        ValueError,
    ) as error:
        raise DolabError(f"Cannot read {origin.source} as a workbook: {error}.") from error
    if not grids:
        raise DolabError(f"{origin.source} is empty.")
    if len(grids) == 1:
        (grid,) = grids.values()
        return [_build_table(grid, origin, options)]
    tables = []
    for name, grid in grids.items():
        source = f"{origin.source}, sheet {name!r}"
        tables.append(_build_table(grid, replace(origin, source=source, title=name), options))
    return tables


def _read_grids(path: Path, worksheets: tuple[str, ...], source: str) -> dict[str, _CellGrid]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _validate_dimensions(archive, source)
    with path.open("rb") as stream:
        workbook = CalamineWorkbook.from_filelike(stream)
    validate_names(worksheets, workbook.sheet_names, "worksheet")
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # on merged cells
        sheets = {name: workbook.get_sheet_by_name(name) for name in worksheets or visible}
    return {
        name: [list(row) for row in sheet.to_python(skip_empty_area=False)]
        for name, sheet in sheets.items()
        if sheet.height
    }


def _validate_dimensions(archive: zipfile.ZipFile, source: str) -> None:
    """Reject an oversized worksheet, which would be loaded densely up to its last cell."""
    validate_size(sum(member.file_size for member in archive.infolist()), source)
    for name in archive.namelist():
        with archive.open(name) as member:
            match = _DIMENSION_TAG.search(member.read(4096))
        letters, row_count = (match[1], int(match[2])) if match else (b"", 0)
        column_count = sum(
            26**i * (letter - ord("A") + 1) for i, letter in enumerate(letters[::-1])
        )
        if column_count * row_count > _MAX_CELL_COUNT:
            raise DolabError(
                f"{source} extends to the cell {letters.decode()}{row_count}, past the limit of "
                f"{_MAX_CELL_COUNT:,} cells. Delete any unused cells, or save the table as CSV."
            )


def _build_table(grid: _CellGrid, origin: RawTable, options: ParseOptions) -> RawTable:
    sample = [list(map(_format_sample_cell, row)) for row in grid[:SAMPLE_ROW_COUNT]]
    layout = detect_layout(sample, options, "", origin.source)
    body = grid[layout.skipped_row_count :]
    rows = [[None if cell == "" else cell for cell in row] for row in body]
    return layout.build_table(origin, pd.DataFrame(rows, columns=range(len(layout.header))))


def _format_sample_cell(cell: object) -> str:
    """Mask a float, which is no evidence on the decimal separator of numbers stored as text."""
    return "-1" if isinstance(cell, float) and not cell.is_integer() else format_cell(cell)
