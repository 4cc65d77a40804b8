"""The commands for getting started."""

from pathlib import Path
from typing import Annotated

import typer

from eafl_des.cli.arguments import Force
from eafl_des.cli.terminal import print_message, print_table
lazy from eafl_des.results.outputs import OutputFiles
lazy from eafl_des.scenario.bundle import collect_example_files, list_bundled, read_description


def list_scenarios() -> None:
    """List the bundled scenarios and studies."""
    for heading, subdirectory in (
        ("Scenarios, for run, plan, validate and compare:", ""),
        ("\nStudies, for sweep:", "studies"),
    ):
        print_message(heading)
        print_table([(name, read_description(path)) for name, path in list_bundled(subdirectory).items()], "<<")


def create_scenario(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("scenario.toml"),
    like: Annotated[
        str, typer.Option(metavar="NAME", help="The bundled scenario or study to start from.")
    ] = "paper-static",
    force: Force = False,
) -> None:
    """Write a commented scenario to edit."""
    files = collect_example_files(like, file)
    # Two scenarios in one directory may share a data file, so a file with the right content is not a conflict.
    outputs = {
        path: OutputFiles.from_path(path, force=force)
        for path, content in files.items()
        if not path.is_file() or path.read_bytes() != content
    }
    for path, output in outputs.items():
        with output.stage_files() as directory:
            (directory / path.name).write_bytes(files[path])
    print_message(f"Wrote {', '.join(map(str, files))}")
