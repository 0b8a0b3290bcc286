"""Names for the kinds of array that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
"""An upright grey image, height by width, with black at 0."""

Colour = NDArray[np.uint8]
"""An RGB image, height by width by 3."""

Mask = NDArray[np.bool_]
Floats = NDArray[np.floating]
Ints = NDArray[np.integer]

Tensor = NDArray[Any]
State = dict[str, NDArray[Any]]
"""Named arrays: all that a fitted step knows, and all that the cache stores."""

Spacing = tuple[float, float]
"""Millimetres between rows, and between columns."""
