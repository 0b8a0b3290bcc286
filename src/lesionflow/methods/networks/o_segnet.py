"""O-SegNet, the segmenter of `fuzzy-rsnet`: guided attention around a pooling pyramid.

Adaptive pooling, interpolation and fused attention have gradients that CUDA sums in no fixed
order, so all three are written as matrix products.
"""

import itertools

import torch
from torch import nn
from torch.nn import functional

PYRAMID = range(1, 9)
"""Cells along a side, at each of the eight levels."""

STRIDE = 16
"""Pixels along a side of the encoder's coarsest cell."""


def _activated(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    # Unlike batch norm, this is the same in training and prediction, and for a batch of one.
    return nn.Sequential(layer, nn.GroupNorm(2, layer.out_channels), nn.ReLU(inplace=True))


def _convolution(before: int, after: int) -> nn.Sequential:
    return _activated(nn.Conv2d(before, after, 3, padding=1, bias=False))


def _doubling(before: int, after: int) -> nn.Sequential:
    return _activated(nn.ConvTranspose2d(before, after, 2, stride=2, bias=False))


def cell_means(rows: int, columns: int, cells: int) -> torch.Tensor:
    """The matrix that takes a flattened map to its adaptive average over `cells` by `cells`."""

    def along(length: int) -> torch.Tensor:
        cell, place = torch.arange(cells)[:, None], torch.arange(length)
        inside = (place >= cell * length // cells) & (place * cells < (cell + 1) * length)
        return inside / inside.sum(1, keepdim=True)

    return torch.kron(along(rows), along(columns))


class GuidedAttention(nn.Module):
    """Self-attention over two groups of features: the current ones, and earlier ones that guide.

    Keys and values are means over `pool` by `pool` pixels, which divides the cost by its square.
    """

    def __init__(self, channels: int, guides: int, pool: int) -> None:
        super().__init__()
        self.pool = pool
        self.merge = _activated(nn.Conv2d(channels + guides, channels, 1, bias=False))
        self.query = nn.Linear(channels, channels // 2)
        self.key = nn.Linear(channels, channels // 2, bias=False)
        self.value = nn.Linear(channels, channels)
        # Attention starts faint, so that local evidence is learned first.
        self.gain = nn.Parameter(torch.tensor(0.1))

    def forward(self, features: torch.Tensor, guide: torch.Tensor) -> torch.Tensor:
        merged = self.merge(torch.cat([features, guide], 1))
        context = functional.avg_pool2d(merged, self.pool).flatten(2).mT
        keys = self.key(context) * self.key.out_features**-0.5
        weights = (self.query(merged.flatten(2).mT) @ keys.mT).softmax(-1)
        attended = weights @ (self.gain * self.value(context))
        result: torch.Tensor = merged + attended.mT.unflatten(2, merged.shape[2:])
        return result


class PyramidPooling(nn.Module):
    """A map, with a summary of each level's cells beside it (Zhao et al., CVPR 2017)."""

    def __init__(self, channels: int, per_level: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(nn.Linear(channels, per_level) for _ in PYRAMID)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        rows, columns = features.shape[2:]
        parts = [features.flatten(2).mT]
        for cells, level in zip(PYRAMID, self.levels, strict=True):
            means = cell_means(rows, columns, cells).to(features)
            # A pixel takes the summaries of the cells that it lies in.
            parts.append((means / means.sum(0)).T @ level(means @ parts[0]).relu())
        return torch.unflatten(torch.cat(parts, 2).mT, 2, (rows, columns))


class OSegNet(nn.Module):
    """Images on a scale of 0 to 255, of any size, to one logit per pixel.

    The stages have 1, 2, 3 and 4 times `width` channels, at 1/2, 1/4, 1/8 and 1/16 of the size.
    The last three have guided attention in the encoder and again in the decoder.
    """

    def __init__(self, channels: int, *, width: int = 8) -> None:
        super().__init__()
        if width < 2 or width % 2:
            raise ValueError(f"width must be an even number from 2, but found {width}")
        widths = [width, 2 * width, 3 * width, 4 * width]
        steps, pools = list(itertools.pairwise(widths)), (4, 2, 1)
        self.stem = _activated(nn.Conv2d(channels, width, 4, stride=2, padding=1, bias=False))
        self.encoders = nn.ModuleList(_convolution(before, after) for before, after in steps)
        self.encoder_attention = nn.ModuleList(
            GuidedAttention(after, before, pool)
            for (before, after), pool in zip(steps, pools, strict=True)
        )
        self.pyramid = nn.Sequential(
            PyramidPooling(widths[-1], width // 2),
            _convolution(widths[-1] + len(PYRAMID) * (width // 2), widths[-1]),
        )
        self.decoder_attention = nn.ModuleList(
            GuidedAttention(after, after, pool)
            for after, pool in zip(widths[:0:-1], pools[::-1], strict=True)
        )
        self.decoders = nn.ModuleList(_doubling(after, before) for before, after in steps[::-1])
        self.output = nn.ConvTranspose2d(width, 1, 4, stride=2, padding=1, bias=False)
        nn.init.normal_(self.output.weight, std=0.02)
        # Most pixels are background, which the first steps would otherwise go to learning.
        self.prior = nn.Parameter(torch.tensor(-2.0))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        rows, columns = images.shape[2:]
        padded = functional.pad(images, (0, -columns % STRIDE, 0, -rows % STRIDE))
        fine = features = self.stem(padded / 127.5 - 1).contiguous(
            memory_format=torch.channels_last
        )
        skips = []
        for encode, attend in zip(self.encoders, self.encoder_attention, strict=True):
            earlier = functional.max_pool2d(features, 2)
            features = attend(encode(earlier), earlier)
            skips.append(features)
        features = self.pyramid(features)
        for attend, decode in zip(self.decoder_attention, self.decoders, strict=True):
            features = decode(attend(features, skips.pop()))
        logits: torch.Tensor = self.output(features + fine)[:, 0, :rows, :columns] + self.prior
        return logits
