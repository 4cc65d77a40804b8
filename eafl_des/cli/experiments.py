"""The commands for studies and for real training."""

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
    SetOptions,
    parse_overrides,
    reserve_output_directory,
)
from eafl_des.cli.errors import ExitStatus
from eafl_des.cli.plot_options import add_plot_options
from eafl_des.cli.suggestions import suggest_training
from eafl_des.cli.terminal import (
    print_json,
    print_message,
    print_note,
    print_table,
    print_warning,
    show_progress,
    to_records,
)
from eafl_des.plots.settings import PlotSettings
from eafl_des.studies import DEFAULT_WORKER_TIMEOUT
lazy from eafl_des.api.learning import open_trainable, prepare_training_output, save_trainings
lazy from eafl_des.cli.printing import print_failures, print_summary_table, print_trainings
lazy from eafl_des.model.schemes import SCHEMES
lazy from eafl_des.model.training import TrainingOptions
lazy from eafl_des.plots.rendering import save_plot
lazy from eafl_des.results.outputs import OutputFiles
lazy from eafl_des.studies.checkpoints import compute_fingerprint
lazy from eafl_des.studies.plugins import attach_plugins
lazy from eafl_des.studies.study import load_study


@add_plot_options
def run_study(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A TOML file, or the name of a bundled study.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output directory. Default: one per study under runs/.")
    ] = None,
    draws: Annotated[int | None, typer.Option(help="Override the study's number of draws.")] = None,
    assignments: SetOptions = None,
    omitted_schemes: Annotated[
        list[str] | None, typer.Option("--omit", metavar="SCHEME", help="Do not run this scheme of the study.")
    ] = None,
    plugins: PluginOptions = None,
    workers: Annotated[int | None, typer.Option(help="The number of local processes. Default: one per core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    worker_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="With --scheduler: how long to wait while no worker is connected.")
    ] = DEFAULT_WORKER_TIMEOUT,
    metrics: Annotated[
        list[str] | None, typer.Option("--plot", metavar="METRIC", help="Also plot this column of draws.csv.")
    ] = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Run a Monte-Carlo study. The same command resumes it, and a higher --draws extends it."""
    loaded = attach_plugins(
        load_study(study, draws, parse_overrides(assignments), omitted_schemes or ()), plugins or ()
    )
    out = out or Path("runs", f"{loaded.name}-{compute_fingerprint(loaded)[:8]}")
    try:
        with show_progress(loaded.name, len(loaded.cells) * loaded.draws) as on_progress:
            result = eafl_des.sweep(
                loaded,
                out,
                workers=workers,
                scheduler=scheduler,
                plots=not no_plots and plot_settings,
                metrics=metrics or (),
                worker_timeout=worker_timeout,
                force=force,
                on_progress=on_progress,
            )
    except KeyboardInterrupt:
        print_warning(f"Completed draws are saved in {out}; the same command resumes the study.")
        raise
    print_json(to_records(result.summary)) if as_json else print_summary_table(result.summary_table)
    if not as_json and result.histories is None and result.has_unequal_coverage:
        coded_schemes = [cell.labels["scheme"] for cell in loaded.cells if cell.settings.preset == SCHEMES["coded"]]
        omissions = [f"--omit={name}" for name in dict.fromkeys((*(omitted_schemes or ()), *coded_schemes))]
        print_message(suggest_training(["sweep", study, "--draws=10", *omissions], assignments, plugins))
    print_failures(result.draws, loaded.keys)
    print_note(f"Saved in {out}", as_json)
    if result.summary["failed"].any():
        raise typer.Exit(ExitStatus.CHECK_FAILED)


@add_plot_options
def fit_histories(
    histories: Annotated[
        list[Path], typer.Argument(metavar="HISTORY...", help="CSV files of clients, epochs, loss and rounds.")
    ],
    out: OutputOption = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Estimate alpha and beta of (20) from past trainings."""
    figure_name = plot_settings.get_file_name("fit")
    with reserve_output_directory(out, f"{histories[0].stem}-fit") as directory:
        output = None if no_plots else OutputFiles(directory, [figure_name], input_paths=histories, force=force)
        result = eafl_des.fit(*histories)
        if output:
            with output.stage_files() as staging_directory:
                save_plot(result.plot, directory=staging_directory, stem="fit", settings=plot_settings)
    if as_json:
        print_json(
            {key: value for key, value in vars(result).items() if key != "history"} | {"rows": len(result.history)}
        )
    else:
        rows = [
            (name, f"{getattr(result, name):.6g}", f"{getattr(result, f'{name}_error'):.3g}")
            for name in ("alpha", "beta")
        ]
        print_table([("", "estimate", "standard error"), *rows], "<>>")
        print_message(
            "\n".join(
                [f"\nFrom {len(result.history):,} rows; R² of the rounds is {result.r_squared:.3f}.", *result.notes]
            )
        )
    if not no_plots:
        print_note(f"Wrote {directory / figure_name}", as_json)


@add_plot_options
def train_model(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Directories that `run` wrote.")],
    data: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|synthetic",
            help="A directory of IDX files, an .npz file, or the built-in task. Default: MNIST, downloaded once.",
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="cnn|small|logistic", help="Default: cnn; logistic for synthetic data.")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="iid|shards|dirichlet", help="Default: iid.")] = None,
    concentration: Annotated[float | None, typer.Option(help="Of the Dirichlet split. Default: 0.5.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Default: 0.05.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="0 for full batches. Default: 10.")] = None,
    proximal_mu: Annotated[float | None, typer.Option(help="FedProx's μ. Default: 0.")] = None,
    server_optimizer: Annotated[str | None, typer.Option(metavar="sgd|adam|yogi", help="Default: sgd.")] = None,
    server_learning_rate: Annotated[float | None, typer.Option(help="Default: 1 for sgd, else 0.01.")] = None,
    staleness_exponent: Annotated[float | None, typer.Option(help="Discounts stale updates. Default: 0.")] = None,
    evaluation_interval: Annotated[int | None, typer.Option(help="Rounds between evaluations. Default: 1.")] = None,
    target: Annotated[float | None, typer.Option(help="The accuracy whose time is reported. Default: 0.9.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the run's.")] = None,
    device: Annotated[str | None, typer.Option(help="Default: a GPU if one is available.")] = None,
    out: OutputOption = None,
    as_json: AsJson = False,
    no_plots: NoPlots = False,
    force: Force = False,
    *,
    plot_settings: PlotSettings,
) -> None:
    """Train a real model on the updates that saved runs delivered."""
    arguments = locals()
    options = {name: arguments[name] for name in ("target", *vars(TrainingOptions())) if arguments[name] is not None}
    saved_runs, trainings = {str(path): open_trainable(path) for path in runs}, {}
    input_paths = [path for run in saved_runs.values() for path in run.saved_paths] + ([Path(data)] if data else [])
    with reserve_output_directory(out, f"{runs[0].resolve().name}-learn") as directory:
        output = prepare_training_output(directory, plot_settings, input_paths=input_paths, force=force)
        for name, run in saved_runs.items():
            with show_progress(name, len(run.rounds)) as on_progress:
                training = trainings[name] = eafl_des.learn(run, data, model, on_round=on_progress, **options)
            save_trainings(trainings, output, None if no_plots else plot_settings)
            if interrupted := training.summary["status"] == "interrupted":
                break
    summaries = {name: training.summary for name, training in trainings.items()}
    print_json(summaries if len(runs) > 1 else training.summary) if as_json else print_trainings(summaries)
    for name, summary in summaries.items():
        for note in summary["notes"]:
            print_warning(f"{name}: {note}")
    print_note(f"Saved in {directory}", as_json)
    if interrupted or any(summary["status"] == "diverged" for summary in summaries.values()):
        raise typer.Exit(ExitStatus.INTERRUPTED if interrupted else ExitStatus.CHECK_FAILED)
