"""Columns of times: durations from the start of a trace, clock readings or timestamps."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array, Mask
from eafl_des.scenario.quantities import NEVER, TIME
from eafl_des.scenario.readers.tables import CsvTable, TableLayout

_DAY_AND_MONTH = r"^([0-9]{1,2})([./-])([0-9]{1,2})[./-]([0-9]{4}|[0-9]{2})\b,?"
_DATE = r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{2}(?:[0-9]{2})?(?:[^0-9]|$)|[0-9]{4}[/-][0-9]|[A-Za-z]{3}.*[0-9]{4}"
_CLOCK = r"([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?"
_UTC_OFFSET = r"(?:Z|UTC|GMT|:[0-9.]+(?: ?[AaPp][Mm])? ?[+-][0-9]{2}:?(?:[0-9]{2})?)$"
PREFIXED_UTC_OFFSET = r"(?i) ?\(?(?:UTC|GMT) ?([+−-]) ?([0-9]{1,2}):?([0-9]{2})?\)?(?: \(.*\))?"
_SERIAL_DATES = 36_526, 54_789  # the years 2000 to 2050 as spreadsheet serial dates
MIN_UNIX_TIME = 1e9  # 32 years as a duration; as a timestamp, 2001

type _RejectRows = Callable[[Mask, str], None]


def read_times(table: CsvTable, names: list[str]) -> list[Array]:
    """Return the columns `names` in seconds. For timestamps, the earliest is time 0. An empty cell is infinity."""
    cells = pd.concat([table.get_text(name) for name in names], ignore_index=True)
    has_value = ~cells.str.lower().isin(NEVER).to_numpy(bool)

    def reject_rows(mask: Mask, message: str) -> None:
        for name, column_mask in zip(names, np.split(mask & has_value, len(names))):
            table.reject_rows(name, column_mask, message)

    first_cell = cells[has_value].head(1)
    if table.layout.date_format or first_cell.str.contains(_DATE).any():
        timestamps = _parse_timestamps(cells.where(has_value, ""), table.layout, reject_rows)
        seconds = (timestamps - timestamps.min()).dt.total_seconds().to_numpy(float, copy=True)
    elif first_cell.str.fullmatch(_CLOCK).any():
        parts = _extract_groups(cells, f"^{_CLOCK}$").astype("float64[pyarrow]").astype(float)
        reject_rows(parts[0].isna().to_numpy(), "other cells are hours:minutes:seconds; use that format here")
        seconds = parts.fillna(0).to_numpy() @ [3600.0, 60.0, 1.0]
    else:
        seconds = np.concatenate([table.read_numbers(name, replace(TIME.or_zero, allows_never=True)) for name in names])
        if (earliest := seconds.min()) >= MIN_UNIX_TIME and has_value.any():
            reject_rows(
                seconds > 100 * MIN_UNIX_TIME,
                "too large for Unix time in seconds; add (ms) or (us) to the heading, "
                f"or set {table.layout.section}.time_unit",
            )
            seconds -= earliest
        elif not any(table.units[name] for name in names) and _is_serial_date_range(seconds[has_value]):
            reject_rows(
                ~cells.str.contains("[a-z]$").to_numpy(bool),
                "this could be seconds or a spreadsheet's number for a date; format the cells as dates, "
                "or add (s) to the heading",
            )
    seconds[~has_value] = np.inf
    return np.split(seconds, len(names))


def _extract_groups(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """Return what `str.extract` does for a `pattern` that starts with ^, which would make a Python object per value."""
    matches = cells.where(cells.str.match(pattern))
    numbers = range(1, re.compile(pattern).groups + 1)
    groups = (matches.str.replace(f"{pattern}(?s:.*)", f"\\{number}", regex=True) for number in numbers)
    return pd.DataFrame({index: group.where(group != "") for index, group in enumerate(groups)})


def _is_serial_date_range(numbers: Array) -> bool:
    low, high = _SERIAL_DATES
    return bool(len(numbers) and low <= numbers.min() and numbers.max() <= min(high, numbers.min() + 3653))


def _normalize_date_order(cells: pd.Series, date_order: str | None, reject_rows: _RejectRows) -> pd.Series:
    """Rewrite dates such as 01/03/2024 in ISO order. Without `date_order`, infer it from the whole column."""
    if not cells.str.match(_DAY_AND_MONTH).any():
        return cells
    parts = _extract_groups(cells, _DAY_AND_MONTH)
    first, second = (parts[index].astype("float64[pyarrow]").astype(float) for index in (0, 2))
    if date_order is None:
        if (first > 12).any() or (parts[1] == ".").any():
            date_order = "day-first"
        elif not (second > 12).any():
            is_ambiguous = ((first != second) & first.notna()).to_numpy(bool)
            reject_rows(
                is_ambiguous,
                "the order of day and month is ambiguous; write dates as 2024-03-01, or set the table's date_format, "
                'such as "%d/%m/%Y %H:%M", or availability.dates = "day-first" or "month-first"',
            )
    day, month = (parts[0], parts[2]) if date_order == "day-first" else (parts[2], parts[0])
    is_invalid = (second if date_order == "day-first" else first) > 12
    reject_rows(is_invalid.to_numpy(bool), "the month is above 12; write all dates in one order")
    year = parts[3].where(parts[3].str.len() == 4, "20" + parts[3])
    iso_dates = (
        year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + cells.str.replace(_DAY_AND_MONTH, "", regex=True)
    )
    return iso_dates.fillna(cells)


def _parse_timestamps(cells: pd.Series, layout: TableLayout, reject_rows: _RejectRows) -> pd.Series:
    """Return the cells as UTC timestamps, and NaT for empty cells."""
    if layout.date_format:
        timestamps = pd.to_datetime(cells, format=layout.date_format, utc=True, errors="coerce")
        reject_rows(
            timestamps.isna().to_numpy(),
            f"this does not match {layout.section}.date_format = {layout.date_format!r}; correct one of the two",
        )
        return timestamps
    reject_rows(~cells.str.contains(_DATE).to_numpy(bool), "other cells are dates; use their format here")
    if cells.str.contains("(?i)UTC|GMT").any():  # pandas reads UTC+01:00 with the opposite sign, as POSIX does
        cells = cells.str.replace(PREFIXED_UTC_OFFSET, _format_iso_offset, regex=True)
    has_offset = cells.str.contains(_UTC_OFFSET).to_numpy(bool)
    reject_rows(
        has_offset != has_offset[np.argmax(cells != "")],
        "only some times have a time zone; give one for all or for none",
    )
    cells = _normalize_date_order(cells, layout.date_order, reject_rows)
    timestamps = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if (timestamps.isna() & (cells != "")).any():  # the slower parser reads month names, AM and PM
        with warnings.catch_warnings(action="ignore"):
            timestamps = pd.to_datetime(cells, format="mixed", utc=True, errors="coerce")
    reject_rows(
        timestamps.isna().to_numpy(),
        f"this is not a date and time; write it as 2024-03-01 08:30:00+01:00, or set {layout.section}.date_format",
    )
    return timestamps


def _format_iso_offset(match: re.Match[str]) -> str:
    return f" {match[1].replace('−', '-')}{int(match[2]):02}:{match[3] or '00'}"
