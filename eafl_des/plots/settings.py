"""The format and the size of saved figures. Importing this module does not import matplotlib."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

from eafl_des.model.errors import InputError, format_value
lazy from eafl_des.plots.options import FigureOptions

FIGURE_FORMATS = ("png", "svg", "pdf")
PRESET_WIDTHS = frozendict(column=3.5, page=7.16)  # inches, for a two-column IEEE page
MIN_INCHES, MAX_INCHES = 1.5, 50
_UNITS_PER_INCH = {None: 1, "in": 1, "cm": 2.54, "mm": 25.4}
_SIZE_PATTERN = re.compile(r"([0-9]*\.?[0-9]+)(?:[x×]([0-9]*\.?[0-9]+))?(in|cm|mm)?")

type FigureSize = str | float | tuple[float, float]


def parse_size(size: FigureSize) -> tuple[float, float | None]:
    """Return the width and the height in inches. The height is None if `size` gives only a width."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size).lower().replace(" ", "")
    if text in PRESET_WIDTHS:
        return PRESET_WIDTHS[text], None
    if not (match := _SIZE_PATTERN.fullmatch(text)):
        raise InputError(
            f"invalid figure size {format_value(size)}; use 'column', 'page', WIDTH or WIDTHxHEIGHT, "
            "in inches or with a unit, as in 3.5x2.5 or 89x60mm"
        )
    lengths = [float(length) / _UNITS_PER_INCH[match[3]] for length in match.group(1, 2) if length]
    if not all(MIN_INCHES <= length <= MAX_INCHES for length in lengths):
        raise InputError(f"figure size {format_value(size)}: use lengths from {MIN_INCHES} to {MAX_INCHES} inches")
    return lengths[0], lengths[1] if match[2] else None


@dataclass(frozen=True)
class PlotSettings:
    """The format of the figures that a function writes to a directory, and the `FigureOptions` of all of them.

    Raises:
        InputError: If `format` or `size` is invalid.
    """

    format: str | None = None  # png, which is the default, svg or pdf
    _: KW_ONLY
    size: FigureSize | None = None
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    labels: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FIGURE_FORMATS):
            raise InputError(f"unknown figure format {format_value(self.format)}; use 'png', 'svg' or 'pdf'")
        if self.size is not None:
            parse_size(self.size)

    @property
    def options(self) -> FigureOptions:
        """The keyword arguments for a plot function."""
        return FigureOptions(
            size=self.size, title=self.title, xlabel=self.xlabel, ylabel=self.ylabel, labels=self.labels
        )

    def get_file_name(self, stem: str) -> str:
        """Return the name of the figure `stem` in this format."""
        return f"{stem}.{self.format or 'png'}"


def resolve_plot_settings(plots: bool | PlotSettings) -> PlotSettings:
    return plots if isinstance(plots, PlotSettings) else PlotSettings()
