"""Reads back what a matplotlib figure contains."""

import numpy as np
from matplotlib.text import Text


def list_visible_texts(figure):
    """Return the non-empty texts that are drawn, without the tick labels outside the axis limits."""
    figure.draw_without_rendering()
    hidden = set()
    for axes in figure.axes:
        if not axes.get_visible():
            hidden |= set(axes.findobj(Text))
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = axis.get_major_ticks()
            drawn = [tick.label1 for tick in ticks if low <= tick.get_loc() <= high and axes.axison]
            hidden |= set(axis.findobj(Text)) - {*drawn, axis.label}
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text() and text not in hidden]


def list_strings(figure):
    return [text.get_text() for text in list_visible_texts(figure)]


def list_drawn_bars(axes, label):
    """Return (lane label, left, right) for each bar with this legend label."""
    ticks, names = axes.get_yticks(), [text.get_text() for text in axes.get_yticklabels()]
    paths = [patch.get_path().vertices for patch in axes.patches if patch.get_gid() == label]
    outlines = np.concatenate(paths).reshape(-1, 5, 2)[:, :4] if paths else []
    return sorted(
        (names[abs(ticks - outline[:, 1].mean()).argmin()], round(outline[0, 0], 6), round(outline[1, 0], 6))
        for outline in outlines
    )
