"""FedAvg on softmax regression, for analysis/flower_check.py.

The clients differ in their data and in their share of a CPU core. The share is enforced by sleeping after each epoch,
so that several clients on one machine behave like slow devices and seldom compete for a core.
"""

import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from timeline_mod import TimelineMod

FEATURE_COUNT, CLASS_COUNT, EPOCH_COUNT, BATCH_SIZE = 200, 10, 50, 32
SAMPLE_COUNTS = 1000, 2000, 3000, 4000, 6000
CPU_SHARES = 0.08, 0.06, 0.08, 0.05, 0.04


def create_dataset(seed, sample_count):
    centers = np.random.default_rng(0).normal(0, 0.2, (CLASS_COUNT, FEATURE_COUNT))
    generator = np.random.default_rng([1, seed])
    labels = generator.integers(CLASS_COUNT, size=sample_count)
    return centers[labels] + generator.normal(size=(sample_count, FEATURE_COUNT)), labels


def log_timeline(message, context, call_next):
    return TimelineMod(context.run_config["log-directory"])(message, context, call_next)


client_app = ClientApp(mods=[log_timeline])
server_app = ServerApp()


@client_app.train()
def train_client(message, context):
    index = context.node_config["partition-id"]
    features, labels = create_dataset(index, SAMPLE_COUNTS[index])
    weights, targets = message.content["arrays"].to_numpy_ndarrays()[0].copy(), np.eye(CLASS_COUNT)[labels]
    for _ in range(EPOCH_COUNT):
        cpu_start_time = time.process_time()
        for first in range(0, len(labels), BATCH_SIZE):
            batch = slice(first, first + BATCH_SIZE)
            scores = np.exp(features[batch] @ weights)
            weights -= 1e-5 * features[batch].T @ (scores / scores.sum(1, keepdims=True) - targets[batch])
        time.sleep((time.process_time() - cpu_start_time) * (1 / CPU_SHARES[index] - 1))
    content = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": len(labels)})}
    return Message(RecordDict(content), reply_to=message)


@server_app.main()
def run_server(grid, context):
    config = context.run_config
    strategy = FedAvg(
        fraction_train=0.01,  # so that min_train_nodes is the sample
        fraction_evaluate=0,
        min_train_nodes=config["sample"],
        min_available_nodes=config["client-count"],
    )
    result = strategy.start(grid, ArrayRecord([np.zeros((FEATURE_COUNT, CLASS_COUNT))]), config["rounds"])
    features, labels = create_dataset(99, 2000)
    accuracy = ((features @ result.arrays.to_numpy_ndarrays()[0]).argmax(1) == labels).mean()
    Path(config["log-directory"], "accuracy.txt").write_text(f"{accuracy:.3f}")
