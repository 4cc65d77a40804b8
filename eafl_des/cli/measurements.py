"""The commands that read a real system's log."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eafl_des
from eafl_des.cli.arguments import AsJson, Force, NoPlots, OutputOption, SetOptions, parse_overrides
from eafl_des.cli.plot_options import add_plot_options, resolve_figure_path
from eafl_des.cli.runs import save_and_print_run
from eafl_des.cli.terminal import print_json, print_message, print_table, show_progress
from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.plots.rendering import save_figure
lazy from eafl_des.results.formatting import format_count, format_seconds
lazy from eafl_des.results.outputs import OutputFiles

MeasuredRun = Annotated[Path, typer.Argument(metavar="RUN", help="A directory that `import` wrote.")]


@add_plot_options
def import_log(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A table of intervals or durations, or testbed-log.")],
    out: OutputOption = None,
    assignments: SetOptions = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Save a real system's log as a measured run."""
    with show_progress("reading", None):
        run = eafl_des.import_timeline(log, parse_overrides(assignments))
    save_and_print_run(run, out, as_json, no_plots, force, plot_settings)


def calibrate_scenario(
    run: MeasuredRun,
    out: Annotated[Path, typer.Option(metavar="FILE.toml", help="The log is copied beside it.")],
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Write a scenario with the durations of a measured run."""
    with show_progress("calibrating", None):
        calibration = eafl_des.calibrate(run)
    paths = calibration.save(out, force=force)
    if as_json:
        print_json(calibration.summary)
    else:
        _print_calibration(calibration.summary)
        print_message(f"Wrote {paths[0]} and {paths[1]}")


def _print_calibration(summary: dict[str, Any]) -> None:
    rules = [f"a {key} of {summary[key]:,}" for key in ("sample", "quorum") if summary[key]]
    rules += [f"a deadline of {format_seconds(summary['deadline'])}"] if summary["deadline"] else []
    print_message(
        f"{summary['scenario']}: {format_count(summary['clients'], 'client')}, "
        f"{format_count(summary['rounds'], 'round')}; inferred {', '.join(rules) or 'no sample, quorum or deadline'}\n"
    )
    if count := summary["held_out_rounds"]:
        rows = [
            (name, f"{summary[f'{prefix}round_error']:.1%}", f"{summary[f'{prefix}mean_error']:+.1%}")
            for name, prefix in (("calibrated", ""), ("a constant", "constant_"))
        ]
        print_table([(f"error on {format_count(count, 'held-out round')}", "of a round", "of the mean"), *rows], "<>>")
        print_message()
    for note in summary["notes"]:
        print_message(note)


@add_plot_options
def draw_side_by_side(
    measured: MeasuredRun,
    simulated: Annotated[Path, typer.Argument(metavar="OTHER-RUN", help="A directory that `run` or `replay` wrote.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file. Default: side-by-side.png.")
    ] = None,
    rounds: Annotated[int, typer.Option(metavar="N", help="The number of rounds in the Gantt charts.")] = 5,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Draw two runs on one time axis, and their round times."""
    out = resolve_figure_path(out, "side-by-side", plot_settings)
    first, second = eafl_des.open_run(measured), eafl_des.open_run(simulated)
    output = OutputFiles.from_path(out, input_paths=[*first.saved_paths, *second.saved_paths], force=force)
    with output.stage_files() as directory:
        save_figure(eafl_des.plot_side_by_side(first, second, rounds, **plot_settings.options), directory / out.name)
    print_message(f"Wrote {out}")
