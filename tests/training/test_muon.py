import pytest
import torch

from facetasks.training.muon import ITERATIONS, MOMENTUM, Muon, orthogonal
from tests.fits import start


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_orthogonal_keeps_the_directions_and_evens_their_sizes(shape, scale):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * scale
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    sizes = left.mT @ orthogonal(matrices) @ right.mT
    diagonal = sizes.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(sizes, diagonal.diag_embed(), atol=1e-3, rtol=0)
    assert diagonal.min() > 0.6 and diagonal.max() < 1.25


@pytest.mark.parametrize("rank", [1, 8, 64])
def test_rounding_in_bf16_does_not_blow_up(rank):
    torch.manual_seed(0)
    matrices = torch.randn(4, 64, rank) @ torch.randn(4, rank, 576)
    assert 0.6 < torch.linalg.svdvals(orthogonal(matrices.bfloat16()).float()).max() < 1.25


def test_a_zero_gradient_moves_nothing():
    assert not orthogonal(torch.zeros(1, 4, 9)).any()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_convolutions_move_as_torchs_own_muon_moves_their_matrices(layout):
    torch.manual_seed(0)
    kernels = [torch.randn(8, 6, 3, 3).contiguous(memory_format=layout) for _ in range(2)]
    matrices = [kernel.flatten(1).clone() for kernel in kernels]
    ours = Muon([{"params": kernels, "lr": 0.1}], weight_decay=0.1, dtype=torch.float32)
    theirs = torch.optim.Muon(
        matrices, lr=0.1, weight_decay=0.1, momentum=MOMENTUM, ns_steps=ITERATIONS, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(3):
        for kernel, matrix in zip(kernels, matrices, strict=True):
            kernel.grad = torch.randn_like(kernel)
            matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    for kernel, matrix in zip(kernels, matrices, strict=True):
        torch.testing.assert_close(kernel.flatten(1), matrix, atol=5e-3, rtol=0)  # theirs works in bf16


@pytest.mark.parametrize("name", ["res-swin-ge", "swint-ge"])
def test_every_weight_has_one_optimiser_and_muon_only_the_backbones_inner_matrices(gaze_store, name):
    training = start(gaze_store, model__name=name, train__optimiser="muon")
    next(training.steps())
    muon, adamw = training.step.optimisers
    for key, weight in training.network.named_parameters():
        assert (weight in muon.state) != (weight in adamw.state)
        if weight in muon.state:
            assert key.startswith("backbone.") and weight.ndim > 1 and weight.shape[1] != 3
    assert muon.state
