"""The sample, the quorum and the deadline that a log shows."""

import numpy as np

from eafl_des.model.measured_log import MeasuredLog
from eafl_des.model.timeline import Outcome

_TOLERANCE = 0.02  # relative; a real server cuts its clients a little after the deadline


def infer_round_rules(log: MeasuredLog, round_count: int) -> dict[str, float]:
    """Return the keys of [rounds] that explain the participants and the late work of the first `round_count` rounds."""
    firsts, attempts = log.round_offsets[:round_count], log.attempts.select_rows(slice(log.round_offsets[round_count]))
    rules: dict[str, float] = {}
    if (sample := round(np.median(np.diff(log.round_offsets[: round_count + 1])))) < len(log.ids):
        rules["sample"] = sample
    is_done, is_late = attempts.outcomes == Outcome.DONE, attempts.outcomes == Outcome.LATE
    if not (is_cut := np.logical_or.reduceat(is_late, firsts)).any():
        return rules
    update_counts = np.add.reduceat(is_done, firsts, dtype=int)
    last_updates = np.maximum.reduceat(attempts.totals * is_done, firsts)
    closes = np.maximum.reduceat(attempts.totals * is_late, firsts)
    is_at_deadline = is_cut & (closes >= (1 - _TOLERANCE) * max(closes.max(), last_updates.max()))
    # A quorum cuts at the arrival of an update, and always with the same number of updates.
    is_quorum = is_cut & (update_counts == update_counts.max()) & (update_counts > 0)
    is_at_update = closes <= (1 + _TOLERANCE) * last_updates
    has_early_cuts = (is_cut & ~is_at_deadline).any()
    if (needs_deadline := is_at_deadline & ~(is_quorum & (is_at_update | has_early_cuts))).any():
        rules["deadline"] = float(f"{np.median(closes[needs_deadline]):.9g}")
        is_cut &= ~is_at_deadline
    if is_cut.any():
        rules["quorum"] = int(np.clip(round(np.median(update_counts[is_cut])), 1, sample))
    return rules
