import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facetasks.config import AugmentSettings
from facetasks.data.augment import augmented_view, plain_view, random_draws

GEOMETRY = AugmentSettings(mirror=0.5, shift=0.12, turn=30, zoom=0.15)


def draws(count, seed=0):
    return random_draws(count, torch.Generator().manual_seed(seed))


def crops_with_spots(points, size, side):
    """A soft spot at each point of the box, which spans -1 to 1."""
    position = (np.arange(side) + 0.5 - side / 2) * 2 / size
    distance = (position - points[:, 0, None, None]) ** 2 + (position[:, None] - points[:, 1, None, None]) ** 2
    return torch.tensor(255 * np.exp(-distance / 0.01)).round().byte()[..., None].expand(-1, -1, -1, 3).contiguous()


def centres(images):
    position = (torch.arange(images.shape[-1]) * 2 + 1) / images.shape[-1] - 1
    weight = images[:, 0] / images[:, 0].sum((1, 2), keepdim=True)
    return torch.stack([(weight * position).sum((1, 2)), (weight * position[:, None]).sum((1, 2))], dim=1)


@given(st.integers(0, 10**6), st.sampled_from([(64, 96, 64), (128, 192, 64), (64, 64, 64), (48, 72, 64)]))
def test_images_and_points_move_together(seed, sizes):
    size, side, wanted = sizes
    points = np.random.default_rng(seed).uniform(-0.3, 0.3, (8, 2))
    images, warp = augmented_view(crops_with_spots(points, size, side), size / side, wanted, GEOMETRY, draws(8, seed))
    moved = warp.move(torch.tensor(points).float()[:, None])[:, 0]
    assert (centres(images) - moved).abs().max() * wanted / 2 < 0.1  # pixels


def test_each_image_gets_its_own_warp():
    _, warp = augmented_view(torch.zeros(200, 8, 8, 3, dtype=torch.uint8), 1, 8, GEOMETRY, draws(200))
    assert 70 < warp.mirrored.sum() < 130
    assert len(warp.rotation[:, 1, 1].unique()) > 70
    assert 0.2 < warp.shift.abs().max() <= 0.24


def test_the_plain_view_is_the_box_itself():
    crops = torch.randint(256, (2, 48, 48, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    box = crops[:, 8:40, 8:40].permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(plain_view(crops, 32 / 48, 32), box, atol=1e-4, rtol=0)


def test_shrinking_averages_instead_of_skipping_pixels():
    stripes = (torch.arange(96) % 3 == 0).byte().mul(255).expand(1, 96, 96)[..., None].expand(-1, -1, -1, 3)
    assert plain_view(stripes.contiguous(), 1, 32)[..., 1:-1].sub(1 / 3).abs().max() < 0.02


@pytest.mark.parametrize("look", ["colour", "occlude", "blur", "grey"])
def test_a_look_changes_some_images_and_keeps_the_range(look):
    crops = torch.randint(256, (64, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    images, _ = augmented_view(crops, 1, 64, AugmentSettings(mirror=0, **{look: 0.5}), draws(64))
    changed = (images - plain_view(crops, 1, 64)).abs().amax((1, 2, 3)) > 0.01
    assert changed.sum() == 64 if look == "colour" else 15 < changed.sum() < 45
    assert images.min() >= 0 and images.max() <= 1 + 1e-5
