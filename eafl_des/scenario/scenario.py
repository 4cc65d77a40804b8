"""One checked, frozen description of an experiment."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from eafl_des.model.actors import ActorTable
from eafl_des.model.arrays import Array
from eafl_des.model.time_tolerance import add_time_tolerance
from eafl_des.scenario.availability import Availability, AvailabilityIndex
from eafl_des.scenario.clients import Clients
from eafl_des.scenario.cohort import Cohort, build_cohort
from eafl_des.scenario.deployment import Deployment
from eafl_des.scenario.durations import MeasuredDurations
from eafl_des.scenario.inputs import Inputs
from eafl_des.scenario.links import RadioLinks, VaryingLinks
from eafl_des.scenario.population import Population
from eafl_des.scenario.presence import AppliedTrace
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.topology import Topology
lazy from eafl_des.scenario.cells import build_cells, set_round_count

# What the paper's formulas omit, in the order in which validation enables it.
EFFECTS = (
    *("durations", "availability", "reconnect", "jitter", "model_size", "varying_links", "allocation", "network"),
    *("selection", "replan", "deadline", "quorum", "buffer", "max_time"),
)
_KEYS_BY_EFFECT = {  # the table and the keys of the effects that are settings; the first key enables the effect
    "reconnect": ("server", "reconnect_timeout"),
    "model_size": ("training", "model_size"),
    "allocation": ("radio", "allocation"),
    "selection": ("policy", "selection"),
    "replan": ("plan", "replan"),
    "deadline": ("rounds", "deadline"),
    "quorum": ("rounds", "quorum"),
    "buffer": ("rounds", "buffer", "concurrency", "max_staleness"),
    "max_time": ("stop", "max_time"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    name: str
    settings: Settings
    inputs: Inputs
    population: Population
    clients: Clients
    availability: Availability
    links: VaryingLinks | None
    topology: Topology | None
    trace: AppliedTrace | None
    durations: MeasuredDurations | None = None
    deployment: Deployment | None = field(default=None, kw_only=True)  # None: one server and no cloud
    server_index: int = field(default=0, kw_only=True)  # of a cell's server

    @property
    def ids(self) -> Sequence[str]:
        return self.population.ids

    @cached_property
    def actors(self) -> ActorTable:
        if self.deployment:
            return ActorTable.from_hierarchy(self.ids, self.deployment.sites.ids, self.deployment.first_servers)
        return ActorTable.from_client_ids(self.ids)

    @property
    def cells(self) -> list[Scenario]:
        """Each server's own scenario."""
        return self._cells if self.deployment else [self]

    @cached_property
    def _cells(self) -> list[Scenario]:
        return build_cells(self)

    def __repr__(self) -> str:
        return f"Scenario({self.name!r}: {self.settings.scheme}, {len(self.ids):,} clients, seed {self.settings.seed})"

    @cached_property
    def arrivals(self) -> Array:
        """When each client is first online, and inf for one that no server ever reaches."""
        times, _ = AvailabilityIndex(self.availability).find_next_window(np.arange(len(self.ids)), 0.0)
        return np.where(self.deployment.first_servers < 0, np.inf, times) if self.deployment else times

    @property
    def is_initially_online(self) -> Array:
        """Who is online at the start: at time 0, or when the first client is."""
        return np.asarray(np.isfinite(self.arrivals) & (self.arrivals <= add_time_tolerance(self.arrivals.min())))

    @cached_property
    def cohort(self) -> Cohort:
        return build_cohort(self.settings, self.clients, self.is_initially_online)

    def compute_fingerprint(self, *plan: Array) -> str:
        """Return a digest of a plan's arrays and of all that the planner knows of this scenario."""
        s, columns = self.settings, self.clients.get_columns()
        keys = (
            s.scheme,
            s.radio.bandwidth,
            s.radio.access,
            s.power,
            s.server.cpu,
            s.server.keep_data,
            s.plan.method,
            s.plan.redundancy,
            s.rounds.sample,
        )
        digest = hashlib.sha256(
            repr((*keys, s.servers, s.cell, s.convergence_bound, s.training.cycles, s.training.slot)).encode()
        )
        if s.plan.method == "expected":  # it also knows all that the expectation depends on
            digest.update(repr((s.rounds, s.availability, s.plan, s.training)).encode())
        else:
            columns = {key: column for key, column in columns.items() if key not in ("jitter", "downlink")}
        for array in (*plan, self.is_initially_online, *columns.values()):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def get_gains(self, online: Array, time: float) -> Array:
        """Return each client's gain: at `time` for the clients `online`, and as first measured for the others."""
        gains = self.clients.gain.copy()
        if isinstance(self.links, RadioLinks):
            gains[online] = self.links.get_gains(online, time)
        return gains

    @property
    def effects(self) -> list[str]:
        """What this scenario has that the paper's formulas omit."""
        return self.list_effects(has_selection_function=False)

    def list_effects(self, has_selection_function: bool) -> list[str]:
        settings = self.settings
        values = {
            effect: getattr(getattr(settings, table), key) for effect, (table, key, *_) in _KEYS_BY_EFFECT.items()
        }
        values |= {
            "durations": self.durations,
            "availability": self.availability.sources,
            "reconnect": self.availability.sources and values["reconnect"],
            "jitter": self.clients.jitter.any(),
            "varying_links": self.links,
            "allocation": settings.radio.access == "fdma" and settings.radio.allocation == "equal",
            "network": self.topology,
            "selection": has_selection_function or "selection" in settings.policy.names,
        }
        inactive = set() if settings.preset.is_planned else {"replan"}
        if not settings.preset.has_client_training:
            inactive |= {"jitter", "model_size", "selection", "deadline", "quorum", "buffer"}
        return [effect for effect in EFFECTS if values.get(effect) and effect not in inactive]

    def remove_learning(self, round_count: int) -> Scenario:
        """Return the scenario without real training. If it had any, it gets `round_count` rounds with an update."""
        if not self.settings.learning.data:
            return self
        return replace(self, settings=set_round_count(self.settings, max(round_count, 1)))

    def disable_effects(self, effects: Collection[str]) -> Scenario:
        """Return the same clients without these effects."""
        settings = self.settings
        for effect, (name, *keys) in _KEYS_BY_EFFECT.items():
            if effect in effects:
                table = getattr(settings, name)
                defaults = table.model_copy(update={key: type(table).model_fields[key].default for key in keys})
                settings = settings.model_copy(update={name: defaults})
        without_jitter = replace(self.clients, jitter=np.zeros(len(self.ids)))
        return replace(
            self,
            settings=settings,
            clients=without_jitter if "jitter" in effects else self.clients,
            availability=Availability.from_mask(self.is_initially_online)
            if "availability" in effects
            else self.availability,
            deployment=replace(self.deployment, mobility=None)
            if self.deployment and "availability" in effects
            else self.deployment,
            trace=None if "availability" in effects else self.trace,
            links=None if "varying_links" in effects else self.links,
            topology=None if "network" in effects else self.topology,
        )
