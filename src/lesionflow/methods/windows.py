"""Rectangles of an image, resizing, and the small maps that a segmenter takes and gives."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import Image

from lesionflow.arrays import Floats, Grey, Mask, Tensor


class Window(NamedTuple):
    """In the image's pixels. It may reach past the image's edges."""

    top: int
    bottom: int
    left: int
    right: int

    @classmethod
    def of(cls, image: Tensor) -> Self:
        return cls(0, image.shape[0], 0, image.shape[1])

    @classmethod
    def around(cls, region: Mask) -> Self:
        left, top, width, height = cv2.boundingRect(region.view(np.uint8))
        return cls(top, top + height, left, left + width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def grown(self, up: float, down: float, left: float, right: float) -> "Window":
        moved = np.add(self, (-up, down, -left, right))
        return Window(*np.rint(moved).astype(int).tolist())

    def within(self, shape: Sequence[int]) -> "Window":
        return Window(*np.clip(self, 0, np.repeat(shape, 2)).tolist())

    def _shared(self, shape: Sequence[int]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """The part that lies on the image: as the image indexes it, and as the window does."""
        top, bottom, left, right = self.within(shape)
        own = np.s_[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return np.s_[top:bottom, left:right], own

    def cut(self, image: Tensor) -> Tensor:
        """With zeros beyond the image."""
        piece, (there, here) = np.zeros(self.shape, image.dtype), self._shared(image.shape)
        piece[here] = image[there]
        return piece

    def pasted(self, piece: Tensor, shape: Sequence[int]) -> Tensor:
        """An image of zeros with the piece, which has the window's shape, in its place."""
        image, (there, here) = np.zeros(shape, piece.dtype), self._shared(shape)
        image[there] = piece[here]
        return image

    def stretched(self, small: Floats) -> Tensor:
        return cv2.resize(small.astype(np.float32), self.shape[::-1])


def region_share(region: Mask, window: Window, size: int) -> Grey:
    """The region's share of each pixel of a square view of the window, from 0 to 255."""
    drawn = window.cut(region).view(np.uint8) * np.uint8(255)
    return np.asarray(cv2.resize(drawn, (size, size), interpolation=cv2.INTER_AREA))


class Lesson(NamedTuple):
    view: Tensor
    outline: Floats
    """The lesion's share of each pixel, at a size of its own."""

    @classmethod
    def of(cls, view: Tensor, region: Mask | None, size: int) -> Self:
        drawn = np.zeros((1, 1), bool) if region is None else region
        return cls(view, (region_share(drawn, Window.of(drawn), size) / 255).astype(np.float16))


class Candidate(NamedTuple):
    """What a segmenter would outline, if it were sure that there is a lesion."""

    inside: Floats
    """A small map of the window, positive in the lesion."""
    window: Window
    confidence: float

    def region(self, shape: Sequence[int], least_confidence: float) -> Mask | None:
        if self.confidence <= least_confidence:
            return None
        region: Mask = self.window.pasted(self.window.stretched(self.inside) > 0, shape)
        return region if region.any() else None


def resized(pixels: Tensor, rows: int, columns: int) -> Tensor:
    """Pillow filters before it shrinks, so speckle does not alias. Takes uint8 or float32."""
    return np.asarray(Image.fromarray(pixels).resize((columns, rows), Image.Resampling.BICUBIC))
