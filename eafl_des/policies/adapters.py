"""Users' policies behind the engine's protocols: their answers come in several forms, and are checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError, format_value
from eafl_des.policies.situation import Situation
from eafl_des.scenario.scenario import Scenario


@dataclass(frozen=True)
class OffloadAdapter:
    scenario: Scenario
    decide: Callable[[Situation], Any]

    def plan_offloading(self, situation: Situation) -> Array:
        situation.freeze_state()
        ids, data = self.scenario.ids, situation.data.copy()
        answer = _align_labels(self.decide(situation), ids, "offloading")
        try:
            bits = np.broadcast_to(np.asarray(answer, float), data.shape)
        except TypeError, ValueError:
            raise InputError(
                f"the offloading function returned {format_value(answer)}; "
                f"return bits for each of the {len(ids)} clients"
            ) from None
        return np.asarray(np.minimum(check_offload_bits(bits, self.scenario, "the offloading function"), data))


@dataclass(frozen=True)
class SelectorAdapter:
    scenario: Scenario
    decide: Callable[[Situation], Any]

    def select_clients(self, situation: Situation) -> Indices:
        is_online, round_number, selection_size = situation.freeze_state(), situation.round, situation.selection_size
        answer = self.decide(situation)
        selected = self._convert_to_indices(answer)
        is_valid = (
            selected.dtype.kind in "iu"
            and selected.ndim == 1
            and len(np.unique(selected)) == len(selected) > 0
            and 0 <= selected.min() <= selected.max() < len(is_online)
            and is_online[selected].all()
        )
        if not is_valid:
            raise InputError(
                f"in round {round_number} the selection function returned {format_value(answer)}; "
                "return one or more clients that are online, each once: their indices, their ids or a mask of booleans"
            )
        if self.scenario.settings.rounds.concurrency:  # the free slots go to the first that it names
            selected = selected[:selection_size]
        return np.sort(selected).astype(int)

    def _convert_to_indices(self, answer: Any) -> Array:
        ids = self.scenario.ids
        selected = np.asarray(sorted(answer, key=str) if isinstance(answer, set | frozenset) else answer)
        if selected.dtype == bool:
            selected = np.asarray(_align_labels(answer, ids, "selection"))
            return np.flatnonzero(selected) if selected.shape == (len(ids),) else selected
        if selected.dtype.kind in "UO" and selected.ndim == 1:
            return pd.Index(ids).get_indexer(selected)  # type: ignore[no-any-return]
        return selected


def check_offload_bits(bits: Array, scenario: Scenario, source: str) -> Array:
    """Return `bits` if each lies between 0 and the client's data, and else raise InputError that names `source`."""
    data = scenario.clients.data
    if not (is_valid := (bits >= 0) & (bits <= data * (1 + 1e-12))).all():
        index = int(np.argmin(is_valid))
        raise InputError(
            f"{source} has client {format_value(scenario.ids[index])} send {bits[index]:g} bits; "
            f"keep within 0 and its {data[index]:g}"
        )
    return np.asarray(np.minimum(bits, data))


def _align_labels(answer: Any, ids: Sequence[str], role: str) -> Any:
    """Order a Series or a dict by its labels, which are ids or indices. Clients that it lacks get 0."""
    if not isinstance(answer, pd.Series | Mapping):
        return answer
    series = pd.Series(answer)
    labels = pd.Index(range(len(ids)) if series.index.dtype.kind in "iu" else ids)
    if len(invalid_labels := series.index[~series.index.isin(labels) | series.index.duplicated()]):
        raise InputError(
            f"the {role} function returned the label {format_value(invalid_labels.tolist()[0])}, which is unknown "
            "or a duplicate; label each value with a client's id or index"
        )
    return series.reindex(labels, fill_value=False if series.dtype.kind == "b" else 0)
