"""The random inputs of the recurrence for a batch of seeds: clients, availability windows, samples and jitter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.availability import Availability, AvailabilityIndex
from eafl_des.scenario.clients import Clients, draw_clients
from eafl_des.scenario.population import match_rows
from eafl_des.scenario.sampling import Sampler
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.streams import Stream, draw_uniform


@dataclass(frozen=True, eq=False)
class Participants:
    """The clients of several rounds or offload phases, one to a row. Entries outside `mask` are padding."""

    flat_indices: Indices  # into an array of (draws, clients); ascending within a row
    mask: Mask
    offline_times: Array | None  # the end of each client's window; None if clients are always online
    has_all_clients: bool = False  # whether column k is client k

    def take_values(self, values: Array) -> Array:
        """Return the participants' entries of an array of (draws, clients)."""
        return values.take(self.flat_indices)


class SamplePaths:
    """Everything that the seeds decide. Queries take a row for each round: its draw, its number and a time."""

    def __init__(self, settings: Settings, seeds: Array, clients: Clients, availability: Availability) -> None:
        self.settings, self.seeds, self.clients = settings, seeds, clients
        self.client_count = clients.data.shape[1]
        self._flat_indices = np.arange(clients.data.size).reshape(clients.data.shape)
        self._windows = AvailabilityIndex(availability) if availability.sources else None
        self._earliest_times = np.zeros(len(seeds))
        self._has_departures = bool(np.isfinite(clients.offline_after_round).any())
        self._jitter_states = None
        if clients.jitter.any():
            self._jitter_states = Stream(seeds[:, None], "jitter").get_client_states(self._flat_indices[0])

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        """Return the batch whose only draw is `scenario`."""
        clients = Clients(**{key: column[None] for key, column in scenario.clients.get_columns().items()})
        return cls(scenario.settings, np.array([scenario.settings.seed]), clients, scenario.availability)

    @classmethod
    def from_seeds(cls, scenario: Scenario, seeds: Array) -> Self:
        """Return the batch of `scenario` under each of `seeds`."""
        settings = scenario.settings
        clients = draw_clients(settings, scenario.inputs, scenario.population, seeds[:, None])
        sources = [source.repeat_for_seeds(seeds) for source in scenario.availability.sources]
        if scenario.trace and settings.availability.match == "random":  # the trace is the last source
            trace_ids = [""] * scenario.trace.client_count
            rows = match_rows("availability", "random", True, scenario.ids, trace_ids, seeds[:, None])
            sources[-1] = replace(scenario.trace.windows, client_rows=rows.ravel())
        return cls(settings, seeds, clients, Availability(clients.data.size, tuple(sources)))

    def advance_time(self, draws: Indices, times: Array | float) -> None:
        """Declare that no later query of `draws` precedes `times`, so that earlier windows can be discarded."""
        self._earliest_times[draws] = times

    def find_windows(self, flat_indices: Indices, times: Array) -> tuple[Array, Array]:
        """Return the start and end of each client's first window that ends after the instant `times`."""
        assert self._windows
        windows, times = self._windows, np.broadcast_to(add_time_tolerance(times), flat_indices.shape)
        if len(outdated := np.flatnonzero(windows.closes.take(flat_indices) <= times)):
            distinct = np.unique(flat_indices.take(outdated), sorted=False)
            earliest = add_time_tolerance(self._earliest_times[distinct // self.client_count])
            windows.opens[distinct], windows.closes[distinct] = windows.find_next_window(distinct, earliest)
        opens, closes = windows.opens.take(flat_indices), windows.closes.take(flat_indices)
        if (is_ahead := closes <= times).any():
            opens[is_ahead], closes[is_ahead] = windows.peek_next_window(flat_indices[is_ahead], times[is_ahead])
        return opens, closes

    def find_first_online_times(self, draws: Indices, round_numbers: Indices, times: Array) -> Array:
        """Return the first time from `times` on at which a client is online, or inf."""
        flat_indices = self._flat_indices[draws]
        opens = self.find_windows(flat_indices, times[:, None])[0] if self._windows else 0.0
        has_left = self.clients.offline_after_round[draws] < round_numbers[:, None]
        first = np.where(has_left, np.inf, opens).min(1)
        return np.where(first <= add_time_tolerance(times), times, first)

    def find_initial_clients(self) -> Mask:
        """Return who is online at the start of each draw: at time 0, or when its first client is."""
        draws, round_numbers = np.arange(len(self.seeds)), np.ones(len(self.seeds), int)
        starts = self.find_first_online_times(draws, round_numbers, np.zeros(len(draws)))
        return self.select_online(draws, round_numbers, np.nan_to_num(starts, posinf=0)).mask

    def select_online(self, draws: Indices, round_numbers: Indices, times: Array) -> Participants:
        """Return all clients that are online at `times`."""
        return replace(self._filter_online(round_numbers, times, self._flat_indices[draws]), has_all_clients=True)

    def select_sample(self, draws: Indices, round_numbers: Indices, times: Array) -> Participants:
        """Return the clients that `rounds.sample` draws among those online at `times`."""
        sampler = Sampler(self.seeds[draws, None], self.client_count, self.settings.rounds.sample or self.client_count)
        filter_online, offsets = partial(self._filter_online, round_numbers, times), self._flat_indices[draws, :1]
        samples = sampler.draw_samples(round_numbers, lambda clients: filter_online(offsets + clients).mask)
        return self._select_padded(samples, draws, round_numbers, times)

    def select_given(
        self, selections: Sequence[Indices], draws: Indices, round_numbers: Indices, times: Array
    ) -> Participants:
        """Return the clients in `selections`, which has an entry for each row, that are online at `times`."""
        sizes = np.array([len(selection) for selection in selections])
        clients = np.full((len(sizes), int(sizes.max(initial=1))), self.client_count)
        clients[np.arange(clients.shape[1]) < sizes[:, None]] = np.concatenate(selections)
        return self._select_padded(np.sort(clients), draws, round_numbers, times)

    def _select_padded(self, clients: Indices, draws: Indices, round_numbers: Indices, times: Array) -> Participants:
        flat_indices = self._flat_indices[draws, :1] + np.minimum(clients, self.client_count - 1)
        online = self._filter_online(round_numbers, times, flat_indices)
        return replace(online, mask=online.mask & (clients < self.client_count))

    def _filter_online(self, round_numbers: Indices, times: Array, flat_indices: Indices) -> Participants:
        mask, closes = np.ones(flat_indices.shape, bool), None
        if self._windows:
            opens, closes = self.find_windows(flat_indices, times[:, None])
            mask = opens <= add_time_tolerance(times[:, None])
        if self._has_departures:
            mask &= self.clients.offline_after_round.take(flat_indices) >= round_numbers[:, None]
        return Participants(flat_indices, mask, closes)

    def draw_jitter_factors(self, participants: Participants, round_numbers: Indices) -> Array | float:
        """Return 1 + X_kr, by which each training time is multiplied."""
        if self._jitter_states is None:
            return 1.0
        uniform = draw_uniform(participants.take_values(self._jitter_states), round_numbers[:, None])
        return np.asarray(1 - participants.take_values(self.clients.jitter) * np.log(uniform))
