"""Any input gives a consistent run, or an InputError that names the file or the key."""

import gzip
import json
import os
import pickle
import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eafl_des
from eafl_des.scenario import quantities
from eafl_des.scenario.bundle import list_bundled
from eafl_des.scenario.settings import Settings
from tests.scenario.test_availability import FEDSCALE
from tests.scenario.test_graphs import ZOO_GML
from tests.scenario.test_links import FCD_CSV, FCD_XML, GRAPHML

ATTEMPT_COUNT = int(os.environ.get("FUZZ_TRIES", "50"))
KINDS = [kind for kind in vars(quantities).values() if isinstance(kind, quantities.Kind)]
VEHICLES = {"server": [0, 0], "start": 100}
SAMPLES = {
    "clients": ("clients", "c.csv", {}, "id;data (Mb);cpu;offline_after_round\na;1,5;2 GHz;never\nb;2;1 GHz;3\n"),
    "windows": ("availability", "w.csv", {"repeat": True}, "client,start,end\na,0,1000.5\nb,10,\na,2000,3000\n"),
    "dates": (
        "availability",
        "d.csv",
        {},
        "client,start,end\na,13/03/2024 08:00,14/03/2024 09:00\nb,2024-03-13T08:00,\n",
    ),
    "events": ("availability", "e.csv", {}, "client,time,event\na,0:10,online\nb,1:00:00,offline\n"),
    "avt": ("availability", "t.avt", {"start": 5}, "a 2 0 10 20 3000\nb 1 5 30\n"),
    "fedscale": ("availability", "t.json", {}, json.dumps(FEDSCALE)),
    "pickle": ("availability", "t.pkl", {}, pickle.dumps({np.int64(1): FEDSCALE["7"], 2: FEDSCALE["3"]}, 3)),
    "devices": (
        "devices",
        "d.json",
        {"sample_size": 8, "reuse": True},
        '{"1": {"computation": 5.0, "communication": 20}}',
    ),
    "uplink": ("uplinks", "u.txt", {}, "0.0\t4.5\n0.5\t0\n2\t1\n"),
    "mahimahi": ("uplinks", "m.up", {}, "0\n4\n4\n9\n"),
    "fcd-xml": ("vehicles", "f.xml", VEHICLES, FCD_XML),
    "fcd-csv": ("vehicles", "f.csv", VEHICLES, FCD_CSV),
    "gzip": ("availability", "t.avt.gz", {}, gzip.compress(b"a 1 0 10\nb 1 5 30\n", mtime=0)),
    "gml": ("network", "n.gml", {"server": "West", "default_capacity": 1e9}, ZOO_GML),
    "graphml": ("network", "n.graphml", {"server": "Core", "default_capacity": 1e9}, GRAPHML),
}
TOKENS = [
    *b'\n,;"\t -.09e:/#<[{\0\xff',
    b"nan",
    b"inf",
    b"1e999",
    b"1e-300",
    b"9" * 30,
    b"null",
    b"true",
    "٣é".encode(),
    b"[]",
    b"\n\n",
]


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        offset, token = rng.randrange(len(content) + 1), rng.choice([*TOKENS, b"", b"", rng.randrange(256)])
        content[offset : offset + rng.choice([0, 1, 1, 3, 30])] = bytes([token]) if isinstance(token, int) else token
    return bytes(content)


def run_or_reject(source, overrides=None):
    """Return the InputError's message, or None after checking that a short run gives a consistent summary."""
    try:
        scenario = eafl_des.load(source, overrides)
        if len(scenario.ids) < 1000:
            run = eafl_des.simulate(eafl_des.load(scenario, {"training.rounds": 2, "stop.max_empty_rounds": 3}))
            assert run.summary["check"] != "failed"
            assert run.summary["total_time_s"] >= run.timeline["end_s"].to_numpy().max(initial=0) * (1 - 1e-9)
            json.dumps(run.summary, allow_nan=False)
    except eafl_des.InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_input_files(name):
    table, file_name, keys, content = SAMPLES[name]
    tables = {"clients": {"count": 2}, table: keys | {"file": file_name}}
    content = content.encode() if isinstance(content, str) else content
    Path(file_name).write_bytes(content)
    assert run_or_reject(tables) is None
    rng, messages = random.Random(name), []
    for _ in range(ATTEMPT_COUNT):
        Path(file_name).write_bytes(mutate_bytes(content, rng))
        messages += filter(None, [run_or_reject(tables)])
    assert messages
    assert not [message for message in messages if not re.search(rf"{file_name}|{table}\.|clients\.|limit", message)]


def test_mutated_scenario_files():
    rng, content, messages = random.Random(0), list_bundled()["backhaul"].read_bytes(), []
    for _ in range(ATTEMPT_COUNT):
        Path("s.toml").write_bytes(mutate_bytes(content, rng))
        messages += filter(None, [run_or_reject("s.toml")])
    assert 0 < len(messages) < ATTEMPT_COUNT
    assert not [message for message in messages if not message.startswith("s.toml: ")]


SCALARS = st.one_of(
    st.booleans(),
    st.integers(),
    st.integers(0, 9),
    st.floats(),
    st.text(max_size=5),
    st.sampled_from(["never", "2 h", "1 Mb", 1e-30, 1e30]),
)
NAMES = st.sampled_from(["uniform", "normal", "lognormal", "exponential", "choice", "client", "a"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=2), max_leaves=4
)


@settings(max_examples=3 * ATTEMPT_COUNT)
@given(st.dictionaries(st.sampled_from(Settings.list_dotted_keys()), VALUES, min_size=1, max_size=2))
def test_a_rejected_value_is_reported_with_its_table(overrides):
    if message := run_or_reject({"clients": {"count": 2}}, overrides):
        assert any(key.split(".")[0] in message for key in overrides), message


@settings(max_examples=3 * ATTEMPT_COUNT)
@given(st.sampled_from(KINDS), SCALARS | st.text("0123456789.e-+, MbBs/dmW%", max_size=12))
def test_a_parsed_quantity_is_in_range(kind, raw_value):
    with suppress(eafl_des.InputError):
        value = kind.parse_value(raw_value)
        assert kind.minimum <= value <= kind.maximum or (kind.allows_never and value == np.inf)
