"""The paper's (16) for one sample path: the end of a round as a function of the end of the previous one.

docs/validation.md states the recurrence. Every method takes rows. A study passes the same round of many draws, and
the check of a run passes many rounds of one draw.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from eafl_des.analytic.jobs import JobResults, Jobs
from eafl_des.analytic.sample_paths import Participants, SamplePaths
from eafl_des.analytic.shared_band import evaluate_shared_transfers
from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices, Mask, divide_safely
from eafl_des.model.schemes import PowerRule, WorkloadRule
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings

# An effect that is not listed, such as one that is added later, is outside the recurrence.
COVERED_EFFECTS = frozenset(
    {"availability", "reconnect", "jitter", "model_size", "selection", "replan", "deadline", "quorum", "max_time"}
)
# On a shared band these interrupt or stagger the transfers, so that one client's rate depends on the others' progress.
BAND_COUPLING_EFFECTS = frozenset({"availability", "model_size", "max_time"})
POLICY_EFFECTS = frozenset({"selection", "replan"})  # covered given the decisions that a simulation has recorded


def list_uncovered_effects(scenario: Scenario, effects: Iterable[str]) -> list[str]:
    """Return those of the `effects` of a run that the recurrence does not model. If there are none, it applies."""
    if scenario.deployment:
        return ["several servers"]
    uplink = scenario.clients.uplink
    has_dead_link = uplink is not None and not uplink.all()
    coupling_effects = BAND_COUPLING_EFFECTS if scenario.settings.radio.is_shared else frozenset()
    uncovered = [
        f"{effect} on a shared band" if effect in coupling_effects else effect
        for effect in effects
        if effect not in COVERED_EFFECTS or effect in coupling_effects
    ]
    return uncovered or ["an uplink of rate 0"] * has_dead_link


class Status(IntEnum):
    RUNNING = 0
    COMPLETED = 1
    STOPPED = 2
    STALLED = 3


class Stage(NamedTuple):
    """One activity of the participants' jobs."""

    durations: Array  # s
    powers: Array | float  # W


@dataclass(frozen=True, eq=False)
class OffloadResults:
    """An entry or a row for each draw."""

    starts: Array
    ends: Array
    jobs: JobResults
    bits: Array  # that arrived in this phase
    energies: Array


@dataclass(frozen=True, eq=False)
class RoundResults:
    """An entry or a row for each round."""

    statuses: Array  # RUNNING if the round was finished; otherwise how the run ended before or in it
    starts: Array  # inf if the round never started
    ends: Array  # of the slot, or of the run if the round was not finished
    participants: Participants
    jobs: JobResults
    is_cut: Mask  # whether the interrupted jobs were cut by stop.max_time, and not late
    stages: Sequence[Stage]
    server_times: Array
    update_counts: Indices  # K_r
    covered_bits: Array

    def compute_energies(self) -> Array:
        """Return the energy of each job, in J, from the part of each stage that it completed."""
        energies, remaining_times = np.zeros(1), self.jobs.work_times
        for stage in self.stages[:-1]:
            stage_times = np.minimum(remaining_times, stage.durations)
            energies, remaining_times = energies + stage.powers * stage_times, remaining_times - stage_times
        return np.asarray(energies + self.stages[-1].powers * remaining_times)


