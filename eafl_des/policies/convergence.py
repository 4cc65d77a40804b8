"""The default learner, which trains no model."""

from collections.abc import Sequence

from eafl_des.model.arrays import Indices
from eafl_des.model.formulas import ConvergenceBound
from eafl_des.model.learner import UpdateBatch
from eafl_des.scenario.scenario import Scenario


class BoundLearner:
    """Progress by the convergence bound (20) and (71), or toward a fixed number of rounds with an update."""

    def __init__(self, bound: ConvergenceBound) -> None:
        self._bound = bound
        self.progress = 0.0
        self.is_converged = self.is_exhausted = False

    def aggregate_updates(self, batch: UpdateBatch) -> None:
        self.progress += self._bound.compute_progress(batch.update_count)
        self.is_converged = self._bound.is_reached(self.progress)

    def estimate_remaining_rounds(self, update_count: int) -> int:
        return self._bound.count_remaining_rounds(self.progress, update_count)

    def compute_client_losses(self, client_indices: Indices) -> None:
        return None


class CloudBoundLearner(BoundLearner):
    """The same for a cloud, where K_r counts the updates of all servers."""

    def __init__(self, bound: ConvergenceBound, server_count: int) -> None:
        super().__init__(bound)
        self.server_learners = [BoundLearner(bound) for _ in range(server_count)]

    def aggregate_servers(self, end_time: float, update_counts: Sequence[int]) -> None:
        self.progress += sum(map(self._bound.compute_progress, update_counts))
        self.is_converged = self._bound.is_reached(self.progress)
        for learner in self.server_learners:
            learner.progress = self.progress


def create_bound_learner(scenario: Scenario) -> BoundLearner:
    bound = scenario.settings.convergence_bound
    return CloudBoundLearner(bound, len(scenario.cells)) if scenario.deployment else BoundLearner(bound)
