"""The record of the bits that each client has offloaded."""

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask


class OffloadLedger:
    """What one server has received, by client. `received_bits` is replaced, never changed, so readers may keep it."""

    def __init__(self, is_complete: Mask) -> None:
        self.received_bits: Array = np.zeros(len(is_complete))
        self.is_complete = is_complete  # all that the client was asked to send has arrived
        self.total_bits = 0.0
        self.sent_bits: Array = np.zeros(len(is_complete))  # to any server; servers share this array and update it
        self.donor_indices = np.flatnonzero(self.received_bits)  # the clients from which anything has arrived

    def record_arrivals(self, client_indices: Indices, total_bits: Array, is_complete: Mask) -> None:
        self.sent_bits[client_indices] = (
            self.sent_bits[client_indices] - self.received_bits[client_indices] + total_bits
        )
        self.received_bits, self.is_complete = self.received_bits.copy(), self.is_complete.copy()
        self.received_bits[client_indices], self.is_complete[client_indices] = total_bits, is_complete
        self.total_bits = float(self.received_bits.sum())
        self.donor_indices = np.flatnonzero(self.received_bits)
