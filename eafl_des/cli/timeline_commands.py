"""The commands that read a saved run's timeline."""

import csv
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

import eafl_des
from eafl_des.cli.arguments import Force, RunDirectory
from eafl_des.cli.plot_options import add_plot_options, resolve_figure_path
from eafl_des.cli.terminal import print_message
from eafl_des.model.errors import InputError, format_value
from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.plots.gantt import iter_gantt_pages
lazy from eafl_des.plots.rendering import save_figure, save_pages
lazy from eafl_des.results.outputs import OutputFiles


@add_plot_options
def draw_gantt_chart(
    run: RunDirectory,
    rounds: Annotated[str | None, typer.Option(metavar="A:B", help="Zoom to these rounds, inclusive.")] = None,
    clients: Annotated[list[str] | None, typer.Option(metavar="A,B,…", help="Only these clients.")] = None,
    sort: Annotated[str, typer.Option(metavar="id|finish|share", help="The order of the lanes.")] = "id",
    per_round: Annotated[bool, typer.Option("--per-round", help="One panel, or PDF page, per round.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file. Default: ./RUN-gantt.png.")
    ] = None,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Draw a saved run's Gantt chart."""
    round_range, saved_run = _parse_round_range(rounds), eafl_des.open_run(run)
    client_ids = clients and [each for text in clients for each in _parse_client_ids(text, saved_run.scenario.ids)]
    out = resolve_figure_path(out, f"{run.resolve().name}-gantt", plot_settings)
    arguments, options = (saved_run, round_range, client_ids, sort), plot_settings.options
    with OutputFiles.from_path(out, input_paths=saved_run.saved_paths, force=force).stage_files() as directory:
        if per_round and out.suffix.lower() == ".pdf":
            save_pages(iter_gantt_pages(*arguments, **options), directory / out.name)
        else:
            draw_chart = eafl_des.gantt_rounds if per_round else eafl_des.gantt
            save_figure(draw_chart(*arguments, **options), directory / out.name)
    print_message(f"Wrote {out}")


def _parse_client_ids(text: str, known_ids: Collection[str]) -> list[str]:
    """Split `text` at commas and line breaks, as in a list that is pasted from a file, unless it is one id."""
    if text in known_ids:
        return [text]
    try:
        return [cell.strip() for row in csv.reader(text.splitlines()) for cell in row]
    except csv.Error as error:
        raise InputError(f"--clients {format_value(text)}: {error}; separate the ids with commas") from None


def _parse_round_range(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{0,9})([:-]?)([0-9]{0,9})", text.strip())) or not text.strip():
        raise InputError(f"--rounds {format_value(text)}: give the first and last round, as in 29:32, or one round")
    first_round = int(match[1] or 0)
    return first_round, int(match[3] or 10**9) if match[2] else first_round


def export_timeline(
    run: RunDirectory,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .parquet, .csv or .json file; add .gz to compress the last two.")
    ],
    format: Annotated[
        str | None, typer.Option(metavar="csv|parquet|perfetto", help="Default: by suffix; .json is perfetto.")
    ] = None,
    force: Force = False,
) -> None:
    """Write a saved run's timeline for other tools."""
    eafl_des.export(eafl_des.open_run(run), out, format, force=force)
    print_message(f"Wrote {out}")
