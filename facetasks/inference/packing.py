"""A network made quicker for a CPU, still in fp32: batch norms folded, and weights laid out once for oneDNN."""

import copy
import logging
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from facetasks.models.torch_private import ConvolutionGeometry, PrepackedConvolution
from facetasks.network import Network

TOLERANCE = 1e-4  # of the largest output; rounding alone gives up to about 1e-5
SMALL_OUTPUT = 0.1  # a gaze may happen to be near zero, and its rounding is no smaller for that
log = logging.getLogger(__name__)


@torch.no_grad()
def packed(network: Network, batch_size: int, image_size: int) -> Network:
    """A copy for batches of about this size, or `network` itself if the copy does not give its output."""
    images = torch.rand(batch_size, 3, image_size, image_size, generator=torch.Generator().manual_seed(0))
    expected = network(images[:1])
    quick = copy.deepcopy(network, {id(weight): weight for weight in network.parameters()})  # sharing the weights
    try:
        for module in list(quick.modules()):
            _fold_norms(module)
            _pack(module)
        if (quick(images)[:1] - expected).abs().max() <= TOLERANCE * expected.abs().max().clamp(min=SMALL_OUTPUT):
            return quick
    except (AttributeError, RuntimeError, TypeError) as error:  # such as a torch built without oneDNN
        log.debug("The network cannot be packed: %s", error)
    return network


def _fold_norms(parent: nn.Module) -> None:
    """A batch norm that is declared just after a convolution nearly always follows it; `packed` checks."""
    for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
        if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and conv.out_channels == norm.num_features:
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight,
                conv.bias,
                norm.running_mean,  # type: ignore[arg-type]
                norm.running_var,  # type: ignore[arg-type]
                norm.eps,
                norm.weight,
                norm.bias,
            )
            setattr(parent, name, nn.Identity())


def _pack(layer: nn.Module) -> None:
    """Only `forward` changes, so the layer's hooks and attributes stay. A subclass may compute something else."""
    if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
        geometry = ConvolutionGeometry(layer.padding, layer.stride, layer.dilation, layer.groups)
        layer.forward = PrepackedConvolution(layer.weight, layer.bias, geometry)  # type: ignore[method-assign, assignment]
    elif type(layer) is nn.Linear:
        layer.forward = _Linear(layer.weight, layer.bias)  # type: ignore[method-assign, assignment]


class _Linear(PrepackedConvolution):
    """As a 1x1 convolution over one row of pixels: torch's own matrix product is up to three times slower."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__(weight[..., None, None], bias, ConvolutionGeometry())

    def __call__(self, tokens: Tensor) -> Tensor:
        row = tokens.reshape(1, 1, -1, tokens.shape[-1]).permute(0, 3, 1, 2)
        return super().__call__(row).permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], -1)
