"""The options that every plot function accepts."""

from collections.abc import Mapping
from typing import TypedDict

from matplotlib.axes import Axes

from eafl_des.plots.settings import FigureSize


class FigureOptions(TypedDict, total=False, closed=True):
    """Keyword arguments of every plot function. A value of None selects the default."""

    size: FigureSize | None  # "column", "page", "8.9x6cm", or a width or (width, height) in inches
    title: str | None  # "" omits the title
    xlabel: str | None
    ylabel: str | None
    labels: Mapping[str, str] | None  # replacements for legend entries, lane names, axis labels and panel titles
    ax: Axes | None  # the axes to draw into; a figure with several panels subdivides their area
