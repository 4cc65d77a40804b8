"""A scenario's rounds in the terms of the stochastic formulas, for the expectation and the planner alike."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Mask, divide_safely, find_run_starts
from eafl_des.model.schemes import PowerRule, WorkloadRule
from eafl_des.model.stochastic.blocks import Churn, TrainingRules
from eafl_des.model.stochastic.durations import ShiftedExponential
from eafl_des.model.stochastic.rounds import RoundRules, RoundWork
from eafl_des.scenario.clients import Clients
from eafl_des.scenario.settings import Settings

_CLASS_GROWTH = 0.04  # a class's size as a share of the number of slower clients; at least 1


def build_training_rules(settings: Settings) -> TrainingRules:
    """Return the rules of `settings`, with random churn taken as exponential."""
    rounds, availability = settings.rounds, settings.availability
    mean_online, mean_offline = availability.mean_online, availability.mean_offline
    return TrainingRules(
        RoundRules(settings.training.slot, rounds.deadline or math.inf, rounds.quorum, rounds.sample),
        settings.convergence_bound,
        settings.stop.max_empty_rounds,
        Churn(mean_online, mean_offline) if mean_online and mean_offline else None,
    )


@dataclass(frozen=True, eq=False)
class ClientWorkload:
    """The clients after the offload phase, at constant link rates."""

    settings: Settings
    clients: Clients
    is_online: Mask
    last_rounds: Array
    multiplicity: Array
    kept_bits: Array
    received_bits: Array

    @classmethod
    def from_bits(cls, settings: Settings, clients: Clients, is_online: Mask, bits: Array, done_count: int = 0) -> Self:
        """Return the workload after `done_count` rounds, if the server has received `bits` from each client."""
        is_coded = settings.preset.workload is WorkloadRule.CODED
        kept_bits = clients.data if is_coded else np.maximum(clients.data - bits, 0)
        last_rounds = clients.offline_after_round - done_count
        return cls(settings, clients, is_online, last_rounds, np.ones(len(bits)), kept_bits, bits)

    def compute_round_work(self, participation: Array) -> RoundWork:
        settings, clients, kept_bits = self.settings, self.clients, self.kept_bits
        cycles, budget, weights = settings.training.cycles, settings.power.budget, participation * self.multiplicity
        power_rule, power_share = settings.get_power_rule(clients.cpu), budget / weights.sum()
        server_load = cycles * self.received_bits / settings.server.cpu
        server_time = float(server_load @ (self.multiplicity if settings.server_keeps_data else weights))
        if power_rule is PowerRule.BALANCED:
            demand = clients.capacitance * kept_bits**2
            training = cycles * math.sqrt(demand @ weights / budget) * (kept_bits > 0)
        else:
            demand = np.full(len(weights), float(power_rule is PowerRule.EQUAL))
            cpu = clients.cpu
            if cpu is None:
                cpu = formulas.compute_cpu_frequency(np.asarray(power_share), clients.capacitance)
            if settings.preset.workload is WorkloadRule.CODED:
                kept_bits, server_time = self._apply_parity(participation > 0, cpu)
            training = formulas.compute_training_time(kept_bits, cpu, cycles)
        durations = ShiftedExponential(training + self._compute_transfer_time(power_share), training * clients.jitter)
        return RoundWork(durations, server_time, server_load * (not settings.server_keeps_data), demand, kept_bits > 0)

    def _apply_parity(self, is_participant: Mask, cpu: Array) -> tuple[Array, float]:
        """Return the clients' bits and the server's time in a coded round."""
        server_cpu, parity = self.settings.server.cpu, self.received_bits[is_participant].max()
        level = formulas.compute_coded_level(self.kept_bits[is_participant], cpu[is_participant], parity, server_cpu)
        server_time = self.settings.training.cycles * min(parity / server_cpu, level)
        return np.minimum(self.kept_bits, cpu * level), float(server_time)

    def _compute_transfer_time(self, power: float) -> Array | float:
        """Return the time to download and upload the model, where each participant transmits at `power`."""
        if not (model_size := self.settings.training.model_size):
            return 0.0
        clients, uplink = self.clients, self.clients.uplink
        if uplink is None:
            uplink = formulas.compute_uplink_rate(self.settings.radio.bandwidth, power, clients.gain)
        return np.asarray(model_size / uplink + model_size / (uplink if clients.downlink is None else clients.downlink))

    def select_representatives(self) -> Self:
        """Keep the slowest clients singly, and the median client of each class; faster classes are larger."""
        work = self.compute_round_work(np.ones(len(self.multiplicity)))
        slowness = work.durations.compute_upper_bounds(0.02)
        # Under balanced power all clients are equally slow, and what differs is the power that they take.
        slowness = slowness * (1 + 1e-9 * divide_safely(work.power_demand, work.power_demand.max()))
        groups = np.unique(self.last_rounds, return_inverse=True)[1] * 4 + self.is_online * 2 + (self.received_bits > 0)
        order = np.lexsort((-slowness, groups))
        group_starts = find_run_starts(groups[order])
        ranks = np.arange(len(order)) - group_starts.repeat(np.diff(group_starts, append=len(order)))
        classes = np.floor(np.log1p(ranks) / math.log1p(_CLASS_GROWTH * math.sqrt(len(group_starts))))
        starts = np.flatnonzero((np.diff(classes, prepend=-1) != 0) | (ranks == 0))
        sizes = np.diff(starts, append=len(order))
        indices = order[starts + sizes // 2]
        received_bits = self.received_bits[indices]
        return replace(
            self,
            clients=self.clients.select_clients(indices),
            is_online=self.is_online[indices],
            last_rounds=self.last_rounds[indices],
            multiplicity=sizes.astype(float),
            kept_bits=self.kept_bits[indices],
            received_bits=received_bits * divide_safely(self.received_bits.sum(), received_bits @ sizes),
        )
