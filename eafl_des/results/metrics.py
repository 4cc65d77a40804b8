"""Sums over the timeline, by round and by client, accumulated block by block."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eafl_des.model.actors import NO_ACTOR, Role
from eafl_des.model.arrays import Array, Indices, Mask, compute_fraction, divide_safely, find_run_starts
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock, select_rows
from eafl_des.scenario.scenario import Scenario

TIE_TOLERANCE = 1e-6  # all who end within this fraction of a round's length from its close held it up

_ROUND_DTYPE = np.dtype(
    [(name, float) for name in ("start_s", "end_s", "closed_s", "server_s", "energy_j", "covered_bits", "staleness")]
    + [(name, int) for name in ("participants", "dropped", "late", "last_actor", "last_actor_count")]
)
_ACTOR_COLUMNS = dict.fromkeys(
    ("offloaded_bits", "offload_s", "train_s", "transfer_s", "lost_s", "energy_j", "held_up_rounds"), float
) | dict.fromkeys(("rounds", "dropped_updates", "late_updates"), int)


class MetricsAccumulator:
    def __init__(self, scenario: Scenario) -> None:
        self._actors, self._client_count = scenario.actors, len(scenario.ids)
        self._total_data = float(scenario.clients.data.sum())
        self._is_buffered = "buffer" in scenario.effects
        self._reconnect_timeout = scenario.settings.server.reconnect_timeout
        self._max_time = scenario.settings.stop.max_time
        self._rounds = np.zeros(0, _ROUND_DTYPE)
        self._sums: dict[str, Array] = {
            name: np.zeros(len(self._actors), kind) for name, kind in _ACTOR_COLUMNS.items()
        }
        self._has_cloud = bool(scenario.deployment)
        if self._has_cloud:
            self._sums["handovers"] = np.zeros(len(self._actors), int)
        self._last_servers = np.full(len(self._actors), NO_ACTOR)
        self._last_covered_round = np.zeros(len(self._actors), int)
        self.row_count = self.dropped_offload_count = 0
        self.offload_time = self.end_time = 0.0

    def add_block(self, rows: TimelineBlock) -> None:
        """Add rows. An offload phase and a synchronous round must each lie within one block."""
        self.row_count += len(rows.actor)
        self.end_time = max(self.end_time, float(rows.end_s.max(initial=0)))
        if self._has_cloud:
            self._count_handovers(rows)
        if (is_offload := rows.round == 0).any():
            self._add_offloads(select_rows(rows, is_offload))
            rows = select_rows(rows, ~is_offload)
        if len(rows.actor):
            self._add_rounds(rows._replace(actor=rows.actor.astype(np.intp)))

    def _count_handovers(self, rows: TimelineBlock) -> None:
        """Count each time that a client works for another server than the last time."""
        order = np.lexsort((rows.end_s, rows.start_s, rows.actor))
        actors, servers = rows.actor[order], rows.server[order]
        previous_servers = np.where(np.diff(actors, prepend=-1) != 0, self._last_servers[actors], np.roll(servers, 1))
        np.add.at(self._sums["handovers"], actors, (previous_servers != NO_ACTOR) & (previous_servers != servers))
        is_last = np.diff(actors, append=-1) != 0
        self._last_servers[actors[is_last]] = servers[is_last]

    def _add_offloads(self, rows: TimelineBlock) -> None:
        durations = rows.end_s - rows.start_s
        for name, values in (("offloaded_bits", rows.bits), ("offload_s", durations), ("energy_j", rows.energy_j)):
            np.add.at(self._sums[name], rows.actor, values)
        self.dropped_offload_count += int(np.count_nonzero(rows.outcome == Outcome.DROPPED))
        # A phase lasts while any transfer runs or is waited for. The row after a paused one is its continuation.
        end_times = np.where(rows.outcome == Outcome.PAUSED, np.roll(rows.start_s, -1), self._get_release_times(rows))
        end_times[rows.outcome == Outcome.CUT] = self._max_time  # the row of an offline client ends earlier
        order = np.argsort(rows.start_s, kind="stable")
        start_times, latest_end_times = rows.start_s[order], np.maximum.accumulate(end_times[order])
        is_first = np.append(True, start_times[1:] > latest_end_times[:-1])
        self.offload_time += float((latest_end_times[np.roll(is_first, -1)] - start_times[is_first]).sum())

    def _get_release_times(self, rows: TimelineBlock) -> Array:
        """Return when the server stopped waiting for each row: at its end, or for a dropped one after the timeout."""
        if not self._reconnect_timeout or (self._is_buffered and rows.round.any()):
            return rows.end_s
        return np.asarray(rows.end_s + self._reconnect_timeout * (rows.outcome == Outcome.DROPPED))

    def _add_rounds(self, rows: TimelineBlock) -> None:
        self._resize_rounds(int(rows.round.max()) + 1)
        rounds, sums, durations = self._rounds, self._sums, rows.end_s - rows.start_s
        # Consecutive rows of one round, activity and role are reduced first, which makes the scatters short.
        is_client = self._actors.is_client.take(rows.actor)
        firsts = find_run_starts(rows.round, rows.activity, is_client)
        round_numbers, activities = rows.round[firsts].astype(np.intp), rows.activity[firsts]
        start_times, end_times = np.minimum.reduceat(rows.start_s, firsts), np.maximum.reduceat(rows.end_s, firsts)
        np.minimum.at(rounds["start_s"], round_numbers, start_times)
        np.maximum.at(rounds["end_s"], round_numbers, end_times)
        # A synchronous round closes when its slot starts; a buffer's may have been queued, and a cloud's is later.
        slot_start_times = 0 if self._is_buffered or self._has_cloud else start_times
        np.maximum.at(
            rounds["closed_s"],
            round_numbers,
            np.where(~is_client[firsts] & (activities != Activity.TRAIN), slot_start_times, end_times),
        )
        np.add.at(rounds["energy_j"], round_numbers, np.add.reduceat(rows.energy_j, firsts))
        is_server_training = ~is_client[firsts] & (activities == Activity.TRAIN)
        np.add.at(rounds["server_s"], round_numbers, np.add.reduceat(durations, firsts) * is_server_training)

        is_training = rows.activity == Activity.TRAIN.value
        is_aggregated = is_training & rows.delivered & (rows.outcome == Outcome.DONE.value)
        is_update = is_aggregated & is_client
        np.add.at(rounds["participants"], round_numbers, np.add.reduceat(is_update, firsts, dtype=int))
        np.add.at(sums["rounds"], rows.actor[is_update], 1)
        if self._is_buffered:
            np.add.at(rounds["staleness"], rows.round, is_update * (rows.round - 1 - rows.model_version))
        if self._is_buffered or self._has_cloud:
            is_aggregated = self._mask_repeated_updates(rows, is_aggregated)
        np.add.at(rounds["covered_bits"], round_numbers, np.add.reduceat(rows.bits * is_aggregated, firsts))
        np.add.at(sums["train_s"], rows.actor, durations * is_training)
        np.add.at(sums["energy_j"], rows.actor, rows.energy_j)
        if ((activities == Activity.DOWNLOAD) | (activities == Activity.UPLOAD)).any():
            np.add.at(sums["transfer_s"], rows.actor, durations * ~is_training)
        lost_rows = select_rows(rows, np.flatnonzero(~rows.delivered))
        self._add_lost_work(lost_rows)

        close_times = rounds["closed_s"][round_numbers]
        tie_times = close_times - TIE_TOLERANCE * (close_times - rounds["start_s"][round_numbers])
        is_last = self._get_release_times(rows) >= tie_times.repeat(np.diff(firsts, append=len(durations)))
        self._attribute_rounds(select_rows(rows, np.flatnonzero(is_last)), lost_rows)

    def _add_lost_work(self, rows: TimelineBlock) -> None:
        np.add.at(self._sums["lost_s"], rows.actor, rows.end_s - rows.start_s)
        for outcome, name in ((Outcome.DROPPED, "dropped"), (Outcome.LATE, "late")):
            has_outcome = rows.outcome == outcome.value
            for column in (self._sums[f"{name}_updates"], self._sums["rounds"]):
                np.add.at(column, rows.actor[has_outcome], 1)
            for column in (self._rounds[name], self._rounds["participants"]):
                np.add.at(column, rows.round[has_outcome], 1)

    def _attribute_rounds(self, last_rows: TimelineBlock, lost_rows: TimelineBlock) -> None:
        """Record who held up each round, given the rows that ended as it closed or later."""
        is_slot = last_rows.activity == Activity.AGGREGATE.value
        is_training = last_rows.activity == Activity.TRAIN.value
        is_candidate = (self._actors.is_client[last_rows.actor] | is_training) & (
            last_rows.outcome <= Outcome.DROPPED.value
        )
        if not self._is_buffered:  # a round that was cut is not counted
            is_candidate &= ~np.isin(last_rows.round, lost_rows.round[lost_rows.outcome == Outcome.CUT.value])
        round_numbers, actors = last_rows.round[is_candidate], last_rows.actor[is_candidate]
        self._set_last_actors(round_numbers, actors)
        if self._is_buffered:  # only its slot shows that a round is complete
            actors = self._rounds["last_actor"][last_rows.round[is_slot & last_rows.delivered]]
            np.add.at(self._sums["held_up_rounds"], actors[actors != NO_ACTOR], 1)
        else:
            np.add.at(self._sums["held_up_rounds"], actors, 1 / self._rounds["last_actor_count"][round_numbers])

    def _mask_repeated_updates(self, rows: TimelineBlock, is_aggregated: Mask) -> Mask:
        """Keep the first of an actor's updates in each round, so that its data counts once."""
        indices = np.flatnonzero(is_aggregated & (rows.round > self._last_covered_round[rows.actor]))
        _, firsts = np.unique(rows.round[indices] * np.intp(len(self._actors)) + rows.actor[indices], return_index=True)
        np.maximum.at(self._last_covered_round, rows.actor[indices], rows.round[indices])
        is_first = np.zeros_like(is_aggregated)
        is_first[indices[firsts]] = True
        return is_first

    def _set_last_actors(self, round_numbers: Indices, actors: Indices) -> None:
        """Of actors that tie, name the first client by id, so that the order of the clients changes nothing."""
        numbers, firsts, groups, counts = np.unique(
            round_numbers, return_index=True, return_inverse=True, return_counts=True
        )
        last_actors = actors[firsts]
        if (counts > 1).any():
            order, ranks = self._id_order
            first_ranks = np.full(len(numbers), len(order))
            np.minimum.at(first_ranks, groups, ranks[actors])
            last_actors = order[first_ranks]
        self._rounds["last_actor"][numbers], self._rounds["last_actor_count"][numbers] = last_actors, counts

    @cached_property
    def _id_order(self) -> tuple[Indices, Indices]:
        clients = sorted(self._actors.get_indices(Role.CLIENT).tolist(), key=self._actors.ids.__getitem__)
        order = np.append(clients, np.flatnonzero(~self._actors.is_client))
        return order, np.argsort(order)

    def _resize_rounds(self, size: int) -> None:
        if size > len(self._rounds):
            added = np.zeros(max(size - len(self._rounds), len(self._rounds)), _ROUND_DTYPE)
            added["start_s"], added["last_actor"] = np.inf, NO_ACTOR
            self._rounds = np.concatenate([self._rounds, added])

    def get_round_columns(self, update_counts: Sequence[int]) -> dict[str, Any]:
        """Return the columns of the finished rounds, given their K_r."""
        self._resize_rounds(len(update_counts) + 1)
        rounds, counts, ids = self._rounds[1 : len(update_counts) + 1], np.array(update_counts, int), self._actors.ids
        last_ids = ["deadline" if index == NO_ACTOR else ids[index] for index in rounds["last_actor"].tolist()]
        columns = {
            "round": np.arange(1, len(rounds) + 1),
            "start_s": rounds["start_s"],
            "end_s": rounds["end_s"],
            "duration_s": rounds["end_s"] - rounds["start_s"],
            "participants": rounds["participants"],
            "updates": counts,
            "dropped": rounds["dropped"],
            "late": rounds["late"],
            "held_up_by": pd.array(last_ids, "string"),
            "tied_with": np.maximum(rounds["last_actor_count"] - 1, 0),
            "server_s": rounds["server_s"],
            "energy_j": rounds["energy_j"],
            "data_coverage": compute_fraction(rounds["covered_bits"], self._total_data),
        }
        if self._is_buffered:
            columns["staleness"] = divide_safely(rounds["staleness"], counts)
        return columns

    def get_client_columns(self) -> dict[str, Array]:
        return {name: column[: self._client_count] for name, column in self._sums.items()}
