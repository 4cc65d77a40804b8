"""The data that the page's script selects from. script/payload.js decodes it."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from eafl_des.model.arrays import Array
from eafl_des.model.timeline import ACTIVITIES, OUTCOMES
from eafl_des.plots import bars as bar_builders
from eafl_des.plots.bars import BAR_STYLES, NO_ROW, BarKind
from eafl_des.plots.chart import (
    BIN_COUNT,
    MAX_BAR_COUNT,
    OFFLINE_OMITTED_NOTE,
    GanttChart,
    build_chart,
    compute_round_spans,
    get_last_round,
)
from eafl_des.plots.gantt import MAX_LANE_COUNT
from eafl_des.plots.lanes import compute_sort_keys, get_lane_groups
from eafl_des.plots.rounds import get_round_series
from eafl_des.results.explanation import explain_rounds, has_overlapping_rounds
from eafl_des.results.formatting import format_headline
from eafl_des.results.run import Results
from eafl_des.results.segments import list_offload_phases

MAX_EMBEDDED_ROW_COUNT = 1_000_000
MAX_EXPLAINED_ROUND_COUNT = 100_000


def build_payload(run: Results) -> dict[str, Any]:
    """Return nested dictionaries of scalars, lists and arrays."""
    title = f"{run.summary['scenario']}: {format_headline(run.summary)}"
    payload = {
        "title": title,
        "isBuffered": run.is_buffered,
        "roundsOverlap": has_overlapping_rounds(run),
        "rounds": _get_round_columns(run),
    }
    if run.kept_timeline is None:
        return payload
    overview = build_chart(run)
    rows, actors = overview.rows, run.scenario.actors
    view_starts, view_ends = compute_round_spans(run, rows)
    phases = list_offload_phases(run, rows)
    return payload | {
        "limits": {"barCount": MAX_BAR_COUNT, "binCount": BIN_COUNT, "staticLaneCount": MAX_LANE_COUNT},
        "totalTime": overview.end,
        "lastRound": get_last_round(run),
        "views": {"start": view_starts, "end": view_ends},
        "phases": {name.removesuffix("_s"): column.to_numpy(float) for name, column in phases.items()},
        "kinds": [{"name": kind.name.lower()} | BAR_STYLES[kind]._asdict() for kind in BarKind],
        "activities": ACTIVITIES,
        "outcomes": OUTCOMES,
        "servers": actors.server_ids,
        "actors": {
            "id": list(actors.ids),
            "isClient": actors.is_client,
            "group": get_lane_groups(actors).astype(np.int32),
            "sortKeys": {sort: compute_sort_keys(run, sort, rows, 0) for sort in ("id", "share")},
        },
        "overview": _get_overview_columns(overview) if overview.is_summarized else None,
        "bars": _get_bar_columns(run, overview) if len(rows.actor) <= MAX_EMBEDDED_ROW_COUNT else None,
    }


def list_bar_kinds(payload: dict[str, Any]) -> Array:
    """Return the kinds of bar that any view of `payload` can contain."""
    parts = [np.unique(payload[name]["kind"]) for name in ("overview", "bars") if payload.get(name)]
    return np.unique(np.concatenate([[], *parts]))


def encode_columns(value: Any) -> Any:
    """Replace each array and list by its compressed bytes in base 64."""
    if isinstance(value, dict):
        return {key: encode_columns(item) for key, item in value.items()}
    if isinstance(value, list):
        dtype, content = "json", json.dumps(value).encode()
    elif isinstance(value, np.ndarray):
        dtype, content = value.dtype.name, value.astype(value.dtype.newbyteorder("<")).tobytes()
    else:
        return value
    return {"dtype": dtype, "deflate": base64.b64encode(zlib.compress(content, 3)).decode()}


def _get_round_columns(run: Results) -> dict[str, Any]:
    """One entry per finished round."""
    rounds, series = run.rounds, get_round_series(run)
    columns = {"end": rounds["end_s"].to_numpy(float), "duration": series.measured, "formula": series.formula}
    columns["updates"] = rounds["updates"].to_numpy(np.int32)
    columns["lost"] = (rounds["dropped"] + rounds["late"]).to_numpy(np.int32)
    if run.kept_timeline is None or len(rounds) > MAX_EXPLAINED_ROUND_COUNT:
        return columns
    table = explain_rounds(run)
    names = {"staleness": "staleness", "maxStaleness": "max_staleness", "saving": "saving_s"}
    columns |= {key: table[name].to_numpy(float) for key, name in names.items() if name in table}
    names = {"explanation": "explanation", "endedBy": "ended_by", "cause": "cause"}
    return columns | {key: table[name].tolist() for key, name in names.items() if name in table}


def _get_overview_columns(overview: GanttChart) -> dict[str, Any]:
    rectangles, lanes = overview.rectangles, overview.lanes
    return {
        "labels": lanes.labels,
        "isProminent": lanes.is_prominent,
        "note": " ".join(overview.notes),
        "lane": rectangles.lane.astype(np.int32),
        "kind": rectangles.kind.astype(np.int8),
        "start": rectangles.start,
        "end": rectangles.end,
        "bottom": rectangles.bottom.astype(np.float32),
        "top": rectangles.top.astype(np.float32),
    }


def _get_bar_columns(run: Results, overview: GanttChart) -> dict[str, Any]:
    rows, client_indices = overview.rows, np.flatnonzero(run.scenario.actors.is_client)
    parts = [
        bar_builders.build_activity_bars(rows, np.arange(len(rows.actor))),
        bar_builders.build_annotation_bars(run, rows),
    ]
    offline_bars = bar_builders.build_offline_bars(run, client_indices, 0, overview.end)
    if offline_bars and len(offline_bars.actor) <= MAX_EMBEDDED_ROW_COUNT:
        parts.append(offline_bars)
    bars = bar_builders.concatenate_bars(*parts)
    has_row = bars.row != NO_ROW
    is_activity = np.arange(len(has_row)) < len(rows.actor)

    def gather_column(column: Array, applies: Array, dtype: type[np.number[Any]], missing: float) -> Array:
        values = np.full(len(applies), missing, dtype)
        values[applies] = column[bars.row[applies]]
        return values

    is_update = is_activity & run.scenario.actors.is_client[bars.actor] & run.is_buffered
    staleness = np.where(rows.delivered & (rows.round > 0), rows.round - 1 - rows.model_version, np.nan)
    return {
        "note": "" if len(parts) == 3 else OFFLINE_OMITTED_NOTE,
        "actor": bars.actor.astype(np.int32),
        "kind": bars.kind,
        "start": bars.start,
        "end": bars.end,
        "round": gather_column(rows.round, has_row, np.int32, -1),
        "activity": gather_column(rows.activity, is_activity, np.int8, -1),
        "outcome": gather_column(rows.outcome, is_activity, np.int8, -1),
        "bits": gather_column(rows.bits, is_activity & (run.summary["data_coverage"] is not None), np.float32, np.nan),
        "energy": gather_column(rows.energy_j, is_activity & (run.summary["energy_j"] is not None), np.float32, np.nan),
        "server": gather_column(rows.server, has_row, np.int32, -1) if run.scenario.deployment else None,
        "staleness": gather_column(staleness, is_update, np.float32, np.nan) if run.is_buffered else None,
    }
