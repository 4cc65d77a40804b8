"""Power-of-choice, the selection of Cho, Wang and Joshi, 2020."""

import numpy as np

from eafl_des.model.arrays import Indices, divide_safely
from eafl_des.model.errors import InputError
from eafl_des.policies.situation import Situation


class PowerOfChoice:
    """Draws candidates in proportion to their data, and keeps those with the highest loss.

    Args:
        candidates: d, the number of candidates. The default is twice the number of clients to select.
    """

    def __init__(self, candidates: int | None = None) -> None:
        if candidates is not None and (not isinstance(candidates, int) or candidates < 1):
            raise InputError(f"policy.options.candidates = {candidates!r}: give a whole number from 1")
        self._candidate_count = candidates

    def select_clients(self, situation: Situation) -> Indices:
        size, online_indices = situation.selection_size, np.flatnonzero(situation.online)
        # The largest of these keys are a draw without replacement in proportion to the data.
        keys = divide_safely(situation.data[online_indices], situation.rng.exponential(size=len(online_indices)))
        candidates = online_indices[np.argsort(-keys)[: max(self._candidate_count or 2 * size, size)]]
        if (losses := situation.compute_losses(candidates)) is None:
            raise InputError('policy.selection = "power-of-choice" needs the clients\' losses; add a [learning] table')
        return candidates[np.argsort(-losses.mean, kind="stable")[:size]]
