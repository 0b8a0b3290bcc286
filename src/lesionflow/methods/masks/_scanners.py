"""An outlined image as another scanner and operator might have taken it."""

import cv2
import numpy as np

from lesionflow.arrays import Grey, Tensor
from lesionflow.methods.data import Scan
from lesionflow.methods.windows import Window

_SCREEN = 1400  # Pixels a side. A larger image is no screenshot, and is reduced to the size of one.


def unmarked(scan: Scan) -> Scan:
    """Without thin bright strokes. Calipers sit on lesions, and would give them away."""
    pixels, region = scan.pixels, scan.region
    if (step := -(-max(pixels.shape) // _SCREEN)) > 1:
        size = pixels[::step, ::step].shape[::-1]
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
        region = None if region is None else np.ascontiguousarray(region[::step, ::step])
    around, tissue = np.ones((3, 3), np.uint8), cv2.medianBlur(pixels, 7)
    thin = cv2.morphologyEx(pixels, cv2.MORPH_TOPHAT, around) > 40
    ink = (thin | (cv2.subtract(pixels, tissue) > 80)) & (pixels > 150)
    return Scan(np.where(cv2.dilate(ink.view(np.uint8), around), tissue, pixels), region)


def _reframed(scan: Scan, frame: Window, mirrored: bool) -> Scan:
    """What lies beyond the image is filled with its reflection, lesions included."""
    inside = frame.within(scan.pixels.shape)
    margins = np.abs(np.subtract(frame, inside)).reshape(2, 2)

    def moved(image: Tensor) -> Tensor:
        padded = np.pad(inside.cut(image), margins, "reflect")
        return np.ascontiguousarray(padded[:, ::-1] if mirrored else padded)

    return Scan(moved(scan.pixels), None if scan.region is None else moved(scan.region))


def from_afar(scan: Scan, random: np.random.Generator) -> Scan:
    """With a field up to 1.7 times as wide and deep, and so a smaller lesion."""
    down, across = np.multiply(scan.pixels.shape, random.uniform(0, 0.7))
    left = across * random.uniform()
    frame = Window.of(scan.pixels).grown(0, down * random.uniform(0.7, 1.2), left, across - left)
    return _reframed(scan, frame, random.uniform() < 0.7)


def close_up(scan: Scan, random: np.random.Generator) -> Scan:
    """Loosely around the lesion, or around a random spot of a normal image."""
    if scan.region is not None and scan.region.any():
        box = Window.around(scan.region)
    else:
        corner = (random.uniform(0, (0.5, 0.7)) * scan.pixels.shape).astype(int)
        top, left, height, width = *corner, *random.uniform(0.1, 0.3, 2) * scan.pixels.shape
        box = Window(top, top + 1, left, left + 1).grown(0, height, 0, width)
    margins = np.sqrt(np.prod(box.shape)) * random.uniform(0.15, 0.95, 4)
    return _reframed(scan, box.grown(*margins).within(scan.pixels.shape), random.uniform() < 0.5)


def retuned(pixels: Grey, random: np.random.Generator) -> Grey:
    """With another sharpness, dynamic range, gain and gain by depth."""
    shares, style = pixels.astype(np.float32) / 255, random.uniform()
    if style < 0.5:
        shares = np.asarray(cv2.GaussianBlur(shares, (0, 0), random.uniform(0.4, 1.2)))
    elif style < 0.75:
        shares += random.uniform(0.3, 1) * (shares - cv2.GaussianBlur(shares, (0, 0), 1.5))
    by_depth = np.exp(np.linspace(-1, 1, len(shares)) * random.uniform(-0.4, 0.3))[:, None]
    curved = shares.clip(0, 1) ** np.exp(random.uniform(-0.4, 0.5))
    tuned: Grey = (255 * curved * random.uniform(0.7, 1.2) * by_depth).clip(0, 255).astype(np.uint8)
    return tuned
