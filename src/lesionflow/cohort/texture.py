"""Measure whether two aligned images share their fine texture."""

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey

FINE, COARSE = 0.8, 2.0
TILE = 16
MIN_TILES = 8


def agreement(first: Grey, second: Grey, transform: Floats) -> float:
    scale = np.sqrt(abs(np.linalg.det(transform[:2, :2])))
    if not 0.25 < scale < 4:
        return 0.0
    if scale < 1:
        first, second, transform, scale = second, first, np.linalg.inv(transform), 1 / scale
    size = first.shape[::-1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    a = _band(first, 1.0)
    b = cv2.warpAffine(_band(second, scale), transform[:2], size, flags=flags)
    aa, bb, ab = _tiles(a * a), _tiles(b * b), _tiles(a * b)
    valid = (aa > 0.1) & (bb > 0.1)
    if valid.sum() < MIN_TILES:
        return 0.0
    return float(np.clip(np.median(ab[valid] / np.sqrt(aa * bb)[valid]), 0, 1))


def _band(grey: Grey, scale: float) -> Floats:
    image = grey.astype(np.float32)
    fine = cv2.GaussianBlur(image, (0, 0), FINE * scale)
    return np.asarray(fine - cv2.GaussianBlur(image, (0, 0), COARSE * scale), np.float32)


def _tiles(image: Floats) -> Floats:
    rows, columns = (max(1, side // TILE) for side in image.shape)
    return np.asarray(cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)
