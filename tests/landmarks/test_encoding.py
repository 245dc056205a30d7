import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facetasks.landmarks.encoding import decode, encode, nearest_points, vote_weights


@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 10))
def test_decoding_returns_the_encoded_points_even_outside_the_box(seed, grid, neighbours):
    generator = torch.Generator().manual_seed(seed)
    nearest = nearest_points(torch.rand(29, 2, generator=generator), neighbours)
    points = torch.rand(3, 29, 2, generator=generator) * 1.6 - 0.3
    cells, offsets = encode(points, nearest, grid)
    assert cells.min() >= 0 and cells.max() < grid**2
    torch.testing.assert_close(decode(cells, offsets, vote_weights(nearest), grid), points)


def test_votes_are_repeated_to_the_longest_list():
    # Point 1 gets three votes, point 0 two, point 2 one and point 3 none.
    nearest = torch.tensor([[0, 1], [1, 0], [2, 1], [3, 1], [4, 0], [5, 2]])
    weights = vote_weights(nearest).view(6, 6, 2) * 4
    assert weights[1].tolist() == [[0, 1], [1, 0], [0, 1], [0, 1], [0, 0], [0, 0]]
    assert weights[0].tolist() == [[1, 0], [0, 2], [0, 0], [0, 0], [0, 1], [0, 0]]
    assert weights[2, 5, 1] == 3
    assert weights[3, 3, 0] == 4


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (98, [1, 2, 33, 3, 60, 41, 4, 34, 61, 67]),
        (68, [17, 1, 36, 18, 41, 37, 2, 19, 40, 38]),
        (29, [8, 5, 4, 12, 16, 13, 10, 2, 18, 3]),
    ],
)
def test_neighbours_on_the_published_mean_faces(real_data, count, expected):
    face = torch.tensor(np.loadtxt(real_data / f"mean-faces/{count}.txt").reshape(-1, 2))
    assert nearest_points(face, 10)[0].tolist() == [0, *expected]
