"""Symmetric linear systems that are block tridiagonal except for a dense border."""

import numpy as np

from eafl_des.model.arrays import Array


def solve_bordered_system(blocks: Array, coupling: Array) -> Array:
    """Solve a batch of systems in time linear in the number of blocks.

    Args:
        blocks: shape (draws, blocks, n, n + 1). Each matrix has its block's own unknowns first, then the border's
            unknowns, then the right-hand side. The entries within the border are summed over the blocks.
        coupling: the square matrix between the own rows of each block and the own columns of the preceding block.

    Returns:
        Shape (draws, blocks, n): each block's own unknowns, followed by the border's.

    Raises:
        LinAlgError: if a matrix is singular.
    """
    block_count, size = blocks.shape[1], len(coupling)
    if block_count == 1:
        return np.linalg.solve(blocks[..., :-1], blocks[..., -1:])[..., 0]
    diagonal, right_sides = blocks[..., :size, :size], blocks[..., :size, size:]
    responses = _solve_tridiagonal(diagonal, np.broadcast_to(coupling, diagonal[:, 1:].shape), right_sides)
    schur_complement = (blocks[..., size:, size:] - right_sides[..., :-1].mT @ responses).sum(1, keepdims=True)
    border = np.linalg.solve(schur_complement[..., :-1], schur_complement[..., -1:])
    own_unknowns = responses[..., -1:] - responses[..., :-1] @ border
    return np.concatenate([own_unknowns, border.repeat(block_count, 1)], -2)[..., 0]


def _solve_tridiagonal(diagonal: Array, subdiagonal: Array, right_sides: Array) -> Array:
    """Solve by cyclic reduction: eliminate the odd blocks in one batched call, and recurse on the even blocks."""
    block_count, size = diagonal.shape[1:3]
    if block_count == 1:
        return np.linalg.solve(diagonal, right_sides)
    odd_count, inner_count = block_count // 2, (block_count - 1) // 2  # an inner odd block has a next block
    to_previous, from_next = subdiagonal[:, ::2], subdiagonal[:, 1::2]
    to_next = np.zeros(to_previous.shape)
    to_next[:, :inner_count] = from_next.mT
    eliminated = np.linalg.solve(diagonal[:, 1::2], np.concatenate([to_previous, to_next, right_sides[:, 1::2]], -1))
    previous_update, next_update = to_previous.mT @ eliminated, from_next @ eliminated[:, :inner_count]
    previous_columns, next_columns, right_columns = slice(size), slice(size, 2 * size), slice(2 * size, None)
    even_diagonal, even_right_sides = diagonal[:, ::2].copy(), right_sides[:, ::2].copy()
    even_diagonal[:, :odd_count] -= previous_update[..., previous_columns]
    even_diagonal[:, 1:] -= next_update[..., next_columns]
    even_right_sides[:, :odd_count] -= previous_update[..., right_columns]
    even_right_sides[:, 1:] -= next_update[..., right_columns]
    solution = np.empty(right_sides.shape)
    solution[:, ::2] = even = _solve_tridiagonal(even_diagonal, -next_update[..., previous_columns], even_right_sides)
    solution[:, 1::2] = eliminated[..., right_columns] - eliminated[..., previous_columns] @ even[:, :odd_count]
    solution[:, 1:-1:2] -= eliminated[:, :inner_count, :, next_columns] @ even[:, 1:]
    return solution
