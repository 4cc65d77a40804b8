"""Random selection of participants."""

from functools import cache, partial

from eafl_des.model.arrays import Indices
from eafl_des.policies.situation import Situation
from eafl_des.scenario.sampling import Sampler


class RandomSelector:
    """A uniform sample of the clients that are online. Its cost follows the sample, not the population."""

    def __init__(self, seed: int, client_count: int) -> None:
        self._get_sampler = cache(partial(Sampler, seed, client_count))
        self._draw_count = 0

    def select_clients(self, situation: Situation) -> Indices:
        self._draw_count += 1
        return self._get_sampler(situation.selection_size).draw_sample(self._draw_count, situation.is_online)
