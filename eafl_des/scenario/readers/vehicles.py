"""SUMO's floating car data, as XML or as a table."""

import io
import re
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from eafl_des.model import limits
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.quantities import POSITION, TIME
from eafl_des.scenario.readers.containers import SIZE_REMEDY
from eafl_des.scenario.readers.tables import CsvTable
from eafl_des.scenario.schema import parse_name

_COLUMNS = {"time": ("timestep_time",), "id": ("vehicle_id", "vehicle"), "x": ("vehicle_x",), "y": ("vehicle_y",)}
_OPTIONAL_COLUMNS = {"type": ("vehicle_type",), "lane": ("vehicle_lane",), "edge": ("vehicle_edge",)}
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)  # --human-readable-time
_GEO_OPTION = re.compile(rb'<fcd-output\.geo value="true"')  # in the configuration that SUMO writes as a comment
_MAX_DEGREES_PER_SECOND = 0.005  # about 550 m/s in degrees, and 5 mm/s in metres
_DEGREES_MESSAGE = "the positions look like degrees, not metres; write the file without --fcd-output.geo"


@dataclass(frozen=True, eq=False)
class Tracks:
    """Positions in metres, sorted by vehicle and time. Each holds during [start, end) of SUMO's clock."""

    ids: list[str]
    id_indices: Indices  # by position, the index into ids
    start: Array
    end: Array
    x: Array
    y: Array
    first_step_time: float  # of the file, with or without a vehicle


class _Samples(NamedTuple):
    step_times: Array  # of all time steps, including those without a vehicle
    vehicle_ids: pd.Series
    time: Array
    x: Array
    y: Array


def read_tracks(content: bytes) -> Tracks:
    """Parse the output of `sumo --fcd-output`. Persons and containers are skipped."""
    is_xml = content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    samples = _read_xml(content) if is_xml else _read_table(content)
    step_times = np.unique(samples.step_times)
    if not len(samples.time) or len(step_times) < 2:
        raise InputError("there must be a vehicle and two time steps at least; write the file with sumo --fcd-output")
    id_indices, ids = pd.factorize(samples.vehicle_ids)
    order = np.lexsort((samples.time, id_indices))
    id_indices, time, x, y = (column[order] for column in (id_indices, samples.time, samples.x, samples.y))
    if (is_duplicate := (np.diff(id_indices) == 0) & (np.diff(time) == 0)).any():
        index = np.argmax(is_duplicate)
        raise InputError(
            f"vehicle {format_value(ids[id_indices[index]])} has two positions at {time[index]:g} s; remove one"
        )
    if _is_in_degrees(id_indices, time, x, y):
        raise InputError(_DEGREES_MESSAGE)
    # A file may omit the steps without a vehicle, so no position holds for longer than the median step.
    step_length = np.median(np.diff(step_times))
    next_time = np.append(step_times[1:], np.inf)[np.searchsorted(step_times, time)]
    end = np.where(next_time - time > 1.5 * step_length, time + step_length, next_time)
    return Tracks(list(ids), id_indices, time, end, x, y, float(step_times[0]))


def _is_in_degrees(id_indices: Indices, time: Array, x: Array, y: Array) -> bool:
    """Return whether the coordinates fit degrees, and the extent or the speeds are implausible as metres."""
    if np.abs([x, y]).max() > 180:
        return False
    distance = np.hypot(np.diff(x), np.diff(y))
    is_moving = (np.diff(id_indices) == 0) & (distance > 0)
    speeds = distance[is_moving] / np.diff(time)[is_moving]
    return bool(0 < max(np.ptp(x), np.ptp(y)) < 1 or (len(speeds) and np.median(speeds) < _MAX_DEGREES_PER_SECOND))


def _parse_step_time(text: str) -> float:
    """Return the seconds of "90.00", "00:01:30" or, with days, "1:00:01:30"."""
    if not (match := _CLOCK_TIME.fullmatch(text.strip())):
        return float(text)
    return sum(float(part or 0) * seconds for part, seconds in zip(match.groups(), (86400, 3600, 60, 1)))


def _read_table(content: bytes) -> _Samples:
    table = CsvTable(content, _COLUMNS | _OPTIONAL_COLUMNS, lambda columns: columns >= set(_COLUMNS))
    cells = table.get_text("time")
    if cells.str.contains(":").any():
        is_clock_time = cells.str.fullmatch(_CLOCK_TIME.pattern).to_numpy(bool)
        table.reject_rows("time", ~is_clock_time, "write all times in seconds, or all as hours:minutes:seconds")
        step_times = cells.map(_parse_step_time).to_numpy(float)
    else:
        step_times = table.read_numbers("time", TIME.or_zero)
    is_vehicle = ((table.get_text("id") != "") | (table.get_text("x") != "")).to_numpy(bool) & ~_find_persons(table)
    if not is_vehicle.any():
        raise InputError("no row has a vehicle; write the file with sumo --fcd-output")
    table.filter_rows(is_vehicle)
    x, y = (table.read_numbers(name, POSITION) for name in ("x", "y"))
    return _Samples(step_times, table.read_names("id"), step_times[is_vehicle], x, y)


def _find_persons(table: CsvTable) -> Mask:
    """Return the rows of persons and containers, which SUMO's tables list in the vehicles' columns."""
    is_person = np.zeros(len(table), bool)
    if "type" in table:
        is_person |= table.get_text("type").isin(["DEFAULT_PEDTYPE", "DEFAULT_CONTAINERTYPE"]).to_numpy(bool)
    # Only vehicles have a lane, except in a mesoscopic simulation, where no row has one.
    if "lane" in table and (has_lane := (table.get_text("lane") != "").to_numpy(bool)).any() and "edge" in table:
        is_person |= ~has_lane & (table.get_text("edge") != "").to_numpy(bool)
    return is_person


def _read_xml(content: bytes) -> _Samples:
    if _GEO_OPTION.search(content, 0, 100_000):
        raise InputError(_DEGREES_MESSAGE)
    step_times: list[float] = []
    vehicle_ids: list[str] = []
    values: list[float] = []
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(content)):
            if element.tag == "timestep":
                step_times.append(_parse_step_time(element.attrib["time"]))
                for vehicle in element.iterfind("vehicle"):
                    vehicle_ids.append(parse_name(vehicle.attrib["id"]))
                    values += step_times[-1], float(vehicle.attrib["x"]), float(vehicle.attrib["y"])
                element.clear()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        cause = f"the attribute {error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"after {len(step_times)} time steps: {cause}; write the file with sumo --fcd-output, in metres"
        ) from None
    limits.TRACE_ROWS.check_amount(len(vehicle_ids), "the file", SIZE_REMEDY)
    if not (TIME.or_zero.is_in_range(np.array(step_times)).all() and POSITION.is_in_range(np.array(values)).all()):
        raise InputError("a time is negative, or a time or a position is not a finite number; correct it")
    return _Samples(np.array(step_times), pd.Series(vehicle_ids), *np.reshape(values, (-1, 3)).T)
