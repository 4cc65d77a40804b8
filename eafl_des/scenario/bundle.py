"""The scenarios and studies that ship with the package."""

from importlib import resources
from os import PathLike
from os.path import isfile
from pathlib import Path

from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.inputs import read_toml


def list_bundled(subdirectory: str = "") -> dict[str, Path]:
    """Return the bundled TOML files in `subdirectory` by name."""
    return {
        path.stem: path for path in sorted(Path(str(resources.files("eafl_des.bundled")), subdirectory).glob("*.toml"))
    }


def read_description(path: Path) -> str:
    return path.read_text("utf-8").partition("\n")[0].removeprefix("# ")


def find_file(source: str | PathLike[str], kind: str = "scenario", subdirectory: str = "") -> Path:
    """Return the path `source` if it is a file, or else the path of the bundled file of that name."""
    paths = list_bundled(subdirectory)
    try:
        if (path := Path(source)).is_file():
            return path
    except OSError as error:
        raise InputError(f"cannot open {format_value(str(source))}: {error.strerror}; check the path") from None
    if str(source) in paths:
        return paths[str(source)]
    if isfile(f"{source}.toml"):
        remedy = f"did you mean {source}.toml?"
    elif isfile(path / "scenario.toml"):
        remedy = f"it is a saved run, so use `eafl-des replay`, or name {path / 'scenario.toml'}"
    else:
        remedy = f"check the path, or {format_suggestion(path.stem, paths)}"
    raise InputError(f"{source} is neither a file nor a bundled {kind}; {remedy}")


def find_log(source: str | PathLike[str]) -> Path:
    """Return the path of the bundled log if `source` is its name and no file, and else the path `source`."""
    if source == "testbed-log" and not Path(source).is_file():
        return Path(str(resources.files("eafl_des.bundled")), "data", f"{source}.csv")
    return Path(source)


def collect_example_files(name: str, target: Path) -> dict[Path, bytes]:
    """Return the contents by path of the bundled file `name`, as `target`, and of the input files that it names."""
    paths = list_bundled() | list_bundled("studies")
    if name not in paths:
        raise InputError(f"nothing bundled is called {format_value(name)}; {format_suggestion(name, paths)}")
    path = paths[name]
    inputs = [table["file"] for table in read_toml(path).values() if isinstance(table, dict) and "file" in table]
    return {target: path.read_bytes()} | {target.parent / each: (path.parent / each).read_bytes() for each in inputs}
