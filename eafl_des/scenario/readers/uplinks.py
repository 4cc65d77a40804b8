"""Uplink traces: a table of time and rate, or Mahimahi's packet times."""

import re
from dataclasses import dataclass

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError
from eafl_des.scenario.quantities import RATE, Kind
from eafl_des.scenario.readers.tables import DEFAULT_LAYOUT, CsvTable, TableLayout
from eafl_des.scenario.readers.text import decode_text
from eafl_des.scenario.readers.times import read_times

PACKET_BITS = 1500 * 8
_COLUMNS = {"time": ("time_s", "t", "timestamp", "seconds"), "rate": ("throughput", "bandwidth", "uplink")}
_MILLISECOND = Kind("48", minimum=0, maximum=1e15, is_integer=True)


@dataclass(frozen=True, eq=False)
class RateTrace:
    """rates[i] holds until ends[i], in seconds from 0. After the last, the trace repeats."""

    ends: Array
    rates: Array

    @property
    def mean(self) -> float:
        return float(np.diff(self.ends, prepend=0) @ self.rates / self.ends[-1])


def read_uplink(content: bytes, file_format: str | None = None, layout: TableLayout = DEFAULT_LAYOUT) -> RateTrace:
    """Parse a trace in `file_format`, "table" or "mahimahi". For None, the first line selects the format."""
    text = decode_text(content)
    if not (match := re.search(r"^[ \t]*([^#\s].*)", text, re.MULTILINE)):
        raise InputError("the trace is empty; give rows of time and rate")
    first_line = match[1].strip()
    if file_format == "mahimahi" or (file_format is None and first_line.isdigit()):
        if layout.headings or layout.units or layout.date_format:
            raise InputError("a Mahimahi trace has no columns, units or dates; remove those keys from [uplinks]")
        return _read_mahimahi(_add_header(text, "time", layout))
    if not layout.headings and first_line[0] in "0123456789." and not re.search("[a-df-zA-DF-Z]", first_line):
        separator = next((each for each in ";\t " if each in first_line.replace(", ", ",")), ",")
        if separator in "\t ":
            text, separator = re.sub(r"(?<=\S)[ \t]+(?=\S)", "\t", text), "\t"
        return _read_rate_table(_add_header(text, f"time{separator}rate", layout))
    table = CsvTable(content, _COLUMNS, lambda columns: len(columns) == 2, layout=layout)
    if not table.units["rate"]:  # numbers without a unit are Mb/s in public traces, and b/s in scenarios
        table.reject_rows(
            "rate",
            ~table.get_text("rate").str.contains("[bB]|^-$").to_numpy(bool),
            'the rate has no unit; put one in the header, as in "rate (Mb/s)", or set uplinks.rate_unit',
        )
    return _read_rate_table(table)


def _add_header(text: str, header: str, layout: TableLayout) -> CsvTable:
    return CsvTable(f"{header}\n{text}".encode(), _COLUMNS, bool, first_line=0, layout=layout)


def _read_rate_table(table: CsvTable) -> RateTrace:
    """A rate covers the interval that ends at its row. In an excerpt that begins far from 0, row 1 is the start."""
    is_measured = (table.get_text("rate") != "-").to_numpy(bool)
    if not is_measured.any():
        raise InputError("no row has a rate; select another column with uplinks.columns")
    table.filter_rows(is_measured)
    [times], rates = read_times(table, ["time"]), table.read_numbers("rate", RATE.or_zero, "Mb/s")
    table.reject_rows("time", np.isinf(times), "the row has no time; fill it in")
    start = times[0] if len(times) > 1 and times[0] > 2 * np.diff(times).max() else 0
    steps = np.diff(times, prepend=start)
    table.reject_rows("time", steps < 0, "the time decreases; sort the rows by time")
    if not steps.any():
        raise InputError("the trace covers no time; give at least two rows with different times")
    return RateTrace((times - start)[steps > 0], rates[steps > 0])


def _read_mahimahi(table: CsvTable) -> RateTrace:
    """A packet listed at millisecond m is sent during the millisecond that ends at m; 0 means the period's end."""
    times = table.read_numbers("time", _MILLISECOND)
    table.reject_rows("time", np.diff(times, prepend=0) < 0, "the time decreases; sort the lines")
    if times[-1] == 0:
        raise InputError("the trace covers no time; its last line must be above 0")
    busy_times, packet_counts = np.unique(np.where(times == 0, times[-1], times), return_counts=True)
    ends = np.union1d(busy_times, busy_times[busy_times > 1] - 1)
    rates = np.zeros(len(ends))
    rates[np.searchsorted(ends, busy_times)] = packet_counts * PACKET_BITS * 1000
    return RateTrace(ends / 1000, rates)
