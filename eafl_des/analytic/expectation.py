"""The mean and standard deviation of a run's time over jitter, sampling and random churn (docs/expectation.md).

They are conditional on the clients as drawn, the plan, and who is online at the start.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from eafl_des.model.arrays import Array, divide_safely
from eafl_des.model.plan import Plan
from eafl_des.model.schemes import WorkloadRule
from eafl_des.model.stochastic.blocks import NoFormulaError
from eafl_des.model.stochastic.rounds import Moments
from eafl_des.model.stochastic.training import MAX_STALL_PROBABILITY, compute_training_time
from eafl_des.scenario.durations import LoggedDurations
from eafl_des.scenario.measured_workload import MeasuredWorkload
from eafl_des.scenario.scenario import Scenario
from eafl_des.scenario.settings import Settings
from eafl_des.scenario.workload import ClientWorkload, build_training_rules

# Any other effect, also one that is added later, has no formula.
COVERED_EFFECTS = frozenset({"durations", "availability", "jitter", "model_size", "deadline", "quorum", "max_time"})
# The same holds for a key that is not listed here and differs from its default. "*" stands for a table whose keys act
# only through the clients as drawn, the plan or the effects.
_KNOWN_KEYS = frozendict(
    clients="count file id data capacitance offline_after_round jitter gain cpu uplink downlink offload transmit_power "
    "access_point x y latitude longitude",
    radio="bandwidth noise noise_density path_loss fading coherence_time",
    power="budget split",
    server="cpu keep_data reconnect_timeout",
    training="cycles_per_bit epochs alpha beta target_loss slot rounds model_size",
    rounds="sample quorum deadline buffer concurrency max_staleness",
    stop="max_empty_rounds max_time",
    **dict.fromkeys(("seed", "scheme", "outages", "departures", "plan", "policy", "availability"), "*"),
    **dict.fromkeys(("devices", "uplinks", "vehicles", "network", "durations", "cell"), "*"),
)
MAX_CUT_COUNT = 0.1  # expected cut offloads, per client that is offline at the start and so sends nothing, plus one
MIN_TIME_MARGIN = 10  # standard deviations from the mean to stop.max_time


@dataclass(frozen=True, eq=False)
class Expectation:
    """The total time in s and how it was obtained; or None for all three, and the `reason`."""

    mean: float | None = None
    std: float | None = None
    method: Literal["exact", "approximate"] | None = None
    reason: str | None = None
    round_count: float | None = None  # the mean, empty rounds included
    block_ends: tuple[float, ...] = ()  # the last round of each block of equally distributed rounds
    block_lengths: tuple[Moments, ...] = ()

    def get_summary(self) -> dict[str, Any]:
        """Return the keys of a run's summary."""
        return {
            "expected_time_s": self.mean,
            "expected_time_std_s": self.std,
            "expected_method": self.method,
            "expected_reason": self.reason,
        }

    def get_round_columns(self, round_count: int) -> dict[str, Array]:
        """Return the mean and standard deviation in s of rounds 1 to `round_count`; NaN where no formula applies."""
        indices = np.searchsorted(self.block_ends, np.arange(round_count) + 0.5)
        means, variances = np.array([*self.block_lengths, (np.nan, np.nan)]).T
        return {"expected_s": means[indices], "expected_std_s": np.sqrt(variances[indices])}


def compute_expectation(scenario: Scenario, plan: Plan, effects: Collection[str]) -> Expectation:
    """Return the expectation for `plan` in a run with `effects`, or the reason why no formula applies."""
    try:
        _check_assumptions(scenario, effects)
        expectation = _evaluate_formulas(scenario, plan.bits * scenario.is_initially_online)
    except NoFormulaError as error:
        return Expectation(reason=str(error))
    assert expectation.mean is not None and expectation.std is not None
    max_time = scenario.settings.stop.max_time or math.inf
    if expectation.mean + MIN_TIME_MARGIN * expectation.std > max_time:
        return Expectation(reason=f"stop.max_time = {max_time:g} s may end the run before training does")
    return expectation


