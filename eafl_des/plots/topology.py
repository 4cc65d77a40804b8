"""The backhaul, with the load that a run put on each link."""

from typing import Unpack

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError
from eafl_des.model.timeline import Activity
from eafl_des.plots.figures import PALETTE, Canvas, Style, truncate_label
from eafl_des.plots.options import FigureOptions
from eafl_des.results import timeline
from eafl_des.results.formatting import format_count, format_megabits, format_number
from eafl_des.results.run import Results
from eafl_des.scenario.topology import Topology

MAX_LABELED_LEAF_COUNT = 40
_LABEL_BOX: Style = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1}


@check_argument_types
def plot_topology(run: Results, **options: Unpack[FigureOptions]) -> Figure:
    """Plot the tree of routes from the server, with each link's width proportional to the bits that it carried.

    Unused links between the tree's nodes are dotted. `options` are described in `FigureOptions`.
    Raises InputError if the run has no network or no timeline.
    """
    if not (network := run.scenario.topology):
        raise InputError("the run has no [network] to draw; add one to the scenario")
    loads, tree = _compute_link_loads(run, network), _build_route_tree(network)
    x = nx.shortest_path_length(tree, network.server)
    y = {leaf: float(index) for index, leaf in enumerate(node for node in tree if not tree.out_degree(node))}
    leaf_count, depth = len(y), max(x.values())
    for node in nx.dfs_postorder_nodes(tree, network.server):
        y.setdefault(node, float(np.mean([y[child] for child in tree[node]] or [0])))

    canvas = Canvas(options, min(4 + 2 * depth, 18))
    [[axes]] = canvas.create_panels(min(canvas.width / 4 + 0.55 * leaf_count + 0.5, 2 * canvas.width, 16))
    has_labels = leaf_count <= min(MAX_LABELED_LEAF_COUNT, 4 * canvas.width) and depth <= 1.4 * canvas.width
    text_style: Style = {"fontsize": 6 if canvas.is_narrow else 7, "ha": "center", "bbox": _LABEL_BOX}
    for link, bits in zip(network.links, loads):
        if link.a not in tree or link.b not in tree:
            continue
        link_x, link_y = (x[link.a], x[link.b]), (y[link.a], y[link.b])
        if not (tree.has_edge(link.a, link.b) or tree.has_edge(link.b, link.a)):
            axes.plot(link_x, link_y, ":", color="#BBBBBB", linewidth=0.7, zorder=0)
            continue
        axes.plot(link_x, link_y, color=PALETTE[5], linewidth=0.8 + 9 * bits / (loads.max() or 1), zorder=1)
        if has_labels:
            label = f"{format_megabits(bits)}\n{format_number(link.capacity / 1e6, 3)} Mb/s"
            axes.text(np.mean(link_x), np.mean(link_y), label, va="center", **text_style)
    client_counts = dict.fromkeys(tree, 0)
    for route, count in zip(network.routes, np.bincount(network.client_routes).tolist()):
        client_counts[route.access_point] += count
    for node in tree:
        is_server = node == network.server
        axes.plot(
            x[node], y[node], "s" if is_server else "o", color=PALETTE[is_server], markersize=min(canvas.width, 8)
        )
        if has_labels or is_server:
            lines = [truncate_label(canvas.get_label(node)), *["(server)"] * is_server]
            lines += [format_count(client_counts[node], "client")] * bool(client_counts[node])
            style = text_style | {"textcoords": "offset points", "va": "bottom"}
            axes.annotate("\n".join(lines), (x[node], y[node]), (0, 7), **style)
    axes.margins(0.08, 0.5 / leaf_count + 0.03)
    axes.set_axis_off()
    title = "Load of each link (both directions)" + " and its capacity" * has_labels
    notes = [] if has_labels else [f"The widest link carried {format_megabits(loads.max(initial=0))}."]
    return canvas.finalize_figure(title=title, notes=notes)


def _compute_link_loads(run: Results, network: Topology) -> Array:
    """Return the bits that each link carried in both directions."""
    rows = timeline.to_block(run.timeline)
    is_transfer = np.isin(rows.activity, (Activity.OFFLOAD, Activity.DOWNLOAD, Activity.UPLOAD))
    is_transfer &= run.scenario.actors.is_client[rows.actor]
    route_loads = np.bincount(
        network.client_routes[rows.actor[is_transfer]], rows.bits[is_transfer], len(network.routes)
    )
    loads = np.zeros(len(network.links))
    for route, bits in zip(network.routes, route_loads):
        loads[list(route.links)] += bits
    return loads


def _build_route_tree(network: Topology) -> nx.DiGraph:
    graph = nx.Graph()
    graph.add_node(network.server)
    for route in network.routes:
        graph.add_edges_from((network.links[index].a, network.links[index].b) for index in route.links)
    return nx.dfs_tree(graph, network.server)
