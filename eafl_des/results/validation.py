"""The comparison with the closed form, and the breakdown from the predicted time to the measured one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from eafl_des.analytic.closed_form import Prediction
from eafl_des.results.checks import CLOCK_TOLERANCE, Check, CheckAccumulator
from eafl_des.results.summary_schema import Summary

type Columns = Mapping[str, Any] | pd.DataFrame


def run_checks(
    prediction: Prediction,
    total_time: float,
    offload_time: float,
    rounds: Columns,
    clients: Columns,
    ids: Sequence[str],
) -> tuple[Check, ...]:
    """Compare a run without effects with the closed form. Times are in s; the columns are those of the run's tables."""
    results, predicted_lengths = CheckAccumulator("closed form"), prediction.round_lengths
    count = min(round_count := len(rounds["round"]), len(predicted_lengths))
    lengths, ends = (np.asarray(rounds[name])[:count] for name in ("duration_s", "end_s"))
    get_id = ids.__getitem__
    results.require_equal("total", total_time, prediction.total)
    results.require_equal("offload phase", offload_time, prediction.offload_time)
    results.require_equal("number of rounds", round_count, len(predicted_lengths))
    results.require_equal("each round", lengths, predicted_lengths[:count], CLOCK_TOLERANCE * ends, lambda i: i + 1)
    for name, column, predicted, clock in (
        ("each client's offload", "offload_s", prediction.sending, offload_time),
        ("each client's training", "train_s", prediction.training, np.asarray(clients["rounds"]) * total_time),
    ):
        results.require_equal(name, np.asarray(clients[column]), predicted, CLOCK_TOLERANCE * clock, get_id)
    return results.checks


@dataclass(frozen=True)
class Term:
    """One line of the breakdown."""

    name: str
    seconds: float | None  # None if infinite
    is_sum: bool = False  # of the terms before it
    remark: str = ""


def build_breakdown(summary: Summary, effects: tuple[Term, ...] | None) -> list[Term]:
    """Return the terms from formula_time_s to total_time_s. If `effects` is None, they are combined in one term."""
    closed_form = Term("predicted", summary["predicted_time_s"], True, "without the effects below" * bool(effects))
    if "durations" in summary["effects"]:  # no formula applies
        return [Term(summary["source"], summary["total_time_s"], True, "from the timeline")]
    if effects is None and summary["effects"]:
        closed_form = replace(closed_form, name="without effects")
        effects = (Term("effects", summary["effects_s"], remark=", ".join(summary["effects"])),)
    source = "the paper's equations (45) and (77)" + ", for each server under the cloud" * ("servers" in summary)
    return [
        Term("formula", summary["formula_time_s"], True, source),
        Term("taylor", summary["taylor_s"], remark="the exact offload time minus its approximation (37)"),
        Term("whole rounds", summary["whole_rounds_s"], remark="the rest of the last round"),
        *([Term("sampling", summary["sampling_s"], remark="the samples drawn")] if summary["sampling_s"] else []),
        closed_form,
        *(effects or ()),
        Term("measured", summary["total_time_s"], True, "from the timeline"),
    ]


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `validate`.

    `checks` of the kind "closed form" are of the run with every effect off, and the others of the run itself.
    `effects` add up by construction, so they attribute the difference and do not check it.
    """

    checks: tuple[Check, ...]
    effects: tuple[Term, ...]
    terms: tuple[Term, ...]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def account(self) -> pd.DataFrame:
        """The breakdown, with a row for each term."""
        return pd.DataFrame(
            [{"term": term.name, "seconds": term.seconds, "remark": term.remark} for term in self.terms]
        )

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed} | asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        effects, terms = (tuple(Term(**term) for term in saved[key]) for key in ("effects", "terms"))
        return cls(tuple(Check(**check) for check in saved["checks"]), effects, terms)

    def __repr__(self) -> str:
        failed = ", ".join(check.name for check in self.checks if not check.passed)
        return f"Validation({f'failed: {failed}' if failed else 'passed'})"

    def _repr_html_(self) -> str:
        checks = pd.DataFrame(map(asdict, self.checks))
        return f"<p>{self!r}</p>{self.account.to_html(index=False)}{checks.to_html(index=False)}"
