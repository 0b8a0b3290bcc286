"""A frozen network's patch tokens, with the region's share of each patch."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.methods.features._frozen import Layers, Tokens
from lesionflow.methods.steps import Inputs


class PatchTokens(Tokens):
    """A timm network's features of each patch of a view, for `pool-patches` to reduce.

    The view needs `outline: true`. The network sees the pixels alone, and the region is kept only
    on its coarse grid of patches, so that the fine detail of a drawing has no say.
    """

    gives_patches = True
    views: tuple[str, ...] = Field(min_length=1, max_length=1, description="The one view to embed")
    layers: Layers = (5, 8, 11)

    def asset(self, example: Inputs) -> bytes:
        return super().asset((example[0][:-1],))

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        embed = super().load(asset, device)

        def extract(samples: Sequence[Inputs]) -> Floats:
            tokens = embed([(view[:-1],) for (view,) in samples])
            drawn = (view[-1].astype(np.float32) / 255 for (view,) in samples)
            shares = [
                cv2.resize(one, tokens.shape[2:0:-1], interpolation=cv2.INTER_AREA) for one in drawn
            ]
            return np.concatenate([tokens, np.stack(shares)[..., None]], -1)

        return extract


STEP = PatchTokens
