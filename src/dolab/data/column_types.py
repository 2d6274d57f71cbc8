"""Type inference: each column becomes numeric or categorical, or is dropped with a reason."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray, FloatArray, IntArray
from dolab.core.errors import DolabError
from dolab.core.formatting import format_count, format_list
from dolab.core.memory import validate_memory
from dolab.core.progress import track_progress
from dolab.core.stopping import raise_if_cancelled
from dolab.data.missing_values import MissingValueRules
from dolab.data.number_parsing import is_number
from dolab.data.quantities import Quantities, merge_units, parse_quantities
from dolab.data.raw_table import RawTable, format_row_location
from dolab.data.regimes import format_cell
from dolab.data.rows import CellCodes, LazyColumns, build_cell_codes
from dolab.data.schema import MISSING_TOKENS, fold_text

MAX_LEVEL_COUNT = 50
COLUMN_TYPES = ("number", "category")
DATE_REASON = "it holds dates or times"
IDENTIFIER_REASONS = ("it holds identifiers", "it holds identifiers or free text")

_PROBE_ROW_COUNT = 5000
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}
_MIN_EPOCH_SECONDS = 1e9  # September 2001
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|date))|.*[a-z]I[dD]")
_COMMENT_NAME = re.compile(r"(.*[\W_])?(comment|note|remark)s?", re.IGNORECASE)
_SERIAL_NAME = re.compile(
    r"(.*[\W_])?(index|row|no\.?|nr\.?)|unnamed.*"
    r"|(sample|subject|patient|participant|record|run|serial|row)([\W_]?number)?",
    re.IGNORECASE,
)
_DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}(\b|T)|\d{1,2}:\d\d|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}$"
    r"|[A-Za-z]{3,9}\.? \d{1,2},? \d{4}"
)
_SUFFIXED_NUMBER = r"\d+[-_]?[A-Za-z]"
_TRAILING_PUNCTUATION = r"(?<=[^\W\d_])[.,;]$"  # after a letter, it distinguishes no level
_GENOTYPE = r"(?:aa|bb|cc|dd|ee|gg|hh|pp|rr|ss|tt|ww|yy)+"
_FORMATTED_NUMBER = re.compile(r"[-+$€£(]*\d[\d.,'\s]*[-)]?\s?(%|[$€£]|[^\W\d]{1,4})?")


@dataclass
class TypedColumns:
    """Variables as floats. A categorical one holds indices into its levels; NaN is missing."""

    names: list[str]
    values: FloatArray | LazyColumns  # (row_count, len(names))
    min_values: FloatArray
    max_values: FloatArray
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    dropped_columns: dict[str, str] = field(default_factory=dict)  # name -> reason
    constants: dict[str, float | str] = field(default_factory=dict)  # of dropped columns
    censored: dict[str, BoolArray] = field(default_factory=dict)  # each of shape (row_count,)
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def is_discrete(distinct_count: int, row_count: int, max_distinct_count: int = 5) -> bool:
    """Return whether a numeric column with `distinct_count` values is treated as categorical.

    A binary column is. Any other needs at least three rows per value on average, so that a short
    continuous column is not mistaken for a discrete one.
    """
    return distinct_count <= max(2, min(max_distinct_count, row_count // 3))


def has_identifier_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _SERIAL_NAME.fullmatch(name))


def detect_identifier(name: str, values: FloatArray, min_row_count: int = 10) -> str | None:
    """Return the reason to drop a numeric column as an identifier, or None if it is not one.

    An identifier holds integers: any under a name such as `sample_id`, distinct ones under a name
    such as `index`, or at least `min_row_count` consecutive ones under any name.
    """
    if _ID_NAME.fullmatch(name):
        return None if (values % 1 > 0).any() else IDENTIFIER_REASONS[0]
    if _SERIAL_NAME.fullmatch(name):
        is_serial = not (values % 1 > 0).any() and len(np.unique(values)) == len(values)
    elif is_serial := len(values) >= min_row_count and values[-1] - values[0] == len(values) - 1:
        is_serial = bool((np.diff(values) == 1).all())
    return "it numbers the rows" if is_serial else None


def infer_column_types(
    table: RawTable,
    names: list[str],
    types: Mapping[str, str],
    required: Collection[str],
    rules: MissingValueRules,
) -> TypedColumns:
    """Type the columns `names` of `table`, with the same result in memory and in partitions.

    `types` overrides the inference. No column in `types` or `required` is dropped as a numeric
    identifier. Raises `DolabError` on an infinite value, or on text in a numeric column.
    """
    encoded = {*table.text_columns, *(name for name in types if types[name] == "category")}
    infer_types = partial(
        _infer_frame_types, encoded=encoded, types=types, rules=rules, source=table.source
    )
    if table.partitions:
        numeric_names = [name for name in names if name not in encoded]
        result = _infer_partitioned_types(table, names, numeric_names, required, rules, infer_types)
    else:
        result = infer_types(table.read_columns(names), names, required)
    units = merge_units([table.units, result.units])
    result.units = {name: units[name] for name in result.names if name in units}
    return result


def _infer_frame_types(
    frame: pd.DataFrame,
    names: list[str],
    required: Collection[str],
    encoded: set[str],
    types: Mapping[str, str],
    rules: MissingValueRules,
    source: str,
) -> TypedColumns:
    """Type the columns `names` of `frame`. Those in `encoded` are text or declared categories."""
    hint = "Save them as Parquet, which is read in chunks."
    validate_memory(8 * frame.size, f"Holding the {len(frame):,} rows of {source}", hint)
    result = TypedColumns(names, *np.empty((3, 0)))
    levels, dropped = result.levels, result.dropped_columns
    if encoded_indices := [index for index, name in enumerate(names) if name in encoded]:
        frame = frame.copy(deep=False)
        for index in encoded_indices:
            column = _encode_long_column(
                frame.iloc[:, index], types.get(names[index]), rules, result, source
            )
            frame.isetitem(index, column)
    values = frame.to_numpy(np.float64, copy=True, na_value=np.nan)
    minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
    for index in np.flatnonzero(np.isinf(minima) | np.isinf(maxima)).tolist():
        location = format_row_location(source, frame.index, np.argmax(np.isinf(values[:, index])))
        raise DolabError(f"{location}: the column {names[index]!r} is infinite.")
    for index in np.flatnonzero(rules.may_apply(minima, maxima)).tolist():
        if names[index] not in levels:
            result.notes += rules.blank_codes(names[index], values[:, index])
            minima[index], maxima[index] = (f.reduce(values[:, index]) for f in (np.fmin, np.fmax))
    result.min_values, result.max_values = minima, maxima
    _mark_constants_and_identifiers(result, values, {*required, *types})
    if dropped:
        kept = [index for index, name in enumerate(names) if name not in dropped]
        result.names = [names[index] for index in kept]
        result.levels = {name: levels[name] for name in levels if name not in dropped}
        values, result.min_values, result.max_values = values[:, kept], minima[kept], maxima[kept]
    values.flags.writeable = False
    result.values = values
    return result


def _mark_constants_and_identifiers(
    result: TypedColumns, values: FloatArray, required: set[str]
) -> None:
    """Add the constant columns, and identifiers not in `required`, to `result.dropped_columns`."""
    names, levels, dropped = result.names, result.levels, result.dropped_columns
    minima, maxima = result.min_values, result.max_values
    for index in np.flatnonzero(~(maxima - minima > 1e-15 * np.abs(maxima))).tolist():
        if (name := names[index]) not in dropped:
            dropped[name] = "it is empty" if np.isnan(minima[index]) else "it is constant"
            result.constants[name] = (levels.get(name) or [float(minima[index])])[0]
    is_epoch = minima > _MIN_EPOCH_SECONDS
    for index in np.flatnonzero((minima == np.rint(minima)) | is_epoch).tolist():
        if (name := names[index]) in required or name in dropped or name in levels:
            continue
        if _is_time_name(name, is_epoch[index]):
            dropped[name] = DATE_REASON
        elif reason := detect_identifier(name, values[:, index]):
            dropped[name] = reason


def _infer_partitioned_types(
    table: RawTable,
    names: list[str],
    numeric_names: list[str],
    required: Collection[str],
    rules: MissingValueRules,
    infer_types: Callable[[pd.DataFrame, list[str], Collection[str]], TypedColumns],
) -> TypedColumns:
    """Compute the numeric columns' ranges in one pass, then load singly those that need more."""
    ranges, row_count = (
        _compute_ranges(LazyColumns(table.partitions, numeric_names, {})),
        len(table),
    )
    sufficient_ranges = {
        name: bounds
        for name, bounds in ranges.items()
        if not (np.isinf(bounds).any() or _may_be_identifier(name, np.ptp(bounds), row_count))
        and not rules.may_apply(bounds[:1], bounds[1:])[0]
    }
    extremes = pd.DataFrame(sufficient_ranges, [0, 1])
    result = infer_types(extremes, list(sufficient_ranges), sufficient_ranges)
    cell_codes: dict[str, CellCodes] = {}
    remaining = [name for name in names if name not in sufficient_ranges]
    with track_progress("Reading columns", len(remaining)) as advance:
        for name in remaining:
            raise_if_cancelled()
            # Identifiers and free text are evident from the first rows, and expensive to load.
            cells, typed = table.read_head([name]), None
            if name in table.text_columns and cells[name].astype(str).nunique() > MAX_LEVEL_COUNT:
                typed = infer_types(cells, [name], required)
            if typed is None or typed.names:
                cells = table.read_columns([name])
                typed = infer_types(cells, [name], required)
            if typed.names and (name not in ranges or rules.may_apply(*ranges[name][:, None])[0]):
                cell_codes[name] = build_cell_codes(cells[name], np.asarray(typed.values)[:, 0])
            ranges[name] = np.append(typed.min_values, typed.max_values)
            result.levels |= typed.levels
            result.dropped_columns |= typed.dropped_columns
            result.constants |= typed.constants
            result.censored |= typed.censored
            result.units |= typed.units
            result.notes += typed.notes
            advance(1)
    result.names = [name for name in names if name not in result.dropped_columns]
    result.min_values, result.max_values = np.reshape([ranges[n] for n in result.names], (-1, 2)).T
    result.values = LazyColumns(table.partitions, result.names, cell_codes)
    return result


