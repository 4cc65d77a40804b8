"""Saving and opening a run's directory (docs/outputs.md)."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from eafl_des.model.errors import InputError
from eafl_des.model.plan import Plan
from eafl_des.results.decisions import read_decisions, save_decisions
from eafl_des.results.explanation import explain_rounds
from eafl_des.results.files import save_csv, save_json
from eafl_des.results.manifest import Manifest, hash_file
from eafl_des.results.migration import migrate_summary
from eafl_des.results.outputs import FIGURE_SUFFIXES, MANIFEST_NAME, OutputDirectory, OutputFiles
from eafl_des.results.run import FORMAT_VERSION, Results
from eafl_des.results.tables import CLIENT_COLUMNS
from eafl_des.results.timeline import get_categories
from eafl_des.results.validation import Validation
from eafl_des.scenario.loading import load, to_files
from eafl_des.scenario.migration import load_format_1_scenario
from eafl_des.scenario.scenario import Scenario

_VALIDATION_NAME = "validation.json"
_DECISIONS_NAME = "decisions.parquet"
_HISTORY_NAME = "history.parquet"
_REPORT_NAME = "report.html"
_RESULT_NAMES = (
    *("summary.json", "timeline.parquet", "rounds.parquet", "clients.parquet", "rounds.csv", "clients.csv"),
    *(_DECISIONS_NAME, _VALIDATION_NAME, _REPORT_NAME, "gantt.png", "topology.png", "map.png"),
    *(_HISTORY_NAME, "history.csv", "learning.png", "rounds.png", "explanations.csv"),
)
# `open_run` never reads these files outside inputs/, so users may edit or delete them.
_EDITABLE_SUFFIXES = (".csv", ".html", *FIGURE_SUFFIXES)


def is_run(directory: Path) -> bool:
    """Return whether `directory` appears to hold a saved run, intact or not."""
    return (directory / MANIFEST_NAME).is_file() or (directory / "summary.json").is_file()


def list_input_paths(scenario: Scenario) -> list[Path]:
    """Return the scenario's own TOML file, the files that it names and its plugins."""
    inputs = scenario.inputs
    paths = map(inputs.resolve_path, (f"{scenario.name}.toml", *inputs.hash_contents()))
    return [*paths, *(Path(plugin.path) for plugin in inputs.plugins)]


def prepare_run_output(
    directory: Path, scenario: Scenario, *, input_paths: Collection[Path] = (), force: bool = False
) -> OutputDirectory:
    """Return the output for a run of `scenario`, or raise InputError if the overwrite rule forbids `directory`."""
    if (directory / "summary.json").resolve() in {path.resolve() for path in input_paths}:
        raise InputError(f"{directory} is an input, and a run cannot replace itself; choose another output path")
    scenario_files = to_files(scenario)
    # A run that is saved again in its own directory rewrites its inputs with identical bytes.
    unchanged_paths = {
        path.resolve()
        for name, content in scenario_files.items()
        if (path := directory / name).is_file() and path.read_bytes() == content
    }
    scenario_paths = [path for path in list_input_paths(scenario) if path.resolve() not in unchanged_paths]
    names = [*_RESULT_NAMES, *scenario_files]
    return OutputDirectory(directory, names, input_paths=[*input_paths, *scenario_paths], force=force)


def save_results(run: Results, output: OutputDirectory, extra_files: Mapping[str, bytes]) -> None:
    """Write the run, and `extra_files` by relative path. All of them get a checksum in the manifest."""
    with output.stage_files() as directory:
        for name, content in {**to_files(run.scenario), **extra_files}.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(content)
        history = {} if run.history is None else {"history": run.history}
        for name, table in {"rounds": run.rounds, "clients": run.clients, **history}.items():
            save_csv(table, directory / f"{name}.csv")
            table.to_parquet(directory / f"{name}.parquet", index=False)
        if run.kept_timeline is not None:
            save_timeline(run.kept_timeline, directory / "timeline.parquet")
            save_csv(explain_rounds(run), directory / "explanations.csv")
        if run.decisions:
            save_decisions(run.decisions, directory / _DECISIONS_NAME)
        if run.validation:
            save_json(run.validation.to_dict(), directory / _VALIDATION_NAME)
        save_json(run.summary | {"format_version": FORMAT_VERSION}, directory / "summary.json")


def save_timeline(timeline: pd.DataFrame, path: Path) -> None:
    """Write the timeline as Parquet."""
    timeline.to_parquet(path, index=False, use_dictionary=["actor", "round", "activity", "outcome", "model_version"])


