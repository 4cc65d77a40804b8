"""The rules that divide a shared band among its active transfers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eafl_des.model import bands
from eafl_des.model.arrays import Array, divide_safely
from eafl_des.model.formulas import LN2
from eafl_des.scenario.settings import Radio


class BandAllocation(Protocol):
    def allocate_band(self, remaining_bits: Array, full_rates: Array) -> tuple[Array, float]:
        """Return the transfers' rates, and the fraction of the time for which each transmitter is on.

        `full_rates` are the rates that the transfers would have alone on the band, in bit/s.
        """


class EqualAirtime:
    def allocate_band(self, remaining_bits: Array, full_rates: Array) -> tuple[Array, float]:
        return full_rates / len(full_rates), 1 / len(full_rates)


@dataclass(frozen=True)
class EqualSubbands:
    bandwidth: float

    def allocate_band(self, remaining_bits: Array, full_rates: Array) -> tuple[Array, float]:
        snr = np.expm1(full_rates * (LN2 / self.bandwidth))
        return bands.compute_fdma_rate(np.array(1 / len(snr)), snr, self.bandwidth), 1


@dataclass(frozen=True)
class OptimalSubbands:
    """The subbands with which the remaining bits of all transfers end together."""

    bandwidth: float

    def allocate_band(self, remaining_bits: Array, full_rates: Array) -> tuple[Array, float]:
        snr = np.expm1(full_rates * (LN2 / self.bandwidth))
        time = bands.compute_fdma_time(remaining_bits, snr, self.bandwidth)
        shares, _, _ = bands.compute_fdma_shares(divide_safely(remaining_bits * (LN2 / self.bandwidth), time), snr)
        # The rates follow from shares that sum to 1, and not from `time`, so that validation can check its formula.
        return bands.compute_fdma_rate(divide_safely(shares, shares.sum()), snr, self.bandwidth), 1


def create_band_allocation(radio: Radio) -> BandAllocation:
    if radio.access == "tdma":
        return EqualAirtime()
    return EqualSubbands(radio.bandwidth) if radio.allocation == "equal" else OptimalSubbands(radio.bandwidth)
