"""The update batches of a finished run, recovered from its timeline."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from eafl_des.model.actors import ActorTable, Role
from eafl_des.model.arrays import Array
from eafl_des.model.learner import UpdateBatch
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock, select_rows


def iterate_update_batches(
    rows: TimelineBlock, actors: ActorTable, end_times: Array, update_counts: Array, server_keeps_data: bool
) -> Iterator[UpdateBatch]:
    """Yield one batch for each finished round.

    Args:
        end_times: the end of each round, in s.
        update_counts: K_r of each round.
        server_keeps_data: whether the server also trains on the data of clients that are not in the round.
    """
    round_count, client_count = len(end_times), int(actors.is_client.sum())
    # A job that was paused has several rows, of which only the last is done.
    is_update = (rows.activity == Activity.TRAIN) & (rows.outcome == Outcome.DONE) & rows.delivered
    is_update &= rows.round <= round_count
    oldest_versions = np.arange(-1, round_count + 1)  # by round: the oldest version that it or a later round needs
    np.minimum.at(oldest_versions, rows.round[is_update], rows.model_version[is_update])
    oldest_versions = np.minimum.accumulate(oldest_versions[::-1])[::-1]

    offload_rows = np.flatnonzero(rows.activity == Activity.OFFLOAD)
    order = np.argsort(rows.round, kind="stable")
    boundaries = np.searchsorted(rows.round[order], np.arange(round_count + 2))
    for round_number in range(1, round_count + 1):
        arrived_rows = offload_rows[rows.model_version[offload_rows] < round_number]
        offloaded_bits = np.bincount(rows.actor[arrived_rows], rows.bits[arrived_rows], client_count)
        round_rows = order[boundaries[round_number] : boundaries[round_number + 1]]
        donors = np.flatnonzero(offloaded_bits)
        update_rows = round_rows[is_update[round_rows]]
        is_client = actors.is_client[rows.actor[update_rows]]
        yield UpdateBatch(
            round_number=round_number,
            end_time=float(end_times[round_number - 1]),
            update_count=int(update_counts[round_number - 1]),
            client_indices=rows.actor[update_rows[is_client]],
            client_versions=rows.model_version[update_rows[is_client]].tolist(),
            server_versions=rows.model_version[update_rows[~is_client]].tolist(),
            donor_indices=donors if server_keeps_data else np.intersect1d(donors, rows.actor[round_rows]),
            offloaded_bits=offloaded_bits,
            oldest_needed_version=int(oldest_versions[round_number + 1]),
        )


class CloudInterval(NamedTuple):
    """The rounds between two aggregations in the cloud."""

    batches: list[tuple[int, UpdateBatch]]  # with the index of their server, in order of time
    round_count: int
    end_time: float


def iterate_cloud_intervals(
    rows: TimelineBlock, actors: ActorTable, end_times: Array, update_counts: Array, servers_keep_data: Sequence[bool]
) -> Iterator[CloudInterval]:
    """Yield each interval that the cloud finished. A cloud without rows is taken to aggregate after every round."""
    round_numbers = np.arange(1, len(end_times) + 1)
    cloud_rounds = rows.round[actors.roles[rows.actor] == Role.CLOUD]
    is_last = np.isin(round_numbers, cloud_rounds) if len(cloud_rounds) else np.ones(len(round_numbers), bool)
    is_last &= ~np.isin(round_numbers, rows.round[rows.outcome == Outcome.CUT])
    server_batches = []
    for server_index, keeps_data in enumerate(servers_keep_data):
        own_rows = select_rows(rows, rows.server == server_index)
        slot_end_times = np.sort(own_rows.end_s[own_rows.activity == Activity.AGGREGATE])[: len(end_times)]
        server_batches.append(iterate_update_batches(own_rows, actors, slot_end_times, update_counts, keeps_data))
    for round_count, end_time in zip(np.diff(round_numbers[is_last], prepend=0).tolist(), end_times[is_last].tolist()):
        batches = [(index, batch) for index, each in enumerate(server_batches) for batch in islice(each, round_count)]
        yield CloudInterval(sorted(batches, key=lambda pair: pair[1].end_time), round_count, end_time)