def _compute_ranges(columns: LazyColumns) -> dict[str, FloatArray]:
    """Return each column's minimum and maximum, ignoring missing values."""
    minima = maxima = np.full(len(columns.names), np.nan)
    row_count = sum(partition.row_count for partition in columns.partitions)
    with track_progress("Reading rows", row_count) as advance:
        for block in columns.iter_blocks() if columns.names else ():
            minima = np.fmin(minima, np.fmin.reduce(block))
            maxima = np.fmax(maxima, np.fmax.reduce(block))
            advance(len(block))
    return dict(zip(columns.names, np.column_stack([minima, maxima]), strict=True))


def _is_time_name(name: str, is_epoch: bool) -> bool:
    is_date = re.fullmatch(r"(.*[\W_])?date", name, re.IGNORECASE) is not None
    suffixes = ("timestamp", "time", "_at") if is_epoch else "timestamp"
    return is_date or name.casefold().endswith(suffixes)


def _may_be_identifier(name: str, value_range: float, row_count: int) -> bool:
    """Return False if the name and range alone show that a column is no identifier or time."""
    return has_identifier_name(name) or _is_time_name(name, True) or value_range == row_count - 1


def _encode_long_column(
    column: pd.Series,
    declared_type: str | None,
    rules: MissingValueRules,
    result: TypedColumns,
    source: str,
) -> FloatArray:
    """Like `_encode_column`, but drop nearly distinct identifiers or dates by their first rows."""
    head = column.iloc[:_PROBE_ROW_COUNT]
    if len(column) > len(head) and 2 * head.astype(str).nunique() > len(head):
        probe = TypedColumns([], *np.empty((3, 0)))
        _encode_column(head, declared_type, rules, probe, source)
        if probe.dropped_columns:
            result.dropped_columns |= probe.dropped_columns
            return np.zeros(len(column))
    return _encode_column(column, declared_type, rules, result, source)


