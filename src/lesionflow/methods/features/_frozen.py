"""What the extractors that run a frozen timm network share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats
from lesionflow.methods.data import Sample
from lesionflow.methods.steps import Extractor, Inputs

if TYPE_CHECKING:
    from lesionflow.methods.features._timm import Output

Weights = Annotated[str | None, Field(description="A local weights file, instead of the download")]
Layers = Annotated[
    tuple[int, ...], Field(min_length=1, description="The blocks whose patch tokens are used")
]


class Frozen(Extractor):
    """The network runs on OpenVINO on a CPU, and on torch on a GPU."""

    name: str = Field(description="Any timm model name")
    views: tuple[str, ...] = Field(min_length=1, description="Views, all of one size, to embed")
    weights: Weights = None

    @abstractmethod
    def _output(self) -> "Output": ...

    def files(self) -> list[str]:
        return [self.weights] if self.weights else []

    def views_used(self) -> tuple[str, ...]:
        return self.views

    def inputs(self, sample: Sample) -> Inputs:
        return tuple(sample.views[name] for name in self.views)

    def asset(self, example: Inputs) -> bytes:
        from lesionflow.methods.features import _timm

        shapes = [view.shape for view in example]
        return _timm.to_onnx(self.name, self.weights, shapes, self._output())

    def arithmetic(self, device: str) -> str:
        if device != "cpu":
            return device
        from lesionflow.methods.features import _openvino

        return _openvino.precision()

    def _embedder(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        """A function to the network's output for each view of each sample."""
        if device == "cpu":
            from lesionflow.methods.features import _openvino

            embed = _openvino.embedder(asset)
        else:
            from lesionflow.methods.features import _timm

            embed = _timm.embedder(self.name, self.weights, self._output(), device)

        def each(samples: Sequence[Inputs]) -> Floats:
            found = embed(np.stack([view for own in samples for view in own], dtype=np.float32))
            return found.reshape(len(samples), -1, *found.shape[1:])

        return each


class Tokens(Frozen):
    """The patch tokens of one view, as down by across by channels, for a segmenter to decode."""

    kept_as = np.float16
    layers: Layers

    def _output(self) -> "Output":
        return self.layers

    def load(self, asset: bytes, device: str) -> Callable[[Sequence[Inputs]], Floats]:
        embed = self._embedder(asset, device)
        return lambda samples: embed(samples)[:, 0]
