"""The offloading plan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array, divide_safely


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The bits that each client sends before training, and the planner's diagnostics. Arrays are indexed by client."""

    ids: Sequence[str]
    data: Array  # D_k, bits
    bits: Array  # L_k, or the parity of the scheme "coded"
    power: Array  # transmit power, W
    method: str  # exact, taylor, expected, given, function, or the name of a scheme that prescribes the bits
    gap: float | None = None  # of an optimized plan: the proved relative distance from the optimal cost
    indicator: Array | None = None  # φ_k of (65) and (86)
    threshold: Array | None = None  # Π of the client's group, (66) and (87)
    cases: tuple[int, ...] = ()  # by segment: 1 if the server is slower, 2 if the clients are, 3 if equal
    fingerprint: str = ""  # from Scenario.compute_fingerprint: identifies the inputs of the plan

    @property
    def columns(self) -> dict[str, Array]:
        columns = {
            "data_bits": self.data,
            "planned_bits": self.bits,
            "planned_share": divide_safely(self.bits * (self.data > 0), self.data),
            "transmit_power_w": self.power,
            "indicator": self.indicator,
            "threshold": self.threshold,
        }
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def table(self) -> pd.DataFrame:
        """One row per client."""
        return pd.DataFrame({"id": self.ids} | self.columns)

    @classmethod
    def from_table(cls, table: pd.DataFrame, method: str, gap: float | None, cases: tuple[int, ...]) -> Plan:
        data, bits, power = (table[name].to_numpy() for name in ("data_bits", "planned_bits", "transmit_power_w"))
        indicator, threshold = (
            table[name].to_numpy() if name in table else None for name in ("indicator", "threshold")
        )
        return cls(table["id"].tolist(), data, bits, power, method, gap, indicator, threshold, cases)

    def __repr__(self) -> str:
        senders = f"{np.count_nonzero(self.bits):,} of {len(self.ids):,} clients"
        return f"Plan({self.method}: {senders} send {self.bits.sum() / 1e6:,.6g} Mb)"

    def _repr_html_(self) -> str:
        return f"<p>{self!r}</p>{self.table.to_html(max_rows=10, index=False)}"
