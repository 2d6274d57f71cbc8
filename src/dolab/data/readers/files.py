"""Dispatch from a path to the reader of its format, and traversal of directories."""

import re
import shutil
import sys
import tempfile
import tokenize
from dataclasses import replace
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pandas as pd

from dolab.core.errors import DolabError, format_suggestion
from dolab.core.files import FilePath
from dolab.core.memory import validate_memory
from dolab.data.raw_table import RawTable
from dolab.data.readers.annotated_matrix import convert_to_matrix, find_matrix_file, read_10x_matrix
from dolab.data.readers.delimited import DECOMPRESSORS, read_delimited
from dolab.data.readers.frames import open_table
from dolab.data.readers.header import ParseOptions, TextPredicate
from dolab.data.schema import ALL_COLUMNS, ColumnSelection

PARQUET_SUFFIXES = (".parquet", ".pq")

ANNDATA_SUFFIXES = (".h5ad", ".zarr")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BINARY_SUFFIXES = (*PARQUET_SUFFIXES, ".feather", ".arrow", *ANNDATA_SUFFIXES, ".npy")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", *_WORKBOOK_SUFFIXES, *_BINARY_SUFFIXES)
_IGNORED_NAME = re.compile(r"[.~]|(readme|licen[cs]e|notes)\.", re.IGNORECASE)
_DAMAGE_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError, MemoryError),
    *(SyntaxError, tokenize.TokenError),  # from the header of a .npy file
)


def read_tables(path: FilePath, is_text: TextPredicate) -> list[RawTable]:
    """Load every table in the file or directory `path` into memory."""
    return [table.load_rows() for table in open_tables(path, ParseOptions(is_text), ALL_COLUMNS)]


def open_tables(
    path: FilePath, options: ParseOptions, selection: ColumnSelection
) -> list[RawTable]:
    """Return every table in the file or directory `path`. Parquet and AnnData stay partitioned."""
    expanded_path = Path(path).expanduser()
    try:
        if str(path) == "-":
            return [_read_pipe(sys.stdin.buffer, "standard input", options)]
        if expanded_path.is_fifo():
            with expanded_path.open("rb") as stream:
                return [_read_pipe(stream, str(path), options)]
        if not expanded_path.is_dir() or expanded_path.suffix.casefold() == ".zarr":
            return _open_file(path, options, selection)
        if matrix_file := find_matrix_file(expanded_path):
            return _open_file(matrix_file, options, selection)
        if not (files := _list_table_files(Path(path))):
            raise DolabError(f"The directory {path} holds no tables.")
        return [
            _add_partition_keys(table, file.relative_to(path))
            for file in files
            for table in _open_file(file, options, selection)
        ]
    except FileNotFoundError:
        siblings = expanded_path.parent.glob("*.*")
        candidates = [file.name for file in siblings if file.suffix == expanded_path.suffix]
        hint = format_suggestion(expanded_path.name, candidates)
        raise DolabError(f"There is no file {path}. {hint}".strip()) from None
    except OSError as error:
        cause = error.strerror or error
        raise DolabError(f"Cannot read {error.filename or path}: {cause}.") from error


def _read_pipe(stream: IO[bytes], source: str, options: ParseOptions) -> RawTable:
    """Read delimited text through a temporary file, as detecting its layout takes a first pass."""
    with tempfile.NamedTemporaryFile(delete_on_close=False) as file:
        shutil.copyfileobj(stream, file)
        file.close()
        origin = RawTable(pd.DataFrame(), source, (Path(source),), Path(source).stem)
        return read_delimited(Path(file.name), origin, options)


def _list_table_files(directory: Path) -> list[Path]:
    """Return the tables in `directory` and in its Hive partitions (`column=value`)."""
    files = []
    for entry in sorted(directory.expanduser().iterdir(), key=_get_natural_sort_key):
        has_table_suffix = _strip_compression_suffix(entry).suffix.casefold() in _TABLE_SUFFIXES
        if entry.is_dir() and "=" in entry.name[1:]:
            files += _list_table_files(directory / entry.name)
        elif entry.is_file() and has_table_suffix and not _IGNORED_NAME.match(entry.name):
            files.append(directory / entry.name)
    return files


def _get_natural_sort_key(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name


def _add_partition_keys(table: RawTable, relative_path: Path) -> RawTable:
    """Add a constant text column for each Hive partition key that `table` lacks."""
    if not (directories := relative_path.parent.parts):
        return table
    import pyarrow.dataset

    names = dict.fromkeys(unquote(directory.partition("=")[0]) for directory in directories)
    partitioning = pyarrow.dataset.HivePartitioning(pyarrow.schema(dict.fromkeys(names, "string")))
    try:
        keys = pyarrow.dataset.get_partition_keys(partitioning.parse(relative_path.as_posix()))
    except ValueError as error:
        raise DolabError(f"Cannot read the partition keys of {table.source}: {error}") from error
    for name in names:
        if name not in table.frame:
            table = table.with_constant(name, keys.get(name))
    return table


def _strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.casefold() in DECOMPRESSORS else path


def _open_file(file: FilePath, options: ParseOptions, selection: ColumnSelection) -> list[RawTable]:
    path = Path(file).expanduser()
    path.stat()  # raises FileNotFoundError before a reader reports it differently
    title, suffix = _strip_compression_suffix(path).stem, path.suffix.casefold()
    origin = RawTable(pd.DataFrame(), str(file), (path.resolve(),), title)
    if path.name.endswith(("matrix.mtx", "matrix.mtx.gz")):
        matrix, files = read_10x_matrix(path)
        table = open_table(matrix, selection, origin.source)
        return [replace(table, files=files, title=files[0].parent.name)]
    if selection.sample_sheet is not None and suffix not in ANNDATA_SUFFIXES:
        table = _open_file(file, options, ALL_COLUMNS)[0]
        matrix = convert_to_matrix(table, selection.sample_sheet)
        return [
            replace(open_table(matrix, selection, table.source), files=table.files, title=title)
        ]
    if suffix in _WORKBOOK_SUFFIXES:
        from dolab.data.readers.excel import read_workbook

        return read_workbook(origin, options)
    if suffix in PARQUET_SUFFIXES:
        from dolab.data.readers.parquet import open_parquet

        return [open_parquet(origin, selection)]
    if suffix in _BINARY_SUFFIXES:
        table = open_table(_load_binary(path, suffix, origin.source), selection, origin.source)
        if isinstance(table.frame.index, pd.RangeIndex):
            table.frame.index += 1
        return [replace(table, files=origin.files, title=title)]
    return [read_delimited(path, origin, options)]


def _load_binary(path: Path, suffix: str, source: str) -> object:
    validate_memory(path.stat().st_size, f"Loading {source}", "Parquet is read in chunks.")
    try:
        if suffix in ANNDATA_SUFFIXES:
            import anndata

            return anndata.read_h5ad(path) if suffix == ".h5ad" else anndata.read_zarr(path)
        if suffix == ".npy":
            with path.open("rb") as stream:
                return np.lib.format.read_array(stream, allow_pickle=False)
        import pyarrow.feather

        table = pyarrow.feather.read_table(path)
        table.validate(full=True)  # pandas would follow a damaged offset out of the buffer
        return table.to_pandas()
    except ImportError as error:
        raise DolabError(f"To read {source}, first run: pip install anndata") from error
    except _DAMAGE_ERRORS as error:
        raise DolabError(f"Cannot read {source} as a {suffix} file: {error}") from error
