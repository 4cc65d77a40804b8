"""Export of the timeline for other tools."""

import bz2
import gzip
import json
import lzma
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError, format_suggestion
from eafl_des.model.timeline import ACTIVITIES, OUTCOMES
from eafl_des.results.files import save_csv
from eafl_des.results.outputs import OutputFiles
from eafl_des.results.run import Results
from eafl_des.results.storage import list_input_paths, save_timeline
from eafl_des.results.timeline import to_block

_BLOCK_ROW_COUNT = 100_000
_FORMAT_BY_SUFFIX = {".csv": "csv", ".json": "perfetto", ".parquet": "parquet"}
_PLAIN_TEXT_SUFFIXES = ("", ".txt")
_OPENER_BY_SUFFIX: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@check_argument_types
def export(run: Results, path: str | PathLike[str], format: str | None = None, *, force: bool = False) -> None:
    """Write the run's timeline to a file whose suffix determines the content.

    Args:
        run: A run with a timeline.
        path: Ends in .csv, .parquet or .json (Chrome trace JSON, for ui.perfetto.dev). After .csv or .json, the
            suffix .gz, .bz2 or .xz compresses the file.
        format: "csv", "parquet" or "perfetto". It must agree with the suffix, and is needed only for a Perfetto
            trace in a file that ends in .txt or has no suffix.
        force: Also replace a file that was modified, or that `export` did not write. Inputs are never replaced.

    Raises:
        InputError: If the suffix does not match the format, or `path` may not be replaced.
    """
    path = Path(path)
    format = _resolve_format(path, format)
    output = OutputFiles.from_path(path, input_paths=[*run.saved_paths, *list_input_paths(run.scenario)], force=force)
    with output.stage_files() as directory:
        if format == "perfetto":
            _save_trace(run, directory / path.name)
        else:
            (save_csv if format == "csv" else save_timeline)(run.timeline, directory / path.name)


def _resolve_format(path: Path, format: str | None) -> str:
    if format is not None and format not in _FORMAT_BY_SUFFIX.values():
        raise InputError(f"there is no format {format!r}; {format_suggestion(format, _FORMAT_BY_SUFFIX.values())}")
    is_compressed = path.suffix.lower() in _OPENER_BY_SUFFIX
    suffix = (Path(path.stem) if is_compressed else path).suffix.lower()
    if suffix in _PLAIN_TEXT_SUFFIXES and format != "parquet":
        return format or "csv"
    if suffix not in _FORMAT_BY_SUFFIX or (is_compressed and suffix == ".parquet"):
        raise InputError(
            f"{path}: unsupported suffix; use .parquet, or .csv or .json optionally followed by .gz, .bz2 or .xz"
        )
    if format not in (None, _FORMAT_BY_SUFFIX[suffix]):
        raise InputError(f"{path}: the suffix {suffix} does not match the format {format!r}; change one of them")
    return _FORMAT_BY_SUFFIX[suffix]


def _save_trace(run: Results, path: Path) -> None:
    """Write one track per actor, with the servers and aggregators above the clients."""
    rows, actors = to_block(run.timeline), run.scenario.actors
    metadata = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": run.summary["scenario"]}}]
    for actor in np.unique(rows.actor).tolist():
        sort_index = actor if actors.is_client[actor] else actor - len(actors)
        arguments = {"thread_name": {"name": actors.ids[actor]}, "thread_sort_index": {"sort_index": sort_index}}
        metadata += [
            {"ph": "M", "pid": 1, "tid": actor + 1, "name": name, "args": args} for name, args in arguments.items()
        ]
    with _OPENER_BY_SUFFIX.get(path.suffix.lower(), open)(path, "wt", encoding="utf-8") as file:
        file.write('{"displayTimeUnit":"ms","traceEvents":[\n' + ",\n".join(map(json.dumps, metadata)))
        for first_row in range(0, len(rows.actor), _BLOCK_ROW_COUNT):
            block = zip(*(column[first_row : first_row + _BLOCK_ROW_COUNT].tolist() for column in rows))
            # Perfetto drops slices that partly overlap, so both ends are rounded before they are subtracted.
            file.writelines(
                f',\n{{"ph":"X","pid":1,"tid":{actor + 1},"name":"{ACTIVITIES[activity]}","cat":"{OUTCOMES[outcome]}",'
                f'"ts":{round(start * 1e6)},"dur":{round(end * 1e6) - round(start * 1e6)},'
                f'"args":{{"round":{round_number},"outcome":"{OUTCOMES[outcome]}","bits":{bits},"energy_j":{energy},'
                f'"model_version":{model_version}}}}}'.replace(":nan", ":null")
                for actor, round_number, activity, start, end, outcome, bits, energy, model_version, *_ in block
            )
        file.write("\n]}\n")
