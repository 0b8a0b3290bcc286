"""Crop a screenshot or a film to the anatomy it shows.

Banners hold the patient's name and sometimes the diagnosis, and film labels tell one hospital
from another, so neither may reach a model. Every decision is made on a thumbnail of sampled
pixels. Averaging would fill the gaps between letters and smooth away the speckle, and those are
what tell lettering from tissue and a scan from a film.
"""

from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike

from lesionflow.arrays import Grey

THUMBNAIL_SIDE = 200  # Lengths below are in thumbnail pixels, so at least 0.5% of the image.
MIN_SIDE = 24  # A smaller thumbnail has no room for both anatomy and a banner.
STROKE = 5  # Lettering, rulers and traces are thinner than this; tissue is thicker.
BLACK = 4  # Compression leaves black up to about this level.
HAZE = 12  # JPEG ringing between letters keeps dipping below this, so it never looks solid.
INK = 64  # Legible lettering is this far above the background; stray echoes are not.
VIDEO_BLACK = 16  # Frame grabbers record black at this level, with noise.
MAX_BACKGROUND = 48  # Some scanners paint their screen dark grey.
BAR_REACH = 0.25  # Title and menu bars lie within this share of the image from its edge.
PLATE_WIDTH = 0.15  # Speckle is never flat for this share of the width.
BAR_DEPTH = 4  # Thinner flat bands are the probe's own reverberation lines.
MIN_ANATOMY = 0.02  # Share of the image below which a region is too doubtful to crop to.
PANEL = 0.25  # The darker half of a split screen has at least this share of the other's area.
EDGE = 10  # A larger change between neighbours is an edge, and must not outweigh the texture.
FILM_ROUGHNESS = 0.028  # Texture over brightness: MIAS reaches 0.024, and BUSI starts at 0.030.
FILM_LAYERING = 1.25  # Change down over change across: at most 1.2 in MIAS, more in most BUSI.
FILM_FOG = 20  # Unexposed film scans below this; the skin line is regained by a margin.


class ScanArea(NamedTuple):
    """The cropped image, and where its first pixel lay in the original."""

    pixels: Grey
    top: int
    left: int


