"""The orthogonal, second-generation bandelet transform, and its inverse.

An edge leaves a ridge of large coefficients in a wavelet detail band. Cut the band into squares,
read each square along its ridge, and a 1-D wavelet transform packs the ridge into a few numbers.
The squares and directions minimise equations 6 to 8 of "Adaptive Bandelet Transform and Transfer
Learning for Geometry-Aware Thyroid Cancer Ultrasound Classification":

    squared error of thresholding at T  +  λT² (bits for coefficients + bits for geometry)

>>> image = 200.0 * np.fromfunction(lambda y, x: y > 0.4 * x + 20, (64, 64))
>>> bandelets = bandelet_transform(image, threshold=30)
>>> np.allclose(bandelets.inverse(), image)
True
>>> bandelets.thresholded().inverse().shape
(64, 64)
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pywt

from lesionflow.arrays import Floats, Ints, Tensor
from lesionflow.errors import UserError
from lesionflow.methods.wavelets._bandelet_kernels import direction_costs, plain_costs
from lesionflow.methods.wavelets.denoising import TIE, hard_threshold, orthogonal

LAMBDA = 3 / 28
COEFFICIENT_BITS = 7
NO_DIRECTION = -1
SIDES = (2, 4, 8, 16, 32)

MODE = "periodization"
"""The only boundary rule under which the wavelet transform is orthogonal."""


class Square(NamedTuple):
    """A leaf of the quadtree, in the coordinates of its band."""

    top: int
    left: int
    side: int
    angle: float | None
    """Radians clockwise from the horizontal, with row 0 at the top. None is no direction."""


@dataclass(frozen=True, eq=False)
class Band:
    """One wavelet detail band in its best bandelet basis."""

    coefficients: Floats
    """A square with a direction holds its 1-D transform, coarse to fine, row by row. Any other
    holds its wavelet coefficients. The band is padded with zeros to whole largest squares."""
    sides: Ints
    """For each smallest square, the side of the leaf that covers it."""
    directions: Ints
    """For each smallest square, its leaf's index into `angles(side)`, or NO_DIRECTION."""
    cost: float
    """The minimum that the search reached."""
    threshold: float
    shape: tuple[int, int]
    """Before padding."""
    line_wavelet: str

    def squares(self) -> list[Square]:
        found = []
        for side in np.unique(self.sides).tolist():
            for row, column, index in np.transpose(self._leaves(side)).tolist():
                angle = None if index == NO_DIRECTION else float(angles(side)[index])
                found.append(Square(row * side, column * side, side, angle))
        return found

    def thresholded(self, threshold: float | None = None) -> Self:
        """By default, at the threshold that the basis was chosen for."""
        level = self.threshold if threshold is None else threshold
        return replace(self, coefficients=hard_threshold(self.coefficients, level))

    def inverse(self) -> Floats:
        """The wavelet coefficients, each in its own place."""
        return self._rotated(inverse=True)[: self.shape[0], : self.shape[1]]

    def _leaves(self, side: int) -> tuple[Ints, Ints, Ints]:
        """The row and column among squares of this side, and the direction, of each such leaf."""
        step = side * len(self.sides) // len(self.coefficients)
        rows, columns = np.nonzero(self.sides[::step, ::step] == side)
        return rows, columns, self.directions[rows * step, columns * step]

    def _rotated(self, *, inverse: bool) -> Floats:
        """The coefficients after each leaf's orthogonal change of basis, or after undoing it."""
        result = self.coefficients.copy()
        for side in np.unique(self.sides[self.directions != NO_DIRECTION]).tolist():
            leaves = self._leaves(side)
            rows, columns, directions = (part[leaves[2] != NO_DIRECTION] for part in leaves)
            tiles, basis = _tiles(result, side), _line_basis(side * side, self.line_wavelet)
            values = tiles[rows, columns].reshape(len(rows), -1)
            along = np.arange(len(rows))[:, None], orders(side)[directions]
            if inverse:
                values[along] = values @ basis.T
            else:
                values = values[along] @ basis
            tiles[rows, columns] = values.reshape(-1, side, side)
        return result


@dataclass(frozen=True, eq=False)
class Bandelets:
    """An image in its best bandelet basis. The coefficients have the image's energy."""

    approximation: Floats
    details: tuple[tuple[Band, ...], ...]
    """Coarsest level first; in each, the horizontal, vertical and diagonal bands."""
    shape: tuple[int, int]
    wavelet: str

    def bands(self) -> list[Band]:
        return [band for level in self.details for band in level]

    def thresholded(self, threshold: float | None = None) -> Self:
        """Zero the small details. The approximation is kept whole."""
        details = (tuple(band.thresholded(threshold) for band in level) for level in self.details)
        return replace(self, details=tuple(details))

    def inverse(self) -> Floats:
        image = self.approximation
        for level in self.details:
            image = pywt.idwt2((image, [band.inverse() for band in level]), self.wavelet, MODE)
        return image[: self.shape[0], : self.shape[1]]


def bandelet_transform(
    image: Tensor,
    threshold: float = 30.0,
    *,
    wavelet: str = "db2",
    levels: int = 2,
    smallest: int = 4,
    largest: int = 16,
    line_wavelet: str = "haar",
) -> Bandelets:
    """Transform a 2-D image of any size, choosing the basis that is best at `threshold`.

    Nothing is discarded until `thresholded` is called. Zeros are added below and to the right, up
    to a multiple of `2**levels`, and the inverse removes them. See `bandeletise` for the rest.
    """
    pixels, filters = _checked(image), orthogonal_wavelet(wavelet)
    deepest = max(max(pixels.shape).bit_length(), 2)
    if not 1 <= levels <= deepest:
        raise UserError(f"levels must be 1 to {deepest} for this image, but found {levels}.")
    search = functools.partial(
        bandeletise, smallest=smallest, largest=largest, line_wavelet=line_wavelet
    )
    approximation, details = _padded(pixels, 2**levels), []
    for _ in range(levels):
        approximation, bands = pywt.dwt2(approximation, filters, MODE)
        details.append(tuple(search(band, threshold) for band in bands))
    return Bandelets(approximation, tuple(reversed(details)), pixels.shape, wavelet)