def _encode_column(
    column: pd.Series,
    declared_type: str | None,
    rules: MissingValueRules,
    result: TypedColumns,
    source: str,
) -> FloatArray:
    """Return the parsed numbers or the level indices of `column`.

    Its levels, or the reason to drop it, are recorded in `result`.
    """
    name = str(column.name)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # unhashable cells
        result.dropped_columns[name] = "it holds lists"
        return pd.factorize(column.map(repr))[0].astype(np.float64)
    # The arrays below have one entry for each distinct cell.
    texts = pd.Series(distinct.astype(str), dtype=object).str.strip().str.normalize("NFC")
    tokens = texts.str.normalize("NFKC").str.casefold()
    is_minus_level = (tokens == "-") & bool((tokens == "+").any())
    has_levels = column.dtype.name == "category"  # which are kept as they were declared
    missing_tokens = [""] if has_levels and declared_type != "number" else MISSING_TOKENS
    is_present = (~tokens.isin(missing_tokens) | is_minus_level).to_numpy()
    is_present = is_present & ~tokens.isin(list(map(fold_text, rules.cells or ()))).to_numpy()
    values = pd.to_numeric(tokens.where(is_present), errors="coerce").to_numpy(
        np.float64, copy=True
    )
    is_text = is_present & np.isnan(values)
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    is_categorical = (declared_type or column.dtype.name) == "category"
    if not is_categorical and tokens[is_text].isin(list(_BOOLEAN_VALUES)).all():
        values[is_text], is_text[:] = tokens[is_text].map(_BOOLEAN_VALUES), False
    elif not is_categorical and (quantities := parse_quantities(texts, values, is_text)):
        _record_quantities(name, quantities, texts, codes, result)
        values, is_text[:] = quantities.values, False
    present_count, has_text = int(counts[is_present].sum()), is_text.any()
    date_count = counts[texts.str.match(_DATE).to_numpy(bool)].sum() if has_text else 0
    is_numeric = declared_type == "number" or 2 * counts[is_text].sum() < present_count
    if not declared_type and (column.dtype.kind in "mM" or 2 * date_count > present_count):
        result.dropped_columns[name] = DATE_REASON
    elif (
        has_text
        and is_numeric
        and not (is_categorical or declared_type)
        and _is_suffixed_identifier(name, texts[is_text], values, counts)
    ):
        result.dropped_columns[name] = IDENTIFIER_REASONS[0]
    elif has_text and is_numeric and not is_categorical:
        first_code = int(np.argmax(is_text))
        location = format_row_location(source, column.index, np.argmax(codes == first_code))
        raise DolabError(
            f"{location}: the column {name!r} holds numbers, but here it has "
            f"{texts[first_code]!r}. Correct the cell, or list it with --missing-value "
            "(missing_values= in Python)."
        )
    elif has_text or is_categorical:
        # Levels are sorted numerically, or else alphabetically ignoring case.
        is_case_sensitive = has_levels or tokens[is_present].str.fullmatch(_GENOTYPE).all()
        words = tokens.str.replace(_TRAILING_PUNCTUATION, "", regex=True)
        text_keys = tokens + "\t" + texts if is_case_sensitive else words
        keys = text_keys[is_present] if has_text else values[is_present]
        values[is_present] = level_indices = pd.factorize(keys, sort=True)[0]
        order = np.lexsort((-counts[is_present], (words != tokens)[is_present].to_numpy()))
        spellings = texts[is_present].iloc[order].groupby(level_indices[order])
        levels = tuple(map(format_cell, spellings.first()))
        result.levels[name] = levels
        level_sizes = np.bincount(level_indices, counts[is_present]).astype(np.float64)
        if not declared_type and _is_free_text(name, levels, level_sizes, source):
            result.dropped_columns[name] = IDENTIFIER_REASONS[1]
        elif len(levels) > MAX_LEVEL_COUNT:
            raise DolabError(
                f"{source}: the column {name!r} has {len(levels):,} distinct values; the maximum "
                f"for a category is {MAX_LEVEL_COUNT}."
            )
    return np.append(values, np.nan)[codes]


