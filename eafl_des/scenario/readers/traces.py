"""Availability traces: CSV windows or events, FedScale's, and the Failure Trace Archive's .avt."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from eafl_des.model import limits
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.quantities import TIME
from eafl_des.scenario.readers import fedscale
from eafl_des.scenario.readers.containers import SIZE_REMEDY, split_suffixes
from eafl_des.scenario.readers.tables import DEFAULT_LAYOUT, CsvTable, TableLayout
from eafl_des.scenario.readers.text import decode_text
from eafl_des.scenario.readers.times import MIN_UNIX_TIME, read_times
from eafl_des.scenario.schema import parse_name

_COLUMNS = {
    "client": ("id", "client_id", "clientid", "device", "device_id", "node", "node_id"),
    "start": ("start_s", "start_time", "starttime", "from", "begin"),
    "end": ("end_s", "end_time", "endtime", "to", "until", "stop"),
    "time": ("time_s", "timestamp", "datetime"),
    "event": ("state", "status", "online"),
}
_WINDOW_COLUMNS = {"client", "start", "end"}
_EVENT_COLUMNS = {"client", "time", "event"}
_FORMAT_BY_SUFFIX = {".avt": "avt", ".json": "fedscale", ".pkl": "fedscale", ".pickle": "fedscale", "": "fedscale"}
_ONLINE = ("online", "on", "up", "1", "true", "yes", "join", "connect", "connected")
_OFFLINE = ("offline", "off", "down", "0", "false", "no", "leave", "disconnect", "disconnected")


@dataclass(frozen=True, eq=False)
class Trace:
    """Windows [start, end) in which the trace's clients are online, in file order."""

    ids: list[str]
    id_indices: Indices  # by window, the index into ids
    start: Array
    end: Array
    length: float  # the latest time in the trace
    periods: Array | None = None  # by client, if the format stores them
    epoch: float = 0.0  # the Unix time that was subtracted from the times of an .avt file


def select_format(name: str, file_format: str | None) -> str:
    """Return `file_format`, or for None the format that the suffix of the file `name` selects."""
    return file_format or _FORMAT_BY_SUFFIX.get(split_suffixes(name)[0], "csv")


def read_trace(content: bytes, file_format: str = "csv", layout: TableLayout = DEFAULT_LAYOUT) -> Trace:
    """Parse a trace in `file_format`: "csv", "avt" or "fedscale"."""
    if file_format == "csv":
        trace = _read_table(content, layout)
    elif layout.headings or layout.units or layout.date_format:
        raise InputError(
            f"columns, time_unit and date_format apply to tables, and the format is {file_format!r}; "
            'remove those keys, or set availability.format = "csv"'
        )
    else:
        trace = _read_avt(content) if file_format == "avt" else _read_fedscale(content)
    if (is_reversed := trace.end < trace.start).any():
        index = np.argmax(is_reversed)
        raise InputError(
            f"client {format_value(trace.ids[trace.id_indices[index]])} has a window from {trace.start[index]:g} s to "
            f"{trace.end[index]:g} s, which ends before it starts; swap the two"
        )
    return trace


def _find_latest_time(*times: Array) -> float:
    return max(float(each[np.isfinite(each)].max(initial=0)) for each in times)


