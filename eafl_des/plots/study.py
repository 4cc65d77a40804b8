"""Plots of a study's summary: quantities over its grid, and time against data coverage."""

from collections.abc import Mapping
from math import ceil
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from matplotlib.typing import LineStyleType

from eafl_des.model.arrays import Array
from eafl_des.plots.figures import (
    Canvas,
    Style,
    estimate_text_width,
    get_series_style,
    make_number_formatter,
    truncate_label,
    wrap_text,
)
from eafl_des.plots.options import FigureOptions
from eafl_des.results.formatting import format_count

MAX_PANEL_COUNT = 12
_MAX_LABEL_COUNT = 12
_LABEL_MERGE_DISTANCE = 0.045  # as a fraction of the axes: about the height of a label
_LINE_STYLES: tuple[LineStyleType, ...] = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1)))
_METHOD_NOTE = "lines: formula; markers: simulation"
_COVERAGE = "data_coverage"


class _PanelGrid:
    """One panel per combination of the grid's keys after the first. A panel is a stack of axes."""

    def __init__(self, summary: pd.DataFrame, keys: list[str], heights: list[float], options: FigureOptions) -> None:
        groups = list(summary.groupby(keys[1:], sort=False)) if keys[1:] else [((), summary)]
        count = min(len(groups), MAX_PANEL_COUNT)
        self.canvas = canvas = Canvas(options, 2 + 3.6 * max(min(count, 3), 1.4))
        self.column_count = 1 if canvas.is_narrow else min(count, 3)
        self.panel_width, row_count = canvas.width / self.column_count, ceil(count / self.column_count)
        height = 1.2 + min(0.55 * self.panel_width + 0.2, 3.2) * sum(heights) * row_count
        grid = canvas.create_panels(
            height, row_count * len(heights), self.column_count, height_ratios=heights * row_count
        )
        stacks = grid.reshape(row_count, len(heights), -1).transpose(0, 2, 1).reshape(-1, len(heights))
        for axes in stacks[count:].flat:
            axes.set_visible(False)
        self.panels: list[tuple[Array, pd.DataFrame]] = []
        for stack, (values, rows) in zip(stacks, groups[:count]):
            title = ", ".join(f"{key} = {value}" for key, value in zip(keys[1:], values))
            stack[0].set_title(wrap_text(canvas.get_label(title), self.panel_width - 0.5, canvas.font_size))
            for axes, first_axes in zip(stack, stacks[0]):
                axes.sharey(first_axes)
            self.panels.append((stack, rows))
        self.notes = [f"The first {count} of {len(groups)} panels are drawn."] * (len(groups) > count)

    def annotate_y_axis(self, level: int, label: str) -> None:
        """Label the axes at this level of each stack, after everything is drawn."""
        for index, (stack, _) in enumerate(self.panels):
            axes, is_leftmost = stack[level], index % self.column_count == 0
            text = wrap_text(self.canvas.get_label(label), max(axes.bbox.height / axes.figure.dpi, 1.2), 9)
            axes.set_ylabel(text * is_leftmost)
            axes.tick_params(labelleft=is_leftmost)
            axes.yaxis.set_major_formatter(make_number_formatter())
        axes.set_ylim(bottom=0)


