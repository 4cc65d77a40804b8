"""Turns bits, powers and frequencies into jobs on the scenario's resources."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import simpy

from eafl_des.engine.jitter import Jitter
from eafl_des.engine.job import JobBatch, Resource
from eafl_des.engine.resources.backhaul import Backhaul
from eafl_des.engine.resources.cpu import Cpu
from eafl_des.engine.resources.fixed_rate import FixedRateResource
from eafl_des.engine.resources.radio import VaryingRadio
from eafl_des.engine.resources.shared_band import create_shared_band
from eafl_des.engine.server import ServerJob
from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.timeline import Activity
from eafl_des.policies.workload import Workload
from eafl_des.scenario.links import VaryingLinks
from eafl_des.scenario.scenario import Scenario

_MIN_FREQUENCY = 1e-300  # balanced power gives a client without data 0 Hz, and no work must take no time


class JobFactory:
    def __init__(self, env: simpy.Environment, scenario: Scenario) -> None:
        self._env, self._scenario, self._settings = env, scenario, scenario.settings
        self._cpu, self._fixed_rate = Cpu(env), FixedRateResource(env)
        self._backhaul = Backhaul(env, scenario.topology) if scenario.topology else None
        self._jitter = Jitter(scenario) if scenario.clients.jitter.any() else None
        self._shared_band = create_shared_band(env, scenario, self._backhaul)
        self.slot = ServerJob(Activity.AGGREGATE, self._settings.training.slot)

    def has_dead_link(self, client_indices: Indices) -> bool:
        """Whether the uplink of one of these clients never carries a bit."""
        uplink = self._scenario.clients.uplink
        return uplink is not None and not uplink[client_indices].all()

    def create_offloads(self, client_indices: Indices, bits: Array) -> JobBatch:
        """Return transfers at the powers of (33), for the gains of this moment, or at the clients' own powers."""
        gain = self._scenario.get_gains(client_indices, self._env.now)[client_indices]
        power = formulas.compute_transmit_powers(
            bits, gain, self._settings.radio.bandwidth, self._settings.power.budget
        )
        return self._create_transfers(Activity.OFFLOAD, client_indices, bits, power)

    def create_round_jobs(self, client_indices: Indices, workload: Workload) -> tuple[JobBatch, ...]:
        """Return the participants' training, between a download and an upload if the model has a size."""
        seconds = self._settings.training.cycles * workload.bits / np.maximum(workload.frequency, _MIN_FREQUENCY)
        training = JobBatch(Activity.TRAIN, self._cpu, seconds.data, workload.bits, workload.power)
        if not (model_size := self._settings.training.model_size):
            return (training,)
        bits = np.full(len(client_indices), model_size)
        power = np.full(len(client_indices), self._settings.power.budget / len(client_indices))
        download = self._create_transfers(Activity.DOWNLOAD, client_indices, bits, power)
        return download, training, self._create_transfers(Activity.UPLOAD, client_indices, bits, power)

    def iter_round_jobs(
        self, client_indices: Indices, workload: Workload, round_number: int
    ) -> Iterator[Sequence[JobBatch]]:
        """Yield the participants' jobs, with their jitter, in each synchronous round from `round_number` on."""
        batches = self.create_round_jobs(client_indices, workload)
        if not self._jitter:
            yield from repeat(batches)
            return
        training = batches[len(batches) // 2]
        for work in self._jitter.iter_round_work(client_indices, np.asarray(training.work), round_number):
            training.work = work  # the batch is reused, because a finished round's rows do not depend on its work
            yield batches

    def vary_server_job(self, job: ServerJob | None, round_number: int) -> ServerJob | None:
        """Return the job of `create_server_training` as it is in one synchronous round."""
        return job

    def create_given_offloads(self) -> tuple[Indices, JobBatch] | None:
        """Return the senders and the transfers of an offload phase that is given instead of planned."""
        return None

    def get_slot(self, round_number: int) -> ServerJob:
        return self.slot

    def create_server_training(self, bits: float) -> ServerJob | None:
        duration = self._settings.training.cycles * bits / self._settings.server.cpu
        return ServerJob(Activity.TRAIN, duration, bits) if bits else None

    def _create_transfers(self, activity: Activity, client_indices: Indices, bits: Array, power: Array) -> JobBatch:
        clients, links = self._scenario.clients, self._scenario.links
        if self._shared_band:
            power = clients.transmit_power[client_indices]
        if activity is Activity.DOWNLOAD and clients.downlink is not None:
            rates, links = clients.downlink[client_indices], None
        elif clients.uplink is not None:
            rates, power = clients.uplink[client_indices], clients.transmit_power[client_indices]
        else:
            rates = formulas.compute_uplink_rate(self._settings.radio.bandwidth, power, clients.gain[client_indices])
        if self._shared_band and activity is not Activity.DOWNLOAD:
            resource = self._shared_band
        else:
            resource = self._select_link_resource(
                links, dict(zip(client_indices.tolist(), power.tolist())) if links else {}
            )
        drawn_power = 0 * power if activity is Activity.DOWNLOAD else power
        return JobBatch(activity, resource, bits.tolist(), bits, drawn_power, rates.tolist())

    def _select_link_resource(self, links: VaryingLinks | None, transmit_powers: dict[int, float]) -> Resource:
        radio = VaryingRadio(self._env, links, transmit_powers) if links else self._fixed_rate
        return self._backhaul.attach_radio(radio) if self._backhaul else radio
