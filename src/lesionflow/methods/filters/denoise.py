"""Wavelet denoising."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from lesionflow.arrays import Floats
from lesionflow.methods.steps import Filter
from lesionflow.methods.wavelets.denoising import Estimate, Threshold, denoise, orthogonal


class Denoise(Filter):
    """Shrinks each channel's wavelet details by the noise level times sqrt(2 ln N).

    N is the number of coefficients in a band. The noise level is estimated outside flat areas,
    such as padding. The result is clipped to 0 to 255.
    """

    wavelet: Annotated[str, AfterValidator(orthogonal)] = Field(
        "sym2", description="An orthogonal wavelet: haar, dbN, symN or coifN"
    )
    levels: int = Field(2, ge=1, le=8, description="Levels of the transform")
    threshold: Threshold = Field(
        "soft", description="Both zero the small details; soft also shrinks the rest"
    )
    estimate: Estimate = Field(
        "mad",
        description="The noise level's source: the finest diagonal details (mad), "
        "or the differences between matched blocks (blocks)",
    )

    def apply(self, view: Floats) -> Floats:
        channels = [
            denoise(
                channel,
                wavelet=self.wavelet,
                levels=self.levels,
                threshold=self.threshold,
                estimate=self.estimate,
            )
            for channel in view
        ]
        return np.stack(channels).clip(0, 255).astype(np.float32)


STEP = Denoise
