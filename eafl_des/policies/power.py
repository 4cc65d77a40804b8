"""The computing power and the CPU frequency of a round's participants."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from eafl_des.model import formulas
from eafl_des.model.arrays import Array, Indices
from eafl_des.model.schemes import PowerRule
from eafl_des.scenario.scenario import Scenario


class PowerAllocation(Protocol):
    def allocate_compute(self, client_indices: Indices, bits: Array, budget: float) -> tuple[Array, Array]:
        """Return the power in W and the frequency in Hz of clients that train on `bits` and share `budget`."""


@dataclass(frozen=True, eq=False)
class OwnCpus:
    """Each client runs at a frequency of its own, whatever the budget."""

    capacitance: Array
    frequency: Array

    def allocate_compute(self, client_indices: Indices, bits: Array, budget: float) -> tuple[Array, Array]:
        frequency = self.frequency[client_indices]
        return formulas.compute_cpu_power(frequency, self.capacitance[client_indices]), frequency


@dataclass(frozen=True, eq=False)
class EqualPower:
    capacitance: Array

    def allocate_compute(self, client_indices: Indices, bits: Array, budget: float) -> tuple[Array, Array]:
        power = np.full(len(bits), budget / max(len(bits), 1))
        return power, formulas.compute_cpu_frequency(power, self.capacitance[client_indices])


@dataclass(frozen=True, eq=False)
class BalancedPower:
    """(41): all clients finish together."""

    capacitance: Array

    def allocate_compute(self, client_indices: Indices, bits: Array, budget: float) -> tuple[Array, Array]:
        capacitance = self.capacitance[client_indices]
        power = formulas.compute_balanced_powers(bits, capacitance, budget)
        return power, formulas.compute_cpu_frequency(power, capacitance)


def create_power_allocation(scenario: Scenario) -> PowerAllocation:
    clients = scenario.clients
    match scenario.settings.get_power_rule(clients.cpu):
        case PowerRule.OWN_CPU:
            assert clients.cpu is not None
            return OwnCpus(clients.capacitance, clients.cpu)
        case PowerRule.EQUAL:
            return EqualPower(clients.capacitance)
        case PowerRule.BALANCED:
            return BalancedPower(clients.capacitance)
