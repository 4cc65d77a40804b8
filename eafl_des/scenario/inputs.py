"""The files that a scenario names. Their bytes are kept, so that it can be saved or sent to another machine."""

import hashlib
import tomllib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Any

from eafl_des.model import limits
from eafl_des.model.errors import InputError
from eafl_des.scenario.plugins import Plugin
from eafl_des.scenario.readers.containers import SIZE_REMEDY, unpack_container
from eafl_des.scenario.readers.text import decode_text


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix `location` to every line of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError("\n".join(f"{location}: {line}" for line in str(error).splitlines())) from None


def read_bytes(path: Path, limit: limits.Limit = limits.FILE_BYTES) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"there is no file {path}; check the path")
        limit.check_amount(path.stat().st_size, str(path), SIZE_REMEDY)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None


def read_unpacked_bytes(path: Path) -> bytes:
    """Return the content of the file at `path`, decompressed or converted to CSV as its suffix requires."""
    content = read_bytes(path)
    with prefix_errors(path):
        return unpack_container(content, path.name)


def read_toml(path: Path) -> dict[str, Any]:
    content = read_bytes(path, limits.SCENARIO_BYTES)
    with prefix_errors(path):
        text = decode_text(content)
        try:
            return tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f'this is not TOML: {error}; write text and quantities in straight quotes ("20 MHz"), numbers with '
                "a decimal point, and paths with / or in 'single quotes'"
            ) from None


class Inputs:
    """Files by the name that the scenario gives them, each read and parsed once."""

    def __init__(self, directory: Path) -> None:
        self.directory = str(directory.absolute())  # a pickled Path cannot pass between Windows and Linux
        self.reuse_error: str | None = None  # why a saved run's inputs cannot be simulated again
        self.plugins: tuple[Plugin, ...] = ()
        self._contents: dict[str, bytes] = {}
        self._parsed: dict[Hashable, Any] = {}

    def resolve_path(self, name: str) -> Path:
        """Return the path of the file that the scenario calls `name`."""
        return self.directory / Path(name.replace("\\", "/")).expanduser()

    def has_file(self, name: str) -> bool:
        return name in self._contents or isfile(self.resolve_path(name))

    def read_content(self, name: str) -> bytes:
        if name not in self._contents:
            self._contents[name] = read_bytes(self.resolve_path(name))
        return self._contents[name]

    def replace_content(self, name: str, content: bytes) -> None:
        """Use `content` for the file `name`, which must not have been parsed yet."""
        self._contents[name] = content

    def parse_file[T](self, reader: Callable[..., T], name: str, *options: Hashable) -> T:
        """Return `reader(content, *options)` for the file `name`, after unpacking its container format."""
        key = (reader, name, options)
        if key not in self._parsed:
            try:
                content = self.read_content(name)
                with prefix_errors(name):
                    self._parsed[key] = reader(unpack_container(content, name), *options)
            except MemoryError as error:
                error.add_note(f"{name} is too large to read on this machine; {SIZE_REMEDY}")
                raise
        parsed: T = self._parsed[key]
        return parsed

    def check_reusable(self) -> None:
        """Raise an InputError if these are the inputs of a saved run that this release reads differently."""
        if self.reuse_error:
            raise InputError(self.reuse_error)

    def attach_plugins(self, paths: Iterable[str | PathLike[str]] | str | PathLike[str]) -> Inputs:
        """Return the same files with these plugins in place of any earlier ones."""
        inputs, paths = copy(self), [paths] if isinstance(paths, str | PathLike) else paths
        inputs.plugins = tuple(Plugin(str(path), read_bytes(Path(path))) for path in paths)
        return inputs

    def hash_contents(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(self._contents.items())}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_parsed": {}}
