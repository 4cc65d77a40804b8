"""FedCS, the selection of Nishio and Yonetani, ICC 2019."""

import numpy as np

from eafl_des.model.arrays import Indices
from eafl_des.policies.situation import Situation


class FedCS:
    """Greedily selects as many clients as fit the deadline, if they upload one after another.

    The candidates are a random `rounds.sample` of the clients online, or all of them. If none fits, the one that comes
    closest is selected, because a round needs a participant.
    """

    def select_clients(self, situation: Situation) -> Indices:
        deadline = situation.constants.deadline
        assert deadline is not None
        candidates = np.sort(situation.rng.permutation(np.flatnonzero(situation.online))[: situation.selection_size])
        download, training, upload = (
            times[candidates] for times in (situation.download_time, situation.training_time, situation.upload_time)
        )
        selected: list[int] = []
        is_selected = np.zeros(len(candidates), bool)
        download_time = elapsed_time = 0.0  # the slowest download, and Θ
        for _ in candidates:
            next_download_times = np.maximum(download, download_time)
            next_elapsed_times = np.maximum(training, elapsed_time) + upload
            totals = np.where(is_selected, np.inf, next_download_times + next_elapsed_times)
            best = int(totals.argmin())
            if totals[best] >= deadline and selected:
                break
            selected.append(best)
            is_selected[best], download_time, elapsed_time = True, next_download_times[best], next_elapsed_times[best]
        return candidates[selected]
