"""Wavelet shrinkage, and the two estimates of noise that can set its threshold.

Both estimates leave out flat areas. Padding, a mammogram's background and saturated pixels hold
no noise, and once they fill half an image, a median over all of it is zero.
"""

import itertools
from typing import Literal, get_args

import cv2
import numpy as np

from lesionflow.arrays import Floats, Mask, Tensor
from lesionflow.errors import suggest

Threshold = Literal["soft", "hard"]
Estimate = Literal["mad", "blocks"]

NORMAL_MAD = 0.6744897501960817
"""The median of |x| for a standard normal x."""

TIE = 1e-9
"""Values this close, relative to T or T², are equal, so that rounding never decides."""

FLAT_SIDE = 5
BLOCK_SIDE = 8
SEARCH_RADIUS = 4


def orthogonal(wavelet: str, *, also: tuple[str, ...] = ()) -> str:
    """Returns the name if it is in `also`, or an orthogonal wavelet's: those keep noise white."""
    import pywt

    # dmey is marked orthogonal, but is a truncation that does not reconstruct its input.
    names = [name for family in ("haar", "db", "sym", "coif") for name in pywt.wavelist(family)]
    names += also
    if wavelet not in names:
        raise ValueError(f"'{wavelet}' is not an orthogonal wavelet. {suggest(wavelet, names)}")
    return wavelet


def hard_threshold(values: Floats, threshold: float) -> Floats:
    """Keep what is larger in magnitude than `threshold`."""
    return np.where(np.abs(values) > threshold * (1 + TIE), values, 0.0)


def checked_pooling(pooling: str) -> str:
    """Returns the name if it is 'average', 'max' or an orthogonal wavelet's."""
    return orthogonal(pooling, also=("average", "max"))


def _flat(image: Floats) -> Mask:
    """The pixels that lie in some square of one value."""
    square = np.ones((FLAT_SIDE, FLAT_SIDE), np.uint8)
    centres = cv2.dilate(image, square) == cv2.erode(image, square)
    return np.asarray(cv2.dilate(centres.astype(np.uint8), square), bool)


def mad_noise(image: Tensor, wavelet: str = "sym2") -> float:
    """The standard deviation of white noise, from the median magnitude of the HH1 band."""
    import pywt

    image = np.asarray(image, np.float64)
    diagonal = pywt.dwt2(image, orthogonal(wavelet))[1][2]
    box = pywt.Wavelet(filter_bank=np.ones((4, pywt.Wavelet(wavelet).dec_len)))
    clear = pywt.dwt2(_flat(image).astype(np.float32), box)[0] == 0
    return float(np.median(np.abs(diagonal[clear])) / NORMAL_MAD) if clear.any() else 0.0


def block_noise(image: Tensor) -> float:
    """The standard deviation of white noise, from the differences between matched blocks.

    Each block's match is the nearby block with the least sum of absolute differences (SAD). That
    least sum is too low an estimate, because the search also picks for noise that agrees. So the
    black squares of a chessboard choose the match, and the white squares measure it.
    """
    image = np.asarray(image, np.float64)
    reach, side = SEARCH_RADIUS, BLOCK_SIDE
    rows, columns = ((length - 2 * reach) // side for length in image.shape)
    if min(rows, columns) < 1:
        least = side + 2 * reach
        raise ValueError(f"block matching needs {least} pixels a side, but found {image.shape}.")

    def blocks(pixels: Tensor, down: int, across: int) -> Tensor:
        window = pixels[reach + down :, reach + across :][: rows * side, : columns * side]
        return window.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(-1, side**2)

    # An even shift keeps each square's colour, so no pixel both chooses and measures.
    nearby = itertools.product(range(-reach, reach + 1), repeat=2)
    shifts = [shift for shift in nearby if any(shift) and sum(shift) % 2 == 0]
    colours = np.eye(2)[np.indices((side, side)).sum(0).ravel() % 2]
    own = blocks(image, 0, 0)
    sums = np.stack([np.abs(own - blocks(image, *shift)) @ colours for shift in shifts])
    matched = sums[sums[..., 0].argmin(0), np.arange(len(own)), 1]
    clear = ~blocks(_flat(image), 0, 0).any(1)
    # Two pixels that differ only by normal noise have E|a - b| = 2 sigma / sqrt(pi).
    return float(np.median(matched[clear]) * np.sqrt(np.pi) / side**2) if clear.any() else 0.0


def denoise(
    image: Tensor,
    *,
    wavelet: str = "sym2",
    levels: int = 2,
    threshold: Threshold = "soft",
    estimate: Estimate = "mad",
) -> Floats:
    """Shrinks each detail band of a 2-D image by sigma * sqrt(2 ln N), N being the band's size.

    This is equation 2 of "Wavelet-Enhanced CNN for Breast Ultrasound Classification Under Speckle
    Noise". Edges are mirrored. The result has the image's shape, in float64, and is not clipped.
    """
    import pywt

    image = np.asarray(image, np.float64)
    if image.ndim != 2:
        raise ValueError(f"expected an image of height by width, but found shape {image.shape}.")
    orthogonal(wavelet)
    for given, choices in ((threshold, get_args(Threshold)), (estimate, get_args(Estimate))):
        if given not in choices:
            raise ValueError(f"unknown setting '{given}'. {suggest(given, choices)}")
    sigma = mad_noise(image, wavelet) if estimate == "mad" else block_noise(image)
    # pywt's soft threshold at 0 turns coefficients of 0 into NaN.
    if not sigma:
        return image.copy()

    def shrunk(band: Floats) -> Floats:
        limit = sigma * np.sqrt(2 * np.log(max(band.size, 2)))
        return np.asarray(pywt.threshold(band, limit, threshold))

    def cleaned(pixels: Floats, depth: int) -> Floats:
        if depth < 1:
            return pixels
        low, details = pywt.dwt2(pixels, wavelet)
        whole = pywt.idwt2((cleaned(low, depth - 1), tuple(map(shrunk, details))), wavelet)
        return np.asarray(whole[: pixels.shape[0], : pixels.shape[1]])

    return cleaned(image, levels)
