"""Designed experiments: tables in which every row has its own values of the set columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dolab.core.arrays import IntArray
from dolab.core.errors import DolabError, validate_names
from dolab.data.raw_table import RawTable
from dolab.data.regimes import Regime
from dolab.data.schema import CaseInsensitiveIndex, is_run_sheet
from dolab.data.sheet_parsing import find_sheet_rows

DESIGN_REGIME_NAME = "designed experiment"

_MAX_RUN_SIZE = 2  # in rows; a larger regime has a variance of its own to estimate
_MIN_POOLED_RUN_COUNT = 10


def add_block_role(
    column_by_role: Mapping[str, str], headers: Sequence[str], reserved: Collection[str]
) -> dict[str, str]:
    """Make a column named `block` the batch column, unless it or that role has another use."""
    block = CaseInsensitiveIndex(headers).find_name("block")
    is_free = block and block.casefold() not in map(str.casefold, reserved)
    return ({"batch": block} if block and is_free else {}) | dict(column_by_role)


def pool_regimes(regimes: Sequence[Regime], sizes: IntArray) -> tuple[list[Regime], IntArray]:
    """Merge small hard regimes with the same two or more targets. Also return each new index.

    A merged regime is named after its last run, so that a new sheet continues the numbering. A
    few runs on one target stay apart: their values may cancel in a mean, and show no correlation.
    """
    keys = [
        frozenset(regime.targets)
        if regime.kind == "hard" and len(regime.targets) > 1 and 0 < size <= _MAX_RUN_SIZE
        else regime
        for regime, size in zip(regimes, sizes.tolist(), strict=True)
    ]
    counts = Counter(keys)
    keys = [
        key if len(regime.targets) > 1 or counts[key] >= _MIN_POOLED_RUN_COUNT else regime
        for key, regime in zip(keys, regimes, strict=True)
    ]
    members: dict[object, list[Regime]] = {}
    for key, regime in zip(keys, regimes, strict=True):
        members.setdefault(key, []).append(regime)
    pooled = [
        replace(group[-1], name=group[-1].name + " and earlier" * (len(group) > 1))
        for group in members.values()
    ]
    index_by_key = {key: index for index, key in enumerate(members)}
    return pooled, np.array([index_by_key[key] for key in keys], np.int64)


def declare_set_columns(
    table: RawTable,
    regimes: Sequence[Regime],
    regime_indices: IntArray,
    set_columns: Sequence[str],
    variables: Sequence[str],
) -> list[Regime]:
    """Return `regimes`, with `set_columns` as the hard targets of those that declare none.

    Run sheets keep their own targets. Controls stay observational if other labels exist.
    """
    index = CaseInsensitiveIndex(variables)
    targets = tuple(index.find_name(name) or name for name in set_columns)
    validate_names(targets, variables, "column to declare as set called")
    if set(targets) == set(variables):
        raise DolabError("set_columns names every column, which leaves no outcome.")
    is_sheet_row = is_run_sheet(table.headers) and find_sheet_rows(table.frame)
    sheet_indices = set(regime_indices[np.flatnonzero(is_sheet_row)].tolist())
    kind = "unknown" if any(regime.kind == "unknown" for regime in regimes) else "observational"
    return [
        Regime(
            DESIGN_REGIME_NAME if regime == Regime("observational") else regime.name,
            "hard",
            targets,
        )
        if regime.kind == kind and regime_index not in sheet_indices
        else regime
        for regime_index, regime in enumerate(regimes)
    ]
