"""The error of a user's formula over the grid of a study."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from eafl_des.plots.figures import Canvas, estimate_text_width, truncate_label
from eafl_des.plots.options import FigureOptions

_VERDICT_MARKS = {"passed": "✓", "failed": "✗", "inconclusive": "?"}
_ERROR_NAMES = {"bias": "bias", "worst": "error of the worst draw"}


def plot_formula_map(
    table: pd.DataFrame, keys: list[str], tolerance: float, **options: Unpack[FigureOptions]
) -> Figure:
    """Plot a panel for each quantity, with a column for each value of the first key and a row for the other labels."""
    column_key, *row_keys = [*keys, "scheme"]
    if len(row_keys) > 1 and table["scheme"].nunique() == 1:
        row_keys.remove("scheme")
    columns, column_labels = pd.factorize(table[column_key].map(str))
    rows, row_labels = pd.factorize(np.array([", ".join(map(str, row)) for row in table[row_keys].to_numpy(object)]))
    quantities = table["quantity"].unique()
    canvas = Canvas(options, min(3.5 + 1.1 * len(column_labels), 16))
    panel_height = min(1.1 + 0.4 * len(row_labels), 12)
    panels = canvas.create_panels(0.6 + panel_height * len(quantities), len(quantities))[:, 0]
    errors, threshold = 100 * table["error"].to_numpy(float), max(100 * tolerance, 1e-9)
    limit = max(np.nanmax(np.abs(errors)), 10 * threshold)
    norm = SymLogNorm(threshold, 0.3, -limit, limit)  # errors within the tolerance remain pale
    cell_width = (canvas.width - 2) / len(column_labels)
    for axes, quantity in zip(panels, quantities):
        indices = np.flatnonzero(table["quantity"] == quantity)
        image = np.full((len(row_labels), len(column_labels)), np.nan)
        image[rows[indices], columns[indices]] = errors[indices]
        mesh = axes.imshow(image, cmap="RdBu_r", norm=norm, aspect="auto")
        for index in indices.tolist() if len(row_labels) <= 60 else ():
            error, mark = errors[index], _VERDICT_MARKS[table["verdict"].iloc[index]]
            text = "no data" if np.isnan(error) else f"{error:+.3g}% {mark}" if abs(error) >= 0.005 else f"0% {mark}"
            axes.text(
                columns[index],
                rows[index],
                text if estimate_text_width(text, canvas.font_size - 1) < cell_width else mark,
                color="white" if abs(norm(np.nan_to_num(error)) - 0.5) > 0.3 else "black",
                fontsize=canvas.font_size - 1,
                ha="center",
                va="center",
            )
        axes.set_xticks(range(len(column_labels)), [truncate_label(label) for label in column_labels])
        axes.set_yticks(range(len(row_labels)), [truncate_label(label) for label in row_labels])
        axes.set(title=quantity, xlabel=column_key, ylabel=", ".join(row_keys))
        ticks = [-limit, -threshold, threshold, limit]
        colorbar = axes.figure.colorbar(mesh, ax=axes, ticks=ticks, format="%+.3g%%", aspect=8 * panel_height)
        colorbar.minorticks_off()
        colorbar.ax.tick_params(labelsize=canvas.font_size - 1)
    judges = table["judge"].dropna().unique()
    measures = _ERROR_NAMES[judges[0]] if len(judges) == 1 else "bias where runs are random, else worst error"
    marks = ", ".join(f"{mark} {verdict}" for verdict, mark in _VERDICT_MARKS.items())
    return canvas.finalize_figure(notes=[f"Relative {measures}, against ±{100 * tolerance:g}%: {marks}."])
