"""Policies that record another policy's decisions, and policies that repeat recorded ones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.decisions import TopUp
from eafl_des.model.errors import InputError
from eafl_des.policies.protocols import ClientSelector, OffloadPolicy
from eafl_des.policies.situation import Situation

_MISMATCH = "the recorded decisions do not fit the run in round {}; simulate it again with its policies"


@dataclass(frozen=True)
class RecordingSelector:
    selector: ClientSelector
    selections: list[Indices]

    def select_clients(self, situation: Situation) -> Indices:
        self.selections.append(selected := self.selector.select_clients(situation))
        return selected


@dataclass(frozen=True)
class RecordingReplanner:
    replanner: OffloadPolicy
    top_ups: list[TopUp]

    def plan_offloading(self, situation: Situation) -> Array:
        round_number, is_online, received_bits = situation.round, situation.freeze_state(), situation.offloaded.copy()
        total_bits = self.replanner.plan_offloading(situation)
        senders = np.flatnonzero(is_online & (total_bits > received_bits))
        self.top_ups.append(TopUp(round_number, senders, total_bits[senders]))
        return total_bits


@dataclass(frozen=True)
class ReplaySelector:
    selections: Iterator[Indices]

    def select_clients(self, situation: Situation) -> Indices:
        selected = next(self.selections, None)
        if selected is None or not situation.is_online(selected).all():
            raise InputError(_MISMATCH.format(situation.round))
        return selected


@dataclass(frozen=True)
class ReplayReplanner:
    top_ups: Iterator[TopUp]

    def plan_offloading(self, situation: Situation) -> Array:
        top_up = next(self.top_ups, None)
        if top_up is None or top_up.round_number != situation.round:
            raise InputError(_MISMATCH.format(situation.round))
        total_bits = situation.offloaded
        total_bits[top_up.client_indices] = top_up.total_bits
        return total_bits
