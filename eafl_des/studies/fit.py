"""Estimation of α and β of (20) from past trainings."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from eafl_des.model.arguments import check_argument_types
from eafl_des.model.errors import InputError
from eafl_des.model.formulas import compute_round_bound
from eafl_des.scenario.inputs import prefix_errors, read_unpacked_bytes
from eafl_des.scenario.quantities import NUMBER
from eafl_des.scenario.readers.tables import CsvTable
lazy from eafl_des.plots.fit import plot_fit
lazy from eafl_des.plots.options import FigureOptions

_COLUMNS = {"clients": ("k",), "epochs": ("tau", "τ"), "loss": ("epsilon", "ε", "target_loss"), "rounds": ("round",)}
_REMEDY = "add trainings with another number of epochs, since α counts for more and β for less as they rise"


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `fit`."""

    alpha: float
    beta: float
    alpha_error: float  # standard errors
    beta_error: float
    r_squared: float  # of the rounds
    notes: list[str]
    history: pd.DataFrame  # the rows used, with their fitted_rounds

    def plot(self, **options: Unpack[FigureOptions]) -> Figure:
        """Return a plot of the observed against the fitted rounds. `options` are described in `FigureOptions`."""
        return plot_fit(self.history, self.alpha, self.beta, **options)


@check_argument_types
def fit(*histories: str | PathLike[str] | pd.DataFrame) -> Fit:
    """Estimate α and β by least squares on rounds · loss = (1 + 1/K)·τ·α + β/τ.

    Args:
        histories: CSV files or DataFrames with the columns clients (K), epochs (τ), loss and rounds.

    Returns:
        The estimates with their heteroscedasticity-consistent (HC3) standard errors.

    Raises:
        InputError: If a history is invalid, or the rows do not identify α and β separately.
    """
    if not histories:
        raise InputError("there is nothing to fit; give a history")
    history = pd.concat(map(_read_history, histories), ignore_index=True)
    clients, epochs, loss, rounds = (history[name].to_numpy() for name in _COLUMNS)
    if len(history) < 3:
        raise InputError(
            f"the history has {len(history)} rows, and two estimates with standard errors need 3; add more"
        )
    terms = np.column_stack([compute_round_bound(clients, epochs, 1, 0), compute_round_bound(clients, epochs, 0, 1)])
    norms = np.linalg.norm(terms, axis=0)
    singular_values = np.linalg.svd(terms / norms, compute_uv=False)
    if singular_values[1] < 1e-3 * singular_values[0]:
        raise InputError(
            f"the history cannot tell α from β: τ²·(1 + 1/K) is the same in all rows, or nearly; {_REMEDY}"
        )
    inverse = np.linalg.pinv(terms / norms) / norms[:, None]
    estimates = inverse @ (rounds * loss)
    fitted = terms @ estimates / loss
    # HC3 estimates each row's variance from its residual, because long trainings vary more than short ones.
    leverage = np.einsum("ij,ji->i", terms, inverse)
    if leverage.max() > 1 - 1e-9:
        raise InputError(f"one row alone tells α from β, so their errors are unknown; {_REMEDY}")
    errors = np.linalg.norm(inverse * (rounds - fitted) * loss / (1 - leverage), axis=1)
    if (np.abs(estimates) < 2 * errors).all():
        formatted_estimates = "α = {:.3g} ± {:.3g}, β = {:.3g} ± {:.3g}".format(
            *np.transpose([estimates, errors]).ravel()
        )
        raise InputError(f"the history cannot tell α from β: either could be 0 ({formatted_estimates}); {_REMEDY}")
    notes = []
    for name, estimate, error in zip("αβ", estimates, errors):
        if abs(estimate) < 2 * error:
            notes.append(f"{name} is within two standard errors of 0; {_REMEDY}.")
        elif estimate < 0:
            notes.append(f"{name} is negative, which (20) does not allow: these trainings do not follow it.")
    r_squared = 1 - ((rounds - fitted) ** 2).sum() / (((rounds - rounds.mean()) ** 2).sum() or np.inf)
    (alpha, beta), (alpha_error, beta_error) = estimates.tolist(), errors.tolist()
    return Fit(alpha, beta, alpha_error, beta_error, float(r_squared), notes, history.assign(fitted_rounds=fitted))


def _read_history(source: str | PathLike[str] | pd.DataFrame) -> pd.DataFrame:
    is_data_frame = isinstance(source, pd.DataFrame)
    content = (
        source.to_csv(index=False).encode() if isinstance(source, pd.DataFrame) else read_unpacked_bytes(Path(source))
    )
    with prefix_errors("the history" if is_data_frame else source):
        csv_table = CsvTable(content, _COLUMNS | {"empty_rounds": ()}, lambda found: found >= set(_COLUMNS))
        # The first rows of a history from `learn` are the untrained model.
        csv_table.filter_rows(
            (csv_table.read_numbers("rounds", NUMBER.or_zero) > 0)
            & (csv_table.read_numbers("clients", NUMBER.or_zero) > 0)
        )
        kinds = {"clients": replace(NUMBER, example="50", minimum=0.999, maximum=1e9)}
        table = pd.DataFrame({name: csv_table.read_numbers(name, kinds.get(name, NUMBER)) for name in _COLUMNS})
        if "empty_rounds" not in csv_table:
            return table
        # A round without an update makes no progress by (20), and its row only repeats the one before.
        table["rounds"] -= csv_table.read_numbers("empty_rounds", NUMBER.or_zero)
        csv_table.reject_rows(
            "empty_rounds",
            table["rounds"].to_numpy() <= 0,
            "this leaves no round with an update; make it less than rounds",
        )
        return table[(table.diff() != 0).any(axis=1)]
