"""Messages, tables, JSON and progress on standard output and standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import typer
lazy from rich.cells import cell_len

from eafl_des.cli.progress import ProgressCallback, log_progress, show_progress_bar


def _escape_control_characters(text: str) -> str:
    """Escape control characters, so that user text cannot send commands to the terminal."""
    return "".join(
        char if char.isprintable() or char == "\n" else char.encode("unicode_escape").decode() for char in text
    )


def print_message(text: str = "") -> None:
    typer.echo(_escape_control_characters(text))


def print_warning(text: str) -> None:
    typer.echo(_escape_control_characters(text), err=True)


def print_note(text: str, as_json: bool) -> None:
    """Print `text`, to standard error if standard output is reserved for JSON."""
    (print_warning if as_json else print_message)(text)


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_table(rows: Iterable[Sequence[object]], align: str) -> None:
    """Print `rows` without wrapping or truncation. `align` has "<" or ">" for each column."""
    cells = [[_escape_control_characters(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    for row in cells:
        paddings = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths))
        print_message(
            "  "
            + "  ".join(
                cell + pad if side == "<" else pad + cell for cell, pad, side in zip(row, paddings, align)
            ).rstrip()
        )


def show_progress(description: str, total: int | None) -> AbstractContextManager[ProgressCallback]:
    """Show progress on standard error, while in a context that yields a function of the completed count."""
    if sys.stderr is None:  # it is closed
        return nullcontext(lambda completed_count: None)
    show = show_progress_bar if sys.stderr.isatty() else log_progress
    return show(_escape_control_characters(description), total)


def to_records(table: Any) -> Any:
    """Return the DataFrame's rows as dicts, with None for missing values."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
