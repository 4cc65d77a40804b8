"""When clients are online: the intersection of the windows of all sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.windows import Source, Windows


@dataclass(frozen=True, eq=False)
class Availability:
    count: int
    sources: tuple[Source, ...] = ()

    @classmethod
    def from_mask(cls, present: Array) -> Self:
        """Return the availability in which the clients in `present` are always online, and the others never."""
        if present.all():
            return cls(len(present))
        client_indices = np.flatnonzero(present)
        return cls(
            len(present),
            (
                Windows.from_intervals(
                    len(present), client_indices, client_indices * 0.0, np.full(len(client_indices), np.inf)
                ),
            ),
        )

    def list_windows(
        self, clients: Array, until: float, max_count: float = np.inf
    ) -> tuple[Array, Array, Array] | None:
        """Return client, start and end of the windows that open before `until`; None if they exceed `max_count`."""
        index, time = AvailabilityIndex(self), np.zeros(len(clients))
        found = [(clients[:0], time[:0], time[:0])]
        while len(clients) and max_count >= 0:
            start, end = index.find_next_window(clients, add_time_tolerance(time))
            inside = start < until
            found.append((clients[inside], np.maximum(start, time)[inside], end[inside]))
            max_count -= inside.sum()
            clients, time = clients[end < until], end[end < until]
        if max_count < 0:
            return None
        client_indices, start, end = map(np.concatenate, zip(*found))
        order = np.argsort(client_indices, kind="stable")
        return client_indices[order], start[order], end[order]


class AvailabilityIndex:
    """Each client's current or next window, updated on demand. A client's query times must not decrease."""

    def __init__(self, availability: Availability) -> None:
        self._sources = [source.create_cursor() for source in availability.sources]
        self.opens = np.zeros(availability.count)
        self.closes = np.full(availability.count, 0 if self._sources else np.inf, float)

    def is_online(self, clients: Array, time: float) -> Array:
        time = add_time_tolerance(time)
        stale = clients[self.closes[clients] <= time]
        if len(stale):
            self.opens[stale], self.closes[stale] = self.find_next_window(stale, time)
        return self.opens[clients] <= time

    def remove_clients(self, clients: Array) -> None:
        self.opens[clients] = self.closes[clients] = np.inf

    def find_next_window(self, clients: Array, times: Array | float) -> tuple[Array, Array]:
        """Return the start and end of each client's first window that ends after `times`; inf if there is none."""
        return _intersect_sources([source.find_next_window for source in self._sources], clients, times)

    def peek_next_window(self, clients: Indices, times: Array) -> tuple[Array, Array]:
        """Return the same as `find_next_window` without advancing, so a client can repeat with several `times`."""
        return _intersect_sources([source.peek_next_window for source in self._sources], clients, times)


def _intersect_sources(
    lookups: Sequence[Callable[..., tuple[Array, Array]]], clients: Indices, times: Array | float
) -> tuple[Array, Array]:
    if len(lookups) == 1:
        return lookups[0](clients, times)
    opens, closes = np.zeros(len(clients)), np.full(len(clients), np.inf)
    times, pending = opens + times, np.arange(len(clients) if lookups else 0)
    while len(pending):
        starts, ends = zip(*(lookup(clients[pending], times[pending]) for lookup in lookups))
        start, end = np.max(starts, 0), np.min(ends, 0)
        opens[pending], closes[pending] = start, np.where(np.isinf(start), np.inf, end)
        times[pending] = add_time_tolerance(start)
        pending = pending[(end <= add_time_tolerance(start)) & np.isfinite(start)]
    return opens, closes
