"""Scenarios and functions that the tests share."""

import json
import subprocess
import sys

import numpy as np
from typer.testing import CliRunner

import eafl_des
from eafl_des.cli import app

# Offloads take 4 s and 2 s. A trains 3 s, B 5 s and the server 2 s. Three rounds with a 1 s slot end at 22 s.
PAIR = {
    "clients": {"id": ["A", "B"], "data": [10e6, 12e6], "offload": [4e6, 2e6], "cpu": 2e6, "uplink": 1e6},
    "server": {"cpu": 3e6},
    "training": {"cycles_per_bit": 1, "rounds": 3, "slot": 1},
}
SPECIAL_CHARACTER_IDS = ["</script><b>", "=1+1", "$x_1$", "[bold]007", "'-NA", 'a,"b"', "_é漢"]


def load_with(base, **keys):
    """Load `base` with overrides, whose keys have two underscores for each dot."""
    return eafl_des.load(base, {key.replace("__", "."): value for key, value in keys.items()})


def load_pair(**keys):
    return load_with(PAIR, **keys)


def simulate_pair(**keys):
    return eafl_des.simulate(load_pair(**keys))


def get_events(run, actor):
    """Return the actor's timeline rows as (activity, start, end, outcome)."""
    rows = run.timeline[run.timeline["actor"] == actor].sort_values(["start_s", "end_s"])
    return [(row.activity, round(row.start_s, 9), round(row.end_s, 9), row.outcome) for row in rows.itertuples()]


def make_random_sources(seed):
    """Return a generator, and functions that draw values and optional values. Odd seeds draw whole numbers."""
    rng = np.random.default_rng(seed)

    def draw_values(low, high, size=None):
        return rng.integers(low, high, size) * 1.0 if seed % 2 else rng.uniform(low, high, size)

    def draw_optional(probability, value):
        return value if rng.random() < probability else None

    return rng, draw_values, draw_optional


def make_random_settings(seed, decades=2.0):
    """Return settings with log-uniform parameters, in any mode that the closed form covers."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([1, 2, 3, 8, 30]))

    def draw_near(centre, spread=decades, size=None):
        return centre * 10 ** rng.uniform(-spread, spread, size)

    clients = {
        "data": draw_near(5e8) * draw_near(1, 1, count),
        "gain": draw_near(1e3) * rng.exponential(size=count),
        "capacitance": draw_near(1e-18, 1) * draw_near(1, 0.5, count),
    }
    if rng.random() < 0.3:
        clients["cpu"] = draw_near(1e9, 1) * draw_near(1, 0.7, count)
    if rng.random() < 0.3:
        clients["uplink"] = draw_near(1e6) * draw_near(1, 1, count)
    if rng.random() < 0.5:
        clients["offline_after_round"] = [*rng.choice(rng.integers(1, 90, 4), count - 1).tolist(), "never"]
    return {
        "seed": seed,
        "clients": clients,
        "radio": {"bandwidth": draw_near(1e6)},
        "power": {"budget": draw_near(10), "split": "equal" if rng.random() < 0.2 else "balanced"},
        "server": {"cpu": draw_near(1e10), "keep_data": bool(rng.random() < 0.4)},
        "training": {
            "cycles_per_bit": draw_near(500),
            "epochs": int(rng.integers(1, 4)),
            "alpha": draw_near(1, 0.5),
            "beta": draw_near(20, 0.5),
            "target_loss": draw_near(0.7, 0.3),
            "slot": draw_near(0.2),
        },
    }


def run_cli(*arguments):
    """Invoke the command line in this process. Exceptions other than an exit propagate."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_cli_json(*arguments):
    return json.loads(run_cli(*arguments, "--json").stdout)


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
