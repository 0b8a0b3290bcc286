"""A small network that takes pixels and features together."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from lesionflow.arrays import State, Tensor
from lesionflow.methods.data import Batch
from lesionflow.methods.models._network import BatchSize, Epochs, ImageNetwork, LearningRate
from lesionflow.methods.scaling import fit_scaling, scaled

if TYPE_CHECKING:
    from lesionflow.methods.networks.training import Plan


class TinyNet(ImageNetwork):
    """Three convolutions over one view, joined with every feature block, trained from scratch."""

    width: int = Field(8, ge=1, le=512, description="Channels of the first convolution")
    epochs: Epochs = 15
    batch_size: BatchSize = 32
    learning_rate: LearningRate = 0.003

    def _classes(self, state: State) -> int:
        return len(state["network/output.bias"])

    def _scaling(self, batch: Batch) -> State:
        return fit_scaling(batch.joined())

    def _inputs(self, scaling: State, batch: Batch) -> Sequence[Tensor]:
        return batch.views[self.view], scaled(scaling, batch.joined())

    def _build(self, inputs: Sequence[Tensor], classes: int, *, to_train: bool) -> Any:
        from lesionflow.methods.networks import tiny_net

        return tiny_net.Network(inputs, self.width, classes)

    def _plan(self, network: Any) -> "Plan":
        from torch.optim import AdamW

        from lesionflow.methods.networks.training import Phase, Plan

        optimiser = partial(AdamW, lr=self.learning_rate, fused=True)
        return Plan([Phase("network", self.epochs, optimiser)], self.batch_size)


STEP = TinyNet
