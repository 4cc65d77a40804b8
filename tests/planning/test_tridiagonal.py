import numpy as np
import pytest

from eafl_des.planning.tridiagonal import solve_bordered_system


@pytest.mark.parametrize("block_count", [1, 2, 3, 4, 5, 6, 7, 20])
def test_bordered_system_matches_a_dense_solve(block_count):
    rng, size, border_size = np.random.default_rng(block_count), 3, 2
    blocks = rng.normal(size=(2, block_count, size + border_size, size + border_size + 1))
    blocks[..., :-1] += blocks[..., :-1].mT.copy()
    coupling = rng.normal(size=(size, size))
    unknown_count = block_count * size + border_size
    for draw_blocks, solution in zip(blocks, solve_bordered_system(blocks, coupling)):
        matrix, right_side = np.zeros((unknown_count, unknown_count)), np.zeros(unknown_count)
        indices = [np.r_[index * size : (index + 1) * size, -border_size:0] for index in range(block_count)]
        for block, rows in zip(draw_blocks, indices):
            matrix[np.ix_(rows, rows)] += block[:, :-1]
            right_side[rows] += block[:, -1]
        for rows, columns in zip(indices[1:], indices):
            matrix[np.ix_(rows[:size], columns[:size])] = coupling
            matrix[np.ix_(columns[:size], rows[:size])] = coupling.T
        assert solution == pytest.approx(np.linalg.solve(matrix, right_side)[np.array(indices)], rel=1e-8)
