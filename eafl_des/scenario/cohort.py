"""The input of the planner and the formulas: the online clients, sorted by departure round."""

from dataclasses import dataclass

import numpy as np

from eafl_des.model import bands, formulas, limits
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.scenario.clients import Clients
from eafl_des.scenario.settings import Settings


@dataclass(frozen=True, eq=False)
class Cohort:
    """Arrays may hold a batch of draws that share their segments."""

    settings: Settings
    client_indices: Indices  # of the cohort's clients among all
    clients: Clients
    total_data: Array  # of all clients, online or not
    segments: formulas.Segments

    @property
    def size(self) -> int:
        return int(self.client_indices.shape[-1])

    @property
    def sampled_shares(self) -> Array:
        """The share of each segment's clients that take part in a round."""
        return np.asarray(self.segments.updates / (self.size - self.segments.first))

    @property
    def snr(self) -> Array:
        """The clients' signal-to-noise ratios on the whole of a shared band."""
        return np.asarray(self.clients.transmit_power * self.clients.gain)

    def compute_offload_time(self, bits: Array, exact: bool = True) -> Array:
        """Return the time in s to send `bits`. On dedicated bands it is (33), or (37) if not `exact`."""
        radio = self.settings.radio
        if radio.access == "tdma":
            return np.asarray(bands.compute_airtimes(bits, self.snr, radio.bandwidth).sum(-1))
        if radio.access == "fdma":
            return bands.compute_fdma_time(bits, self.snr, radio.bandwidth)
        if self.clients.uplink is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.asarray(np.where(bits > 0, bits / self.clients.uplink, 0).max(-1, initial=0))
        formula = formulas.compute_offload_time if exact else formulas.approximate_offload_time
        return formula(bits, self.clients.gain, radio.bandwidth, self.settings.power.budget)

    def scatter_values(self, values: Array, client_count: int, fill: float = 0) -> Array:
        """Return one draw's `values` in the order of all clients, with `fill` for those outside the cohort."""
        all_values = np.full(client_count, fill, float)
        all_values[self.client_indices] = values
        return all_values


def build_cohort(
    settings: Settings, clients: Clients, is_online: Mask, completed_rounds: int = 0, progress: float = 0
) -> Cohort:
    """Return the cohort of the clients in `is_online`, after `completed_rounds` with the given `progress` of (20)."""
    is_server_only = not settings.preset.has_client_training  # departures then do not affect the rounds
    candidates = np.flatnonzero(is_online)
    remaining_rounds = (
        clients.offline_after_round[..., candidates] - completed_rounds + (np.inf if is_server_only else 0)
    )
    order = np.argsort(remaining_rounds, axis=-1, kind="stable")
    departure_rounds = np.sort(np.atleast_2d(remaining_rounds)[0])
    segments = formulas.compute_segments(
        departure_rounds, settings.convergence_bound, None if is_server_only else settings.rounds.sample, progress
    )
    limits.ROUNDS.check_amount(
        segments.rounds.sum(), "training.target_loss", "raise it, or lower training.alpha or beta"
    )
    return Cohort(
        settings, candidates[order], clients.select_clients(candidates[order]), clients.data.sum(-1), segments
    )
