"""The two table forms of a measured log: intervals, and durations (docs/measured.md)."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.errors import InputError
from eafl_des.model.measured_log import STAGES, MeasuredLog
from eafl_des.model.timeline import ACTIVITIES, OUTCOMES, Activity, Outcome
from eafl_des.scenario.quantities import COUNT, TIME
from eafl_des.scenario.readers.log_rows import LogRows
from eafl_des.scenario.readers.tables import CsvTable, TableLayout
from eafl_des.scenario.readers.times import read_times

_COLUMNS = {
    "client": ("client_id", "actor", "device", "device_id", "node_id", "cid"),
    "round": ("round_number", "server_round"),
    "activity": ("stage", "phase"),
    "start": ("start_time", "start_s"),
    "end": ("end_time", "end_s"),
    "outcome": ("status",),
    "download": ("download_time", "download_s"),
    "train": ("train_time", "train_s", "training", "training_time", "fit", "fit_time"),
    "upload": ("upload_time", "upload_s"),
}
_INTERVAL_COLUMNS = {"client", "round", "activity", "start", "end"}
_STAGE_COLUMNS = [ACTIVITIES[stage] for stage in STAGES]
_EVALUATION = -1
_ACTIVITY_BY_NAME = {name: code for code, name in enumerate(ACTIVITIES)} | {
    "fit": Activity.TRAIN,
    "training": Activity.TRAIN,
    "aggregation": Activity.AGGREGATE,
    **dict.fromkeys(("eval", "evaluate", "evaluation"), _EVALUATION),
}
_OUTCOME_BY_NAME = {name: code for code, name in enumerate(OUTCOMES)} | {
    **dict.fromkeys(("", "ok", "success"), Outcome.DONE),
    **dict.fromkeys(("failed", "error"), Outcome.DROPPED),
    **dict.fromkeys(("timeout", "cut"), Outcome.LATE),
}


def read_log(content: bytes, layout: TableLayout) -> MeasuredLog:
    """Parse a log in either form. Raises InputError, with line numbers, if it is invalid or inconsistent."""
    table = CsvTable(content, _COLUMNS, _is_header, layout=layout)
    is_intervals, notes = all(name in table for name in _INTERVAL_COLUMNS), []
    if is_intervals and (is_evaluation := _read_codes(table, "activity", _ACTIVITY_BY_NAME) == _EVALUATION).any():
        table.filter_rows(~is_evaluation)
        notes.append(f"Evaluation rows are left out ({is_evaluation.sum():,}); time between rounds is in the slot.")
    if not len(table):
        raise InputError("the log has only evaluation rows; add the rows of training")
    # A misspelled optional column would silently shorten the rounds, or turn lower bounds into samples.
    absent = [name for name in ("outcome", *_STAGE_COLUMNS * (not is_intervals)) if name not in table]
    for heading in table.unknown_headings:
        if matches := difflib.get_close_matches(heading, absent, n=1, cutoff=0.8):
            raise InputError(f"there is no column {heading!r}; did you mean {matches[0]!r}? Otherwise rename it")
    if table.unknown_headings:
        notes.append(f"These columns of the log are not read: {', '.join(table.unknown_headings)}.")
    rows = _read_intervals(table, notes) if is_intervals else _read_durations(table, notes)
    return rows.build_log(notes)


def _is_header(columns: set[str]) -> bool:
    return columns >= _INTERVAL_COLUMNS or (columns >= {"client", "round"} and not columns.isdisjoint(_STAGE_COLUMNS))


def _read_codes(table: CsvTable, name: str, code_by_name: Mapping[str, int]) -> Array:
    codes = table.get_text(name).str.lower().map(code_by_name).astype(float).to_numpy()
    choices = ACTIVITIES if name == "activity" else OUTCOMES[: Outcome.CUT]
    table.reject_rows(name, np.isnan(codes), f"write one of {', '.join(choices)}")
    return np.asarray(codes, np.int8)


def _read_outcomes(table: CsvTable) -> Array:
    return _read_codes(table, "outcome", _OUTCOME_BY_NAME) if "outcome" in table else np.zeros(len(table), np.int8)


def _read_actors(table: CsvTable, is_training: Mask, is_aggregation: Mask) -> tuple[list[str], Indices]:
    """Return the clients' ids in natural order, and each row's actor index."""
    names = table.read_names("client")
    is_server = (names == "server").to_numpy(bool) & is_training
    is_client = ~is_server & ~is_aggregation
    table.reject_rows(
        "client", is_client & names.isin(("server", "aggregator")).to_numpy(bool), "this id is reserved; rename it"
    )
    if not is_client.any():
        raise InputError("the log has no row of a client; add the clients' rows")
    codes, ids = table.factorize_ids("client", names.where(is_client))
    order = np.argsort([re.sub("[0-9]+", lambda match: match[0].zfill(20), name) for name in ids.tolist()], stable=True)
    return ids[order].tolist(), np.where(is_client, np.argsort(order)[codes], len(ids) + is_aggregation)


def _read_rounds(table: CsvTable, is_in_round: Mask, notes: list[str]) -> Indices:
    """Return round numbers from 1 without gaps, and 0 for the rows outside `is_in_round`."""
    logged = table.read_numbers("round", replace(COUNT.or_zero, example="3"))
    distinct = np.unique(logged[is_in_round])
    if len(distinct) and (distinct[0], distinct[-1]) != (1, len(distinct)):
        notes.append(f"The log's rounds {distinct[0]:.0f} to {distinct[-1]:.0f} are numbered 1 to {len(distinct)}.")
    if missing_count := int((np.diff(distinct) - 1).sum()):
        notes.append(f"Round numbers are missing from the log ({missing_count:,}); their time is in the slot.")
    return np.asarray((distinct.searchsorted(logged) + 1) * is_in_round)


def _read_intervals(table: CsvTable, notes: list[str]) -> LogRows:
    activities = _read_codes(table, "activity", _ACTIVITY_BY_NAME)
    ids, actors = _read_actors(table, activities == Activity.TRAIN, activities == Activity.AGGREGATE)
    starts, ends = read_times(table, ["start", "end"])
    table.reject_rows("start", np.isinf(starts), "the activity has no start; fill it in")
    table.reject_rows("end", np.isinf(ends), "the activity has no end; for work that was cut, give the time of the cut")
    table.reject_rows("end", ends < starts, "the activity ends before it starts; take both times from one clock")
    starts, ends = starts - starts.min(), ends - starts.min()
    if re.match("[0-9]{10}", table.get_text("start").iloc[0]):  # a float holds Unix time only to 0.2 µs
        starts, ends = starts.round(6), ends.round(6)
    round_numbers = _read_rounds(table, activities != Activity.OFFLOAD, notes)
    lines = table.get_text("client").index.to_numpy()
    return LogRows(ids, lines, actors, round_numbers, activities, starts, ends, _read_outcomes(table))


def _read_durations(table: CsvTable, notes: list[str]) -> LogRows:
    """Concatenate the rounds, with all clients of a round starting together."""
    no_rows, outcomes = np.zeros(len(table), bool), _read_outcomes(table)
    ids, actors = _read_actors(table, no_rows, no_rows)
    round_numbers, names = _read_rounds(table, ~no_rows, notes), [name for name in _STAGE_COLUMNS if name in table]
    durations = np.column_stack([table.read_numbers(name, replace(TIME.or_zero, allows_never=True)) for name in names])
    is_filled = np.isfinite(durations)
    for index, name in enumerate(names):
        is_needed = (outcomes == Outcome.DONE) | is_filled[:, index:].any(1) | (index == 0)
        table.reject_rows(
            name, is_needed & ~is_filled[:, index], "give a duration; only the stages after a cut may be empty"
        )
    ends = np.where(is_filled, durations, 0).cumsum(1)
    starts = np.column_stack([np.zeros(len(ends)), ends[:, :-1]])
    lengths = np.zeros(round_numbers.max() + 1)
    np.maximum.at(lengths, round_numbers, ends[:, -1])
    rows, columns = np.nonzero(is_filled)
    offsets = lengths.cumsum()[round_numbers[rows] - 1]
    notes.append("The log has durations only, so the clients of a round start together and slots take no time.")
    return LogRows(
        ids,
        table.get_text("client").index.to_numpy()[rows],
        actors[rows],
        round_numbers[rows],
        np.array([_ACTIVITY_BY_NAME[name] for name in names], np.int8)[columns],
        offsets + starts[rows, columns],
        offsets + ends[rows, columns],
        outcomes[rows],
    )
