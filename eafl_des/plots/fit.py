"""Past trainings, and the convergence bound (20) fitted to them."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from eafl_des.model.formulas import compute_round_bound
from eafl_des.plots.figures import Canvas, get_series_style
from eafl_des.plots.options import FigureOptions


def plot_fit(history: pd.DataFrame, alpha: float, beta: float, **options: Unpack[FigureOptions]) -> Figure:
    """Plot the rounds in `history` against 1/loss, with the bound that `alpha` and `beta` give as lines."""
    canvas, legend = Canvas(options, 7), {}
    [[axes]] = canvas.create_panels(1 + canvas.width / 2)
    for index, (epochs, rows) in enumerate(history.groupby("epochs")):
        style = get_series_style(index)
        [legend[f"τ = {epochs:g}"]] = axes.plot(1 / rows["loss"], rows["rounds"], linestyle="", markersize=4, **style)
        x = np.array([0, 1 / rows["loss"].min()])
        for client_count in {rows["clients"].min(), rows["clients"].max()}:
            axes.plot(x, x * compute_round_bound(client_count, epochs, alpha, beta), color=style["color"], linewidth=1)
    axes.set(xlabel="1 / loss", ylabel="rounds", xlim=(0, None), ylim=(0, None))
    title = f"Convergence bound with α = {alpha:.3g} and β = {beta:.3g}"
    return canvas.finalize_figure(legend, title, ["Lines: the smallest and the largest client count."])
