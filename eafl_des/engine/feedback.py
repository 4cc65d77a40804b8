"""The result of a round, as policies observe it."""

from collections.abc import Sequence

import numpy as np

from eafl_des.engine.assignment import Assignment
from eafl_des.engine.timeline_rows import build_block
from eafl_des.model.learner import Learner
from eafl_des.model.round_result import RoundResult
from eafl_des.model.timeline import OUTCOMES, Outcome


def build_round_result(
    server_id: str, round_number: int, end_time: float, assignments: Sequence[Assignment], learner: Learner
) -> RoundResult:
    """Return the result of the round to which the clients' `assignments` belong."""
    columns = []
    for assignment in assignments:
        participants, block = assignment.client_indices, build_block([assignment])
        outcomes = np.full(len(participants), Outcome.DONE)
        outcomes[list(assignment.failures)] = list(assignment.failures.values())
        end_times = np.nanmax(np.reshape(assignment.end_times, (-1, len(participants))), axis=0)
        energy = np.bincount(participants.searchsorted(block.actor), block.energy_j)
        staleness = np.full(len(participants), round_number - 1 - assignment.model_version)
        columns.append(
            (participants, np.take(OUTCOMES, outcomes), end_times - assignment.start_time, energy, staleness)
        )
    participants, outcomes, durations, energy, staleness = map(np.concatenate, zip(*columns))
    return RoundResult(server_id, round_number, end_time, participants, outcomes, durations, energy, staleness, learner)
