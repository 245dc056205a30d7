"""Each ablation switch against the paper's equations."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F

from facetasks.landmarks.settings import TcamSettings
from facetasks.landmarks.tcam import LOCAL_BRANCHES, SparseGlobalAttention, Tcam
from facetasks.search.space.space import load_space
from tests.fits import recipe_for, start

VALUES = {
    "branches": ["both", "local", "global", "neither"],
    "order": ["parallel", "local-first", "global-first"],
    "local": LOCAL_BRANCHES,
    "global_attention": ["standard", "paper"],
}
SWITCHES = [dict(zip(VALUES, values, strict=True)) for values in product(*VALUES.values())]
DISTINCT = {str(settings := TcamSettings(**switches).canonical()): settings for switches in SWITCHES}
BLOCKS = [settings for settings in DISTINCT.values() if settings.stages]


def block(**settings):
    torch.manual_seed(0)
    return Tcam(32, TcamSettings(identity_start=False, **settings))


def reach(module, side, row, column):
    """The pixels that can affect one output pixel."""
    x = torch.randn(1, 32, side, side, requires_grad=True)
    module(x)[0, :, row, column].square().sum().backward()
    return {tuple(pixel) for pixel in x.grad[0].abs().sum(0).nonzero().tolist()}


def square(rows, columns):
    return set(product(rows, columns))


def test_t_dla_is_equations_1_to_5():
    local, x = block().local, torch.randn(2, 32, 8, 8)
    linear, depthwise = local.qkv
    q, k, v = F.conv2d(linear(x), depthwise.weight, depthwise.bias, padding=1, groups=96).split(32, dim=1)
    hidden = local.hidden(q * k)
    torch.testing.assert_close(local(x), torch.tanh(local.last(hidden * hidden.sigmoid()) / 32**0.5) * v)


@pytest.mark.parametrize("channels", [32, 128])
def test_the_papers_t_sga_is_equations_7_to_11(channels):
    settings = load_space("paper-tcam").base.recipe.model.tcam.model_copy(update={"identity_start": False})
    tcam, x = Tcam(channels, settings), 3 * torch.randn(2, channels, 16, 16)
    output, features = tcam.far(x, x), tcam.global_stem(x)
    for row, column in product(range(2), repeat=2):
        blocks = features[:, :, row::2, column::2].flatten(2).mT  # Eq. 7: one place of all 64 tiles
        q, k, v = tcam.sparse_global.qkv(blocks).chunk(3, dim=2)  # Eq. 8
        expected = (q @ k.mT).softmax(dim=2) @ v + x[:, :, row::2, column::2].flatten(2).mT  # Eq. 9-11
        torch.testing.assert_close(output[:, :, row::2, column::2].flatten(2).mT, expected)


def test_the_standard_t_sga_is_torchs_multi_head_attention():
    ours, theirs = SparseGlobalAttention(64), torch.nn.MultiheadAttention(64, 2, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = ours.qkv.weight, ours.qkv.bias, ours.last
    x = torch.randn(1, 64, 16, 16)
    tokens = x[:, :, 1::2, 0::2].flatten(2).mT
    torch.testing.assert_close(ours(x)[:, :, 1::2, 0::2].flatten(2).mT, theirs(tokens, tokens, tokens)[0])


def test_the_papers_t_sga_leaves_its_start_as_the_identity():
    tcam, x = Tcam(32, TcamSettings(global_attention="paper")), torch.randn(2, 32, 8, 8)
    optimiser = torch.optim.SGD(tcam.parameters(), 0.1)
    for _ in range(2):
        optimiser.zero_grad()
        tcam(x).square().mean().backward()
        optimiser.step()
    assert all(part.abs().sum() > 0 for part in tcam.sparse_global.qkv.weight.grad.chunk(3))


@pytest.mark.parametrize(
    ("kind", "side", "pixels"),
    [
        ("combined", 16, square([8, 9, 10], [2, 3, 4])),
        ("convolution", 16, square([8, 9, 10], [2, 3, 4])),
        ("attention", 16, square(range(8, 16), range(8))),
        ("attention", 12, square(range(8, 12), range(8))),
    ],
)
def test_which_pixels_a_local_branch_sees(kind, side, pixels):
    assert reach(block(local=kind).local, side, 9, 3) == pixels


@pytest.mark.parametrize("kind", LOCAL_BRANCHES)
def test_only_the_convolutional_branch_weighs_every_image_alike(kind):
    local, (a, b) = block(local=kind).local, 3 * torch.randn(2, 1, 32, 8, 8)
    is_affine = torch.allclose(local(a) + local(b), 2 * local((a + b) / 2), atol=1e-4)
    assert is_affine == (kind == "convolution")


def test_the_attention_only_branch_has_no_convolution():
    tcam = block(local="attention")
    layers = [*tcam.local_stem.modules(), *tcam.local.modules()]
    assert not any(isinstance(layer, torch.nn.Conv2d) for layer in layers)


def test_only_t_sga_joins_distant_pixels():
    def without_se(tcam):  # SE averages the whole map, which hides what attention reaches
        tcam.local_stem = tcam.global_stem = torch.nn.Identity()
        return tcam

    assert reach(without_se(block(branches="local")), 32, 9, 5) == square(range(7, 12), range(3, 8))
    # The FFN's 3 x 3, at the same place in every 4 x 4 tile.
    lines = [line for line in range(32) if line % 4 != 3]
    assert reach(without_se(block(branches="global")), 32, 9, 5) == square(lines, lines)


@pytest.mark.parametrize("layout", ["parallel", "local-first", "global-first", "local", "global"])
def test_the_branches_are_joined_as_the_switches_say(layout):
    tcam = block(branches=layout) if layout in ("local", "global") else block(order=layout)
    x = torch.randn(2, 32, 16, 16)

    def normed(x):
        return F.layer_norm(x.movedim(1, -1), [32], eps=1e-6).movedim(-1, 1)

    def t_dla(x):
        return x + tcam.local(tcam.local_stem(normed(x)))

    def t_sga(x):
        return x + tcam.sparse_global(tcam.global_stem(normed(x)))

    joined = {
        "parallel": lambda: torch.cat([t_dla(x), t_sga(x)], dim=1),
        "local-first": lambda: t_sga(t_dla(x)),
        "global-first": lambda: t_dla(t_sga(x)),
        "local": lambda: t_dla(x),
        "global": lambda: t_sga(x),
    }[layout]()
    fused = tcam.fuse(joined)
    torch.testing.assert_close(tcam(x), fused + tcam.ffn_last(tcam.ffn(fused)))


@pytest.mark.parametrize("settings", BLOCKS, ids=lambda s: f"{s.branches}-{s.order}-{s.local}-{s.global_attention}")
def test_every_block_starts_as_the_identity_and_uses_all_its_parameters(settings):
    tcam, x = Tcam(32, settings), torch.randn(2, 32, 12, 12)
    output = tcam(x)
    torch.testing.assert_close(output, x)
    output.square().sum().backward()
    assert all(parameter.grad is not None for parameter in tcam.parameters())


def test_switches_are_folded_exactly_where_they_make_the_same_network():
    x, outputs = torch.randn(1, 32, 16, 16), {}
    for switches in SWITCHES:
        if switches["branches"] != "neither":
            output = block(**switches)(x).detach().numpy().tobytes()
            outputs.setdefault(output, set()).add(str(TcamSettings(**switches).canonical()))
    assert [len(spellings) for spellings in outputs.values()] == [1] * len(BLOCKS) == [1] * (9 * 2 + 3 + 2)


def test_neither_branch_is_plain_pipnet(landmark_store):
    neither = recipe_for("landmarks", 64, model__tcam__branches="neither", model__tcam__order="local-first")
    assert neither.canonical() == recipe_for("landmarks", 64, model__tcam__stages=[]).canonical()
    assert not list(start(landmark_store, model__tcam__branches="neither").network.tcam.parameters())
