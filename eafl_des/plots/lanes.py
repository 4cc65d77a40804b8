"""Which actor is drawn on which lane of a Gantt chart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eafl_des.model.actors import NO_PARENT, ActorTable, Role
from eafl_des.model.arrays import Array, Indices, Mask, divide_safely
from eafl_des.model.errors import InputError, format_suggestion, format_value
from eafl_des.model.timeline import TimelineBlock
from eafl_des.results.run import Results

SORT_ORDERS = ("id", "finish", "share")
BAND_COUNT = 30
NAMED_STRAGGLER_COUNT = 6
NO_LANE = -1


@dataclass(frozen=True, eq=False)
class Lanes:
    labels: list[str]
    lane_by_actor: Indices  # NO_LANE for an actor that is not drawn
    is_prominent: Mask  # by lane: a server, an aggregator or a straggler, whose label is never omitted

    @property
    def actor_counts(self) -> Array:
        return np.bincount(self.lane_by_actor[self.lane_by_actor != NO_LANE], minlength=len(self.labels))


def get_lane_groups(actors: ActorTable) -> Indices:
    """Return a sort key for each actor that keeps a server, its aggregator and its clients together.

    The cloud comes first, and clients without a server last.
    """
    groups = np.where(np.isin(actors.roles, (Role.CLIENT, Role.AGGREGATOR)), actors.parents, np.arange(len(actors)))
    return np.select([actors.roles == Role.CLOUD, groups == NO_PARENT], [0, len(actors)], groups)


def find_clients(run: Results, client_ids: Sequence[str] | None) -> Indices:
    """Return the indices of `client_ids`, or of all clients. Raises InputError for an unknown id."""
    if client_ids is None:
        return np.arange(len(run.scenario.ids))
    index_by_id = {client_id: index for index, client_id in enumerate(run.scenario.ids)}
    client_ids = list(dict.fromkeys([client_ids] if isinstance(client_ids, str) else client_ids))
    for client_id in client_ids:
        if client_id not in index_by_id:
            remedy = format_suggestion(str(client_id), index_by_id)
            raise InputError(f"the run has no client {format_value(client_id)}; {remedy}")
    return np.array([index_by_id[client_id] for client_id in client_ids], int)


def compute_sort_keys(run: Results, sort: str, rows: TimelineBlock, round_number: int) -> Array:
    """Return a key for each client: by "id", by descending offloaded "share", or by "finish" in `round_number`."""
    if sort not in SORT_ORDERS:
        raise InputError(f"lanes cannot be sorted by {format_value(sort)}; {format_suggestion(sort, SORT_ORDERS)}")
    if sort == "share":
        return -divide_safely(run.clients["offloaded_bits"].to_numpy(), run.clients["data_bits"].to_numpy())
    if sort == "finish":
        finish_times, in_round = np.full(len(run.scenario.actors), np.nan), rows.round == round_number
        np.fmax.at(finish_times, rows.actor[in_round], rows.end_s[in_round])
        return finish_times[run.scenario.actors.is_client]  # NaN, for a client without work, sorts last
    padded_ids = run.clients["id"].str.replace(r"([0-9]+)", r"00000000000\1", regex=True)  # c2 sorts before c10
    return np.asarray(padded_ids.str.replace(r"0*([0-9]{12})", r"\1", regex=True).rank())


def build_lanes(run: Results, client_indices: Indices, use_bands: bool) -> Lanes:
    """Return the lanes of all servers and aggregators, each followed by its share of the sorted `client_indices`.

    With `use_bands`, only the clients that ended the most rounds have their own lane.
    """
    actors = run.scenario.actors
    groups = get_lane_groups(actors)
    non_clients = np.flatnonzero(~actors.is_client)
    prominent = np.append(non_clients, _find_stragglers(run, client_indices))
    leading = prominent if use_bands else non_clients
    others = client_indices[~np.isin(client_indices, leading)]
    group_keys = np.unique(groups[np.append(leading, others)])
    lane_actors: list[Indices] = []
    for group in group_keys:
        clients = others[groups[others] == group]
        band_count = max(BAND_COUNT // len(group_keys), 1) if use_bands else len(clients)
        lane_actors += list(leading[groups[leading] == group, None])
        lane_actors += np.array_split(clients, min(band_count, len(clients))) if len(clients) else []
    lane_by_actor = np.full(len(actors), NO_LANE, np.int32)
    lane_by_actor[np.concatenate(lane_actors)] = np.repeat(np.arange(len(lane_actors)), list(map(len, lane_actors)))
    labels = [actors.ids[each[0]] + (f" and {len(each) - 1:,} more" if len(each) > 1 else "") for each in lane_actors]
    return Lanes(labels, lane_by_actor, np.isin(np.arange(len(labels)), lane_by_actor[prominent]))


def _find_stragglers(run: Results, client_indices: Indices) -> Indices:
    if run.is_buffered:  # no client waits, and those that fill the buffer are the fast ones
        return client_indices[:0]
    round_counts = run.clients["held_up_rounds"].to_numpy()
    stragglers = client_indices[np.argsort(-round_counts[client_indices], kind="stable")[:NAMED_STRAGGLER_COUNT]]
    return np.asarray(stragglers[round_counts[stragglers] >= 0.5])
