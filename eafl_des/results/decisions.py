"""The file decisions.parquet: one row per decision of a policy, in the order in which they were made."""

from pathlib import Path

import numpy as np
import pandas as pd

from eafl_des.model.decisions import Decisions, TopUp


def save_decisions(decisions: Decisions, path: Path) -> None:
    rows = [("selection", None, indices, None) for indices in decisions.selections]
    top_up_rows = [("offloading", *top_up) for top_up in decisions.top_ups]
    table = pd.DataFrame([*rows, *top_up_rows], columns=["policy", "round", "client_indices", "total_bits"])
    table.astype({"round": "Int64"}).to_parquet(path, index=False)


def read_decisions(path: Path) -> Decisions:
    decisions = Decisions()
    for policy, round_number, indices, total_bits in pd.read_parquet(path).itertuples(index=False):
        if policy == "selection":
            decisions.selections.append(np.array(indices, int))
        else:
            decisions.top_ups.append(TopUp(int(round_number), np.array(indices, int), np.array(total_bits, float)))
    return decisions
