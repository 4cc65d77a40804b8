"""Finish times on random topologies, against SimGrid's. Needs Debian's python3-simgrid."""

import json
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np

import eafl_des

TOPOLOGY_COUNT, TOLERANCE = 50, 1e-6
SYSTEM_PYTHON = "/usr/bin/python3"  # the one that Debian's bindings are built for


def compute_relative_differences(seed):
    rng = np.random.default_rng(seed)
    graph = nx.connected_watts_strogatz_graph(int(rng.integers(5, 25)), 4, 0.4, seed=seed)
    for index, (_, _, link) in enumerate(graph.edges(data=True)):
        link.update(index=index, capacity=rng.uniform(2e6, 4e7), latency=rng.uniform(0, 0.5))
    client_count = int(rng.integers(5, 80))
    clients = {
        "data": rng.integers(1e6, 1e8, client_count),
        "uplink": rng.uniform(5e5, 1e7, client_count),
        "access_point": rng.integers(1, len(graph), client_count),
    }
    links = [
        {"a": a, "b": b, "capacity": link["capacity"], "latency": link["latency"]}
        for a, b, link in graph.edges(data=True)
    ]
    tables = {"scheme": "edge", "clients": clients, "training": {"rounds": 1}, "network": {"server": 0, "links": links}}
    end_times = eafl_des.simulate(tables).clients["offload_s"].to_numpy()

    flows = []
    for bits, radio, node in zip(*(column.tolist() for column in clients.values())):
        hops = [graph.edges[pair] for pair in nx.utils.pairwise(nx.shortest_path(graph, node, 0, weight="latency"))]
        flows.append(
            {
                "bits": bits,
                "radio": radio,
                "links": [hop["index"] for hop in hops],
                "latency": sum(hop["latency"] for hop in hops),
            }
        )
    request = json.dumps({"capacities": [link["capacity"] for link in links], "flows": flows})
    result = subprocess.run(
        [SYSTEM_PYTHON, Path(__file__).with_name("simgrid_flows.py")], input=request, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    return np.abs(end_times / json.loads(result.stdout) - 1)


if __name__ == "__main__":
    differences = np.concatenate([compute_relative_differences(seed) for seed in range(TOPOLOGY_COUNT)])
    maximum = differences.max()
    print(f"{len(differences):,} flows on {TOPOLOGY_COUNT} topologies differ from SimGrid by at most {maximum:.1e}")
    sys.exit(int(maximum > TOLERANCE))
