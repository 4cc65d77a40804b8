"""A client mod for Flower that writes a log for `eafl-des import`.

Copy this file into your Flower app. It needs only the standard library, so the clients need no eafl_des:

    app = ClientApp(mods=[TimelineMod("logs")])
"""

from __future__ import annotations  # clients may run an older Python

import csv
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


class TimelineMod:
    """Appends the rows of each training message to DIRECTORY/run-RUN_ID-client-CLIENT.csv, in Unix time.

    The client is the node's `partition-id`, or else its node id. `download` lasts from the creation of the message, by
    the server's clock, until the mod is called. Pass `log_download=False` if the clocks are not synchronized.
    A client cannot see its reply arrive, so the upload is not logged and becomes part of the slot.
    """

    def __init__(self, directory: str | Path, log_download: bool = True) -> None:
        self._directory, self._log_download = Path(directory), log_download

    def __call__(self, message: Any, context: Any, call_next: Callable[[Any, Any], Any]) -> Any:
        if message.metadata.message_type.partition(".")[0] != "train":
            return call_next(message, context)
        round_number, start_time, outcome = _get_round_number(message), time.time(), "dropped"
        rows = [("download", message.metadata.created_at, start_time, "done")] if self._log_download else []
        try:
            reply = call_next(message, context)
            outcome = "dropped" if reply.has_error() else "done"
            return reply
        finally:
            self._append_rows(context, round_number, [*rows, ("train", start_time, time.time(), outcome)])

    def _append_rows(self, context: Any, round_number: int, rows: list[tuple[str, float, float, str]]) -> None:
        client_id = context.node_config.get("partition-id", context.node_id)
        self._directory.mkdir(parents=True, exist_ok=True)
        path = self._directory / f"run-{context.run_id}-client-{client_id}.csv"
        with path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            if not file.tell():
                writer.writerow(["client", "round", "activity", "start", "end", "outcome"])
            for activity, start_time, end_time, outcome in rows:
                writer.writerow([client_id, round_number, activity, f"{start_time:.6f}", f"{end_time:.6f}", outcome])


def _get_round_number(message: Any) -> int:
    for record in message.content.config_records.values():
        if "server-round" in record:
            return int(record["server-round"])
    if not message.metadata.group_id.isdecimal():
        raise ValueError('TimelineMod: the message has no round number; add "server-round" to its ConfigRecord')
    return int(message.metadata.group_id)
