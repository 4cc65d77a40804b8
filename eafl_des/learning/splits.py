"""Partitions of the training samples among the clients."""

import numpy as np

from eafl_des.model.arrays import Array, Indices
from eafl_des.model.errors import InputError

SHARDS_PER_CLIENT = 4


def allocate_counts(total: int, weights: Array) -> Array:
    """Return integers that add up to `total`, each within 1 of its share by `weights`."""
    shares = total * weights / weights.sum()
    counts = np.floor(shares).astype(int)
    counts[np.argsort(counts - shares, kind="stable")[: total - counts.sum()]] += 1
    return np.asarray(counts)


def split_samples(
    labels: Array, data_sizes: Array, split: str, concentration: float, rng: np.random.Generator
) -> list[Indices]:
    """Return each client's sample indices, in random order and in proportion to its entry in `data_sizes`."""
    if len(labels) < np.count_nonzero(data_sizes):
        raise InputError(
            f"the data set has {len(labels):,} samples for {len(data_sizes):,} clients; "
            "use more samples or fewer clients"
        )
    sample_counts, sample_indices = allocate_counts(len(labels), data_sizes), rng.permutation(len(labels))
    if split != "iid":
        sample_indices = sample_indices[np.argsort(labels[sample_indices], kind="stable")]
        if split == "shards":
            sample_clients = _assign_shards(sample_counts, rng)
        else:
            sample_clients = _assign_dirichlet(sample_counts, np.bincount(labels), concentration, rng)
        sample_indices = sample_indices[np.lexsort((rng.random(len(labels)), sample_clients))]
    return np.split(sample_indices, sample_counts.cumsum()[:-1])


def _assign_shards(sample_counts: Array, rng: np.random.Generator) -> Indices:
    """Return each sample's client, sorted by label, if each client gets four contiguous shards as in the paper."""
    lengths = np.diff(sample_counts[:, None] * np.arange(SHARDS_PER_CLIENT + 1) // SHARDS_PER_CLIENT).ravel()
    order = rng.permutation(len(lengths))
    return np.repeat(order // SHARDS_PER_CLIENT, lengths[order])


def _assign_dirichlet(
    sample_counts: Array, label_counts: Array, concentration: float, rng: np.random.Generator
) -> Indices:
    """Return each sample's client, sorted by label, if each client's label shares are Dirichlet(concentration).

    When a label is exhausted, the client's shares of the other labels are renormalized.
    """
    counts = np.zeros((len(sample_counts), len(label_counts)), int)
    remaining_counts = label_counts.copy()
    for client_index in rng.permutation(len(sample_counts)):
        shares = np.zeros(len(label_counts))
        while missing_count := sample_counts[client_index] - counts[client_index].sum():
            is_available = remaining_counts > 0
            shares *= is_available
            # At a low concentration all shares but one underflow to 0. Renormalized, they are Dirichlet again.
            if not shares.any():
                shares[is_available] = rng.dirichlet(np.full(is_available.sum(), concentration))
            assigned_counts = np.minimum(allocate_counts(missing_count, shares / shares.max()), remaining_counts)
            counts[client_index] += assigned_counts
            remaining_counts -= assigned_counts
    return np.repeat(np.tile(np.arange(len(sample_counts)), len(label_counts)), counts.T.ravel())
