"""Random geometric and photometric variants."""

from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Tensor
from lesionflow.methods.augment._planning import generator, in_turn
from lesionflow.methods.data import Pool, Scan, Synthetic
from lesionflow.methods.steps import Augmentation

_DRAWS = 12
# Random erasing (Zhong et al., AAAI 2020): the share of the image, and the flattest box.
_ERASED, _FLATTEST = (0.02, 0.4), 0.3


def _erase(pixels: Tensor, draws: Floats) -> None:
    area, shape, down, across = draws
    share, aspect = np.interp(area, (0, 1), _ERASED), _FLATTEST ** (2 * shape - 1)
    sides = np.sqrt(share * np.array([aspect, 1 / aspect])).clip(max=1) * pixels.shape
    top, left = ((pixels.shape - sides) * (down, across)).astype(int)
    box = pixels[top : top + round(sides[0]), left : left + round(sides[1])]
    box[:] = generator(draws).integers(0, 256, box.shape, np.uint8)


class Vary(Augmentation):
    """Add copies that are each flipped, turned, shifted, zoomed, brightened and erased at random.

    The region moves with the image. What comes into view is filled from the nearest edge.
    """

    copies: int = Field(1, ge=0, le=1000, description="Copies of each sample")
    total: int | None = Field(
        None, ge=1, le=10**6, description="Instead, as many as bring dev up to this many samples"
    )
    flip: bool = Field(False, description="Mirror half of them left to right")
    rotation: float = Field(0, ge=0, le=180, description="Degrees either way, at most")
    shift: float = Field(0, ge=0, le=0.5, description="Share of each side, at most")
    zoom: float = Field(0, ge=0, le=0.5, description="Change of scale, at most")
    height: float = Field(0, ge=0, le=0.5, description="Change of height alone, at most")
    brightness: float = Field(0, ge=0, le=0.9, description="Change of gain, at most")
    erase: float = Field(0, ge=0, le=1, description="Chance that noise covers 2 to 40% of a copy")
    seed: int = Field(0, ge=0, description="For the draws")

    def plan(self, pool: Pool) -> list[Synthetic]:
        rows = range(len(pool.labels))
        count = self.copies * len(rows) if self.total is None else self.total - len(rows)
        return [
            Synthetic((row,), tuple(generator(self.seed, pool.keys[row], copy).random(_DRAWS)))
            for row, copy in in_turn(rows, pool.keys, count)
        ]

    def _matrix(self, scan: Scan, signed: Floats) -> Floats:
        flip, turn, zoom, height, down, across = signed
        angle, sides = np.radians(self.rotation * turn), np.array(scan.pixels.shape[::-1])
        turning = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        square = np.diag([1, scan.pixel_aspect()])  # a turn is rigid in millimetres
        scales = np.diag([-1 if self.flip and flip < 0 else 1, 1 + self.height * height])
        linear = np.linalg.inv(square) @ turning @ square @ scales * (1 + self.zoom * zoom)
        centre = (sides - 1) / 2
        moved = centre + self.shift * sides * (across, down)
        return np.column_stack([linear, moved - linear @ centre])

    def make(self, parents: Sequence[Scan], draws: Sequence[float]) -> Scan:
        (scan,), uniform = parents, np.asarray(draws)
        matrix, size = self._matrix(scan, 2 * uniform[:6] - 1), scan.pixels.shape[::-1]
        moved = cv2.warpAffine(scan.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        gain = 1 + self.brightness * (2 * uniform[6] - 1)
        pixels: Tensor = cv2.convertScaleAbs(moved, alpha=gain)
        if uniform[7] < self.erase:
            _erase(pixels, uniform[8:])
        if scan.region is None:
            return Scan(pixels, None, scan.spacing)
        region = cv2.warpAffine(scan.region.view(np.uint8), matrix, size, flags=cv2.INTER_NEAREST)
        return Scan(pixels, region.view(bool) if region.any() else None, scan.spacing)


STEP = Vary
