import time
from types import SimpleNamespace

import pytest

import eafl_des
from eafl_des.bundled.timeline_mod import TimelineMod


def create_message(message_type, round_number):
    metadata = SimpleNamespace(message_type=message_type, created_at=time.time(), group_id="")
    content = SimpleNamespace(config_records={"config": {"server-round": round_number}})
    return SimpleNamespace(metadata=metadata, content=content, has_error=lambda: False)


def raise_error(message, context):
    raise MemoryError


def test_mod_writes_a_log_that_imports(tmp_path):
    mod, context = TimelineMod(tmp_path), SimpleNamespace(node_config={"partition-id": 3}, node_id=99, run_id=7)
    for message_type in ("train", "evaluate"):
        message = create_message(message_type, 1)
        assert mod(message, context, lambda message, context: message) is message
    with pytest.raises(MemoryError):
        mod(create_message("train.custom", 2), context, raise_error)
    rows = eafl_des.import_timeline(tmp_path / "run-7-client-3.csv").timeline.query("actor == '3'")
    assert rows[["round", "activity", "outcome"]].values.tolist() == [
        [1, "download", "done"],
        [1, "train", "done"],
        [2, "download", "done"],
        [2, "train", "dropped"],
    ]
