"""Seeded scenarios that combine the features of the engine. `python scenarios.py` prints their digests as JSON."""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np

import eafl_des

SCENARIO_COUNT = 400
SUMMARY_KEYS = ("total_time_s", "offload_time_s", "rounds", "top_ups", "lost_work_s", "data_coverage")
FLOAT_COLUMNS = ("start_s", "end_s", "bits", "energy_j")
EXACT_COLUMNS = ("actor", "round", "activity", "outcome", "model_version", "delivered")


def offload_by_gain(situation):
    return situation.data * np.minimum(0.1 * situation.round + 0.01 * np.log1p(situation.gain), 0.9)


def select_by_time_and_seed(situation):
    online_indices = np.flatnonzero(situation.online)
    return situation.rng.permutation(online_indices)[: 1 + int(situation.time + 0.37) % 3]


def make_scenario(seed, directory):
    """Return a scenario's tables and its policy functions. Odd seeds use whole numbers, which produce many ties."""
    rng = np.random.default_rng(seed)
    client_count, is_integral = int(rng.integers(2, 9)), seed % 2

    def draw_values(low, high, size=None):
        return rng.integers(low, high, size) * 1.0 if is_integral else rng.uniform(low, high, size)

    def draw_optional(probability, value):
        return value if rng.random() < probability else None

    ids, data = [f"c{k}" for k in rng.permutation(client_count)], draw_values(4, 13, client_count)
    trace_path = Path(directory, f"uplink-{seed}.txt")
    trace_path.write_text("".join(f"{time} {rate}e-6\n" for time, rate in enumerate([1, *rng.integers(0, 4, 5), 2])))
    link = rng.choice(["radio", "fading", "own", "trace"], p=[0.1, 0.1, 0.6, 0.2] if is_integral else None)
    scheme = str(rng.choice(["eafl", "eafl", "eafl", "eafl", "fl", "edge", "coded"]))
    is_buffered = rng.random() < 0.25
    is_synchronous = not is_buffered and scheme != "edge"
    links = [
        {"a": a, "b": b, "capacity": draw_values(1, 4), "latency": draw_values(0, 2)}
        for a, b in (("left", "right"), ("right", "edge"))
    ]
    tables = {
        "seed": seed,
        "scheme": scheme,
        "outages": [
            {"client": ids[index % client_count], "start": start, "end": start + draw_values(1, 12)}
            for index, start in enumerate(draw_values(0, 90, rng.integers(3 * client_count)))
        ],
        "availability": draw_optional(0.25, {"mean_online": 60, "mean_offline": 10}),
        "clients": {
            "id": ids,
            "data": data,
            "offload": np.minimum(np.floor((data + 1) * rng.random(client_count)), data),
            "gain": draw_values(1, 4, client_count),
            "capacitance": draw_values(1, 3, client_count),
            "cpu": draw_optional(0.9 if is_integral else 0.3, 2.0 ** rng.integers(0, 3, client_count)),
            "uplink": 2.0 ** rng.integers(0, 2, client_count) if link == "own" else None,
            "downlink": draw_optional(0.3, 2),
            "jitter": draw_optional(0.3, 0.3),
            "offline_after_round": [draw_optional(0.15, int(rng.integers(1, 8))) or "never" for _ in ids],
            "access_point": rng.choice(["left", "right"], client_count),
        },
        "uplinks": {"file": trace_path, "stagger": not is_integral} if link == "trace" else None,
        "radio": {"bandwidth": 1, "coherence_time": 0.7 if link == "fading" else None},
        "power": {"split": draw_optional(0.3, "equal")},
        "server": {"cpu": 4, "keep_data": bool(rng.random() < 0.5)},
        "training": {
            "cycles_per_bit": 1,
            "rounds": 8 if is_buffered else draw_optional(0.7, 8),
            "beta": 3,
            "slot": draw_values(0, 2),
            "model_size": draw_optional(0.4, 1),
        },
        "rounds": {"buffer": int(rng.integers(1, 4))}
        if is_buffered
        else {
            "sample": draw_optional(0.25, 2),
            "quorum": draw_optional(0.3, int(rng.integers(1, 3))),
            "deadline": draw_optional(0.4, draw_values(9, 14)),
        },
        "plan": {"replan": is_synchronous and scheme == "eafl" and bool(rng.random() < 0.3)},
        "network": draw_optional(0.3, {"server": "edge", "links": links}),
        "stop": {"max_time": draw_optional(0.2, draw_values(1, 60)), "max_empty_rounds": 20},
    }
    # Plans are given, so that the digests do not depend on the last digits of the planner.
    return tables, {
        "offloading": offload_by_gain if tables["plan"]["replan"] else None,
        "selection": draw_optional(0.2 * is_synchronous, select_by_time_and_seed),
    }


def compute_digest(run):
    """Return a checksum of a run's discrete results, then figures that depend on every row and on the rows' order."""
    timeline, weights = run.timeline, 2 + np.sin(np.arange(len(run.timeline)))
    discrete_results = [
        run.summary["status"],
        *(timeline[name].tolist() for name in EXACT_COLUMNS),
        *(run.rounds[name].tolist() for name in ("participants", "updates", "dropped", "late", "held_up_by")),
    ]
    figures = [run.summary[key] for key in SUMMARY_KEYS] + [timeline[name] @ weights for name in FLOAT_COLUMNS]
    return [f"{zlib.crc32(repr(discrete_results).encode()):08x}", *(float(f"{figure:.12g}") for figure in figures)]


def simulate_seed(seed, directory):
    tables, functions = make_scenario(seed, directory)
    return eafl_des.simulate(tables, **functions)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        digests = [compute_digest(simulate_seed(seed, temporary_directory)) for seed in range(SCENARIO_COUNT)]
    print("[\n" + ",\n".join(map(json.dumps, digests)) + "\n]")
