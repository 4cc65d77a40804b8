"""The positions of static clients, the server that each belongs to, and the effect on its gain."""

from typing import Any

import numpy as np
lazy from scipy.special import ndtri

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError
from eafl_des.scenario.geography import project_degrees
from eafl_des.scenario.population import Population
from eafl_des.scenario.server_settings import CellSettings
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.sites import NO_SERVER, Sites
from eafl_des.scenario.streams import Seed, Stream

_COORDINATE_KEYS = ("x", "y", "latitude", "longitude")


def resolve_positions(
    settings: Settings, sites: Sites, population: Population, columns: dict[str, Any], seed: Seed
) -> dict[str, Array]:
    """Return x and y in m, from the coordinates that are removed from `columns` or by the seed; or nothing."""
    coordinates = {key: np.asarray(columns.pop(key), float) for key in _COORDINATE_KEYS if key in columns}
    _check_coordinates(settings, sites, population, list(coordinates))
    if sites.origin and "latitude" in coordinates:
        x, y = project_degrees(coordinates["latitude"], coordinates["longitude"], sites.origin)
    elif coordinates:
        x, y = coordinates["x"], coordinates["y"]
    elif settings.vehicles.file or sites.positions is None or not (settings.cell or settings.servers):
        return {}
    else:
        x, y = _draw_positions(sites, population, (settings.cell or CellSettings()).radius, seed)
    shape = np.broadcast_shapes(np.shape(seed), (len(population.ids),))
    return {"x": np.broadcast_to(x, shape), "y": np.broadcast_to(y, shape)}


def assign_servers(sites: Sites, population: Population, x: Array | None, y: Array | None) -> Indices:
    """Return each static client's server: that of `clients.server`, or the nearest in range, or NO_SERVER."""
    if population.server_ids:
        return np.broadcast_to(sites.look_up_servers(population.server_ids), len(population.ids))
    if x is None or y is None:
        return np.zeros(len(population.ids), int)
    return sites.find_nearest_servers(x, y)


def compute_gain_factors(
    settings: Settings, sites: Sites, population: Population, positions: dict[str, Array], seed: Seed
) -> Array | float:
    """Return each client's factor on its gain, for shadowing and, if it is static, for its distance."""
    factors: Array | float = 1.0
    if settings.cell and settings.cell.shadowing:
        uniform = Stream(seed, "shadowing").draw_uniform(np.arange(len(population.ids)))
        factors = 10 ** (settings.cell.shadowing * ndtri(uniform) / 10)
    if positions:
        servers = assign_servers(sites, population, positions["x"], positions["y"])
        distances = sites.compute_distances(np.where(servers == NO_SERVER, 0, servers), positions["x"], positions["y"])
        factors = factors * sites.compute_path_gains(distances)
    return factors


def _draw_positions(sites: Sites, population: Population, radius: float, seed: Seed) -> tuple[Array, Array]:
    """Return points that are uniform on the disk around the client's own server, or around a random one."""
    assert sites.positions is not None
    client_indices, stream = np.arange(len(population.ids)), Stream(seed, "position")
    area_shares, turns, server_shares = (stream.draw_uniform(client_indices, index) for index in range(3))
    servers = (server_shares * len(sites.servers)).astype(int)
    centers = sites.positions[sites.look_up_servers(population.server_ids) if population.server_ids else servers]
    offsets = radius * np.sqrt(area_shares) * np.exp(2j * np.pi * turns)
    return centers[..., 0] + offsets.real, centers[..., 1] + offsets.imag


def _check_coordinates(settings: Settings, sites: Sites, population: Population, keys: list[str]) -> None:
    if keys not in ([], ["x", "y"], ["latitude", "longitude"]):
        raise InputError(f"the clients have {', '.join(keys)}; give them x and y, or latitude and longitude")
    if settings.vehicles.file and (conflicts := keys + ["server"] * bool(population.server_ids)):
        raise InputError(f"clients.{conflicts[0]} is also set by vehicles.file; remove one of the two")
    if keys and ("latitude" in keys) != bool(sites.origin) and sites.positions is not None:
        raise InputError(
            f"the clients have {' and '.join(keys)}, but the servers do not; locate both in metres or both in degrees, "
            "the servers in [[servers]] or cell.file"
        )
    if sites.origin and settings.vehicles.file:
        raise InputError("vehicles.file is in metres, and the servers in degrees; give the servers a position")
    needs_distances = keys or settings.vehicles.file or (len(sites.servers) > 1 and not population.server_ids)
    if needs_distances and sites.positions is None:
        remedy = "" if keys or settings.vehicles.file else ", or assign the clients with clients.server"
        raise InputError(f"the servers have no position; give each one{remedy}")
