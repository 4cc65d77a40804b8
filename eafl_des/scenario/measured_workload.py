"""The rounds of a calibrated scenario, in the terms of the stochastic formulas."""

from dataclasses import dataclass, replace
from typing import Self

from eafl_des.model.arrays import Array
from eafl_des.model.empirical import DiscreteLaw
from eafl_des.model.stochastic.rounds import RoundWork
from eafl_des.scenario.durations import MeasuredDurations
from eafl_des.scenario.workload import ClientWorkload


@dataclass(frozen=True, eq=False)
class MeasuredWorkload(ClientWorkload):
    law: DiscreteLaw

    @classmethod
    def from_workload(cls, workload: ClientWorkload, durations: MeasuredDurations) -> Self:
        """Return `workload` with the measured durations in place of the model's."""
        fit, factors = durations.source.fit, durations.compute_factors(workload.kept_bits / workload.clients.data)
        atoms, client_indices = fit.law.list_atoms(durations.log_indices)
        totals = fit.atoms.select_rows(atoms).scale_durations(factors[client_indices]).totals
        return cls(**vars(workload), law=DiscreteLaw(client_indices, totals, fit.law.probabilities[atoms]).sort_atoms())

    def compute_round_work(self, participation: Array) -> RoundWork:
        return replace(super().compute_round_work(participation), durations=self.law)

    def select_representatives(self) -> Self:
        """Measured clients all differ, so each represents itself."""
        return self