def plot_study(
    summary: pd.DataFrame,
    keys: list[str],
    positions: list[float] | None,
    statistic: str,
    axis_labels: Mapping[str, str] = frozendict(total_time_s="total time (s)"),
    **options: Unpack[FigureOptions],
) -> Figure:
    """Plot the "mean" or "median" of the quantities in `axis_labels` over `keys[0]`, one below the other.

    `positions` has the x coordinate of each row of `summary`, or is None if the first key is not numeric.
    """
    labels = summary[keys[0] if keys else "scheme"].astype(str)
    summary = summary.assign(
        x=positions or pd.factorize(labels)[0], label=labels, trades_data=summary.get("trades_data", False)
    )
    grid, legend = _PanelGrid(summary, keys, [1, 0.45][: len(axis_labels)], options), {}
    for stack, rows in grid.panels:
        for series_index, (scheme, cells) in enumerate(rows.groupby("scheme", sort=False)):
            cells = cells.sort_values("x")
            for axes, column in zip(stack, axis_labels):
                legend[scheme] = _draw_series(axes, cells, column, statistic, series_index)
            _annotate_unfinished(stack[0], cells, series_index, series_index if keys else 0)
        for axes in stack[:-1]:
            axes.sharex(stack[-1])
            axes.tick_params(labelbottom=False)
        _annotate_x_axis(stack[-1], rows.drop_duplicates("x"), bool(positions), grid)
        stack[-1].set_xlabel(keys[0] if keys else "")
    for level, (column, label) in enumerate(axis_labels.items()):
        grid.annotate_y_axis(level, label if level else f"{statistic} {label}")
        if column == _COVERAGE:
            axes = grid.panels[0][0][level]
            axes.set_ylim(0, 1.1)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    title_parts = [f"{format_count(summary['draws'].iloc[0], 'draw')} per point"]
    # A series with a single formula point draws it as a marker, which would contradict the note.
    formula_counts = summary[summary["evaluate"] == "formula"].groupby([*keys[1:], "scheme"]).size()
    title_parts += [_METHOD_NOTE] * (summary["evaluate"].nunique() > 1 and bool((formula_counts > 1).all()))
    title_parts += ["95% intervals"] * (statistic == "mean")
    notes = ["Hollow points cover less data, so a lower value is no gain."] * bool(summary["trades_data"].any())
    if (summary["completed"] < summary["draws"]).any():
        notes.append(f"Fractions count the draws that completed; an unknown {statistic} is not drawn.")
    return grid.canvas.finalize_figure(legend, "; ".join(title_parts), notes + grid.notes)


def _annotate_x_axis(axes: Axes, ticks: pd.DataFrame, is_numeric: bool, grid: _PanelGrid) -> None:
    axes.update_datalim([(x, 0) for x in ticks["x"]], updatey=False)  # also points whose value is unknown
    axes.autoscale_view(scaley=False)
    if not is_numeric:
        axes.set_xlim(ticks["x"].min() - 0.5, ticks["x"].max() + 0.5)
    if len(ticks) <= _MAX_LABEL_COUNT or not is_numeric:
        labels = [truncate_label(grid.canvas.get_label(label)) for label in ticks["label"]]
        label_width = estimate_text_width(max(labels, key=len), grid.canvas.font_size)
        smallest_gap = np.diff(np.sort(ticks["x"])).min(initial=np.ptp(axes.get_xlim())) / np.ptp(axes.get_xlim())
        has_overlap = label_width > smallest_gap * (grid.panel_width - 0.7)
        rotation: Style = {"rotation": 35, "ha": "right"} if has_overlap else {}
        axes.set_xticks(ticks["x"], labels, parse_math=False, **rotation)


def _draw_series(axes: Axes, cells: pd.DataFrame, column: str, statistic: str, series_index: int) -> Line2D:
    """Draw one scheme, and return its legend handle."""
    color, marker = get_series_style(series_index).values()
    line_style, has_line, has_markers = _LINE_STYLES[series_index % len(_LINE_STYLES)], False, False
    for method, rows in cells.groupby("evaluate"):
        x, is_hollow = rows["x"], rows["trades_data"]
        y, low, high = (rows[f"{column}_{name}"] for name in (statistic, "low", "high"))
        if is_line := method == "formula" and len(rows) > 1:
            axes.plot(x, y.mask(is_hollow), color=color, linestyle=line_style, marker="." * bool(is_hollow.any()))
            if is_hollow.any():
                axes.plot(x, y, color=color, linestyle=":", linewidth=0.8)
            if statistic == "mean":
                axes.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
        for mask, fill in ((~is_hollow & (not is_line), color), (is_hollow, "white")):
            if mask.any():
                errors = ((y - low)[mask], (high - y)[mask]) if statistic == "mean" else None
                axes.errorbar(x[mask], y[mask], errors, fmt=marker, color=color, mfc=fill, markersize=5, capsize=2)
        has_line, has_markers = has_line or is_line, has_markers or not is_line or is_hollow.any()
    return Line2D([], [], color=color, linestyle=line_style if has_line else "", marker=marker * bool(has_markers))


