"""The figure options of every command that draws."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from eafl_des.model.errors import InputError, format_value
from eafl_des.plots.settings import FIGURE_FORMATS, PlotSettings


def parse_plot_options(
    figure_format: Annotated[str | None, typer.Option(metavar="png|svg|pdf", help="Default: png.")] = None,
    figure_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="column (3.5 in), page (7.16 in), 5x3 in inches, or 89x60mm.")
    ] = None,
    title: Annotated[str | None, typer.Option(help='The title of the figures; "" omits it.')] = None,
    xlabel: Annotated[str | None, typer.Option(help="The label of the x axis.")] = None,
    ylabel: Annotated[str | None, typer.Option(help="The label of the y axis.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Replace a legend entry, lane or label. Repeatable.")
    ] = None,
) -> PlotSettings:
    for assignment in label or ():
        if "=" not in assignment:
            raise InputError(f"--label {format_value(assignment)}: give OLD=NEW, as in --label eafl=EAFL")
    labels = dict(assignment.split("=", 1) for assignment in label or ())
    return PlotSettings(figure_format, size=figure_size, title=title, xlabel=xlabel, ylabel=ylabel, labels=labels)


def resolve_figure_path(out: Path | None, default_stem: str, settings: PlotSettings) -> Path:
    """Return the file of a command that writes one figure. Its suffix determines the format."""
    out = out or Path(settings.get_file_name(default_stem))
    if (figure_format := out.suffix.lower().removeprefix(".")) not in FIGURE_FORMATS:
        raise InputError(f"{out}: unsupported suffix; use .png, .svg or .pdf")
    if settings.format not in (None, figure_format):
        raise InputError(f"--out {out} contradicts --figure-format {settings.format}; give one of the two")
    return out


def add_plot_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the keyword parameter `plot_settings` of `command` by the options of `parse_plot_options`."""
    signature, options = inspect.signature(command), inspect.signature(parse_plot_options).parameters

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        plot_settings = parse_plot_options(**{name: arguments.pop(name) for name in options})
        command(**arguments, plot_settings=plot_settings)

    parameters = [parameter for name, parameter in signature.parameters.items() if name != "plot_settings"]
    vars(call_command)["__signature__"] = signature.replace(parameters=[*parameters, *options.values()])
    return call_command
