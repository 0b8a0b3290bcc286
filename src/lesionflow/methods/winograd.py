"""The matrices of F(4, 3): four outputs of a three-tap filter from six multiplications.

From Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (CVPR 2016). The filter and
a tile of six inputs are evaluated at five points and infinity, multiplied, and interpolated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lesionflow.arrays import Floats


class Winograd(NamedTuple):
    """Each has a row for each point: `outputs.T @ ((inputs @ tile) * (taps @ filter))`."""

    inputs: Floats
    taps: Floats
    outputs: Floats


def winograd(points: Sequence[float]) -> Winograd:
    def evaluation(terms: int) -> Floats:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return Winograd(np.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4))
