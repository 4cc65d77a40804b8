"""Commands' output that consists of a table and its figure."""

from collections.abc import Iterable
from pathlib import Path

lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

from eafl_des.plots.settings import PlotSettings
lazy from eafl_des.plots.rendering import save_figure
lazy from eafl_des.results.files import save_csv
lazy from eafl_des.results.outputs import OutputFiles


def prepare_table_output(
    directory: Path, stem: str, input_paths: Iterable[Path], force: bool, settings: PlotSettings
) -> OutputFiles:
    return OutputFiles(
        directory, [f"{stem}.csv", settings.get_file_name(stem)], input_paths=list(input_paths), force=force
    )


def save_table_and_figure(output: OutputFiles, table: DataFrame, figure: Figure | None) -> None:
    table_name, figure_name = output.names
    with output.stage_files() as directory:
        save_csv(table, directory / table_name)
        if figure:
            save_figure(figure, directory / figure_name)
