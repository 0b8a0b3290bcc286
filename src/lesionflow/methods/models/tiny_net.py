"""A small network that takes pixels and features together."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from lesionflow.arrays import Floats, State, Tensor
from lesionflow.methods.data import Batch
from lesionflow.methods.models._network import BatchSize, Epochs, LearningRate, Network, View
from lesionflow.methods.scaling import fit_scaling, scaled

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan


class TinyNet(Network):
    """Three convolutions over one view, joined with every feature block, trained from scratch."""

    view: View
    width: int = Field(8, ge=1, le=512, description="Channels of the first convolution")
    epochs: Epochs = 15
    batch_size: BatchSize = 32
    learning_rate: LearningRate = 0.003

    def views_used(self) -> tuple[str, ...]:
        return (self.view,)

    def _features(self, batch: Batch) -> Floats:
        return batch.joined() if batch.blocks else np.zeros((len(batch.views[self.view]), 0))

    def _scaling(self, batch: Batch) -> State:
        return fit_scaling(self._features(batch))

    def _inputs(self, scaling: State, batch: Batch) -> Sequence[Tensor]:
        return batch.views[self.view], scaled(scaling, self._features(batch))

    def _build(self, inputs: Sequence[Tensor], classes: int, *, to_train: bool) -> Any:
        from lesionflow.methods.networks import tiny_net

        return tiny_net.Network(inputs, self.width, classes)

    def _plan(self, network: Any) -> "Plan":
        from torch.optim import AdamW

        from lesionflow.methods.networks.training import Phase, Plan

        optimiser = partial(AdamW, lr=self.learning_rate, fused=True)
        return Plan([Phase("network", self.epochs, optimiser)], self.batch_size)


STEP = TinyNet
