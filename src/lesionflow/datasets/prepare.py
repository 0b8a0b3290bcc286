"""From a decoded picture to the scan that steps see, for training and prediction alike."""

from dataclasses import dataclass

import numpy as np

from lesionflow.arrays import Grey, Mask
from lesionflow.datasets.picture import Picture
from lesionflow.datasets.scan_area import crop_to_scan
from lesionflow.errors import UserError

MIN_SIDE = 8


@dataclass(frozen=True)
class Prepared:
    """The scan area, and where it lies in the file's pixels."""

    pixels: Grey
    top: int
    left: int

    def cut(self, mask: Mask) -> Mask:
        """The part of a full-size mask that lies on the scan area."""
        height, width = self.pixels.shape
        inside = mask[self.top : self.top + height, self.left : self.left + width]
        if 2 * np.count_nonzero(inside) < np.count_nonzero(mask):
            raise UserError("most of the outline lies outside the scan area")
        return np.ascontiguousarray(inside)


def prepare(picture: Picture) -> Prepared:
    grey = picture.grey()
    top, bottom, left, right = picture.tissue or (0, grey.shape[0], 0, grey.shape[1])
    grey = grey[top:bottom, left:right]
    if min(grey.shape) < MIN_SIDE:
        raise UserError(f"{grey.shape[1]} by {grey.shape[0]} pixels is too small to be a scan")
    area = crop_to_scan(np.ascontiguousarray(grey))
    return Prepared(np.ascontiguousarray(area.pixels), top + area.top, left + area.left)
