"""A study file, validated and split into chunks."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from eafl_des.api.comparison import resolve_schemes
from eafl_des.api.training import check_trainable
from eafl_des.model import limits
from eafl_des.model.errors import InputError, format_value
from eafl_des.scenario.bundle import find_file
from eafl_des.scenario.distributions import is_list
from eafl_des.scenario.inputs import Inputs, prefix_errors, read_toml
from eafl_des.scenario.loading import (
    Overrides,
    ScenarioSpecification,
    flatten_overrides,
    read_specification,
    to_toml_value,
)
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.schema import Choice, Count, Name, Names, Table
from eafl_des.scenario.settings import Settings, is_path_value
from eafl_des.studies.batches import list_unbatched_effects, needs_recurrence


class StudyFile(Table):
    scenario: Name
    draws: Count = 100
    schemes: Names | None = None
    evaluate: Choice[Literal["simulate", "formula", "both"]] | None = None
    set: dict[str, Any] = {}  # noqa: RUF012
    grid: dict[str, Any] = {}  # noqa: RUF012
    variants: dict[str, dict[str, Any]] = {}  # noqa: RUF012


class Cell(NamedTuple):
    """One scheme at one point of the grid, with one evaluation method."""

    labels: dict[str, Any]  # its columns in the table of draws
    settings: Settings
    chunk_size: int  # the number of draws that are evaluated together


class Chunk(NamedTuple):
    cell_index: int
    seeds: range


@dataclass(frozen=True, eq=False)
class Study:
    """Everything that a worker needs, including the input files. It holds no Path, which Windows and Linux cannot
    exchange by pickle.
    """

    name: str
    keys: list[str]  # of the grid
    cells: list[Cell]
    draws: int
    inputs: Inputs
    source_hash: str
    input_paths: list[str]

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the initial chunks. They depend only on the study; only simulated ones are split later."""
        for index, cell in enumerate(self.cells):
            seeds = range(cell.settings.seed, cell.settings.seed + self.draws)
            yield from (
                Chunk(index, seeds[first : first + cell.chunk_size]) for first in range(0, self.draws, cell.chunk_size)
            )


@cache
def hash_source_code() -> str:
    """Return a hash of the modules that affect the results of a study."""
    sources = sorted(Path(__file__).parents[1].glob("**/*.py"), key=Path.as_posix)
    relevant_sources = [path for path in sources if path.parent.name not in ("bundled", "cli", "plots", "report")]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in relevant_sources).encode()).hexdigest()


def load_study(
    source: str | PathLike[str] | Mapping[str, Any],
    draws: int | None = None,
    assignments: Overrides = frozendict(),
    omitted_schemes: Collection[str] = (),
) -> Study:
    """Return the study in a TOML file, under a bundled name or in a dict.

    `draws` overrides its number of draws, `assignments` extend its table [set], and `omitted_schemes` are not run.
    """
    path = Path("study") if isinstance(source, Mapping) else find_file(source, "study", "studies")
    tables = to_toml_value(source) if isinstance(source, Mapping) else read_toml(path)
    with prefix_errors(path if isinstance(source, Mapping) else source):
        if "scenario" not in tables and "clients" in tables:
            raise InputError("this is a scenario; use `eafl-des compare`, or name it as `scenario` in a study file")
        file = StudyFile.parse_tables(tables | ({} if draws is None else {"draws": draws}))
        scenario_path = path.parent / file.scenario.replace("\\", "/")
        base = read_specification(scenario_path if scenario_path.is_file() or scenario_path.suffix else file.scenario)
        fixed_overrides, grid = _normalize_overrides(file.set, path), _normalize_overrides(file.grid, path)
        fixed_overrides |= _normalize_overrides(assignments, Path("study").absolute())
        for key, values in grid.items():
            if key in ("seed", "scheme") or not is_list(values) or not values:
                remedy = {"seed": "use draws", "scheme": "use schemes"}.get(key, "give a list of values")
                raise InputError(f"grid: {key} = {format_value(values)}: {remedy}")
            if len({str(_format_label(value)) for value in values}) < len(values):
                raise InputError(f"grid: {key} = {format_value(values)} has a duplicate value; remove one")
        schemes = _resolve_scheme_overrides(file, str(fixed_overrides.get("scheme", base.settings.scheme)), path)
        if not set(omitted_schemes) < set(schemes):
            raise InputError(f"cannot omit {list(omitted_schemes)}; omit some, but not all, of {list(schemes)}")
        schemes = {name: keys for name, keys in schemes.items() if name not in omitted_schemes}
        if conflicts := [(name, key) for name, keys in schemes.items() for key in keys if key in grid]:
            raise InputError("the scheme {!r} sets {}, and so does the grid; leave one out".format(*conflicts[0]))
        cell_count = math.prod(map(len, grid.values())) * len(schemes) * (2 if file.evaluate == "both" else 1)
        limits.STUDY_CELLS.check_amount(cell_count, "grid", "use fewer values")
        limits.STUDY_ROWS.check_amount(cell_count * file.draws, "draws", "lower it, or use fewer values in the grid")
        cells = []
        for values in product(*grid.values()):
            point, scenarios = dict(zip(grid, values)), {}
            for scheme, overrides in schemes.items():
                keys = fixed_overrides | overrides | point
                specification = read_specification(
                    base, {key: None if value == "" else value for key, value in keys.items()}
                )
                scenarios[scheme] = specification.settings, _build_sample_scenario(specification, file.draws)
                if specification.settings.learning.data:
                    with prefix_errors(scheme):
                        check_trainable(scenarios[scheme][1])
            methods = _select_methods(
                None if "learning.data" in assignments else file.evaluate,
                [scenario for _, scenario in scenarios.values()],
            )
            for (scheme, (settings, scenario)), method in product(scenarios.items(), methods):
                labels = {"scheme": scheme} | {key: _format_label(value) for key, value in point.items()}
                cells.append(Cell(labels | {"evaluate": method}, settings, _estimate_chunk_size(scenario, method)))
    input_paths = [path, scenario_path, *map(base.inputs.resolve_path, base.inputs.hash_contents())]
    return Study(path.stem, list(grid), cells, file.draws, base.inputs, hash_source_code(), list(map(str, input_paths)))


