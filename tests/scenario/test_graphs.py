"""Topology files: attributes, estimated positions and the placement of clients."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import eafl_des
from tests.support import load_with

SECONDS_PER_DEGREE = 6.371e6 * np.pi / 180 / 2e8
ZOO_GML = """graph [
  node [ id 0 label "West" Longitude 170 Latitude 0 Internal 1 ]
  node [ id 1 label "East" Longitude -170.0 Latitude 0 Internal 1 ]
  node [ id 2 label "None" hyperedge 1 Internal 1 ]
  node [ id 3 label "Peer" Internal 0 ]
  edge [ source 0 target 2 LinkSpeedRaw 1e6 ]
  edge [ source 0 target 2 LinkSpeedRaw 2000000.0 ]
  edge [ source 2 target 1 ]
  edge [ source 1 target 3 latency 1e-3 ]
]"""


def load_network(name, text, server, **keys):
    Path(name).write_text(text, "utf-8")
    return load_with({"network": {"file": name, "server": server, "default_capacity": 1e9}}, **keys)


def load_graph(graph, server, **keys):
    return load_network("n.graphml", "\n".join(nx.generate_graphml(graph)), server, **keys)


def test_a_junction_lies_between_its_neighbors_across_the_date_line():
    links = load_network("n.gml", ZOO_GML, "West").topology.links
    assert [(link.a, link.b, link.capacity, link.latency) for link in links] == [
        ("East", "None", 1e9, pytest.approx(10 * SECONDS_PER_DEGREE)),
        ("East", "Peer", 1e9, 1e-3),
        ("None", "West", 3e6, pytest.approx(10 * SECONDS_PER_DEGREE)),
    ]


def test_clients_are_not_drawn_onto_junctions_or_external_nodes():
    scenario = load_network("n.gml", ZOO_GML, "West")
    assert [route.access_point for route in scenario.topology.routes] == ["East"]
    assert load_with(scenario, clients__access_point=3).topology.routes[0].access_point == "Peer"


def test_the_summary_counts_links_with_default_or_estimated_values():
    summary = eafl_des.simulate(load_network("n.gml", ZOO_GML, "West", training__rounds=1, scheme="fl")).summary
    assert summary["notes"] == [
        "Of the 4 links in network.file, 2 took network.default_capacity; "
        "3 took a latency from estimated node positions."
    ]


def test_the_default_latency_is_the_minimum_of_an_estimate():
    links = load_network("n.gml", ZOO_GML, "West", network__default_latency=1).topology.links
    assert [link.latency for link in links] == [1, 1e-3, 1]


@pytest.mark.parametrize("seed", range(10))
def test_no_route_is_faster_than_light_in_fiber(seed):
    rng, graph = np.random.default_rng(seed), nx.connected_watts_strogatz_graph(20, 4, 0.4, seed=seed)
    points = rng.uniform([-180, -80], [180, 80], (12, 2))
    for node, (longitude, latitude) in enumerate(points.tolist()):
        graph.nodes[node].update(Longitude=longitude, Latitude=latitude)
    topology = load_graph(graph, "0", clients__access_point=list(range(12))).topology
    x, y = np.radians(points).T
    angles = np.arccos(np.clip(np.sin(y[0]) * np.sin(y) + np.cos(y[0]) * np.cos(y) * np.cos(x - x[0]), -1, 1))
    latencies = np.array([topology.routes[index].latency for index in topology.client_routes])
    assert (latencies >= np.degrees(angles) * SECONDS_PER_DEGREE - 1e-9).all()


@pytest.mark.parametrize("longitude", range(1, 12))
def test_a_direct_link_is_preferred_to_a_node_estimated_to_lie_on_it(longitude):
    graph = nx.cycle_graph(["a", "b", "exchange"])
    graph.nodes["a"].update(latitude="0", longitude="0")
    graph.nodes["b"].update(latitude="0", longitude=str(longitude))
    [route] = load_graph(graph, "a", clients__access_point="b").topology.routes
    assert (len(route.links), route.latency) == (1, pytest.approx(longitude * SECONDS_PER_DEGREE))


def test_key_defaults_apply_to_nodes_and_edges():
    text = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
    <key id="y" for="node" attr.name="Latitude" attr.type="double"><default>0</default></key>
    <key id="x" for="all" attr.name="Longitude" attr.type="double"><default>2</default></key>
    <key id="c" attr.name="capacity" attr.type="string"><default>7 Mb/s</default></key>
    <graph><node id="a"/><node id="b"><data key="x">5</data></node><edge source="a" target="b"/></graph></graphml>"""
    [link] = load_network("n.graphml", text, "a").topology.links
    assert (link.capacity, link.latency) == (7e6, pytest.approx(3 * SECONDS_PER_DEGREE))


@pytest.mark.parametrize("latitude", ["51,9", "north", 151.0])
def test_an_invalid_coordinate_is_rejected(latitude):
    graph = nx.path_graph(2)
    graph.nodes[1].update(Latitude=latitude, Longitude=0)
    with pytest.raises(eafl_des.InputError, match="the node '1': Latitude = "):
        load_graph(graph, "0")
