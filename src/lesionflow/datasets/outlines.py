"""The ways that an outline is stored, each drawn as a mask of its image's shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from lesionflow.arrays import Mask
from lesionflow.datasets.picture import Picture, check_size
from lesionflow.errors import UserError

Shape = tuple[int, int]
_SUBPIXEL_BITS = 4
_MOST_LABELS = 16  # more grey levels than this are blur or JPEG noise, not lesion numbers


@dataclass(frozen=True)
class MaskFile:
    name: str


@dataclass(frozen=True)
class Polygon:
    """Corners as x, y from the top left. `frame` is the size of the image they were drawn on."""

    points: tuple[tuple[float, float], ...]
    frame: Shape | None = None


@dataclass(frozen=True)
class Runs:
    """Alternating counts of background and lesion pixels, down each column in turn."""

    counts: tuple[int, ...]
    frame: Shape


@dataclass(frozen=True)
class Unusable:
    """An outline that exists but could not be understood, so the image's outline is incomplete."""

    reason: str


Outline = MaskFile | Polygon | Runs | Unusable


def box(
    left: float, top: float, right: float, bottom: float, frame: Shape | None = None
) -> Polygon:
    """`right` and `bottom` are the first column and row outside the box."""
    (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
    corners = (left, top), (right - 1, top), (right - 1, bottom - 1), (left, bottom - 1)
    return Polygon(corners if right > left and bottom > top else (), frame)


def circle(x: float, y: float, radius: float, frame: Shape | None = None) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 180 if radius > 0 else 0, endpoint=False)
    return Polygon(tuple((x + radius * np.cos(a), y + radius * np.sin(a)) for a in angles), frame)


def mask_from(picture: Picture) -> Mask:
    """Whatever is not black: 0/1, 0/255, label numbers or colours."""
    level = picture.pixels
    if level.ndim == 3:
        level = np.maximum(np.maximum(level[..., 0], level[..., 1]), level[..., 2])
    brightest = int(level.max())
    mask: Mask = level > 0
    if picture.lossy or np.count_nonzero(mask) > np.count_nonzero(level == brightest):
        counts = cv2.calcHist([level], [0], None, [256], [0, 256]).ravel()
        if picture.lossy or np.count_nonzero(counts) > _MOST_LABELS:
            if brightest > 32 and counts[brightest // 4 : brightest // 2].sum() > level.size / 10:
                raise UserError("the mask looks like a picture, not two levels")
            mask = level > brightest // 2
    if mask[[0, -1]].all() and mask[:, [0, -1]].all() and not mask.all():
        raise UserError("the mask covers the whole border, so it seems to be black on white")
    return mask


def _check_aspect(found: Shape, wanted: Shape) -> None:
    """Rounding each side to whole pixels can move the ratio by a pixel's worth."""
    slack = max(0.01, 1 / max(min(*found, *wanted), 1))
    if min(found) < 1 or abs(found[0] * wanted[1] / (found[1] * wanted[0]) - 1) > slack:
        raise UserError(
            f"the outline is for {found[1]} by {found[0]} pixels and the image has "
            f"{wanted[1]} by {wanted[0]}; their aspect ratios differ"
        )


def _fitted(mask: Mask, shape: Shape) -> Mask:
    if mask.shape == shape:
        return mask
    _check_aspect((mask.shape[0], mask.shape[1]), shape)
    return cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _filled(polygon: Polygon, shape: Shape) -> Mask:
    points = np.array(polygon.points, float).reshape(-1, 2)
    if len(points) < 3 or not (np.abs(points) < 10 * max(polygon.frame or shape)).all():
        raise UserError("the outline has no area, or lies far outside the image")
    if polygon.frame and polygon.frame != shape:
        _check_aspect(polygon.frame, shape)
        points = (points + 0.5) * np.divide(shape, polygon.frame)[::-1] - 0.5
    corners = np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)
    mask = cv2.fillPoly(np.zeros(shape, np.uint8), [corners], 1, shift=_SUBPIXEL_BITS) > 0
    if not mask.any():
        raise UserError("the outline lies outside the image")
    return mask


def _unrolled(runs: Runs) -> Mask:
    height, width = runs.frame
    check_size(height, width)
    if min((height, width, *runs.counts)) < 0 or sum(runs.counts) != height * width:
        raise UserError("the outline's run lengths do not add up to its size")
    flat = np.repeat(np.arange(len(runs.counts)) % 2 == 1, runs.counts)
    return np.ascontiguousarray(flat.reshape(width, height).T)


def draw(outlines: Sequence[Outline], shape: Shape, load: Callable[[str], Picture]) -> Mask:
    """The union of the outlines. If any cannot be drawn, the union would mislead, so this fails."""
    union = np.zeros(shape, bool)
    for outline in outlines:
        match outline:
            case MaskFile(name):
                try:
                    union |= _fitted(mask_from(load(name)), shape)
                except UserError as error:
                    raise UserError(f"{name}: {error}") from error
            case Polygon():
                union |= _filled(outline, shape)
            case Runs():
                union |= _fitted(_unrolled(outline), shape)
            case Unusable(reason):
                raise UserError(reason)
    return union
