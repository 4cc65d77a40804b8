"""Layout and style of all static figures. Nothing here uses pyplot or changes matplotlib's global settings."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, cast, override

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter
from matplotlib.transforms import offset_copy

from eafl_des.model.arrays import Array
from eafl_des.model.errors import InputError, format_suggestion
from eafl_des.plots.options import FigureOptions
from eafl_des.plots.settings import parse_size
from eafl_des.results.formatting import format_number

# Okabe and Ito's colors, which remain distinguishable under color blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vP*X"
MIN_FONT_SIZE = 6  # points
_CHARACTER_WIDTH = 0.56 / 72  # inches per point of font size, on average
TRUETYPE_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # publishers reject the default, Type 3

type Style = dict[str, Any]


class TrueTypeFigure(Figure):
    """A figure whose `savefig` embeds TrueType fonts."""

    @override
    def savefig(self, fname: Any, **arguments: Any) -> None:
        # A PdfPages embeds its fonts when it is closed, so its pages must use the font type that is set then.
        with matplotlib.rc_context({} if isinstance(fname, PdfPages) else TRUETYPE_FONTS):
            super().savefig(fname, **arguments)


def create_figure(width: float, height: float) -> Figure:
    return TrueTypeFigure((width, height), layout="constrained")


class Canvas:
    """The area of one plot, with the caller's `FigureOptions` applied.

    A plot function chooses its layout from `width` and `is_narrow`, calls `create_panels` once, draws into the panels,
    and returns `finalize_figure(...)`.
    """

    def __init__(self, options: FigureOptions, default_width: float) -> None:
        for name in options.keys() - FigureOptions.__optional_keys__:
            remedy = format_suggestion(name, sorted(FigureOptions.__optional_keys__))
            raise InputError(f"unknown figure option {name!r}; {remedy}")
        self._options, self._host = options, options.get("ax")
        self._panels: list[Axes] = []
        self.width, self.height = default_width, cast(float | None, None)  # inches; None lets the plot choose
        if (size := options.get("size")) is not None:
            if self._host:
                raise InputError("both size and ax are given; set the size on the figure that contains ax")
            self.width, self.height = parse_size(size)
        elif self._host:
            self.width, self.height = (
                np.array(self._host.bbox.size) / self._host.figure.dpi + 0.6
            ).tolist()  # with its labels

    @property
    def is_narrow(self) -> bool:
        """Whether the plot must fit one column of a paper."""
        return self.width < 5

    @property
    def font_size(self) -> float:
        return 8 if self.width < 7.5 else 10

    def get_label(self, text: str) -> str:
        """Return the caller's replacement for `text`, or `text` itself."""
        return (self._options.get("labels") or {}).get(text, text)

    def create_panels(
        self,
        default_height: float,
        row_count: int = 1,
        column_count: int = 1,
        *,
        sharex: Any = False,
        sharey: Any = False,
        **grid_options: Any,
    ) -> Array:
        """Return a 2-D array of axes. `grid_options` are those of matplotlib's `GridSpec`."""
        if not self._host:
            figure = create_figure(self.width, self.height or default_height)
            grid: Any = figure.add_gridspec(row_count, column_count, **grid_options)
        elif row_count * column_count == 1:
            self._panels = [self._host]
            return np.array([self._panels])
        elif cell := self._host.get_subplotspec():
            grid = cell.subgridspec(row_count, column_count, **grid_options)
            self._host.set_visible(False)
        else:
            raise InputError(f"this plot has {row_count * column_count} panels; give an ax that subplots() created")
        panels: Array = grid.subplots(sharex=sharex, sharey=sharey, squeeze=False)
        self._panels = list(panels.flat)
        return panels

    def finalize_figure(
        self, legend: Mapping[str, Artist] = frozendict(), title: str = "", notes: Sequence[str] = ()
    ) -> Figure:
        """Add the title and the legend, apply the options, and return the figure.

        `notes` are needed to read the plot, so they go above the legend and remain if the caller replaces `title`.
        """
        panels = [axes for axes in self._panels if axes.get_visible()]
        figure = cast(Figure, panels[0].get_figure(root=True))
        self._replace_labels(panels)
        for axes in () if self._host else figure.axes:  # color bars included
            self._limit_font_sizes(axes)
        for axes in panels:
            axes.spines[["top", "right"]].set_visible(False)
            axes.title.set_text(wrap_text(axes.get_title(), self.width - 0.8, self.font_size))
            for text in axes.findobj(Text):  # a name such as $x_1$ is not mathematics
                if "$" in text.get_text() and "mathdefault" not in text.get_text():
                    text.set_parse_math(False)
        if (custom_title := self._options.get("title")) is not None or self._host:
            title = custom_title or ""
        if title and self._host:
            panels[0].set_title(f"{title}\n{panels[0].get_title()}".strip(), parse_math=False)
        elif title:
            figure.suptitle(wrap_text(title, self.width, self.font_size), fontsize=self.font_size, parse_math=False)
        if legend or notes:
            self._add_legend(figure, panels[-1], legend, notes)
        return figure

    def _replace_labels(self, panels: list[Axes]) -> None:
        """`xlabel` and `ylabel` replace the first label on that axis and its repetitions in other panels."""
        for custom_label, texts in (
            (self._options.get("xlabel"), [axes.xaxis.label for axes in panels]),
            (self._options.get("ylabel"), [axes.yaxis.label for axes in panels]),
            (None, [axes.title for axes in panels]),
        ):
            first = next((text for text in texts if text.get_text()), texts[0])
            default_label = first.get_text()
            for text in texts:
                is_replaced = custom_label is not None and (text is first or text.get_text() == default_label != "")
                text.set_text(custom_label if is_replaced else self.get_label(text.get_text()))

    def _limit_font_sizes(self, axes: Axes) -> None:
        tick_labels = {*axes.get_xticklabels(), *axes.get_yticklabels()}
        for text in axes.findobj(Text):
            text.set_fontsize(min(float(text.get_fontsize()), self.font_size - (text in tick_labels)))

    def _add_legend(self, figure: Figure, last_panel: Axes, legend: Mapping[str, Artist], notes: Sequence[str]) -> None:
        font_size, labels = self.font_size - 1, [self.get_label(label) for label in legend]
        width = last_panel.bbox.width / figure.dpi if self._host else self.width
        style: Style = {
            "ncols": _count_legend_columns(labels, width, font_size),
            "title": wrap_text(" ".join(dict.fromkeys(notes)), width, font_size),
            "fontsize": font_size,
            "title_fontsize": font_size,
            "frameon": False,
            "handlelength": 1.6,
            "handletextpad": 0.5,
            "columnspacing": 1.2,
        }
        # The labels are set afterwards, because matplotlib omits one that starts with an underscore.
        arguments = list(legend.values()), ["-"] * len(labels)
        if self._host:
            anchor = offset_copy(last_panel.transAxes, figure, y=-30, units="points")
            box = last_panel.legend(
                *arguments, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=anchor, **style
            )
        else:
            box = figure.legend(*arguments, loc="outside lower center", **style)
        for text, label in zip(box.get_texts(), labels):
            text.set(text=label, parse_math=False)
        box.get_title().set(parse_math=False, multialignment="center")


