"""Measure whether two aligned images share their texture.

Different scans of one organ can share an outline and an overlay, but not their speckle. Texture is
correlated tile by tile, and the median tile decides, so marks on a minority of tiles neither make
a match nor break one.
"""

from typing import NamedTuple

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, Mask


class Band(NamedTuple):
    """The detail between two Gaussian blurs, compared in square tiles. Lengths are pixels."""

    low: float
    high: float
    tile: int
    min_tiles: int


# Coarse enough to survive JPEG and resampling. A median of fewer tiles is chance.
SPECKLE = Band(low=0.8, high=2.0, tile=16, min_tiles=6)
# Outlasts speckle as the probe moves. It needs half a thumbnail of shared tissue, because in less
# the outline of any two breasts can fill most tiles.
ANATOMY = Band(low=2.0, high=6.0, tile=32, min_tiles=20)
LINE_HEIGHT = 11  # Pixels; a strip of detail thinner than this, on a flat ground, is writing.
MAX_ZOOM = 4.0  # Beyond this the overlap is too small to judge.
ROUNDING = 0.02  # Variance that rounding to whole grey levels leaves in a band.
TRACKING_ERROR = 1.5  # Pixels; about the width of a speckle.


def tissue(grey: Grey) -> Mask:
    """Mark what is neither a flat background nor writing on one."""
    step, gap = np.ones((3, 3), np.uint8), np.ones((LINE_HEIGHT, LINE_HEIGHT), np.uint8)
    flat = (cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, step) <= 1).astype(np.uint8)
    return np.asarray(
        cv2.morphologyEx(cv2.dilate(flat, step, iterations=2), cv2.MORPH_CLOSE, gap) == 0
    )


def likeness(first: Grey, second: Grey, transform: Floats, band: Band) -> float:
    """Correlate the tissue in two images, from 0 to 1.

    The 3 by 3 `transform` takes pixels of `first` to pixels of `second`. The median correlation is
    lowered by 1 / sqrt(tiles), since a small overlap agrees by chance more easily.
    """
    zoom = _zoom(transform)
    if not 1 / MAX_ZOOM < zoom < MAX_ZOOM:
        return 0.0
    if zoom < 1:  # Compare at the lower resolution, the only one that both images have.
        first, second, transform, zoom = second, first, np.linalg.inv(transform), 1 / zoom
    inside_first, inside_second = (tissue(grey).astype(np.float32) for grey in (first, second))
    shared = inside_first * _pull(inside_second, transform, first)
    cover = _tile_means(shared, band.tile)
    valid = cover > 0.5
    if valid.sum() < band.min_tiles:
        return 0.0

    def mean(values: Floats) -> Floats:
        return np.asarray(_tile_means(values * shared, band.tile)[valid] / cover[valid])

    a = _detail(first, inside_first, band.low, band.high)
    b = _pull(_detail(second, inside_second, band.low * zoom, band.high * zoom), transform, first)
    mean_a, mean_b = mean(a), mean(b)
    variances = (mean(a * a) - mean_a**2) * (mean(b * b) - mean_b**2)
    correlation = (mean(a * b) - mean_a * mean_b) / np.sqrt(np.maximum(variances, ROUNDING**2))
    return float(np.clip(np.median(correlation) - len(correlation) ** -0.5, 0, 1))


def refine(first: Grey, second: Grey, transform: Floats) -> Floats:
    """Improve a rough transform, adding the stretch and shear of tissue under a probe."""
    zoom = _zoom(transform)
    if not 1 / MAX_ZOOM < zoom < MAX_ZOOM:
        return transform
    inside_first, inside_second = (tissue(grey).astype(np.float32) for grey in (first, second))
    shared = inside_first * _pull(inside_second, transform, first)
    step = SPECKLE.tile
    centres = np.argwhere(shared[step // 2 :: step, step // 2 :: step])[:, ::-1] * step + step // 2
    if len(centres) < SPECKLE.min_tiles:
        return transform
    # Tracking assumes equal brightness, which the normalised detail has and the pixels may not.
    a = _detail(first, inside_first, SPECKLE.low, ANATOMY.high)
    b = _pull(
        _detail(second, inside_second, SPECKLE.low * zoom, ANATOMY.high * zoom), transform, first
    )
    a8, b8 = (np.clip(128 + 40 * detail, 0, 255).astype(np.uint8) for detail in (a, b))
    start = centres.astype(np.float32)
    end, _, _ = cv2.calcOpticalFlowPyrLK(a8, b8, start, start.copy(), maxLevel=1)
    fit, _ = cv2.estimateAffine2D(start, end, ransacReprojThreshold=TRACKING_ERROR, maxIters=100)
    return transform if fit is None else np.asarray(transform @ np.vstack([fit, [0, 0, 1]]))


def _zoom(transform: Floats) -> float:
    return float(np.sqrt(abs(np.linalg.det(transform))))


def _pull(image: Floats, transform: Floats, onto: Grey) -> Floats:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(image, transform[:2], onto.shape[::-1], flags=flags)
    return np.asarray(warped, np.float32)


def _detail(grey: Grey, inside: Floats, low: float, high: float) -> Floats:
    """Band-pass, then level the contrast so that an edge or a caliper weighs as speckle does."""

    def blur(sigma: float) -> Floats:
        # Averaging over tissue alone hides the edge of the scan area, which all scans share.
        total, weight = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (grey * inside, inside))
        return np.asarray(total / np.maximum(weight, 1e-6), np.float32)

    detail = (blur(low) - blur(high)) * inside
    window = 2 * round(2 * high) + 1
    energy = cv2.blur(detail * detail, (window, window))
    return np.asarray(detail / np.sqrt(energy + ROUNDING), np.float32)


def _tile_means(image: Floats, tile: int) -> Floats:
    rows, columns = (max(1, round(side / tile)) for side in image.shape)
    return np.asarray(cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)
