"""The search for each square's best direction, which is nearly all of the transform's work.

Squares of one size share their orderings, so a batch of them goes through each ordering together,
one square to a column. Every innermost loop runs along a row, and compiles to vector instructions.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from lesionflow.arrays import Floats, Ints

Taps = tuple[float, ...]
"""A filter. A tuple's length is part of its Numba type, so loops over it are unrolled."""

_Function = TypeVar("_Function", bound=Callable[..., object])
_BATCH = 64


def _compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(cache=True, nogil=True)(function))


@_compiled
def _price(value: float, cutoff: float, kept_cost: float) -> float:
    return kept_cost if abs(value) > cutoff else value * value


@_compiled
def direction_costs(
    squares: Floats, orders: Ints, low: Taps, high: Taps, cutoff: float, kept_cost: float
) -> Floats:
    """Directions by squares: the price of each row of `squares` read in each row of `orders`.

    The 1-D transform is PyWavelets' periodized one, taken down to a single coefficient.
    """
    count, area = squares.shape
    costs = np.empty((len(orders), count))
    batch, smooth = np.empty((area, _BATCH)), np.empty((area // 2, _BATCH))
    line, total = np.empty((area + len(low), _BATCH)), np.empty(_BATCH)
    lead = len(low) // 2 - 1
    for first in range(0, count, _BATCH):
        width = min(_BATCH, count - first)
        for column in range(width):
            for place in range(area):
                batch[place, column] = squares[first + column, place]
        for direction in range(len(orders)):
            for column in range(width):
                total[column] = 0.0
            length = area
            while length > 1:
                # Lay the signal out with its periodic margins. Lengths are powers of two.
                for place in range(length + 2 * lead):
                    wrapped = (place - lead) & (length - 1)
                    if length == area:
                        source = orders[direction, wrapped]
                        for column in range(width):
                            line[place, column] = batch[source, column]
                    else:
                        for column in range(width):
                            line[place, column] = smooth[wrapped, column]
                length //= 2
                for place in range(length):
                    for column in range(width):
                        mean = detail = 0.0
                        for tap in range(len(low)):
                            mean += low[tap] * line[2 * place + tap, column]
                            detail += high[tap] * line[2 * place + tap, column]
                        smooth[place, column] = mean
                        total[column] += _price(detail, cutoff, kept_cost)
            for column in range(width):
                last = _price(smooth[0, column], cutoff, kept_cost)
                costs[direction, first + column] = total[column] + last
    return costs


@_compiled
def plain_costs(band: Floats, side: int, cutoff: float, kept_cost: float) -> Floats:
    """The price of each square's coefficients as they stand."""
    costs = np.zeros((band.shape[0] // side, band.shape[1] // side))
    strip = np.empty(band.shape[1])
    for row in range(costs.shape[0]):
        for x in range(len(strip)):
            strip[x] = 0.0
        for y in range(row * side, (row + 1) * side):
            for x in range(len(strip)):
                strip[x] += _price(band[y, x], cutoff, kept_cost)
        for column in range(costs.shape[1]):
            for x in range(column * side, (column + 1) * side):
                costs[row, column] += strip[x]
    return costs
