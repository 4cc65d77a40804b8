"""The offload time T on the radio link, with the derivatives that Newton's method needs.

On every link, T solves Σ f_k(n_k/T) = budget. n_k is what client k sends in nats per hertz, so n_k/T is its spectral
efficiency, and the convex function f_k is the amount of the shared resource that this efficiency requires.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from eafl_des.model import bands, formulas
from eafl_des.model.arrays import Array
from eafl_des.scenario.settings import Settings


class RadioLink(Protocol):
    def compute_time(self, nats: Array, gain: Array, lower_bound: Array | None) -> Array:
        """Return T for each draw. A close `lower_bound` may save iterations."""

    def compute_derivatives(self, efficiency: Array, gain: Array) -> tuple[Array, Array]:
        """Return the first and second derivatives of f_k at `efficiency`."""


@dataclass(frozen=True)
class ExactLink:
    """(33): f(y) = (e^y − 1)/g is the transmit power."""

    power_budget: float

    def compute_time(self, nats: Array, gain: Array, lower_bound: Array | None) -> Array:
        return formulas.compute_offload_time(nats, gain, formulas.LN2, self.power_budget, lower_bound)

    def compute_derivatives(self, efficiency: Array, gain: Array) -> tuple[Array, Array]:
        derivative = np.exp(efficiency) / gain
        return derivative, derivative


@dataclass(frozen=True)
class TaylorLink:
    """(37): f(y) = (y + y²/2)/g is the transmit power to second order."""

    power_budget: float

    def compute_time(self, nats: Array, gain: Array, lower_bound: Array | None) -> Array:
        return formulas.approximate_offload_time(nats, gain, formulas.LN2, self.power_budget)

    def compute_derivatives(self, efficiency: Array, gain: Array) -> tuple[Array, Array]:
        return (1 + efficiency) / gain, 1 / gain


class TdmaLink:
    """f(y) = y/ln(1 + snr) is the share of the airtime. `gain` is the signal-to-noise ratio."""

    def compute_time(self, nats: Array, gain: Array, lower_bound: Array | None) -> Array:
        return np.asarray(bands.compute_airtimes(nats, gain, formulas.LN2).sum(-1))

    def compute_derivatives(self, efficiency: Array, gain: Array) -> tuple[Array, Array]:
        return 1 / np.log1p(gain), np.zeros_like(gain)


class FdmaLink:
    """f(y) is the share x of the band with x·ln(1 + snr/x) = y. `gain` is the signal-to-noise ratio."""

    def compute_time(self, nats: Array, gain: Array, lower_bound: Array | None) -> Array:
        return bands.compute_fdma_time(nats, gain, formulas.LN2, lower_bound)

    def compute_derivatives(self, efficiency: Array, gain: Array) -> tuple[Array, Array]:
        return bands.compute_fdma_shares(efficiency, gain)[1:]


def create_radio_link(settings: Settings) -> RadioLink:
    if settings.radio.is_shared:
        return TdmaLink() if settings.radio.access == "tdma" else FdmaLink()
    return TaylorLink(settings.power.budget) if settings.plan.method == "taylor" else ExactLink(settings.power.budget)


class OffloadTime(NamedTuple):
    """T at shares x. Its second derivative along dx is Σ curvature·(nats·dx − efficiency·dT)²."""

    time: Array
    gradient: Array
    curvature: Array
    efficiency: Array
    multiplier: Array  # of the budget: ∂T/∂n_k = multiplier·f_k′


def differentiate_offload_time(
    link: RadioLink, nats: Array, gain: Array, shares: Array, previous: OffloadTime | None = None
) -> OffloadTime:
    """Return T and its derivatives for sending `shares` of `nats`, by implicit differentiation."""
    # T is convex and homogeneous of degree 1, so its gradient at any other point gives a lower bound.
    lower_bound = np.vecdot(previous.gradient, shares) if previous else None
    sent_nats = nats * shares
    time = link.compute_time(sent_nats, gain, lower_bound)[:, None]
    efficiency = sent_nats / time
    first_derivative, second_derivative = link.compute_derivatives(efficiency, gain)
    multiplier = 1 / np.vecdot(first_derivative, efficiency)[:, None]
    gradient = nats * first_derivative * multiplier
    return OffloadTime(time, gradient, second_derivative * (multiplier / time), efficiency, multiplier)
