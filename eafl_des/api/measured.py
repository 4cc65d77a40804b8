"""A real system's log as a run."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from eafl_des.analytic.closed_form import predict_delays
from eafl_des.analytic.expectation import compute_expectation
from eafl_des.api.run import Run
from eafl_des.model.actors import Role
from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.model.termination import StopReason, TerminationInfo
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock, select_rows
from eafl_des.planning.plans import make_plan
from eafl_des.results.metrics import MetricsAccumulator
from eafl_des.results.summary import add_expectation, summarize_run
from eafl_des.results.tables import build_client_table, build_round_table
from eafl_des.results.timeline import TimelineBuilder
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.bundle import find_log
from eafl_des.scenario.durations import LoggedDurations
from eafl_des.scenario.loading import Overrides, flatten_overrides, read_specification
from eafl_des.scenario.scenario import Scenario

LAYOUT_KEYS = ("columns", "time_unit", "date_format")


@check_argument_types
def import_timeline(log: str | PathLike[str], overrides: Overrides | None = None) -> Run:
    """Return the run that a real system's log describes. Its summary has `source` = "measured".

    Args:
        log: a table of intervals or of durations (docs/measured.md), or "testbed-log" for the bundled example.
        overrides: `durations.columns`, `durations.time_unit` or `durations.date_format`, if the header is not enough.

    Raises:
        InputError: if the table is invalid or its rows contradict each other. The message names the lines.
    """
    for key in flatten_overrides(overrides or {}):
        if ".".join(key.split(".")[:2]) not in [f"durations.{name}" for name in LAYOUT_KEYS]:
            raise InputError(
                f"{key} does not say how to read the log; use durations.{', durations.'.join(LAYOUT_KEYS)}, "
                "and pass other keys to replay"
            )
    path = find_log(log)
    specification = read_specification({"durations": {"file": str(path), "order": "logged"}}, overrides)
    name = Path(path.name.removesuffix(".gz")).stem
    return _build_run(build_scenario(name, specification.settings, specification.inputs))


def _build_run(scenario: Scenario) -> Run:
    durations = scenario.durations
    assert isinstance(durations, LoggedDurations)
    log, actors = durations.log, scenario.actors
    actor_indices = np.concatenate([durations.client_indices, *map(actors.get_indices, (Role.SERVER, Role.AGGREGATOR))])
    logged = log.rows._replace(actor=actor_indices[log.rows.actor].astype(np.int32))
    numbers, slot_starts = np.arange(1, log.round_count + 1), log.round_starts + log.work_times
    slots = TimelineBlock(*(np.zeros(log.round_count, column.dtype) for column in logged))
    slots.actor[:], slots.round[:], slots.activity[:] = actor_indices[-1], numbers, Activity.AGGREGATE
    slots.start_s[:], slots.end_s[:] = slot_starts, slot_starts + log.slots
    slots.model_version[:], slots.delivered[:] = numbers - 1, True

    # The tables count all time between two rounds as the slot. The timeline keeps the aggregations that are logged.
    is_aggregation = logged.activity == Activity.AGGREGATE
    metrics, builder = MetricsAccumulator(scenario), TimelineBuilder(actors)
    metrics.add_block(_merge_blocks(select_rows(logged, ~is_aggregation), slots))
    builder.add_block(_merge_blocks(logged, select_rows(slots, ~np.isin(numbers, logged.round[is_aggregation]))))

    update_counts = np.add.reduceat(log.attempts.outcomes == Outcome.DONE, log.round_offsets[:-1], dtype=int).tolist()
    termination = TerminationInfo(StopReason.CONVERGED, metrics.end_time, update_counts, 0)
    plan, effects = replace(durations.adapt_plan(make_plan(scenario)), method="measured"), scenario.effects
    prediction, expectation = predict_delays(scenario, plan), compute_expectation(scenario, plan, effects)
    columns = metrics.get_round_columns(update_counts)
    rounds = build_round_table(prediction, expectation, columns)
    clients = build_client_table(scenario, plan, metrics)
    summary = summarize_run(scenario, plan, prediction, metrics, termination, columns, effects)
    add_expectation(summary, expectation)
    summary |= {"source": "measured", "notes": list(log.notes)}
    return Run(scenario, plan, summary, rounds, clients, builder.build_frame())


def _merge_blocks(*blocks: TimelineBlock) -> TimelineBlock:
    rows = TimelineBlock(*map(np.concatenate, zip(*blocks)))
    return select_rows(rows, np.argsort(rows.round, stable=True))
