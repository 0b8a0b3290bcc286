"""A dozen measures of an outline's shape and of the contrast across it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, Mask, Tensor
from lesionflow.hardware import in_threads
from lesionflow.methods.data import Sample
from lesionflow.methods.steps import Extractor, Inputs

SHAPE = ("depth_to_width", "circularity", "solidity", "convexity", "extent", "roundness", "size")
CONTRAST = ("surround", "margin", "heterogeneity", "posterior", "echogenicity")

# Lesions are measured at this many pixels across, so that neither a scanner's resolution nor the
# staircase of a small outline counts as shape, and a mammogram costs no more than an ultrasound.
_ACROSS = 96


def _window(pixels: Grey, region: Mask, aspect: float) -> tuple[Tensor, Tensor]:
    """The lesion with its surroundings, at the standard size, in square pixels."""
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    reach = max(width, height) // 2 + 1
    box = np.s_[
        max(top - reach, 0) : top + height + 2 * reach, max(left - reach, 0) : left + width + reach
    ]
    zoom = _ACROSS / max(width, height * aspect)
    rows, columns = pixels[box].shape
    size = max(round(columns * zoom), 1), max(round(rows * zoom * aspect), 1)
    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    cover = cv2.resize(region[box].astype(np.float32), size, interpolation=how)
    inside = (cover >= cover.max() / 2).astype(np.uint8)
    return cv2.resize(pixels[box], size, interpolation=how).astype(np.float32), inside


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


def _contrast(grey: Tensor, lesion: Tensor, image_mean: float) -> list[float]:
    depth = cv2.distanceTransform(lesion, cv2.DIST_L2, 3)
    distance = cv2.distanceTransform(1 - lesion, cv2.DIST_L2, 3)
    inside, outside = lesion > 0, lesion == 0
    radius = np.sqrt(inside.sum() / np.pi)
    band = 0.2 * radius + 1
    left, top, width, height = cv2.boundingRect(lesion)
    below = grey[top + height : top + 2 * height]

    def difference(first: Tensor, second: Tensor) -> float:
        # A lesion at the image's edge has no tissue on that side to contrast with.
        return float(first.mean() - second.mean()) if first.size and second.size else 0.0

    return [
        difference(grey[outside & (distance < radius / 2)], grey[inside]),
        difference(grey[outside & (distance < band)], grey[inside & (depth < band)]),
        float(grey[inside].std()),
        difference(below[:, left : left + width], below),
        float(grey[inside].mean()) - image_mean,
    ]


def shape_contrast(pixels: Grey, region: Mask, aspect: float = 1.0) -> Floats:
    """The `SHAPE` and then the `CONTRAST` features of the region's largest part.

    Size is the region's share of the image. Contrasts are in standard deviations of the image,
    which cancels the scanner's gain.
    """
    grey, inside = _window(pixels, region, aspect)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    contour = max(contours, key=cv2.contourArea)
    lesion = cv2.drawContours(np.zeros_like(inside), [contour], -1, 1, cv2.FILLED)
    mean, deviation = (value.item() for value in cv2.meanStdDev(pixels))
    contrast = np.array(_contrast(grey, lesion, mean)) / max(deviation, 1)
    size = np.log(np.count_nonzero(region) / region.size)
    return np.array([*_shape(contour, lesion), size, *contrast], np.float32)


class ShapeContrast(Extractor):
    """Seven shape and five contrast features of the region. Needs no weights."""

    def inputs(self, sample: Sample) -> Inputs:
        loaded = sample.scan()
        return loaded.pixels, loaded.region_or_all(), np.array([loaded.pixel_aspect()])

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        def measure(sample: Inputs) -> Floats:
            pixels, region, aspect = sample
            return shape_contrast(pixels, region, aspect.item())

        return lambda samples: np.stack(list(in_threads(measure, samples)))


STEP = ShapeContrast
