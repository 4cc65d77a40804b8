"""The equations of the model, numbered as in the paper (docs/model.md). SI units throughout.

Clients lie along the last axis of every array. Axes before it are a batch of independent draws.
"""

import math
from dataclasses import dataclass

import numpy as np

from eafl_des.model.arrays import Array, divide_safely

LN2 = math.log(2)


def compute_uplink_rate(bandwidth: float, power: Array | float, gain: Array) -> Array:
    """(15): B·log2(1 + p·g), in bit/s."""
    return np.asarray(bandwidth / LN2 * np.log1p(power * gain))


def approximate_offload_time(bits: Array, gain: Array, bandwidth: float, budget: float) -> Array:
    """(37): the offload time in s to second order in the spectral efficiency. It is never above (33)."""
    nats = bits * (LN2 / bandwidth)
    a = (nats * nats / gain).sum(-1) / 2
    b = (nats / gain).sum(-1)
    return np.asarray((np.sqrt(b * b + 4 * a * budget) + b) / (2 * budget))


def compute_offload_time(
    bits: Array, gain: Array, bandwidth: float, budget: float, lower_bound: Array | None = None
) -> Array:
    """(33): the T, in s, at which the powers of (32) sum to `budget`. A close `lower_bound` saves iterations."""
    nats, inverse_gain = bits * (LN2 / bandwidth), 1 / gain
    if lower_bound is None:
        lower_bound = approximate_offload_time(bits, gain, bandwidth, budget)
    lower_bound = np.maximum(lower_bound, (nats / np.log1p(budget * gain)).max(-1, initial=0))
    has_bits = lower_bound > 0
    efficiency = nats / (lower_bound + ~has_bits)[..., None]
    # Newton's method in speed = lower_bound/T on the logarithm of Σ 2^(L/BT)/g, which is convex: no step overshoots.
    weights, target_sum = inverse_gain * efficiency, budget + inverse_gain.sum(-1)
    slope_at_zero, speed = weights.sum(-1) + ~has_bits, np.ones(lower_bound.shape)
    for _ in range(100):
        snr = np.expm1(efficiency * speed[..., None])
        excess = (np.vecdot(snr, inverse_gain) - budget) * has_bits
        step = np.log1p(excess / target_sum) * (target_sum + excess) / (np.vecdot(snr, weights) + slope_at_zero)
        speed -= step
        if not np.count_nonzero(abs(step) > 1e-8 * speed):  # the remaining error is the square of the step
            break
    return np.asarray(lower_bound / speed)


def compute_transmit_powers(bits: Array, gain: Array, bandwidth: float, budget: float) -> Array:
    """(32): the powers, in W, with which all transfers end together and use the whole budget."""
    time = compute_offload_time(bits, gain, bandwidth, budget)
    return np.asarray(np.expm1(divide_safely(bits * (LN2 / bandwidth), time[..., None])) / gain)


def compute_cpu_frequency(power: Array, capacitance: Array) -> Array:
    """(19): √(p/ζ), in Hz."""
    return np.asarray(np.sqrt(power / capacitance))


def compute_cpu_power(frequency: Array, capacitance: Array) -> Array:
    """The inverse of (19): ζ·e², in W."""
    return np.asarray(capacitance * frequency * frequency)


def compute_balanced_powers(bits: Array, capacitance: Array, budget: float) -> Array:
    """(41): the computing powers, in W, with which all clients finish together."""
    demand = capacitance * bits * bits
    return divide_safely(budget * demand, demand.sum(-1, keepdims=True))


def compute_training_time(bits: Array, frequency: Array, cycles: float) -> Array:
    """(17): a round's training time in s, where `cycles` is τ·C per bit."""
    return divide_safely(cycles * bits, frequency)


def compute_coded_level(data: Array, frequency: Array, parity: Array, server: float) -> Array:
    """Return the minimum u, in bit/Hz, at which Σ min(D, e·u) + min(c, e_s·u) reaches Σ D.

    The parity then replaces the bits that clients skip: min(c, e_s·u) ≥ Σ (D − e·u)+. The sum on the right is
    the maximum over the sets of the n slowest clients, so the result is the maximum of each such set's minimum u.
    """
    order = np.argsort(-data / frequency, axis=-1)
    bits = np.take_along_axis(data, order, -1).cumsum(-1)
    speed = np.take_along_axis(frequency, order, -1).cumsum(-1)
    return np.asarray(np.maximum((bits - parity[..., None]) / speed, bits / (speed + server)).max(-1, initial=0))


def compute_round_bound(updates: Array | float, epochs: Array | float, alpha: float, beta: float) -> Array | float:
    """(20) times ε: (1 + 1/K)·τ·α + β/τ. Its inverse is the progress (71) of a round with K `updates`."""
    return (1 + 1 / updates) * epochs * alpha + beta / epochs


@dataclass(frozen=True)
class ConvergenceBound:
    """When training ends: at a progress of 1/ε by (20) and (71), or after a fixed number of rounds with an update."""

    epochs: int
    alpha: float
    beta: float
    target_loss: float
    rounds: int | None

    def compute_progress(self, updates: float) -> float:
        """Return the fraction of training that a round with `updates` client updates completes."""
        if not updates:
            return 0.0
        if self.rounds:
            return 1 / self.rounds
        return self.target_loss / float(compute_round_bound(updates, self.epochs, self.alpha, self.beta))

    @staticmethod
    def is_reached(progress: float) -> bool:
        return progress >= 1 - 1e-9

    def count_remaining_rounds(self, progress: float, updates: int) -> int:
        """Return the number of rounds from `progress` to the end, if each has `updates` client updates."""
        return max(1, math.ceil((1 - 1e-9 - progress) / self.compute_progress(updates)))


@dataclass(frozen=True)
class Segments:
    """The ranges of rounds between announced departures (72), for clients sorted by their last round."""

    first: Array  # segment j has the clients from first[j] on
    rounds: Array  # whole rounds
    updates: Array  # updates per round: the number of clients in the segment, or the sample size
    unused_fraction: float  # the fraction of the last round beyond the bound (20)
    is_complete: bool  # False if all clients leave before training ends


def compute_segments(
    last_rounds: Array, bound: ConvergenceBound, sample: int | None, progress: float = 0.0
) -> Segments:
    """Split the remaining rounds at departures. `last_rounds` is sorted, and is inf for a client that stays."""
    first_indices, round_counts, update_counts = [], [], []
    completed_rounds, unused_fraction, is_complete = 0, 0.0, False
    for last_round, first_index in zip(*np.unique(last_rounds, return_index=True)):
        update_count = min(len(last_rounds) - int(first_index), sample or len(last_rounds))
        round_progress = bound.compute_progress(update_count)
        remaining_rounds = bound.count_remaining_rounds(progress, update_count)
        round_count = int(min(remaining_rounds, last_round - completed_rounds))
        first_indices.append(first_index)
        round_counts.append(round_count)
        update_counts.append(update_count)
        if is_complete := round_count == remaining_rounds:
            unused_fraction = 0.0 if bound.rounds else max(0.0, remaining_rounds - (1 - progress) / round_progress)
            break
        completed_rounds += round_count
        progress += round_count * round_progress
    columns = np.array([first_indices, round_counts, update_counts], int)
    return Segments(columns[0], columns[1], columns[2], unused_fraction, is_complete)
