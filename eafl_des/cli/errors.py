"""Exit statuses, and the conversion of exceptions into them."""

import io
import sys
from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from typing import Any

import typer

from eafl_des.cli.terminal import print_warning
from eafl_des.model.errors import CrossCheckError, InputError, SolverError


class ExitStatus(IntEnum):
    CHECK_FAILED = 1
    BAD_INPUT = 2
    STALLED = 3
    SOLVER_FAILED = 4
    INCONCLUSIVE = 5
    INTERRUPTED = 130


VERDICT_EXIT_STATUSES = {"passed": 0, "failed": ExitStatus.CHECK_FAILED, "inconclusive": ExitStatus.INCONCLUSIVE}


def report_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that expected errors become a message and an exit status."""

    @wraps(command)
    def call_command(**arguments: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows code page may lack Greek letters
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            command(**arguments)
        except InputError as error:
            print_warning(f"error: {error}")
            raise typer.Exit(ExitStatus.BAD_INPUT) from None
        except SolverError as error:
            print_warning(f"solver failure: {error}")
            raise typer.Exit(ExitStatus.SOLVER_FAILED) from None
        except CrossCheckError as error:
            print_warning(f"cross-check failed: {error}")
            raise typer.Exit(ExitStatus.CHECK_FAILED) from None
        except MemoryError as error:
            remedies = getattr(error, "__notes__", ["use fewer clients, rounds or trace rows, or --summary-only"])
            print_warning(f"error: out of memory; {remedies[0]}")
            raise typer.Exit(ExitStatus.BAD_INPUT) from None
        except KeyboardInterrupt:
            print_warning("interrupted")
            raise typer.Exit(ExitStatus.INTERRUPTED) from None

    return call_command
