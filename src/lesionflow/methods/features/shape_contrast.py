"""A dozen measures of an outline's shape and of the contrast across it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, Mask, Tensor
from lesionflow.hardware import in_threads
from lesionflow.methods.features._region import CONTRAST, RegionExtractor, contrasts, window
from lesionflow.methods.steps import Inputs

SHAPE = ("depth_to_width", "circularity", "solidity", "convexity", "extent", "roundness", "size")


def _shape(contour: Tensor, lesion: Tensor) -> list[float]:
    _, _, width, height = cv2.boundingRect(contour)
    hull = cv2.convexHull(contour)
    area = float(lesion.sum())
    # A contour runs through pixel centres; the lesion's edge lies half a pixel further out.
    perimeter, hull_perimeter = (cv2.arcLength(line, True) + np.pi for line in (contour, hull))
    hull_area = float(cv2.fillConvexPoly(np.zeros_like(lesion), hull, 1).sum())
    moments = cv2.moments(lesion, binaryImage=True)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    minor, major = np.linalg.eigvalsh(spread / area) + 1 / 12  # a pixel's own variance
    return [
        np.log(height / width),
        4 * np.pi * area / perimeter**2,
        area / hull_area,
        hull_perimeter / perimeter,
        area / (width * height),
        np.sqrt(minor / major),
    ]


def shape_contrast(pixels: Grey, region: Mask, aspect: float = 1.0) -> Floats:
    """The `SHAPE` features, and then the contrasts, of the region's largest part.

    Size is the region's share of the image. Contrasts are in standard deviations of the image,
    which cancels the scanner's gain.
    """
    grey, contour, lesion = window(pixels, region, aspect)
    mean, deviation = (value.item() for value in cv2.meanStdDev(pixels))
    contrast = np.array(contrasts(grey, lesion, mean)) / max(deviation, 1)
    size = np.log(np.count_nonzero(region) / region.size)
    return np.array([*_shape(contour, lesion), size, *contrast], np.float32)


class ShapeContrast(RegionExtractor):
    """Seven shape and five contrast features of the region. Needs no weights."""

    def names(self) -> tuple[str, ...]:
        return *SHAPE, *CONTRAST

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        def measure(sample: Inputs) -> Floats:
            pixels, region, aspect = sample
            return shape_contrast(pixels, region, aspect.item())

        return lambda samples: np.stack(list(in_threads(measure, samples)))


STEP = ShapeContrast
