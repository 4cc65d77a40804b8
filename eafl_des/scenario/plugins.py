"""Python files with users' own policies. Only an explicit argument loads one; no scenario or saved run can."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from eafl_des.model.errors import InputError


class PluginError(InputError):
    """A plugin's own code raised an exception."""


@dataclass(frozen=True)
class Plugin:
    """It holds the source, so that it can be sent to workers that cannot see the file."""

    path: str
    source: bytes

    def load_definitions(self) -> dict[str, Callable[..., Any]]:
        """Run the file in a new module, so that no state passes between runs, and return its public callables."""
        module = sys.modules["eafl_des_plugin"] = ModuleType("eafl_des_plugin")  # dataclasses look their module up
        module.__file__ = self.path
        with self.report_exceptions():
            exec(compile(self.source, self.path, "exec"), vars(module))
        return {name: value for name, value in vars(module).items() if callable(value) and not name.startswith("_")}

    @contextmanager
    def report_exceptions(self) -> Iterator[None]:
        """Turn an exception in the plugin's code into a PluginError with its file and line."""
        try:
            yield
        except Exception as error:
            lines = [
                line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == self.path
            ]
            location = f"{self.path}, line {lines[-1]}" if lines else self.path
            raise PluginError(f"{location}: {type(error).__name__}: {error}; correct the code") from error
