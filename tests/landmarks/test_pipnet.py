from itertools import combinations

import pytest
import torch

from facetasks.data.augment import augmented_view, random_draws
from facetasks.landmarks import encoding
from facetasks.landmarks.settings import TcamSettings
from facetasks.landmarks.tcam import SparseGlobalAttention, Tcam
from tests.fits import start


def perfect_output(network, points):
    cells, offsets = encoding.encode(points, network.nearest, network.grid)
    at_cell = torch.cat([torch.ones(*cells.shape, 1), offsets.flatten(2)], dim=2)
    return (cells[:, None] == torch.arange(network.grid**2)[:, None])[..., None] * at_cell[:, None]


@pytest.mark.parametrize("stages", [list(s) for size in range(5) for s in combinations([1, 2, 3, 4], size)], ids=str)
def test_tcam_follows_exactly_the_chosen_stages(landmark_store, stages):
    training = start(landmark_store, model__tcam__stages=stages)
    assert [n for n, block in enumerate(training.network.tcam, 1) if isinstance(block, Tcam)] == stages
    assert next(training.steps()).isfinite()
    assert all(parameter in training.step.optimisers[0].state for parameter in training.network.parameters())


def test_full_size_with_four_blocks_takes_a_step(landmark_store):
    training = start(landmark_store, model__size="full", model__image_size=256, train__batch_size=2)
    assert next(training.steps()).isfinite()
    assert training.network(torch.rand(1, 3, 256, 256)).shape == (1, 8 * 8, 68, 1 + 2 + 2 * 10)


def test_the_loss_weighs_its_terms_as_pipnet_does(landmark_store):
    training = start(landmark_store, model__image_size=256)
    network, points = training.network, training.targets[training.fold.train[:4]]
    output = perfect_output(network, points)
    assert network.loss(output, points) == 0
    torch.testing.assert_close(network.decode(output), points)
    for channels, expected in ((slice(0, 1), 10 * 0.25), (slice(1, 2), 0.5), (slice(3, None, 2), 0.5)):
        wrong = output.clone()
        wrong[..., channels] += 0.5  # every score, every own x, every neighbour's x
        assert network.loss(wrong, points) == pytest.approx(expected)


def test_augmented_points_stay_on_the_drawn_face(landmark_store):
    training = start(landmark_store, augment__occlude=0, augment__blur=0, augment__grey=0, augment__zoom=0.1)
    rows = training.fold.train[:32]
    crops, draws = torch.tensor(landmark_store.images(rows)), random_draws(32, torch.Generator().manual_seed(0))
    images, warp = augmented_view(crops, training.loader.box_share, 128, training.recipe.augment, draws)
    points = training.network.move_targets(training.targets[rows], warp)

    def brightness(shift):
        grid = (points[:, None, 17:] + torch.tensor(shift) / 128) * 2 - 1
        return torch.nn.functional.grid_sample(images, grid, align_corners=False).mean()

    # The face is drawn in white lines, so a pixel to any side is darker.
    assert brightness([0, 0]) > max(0.6, *map(brightness, ([1, 0], [-1, 0], [0, 1], [0, -1])))
    assert warp.mirrored.any() and (points[:, 36, 0] < points[:, 45, 0]).all()


def test_a_block_starts_as_the_identity_unless_told_not_to():
    x = torch.randn(2, 32, 8, 8)
    torch.testing.assert_close(Tcam(32, TcamSettings())(x), x)
    assert not torch.allclose(Tcam(32, TcamSettings(identity_start=False))(x), x, atol=0.1)


@pytest.mark.parametrize(("side", "tile"), [(16, 2), (32, 4), (8, 1), (4, 1), (12, 2), (9, 2)])
def test_sparse_attention_joins_the_pixels_at_one_place_of_every_tile(side, tile):
    torch.manual_seed(0)
    x = torch.randn(1, 64, side, side, requires_grad=True)
    SparseGlobalAttention(64)(x)[0, :, 3, 2].sum().backward()
    index = torch.arange(side)
    same_place = (index[:, None] % tile == 3 % tile) & (index % tile == 2 % tile)
    assert torch.equal(x.grad[0].abs().sum(0) > 0, same_place)


def test_padding_takes_no_part_in_attention():
    flat = torch.randn(1, 32, 1, 1).expand(1, 32, 9, 9)
    attention = SparseGlobalAttention(32)
    torch.testing.assert_close(attention(flat)[..., :8, :8], attention(flat[..., :8, :8]))
