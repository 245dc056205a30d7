import pytest
import torch

from facetasks.errors import UserError
from facetasks.search.space.space import load_space
from tests.fits import QUICK, start


def test_decoding_is_the_weighted_mean_of_the_cells_estimates(landmark_store):
    network = start(landmark_store, **QUICK).network
    assert network.grid == 4
    output = torch.zeros(1, 16, 68, 3)
    output[0, [1, 11], :, 0] = 50  # row 0, column 1; and row 2, column 3
    output[0, 1, :, 1:] = torch.tensor([0.5, -0.25])
    expected = (torch.tensor([1.5 + 0.5, 0.5 - 0.25]) + torch.tensor([3.5, 2.5])) / 2 / 4
    torch.testing.assert_close(network.decode(output), expected.expand(1, 68, 2))


def test_an_exact_answer_has_a_finite_gradient_and_a_smaller_loss_than_a_shifted_one(landmark_store):
    network = start(landmark_store, **QUICK).network
    output = torch.randn(2, 16, 68, 3, requires_grad=True)
    points = network.decode(output).detach()
    exact = network.loss(output, points)
    assert torch.autograd.grad(exact, output)[0].isfinite().all()
    shifted = output + torch.tensor([0, 0.3, 0.4])  # half a cell
    assert (network.loss(shifted, points) - exact).item() == pytest.approx(8 * 0.5 / 4, rel=1e-4)


@pytest.mark.parametrize(("name", "outputs"), [("pipnet", 23), ("integral", 3)])
def test_stride_16_leaves_out_the_last_stage(landmark_store, name, outputs):
    training = start(landmark_store, model__size="full", model__name=name, model__stride=16, train__batch_size=2)
    assert training.network(torch.rand(2, 3, 64, 64)).shape == (2, 4 * 4, 68, outputs)
    assert next(training.steps()).isfinite()
    assert all(weight in training.step.optimisers[0].state for weight in training.network.parameters())


def test_stride_16_is_refused_for_other_backbones(landmark_store):
    with pytest.raises(UserError, match="needs a ResNet"):
        start(landmark_store, model__size="full", model__backbone="mobilenetv3_small_050", model__stride=16)


def test_settings_that_do_not_apply_make_no_new_configuration():
    def id_of(*overrides):
        return load_space("landmarks", overrides).base.id

    assert id_of("model.stride=16") == id_of("model.stride=16", "model.tcam.stages=[1,2,3]")
    assert id_of("model.name=integral") == id_of("model.name=integral", "model.neighbours=3", "train.offset_loss=l2")
    assert len({id_of(), id_of("model.stride=16"), id_of("train.optimiser=muon"), id_of("model.name=integral")}) == 4