class Recurrence:
    """Evaluates offload phases and rounds. Its state is the data that the server has received in each draw."""

    def __init__(self, paths: SamplePaths) -> None:
        self._paths, self._settings, self._clients = paths, paths.settings, paths.clients
        self._max_time = self._settings.stop.max_time or np.inf
        self.received_bits = np.zeros_like(paths.clients.data)
        self._received_totals = np.zeros(len(paths.seeds))
        self._kept_bits = paths.clients.data
        self._has_sent_all = np.zeros(self.received_bits.shape, bool)
        self._is_offload_cut = np.zeros(len(paths.seeds), bool)

    def evaluate_offloads(self, total_bits: Array, round_number: int, previous_ends: Array) -> OffloadResults:
        """Evaluate an offload phase before a round, for every draw.

        Each client that is online at its start sends what the server lacks of `total_bits`, (draws, clients).
        """
        draws = np.arange(len(previous_ends))
        first_times, starts, participants = self._start_rows(
            self._paths.select_online, draws, np.full(len(draws), round_number), previous_ends
        )
        bits = np.maximum(total_bits - self.received_bits, 0) * participants.mask
        stage, cutoffs = self._compute_offload_stage(bits), np.full(len(draws), self._max_time)
        jobs = Jobs(self._paths, participants, starts, stage.durations, lambda _: cutoffs).apply_cutoffs(cutoffs)
        arrived = np.where(jobs.is_delivered, bits, bits * divide_safely(jobs.work_times, stage.durations))

        is_complete = jobs.is_delivered & (bits > 0)
        self.received_bits = np.where(is_complete, total_bits, self.received_bits + arrived)
        self._received_totals = self.received_bits.sum(1)
        self._has_sent_all = jobs.is_delivered
        self._is_offload_cut = jobs.is_interrupted.any(1) | self._is_out_of_time(previous_ends, first_times)
        if self._settings.preset.workload is not WorkloadRule.CODED:
            self._kept_bits = np.maximum(self._clients.data - self.received_bits, 0)
        ends = np.where(self._is_offload_cut, self._max_time, jobs.ends.max(1))
        starts = np.minimum(np.where(np.isinf(first_times), starts, first_times), ends)
        return OffloadResults(starts, ends, jobs, arrived, stage.powers * jobs.work_times)

    def evaluate_rounds(
        self, draws: Indices, round_numbers: Indices, previous_ends: Array, selections: Sequence[Indices] | None = None
    ) -> RoundResults:
        """Evaluate one round for each row. `selections` are the clients that a policy chose for each row."""
        paths, settings = self._paths, self._settings
        if not settings.preset.has_client_training:
            return self._evaluate_server_rounds(draws, previous_ends)
        select = paths.select_sample if settings.rounds.sample else paths.select_online
        first_times, starts, participants = self._start_rows(
            select if selections is None else partial(paths.select_given, selections),
            draws,
            round_numbers,
            previous_ends,
        )
        counts = np.maximum(np.count_nonzero(participants.mask, axis=1), 1)[:, None]
        client_bits, training, server_bits = self._compute_training_stage(participants, counts, draws)
        training = Stage(training.durations * paths.draw_jitter_factors(participants, round_numbers), training.powers)
        stages = self._add_model_transfers(training, participants, counts)
        server_ends = starts + settings.training.cycles * server_bits / settings.server.cpu

        latest_cutoffs = np.minimum(starts + (settings.rounds.deadline or np.inf), self._max_time)

        def find_cutoffs(deliveries: Array) -> Array:
            if not (quorum := settings.rounds.quorum) or quorum > deliveries.shape[1]:
                return np.asarray(latest_cutoffs)
            quorum_times = np.partition(np.where(client_bits > 0, deliveries, np.inf), quorum - 1)[:, quorum - 1]
            close_times: Array = np.maximum(quorum_times, server_ends)
            return np.minimum(latest_cutoffs, close_times)

        durations = sum((stage.durations for stage in stages[1:]), stages[0].durations)
        pending = Jobs(paths, participants, starts, durations, find_cutoffs)
        jobs = pending.apply_cutoffs(cutoffs := pending.find_cutoffs())
        ends = np.maximum(jobs.ends.max(1), server_ends) + settings.training.slot

        is_cut = (self._max_time <= add_time_tolerance(cutoffs)) & jobs.is_interrupted.any(1)
        is_out_of_time = self._is_out_of_time(previous_ends, first_times)
        is_stopped = is_out_of_time | is_cut | (ends > add_time_tolerance(self._max_time))
        is_stalled = np.isinf(first_times) & ~is_out_of_time
        statuses, ends = self._resolve_ends(is_stalled, is_stopped, previous_ends, ends)
        return RoundResults(
            statuses=statuses,
            starts=np.where(is_out_of_time, np.inf, first_times),
            ends=ends,
            participants=participants,
            jobs=jobs,
            is_cut=is_cut,
            stages=stages,
            server_times=np.maximum(np.minimum(server_ends, self._max_time) - starts, 0),
            update_counts=np.count_nonzero(jobs.is_delivered, axis=1),
            covered_bits=np.vecdot(client_bits, jobs.is_delivered) + server_bits,
        )

    def _evaluate_server_rounds(self, draws: Indices, starts: Array) -> RoundResults:
        """Evaluate rounds without participants, in which the server trains on all that it has received."""
        bits, update_counts = self._received_totals[draws], np.count_nonzero(self._has_sent_all, axis=1)[draws]
        server_ends = starts + self._settings.training.cycles * bits / self._settings.server.cpu
        is_stalled = ((update_counts == 0) | (bits == 0)) & ~self._is_offload_cut[draws]
        is_out_of_time = self._is_out_of_time(starts, starts)
        is_stopped = is_out_of_time | (server_ends > add_time_tolerance(self._max_time))
        statuses, ends = self._resolve_ends(is_stalled, is_stopped, starts, server_ends)
        no_values, no_jobs = np.zeros((len(draws), 0)), np.zeros((len(draws), 0), bool)
        return RoundResults(
            statuses=statuses,
            starts=np.where(is_stalled | is_out_of_time, np.inf, starts),
            ends=ends,
            participants=Participants(no_values.astype(int), no_jobs, None),
            jobs=JobResults(no_values, no_values, no_jobs, no_jobs, no_jobs),
            is_cut=is_stopped,
            stages=[Stage(no_values, 0.0)],
            server_times=ends - starts,
            update_counts=update_counts,
            covered_bits=bits,
        )

    def _start_rows(
        self,
        select: Callable[[Indices, Indices, Array], Participants],
        draws: Indices,
        round_numbers: Indices,
        previous_ends: Array,
    ) -> tuple[Array, Array, Participants]:
        """Return when a client is first online, the start, and the participants.

        A row that never starts has no participants, and its previous end as a placeholder for the start.
        """
        first_times = starts = previous_ends
        participants = select(draws, round_numbers, starts)
        if (is_empty := ~participants.mask.any(1)).any():
            first_times = previous_ends.copy()
            first_times[is_empty] = self._paths.find_first_online_times(
                draws[is_empty], round_numbers[is_empty], previous_ends[is_empty]
            )
            starts = np.where(add_time_tolerance(first_times) < self._max_time, first_times, previous_ends)
            participants = select(draws, round_numbers, starts)
        participants.mask[self._is_out_of_time(previous_ends, first_times)] = False
        return first_times, starts, participants

    def _is_out_of_time(self, previous_ends: Array, first_times: Array) -> Mask:
        """Return whether stop.max_time precedes the start. If no client returns, the run stalls without waiting."""
        times: Array = np.where(np.isinf(first_times), previous_ends, first_times)
        return np.greater_equal(add_time_tolerance(times), self._max_time)

    def _resolve_ends(
        self, is_stalled: Mask, is_stopped: Mask, previous_ends: Array, ends: Array
    ) -> tuple[Array, Array]:
        statuses = np.where(is_stalled, Status.STALLED.value, is_stopped * Status.STOPPED.value)
        return statuses, np.where(is_stalled, previous_ends, np.where(is_stopped, self._max_time, ends))

    def _compute_offload_stage(self, bits: Array) -> Stage:
        clients, bandwidth = self._clients, self._settings.radio.bandwidth
        if self._settings.radio.is_shared:
            durations, energies = evaluate_shared_transfers(self._settings.radio, clients, bits)
            return Stage(durations, divide_safely(energies, durations))
        if clients.uplink is not None:
            return Stage(bits / clients.uplink, clients.transmit_power)
        times = formulas.compute_offload_time(bits, clients.gain, bandwidth, self._settings.power.budget)[:, None]
        return Stage(times * (bits > 0), np.expm1(divide_safely(bits * formulas.LN2 / bandwidth, times)) / clients.gain)

    def _compute_training_stage(
        self, participants: Participants, counts: Indices, draws: Indices
    ) -> tuple[Array, Stage, Array]:
        """Return the clients' bits, their training before jitter, and the server's bits."""
        settings, take, mask = self._settings, participants.take_values, participants.mask
        budget, cycles = settings.power.budget, settings.training.cycles
        bits, capacitance = take(self._kept_bits) * mask, take(self._clients.capacitance)
        received = take(self.received_bits)
        server_bits = self._received_totals[draws] if settings.server_keeps_data else np.vecdot(received, mask)
        if settings.get_power_rule(self._clients.cpu) is PowerRule.BALANCED:  # (41) substituted into (17)
            demands = capacitance * bits * bits
            totals = demands.sum(1, keepdims=True)
            shares = budget / np.where(totals > 0, totals, 1)
            return bits, Stage(cycles * np.sqrt(totals / budget) * (bits > 0), demands * shares), server_bits
        cpu = np.sqrt(budget / counts / capacitance) if self._clients.cpu is None else take(self._clients.cpu)
        if settings.preset.workload is WorkloadRule.CODED:
            is_coded = mask & take(self._has_sent_all)
            parity = (received * is_coded).max(1)
            level = formulas.compute_coded_level(bits * is_coded, cpu, parity, settings.server.cpu)
            coded_bits = np.minimum(bits, cpu * level[:, None])
            bits = np.where(is_coded, coded_bits, bits)
            server_bits = np.minimum(parity, settings.server.cpu * level)
        return bits, Stage(cycles * bits / cpu, capacitance * cpu * cpu), server_bits

    def _add_model_transfers(self, training: Stage, participants: Participants, counts: Indices) -> list[Stage]:
        settings, clients, take = self._settings, self._clients, participants.take_values
        if not settings.training.model_size:
            return [training]
        if clients.uplink is None:
            powers = settings.power.budget / counts
            uplink = settings.radio.bandwidth / formulas.LN2 * np.log1p(powers * take(clients.gain))
        else:
            powers, uplink = take(clients.transmit_power), take(clients.uplink)
        downlink = uplink if clients.downlink is None else take(clients.downlink)
        bits = settings.training.model_size * participants.mask
        return [Stage(bits / downlink, 0.0), training, Stage(bits / uplink, powers)]


