"""The closed-form delays. They depend on the plan and the announced departures, and never read the timeline."""

from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from eafl_des.analytic.hierarchy import predict_hierarchy
from eafl_des.analytic.shared_band import evaluate_shared_transfers
from eafl_des.model import formulas
from eafl_des.model.arrays import Array, compute_fraction, divide_safely
from eafl_des.model.plan import Plan
from eafl_des.model.schemes import PowerRule, WorkloadRule
from eafl_des.scenario.cohort import Cohort
from eafl_des.scenario.sampling import Sampler, count_batch_rounds
from eafl_des.scenario.scenario import Scenario


class RoundForm(NamedTuple):
    length: Array  # s, the slot included
    training: Array  # s, by participant
    energy: Array  # J
    covered: Array  # bits behind the aggregation


def evaluate_round(
    cohort: Cohort, bits: Array, participants: slice | Array, updates: int, offloaded_total: Array
) -> RoundForm:
    """Evaluate a round of `updates` clients. If there are more `participants`, evaluate their average sample.

    `offloaded_total` is the sum of `bits`, which a server that keeps its data trains on.
    """
    settings, clients = cohort.settings, cohort.clients
    cycles, budget, server = settings.training.cycles, settings.power.budget, settings.server.cpu
    data, sent, capacitance = (
        clients.data[..., participants],
        bits[..., participants],
        clients.capacitance[..., participants],
    )
    if not settings.preset.has_client_training:
        return RoundForm(cycles * offloaded_total / server, 0 * data, 0 * offloaded_total, offloaded_total)
    share = updates / data.shape[-1]
    kept, load = data - sent, offloaded_total if settings.server.keep_data else share * sent.sum(-1)
    if settings.get_power_rule(clients.cpu) is PowerRule.BALANCED:
        slowest = cycles * np.sqrt(share * (capacitance * kept * kept).sum(-1) / budget)
        training, energy = slowest[..., None] * (kept > 0), budget * slowest
    else:
        cpu = np.sqrt(budget / updates / capacitance) if clients.cpu is None else clients.cpu[..., participants]
        if settings.preset.workload is WorkloadRule.CODED:
            parity = sent.max(-1)
            level = formulas.compute_coded_level(share * data, share * cpu, parity, server)
            kept, load = np.minimum(data, cpu * level[..., None]), np.minimum(parity, server * level)
        training = cycles * kept / cpu
        slowest, energy = training.max(-1), share * (capacitance * cpu * cpu * training).sum(-1)
    length = np.maximum(slowest, cycles * load / server) + settings.training.slot
    return RoundForm(length, training, energy, share * kept.sum(-1) + load)


@dataclass(frozen=True, eq=False)
class ClosedForm:
    """The delay of a plan, or of a batch of plans, for the average sample."""

    offload_time: Array  # (33)
    formula_time: Array  # (45), (77)
    taylor: Array
    whole_rounds: Array
    lengths: Array  # of a round, by segment along the first axis
    training: Array  # s in all, by client
    energy: Array
    coverage: Array

    @property
    def total(self) -> Array:
        return np.asarray(self.formula_time + self.taylor + self.whole_rounds)


def evaluate_closed_form(cohort: Cohort, bits: Array) -> ClosedForm:
    """Return the delays, in s, when the clients of `cohort` offload `bits`, which are in the cohort's order."""
    segments, clients = cohort.segments, cohort.clients
    offloaded_total, exact, approximate = (
        bits.sum(-1),
        cohort.compute_offload_time(bits),
        cohort.compute_offload_time(bits, exact=False),
    )
    if cohort.settings.radio.is_shared:
        energy = evaluate_shared_transfers(cohort.settings.radio, clients, bits).energies.sum(-1)
    elif clients.uplink is None:
        energy = cohort.settings.power.budget * exact
    else:
        energy = (clients.transmit_power * divide_safely(bits * (clients.uplink > 0), clients.uplink)).sum(-1)
    lengths, training, covered = np.zeros((len(segments.first), *exact.shape)), np.zeros_like(bits), 0 * offloaded_total
    for index, (first, rounds, updates) in enumerate(zip(segments.first, segments.rounds, segments.updates)):
        form = evaluate_round(cohort, bits, slice(first, None), updates, offloaded_total)
        lengths[index] = form.length
        training[..., first:] += rounds * form.training
        energy, covered = energy + rounds * form.energy, covered + rounds * form.covered
    unused_time = segments.unused_fraction * lengths[-1:].sum(0)
    return ClosedForm(
        offload_time=exact,
        formula_time=approximate + segments.rounds @ lengths - unused_time,
        taylor=np.where(np.isinf(exact), 0, exact) - np.where(np.isinf(exact), 0, approximate),
        whole_rounds=unused_time,
        lengths=lengths,
        training=training,
        energy=energy,
        coverage=compute_fraction(covered, max(segments.rounds.sum(), 1) * cohort.total_data),
    )


