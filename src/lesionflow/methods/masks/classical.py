"""Finding a lesion without training: a dark, roughly elliptical region, outlined by its edges.

After section 2.4 of "Breast Ultrasound Computer-Aided Diagnosis System Based on Mass Irregularity
Features in Frequency Domain", which gives the ideas but no algorithm. Constants were set on BUSI.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Grey, Ints, Mask, Tensor
from lesionflow.methods.data import Scan
from lesionflow.methods.steps import MaskMethod

# Images are searched at about this many pixels a side, whatever their size.
_SIDE = 128
# Gaussian deviations of the detail and of the background, for small lesions and for large ones.
_SCALES = (0.5, 10), (3, 20)
# Grey levels, added before dividing so that noise in black areas does not count as contrast.
_BLACK = 20
_THRESHOLDS = 0.5, 0.6, 0.7, 0.78, 0.85, 0.9, 0.95, 1.0
# Shares of the image's area.
_SMALLEST, _LARGEST = 0.003, 0.6
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))

# The contour crosses each ray from the region's centre at one stop, a multiple of its radius.
_RAYS = 90
_STOPS = np.linspace(0.7, 1.6, 28)
# Costs of straying from the region and of changing stop, and the reward for a Canny edge.
_PULL, _BEND, _CANNY = 0.3, 0.1, 0.5


def _shrunk(scan: Scan) -> Grey:
    rows, columns = scan.pixels.shape
    shape = np.clip(np.sqrt(rows * scan.pixel_aspect() / columns), 1 / 4, 4)
    size = round(_SIDE / shape), round(_SIDE * shape)
    # Skipping pixels first bounds the cost; enough remain to average the speckle away.
    sparse = scan.pixels[:: max(rows // (4 * size[1]), 1), :: max(columns // (4 * size[0]), 1)]
    small: Tensor = cv2.resize(sparse, size, interpolation=cv2.INTER_AREA)
    return small


def _score(smooth: Tensor, contour: Tensor) -> float:
    """How much darker a region is than its rim, discounted for being unlike a lesion."""
    rows, columns = smooth.shape
    left, top, width, height = cv2.boundingRect(contour)
    x0, y0 = max(left - 4, 0), max(top - 4, 0)
    grey = smooth[y0 : top + height + 4, x0 : left + width + 4]
    inside = np.zeros(grey.shape, np.uint8)
    cv2.drawContours(inside, [contour], -1, 1, cv2.FILLED, offset=(-x0, -y0))
    rim = cv2.dilate(inside, _DISC, iterations=2) - inside
    contrast = cv2.mean(grey, rim)[0] - cv2.mean(grey, inside)[0]
    m = cv2.moments(contour)
    area = m["m00"]
    # Of all shapes with given second moments, an ellipse has the largest area.
    ellipticity = area**2 / (4 * np.pi * np.sqrt(m["mu20"] * m["mu02"] - m["mu11"] ** 2))
    depth, sideways = m["m01"] / area / rows, m["m10"] / area / columns - 0.5
    # The glandular layer lies under the skin and fat, and above the muscle.
    place = np.exp(-(((depth - 0.35) / 0.3) ** 2 + (sideways / 0.55) ** 2) / 2)
    x, y = contour[:, 0].T
    cut = np.mean((x == 0) | (y == 0) | (x == columns - 1) | (y == rows - 1))
    whole = np.exp(-2.5 * cut)
    return float(contrast * ellipticity**0.35 * (area / smooth.size) ** 0.15 * place * whole)


def _candidates(smooth: Tensor) -> Iterator[Tensor]:
    """Regions darker than their background, at two scales and on a ladder of thresholds."""
    for detail, background in _SCALES:
        # Dividing by the background parts a lesion from the deep tissue, which is dark too.
        fine, coarse = (cv2.GaussianBlur(smooth, (0, 0), sigma) for sigma in (detail, background))
        relative = (fine + _BLACK) / (coarse + _BLACK)
        for level in _THRESHOLDS:
            # Opening cuts the thin bridges that join a lesion to fat and to shadows.
            dark = cv2.morphologyEx((relative < level).view(np.uint8), cv2.MORPH_OPEN, _DISC)
            for contour in cv2.findContours(dark, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
                # Holes run the other way round, which gives them a negative share.
                share = -cv2.contourArea(contour, oriented=True) / smooth.size
                if _SMALLEST < share < _LARGEST:
                    yield contour


def _cheapest_loop(cost: Floats) -> Ints:
    """One stop on each ray, at most one apart. Half a lap before and after lets the ends meet."""
    rays, stops = cost.shape
    totals = np.full((2 * rays, stops + 2), np.inf)
    totals[0, 1:-1] = 0
    for ray in range(1, 2 * rays):
        last = totals[ray - 1]
        moved = np.minimum(last[:-2], last[2:]) + _BEND
        totals[ray, 1:-1] = np.minimum(last[1:-1], moved) + cost[ray % rays]
    path, bend = [int(totals[-1].argmin())], np.array([_BEND, 0, _BEND])
    for before in totals[-2::-1]:
        stop = path[-1]
        path.append(stop - 1 + int((before[stop - 1 : stop + 2] + bend).argmin()))
    half = rays // 2
    loop: Ints = np.roll(path[::-1][half : half + rays], half) - 1
    return loop


def _linked_edges(smooth: Tensor, contour: Tensor) -> Floats:
    """The closed path near a contour that best follows Canny edges from dark to bright."""
    moments = cv2.moments(contour)
    centre = complex(moments["m10"], moments["m01"]) / moments["m00"]
    points = contour[:, 0] @ np.array([1, 1j]) - centre
    angles = np.arange(_RAYS) * 2 * np.pi / _RAYS
    reach = np.interp(angles, np.angle(points), np.abs(points), period=2 * np.pi)
    reach = np.convolve(np.pad(reach, 2, "wrap"), np.ones(5) / 5, "valid") + 0.5
    directions = np.exp(1j * angles)[:, None]
    grid = centre + directions * reach[:, None] * _STOPS
    x, y = grid.real.astype(np.float32), grid.imag.astype(np.float32)

    def on_rays(image: Tensor) -> Tensor:
        return cv2.remap(image, x, y, cv2.INTER_LINEAR)

    across, down = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    outward = on_rays(across) * directions.real + on_rays(down) * directions.imag
    strong = max(float(outward.max(1).mean()), 1)
    slopes = across.astype(np.int16), down.astype(np.int16)
    edges = cv2.Canny(*slopes, strong / 4, strong / 2, L2gradient=True)
    on_edge = on_rays(edges.astype(np.float32) / 255) * (outward > 0)
    # Where edges are missing, as in a shadow, the path keeps near the region that was found.
    cost = _PULL * np.abs(_STOPS - 1.1) - _CANNY * on_edge - np.clip(outward / strong, -1, 1)
    loop = grid[np.arange(_RAYS), _cheapest_loop(cost)]
    return np.column_stack([loop.real, loop.imag])


class Classical(MaskMethod):
    """The one region that looks most like a dark lesion. Needs no training."""

    detects = True
    smoothing: float = Field(
        1.5, gt=0, le=8, description="The Gaussian's deviation, in 128ths of the image's side"
    )
    min_score: float = Field(
        0.2, ge=0, description="Below this, nothing is found; in deviations of the image's grey"
    )

    def find(self, scan: Scan) -> Mask | None:
        smooth = cv2.GaussianBlur(_shrunk(scan).astype(np.float32), (0, 0), self.smoothing)
        scored = ((_score(smooth, contour), contour) for contour in _candidates(smooth))
        score, contour = max(scored, key=lambda pair: pair[0], default=(0.0, None))
        if contour is None or score <= self.min_score * max(float(smooth.std()), _BLACK):
            return None
        zoom = np.divide(scan.pixels.shape, smooth.shape)[::-1]
        corners = (_linked_edges(smooth, contour) + 0.5) * zoom - 0.5
        region = np.zeros(scan.pixels.shape, np.uint8)
        cv2.fillPoly(region, [np.rint(corners).astype(np.int32)], 1)
        return region.view(bool) if region.any() else None


STEP = Classical