class StopRule:
    """Ends each draw by the progress of (71), or after `stop.max_empty_rounds` rounds without an update."""

    def __init__(self, settings: Settings, draw_count: int) -> None:
        self._bound, self._max_empty_rounds = settings.training.convergence_bound, settings.stop.max_empty_rounds
        self._progress, self._empty_counts = np.zeros(draw_count), np.zeros(draw_count, int)

    def add_rounds(self, draws: Indices, update_counts: Indices) -> Array:
        """Return the status after each of the consecutive rounds in `update_counts`, which is (rounds, draws)."""
        distinct, inverse = np.unique(update_counts, return_inverse=True)
        steps = np.array([self._bound.compute_progress(count) for count in distinct.tolist()])[inverse]
        progress = np.vstack([self._progress[draws], steps]).cumsum(0)[1:]
        indices = np.arange(len(update_counts))[:, None]
        last_updates = np.maximum.accumulate(np.where(update_counts > 0, indices, -1 - self._empty_counts[draws]))
        empty_counts = indices - last_updates
        self._progress[draws], self._empty_counts[draws] = progress[-1], empty_counts[-1]
        is_stalled = empty_counts >= self._max_empty_rounds
        return np.where(is_stalled, Status.STALLED.value, (progress >= 1 - 1e-9) * Status.COMPLETED.value)
