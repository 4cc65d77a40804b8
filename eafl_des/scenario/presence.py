"""Availability sources from the settings and their traces."""

from dataclasses import dataclass

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.input_settings import Availability
from eafl_des.scenario.population import Population
from eafl_des.scenario.readers.traces import Trace
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.windows import DurationDistribution, OnOff, Source, Windows


@dataclass(frozen=True, eq=False)
class AppliedTrace:
    """A trace after the start offset and repetition, with the statistics of the whole file for the summary."""

    windows: Windows
    client_count: int
    window_count: int
    online_share: float
    length: float
    remaining_time: float  # from the run's start to the trace's end; inf if it repeats


def _get_default_period(trace: Trace) -> float:
    """Return the trace's last time. Raises InputError if a client first comes online only then."""
    if not (period := trace.length):
        raise InputError("availability.repeat: the trace covers no time; set availability.period")
    if len(late_rows := np.setdiff1d(trace.id_indices[trace.end > period], trace.id_indices[trace.start < period])):
        raise InputError(
            f"availability.repeat: client {format_value(trace.ids[late_rows[0]])} first comes online at the "
            f"trace's last time, {period:g} s, where it would repeat; set availability.period"
        )
    return period


def _compute_online_share(trace: Trace, spans: Array) -> float:
    """Return the fraction of the clients' `spans` that their windows cover."""
    if not spans.any():
        return 1.0
    windows = Windows.from_intervals(
        len(spans), trace.id_indices, trace.start, np.minimum(trace.end, spans[trace.id_indices])
    )
    is_window = np.isfinite(windows.starts)
    return float((windows.keys.imag[is_window] - windows.starts[is_window]).sum() / spans.sum())


def apply_trace(trace: Trace, options: Availability) -> AppliedTrace:
    row_count = len(trace.ids)
    periods = trace.periods
    if options.period or (options.repeat and periods is None):
        periods = np.full(row_count, options.period or _get_default_period(trace))
    spans = np.full(row_count, trace.length) if periods is None else periods
    share = _compute_online_share(trace, spans)
    if periods is not None:
        windows = Windows.from_periodic_intervals(trace.id_indices, trace.start, trace.end, periods, options.start)
    elif options.start >= trace.end.max(initial=0) and options.start:
        raise InputError(
            f"availability.start = {options.start:g} s lies after the trace's end at {trace.length:g} s; "
            "lower it, or set availability.repeat = true"
        )
    else:
        windows = Windows.from_intervals(
            row_count, trace.id_indices, trace.start - options.start, trace.end - options.start
        )
    remaining_time = trace.length - options.start if periods is None else np.inf
    return AppliedTrace(windows, row_count, len(trace.id_indices), share, float(spans.max()), remaining_time)


def build_availability_sources(settings: Settings, population: Population) -> list[Source]:
    """Return the sources for the outages and the on/off process."""
    sources: list[Source] = []
    client_count, options = len(population.ids), settings.availability
    if settings.outages:
        index_by_id = {name: index for index, name in enumerate(population.ids)}
        for outage_number, outage in enumerate(settings.outages, 1):
            if outage.client not in index_by_id:
                raise InputError(
                    f"outages[{outage_number}].client = {format_value(outage.client)}: there is no such client; "
                    f"{format_suggestion(outage.client, index_by_id)}"
                )
        columns = zip(*((index_by_id[outage.client], outage.start, outage.end) for outage in settings.outages))
        sources.append(Windows.from_outages(client_count, *map(np.array, columns)))
    if options.mean_online and options.mean_offline:
        online, offline = (
            DurationDistribution(options.mean_online, options.online_shape),
            DurationDistribution(options.mean_offline, options.offline_shape),
        )
        sources.append(OnOff(settings.seed, client_count, online, offline))
    return sources
