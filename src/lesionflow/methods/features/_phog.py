"""The pyramid histogram of oriented gradients (Bosch, Zisserman and Munoz, CIVR 2007)."""

from functools import cache

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, Tensor

_SPAN = 511
"""The number of values that a difference of two grey levels can take."""


def names(levels: int, bins: int) -> list[str]:
    return [
        f"phog_{2**level}x{2**level}_row{row + 1}_col{column + 1}_{180 * angle / bins:.4g}deg"
        for level in range(levels + 1)
        for row, column, angle in np.ndindex(2**level, 2**level, bins)
    ]


@cache
def _tables(bins: int) -> tuple[Tensor, Floats]:
    """The orientation bin and the magnitude of every gradient that 8-bit pixels can have."""
    down, across = np.indices((_SPAN, _SPAN)).reshape(2, -1) - 255
    degrees = np.rad2deg(np.arctan2(down, across)) % 180
    return (degrees * bins // 180).astype(np.uint8), np.hypot(down, across)


@cache
def _cells(rows: int, columns: int, side: int, bins: int) -> Tensor:
    """For each pixel, where its cell's histogram starts."""
    row, column = (np.arange(length, dtype=np.int32) * side // length for length in (rows, columns))
    starts: Tensor = ((row[:, None] * side + column) * bins).ravel()
    return starts


def contours(grey: Grey) -> Tensor:
    """Canny's edges, at one and two times the mean gradient, so that gain does not matter."""
    across, down = cv2.spatialGradient(grey)
    mean = (cv2.norm(across, cv2.NORM_L1) + cv2.norm(down, cv2.NORM_L1)) / grey.size
    return cv2.Canny(across, down, mean, 2 * mean)


def phog(grey: Grey, levels: int, bins: int, *, edges: bool) -> Floats:
    """Histograms over grids of 1, 2, ... `2**levels` cells a side. Each grid sums to 1, or to 0.

    A pixel votes with its gradient's magnitude for the gradient's direction, from 0 to 180 degrees
    clockwise from the horizontal. With `edges`, only pixels on a contour vote.
    """
    side = 2**levels
    # A kernel of size 1 is the central difference, and the mirrored border makes it 0 there.
    across, down = (cv2.Sobel(grey, cv2.CV_16S, x, 1 - x, ksize=1).ravel() for x in (1, 0))
    starts = _cells(*grey.shape, side, bins)
    if edges:
        voters = np.flatnonzero(contours(grey) > 0)
        across, down, starts = across[voters], down[voters], starts[voters]
    gradient = down.astype(np.intp) * _SPAN + across + 255 * (_SPAN + 1)
    angle, magnitude = (table.take(gradient) for table in _tables(bins))
    finest = np.bincount(starts + angle, magnitude, side * side * bins)
    finest = finest / (finest.sum() or 1)
    grids = [
        finest.reshape(cells, side // cells, cells, side // cells, bins).sum((1, 3)).ravel()
        for cells in 2 ** np.arange(levels + 1)
    ]
    return np.concatenate(grids)
