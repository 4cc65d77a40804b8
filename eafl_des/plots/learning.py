"""Loss and accuracy against rounds and against simulated time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import pandas as pd
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.plots.figures import Canvas, get_series_style, make_number_formatter
from eafl_des.plots.options import FigureOptions
from eafl_des.results.learning import estimate_accuracy_curve

_MAX_PANEL_COUNT = 9
_TARGET_KEY = "learning.target_accuracy"


@check_argument_types
def plot_learning(
    trainings: Mapping[str, Any], target: float | None = None, **options: Unpack[FigureOptions]
) -> Figure:
    """Plot the training loss and the test accuracy of several trainings.

    `trainings` maps a name to a training or to its history. `target` is an accuracy to mark, from 0 to 1.
    `options` are described in `FigureOptions`.
    """
    canvas, legend = Canvas(options, 9), {}
    panels = canvas.create_panels(max(canvas.width * 2 / 3, 3.2), 2, 2, sharex="col", sharey="row")
    for index, (name, training) in enumerate(trainings.items()):
        history = getattr(training, "history", training)
        for row, y in zip(panels, ("loss", "accuracy")):
            for axes, x in zip(row, ("rounds", "time_s")):
                [legend[name]] = axes.plot(
                    history[x], history[y], markevery=max(len(history) // 8, 1), markersize=4, **get_series_style(index)
                )
    for axes, label in zip(panels[1], ("round", "simulated time (s)")):
        axes.set_xlabel(label)
        if target:
            legend[f"target, {target:.0%}"] = axes.axhline(target, color="grey", linestyle=":")
    panels[0, 0].set(ylabel="training loss", ylim=(0, None))
    panels[1, 0].set_ylabel("test accuracy")
    panels[1, 0].locator_params("x", integer=True)
    panels[1, 1].locator_params("x", nbins=2 if canvas.is_narrow else 5)
    panels[1, 1].xaxis.set_major_formatter(make_number_formatter())
    return canvas.finalize_figure(legend)


@check_argument_types
def plot_accuracy(
    histories: pd.DataFrame, target: float | None = None, keys: Sequence[str] = (), **options: Unpack[FigureOptions]
) -> Figure:
    """Plot each scheme's mean test accuracy against simulated time, with its 95% interval over the draws.

    `histories` has the columns `scheme`, `seed`, `time_s`, `accuracy` and `keys`. Each point of the grid of `keys` gets
    a panel. `target` is the accuracy at which the runs end.
    """
    points = list(histories.groupby(list(keys), sort=False, dropna=False)) if keys else [((), histories)]
    notes = ["Bands are 95% intervals of the mean."] * (histories["seed"].nunique() > 1)
    notes += ["A run that has reached the target keeps its last accuracy."] * bool(target or _TARGET_KEY in keys)
    notes += [f"Only the first {_MAX_PANEL_COUNT} grid points are shown."] * (len(points) > _MAX_PANEL_COUNT)
    canvas, legend, points = Canvas(options, 8), {}, points[:_MAX_PANEL_COUNT]
    column_count = min(len(points), 1 if canvas.is_narrow else 3)
    row_count = math.ceil(len(points) / column_count)
    panels = canvas.create_panels(1.8 + 2.8 * row_count, row_count, column_count, sharex=True, sharey=True)
    styles = {name: get_series_style(index) for index, name in enumerate(histories["scheme"].unique())}
    for axes, (values, point_histories) in zip(panels.flat, points):
        grid_target = dict(zip(keys, values)).get(_TARGET_KEY)
        point_target = grid_target if isinstance(grid_target, float) else target
        for name, scheme_histories in point_histories.groupby("scheme", sort=False):
            curve = estimate_accuracy_curve(scheme_histories, point_target)
            [legend[name]] = axes.plot(curve["time_s"], curve["mean"], markevery=0.1, markersize=4, **styles[name])
            axes.fill_between(
                curve["time_s"], curve["low"], curve["high"], color=styles[name]["color"], alpha=0.15, lw=0
            )
        if point_target:
            label = f"target, {100 * target:g}%" if target else "target"
            legend[label] = axes.axhline(point_target, color="grey", linestyle=":")
        axes.set(xscale="log", xlabel="simulated time (s)")
        axes.set_title(", ".join(f"{key} = {value}" for key, value in zip(keys, values)))
        axes.xaxis.set_major_formatter(make_number_formatter())
        axes.tick_params("x", labelbottom=True)
    for axes in panels.flat[len(points) :]:
        axes.set_visible(False)
    for axes in panels[:, 0]:
        axes.set_ylabel("test accuracy")
    return canvas.finalize_figure(legend, notes=notes)
