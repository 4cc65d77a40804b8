"""Atomic writes, and the encoding of JSON and CSV files. results/outputs.py decides what may be overwritten."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

lazy import pandas as pd
lazy from filelock import FileLock

from eafl_des.model.errors import InputError

STAGING_NAME = ".eafl-des-staging"
LOCK_NAME = ".eafl-des-lock"


@contextmanager
def report_write_errors(target: Path) -> Iterator[None]:
    """Convert an OSError into an InputError that names `target`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {target}: {error.strerror or error}; free disk space or choose another path"
        ) from None


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and exclude other writers from it. The operating system unlocks it if the process dies."""
    is_new = not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / LOCK_NAME):
            try:
                yield
            finally:
                with suppress(OSError):  # Windows cannot delete an open file; there, FileLock deletes it on release
                    (directory / LOCK_NAME).unlink()
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()  # succeeds only if nothing was written


@contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty temporary directory inside `directory`, and so on its file system.

    The caller holds `lock_directory(directory)`, so an existing staging directory belongs to a killed process.
    """
    staging_directory = directory / STAGING_NAME
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        staging_directory.mkdir()
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def flush_file(path: Path) -> None:
    """Flush the file to the disk, so that a power failure after its renaming cannot leave it empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def write_file_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path with the name of `target`, which replaces `target` unconditionally once complete."""
    with (
        report_write_errors(target),
        lock_directory(target.parent),
        create_staging_directory(target.parent) as staging_directory,
    ):
        yield (temporary_path := staging_directory / target.name)
        flush_file(temporary_path)
        temporary_path.replace(target)


def save_json(value: Any, path: Path) -> None:
    """Write `value` as indented JSON, with the same bytes on every platform."""
    path.write_text(json.dumps(value, indent=2) + "\n", newline="\n")


def save_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` as CSV. Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""

    def escape_formulas(text: Any) -> Any:
        return text.str.replace(r"^('*[=+\-@])", r"'\1", regex=True)

    escaped = table.copy(deep=False)
    for name, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            escaped[name] = column.cat.rename_categories(escape_formulas(column.cat.categories.astype("string")))
        elif not pd.api.types.is_numeric_dtype(column):
            escaped[name] = escape_formulas(column.astype("string"))
    escaped.to_csv(path, index=False, lineterminator="\n")
