"""Compiled loops over one image, height by width by channels, for training on a CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
import torch

from lesionflow.arrays import Floats, Ints

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(cache=True, nogil=True, fastmath={"contract"})(function))


def _inlined(function: _Function) -> _Function:
    return cast(_Function, numba.njit(inline="always")(function))


def to_images(maps: torch.Tensor) -> Floats:
    return maps.detach().permute(0, 2, 3, 1).contiguous().numpy()


def to_maps(images: Floats) -> torch.Tensor:
    return torch.from_numpy(images.transpose(0, 3, 1, 2))


class Sparse(NamedTuple):
    """A matrix as each row's nonzero entries, padded with zeros to a multiple of four."""

    counts: Ints
    columns: Ints
    weights: Floats
    order: Ints
    """The rows, with those that read the same inputs together, which keeps the inputs in cache."""


def sparse(matrix: Floats, dtype: np.dtype[Any]) -> Sparse:
    matrix = np.pad(matrix, ((0, 0), (0, 3)))
    counts = np.count_nonzero(matrix, axis=1).clip(1)
    columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, : (counts.max() + 3) // 4 * 4]
    weights = np.take_along_axis(matrix, columns, 1)
    columns = np.where(weights == 0, columns[:, :1], columns)
    order = np.argsort(columns[:, 0], kind="stable")
    return Sparse(counts, columns.astype(np.uint64), weights.astype(dtype), order)


@_inlined
def _product(
    counts: Ints, columns: Ints, weights: Floats, row: int, source: Floats, out: Floats, at: Any
) -> None:
    """out[at] = matrix[row] @ source. Four terms a pass save three of every four stores."""
    for k in range(0, counts[row], 4):
        a, b, c, d = columns[row, k], columns[row, k + 1], columns[row, k + 2], columns[row, k + 3]
        p, q, r, s = weights[row, k], weights[row, k + 1], weights[row, k + 2], weights[row, k + 3]
        for i in range(source.shape[1]):
            total = p * source[a, i] + q * source[b, i] + r * source[c, i] + s * source[d, i]
            out[at, i] = out[at, i] + total if k else total


@_compiled
def separable(image: Floats, down: Sparse, across: Sparse, out: Floats) -> None:
    """out = down @ image @ across.T, for each channel."""
    height, width, channels = image.shape
    rows, pixels = image.reshape(height, -1), out.reshape(-1, channels)
    line = np.empty((1, width * channels), image.dtype)
    cells = line.reshape(width, channels)
    counts, columns, weights, _ = across
    for i in down.order:
        _product(down.counts, down.columns, down.weights, i, rows, line, 0)
        for j in range(len(counts)):
            _product(counts, columns, weights, j, cells, pixels, np.uint64(i * len(counts) + j))


@_compiled
def moments(images: Floats) -> tuple[Floats, Floats]:
    """Each channel's mean and variance, summed in float64 so that their difference is sound."""
    pixels = images.reshape(-1, images.shape[-1])
    total, squares = np.zeros(pixels.shape[1]), np.zeros(pixels.shape[1])
    for i in range(len(pixels)):
        for c in range(pixels.shape[1]):
            value = np.float64(pixels[i, c])
            total[c] += value
            squares[c] += value * value
    mean = total / len(pixels)
    return mean, np.maximum(squares / len(pixels) - mean * mean, 0)


@_compiled
def rectify(image: Floats, scale: Floats, shift: Floats, out: Floats) -> None:
    """out = relu(image * scale + shift)."""
    zero = image.dtype.type(0)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for c in range(image.shape[2]):
                value = image[y, x, c] * scale[c] + shift[c]
                out[y, x, c] = zero if value < zero else value


@_compiled
def gate(image: Floats, scale: Floats, shift: Floats, mean: Floats, slope: Floats) -> Floats:
    """Zeroes `slope` where `rectify` gave 0. Returns the sums of it, and of it * (image - mean)."""
    zero, sums = image.dtype.type(0), np.zeros((2, len(mean)))
    for y in range(image.shape[0]):
        plain, weighted = np.zeros_like(mean), np.zeros_like(mean)
        for x in range(image.shape[1]):
            for c in range(image.shape[2]):
                value, passed = image[y, x, c], slope[y, x, c]
                passed = passed if value * scale[c] + shift[c] > zero else zero
                slope[y, x, c] = passed
                plain[c] += passed
                weighted[c] += passed * (value - mean[c])
        sums[0] += plain
        sums[1] += weighted
    return sums


@_compiled
def project(image: Floats, scale: Floats, tilt: Floats, level: Floats, slope: Floats) -> None:
    """slope = slope * scale - (image * tilt + level)."""
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            for c in range(image.shape[2]):
                slope[y, x, c] = slope[y, x, c] * scale[c] - (image[y, x, c] * tilt[c] + level[c])
