"""Real training on the timeline of a finished run. It needs the extra `learn`."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
lazy from torch import nn

from eafl_des.api.datasets import DataSource
from eafl_des.api.run import Run, to_run
from eafl_des.api.training import check_trainable, get_default_model, start_training
from eafl_des.learning.timeline_updates import iterate_cloud_intervals, iterate_update_batches
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.model.learner import UpdateBatch
from eafl_des.plots.settings import PlotSettings
from eafl_des.results.files import save_csv, save_json
from eafl_des.results.learning import build_history, count_empty_clients, describe_empty_clients, summarize_history
from eafl_des.results.outputs import OutputFiles
from eafl_des.results.timeline import to_block
lazy from eafl_des.learning.training import FederatedTraining
lazy from eafl_des.plots.learning import plot_learning
lazy from eafl_des.plots.rendering import save_plot

DEFAULT_TARGET = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The result of `learn`."""

    summary: dict[str, Any]
    history: pd.DataFrame  # one row per evaluation, from round 0
    model: nn.Module

    def __repr__(self) -> str:
        return "Training({status}: {final_accuracy:.2%} after {rounds} rounds)".format(**self.summary)


def open_trainable(run: Run | str | PathLike[str]) -> Run:
    """Return the run, opened if it is a path. Raise `InputError` if it cannot be trained."""
    run = to_run(run)
    if (durations := run.scenario.durations) and (not durations.has_data_sizes or durations.log.has_offloading):
        raise InputError(
            f"{run.scenario.name}: the log does not say how the data is divided; train on a replay or a calibrated "
            "run that has clients.data, of a log without offloading"
        )
    check_trainable(run.scenario)
    if (cloud := run.scenario.settings.cloud).interval > 1 and not cloud.slot:
        raise InputError(
            f"with cloud.slot = 0 and cloud.interval = {cloud.interval}, the timeline does not record when the cloud "
            "aggregated; train during a replay instead, as in `eafl-des replay RUN --set learning.data=synthetic`"
        )
    if not len(run.rounds) or not len(run.timeline):
        raise InputError(f"the run is {run.summary['status']} without a finished round, so there is nothing to train")
    return run


@check_argument_types
def learn(
    run: Run | str | PathLike[str],
    data: DataSource = None,
    model: str | nn.Module | None = None,
    on_round: Callable[[int], object] = lambda round_number: None,
    *,
    target: float | None = None,
    **options: Any,
) -> Training:
    """Train exactly the updates that a run delivered.

    If the run has a [learning] table, that replaces the defaults below.

    Args:
        run: a run with a timeline, or its directory.
        data: a directory of IDX files, an .npz file, (x_train, y_train, x_test, y_test), "synthetic" or
            "synthetic(α, β)". The default is MNIST, which is downloaded once.
        model: "cnn", "small", "logistic" or a torch module, which is copied. The default is "logistic" for synthetic
            data, and "cnn" otherwise.
        on_round: called with the number of each finished round.
        target: the accuracy whose time is reported.
        options: the fields of `TrainingOptions`; docs/learning.md lists them. The seed defaults to the run's.

    Returns:
        The summary, history and model. After Ctrl-C or divergence they are those of the last evaluation.

    Raises:
        InputError: if the run, the data, the model or an option is invalid, or PyTorch is not installed.
    """
    run = open_trainable(run)
    settings = run.scenario.settings.learning
    target = (settings.target_accuracy or DEFAULT_TARGET) if target is None else target
    if not 0 < target <= 1:
        raise InputError(f"target = {target}: give an accuracy between 0 and 1, such as 0.9")
    given_options = {name: value for name, value in options.items() if value is not None}
    training_options = replace(settings.build_options(run.summary["seed"]), **given_options)
    data, default_model, inputs = (
        (settings.data, settings.model, run.scenario.inputs) if data is None else (data, None, None)
    )
    model = (default_model or get_default_model(data)) if model is None else model
    training = start_training(run.scenario, data, model, training_options, inputs)
    status = _train_rounds(training, run, on_round)

    history = build_history(training.evaluations, run.rounds["updates"], run.scenario.settings.training.epochs)
    sample_counts = training.federation.sample_counts
    empty_client_count = count_empty_clients(sample_counts, run.scenario.clients.data)
    summary = {
        "status": status,
        "scheme": run.summary["scheme"],
        "rounds": training.evaluations[-1].round_number,
        "total_time_s": training.evaluations[-1].time,
        **summarize_history(history, target),
        "target": target,
        "model": model if isinstance(model, str) else type(model).__name__,
        "samples": int(sample_counts.sum()),
        "clients_without_samples": empty_client_count,
        **vars(training.options),
        "notes": describe_empty_clients(empty_client_count, len(sample_counts)),
    }
    return Training(summary, history, training.get_evaluated_module())


def list_update_batches(run: Run) -> Iterator[UpdateBatch]:
    """Return the update batches that the run's timeline records."""
    scenario, end_times, update_counts = run.scenario, run.rounds["end_s"].to_numpy(), run.rounds["updates"].to_numpy()
    return iterate_update_batches(
        to_block(run.timeline), scenario.actors, end_times, update_counts, scenario.settings.server_keeps_data
    )


def _aggregate_timeline(training: FederatedTraining, run: Run) -> Iterator[int]:
    """Yield the number of finished rounds after each change of the global model."""
    if not run.scenario.deployment:
        for batch in list_update_batches(run):
            training.aggregate_updates(batch)
            yield batch.round_number
        return
    end_times, update_counts = run.rounds["end_s"].to_numpy(), run.rounds["updates"].to_numpy()
    rows, keeps_data = to_block(run.timeline), [cell.settings.server_keeps_data for cell in run.scenario.cells]
    for interval in iterate_cloud_intervals(rows, run.scenario.actors, end_times, update_counts, keeps_data):
        for server_index, batch in interval.batches:
            training.servers[server_index].aggregate_updates(batch)
        training.aggregate_servers(interval.round_count, interval.end_time)
        yield max(batch.round_number for _, batch in interval.batches)


def _train_rounds(training: FederatedTraining, run: Run, on_round: Callable[[int], object]) -> str:
    """Return the status."""
    try:
        for round_number in _aggregate_timeline(training, run):
            if training.has_diverged:
                break
            on_round(round_number)
        training.evaluate_model()
    except KeyboardInterrupt:
        return "interrupted"
    return "diverged" if training.has_diverged else "completed"


def prepare_training_output(
    directory: Path, settings: PlotSettings, *, input_paths: Collection[Path] = (), force: bool = False
) -> OutputFiles:
    """Return the output for `save_trainings`, or raise InputError if the overwrite rule forbids `directory`."""
    return OutputFiles(
        directory,
        ["history.csv", "learning.json", settings.get_file_name("learning")],
        input_paths=input_paths,
        force=force,
    )


def save_trainings(trainings: Mapping[str, Training], output: OutputFiles, settings: PlotSettings | None) -> None:
    """Write history.csv, which `fit` reads, learning.json and, with `settings`, the trainings' figure."""
    histories = pd.concat({name: training.history for name, training in trainings.items()}, names=["run"])
    with output.stage_files() as directory:
        save_csv(histories.reset_index("run"), directory / "history.csv")
        save_json({name: training.summary for name, training in trainings.items()}, directory / "learning.json")
        if settings:
            target = next(iter(trainings.values())).summary["target"]
            save_plot(plot_learning, trainings, target, directory=directory, stem="learning", settings=settings)
