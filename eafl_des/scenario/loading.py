"""Scenarios from files, bundled names and overrides, and back to files."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from os.path import exists
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli_w

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.bundle import find_file
from eafl_des.scenario.distributions import is_list
from eafl_des.scenario.inputs import Inputs, prefix_errors, read_toml
from eafl_des.scenario.readers.containers import split_suffixes
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import FILE_KEYS, Settings, is_path_value

Overrides = Mapping[str, Any]
type PluginPaths = Sequence[str | PathLike[str]] | PathLike[str]
Source = Scenario | str | PathLike[str] | Mapping[str, Any]


class ScenarioSpecification(NamedTuple):
    """Validated settings, before any file is read or any client drawn."""

    location: str  # prefixed to error messages
    name: str
    settings: Settings
    inputs: Inputs

    def build_scenario(self, seed: int) -> Scenario:
        with prefix_errors(self.location):
            return build_scenario(self.name, self.settings.model_copy(update={"seed": seed}), self.inputs)


@check_argument_types
def load(source: Source, overrides: Overrides | None = None, *, plugins: PluginPaths = ()) -> Scenario:
    """Load and validate a scenario, read its files and draw its clients.

    Args:
        source: a TOML file, the name of a bundled scenario, a dict with a file's tables, or another scenario.
        overrides: values by dotted key, such as {"power.budget": "20 W"}. None removes a key. A relative path is
            resolved against the working directory, unless it exists only next to the scenario file.
        plugins: Python files that define the policies which the scenario names.

    Raises:
        InputError: if a key, a value or a file is invalid.
    """
    if plugins:
        scenario = load(source, overrides)
        return replace(scenario, inputs=scenario.inputs.attach_plugins(plugins))
    if isinstance(source, Scenario) and not overrides:
        source.inputs.check_reusable()
        return source
    specification = read_specification(source, overrides, resolve_paths=True)
    return specification.build_scenario(specification.settings.seed)


def read_specification(
    source: Source | ScenarioSpecification, overrides: Overrides | None = None, *, resolve_paths: bool = False
) -> ScenarioSpecification:
    """Validate `source` with `overrides`. With `resolve_paths`, their paths are relative to the working directory."""
    if isinstance(source, Scenario | ScenarioSpecification):
        location, name, inputs, tables = source.name, source.name, source.inputs, _get_explicit_tables(source.settings)
    elif isinstance(source, Mapping):
        location, name, inputs, tables = "scenario", "scenario", Inputs(Path()), to_toml_value(source)
    else:
        path = find_file(source)
        location, name, inputs, tables = str(source), path.stem, Inputs(path.parent), read_toml(path)
    inputs.check_reusable()
    with prefix_errors(location):
        if isinstance(tables.get("scenario"), str):
            raise InputError("the key `scenario` makes this a study; run it with `eafl-des sweep`")
        for key, value in flatten_overrides(overrides or {}).items():
            if resolve_paths and is_path_value(key, value):
                value = _resolve_path(value, inputs)
            _apply_override(tables, key, to_toml_value(value))
        return ScenarioSpecification(location, name, Settings.parse_tables(tables), inputs)


def _resolve_path(value: Any, inputs: Inputs) -> Any:
    if is_list(value):
        return [_resolve_path(item, inputs) for item in value]
    if not isinstance(value, str) or not value.strip():
        return value
    path = Inputs(Path()).resolve_path(value.strip())
    scenario_path = inputs.resolve_path(value.strip())
    return value if path == scenario_path or (exists(scenario_path) and not exists(path)) else path


def flatten_overrides(overrides: Overrides) -> dict[str, Any]:
    """Convert {"power": {"budget": 5}} to {"power.budget": 5}, so that the table's other keys are kept."""
    flat: dict[str, Any] = {}
    for name, value in overrides.items():
        if not isinstance(name, str):
            raise InputError(f'the key {format_value(name)} is not a string; write keys such as "power.budget"')
        is_table = isinstance(value, Mapping) and "." not in name
        flat |= {f"{name}.{key}": item for key, item in value.items()} if is_table else {name: value}
    return flat


def parse_override(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE from the command line. The value is TOML, or else a string; an empty value removes the key."""
    key, equals, raw_value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f'--set {format_value(text)}: write KEY=VALUE, as in --set power.budget="20 W"')
    if is_path_value(key, raw_value) and raw_value and Path(raw_value).is_file():
        return key, Path(raw_value)
    try:
        return key, tomllib.loads(f"value = {raw_value}")["value"] if raw_value else None
    except ValueError, RecursionError:
        return key, raw_value


def to_toml_value(value: Any) -> Any:
    """Convert Python and NumPy containers to TOML types. A Path is resolved against the working directory."""
    if isinstance(value, Mapping):
        return {str(key): to_toml_value(item) for key, item in value.items() if item is not None}
    if isinstance(value, PathLike):
        return str(Path(value).absolute())
    if hasattr(value, "tolist"):
        return np.asarray(value).tolist()
    return [to_toml_value(item) for item in value] if is_list(value) else value


def _apply_override(tables: dict[str, Any], key: str, value: Any) -> None:
    *path, leaf_key = key.split(".")
    for name in path:
        if not isinstance(tables.get(name), dict):
            tables[name] = {}
        tables = tables[name]
    if len(path) > 1 and path[0] == "clients" and leaf_key not in tables:  # a new distribution
        tables.clear()
    if value is not None:
        tables[leaf_key] = value
    elif key in Settings.list_dotted_keys():
        tables.pop(leaf_key, None)
    else:
        raise InputError(f"{key}: there is no such key; {format_suggestion(key, Settings.list_dotted_keys())}")


def _get_explicit_tables(settings: Settings) -> dict[str, Any]:
    """Return the tables with only the keys that were set, so that a default never conflicts with an override."""
    tables = settings.to_dict()
    for name, table in tables.items():
        if isinstance(table, dict):
            tables[name] = {key: table[key] for key in getattr(settings, name).model_fields_set & set(table)}
    return tables


def to_files(scenario: Scenario) -> dict[str, bytes]:
    """Return the contents by relative path of scenario.toml, with every default, and of its input files."""
    scenario.inputs.check_reusable()
    tables = scenario.settings.to_dict()
    for key in scenario.population.file_keys:
        tables["clients"].pop(key, None)
    files: dict[str, bytes] = {}
    for key in FILE_KEYS:
        table = tables.get(key.split(".")[0], {})
        if file_value := table.get("file"):
            names = file_value if is_list(file_value) else [file_value]
            stem = f"inputs/{key.split('.')[0]}"
            copies = [
                f"{stem}{f'-{n + 1}' if n else ''}{''.join(split_suffixes(name))}" for n, name in enumerate(names)
            ]
            files |= dict(zip(copies, map(scenario.inputs.read_content, names)))
            table["file"] = copies if is_list(file_value) else copies[0]
    data_files = scenario.settings.learning.read_data_files(scenario.inputs)
    if (data := tables["learning"].get("data")) in data_files:
        tables["learning"]["data"] = copy_name = f"inputs/learning{''.join(split_suffixes(data))}"
        files[copy_name] = data_files[data]
    elif data_files:  # a directory of IDX files
        tables["learning"]["data"] = "inputs"
        files |= {f"inputs/{Path(name).name}": content for name, content in data_files.items()}
    return files | {"scenario.toml": tomli_w.dumps(tables).encode()}
