"""The four bands of one wavelet level, as channels."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.errors import UserError
from lesionflow.methods.steps import Filter
from lesionflow.methods.wavelets.denoising import hard_threshold
from lesionflow.methods.windows import resized


class WaveletBands(Filter):
    """Four channels: the approximation, and the horizontal, vertical and diagonal details.

    They are the bands of the wavelet level nearest to `size`: level 1 of a 512-pixel view for 224,
    and level 2 for 112 or 128. Finer levels are dropped. The approximation is on a scale of 0 to
    255, and the details are signed, in the same units.
    """

    size: int = Field(224, ge=16, le=1024, description="Pixels a side of each channel")
    wavelet: Literal["haar", "db2", "db4", "sym4", "sym6", "sym8", "coif1"] = Field(
        "db2", description="The orthogonal wavelet of the 2-D transform"
    )
    threshold: float = Field(
        0.0, ge=0, le=10_000, description="Details no larger than this become zero; 0 keeps all"
    )

    def apply(self, view: Floats) -> Floats:
        import pywt

        if view.ndim != 3 or len(view) != 1:
            raise UserError(
                f"The filter '{self.method}' takes a view with one channel, but found the shape "
                f"{view.shape}. In `then`, put it before any filter that adds channels."
            )
        # Shrinking a signed detail band would average it away, so it is the view that is resized,
        # and by as little as possible, which keeps the meaning of the threshold.
        levels = max(round(math.log2(math.sqrt(view.size) / self.size)), 1)
        side = self.size * 2**levels
        pixels = resized(view[0].astype(np.float32), side, side).astype(np.float64)
        approximation, details, *_ = pywt.wavedec2(pixels, self.wavelet, "periodization", levels)
        # An orthogonal level doubles a constant, and filters overshoot at edges.
        grey = np.clip(approximation / 2**levels, 0, 255)
        return np.array([grey, *(self.kept(band) / 2**levels for band in details)], np.float32)

    def kept(self, band: Floats) -> Floats:
        """What survives of a detail band."""
        return hard_threshold(band, self.threshold)


STEP = WaveletBands
