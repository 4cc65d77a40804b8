"""A scenario whose clients draw their durations from a measured run, and its error on held-out rounds."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from eafl_des.api.measured import LAYOUT_KEYS
from eafl_des.api.run import Run, to_run
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.arrays import divide_safely
from eafl_des.model.empirical import DiscreteLaw
from eafl_des.model.errors import InputError
from eafl_des.model.measured_log import MeasuredLog
from eafl_des.model.stochastic.participants import Participants
from eafl_des.model.stochastic.rounds import RoundLaw, RoundRules, RoundWork
from eafl_des.model.timeline import Outcome
from eafl_des.results.outputs import OutputFiles
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.duration_fit import fit_durations
from eafl_des.scenario.inputs import prefix_errors
from eafl_des.scenario.logged_rules import infer_round_rules
from eafl_des.scenario.readers.containers import split_suffixes
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings

HELD_OUT_SHARE = 0.25
MIN_ROUND_COUNT = 4
MAX_HELD_OUT_COUNT = 100  # evenly spaced among the held-out rounds


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of `calibrate`. `held_out` has `round`, `measured_s`, `predicted_s` and `constant_s`."""

    scenario: Scenario
    summary: dict[str, Any]
    held_out: pd.DataFrame
    _tables: dict[str, Any]
    _input_paths: tuple[Path, ...]

    def save(self, path: str | PathLike[str], *, force: bool = False) -> list[Path]:
        """Write the scenario as a TOML file, with a copy of the log beside it, and return both paths.

        Raises:
            InputError: if `path` does not end in .toml, or a file may not be replaced. `force` is as for `Run.save`.
        """
        if (path := Path(path)).suffix.lower() != ".toml":
            raise InputError(f"{path}: a scenario is a TOML file; give a name that ends in .toml")
        source = self._tables["durations"]["file"]
        log_name = f"{path.stem}-log{''.join(split_suffixes(source))}"
        tables = self._tables | {"durations": self._tables["durations"] | {"file": log_name}}
        output = OutputFiles(path.parent, [path.name, log_name], input_paths=self._input_paths, force=force)
        with output.stage_files() as directory:
            (directory / log_name).write_bytes(self.scenario.inputs.read_content(source))
            comment = "# Clients draw their durations from a measured log. Written by `eafl-des calibrate`.\n"
            (directory / path.name).write_bytes((comment + tomli_w.dumps(tables)).encode())
        return [path, path.with_name(log_name)]

    def __repr__(self) -> str:
        return f"Calibration({self.summary})"


@check_argument_types
def calibrate(
    run: Run | str | PathLike[str], out: str | PathLike[str] | None = None, *, force: bool = False
) -> Calibration:
    """Return a scenario in which each client draws its durations from its own attempts in a measured run.

    The scenario is fitted on all rounds. Its reported error is that of the same fit without the last quarter of them.

    Args:
        run: the result of `import_timeline`, or the directory in which it was saved.
        out, force: if `out` is given, the scenario is also written there, as by `Calibration.save`.

    Raises:
        InputError: if the run is not measured, has offloading, or has no finished attempt.
    """
    run = to_run(run)
    if run.summary.get("source") != "measured" or not run.scenario.durations:
        raise InputError(f"{run.scenario.name} is not a measured run; give one that `eafl-des import` made")
    log, options, inputs = run.scenario.durations.log, run.scenario.settings.durations.to_dict(), run.scenario.inputs
    rules = infer_round_rules(log, log.round_count)
    nonempty_count = len(np.unique(log.round_numbers[log.attempts.outcomes == Outcome.DONE]))
    tables = {
        "scheme": "fl",
        "durations": {"order": "random"} | {key: options[key] for key in ("file", *LAYOUT_KEYS) if key in options},
        "training": {"rounds": max(nonempty_count, 1), "slot": float(f"{log.mean_slot:.9g}")},
        "rounds": rules,
    }
    with prefix_errors(run.scenario.name):
        scenario = build_scenario(run.scenario.name, Settings.parse_tables(tables), inputs)
    assert scenario.durations
    held_out = _predict_held_out_rounds(log)
    summary = {"scenario": scenario.name, "clients": len(log.ids), "rounds": log.round_count, "slot_s": log.mean_slot}
    summary |= {key: rules.get(key) for key in ("sample", "quorum", "deadline")} | _summarize_errors(held_out)
    summary["notes"] = scenario.durations.list_notes() + _list_notes(log, held_out)
    result = Calibration(scenario, summary, held_out, tables, (*run.saved_paths, inputs.resolve_path(options["file"])))
    if out:
        result.save(out, force=force)
    return result


def _predict_held_out_rounds(log: MeasuredLog) -> pd.DataFrame:
    """Fit on the earlier rounds, and return the expected duration of each later one, given its participants."""
    round_count = log.whole_round_count
    fit_count = round_count - math.ceil(HELD_OUT_SHARE * round_count)
    durations, fit_rows, rows = log.work_times + log.slots, slice(log.round_offsets[fit_count]), []
    if round_count >= MIN_ROUND_COUNT and (log.attempts.outcomes[fit_rows] == Outcome.DONE).any():
        law = fit_durations(log.attempts.select_rows(fit_rows), log.client_indices[fit_rows], len(log.ids)).law
        rules, slot = infer_round_rules(log, fit_count), float(log.slots[:fit_count].mean())
        round_rules = RoundRules(slot, rules.get("deadline", math.inf), int(rules.get("quorum", 0)) or None, None)
        for number in np.unique(np.linspace(fit_count + 1, round_count, MAX_HELD_OUT_COUNT).round().astype(int)):
            participants = law.select_clients(log.client_indices[log.get_round_slice(number)])
            predicted = _compute_mean_duration(participants, round_rules)
            rows.append((number, durations[number - 1], predicted, durations[:fit_count].mean()))
    return pd.DataFrame(rows, columns=["round", "measured_s", "predicted_s", "constant_s"])


def _compute_mean_duration(law: DiscreteLaw, rules: RoundRules) -> float:
    ones = np.ones(len(law.offsets) - 1)
    work = RoundWork(law, 0.0, 0 * ones, 0 * ones, ones > 0)
    return RoundLaw(work, Participants.from_availability(ones, ones, None), rules).length.mean + rules.slot


def _summarize_errors(held_out: pd.DataFrame) -> dict[str, Any]:
    """Return errors relative to the mean held-out round: the mean absolute error, and the error of the mean."""
    summary: dict[str, Any] = {"held_out_rounds": len(held_out)}
    for prefix, column in (("", "predicted_s"), ("constant_", "constant_s")):
        summary |= dict.fromkeys((f"{prefix}round_error", f"{prefix}mean_error"))
        if len(held_out):
            errors = divide_safely(held_out[column] - held_out["measured_s"], held_out["measured_s"].mean())
            summary |= {f"{prefix}round_error": float(abs(errors).mean()), f"{prefix}mean_error": float(errors.mean())}
    return summary


def _list_notes(log: MeasuredLog, held_out: pd.DataFrame) -> list[str]:
    notes, sizes = [], np.diff(log.round_offsets)
    if not len(held_out):
        notes.append(
            f"The error is unknown: it needs {MIN_ROUND_COUNT} whole rounds, with an update in the first ones."
        )
    if np.ptp(sizes):
        notes.append(f"The log's rounds have {sizes.min():,} to {sizes.max():,} clients; the scenario has the median.")
    return notes
