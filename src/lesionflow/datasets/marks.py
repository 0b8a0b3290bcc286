"""Flags for marks that the scanner or its operator burned into an image.

Sonographers measure, label and colour what worries them, so a model can learn the marks instead
of the lesion. The flags let a report check for that. Lengths are in screen pixels, because
scanners draw their overlays at much the same size whatever the depth of the scan.
"""

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike, Rect

from lesionflow.arrays import Colour, Grey, Mask

MIN_SIDE = 16  # A smaller image has no room for a mark.
MAX_SIDE = 1400  # A larger image is no screenshot, and is reduced to the size of one.

COLUMNS = 64  # Colour is looked for in this many columns: enough to land on a small vessel.
COLOURED = 24  # Chroma (largest channel less smallest) above compression noise.
VIVID = 64  # Chroma of flow maps, which are saturated so as to stand out.
TINT_SPREAD = 12  # A tint keeps within this much of one hue, in OpenCV's units of 2 degrees.
BOX_SIDE = 0.12  # A flow box spans at least this share of the image each way.
MARGIN = 0.08  # Coloured logos and legends keep within this share of the image's edge.
VESSEL = 5  # A patch of flow is this thick; a pen stroke is not.

INK = 150  # Overlays are drawn brighter than this, to be legible on tissue.
CONTRAST = 35  # How far a stroke must stand above the tissue on both sides of it.
STROKE = 7  # Pen strokes are thinner than this.
ARM = 4  # The smallest calipers reach this far from their centre.
CALIPER = 20  # A caliper and its number lie within this radius.
STEM = 7  # The smallest legible letters are this tall.
LETTER = 32  # The largest are this tall.
LETTER_GAP = 17  # Stems of one word are no further apart.
SHORT_WORD = 2  # Stems in "LT".
LONG_WORD = 3  # More stems than a caliper and its number have.
UPRIGHT, DIAGONAL = (0, 1), (1, 1)  # The (y, x) direction of an arm of "+" and of "x".


class Marks(NamedTuple):
    """Which kinds of grey mark an image shows."""

    calipers: bool
    text: bool


