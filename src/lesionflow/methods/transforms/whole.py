"""The whole image."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Tensor
from lesionflow.methods.data import Scan
from lesionflow.methods.steps import Transform
from lesionflow.methods.windows import Window, resized


class Whole(Transform):
    """The whole image, resized to a square."""

    size: int = Field(224, ge=16, le=2048, description="Pixels a side")
    pad: bool = Field(False, description="Keep the proportions, by padding with black")
    masked: bool = Field(False, description="Black out everything outside the region")

    def window(self, scan: Scan) -> Window:
        sides = np.array(scan.pixels.shape) * (scan.pixel_aspect(), 1)
        down, across = np.rint((sides.max() / sides - 1) * scan.pixels.shape / 2).astype(int)
        whole = Window.of(scan.pixels)
        return whole.grown(down, down, across, across) if self.pad else whole

    def apply(self, scan: Scan) -> Tensor:
        pixels = scan.pixels * scan.region_or_all() if self.masked else scan.pixels
        if not self.pad:
            return resized(pixels, self.size, self.size)[None]
        sides = np.array(pixels.shape) * (scan.pixel_aspect(), 1)
        rows, columns = np.rint(sides * self.size / sides.max()).astype(int).clip(1).tolist()
        margins = [
            (spare // 2, spare - spare // 2) for spare in (self.size - rows, self.size - columns)
        ]
        return np.pad(resized(pixels, rows, columns), margins)[None]


STEP = Whole
