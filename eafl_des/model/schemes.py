"""The schemes, as presets of rules. Other modules dispatch on the rules, never on a scheme's name."""

from dataclasses import dataclass
from enum import Enum, auto


class OffloadRule(Enum):
    """What each client sends before training."""

    PLANNED = auto()
    NOTHING = auto()
    EVERYTHING = auto()
    PARITY = auto()


class WorkloadRule(Enum):
    """Who trains on which data in a round."""

    SPLIT = auto()  # each client on what it kept, and the server on what it received
    CODED = auto()  # the server's parity replaces part of the slowest clients' data
    SERVER_ONLY = auto()  # the clients do not train, and there is no aggregation slot


class PowerRule(Enum):
    """What sets the clients' computing power."""

    OWN_CPU = auto()  # clients.cpu, with the power of (19)
    BALANCED = auto()  # (41)
    EQUAL = auto()


@dataclass(frozen=True)
class Scheme:
    offloading: OffloadRule
    workload: WorkloadRule

    @property
    def is_planned(self) -> bool:
        return self.offloading is OffloadRule.PLANNED

    @property
    def has_client_training(self) -> bool:
        return self.workload is not WorkloadRule.SERVER_ONLY


SCHEMES = frozendict(
    eafl=Scheme(OffloadRule.PLANNED, WorkloadRule.SPLIT),
    fl=Scheme(OffloadRule.NOTHING, WorkloadRule.SPLIT),
    edge=Scheme(OffloadRule.EVERYTHING, WorkloadRule.SERVER_ONLY),
    coded=Scheme(OffloadRule.PARITY, WorkloadRule.CODED),
)


# Names that `compare` and studies accept besides `SCHEMES`, as the scenario keys that they set.
SCHEME_VARIANTS: frozendict[str, dict[str, str | bool]] = frozendict(
    {
        "eafl-taylor": {"scheme": "eafl", "plan.method": "taylor"},
        "eafl-expected": {"scheme": "eafl", "plan.method": "expected"},
        "eafl-replan": {"scheme": "eafl", "plan.replan": True},
    }
)
