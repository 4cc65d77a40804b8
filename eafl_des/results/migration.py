"""Conversion of runs that were saved in an earlier format. Format version 1 has no checksums."""

import re
from collections.abc import Iterable
from typing import Any, cast

lazy import pandas as pd

from eafl_des.results.summary_schema import Summary

_VERSION_1_NAME = re.compile(
    r"(rounds|clients)\.(csv|parquet)|timeline\.parquet|scenario\.toml|summary\.json|report\.html|(gantt|topology)\.png"
    r"|inputs/(clients|availability|devices|uplinks|vehicles|network)(-\d+)?(\.[^/\\]*)?"
)


def list_version_1_files(listed_names: Iterable[str]) -> list[str]:
    """Return the files of a version 1 run. Its manifest omits validation.json if `validate` added that later."""
    return [*filter(_VERSION_1_NAME.fullmatch, listed_names), "validation.json"]


def migrate_summary(summary: dict[str, Any], timeline: pd.DataFrame | None) -> Summary:
    """Return `summary` with the keys that later format versions added; None where the run does not determine one."""
    if summary["format_version"] < 2:
        summary = summary | {"dropped_offloads": _count_dropped_offloads(summary, timeline)}
        summary |= dict.fromkeys(("expected_time_s", "expected_time_std_s", "expected_method"))
        summary["expected_reason"] = "the run was saved by release 0.1; replay it to compute the expectation"
    return cast(Summary, summary)


def _count_dropped_offloads(summary: dict[str, Any], timeline: pd.DataFrame | None) -> int | None:
    if timeline is None:
        return None if "availability" in summary["effects"] else 0
    return int(((timeline["activity"] == "offload") & (timeline["outcome"] == "dropped")).sum())
