"""The task Synthetic(α, β) of Li et al., "Federated Optimization in Heterogeneous Networks" (FedProx), 2020."""

from itertools import cycle

import numpy as np

from eafl_des.learning.data import Dataset
from eafl_des.learning.splits import allocate_counts
from eafl_des.model.arrays import Array

FEATURE_COUNT = 60
CLASS_COUNT = 10
MEAN_SAMPLES_PER_CLIENT = 100
MAX_SAMPLE_COUNT = 500_000
MAX_DISTRIBUTION_COUNT = 50  # one linear model cannot fit many more: it reaches 40% on 300, and 20% on 1,000
TEST_RATIO = 0.25  # test samples per training sample


def generate_synthetic_dataset(alpha: float, beta: float, data_sizes: Array, seed: int) -> Dataset:
    """Generate samples for each client, in proportion to its entry in `data_sizes`.

    Client k labels x ~ N(v_k, diag(j^−1.2)) with argmax(W_k·x + b_k). The entries of W_k and b_k are N(u_k, 1) and
    those of v_k are N(B_k, 1), where u_k and B_k have mean 0 and the standard deviations `alpha` and `beta`.
    u_k adds the same amount to the score of every class, so `alpha` does not change the labels.
    Beyond `MAX_DISTRIBUTION_COUNT` clients, the distributions repeat.
    """
    train_count = min(MEAN_SAMPLES_PER_CLIENT * len(data_sizes), MAX_SAMPLE_COUNT)
    train_counts = allocate_counts(train_count, data_sizes)
    test_counts = allocate_counts(round(TEST_RATIO * train_count), data_sizes)
    feature_deviations = np.arange(1, FEATURE_COUNT + 1) ** -0.6
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[0]))  # independent of the split's generator
    distributions = [
        (
            rng.normal(rng.normal(0, alpha), 1, (FEATURE_COUNT + 1, CLASS_COUNT)),
            rng.normal(rng.normal(0, beta), 1, FEATURE_COUNT),
        )
        for _ in range(MAX_DISTRIBUTION_COUNT)
    ]
    client_arrays = []
    for count, test_count, (coefficients, feature_means) in zip(train_counts, test_counts, cycle(distributions)):
        x = rng.normal(feature_means, feature_deviations, (count + test_count, FEATURE_COUNT)).astype(np.float32)
        y = np.argmax(x @ coefficients[:-1] + coefficients[-1], axis=1)
        client_arrays.append((x[:count], y[:count], x[count:], y[count:]))
    x_train, y_train, x_test, y_test = map(np.concatenate, zip(*client_arrays))
    return Dataset(x_train, y_train, x_test, y_test, np.split(np.arange(train_count), train_counts.cumsum()[:-1]))
