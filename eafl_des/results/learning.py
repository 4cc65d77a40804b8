"""The history and the summary of a real training."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array, divide_safely
from eafl_des.model.training import Evaluation
from eafl_des.results.statistics import estimate_mean
from eafl_des.scenario.settings import Settings

LEARNING_MEASURES = ("time_to_target_s", "rounds_to_target", "final_accuracy", "final_loss")
_CURVE_POINT_COUNT = 200
_EVALUATION_COLUMNS = ["rounds", "time_s", "loss", "accuracy"]


def build_history(evaluations: Sequence[Evaluation], update_counts: Array, epoch_count: int) -> pd.DataFrame:
    """Return one row per evaluation, with the columns that `fit` reads.

    `update_counts` has K_r of each round. The column `clients` is their harmonic mean so far: the constant K with
    which (20) makes the same progress.
    """
    history = pd.DataFrame(evaluations).set_axis(_EVALUATION_COLUMNS, axis=1)
    counts, round_numbers = np.append(0, update_counts), history["rounds"].to_numpy()
    nonempty_counts = (counts > 0).cumsum()[round_numbers]
    return history.assign(
        clients=divide_safely(nonempty_counts, ((counts > 0) / counts.clip(1)).cumsum()[round_numbers]),
        epochs=epoch_count,
        empty_rounds=round_numbers - nonempty_counts,
    )


def list_evaluations(history: pd.DataFrame) -> list[Evaluation]:
    return [Evaluation(*row) for row in history[_EVALUATION_COLUMNS].itertuples(index=False)]


class HistorySummary(TypedDict, total=False, closed=True):
    final_loss: float | None
    final_accuracy: float
    time_to_target_s: float | None
    rounds_to_target: int | None


def summarize_history(history: pd.DataFrame, target_accuracy: float | None) -> HistorySummary:
    """Return the final loss and accuracy, and the time in s and the round of the first evaluation at the target."""
    reached = history[history["accuracy"] >= (target_accuracy or np.inf)]
    return {
        "final_loss": float(history["loss"].iloc[-1]),
        "final_accuracy": float(history["accuracy"].iloc[-1]),
        "time_to_target_s": float(reached["time_s"].iloc[0]) if len(reached) else None,
        "rounds_to_target": int(reached["rounds"].iloc[0]) if len(reached) else None,
    }


def count_empty_clients(sample_counts: Array, data_sizes: Array) -> int:
    """Return the number of clients that have data but received no sample."""
    return int(((sample_counts == 0) & (data_sizes > 0)).sum())


def describe_empty_clients(empty_count: int, client_count: int) -> list[str]:
    """Return a note for the summary if `empty_count` is positive."""
    note = (
        f"{empty_count:,} of {client_count:,} clients have no sample, because their share of the data set rounds to 0. "
        "Their updates change nothing; use a larger data set."
    )
    return [note] if empty_count else []


def pack_history(history: pd.DataFrame | None) -> dict[str, Any]:
    """Return the entry `history` for a row in a table of draws, or nothing for a run without training."""
    return {} if history is None else {"history": history[_EVALUATION_COLUMNS].to_dict("list")}


def unpack_histories(draws: pd.DataFrame, label_names: Sequence[str]) -> pd.DataFrame | None:
    """Return one row per evaluation of `draws`, with their labels and seeds, or None if none of them was trained."""
    tables = [
        pd.DataFrame({name: row[name] for name in (*label_names, "seed")} | row["history"])
        for row in (draws.dropna(subset="history").to_dict("records") if "history" in draws else ())
    ]
    return pd.concat(tables, ignore_index=True) if tables else None


def find_common_target(settings: Iterable[Settings]) -> float | None:
    """Return the target accuracy if all `settings` have the same one."""
    targets = {each.learning.target_accuracy for each in settings}
    return targets.pop() if len(targets) == 1 else None


def estimate_accuracy_curve(histories: pd.DataFrame, target_accuracy: float | None) -> pd.DataFrame:
    """Return the `mean` accuracy over the seeds in `histories`, and its interval, on a logarithmic grid of `time_s`.

    A run's accuracy at a time is that of its latest evaluation. A run that has reached the target keeps its last
    accuracy. What any other run would have done after its end is unknown, so the curve ends with the first of them.
    """
    runs = [history for _, history in histories.groupby("seed")]
    end_times = [run["time_s"].iloc[-1] for run in runs if run["accuracy"].iloc[-1] < (target_accuracy or np.inf)]
    times = histories["time_s"][histories["time_s"].between(0, min(end_times, default=np.inf), inclusive="right")]
    grid = np.geomspace(times.min(), times.max(), _CURVE_POINT_COUNT) if len(times) else np.empty(0)
    accuracies = [run["accuracy"].to_numpy()[run["time_s"].searchsorted(grid, "right") - 1] for run in runs]
    estimates = [estimate_mean(values) for values in np.transpose(accuracies)]
    return pd.DataFrame(estimates, columns=["mean", "low", "high"], dtype=float).clip(0, 1).assign(time_s=grid)
