"""A change of size."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.methods.steps import Filter
from lesionflow.methods.windows import resized


class Resize(Filter):
    """Resize the view, so that the filters before this one can work at a finer scale."""

    size: int = Field(224, ge=16, le=2048, description="Pixels a side")

    def apply(self, view: Floats) -> Floats:
        return np.stack([resized(channel, self.size, self.size) for channel in view])


STEP = Resize