def _count_legend_columns(labels: list[str], width: float, font_size: float) -> int:
    """Return the column count that gives the fewest rows within `width` inches."""
    lengths = np.array([len(label) + 6 for label in labels])  # the handle and the padding take about 6 characters
    for row_count in range(1, len(labels)):
        columns = np.array_split(lengths, -(-len(labels) // row_count))
        if sum(column.max() for column in columns) * _CHARACTER_WIDTH * font_size <= width:
            return len(columns)
    return 1


def estimate_text_width(text: str, font_size: float) -> float:
    """Return the approximate width of `text` in inches."""
    return len(text) * _CHARACTER_WIDTH * font_size


def wrap_text(text: str, width: float, font_size: float) -> str:
    """Break the lines of `text` so that they fit `width` inches."""
    line_length = max(int(0.95 * width / (_CHARACTER_WIDTH * font_size)), 10)
    return "\n".join(textwrap.fill(line, line_length) for line in text.splitlines())


def get_series_style(index: int) -> Style:
    """Return a color and a marker, so that series remain distinguishable in grayscale."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[(index + index // len(MARKERS)) % len(MARKERS)]}


def make_number_formatter() -> FuncFormatter:
    return FuncFormatter(lambda value, _: format_number(value, 10))


def truncate_label(text: str, max_length: int = 28) -> str:
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
