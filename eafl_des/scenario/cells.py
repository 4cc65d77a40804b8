"""Each edge server's own view of a scenario with several. Clients keep their indices, and so their random draws."""

from dataclasses import dataclass, fields, replace
from typing import Any, override

import numpy as np

from eafl_des.model.actors import ActorTable
from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.scenario.availability import Availability
from eafl_des.scenario.learning_settings import Learning
from eafl_des.scenario.links import RadioLinks
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cell(Scenario):
    """The scenario of one server, which the planner, the policies and the formulas treat like any other.

    `availability` is when a client is online and within this server's range.
    """

    parent: Scenario
    member_indices: Indices  # the clients that can ever join its rounds
    initial_mask: Mask
    eligibility: Availability | None  # of vehicles: when they are online, and this server is the nearest

    @property
    @override
    def actors(self) -> ActorTable:
        return self.parent.actors

    @property
    @override
    def is_initially_online(self) -> Mask:
        return self.initial_mask

    @override
    def compute_fingerprint(self, *plan: Array) -> str:
        """A cell's plan is only a part of its parent's, which has the fingerprint."""
        return ""


def build_cells(scenario: Scenario) -> list[Scenario]:
    """Return the cell of each server of a scenario that has a deployment."""
    assert scenario.deployment
    deployment, mobility, is_online_at_start = (
        scenario.deployment,
        scenario.deployment.mobility,
        scenario.is_initially_online,
    )
    shared_fields: dict[str, Any] = {field.name: getattr(scenario, field.name) for field in fields(Scenario)}
    # Every server plans for the rounds that the updates of all servers need together.
    round_count = scenario.settings.convergence_bound.count_remaining_rounds(0, count_max_updates(scenario))
    cells: list[Scenario] = []
    for index, server in enumerate(deployment.sites.servers):
        own_keys = {key: value for key in ("cpu", "keep_data") if (value := getattr(server, key)) is not None}
        settings = set_round_count(scenario.settings, round_count)
        settings = settings.model_copy(update={"server": settings.server.model_copy(update=own_keys)})
        cell = Cell(
            **shared_fields | dict[str, Any](settings=settings, deployment=None, server_index=index),
            parent=scenario,
            member_indices=np.flatnonzero(deployment.first_servers == index),
            initial_mask=is_online_at_start & (deployment.first_servers == index),
            eligibility=None,
        )
        if mobility:
            sources, nearest = scenario.availability.sources, mobility.build_nearest_windows(index)
            links = scenario.links
            cell = replace(
                cell,
                availability=Availability(len(is_online_at_start), (*sources, mobility.build_range_windows(index))),
                eligibility=Availability(len(is_online_at_start), (*sources, nearest)),
                member_indices=np.flatnonzero(
                    np.isfinite(nearest.find_next_window(np.arange(len(is_online_at_start)), 0.0)[0])
                ),
                links=replace(links, path_gains=mobility.compute_path_gains(index))
                if isinstance(links, RadioLinks)
                else links,
            )
        cells.append(cell)
    return cells


def count_max_updates(scenario: Scenario) -> int:
    """Return the largest number of client updates that one round of all servers can have."""
    assert scenario.deployment
    client_count = len(scenario.ids)
    return min(client_count, (scenario.settings.rounds.sample or client_count) * len(scenario.deployment.sites.servers))


def set_round_count(settings: Settings, round_count: int) -> Settings:
    """Return the settings with a fixed number of rounds, which no real training changes."""
    training = settings.training.model_copy(update={"rounds": round_count})
    return settings.model_copy(update={"training": training, "learning": Learning()})
