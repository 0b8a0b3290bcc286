"""Small pictures of scans, for pages that stay on this machine."""

from typing import NamedTuple

import cv2
import numpy as np

from lesionflow.arrays import Colour, Grey, Mask, Tensor
from lesionflow.reporting.pages import data_uri

_YELLOW = (0, 220, 255)


class Tile(NamedTuple):
    picture: str
    name: str
    label: str


def scaled_to(longest: int, pixels: Tensor) -> Tensor:
    size = [max(round(side * longest / max(pixels.shape[:2])), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def thumbnail(pixels: Grey | Colour, outline: Mask | None = None, longest: int = 200) -> str:
    """Colour is in OpenCV's order."""
    small = scaled_to(longest, pixels)
    if outline is not None:
        small = cv2.cvtColor(small, cv2.COLOR_GRAY2BGR) if small.ndim == 2 else small
        region = scaled_to(longest, outline * np.uint8(255))
        edges, _ = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(small, edges, -1, _YELLOW)
    return data_uri(
        cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes(), "jpeg"
    )
