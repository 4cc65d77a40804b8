"""The backhaul: links, and each client's route to the server."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy import networkx as nx

from eafl_des.model.arrays import Indices
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.input_settings import Network
from eafl_des.scenario.inputs import Inputs
from eafl_des.scenario.readers.containers import split_suffixes
from eafl_des.scenario.readers.graphs import Edge, Graph, read_graph
from eafl_des.scenario.streams import Stream


@dataclass(frozen=True)
class Link:
    a: str
    b: str
    capacity: float  # bit/s in each direction
    latency: float  # s
    is_estimated: bool = False  # whether the latency depends on an estimated position


@dataclass(frozen=True)
class Route:
    access_point: str
    links: tuple[int, ...]  # indices into Topology.links, from the server outward
    latency: float  # s


@dataclass(frozen=True, eq=False)
class Topology:
    server: str
    links: list[Link]
    routes: list[Route]
    client_routes: Indices  # by client, the index into routes
    notes: list[str]  # for the summary: the values that network.file does not state


def build_topology(
    settings: Network, inputs: Inputs, access_points: Sequence[str] | None, client_count: int, seed: int
) -> Topology:
    """Route each client to the server. Without `access_points`, `seed` draws one node for each client.

    Raises InputError for an unknown node, a link without a capacity, or a client without a route.
    """
    if settings.file:
        source = inputs.parse_file(read_graph, settings.file, split_suffixes(settings.file)[0])
    else:
        source = Graph([Edge(link.a, link.b, link.capacity, link.latency) for link in settings.links])
    links = _merge_parallel_edges(source.edges, settings)
    graph = nx.Graph()
    graph.add_nodes_from(sorted(source.name_by_id.values()))
    for index, link in enumerate(links):
        # Integer picoseconds first and hop count second, so that rounding error cannot select a route. An estimated
        # position may lie exactly on a direct link, so a link to it counts one picosecond more.
        picoseconds = round(link.latency * 1e12) + link.is_estimated
        graph.add_edge(link.a, link.b, index=index, weight=picoseconds * (len(links) + 1) + 1)

    def resolve_node(key: str, name: str) -> str:
        if name not in graph and name not in source.name_by_id:
            raise InputError(
                f"{key} = {format_value(name)}: the network has no such node; {format_suggestion(name, graph)}"
            )
        return name if name in graph else source.name_by_id[name]

    server = resolve_node("network.server", str(settings.server))
    paths = nx.single_source_dijkstra_path(graph, server)
    if access_points is None:
        candidates = sorted(set(paths) - {server} - source.transit_nodes)
        if not candidates:
            raise InputError(
                f"network.server = {format_value(server)}: no route leads there from a node that can have clients; "
                "add a link, choose another node, or set clients.access_point"
            )
        draws = Stream(seed, "access_point").draw_uniform(np.arange(client_count))
        access_points = [candidates[index] for index in (draws * len(candidates)).astype(int).tolist()]
    names, client_routes = np.unique(np.array(access_points, object), return_inverse=True)
    routes = []
    for name in names:
        if (node := resolve_node("clients.access_point", name)) not in paths:
            raise InputError(
                f"clients.access_point = {format_value(name)}: there is no route to the server {format_value(server)}; "
                "add a link, or choose a node that is connected"
            )
        link_indices = tuple(graph[a][b]["index"] for a, b in nx.utils.pairwise(paths[node]))
        routes.append(Route(node, link_indices, sum(links[index].latency for index in link_indices)))
    notes = _describe_missing_values(source.edges) if settings.file else []
    return Topology(server, links, routes, np.broadcast_to(client_routes, client_count), notes)


def _merge_parallel_edges(edges: Sequence[Edge], settings: Network) -> list[Link]:
    """Return one link for each pair of nodes: the parallel edges of least latency, with their capacities summed."""
    links: dict[tuple[str, str], Link] = {}
    for edge in edges:
        a, b = sorted((edge.a, edge.b))
        if not (capacity := edge.capacity or settings.default_capacity):
            raise InputError(
                f"the link from {format_value(a)} to {format_value(b)} has no capacity; "
                'give it one, or set network.default_capacity, such as "1 Gb/s"'
            )
        latency = settings.default_latency if edge.latency is None else edge.latency
        if edge.is_estimated:
            latency = max(round(latency, 12), settings.default_latency)
        parallel = links.get((a, b))
        if parallel is None or latency < parallel.latency:
            links[a, b] = Link(a, b, capacity, latency, edge.is_estimated)
        elif latency == parallel.latency:
            links[a, b] = Link(a, b, capacity + parallel.capacity, latency, edge.is_estimated)
    return [links[a, b] for a, b in sorted(links) if a != b]


def _describe_missing_values(edges: Sequence[Edge]) -> list[str]:
    counts = {
        "took network.default_capacity": sum(edge.capacity is None for edge in edges),
        "took network.default_latency": sum(edge.latency is None for edge in edges),
        "took a latency from estimated node positions": sum(edge.is_estimated for edge in edges),
    }
    parts = [f"{count:,} {description}" for description, count in counts.items() if count]
    return [f"Of the {len(edges):,} links in network.file, {'; '.join(parts)}."] if parts else []
