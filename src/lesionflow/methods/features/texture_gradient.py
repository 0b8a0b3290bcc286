"""The features of `fuzzy-rsnet`: co-occurrence texture, PHOG and WLBP."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, Grey
from lesionflow.errors import UserError
from lesionflow.hardware import in_threads
from lesionflow.methods.data import Sample
from lesionflow.methods.features import _cooccurrence, _phog, _wlbp
from lesionflow.methods.steps import Extractor, Inputs

HARALICK = ("angular_second_moment", "contrast", "sum_entropy", "maximal_correlation")
_SHARED = [_cooccurrence.NAMES.index(name) for name in ("energy", "contrast", "sum_entr")]


def maximal_correlation(matrices: Floats) -> float:
    """The root of the second eigenvalue of Haralick's Q, averaged over symmetric matrices.

    Q is similar to the square of p(i, j) / sqrt(p(i) p(j)), whose first eigenvector is sqrt(p).
    Taking that away leaves the wanted value as the largest, and 0 for a single grey level.
    """
    root = np.sqrt(matrices.sum(2))
    first = root[:, :, None] * root[:, None, :]
    rest = matrices / np.where(first > 0, first, 1) - first
    return float(np.abs(np.linalg.eigvalsh(rest)).max(1).mean())


def haralick(grey: Grey) -> Floats:
    """The `HARALICK` features, over 32 levels of the image's own range and four directions."""
    # Quantising the possible values, not the pixels, saves most of the time on a large image.
    values = np.arange(256)
    levels = _cooccurrence.quantise(values, (grey.min() <= values) & (values <= grey.max()))
    matrices = _cooccurrence.matrices(levels.astype(np.uint8).take(grey))
    return np.append(_cooccurrence.texture(matrices)[_SHARED], maximal_correlation(matrices))


class TextureGradient(Extractor):
    """Four co-occurrence features, PHOG and WLBP of a grey view, 1,156 in all. Needs no weights."""

    view: str = Field(description="The grey view to measure")
    levels: int = Field(3, ge=0, le=4, description="Times that PHOG halves its cells")
    orientations: int = Field(8, ge=2, le=36, description="PHOG's bins over 180 degrees")
    edges: bool = Field(True, description="Whether only pixels on Canny edges vote in PHOG")

    def views_used(self) -> tuple[str, ...]:
        return (self.view,)

    def names(self) -> tuple[str, ...]:
        """One for each feature, in order."""
        return (*HARALICK, *_phog.names(self.levels, self.orientations), *_wlbp.names())

    def inputs(self, sample: Sample) -> Inputs:
        view = sample.views[self.view]
        if len(view) != 1:
            raise UserError(
                f"texture-gradient needs a view of one channel, but '{self.view}' has {len(view)}."
            )
        return (view,)

    def measure(self, sample: Inputs) -> Floats:
        grey = sample[0][0]
        if grey.dtype != np.uint8:
            # Filters leave fractions, and may overshoot the scale.
            grey = np.rint(np.clip(grey.astype(np.float32), 0, 255)).astype(np.uint8)
        gradients = _phog.phog(grey, self.levels, self.orientations, edges=self.edges)
        return np.concatenate([haralick(grey), gradients, _wlbp.wlbp(grey)], dtype=np.float32)

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        return lambda samples: np.stack(list(in_threads(self.measure, samples)))


STEP = TextureGradient
