"""Who is online, as the simulated time advances."""

from math import inf

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.availability import Availability, AvailabilityIndex


class AvailabilityTracker:
    """An index that is queried, not a process: a round costs what its participants cost, whatever the population."""

    def __init__(self, availability: Availability, last_rounds: Array, client_indices: Indices) -> None:
        """Track `client_indices`. `last_rounds` are the announced departures of all clients."""
        self._index = AvailabilityIndex(availability)
        self.has_outages = bool(availability.sources)
        self._all_indices = client_indices
        self._online_indices, self._online_mask_bytes = self._all_indices[:0], b""
        self._next_change_time = 0.0
        self._latest_departure_time = 0.0  # until then, at least one client is online
        leavers = client_indices[np.isfinite(last_rounds[client_indices])]
        leavers = leavers[np.argsort(last_rounds[leavers])]
        round_numbers, group_starts = np.unique(last_rounds[leavers], return_index=True)
        self._leavers_by_round = dict(zip(round_numbers.tolist(), np.split(leavers, group_starts[1:])))

    def is_online(self, client_indices: Indices, time: float) -> Mask:
        return self._index.is_online(client_indices, time)

    def get_online_indices(self, time: float) -> Indices:
        """Return the clients that are online. It is the same array object for as long as they are the same."""
        if add_time_tolerance(time) >= self._next_change_time:
            is_online = self._index.is_online(self._all_indices, time)
            change_times = np.where(
                is_online, self._index.closes[self._all_indices], self._index.opens[self._all_indices]
            )
            self._next_change_time = float(change_times.min(initial=inf))
            if (mask_bytes := is_online.tobytes()) != self._online_mask_bytes:
                self._online_indices, self._online_mask_bytes = self._all_indices[is_online], mask_bytes
        return self._online_indices

    def get_next_online_time(self, time: float) -> float:
        """Return `time` if a client is online, else when the first returns, and inf if none ever does."""
        if add_time_tolerance(time) >= self._latest_departure_time:
            if not len(online_indices := self.get_online_indices(time)):
                return self._next_change_time
            self._latest_departure_time = float(self._index.closes[online_indices].max())
        return time

    def get_window(self, client_index: int, time: float) -> tuple[float, float]:
        """Return the start and the end of the client's current or next online window."""
        if self._index.closes.item(client_index) <= add_time_tolerance(time):
            self._index.is_online(np.array([client_index]), time)
        return self._index.opens.item(client_index), self._index.closes.item(client_index)

    def get_departure_times(self, client_indices: Indices, time: float) -> list[float]:
        """Return when each goes offline, for clients that a query at `time` has found online."""
        departure_times: list[float] = self._index.closes[client_indices].tolist()
        return departure_times

    def remove_leavers(self, round_number: int) -> list[int]:
        """Take offline for good, and return, the clients that announced this round as their last."""
        if (leavers := self._leavers_by_round.get(round_number)) is None:
            return []
        self._index.remove_clients(leavers)
        self._next_change_time = self._latest_departure_time = -inf
        return list(leavers.tolist())