def bandeletise(
    band: Tensor,
    threshold: float = 30.0,
    *,
    smallest: int = 4,
    largest: int = 16,
    line_wavelet: str = "haar",
) -> Band:
    """Find one detail band's best quadtree of squares from `smallest` to `largest` a side.

    `line_wavelet` is the 1-D transform's. Ties go to no direction, then to the lowest angle, and
    four children stay apart unless their parent is cheaper.
    """
    if not 0 < threshold < math.inf:
        raise UserError(f"The threshold must be positive and finite, but found {threshold}.")
    if smallest not in SIDES or largest not in SIDES or smallest > largest:
        raise UserError(
            f"smallest and largest must be among {SIDES}, and in order, "
            f"but found {smallest} and {largest}."
        )
    given, threshold = _checked(band), float(threshold)
    values, filters = _padded(given, largest), orthogonal_wavelet(line_wavelet)
    costs, directions = _best_directions(values, smallest, threshold, filters)
    sides = np.full(costs.shape, smallest)
    for side in (side for side in SIDES if smallest < side <= largest):
        whole, own = _best_directions(values, side, threshold, filters)
        # Equations 7 and 8.
        children = costs[::2, ::2] + costs[::2, 1::2] + costs[1::2, ::2] + costs[1::2, 1::2]
        split = children + LAMBDA * threshold**2
        merged = whole < split - TIE * threshold**2
        costs = np.where(merged, whole, split)
        _tiles(sides, side // smallest)[merged] = side
        _tiles(directions, side // smallest)[merged] = own[merged][:, None, None]
    plain = Band(
        values, sides, directions, float(costs.sum()), threshold, given.shape, line_wavelet
    )
    return replace(plain, coefficients=plain._rotated(inverse=False))


def angles(side: int) -> Floats:
    """The candidates for a square. From one to the next, a line's ends move by under a pixel."""
    return np.arange(2 * side) * np.pi / (2 * side)


@functools.cache
def orders(side: int) -> Ints:
    """For each angle, a square's flat indices by projection across it, and then along it."""
    y, x = np.divmod(np.arange(side * side), side)
    sine, cosine = np.sin(angles(side))[:, None], np.cos(angles(side))[:, None]
    # Rounding makes points on one line tie exactly, whatever the platform's sine.
    found: Ints = np.lexsort((x * cosine + y * sine, np.round(y * cosine - x * sine, 9)))
    found.flags.writeable = False
    return found


@functools.cache
def orthogonal_wavelet(name: str) -> pywt.Wavelet:
    try:
        return pywt.Wavelet(orthogonal(name))
    except ValueError as error:
        raise UserError(str(error)) from error


def _best_directions(
    band: Floats, side: int, threshold: float, filters: pywt.Wavelet
) -> tuple[Floats, Ints]:
    """Each square's cost (equation 6) and direction, were it a leaf.

    One bit says whether a leaf has a direction, and log2 of the number of angles say which.
    """
    bit, tie = LAMBDA * threshold**2, TIE * threshold**2
    cutoff, kept_cost = threshold * (1 + TIE), COEFFICIENT_BITS * bit
    naming = math.log2(len(orders(side))) * bit
    costs = plain_costs(band, side, cutoff, kept_cost)
    directions = np.full(costs.shape, NO_DIRECTION)

    # A direction either keeps a coefficient or loses the square's whole energy, which is no less
    # than its plain cost. So it cannot beat a plain cost this low, and the search is spared.
    hopeful = costs > kept_cost + naming
    squares = _tiles(band, side)[hopeful].reshape(-1, side * side)
    low, high = tuple(filters.rec_lo), tuple(filters.rec_hi)
    directed = direction_costs(squares, orders(side), low, high, cutoff, kept_cost) + naming
    # With no direction in the first row, row r holds direction r - 1.
    candidates = np.vstack([costs[hopeful], directed])
    costs[hopeful] = lowest = candidates.min(axis=0)
    directions[hopeful] = np.argmax(candidates <= lowest + tie, axis=0) - 1
    return costs + bit, directions


@functools.cache
def _line_basis(length: int, wavelet: str) -> Floats:
    """The orthogonal matrix whose columns are the 1-D wavelets, coarse to fine."""
    smooth, details = np.eye(length), []
    while smooth.shape[1] > 1:
        smooth, detail = pywt.dwt(smooth, wavelet, MODE)
        details.append(detail)
    return np.hstack([smooth, *reversed(details)])


def _tiles(array: Tensor, side: int) -> Tensor:
    """A view whose element [row, column] is a square of this side."""
    return array.reshape(len(array) // side, side, -1, side).swapaxes(1, 2)


def _padded(array: Floats, multiple: int) -> Floats:
    margins = [(0, -length % multiple) for length in array.shape]
    return np.pad(array, margins) if any(after for _, after in margins) else array


def _checked(given: Tensor) -> Tensor:
    if np.ndim(given) != 2 or not np.size(given) or np.iscomplexobj(given):
        raise UserError(
            "Expected real values, height by width, but found "
            f"{np.asarray(given).dtype} of shape {np.shape(given)}."
        )
    array = np.ascontiguousarray(given, np.float64)
    if not np.isfinite(array).all():
        raise UserError("Expected finite values, but found NaN or infinity.")
    return array