def add_validation(run: Results, directory: Path, render_report: Callable[[], str], *, force: bool = False) -> None:
    """Store `run.validation` in the saved run, then update its report if it has one.

    Raises:
        InputError: If the overwrite rule forbids either file.
    """
    assert run.validation
    with OutputFiles(directory, [_VALIDATION_NAME], manifest_name=MANIFEST_NAME, force=force).stage_files() as staging:
        save_json(run.validation.to_dict(), staging / _VALIDATION_NAME)
    if (directory / _REPORT_NAME).exists():
        with OutputFiles(directory, [_REPORT_NAME], manifest_name=MANIFEST_NAME, force=force).stage_files() as staging:
            (staging / _REPORT_NAME).write_bytes(render_report().encode())


def open_results[R: Results](result_type: type[R], directory: Path) -> R:
    """Return the run in `directory`, or raise InputError, naming the file, if it is damaged or was edited."""
    try:
        if not is_run(directory):
            raise InputError(f"{directory} holds no saved run; give a directory that `eafl-des run` wrote")
        return _read_results(result_type, directory, _verify_files(directory))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{directory}: the run is damaged ({error}); restore it from a copy, or run it again"
        ) from None


def _verify_files(directory: Path) -> list[str]:
    """Return the names of the run's files, after checking the checksum of each one that is not editable."""
    manifest = Manifest.read_file(directory / MANIFEST_NAME)
    if manifest is None:
        raise InputError(f"{directory / MANIFEST_NAME} is missing, damaged or edited; restore it from a copy")
    if manifest.format_version > FORMAT_VERSION:
        raise InputError(
            f"{directory} has format version {manifest.format_version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade eafl-des"
        )
    for name, checksum in manifest.checksums.items():
        path = directory / name
        is_editable = path.parent == directory and path.suffix in _EDITABLE_SUFFIXES
        if is_editable or (name == _VALIDATION_NAME and not path.exists()):
            continue
        if not path.is_file():
            raise InputError(f"{path} is missing; restore it from a copy, or repeat the run")
        if checksum and not _has_checksum(path, checksum):
            raise InputError(
                f"{path} is damaged or was edited: its checksum differs from that in {MANIFEST_NAME}; restore it from "
                f"a copy. To simulate an edited scenario, use `eafl-des run {directory / 'scenario.toml'}`"
            )
    return list(manifest.checksums)


def _has_checksum(path: Path, checksum: str) -> bool:
    if hash_file(path) == checksum:
        return True
    # Git converts line endings between Windows and Linux, which changes no value.
    content = path.read_bytes().replace(b"\r\n", b"\n")
    return any(hashlib.sha256(content.replace(b"\n", ending)).hexdigest() == checksum for ending in (b"\n", b"\r\n"))


def _read_results[R: Results](result_type: type[R], directory: Path, names: list[str]) -> R:
    summary = json.loads((directory / "summary.json").read_bytes())
    rounds, clients = (pd.read_parquet(directory / f"{name}.parquet") for name in ("rounds", "clients"))
    path = directory / "scenario.toml"
    scenario = load_format_1_scenario(path, clients["id"].tolist()) if summary["format_version"] == 1 else load(path)
    if list(scenario.ids) != clients["id"].tolist():
        raise ValueError("scenario.toml and clients.parquet have different client ids")
    # Another machine's logarithms may differ in the last digit, so the saved values replace the regenerated ones.
    saved_columns = {
        key: clients[column].to_numpy(float, copy=True)
        for column, key in CLIENT_COLUMNS.items()
        if column in clients and clients[column].notna().any()
    }
    scenario = replace(scenario, name=summary["scenario"], clients=replace(scenario.clients, **saved_columns))
    plan = Plan.from_table(clients, summary["plan_method"], summary["plan_gap"], tuple(summary["plan_cases"]))
    plan = replace(plan, fingerprint=scenario.compute_fingerprint(plan.bits, plan.power))
    timeline = None
    if "timeline.parquet" in names:
        timeline = pd.read_parquet(directory / "timeline.parquet")
        for name, categories in get_categories(scenario.actors).items():
            timeline[name] = timeline[name].astype("category").cat.set_categories(categories)
    validation = None
    if _VALIDATION_NAME in names and (validation_path := directory / _VALIDATION_NAME).exists():
        validation = Validation.from_dict(json.loads(validation_path.read_bytes()))
    decisions = read_decisions(directory / _DECISIONS_NAME) if _DECISIONS_NAME in names else None
    history = pd.read_parquet(directory / _HISTORY_NAME) if _HISTORY_NAME in names else None
    saved_paths = tuple(directory.absolute() / name for name in (*names, MANIFEST_NAME))
    summary = migrate_summary(summary, timeline)
    return result_type(
        scenario,
        plan,
        summary,
        rounds,
        clients,
        timeline,
        validation,
        history=history,
        decisions=decisions,
        saved_paths=saved_paths,
    )
