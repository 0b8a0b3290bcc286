"""Batch norm, ReLU and a linear pooling as one operation, for training on a CPU.

Apart, each writes a batch of full-size maps in each direction, and memory sets their speed.
"""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.autograd.function import once_differentiable

from lesionflow.arrays import Floats
from lesionflow.methods.networks import _cpu_kernels as kernels
from lesionflow.methods.networks._cpu_kernels import sparse, to_images, to_maps


class _NormPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        maps: torch.Tensor,
        bias: torch.Tensor,
        gamma: torch.Tensor,
        beta: torch.Tensor,
        norm: Any,
        matrices: tuple[Floats, Floats],
    ) -> torch.Tensor:
        images = to_images(maps)
        dtype, count = images.dtype, images[..., 0].size
        if count < 2:
            raise ValueError(f"batch norm needs 2 values a channel to train, but found {count}.")
        mean, variance = kernels.moments(images)
        norm.num_batches_tracked += 1
        rate = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
        norm.running_mean.lerp_(bias.new_tensor(mean) + bias, rate)
        norm.running_var.lerp_(bias.new_tensor(variance * count / (count - 1)), rate)

        deviation = np.sqrt(variance + norm.eps)
        scale = gamma.detach().numpy() / deviation
        shift = beta.detach().numpy() - mean * scale
        scale, shift, mean = (array.astype(dtype) for array in (scale, shift, mean))
        down, across = (sparse(matrix, dtype) for matrix in matrices)
        results = np.empty((len(images), *map(len, matrices), len(mean)), dtype)
        rectified = np.empty_like(images[0])
        for image, result in zip(images, results, strict=True):
            kernels.rectify(image, scale, shift, rectified)
            kernels.separable(rectified, down, across, result)
        ctx.save_for_backward(maps)
        ctx.constants = scale, shift, mean, deviation, matrices
        return to_maps(results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        scale, shift, mean, deviation, matrices = ctx.constants
        images = to_images(*ctx.saved_tensors)
        dtype, count = images.dtype, images[..., 0].size
        down, across = (sparse(matrix.T, dtype) for matrix in matrices)
        slopes, sums = np.empty_like(images), np.zeros((2, len(mean)))
        for image, pooled, slope in zip(images, to_images(gradient), slopes, strict=True):
            kernels.separable(pooled, down, across, slope)
            sums += kernels.gate(image, scale, shift, mean, slope)
        by_beta, by_gamma = sums[0], sums[1] / deviation
        # Normalising removes from the gradient its mean, and its part along the normalised maps.
        tilt = scale * by_gamma / deviation / count
        level = scale * by_beta / count - mean * tilt
        for image, slope in zip(images, slopes, strict=True):
            kernels.project(image, scale, tilt.astype(dtype), level.astype(dtype), slope)
        by_channel = map(gradient.new_tensor, (np.zeros_like(mean), by_gamma, by_beta))
        return to_maps(slopes), *by_channel, None, None


def norm_pool(
    maps: torch.Tensor, bias: torch.Tensor, norm: nn.BatchNorm2d, matrices: tuple[Floats, ...]
) -> torch.Tensor:
    """Equals `separable(relu(norm(maps + bias)), *matrices)` while `norm` trains.

    The batch's mean cancels the bias, so that reaches only the running mean.
    """
    result: torch.Tensor = _NormPool.apply(maps, bias, norm.weight, norm.bias, norm, matrices)
    return result
