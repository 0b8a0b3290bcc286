"""A window around the region."""

from pydantic import Field

from lesionflow.arrays import Tensor
from lesionflow.methods.data import Scan
from lesionflow.methods.steps import Transform
from lesionflow.methods.windows import Window, resized


class Crop(Transform):
    """The region's bounding box, enlarged, cut at the image's edges and resized to a square."""

    scale: float = Field(1.25, ge=1, le=20, description="Window size over bounding-box size")
    size: int = Field(128, ge=16, le=2048, description="Pixels a side")

    def window(self, scan: Scan) -> Window:
        box = Window.around(scan.region_or_all())
        down, across = (round(side * (self.scale - 1) / 2) for side in box.shape)
        return box.grown(down, down, across, across).within(scan.pixels.shape)

    def apply(self, scan: Scan) -> Tensor:
        return resized(self.window(scan).cut(scan.pixels), self.size, self.size)[None]


STEP = Crop
