"""Run a study."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.plots.settings import PlotSettings, resolve_plot_settings
from eafl_des.results.files import save_csv
from eafl_des.results.learning import find_common_target, unpack_histories
from eafl_des.results.outputs import OutputFiles
from eafl_des.results.summary_table import SummaryTable, build_summary_table
from eafl_des.results.verdicts import COVERAGE_TOLERANCE, Metric, select_metric
from eafl_des.scenario.loading import PluginPaths
from eafl_des.studies import DEFAULT_WORKER_TIMEOUT
from eafl_des.studies.checkpoints import CheckpointStore
from eafl_des.studies.evaluation import list_measures
from eafl_des.studies.plugins import attach_plugins
from eafl_des.studies.study import Chunk, Study, load_study
from eafl_des.studies.summary import summarize_study
from eafl_des.studies.workers import compute_chunks
lazy from eafl_des.plots.learning import plot_accuracy
lazy from eafl_des.plots.options import FigureOptions
lazy from eafl_des.plots.rendering import save_plot
lazy from eafl_des.plots.study import plot_pareto_front, plot_study

_FIGURES = ("mean", "median", "pareto")
_TABLE_NAMES = ("draws.csv", "summary.csv", "summary.md", "summary.tex", "histories.csv")
_AXIS_LABELS = {"energy_j": "clients' energy (J)", "offload_time_s": "offload time (s)", "lost_work_s": "lost work (s)"}
_COUNT_COLUMNS = ("rounds", "empty_rounds", "dropped_updates", "late_updates", "top_ups", "online_at_start")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`."""

    study: Study
    draws: pd.DataFrame  # one row per draw
    summary: pd.DataFrame  # one row per scheme and grid point
    metric: Metric  # the time that the verdicts are about
    histories: pd.DataFrame | None  # one row per draw and evaluation, with [learning]

    @property
    def summary_table(self) -> SummaryTable:
        """The main columns of `summary` as text, with `to_markdown()` and `to_latex()`."""
        return build_summary_table(self.summary, self.study.keys, self.metric)

    def plot(self, figure: str = "mean", metric: str | None = None, **options: Unpack[FigureOptions]) -> Figure:
        """Return a plot of the summary, with the data coverage beside every other quantity.

        Args:
            figure: "mean" (with its interval) or "median" over the grid's first key, or "pareto" for the mean against
                the data coverage. With [learning], "accuracy" is the mean accuracy over simulated time.
            metric: A numeric column of `draws`, such as "energy_j". By default, the time that the verdicts are about.
                "pareto" takes only that one.
            options: See `FigureOptions`.

        Raises:
            InputError: If `figure` or `metric` is unknown.
        """
        _check_choice("figure", figure, self.figure_names)
        if figure == "accuracy":
            target = find_common_target(cell.settings for cell in self.study.cells)
            return plot_accuracy(self.histories, target, self.study.keys, **options)
        column = metric or self.metric.column
        _check_choice("metric", column, [self.metric.column] if figure == "pareto" else list_measures(self.study))
        label = f"{self.metric.description} (s)" if column == self.metric.column else _AXIS_LABELS.get(column, column)
        if figure == "pareto":
            return plot_pareto_front(self.summary, self.study.keys, column, label, **options)
        axis_labels = {column: label, "data_coverage": "data coverage"}
        return plot_study(self.summary, self.study.keys, self._get_x_values(), figure, axis_labels, **options)

    @property
    def has_unequal_coverage(self) -> bool:
        """Whether a scheme covers much less data than another at its grid point, or trades data along the grid."""
        coverages = self.summary["data_coverage_mean"]
        points = [self.summary[key].astype(str) for key in self.study.keys]
        highest = coverages.groupby(points).transform("max") if points else coverages.max()
        return bool((self.summary["trades_data"] | (coverages < (1 - COVERAGE_TOLERANCE) * highest)).any())

    @property
    def figure_names(self) -> tuple[str, ...]:
        return _FIGURES + ("accuracy",) * (self.histories is not None)

    def _get_x_values(self) -> list[float] | None:
        """Return the first key's value in each cell, in SI units, if it is a number."""
        if not self.study.keys:
            return None
        values: list[Any] = [cell.settings for cell in self.study.cells]
        for name in self.study.keys[0].split("."):
            values = [getattr(value, name, None) for value in values]
        values = [value[0] if isinstance(value, tuple) and len(value) == 1 else value for value in values]
        return values if all(type(value) in (int, float) and np.isfinite(value) for value in values) else None

    def __repr__(self) -> str:
        return repr(self.summary)

    def _repr_html_(self) -> str:
        return str(self.summary.to_html(max_rows=20, index=False))


