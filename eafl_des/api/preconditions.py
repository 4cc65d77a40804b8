"""The checks that refuse a run before it starts."""

import numpy as np

from eafl_des.analytic.closed_form import predict_delays
from eafl_des.model import formulas, limits
from eafl_des.model.errors import InputError
from eafl_des.model.plan import Plan
from eafl_des.model.schemes import OffloadRule, PowerRule, WorkloadRule
from eafl_des.policies.power import create_power_allocation
from eafl_des.results.formatting import format_seconds
from eafl_des.scenario.scenario import Scenario


def check_rows(row_count: float, timeline: bool) -> None:
    remedy = "use fewer clients or rounds, or set rounds.sample"
    limits.ACTIVITIES.check_amount(row_count, "the run", remedy)
    if timeline:
        limits.TIMELINE_ROWS.check_amount(
            row_count, "the run", f"keep no timeline (--summary-only, or timeline=False), {remedy}"
        )


def check_size(scenario: Scenario, effects: list[str], timeline: bool) -> None:
    """Refuse a run by the rows that the formulas expect. Rows that they cannot foresee are counted as it proceeds."""
    if {"selection", "max_time"} & set(effects) or scenario.settings.durations.order == "logged":
        return
    settings, cohort, preset = scenario.settings, scenario.cohort, scenario.settings.preset
    offloads = preset.offloading is not OffloadRule.NOTHING
    rows_per_update = (3 if settings.training.model_size else 1) * preset.has_client_training
    server_rows_per_round = (offloads + preset.has_client_training) * len(scenario.cells)
    rows_per_round = rows_per_update * (settings.rounds.buffer or cohort.segments.updates) + server_rows_per_round
    # A buffered run ends with every slot's job in progress.
    unfinished_count = min(settings.rounds.concurrency or cohort.size, cohort.size) if settings.rounds.buffer else 0
    row_count = (cohort.segments.rounds * rows_per_round).sum() + offloads * cohort.size
    check_rows(float(row_count + rows_per_update * unfinished_count), timeline)


def check_fading_steps(scenario: Scenario, plan: Plan, effects: list[str]) -> None:
    """Refuse an offload with too many fading blocks. One that may be cut is checked as it proceeds."""
    coherence_time = scenario.settings.radio.coherence_time
    if coherence_time and scenario.clients.uplink is None and not {"availability", "max_time"} & set(effects):
        step_count = predict_delays(scenario, plan).offload_time / coherence_time
        limits.RATE_CHANGES.check_amount(step_count, "the offload", "lengthen radio.coherence_time or send less")


def check_deadline(scenario: Scenario, plan: Plan, effects: list[str]) -> None:
    """Refuse a deadline that no client could meet, even if as few as the scenario allows share the power budget."""
    settings, clients = scenario.settings, scenario.clients
    has_parity = settings.preset.workload is WorkloadRule.CODED and plan.bits.any()
    if "deadline" not in effects or {"replan", "durations"} & set(effects) or has_parity:
        return
    budget, kept_bits = settings.power.budget, clients.data - plan.bits
    last_indices = np.flatnonzero(clients.offline_after_round == clients.offline_after_round.max())
    can_be_alone = bool({"availability", "selection"} & set(effects) or scenario.deployment)
    min_count = 1 if can_be_alone else min(len(last_indices), settings.rounds.sample or len(last_indices))
    if settings.get_power_rule(clients.cpu) is PowerRule.BALANCED:  # the fastest round has the smallest demands
        candidates = np.arange(len(kept_bits)) if can_be_alone or settings.rounds.sample else last_indices
        indices = candidates[np.argsort((clients.capacitance * kept_bits**2)[candidates])[:min_count]]
    else:
        indices = np.arange(len(kept_bits))
    _, frequency = create_power_allocation(scenario).allocate_compute(
        indices, kept_bits[indices], budget * len(indices) / min_count
    )
    training_times = formulas.compute_training_time(kept_bits[indices], frequency, settings.training.cycles)
    durations = training_times if len(indices) == len(kept_bits) else training_times.max() * (kept_bits > 0)
    if settings.training.model_size and not scenario.links:
        uplink = clients.uplink
        if uplink is None:
            power = clients.transmit_power if settings.radio.is_shared else budget / min_count
            uplink = formulas.compute_uplink_rate(settings.radio.bandwidth, power, clients.gain)
        downlink = uplink if clients.downlink is None else clients.downlink
        durations = durations + settings.training.model_size * (1 / uplink + 1 / downlink)
    if durations.min() > (deadline := settings.rounds.deadline or 0) * (1 + 1e-6):
        raise InputError(
            f"{scenario.name}: rounds.deadline = {format_seconds(deadline)}, but no client can deliver in under "
            f"{format_seconds(float(durations.min()))}; raise it"
        )
