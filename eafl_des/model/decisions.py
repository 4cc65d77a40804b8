"""The decisions of a run's policies, from which the run can be repeated without them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from eafl_des.model.arrays import Array, Indices


class TopUp(NamedTuple):
    """One answer of the offloading policy before a round. It is empty if no client was to send more."""

    round_number: int
    client_indices: Indices
    total_bits: Array  # that each of those clients should have offloaded in all


@dataclass(eq=False)
class Decisions:
    """In the order in which they were made. Those that follow from the scenario alone are not recorded."""

    selections: list[Indices] = field(default_factory=list)  # in a synchronous run, entry r − 1 is for round r
    top_ups: list[TopUp] = field(default_factory=list)  # a cut top-up is followed by another before the same round
