"""A small network that takes pixels and features together."""

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State, Tensor
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.scaling import fit_scaling, scaled
from lesionflow.methods.states import nest, part
from lesionflow.methods.steps import Model


class TinyNet(Model):
    """Three convolutions over one view, joined with every feature block, trained from scratch."""

    threadsafe = False  # torch has one random generator per process
    view: str = Field(description="The view to convolve")
    width: int = Field(8, ge=1, le=512, description="Channels of the first convolution")
    epochs: int = Field(15, ge=1, description="Passes over the training rows")
    batch_size: int = Field(32, ge=1, description="Rows a step")
    learning_rate: float = Field(0.003, gt=0, description="AdamW's step size")

    def views_used(self) -> tuple[str, ...]:
        return (self.view,)

    def _features(self, batch: Batch) -> Floats:
        return batch.joined() if batch.blocks else np.zeros((len(batch.views[self.view]), 0))

    def _inputs(self, scaling: State, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.views[self.view], scaled(scaling, self._features(batch))

    def fit(self, training: Training, seed: int) -> State:
        from lesionflow.methods.models import _networks, _tiny_net

        scaling = fit_scaling(self._features(training.batch))
        inputs = self._inputs(scaling, training.batch)
        classes = len(training.classes)
        weights = _networks.train(
            lambda: _tiny_net.Network(inputs, self.width, classes),
            inputs,
            training.labels,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            seed=seed,
        )
        return nest({"scaling": scaling, "network": weights})

    def scores(self, state: State, batch: Batch) -> Floats:
        from lesionflow.methods.models import _networks, _tiny_net

        inputs, weights = self._inputs(part(state, "scaling"), batch), part(state, "network")
        network = _tiny_net.Network(inputs, self.width, len(weights["output.bias"]))
        return _networks.logits(network, weights, inputs)


STEP = TinyNet
