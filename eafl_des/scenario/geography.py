"""Positions on the Earth: projection to metres, propagation delays, and estimates for nodes without coordinates."""

import math
from collections.abc import Mapping

import numpy as np
lazy import networkx as nx
lazy from scipy.sparse.linalg import splu

from eafl_des.model.arrays import Array

EARTH_RADIUS = 6.371e6  # m
SPEED_IN_FIBER = 2e8  # m/s

type Coordinates = tuple[float, float]  # longitude and latitude, in degrees


def compute_fiber_latency(a: Coordinates, b: Coordinates) -> float:
    """Return the propagation delay in seconds along the great circle from `a` to `b`."""
    (x1, y1), (x2, y2) = map(math.radians, a), map(math.radians, b)
    haversine = math.sin((y2 - y1) / 2) ** 2 + math.cos(y1) * math.cos(y2) * math.sin((x2 - x1) / 2) ** 2
    return 2 * EARTH_RADIUS * math.asin(math.sqrt(min(max(haversine, 0), 1))) / SPEED_IN_FIBER


def estimate_coordinates[Node](graph: nx.Graph, known: Mapping[Node, Coordinates]) -> dict[Node, Coordinates]:
    """Return coordinates for each node of `graph` that has none in `known` but is connected to a node that has.

    Each such node is at the mean of its neighbors' positions, which is a Laplace equation on the graph. The means
    are of Cartesian vectors, so that they are also correct across the 180th meridian.
    """
    connected = set().union(*(nodes for nodes in nx.connected_components(graph) if not nodes.isdisjoint(known)))
    unknown = [node for node in graph if node in connected and node not in known]
    if not unknown:
        return {}
    longitude, latitude = np.radians(list(known.values())).T
    vectors = np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    count = len(unknown)
    laplacian = nx.laplacian_matrix(graph, [*unknown, *known], weight=None).astype(float)[:count]
    x, y, z = splu(laplacian[:, :count].tocsc()).solve(-laplacian[:, count:] @ vectors).T
    estimates = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return dict(zip(unknown, zip(*estimates.tolist())))


def project_degrees(latitude: Array, longitude: Array, origin: tuple[float, float]) -> tuple[Array, Array]:
    """Return metres east and north of `origin`, in the equirectangular projection, which suits a city's extent."""
    east = np.radians((longitude - origin[1] + 180) % 360 - 180) * np.cos(np.radians(origin[0]))
    return EARTH_RADIUS * east, EARTH_RADIUS * np.radians(latitude - origin[0])
