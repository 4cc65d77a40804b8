"""Each client's distribution of attempts, estimated from a log in which some work was cut.

Finished attempts get Kaplan-Meier weights, with a cut attempt as a lower bound on the time to deliver. If a client's
longest attempt was cut, probability remains beyond it. That remainder follows a lognormal tail.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.special import log_ndtr, ndtri_exp

from eafl_des.model.arrays import Array, Indices, Mask
from eafl_des.model.empirical import DiscreteLaw
from eafl_des.model.errors import InputError
from eafl_des.model.measured_log import STAGES, Attempts
from eafl_des.model.timeline import Outcome

TAIL_ATOM_COUNT = 8
_ITERATION_COUNT = 200
_MIN_VARIANCE = 1e-4  # of a logarithm
_MIN_TIME = 1e-9  # s


@dataclass(frozen=True, eq=False)
class DurationFit:
    atoms: Attempts  # all finished
    law: DiscreteLaw  # of their totals
    tail_probabilities: Array  # by client: the share of its draws that are extrapolated


def fit_durations(attempts: Attempts, client_indices: Indices, client_count: int) -> DurationFit:
    """Return the distributions of `client_count` clients. One without attempts gets that of the population.

    Raises:
        InputError: if no attempt finished.
    """
    is_finished, totals = attempts.outcomes == Outcome.DONE, attempts.totals
    if not is_finished.any():
        raise InputError("no client finishes a round, so the log has only lower bounds; measure with a longer deadline")
    weights, tail_probabilities = _compute_kaplan_meier_weights(totals, is_finished, client_indices, client_count)
    parts = [(client_indices[is_finished], attempts.select_rows(is_finished), weights[is_finished])]
    if len(tail_clients := np.flatnonzero(tail_probabilities)):
        atom_clients = tail_clients.repeat(TAIL_ATOM_COUNT)
        tail_totals = _compute_tail_quantiles(totals, is_finished, client_indices, client_count)[tail_clients].ravel()
        tail = _split_totals(tail_totals, atom_clients, parts[0][1], parts[0][0], client_count)
        parts.append((atom_clients, tail, tail_probabilities[atom_clients] / TAIL_ATOM_COUNT))
    atom_clients, probabilities = (np.concatenate([part[index] for part in parts]) for index in (0, 2))
    atoms = Attempts(*map(np.concatenate, zip(*(part[1] for part in parts))))
    order = np.lexsort((atoms.totals, atom_clients))
    atoms = atoms.select_rows(order)
    return DurationFit(atoms, DiscreteLaw(atom_clients[order], atoms.totals, probabilities[order]), tail_probabilities)


def _compute_kaplan_meier_weights(
    totals: Array, is_finished: Mask, client_indices: Indices, client_count: int
) -> tuple[Array, Array]:
    """Return the probability of each attempt, and each client's probability beyond its longest attempt."""
    order = np.lexsort((~is_finished, totals, client_indices))
    clients = client_indices[order]
    hazards = is_finished[order] / (clients.searchsorted(clients, "right") - np.arange(len(clients)))
    survival = pd.Series(1 - hazards).groupby(clients).cumprod()
    weights, tail_probabilities = np.empty(len(totals)), np.ones(client_count)
    weights[order] = hazards * survival.groupby(clients).shift(fill_value=1).to_numpy()
    np.minimum.at(tail_probabilities, clients, survival.to_numpy())
    return weights, tail_probabilities


def _compute_tail_quantiles(totals: Array, is_finished: Mask, client_indices: Indices, client_count: int) -> Array:
    """Return equally probable totals beyond each client's longest attempt, as (clients, TAIL_ATOM_COUNT)."""
    logs = np.log(np.maximum(totals, _MIN_TIME))
    means, deviations = _fit_censored_normal(logs, is_finished, client_indices, client_count)
    bounds = np.full(client_count, -np.inf)
    np.maximum.at(bounds, client_indices, logs)
    log_shares = np.log(1 - (np.arange(TAIL_ATOM_COUNT) + 0.5) / TAIL_ATOM_COUNT)
    scores = -ndtri_exp(log_ndtr((means - bounds) / deviations)[:, None] + log_shares)
    return np.asarray(np.exp(means[:, None] + deviations[:, None] * scores))


def _fit_censored_normal(
    values: Array, is_exact: Mask, client_indices: Indices, client_count: int
) -> tuple[Array, Array]:
    """Return each client's predictive mean and deviation, where `values` that are not exact are lower bounds.

    The clients share one variance, and their means are normally distributed, so that a client that never finishes
    has a finite mean. The fit is expectation maximization, with clients' means and cut values taken as independent.
    """
    counts, cut_rows = np.bincount(client_indices, minlength=client_count), np.flatnonzero(~is_exact)
    center, imputed, residual_variance = float(values.mean()), values.copy(), 0.0
    within = between = max(float(values.var()), _MIN_VARIANCE)
    for _ in range(_ITERATION_COUNT):
        uncertainties = 1 / (counts / within + 1 / between)
        means = uncertainties * (np.bincount(client_indices, imputed, client_count) / within + center / between)
        center = float(means[counts > 0].mean())
        between = max(float(((means - center) ** 2 + uncertainties)[counts > 0].mean()), _MIN_VARIANCE)
        squares = ((imputed - means[client_indices]) ** 2).sum() + counts @ uncertainties + residual_variance
        within = max(float(squares) / len(values), _MIN_VARIANCE)
        # The moments of a normal variable above a bound follow from the inverse Mills ratio.
        cut_means = means[client_indices[cut_rows]]
        scores = (values[cut_rows] - cut_means) / np.sqrt(within)
        ratios = np.exp(-(scores**2) / 2 - log_ndtr(-scores)) / np.sqrt(2 * np.pi)
        imputed[cut_rows] = cut_means + np.sqrt(within) * ratios
        residual_variance = within * float(np.maximum(1 + scores * ratios - ratios**2, 0).sum())
    return means, np.sqrt(within + uncertainties)


def _split_totals(
    totals: Array, atom_clients: Indices, finished: Attempts, finished_clients: Indices, client_count: int
) -> Attempts:
    """Return attempts with these totals, divided like their client's finished attempts, or else like all of them."""
    parts = np.hstack([finished.delays, finished.durations])
    sums = np.zeros((client_count, parts.shape[1]))
    np.add.at(sums, finished_clients, parts)
    sums = np.where(sums.any(1, keepdims=True), sums, parts.sum(0))[atom_clients]
    delays, durations = np.hsplit(sums * (totals / np.maximum(sums.sum(1), _MIN_TIME))[:, None], 2)
    return Attempts(delays, durations, np.zeros(len(totals), np.int8), np.full(len(totals), len(STAGES) - 1, np.int8))
