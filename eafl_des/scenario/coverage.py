"""Coverage windows and path loss, from vehicle tracks and the servers' positions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.errors import InputError
from eafl_des.scenario.links import StepFunction
from eafl_des.scenario.readers.traces import Trace
from eafl_des.scenario.readers.vehicles import Tracks
from eafl_des.scenario.sites import NO_SERVER, Sites


@dataclass(frozen=True, eq=False)
class Coverage:
    """Vehicles' tracks, on the run's clock, among the servers. Arrays have one entry per position of a vehicle."""

    tracks: Tracks
    sites: Sites
    nearest_servers: Indices

    @cached_property
    def trace(self) -> Trace:
        """The windows in which each vehicle is in range of any server."""
        return self._build_trace(self.nearest_servers != NO_SERVER)

    def build_range_trace(self, server_index: int) -> Trace:
        """Return the windows in which each vehicle is in range of this server."""
        return self._build_trace(self._compute_distances(server_index) <= self.sites.ranges[server_index])

    def build_nearest_trace(self, server_index: int) -> Trace:
        """Return the windows in which this server is each vehicle's nearest in range."""
        return self._build_trace(self.nearest_servers == server_index)

    def compute_path_gains(self, server_index: int | None = None) -> list[StepFunction]:
        """Return by vehicle the factor distance^−η, toward this server or else toward the nearest."""
        servers = np.maximum(self.nearest_servers, 0) if server_index is None else server_index
        gains = self.sites.compute_path_gains(self._compute_distances(servers))
        is_last = np.diff(self.tracks.id_indices, append=-1) != 0
        split_indices = np.flatnonzero(is_last)[:-1] + 1
        step_ends = np.where(is_last, np.inf, self.tracks.end)
        return list(zip(np.split(step_ends, split_indices), np.split(gains, split_indices)))

    def _compute_distances(self, server_indices: Indices | int) -> Array:
        return self.sites.compute_distances(server_indices, self.tracks.x, self.tracks.y)

    def _build_trace(self, is_covered: Mask) -> Trace:
        tracks = self.tracks
        is_covered = is_covered & (tracks.end > 0)
        is_adjacent = (np.diff(tracks.id_indices, append=-1) == 0) & (tracks.end == np.roll(tracks.start, -1))
        continues = is_adjacent & is_covered & np.roll(is_covered, -1)
        enters, exits = is_covered & ~np.roll(continues, 1), is_covered & ~continues
        return Trace(
            tracks.ids, tracks.id_indices[enters], tracks.start[enters], tracks.end[exits], float(tracks.end.max())
        )


def compute_coverage(tracks: Tracks, sites: Sites, start_time: float) -> Coverage:
    """Return the coverage from `start_time` on. Raises InputError if no vehicle is in range after it."""
    if sites.positions is None:
        raise InputError("vehicles.file needs the servers' positions; give each server one")
    if not (is_after_start := tracks.end > start_time).any():
        raise InputError(
            f"vehicles.start = {start_time:g} s lies after the last position, at {tracks.start.max():g} s; lower it"
        )
    nearest_servers = sites.find_nearest_servers(tracks.x, tracks.y)
    if not (nearest_servers != NO_SERVER)[is_after_start].any():
        x, y = tracks.x[is_after_start], tracks.y[is_after_start]
        distance = min(sites.compute_distances(index, x, y).min() for index in range(len(sites.servers)))
        raise InputError(
            f"vehicles.range = {sites.ranges.max():g} m: no vehicle comes closer to a server than {distance:,.0f} m; "
            "move the server or increase the range"
        )
    shifted = replace(tracks, start=np.maximum(tracks.start - start_time, 0), end=tracks.end - start_time)
    return Coverage(shifted, sites, nearest_servers)