@check_argument_types
def sweep(
    study: str | PathLike[str] | Mapping[str, Any] | Study,
    out: str | PathLike[str] | None = None,
    *,
    draws: int | None = None,
    plugins: PluginPaths = (),
    workers: int | None = None,
    scheduler: str | None = None,
    worker_timeout: float = DEFAULT_WORKER_TIMEOUT,
    plots: bool | PlotSettings = True,
    metrics: Iterable[str] = (),
    force: bool = False,
    on_progress: Callable[[int], object] = lambda completed_count: None,
) -> Sweep:
    """Run a study.

    Args:
        study: A TOML file, the name of a bundled study, or a dict with a file's tables.
        out: The directory for checkpoints, tables and plots. The same call resumes an interrupted study in it, and a
            call with more draws computes only the additional ones.
        draws: Overrides the study's number of seeds.
        plugins: Python files that define the policies which the study names. Their source is sent to the workers.
        workers: The number of local processes; by default one per core.
        scheduler: The address of a Dask scheduler, whose workers replace the local processes.
        worker_timeout: Seconds to wait while no worker is connected to `scheduler`; `math.inf` waits indefinitely.
        plots: Also write mean.png, median.png and pareto.png to `out`. A `PlotSettings` gives their format and options.
        metrics: Further columns of the draws, such as "energy_j", whose means are plotted to NAME.png.
        force: Also replace modified files and the results of another study. Inputs are never replaced.
        on_progress: Called with the number of completed runs.

    Returns:
        The tables of draws and of their statistics. A failed draw is a row with the status "failed".

    Raises:
        InputError: If the study is invalid, `out` may not be replaced, or the workers cannot run the study.
    """
    if not worker_timeout >= 0:
        raise InputError(f"worker_timeout = {worker_timeout}: give 0 or more seconds")
    study = attach_plugins(study if isinstance(study, Study) else load_study(study, draws), plugins)
    for metric in (metrics := [metrics] if isinstance(metrics, str) else list(metrics)):
        _check_choice("metric", metric, list_measures(study))
    output = checkpoints = None
    if out is not None:
        input_paths = list(map(Path, study.input_paths))
        stems = (*_FIGURES, "accuracy", *list_measures(study))
        names = [*_TABLE_NAMES, *map(resolve_plot_settings(plots).get_file_name, stems)]
        output = OutputFiles(Path(out), names, input_paths=input_paths, force=force)
        checkpoints = CheckpointStore(Path(out), study, input_paths, force)
    parts = [list(checkpoints.read_chunks(index)) if checkpoints else [] for index in range(len(study.cells))]
    pending_chunks = list(_iter_pending_chunks(study, parts))
    completed_count = len(study.cells) * study.draws - sum(len(chunk.seeds) for chunk in pending_chunks)
    on_progress(completed_count)
    with closing(compute_chunks(study, pending_chunks, workers, scheduler, worker_timeout)) as results:
        for chunk, rows in results:
            is_retryable = rows.pop("is_retryable").any()
            if checkpoints and not is_retryable:
                checkpoints.write_chunk(chunk, rows)
            parts[chunk.cell_index].append(rows)
            completed_count += len(rows)
            on_progress(completed_count)

    table, verdict_metric = _assemble_draws(study, parts), select_metric(cell.settings for cell in study.cells)
    histories = unpack_histories(table, ["scheme", *study.keys])
    table = table.drop(columns="history", errors="ignore")
    result = Sweep(study, table, summarize_study(study, table, verdict_metric), verdict_metric, histories)
    if output:
        _save_result(result, output, plots, metrics)
    return result


def _check_choice(parameter: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"unknown {parameter} {format_value(value)}; {format_suggestion(value, choices)}")


def _iter_pending_chunks(study: Study, parts: list[list[pd.DataFrame]]) -> Iterator[Chunk]:
    """Yield the study's chunks, split and trimmed to the seeds that `parts`, the rows of each cell, lack."""
    stored_seeds = [{seed for rows in cell_parts for seed in rows["seed"].tolist()} for cell_parts in parts]
    for cell_index, seeds in study.iter_chunks():
        for is_stored, group in groupby(seeds, stored_seeds[cell_index].__contains__):
            if not is_stored:
                missing_seeds = list(group)
                yield Chunk(cell_index, range(missing_seeds[0], missing_seeds[-1] + 1))


def _assemble_draws(study: Study, parts: list[list[pd.DataFrame]]) -> pd.DataFrame:
    """Return one labeled row per cell and seed. Checkpoints may overlap, and may hold more draws than the study has."""
    rows = pd.concat(
        (pd.concat(cell_parts).drop_duplicates("seed").sort_values("seed")[: study.draws] for cell_parts in parts),
        ignore_index=True,
    )
    labels = pd.DataFrame([cell.labels for cell in study.cells])
    labels = labels.loc[labels.index.repeat(study.draws)].reset_index(drop=True)
    return pd.concat([labels, rows.astype(dict.fromkeys(_COUNT_COLUMNS, "Int64"))], axis=1)


def _save_result(result: Sweep, output: OutputFiles, plots: bool | PlotSettings, metrics: Iterable[str]) -> None:
    settings = resolve_plot_settings(plots)
    with output.stage_files() as directory:
        save_csv(result.draws, directory / "draws.csv")
        save_csv(result.summary, directory / "summary.csv")
        if result.histories is not None:
            save_csv(result.histories, directory / "histories.csv")
        table = result.summary_table
        (directory / "summary.md").write_text(table.to_markdown(), "utf-8", newline="\n")
        (directory / "summary.tex").write_text(table.to_latex(), "utf-8", newline="\n")
        for figure in result.figure_names * bool(plots):
            save_plot(result.plot, figure, directory=directory, stem=figure, settings=settings)
        for metric in metrics:
            save_plot(result.plot, "mean", metric, directory=directory, stem=metric, settings=settings)
