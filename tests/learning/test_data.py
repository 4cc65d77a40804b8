"""Data sets, splits and update batches. None of these tests needs PyTorch."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

import eafl_des
from eafl_des.api.datasets import MNIST_SHA256, download_files, load_dataset
from eafl_des.learning.splits import split_samples
from eafl_des.learning.timeline_updates import iterate_update_batches
from eafl_des.model.actors import ActorTable
from eafl_des.model.timeline import Activity, Outcome, TimelineBlock
from eafl_des.model.training import SPLITS
from tests.support import run_cli, run_python, simulate_pair

IMAGES, LABELS = np.arange(4 * 36, dtype=np.uint8).reshape(4, 6, 6), np.arange(4, dtype=np.uint8)


def write_idx_files(directory):
    """Return the checksum of each file."""
    Path(directory).mkdir()
    for name, array in zip(MNIST_SHA256, (IMAGES, LABELS) * 2):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        Path(directory, name).write_bytes(gzip.compress(header + array.tobytes()))
    return {name: hashlib.sha256(Path(directory, name).read_bytes()).hexdigest() for name in MNIST_SHA256}


def test_download_verifies_checksums_and_caches_files():
    checksums = write_idx_files("served")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="served")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        with pytest.raises(eafl_des.InputError, match="SHA-256"):
            download_files(Path("cache"), url, MNIST_SHA256)
        assert not Path("cache").exists()
        download_files(Path("cache"), url, checksums)
        Path("served").rename("removed")
        dataset = load_dataset(download_files(Path("cache"), url, checksums), None, 0)
        Path("cache", next(iter(checksums))).write_text("damaged")
        with pytest.raises(eafl_des.InputError, match="--data"):
            download_files(Path("cache"), url, checksums)
        server.shutdown()
    assert np.array_equal(dataset.x_test, IMAGES)
    assert dataset.y_train.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y_test": None}, "lacks y_test"),
        ({"y_train": np.eye(4)}, "give one class"),
        ({"y_train": [1, -1, 1, 1]}, "y_train holds -1"),
        ({"y_train": [1, np.inf, 1, 1]}, "y_train holds inf"),
        ({"x_test": np.array([{}] * 4)}, "plain numeric"),
        ({"x_test": IMAGES[:, :3]}, "shape"),
    ],
)
def test_invalid_npz_file_is_rejected(arrays, message):
    arrays = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS} | arrays
    np.savez("d.npz", **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(eafl_des.InputError, match=f"d.npz: .*{message}"):
        load_dataset("d.npz", None, 0)


@pytest.mark.parametrize("split", SPLITS)
def test_split_is_a_partition_in_proportion_to_data_sizes(split):
    labels, data_sizes = np.arange(6000) % 10, np.random.default_rng(0).uniform(1, 10, 50)
    client_samples = split_samples(labels, data_sizes, split, 0.1, np.random.default_rng(1))
    assert np.sort(np.concatenate(client_samples)).tolist() == list(range(6000))
    assert list(map(len, client_samples)) == pytest.approx(6000 * data_sizes / data_sizes.sum(), abs=1)
    expected_label_count = {"iid": 10, "shards": 4, "dirichlet": pytest.approx(3, abs=1)}[split]
    assert np.median([len(set(labels[samples])) for samples in client_samples]) == expected_label_count


def test_dirichlet_split_tends_to_one_label_per_client():
    def compute_mean_label_count(concentration):
        """The even labels are absent, and each other label fills exactly five clients."""
        labels, rng = np.arange(6000) % 10 * 2 + 1, np.random.default_rng(0)
        client_samples = split_samples(labels, np.ones(50), "dirichlet", concentration, rng)
        return np.mean([len(set(labels[samples])) for samples in client_samples])

    label_counts = [compute_mean_label_count(each) for each in (1e30, 1, 0.1, 0.01, 1e-6, 1e-12, 1e-300)]
    assert label_counts == sorted(label_counts, reverse=True)
    assert (label_counts[0], label_counts[-3:]) == (10, [1, 1, 1])


def test_synthetic_data_has_the_published_moments():
    dataset = load_dataset("synthetic(1, 2)", np.tile([1.0, 3.0], 200), seed=0)
    assert [len(samples) for samples in dataset.client_samples[:2]] == [50, 150]
    assert (dataset.x_train.shape, dataset.x_test.shape, dataset.class_count) == ((40_000, 60), (10_000, 60), 10)
    features = [dataset.x_train[samples] for samples in dataset.client_samples]
    assert np.mean([x.var(0, ddof=1) for x in features], 0) == pytest.approx(np.arange(1, 61) ** -1.2, rel=0.04)
    assert features[3].mean(0) == pytest.approx(features[53].mean(0), abs=0.4)
    other_datasets = [load_dataset("synthetic(1, 2)", np.ones(50), seed) for seed in range(8)]
    features = np.concatenate([each.x_train.reshape(50, 100, 60) for each in other_datasets])
    assert np.std([x.mean() for x in features]) == pytest.approx(2, rel=0.1)
    assert np.mean([x.mean(0).var() for x in features]) == pytest.approx(1, rel=0.05)
    with pytest.raises(eafl_des.InputError, match="two numbers"):
        load_dataset("synthetic(1)", np.ones(2), seed=0)


def test_paused_job_is_one_update_and_offload_segments_add_up():
    columns = [  # actor, round, activity, outcome, bits, version, delivered
        (0, 0, Activity.OFFLOAD, Outcome.PAUSED, 3.0, 0, True),
        (0, 0, Activity.OFFLOAD, Outcome.DONE, 4.0, 0, True),
        (0, 1, Activity.TRAIN, Outcome.PAUSED, 1.0, 0, True),
        (0, 1, Activity.TRAIN, Outcome.DONE, 2.0, 0, True),
        (2, 1, Activity.TRAIN, Outcome.DONE, 7.0, 0, True),
        (1, 1, Activity.TRAIN, Outcome.DONE, 5.0, 0, False),
        (1, 3, Activity.TRAIN, Outcome.DONE, 5.0, 1, True),
    ]
    actor, round_number, activity, outcome, bits, version, delivered = map(np.array, zip(*columns))
    rows = TimelineBlock(actor, round_number, activity, bits, bits, outcome, bits, bits, version, delivered, 0 * actor)
    actors = ActorTable.from_client_ids(["A", "B"])
    batches = list(iterate_update_batches(rows, actors, np.arange(1, 4), np.array([1, 0, 1]), False))
    assert [batch.client_indices.tolist() for batch in batches] == [[0], [], [1]]
    assert [batch.server_versions for batch in batches] == [[0], [], []]
    assert [batch.oldest_needed_version for batch in batches] == [1, 1, 3]
    assert batches[0].offloaded_bits.tolist() == [7, 0]


def test_coded_run_is_rejected():
    simulate_pair(scheme="coded").save("run", plots=False)
    result = run_cli("learn", "run")
    assert (result.exit_code, "parity" in result.stderr) == (2, True)


def test_only_training_needs_torch():
    code = "import sys; sys.modules['torch'] = None; from eafl_des.cli import app; app()"
    assert run_python(code, "run", "four-clients", "--out", "run").returncode == 0
    result = run_python(code, "learn", "run")
    assert (result.returncode, ".[learn]" in result.stderr) == (2, True)
