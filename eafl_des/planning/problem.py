"""The planning problem as a convex program over the shares x of their data that clients send (docs/model.md).

    minimize    T(x) + Σ_j w_j·t_j
    subject to  0 ≤ x ≤ 1,  server_j(x) ≤ t_j,  clients_j(x) ≤ t_j    for each segment j

Times are scaled so that x = 0 costs 1. Arrays have the shape (draws, clients) or (draws, segments). Group g consists
of the clients whose last segment is g, so segment j contains the groups from j on.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.schemes import PowerRule
from eafl_des.planning.offload_time import RadioLink, TdmaLink, create_radio_link
from eafl_des.scenario.cohort import Cohort


class Coefficients(NamedTuple):
    """The problem's data that differs between draws."""

    sendable_bits: Array
    can_send: Array  # 1 or 0
    transfer: Array  # nats/Hz to send all sendable bits, or with own uplinks the time
    gain: Array  # on a shared band, multiplied by the transmit power
    client_work: Array  # the client's training time at x = 0; squared under balanced power
    server_work: Array  # the server's training time for the client's sendable bits
    server_base_time: Array  # by segment: the server's training time for the bits that have already arrived
    penalty: Array  # cost per unit of x, which breaks ties
    time_unit: Array  # seconds per unit of cost


class Solution(NamedTuple):
    """One entry per draw. Under balanced power, a segment's two multipliers sum to its weight."""

    shares: Array
    gap: Array  # the proved relative distance from the optimal cost; inf if the method did not converge
    lower_bound: Array
    client_multipliers: Array
    server_multipliers: Array


