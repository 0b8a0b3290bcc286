"""Wavelet pooling: the LL band of a one-level transform."""

import functools

import numpy as np
import pywt
import torch
from torch import nn

from lesionflow.arrays import Floats
from lesionflow.methods.wavelets.denoising import orthogonal


@functools.lru_cache(maxsize=128)
def lowpass(wavelet: str, side: int) -> Floats:
    """The matrix that takes `side` samples to their periodized approximation.

    It is PyWavelets' transform of the identity, so odd sides, and sides shorter than the filter,
    need no rule of their own.
    """
    return np.asarray(pywt.dwt(np.eye(side), wavelet, "periodization", axis=0)[0])


def separable(maps: torch.Tensor, down: Floats, across: Floats) -> torch.Tensor:
    """`down @ map @ across.T` for each map of a batch. Channels-last maps are not copied."""
    count, channels, height, width = maps.shape
    left, right = (
        torch.tensor(matrix, dtype=maps.dtype).to(maps.device) for matrix in (down, across)
    )
    rows = maps.permute(0, 2, 3, 1).reshape(count, height, width * channels)
    rows = torch.bmm(left.expand(count, -1, -1), rows).view(count * len(down), width, channels)
    both = torch.bmm(right.expand(count * len(down), -1, -1), rows)
    return both.view(count, len(down), len(across), channels).permute(0, 3, 1, 2)


class WaveletPool(nn.Module):
    """Keeps the LL band of each map, as `pywt.dwt2(map, wavelet, "periodization")` gives it.

    Takes batch by channels by height by width, and halves each side, rounding up. The transform is
    orthonormal, so a constant map comes out doubled.

    >>> WaveletPool("sym2")(torch.ones(1, 3, 7, 10)).shape
    torch.Size([1, 3, 4, 5])
    """

    def __init__(self, wavelet: str = "sym2") -> None:
        super().__init__()
        self.wavelet = orthogonal(wavelet)

    def extra_repr(self) -> str:
        return self.wavelet

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        if maps.ndim != 4 or not maps.is_floating_point():
            raise ValueError(
                "expected floats, batch by channels by height by width, "
                f"but found {maps.dtype} of shape {tuple(maps.shape)}."
            )
        return separable(maps, *(lowpass(self.wavelet, int(side)) for side in maps.shape[2:]))
