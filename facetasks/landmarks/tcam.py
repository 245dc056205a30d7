"""TCAM: local and sparse global attention side by side. Equation numbers are the paper's."""

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d, SqueezeExcite
from torch import Tensor, nn

HEAD_WIDTH = 32
TILES = 8
FFN_RATIO = 4
SE_RATIO = 0.25


def depthwise(channels: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=1, groups=channels)


def branch_stem(channels: int) -> nn.Module:
    return nn.Sequential(depthwise(channels), SqueezeExcite(channels, SE_RATIO))


class LocalAttention(nn.Module):
    """T-DLA (Eq. 1-5), without its residual."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.Conv2d(channels, 3 * channels, 1), depthwise(3 * channels))
        self.hidden = nn.Conv2d(channels, channels, 1)
        self.last = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, dim=1)
        return torch.tanh(self.last(F.silu(self.hidden(q * k))) * HEAD_WIDTH**-0.5) * v


class SparseGlobalAttention(nn.Module):
    """T-SGA (Eq. 7-10), without its residual: the pixels at one place in every tile attend to each other.

    A side that 8 does not divide gets the smallest tiles that cover it in at most 8; padding is masked.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = max(1, channels // HEAD_WIDTH)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.last = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        count, channels, side, _ = x.shape
        tile = -(-side // TILES)
        tiles = -(-side // tile)
        padding = tiles * tile - side

        def sequences(pixels: Tensor) -> Tensor:  # (n, side, side, c) to (n * tile^2, tiles^2, c)
            if padding:
                pixels = F.pad(pixels, (0, 0, 0, padding, 0, padding))
            cut = pixels.reshape(count, tiles, tile, tiles, tile, -1)
            return cut.permute(0, 2, 4, 1, 3, 5).reshape(count * tile**2, tiles**2, -1)

        real = sequences(x.new_ones(count, side, side, 1))[:, None, None, :, 0] > 0 if padding else None
        qkv = self.qkv(sequences(x.permute(0, 2, 3, 1)))
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = self.last(F.scaled_dot_product_attention(q, k, v, real).transpose(1, 2).flatten(2))
        pixels = mixed.view(count, tile, tile, tiles, tiles, channels).permute(0, 3, 1, 4, 2, 5)
        return pixels.reshape(count, side + padding, side + padding, channels)[:, :side, :side].permute(0, 3, 1, 2)


class Tcam(nn.Module):
    def __init__(self, channels: int, identity_start: bool) -> None:
        super().__init__()
        wide = FFN_RATIO * channels
        self.norm = LayerNorm2d(channels)
        self.local_stem, self.local = branch_stem(channels), LocalAttention(channels)
        self.global_stem, self.sparse_global = branch_stem(channels), SparseGlobalAttention(channels)
        self.fuse = nn.Conv2d(2 * channels, channels, 1)
        self.ffn = nn.Sequential(LayerNorm2d(channels), nn.Conv2d(channels, wide, 1), nn.GELU(), depthwise(wide))
        self.ffn_last = nn.Conv2d(wide, channels, 1)
        if identity_start:
            self._start_as_identity(channels)

    @torch.no_grad()
    def _start_as_identity(self, channels: int) -> None:
        """So that the pretrained stages behind this block first see what they were trained on."""
        for layer in (self.local.last, self.sparse_global.last, self.ffn_last, self.fuse):
            for parameter in layer.parameters():
                parameter.zero_()
        self.fuse.weight[:, :, 0, 0] = torch.eye(channels).repeat(1, 2) / 2

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        near = x + self.local(self.local_stem(normed))  # Eq. 6
        far = x + self.sparse_global(self.global_stem(normed))  # Eq. 11
        fused = self.fuse(torch.cat([near, far], dim=1))  # Eq. 12
        return fused + self.ffn_last(self.ffn(fused))  # Eq. 13
