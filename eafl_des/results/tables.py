"""The tables of a run's clients and rounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from eafl_des.analytic.closed_form import Prediction
from eafl_des.analytic.expectation import Expectation
from eafl_des.model.plan import Plan
from eafl_des.results.metrics import MetricsAccumulator
from eafl_des.scenario.scenario import Scenario

# The key in [clients] for each column of the client table.
CLIENT_COLUMNS = {
    "data_bits": "data",
    "gain": "gain",
    "capacitance": "capacitance",
    "cpu_hz": "cpu",
    "uplink_bps": "uplink",
    "downlink_bps": "downlink",
    "jitter": "jitter",
    "offline_after_round": "offline_after_round",
    "x_m": "x",
    "y_m": "y",
}


def build_client_table(scenario: Scenario, plan: Plan, metrics: MetricsAccumulator) -> pd.DataFrame:
    unknown_keys = scenario.durations.unknown_client_keys if scenario.durations else ()
    parameters = {key: column for key, column in scenario.clients.get_columns().items() if key not in unknown_keys}
    table: dict[str, Any] = {"id": pd.array(scenario.ids, "string")}
    table |= {column: parameters[key] for column, key in CLIENT_COLUMNS.items() if key in parameters}
    if deployment := scenario.deployment:
        table["server"] = pd.array(deployment.sites.ids, "string").take(deployment.first_servers, allow_fill=True)
    if topology := scenario.topology:
        access_points = np.array([route.access_point for route in topology.routes], object)
        table["access_point"] = pd.array(access_points[topology.client_routes], "string")
    return pd.DataFrame(
        table | {"online_at_start": scenario.is_initially_online} | plan.columns | metrics.get_client_columns()
    )


def build_round_table(prediction: Prediction, expectation: Expectation, measured: Mapping[str, Any]) -> pd.DataFrame:
    """Return the `measured` columns, with the predicted and the expected durations after `duration_s`."""
    round_count = len(measured["round"])
    predicted = np.full(round_count, np.nan)
    predicted[: len(prediction.round_lengths)] = prediction.round_lengths[:round_count]
    times = {name: measured[name] for name in ("round", "start_s", "end_s", "duration_s")}
    return pd.DataFrame({**times, "predicted_s": predicted, **expectation.get_round_columns(round_count), **measured})
