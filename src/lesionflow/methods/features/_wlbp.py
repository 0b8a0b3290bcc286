"""The Weber local binary pattern (Liu, Tang and Tang, Neurocomputing 120:325, 2013): the joint
histogram of differential excitation and uniform local binary patterns."""

from functools import cache

import cv2
import numpy as np

from lesionflow.arrays import Floats, Grey, Tensor

EXCITATIONS = 8
GAIN = 8
"""Spreads the excitation of smooth tissue, which would otherwise fill only the middle two bins."""

RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
"""Steps down and across to the neighbour of each bit, anticlockwise from the right."""

UNIFORM = tuple(
    code for code in range(256) if (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2
)
"""The 58 codes with at most two changes around the ring. The others share one last bin."""

_PATTERNS = len(UNIFORM) + 1
_BIN = np.array([UNIFORM.index(code) if code in UNIFORM else len(UNIFORM) for code in range(256)])
_BAND = 65536
"""Pixels worked on at a time, so that the intermediate arrays stay in the processor's cache."""


def names() -> list[str]:
    patterns = [*(f"{code:08b}" for code in UNIFORM), "irregular"]
    return [f"wlbp_excitation{k + 1}_{pattern}" for k in range(EXCITATIONS) for pattern in patterns]


def codes(grey: Grey) -> Tensor:
    """Each interior pixel's code: a bit for each point at radius 1 that is at least as bright."""
    rows, columns = grey.shape
    signed = grey.astype(np.int16)
    centre = signed[1:-1, 1:-1]
    rises = [signed[1 + y : rows - 1 + y, 1 + x : columns - 1 + x] - centre for y, x in RING]
    code = np.zeros(centre.shape, np.uint8)
    for bit, rise in enumerate(rises):
        if bit % 2:
            # Bilinear weights are 1/2 for the corner and (sqrt 2 - 1)/2 for each side. In rises
            # rather than grey levels, a tie is exactly zero.
            brighter = (rises[bit - 1] + rises[(bit + 1) % 8]) * np.float32(1 - 2**0.5) <= rise
        else:
            brighter = rise >= 0
        code |= brighter.view(np.uint8) * np.uint8(1 << bit)
    return code


@cache
def _excitation_table() -> Tensor:
    """Bins of arctan(GAIN * sum(neighbour - centre) / centre), by 3 by 3 sum and by centre."""
    total, centre = np.indices((9 * 255 + 1, 256)).reshape(2, -1)
    angle = np.arctan(GAIN * (total - 9 * centre) / np.maximum(centre, 1))
    table: Tensor = np.floor((angle / np.pi + 0.5) * EXCITATIONS).astype(np.uint8)
    return table


def excitations(grey: Grey) -> Tensor:
    """Each interior pixel's bin of Weber excitation. A black centre counts as grey level 1."""
    totals: Tensor = cv2.boxFilter(grey, cv2.CV_32S, (3, 3), normalize=False)
    bins: Tensor = _excitation_table().take(totals * 256 + grey)[1:-1, 1:-1]
    return bins


def wlbp(grey: Grey) -> Floats:
    """The share of interior pixels in each bin of `names`."""
    rows, columns = grey.shape
    counts = np.zeros(EXCITATIONS * 256, np.intp)
    step = max(_BAND // columns, 1)
    for top in range(0, rows - 2 if columns > 2 else 0, step):
        band = grey[top : top + step + 2]
        joint = excitations(band) * np.uint16(256) + codes(band)
        counts += np.bincount(joint.ravel(), minlength=len(counts))
    bins = np.arange(EXCITATIONS)[:, None] * _PATTERNS + _BIN
    shares: Floats = np.bincount(bins.ravel(), counts) / max(int(counts.sum()), 1)
    return shares