def has_doppler(colour: Colour) -> bool:
    """Whether an RGB image shows colour flow, or the coloured box in which flow is sought."""
    height, width, _ = colour.shape
    if min(height, width) < MIN_SIDE:
        return False
    # Every row is sampled, since the top and bottom of a box are one pixel thick.
    step = max(1, width // COLUMNS)
    columns = cv2.resize(
        colour[:, : width // step * step], (width // step, height), interpolation=cv2.INTER_NEAREST
    )
    chroma = _chroma(columns)
    if chroma.max() <= COLOURED:
        return False
    chroma *= ~_tinted(columns, chroma)
    return _has_box(chroma > COLOURED) or _has_flow(colour, chroma > VIVID, step)


def _chroma(colour: MatLike) -> Grey:
    red, green, blue = cv2.split(colour)
    return np.asarray(cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue))


def _tinted(colour: MatLike, chroma: Grey) -> Mask:
    """The pixels of the image's own hue, if most of its tissue has one."""
    tinged = chroma > COLOURED // 4
    if np.count_nonzero(tinged) < 0.6 * np.count_nonzero(colour[..., 1] > VIVID // 2):
        return np.zeros_like(tinged)
    hue = cv2.cvtColor(colour, cv2.COLOR_RGB2HSV)[..., 0]
    offset = cv2.absdiff(hue, np.full_like(hue, np.bincount(hue[tinged]).argmax()))
    return np.asarray((offset <= TINT_SPREAD) | (offset >= 180 - TINT_SPREAD))


def _has_box(coloured: Mask) -> bool:
    """Look for two thin, long, level lines, one over the other. A steered box has them too."""
    height, width = coloured.shape
    thin = coloured[3:-3] & ~coloured[:-6] & ~coloured[6:]
    rows = np.flatnonzero(thin.sum(axis=1) > BOX_SIDE * width)
    # Rows of lettering and dotted measurement lines are broken; the sides of a box are not.
    lines = cv2.erode(thin.view(np.uint8), np.ones((1, max(1, int(BOX_SIDE * width))), np.uint8))
    rows = rows[lines[rows].any(axis=1)]
    return bool(len(rows) and rows[-1] - rows[0] > BOX_SIDE * height)


def _has_flow(colour: Colour, vivid: Mask, step: int) -> bool:
    """Check at full resolution whether a vivid sample lies in a patch thicker than a stroke."""
    vivid = vivid & (vivid.mean(axis=1, keepdims=True) < 0.7)  # A painted bar fills its rows.
    runs = cv2.erode(vivid.view(np.uint8), np.ones((VESSEL, 1), np.uint8))
    top, left = (max(VESSEL // 2, int(MARGIN * side)) for side in vivid.shape)
    rows, columns = np.nonzero(runs[top:-top, left:-left])
    if not len(rows):
        return False
    some = np.s_[:: 1 + len(rows) // 256, None, None]
    down, across = np.indices((VESSEL, VESSEL)) - VESSEL // 2
    patches = colour[top + rows[some] + down, (left + columns[some]) * step + across]
    solid = _chroma(patches.reshape(len(patches), -1, 3)).min(axis=1) > VIVID
    return bool(solid.sum() > VESSEL // 2)


def find_marks(grey: Grey) -> Marks:
    """Look for measurement calipers and for lettering on an image cropped to its scan area."""
    if (factor := -(-max(grey.shape) // MAX_SIDE)) > 1 and min(grey.shape) >= factor:
        size = (grey.shape[1] // factor, grey.shape[0] // factor)
        grey = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
    if min(grey.shape) < MIN_SIDE:
        return Marks(calipers=False, text=False)

    # Letters hold crosses and calipers hold stems, so the surest reading goes first: long words,
    # then crosses outside them, then short words away from the crosses and their numbers.
    stems = _stems(grey)
    words = _words(stems, LONG_WORD)
    calipers = False
    for direction in UPRIGHT, DIAGONAL:
        crosses = [
            (x, y)
            for x, y in _crosses(grey, direction)
            if not any(-LETTER <= x - u < w + LETTER and v <= y < v + h for u, v, w, h in words)
        ]
        # A distance has two ends, further apart than the corners of one letter.
        calipers |= bool(crosses) and bool(np.ptp(crosses, axis=0).max() > CALIPER)
        if direction == UPRIGHT:
            for centre in crosses:
                cv2.circle(stems, centre, CALIPER, 0, cv2.FILLED)
    return Marks(calipers=calipers, text=bool(words or _words(stems, SHORT_WORD)))


def _crosses(grey: Grey, direction: tuple[int, int]) -> list[tuple[int, int]]:
    """Find the (x, y) of crosses with an arm in `direction`: four bright arms, dark between."""
    dy, dx = direction
    arms = np.array([(dy, dx), (dx, -dy), (-dy, -dx), (-dx, dy)])
    between = (arms + np.roll(arms, 1, axis=0)).clip(-1, 1) * (ARM if dy else ARM - 1)
    # Some scanners leave the centre open, so as not to hide the point being measured.
    on = np.concatenate([arms * reach for reach in range(2, ARM + 1)])

    def shifted(offset: tuple[int, int]) -> Grey:
        y, x = offset
        return grey[ARM + y : len(grey) - ARM + y, ARM + x : grey.shape[1] - ARM + x]

    ink = reduce(np.minimum, map(shifted, on))
    a, b, c, d = map(shifted, between)
    # The second brightest gap, because the measurement line may run through one of them.
    tissue = cv2.max(cv2.min(cv2.max(a, b), cv2.max(c, d)), cv2.max(cv2.min(a, b), cv2.min(c, d)))
    found = (cv2.subtract(ink, tissue) > CONTRAST) & (ink > INK)
    boxes = _boxes(cv2.dilate(found.view(np.uint8), np.ones((ARM, ARM), np.uint8)))
    return [(ARM + x + w // 2, ARM + y + h // 2) for x, y, w, h in boxes]


def _stems(grey: Grey) -> MatLike:
    """Mask thin, bright, upright strokes. Echoes lie across the beam, so tissue has few."""
    ridge = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((1, STROKE), np.uint8))
    strokes = ((ridge > CONTRAST) & (grey > INK)).view(np.uint8)
    widened = cv2.dilate(strokes, np.ones((1, 2), np.uint8))  # Lets in slants and curves.
    return cv2.morphologyEx(widened, cv2.MORPH_OPEN, np.ones((STEM, 1), np.uint8))


def _words(stems: MatLike, count: int) -> list[Rect]:
    """Find the boxes, as tall as lettering, in which `count` stems or more stand side by side."""
    words: list[Rect] = []
    for x, y, w, h in _boxes(cv2.dilate(stems, np.ones((1, LETTER_GAP), np.uint8))):
        # The maker's logo at the top marks the side of the probe, and is on every image.
        is_logo = y < LETTER and w < 3 * LETTER
        if h <= LETTER and not is_logo:
            starts = np.diff(stems[y : y + h, x : x + w].view(np.int8), axis=1, prepend=0) > 0
            if np.count_nonzero(starts.sum(axis=1) >= count) >= h / 2:
                words.append((x, y, w, h))
    return words


def _boxes(mask: MatLike) -> list[Rect]:
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.boundingRect(contour) for contour in contours]
