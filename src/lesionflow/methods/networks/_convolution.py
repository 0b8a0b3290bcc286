"""A padded 3 by 3 convolution with a quarter of the multiplications, for training on a CPU.

This is Winograd's form along each axis. Images go one at a time, so the tiles stay in cache.
"""

import functools
from typing import Any, cast

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from lesionflow.arrays import Floats
from lesionflow.methods.networks._cpu_kernels import Sparse, separable, sparse, to_images, to_maps
from lesionflow.methods.winograd import winograd

# Opposite points keep the matrices sparse, and sizes near 1 keep rounding small.
FORM = winograd((0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5)))

WINOGRAD_CHANNELS = 8
"""With fewer input channels, transforming the tiles costs more than it saves."""


@functools.lru_cache(maxsize=128)
def _tiling(
    height: int, width: int, dtype: np.dtype[Any], *, inputs: bool, back: bool
) -> tuple[Sparse, Sparse]:
    """The matrices from a map of inputs or of outputs to its tiles' values, or their transposes.

    Rows go by point and then tile, and columns by tile and then point, so that the tiles of one
    pair of points lie evenly spaced, as a matrix product needs.
    """
    block = FORM.inputs.round(14) if inputs else FORM.outputs
    padding = int(inputs)

    def along(side: int, order: tuple[int, int, int]) -> Sparse:
        tiles = np.zeros((-(-side // 4), 6, side + 5))
        for index, tile in enumerate(tiles):
            tile[:, 4 * index : 4 * index + block.shape[1]] = block
        matrix = tiles[..., padding : padding + side].transpose(order).reshape(-1, side)
        return sparse(matrix.T if back else matrix, dtype)

    return along(height, (1, 0, 2)), along(width, (0, 1, 2))


class _Tiles:
    """Room for one image's tiles. `values` is point by point by tile by channel."""

    def __init__(self, images: Floats, *, inputs: bool) -> None:
        _, height, width, channels = images.shape
        self.tiling = functools.partial(_tiling, height, width, images.dtype, inputs=inputs)
        self.grid = np.empty((-(-height // 4) * 6, -(-width // 4) * 6, channels), images.dtype)
        self.values = self.grid.reshape(6, -1, 6, channels).swapaxes(1, 2)

    def read(self, image: Floats) -> None:
        separable(image, *self.tiling(back=False), self.grid)

    def write(self, image: Floats) -> None:
        separable(self.grid, *self.tiling(back=True), image)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: torch.Tensor, filters: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(maps, filters)
        images, weights = to_images(maps), filters.detach().numpy()
        results = np.empty((*images.shape[:3], weights.shape[3]), images.dtype)
        before, after = _Tiles(images, inputs=True), _Tiles(results, inputs=False)
        for image, result in zip(images, results, strict=True):
            before.read(image)
            np.matmul(before.values, weights, out=after.values)
            after.write(result)
        return to_maps(results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        maps, filters = ctx.saved_tensors
        images, weights, slopes = to_images(maps), filters.detach().numpy(), to_images(gradient)
        by_image, by_weight = np.empty_like(images), np.zeros_like(weights)
        before, after = _Tiles(images, inputs=True), _Tiles(slopes, inputs=False)
        for image, slope, result in zip(images, slopes, by_image, strict=True):
            before.read(image)
            after.read(slope)
            by_weight += before.values.mT @ after.values
            np.matmul(after.values, weights.mT, out=before.values)
            before.write(result)
        return to_maps(by_image), torch.from_numpy(by_weight)


class _Direct(torch.autograd.Function):
    """torch's convolution, into NumPy's memory.

    NumPy asks Linux for huge pages. In torch's own memory, page faults take most of the time.
    """

    @staticmethod
    def forward(ctx: Any, maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(maps, weight)
        images = to_images(maps)
        results = to_maps(np.empty((*images.shape[:3], len(weight)), images.dtype))
        for one, result in zip(torch.split(maps, 1), torch.split(results, 1), strict=True):
            result.copy_(torch.conv2d(one, weight, padding=1))
        return results

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ones, wanted = (1, 1), (*ctx.needs_input_grad, False)
        gradients = torch.ops.aten.convolution_backward(
            gradient, *ctx.saved_tensors, None, ones, ones, ones, False, (0, 0), 1, wanted
        )
        return tuple(gradients[:2])


def convolve(maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Equals `conv2d(maps, weight, padding=1)` to rounding."""
    if maps.shape[1] < WINOGRAD_CHANNELS:
        return cast(torch.Tensor, _Direct.apply(maps, weight))
    points = torch.tensor(np.kron(FORM.taps, FORM.taps), dtype=weight.dtype)
    filters = (points @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(6, 6, -1, len(weight))
    return cast(torch.Tensor, _Winograd.apply(maps, filters))
