"""The command `compare`."""

from functools import partial
from typing import Annotated

import typer

import eafl_des
from eafl_des.cli.arguments import (
    AsJson,
    Force,
    NoPlots,
    OutputOption,
    PluginOptions,
    ScenarioName,
    SetOptions,
    parse_overrides,
    reserve_output_directory,
)
from eafl_des.cli.errors import ExitStatus
from eafl_des.cli.plot_options import add_plot_options
from eafl_des.cli.suggestions import suggest_training
from eafl_des.cli.terminal import print_json, print_message, show_progress, to_records
from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.api.comparison import DEFAULT_DRAWS
lazy from eafl_des.cli.printing import print_comparison, print_failures
lazy from eafl_des.plots.rendering import save_plot
lazy from eafl_des.results.files import save_csv
lazy from eafl_des.results.outputs import OutputFiles
lazy from eafl_des.results.storage import list_input_paths

_TABLE_NAMES = ("compare.csv", "compare-draws.csv", "compare-summary.csv")
_HISTORIES_NAME = "compare-histories.csv"


@add_plot_options
def compare_schemes(
    scenario: ScenarioName,
    schemes: Annotated[
        str | None, typer.Option(metavar="A,B,…", help="Default: fl, eafl, edge, coded; under churn also eafl-replan.")
    ] = None,
    draws: Annotated[int | None, typer.Option(help="The number of paired seeds for the verdict. Default: 20.")] = None,
    out: OutputOption = None,
    assignments: SetOptions = None,
    plugins: PluginOptions = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Compare schemes under the same conditions."""
    loaded = eafl_des.load(scenario, parse_overrides(assignments), plugins=plugins or ())
    names = [name.strip() for name in schemes.split(",")] if schemes else None
    draws = DEFAULT_DRAWS if draws is None else draws
    with reserve_output_directory(out, f"{loaded.name}-compare") as directory:
        file_names = [
            *_TABLE_NAMES,
            _HISTORIES_NAME,
            *map(plot_settings.get_file_name, ("compare", "compare-accuracy")),
        ]
        output = OutputFiles(directory, file_names, input_paths=list_input_paths(loaded), force=force)
        with show_progress("simulating", draws) as on_progress:
            comparison = eafl_des.compare(loaded, names, draws=draws, on_progress=on_progress)
        with output.stage_files() as staging_directory:
            for name, table in zip(
                _TABLE_NAMES, (comparison.table.reset_index(), comparison.draws, comparison.summary)
            ):
                save_csv(table, staging_directory / name)
            if not no_plots:
                save_plot(
                    eafl_des.plot_comparison,
                    comparison,
                    directory=staging_directory,
                    stem="compare",
                    settings=plot_settings,
                )
            if (histories := comparison.histories) is not None:
                save_csv(histories, staging_directory / _HISTORIES_NAME)
                if not no_plots:
                    plot = partial(eafl_des.plot_accuracy, histories, loaded.settings.learning.target_accuracy)
                    save_plot(plot, directory=staging_directory, stem="compare-accuracy", settings=plot_settings)
    if as_json:
        print_json(
            {
                "winner": comparison.winner,
                "verdict": comparison.verdict,
                "basis": comparison.summary_table.caption,
                "summary": to_records(comparison.summary),
                "runs": {name: run.summary for name, run in comparison.runs.items()},
                "refused": comparison.refused,
            }
        )
    else:
        print_comparison(comparison)
        if comparison.has_unequal_coverage and not loaded.settings.learning.data:
            arguments = ["compare", scenario, *[f"--schemes={schemes}"] * bool(schemes)]
            print_message(suggest_training(arguments, assignments, plugins))
        print_message(f"Saved in {directory}")
    statuses = comparison.draws["status"]
    if (statuses == "failed").any():
        print_failures(comparison.draws, [])
        raise typer.Exit(ExitStatus.CHECK_FAILED)
    if (statuses == "stalled").all():
        raise typer.Exit(ExitStatus.STALLED)
