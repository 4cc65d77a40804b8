"""Where the servers are, and what distance means for range and gain. Static clients and vehicles share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eafl_des.model import limits
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.geography import project_degrees
from eafl_des.scenario.inputs import Inputs
from eafl_des.scenario.readers.sites import read_sites
from eafl_des.scenario.server_settings import EdgeServer
from eafl_des.scenario.settings import Settings

NO_SERVER = -1


@dataclass(frozen=True, eq=False)
class Sites:
    """One entry per edge server. A scenario without a list of servers has one, by default at the origin."""

    servers: Sequence[EdgeServer]
    positions: Array | None  # (servers, 2), in m
    ranges: Array  # m
    path_loss_exponent: float
    origin: tuple[float, float] | None  # the latitude and longitude of (0, 0), if the servers are given in degrees

    @classmethod
    def from_settings(cls, settings: Settings, inputs: Inputs) -> Self:
        cell, vehicles = settings.cell, settings.vehicles
        servers: Sequence[EdgeServer] = (
            inputs.parse_file(read_sites, cell.file) if cell and cell.file else settings.servers
        )
        servers = servers or [EdgeServer.model_construct(id="server", position=vehicles.server or (0.0, 0.0))]
        limits.SERVERS.check_amount(len(servers), "servers", "use fewer")
        default_range = (cell and cell.range) or (vehicles.range if vehicles.file else np.inf)
        ranges = np.array([server.range or default_range for server in servers])
        has_cell_exponent = cell and cell.path_loss_exponent != type(cell).model_fields["path_loss_exponent"].default
        exponent = cell.path_loss_exponent if cell and has_cell_exponent else vehicles.path_loss_exponent
        return cls(servers, *_locate_servers(servers, ranges, exponent))

    @property
    def ids(self) -> list[str]:
        return [server.id for server in self.servers]

    def look_up_servers(self, server_ids: Sequence[str]) -> Indices:
        """Return the index of each of the servers that `clients.server` names."""
        index_by_id = {server_id: index for index, server_id in enumerate(self.ids)}
        for server_id in sorted(set(server_ids) - index_by_id.keys()):
            raise InputError(
                f"clients.server = {format_value(server_id)}: there is no such server; "
                f"{format_suggestion(server_id, index_by_id)}"
            )
        return np.array([index_by_id[server_id] for server_id in server_ids])

    def compute_distances(self, server_indices: Indices | int, x: Array, y: Array) -> Array:
        assert self.positions is not None
        return np.asarray(np.hypot(x - self.positions[server_indices, 0], y - self.positions[server_indices, 1]))

    def compute_path_gains(self, distances: Array) -> Array:
        """Return distance^−η, the factor on the gain at 1 m. A distance under 1 m counts as 1 m."""
        return np.asarray(np.maximum(distances, 1) ** -self.path_loss_exponent)

    def find_nearest_servers(self, x: Array, y: Array) -> Indices:
        """Return the nearest server that has each point in range, the first of equally near ones, or NO_SERVER."""
        nearest, min_distances = np.full(x.shape, NO_SERVER), np.full(x.shape, np.inf)
        for index, server_range in enumerate(self.ranges.tolist()):
            distances = self.compute_distances(index, x, y)
            is_nearer = (distances < min_distances) & (distances <= server_range)
            nearest[is_nearer], min_distances[is_nearer] = index, distances[is_nearer]
        return nearest


def _locate_servers(
    servers: Sequence[EdgeServer], ranges: Array, exponent: float
) -> tuple[Array | None, Array, float, tuple[float, float] | None]:
    forms = [(server.position is not None, server.latitude is not None) for server in servers]
    if len(set(forms)) > 1:
        other = servers[next(index for index, form in enumerate(forms) if form != forms[0])]
        raise InputError(
            f"servers {format_value(servers[0].id)} and {format_value(other.id)} are located differently; give all "
            "servers a position, all a latitude and a longitude, or none"
        )
    if servers[0].latitude is None:
        return (
            np.array([server.position for server in servers]) if servers[0].position else None,
            ranges,
            exponent,
            None,
        )
    latitude, longitude = np.array([(server.latitude, server.longitude) for server in servers]).T
    origin = float(np.median(latitude)), float(np.sort(longitude)[len(servers) // 2])
    return np.column_stack(project_degrees(latitude, longitude, origin)), ranges, exponent, origin
