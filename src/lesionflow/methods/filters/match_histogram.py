"""Histogram matching."""

from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from lesionflow.arrays import Floats
from lesionflow.methods.steps import Filter


class MatchHistogram(Filter):
    """Give each channel one fixed histogram, which cancels any rising curve of grey levels.

    Training and new images are matched alike, so it needs no image from the new site.
    """

    levels: tuple[Annotated[float, Field(ge=0, le=255)], ...] = Field(
        (0, 20, 34, 47, 60, 74, 89, 106, 126, 153, 230),
        min_length=2,
        description="The grey levels at evenly spaced quantiles, from darkest to brightest",
    )

    @field_validator("levels")
    @classmethod
    def _rising(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        if list(levels) != sorted(levels):
            raise ValueError(f"the levels must rise, but are {list(levels)}.")
        return levels

    def _matched(self, channel: Floats) -> Floats:
        _, ranks, counts = np.unique(channel, return_inverse=True, return_counts=True)
        quantiles = np.linspace(0, 1, len(self.levels))
        return np.asarray(np.interp(counts.cumsum() / channel.size, quantiles, self.levels))[ranks]

    def apply(self, view: Floats) -> Floats:
        return np.stack([self._matched(channel) for channel in view], dtype=np.float32)


STEP = MatchHistogram
