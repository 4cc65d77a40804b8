"""The arguments and options that several commands share, and their resolution."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from eafl_des.results.files import report_write_errors
lazy from eafl_des.scenario.loading import parse_override

ScenarioName = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file, or the name of a bundled scenario.")
]
RunDirectory = Annotated[Path, typer.Argument(metavar="RUN", help="A directory that `run` wrote.")]
OutputOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The output directory. Default: a new one under runs/.")
]
SetOptions = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key; KEY= removes it.")
]
PluginOptions = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="Make this file's policies available by name. Repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Write no plots.")]
Force = Annotated[
    bool, typer.Option("--force", help="Overwrite modified or unrecognized files. Inputs are never overwritten.")
]


def parse_overrides(assignments: list[str] | None) -> dict[str, Any]:
    return dict(map(parse_override, assignments or ()))


@contextmanager
def reserve_output_directory(directory: Path | None, default_name: str) -> Iterator[Path]:
    """Yield `directory`, or else a new one under runs/, created at once so that two commands never share it."""
    if directory:
        yield directory
        return
    is_first_output = not Path("runs").exists()
    with report_write_errors(Path("runs")):
        Path("runs").mkdir(exist_ok=True)
        for attempt in count(1):
            directory = Path("runs", default_name if attempt == 1 else f"{default_name}-{attempt}")
            with suppress(FileExistsError):
                directory.mkdir(parents=True)
                break
    assert directory
    try:
        yield directory
    finally:
        with suppress(OSError):  # succeeds only for directories that are still empty
            directory.rmdir()
            if is_first_output:
                directory.parent.rmdir()