def _check_assumptions(scenario: Scenario, effects: Collection[str]) -> None:
    settings, availability = scenario.settings, scenario.settings.availability
    if scenario.deployment:
        raise NoFormulaError("the expectation does not cover several servers")
    if uncovered := [effect for effect in effects if effect not in COVERED_EFFECTS] or _list_unknown_keys(settings):
        raise NoFormulaError(f"the expectation does not cover {', '.join(uncovered)}")
    if isinstance(scenario.durations, LoggedDurations):
        raise NoFormulaError("the durations are those of a log, not random; `eafl-des calibrate` makes them random")
    has_churn = "availability" in effects
    if has_churn and (len(scenario.availability.sources) > 1 or not availability.mean_online):
        raise NoFormulaError("the expectation covers random churn, but not outages, traces or vehicles")
    if has_churn and (availability.online_shape, availability.offline_shape) != (1, 1):
        raise NoFormulaError("the expectation needs availability.online_shape = 1 and offline_shape = 1")
    is_sampled = (settings.rounds.sample or math.inf) < len(scenario.ids)
    if settings.preset.workload is WorkloadRule.CODED and (has_churn or is_sampled):
        raise NoFormulaError("the expectation does not cover coded rounds whose participants are random")


def _list_unknown_keys(settings: Settings) -> list[str]:
    keys = []
    for name, field in type(settings).model_fields.items():
        value, known_keys = getattr(settings, name), _KNOWN_KEYS.get(name, "").split()
        if not known_keys:
            keys += [name] * (value != field.default)
        elif known_keys != ["*"]:
            keys += [
                f"{name}.{key}"
                for key, key_field in type(value).model_fields.items()
                if key not in known_keys and getattr(value, key) != key_field.default
            ]
    return keys


def _evaluate_formulas(scenario: Scenario, bits: Array) -> Expectation:
    settings, clients, cohort = scenario.settings, scenario.clients, scenario.cohort
    rules = build_training_rules(settings)
    rules = rules if scenario.availability.sources else replace(rules, churn=None)
    offload_time = float(cohort.compute_offload_time(bits[cohort.client_indices]))
    start_time = float(scenario.arrivals.min()) + offload_time
    is_server_only, bits_variance = not settings.preset.has_client_training, 0.0
    if rules.churn:
        sending_times = offload_time * (bits > 0) if clients.uplink is None else divide_safely(bits, clients.uplink)
        cut_probability = -np.expm1(-sending_times / rules.churn.mean_online)
        if is_server_only and cut_probability[scenario.is_initially_online].prod() > MAX_STALL_PROBABILITY:
            raise NoFormulaError("churn may cut every client's offload transfer, which stalls the run")
        bits, bits_variance = _compute_received_bits(bits, cut_probability, len(bits) - cohort.size)

    if is_server_only:
        round_count, time_per_bit = int(cohort.segments.rounds.sum()), settings.training.cycles / settings.server.cpu
        length = Moments(time_per_bit * float(bits.sum()), time_per_bit**2 * bits_variance)
        total = Moments(round_count * length.mean, round_count**2 * length.variance)
        is_exact, ends, lengths = not rules.churn, [math.inf], [length]
    else:
        workload = ClientWorkload.from_bits(settings, clients, scenario.is_initially_online, bits)
        workload = MeasuredWorkload.from_workload(workload, scenario.durations) if scenario.durations else workload
        total, blocks, last_round, is_exact = compute_training_time(workload, rules, offload_time)
        *ends, round_count = np.cumsum([block.round_count for block in blocks]).tolist()
        ends, lengths = [*ends, last_round], [block.length for block in blocks]
    return Expectation(
        mean=start_time + total.mean,
        std=math.sqrt(total.variance),
        method="exact" if is_exact else "approximate",
        round_count=round_count,
        block_ends=tuple(ends),
        block_lengths=tuple(lengths),
    )


def _compute_received_bits(bits: Array, cut_probability: Array, offline_count: int) -> tuple[Array, float]:
    """Return the mean of the bits that arrive from each client, and the variance of their sum, if cuts are rare."""
    if (cut_count := float(cut_probability.sum())) > MAX_CUT_COUNT * (offline_count + 1):
        raise NoFormulaError(
            f"churn cuts {cut_count:.2g} offload transfers on average, and the expectation needs cuts to be rare"
        )
    # A rare cut comes at a uniform time of the transfer.
    return bits * (1 - cut_probability / 2), float(bits**2 @ (cut_probability / 3 - cut_probability**2 / 4))
