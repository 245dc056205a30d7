"""TCAM: local and sparse global attention side by side. Equation numbers are the paper's."""

from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d, SqueezeExcite
from torch import Tensor, nn

from facetasks.landmarks.settings import TcamSettings

HEAD_WIDTH = 32
TILES = 8
WINDOW = 8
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


class LocalConvolution(nn.Module):
    """T-DLA with shared weights alone (Fig. 3a-i): its v, with no q or k to weigh it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.v = nn.Sequential(nn.Conv2d(channels, channels, 1), depthwise(channels))
        self.last = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.v(x))


class TiledAttention(nn.Module, ABC):
    """Attention among some of the pixels of a map that is cut into tiles. Padding is masked.

    A `standard` one has several heads, scaled products and an output projection. The other is softmax(q k^T) v.
    """

    axes: tuple[int, ...]  # orders (n, tile row, row in it, tile column, column in it, c) as sequence, then token

    def __init__(self, channels: int, standard: bool = True) -> None:
        super().__init__()
        most_heads = max(1, channels // HEAD_WIDTH) if standard else 1
        self.heads = max(heads for heads in range(1, most_heads + 1) if channels % heads == 0)
        self.scale = None if standard else 1.0
        self.qkv = nn.Linear(channels, 3 * channels)
        self.last = nn.Linear(channels, channels) if standard else nn.Identity()
        self.axes_back = tuple(map(self.axes.index, range(len(self.axes))))

    @abstractmethod
    def tile_side(self, side: int) -> int: ...

    def forward(self, x: Tensor) -> Tensor:
        count, channels, side, _ = x.shape
        tile = self.tile_side(side)
        tiles = -(-side // tile)
        padding = tiles * tile - side
        cut = (count, tiles, tile, tiles, tile, -1)
        ordered = [cut[axis] for axis in self.axes]

        def sequences(pixels: Tensor) -> Tensor:  # (n, side, side, c) to (sequences, tokens, c)
            if padding:
                pixels = F.pad(pixels, (0, 0, 0, padding, 0, padding))
            return pixels.reshape(cut).permute(self.axes).flatten(3, 4).flatten(0, 2)

        real = sequences(x.new_ones(count, side, side, 1))[:, None, None, :, 0] > 0 if padding else None
        qkv = self.qkv(sequences(x.permute(0, 2, 3, 1)))
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = self.last(F.scaled_dot_product_attention(q, k, v, real, scale=self.scale).transpose(1, 2).flatten(2))
        pixels = mixed.view(ordered).permute(self.axes_back)
        return pixels.reshape(count, side + padding, side + padding, channels)[:, :side, :side].permute(0, 3, 1, 2)


class SparseGlobalAttention(TiledAttention):
    """T-SGA (Eq. 7-11), without its residual: the pixels at one place in every tile attend to each other.

    A side that 8 does not divide gets the smallest tiles that cover it in at most 8.
    """

    axes = (0, 2, 4, 1, 3, 5)

    def tile_side(self, side: int) -> int:
        return -(-side // TILES)


class WindowAttention(TiledAttention):
    """The local branch as a conventional transformer (Fig. 3a-ii): the pixels of one window attend to each other."""

    axes = (0, 1, 3, 2, 4, 5)

    def tile_side(self, side: int) -> int:
        return min(side, WINDOW)


LOCAL_BRANCHES = {"combined": LocalAttention, "convolution": LocalConvolution, "attention": WindowAttention}


class Tcam(nn.Module):
    """One TCAM block: local and global attention over a backbone stage's map, then a feed-forward layer."""

    def __init__(self, channels: int, settings: TcamSettings) -> None:
        super().__init__()
        wide = FFN_RATIO * channels
        self.layout = settings.order if settings.branches == "both" else settings.branches
        self.norm = LayerNorm2d(channels)
        if self.layout != "global":
            self.local_stem = nn.Identity() if settings.local == "attention" else branch_stem(channels)
            self.local = LOCAL_BRANCHES[settings.local](channels)
        if self.layout != "local":
            self.global_stem = branch_stem(channels)
            self.sparse_global = SparseGlobalAttention(channels, settings.global_attention == "standard")
        if self.layout in ("local-first", "global-first"):
            self.second_norm = LayerNorm2d(channels)
        self.fuse = nn.Conv2d(channels * (2 if self.layout == "parallel" else 1), channels, 1)
        self.ffn = nn.Sequential(LayerNorm2d(channels), nn.Conv2d(channels, wide, 1), nn.GELU(), depthwise(wide))
        self.ffn_last = nn.Conv2d(wide, channels, 1)
        if settings.identity_start:
            self._start_as_identity(channels)

    @torch.no_grad()
    def _start_as_identity(self, channels: int) -> None:
        """So that the pretrained stages behind this block first see what they were trained on."""
        for name, parameter in self.named_parameters():
            if name.startswith(("local.last.", "sparse_global.last.", "ffn_last.", "fuse.")):
                parameter.zero_()
            elif name.startswith("sparse_global.qkv.") and isinstance(self.sparse_global.last, nn.Identity):
                parameter[2 * channels :].zero_()  # the values, since there is no projection to zero
        inputs = self.fuse.in_channels // channels
        self.fuse.weight[:, :, 0, 0] = torch.eye(channels).repeat(1, inputs) / inputs

    def near(self, x: Tensor, normed: Tensor) -> Tensor:
        return x + self.local(self.local_stem(normed))  # Eq. 6

    def far(self, x: Tensor, normed: Tensor) -> Tensor:
        return x + self.sparse_global(self.global_stem(normed))  # Eq. 11

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        if self.layout == "parallel":
            x = torch.cat([self.near(x, normed), self.far(x, normed)], dim=1)
        elif self.layout == "local-first":
            x = self.near(x, normed)
            x = self.far(x, self.second_norm(x))
        elif self.layout == "global-first":
            x = self.far(x, normed)
            x = self.near(x, self.second_norm(x))
        else:
            x = self.near(x, normed) if self.layout == "local" else self.far(x, normed)
        fused = self.fuse(x)  # Eq. 12
        return fused + self.ffn_last(self.ffn(fused))  # Eq. 13