def crop_to_scan(grey: Grey) -> ScanArea:
    """Crop to the ultrasound scan or the breast, and set what surrounds it to 0.

    An image with no recognisable surround comes back whole. The input is never changed, but the
    result may share its memory.

    >>> screen = np.zeros((300, 400), np.uint8)
    >>> screen[60:260, 100:300] = np.random.default_rng(0).integers(40, 200, (200, 200))
    >>> area = crop_to_scan(screen)
    >>> area.pixels.shape, area.top, area.left
    ((200, 200), 60, 100)
    """
    step = max(1, -(-max(grey.shape) // THUMBNAIL_SIDE))
    small = np.ascontiguousarray(grey[::step, ::step])
    if min(small.shape) < MIN_SIDE:
        return ScanArea(grey, 0, 0)

    above, below = _bar_depth(small), _bar_depth(small[::-1])
    top = above * step
    bottom = (len(small) - below - 1) * step + 1 if below else len(grey)
    grey, small = grey[top:bottom], small[above : len(small) - below]

    darkest, brightest = _background(small)
    if _is_film(small):
        keep = _breast(small)
    else:
        keep = _scan(small, _peaks(grey, step), darkest, brightest)
    if keep is None or cv2.countNonZero(keep) < MIN_ANATOMY * keep.size:
        return ScanArea(grey, top, 0)
    area = _cut_out(grey, keep, step, brightest)
    return area._replace(top=top + area.top)


def _bar_depth(small: Grey) -> int:
    """Count the rows down to the end of the last painted bar near the top.

    A bar is a band of one grey level that ends on a straight line. Flat anatomy, such as a
    shadow or a saturated echo, ends raggedly.
    """
    rows = small[: int(len(small) * BAR_REACH)].astype(np.int16)
    levels = np.sort(small[: len(rows)], axis=1, kind="stable")[:, rows.shape[1] // 2]
    flat = (np.abs(rows - levels[:, None]) <= 1).mean(axis=1) > 0.6
    for row in np.flatnonzero(flat & (levels > BLACK))[::-1].tolist():
        if not BAR_DEPTH <= row + 1 <= len(rows) - 2:
            continue
        painted = np.abs(rows[row + 1 - BAR_DEPTH : row + 3] - levels[row]) <= 2
        shares = painted.mean(axis=1)
        if shares[:BAR_DEPTH].min() > 0.4 and shares[BAR_DEPTH:].max() < 0.15:
            return int(row) + 1
    return 0


def _background(small: Grey) -> tuple[int, int]:
    """The darkest and brightest levels of empty screen, which differ if it is noisy.

    The bottom edge has no say, because in a cropped image it is often flat, dark tissue.
    """
    edge = np.concatenate([small[0], small[:, 0], small[:, -1]]).astype(np.int16)
    level = int(np.bincount(edge)[: MAX_BACKGROUND + 1].argmax())
    offsets = np.sort(np.abs(edge - level))
    # Dim tissue can pass for a noisy grey screen, so that needs most of the edge to agree.
    may_be_noisy = level <= VIDEO_BLACK or np.mean(offsets <= BLACK) > 0.75
    offsets = offsets[offsets <= (BLACK if may_be_noisy else 0)]
    if len(offsets) < len(edge) / 3:
        return 0, 0
    noise = 2 * int(offsets[len(offsets) * 2 // 3])
    return level - noise, level + noise


def _is_film(small: Grey) -> bool:
    """Films are smooth in all directions; ultrasound is speckled and lies in level layers."""
    lit = _above(small, 2 * FILM_FOG)
    residue = cv2.absdiff(small, cv2.medianBlur(small, 3))

    def mean_change(change: MatLike, where: MatLike) -> float:
        return cv2.mean(np.minimum(change, EDGE), where)[0]

    if mean_change(residue, lit) >= FILM_ROUGHNESS * cv2.mean(small, lit)[0]:
        return False
    down = mean_change(cv2.absdiff(small[1:], small[:-1]), lit[1:])
    across = mean_change(cv2.absdiff(small[:, 1:], small[:, :-1]), lit[:, 1:])
    return down <= FILM_LAYERING * across


def _breast(small: Grey) -> MatLike | None:
    """Mask the largest thick region of a film. It is not made convex: labels sit in its hollows."""
    # Fogged film shows as a narrow peak of dark levels. Level 0 is padding.
    counts = np.bincount(small.ravel(), minlength=256)[1 : MAX_BACKGROUND + 1]
    fog = 1 + int(counts.argmax()) if counts.max() > 0.02 * small.size else 0
    tissue = _above(small, max(FILM_FOG, fog + HAZE))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3 * STROKE, 3 * STROKE))
    regions = _regions(cv2.morphologyEx(tissue, cv2.MORPH_OPEN, disc))
    if not regions:
        return None
    breast = _grown(_filled(regions[0], small))
    if breast[0].all():  # Tissue from side to side: a close-up, in which dark corners are fat.
        return None
    return breast | (_grown(breast) & ~tissue)


def _plates(small: Grey) -> Grey:
    """Mask painted boxes near the top and bottom, which may touch the scan without spanning it."""
    height, width = small.shape
    run = np.ones((1, int(width * PLATE_WIDTH) | 1), np.uint8)
    spread = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, run)
    flat = cv2.dilate(_above(small, MAX_BACKGROUND) & ~_above(spread, 2 * BLACK), run)
    # Join the flat rows above and below a line of text.
    flat = cv2.morphologyEx(flat, cv2.MORPH_CLOSE, np.ones((3 * STROKE, 1), np.uint8))
    plates = np.zeros_like(small)
    for x, y, w, h in map(cv2.boundingRect, _regions(flat)):
        box = np.s_[y : y + h, x : x + w]
        near_edge = min(y + h, height - y) <= BAR_REACH * height
        if near_edge and h >= BAR_DEPTH and _is_painted(small[box], MAX_BACKGROUND):
            plates[box] = 255
    return plates


def _peaks(grey: Grey, step: int) -> Grey:
    """A thumbnail of the brightest of a few samples, which thin strokes cannot slip between."""
    peaks = grey[::step, ::step].copy()
    for offset in range(1, step, max(1, step // 3)):
        samples = grey[offset::step, offset::step]
        overlap = peaks[: len(samples), : samples.shape[1]]
        np.maximum(overlap, samples, out=overlap)
    return peaks


def _scan(small: Grey, peaks: Grey, darkest: int, brightest: int) -> MatLike | None:
    """Mask the convex hull of the echoes, which takes in the cysts and shadows between them."""
    small = small & ~_plates(small)
    solid = _thick(_above(small, brightest + HAZE))
    bright = _above(peaks, brightest + INK)
    # On a grey screen, tissue can be darker than the background.
    lit = _above(small, brightest) | (_above(small, BLACK) & ~_above(small, darkest - 1))
    # Weak echoes are dots on black: count them by density, away from the haze around lettering.
    lettering = _grown(bright & ~_grown(solid, 3), 2 * STROKE - 1)
    weak = _above(cv2.blur(lit, (STROKE, STROKE)), 127) & ~lettering
    regions = _regions(_thick(solid | weak))
    if not regions:
        return None

    main, *others = regions
    left, _, width, _ = cv2.boundingRect(main)
    parts = [main]
    for region in others:
        x, y, w, h = cv2.boundingRect(region)
        box = np.s_[y : y + h, x : x + w]
        is_panel = cv2.contourArea(region) > PANEL * cv2.contourArea(main)
        in_beam = left <= x + w / 2 <= left + width
        could_be_text = min(w, h) < 3 * STROKE and bright[box].any()
        if (is_panel or (in_beam and not could_be_text)) and not _is_painted(small[box], brightest):
            parts.append(region)
    hull = _filled(cv2.convexHull(np.concatenate(parts)), small)

    # A scan that runs off the top and a side was cropped before; its dark margins are tissue.
    cropped = hull[0].any() and (hull[:, 0].any() or hull[:, -1].any())
    return None if cropped and cv2.countNonZero(bright & ~_grown(hull)) < STROKE else hull


def _is_painted(patch: Grey, background: int) -> bool:
    """Whether a patch is mostly one visible grey level, as a button or a name plate is."""
    counts = np.bincount(patch.ravel(), minlength=256)[background + BLACK + 1 :]
    return bool(np.convolve(counts, [1, 1, 1]).max() > 0.4 * patch.size)


def _cut_out(grey: Grey, keep: MatLike, step: int, background: int) -> ScanArea:
    """Apply a thumbnail's mask to the full image."""
    # The true edge lies somewhere between the last sample kept and the first one dropped.
    keep = cv2.dilate(keep, np.ones((2, 2), np.uint8), anchor=(0, 0))
    x, y, width, height = cv2.boundingRect(keep)
    top, left = y * step, x * step
    pixels = grey[top : top + height * step, left : left + width * step]
    keep = keep[y : y + height, x : x + width]
    if not keep.all():
        mask = cv2.resize(keep, None, fx=step, fy=step, interpolation=cv2.INTER_NEAREST)
        pixels = np.asarray(cv2.bitwise_and(pixels, mask[: len(pixels), : pixels.shape[1]]))

    # Trim, at full resolution, the empty rows and columns that the margins let in.
    up, down, before, after = (
        int((side[: (STROKE + 1) * step].max(axis=1) > background).argmax())
        for side in (pixels, pixels[::-1], pixels.T, pixels.T[::-1])
    )
    pixels = pixels[up : len(pixels) - down, before : pixels.shape[1] - after]
    return ScanArea(pixels, top + up, left + before)


def _above(image: MatLike, level: int) -> Grey:
    return np.asarray(cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1])


def _grown(mask: MatLike, side: int = STROKE) -> Grey:
    return np.asarray(cv2.dilate(mask, np.ones((side, side), np.uint8)))


def _thick(mask: Grey) -> Grey:
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((STROKE, STROKE), np.uint8)))


def _regions(mask: MatLike) -> list[MatLike]:
    """The outer contours of a mask, largest first."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return sorted(contours, key=cv2.contourArea, reverse=True)


def _filled(contour: MatLike, like: Grey) -> MatLike:
    return cv2.drawContours(np.zeros_like(like), [contour], 0, 255, cv2.FILLED)
