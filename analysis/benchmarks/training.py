"""`learn` against a plain PyTorch loop, as release 0.1 had it. This part needs the extra `learn`."""

import time

import numpy as np
lazy import torch

import eafl_des
from benchmarks.measurement import Row
from eafl_des.learning.splits import split_samples
lazy from eafl_des.learning.models import build_model

BATCH_SIZE, LEARNING_RATE = 10, 0.05


def train_plain_loop(run, arrays, model_name, on_round):
    """Train each worker in turn with autograd and `torch.optim.SGD`, and evaluate after each round."""
    x, y, x_test, y_test = map(torch.tensor, arrays)
    model, rng = build_model(model_name, x.shape[1:], 10), np.random.default_rng(0)
    model.to(memory_format=torch.contiguous_format)  # PyTorch's default
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)
    client_samples = split_samples(arrays[1], run.plan.data, "iid", 1, rng)
    offloaded_counts = np.round(run.plan.bits / run.plan.data * list(map(len, client_samples))).astype(int)
    offloaded, kept = zip(*(np.split(samples, [count]) for samples, count in zip(client_samples, offloaded_counts)))
    state = {name: value.clone() for name, value in model.state_dict().items()}
    for round_number in run.rounds["round"]:
        next_state = {name: value.clone() for name, value in state.items()}
        for samples in filter(len, (*kept, np.concatenate(offloaded))):
            model.load_state_dict(state)
            for batch in torch.from_numpy(rng.permutation(samples)).split(BATCH_SIZE):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
                optimizer.step()
            for name, value in model.state_dict().items():
                next_state[name].add_(value - state[name], alpha=len(samples) / len(y))
        model.load_state_dict(state := next_state)
        with torch.no_grad():
            scores, test_scores = (torch.cat([model(chunk) for chunk in each.split(500)]) for each in (x, x_test))
            float(torch.nn.functional.cross_entropy(scores, y)), int((test_scores.argmax(1) == y_test).sum())
        on_round(round_number)


def train_with_learn(run, arrays, model_name, on_round):
    eafl_des.learn(run, arrays, model_name, on_round, device="cpu")


def measure_round(train, *arguments):
    """Return the shortest round after the first, in s."""
    end_times = []
    train(*arguments, lambda round_number: end_times.append(time.perf_counter()))
    return np.diff(end_times).min()


def measure_training():
    rng = np.random.default_rng(0)
    x, y = rng.random((5000, 1, 28, 28), np.float32), rng.integers(10, size=5000)
    arrays = x[:4000], y[:4000], x[4000:], y[4000:]
    for scheme, model_name, round_count, target in (
        ("fl", "small", 12, 3),
        ("eafl", "small", 12, 1),
        ("fl", "cnn", 3, 1),
    ):
        run = eafl_des.simulate(eafl_des.load("paper-static", {"scheme": scheme, "training.rounds": round_count}))
        seconds, plain_seconds = (
            measure_round(train, run, arrays, model_name) for train in (train_with_learn, train_plain_loop)
        )
        label = f"a training round of 50 clients, `{model_name}`, `{scheme}`"
        yield Row(label, f"≥ {target} × a PyTorch loop", plain_seconds / seconds, f"{seconds * 1e3:,.0f} ms")
