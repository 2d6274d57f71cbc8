"""Parquet files, read in chunks."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow
import pyarrow.parquet

from dolab.core.errors import DolabError
from dolab.data.label_parsing import REGIME_COLUMN_SYNONYMS
from dolab.data.partitions import MAX_IN_MEMORY_CELLS, Partition, compute_chunk_size
from dolab.data.raw_table import RawTable
from dolab.data.schema import REGIME_COLUMN, ColumnSelection

_BUFFER_BYTES = 2**16
_MAX_UNSTREAMED_ROWS = 2**18  # a column of such a row group is smaller than a reader's buffers


@dataclass(frozen=True)
class ParquetPartition(Partition):
    """Some row groups of a Parquet file."""

    path: Path
    mtime_ns: int
    field_names: tuple[str, ...]
    row_group_sizes: Mapping[int, int]  # row group index -> row count
    label_levels: list[str]  # levels of a pandas index that are read as the first columns

    def read_chunks(self, indices: list[int]) -> Iterator[pd.DataFrame]:
        fields = [self.field_names[index] for index in indices]
        chunk_size = compute_chunk_size(len(fields))
        with _open_file(self.path, self.source) as file:
            if self.path.stat().st_mtime_ns != self.mtime_ns:
                raise DolabError(f"{self.source} has changed since it was read. Read it again.")
            for frame in map(_convert_batch, self._iter_batches(file, fields, chunk_size)):
                frame.columns = pd.Index(indices)
                yield frame

    def _iter_batches(self, file: Any, fields: list[str], chunk_size: int) -> Iterator[Any]:
        for row_group, row_count in self.row_group_sizes.items():
            if row_count > _MAX_UNSTREAMED_ROWS:
                yield from file.iter_batches(chunk_size, [row_group], fields)
            else:
                yield from file.read_row_group(row_group, fields).to_batches(chunk_size)

    def read_all(self) -> pd.DataFrame:
        with _open_file(self.path, self.source) as file:
            return _convert_table(file.read(), self.label_levels)

    def split(self) -> Sequence[Self]:
        groups: dict[int, dict[int, int]] = {}
        cell_count = 0
        for row_group, row_count in self.row_group_sizes.items():
            groups.setdefault(cell_count // MAX_IN_MEMORY_CELLS, {})[row_group] = row_count
            cell_count += row_count * len(self.field_names)
        return [
            replace(self, row_count=sum(sizes.values()), row_group_sizes=sizes)
            for sizes in groups.values()
        ]


def open_parquet(origin: RawTable, selection: ColumnSelection) -> RawTable:
    """Return the table in the file of `origin`, having read only its metadata."""
    (path,) = origin.files
    with _open_file(path, origin.source) as file:
        schema, metadata = file.schema_arrow, file.metadata
        sizes = {i: metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)}
        index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
        label_names = (REGIME_COLUMN, *REGIME_COLUMN_SYNONYMS, *selection.label_names)
        keys = set(map(str.casefold, label_names))
        levels = [
            name for name in schema.names if name in index_columns and name.casefold() in keys
        ]
        frame = _convert_table(schema.empty_table(), levels).reset_index(drop=True)
    partition = ParquetPartition(
        source=origin.source,
        row_count=metadata.num_rows,
        column_indices={name: index for index, name in enumerate(frame.columns)},
        path=path,
        mtime_ns=path.stat().st_mtime_ns,
        field_names=(*levels, *(name for name in schema.names if name not in index_columns)),
        label_levels=levels,
        row_group_sizes=sizes,
    )
    return replace(origin, frame=frame, partitions=(partition,))


@contextlib.contextmanager
def _open_file(path: Path, source: str) -> Iterator[Any]:
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (OSError, ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise DolabError(f"Cannot read {source} as a Parquet file: {error}") from error
    finally:
        pyarrow.default_memory_pool().release_unused()  # a wide file's pages take gigabytes


def _convert_table(table: Any, label_levels: list[str]) -> pd.DataFrame:
    frame = _convert_batch(table, ignore_metadata=False)
    return frame.reset_index(label_levels) if label_levels else frame


def _convert_batch(batch: Any, ignore_metadata: bool = True) -> pd.DataFrame:
    """Convert Arrow data to pandas. Decimals become floats, not one Python object per cell."""
    batch.validate(full=True)
    for index, dtype in enumerate(batch.schema.types):
        if pyarrow.types.is_decimal(dtype):
            batch = batch.set_column(index, batch.schema.names[index], batch[index].cast("float64"))
    frame: pd.DataFrame = batch.to_pandas(ignore_metadata=ignore_metadata)
    return frame
