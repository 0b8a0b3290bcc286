"""Crop a screenshot or a film to the anatomy it shows."""

from typing import NamedTuple

import cv2
import numpy as np

from lesionflow.arrays import Grey


class ScanArea(NamedTuple):
    """The cropped image, and where its first pixel lay in the original."""

    pixels: Grey
    top: int
    left: int


def crop_to_scan(grey: Grey) -> ScanArea:
    """Crop to the largest solid bright region."""
    solid = cv2.morphologyEx((grey > 8).astype(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    count, _, stats, _ = cv2.connectedComponentsWithStats(solid)
    if count == 1:
        return ScanArea(grey, 0, 0)
    left, top, width, height, _ = stats[1 + stats[1:, cv2.CC_STAT_AREA].argmax()].tolist()
    return ScanArea(grey[top : top + height, left : left + width].copy(), top, left)
