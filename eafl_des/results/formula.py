"""The errors of a user's formula against the simulation, and the verdict on them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri, stdtrit

from eafl_des.model.arrays import Array

type Verdict = Literal["passed", "failed", "inconclusive"]

SIGNIFICANCE = 0.05
MISS_PROBABILITY = 0.1  # that `draws_needed` draws are inconclusive again


def combine_verdicts(verdicts: Iterable[str]) -> Verdict:
    """Return "failed" if any verdict is, "passed" if all are, and otherwise "inconclusive"."""
    distinct = set(verdicts)
    return "failed" if "failed" in distinct else "passed" if distinct == {"passed"} else "inconclusive"


@dataclass(frozen=True, eq=False, repr=False)
class FormulaCheck:
    """The result of `validate` with a formula."""

    draws: pd.DataFrame  # quantity, seed, formula, simulated, round; the round is 0 for a quantity of the whole run
    tolerance: float
    judge: str  # worst or bias
    unfinished: list[int]  # the seeds of runs that stalled or were stopped, which are excluded

    @cached_property
    def errors(self) -> pd.Series:
        """The error of each row of `draws`, relative to its simulated value, or if that is 0 to the quantity's mean."""
        magnitudes = self.draws["simulated"].astype(float).abs()
        means = magnitudes.groupby(self.draws["quantity"]).transform("mean").replace(0, 1)
        return (self.draws["formula"] - self.draws["simulated"]) / magnitudes.where(magnitudes > 0, means)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each quantity. With a value for each round, the bias is that of the worst round."""
        groups = self.draws.assign(error=self.errors).groupby("quantity", sort=False)
        table = pd.DataFrame.from_dict({name: self._summarize_quantity(rows) for name, rows in groups}, orient="index")
        return table.astype({"draws_needed": "Int64"}).rename_axis("quantity")

    def _summarize_quantity(self, rows: pd.DataFrame) -> dict[str, Any]:
        # Only rounds that every draw reaches have an unbiased mean.
        values = rows.pivot(index="seed", columns="round", values=["formula", "simulated"]).dropna(axis=1)
        formula, simulated = values["formula"].to_numpy(float), values["simulated"].to_numpy(float)
        scales = np.abs(simulated).mean(0)
        bias = _BiasEstimate((formula - simulated) / np.where(scales > 0, scales, 1))
        worst, column = rows.loc[rows["error"].abs().idxmax()], bias.find_worst_column(self.tolerance)
        verdict: Verdict = "passed" if abs(worst["error"]) <= self.tolerance else "failed"
        if self.judge == "bias":
            verdict = bias.get_verdict(self.tolerance)
        return {
            "draws": len(values),
            "bias": bias.means[column],
            "bias_low": bias.means[column] - bias.half_widths[column],
            "bias_high": bias.means[column] + bias.half_widths[column],
            "worst_error": worst["error"],
            "worst_seed": int(worst["seed"]),
            "passed": verdict == "passed",
            "verdict": verdict,
            "draws_needed": bias.estimate_deciding_draws(self.tolerance) if verdict == "inconclusive" else None,
            "rounds_compared": int(np.count_nonzero(values["formula"].columns)),
            "bias_round": int(values["formula"].columns[column]),
            "worst_round": int(worst["round"]),
        }

    @property
    def verdict(self) -> Verdict:
        return combine_verdicts(self.table["verdict"])

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return str(self.table.to_string())

    def _repr_html_(self) -> str:
        return str(self.table.to_html())


class _BiasEstimate:
    """The mean of each column of relative `errors`, which has a row for each draw, with Student's intervals."""

    def __init__(self, errors: Array) -> None:
        self._draw_count, self._column_count = errors.shape
        self.means = errors.mean(0)
        self._deviations = errors.std(0, ddof=1) if self._draw_count > 1 else self.means * np.nan
        self.half_widths = self._compute_half_widths(SIGNIFICANCE)
        # One column suffices to fail, so that test needs Bonferroni's correction. To pass, all columns must.
        self._joint_half_widths = self._compute_half_widths(SIGNIFICANCE / self._column_count)

    def _compute_half_widths(self, significance: float) -> Array:
        quantile = stdtrit(self._draw_count - 1, 1 - significance / 2)
        return np.asarray(quantile * self._deviations / math.sqrt(self._draw_count))

    def find_worst_column(self, tolerance: float) -> int:
        """Return the column that fails by the widest margin, or if none fails the one with the largest bias."""
        margins = np.abs(self.means) - self._joint_half_widths - tolerance
        return int((margins if (margins > 0).any() else np.abs(self.means)).argmax())

    def get_verdict(self, tolerance: float) -> Verdict:
        if (np.abs(self.means) - self._joint_half_widths > tolerance).any():
            return "failed"
        return "passed" if (np.abs(self.means) + self.half_widths <= tolerance).all() else "inconclusive"

    def estimate_deciding_draws(self, tolerance: float) -> int | None:
        """Return the draws that would give a verdict, or None if the estimate is undefined.

        A bias that does not differ significantly from 0 is assumed to be 0, and any other to equal its estimate.
        """
        biases = np.abs(self.means) * (np.abs(self.means) > self._joint_half_widths)
        miss_probability = MISS_PROBABILITY / self._column_count
        score = ndtri(1 - SIGNIFICANCE / 2) + ndtri(1 - miss_probability / 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            counts = (score * self._deviations / (biases - tolerance)) ** 2
        count = counts[biases > tolerance].min() if (biases > tolerance).any() else counts.max()
        return max(math.ceil(count), 2 * self._draw_count) if count < 1e15 else None
