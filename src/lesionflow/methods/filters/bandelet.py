"""Wavelet bands, thresholded along the image's own geometry."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lesionflow.arrays import Floats
from lesionflow.methods.filters.wavelet_bands import WaveletBands

Side = Literal[2, 4, 8, 16, 32]


class Bandelet(WaveletBands):
    """The four channels of `wavelet-bands`, with the details thresholded in a bandelet basis.

    Each detail band gets its own quadtree of squares and directions. What survives the threshold
    is returned to its wavelet position, so all four channels line up with the image.
    """

    threshold: float = Field(
        30.0, ge=0.01, le=10_000, description="T, for orthonormal coefficients of a 0 to 255 view"
    )
    smallest: Side = Field(4, description="Coefficients a side of the quadtree's smallest square")
    largest: Side = Field(16, description="Coefficients a side of the quadtree's largest square")

    @model_validator(mode="after")
    def _sides_in_order(self) -> Self:
        if self.smallest > self.largest:
            raise ValueError(
                f"smallest cannot exceed largest, but found {self.smallest} and {self.largest}"
            )
        return self

    def kept(self, band: Floats) -> Floats:
        from lesionflow.methods.wavelets.bandelet import bandeletise

        best = bandeletise(band, self.threshold, smallest=self.smallest, largest=self.largest)
        return best.thresholded().inverse()


STEP = Bandelet
