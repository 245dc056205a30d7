"""timm's Swin blocks, with the shifted windows of the Swin paper on a map that the window does not divide."""

import torch.nn.functional as F
from timm.models.swin_transformer import SwinTransformerBlock
from torch import Tensor, nn

from facetasks.gaze.settings import padding_order_matters


class PaddedFirstBlock(SwinTransformerBlock):
    """timm rolls the map and then pads it, but its mask is for a map that was padded first. So its windows join
    opposite edges and part neighbours. Given a map that is already padded, it is right."""

    def _attn(self, x: Tensor) -> Tensor:  # private to timm; a test compares the block with torchvision's
        side = x.shape[1]
        padding = -side % self.window_size[0]
        return super()._attn(F.pad(x, (0, 0, 0, padding, 0, padding)))[:, :side, :side]


def pad_before_shifting(network: nn.Module, wanted: bool = True) -> None:
    for block in network.modules():
        if not (isinstance(block, SwinTransformerBlock) and any(block.shift_size)):
            continue
        if padding_order_matters(block.input_resolution[0], block.window_size[0]):  # type: ignore[index]
            block.__class__ = PaddedFirstBlock if wanted else SwinTransformerBlock
