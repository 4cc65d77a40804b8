"""A curved step for clients that switch between the constraints x_k ≥ 0 and training time ≤ z.

With fixed frequencies, thousands of clients switch as z moves, and a linear step stops at the first few. A client's
two slacks, the training time that it saves and its idle time, differ by an amount that z determines. The curved step
moves their harmonic sum linearly instead, and recovers both slacks from that sum and their difference.
"""

import numpy as np

from eafl_des.model.arrays import Array, Mask
from eafl_des.planning.kkt import Iterate, KktSystem


class CurvedStep:
    def __init__(self, kkt: KktSystem, step: Iterate, is_blocked: Mask) -> None:
        self._layout = layout = kkt.layout
        self._problem, work = kkt.problem, -kkt.work_gradient
        shares, idle_times = kkt.shares, kkt.iterate.slacks[:, layout.cpu]
        share_step, idle_step = step.slacks[:, layout.lower], step.slacks[:, layout.cpu]
        self._is_switching = is_blocked & (work > 0) & (np.minimum(share_step / shares, idle_step / idle_times) < -0.99)
        self._work = work = np.where(self._is_switching, work, 1)
        self._harmonic_sum = 1 / (1 / (work * shares) + 1 / idle_times)
        self._sum_step = self._harmonic_sum**2 * (share_step / (work * shares * shares) + idle_step / idle_times**2)
        self._multiplier_rates = -self._sum_multipliers(step.multipliers) / self._sum_multipliers(
            kkt.iterate.multipliers
        )

    def _sum_multipliers(self, multipliers: Array) -> Array:
        """Return the sum of the two slacks' multipliers, which divide it in inverse proportion to the slacks."""
        return np.asarray(multipliers[:, self._layout.lower] / self._work + multipliers[:, self._layout.cpu])

    def replace_decrease_rates(self, slack_rates: Array, multiplier_rates: Array) -> None:
        """Replace the rates of switching clients, in place, with those of their sums, which must stay positive."""
        for constraints in (self._layout.lower, self._layout.cpu):
            np.copyto(slack_rates[:, constraints], -self._sum_step / self._harmonic_sum, where=self._is_switching)
            np.copyto(multiplier_rates[:, constraints], self._multiplier_rates, where=self._is_switching)

    def apply_correction(self, slacks: Array, multipliers: Array, step_length: Array, is_curved: Mask) -> None:
        """Move the end of a linear step of `step_length` onto the curve, in place, for the draws in `is_curved`."""
        layout, work, is_switching = self._layout, self._work, self._is_switching & is_curved
        harmonic_sum = self._harmonic_sum + step_length * self._sum_step
        half_difference = (slacks[:, layout.cpu] - work * slacks[:, layout.lower]) / 2
        smaller_slack = harmonic_sum + harmonic_sum**2 / (
            np.hypot(harmonic_sum, half_difference) + abs(half_difference)
        )
        saved_times = smaller_slack + 2 * np.maximum(-half_difference, 0)
        idle_times = smaller_slack + 2 * np.maximum(half_difference, 0)
        share_correction = np.where(is_switching, saved_times / work - slacks[:, layout.lower], 0)
        slacks[:, layout.upper] -= share_correction
        if not self._problem.radio_link:
            slacks[:, layout.uplink] -= self._problem.coefficients.transfer * share_correction
        complementarity = self._sum_multipliers(multipliers) * harmonic_sum
        for constraints, new_slacks in ((layout.lower, saved_times / work), (layout.cpu, idle_times)):
            np.copyto(slacks[:, constraints], new_slacks, where=is_switching)
            np.copyto(multipliers[:, constraints], complementarity / new_slacks, where=is_switching)
