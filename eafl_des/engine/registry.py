"""The client processes of a run."""

from dataclasses import dataclass

import simpy

from eafl_des.engine.availability import AvailabilityTracker
from eafl_des.engine.client import Client
from eafl_des.engine.job import Job
from eafl_des.model.arrays import Indices
from eafl_des.model.timeline import Outcome

_START_COUNT = 64


@dataclass(slots=True, eq=False)
class ClientGroup:
    """Clients that get an assignment together, by position."""

    indices: Indices
    clients: list[Client]
    jobs: list[Job]


class ProcessRegistry(dict[int, Client]):
    """The clients by index. A process starts on demand, so a client that is never selected costs nothing."""

    def __init__(self, env: simpy.Environment, availability: AvailabilityTracker, reconnect_timeout: float) -> None:
        self._env, self._availability, self._reconnect_timeout = env, availability, reconnect_timeout

    def __missing__(self, index: int) -> Client:
        client = self[index] = Client(self._env, index, self._availability, self._reconnect_timeout)
        return client

    def start_processes(self, client_indices: Indices) -> None:
        """Start processes before the run, a few at a time, because SimPy's queue is slow when it is long."""
        for start in range(0, len(client_indices), _START_COUNT):
            self.create_group(client_indices[start : start + _START_COUNT])
            while self._env.peek() == self._env.now:
                self._env.step()

    def cut_jobs(self) -> None:
        for client in self.values():
            client.interrupt_job(Outcome.CUT)

    def stop_processes(self) -> None:
        while self:
            self.popitem()[1].stop_process()

    def create_group(self, client_indices: Indices) -> ClientGroup:
        clients = list(map(self.__getitem__, client_indices.tolist()))
        return ClientGroup(client_indices, clients, [client.job for client in clients])