def _record_quantities(
    name: str, quantities: Quantities, texts: pd.Series, codes: IntArray, result: TypedColumns
) -> None:
    """Add the unit and censored cells of the column `texts[codes]` to `result`."""
    if quantities.unit:
        result.units[name] = quantities.unit
    if quantities.is_censored.any():
        result.censored[name] = mask = np.append(quantities.is_censored, False)[codes]
        cells = format_list(map(repr, texts[quantities.is_censored]), max_count=3)
        result.notes.append(
            f"Read {cells} in {name!r} as censored, in {format_count(int(mask.sum()), 'row')}, "
            "with the detection limit as the value."
        )


def _is_suffixed_identifier(
    name: str, texts: pd.Series, values: FloatArray, counts: IntArray
) -> bool:
    """Return whether integer `values` and a few `texts` such as 136A are identifiers."""
    if (values % 1 > 0).any():
        return False
    is_serial = counts.max() == 1 and texts.str.fullmatch(_SUFFIXED_NUMBER).all()
    return bool(has_identifier_name(name) or is_serial)


def _is_free_text(name: str, levels: tuple[str, ...], level_sizes: FloatArray, source: str) -> bool:
    """Return whether `levels` are identifiers or free text. Raises on numbers with units.

    Long levels are free text only if they seldom repeat (`level_sizes` holds their row counts) or
    `name` is that of a comment column.
    """
    if _ID_NAME.fullmatch(name):
        return True
    if len(levels) <= min(MAX_LEVEL_COUNT, max(2, level_sizes.sum() // 2)):
        is_long = len(levels) > 1 and np.median([level.count(" ") for level in levels]) >= 4
        return bool(is_long and (np.median(level_sizes) < 2 or _COMMENT_NAME.fullmatch(name)))
    if all(map(_FORMATTED_NUMBER.fullmatch, levels)):
        example = next((level for level in levels if not is_number(level)), levels[0])
        raise DolabError(
            f"{source}: the column {name!r} has values such as {example!r}, which are not "
            "plain numbers with one unit. Convert them, or exclude the column."
        )
    return True
