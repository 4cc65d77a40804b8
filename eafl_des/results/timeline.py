"""The timeline as a DataFrame, and back as columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eafl_des.model.actors import ActorTable
from eafl_des.model.arrays import Array
from eafl_des.model.timeline import ACTIVITIES, EMPTY_BLOCK, OUTCOMES, TimelineBlock


def get_categories(actors: ActorTable) -> dict[str, Sequence[str]]:
    """Return the values that the codes of the categorical columns stand for."""
    categories = {"actor": actors.ids, "activity": ACTIVITIES, "outcome": OUTCOMES}
    return categories | {"server": actors.server_ids} if len(actors.server_ids) > 1 else categories


class TimelineBuilder:
    def __init__(self, actors: ActorTable) -> None:
        self._actors = actors
        self._columns: dict[str, list[Array]] = {name: [empty] for name, empty in EMPTY_BLOCK._asdict().items()}
        if len(actors.server_ids) == 1:  # the last column, which would have one value
            del self._columns["server"]

    def add_block(self, rows: TimelineBlock) -> None:
        for blocks, column in zip(self._columns.values(), rows):
            blocks.append(column)

    def build_frame(self) -> pd.DataFrame:
        # One column at a time, releasing its blocks, so that the timeline is never in memory twice.
        table = {name: np.concatenate(self._columns.pop(name)) for name in list(self._columns)}
        for name, categories in get_categories(self._actors).items():
            table[name] = pd.Categorical.from_codes(table[name], categories, validate=False)
        return pd.DataFrame(table, copy=False)


def to_block(timeline: pd.DataFrame) -> TimelineBlock:
    columns = (timeline.get(name, pd.Series(0, timeline.index, "int16")) for name in TimelineBlock._fields)
    return TimelineBlock(*((each.cat.codes if each.dtype == "category" else each).to_numpy() for each in columns))
