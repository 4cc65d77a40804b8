"""The commands that simulate one scenario."""

import math
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import eafl_des
from eafl_des.cli.arguments import (
    AsJson,
    Force,
    NoPlots,
    OutputOption,
    PluginOptions,
    RunDirectory,
    ScenarioName,
    SetOptions,
    parse_overrides,
    reserve_output_directory,
)
from eafl_des.cli.errors import ExitStatus
from eafl_des.cli.expectations import validate_expectation
from eafl_des.cli.formula_checks import FormulaCommand
from eafl_des.cli.plot_options import add_plot_options
from eafl_des.cli.terminal import print_json, print_note, print_warning, show_progress, to_records
from eafl_des.model.errors import InputError
from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.api.replay import resolve_functions
lazy from eafl_des.api.run import Run
lazy from eafl_des.cli import printing
lazy from eafl_des.results.storage import add_validation, is_run, prepare_run_output
lazy from eafl_des.scenario.scenario import Scenario

SummaryOnly = Annotated[bool, typer.Option("--summary-only", help="Record no timeline, to limit memory use.")]


@add_plot_options
def run_scenario(
    scenario: ScenarioName,
    out: OutputOption = None,
    assignments: SetOptions = None,
    plugins: PluginOptions = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    summary_only: SummaryOnly = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Plan, simulate, check against the formulas, save and plot."""
    loaded = eafl_des.load(scenario, parse_overrides(assignments), plugins=plugins or ())
    if out:
        prepare_run_output(out, loaded, input_paths=[Path(scenario)], force=force)
    with show_progress("simulating", None):
        result = eafl_des.simulate(loaded, timeline=not summary_only)
    save_and_print_run(result, out, as_json, no_plots, force, plot_settings)


@add_plot_options
def replay_run(
    run: RunDirectory,
    out: OutputOption = None,
    assignments: SetOptions = None,
    plugins: PluginOptions = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    summary_only: SummaryOnly = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Simulate a saved run again, optionally with other keys."""
    original, overrides = eafl_des.open_run(run), parse_overrides(assignments)
    if out:
        scenario = eafl_des.load(original.scenario, overrides, plugins=plugins or ())
        prepare_run_output(out, scenario, input_paths=original.saved_paths, force=force)
    with show_progress("simulating", None):
        result = eafl_des.replay(original, overrides, timeline=not summary_only, plugins=plugins or ())
    save_and_print_run(result, out, as_json, no_plots, force, plot_settings)
    saved_time, replayed_time = original.summary["total_time_s"], result.summary["total_time_s"]
    if not overrides and not math.isclose(saved_time, replayed_time, rel_tol=1e-6):
        print_warning(
            f"The replay takes {replayed_time:.9g} s, but the saved run took {saved_time:.9g} s. Either a file of a "
            "version 1 run was modified, or a later release corrected the result; see CHANGELOG.md."
        )
        raise typer.Exit(ExitStatus.CHECK_FAILED)


def save_and_print_run(
    run: Run, out: Path | None, as_json: bool, no_plots: bool, force: bool, plot_settings: PlotSettings
) -> None:
    summary = run.summary
    with (
        show_progress("saving", None),
        reserve_output_directory(out, f"{summary['scenario']}-{summary.get('source', summary['scheme'])}") as directory,
    ):
        run.save(directory, plots=not no_plots and plot_settings, force=force)
    print_json(summary) if as_json else printing.print_run(summary)
    for note in summary["notes"]:
        print_note(note, as_json)
    print_note(f"Saved in {directory}" + ("" if no_plots else f"; open {directory / 'report.html'}"), as_json)
    if summary["check"] == "failed" or summary["status"] == "stalled":
        raise typer.Exit(ExitStatus.STALLED if summary["status"] == "stalled" else ExitStatus.CHECK_FAILED)


def show_plan(
    scenario: ScenarioName,
    assignments: SetOptions = None,
    plugins: PluginOptions = None,
    as_json: AsJson = False,
    show_all: Annotated[bool, typer.Option("--all", help="List all clients.")] = False,
) -> None:
    """Show what each client offloads, and at which power."""
    loaded = eafl_des.load(scenario, parse_overrides(assignments), plugins=plugins or ())
    plan = eafl_des.plan(loaded)
    if as_json:
        print_json({"method": plan.method, "gap": plan.gap, "cases": plan.cases, "clients": to_records(plan.table)})
    else:
        printing.print_plan(loaded, plan, show_all)


@add_plot_options
def validate_simulation(
    source: Annotated[str, typer.Argument(metavar="SCENARIO-or-RUN")],
    assignments: SetOptions = None,
    plugins: PluginOptions = None,
    as_json: AsJson = False,
    formula: Annotated[str | None, typer.Option(metavar="FILE.py:FUNCTION", help="Check your own formula.")] = None,
    grid: Annotated[
        bool, typer.Option("--grid", help="With --formula: the source is a study; check every point.")
    ] = False,
    draws: Annotated[
        int | None,
        typer.Option(help="Test the expected time over this many seeds. With --formula: 100, or the study's."),
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The maximum relative error. With --formula: 0.01; otherwise by the method.")
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="worst|bias", help="With --formula: the error that --tolerance limits.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="With --formula: the output directory.")] = None,
    no_plots: NoPlots = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Check the simulation against built-in or your own formulas."""
    if not formula and (grid, judge, out) != (False, None, None):
        raise InputError("--grid, --judge and --out require --formula; add it, or omit them")
    if not formula and draws is None and tolerance is not None:
        raise InputError("--tolerance requires --formula or --draws; add one, or omit it")
    command = FormulaCommand(
        formula or "",
        draws,
        0.01 if tolerance is None else tolerance,
        judge,
        out,
        as_json,
        no_plots,
        force,
        plot_settings,
    )
    if grid and assignments:
        raise InputError("--set does not apply with --grid; put the keys in the study's [set] table")
    if grid:
        raise typer.Exit(command.check_grid(source, plugins or []))
    saved_run = eafl_des.open_run(source) if is_run(Path(source)) else None
    scenario = eafl_des.load(
        saved_run.scenario if saved_run else source, parse_overrides(assignments), plugins=plugins or ()
    )
    if formula:
        options = [f"--set={assignment}" for assignment in assignments or ()]
        options += [f"--plugin={plugin}" for plugin in plugins or ()]
        rerun_command = shlex.join(["eafl-des", "replay" if saved_run else "run", source, *options])
        raise typer.Exit(command.check_scenario(scenario, rerun_command))
    if draws is not None:
        if saved_run:
            resolve_functions(saved_run)  # refuses a run whose policies exist only in Python
        raise typer.Exit(validate_expectation(scenario, draws, tolerance, as_json))
    saved_run = replace(saved_run, scenario=scenario) if saved_run and not assignments else None
    if not _validate_run(saved_run, scenario, Path(source), as_json, force):
        raise typer.Exit(ExitStatus.CHECK_FAILED)


def _validate_run(saved_run: Run | None, scenario: Scenario, directory: Path, as_json: bool, force: bool) -> bool:
    with show_progress("validating", None):
        validation = eafl_des.validate(saved_run or scenario)
    print_json(validation.to_dict()) if as_json else printing.print_validation(validation)
    if saved_run:
        try:
            add_validation(saved_run, directory, saved_run.report, force=force)
        except InputError as error:  # the validation of a read-only or annotated run is still valid
            print_warning(f"A file of the run was not updated: {error}")
    return validation.passed