@dataclass(frozen=True, eq=False)
class OffloadProblem:
    coefficients: Coefficients
    group_starts: Indices
    group_sizes: Indices
    weights: Array  # w_j, which sum to 1
    participation: Array  # by segment: the fraction of its clients that take part in a round
    slowdown: Array  # by segment: the factor on every client's time under an equal power split
    is_balanced: bool  # computing power follows (41); otherwise each client's frequency is independent of x
    server_keeps_data: bool
    radio_link: RadioLink | None  # None if clients have their own uplinks

    @classmethod
    def from_cohort(cls, cohort: Cohort, arrived_bits: Array, absent_bits: float) -> Self:
        """`arrived_bits` are the lower bounds on L_k, and `absent_bits` were offloaded by clients outside `cohort`."""
        settings, clients, segments = cohort.settings, cohort.clients, cohort.segments
        budget, cycles = settings.power.budget, settings.training.cycles
        power_rule = settings.get_power_rule(clients.cpu)
        is_balanced = power_rule is PowerRule.BALANCED
        local_bits = np.atleast_2d(clients.data - arrived_bits)
        can_send = (local_bits > 0) & (clients.uplink is None or clients.uplink > 0)
        sendable_bits = local_bits * can_send
        frequency = clients.cpu
        if frequency is None:
            frequency = formulas.compute_cpu_frequency(np.array(budget), clients.capacitance)
        training_time = cycles * local_bits / frequency
        radio_link: RadioLink | None = None
        if clients.uplink is None:
            radio_link = create_radio_link(settings)
            transfer = sendable_bits * formulas.LN2 / settings.radio.bandwidth
        else:
            transfer = sendable_bits / np.where(can_send, clients.uplink, 1)
        server_time_per_bit = cycles / settings.server.cpu
        problem = cls(
            Coefficients(
                sendable_bits=sendable_bits,
                can_send=can_send.astype(float),
                transfer=transfer,
                gain=np.atleast_2d(cohort.snr if settings.radio.is_shared else clients.gain),
                client_work=training_time**2 if is_balanced else training_time,
                server_work=sendable_bits * server_time_per_bit,
                server_base_time=np.array(settings.server.keep_data * absent_bits * server_time_per_bit),
                penalty=np.zeros_like(sendable_bits),
                time_unit=np.ones((len(local_bits), 1)),
            ),
            group_starts=segments.first,
            group_sizes=np.diff(segments.first, append=cohort.size),
            weights=segments.rounds / segments.rounds.sum(),
            participation=cohort.sampled_shares,
            slowdown=np.sqrt(segments.updates) if power_rule is PowerRule.EQUAL else np.ones(len(segments.first)),
            is_balanced=is_balanced,
            server_keeps_data=settings.server.keep_data,
            radio_link=radio_link,
        )
        arrived_time = problem.sum_over_server_data(np.atleast_2d(arrived_bits) * server_time_per_bit)
        problem = problem.replace_coefficients(server_base_time=problem.coefficients.server_base_time + arrived_time)
        return problem._normalize_times(float(segments.rounds.sum()))

    def _normalize_times(self, round_count: float) -> Self:
        coefficients = self.coefficients
        mean_length = (self.compute_round_lengths(0 * coefficients.sendable_bits) @ self.weights)[:, None]
        return self.replace_coefficients(
            transfer=coefficients.transfer / (round_count * mean_length),
            client_work=coefficients.client_work / mean_length ** (2 if self.is_balanced else 1),
            server_work=coefficients.server_work / mean_length,
            server_base_time=coefficients.server_base_time / mean_length,
            time_unit=round_count * mean_length,
        )

    @property
    def is_linear(self) -> bool:
        """Whether the problem is a linear program, whose optimum can be a whole face of the feasible set."""
        return not self.is_balanced and isinstance(self.radio_link, TdmaLink | None)

    def replace_coefficients(self, **changes: Array) -> Self:
        return replace(self, coefficients=self.coefficients._replace(**changes))

    def select_draws(self, draws: Indices | Mask) -> Self:
        return replace(self, coefficients=Coefficients(*(array[draws] for array in self.coefficients)))

    def sum_by_group(self, client_values: Array) -> Array:
        return np.add.reduceat(client_values, self.group_starts, -1)

    def expand_to_clients(self, group_values: Array) -> Array:
        return group_values.repeat(self.group_sizes, -1)

    def sum_over_participants(self, client_values: Array) -> Array:
        """Return, by segment, the sum of `client_values` over the average round's participants."""
        return np.asarray(self.sum_by_group(client_values)[:, ::-1].cumsum(-1)[:, ::-1] * self.participation)

    def accumulate_participant_weights(self, segment_weights: Array) -> Array:
        """Return, by client, the sum of `segment_weights` over its rounds: the transpose of `sum_over_participants`."""
        return self.expand_to_clients((segment_weights * self.participation).cumsum(-1))

    def sum_over_server_data(self, client_values: Array) -> Array:
        """Return, by segment, the sum of `client_values` over the clients whose data the server trains on."""
        if self.server_keeps_data:
            return np.asarray(client_values.sum(-1, keepdims=True).repeat(len(self.weights), -1))
        return self.sum_over_participants(client_values)

    def accumulate_server_weights(self, segment_weights: Array) -> Array:
        """Return, by client, the sum of `segment_weights` over the rounds in which the server trains on its data."""
        if self.server_keeps_data:
            return np.asarray(segment_weights.sum(-1, keepdims=True))
        return self.accumulate_participant_weights(segment_weights)

    def compute_server_times(self, shares: Array) -> Array:
        """Return the server's training time by segment: (18) and (70)."""
        coefficients = self.coefficients
        return np.asarray(coefficients.server_base_time + self.sum_over_server_data(coefficients.server_work * shares))

    def compute_client_times(self, shares: Array) -> Array:
        """Return the slowest client's training time by segment: √(d/P) by (41), or the maximum of (17)."""
        work, kept_shares = self.coefficients.client_work, 1 - self.coefficients.can_send * shares
        if self.is_balanced:
            return np.asarray(np.sqrt(self.sum_over_participants(work * kept_shares * kept_shares) + 1e-200))
        group_maxima = np.maximum.reduceat(work * kept_shares, self.group_starts, -1)
        return np.asarray(np.maximum.accumulate(group_maxima[:, ::-1], -1)[:, ::-1] * self.slowdown)

    def compute_round_lengths(self, shares: Array) -> Array:
        return np.asarray(np.maximum(self.compute_client_times(shares), self.compute_server_times(shares)))

    def compute_offload_time(self, shares: Array) -> Array:
        amounts = self.coefficients.transfer * shares
        if self.radio_link is None:
            return np.asarray(amounts.max(-1))
        return self.radio_link.compute_time(amounts, self.coefficients.gain, None)

    def compute_cost(self, shares: Array) -> Array:
        training_cost = self.compute_round_lengths(shares) @ self.weights
        return np.asarray(
            self.compute_offload_time(shares) + training_cost + np.vecdot(self.coefficients.penalty, shares)
        )

    def compute_gap(self, shares: Array, lower_bound: Array) -> Array:
        return np.asarray(np.maximum(1 - lower_bound / self.compute_cost(shares), 0))

    def trim_shares(self, shares: Array) -> Array:
        """Return the smallest shares that keep every round length. Only fixed frequencies leave any excess."""
        if self.is_balanced:
            return shares
        time_limits = np.minimum.accumulate(self.compute_round_lengths(shares) / self.slowdown, -1)
        required_shares = 1 - self.expand_to_clients(time_limits) / np.maximum(self.coefficients.client_work, 1e-300)
        return np.asarray(np.clip(required_shares, 0, shares))
