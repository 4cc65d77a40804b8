"""The type of a run's summary. docs/outputs.md describes each entry."""

from typing import NotRequired, TypedDict


class Summary(TypedDict, closed=True):
    """Times are in s. An entry is None where it is infinite or unknown, because JSON represents neither."""

    format_version: int
    scenario: str
    status: str
    scheme: str
    seed: int
    clients: int
    online_at_start: int
    total_time_s: float
    offload_time_s: float
    offloaded_bits: float | None
    top_ups: int
    dropped_offloads: int | None
    rounds: int
    empty_rounds: int
    dropped_updates: int
    late_updates: int
    lost_work_s: float
    energy_j: float | None
    data_coverage: float | None
    formula_time_s: float | None
    taylor_s: float | None
    whole_rounds_s: float | None
    sampling_s: float | None
    predicted_time_s: float | None
    predicted_offload_s: float | None
    expected_time_s: float | None
    expected_time_std_s: float | None
    expected_method: str | None
    expected_reason: str | None
    effects_s: float | None
    effects: list[str]
    check: str | None
    plan_method: str
    plan_gap: float | None
    plan_cases: list[int]
    notes: list[str]

    # With several servers
    servers: NotRequired[int]
    handovers: NotRequired[int]

    # With an availability trace
    trace_clients: NotRequired[int]
    trace_windows: NotRequired[int]
    trace_online_share: NotRequired[float]
    trace_used_share: NotRequired[float]

    # With [learning]
    final_loss: NotRequired[float | None]
    final_accuracy: NotRequired[float]
    time_to_target_s: NotRequired[float | None]
    rounds_to_target: NotRequired[int | None]
    clients_without_samples: NotRequired[int]

    source: NotRequired[str]  # with durations from a log
    mean_staleness: NotRequired[float]  # in a buffered run
    functions: NotRequired[dict[str, str]]  # the names of policies that were passed in Python, by role
