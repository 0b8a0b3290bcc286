"""Features from a frozen pretrained network."""

from collections.abc import Callable, Sequence
from typing import Literal

from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.methods.features._frozen import Frozen
from lesionflow.methods.steps import Inputs


class Backbone(Frozen):
    """A timm network's pooled features of each view, side by side.

    A vision transformer gives its pooled token, and the mean and spread of its patch tokens. The
    network runs on OpenVINO on a CPU, and on torch on a GPU.
    """

    flatten: bool = Field(
        False,
        description="Give the whole final feature map, unpooled",
        exclude_if=lambda own: not own,
    )

    def _output(self) -> Literal["pooled", "flat"]:
        return "flat" if self.flatten else "pooled"

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        embed = self._embedder(asset, device)
        return lambda samples: embed(samples).reshape(len(samples), -1)


STEP = Backbone
