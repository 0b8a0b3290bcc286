"""One lesion at a standard size, and the measurements of its echoes."""

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, Mask, Tensor
from lesionflow.methods.features import _cooccurrence
from lesionflow.methods.features._outline import Curve, Outline, length
from lesionflow.methods.features._region import CONTRAST, contrasts, window

_BINS = 32
_SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16


def _curve(contour: Tensor) -> Curve:
    """The lesion's edge, without the staircase of its pixels."""
    centres = contour[:, 0] @ np.array([1, 1j])
    # A contour runs through pixel centres; the edge lies half a pixel further out. Without this
    # step a lesion one pixel wide would have no area.
    if len(centres) < 8:
        corners: Curve = centres.mean() + np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j]) / 2
        return corners
    smooth = np.convolve(np.concatenate((centres[-3:], centres, centres[:3])), _SMOOTHING, "valid")
    edge: Curve = smooth[1:-1] + 0.5j * np.exp(1j * np.angle(smooth[2:] - smooth[:-2]))
    return edge


def _histogram(values: Tensor) -> Floats:
    return np.bincount(values.astype(np.intp) * _BINS // 256, minlength=_BINS) / len(values)


class Lesion:
    """The largest part of a region, holes filled, at a standard size and in square pixels.

    Grey differences are in standard deviations of the image, which cancels the scanner's gain.
    """

    def __init__(self, pixels: Grey, region: Mask, aspect: float = 1.0) -> None:
        self.grey, self.contour, self.filled = window(pixels, region, aspect)
        self.inside: Mask = self.filled.view(bool)
        self.values = self.grey[self.inside]
        self.left, self.top, self.width, self.height = cv2.boundingRect(self.contour)
        self.image_mean, deviation = (value.item() for value in cv2.meanStdDev(pixels))
        self.unit: float = max(deviation, 1)
        self.outline = Outline.of(_curve(self.contour))

    def box(self, margin: int = 0) -> tuple[slice, slice]:
        return (
            slice(max(self.top - margin, 0), self.top + self.height + margin),
            slice(max(self.left - margin, 0), self.left + self.width + margin),
        )

    def texture(self) -> Floats:
        box = self.box()
        levels = _cooccurrence.quantise(self.grey[box], self.inside[box])
        return _cooccurrence.texture(_cooccurrence.matrices(levels))

    def intensity(self) -> list[float]:
        """Mean against the image's, standard deviation, skewness."""
        mean, deviation = float(self.values.mean()), float(self.values.std())
        centred = (self.values - mean) / max(deviation, 1)
        skewness = float((centred * centred * centred).mean())
        return [(mean - self.image_mean) / self.unit, deviation / self.unit, skewness]

    def gradient(self) -> list[float]:
        """Mean gradient magnitude per pixel, inside the lesion and along its edge."""
        box = self.box(2)
        grey = self.grey[box]
        across, down = (cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
        magnitude = np.sqrt(across * across + down * down) / self.unit
        x, y = self.contour[:, 0].T
        edge = magnitude[y - box[0].start, x - box[1].start]
        return [float(magnitude[self.inside[box]].mean()), float(edge.mean())]

    def orientation(self) -> float:
        """The long axis's angle to the skin, from 0 to 90 degrees."""
        return abs(float(np.degrees(self.outline.tilt)))

    def circumference(self) -> list[float]:
        """The lengths of the outline and of its convex hull, over the best ellipse's."""
        points = self.outline.points
        hull = cv2.convexHull(points.astype(np.complex64).view(np.float32).reshape(-1, 2))
        ellipse = self.outline.ellipse_length()
        return [length(points) / ellipse, cv2.arcLength(hull, True) / ellipse]

    def _reach(self) -> int:
        """Tissue counts as surrounding the lesion within half its radius."""
        return int(np.sqrt(len(self.values) / np.pi) / 2) + 1

    def tissue_contrast(self) -> list[float]:
        """Tissue less lesion: the surroundings against all of it, and two bands along its edge."""
        box = self.box(self._reach())
        found = dict(zip(CONTRAST, contrasts(self.grey[box], self.filled[box], 0), strict=True))
        return [found["surround"] / self.unit, found["margin"] / self.unit]

    def surroundings(self) -> Tensor:
        """The grey values of the tissue around the lesion; its own, if it fills the image."""
        reach = self._reach()
        box = self.box(reach)
        distance = cv2.distanceTransform(1 - self.filled[box], cv2.DIST_L2, 3)
        around: Tensor = self.grey[box][(distance > 0) & (distance <= reach)]
        return around if around.size else self.values

    def histogram_change(self) -> list[float]:
        """Hellinger and Kolmogorov-Smirnov distances between the lesion and its surroundings."""
        own, around = _histogram(self.values), _histogram(self.surroundings())
        hellinger = np.sqrt(((np.sqrt(own) - np.sqrt(around)) ** 2).sum() / 2)
        return [float(hellinger), float(np.abs((own - around).cumsum()).max())]

    def behind(self) -> tuple[Floats, Floats]:
        """Mean grey of each column under the lesion, and of the strips to the left and right.

        The outer sixths are skipped, since edge shadows are not a posterior feature. Whatever
        lies beyond the image is absent.
        """
        bottom, right, sixth = self.top + self.height, self.left + self.width, self.width // 6
        below = self.grey[bottom : bottom + self.height]
        if not below.size:
            return np.empty(0), np.empty(0)
        columns = below.mean(0)
        strips = columns[max(self.left - 3 * sixth, 0) : self.left], columns[right:][: 3 * sixth]
        sides = np.array([strip.mean() for strip in strips if strip.size])
        return columns[self.left + sixth : right - sixth], sides

    def posterior_contrast(self) -> list[float]:
        """Tissue under the lesion, less the lesion, the darker side and the brighter side."""
        under, sides = self.behind()
        if not under.size:
            return [0.0] * 3
        level = under.mean()
        others = self.values.mean(), min(sides, default=level), max(sides, default=level)
        return [float(level - other) / self.unit for other in others]
