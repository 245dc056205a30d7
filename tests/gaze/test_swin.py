"""The Swin blocks against torchvision's, and what that means for ids."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import DropPath
from timm.models.swin_transformer import SwinTransformerBlock
from torchvision.models import swin_transformer as reference

from facetasks.catalog import TASKS
from facetasks.gaze.settings import padding_order_matters
from facetasks.gaze.swin import pad_before_shifting
from facetasks.search.space.space import load_space
from tests.fits import recipe_for


def network(image_size, **settings):
    recipe = recipe_for("gaze", image_size, **settings)
    return TASKS["gaze"].network(recipe, None, None).eval(), recipe


def agrees_with_torchvision(block):
    """Both get the block's own window and shift: as in Swin's first code, a window is no larger than its map."""
    theirs = reference.SwinTransformerBlock(block.dim, block.attn.num_heads, [*block.window_size], [*block.shift_size])
    for parameter in block.attn.parameters():
        torch.nn.init.normal_(parameter, std=block.dim**-0.5)
    weights = {name.replace("fc1", "0").replace("fc2", "3"): value for name, value in block.state_dict().items()}
    assert theirs.load_state_dict(weights, strict=False).missing_keys == ["attn.relative_position_index"]
    maps = torch.randn(2, *block.input_resolution, block.dim)
    with torch.no_grad():
        return torch.allclose(block(maps), theirs.eval()(maps), atol=1e-4)


@pytest.mark.parametrize("window", range(1, 8))
@pytest.mark.parametrize(("name", "size", "image_size"), [("res-swin-ge", "full", 224), ("swint-ge", "debug", 56)])
def test_every_block_is_torchvisions(name, size, image_size, window):
    model, recipe = network(image_size, model__name=name, model__size=size, model__window_size=window)
    blocks = [module for module in model.modules() if isinstance(module, SwinTransformerBlock)]
    assert (blocks[1].window_size[0], blocks[1].shift_size[0]) == (
        window,
        window // 2 * (window < recipe.model.swin_map),
    )
    assert all(map(agrees_with_torchvision, blocks))
    model.undo_corrections()
    assert all(map(agrees_with_torchvision, blocks)) == (not recipe.corrections())


@given(st.integers(1, 15), st.integers(1, 8))
def test_timms_own_block_is_wrong_exactly_where_we_replace_it(side, window):
    torch.manual_seed(0)
    block = SwinTransformerBlock(8, (side, side), 2, window_size=window, shift_size=window // 2)
    assert agrees_with_torchvision(block) != padding_order_matters(side, window)
    pad_before_shifting(block)
    assert agrees_with_torchvision(block)


def test_the_ablations_swin_stages_drop_the_same_paths():
    rates = {}
    for configuration in load_space("paper-gaze-ablation", ["model.pretrained=false"]).grid(3):
        model = TASKS["gaze"].network(configuration.recipe, None, None)
        rates[configuration.params["model.name"]] = [m.drop_prob for m in model.modules() if isinstance(m, DropPath)]
    assert rates["res-swin-ge"] == rates["swint-ge"] and rates["resnet18-pure"] == []
    assert rates["res-swin-ge"][::2] == pytest.approx([0.1 * block / 11 for block in range(1, 12)])
