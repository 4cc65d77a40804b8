"""Topologies in GraphML or GML, with the attributes of the Internet Topology Zoo."""

import io
import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from xml.etree import ElementTree

lazy import networkx as nx

from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.geography import Coordinates, compute_fiber_latency, estimate_coordinates
from eafl_des.scenario.inputs import prefix_errors
from eafl_des.scenario.quantities import LATITUDE, LONGITUDE, RATE, TIME, Kind
from eafl_des.scenario.readers.text import decode_text
from eafl_des.scenario.schema import parse_name


class Edge(NamedTuple):
    """A link as its source states it. None stands for a missing value."""

    a: str
    b: str
    capacity: float | None  # bit/s
    latency: float | None  # s
    is_estimated: bool = False  # whether the latency depends on an estimated position


@dataclass(frozen=True, eq=False)
class Graph:
    """A node's name is its label, or "label#id" for a repeated label, or its id if it has no label."""

    edges: Sequence[Edge]
    name_by_id: Mapping[str, str] = field(default_factory=dict)
    transit_nodes: frozenset[str] = frozenset()  # junctions and other operators' nodes, which have no clients


def read_graph(content: bytes, suffix: str) -> Graph:
    """Parse GML if `suffix` is ".gml", and GraphML otherwise."""
    format_name, parse_graph = ("GML", _parse_gml) if suffix == ".gml" else ("GraphML", _parse_graphml)
    try:
        with warnings.catch_warnings(action="ignore"):
            graph = parse_graph(content)
    except InputError:
        raise
    except Exception as error:  # NetworkX raises many exception types for a corrupt file
        raise InputError(
            f"this is not {format_name} ({format_value(str(error))}); export it again, as .graphml or .gml"
        ) from None
    return convert_graph(graph)


def _parse_gml(content: bytes) -> nx.MultiGraph:
    # Topology Zoo files have parallel edges without declaring a multigraph.
    text = re.sub(r"(?m)(?:^|(?<=\"))\s*graph\s*\[", r"\g<0> multigraph 1 ", decode_text(content), count=1)
    # NetworkX reads 1e-3 as the value 1 followed by the attribute e = -3.
    text = re.sub(r'"[^"]*"|(?<=\s)([+-]?\d+)(?=[eE][+-]?\d)', lambda match: match[0] + ".0" * bool(match[1]), text)
    return nx.parse_gml(text, label="id")


def _parse_graphml(content: bytes) -> nx.MultiGraph:
    root = ElementTree.fromstring(content)
    for parent in root.iterfind(".//{*}graph/.."):
        if parent is not root and parent.get("yfiles.foldertype") != "group":  # NetworkX flattens yEd's groups
            raise InputError(
                f"{format_value(parent.get('id'))} contains a nested graph; move its nodes and edges to the top level"
            )
    if (graph_count := len(root.findall("{*}graph"))) > 1:
        raise InputError(f"the file has {graph_count} graphs; keep one")
    graph = nx.read_graphml(io.BytesIO(content), force_multigraph=True, edge_key_type=str)
    for key in root.iterfind("{*}key[{*}default]"):  # NetworkX does not apply defaults
        for domain, elements in (("node", graph.nodes), ("edge", graph.edges)):
            if key.get("for", "all") in (domain, "all"):
                for attributes in elements.values():
                    attributes.setdefault(key.get("attr.name"), key.findtext("{*}default"))
    return graph


def convert_graph(graph: nx.MultiGraph) -> Graph:
    """Interpret the attributes of a NetworkX multigraph. A missing latency follows from the nodes' positions."""
    nodes = {node: _normalize_attributes(attributes) for node, attributes in graph.nodes.items()}
    labels = {node: parse_name(str(attributes.get("label", node))) for node, attributes in nodes.items()}
    label_counts = Counter(labels.values())
    names = {node: label if label_counts[label] == 1 else f"{label}#{node}" for node, label in labels.items()}
    known: dict[Any, Coordinates] = {}
    for node, attributes in nodes.items():
        with prefix_errors(f"the node {format_value(names[node])}"):
            longitude = _read_quantity(attributes, ("Longitude",), LONGITUDE)
            latitude = _read_quantity(attributes, ("Latitude",), LATITUDE)
        if longitude is not None and latitude is not None:
            known[node] = longitude, latitude
    coordinates = known | estimate_coordinates(nx.Graph(graph), known)
    edges = []
    for a, b, edge_attributes in graph.edges(data=True):
        attributes = _normalize_attributes(edge_attributes)
        with prefix_errors(f"the link from {format_value(names[a])} to {format_value(names[b])}"):
            capacity = _read_quantity(attributes, ("LinkSpeedRaw", "capacity"), RATE)
            latency = _read_quantity(attributes, ("latency",), TIME.or_zero)
        is_estimated = False
        if latency is None and a in coordinates and b in coordinates:
            latency = compute_fiber_latency(coordinates[a], coordinates[b])
            is_estimated = a not in known or b not in known
        edges.append(Edge(names[a], names[b], capacity, latency, is_estimated))
    return Graph(
        _merge_directions(edges) if graph.is_directed() else edges,
        {str(node): name for node, name in names.items()},
        frozenset(names[node] for node, attributes in nodes.items() if _is_transit_node(attributes)),
    )


def _normalize_attributes(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the attributes with lower-case names, without blank and NaN values."""
    return {
        str(name).lower(): value
        for name, value in attributes.items()
        if str(value).strip() and not (isinstance(value, float) and math.isnan(value))
    }


def _is_transit_node(attributes: Mapping[str, Any]) -> bool:
    internal, hyperedge = (str(attributes.get(name)).strip().lower() for name in ("internal", "hyperedge"))
    return internal in ("0", "0.0", "false") or hyperedge in ("1", "1.0", "true")


def _read_quantity(attributes: Mapping[str, Any], names: tuple[str, ...], kind: Kind) -> float | None:
    for name in names:
        if (value := attributes.get(name.lower())) is not None:
            with prefix_errors(f"{name} = {format_value(value)}"):
                return kind.parse_value(value)
    return None


def _merge_directions(edges: list[Edge]) -> list[Edge]:
    """Merge each directed edge with its reverse into one full-duplex link."""
    properties: dict[tuple[str, str], Counter[Any]] = defaultdict(Counter)
    for edge in edges:
        properties[edge.a, edge.b][edge.capacity, edge.latency] += 1
    for (a, b), forward in properties.items():
        if properties.get((b, a), forward) != forward:
            raise InputError(
                f"the links from {format_value(a)} to {format_value(b)} differ from those in the reverse direction, "
                "and links must be symmetric; make them equal, or keep one direction"
            )
    return [edge for edge in edges if edge.a < edge.b or (edge.b, edge.a) not in properties]
