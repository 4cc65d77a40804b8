"""The expected time of a scenario as a result, and its test against simulated draws."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from eafl_des.model.plan import Plan
from eafl_des.results.formatting import format_expected_time

# The bias that a correct formula may have: quadrature error, or the stated accuracy of the approximations.
DEFAULT_TOLERANCES = frozendict(exact=1e-6, approximate=0.05)
_FAILURE_SCORE = 3.29  # standard errors: a correct formula fails once in 1,000 tests


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What the formulas give without a simulation: a `summary`, a row for each expected round, and the `plan`."""

    summary: dict[str, Any]
    rounds: pd.DataFrame
    plan: Plan

    def __repr__(self) -> str:
        return f"Forecast({self.summary['scenario']}: {format_expected_time(self.summary)})"


@dataclass(frozen=True, eq=False, repr=False)
class ExpectationCheck:
    """`draws` has a row for each seed at which a formula applies; `skipped` has the reason for each other seed."""

    draws: pd.DataFrame
    skipped: dict[int, str]
    tolerance: float | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The means, the relative bias with its 95% interval, the spreads and the verdict."""
        measured, expected, std = (
            self.draws[name].to_numpy(float) for name in ("total_time_s", "expected_time_s", "expected_time_std_s")
        )
        draw_count, residuals, mean = len(measured), measured - expected, float(measured.mean())
        method = "exact" if (self.draws["expected_method"] == "exact").all() else "approximate"
        tolerance = DEFAULT_TOLERANCES[method] if self.tolerance is None else self.tolerance
        bias, expected_std = -float(residuals.mean()) / mean, math.sqrt(np.mean(std**2))
        # Few draws can miss a rare long run, or be dominated by one, so the larger of the two spreads counts.
        error = max(expected_std, float(residuals.std(ddof=1))) / math.sqrt(draw_count) / mean
        half_width = float(stdtrit(draw_count - 1, 0.975)) * error
        unfinished_count = int((self.draws["status"] != "completed").sum())
        if unfinished_count or abs(bias) > tolerance + max(_FAILURE_SCORE * error, half_width):
            verdict = "failed"
        else:
            verdict = "passed" if method == "exact" or abs(bias) + half_width <= tolerance else "inconclusive"
        return {
            "verdict": verdict,
            "passed": verdict == "passed",
            "expected_method": method,
            "draws": draw_count,
            "skipped_draws": len(self.skipped),
            "unfinished_draws": unfinished_count,
            "expected_time_s": float(expected.mean()),
            "measured_time_s": mean,
            "bias": bias,
            "bias_low": bias - half_width,
            "bias_high": bias + half_width,
            "tolerance": tolerance,
            "expected_time_std_s": expected_std,
            "measured_time_std_s": math.sqrt(np.mean(residuals**2)),
        }

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def __repr__(self) -> str:
        return f"ExpectationCheck({self.verdict}: bias {self.summary['bias']:+.2%} over {len(self.draws):,} draws)"
