"""Names for the kinds of array that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
"""An upright grey image, height by width, with black at 0."""

Colour = NDArray[np.uint8]
"""An RGB image, height by width by 3."""

Mask = NDArray[np.bool_]
Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
