"""The actors that appear in a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from eafl_des.model.arrays import Array, Indices, Mask

NO_ACTOR = -1
NO_PARENT = -1


class Role(IntEnum):
    CLIENT = 0
    SERVER = 1  # trains on offloaded data
    AGGREGATOR = 2  # occupies the aggregation slots of one server
    CLOUD = 3


@dataclass(frozen=True, eq=False)
class ActorTable:
    """One entry per actor. Clients come first, so a client's index is also its actor index."""

    ids: Sequence[str]
    roles: Array
    parents: Indices  # a client's first server, an aggregator's server, and a server's cloud

    @classmethod
    def from_client_ids(cls, client_ids: Sequence[str]) -> Self:
        """Return the table of these clients, one server and its aggregator."""
        client_count = len(client_ids)
        roles = np.repeat([Role.CLIENT, Role.SERVER, Role.AGGREGATOR], [client_count, 1, 1]).astype(np.int8)
        parents = np.where(roles == Role.SERVER, NO_PARENT, client_count)
        return cls([*client_ids, "server", "aggregator"], roles, parents)

    @classmethod
    def from_hierarchy(cls, client_ids: Sequence[str], server_ids: Sequence[str], client_servers: Indices) -> Self:
        """Return the table of several servers under a cloud. `client_servers` index `server_ids`, or are negative."""
        client_count, server_count = len(client_ids), len(server_ids)
        ids = [*client_ids, *server_ids, *(f"{server_id}/aggregator" for server_id in server_ids), "cloud"]
        roles = np.repeat(list(Role), [client_count, server_count, server_count, 1]).astype(np.int8)
        parents = np.full(len(ids), NO_PARENT)
        parents[:client_count] = np.where(client_servers < 0, NO_PARENT, client_count + client_servers)
        parents[roles == Role.SERVER] = len(ids) - 1
        parents[roles == Role.AGGREGATOR] = client_count + np.arange(server_count)
        return cls(ids, roles, parents)

    @cached_property
    def server_ids(self) -> list[str]:
        """The servers, and then the cloud if there is one."""
        return [self.ids[index] for index in np.flatnonzero(np.isin(self.roles, (Role.SERVER, Role.CLOUD))).tolist()]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def is_client(self) -> Mask:
        return np.asarray(self.roles == Role.CLIENT)

    def get_indices(self, role: Role) -> Indices:
        return np.flatnonzero(self.roles == role)
