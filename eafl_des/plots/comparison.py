"""Runs under the same conditions on one time axis."""

from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.plots.figures import Canvas, get_series_style, make_number_formatter
from eafl_des.plots.options import FigureOptions
from eafl_des.results.comparison import Comparison
from eafl_des.results.run import MAX_WINDOW_COUNT


@check_argument_types
def plot_comparison(comparison: Comparison, **options: Unpack[FigureOptions]) -> Figure:
    """Plot each run's finished rounds, lost updates, clients' energy and data coverage over simulated time.

    A fifth panel shows the number of clients online if it varies. `options` are described in `FigureOptions`.
    """
    scenario = next(iter(comparison.runs.values())).scenario
    end_time = max(run.summary["total_time_s"] for run in comparison.runs.values()) or 1.0
    windows = (
        scenario.availability.list_windows(np.arange(len(scenario.ids)), end_time, MAX_WINDOW_COUNT)
        if scenario.availability.sources
        else None
    )
    canvas, panel_count, legend = Canvas(options, 9), 4 + bool(windows), {}
    panels = canvas.create_panels(0.8 + panel_count * (0.9 if canvas.is_narrow else 1.6), panel_count, sharex=True)[
        :, 0
    ]
    for index, (name, run) in enumerate(comparison.runs.items()):
        rounds, status = run.rounds, run.summary["status"]
        times = np.append(0, rounds["end_s"])
        series = {
            "rounds finished": np.arange(len(times)),
            "updates lost": np.append(0, (rounds["dropped"] + rounds["late"]).cumsum()),
            "clients' energy\nin rounds (J)": np.append(0, rounds["energy_j"].cumsum()),
            "data coverage": np.append(rounds["data_coverage"][:1].sum(), rounds["data_coverage"]),
        }
        for axes, (label, values) in zip(panels, series.items()):
            steps = "steps-pre" if label == "data coverage" else "steps-post"
            [line] = axes.plot(
                times, values, drawstyle=steps, markevery=[-1], markersize=4, linewidth=1.1, **get_series_style(index)
            )
            axes.set_ylabel(label)
        legend[name if status == "completed" else f"{canvas.get_label(name)} ({status})"] = line
    if windows:
        times = np.linspace(0, end_time, 2000)
        started, ended = (np.searchsorted(np.sort(edges), times, "right") for edges in windows[1:])
        panels[-1].fill_between(times, started - ended, color="#BBBBBB", step="post")
        panels[-1].set_ylabel("clients online")
    for axes in panels:
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)
        axes.locator_params("y", integer=axes is not panels[3], nbins=4)
        axes.yaxis.set_major_formatter(make_number_formatter())
    panels[-1].set(xlabel="time (s)", xlim=(0, 1.02 * end_time))
    panels[-1].locator_params("x", nbins=max(int(canvas.width), 3))
    panels[-1].xaxis.set_major_formatter(make_number_formatter())
    panels[0].figure.align_ylabels(panels)
    return canvas.finalize_figure(legend)
