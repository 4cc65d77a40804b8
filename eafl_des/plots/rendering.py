"""Rendering of figures to PNG, SVG and PDF. Callers write into a staging directory, which makes the writes atomic."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from eafl_des.plots.figures import TRUETYPE_FONTS
from eafl_des.plots.settings import PlotSettings


@contextmanager
def _configure_rendering() -> Iterator[None]:
    with warnings.catch_warnings(), matplotlib.rc_context(TRUETYPE_FONTS):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an id in a script that the font lacks
        yield


def render_figure(figure: Figure, figure_format: str) -> bytes:
    """Return the content of a PNG, SVG or PDF file. Raster content has 150 dpi, or 400 dpi at the size of a paper."""
    dpi = 400 if figure.get_figwidth() < 7.5 and figure.get_figheight() < 12 else 150
    with _configure_rendering():
        figure.savefig(buffer := io.BytesIO(), format=figure_format, dpi=dpi)
    return buffer.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` in the format that the suffix of `path` names."""
    path.write_bytes(render_figure(figure, path.suffix.lower().removeprefix(".")))


def save_pages(figures: Iterable[Figure], path: Path) -> None:
    """Write a PDF with one page per figure."""
    with _configure_rendering(), PdfPages(path) as pages:
        for figure in figures:
            pages.savefig(figure, dpi=300)


def save_plot(plot: Callable[..., Figure], *arguments: Any, directory: Path, stem: str, settings: PlotSettings) -> None:
    """Call `plot` with `arguments` and the options of `settings`, and write the figure into `directory`."""
    save_figure(plot(*arguments, **settings.options), directory / settings.get_file_name(stem))
