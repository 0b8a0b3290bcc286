"""A compact network with wavelet pooling.

From "Wavelet-Enhanced CNN for Breast Ultrasound Classification Under Speckle Noise", section 3.4.
"""

import itertools

import numpy as np
import torch
from torch import nn

from lesionflow.arrays import Floats
from lesionflow.methods.networks.wavelet_pool import lowpass, separable
from lesionflow.methods.wavelets.denoising import checked_pooling

HIDDEN = 128
DROPOUT = 0.5

COMPILED_THREADS = 2
"""The compiled loops use one thread, so torch's layers take over where they have more than this."""


class Block(nn.Module):
    """Convolution, batch norm, ReLU and pooling. The last block also takes the global average.

    In `eval` mode a block is only torch's own operations, so hooks and export work. The output of
    `relu` is then the maps that Grad-CAM needs.
    """

    def __init__(self, before: int, after: int, pooling: str, *, last: bool) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(before, after, 3, padding=1)
        self.norm = nn.BatchNorm2d(after)
        self.relu = nn.ReLU(inplace=True)
        self.pooling, self.last = pooling, last

    def extra_repr(self) -> str:
        return f"pooling={self.pooling}"

    def _matrix(self, side: int) -> Floats:
        """The pooling along one axis. Averaging its rows makes the global average part of it."""
        if self.pooling == "average":
            matrix = lowpass("haar", side) / np.sqrt(2)
        else:
            matrix = lowpass(self.pooling, side)
        return np.asarray(matrix.mean(0, keepdims=True)) if self.last else matrix

    def _pool(self, maps: torch.Tensor) -> torch.Tensor:
        if self.pooling != "max":
            return separable(maps, *(self._matrix(int(side)) for side in maps.shape[2:]))
        maps = nn.functional.max_pool2d(maps, 2, ceil_mode=True)
        return maps.mean((2, 3), keepdim=True) if self.last else maps

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if not (self.norm.training and _compiled_suits(maps)):
            return self._pool(self.relu(self.norm(self.convolution(maps))))
        # Numba is slow to load, and prediction never needs it.
        from lesionflow.methods.networks._convolution import convolve
        from lesionflow.methods.networks._norm_pool import norm_pool

        maps, bias = convolve(maps, self.convolution.weight), self.convolution.bias
        assert bias is not None
        if self.pooling == "max":
            return self._pool(self.relu(self.norm(maps.add_(bias[:, None, None]))))
        return norm_pool(maps, bias, self.norm, tuple(map(self._matrix, maps.shape[2:])))


def _compiled_suits(maps: torch.Tensor) -> bool:
    return (
        maps.is_cpu
        and maps.dtype in (torch.float32, torch.float64)
        and not torch.is_autocast_enabled("cpu")
        and torch.get_num_threads() <= COMPILED_THREADS
    )


class WaveletCnn(nn.Module):
    """Blocks that double in width, then a global average, a dense layer, dropout and the logits.

    Takes batch by channels by height by width, on a scale of 0 to 255. `pooling` is 'average',
    'max' or an orthogonal wavelet; each halves a side, rounding up.

    >>> sum(weights.numel() for weights in WaveletCnn(1, 2).parameters())
    109890
    """

    def __init__(
        self,
        channels: int,
        classes: int,
        *,
        blocks: int = 3,
        pooling: str = "sym2",
        width: int = 32,
    ) -> None:
        super().__init__()
        if blocks not in (3, 4):
            raise ValueError(f"blocks must be 3 or 4, but found {blocks}.")
        widths = [channels, *(width * 2**index for index in range(blocks))]
        self.blocks = nn.Sequential()
        for index, pair in enumerate(itertools.pairwise(widths), 1):
            self.blocks.append(Block(*pair, checked_pooling(pooling), last=index == blocks))
        self.head = nn.Sequential(
            nn.Linear(widths[-1], HIDDEN),
            nn.ReLU(),
            nn.Dropout(DROPOUT),
            nn.Linear(HIDDEN, classes),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # Unlike `contiguous`, `clone` marks even one channel as channels-last.
        maps = (pixels / 255).clone(memory_format=torch.channels_last)
        logits: torch.Tensor = self.head(self.blocks(maps).flatten(1))
        return logits
