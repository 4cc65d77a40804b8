"""A user's formula against the simulation, with one point per draw."""

from math import ceil
from typing import Unpack

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.plots.figures import PALETTE, Canvas
from eafl_des.plots.options import FigureOptions
from eafl_des.results.formula import FormulaCheck


@check_argument_types
def plot_parity(check: FormulaCheck, **options: Unpack[FigureOptions]) -> Figure:
    """Plot the formula's value against the simulated value for each quantity of `check`.

    A second panel has the relative errors, because a few percent are not visible beside the diagonal.
    `options` are described in `FigureOptions`.
    """
    canvas = Canvas(options, 1.2 + 4 * min(len(check.table), 3))
    column_count = 1 if canvas.is_narrow else min(len(check.table), 3)
    row_count = ceil(len(check.table) / column_count)
    height = 0.5 + min(0.9 * canvas.width / column_count, 5) * row_count
    panels = canvas.create_panels(height, 2 * row_count, column_count, height_ratios=[2, 1] * row_count)
    panel_pairs = list(zip(panels[::2].flat, panels[1::2].flat))
    for value_axes, error_axes in panel_pairs[len(check.table) :]:
        value_axes.set_visible(False)
        error_axes.set_visible(False)
    all_draws, tolerance = check.draws.assign(error=100 * check.errors), 100 * check.tolerance
    legend: dict[str, Artist] = {}
    for (value_axes, error_axes), (quantity, verdict) in zip(panel_pairs, check.table.iterrows()):
        error_axes.sharex(value_axes)
        draws = all_draws[all_draws["quantity"] == quantity]
        worst = draws[(draws["seed"] == verdict["worst_seed"]) & (draws["round"] == verdict["worst_round"])]
        for axes, column in ((value_axes, "formula"), (error_axes, "error")):
            legend["draw"] = axes.scatter(draws["simulated"], draws[column], 14, color=PALETTE[0], zorder=3)
            legend["worst draw"] = axes.scatter(worst["simulated"], worst[column], 90, "none", edgecolors=PALETTE[3])
        limits = [draws["simulated"].min(), draws["simulated"].max()]
        [legend["equality"]] = value_axes.plot(limits, limits, color="black", linewidth=0.8)
        error_axes.axhline(0, color="black", linewidth=0.8)
        legend[f"±{tolerance:g}%"] = error_axes.axhspan(-tolerance, tolerance, color="#DDDDDD", zorder=0)
        values = draws[["simulated", "formula"]].to_numpy()
        if values.min() > 0 and values.max() > 30 * values.min():
            value_axes.set(xscale="log", yscale="log")
        value_axes.set(ylabel="formula", title=f"{quantity}: {verdict['verdict']}, bias {verdict['bias']:+.2%}")
        error_axes.set(xlabel="simulated", ylabel="error (%)", ymargin=0.15)
    return canvas.finalize_figure(legend)
