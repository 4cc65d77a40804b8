"""The results of one simulation."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array
from eafl_des.model.decisions import Decisions
from eafl_des.model.errors import InputError
from eafl_des.model.plan import Plan
from eafl_des.results.checks import Check
from eafl_des.results.formatting import format_headline
from eafl_des.results.summary_schema import Summary
from eafl_des.results.validation import Validation
from eafl_des.scenario.scenario import Scenario

FORMAT_VERSION = 2  # results/migration.py converts earlier versions
MAX_WINDOW_COUNT = 2_000_000
_HEADLINE = (
    "status",
    "scheme",
    "total_time_s",
    "expected_time_s",
    "expected_time_std_s",
    "formula_time_s",
    "rounds",
    "data_coverage",
    "energy_j",
)


@dataclass(eq=False, repr=False)
class Results:
    scenario: Scenario
    plan: Plan
    summary: Summary
    rounds: pd.DataFrame
    clients: pd.DataFrame
    kept_timeline: pd.DataFrame | None
    validation: Validation | None = None
    checks: tuple[Check, ...] = field(default=(), kw_only=True)  # those that the simulation made; they are not saved
    history: pd.DataFrame | None = field(default=None, kw_only=True)  # of the training, with [learning]
    decisions: Decisions | None = field(default=None, kw_only=True)  # None for a run saved in format version 1
    saved_paths: tuple[Path, ...] = field(default=(), kw_only=True)  # the run's files, if it was opened from disk

    @property
    def timeline(self) -> pd.DataFrame:
        """The table with one row per activity."""
        if self.kept_timeline is None:
            raise InputError("this run kept no timeline; run it again without --summary-only, or with timeline=True")
        return self.kept_timeline

    @property
    def scenario_without_learning(self) -> Scenario:
        """The scenario that formulas take: the number of rounds that a real training took replaces that training."""
        return self.scenario.remove_learning(self.summary["rounds"] - self.summary["empty_rounds"])

    @property
    def is_buffered(self) -> bool:
        """Whether the rounds are asynchronous aggregations, which overlap in time."""
        return "buffer" in self.summary["effects"]

    def list_online_windows(
        self, clients: Array | None = None, until: float | None = None
    ) -> tuple[Array, Array, Array] | None:
        """Return the client index, start and end of each online window, or None above `MAX_WINDOW_COUNT`.

        An announced departure ends the client's last window. A client that no server reaches has no window.
        """
        clients = np.arange(len(self.scenario.ids)) if clients is None else clients
        windows = self.scenario.availability.list_windows(
            clients, until or self.summary["total_time_s"], MAX_WINDOW_COUNT
        )
        if windows is None:
            return None
        client_indices, starts, ends = windows
        round_ends = np.append(self.rounds["end_s"], np.inf)
        last_rounds = np.minimum(self.scenario.clients.offline_after_round[client_indices], len(round_ends))
        departures = round_ends[last_rounds.astype(int) - 1]
        is_kept = (starts < departures) & np.isfinite(self.scenario.arrivals[client_indices])
        return client_indices[is_kept], starts[is_kept], np.minimum(ends, departures)[is_kept]

    def __repr__(self) -> str:
        return f"Run({format_headline(self.summary)})"

    def _repr_html_(self) -> str:
        rows = [(key, self.summary.get(key)) for key in _HEADLINE] + [("note", note) for note in self.summary["notes"]]
        return str(pd.DataFrame(rows).to_html(header=False, index=False))
