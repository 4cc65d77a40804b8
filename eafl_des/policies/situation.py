"""What a policy knows when it decides."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices, Mask, divide_safely
from eafl_des.model.learner import ClientLosses, Learner
from eafl_des.model.ledger import OffloadLedger
from eafl_des.model.timeline import Activity
from eafl_des.policies.workload import Workload, WorkloadPolicy
from eafl_des.scenario.scenario import Scenario


@dataclass(frozen=True)
class Constants:
    """The scenario's constants, in SI units."""

    bandwidth: float  # B
    budget: float  # P
    server_cpu: float  # e_s
    cycles_per_bit: float  # C
    epochs: int  # τ
    slot: float
    model_size: float  # 0 if the model is not transferred
    deadline: float | None
    quorum: int | None
    sample: int | None


class Situation:
    """What the server knows before a round: the current state, without future events of a trace.

    Quantities are in SI units. Arrays have one entry per client, online or not. Each is a copy that is made on first
    use, so a policy may change it without effect on the run, and an unread array is never computed.
    """

    def __init__(
        self,
        scenario: Scenario,
        workload_policy: WorkloadPolicy,
        learner: Learner,
        ledger: OffloadLedger,
        is_online: Callable[[Indices], Mask],
        time: float,
        round_number: int,
        free_slot_count: int | None = None,
    ) -> None:
        self._scenario, self._workload_policy, self._learner = scenario, workload_policy, learner
        self._ledger, self._free_slot_count = ledger, free_slot_count
        self.is_online = is_online  # for some clients only, which is cheaper than `online`
        self.time = time
        self.round = round_number  # the round about to start, from 1
        self.progress = learner.progress  # from 0 to 1
        self.seed = scenario.settings.seed

    def freeze_state(self) -> Mask:
        """Copy what changes as the run proceeds, so that a policy may keep the situation. Return who is online."""
        is_online = self._is_online_mask
        self.is_online, self._ledger = is_online.__getitem__, copy(self._ledger)
        self._ledger.sent_bits = self._ledger.sent_bits.copy()
        return is_online

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that is seeded by the seed and the time of the decision, so that random policies repeat."""
        # A buffered run makes several selections within one round.
        time_key = [] if self._free_slot_count is None else [int(np.float64(self.time).view(np.uint64))]
        return np.random.default_rng([self.seed, self.round, *time_key])

    @cached_property
    def constants(self) -> Constants:
        settings = self._scenario.settings
        training, rounds = settings.training, settings.rounds
        return Constants(
            bandwidth=settings.radio.bandwidth,
            budget=settings.power.budget,
            server_cpu=settings.server.cpu,
            cycles_per_bit=training.cycles_per_bit,
            epochs=training.epochs,
            slot=training.slot,
            model_size=training.model_size or 0.0,
            deadline=rounds.deadline,
            quorum=rounds.quorum,
            sample=rounds.sample,
        )

    @property
    def selection_size(self) -> int:
        """The number of clients to select: the free slots of a buffered run, `rounds.sample`, or all online."""
        return self._free_slot_count or self._scenario.settings.rounds.sample or len(self._online_indices)

    @cached_property
    def ids(self) -> Sequence[str]:
        return list(self._scenario.ids)

    @cached_property
    def online(self) -> Mask:
        """Who can be selected. In a buffered run, that excludes the clients that are working."""
        return self._is_online_mask.copy()

    @cached_property
    def data(self) -> Array:
        """D_k, without what a client has sent to other servers."""
        bits_elsewhere = self._ledger.sent_bits - self._ledger.received_bits
        available_bits: Array = self._scenario.clients.data - bits_elsewhere
        return np.maximum(available_bits, self._ledger.received_bits)

    @cached_property
    def offloaded(self) -> Array:
        return self._ledger.received_bits.copy()

    @cached_property
    def gain(self) -> Array:
        return self._scenario.get_gains(self._online_indices, self.time)

    @cached_property
    def capacitance(self) -> Array:
        return self._scenario.clients.capacitance.copy()

    @cached_property
    def offline_after_round(self) -> Array:
        return self._scenario.clients.offline_after_round.copy()

    @cached_property
    def cpu(self) -> Array | None:
        return None if (cpu := self._scenario.clients.cpu) is None else cpu.copy()

    @cached_property
    def uplink(self) -> Array | None:
        return None if (uplink := self._scenario.clients.uplink) is None else uplink.copy()

    @cached_property
    def cpu_frequency(self) -> Array:
        """The frequency at which each client would train, whether it is its own or follows from the power budget."""
        return self._scatter_values(self._workload.frequency, 0)

    @cached_property
    def uplink_rate(self) -> Array:
        """The rate at which each client would upload the model."""
        if (uplink := self._scenario.clients.uplink) is None:
            power = self.constants.budget / self._participant_count
            uplink = formulas.compute_uplink_rate(self.constants.bandwidth, power, self.gain)
        return self._scatter_values(uplink[self._online_indices], 0)

    @cached_property
    def downlink_rate(self) -> Array:
        downlink = self._scenario.clients.downlink
        return self._scatter_values((self.uplink_rate if downlink is None else downlink)[self._online_indices], 0)

    @cached_property
    def download_time(self) -> Array:
        return self._estimate_transfer_time(Activity.DOWNLOAD, lambda: self.downlink_rate)

    @cached_property
    def upload_time(self) -> Array:
        return self._estimate_transfer_time(Activity.UPLOAD, lambda: self.uplink_rate)

    @cached_property
    def training_time(self) -> Array:
        """Without jitter."""
        cycles = self._scenario.settings.training.cycles
        duration = formulas.compute_training_time(self._workload.bits, self._workload.frequency, cycles)
        return self._scatter_values(duration, np.inf)

    @cached_property
    def estimated_duration(self) -> Array:
        """The sum of the download, training and upload times. It is inf for a client that is not online."""
        return np.asarray(self.download_time + self.training_time + self.upload_time)

    def compute_losses(self, client_indices: Indices) -> ClientLosses | None:
        """Return these clients' losses under the current model, or None without real training."""
        return self._learner.compute_client_losses(np.asarray(client_indices))

    @cached_property
    def _is_online_mask(self) -> Mask:
        return self.is_online(np.arange(len(self._scenario.ids)))

    @cached_property
    def _online_indices(self) -> Indices:
        return np.flatnonzero(self._is_online_mask)

    @cached_property
    def _participant_count(self) -> int:
        """The number of clients that share the power budget."""
        if self._scenario.settings.rounds.buffer:
            return len(self._scenario.ids)
        return max(min(self.selection_size, len(self._online_indices)), 1)

    @cached_property
    def _workload(self) -> Workload:
        """Of the online clients, at the power that each would get in an average selection."""
        budget = self.constants.budget * len(self._online_indices) / self._participant_count
        return self._workload_policy.assign_workload(self._online_indices, self._ledger, budget)

    def _estimate_transfer_time(self, activity: Activity, get_rate: Callable[[], Array]) -> Array:
        if durations := self._scenario.durations:
            return self._scatter_values(durations.estimate_transfer_times(activity)[self._online_indices], np.inf)
        model_size = self.constants.model_size
        duration = divide_safely(model_size, get_rate()[self._online_indices]) if model_size else 0
        return self._scatter_values(duration, np.inf)

    def _scatter_values(self, online_values: Array | float, offline_value: float) -> Array:
        values = np.full(len(self._scenario.ids), offline_value, float)
        values[self._online_indices] = online_values
        return values
