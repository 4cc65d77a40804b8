"""Evaluation of one chunk, by simulation, or by the batched formulas with a cross-check against simulation."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eafl_des.api.simulation import simulate, simulate_draw
from eafl_des.api.training import check_environment
from eafl_des.model.arrays import Array
from eafl_des.model.errors import CrossCheckError, InputError, SolverError
from eafl_des.planning.plans import build_plan
from eafl_des.results.checks import TOLERANCE
from eafl_des.results.learning import LEARNING_MEASURES
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.scenario import Scenario
from eafl_des.studies.batches import evaluate_batch
from eafl_des.studies.study import Cell, Chunk, Study, hash_source_code

MEASURES = (
    *("total_time_s", "offload_time_s", "offloaded_bits", "rounds", "empty_rounds", "dropped_updates", "late_updates"),
    *("formula_time_s", "predicted_time_s", "energy_j", "data_coverage", "lost_work_s", "top_ups", "online_at_start"),
)
CROSS_CHECK_COUNT = 3  # the draws of each cell that are also simulated
CHUNK_TIMEOUT = 5.0  # seconds after which no further draw of a chunk is simulated


def list_measures(study: Study) -> tuple[str, ...]:
    """Return the numeric columns of the study's draws."""
    return MEASURES + LEARNING_MEASURES * any(cell.settings.learning.data for cell in study.cells)


def evaluate_chunk(study: Study, chunk: Chunk) -> pd.DataFrame:
    """Return one row per seed, or for the first seeds only if simulating them has exceeded `CHUNK_TIMEOUT`.

    A failed draw has the status "failed" and its message in `error`. Its `is_retryable` is true unless the error
    is determined by the input: a MemoryError or an OSError, for example, may not occur again.

    Raises:
        CrossCheckError: if the formulas and the simulation differ in one of the cell's first draws.
    """
    if hash_source_code() != study.source_hash:
        raise InputError("a worker has another version of eafl-des than this machine; install the same one on all")
    cell = study.cells[chunk.cell_index]
    if (learning := cell.settings.learning).data:  # a fault of this machine must not be saved as a draw's result
        check_environment(learning.data, learning.device)
    if cell.labels["evaluate"] == "formula":
        table = _record_failures(partial(_evaluate_formulas, study, cell), np.array(chunk.seeds))
    else:
        table = _simulate_until_timeout(study, cell, chunk.seeds)
    measures, history = list_measures(study), ["history"] * ("history" in table)
    table = table.reindex(columns=["seed", "status", *measures, "error", "is_retryable", *history])
    return table.astype(dict.fromkeys(measures, float)).sort_values("seed", ignore_index=True)


def _record_failures(evaluate_seeds: Callable[[Array], pd.DataFrame], seeds: Array) -> pd.DataFrame:
    try:
        return evaluate_seeds(seeds).assign(error="", is_retryable=False)
    except CrossCheckError:
        raise
    except Exception as error:  # one failed draw must not fail the others
        if len(seeds) > 1:
            return pd.concat([_record_failures(evaluate_seeds, half) for half in np.array_split(seeds, 2)])
        return pd.DataFrame([_describe_failure(seeds.item(), error)])


def _describe_failure(seed: int, error: Exception) -> dict[str, Any]:
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    is_retryable = not isinstance(error, InputError | SolverError)
    return {"seed": seed, "status": "failed", "error": message, "is_retryable": is_retryable}


def _build_draw(study: Study, cell: Cell, seed: int) -> Scenario:
    return build_scenario(study.name, cell.settings.model_copy(update={"seed": seed}), study.inputs)


def _simulate_until_timeout(study: Study, cell: Cell, seeds: range) -> pd.DataFrame:
    """Each draw is planned and simulated alone, so its row does not depend on where a chunk ends."""
    rows, end_time = [], time.monotonic() + CHUNK_TIMEOUT
    for seed in seeds:
        try:
            rows.append(simulate_draw(_build_draw(study, cell, seed)) | {"error": "", "is_retryable": False})
        except Exception as error:  # one failed draw must not fail the others
            rows.append(_describe_failure(seed, error))
        if time.monotonic() >= end_time:
            break
    return pd.DataFrame(rows)


def _evaluate_formulas(study: Study, cell: Cell, seeds: Array) -> pd.DataFrame:
    table, planned_bits = evaluate_batch(_build_draw(study, cell, seeds.item(0)), seeds)
    table = table.assign(**{name: 0 for name in MEASURES if name not in table})
    for index in np.flatnonzero(seeds < cell.settings.seed + CROSS_CHECK_COUNT):
        _cross_check_row(table.iloc[index], _build_draw(study, cell, seeds.item(index)), planned_bits[index], cell)
    # `simulate` rejects a deadline that no client can meet, and such a draw must get the same error here.
    if cell.settings.rounds.deadline and (has_no_update := (table["rounds"] == table["empty_rounds"]).to_numpy()).any():
        simulated_rows = [simulate_draw(_build_draw(study, cell, seed)) for seed in seeds[has_no_update].tolist()]
        return pd.concat([table[~has_no_update], pd.DataFrame(simulated_rows)])
    return table


def _cross_check_row(row: pd.Series, scenario: Scenario, planned_bits: Array, cell: Cell) -> None:
    """Simulate the row's own plan, since a plan that is solved alone differs from it within the planner's tolerance."""
    summary: Mapping[str, Any] = simulate(scenario, build_plan(scenario, planned_bits, "given"), timeline=False).summary
    margins = {name: TOLERANCE * row["total_time_s"] * name.endswith("_s") for name in MEASURES}
    names = ["status"] * (row["status"] != summary["status"]) + [
        name
        for name in MEASURES
        if not math.isclose(row[name], summary[name], rel_tol=TOLERANCE, abs_tol=margins[name])
    ]
    differences = [f"{name} is {row[name]} by formula and {summary[name]} by simulation" for name in names]
    if differences := differences + ["the simulation failed its own check"] * (summary["check"] == "failed"):
        point = ", ".join(f"{key} = {label}" for key, label in cell.labels.items() if key != "evaluate")
        raise CrossCheckError(
            f"{point}, seed {row['seed']}: {differences[0]}; this is a bug in eafl-des, "
            "and `eafl-des validate` with this seed shows where the two differ"
        )
