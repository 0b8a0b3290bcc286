"""Flags for marks that the scanner or its operator burned into an image."""

from typing import NamedTuple

import numpy as np

from lesionflow.arrays import Colour, Grey


class Marks(NamedTuple):
    """Which kinds of grey mark an image shows."""

    calipers: bool
    text: bool


def has_doppler(colour: Colour) -> bool:
    """Whether the image shows colour flow."""
    return bool((np.ptp(colour[::4, ::4], axis=2) > 100).mean() > 0.002)


def find_marks(grey: Grey) -> Marks:
    """Look for calipers and text. Neither is detected yet."""
    return Marks(calipers=False, text=False)
