"""Who can join the round of one server among several."""

from collections.abc import Callable
from typing import override

import numpy as np

from eafl_des.engine.availability import AvailabilityTracker
from eafl_des.model.arrays import Indices, Mask
from eafl_des.scenario.availability import Availability
from eafl_des.scenario.cells import Cell


class MemberTracker(AvailabilityTracker):
    """Only the server's own clients count as online."""

    def __init__(self, cell: Cell, availability: Availability) -> None:
        super().__init__(availability, cell.clients.offline_after_round, cell.member_indices)
        self._is_member = np.zeros(len(cell.ids), bool)
        self._is_member[cell.member_indices] = True

    @override
    def is_online(self, client_indices: Indices, time: float) -> Mask:
        is_online = self._is_member[client_indices]
        is_online[is_online] = super().is_online(client_indices[is_online], time)
        return is_online


class HandoverTracker(MemberTracker):
    """A vehicle can join while this server is its nearest and it has no work, and stays until it leaves the range."""

    def __init__(self, cell: Cell, eligibility: Availability, is_free: Callable[[int], bool]) -> None:
        super().__init__(cell, eligibility)
        self._in_range, self._is_free = MemberTracker(cell, cell.availability), is_free

    @override
    def is_online(self, client_indices: Indices, time: float) -> Mask:
        is_online = super().is_online(client_indices, time)
        is_online[is_online] = list(map(self._is_free, client_indices[is_online].tolist()))
        return is_online

    @override
    def get_online_indices(self, time: float) -> Indices:
        return np.array([index for index in super().get_online_indices(time).tolist() if self._is_free(index)], np.intp)

    @override
    def get_window(self, client_index: int, time: float) -> tuple[float, float]:
        return self._in_range.get_window(client_index, time)

    @override
    def get_departure_times(self, client_indices: Indices, time: float) -> list[float]:
        self._in_range.is_online(client_indices, time)
        return self._in_range.get_departure_times(client_indices, time)
