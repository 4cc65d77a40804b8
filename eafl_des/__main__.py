"""The entry point of the command line. It handles what can fail outside a command, the imports included."""

import errno
import os
import sys
from contextlib import suppress

lazy from eafl_des.cli import app

_STREAM_ERRORS = (errno.EBADF, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOSPC)


def run_command_line() -> None:
    try:
        app(prog_name="eafl-des")
    except KeyboardInterrupt:
        _exit_with_message("interrupted", 130)
    except OSError as error:
        if error.errno not in _STREAM_ERRORS or error.filename:  # a failed write of a file is an InputError by now
            raise
        _exit_with_message(f"error: cannot write the output: {error.strerror}; redirect it elsewhere", 2)


def _exit_with_message(message: str, status: int) -> None:
    with suppress(OSError):
        os.write(2, f"{message}\n".encode())
    for descriptor in (1, 2):  # at exit, Python would try again to write what is still buffered
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.exit(status)


if __name__ == "__main__":
    run_command_line()
