"""Features from a frozen pretrained network."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.methods.data import Sample
from lesionflow.methods.steps import Extractor, Inputs


class Backbone(Extractor):
    """A timm network's pooled features of each view, side by side.

    A vision transformer gives its pooled token, and the mean and spread of its patch tokens. The
    network runs on OpenVINO on a CPU, and on torch on a GPU.
    """

    name: str = Field(description="Any timm model name")
    views: tuple[str, ...] = Field(min_length=1, description="Views, all of one size, to embed")
    weights: str | None = Field(None, description="A local weights file, instead of the download")
    flatten: bool = Field(
        False,
        description="Give the whole final feature map, unpooled",
        exclude_if=lambda own: not own,
    )

    def files(self) -> list[str]:
        return [self.weights] if self.weights else []

    def views_used(self) -> tuple[str, ...]:
        return self.views

    def inputs(self, sample: Sample) -> Inputs:
        return tuple(sample.views[name] for name in self.views)

    def asset(self, example: Inputs) -> bytes:
        from lesionflow.methods.features import _timm

        return _timm.to_onnx(
            self.name, self.weights, [view.shape for view in example], self.flatten
        )

    def arithmetic(self, device: str) -> str:
        if device != "cpu":
            return device
        from lesionflow.methods.features import _openvino

        return _openvino.precision()

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        if device == "cpu":
            from lesionflow.methods.features import _openvino

            embed = _openvino.embedder(asset)
        else:
            from lesionflow.methods.features import _timm

            embed = _timm.embedder(self.name, self.weights, self.flatten, device)

        def extract(samples: Sequence[Inputs]) -> Floats:
            views = np.stack([view for sample in samples for view in sample], dtype=np.float32)
            return embed(views).reshape(len(samples), -1)

        return extract


STEP = Backbone