def _annotate_unfinished(axes: Axes, cells: pd.DataFrame, series_index: int, line_index: int) -> None:
    """Write the counts at the top of the axes, where they cannot be mistaken for a low value."""
    style: Style = {"color": get_series_style(series_index)["color"], "fontsize": 7, "ha": "center", "va": "top"}
    for x, completed_count, count in cells[["x", "completed", "draws"]].itertuples(index=False):
        if completed_count < count:
            coordinates = axes.get_xaxis_transform()
            axes.annotate(
                f"{completed_count}/{count}", (x, 1), (0, -8 * line_index), coordinates, "offset points", **style
            )
            axes.set_ymargin(0.25)


def plot_pareto_front(
    summary: pd.DataFrame, keys: list[str], column: str, axis_label: str, **options: Unpack[FigureOptions]
) -> Figure:
    """Plot the mean of `column` against the mean data coverage, and connect the rows whose `pareto` is true."""
    summary = summary.drop_duplicates([*keys, "scheme"], keep="last")  # one evaluation method for each point
    grid, legend = _PanelGrid(summary, keys, [1.15], options), {}
    x_name, y_name = f"{_COVERAGE}_mean", f"{column}_mean"
    right, top = min(1.15 * summary[x_name].fillna(0).max() or 1, 1.05), 1.05 * summary[y_name].max()
    for [axes], rows in grid.panels:
        for series_index, (scheme, cells) in enumerate(rows.groupby("scheme", sort=False)):
            x, y, style = cells[x_name], cells[y_name], get_series_style(series_index)
            errors = cells[f"{column}_high"] - y, cells[f"{_COVERAGE}_high"] - x
            legend[scheme] = axes.errorbar(x, y, *errors, **style, linestyle="", markersize=5, capsize=2).lines[0]
        front = rows[rows["pareto"]].sort_values(x_name)
        # The steps enclose the region that the front dominates, from the left edge to the top.
        x_steps, y_steps = np.r_[0, front[x_name], front[x_name].max()], np.r_[front[y_name].min(), front[y_name], top]
        [front_line] = axes.plot(x_steps, y_steps, color="0.6", drawstyle="steps-pre", linewidth=1, zorder=1)
        axes.set(xlabel="data coverage", xlim=(0, right))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if right > 0.2 else None))
    grid.annotate_y_axis(0, f"mean {axis_label}")
    for [axes], rows in grid.panels if keys else ():  # now that the limits of the axes are final
        _annotate_points(axes, rows if len(rows) <= _MAX_LABEL_COUNT else rows[rows["pareto"]], keys[0], x_name, y_name)
    notes = [f"Points are labeled with {key}." for key in keys[:1]]
    if omitted_count := int(summary[y_name].isna().sum()):
        notes.append(f"Not drawn, because draws did not finish: {format_count(omitted_count, 'point')}.")
    title = f"{format_count(summary['draws'].iloc[0], 'draw')} per point; 95% intervals; lower right is better"
    return grid.canvas.finalize_figure(legend | {"Pareto front": front_line}, title, notes + grid.notes)


def _annotate_points(axes: Axes, rows: pd.DataFrame, key: str, x_name: str, y_name: str) -> None:
    """Label the points with their values of `key`. Points that nearly coincide share one label."""
    points = rows[[key, x_name, y_name]].dropna()
    tolerances = _LABEL_MERGE_DISTANCE * np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    labels_by_point: dict[tuple[float, float], list[str]] = {}
    for label, x, y in points[:: ceil(len(points) / _MAX_LABEL_COUNT) or 1].itertuples(index=False):
        neighbors = (point for point in labels_by_point if (np.abs(np.subtract(point, (x, y))) < tolerances).all())
        labels_by_point.setdefault(next(neighbors, (x, y)), []).append(truncate_label(str(label)))
    for point, labels in labels_by_point.items():
        text = ", ".join(dict.fromkeys(labels))
        axes.annotate(text, point, (-4, 4), textcoords="offset points", ha="right", fontsize=7, in_layout=False)
