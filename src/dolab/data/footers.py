"""Removal of the totals, summary statistics and footnotes at the end of a table."""

import re

import numpy as np
import pandas as pd

from dolab.core.arrays import BoolArray
from dolab.core.formatting import format_list
from dolab.data.number_parsing import is_number
from dolab.data.raw_table import RawTable
from dolab.data.regimes import REGIME_KINDS
from dolab.data.schema import SHEET_KIND_COLUMN

_TOTAL_LABEL = re.compile(
    r"(\w+[ -])?(sub)?totals?(\W*|\s*\(.*| (of|for|all)\b.*)"
    r"|(sum|summe|gesamt|totale|totaal|mean|average)\W*"
)
_STATISTIC_LABEL = re.compile(
    r"(avg|median|s\.?d|std|st\w*\.? ?dev\w*|sem?|min\w*|max\w*|count|n)\W*"
)
_MAX_FOOTER_ROWS = 12
_MEAN_TOLERANCE = 0.25  # in standard deviations of the averaged rows
_SUM_TOLERANCE = 0.005  # relative difference between a total and the sum of its rounded terms


def remove_footer(table: RawTable, is_file: bool = False) -> RawTable:
    """Drop labelled summary rows and, if `is_file`, also footnotes and an unlabelled total."""
    if table.partitions:
        return table
    frame, end = table.frame, len(table)
    label_columns = [frame.iloc[:, index].to_numpy(object) for index in table.text_columns.values()]
    if frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        label_columns.append(frame.index.to_numpy(object))
    if not (label_columns or is_file):
        return table
    while is_file and end > max(1, len(frame) - _MAX_FOOTER_ROWS) and _is_footnote(frame, end - 1):
        end -= 1
    masks = [_detect_group_summaries(frame, labels, end) for labels in label_columns]
    is_footer = np.any([np.zeros(len(frame), np.bool_), *masks], axis=0)
    end = _find_summary_start(label_columns, end)
    if is_file and _ends_with_sum(frame.iloc[:end], None):
        end -= 1
    is_footer[end:] = True
    for labels in label_columns if end else ():
        if _is_total_label(labels[end - 1]):
            is_total = np.array(list(map(_is_total_label, labels[:end])))
            is_footer[:end] |= is_total & _ends_with_sum(frame.iloc[:end], is_total)
    if is_footer.any() and SHEET_KIND_COLUMN in frame:  # a run sheet's target may be named "total"
        is_footer &= ~frame[SHEET_KIND_COLUMN].isin(REGIME_KINDS).to_numpy()
    if not is_footer.any():
        return table
    rows = f"row{'s' * bool(is_footer.sum() > 1)} {format_list(map(str, frame.index[is_footer]))}"
    warning = f"Left out {rows} of {table.source}: a total, a summary or a footnote is not data."
    return table.with_frame(frame[~is_footer], warning)


def _normalize_label(cell: object) -> str:
    return cell.strip().casefold()[:80] if isinstance(cell, str) else ""


def _is_total_label(cell: object) -> bool:
    return bool(_TOTAL_LABEL.fullmatch(_normalize_label(cell)))


def _find_summary_start(label_columns: list[np.ndarray], end: int) -> int:
    """Return the first of the summary rows just before `end`, or `end` if there are none.

    Summary rows have labels that no earlier row has, and include a total or a mean.
    """
    start, has_total = end, False
    while start > max(1, end - _MAX_FOOTER_ROWS):
        labels = [
            label
            for column in label_columns
            if _is_total_label(label := _normalize_label(column[start - 1]))
            or _STATISTIC_LABEL.fullmatch(label)
            if label not in map(_normalize_label, column[: start - 1])
        ]
        if not labels:
            break
        start, has_total = start - 1, has_total or any(map(_is_total_label, labels))
    return start if has_total else end


def _detect_group_summaries(frame: pd.DataFrame, labels: np.ndarray, end: int) -> BoolArray:
    """Mark the runs of summary rows before `end`, if each has the mean of the rows above it."""
    is_summary = np.zeros(len(frame), np.bool_)
    if not any(map(_is_total_label, labels[:end][-_MAX_FOOTER_ROWS:])):
        return is_summary
    is_total = np.array(list(map(_is_total_label, labels[:end])))
    is_statistic = [bool(_STATISTIC_LABEL.fullmatch(_normalize_label(x))) for x in labels[:end]]
    is_summary[:end] = is_total | is_statistic
    edges = np.flatnonzero(np.diff(is_summary, prepend=False, append=False)).reshape(-1, 2)
    for group_start, (start, stop) in zip([0, *edges[:-1, 1]], edges, strict=True):
        numbers = frame.iloc[group_start:stop].astype(str).apply(pd.to_numeric, errors="coerce")
        group, totals = numbers.iloc[: start - group_start], numbers[is_total[group_start:stop]]
        errors = (totals - group.mean()).abs()
        is_mean = ~(errors > _MEAN_TOLERANCE * group.std()).any(axis=1) & errors.notna().any(axis=1)
        if len(group) < 3 or not is_mean.any():
            return np.zeros_like(is_summary)
    return np.asarray(is_summary & (len(edges) > 1))


def _is_footnote(frame: pd.DataFrame, row_index: int) -> bool:
    """Return whether the row has text in its first cell, and no other value."""
    first_cell = frame.iat[row_index, 0]
    if not isinstance(first_cell, str) or is_number(first_cell):
        return False
    return frame.shape[1] > 1 and bool(frame.iloc[row_index, 1:].isna().all())


def _ends_with_sum(frame: pd.DataFrame, is_total: BoolArray | None) -> bool:
    """Return whether the last row is the sum of the rows since the previous labelled total.

    Without labels (`is_total` is None), more rows and two matching columns are required.
    """
    min_row_count, min_match_count = (6, 2) if is_total is None else (3, 1)
    if len(frame) < min_row_count:
        return False
    start = 0 if is_total is None else np.flatnonzero(is_total[:-1]).max(initial=-1) + 1
    match_count = 0
    for index, total in enumerate(pd.to_numeric(frame.iloc[-1].astype(str), errors="coerce")):
        if np.isfinite(total):
            cells = frame.iloc[start:-1, index]  # an object may be an integer beyond any float
            terms = pd.to_numeric(
                cells.astype(str) if cells.dtype == object else cells, errors="coerce"
            )
            if abs(terms.sum() - total) > _SUM_TOLERANCE * abs(total):
                return False
            match_count += bool(total != 0 and np.count_nonzero(terms) > 1)
    return match_count >= min_match_count
