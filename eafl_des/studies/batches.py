"""Many draws of one scenario at once, by formulas in place of the engine."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from eafl_des.analytic.closed_form import evaluate_closed_form, evaluate_sampled_rounds
from eafl_des.analytic.draw_totals import compute_draw_totals
from eafl_des.analytic.recurrence import POLICY_EFFECTS, list_uncovered_effects
from eafl_des.analytic.sample_paths import SamplePaths
from eafl_des.api.simulation import plan
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.planning.plans import compute_planned_bits
from eafl_des.scenario.assembly import build_scenario
from eafl_des.scenario.cohort import Cohort, build_cohort
from eafl_des.scenario.scenario import Scenario

_BATCHED_PLAN_METHODS = ("exact", "taylor")


def list_unbatched_effects(scenario: Scenario) -> list[str]:
    """Return the effects of `scenario` that `evaluate_batch` does not cover."""
    effects = scenario.effects
    return list_uncovered_effects(scenario, effects) + [effect for effect in effects if effect in POLICY_EFFECTS]


def needs_recurrence(scenario: Scenario) -> bool:
    """Return whether rounds differ within a segment. If they do not, the closed form gives the same results faster."""
    return bool(scenario.effects or scenario.settings.rounds.sample)


def evaluate_batch(scenario: Scenario, seeds: Array) -> tuple[pd.DataFrame, Array]:
    """Return a row for each of `seeds` with the figures of its summary, and the planned bits, (draws, clients)."""
    paths = SamplePaths.from_seeds(scenario, seeds)
    is_online, planned_bits, tables = paths.find_initial_clients(), np.zeros_like(paths.clients.data), []
    for draws, cohort in _iter_cohorts(paths, is_online):
        bits = _plan_cohort(scenario, cohort, seeds[draws])
        planned_bits[draws[:, None], cohort.client_indices] = bits
        tables.append(_tabulate_closed_form(cohort, bits, seeds[draws], paths.client_count).set_axis(draws))
    table = pd.concat(tables).sort_index()
    if needs_recurrence(scenario):
        table = table.assign(**compute_draw_totals(paths, planned_bits))
    return table, planned_bits


def _iter_cohorts(paths: SamplePaths, is_online: Mask) -> Iterator[tuple[Indices, Cohort]]:
    """Group the draws that have equally many clients in each segment, since the planner solves those together."""
    groups: dict[bytes, list[int]] = {}
    for draw, departures in enumerate(np.sort(np.where(is_online, paths.clients.offline_after_round, -1))):
        groups.setdefault(departures.tobytes(), []).append(draw)
    for draws in map(np.array, groups.values()):
        clients, online_indices = (
            paths.clients.select_draws(draws),
            is_online[draws].nonzero()[1].reshape(len(draws), -1),
        )
        cohort = build_cohort(
            paths.settings, clients.select_clients(online_indices), np.ones(online_indices.shape[1], bool)
        )
        client_indices = np.take_along_axis(online_indices, cohort.client_indices, -1)
        yield draws, replace(cohort, client_indices=client_indices, total_data=clients.data.sum(-1))


def _plan_cohort(scenario: Scenario, cohort: Cohort, seeds: Array) -> Array:
    settings = scenario.settings
    if not settings.policy.offloading and (
        settings.plan.method in _BATCHED_PLAN_METHODS or not settings.preset.is_planned
    ):
        return compute_planned_bits(cohort)
    scenarios = (
        build_scenario(scenario.name, settings.model_copy(update={"seed": seed}), scenario.inputs)
        for seed in seeds.tolist()
    )
    return np.take_along_axis(np.array([plan(each).bits for each in scenarios]), cohort.client_indices, -1)


def _tabulate_closed_form(cohort: Cohort, bits: Array, seeds: Array, client_count: int) -> pd.DataFrame:
    closed_form = evaluate_closed_form(cohort, bits)
    predicted_times = closed_form.total
    if (cohort.sampled_shares < 1).any():
        predicted_times = closed_form.offload_time.copy()
        for index, seed in enumerate(seeds.tolist()):
            draw = replace(
                cohort,
                client_indices=cohort.client_indices[index],
                clients=cohort.clients.select_draws(np.array(index)),
            )
            predicted_times[index] += evaluate_sampled_rounds(draw, bits[index], seed, client_count)[0].sum()
    columns = {
        "seed": seeds,
        "status": "completed" if cohort.segments.is_complete else "stalled",
        "total_time_s": closed_form.total,
        "offload_time_s": closed_form.offload_time,
        "offloaded_bits": bits.sum(-1),
        "rounds": cohort.segments.rounds.sum(),
        "formula_time_s": closed_form.formula_time,
        "predicted_time_s": predicted_times,
        "energy_j": closed_form.energy,
        "data_coverage": closed_form.coverage,
        "online_at_start": cohort.size,
    }
    return pd.DataFrame(columns)
