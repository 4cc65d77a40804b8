"""The equations of a band that all clients share (docs/radio.md). SI units, with the clients along the last axis.

`snr` is p·g: a client's signal-to-noise ratio on the whole band. Interference and signaling overhead are left out.
"""

import numpy as np

from eafl_des.model.arrays import Array, divide_safely
from eafl_des.model.formulas import LN2


def compute_fdma_rate(shares: Array, snr: Array, bandwidth: float) -> Array:
    """Return x·B·log2(1 + snr/x) in bit/s for the `shares` x of the band: a narrower subband has less noise."""
    return np.asarray(shares * (bandwidth / LN2) * np.log1p(snr / np.maximum(shares, 1e-200)))


def compute_airtimes(bits: Array, snr: Array, bandwidth: float) -> Array:
    """Return the time in s that each client needs on the whole band. Their sum is the offload time under TDMA."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.where(bits > 0, bits * (LN2 / bandwidth) / np.log1p(snr), 0))


def compute_fdma_time(bits: Array, snr: Array, bandwidth: float, lower_bound: Array | None = None) -> Array:
    """Return the T in s at which the shares that send `bits` within T sum to 1: the shortest time under FDMA.

    A close `lower_bound` saves iterations. The result is inf if a client with bits has an `snr` of 0.
    """
    start_time = compute_airtimes(bits, snr, bandwidth).max(-1, initial=0)
    if lower_bound is not None:
        start_time = np.maximum(start_time, lower_bound)
    is_regular = (start_time > 0) & (start_time < np.inf)
    efficiency = bits * (LN2 / bandwidth) / np.where(is_regular, start_time, np.inf)[..., None]
    # Newton's method in speed = start_time/T. The sum of the shares is convex in it, so no step overshoots.
    speed = np.ones(start_time.shape)
    for _ in range(100):
        shares, slopes, _ = compute_fdma_shares(efficiency * speed[..., None], snr)
        excess = np.maximum(shares.sum(-1) - 1, 0)
        step = divide_safely(excess, np.vecdot(slopes, efficiency))
        speed -= step
        if not np.count_nonzero((excess > 1e-9) & (step > 1e-16 * speed)):  # the next excess is about its square
            break
    return np.asarray(start_time / speed)


def compute_fdma_shares(efficiency: Array, snr: Array) -> tuple[Array, Array, Array]:
    """Return the share x with x·ln(1 + snr/x) = `efficiency`, and its first two derivatives in `efficiency`.

    `efficiency` is a rate in nat/s per hertz of the whole band, and must not exceed ln(1 + snr).
    """
    snr = np.where(efficiency > 0, snr, 1)
    rate_ratio = np.clip(efficiency / snr, 1e-100, 1)  # to the rate on an unlimited band
    # Newton's method for u = ln(1 + snr/x), which solves ln((e^u − 1)/u) = −ln(rate_ratio). The left side is convex.
    target, min_u = -np.log(rate_ratio), np.log1p(snr)
    u = np.maximum(target + np.log1p(target), min_u)
    for _ in range(4):
        signal_fraction, marginal_rate = _compute_marginal_rate(u)
        u = np.maximum(u - (u + np.log(signal_fraction / u) - target) * u * signal_fraction / marginal_rate, min_u)
    signal_fraction, marginal_rate = _compute_marginal_rate(u)
    curvature = u / marginal_rate * (signal_fraction / marginal_rate) ** 2 / (rate_ratio * snr)
    return efficiency / u, 1 / marginal_rate, curvature


def _compute_marginal_rate(u: Array) -> tuple[Array, Array]:
    """Return 1 − e^−u, and the derivative u − (1 − e^−u) of the rate in the share, by its series where that cancels."""
    signal_fraction = -np.expm1(-u)
    return signal_fraction, np.where(u < 1e-4, u * u * (1 / 2 - u / 6 + u * u / 24), u - signal_fraction)
