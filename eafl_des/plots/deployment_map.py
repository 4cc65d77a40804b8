"""A map of the servers, their ranges, the clients, and who offloads."""

from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import Array, divide_safely, make_sort_keys
from eafl_des.model.errors import InputError
from eafl_des.plots.figures import PALETTE, Canvas, truncate_label
from eafl_des.plots.options import FigureOptions
from eafl_des.results.run import Results
from eafl_des.scenario.deployment import Mobility
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.sites import NO_SERVER, Sites

MAX_LABELED_SERVER_COUNT = 12
_RANGE_STYLE: dict[str, Any] = {"facecolor": PALETTE[5] + "18", "edgecolor": PALETTE[5], "linewidth": 0.5}


def has_map(scenario: Scenario) -> bool:
    """Return whether the scenario has positions to draw."""
    return scenario.clients.x is not None or bool(scenario.deployment and scenario.deployment.mobility)


@check_argument_types
def plot_map(run: Results, **options: Unpack[FigureOptions]) -> Figure:
    """Plot the servers, their ranges and the clients, in m, with each client colored by the share that it offloaded.

    A vehicle is drawn with its track, where it first offloaded or else where it starts.
    `options` are described in `FigureOptions`. Raises InputError if the scenario has no positions.
    """
    if not has_map(scenario := run.scenario):
        raise InputError("the run has no positions to draw; add [cell], clients.x and clients.y, or [[servers]]")
    sites, deployment = Sites.from_settings(scenario.settings, scenario.inputs), scenario.deployment
    assert sites.positions is not None
    canvas = Canvas(options, 7.5)
    if deployment and deployment.mobility:
        lines, points = _locate_vehicles(run, deployment.mobility)
        line_label, servers = "track", deployment.first_servers
    else:
        points, line_label = np.column_stack([run.clients["x_m"], run.clients["y_m"]]), "client's server"
        servers = deployment.first_servers if deployment else np.zeros(len(points), int)
        lines = list(np.stack([points, sites.positions[servers]], axis=1)[servers != NO_SERVER])
    ranges = np.nan_to_num(sites.ranges, posinf=0)[:, None]
    width, height = np.ptp(np.vstack([points, sites.positions - ranges, sites.positions + ranges]), axis=0) + 1
    [[axes]] = canvas.create_panels(canvas.width * float(np.clip(0.75 * height / width, 0.25, 0.9)) + 1.2)

    entries: dict[str, Any] = {"server": _draw_servers(axes, sites, canvas)}
    if ranges.any():
        entries["range"] = Patch(**_RANGE_STYLE)
    entries[line_label] = axes.add_collection(LineCollection(lines, colors="#BBBBBB", linewidths=0.4, zorder=1))
    shares = divide_safely(run.clients["offloaded_bits"].to_numpy(), run.clients["data_bits"].to_numpy())
    size, is_unreached = float(np.clip(800 * canvas.width / len(points), 3, 30)), servers == NO_SERVER
    for label, is_visible, style in (
        (
            "client that offloaded",
            shares > 0,
            {"c": 100 * shares[shares > 0], "cmap": "viridis_r", "vmin": 0, "vmax": 100},
        ),
        ("client that did not", (shares == 0) & ~is_unreached, {"facecolors": "white", "edgecolors": "#555555"}),
        ("out of range", is_unreached, {"color": PALETTE[3], "marker": "x"}),
    ):
        if is_visible.any():
            entries[label] = axes.scatter(*points[is_visible].T, s=size, linewidths=0.6, zorder=3, **style)
    if shares.any():
        axes.figure.colorbar(entries["client that offloaded"], ax=axes, label="data offloaded (%)", shrink=0.8)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="east (m)" if sites.origin else "x (m)", ylabel="north (m)" if sites.origin else "y (m)")
    return canvas.finalize_figure(title="Servers and clients", legend=entries)


def _draw_servers(axes: Axes, sites: Sites, canvas: Canvas) -> Any:
    assert sites.positions is not None
    circles = [Circle(point, radius) for point, radius in zip(sites.positions, sites.ranges) if radius < np.inf]
    axes.add_collection(PatchCollection(circles, zorder=0, **_RANGE_STYLE))
    is_labeled = len(sites.servers) <= MAX_LABELED_SERVER_COUNT
    for server_id, point in zip(sites.ids, sites.positions) if is_labeled else ():
        label = truncate_label(canvas.get_label(server_id))
        axes.annotate(label, point, (0, 7), textcoords="offset points", ha="center", fontsize=8, zorder=5)
    x, y = sites.positions.T
    return axes.scatter(x, y, s=50 if is_labeled else 2 * canvas.width, c="black", marker="^", zorder=4)


def _locate_vehicles(run: Results, mobility: Mobility) -> tuple[list[Array], Array]:
    """Return each client's track, and the point on it at which to draw the client."""
    tracks, times = mobility.coverage.tracks, np.zeros(len(run.clients))
    if run.kept_timeline is not None:
        offloads = run.timeline[run.timeline["activity"] == "offload"]
        times = offloads.groupby("actor")["start_s"].min().reindex(run.scenario.ids).fillna(0).to_numpy()
    points = np.column_stack([tracks.x, tracks.y])
    rows = make_sort_keys(tracks.id_indices, tracks.end).searchsorted(make_sort_keys(mobility.vehicle_indices, times))
    by_vehicle = np.split(points, np.flatnonzero(np.diff(tracks.id_indices)) + 1)
    return [by_vehicle[index] for index in mobility.vehicle_indices], points[np.minimum(rows, len(points) - 1)]