@dataclass(frozen=True, eq=False)
class Prediction:
    """The closed form for a plan and the clients that are online at the start. Times in s."""

    formula_time: float
    taylor: float
    whole_rounds: float
    sampling: float
    offload_time: float
    round_lengths: Array  # by round
    sending: Array  # by client
    training: Array  # by client, over all rounds

    @property
    def total(self) -> float:
        return self.formula_time + self.taylor + self.whole_rounds + self.sampling


def predict_delays(scenario: Scenario, plan: Plan) -> Prediction:
    """Return the closed-form prediction for `plan`, with the samples that the scenario's seed draws."""
    if scenario.deployment:
        return predict_hierarchy(scenario, partial(predict_delays, plan=plan))
    if scenario.durations:  # the closed form would ignore them
        unknown = np.empty(0)
        return Prediction(np.nan, np.nan, np.nan, np.nan, np.nan, unknown, unknown, unknown)
    cohort, count = scenario.cohort, len(scenario.ids)
    bits, uplink = plan.bits[cohort.client_indices], cohort.clients.uplink
    form = evaluate_closed_form(cohort, bits)
    average = np.repeat(form.lengths, cohort.segments.rounds)
    lengths, training = (
        evaluate_sampled_rounds(cohort, bits, scenario.settings.seed, count)
        if (cohort.sampled_shares < 1).any()
        else (average, form.training)
    )
    if scenario.settings.radio.is_shared:
        sending = evaluate_shared_transfers(scenario.settings.radio, cohort.clients, bits).durations
    elif uplink is None:
        sending = np.where(bits > 0, form.offload_time, 0)
    else:
        sending = divide_safely(bits * (uplink > 0), uplink)
    return Prediction(
        formula_time=float(form.formula_time),
        taylor=float(form.taylor),
        whole_rounds=float(form.whole_rounds),
        sampling=float((lengths - average).sum()),
        offload_time=float(form.offload_time),
        round_lengths=lengths,
        sending=cohort.scatter_values(sending, count),
        training=cohort.scatter_values(training, count),
    )


def evaluate_sampled_rounds(cohort: Cohort, bits: Array, seed: int, client_count: int) -> tuple[Array, Array]:
    """Return the round lengths and each client's total training time, in s, for the samples that `seed` draws."""
    sample_size = cohort.settings.rounds.sample or client_count
    sampler, batch_size = Sampler(seed, client_count, sample_size), count_batch_rounds(client_count, sample_size)
    cohort_indices = cohort.scatter_values(np.arange(cohort.size), client_count, -1).astype(int)
    segments, offloaded_total = cohort.segments, bits.sum()
    lengths, training = [np.empty(0)], np.zeros(cohort.size)
    for first, end, count, size in zip(segments.first, segments.rounds.cumsum(), segments.rounds, segments.updates):
        is_present = cohort_indices >= first
        for round_numbers in batched(range(end - count + 1, end + 1), batch_size, strict=False):
            samples = sampler.draw_samples(np.array(round_numbers), is_present.take)
            participants = cohort_indices[samples[:, :size]]
            form = evaluate_round(cohort, bits, participants, size, offloaded_total)
            lengths.append(form.length)
            np.add.at(training, participants, form.training)
    return np.concatenate(lengths), training