def _build_sample_scenario(specification: ScenarioSpecification, draws: int) -> Scenario:
    """Return the scenario of any valid seed. An error of one seed fails that draw; an error of all fails the study."""
    for seed in range(specification.settings.seed + 1, specification.settings.seed + min(draws, 5)):
        with suppress(InputError):
            return specification.build_scenario(seed)
    return specification.build_scenario(specification.settings.seed)


def _resolve_scheme_overrides(file: StudyFile, default_scheme: str, path: Path) -> dict[str, dict[str, Any]]:
    names = file.schemes or tuple(file.variants) or (default_scheme,)
    if len(set(names)) < len(names):
        raise InputError(f"schemes = {list(names)} has a duplicate name; remove one")
    if unused := [name for name in file.variants if name not in names]:
        raise InputError(f"variants.{unused[0]} is not among the schemes; add it there, or leave schemes out")
    if reseeded := [name for name, keys in file.variants.items() if "seed" in keys]:
        raise InputError(f"variants.{reseeded[0]} sets seed, so its draws would not be paired; move that to [set]")
    built_in = resolve_schemes(name for name in names if name not in file.variants)
    return {name: _normalize_overrides(built_in.get(name) or file.variants[name], path) for name in names}


def _normalize_overrides(table: Mapping[str, Any], study_path: Path) -> dict[str, Any]:
    """Return `table` with dotted keys, and with file names resolved against the directory of `study_path`."""

    def resolve_file(value: Any) -> Any:
        if is_list(value):
            return [resolve_file(item) for item in value]
        return (
            study_path.parent / value
            if isinstance(value, str) and value and (study_path.parent / value).exists()
            else value
        )

    return {
        key: resolve_file(value) if is_path_value(key, value) else value
        for key, value in flatten_overrides(table).items()
    }


def _format_label(value: Any) -> Any:
    if isinstance(value, Mapping):
        return " ".join(f"{name} {_format_label(item)}" for name, item in value.items())
    if is_list(value):
        return f"[{', '.join(str(_format_label(item)) for item in value)}]"
    return value if isinstance(value, int | float) else str(value) or "none"


def _select_methods(evaluate: str | None, scenarios: list[Scenario]) -> tuple[str, ...]:
    """Return the methods for the schemes of one grid point. They share a method, since their draws are paired."""
    uncovered = [effect for scenario in scenarios for effect in list_unbatched_effects(scenario)]
    uncovered += ["learning"] * any(scenario.settings.learning.data for scenario in scenarios)
    if uncovered and evaluate in ("formula", "both"):
        raise InputError(
            f"the formulas leave out {', '.join(dict.fromkeys(uncovered))}, which the scenario has; "
            'set evaluate = "simulate"'
        )
    return ("formula", "simulate") if evaluate == "both" else (evaluate or ("simulate" if uncovered else "formula"),)


def _estimate_chunk_size(scenario: Scenario, method: str) -> int:
    """Return the number of seeds in a chunk that takes about 0.5 s for `scenario`."""
    if scenario.settings.learning.data:
        return 1
    segments, client_count = scenario.cohort.segments, len(scenario.ids)
    update_count = int(segments.rounds @ segments.updates)
    if method == "simulate":
        return min(max(200_000 // (update_count + 10 * client_count), 1), 50)
    size = 50_000 // (client_count + len(segments.first) ** 2)
    if needs_recurrence(scenario):  # below 5,000 values, the cost of a round is that of NumPy's calls
        size = min(size, max(5_000_000 // (update_count + 1), 5000 // client_count))
    return min(max(size, 1), 1000)
