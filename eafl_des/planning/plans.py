"""The plan of each scheme."""

from dataclasses import replace

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array
from eafl_des.model.plan import Plan
from eafl_des.model.schemes import OffloadRule
from eafl_des.planning.expected import ExpectedTimeProblem
from eafl_des.planning.offload_time import RadioLink, differentiate_offload_time
from eafl_des.planning.optimum import Optimum, optimize_offloading
from eafl_des.scenario.cohort import Cohort
from eafl_des.scenario.scenario import Scenario


def get_fixed_bits(cohort: Cohort) -> Array | None:
    """Return the bits that the scheme or `clients.offload` prescribes, or None if they are to be optimized."""
    data, settings = cohort.clients.data, cohort.settings
    match settings.preset.offloading:
        case OffloadRule.NOTHING:
            return np.zeros_like(data)
        case OffloadRule.EVERYTHING:
            return data
        case OffloadRule.PARITY:
            parity_bits: Array = settings.plan.redundancy * cohort.total_data[..., None]
            return np.ones_like(data) * parity_bits
        case OffloadRule.PLANNED:
            return None if cohort.clients.offload is None else np.minimum(cohort.clients.offload, data)


def compute_planned_bits(cohort: Cohort) -> Array:
    """Return the planned bits for a batch of draws, in the cohort's order."""
    if (bits := get_fixed_bits(cohort)) is not None:
        return bits
    optimum = optimize_offloading(cohort)
    return optimum.bits if optimum else np.zeros_like(cohort.clients.data)


def build_plan(scenario: Scenario, bits: Array, method: str) -> Plan:
    """Return the plan that sends `bits`. Clients that are not online at the start send nothing."""
    if scenario.deployment:
        return _merge_plans(scenario, [build_plan(cell, bits, method) for cell in scenario.cells])
    clients, settings = scenario.clients, scenario.settings
    bits = bits * scenario.is_initially_online
    if clients.uplink is None and not settings.radio.is_shared:
        power, senders = np.zeros(len(bits)), np.flatnonzero(bits)
        power[senders] = formulas.compute_transmit_powers(
            bits[senders], clients.gain[senders], settings.radio.bandwidth, settings.power.budget
        )
    else:
        power = clients.transmit_power * (bits > 0)
    return Plan(scenario.ids, clients.data, bits, power, method, fingerprint=scenario.compute_fingerprint(bits, power))


def make_plan(scenario: Scenario) -> Plan:
    """Return the plan of the scenario's scheme, optimized if the scheme and `clients.offload` leave a choice."""
    if scenario.deployment:
        return _merge_plans(scenario, list(map(make_plan, scenario.cells)))
    cohort, client_count, settings = scenario.cohort, len(scenario.ids), scenario.settings
    if (bits := get_fixed_bits(cohort)) is not None:
        method = "given" if settings.preset.is_planned else settings.scheme
        return build_plan(scenario, cohort.scatter_values(bits, client_count), method)
    if settings.plan.method == "expected":
        problem = ExpectedTimeProblem(settings, scenario.clients, scenario.is_initially_online, np.zeros(client_count))
        if problem.is_random:
            bits, _, gap = problem.find_best_plan()
            return replace(build_plan(scenario, bits, "expected"), gap=gap)
    if (optimum := optimize_offloading(cohort)) is None:
        return replace(build_plan(scenario, np.zeros(client_count), settings.plan.method), gap=0.0)
    plan = build_plan(scenario, cohort.scatter_values(optimum.bits[0], client_count), settings.plan.method)
    plan = replace(plan, gap=float(optimum.solution.gap[0]))
    link = optimum.problem.radio_link
    if not (optimum.problem.is_balanced and link) or settings.radio.is_shared:
        return plan
    plan = replace(plan, cases=_classify_segments(optimum))
    if not plan.bits.any():  # T is not differentiable at L = 0, so the multipliers are not unique
        return plan
    indicator, threshold = (
        cohort.scatter_values(values, client_count, np.nan) for values in _compute_thresholds(cohort, optimum, link)
    )
    return replace(plan, indicator=indicator, threshold=threshold)


def _merge_plans(scenario: Scenario, plans: list[Plan]) -> Plan:
    """Return the plans of all servers as one. Its gap is the largest of theirs, each for that server's own time."""
    bits, power = np.sum([plan.bits for plan in plans], 0), np.sum([plan.power for plan in plans], 0)
    gaps = [plan.gap for plan in plans if plan.gap is not None]
    gap, fingerprint = max(gaps) if len(gaps) == len(plans) else None, scenario.compute_fingerprint(bits, power)
    return Plan(scenario.ids, scenario.clients.data, bits, power, plans[0].method, gap, fingerprint=fingerprint)


def _classify_segments(optimum: Optimum) -> tuple[int, ...]:
    """Return the cases of (55). A side is the slower one if its relative lead exceeds the other side's multiplier."""
    problem, solution = optimum
    client_times = problem.compute_client_times(solution.shares)[0]
    server_times = problem.compute_server_times(solution.shares)[0]
    server_lead = (server_times - client_times) / np.maximum(server_times, client_times)
    is_server_slower = server_lead > solution.client_multipliers[0] / problem.weights
    are_clients_slower = -server_lead > solution.server_multipliers[0] / problem.weights
    return tuple(np.select([is_server_slower, are_clients_slower], [1, 2], 3).tolist())


def _compute_thresholds(cohort: Cohort, optimum: Optimum, link: RadioLink) -> tuple[Array, Array]:
    """Return φ_k and Π of (65), (66), (86) and (87) in SI units."""
    problem, solution = optimum
    settings, clients, coefficients = cohort.settings, cohort.clients, problem.coefficients
    total_cycles = cohort.segments.rounds.sum() * settings.training.cycles
    rho, delta = solution.client_multipliers * total_cycles, solution.server_multipliers * total_cycles
    norm = problem.compute_client_times(solution.shares) * coefficients.time_unit / total_cycles  # √(d/P)
    client_weights = problem.accumulate_participant_weights(rho / (settings.power.budget * norm))[0]
    server_weights = problem.accumulate_server_weights(delta / settings.server.cpu)[0]
    offload = differentiate_offload_time(link, coefficients.transfer, coefficients.gain, solution.shares)
    marginal_time = offload.multiplier[0] * formulas.LN2 / settings.radio.bandwidth  # g_k·∂T/∂L_k at L_k = 0
    indicator = (clients.capacitance * clients.data - server_weights / client_weights) * clients.gain
    return indicator, marginal_time / client_weights
