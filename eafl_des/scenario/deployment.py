"""Several edge servers under a cloud, and which clients belong to which."""

from dataclasses import dataclass, replace

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.coverage import Coverage
from eafl_des.scenario.links import StepFunction
from eafl_des.scenario.readers.traces import Trace
from eafl_des.scenario.sites import NO_SERVER, Sites
from eafl_des.scenario.windows import Windows


@dataclass(frozen=True, eq=False)
class Mobility:
    """The coverage of the clients, which are vehicles."""

    coverage: Coverage
    vehicle_indices: Indices  # by client

    def build_range_windows(self, server_index: int) -> Windows:
        return self._build_windows(self.coverage.build_range_trace(server_index))

    def build_nearest_windows(self, server_index: int) -> Windows:
        return self._build_windows(self.coverage.build_nearest_trace(server_index))

    def compute_path_gains(self, server_index: int | None = None) -> list[StepFunction]:
        path_gains = self.coverage.compute_path_gains(server_index)
        return [path_gains[index] for index in self.vehicle_indices]

    def find_servers(self, times: Array) -> Indices:
        """Return each client's nearest server in range at its time, or NO_SERVER."""
        tracks, row_times = self.coverage.tracks, np.full(len(self.coverage.tracks.ids), np.inf)
        row_times[self.vehicle_indices] = add_time_tolerance(times)
        is_current = (tracks.start <= row_times[tracks.id_indices]) & (row_times[tracks.id_indices] < tracks.end)
        servers: Indices = np.full(len(row_times), NO_SERVER)
        servers[tracks.id_indices[is_current]] = self.coverage.nearest_servers[is_current]
        return servers[self.vehicle_indices]

    def _build_windows(self, trace: Trace) -> Windows:
        windows = Windows.from_intervals(len(trace.ids), trace.id_indices, trace.start, trace.end)
        return replace(windows, client_rows=self.vehicle_indices)


@dataclass(frozen=True, eq=False)
class Deployment:
    sites: Sites
    first_servers: Indices  # by client: its server when it is first online, or NO_SERVER
    mobility: Mobility | None  # None: each client stays with its first server