def _read_table(content: bytes, layout: TableLayout) -> Trace:
    table = CsvTable(
        content, _COLUMNS, lambda columns: columns >= _WINDOW_COLUMNS or columns >= _EVENT_COLUMNS, layout=layout
    )
    id_indices, ids = table.factorize_ids("client", table.read_names("client"))
    if "start" in table and "end" in table and "event" not in layout.headings:
        start, end = read_times(table, ["start", "end"])
        table.reject_rows("start", np.isinf(start), "the window has no start; fill it in")
        table.reject_rows("end", end < start, "the window ends before it starts; swap the two")
        return Trace(list(ids), id_indices, start, end, _find_latest_time(start, end))
    [time] = read_times(table, ["time"])
    table.reject_rows("time", np.isinf(time), "the event has no time; fill it in")
    events = table.get_text("event").str.lower()
    table.reject_rows("event", ~events.isin(_ONLINE + _OFFLINE).to_numpy(bool), 'write "online" or "offline"')
    order = np.lexsort((time, id_indices))  # events at one time keep the order of the file
    id_indices, time, is_online = id_indices[order], time[order], events.isin(_ONLINE).to_numpy(bool)[order]
    is_first = np.diff(id_indices, prepend=-1) != 0
    next_time = np.where(np.roll(is_first, -1), np.inf, np.roll(time, -1))
    was_online = is_first & ~is_online & (time > 0)  # a client whose first event is going offline
    return Trace(
        list(ids),
        np.concatenate([id_indices[is_online], id_indices[was_online]]),
        np.concatenate([time[is_online], np.zeros(was_online.sum())]),
        np.concatenate([next_time[is_online], time[was_online]]),
        _find_latest_time(time),
    )


def _read_avt(content: bytes) -> Trace:
    sessions: dict[str, Array] = {}
    for line_number, line in enumerate(decode_text(content).split("\n"), 1):
        if not (cells := line.split()) or cells[0].startswith("#"):
            continue
        try:
            name, values = parse_name(cells[0]), np.array(cells[1:], float)
            is_valid = len(values) == 2 * values[0] + 1 and bool(TIME.or_zero.is_in_range(values).all())
        except ValueError, IndexError:
            is_valid = False
        if not is_valid:
            raise InputError(
                f"line {line_number} is {format_value(line)}; write an id, the number of sessions, "
                "then the start and end of each in seconds"
            )
        if name in sessions:
            raise InputError(f"line {line_number} repeats the id {format_value(name)}; put its sessions on one line")
        sessions[name] = values[1:]
    if not sessions:
        raise InputError("there are no nodes; add a line for each")
    boundaries = np.concatenate(list(sessions.values()))
    limits.TRACE_ROWS.check_amount(len(boundaries) / 2, "the trace", SIZE_REMEDY)
    epoch = float(boundaries.min()) if len(boundaries) and boundaries.min() >= MIN_UNIX_TIME else 0.0
    if epoch > 100 * MIN_UNIX_TIME:
        raise InputError(f"{epoch:.0f} is too large for Unix time in seconds; convert the times to seconds")
    boundaries -= epoch
    id_indices = np.repeat(np.arange(len(sessions)), [len(each) // 2 for each in sessions.values()])
    return Trace(
        list(sessions), id_indices, boundaries[::2], boundaries[1::2], _find_latest_time(boundaries), epoch=epoch
    )


def _read_fedscale(content: bytes) -> Trace:
    records = fedscale.read_records(content, ("active", "inactive", "finish_time"))
    for name, record in records.items():
        starts, ends = record["active"], record["inactive"]
        if not (isinstance(starts, list | tuple) and isinstance(ends, list | tuple) and len(starts) == len(ends)):
            raise InputError(
                f"record {format_value(name)}: active and inactive must be lists of equal length; correct the record"
            )
    ids = list(records)
    counts = [len(record["active"]) for record in records.values()]
    limits.TRACE_ROWS.check_amount(sum(counts), "the trace", SIZE_REMEDY)
    id_indices = np.repeat(np.arange(len(ids)), counts)
    record_ids = np.array(ids, object)[id_indices]
    start, end = (
        fedscale.parse_numbers(
            list(chain.from_iterable(each[field] for each in records.values())), record_ids, field, TIME.or_zero
        )
        for field in ("active", "inactive")
    )
    periods = fedscale.parse_numbers([record["finish_time"] for record in records.values()], ids, "finish_time", TIME)
    return Trace(ids, id_indices, start, end, _find_latest_time(periods), periods)
