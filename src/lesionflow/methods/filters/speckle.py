"""Simulated speckle."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.digests import digest
from lesionflow.methods.steps import Filter

# Of a Rayleigh variable whose scale is 1.
RAYLEIGH_MEAN = np.sqrt(np.pi / 2)
RAYLEIGH_DEVIATION = np.sqrt(2 - np.pi / 2)


class Speckle(Filter):
    """Multiplies each pixel by 1 + n, where n has mean 0, and clips the result to 0 to 255.

    It spoils images for an experiment, so prediction leaves it out.
    """

    simulated: ClassVar[bool] = True
    sigma: float = Field(0.1, ge=0, le=1, description="Standard deviation of n; 0 changes nothing")
    model: Literal["gaussian", "rayleigh"] = Field(
        "gaussian", description="Distribution of n, at the same mean and variance"
    )
    seed: int = Field(0, ge=0, description="With the view's content, decides the noise")

    def apply(self, view: Floats) -> Floats:
        if not self.sigma:
            return view
        random = np.random.default_rng(int(digest(self.seed, view), 16))
        if self.model == "gaussian":
            unit = random.standard_normal(view.shape)
        else:
            unit = (random.rayleigh(size=view.shape) - RAYLEIGH_MEAN) / RAYLEIGH_DEVIATION
        return np.clip(view * (1 + self.sigma * unit), 0, 255).astype(np.float32)


STEP = Speckle
