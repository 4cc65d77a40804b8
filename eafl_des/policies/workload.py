"""Who trains on how much data in a round."""

from typing import NamedTuple, Protocol

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.ledger import OffloadLedger
from eafl_des.model.schemes import WorkloadRule
from eafl_des.policies.power import create_power_allocation
from eafl_des.scenario.scenario import Scenario


class Workload(NamedTuple):
    """Arrays have one entry per participant."""

    bits: Array
    power: Array  # W
    frequency: Array  # Hz
    server_bits: float


class WorkloadPolicy(Protocol):
    def assign_workload(self, participants: Indices, ledger: OffloadLedger, budget: float) -> Workload:
        """Return the work of a round in which `participants` share the computing power `budget`."""


class SplitWorkload:
    """Each client trains on the data that it kept, and the server on the data that it received."""

    def __init__(self, scenario: Scenario) -> None:
        self._data, self._server_keeps_data = scenario.clients.data, scenario.settings.server_keeps_data
        self._power_allocation = create_power_allocation(scenario)

    def assign_workload(self, participants: Indices, ledger: OffloadLedger, budget: float) -> Workload:
        bits = np.maximum(self._data[participants] - ledger.sent_bits[participants], 0)
        server_bits = ledger.total_bits if self._server_keeps_data else float(ledger.received_bits[participants].sum())
        return Workload(bits, *self._power_allocation.allocate_compute(participants, bits, budget), server_bits)


class CodedWorkload:
    """The server trains on parity in place of the data that the slowest clients leave out."""

    def __init__(self, scenario: Scenario) -> None:
        self._data, self._server_frequency = scenario.clients.data, scenario.settings.server.cpu
        self._power_allocation = create_power_allocation(scenario)

    def assign_workload(self, participants: Indices, ledger: OffloadLedger, budget: float) -> Workload:
        bits, has_parity = self._data[participants], ledger.is_complete[participants]
        power, frequency = self._power_allocation.allocate_compute(participants, bits, budget)
        parity_bits = np.asarray(ledger.received_bits[participants][has_parity].max(initial=0))
        level = formulas.compute_coded_level(
            bits[has_parity], frequency[has_parity], parity_bits, self._server_frequency
        )
        bits = np.where(has_parity, np.minimum(bits, frequency * level), bits)
        return Workload(bits, power, frequency, float(np.minimum(parity_bits, self._server_frequency * level)))


def create_workload_policy(scenario: Scenario) -> WorkloadPolicy:
    is_coded = scenario.settings.preset.workload is WorkloadRule.CODED
    return CodedWorkload(scenario) if is_coded else SplitWorkload(scenario)
