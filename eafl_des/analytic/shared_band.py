"""The closed form of an offload phase on a shared band that nothing interrupts."""

from typing import NamedTuple

import numpy as np

from eafl_des.model import bands
from eafl_des.model.arrays import Array
from eafl_des.scenario.clients import Clients
from eafl_des.scenario.settings import Radio


class SharedTransfers(NamedTuple):
    """Arrays by client."""

    durations: Array  # s
    energies: Array  # J


def evaluate_shared_transfers(radio: Radio, clients: Clients, bits: Array) -> SharedTransfers:
    """Return the result of transfers of `bits` that start together, under TDMA or under FDMA with optimal shares."""
    snr = clients.transmit_power * clients.gain
    if radio.access == "fdma":
        durations = bands.compute_fdma_time(bits, snr, radio.bandwidth)[..., None] * (bits > 0)
        return SharedTransfers(durations, clients.transmit_power * durations)
    # With equal airtime, a transfer ends when every other client has finished or has had the same airtime.
    airtimes = bands.compute_airtimes(bits, snr, radio.bandwidth)
    order = np.argsort(airtimes, axis=-1)
    sorted_airtimes, durations = np.take_along_axis(airtimes, order, -1), np.empty_like(airtimes)
    later_counts = np.arange(bits.shape[-1])[::-1]
    np.put_along_axis(durations, order, sorted_airtimes.cumsum(-1) + later_counts * sorted_airtimes, -1)
    return SharedTransfers(durations, clients.transmit_power * airtimes)
