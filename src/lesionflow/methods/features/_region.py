"""What every extractor that measures a region shares."""

import cv2
import numpy as np

from lesionflow.arrays import Grey, Mask, Tensor
from lesionflow.methods.data import Sample
from lesionflow.methods.steps import Extractor, Inputs

CONTRAST = ("surround", "margin", "heterogeneity", "posterior", "echogenicity")

# Lesions are measured at this many pixels across, so that neither a scanner's resolution nor the
# staircase of a small outline counts as shape, and a mammogram costs no more than an ultrasound.
_ACROSS = 96


def _area(contour: Tensor) -> float:
    return cv2.contourArea(contour) + len(contour) / 2


def _largest_part(region: Mask) -> Mask:
    contours, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if len(contours) < 2:
        return region
    blank = np.zeros(region.shape, np.uint8)
    return region & (cv2.drawContours(blank, [max(contours, key=_area)], -1, 1, cv2.FILLED) > 0)


def window(pixels: Grey, region: Mask, aspect: float) -> tuple[Tensor, Tensor, Tensor]:
    """The lesion with its surroundings, at the standard size, in square pixels.

    Returns the grey values, the contour of the region's largest part, and that part filled.
    """
    region = _largest_part(region)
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
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    contour = max(contours, key=_area)
    filled = cv2.drawContours(np.zeros_like(inside), [contour], -1, 1, cv2.FILLED)
    return cv2.resize(pixels[box], size, interpolation=how).astype(np.float32), contour, filled


def contrasts(grey: Tensor, lesion: Tensor, image_mean: float) -> list[float]:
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


class RegionExtractor(Extractor):
    """Its inputs are the pixels, the region, and the pixels' aspect."""

    def inputs(self, sample: Sample) -> Inputs:
        loaded = sample.scan()
        return loaded.pixels, loaded.region_or_all(), np.array([loaded.pixel_aspect()])
