"""Intensity normalisation."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.methods.steps import Filter


class Normalise(Filter):
    """Stretch each channel between two of its own percentiles, which cancels gain and offset."""

    clip: float = Field(1, ge=0, lt=50, description="Percent of pixels lost to black, and to white")

    def apply(self, view: Floats) -> Floats:
        black, white = np.percentile(view, [self.clip, 100 - self.clip], (1, 2), keepdims=True)
        shares = (view - black) / np.where(white > black, white - black, 255)
        return np.asarray(255 * shares.clip(0, 1), np.float32)


STEP = Normalise
